//! `asp hook`: runs a space's hooks and enforces its rules on a harness that cannot do so itself.
//!
//! The harness calls it once for each event. The adapter's [`HookDialect`] translates the call into
//! a [`Payload`], and the [`Verdict`] back.

mod answer;
mod handler;
mod matcher;
mod patch;
mod payload;
mod rule;
mod table;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::base::error::Result;
use crate::base::shell;
use crate::base::syntax::JsonObject;
use crate::harness::HarnessId;
use crate::space::hooks::Event;
pub(crate) use answer::answer;
pub(crate) use payload::Payload;
pub(crate) use table::Dispatch;
pub(super) use table::add_table;

/// Translates between a harness's hook calls and the form that spaces' hooks expect.
pub(crate) trait HookDialect {
    /// One native call can be several payloads, as with a patch that touches many files.
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>>;

    fn reply(&self, event: &Event, verdict: Verdict) -> Value;
}

/// What the hooks of one event decided, together.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Verdict {
    /// Why the action is refused, or for `Stop`, why the agent must go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// Text for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// A shell command to run in place of the one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Verdict {
    fn blocking(reason: String) -> Self {
        Self {
            block: Some(reason),
            ..Self::default()
        }
    }

    fn add(&mut self, later: Self) {
        append_line(&mut self.block, later.block);
        append_line(&mut self.context, later.context);
        if later.command.is_some() {
            self.command = later.command;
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

/// The shell command by which a harness reports `event`.
pub(super) fn command_line(asp: &Path, harness: HarnessId, bundle: &Path, event: &Event) -> String {
    format!(
        "{} hook {harness} {} {event}",
        shell::quote(&asp.to_string_lossy()),
        shell::quote(&bundle.to_string_lossy())
    )
}
