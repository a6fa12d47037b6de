//! How a run differs from the plain harness, and what would change that.

use indexmap::{IndexMap, IndexSet};

use super::names;
use crate::base::wording::abridged;
use crate::launch::ambient::Settings;
use crate::launch::ambient::report::AmbientItem;
use crate::launch::class::{Class, Fate};
use crate::model::inherit::{AmbientKind, Inherit};
use crate::model::layer::Layer;
use crate::model::options::Scope;
use crate::model::targets::Target;
use crate::space::compose::Member;

#[derive(Clone)]
pub(crate) struct Difference {
    pub what: String,
    /// The line of a manifest, or the command, that ends the difference.
    pub change: String,
}

/// The `compose` of one target in one layer.
#[derive(Clone, Copy)]
pub(super) struct ComposeList<'a> {
    pub target: &'a str,
    pub layer: Layer,
}

pub(crate) struct Comparison {
    /// The names of what each entry of `inherit` would let in.
    not_inherited: IndexMap<Inherit, IndexSet<String>>,
    left_out: Vec<Difference>,
    pub has: Vec<Difference>,
    /// What a run has as the plain harness does, in a phrase for each scope and each exception.
    pub keeps: Vec<String>,
    /// Whether the run inherits anything that `except` can pick.
    pub can_be_trimmed: bool,
}

impl Comparison {
    pub(super) fn new(
        items: &[AmbientItem],
        settings: &Settings,
        target: &Target,
        has: Vec<Difference>,
    ) -> Self {
        let mut not_inherited: IndexMap<Inherit, IndexSet<String>> = IndexMap::new();
        let mut kept: IndexMap<Scope, IndexSet<&str>> = IndexMap::new();
        let mut filtered: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
        let (mut of_pure_run, mut twins, mut unfilterable) =
            (IndexSet::new(), IndexSet::new(), IndexSet::new());
        for item in items {
            let noun = noun_of(item.class);
            match (item.fate, item.component.as_deref()) {
                (Fate::Filtered, Some(pattern)) => {
                    let kind = pattern.split(':').next().unwrap_or_default();
                    filtered.entry(kind).or_default().insert(pattern);
                }
                (Fate::Twin, Some(pattern)) => twins.extend([pattern]),
                (Fate::Unfilterable, Some(pattern)) => unfilterable.extend([pattern]),
                (Fate::Kept | Fate::AlwaysRead(_), _) => {
                    kept.entry(item.scope).or_default().insert(noun);
                }
                (Fate::NotInherited(entry), _) => {
                    for name in names::of(item, settings) {
                        not_inherited.entry(entry).or_default().insert(name);
                    }
                }
                (Fate::Pure, _) => of_pure_run.extend([format!("{} {noun}", owner(item.scope))]),
                // The plain harness lacks these too, or the launch warns of them.
                _ => {}
            }
        }
        not_inherited.sort_by_key(|entry, _| entry.scope == Scope::User);

        let mut left_out = Vec::new();
        if !of_pure_run.is_empty() {
            left_out.push(Difference::new(joined(of_pure_run), "pure = false"));
        }
        let unfilter = match (target.only.is_empty(), target.except.is_empty()) {
            (true, _) => "take it out of `except`",
            (false, true) => "add it to `only`",
            (false, false) => "change `only` or `except`",
        };
        left_out.extend(filtered.values().map(|patterns| {
            // The line may be cut, so the number comes first.
            let what = match patterns.len() {
                ..=3 => joined(patterns),
                count => format!("{count} parts: {}", joined(patterns)),
            };
            Difference::new(what, unfilter)
        }));

        let phrase = |(scope, nouns)| format!("{} {}", owner(scope), joined(nouns));
        let mut keeps = Vec::from_iter(kept.into_iter().map(phrase));
        if !twins.is_empty() {
            keeps.push(format!("the target's own in place of {}", abridged(twins)));
        }
        if !unfilterable.is_empty() {
            keeps.push(format!(
                "{}, which this harness cannot leave out",
                abridged(unfilterable)
            ));
        }
        let is_inherited =
            |it: &AmbientItem| it.fate == Fate::Kept && matches!(it.class, Class::Capability(_));
        Self {
            not_inherited,
            left_out,
            has,
            keeps,
            can_be_trimmed: items.iter().any(is_inherited),
        }
    }

