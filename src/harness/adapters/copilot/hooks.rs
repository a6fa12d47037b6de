//! Copilot's native hooks. It can run Claude-style ones, but with other arguments and verdicts.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::harness::bundle::Index;
use crate::harness::hook::HookDialect;
use crate::harness::hook::{self, Dispatch, Message, Payload, Running, Verdict};
use crate::harness::launch::Launch;
use crate::space::hooks::{HookEvent, HookFormat};

pub(crate) const EVENTS: [(HookEvent, &str); 10] = [
    (HookEvent::SessionStart, "sessionStart"),
    (HookEvent::UserPromptSubmit, "userPromptSubmitted"),
    (HookEvent::PreToolUse, "preToolUse"),
    (HookEvent::PostToolUse, "postToolUse"),
    (HookEvent::PostToolUseFailure, "postToolUseFailure"),
    (HookEvent::PreCompact, "preCompact"),
    (HookEvent::Stop, "agentStop"),
    (HookEvent::SubagentStart, "subagentStart"),
    (HookEvent::SubagentStop, "subagentStop"),
    (HookEvent::SessionEnd, "sessionEnd"),
];

/// A hooks file that hands the bundle's events to `asp hook`.
pub(super) fn file(asp: &Path, bundle: &Path, index: &Index, running: Running) -> Result<String> {
    let mut hooks = JsonObject::new();
    for (event, command, seconds) in hook::commands(asp, bundle, index, running) {
        if let Some((_, native)) = EVENTS.iter().find(|(known, _)| *known == event) {
            let handler = json!({ "type": "command", "bash": command, "timeoutSec": seconds });
            hooks.insert((*native).to_owned(), json!([handler]));
        }
    }
    syntax::pretty(&json!({ "version": 1, "hooks": hooks }))
}

/// Names a job's own session. Those of its subagents fire the same hooks.
pub(super) const SESSION_VARIABLE: &str = "ASP_COPILOT_SESSION";

/// A hooks file that hands a job the messages that are sent to it.
pub(super) fn inbox_file(launch: &Launch) -> Result<String> {
    let command = hook::inbox_command(launch.ctx, launch.bundle.index.harness)?;
    let handler = json!({ "type": "command", "bash": command });
    syntax::pretty(&json!({ "version": 1, "hooks": { "postToolUse": [handler] } }))
}

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let fields: JsonObject = native
            .into_iter()
            .map(|(key, value)| translate_field(key, value))
            .collect();
        let mut payload: Payload = serde_json::from_value(fields.into())?;
        if let Some(name) = &mut payload.tool_name {
            if name == "apply_patch" {
                return Ok(payload.patch_calls());
            }
            // Copilot 1.0.102 names an MCP tool `SERVER-TOOL`.
            for server in &dispatch.servers {
                if let Some(tool) = name.strip_prefix(&format!("{server}-")) {
                    *name = format!("mcp__{server}__{tool}");
                    break;
                }
            }
        }
        payload.translate(&hook::COPILOT_TOOLS, &hook::COPILOT_ARGUMENTS);
        Ok(vec![payload])
    }

    fn message_in(&self, entry: &Value) -> Option<Message> {
        let role = entry["type"].as_str()?.strip_suffix(".message")?;
        Message::new(role, &entry["data"]["content"])
    }

    fn transcript_mark(&self, payload: &Payload) -> Option<String> {
        // Copilot 1.0.102 records each hook's input, a moment after it starts the hook.
        Some(format!("\"timestamp\":{}", payload.rest.get("timestamp")?))
    }

    fn reaches_main_agent(&self, ctx: &Context, native: &JsonObject) -> bool {
        native.get("sessionId").and_then(Value::as_str) == ctx.var(SESSION_VARIABLE)
    }

    fn own_format(&self) -> Option<HookFormat> {
        Some(HookFormat::Copilot)
    }

    fn line_for_the_user(&self, text: &str) -> Option<Value> {
        Some(json!({ "type": "progress", "message": text }))
    }

    fn reply(&self, event: &HookEvent, verdict: Verdict) -> Value {
        let arguments = verdict.changed_arguments();
        if let Some(reason) = verdict.block {
            return match event {
                HookEvent::PreToolUse => {
                    json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
                }
                HookEvent::Stop | HookEvent::SubagentStop => {
                    json!({ "decision": "block", "reason": reason })
                }
                // Nothing else can be blocked, so the model is at least told.
                _ => json!({ "additionalContext": reason }),
            };
        }
        // Copilot 1.0.102 refuses the call by itself when it has nobody to ask.
        if *event == HookEvent::PreToolUse
            && let Some(reason) = verdict.ask
        {
            return json!({ "permissionDecision": "ask", "permissionDecisionReason": reason });
        }
        if *event == HookEvent::PreToolUse
            && let Some(mut arguments) = arguments
        {
            arguments
                .entry("description")
                .or_insert("Changed by a hook".into());
            return json!({ "modifiedArgs": arguments });
        }
        match verdict.context {
            Some(context) => json!({ "additionalContext": context }),
            None => json!({}),
        }
    }
}

/// One field of Copilot's payload, as a space's hook expects it.
fn translate_field(key: String, value: Value) -> (String, Value) {
    let (name, value) = match (key.as_str(), value) {
        ("sessionId", value) => ("session_id", value),
        ("transcriptPath", value) => ("transcript_path", value),
        ("toolName", value) => ("tool_name", value),
        ("agentName", value) => ("agent_type", value),
        // The arguments may come as JSON inside a string. A patch is a string that is not JSON.
        ("toolArgs", Value::String(text)) => (
            "tool_input",
            serde_json::from_str(&text).unwrap_or(Value::String(text)),
        ),
        ("toolArgs", value) => ("tool_input", value),
        ("toolResult", value) => (
            "tool_response",
            json!({ "stdout": value["textResultForLlm"], "stderr": "" }),
        ),
        ("source", value) if value == "new" => ("source", "startup".into()),
        (_, value) => return (key, value),
    };
    (name.to_owned(), value)
}
