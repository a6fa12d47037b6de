//! `asp review` and `asp adversarial-review`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::job_args::JobArgs;
use super::output;
use crate::StopReason;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::delegate::jobs::record::State;
use crate::delegate::jobs::verdict::Severity;
use crate::delegate::review::{self, Scope, Started};

#[derive(Args)]
pub(super) struct Reviewing {
    /// Review the branch against this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// What to review
    #[arg(long, value_enum, default_value = "auto")]
    scope: Scope,
    /// The target to review with [default: the bare harness]
    #[arg(long, value_name = "NAME", add = super::args::target_names())]
    target: Option<String>,
    /// Exit 1 if a finding is this severe or worse
    #[arg(
        long,
        value_name = "SEVERITY",
        value_enum,
        ignore_case = true,
        conflicts_with = "background"
    )]
    fail_on: Option<Severity>,
    #[command(flatten)]
    how: JobArgs,
}

impl Reviewing {
    pub fn run(self, ctx: &Context, focus: Option<String>) -> Result<ExitCode> {
        let (how, cancel) = (&self.how, super::cancel_on_signals()?);
        let job = match how.guard(review::start(
            ctx,
            review::Request {
                task: how.task(self.target),
                base: self.base,
                scope: self.scope,
                focus,
            },
        ))? {
            Started::Job(job) => how.execute(ctx, *job, &cancel)?,
            Started::NothingToReview(scope) => {
                let text = format!("Nothing to review in {scope}.");
                let document = json!({
                    "id": null,
                    "state": State::Completed,
                    "text": text,
                    "stopReason": StopReason::Completed,
                    "usage": null,
                    "sessionId": null,
                    "review": null,
                });
                return output::report(how.json, &document, |_| {
                    if how.events {
                        output::question(&text)
                    } else {
                        output::line(&text)
                    }
                });
            }
        };
        let mut findings = job
            .record
            .review
            .iter()
            .flat_map(|review| &review.verdict)
            .flat_map(|verdict| &verdict.findings);
        Ok(super::exit_code(!findings.any(|finding| {
            self.fail_on.is_some_and(|limit| finding.severity <= limit)
        })))
    }
}

/// Have a read-only agent review the working tree or the branch
#[derive(Args)]
#[command(
    after_help = "Examples:\n  asp review --harness codex\n  asp review --base origin/main --fail-on high"
)]
pub(super) struct ReviewArgs {
    /// Argue against shipping, with extra weight on FOCUS
    #[arg(long, value_name = "FOCUS")]
    adversarial: Option<Option<String>>,
    #[command(flatten)]
    reviewing: Reviewing,
    #[arg(hide = true)]
    text: Vec<String>,
}

impl ReviewArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if self.adversarial.is_none() && !self.text.is_empty() {
            return self
                .reviewing
                .how
                .guard(Err(Error::unsorted("a plain review takes no text")
                    .hint("for a focus, use `asp adversarial-review FOCUS`")));
        }
        self.reviewing.run(
            ctx,
            self.adversarial.map(|focus| {
                focus
                    .into_iter()
                    .chain(self.text)
                    .collect::<Vec<_>>()
                    .join(" ")
            }),
        )
    }
}
