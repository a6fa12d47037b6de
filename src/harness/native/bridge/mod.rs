//! Hooks in Claude Code's format and deny rules, for agents that cannot take them as they are.
//!
//! The scripts beside this file are copied into the project, with a table of what they enforce.

use serde::Serialize;
use serde_json::json;

use super::agents::{COPILOT_HOOKS, GEMINI_SETTINGS};
use super::programs::starter;
use super::{FOLDER, Part, Renderer};
use crate::base::error::Result;
use crate::base::syntax;
use crate::harness::adapters::claude;
use crate::model::rule::{Rule, Tool};
use crate::space::hooks::{Hook, HookEvent, HookFormat};
use crate::space::servers;

const OPENCODE_PLUGIN: &str = ".opencode/plugins/asp.js";
/// How long Claude Code waits for a hook that names no timeout.
const DEFAULT_SECONDS: f64 = 600.0;
/// The time that the bridge gets beyond that of its slowest hook.
const SPARE_SECONDS: f64 = 30.0;

/// How an agent reaches the bridge.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Bridge {
    /// For rules only, since it runs Claude Code's hooks by itself.
    Copilot,
    Gemini,
    OpenCode,
}

impl Bridge {
    pub fn takes(self, hook: &Hook) -> bool {
        use HookEvent::*;
        let is_fired = match hook.event {
            PreToolUse | PostToolUse | UserPromptSubmit | SessionStart => self != Self::Copilot,
            Stop | SessionEnd => self == Self::Gemini,
            _ => false,
        };
        is_fired
            && hook.format == HookFormat::ClaudeCode
            && hook.handler.is_command()
            && hook.handler.condition.as_ref().is_none_or(|rule| {
                let has_braces = is_about_files(rule) && rule.as_str().contains('{');
                is_understood(rule) && !has_braces
            })
    }
}

fn is_about_files(rule: &Rule) -> bool {
    matches!(rule.tool(), Tool::Read | Tool::Edit | Tool::Write) && rule.pattern().is_some()
}

/// Whether rules.mjs can tell which calls the rule covers, once its braces are expanded.
fn is_understood(rule: &Rule) -> bool {
    match (rule.tool(), rule.pattern()) {
        (Tool::Other(_), _) => false,
        (Tool::Bash | Tool::WebFetch, _) | (_, None) => true,
        (_, Some(pattern)) => is_about_files(rule) && !pattern.contains(['[', '\\']),
    }
}

/// The content of table.json. Only the scripts that were written with it read it.
#[derive(Default, Serialize)]
pub(super) struct Table {
    servers: Vec<String>,
    deny: Vec<TableRule>,
    hooks: Vec<TableHook>,
}

#[derive(PartialEq, Serialize)]
struct TableRule {
    text: String,
    tool: String,
    pattern: Option<String>,
}

impl From<&Rule> for TableRule {
    fn from(rule: &Rule) -> Self {
        Self {
            text: rule.to_string(),
            tool: rule.tool().to_string(),
            pattern: rule.pattern().map(str::to_owned),
        }
    }
}

#[derive(Serialize)]
struct TableHook {
    event: HookEvent,
    matcher: Option<String>,
    #[serde(rename = "if")]
    condition: Option<TableRule>,
    script: String,
    seconds: f64,
    #[serde(rename = "async")]
    is_async: bool,
}

