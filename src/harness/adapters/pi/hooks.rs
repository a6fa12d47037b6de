//! What `bridge.js` sends is Claude Code's payload already, but for Pi's tools.

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::harness::hook::HookDialect;
use crate::harness::hook::{Dispatch, Message, Payload, Verdict};
use crate::space::hooks::HookEvent;

pub(super) const FIRED: [HookEvent; 8] = [
    HookEvent::SessionStart,
    HookEvent::UserPromptSubmit,
    HookEvent::PreToolUse,
    HookEvent::PostToolUse,
    HookEvent::PostToolUseFailure,
    HookEvent::PreCompact,
    HookEvent::Stop,
    HookEvent::SessionEnd,
];

const TOOLS: [(&str, &str); 7] = [
    ("bash", "Bash"),
    ("read", "Read"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("grep", "Grep"),
    ("find", "Glob"),
    ("ls", "Glob"),
];

const ARGUMENTS: [(&str, &str); 2] = [("oldText", "old_string"), ("newText", "new_string")];

/// Linux starts no program that has a variable above 128 KiB, and a character may take 4 bytes.
const MAX_VARIABLE_CHARS: usize = 30_000;

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let mut payload: Payload = serde_json::from_value(native.into())?;
        add_variables(dispatch, &mut payload);
        // Pi 1.10.0 writes the server `a-b` as `a_b`, and reads the path `@x` as `x`.
        payload.restore_hyphens(&dispatch.servers);
        let is_built_in = TOOLS
            .iter()
            .any(|(name, _)| payload.tool_name.as_deref() == Some(name));
        if is_built_in
            && let Some(Value::String(path)) = payload
                .tool_input
                .as_mut()
                .and_then(|input| input.get_mut("path"))
        {
            *path = path.trim_start_matches('@').to_owned();
        }
        let mut payloads = one_for_each_edit(payload);
        for payload in &mut payloads {
            payload.translate(&TOOLS, &ARGUMENTS);
        }
        Ok(payloads)
    }

    fn message_in(&self, entry: &Value) -> Option<Message> {
        let message = &entry["message"];
        Message::new(message["role"].as_str()?, &message["content"])
    }

    fn takes_shell_setup(&self) -> bool {
        true
    }

    fn passes_stderr_on(&self) -> bool {
        true
    }

    fn reply(&self, _event: &HookEvent, mut verdict: Verdict) -> Value {
        // A question is a block that the user may lift. The bridge in a folder that an older
        // `asp build` wrote cannot ask, and so refuses.
        let may_ask = verdict.block.is_none() && verdict.ask.is_some();
        if may_ask {
            verdict.block = verdict.ask.take();
        }
        let mut reply = json!(verdict);
        if may_ask {
            reply["mayAsk"] = json!(true);
        }
        reply
    }
}

/// Hooks that were written for the original's Pi support read these variables.
fn add_variables(dispatch: &Dispatch, payload: &mut Payload) {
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
    for (name, value) in variables {
        if let Some(value) = value {
            payload
                .env
                .push((name, value.chars().take(MAX_VARIABLE_CHARS).collect()));
        }
    }
}

/// Pi's `edit` takes a list of edits, where hooks expect one in each call.
fn one_for_each_edit(payload: Payload) -> Vec<Payload> {
    let mut calls = Vec::new();
    if payload.tool_name.as_deref() == Some("edit")
        && let Some(input) = &payload.tool_input
        && let Some(edits) = input["edits"].as_array()
    {
        for edit in edits {
            let input = json!({
                "path": input["path"],
                "oldText": edit["oldText"],
                "newText": edit["newText"],
            });
            calls.push(Payload {
                tool_input: Some(input),
                ..payload.clone()
            });
        }
    }
    if calls.is_empty() {
        calls.push(payload);
    }
    calls
}
