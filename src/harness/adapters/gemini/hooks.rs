//! Gemini's native hooks, which hand its events to `asp hook`.

use std::path::Path;

use serde_json::{Value, json};

use super::stream::RESPONSES_VARIABLE;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::json::{self, Lists};
use crate::base::shell;
use crate::base::syntax::{self, JsonObject};
use crate::harness::ambient::Settings;
use crate::harness::hook::{
    self, Conditions, Dispatch, GEMINI_TOOLS, HookDialect, Message, Payload, Running, Verdict,
};
use crate::harness::launch::Launch;
use crate::space::hooks::{HookEvent, HookFormat};

pub(super) const FIRED: [HookEvent; 7] = [
    HookEvent::SessionStart,
    HookEvent::UserPromptSubmit,
    HookEvent::PreToolUse,
    HookEvent::PostToolUse,
    HookEvent::PreCompact,
    HookEvent::Stop,
    HookEvent::SessionEnd,
];

const SWITCH: [&str; 2] = ["hooksConfig", "enabled"];

/// Tools that hooks of the other formats know by the name of a similar one.
const SIMILAR_TOOLS: [(&str, &str); 3] = [
    ("list_directory", "Glob"),
    ("read_many_files", "Read"),
    ("write_todos", "TodoWrite"),
];

const SYSTEM_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/settings.json"
} else {
    "/etc/gemini-cli/settings.json"
};

/// Adds asp's hooks to `settings`, and returns them.
pub(super) fn add(
    launch: &Launch,
    ambient: &Settings,
    conditions: &mut Conditions,
    settings: &mut JsonObject,
) -> Result<JsonObject> {
    let restriction = ambient.restriction(&SWITCH);
    if let Some(restriction) = restriction {
        launch.warn_of_disabled_hooks(restriction);
        conditions.running = Running::RulesOnly;
    }
    let table = table(launch, conditions)?;
    if table.is_empty() {
        return Ok(table);
    }
    check_system_settings(launch)?;
    if restriction.is_some() {
        // The hook that enforces the rules must run, and then asp's are the only ones.
        json::set(settings, &SWITCH, true);
        settings.shift_remove("hooks");
    }
    json::merge_at(settings, &["hooks"], table.clone(), Lists::Join);
    Ok(table)
}

fn table(launch: &Launch, conditions: &Conditions) -> Result<JsonObject> {
    let (asp, bundle) = (launch.ctx.executable()?, launch.bundle);
    let mut table = JsonObject::new();
    let mut add = |event: &str, command: String, seconds: u64| {
        // The name is shown to the user. Settings can switch a hook off by it, so it is no fixed one.
        let name = format!("asp {:.6} {event}", bundle.name());
        let handler = json!({ "type": "command", "name": name, "command": command, "timeout": seconds * 1000 });
        json::append(&mut table, &[event], [json!({ "hooks": [handler] })]);
    };
    let mut variables = String::new();
    for (name, value) in conditions.variables() {
        variables += &format!("{name}={} ", shell::quote(&value));
    }
    for (event, seconds) in conditions.events(launch) {
        let mut command =
            variables.clone() + &hook::command(&asp, &bundle.dir, &bundle.index, &event);
        if event == HookEvent::PreToolUse {
            command += hook::OR_REFUSE;
        }
        add(&HookFormat::Gemini.event_name(&event), command, seconds);
    }
    if launch.options.has_inbox {
        add(
            "AfterTool",
            hook::inbox_command(launch.ctx, bundle.index.harness)?,
            60,
        );
    }
    if launch.site.is_job {
        // The stream has neither a response's tokens nor why it ended. The last piece of each has both.
        let keep = r#"grep -o '"llm_response":{.*"finishReason".*'"#;
        add(
            "AfterModel",
            format!("{keep} >> \"$(printenv {RESPONSES_VARIABLE})\"; echo {{}}"),
            60,
        );
    }
    Ok(table)
}

