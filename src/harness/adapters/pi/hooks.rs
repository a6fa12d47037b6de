//! What `bridge.js` sends is Claude Code's payload already, but for Pi's tools.

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::harness::HookDialect;
use crate::harness::hook::{Dispatch, Payload, Verdict};
use crate::space::hooks::Event;

pub(super) const FIRED: [Event; 8] = [
    Event::SessionStart,
    Event::UserPromptSubmit,
    Event::PreToolUse,
    Event::PostToolUse,
    Event::PostToolUseFailure,
    Event::PreCompact,
    Event::Stop,
    Event::SessionEnd,
];

/// Linux starts no program that has a variable above 128 KiB.
const LONGEST_VARIABLE: usize = 30_000;

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let mut payload: Payload = serde_json::from_value(native.into())?;
        // Hooks written for the original read these.
        let variables = [
            ("ASP_SPACES", Some(dispatch.spaces.join(","))),
            ("ASP_HARNESS", Some("pi".to_owned())),
            ("ASP_TOOL_NAME", payload.tool_name.clone()),
            (
                "ASP_TOOL_ARGS",
                payload.tool_input.as_ref().map(Value::to_string),
            ),
            (
                "ASP_TOOL_RESULT",
                payload.rest.get("tool_response").map(Value::to_string),
            ),
        ];
        payload
            .env
            .extend(variables.into_iter().filter_map(|(name, value)| {
                Some((name, value?.chars().take(LONGEST_VARIABLE).collect()))
            }));

        let tools = [
            ("bash", "Bash"),
            ("read", "Read"),
            ("write", "Write"),
            ("edit", "Edit"),
            ("grep", "Grep"),
            ("find", "Glob"),
            ("ls", "Glob"),
        ];
        let edits = payload
            .tool_input
            .as_ref()
            .and_then(|input| input.get("edits")?.as_array().cloned())
            .unwrap_or_default();
        let translated = |mut payload: Payload| {
            payload.translate(
                &tools,
                &[("oldText", "old_string"), ("newText", "new_string")],
            );
            payload
        };
        if edits.is_empty() || payload.tool_name.as_deref() != Some("edit") {
            return Ok(vec![translated(payload)]);
        }
        let path = payload.tool_input.as_ref().map(|input| &input["path"]);
        let single = |edit: &Value| {
            Some(json!({ "path": path, "oldText": edit["oldText"], "newText": edit["newText"] }))
        };
        Ok(edits
            .iter()
            .map(|edit| {
                translated(Payload {
                    tool_input: single(edit),
                    ..payload.clone()
                })
            })
            .collect())
    }

    fn reply(&self, _event: &Event, verdict: Verdict) -> Value {
        json!(verdict)
    }
}
