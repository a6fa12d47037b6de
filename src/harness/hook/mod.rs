//! `asp hook`: runs a space's hooks and enforces its rules on a harness that cannot do so itself.
//!
//! The harness calls it once for each event. The adapter's [`HookDialect`] translates the call into
//! a [`Payload`], and the [`Verdict`] back.

mod answer;
mod conditions;
mod handler;
mod inbox;
mod input;
mod invocation;
mod matcher;
mod patch;
mod payload;
mod reply;
mod rule;
mod table;
mod transcript;
mod warnings;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::shell;
use crate::base::syntax::JsonObject;
use crate::harness::bundle::Index;
use crate::model::rule::Rule;
use crate::space::hooks::{HookEvent, HookFormat};
pub(crate) use answer::answer;
pub(super) use conditions::Conditions;
pub(super) use inbox::inbox_command;
pub(crate) use inbox::{INBOX_VARIABLE, Inbox, answer_from_inbox};
pub(super) use input::{COPILOT_ARGUMENTS, COPILOT_TOOLS, GEMINI_TOOLS};
pub(crate) use invocation::announce_prompt;
pub(crate) use payload::Payload;
pub(crate) use table::Dispatch;
pub(super) use table::{add_table, add_table_beside_native};
pub(crate) use transcript::Message;
pub(crate) use warnings::HookWarnings;

/// Names the project's root, at which the relative paths of rules start.
pub(super) const PROJECT_VARIABLE: &str = "ASP_PROJECT_ROOT";

/// Set in front of the hook's command when the user has switched hooks off. Rules still hold.
const RULES_ONLY_VARIABLE: &str = "ASP_RULES_ONLY";

/// Translates between a harness's hook calls and the form that spaces' hooks expect.
pub(crate) trait HookDialect {
    /// One native call can be several payloads, as with a patch that touches many files.
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>>;

    fn reply(&self, event: &HookEvent, verdict: Verdict) -> Value;

    /// The format of the hooks that can be given the harness's own input as it is.
    fn own_format(&self) -> Option<HookFormat> {
        None
    }

    /// A line to print before the reply, where only such a line shows the user `text`.
    fn line_for_the_user(&self, _text: &str) -> Option<Value> {
        None
    }

    /// The message in one line of the harness's transcript, if it holds one.
    fn message_in(&self, _entry: &Value) -> Option<Message> {
        None
    }

    /// For a harness that writes its transcript late: a text that is in it once it has caught up
    /// with this event.
    fn transcript_mark(&self, _payload: &Payload) -> Option<String> {
        None
    }

    /// Whether the harness runs a verdict's `shell_setup` before each shell command.
    fn takes_shell_setup(&self) -> bool {
        false
    }

    /// Whether what `asp hook` prints on stderr reaches the harness's own.
    fn passes_stderr_on(&self) -> bool {
        false
    }

    /// Whether the context that a hook adds after this tool call is read by the run's own agent.
    fn reaches_main_agent(&self, _ctx: &Context, _native: &JsonObject) -> bool {
        true
    }

    /// Whether the harness's event stream lists the calls that `asp hook` refuses.
    fn lists_refusals(&self) -> bool {
        false
    }

    /// Whether the harness asks about this call by itself, because a launch gave it `rule`.
    fn asks_natively(&self, _rule: &Rule, _payload: &Payload) -> bool {
        false
    }
}

/// What the hooks of one event decided, together.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Verdict {
    /// Why the action is refused, or for `Stop`, why the agent must go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// Why a person must agree to the call first. Where nobody can be asked, it is refused.
    #[serde(skip)]
    pub ask: Option<String>,
    /// Whether a block after a call also keeps the call's result from the model.
    #[serde(skip)]
    pub hides_result: bool,
    /// Text for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// A shell command to run in place of the one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The arguments of the call that `command` changes.
    #[serde(skip)]
    pub arguments: JsonObject,
    /// What a hook wants the user to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What hooks wrote to `CLAUDE_ENV_FILE`: a script that prepares the session's shell commands.
    #[serde(rename = "shellSetup", skip_serializing_if = "Option::is_none")]
    pub shell_setup: Option<String>,
    /// What went wrong with the hooks.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Verdict {
    fn blocking(reason: String) -> Self {
        Self {
            block: Some(reason),
            ..Self::default()
        }
    }

    fn warning(text: String) -> Self {
        Self {
            warnings: vec![text],
            ..Self::default()
        }
    }

    /// The message and the warnings, for a harness that hides a hook's stderr.
    pub fn for_the_user(&self) -> Option<String> {
        let lines: Vec<&str> = self
            .message
            .iter()
            .chain(&self.warnings)
            .map(String::as_str)
            .collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// All of a call's arguments, if a hook has changed its command.
    pub fn changed_arguments(&self) -> Option<JsonObject> {
        let command = self.command.as_deref()?;
        let mut arguments = self.arguments.clone();
        arguments.insert("command".to_owned(), command.into());
        Some(arguments)
    }

    fn add(&mut self, later: Self) {
        self.warnings.extend(later.warnings);
        self.hides_result |= later.hides_result;
        append_line(&mut self.message, later.message);
        append_line(&mut self.block, later.block);
        append_line(&mut self.ask, later.ask);
        append_line(&mut self.context, later.context);
        append_line(&mut self.shell_setup, later.shell_setup);
        if later.command.is_some() {
            self.command = later.command;
            self.arguments = later.arguments;
        }
    }
}

fn append_line(text: &mut Option<String>, line: Option<String>) {
    let Some(line) = line else { return };
    match text {
        Some(text) => *text = format!("{text}\n{line}"),
        None => *text = Some(line),
    }
}

/// Whether a headless run needs [`HookWarnings`] for the user to learn that a hook has failed.
pub(crate) fn are_failures_hidden(index: &Index) -> bool {
    index.has_hooks
        && !index.hooks.is_empty()
        && !index.harness.adapter().dialect().passes_stderr_on()
}

/// Ends the command that checks a tool call, for a harness that takes only exit 2 with a reason
/// as a refusal. So the call is refused if asp itself is missing or crashes.
pub(super) const OR_REFUSE: &str =
    " || /bin/sh -c 'echo asp could not check this call >&2; exit 2'";

/// Which of a bundle's guards run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Running {
    HooksAndRules,
    RulesOnly,
}

/// The events that a harness must report, each with its command and its time limit in seconds.
pub(super) fn commands(
    asp: &Path,
    bundle: &Path,
    index: &Index,
    running: Running,
) -> Vec<(HookEvent, String, u64)> {
    let mut commands = Vec::new();
    for (event, seconds) in &index.hooks {
        let mut command = command(asp, bundle, index, event);
        if running == Running::RulesOnly {
            if *event != HookEvent::PreToolUse || !index.has_guard_rules {
                continue;
            }
            command = format!("{RULES_ONLY_VARIABLE}=1 {command}");
        }
        commands.push((event.clone(), command, *seconds));
    }
    commands
}

/// The shell command that hands one event to `asp hook`.
pub(super) fn command(asp: &Path, bundle: &Path, index: &Index, event: &HookEvent) -> String {
    format!(
        "{} hook {} {} {event}",
        shell::quote(&asp.to_string_lossy()),
        index.harness,
        shell::quote(&bundle.to_string_lossy())
    )
}
