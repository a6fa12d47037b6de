//! `job.json`, and the document that `--json` prints.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::worktree::Worktree;
use crate::base::wording::variant_name;
use crate::delegate::jobs::verdict::Review;
use crate::model::text::FormatVersion;
use crate::{StopReason, Task, Usage};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Delegate,
    Review,
    AdversarialReview,
    #[serde(rename = "task")]
    Rescue,
    Chat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    #[default]
    Queued,
    Running,
    Completed,
    Failed,
    Cancelled,
    /// By its budget.
    Stopped,
}

/// A hint at what a job is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    #[default]
    Starting,
    Reviewing,
    Investigating,
    Running,
    Editing,
    Verifying,
    Done,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub format: FormatVersion<1>,
    pub id: String,
    pub kind: Kind,
    pub state: State,
    pub phase: Phase,
    pub title: String,
    /// The first line of the answer.
    pub summary: Option<String>,
    /// What was asked for, with the harness, access and directory settled.
    #[serde(flatten)]
    pub task: Task,
    pub workspace: PathBuf,
    /// Where the target is found.
    pub origin: Origin,
    pub stop_reason: Option<StopReason>,
    pub usage: Option<Usage>,
    pub turns: u64,
    pub session_id: Option<String>,
    pub error: Option<String>,
    pub exit_code: Option<i32>,
    /// The worker's, for information only.
    pub pid: Option<u32>,
    pub created_at: String,
    pub started_at: Option<String>,
    pub completed_at: Option<String>,
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<Claim>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub cwd: PathBuf,
    pub project: Option<PathBuf>,
    pub registry: Option<PathBuf>,
    pub offline: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document {
    #[serde(flatten)]
    pub record: Record,
    pub text: String,
    pub log_file: PathBuf,
    pub transcript_file: PathBuf,
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// The time since a moment that [`now`] gave.
pub(crate) fn since(moment: &str) -> Duration {
    humantime::parse_rfc3339(moment)
        .ok()
        .and_then(|moment| moment.elapsed().ok())
        .unwrap_or_default()
}

impl Record {
    pub fn is_active(&self) -> bool {
        matches!(self.state, State::Queued | State::Running)
    }

    pub fn elapsed(&self) -> Duration {
        self.duration_ms
            .map_or_else(|| since(&self.created_at), Duration::from_millis)
    }

    /// Why it has no complete answer, with the next step.
    pub fn shortfall(&self) -> Option<crate::Error> {
        let id = &self.id;
        let (what, advice) = match self.state {
            State::Completed => return None,
            State::Queued | State::Running => (
                "is still running".to_owned(),
                format!("wait with `asp jobs result {id} --wait`"),
            ),
            State::Failed => (
                format!("failed: {}", self.error.as_deref().unwrap_or_default()),
                format!("see `asp jobs logs {id}`"),
            ),
            State::Cancelled => (
                "was cancelled".to_owned(),
                format!("see `asp jobs logs {id}`"),
            ),
            State::Stopped if self.session_id.is_none() || self.review.is_some() => (
                format!("reached its limit ({})", variant_name(self.stop_reason)),
                "give it more".to_owned(),
            ),
            State::Stopped => {
                let command = if self.kind == Kind::Rescue {
                    "rescue".to_owned()
                } else {
                    format!(
                        "delegate {}",
                        self.task.target.as_deref().unwrap_or_default()
                    )
                };
                (
                    format!("reached its limit ({})", variant_name(self.stop_reason)),
                    format!("go on with `asp {command} --resume={id}`"),
                )
            }
        };
        Some(crate::Error::unsorted(format!("{id} {what}")).hint(advice))
    }
}

impl Document {
    /// What a person wants to read: the rendered review, or the text.
    pub fn answer(&self) -> String {
        self.record
            .review
            .as_ref()
            .and_then(Review::render)
            .unwrap_or_else(|| self.text.clone())
    }
}
