//! What a Claude-style hook reads on its stdin.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rule::unhyphenated;
use crate::base::context::Context;
use crate::base::files;
use crate::base::syntax::JsonObject;
use crate::space::hooks::HookEvent;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Payload {
    #[serde(default)]
    pub cwd: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_input: Option<Value>,
    /// Passed on as it is; it differs by event and harness.
    #[serde(flatten)]
    pub rest: JsonObject,
    /// Further variables for the hook.
    #[serde(skip)]
    pub env: Vec<(&'static str, String)>,
}

impl Payload {
    pub fn absolute(&self, path: &str) -> PathBuf {
        files::normalized(&self.cwd.join(Path::new(path)))
    }

    pub fn argument(&self, key: &str) -> Option<&str> {
        self.tool_input.as_ref()?.get(key)?.as_str()
    }

    /// Adds the fields that every one of Claude Code's payloads has.
    pub(super) fn complete(&mut self, ctx: &Context, event: &HookEvent) {
        self.cwd = ctx.absolute(&self.cwd);
        self.rest.insert("hook_event_name".to_owned(), json!(event));
        for key in ["session_id", "transcript_path"] {
            self.rest.entry(key).or_insert(json!(""));
        }
        if matches!(event, HookEvent::Stop | HookEvent::SubagentStop) {
            self.rest.entry("stop_hook_active").or_insert(json!(false));
        }
    }

    /// What a hook's matcher is compared with. Some events have nothing to compare.
    pub(super) fn subject(&self, event: &HookEvent) -> Option<&str> {
        let key = match event {
            HookEvent::SessionStart => "source",
            HookEvent::PreCompact => "trigger",
            HookEvent::SubagentStart | HookEvent::SubagentStop => "agent_type",
            _ => return self.tool_name.as_deref(),
        };
        self.rest.get(key)?.as_str()
    }

    /// Renames a built-in tool and its arguments. Each table pairs a harness's name with the one
    /// that hooks expect.
    pub fn translate(&mut self, tools: &[(&str, &str)], arguments: &[(&str, &str)]) {
        let native = self.tool_name.as_deref();
        let Some(&(_, name)) = tools.iter().find(|(known, _)| Some(*known) == native) else {
            return;
        };
        self.tool_name = Some(name.to_owned());
        let file = match (name, self.argument("path")) {
            ("Read" | "Write" | "Edit", Some(path)) if path.starts_with("~/") => Some(path.into()),
            ("Read" | "Write" | "Edit", Some(path)) => Some(self.absolute(path)),
            _ => None,
        };
        let Some(Value::Object(input)) = &mut self.tool_input else {
            return;
        };
        if let Some(file) = file {
            input.shift_remove("path");
            input.insert("file_path".to_owned(), json!(file.to_string_lossy()));
        }
        for (native, expected) in arguments {
            if let Some(value) = input.shift_remove(*native) {
                input.insert((*expected).to_owned(), value);
            }
        }
    }

    /// For a harness that turns the hyphens of a server's name into underscores: puts them back.
    pub fn restore_hyphens(&mut self, servers: &[String]) {
        let Some(tool) = &mut self.tool_name else {
            return;
        };
        for server in servers {
            if let Some(rest) = tool.strip_prefix(&format!("mcp__{}__", unhyphenated(server))) {
                *tool = format!("mcp__{server}__{rest}");
                return;
            }
        }
    }
}
