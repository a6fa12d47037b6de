//! What an upgrade would change: `asp diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::resolution::{Resolution, Resolver};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::filter::Kind;
use crate::model::lock::{Lock, LockedSpace};
use crate::model::project::Project;
use crate::resolve::catalog::FetchPolicy;
use crate::resolve::solver::Unpin;
use crate::space::Space;
use crate::space::compose::Member;
use crate::space::grants::{self, Grant};
use crate::store::snapshot::Inventory;
use crate::store::volume::Mode;

#[derive(Debug, Serialize)]
pub(crate) struct TargetDiff {
    pub target: String,
    pub changes: Vec<SpaceDiff>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Difference {
    Added,
    Removed,
    Updated,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpaceDiff {
    pub space_id: String,
    pub r#type: Difference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<DiffItem>,
    /// Hooks, servers and rules, with their text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub powers: Vec<DiffItem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip)]
    states: [Option<LockedSpace>; 2],
}

#[derive(Debug, Serialize)]
pub(crate) struct DiffItem {
    pub r#type: Difference,
    pub kind: &'static str,
    pub text: String,
}

pub(super) fn loaded<'a>(lock: Option<&'a Lock>, target: &str) -> Vec<(&'a str, &'a LockedSpace)> {
    let order = lock.and_then(|lock| Some(lock.load_order(lock.targets.get(target)?)));
    order
        .into_iter()
        .flatten()
        .map(|(key, space)| (key.name(), space))
        .collect()
}

/// The spaces in which the new lock differs from the one on disk.
pub(crate) fn versions(resolution: &Resolution, targets: &[String]) -> Vec<TargetDiff> {
    let diff = |target: &String| {
        let (before, after) = (
            loaded(resolution.previous.as_ref(), target),
            loaded(Some(&resolution.lock), target),
        );
        let state = |(name, space): &(&str, &LockedSpace)| {
            format!("{name} {} {}", space.commit, space.integrity)
        };
        let only_in = |own: &[(&str, &LockedSpace)],
                       other: &[(&str, &LockedSpace)]|
         -> IndexMap<String, LockedSpace> {
            let shared: IndexSet<String> = other.iter().map(state).collect();
            own.iter()
                .filter(|entry| !shared.contains(&state(entry)))
                .map(|(name, space)| ((*name).to_owned(), (*space).clone()))
                .collect()
        };
        let (gone, new) = (only_in(&before, &after), only_in(&after, &before));
        let names: IndexSet<&String> = new.keys().chain(gone.keys()).collect();
        let changes: Vec<SpaceDiff> = names
            .into_iter()
            .map(|name| change(name, [gone.get(name).cloned(), new.get(name).cloned()]))
            .collect();
        (!changes.is_empty()).then(|| TargetDiff {
            target: target.clone(),
            changes,
        })
    };
    targets.iter().filter_map(diff).collect()
}

fn change(name: &str, states: [Option<LockedSpace>; 2]) -> SpaceDiff {
    let [from, to] = labels([states[0].as_ref(), states[1].as_ref()]);
    let r#type = difference(from.is_some(), to.is_some());
    SpaceDiff {
        space_id: name.to_owned(),
        r#type,
        from,
        to,
        components: Vec::new(),
        powers: Vec::new(),
        patch: None,
        states,
    }
}

/// Versions, or commits where the versions would not tell two states apart.
pub(super) fn labels(states: [Option<&LockedSpace>; 2]) -> [Option<String>; 2] {
    match states {
        [Some(a), Some(b)] if a.label() == b.label() && a.commit != b.commit => {
            [a, b].map(|space| Some(space.commit.short().to_owned()))
        }
        states => states.map(|space| space.map(LockedSpace::label)),
    }
}

fn difference(before: bool, after: bool) -> Difference {
    match (before, after) {
        (false, _) => Difference::Added,
        (_, false) => Difference::Removed,
        _ => Difference::Updated,
    }
}

pub(super) fn upgraded<'a>(
    ctx: &'a Context,
    target: Option<&str>,
) -> Result<(Resolution<'a>, Vec<String>)> {
    let project = Project::require(ctx)?;
    let names = project.select(target.map(str::to_owned).as_slice())?;
    Ok((
        Resolver::new(ctx, &project, FetchPolicy::Newest)?.resolve(
            &project,
            &names,
            &Unpin::Everything,
        )?,
        names,
    ))
}

pub(crate) fn diff(
    ctx: &Context,
    target: Option<&str>,
    with_patch: bool,
) -> Result<Vec<TargetDiff>> {
    let (resolution, names) = upgraded(ctx, target)?;
    let mut diffs = versions(&resolution, &names);
    for change in diffs.iter_mut().flat_map(|diff| &mut diff.changes) {
        let [before, after] = &change.states;
        let before = before
            .as_ref()
            .map(|locked| resolution.catalog.as_locked(locked))
            .transpose()?
            .flatten();
        let after = after
            .as_ref()
            .map(|locked| resolution.catalog.store([&locked.key()]))
            .transpose()?
            .and_then(|mut stored| stored.pop());
        detail(
            change,
            [
                State::read(before.as_ref())?,
                State::read(after.as_ref().map(|stored| &stored.space))?,
            ],
            with_patch,
        )?;
    }
    Ok(diffs)
}

