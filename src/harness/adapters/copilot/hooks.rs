//! Copilot's native hooks. It can run Claude-style ones, but with other arguments and verdicts.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::harness::HookDialect;
use crate::harness::bundle::Index;
use crate::harness::hook::{self, Dispatch, Payload, Verdict};
use crate::space::hooks::Event;

pub(super) const EVENTS: [(Event, &str); 10] = [
    (Event::SessionStart, "sessionStart"),
    (Event::UserPromptSubmit, "userPromptSubmitted"),
    (Event::PreToolUse, "preToolUse"),
    (Event::PostToolUse, "postToolUse"),
    (Event::PostToolUseFailure, "postToolUseFailure"),
    (Event::PreCompact, "preCompact"),
    (Event::Stop, "agentStop"),
    (Event::SubagentStart, "subagentStart"),
    (Event::SubagentStop, "subagentStop"),
    (Event::SessionEnd, "sessionEnd"),
];

const TOOLS: [(&str, &str); 11] = [
    ("bash", "Bash"),
    ("view", "Read"),
    ("create", "Write"),
    ("edit", "Edit"),
    ("grep", "Grep"),
    ("rg", "Grep"),
    ("glob", "Glob"),
    ("task", "Agent"),
    ("skill", "Skill"),
    ("web_fetch", "WebFetch"),
    ("web_search", "WebSearch"),
];

/// A hooks file that hands the bundle's events to `asp hook`.
pub(super) fn file(asp: &Path, bundle: &Path, index: &Index) -> Result<String> {
    let handler = |(event, seconds): &(Event, u64)| {
        let (_, native) = EVENTS.into_iter().find(|(known, _)| known == event)?;
        Some((
            native.to_owned(),
            json!([{ "type": "command", "bash": hook::command_line(asp, index.harness, bundle, event), "timeoutSec": seconds }]),
        ))
    };
    syntax::pretty(
        &json!({ "version": 1, "hooks": index.hooks.iter().filter_map(handler).collect::<JsonObject>() }),
    )
}

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let renamed = native
            .into_iter()
            .map(|(key, value)| match (key.as_str(), value) {
                ("sessionId", value) => ("session_id".to_owned(), value),
                ("transcriptPath", value) => ("transcript_path".to_owned(), value),
                ("toolName", value) => ("tool_name".to_owned(), value),
                ("toolArgs", Value::String(text)) => (
                    "tool_input".to_owned(),
                    serde_json::from_str(&text).unwrap_or(Value::String(text)),
                ),
                ("toolArgs", value) => ("tool_input".to_owned(), value),
                ("toolResult", value) => (
                    "tool_response".to_owned(),
                    json!({ "stdout": value["textResultForLlm"], "stderr": "" }),
                ),
                ("agentName", value) => ("agent_type".to_owned(), value),
                ("source", value) if value == "new" => (key, "startup".into()),
                (_, value) => (key, value),
            });
        let mut payload: Payload = serde_json::from_value(renamed.collect::<JsonObject>().into())?;
        if let Some(name) = &mut payload.tool_name {
            if name == "apply_patch" {
                return Ok(payload.patch_calls());
            }
            let of_server = dispatch.servers.iter().find_map(|server| {
                Some(format!(
                    "mcp__{server}__{}",
                    name.strip_prefix(server)?.strip_prefix('-')?
                ))
            });
            *name = of_server.unwrap_or(name.clone());
        }
        payload.translate(
            &TOOLS,
            &[
                ("file_text", "content"),
                ("old_str", "old_string"),
                ("new_str", "new_string"),
            ],
        );
        Ok(vec![payload])
    }

    fn reply(&self, event: &Event, verdict: Verdict) -> Value {
        match (event, verdict) {
            (
                Event::PreToolUse,
                Verdict {
                    block: Some(reason),
                    ..
                },
            ) => {
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
            }
            (
                Event::Stop | Event::SubagentStop,
                Verdict {
                    block: Some(reason),
                    ..
                },
            ) => {
                json!({ "decision": "block", "reason": reason })
            }
            (
                Event::PreToolUse,
                Verdict {
                    command: Some(command),
                    ..
                },
            ) => {
                json!({ "modifiedArgs": { "command": command, "description": "Changed by a hook" } })
            }
            (
                _,
                Verdict {
                    block: Some(text), ..
                }
                | Verdict {
                    context: Some(text),
                    ..
                },
            ) => {
                json!({ "additionalContext": text })
            }
            _ => json!({}),
        }
    }
}
