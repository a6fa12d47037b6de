//! `asp hook`: runs Claude-style hooks and enforces deny rules on the other harnesses.
//!
//! The harness calls it once for each event. Its adapter translates the payload in and the verdict out.

mod handler;
mod payload;
pub(crate) mod rule;

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::{shell, syntax};
use crate::harness::HarnessId;
use crate::model::rule::Rule;
use crate::space::hooks::{Event, Handler};
pub(crate) use payload::Payload;

/// The file of a bundle that holds its [`Dispatch`].
pub(crate) const TABLE: &str = "asp-hooks.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dispatch {
    pub spaces: Vec<String>,
    pub servers: Vec<String>,
    pub deny: Vec<Rule>,
    pub hooks: Vec<Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub event: Event,
    pub matcher: Option<String>,
    pub handler: Handler,
    pub plugin: String,
    /// The plugin's folder under `plugins/`.
    pub folder: String,
}

/// What the hooks of one event decided, together.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Verdict {
    /// Why the action is refused, or for `Stop`, why the agent must go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// Text for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// A shell command to run in place of the one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Verdict {
    fn add(&mut self, other: Self) {
        let join = |first: Option<String>, second: Option<String>| {
            first
                .into_iter()
                .chain(second)
                .reduce(|a, b| format!("{a}\n{b}"))
        };
        self.block = join(self.block.take(), other.block);
        self.context = join(self.context.take(), other.context);
        self.command = other.command.or(self.command.take());
    }
}

impl Dispatch {
    /// The events that the harness must report, each with the seconds that its hooks may take.
    pub fn subscriptions(&self) -> Vec<(Event, u64)> {
        const MARGIN: u64 = 30;
        let mut events = indexmap::IndexMap::new();
        events.extend((!self.deny.is_empty()).then_some((Event::PreToolUse, MARGIN)));
        for hook in &self.hooks {
            *events.entry(hook.event.clone()).or_insert(MARGIN) +=
                handler::timeout(&hook.handler).as_secs();
        }
        events.into_iter().collect()
    }

    /// Codex and Pi turn the hyphens of a server's name into underscores.
    fn restore_server_name(&self, payload: &mut Payload) {
        let Some(tool) = &mut payload.tool_name else {
            return;
        };
        let restored = |server: &String| {
            let rest = tool.strip_prefix(&format!("mcp__{}__", rule::unhyphenated(server)))?;
            Some(format!("mcp__{server}__{rest}"))
        };
        if let Some(name) = self.servers.iter().find_map(restored) {
            *tool = name;
        }
    }

    fn denial(&self, ctx: &Context, payload: &Payload) -> Result<Option<String>> {
        for text in &self.deny {
            if text.matches(ctx, payload)? {
                return Ok(Some(format!(
                    "Permission to do this has been denied by the rule `{text}`."
                )));
            }
        }
        Ok(None)
    }

    fn decide(
        &self,
        ctx: &Context,
        bundle: &Path,
        event: &Event,
        payload: &Payload,
    ) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let guards = *event == Event::PreToolUse;
        if guards && let Some(reason) = self.denial(ctx, payload)? {
            return Ok(Verdict {
                block: Some(reason),
                ..verdict
            });
        }
        for hook in self
            .hooks
            .iter()
            .filter(|hook| hook.event == *event && hook.is_meant_for(payload))
        {
            if hook
                .handler
                .condition
                .as_ref()
                .map_or(Ok(true), |rule| rule.matches(ctx, payload))?
            {
                verdict.add(handler::run(ctx, bundle, hook, payload)?);
            }
        }
        if let Some(command) = verdict.command.as_ref().filter(|_| guards) {
            let rewritten = Payload {
                tool_input: Some(serde_json::json!({ "command": command })),
                ..payload.clone()
            };
            verdict.block = verdict.block.or(self.denial(ctx, &rewritten)?);
        }
        Ok(verdict)
    }
}

impl Entry {
    /// As in Claude Code: plain names joined by `|` match exactly, and anything else is a regular expression.
    fn is_meant_for(&self, payload: &Payload) -> bool {
        let field = |key: &str| payload.rest.get(key).and_then(|value| value.as_str());
        let subject = match self.event {
            Event::SessionStart => field("source"),
            Event::PreCompact => field("trigger"),
            Event::SubagentStart | Event::SubagentStop => field("agent_type"),
            _ => payload.tool_name.as_deref(),
        };
        match (self.matcher.as_deref(), subject) {
            (None | Some("" | "*"), _) | (_, None) => true,
            (Some(names), Some(subject))
                if names
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) =>
            {
                let is_same = |name: &str| rule::unhyphenated(name) == rule::unhyphenated(subject);
                names
                    .split(['|', ','])
                    .map(str::trim)
                    .any(|name| is_same(name) || (name, subject) == ("Task", "Agent"))
            }
            (Some(pattern), Some(subject)) => {
                regex_lite::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(subject))
            }
        }
    }
}

/// The shell command by which a harness reports `event`.
pub(crate) fn command_line(asp: &Path, harness: HarnessId, bundle: &Path, event: &Event) -> String {
    format!(
        "{} hook {harness} {} {event}",
        shell::quote(&asp.to_string_lossy()),
        shell::quote(&bundle.to_string_lossy())
    )
}

/// Answers one event. A tool call that could not be checked is refused.
pub(crate) fn answer(
    ctx: &Context,
    harness: HarnessId,
    bundle: &Path,
    event: &Event,
    input: &str,
) -> Result<String> {
    let dialect = harness
        .adapter()
        .dialect()
        .ok_or_else(|| Error::unsorted(format!("{harness} runs its hooks by itself")))?;
    let decide = || {
        let table = bundle.join(TABLE);
        let dispatch: Dispatch = syntax::read_record(&table)?.ok_or_else(|| {
            Error::unsorted(format!("{} is missing", table.display())).hint("start the run again")
        })?;
        let mut verdict = Verdict::default();
        for mut payload in dialect.payloads(
            &dispatch,
            syntax::json(Path::new("the hook's input"), input)?,
        )? {
            payload.complete(ctx, event);
            dispatch.restore_server_name(&mut payload);
            verdict.add(dispatch.decide(ctx, bundle, event, &payload)?);
        }
        Ok::<_, Error>(verdict)
    };
    let verdict = match decide() {
        Err(error) if *event == Event::PreToolUse => Verdict {
            block: Some(format!(
                "asp could not check this call: {}",
                error.with_hints()
            )),
            ..Verdict::default()
        },
        outcome => outcome?,
    };
    Ok(dialect.reply(event, verdict).to_string())
}
