//! Writes a [`Payload`] as the input that a hook of each format expects.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::Payload;
use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::space::hooks::{HookEvent, HookFormat};

/// Each of Copilot's tools, with its name in a [`Payload`].
pub(in crate::harness) const COPILOT_TOOLS: [(&str, &str); 11] = [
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

/// Copilot's `path` is not here, because only that of a file tool is a `file_path`.
pub(in crate::harness) const COPILOT_ARGUMENTS: [(&str, &str); 3] = [
    ("file_text", "content"),
    ("old_str", "old_string"),
    ("new_str", "new_string"),
];

pub(in crate::harness) const GEMINI_TOOLS: [(&str, &str); 10] = [
    ("run_shell_command", "Bash"),
    ("read_file", "Read"),
    ("write_file", "Write"),
    ("replace", "Edit"),
    ("grep_search", "Grep"),
    ("glob", "Glob"),
    ("invoke_agent", "Agent"),
    ("activate_skill", "Skill"),
    ("web_fetch", "WebFetch"),
    ("google_web_search", "WebSearch"),
];

/// What one hook reads on its stdin.
pub(super) struct Input {
    pub json: Value,
    /// The names that a matcher is compared with. It is empty if the event has none.
    pub subjects: Vec<String>,
}

impl Input {
    pub fn written_as(format: HookFormat, event: &HookEvent, payload: &Payload) -> Result<Self> {
        let json = match format {
            HookFormat::ClaudeCode => serde_json::to_value(payload)?,
            HookFormat::Codex => for_codex(payload)?,
            HookFormat::Copilot => for_copilot(payload),
            HookFormat::Gemini => for_gemini(event, payload)?,
        };
        Ok(Self::new(format, json, event, payload))
    }

    /// `json` stands for the same call as `payload`, in `format`.
    pub fn new(format: HookFormat, json: Value, event: &HookEvent, payload: &Payload) -> Self {
        let tool = json["tool_name"].as_str().or(json["toolName"].as_str());
        let mut subjects = match tool.or(payload.subject(event)) {
            // Codex 0.177.3 lets a matcher name these tools as Claude Code does.
            Some("apply_patch") => vec!["apply_patch", "Edit", "Write", "edit", "create"],
            Some("spawn_agent") => vec!["spawn_agent", "Agent"],
            subject => subject.into_iter().collect(),
        };
        if format == HookFormat::Copilot {
            // Release 0.7 compared such a hook's matcher with the shared name.
            subjects.extend(payload.tool_name.as_deref());
        }
        Self {
            subjects: subjects.into_iter().map(str::to_owned).collect(),
            json,
        }
    }
}

fn own_name<'a>(table: &[(&'a str, &str)], shared: &str) -> Option<&'a str> {
    let (own, _) = table.iter().find(|(_, name)| *name == shared)?;
    Some(own)
}

/// The server and the tool in `mcp__SERVER__TOOL`.
fn mcp_parts(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?.split_once("__")
}

/// A tool's result as the text that the model got.
fn result_text(response: &Value) -> String {
    match response.as_str().or(response["stdout"].as_str()) {
        Some(text) => text.to_owned(),
        None => response.to_string(),
    }
}

fn for_codex(payload: &Payload) -> Result<Value> {
    let mut json = serde_json::to_value(payload)?;
    if let Some(patch) = payload.as_patch() {
        json["tool_name"] = json!("apply_patch");
        json["tool_input"] = json!({ "command": patch });
    }
    if payload.tool_name.as_deref() == Some("Agent") {
        json["tool_name"] = json!("spawn_agent");
    }
    if payload.tool_name.as_deref() == Some("Bash")
        && let Some(response) = json.get_mut("tool_response")
    {
        *response = result_text(response).into();
    }
    Ok(json)
}

fn for_copilot(payload: &Payload) -> Value {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let mut json = json!({
        "timestamp": now.unwrap_or_default().as_millis(),
        "cwd": payload.cwd.to_string_lossy(),
    });
    for (key, value) in &payload.rest {
        let (key, value) = match key.as_str() {
            "hook_event_name" => continue,
            "session_id" => ("sessionId", value.clone()),
            "transcript_path" => ("transcriptPath", value.clone()),
            "agent_type" => ("agentName", value.clone()),
            "last_assistant_message" => ("response", value.clone()),
            "tool_response" => (
                "toolResult",
                json!({ "resultType": "success", "textResultForLlm": result_text(value) }),
            ),
            key => (key, value.clone()),
        };
        json[key] = value;
    }
    let Some(name) = &payload.tool_name else {
        return json;
    };
    json["toolName"] = json!(name);
    json["toolArgs"] = json!(payload.tool_input);
    if let Some((server, tool)) = mcp_parts(name) {
        json["toolName"] = json!(format!("{server}-{tool}"));
    } else if let Some(own) = own_name(&COPILOT_TOOLS, name) {
        json["toolName"] = json!(own);
        if let Some(Value::Object(arguments)) = &payload.tool_input {
            let mut renamed = JsonObject::new();
            for (key, value) in arguments {
                let key = match key.as_str() {
                    "file_path" => "path",
                    key => own_name(&COPILOT_ARGUMENTS, key).unwrap_or(key),
                };
                renamed.insert(key.to_owned(), value.clone());
            }
            json["toolArgs"] = renamed.into();
        }
    }
    json
}

fn for_gemini(event: &HookEvent, payload: &Payload) -> Result<Value> {
    let mut json = serde_json::to_value(payload)?;
    json["hook_event_name"] = json!(HookFormat::Gemini.event_name(event));
    json["timestamp"] = json!(humantime::format_rfc3339_millis(SystemTime::now()).to_string());
    if let Some(name) = &payload.tool_name {
        if let Some((server, tool)) = mcp_parts(name) {
            json["tool_name"] = json!(format!("mcp_{server}_{tool}"));
        } else if let Some(own) = own_name(&GEMINI_TOOLS, name) {
            json["tool_name"] = json!(own);
        }
    }
    if let Some(response) = json.get_mut("tool_response") {
        let text = result_text(response);
        *response = json!({ "llmContent": text, "returnDisplay": text });
    }
    if let Some(message) = payload.rest.get("last_assistant_message") {
        json["prompt_response"] = message.clone();
    }
    Ok(json)
}
