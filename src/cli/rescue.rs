//! `asp rescue`.

use std::process::ExitCode;

use clap::Args;

use super::delegate::TaskArgs;
use super::job_args::JobArgs;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::delegate::jobs::record::Kind;

/// Have another agent investigate a problem, fix it and verify the fix
#[derive(Args)]
#[command(after_help = "Examples:
  asp rescue --harness codex \"The login test fails since the last merge\"
  asp rescue --resume")]
pub(super) struct RescueArgs {
    /// The target to work with [default: the bare harness]
    #[arg(long, value_name = "NAME", add = super::args::target_names())]
    target: Option<String>,
    /// Continue the newest rescue's session, or that job's
    #[arg(
        long,
        value_name = "JOB",
        require_equals = true,
        conflicts_with = "fresh"
    )]
    resume: Option<Option<String>>,
    /// Start a new session, as by default
    #[arg(long)]
    fresh: bool,
    /// Let the agent write, as by default
    #[arg(long, conflicts_with = "read_only")]
    write: bool,
    #[command(flatten)]
    how: JobArgs,
    #[command(flatten)]
    what: TaskArgs,
}

impl RescueArgs {
    pub fn run(mut self, ctx: &Context) -> Result<ExitCode> {
        // A bare `--resume` may be followed by the task, but a rescue's id is never one.
        let is_id = |word: &String| word.starts_with("task-") && !word.contains(' ');
        if self.resume == Some(None) && self.what.task.first().is_some_and(is_id) {
            self.resume = Some(Some(self.what.task.remove(0)));
        }
        self.how.start(
            ctx,
            self.what
                .request(ctx, Kind::Rescue, self.how.task(self.target), self.resume),
        )
    }
}