/// An administrator's settings beat those of a run.
fn check_system_settings(launch: &Launch) -> Result<()> {
    let file = launch.ctx.path_var("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
    let file = file.as_deref().unwrap_or(Path::new(SYSTEM_SETTINGS));
    let system: JsonObject = syntax::read_settings(file)?;
    if json::get(&system, &SWITCH).is_none_or(|switch| switch != false) {
        return Ok(());
    }
    let message = format!("{} switches off all hooks", file.display());
    if launch.bundle.index.has_guard_rules || launch.site.is_job {
        return Err(Error::new(ErrorKind::NotAllowed, message)
            .hint("deny rules and jobs need them, so choose another harness"));
    }
    launch.ctx.warn(message);
    Ok(())
}

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, _dispatch: &Dispatch, mut native: JsonObject) -> Result<Vec<Payload>> {
        if let Some(answer) = native.shift_remove("prompt_response") {
            native.insert("last_assistant_message".to_owned(), answer);
        }
        if let Some(response) = native.get_mut("tool_response") {
            let text = crate::harness::stream::text_of(&response["llmContent"]);
            *response = json!({ "stdout": text, "stderr": "" });
        }
        let server = native.shift_remove("mcp_context");
        let mut payload: Payload = serde_json::from_value(native.into())?;
        if let Some(server) = server
            && let (Some(server), Some(tool)) =
                (server["server_name"].as_str(), server["tool_name"].as_str())
        {
            payload.tool_name = Some(format!("mcp__{server}__{tool}"));
            return Ok(vec![payload]);
        }
        let arguments: &[(&str, &str)] = match payload.tool_name.as_deref() {
            Some("web_fetch") => return Ok(one_for_each_url(payload)),
            Some("run_shell_command") => &[("dir_path", "workdir")],
            Some("read_many_files") => &[("include", "paths")],
            Some("activate_skill") => &[("name", "skill")],
            Some("invoke_agent") => &[("agent_name", "subagent_type")],
            _ => &[("dir_path", "path")],
        };
        let file = payload
            .argument("file_path")
            .map(|file| payload.absolute(file));
        if let (Some(file), Some(input)) = (file, &mut payload.tool_input) {
            input["file_path"] = json!(file.to_string_lossy());
        }
        payload.translate(&[&GEMINI_TOOLS[..], &SIMILAR_TOOLS].concat(), arguments);
        Ok(vec![payload])
    }

    fn own_format(&self) -> Option<HookFormat> {
        Some(HookFormat::Gemini)
    }

    fn message_in(&self, entry: &Value) -> Option<Message> {
        let role = match entry["type"].as_str()? {
            "gemini" => "assistant",
            other => other,
        };
        Message::new(role, &entry["content"])
    }

    fn reply(&self, event: &HookEvent, mut verdict: Verdict) -> Value {
        let mut reply = json!({});
        let mut for_the_user = Vec::from_iter(verdict.for_the_user());
        // To deny after a call hides its result, where the other formats only add to it.
        if *event == HookEvent::PostToolUse && !verdict.hides_result {
            let texts = [verdict.block.take(), verdict.context.take()];
            verdict.context = texts
                .into_iter()
                .flatten()
                .reduce(|first, second| first + "\n" + &second);
        }
        if let Some(reason) = verdict.block {
            reply = json!({ "decision": "deny", "reason": reason });
        } else if let Some(reason) = verdict.ask.filter(|_| *event == HookEvent::PreToolUse) {
            reply["decision"] = json!("ask");
            for_the_user.push(reason);
        }
        let mut details = json!({ "hookEventName": HookFormat::Gemini.event_name(event) });
        if let Some(context) = verdict.context {
            details["additionalContext"] = json!(context);
        }
        if let Some(command) = verdict.command {
            // Gemini 0.72.0 takes these in place of all the call's arguments.
            details["tool_input"] = json!({ "command": command });
            if let Some(folder) = verdict.arguments.get("workdir") {
                details["tool_input"]["dir_path"] = folder.clone();
            }
        }
        reply["hookSpecificOutput"] = details;
        // Gemini gives the model a denial's message in place of its reason.
        if !for_the_user.is_empty() && reply["decision"] != "deny" {
            reply["systemMessage"] = json!(for_the_user.join("\n"));
        }
        reply
    }
}

/// `web_fetch` takes a prompt, and fetches every URL in it.
fn one_for_each_url(payload: Payload) -> Vec<Payload> {
    let prompt = payload.argument("prompt").unwrap_or_default();
    let in_prompt = prompt
        .split_whitespace()
        .filter(|word| word.contains("://"));
    let mut urls: Vec<&str> = payload
        .argument("url")
        .into_iter()
        .chain(in_prompt)
        .collect();
    if urls.is_empty() {
        urls.push("");
    }
    let call = |url| Payload {
        tool_name: Some("WebFetch".to_owned()),
        tool_input: Some(json!({ "url": url, "prompt": prompt })),
        ..payload.clone()
    };
    urls.into_iter().map(call).collect()
}
