//! Claude Code runs the hooks of its own format by itself, and hands the others to `asp hook`.

use serde_json::{Value, json};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::shell;
use crate::base::syntax::JsonObject;
use crate::harness::draft::Draft;
use crate::harness::hook::{self, Dispatch, HookDialect, Payload, Verdict};
use crate::space::hooks::{Handler, HookEvent, HookFormat, HookTable};

/// Adds the table of the hooks in other formats, and subscribes `asp hook` to their events.
pub(super) fn add_translated(draft: &mut Draft, table: &mut HookTable) -> Result<()> {
    hook::add_table_beside_native(draft, HookFormat::ClaudeCode, &HookEvent::KNOWN)?;
    let bundle = draft.place.root.to_string_lossy();
    for (event, seconds) in &draft.index.hooks {
        let mut command = format!(
            "\"${{ASP_BIN:-asp}}\" hook {} {} {event}",
            draft.harness,
            shell::quote(&bundle)
        );
        if *event == HookEvent::PreToolUse {
            // Claude Code 2.1.358 lets the call run after any other failure.
            command += " || exit 2";
        }
        let mut handler = Handler::running(command);
        handler.timeout = Some((*seconds).into());
        table.add(event, None, handler);
    }
    Ok(())
}

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let mut payload: Payload = serde_json::from_value(native.into())?;
        // No other format has a plugin's name in the names of its tools.
        if let Some(name) = &mut payload.tool_name
            && let Some(rest) = name.strip_prefix("mcp__plugin_")
            && let Some((prefix, tool)) = rest.split_once("__")
            && let Some(server) = dispatch
                .servers
                .iter()
                .find(|server| prefix.ends_with(&format!("_{server}")))
        {
            *name = format!("mcp__{server}__{tool}");
        }
        Ok(vec![payload])
    }

    fn reaches_main_agent(&self, _ctx: &Context, native: &JsonObject) -> bool {
        // The model is asked nothing more after it has answered.
        let is_answer = native
            .get("tool_name")
            .is_some_and(|name| name == super::ANSWER_TOOL);
        !is_answer && !native.contains_key("agent_id")
    }

    fn lists_refusals(&self) -> bool {
        true
    }

    fn reply(&self, event: &HookEvent, verdict: Verdict) -> Value {
        let mut reply = json!({});
        if let Some(text) = verdict.for_the_user() {
            reply["systemMessage"] = json!(text);
        }
        let arguments = verdict.changed_arguments();
        let mut specific = JsonObject::new();
        let mut set = |key: &str, value| specific.insert(key.to_owned(), value);
        match (event, verdict.block, verdict.ask) {
            (HookEvent::PreToolUse, Some(reason), _) => {
                set("permissionDecision", json!("deny"));
                set("permissionDecisionReason", json!(reason));
            }
            (HookEvent::PreToolUse, None, Some(reason)) => {
                set("permissionDecision", json!("ask"));
                set("permissionDecisionReason", json!(reason));
            }
            (HookEvent::PermissionRequest, Some(reason), _) => {
                set("decision", json!({ "behavior": "deny", "message": reason }));
            }
            (_, Some(reason), _) => {
                reply["decision"] = json!("block");
                reply["reason"] = json!(reason);
            }
            (_, None, _) => {}
        }
        if *event == HookEvent::PreToolUse
            && let Some(arguments) = arguments
        {
            set("updatedInput", arguments.into());
        }
        if event.takes_context()
            && let Some(context) = verdict.context
        {
            set("additionalContext", json!(context));
        }
        if !specific.is_empty() {
            specific.insert("hookEventName".to_owned(), json!(event));
            reply["hookSpecificOutput"] = specific.into();
        }
        reply
    }
}
