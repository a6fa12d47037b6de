//! The file in a bundle that tells `asp hook` what to run and what to refuse.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::handler;
use super::matcher::Matcher;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax;
use crate::harness::draft::Draft;
use crate::model::rule::Rule;
use crate::space::compose::Member;
use crate::space::hooks::{Event, Handler};
use crate::space::servers;

const FILE: &str = "asp-hooks.json";

/// The seconds that a harness allows `asp hook` beyond its hooks' own timeouts.
const MARGIN_SECONDS: u64 = 30;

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
    pub event: Event,
    pub matcher: Option<String>,
    pub handler: Handler,
    pub plugin: String,
    /// The plugin's folder under `plugins/`.
    pub folder: String,
}

impl Dispatch {
    pub(super) fn read(bundle: &Path) -> Result<Self> {
        let file = bundle.join(FILE);
        syntax::read_record(&file)?.ok_or_else(|| {
            Error::new(ErrorKind::Damaged, format!("{} is missing", file.display()))
                .hint("start the run again")
        })
    }

    /// The events that the harness must report, each with the seconds that its hooks may take.
    fn subscriptions(&self) -> Vec<(Event, u64)> {
        let mut events = IndexMap::new();
        if !self.deny.is_empty() || !self.ask.is_empty() {
            events.insert(Event::PreToolUse, MARGIN_SECONDS);
        }
        for hook in &self.hooks {
            let seconds = events.entry(hook.event.clone()).or_insert(MARGIN_SECONDS);
            *seconds += handler::timeout(&hook.handler).as_secs();
        }
        events.into_iter().collect()
    }
}

/// Adds the table to a bundle. `fired` are the events that the harness reports.
pub(in crate::harness) fn add_table(draft: &mut Draft, fired: &[Event]) -> Result<()> {
    let mut dispatch = Dispatch::default();
    for name in draft.composition.servers(|_| true).keys() {
        dispatch.servers.push(servers::tool_prefix(name));
    }
    for (member, folder) in draft.members() {
        dispatch.spaces.push(member.id().to_owned());
        dispatch
            .deny
            .extend(checked(draft, member, &member.contents.permissions.deny)?);
        dispatch
            .ask
            .extend(checked(draft, member, &member.contents.permissions.ask)?);
        dispatch
            .hooks
            .extend(runnable_hooks(draft, member, &folder, fired));
    }
    draft.index.hooks = dispatch.subscriptions();
    draft.add_json(FILE, &dispatch)
}

fn checked(draft: &Draft, member: &Member, rules: &[Rule]) -> Result<Vec<Rule>> {
    let mut checked = Vec::new();
    for rule in rules {
        let rule = Rule::from(draft.without_plugin_prefixes(rule.as_str()));
        rule.check()
            .map_err(|error| error.context(&member.space.key))?;
        checked.push(rule);
    }
    Ok(checked)
}

/// The hooks of a space that can run on this harness. It warns of the others.
fn runnable_hooks(
    draft: &mut Draft,
    member: &Member,
    folder: &str,
    fired: &[Event],
) -> Vec<PluginHook> {
    let harness = draft.harness;
    let mut runnable = Vec::new();
    for hook in &member.contents.hooks {
        let event = &hook.event;
        if !hook.handler.is_command() || !fired.contains(event) {
            let kind = &hook.handler.kind;
            draft.warn(
                member,
                format!("{harness} cannot run its `{event}` hook of type `{kind}`"),
            );
            continue;
        }
        let matcher = hook
            .matcher
            .as_deref()
            .map(|matcher| draft.without_plugin_prefixes(matcher));
        if let Err(error) = Matcher::parse(matcher.as_deref()) {
            draft.warn(member, format!("its `{event}` hook never runs: {error}"));
            continue;
        }
        runnable.push(PluginHook {
            event: event.clone(),
            matcher,
            handler: hook.handler.with_paths_quoted(),
            plugin: member.name.to_string(),
            folder: folder.to_owned(),
        });
    }
    runnable
}
