//! `asp review`.

use std::process::ExitCode;

use clap::Args;

use super::job_args::JobArgs;
use super::{args, cancel_on_signals, exit_code, output};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::delegate::jobs::document::JobDocument;
use crate::delegate::jobs::verdict::ReviewSeverity;
use crate::delegate::review::{self, ReviewRequest, ReviewScope, ReviewStart, ReviewStyle};

/// Have a read-only agent review your uncommitted changes or your branch
#[derive(Args)]
#[command(after_help = "Examples:
  asp review --harness codex
  asp review --base origin/main --fail-on high")]
pub(super) struct ReviewArgs {
    /// Argue against shipping the change, and give extra weight to FOCUS
    #[arg(long, value_name = "FOCUS")]
    adversarial: Option<Option<String>>,
    #[command(flatten)]
    common: CommonReviewArgs,
    // The rest of a focus that was not quoted.
    #[arg(hide = true)]
    text: Vec<String>,
}

impl ReviewArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if let Some(first_word) = self.adversarial {
            let mut words = Vec::from_iter(first_word);
            words.extend(self.text);
            let focus = words.join(" ");
            return self.common.run(ctx, ReviewStyle::Adversarial { focus });
        }
        if !self.text.is_empty() {
            let error = Error::new(ErrorKind::Usage, "a plain review takes no text")
                .hint("for a focus, use `asp adversarial-review FOCUS`");
            return self.common.job_args.end_events_on_error(Err(error));
        }
        self.common.run(ctx, ReviewStyle::Plain)
    }
}

// The flags that `review` and `adversarial-review` share.
#[derive(Args)]
pub(super) struct CommonReviewArgs {
    /// Review the commits that your branch has and this branch or commit does not
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Choose which changes to review
    #[arg(long, value_enum, default_value = "auto")]
    scope: ReviewScope,
    /// Give the reviewer this target [default: the harness without any spaces]
    #[arg(long, value_name = "NAME", add = args::target_names())]
    target: Option<String>,
    /// Exit 1 if a finding is this severe or worse
    #[arg(long, value_name = "SEVERITY", value_enum, ignore_case = true)]
    #[arg(conflicts_with = "background")]
    fail_on: Option<ReviewSeverity>,
    #[command(flatten)]
    job_args: JobArgs,
}

impl CommonReviewArgs {
    pub fn run(self, ctx: &Context, style: ReviewStyle) -> Result<ExitCode> {
        let job_args = &self.job_args;
        let cancel = cancel_on_signals()?;
        let request = ReviewRequest {
            task: job_args.task(self.target),
            base: self.base,
            scope: self.scope,
            style,
        };
        let job = match job_args.end_events_on_error(review::start(ctx, request))? {
            ReviewStart::Job(job) => job_args.run(ctx, *job, &cancel)?,
            ReviewStart::NothingToReview { scope } => return print_nothing(job_args, &scope),
        };
        let has_failed = match (&job.record.review, self.fail_on) {
            (Some(review), Some(limit)) => review.has_finding_at(limit),
            _ => false,
        };
        Ok(exit_code(!has_failed))
    }
}

fn print_nothing(job_args: &JobArgs, scope: &str) -> Result<ExitCode> {
    let document = JobDocument::nothing_to_review(scope);
    if job_args.json {
        output::json(&document)?;
    } else if job_args.events {
        output::note(&document.text);
    } else {
        output::line(&document.text);
    }
    Ok(ExitCode::SUCCESS)
}