    /// Whether it offers a line for the manifest.
    pub fn has_advice(&self) -> bool {
        self.can_be_trimmed || !self.not_inherited.is_empty() || !self.left_out.is_empty()
    }

    /// What a run lacks. Where that takes more than `rows`, a scope's kinds share one.
    pub fn lacks(&self, rows: usize) -> Vec<Difference> {
        let mut by_scope: IndexMap<Scope, Vec<Difference>> = IndexMap::new();
        for (entry, names) in &self.not_inherited {
            let what = format!(
                "{} {}: {}",
                owner(entry.scope),
                lacked(entry),
                joined(names)
            );
            by_scope
                .entry(entry.scope)
                .or_default()
                .push(let_in(what, *entry));
        }
        for scope in [Scope::Local, Scope::Project, Scope::User] {
            let count = self.left_out.len() + by_scope.values().map(Vec::len).sum::<usize>();
            if count > rows
                && let Some(own) = by_scope.get_mut(&scope).filter(|own| own.len() > 1)
            {
                let entries = self.not_inherited.keys().filter(|it| it.scope == scope);
                let what = format!("{} {}", owner(scope), joined(entries.map(lacked)));
                *own = vec![let_in(what, Inherit::whole(scope))];
            }
        }
        let not_inherited = by_scope.into_values().flatten();
        self.left_out.iter().cloned().chain(not_inherited).collect()
    }
}

fn let_in(what: String, entry: Inherit) -> Difference {
    let change = format!("inherit = [\"{entry}\"]");
    Difference { what, change }
}

impl Difference {
    fn new(what: String, change: &str) -> Self {
        let change = change.to_owned();
        Self { what, change }
    }

    /// A space with what it holds. `remover` is the list that names it, if one does.
    pub(super) fn of_space(member: &Member, remover: Option<&ComposeList>) -> Self {
        let contents = &member.contents;
        let mut parts = Vec::new();
        for (count, noun) in [
            (contents.skills.len(), "skill"),
            (contents.commands.len(), "command"),
            (contents.agents.len(), "agent"),
            (contents.rules.len(), "rule file"),
            (contents.hooks.len(), "hook"),
            (contents.servers.len(), "server"),
            (contents.extensions.len(), "extension"),
            (
                contents.permissions.deny.len()
                    + contents.permissions.ask.len()
                    + contents.permissions.allow.len(),
                "rule",
            ),
        ] {
            match count {
                0 => {}
                1 => parts.push(format!("1 {noun}")),
                _ => parts.push(format!("{count} {noun}s")),
            }
        }
        let name = member.space.key.name();
        let change = match remover {
            Some(ComposeList {
                target,
                layer: Layer::Team,
                ..
            }) => format!("asp remove {name} --target {target}"),
            Some(ComposeList { target, layer, .. }) => {
                format!("asp remove {name} --target {target} --{layer}")
            }
            None => "another space needs it".to_owned(),
        };
        let what = if parts.is_empty() {
            name.to_owned()
        } else {
            format!("{name}: {}", joined(parts))
        };
        Self { what, change }
    }
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

fn owner(scope: Scope) -> &'static str {
    match scope {
        Scope::User => "your",
        Scope::Project => "the project's",
        Scope::Local => "your local",
    }
}

fn lacked(entry: &Inherit) -> &'static str {
    entry.kind.map_or("set-up", noun)
}

fn noun(kind: AmbientKind) -> &'static str {
    match kind {
        AmbientKind::Mcp => "MCP servers",
        other => other.as_str(),
    }
}

fn noun_of(class: Class) -> &'static str {
    match class {
        Class::Capability(kind) => noun(kind),
        Class::Restriction => "restrictions",
        Class::Allowance => "permissions",
        Class::Connection => "connection",
        Class::Preference | Class::State => "settings",
    }
}
