//! The file in a bundle that tells `asp hook` what to run and what to refuse.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::handler;
use super::invocation::{self, Owner};
use super::matcher::Matcher;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax;
use crate::harness::draft::Draft;
use crate::model::rule::Rule;
use crate::space::components::Component;
use crate::space::compose::Member;
use crate::space::hooks::{self, Handler, Hook, HookEvent, HookFormat};
use crate::space::servers;

const FILE: &str = "asp-hooks.json";

/// The seconds that a harness allows `asp hook` beyond its hooks' own timeouts.
pub(super) const MARGIN_SECONDS: u64 = 30;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dispatch {
    /// The ids of the target's spaces.
    pub spaces: Vec<String>,
    /// The names of the MCP servers, as they stand in the names of tools.
    pub servers: Vec<String>,
    pub(super) deny: Vec<Rule>,
    #[serde(default)]
    pub(super) ask: Vec<Rule>,
    pub(super) hooks: Vec<PluginHook>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PluginHook {
    pub event: HookEvent,
    pub matcher: Option<String>,
    pub handler: Handler,
    #[serde(default)]
    pub format: HookFormat,
    pub plugin: String,
    /// The plugin's folder under `plugins/`.
    pub folder: String,
    /// The skill or command in whose frontmatter it stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

impl PluginHook {
    /// A sentence about this hook, which ends in `what`.
    pub fn warning(&self, what: &str) -> String {
        format!("a {} hook of {} {what}", self.event, self.plugin)
    }
}

impl Dispatch {
    fn without_guards(draft: &Draft) -> Self {
        let mut dispatch = Self::default();
        for name in draft.composition.servers(|_| true).keys() {
            dispatch.servers.push(servers::tool_prefix(name));
        }
        for member in &draft.composition.members {
            dispatch.spaces.push(member.id().to_owned());
        }
        dispatch
    }

    fn add_to(&self, draft: &mut Draft) -> Result<()> {
        draft.index.hooks = self.subscriptions();
        draft.add_json(FILE, self)
    }

    pub(super) fn read(bundle: &Path) -> Result<Self> {
        let file = bundle.join(FILE);
        syntax::read_record(&file)?.ok_or_else(|| {
            Error::new(ErrorKind::Damaged, format!("{} is missing", file.display()))
                .hint("start the run again")
        })
    }

    /// The events that the harness must report, each with the seconds that its hooks may take.
    fn subscriptions(&self) -> Vec<(HookEvent, u64)> {
        let mut events = IndexMap::new();
        if !self.deny.is_empty() || !self.ask.is_empty() {
            events.insert(HookEvent::PreToolUse, MARGIN_SECONDS);
        }
        for hook in &self.hooks {
            let seconds = events.entry(hook.event.clone()).or_insert(MARGIN_SECONDS);
            *seconds += handler::timeout(&hook.handler).as_secs();
            if hook.owner.is_some() {
                for event in invocation::EVENTS {
                    events.entry(event).or_insert(MARGIN_SECONDS);
                }
            }
        }
        events.into_iter().collect()
    }
}

/// Adds the table to a bundle. `fired` are the events that the harness reports.
pub(in crate::harness) fn add_table(draft: &mut Draft, fired: &[HookEvent]) -> Result<()> {
    let mut dispatch = Dispatch::without_guards(draft);
    for (member, folder) in draft.members() {
        let contents = &member.contents;
        dispatch
            .deny
            .extend(checked(draft, member, &contents.permissions.deny)?);
        dispatch
            .ask
            .extend(checked(draft, member, &contents.permissions.ask)?);
        for hook in &contents.hooks {
            dispatch
                .hooks
                .extend(runnable(draft, member, &folder, hook, fired));
        }
        for component in contents.skills.iter().chain(&contents.commands) {
            dispatch
                .hooks
                .extend(invocable(draft, member, &folder, component, fired));
        }
        warn_of_native_guards(draft, member);
    }
    dispatch.add_to(draft)
}

/// The same for a harness that enforces rules and runs the hooks of the `native` format by itself.
pub(in crate::harness) fn add_table_beside_native(
    draft: &mut Draft,
    native: HookFormat,
    fired: &[HookEvent],
) -> Result<()> {
    let mut dispatch = Dispatch::without_guards(draft);
    for (member, folder) in draft.members() {
        for hook in &member.contents.hooks {
            if hook.format != native {
                dispatch
                    .hooks
                    .extend(runnable(draft, member, &folder, hook, fired));
            }
        }
    }
    if dispatch.hooks.is_empty() {
        return Ok(());
    }
    dispatch.add_to(draft)
}

/// Names the hooks that only a harness which loads the plugin itself can run.
fn warn_of_native_guards(draft: &mut Draft, member: &Member) {
    let harness = draft.harness;
    let contents = &member.contents;
    for module in &contents.hook_modules {
        draft.warn(
            member,
            format!("{harness} cannot run its hook module `{module}`"),
        );
    }
    // No harness says which agent makes a tool call.
    for agent in &contents.agents {
        for hook in frontmatter_hooks(draft, member, agent) {
            warn_of_frontmatter_hook(draft, member, agent, &hook);
        }
    }
}

fn warn_of_frontmatter_hook(
    draft: &mut Draft,
    member: &Member,
    component: &Component,
    hook: &Hook,
) {
    let text = format!(
        "{} cannot run the `{}` hook in the frontmatter of {}: {}",
        draft.harness,
        hook.event,
        component.file.display(),
        hook.action()
    );
    draft.warn(member, text);
}

/// Hooks that cannot be read are named in a warning.
fn frontmatter_hooks(draft: &mut Draft, member: &Member, component: &Component) -> Vec<Hook> {
    if !component.has_hooks {
        return Vec::new();
    }
    let file = &component.file;
    let read = member
        .space
        .text(file)
        .and_then(|text| hooks::from_frontmatter(&member.space.dir, file, &text));
    read.unwrap_or_else(|error| {
        let text = format!(
            "the hooks in the frontmatter of {} never run: {error}",
            file.display()
        );
        draft.warn(member, text);
        Vec::new()
    })
}

/// The hooks of a skill or a command, as the table holds them.
fn invocable(
    draft: &mut Draft,
    member: &Member,
    folder: &str,
    component: &Component,
    fired: &[HookEvent],
) -> Vec<PluginHook> {
    let mut hooks = Vec::new();
    for hook in frontmatter_hooks(draft, member, component) {
        let runs_once = hook
            .handler
            .rest
            .get("once")
            .is_some_and(|once| once == true);
        if runs_once || !hook.handler.is_command() || !fired.contains(&hook.event) {
            warn_of_frontmatter_hook(draft, member, component, &hook);
        } else if let Some(mut hook) = runnable(draft, member, folder, &hook, fired) {
            hook.owner = Some(Owner {
                plugin: hook.plugin.clone(),
                name: component.name.clone(),
            });
            hooks.push(hook);
            draft.index.has_hooks = true;
            draft.index.has_frontmatter_hooks = true;
        }
    }
    hooks
}

fn checked(draft: &Draft, member: &Member, rules: &[Rule]) -> Result<Vec<Rule>> {
    let mut checked = Vec::new();
    for rule in rules {
        let rule = Rule::from(draft.composition.without_plugin_prefixes(rule.as_str()));
        rule.check()
            .map_err(|error| error.context(&member.space.key))?;
        checked.push(rule);
    }
    Ok(checked)
}

/// A hook as the table holds it. If it cannot run on this harness, a warning says so.
fn runnable(
    draft: &mut Draft,
    member: &Member,
    folder: &str,
    hook: &Hook,
    fired: &[HookEvent],
) -> Option<PluginHook> {
    let (harness, event) = (draft.harness, &hook.event);
    if !hook.handler.is_command() || !fired.contains(event) {
        let kind = &hook.handler.kind;
        draft.warn(
            member,
            format!("{harness} cannot run its `{event}` hook of type `{kind}`"),
        );
        return None;
    }
    let matcher = hook.matcher.as_deref().map(|matcher| match hook.format {
        // Copilot's pattern must match the whole name.
        HookFormat::Copilot if !matches!(matcher, "" | "*") => format!("^(?:{matcher})$"),
        _ => draft.composition.without_plugin_prefixes(matcher),
    });
    if let Err(error) = Matcher::parse(matcher.as_deref()) {
        draft.warn(member, format!("its `{event}` hook never runs: {error}"));
        return None;
    }
    Some(PluginHook {
        event: event.clone(),
        matcher,
        handler: member.options.in_hook(hook.handler.with_paths_quoted()),
        format: hook.format,
        plugin: member.name.to_string(),
        folder: folder.to_owned(),
        owner: None,
    })
}
