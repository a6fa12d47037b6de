//! What `bridge.js` sends is Claude Code's payload already, but for OpenCode's tools.

use serde_json::{Value, json};

use super::permissions;
use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::harness::hook::{Dispatch, HookDialect, Message, Payload, Verdict};
use crate::model::rule::Rule;
use crate::space::hooks::HookEvent;

pub(super) const FIRED: [HookEvent; 7] = [
    HookEvent::SessionStart,
    HookEvent::UserPromptSubmit,
    HookEvent::PreToolUse,
    HookEvent::PostToolUse,
    HookEvent::PreCompact,
    HookEvent::Stop,
    HookEvent::SessionEnd,
];

pub(super) const TOOLS: [(&str, &str); 11] = [
    ("bash", "Bash"),
    ("read", "Read"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("grep", "Grep"),
    ("glob", "Glob"),
    ("task", "Agent"),
    ("skill", "Skill"),
    ("todowrite", "TodoWrite"),
    ("webfetch", "WebFetch"),
    ("websearch", "WebSearch"),
];

/// OpenCode's own tools that change nothing. `invalid` stands in for one that does not exist.
pub(super) const HARMLESS: [&str; 2] = ["invalid", "lsp"];

const ARGUMENTS: [(&str, &str); 4] = [
    ("oldString", "old_string"),
    ("newString", "new_string"),
    ("replaceAll", "replace_all"),
    ("name", "skill"),
];

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let mut payload: Payload = serde_json::from_value(native.into())?;
        let Some(name) = payload.tool_name.clone() else {
            return Ok(vec![payload]);
        };
        if name == "apply_patch" {
            return Ok(payload.patch_calls());
        }
        // An MCP tool is called `SERVER_TOOL`, and a server's name may have an underscore too.
        let servers = dispatch.servers.iter();
        let readings =
            servers.filter_map(|server| Some((server, name.strip_prefix(&format!("{server}_"))?)));
        if let Some((server, tool)) = readings.max_by_key(|(server, _)| server.len()) {
            payload.tool_name = Some(format!("mcp__{server}__{tool}"));
            return Ok(vec![payload]);
        }
        if matches!(name.as_str(), "read" | "write" | "edit")
            && let Some(Value::Object(input)) = &mut payload.tool_input
            && let Some(file) = input.shift_remove("filePath")
        {
            input.insert("path".to_owned(), file);
        }
        payload.translate(&TOOLS, &ARGUMENTS);
        Ok(vec![payload])
    }

    fn message_in(&self, entry: &Value) -> Option<Message> {
        Message::new(entry["role"].as_str()?, &entry["text"])
    }

    /// Only for a command so plain that OpenCode surely reads it as asp does.
    fn asks_natively(&self, rule: &Rule, payload: &Payload) -> bool {
        let command = payload.argument("command").unwrap_or_default();
        let rest = permissions::asked_stem(rule).and_then(|stem| command.strip_prefix(stem));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    }

    fn reply(&self, _event: &HookEvent, mut verdict: Verdict) -> Value {
        if let Some(reason) = verdict.ask.take() {
            verdict.block.get_or_insert(format!(
                "{reason} OpenCode cannot ask about this call, so it is refused."
            ));
        }
        json!({
            "block": verdict.block,
            "hidesResult": verdict.hides_result,
            "context": verdict.context,
            "command": verdict.command,
            "message": verdict.for_the_user(),
        })
    }
}