impl Renderer<'_> {
    pub(super) fn bridge_hook(&mut self, hook: &Hook, script: &str) {
        let plain = |text: &str| self.composition.without_plugin_prefixes(text);
        let handler = &hook.handler;
        let seconds = handler.timeout.as_ref().and_then(|number| number.as_f64());
        let condition = handler.condition.as_ref();
        let entry = TableHook {
            event: hook.event.clone(),
            matcher: hook.matcher.as_deref().map(plain),
            condition: condition.map(|rule| (&Rule::from(plain(rule.as_str()))).into()),
            script: script.to_owned(),
            seconds: seconds.unwrap_or(DEFAULT_SECONDS),
            is_async: handler.rest.get("async") == Some(&json!(true)),
        };
        self.bridged.hooks.push(entry);
    }

    /// Returns whether the bridge can enforce this deny rule.
    pub(super) fn bridge_rule(&mut self, rule: &Rule) -> Result<bool> {
        if !is_understood(rule) {
            return Ok(false);
        }
        for form in claude::forms_of_guard(rule)? {
            let entry = TableRule::from(&form);
            if !self.bridged.deny.contains(&entry) {
                self.bridged.deny.push(entry);
            }
        }
        if is_about_files(rule) {
            self.note(
                &self.agents_where(|agent| agent.bridge.is_some()),
                "a rule about files stops a file tool that names them, but no shell command or wider search",
            );
        }
        Ok(true)
    }

    /// Writes the bridge, if anything needs it, and makes each agent call it.
    pub(super) fn add_bridge(&mut self) -> Result<()> {
        let mut table = std::mem::take(&mut self.bridged);
        if table.deny.is_empty() && table.hooks.is_empty() {
            return Ok(());
        }
        for agent in self.agents {
            let has_rules = self.out.agents[agent.id].got.contains_key(&Part::Rules);
            match agent.bridge {
                Some(Bridge::Copilot) if has_rules => {
                    let command = self.bridge_command("copilot", &HookEvent::PreToolUse);
                    let entry = json!({ "type": "command", "bash": command });
                    self.entry(COPILOT_HOOKS.0, &["hooks", "preToolUse"], None, entry);
                }
                Some(Bridge::Gemini) => self.add_gemini_entries(&table),
                Some(Bridge::OpenCode) => {
                    self.file(OPENCODE_PLUGIN, include_str!("opencode.js"));
                    self.out.generated.insert(OPENCODE_PLUGIN.into());
                }
                _ => {}
            }
        }
        let all = self
            .members()
            .flat_map(|(_, member)| &member.contents.servers);
        table.servers = all
            .map(|server| servers::tool_prefix(&server.name))
            .collect();
        self.bridge_file("table.json", &syntax::pretty(&json!(table))?);
        self.bridge_file("run.mjs", include_str!("run.mjs"));
        self.bridge_file("rules.mjs", include_str!("rules.mjs"));
        Ok(())
    }

    fn add_gemini_entries(&mut self, table: &Table) {
        for event in HookEvent::KNOWN {
            let hooks = table.hooks.iter().filter(|hook| hook.event == event);
            let has_rules = event == HookEvent::PreToolUse && !table.deny.is_empty();
            let slowest = hooks.map(|hook| hook.seconds).reduce(f64::max);
            if let Some(seconds) = slowest.or(has_rules.then_some(0.0)) {
                let handler = json!({
                    "name": format!("asp-{event}"),
                    "type": "command",
                    "command": self.bridge_command("gemini", &event),
                    "timeout": ((seconds + SPARE_SECONDS) * 1000.0) as u64,
                });
                let name = HookFormat::Gemini.event_name(&event);
                self.entry(
                    GEMINI_SETTINGS,
                    &["hooks", &name],
                    None,
                    json!({ "hooks": [handler] }),
                );
            }
        }
    }

    /// Adds the scripts that a command needs, and returns the command.
    fn bridge_command(&mut self, agent: &str, event: &HookEvent) -> String {
        self.bridge_file("command.mjs", include_str!("command.mjs"));
        self.bridge_file("start.sh", include_str!("start.sh"));
        let script = format!("{FOLDER}/bridge/start.sh");
        let start = starter(&script, super::hooks::status_if_missing(event));
        format!("{start} {agent} {event}")
    }

    fn bridge_file(&mut self, name: &str, text: &str) {
        self.file(format!("{FOLDER}/bridge/{name}"), text);
    }
}
