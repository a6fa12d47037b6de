//! The plugin formats that hooks are written in, and how to tell them apart.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Handler, Hook, HookEvent};
use crate::space::{PROJECT_DIR_VARIABLE, ROOT_VARIABLE};

/// Decides a hook's input, its variables and the meaning of its reply, on every harness.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HookFormat {
    #[default]
    ClaudeCode,
    Codex,
    Copilot,
    Gemini,
}

/// The events that have a name of their own in Gemini's format.
const GEMINI_EVENTS: [(&str, HookEvent); 5] = [
    ("BeforeTool", HookEvent::PreToolUse),
    ("AfterTool", HookEvent::PostToolUse),
    ("BeforeAgent", HookEvent::UserPromptSubmit),
    ("AfterAgent", HookEvent::Stop),
    ("PreCompress", HookEvent::PreCompact),
];

impl HookFormat {
    /// Whether a file with these events is in Gemini's format. One that also has the other
    /// formats' names for them is meant for several harnesses, and must not fire twice.
    pub(super) fn is_gemini<'a>(events: impl Iterator<Item = &'a str>) -> bool {
        let mut has_own_name = false;
        for name in events {
            has_own_name |= GEMINI_EVENTS.iter().any(|(own, _)| *own == name);
            let event = HookEvent::parse(name);
            if GEMINI_EVENTS.iter().any(|(_, shared)| *shared == event) {
                return false;
            }
        }
        has_own_name
    }

    pub fn event(self, name: &str) -> HookEvent {
        match GEMINI_EVENTS.into_iter().find(|(own, _)| *own == name) {
            Some((_, event)) if self == Self::Gemini => event,
            _ => HookEvent::parse(name),
        }
    }

    /// The value of `hook_event_name` in this format.
    pub fn event_name(self, event: &HookEvent) -> String {
        match GEMINI_EVENTS.iter().find(|(_, shared)| shared == event) {
            Some((own, _)) if self == Self::Gemini => (*own).to_owned(),
            _ => event.to_string(),
        }
    }

    /// Gives a handler its timeout in seconds, and one spelling of each folder's variable.
    pub(super) fn normalize(self, handler: &mut Handler) {
        let written = handler.timeout.as_ref().and_then(|number| number.as_f64());
        match (self, written) {
            (Self::Gemini, Some(milliseconds)) => {
                handler.timeout = serde_json::Number::from_f64(milliseconds / 1000.0);
            }
            (Self::Gemini, None) => handler.timeout = Some(60.into()),
            (Self::Copilot, None) => handler.timeout = Some(30.into()),
            _ => {}
        }
        let args = handler.args.iter_mut().flatten();
        for text in handler.command.iter_mut().chain(args) {
            *text = with_one_root_variable(&without_gemini_variables(text));
        }
    }
}

impl Hook {
    /// The event's name and the entry that keep this hook's format in a space's hooks.json, if
    /// the usual shape would lose it. `handler` stands in for the hook's own.
    pub fn in_own_shape(&self, handler: &Handler) -> Option<(String, Value)> {
        if self.format == HookFormat::Gemini {
            let mut entry = json!({ "hooks": [handler] });
            let seconds = handler
                .timeout
                .as_ref()
                .and_then(serde_json::Number::as_f64);
            entry["hooks"][0]["timeout"] = json!(seconds? * 1000.0);
            entry["matcher"] = json!(self.matcher.as_deref().unwrap_or("*"));
            return Some((self.format.event_name(&self.event), entry));
        }
        if self.format != HookFormat::Copilot {
            return None;
        }
        let mut entry = json!(handler);
        let fields = entry.as_object_mut()?;
        let command = fields.shift_remove("command")?;
        let key = if handler.args.is_some() {
            "exec"
        } else {
            "bash"
        };
        fields.insert(key.to_owned(), command);
        fields.extend(
            self.matcher
                .as_ref()
                .map(|text| ("matcher".to_owned(), json!(text))),
        );
        // A user's own hook starts in the project, and a plugin's in the plugin.
        let cwd = match fields.get("cwd").and_then(Value::as_str) {
            Some(cwd) if cwd.starts_with('/') => cwd.to_owned(),
            cwd => format!("{PROJECT_DIR_VARIABLE}/{}", cwd.unwrap_or_default()),
        };
        fields.insert("cwd".to_owned(), cwd.into());
        let name = self.event.to_string();
        let (first, rest) = name.split_at_checked(1)?;
        Some((first.to_lowercase() + rest, entry))
    }
}

impl std::fmt::Display for HookFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Copilot => "Copilot",
            Self::Gemini => "Gemini CLI",
        })
    }
}

/// Gemini CLI replaces these as text, so they are no variables to a shell.
pub(in crate::space) fn without_gemini_variables(text: &str) -> String {
    text.replace("${extensionPath}", ROOT_VARIABLE)
        .replace("${workspacePath}", PROJECT_DIR_VARIABLE)
        .replace("${pathSeparator}", "/")
        .replace("${/}", "/")
}

/// Rewrites the other names of the plugin's folder where they begin a path. A command that sets
/// or tests such a variable means something else by it, and is left alone.
fn with_one_root_variable(command: &str) -> String {
    let mut command = command.to_owned();
    for name in ["PLUGIN_ROOT", "COPILOT_PLUGIN_ROOT"] {
        if command.contains(&format!("{name}=")) {
            continue;
        }
        for variable in [format!("${{{name}}}"), format!("${name}")] {
            for rest in ["/", "\"/"] {
                command = command.replace(
                    &format!("{variable}{rest}"),
                    &format!("{ROOT_VARIABLE}{rest}"),
                );
            }
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use super::with_one_root_variable;

    #[test]
    fn only_a_path_in_the_plugin_is_rewritten() {
        assert_eq!(
            with_one_root_variable("a ${PLUGIN_ROOT}/b \"$COPILOT_PLUGIN_ROOT\"/c"),
            "a ${CLAUDE_PLUGIN_ROOT}/b \"${CLAUDE_PLUGIN_ROOT}\"/c"
        );
        for own in ["PLUGIN_ROOT=/x; $PLUGIN_ROOT/a", "[ -n \"$PLUGIN_ROOT\" ]"] {
            assert_eq!(with_one_root_variable(own), own);
        }
    }
}