/// One side of a comparison.
#[derive(Default)]
struct State {
    dir: PathBuf,
    files: BTreeMap<PathBuf, (Mode, gix::ObjectId)>,
    /// Each with the file or folder that it consists of.
    components: IndexMap<(Kind, String), PathBuf>,
    /// Each with the space's files that it runs.
    powers: Vec<(Grant, Vec<PathBuf>)>,
}

impl State {
    fn read(space: Option<&Space>) -> Result<Self> {
        let Some(space) = space else {
            return Ok(Self::default());
        };
        let member = Member::read(space)?;
        let (contents, mut components) = (&member.contents, IndexMap::new());
        components.extend(
            contents
                .skills
                .iter()
                .map(|skill| ((Kind::Skill, skill.name.clone()), skill.folder().to_owned())),
        );
        for (kind, list) in [
            (Kind::Command, &contents.commands),
            (Kind::Agent, &contents.agents),
            (Kind::Extension, &contents.extensions),
        ] {
            components.extend(
                list.iter()
                    .map(|component| ((kind, component.name.clone()), component.file.clone())),
            );
        }
        components.extend(contents.instructions.iter().map(|name| {
            (
                (Kind::Instructions, (*name).to_owned()),
                PathBuf::from(name),
            )
        }));
        let files: BTreeMap<_, _> = Inventory::of_stored(&space.dir)?
            .0
            .into_iter()
            .map(|(entry, id)| (entry.path, (entry.mode, id)))
            .collect();
        let with_scripts = |power: Grant| {
            let runs = |path: &&PathBuf| {
                power.runs_a_command()
                    && power.to_string().contains(&format!("/{}", path.display()))
            };
            let scripts = files.keys().filter(runs).cloned().collect();
            (power, scripts)
        };
        let powers = grants::of(&member)?.into_iter().map(with_scripts).collect();
        Ok(Self {
            dir: space.dir.clone(),
            files,
            components,
            powers,
        })
    }

    fn text(&self, path: &Path) -> Result<Option<String>> {
        let Some((mode, _)) = self.files.get(path) else {
            return Ok(Some(String::new()));
        };
        let content = crate::store::volume::Content::Disk(self.dir.join(path), Default::default());
        Ok(String::from_utf8(content.read(*mode, None)?)
            .ok()
            .filter(|text| !text.contains('\0')))
    }
}

fn detail(change: &mut SpaceDiff, [old, new]: [State; 2], with_patch: bool) -> Result<()> {
    let changed: BTreeSet<&PathBuf> = old
        .files
        .keys()
        .chain(new.files.keys())
        .filter(|path| old.files.get(*path) != new.files.get(*path))
        .collect();
    for key in new
        .components
        .keys()
        .chain(old.components.keys())
        .collect::<IndexSet<_>>()
    {
        let (before, after) = (old.components.get(key), new.components.get(key));
        if before != after
            || after.is_some_and(|place| changed.iter().any(|path| path.starts_with(place)))
        {
            change.components.push(DiffItem {
                r#type: difference(before.is_some(), after.is_some()),
                kind: key.0.as_str(),
                text: key.1.clone(),
            });
        }
    }
    let has = |state: &State, power: &Grant| state.powers.iter().any(|(known, _)| known == power);
    // A grant whose summary stays the same, as after a change of a hook's timeout, counts as changed.
    let has_alike = |state: &State, power: &Grant| {
        state.powers.iter().any(|(known, _)| {
            known.kind() == power.kind() && known.to_string() == power.to_string()
        })
    };
    let item = |r#type, power: &Grant| DiffItem {
        r#type,
        kind: power.kind(),
        text: power.to_string(),
    };
    change.powers.extend(
        old.powers
            .iter()
            .filter(|(power, _)| !has_alike(&new, power))
            .map(|(power, _)| item(Difference::Removed, power)),
    );
    for (power, scripts) in &new.powers {
        if !has(&old, power) || scripts.iter().any(|script| changed.contains(script)) {
            change
                .powers
                .push(item(difference(has_alike(&old, power), true), power));
        }
    }
    if with_patch {
        let patch = change.patch.insert(String::new());
        for path in changed {
            let name = format!("{}/{}", change.space_id, path.display());
            *patch += &match (old.text(path)?, new.text(path)?) {
                (Some(a), Some(b)) if a == b => format!("The mode of {name} changed\n"),
                (Some(a), Some(b)) => {
                    let diff = similar::TextDiff::configure()
                        .timeout(std::time::Duration::from_secs(2))
                        .diff_lines(&a, &b);
                    diff.unified_diff()
                        .header(&format!("a/{name}"), &format!("b/{name}"))
                        .to_string()
                }
                _ => format!("Binary file {name} differs\n"),
            };
        }
    }
    Ok(())
}
