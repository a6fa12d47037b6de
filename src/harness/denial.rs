//! A tool call that an agent was not allowed to make.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hook::{COPILOT_TOOLS, GEMINI_TOOLS};
use super::stream::detail_of;
use crate::model::rule::Tool;

const MAX_CHARS: usize = 2000;

/// A call that was refused. One that ran and failed is not among them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// The tool as permission rules name it, such as `Bash` or `Write`.
    pub tool: String,
    /// The command, if the tool is the shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The file, if the tool works on one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// What any other tool was given, such as a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub cause: DenialCause,
}

/// What refused a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DenialCause {
    /// The run has too little access.
    Access,
    /// A deny or ask rule, which holds at every access.
    Rule,
    /// A hook, which runs at every access.
    Hook,
}

impl Denial {
    /// `name` and `input` are as the harness reported them.
    pub(crate) fn new(name: &str, input: &Value, cause: DenialCause) -> Self {
        let tool = rule_name(name);
        let text = Some(detail_of(input).chars().take(MAX_CHARS).collect());
        let (command, file, detail) = match Tool::named(tool) {
            Tool::Bash => (text, None, None),
            Tool::Read | Tool::Write | Tool::Edit => (None, text, None),
            _ => (None, None, text),
        };
        Self {
            tool: tool.to_owned(),
            command,
            file,
            detail,
            cause,
        }
    }

    /// The command, the file or the detail.
    pub(crate) fn subject(&self) -> &str {
        let subject = self.command.as_ref().or(self.file.as_ref());
        subject.or(self.detail.as_ref()).map_or("", String::as_str)
    }
}

/// The name that permission rules have for a tool of any harness.
fn rule_name(name: &str) -> &str {
    match COPILOT_TOOLS
        .iter()
        .chain(&GEMINI_TOOLS)
        .find(|(native, _)| *native == name)
    {
        Some((_, common)) => common,
        None if name == "apply_patch" => "Edit",
        None => Tool::capitalised(name),
    }
}
