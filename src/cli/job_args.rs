//! The flags that every job takes, and how its progress and result are printed.

use std::num::NonZeroU64;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::output;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::delegate::jobs::record::State;
use crate::delegate::jobs::start::{self, Request};
use crate::delegate::jobs::worker::ActiveJob;
use crate::delegate::jobs::{Job, log};
use crate::{Budget, Cancel, Event, StopReason, Task};

/// Who does a job, within what limits, and how it is reported.
#[derive(Args)]
pub(super) struct JobArgs {
    /// Run on this harness [default: the target's, else the calling agent's, else the first installed]
    #[arg(long, value_name = "ID", add = super::args::harness_names())]
    harness: Option<String>,
    /// The model; provider:model for pi-sdk
    #[arg(long)]
    model: Option<String>,
    /// The reasoning effort, such as low or high
    #[arg(long, value_parser = super::args::parse_effort)]
    effort: Option<String>,
    /// Stop after this many responses of the model
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU64>,
    /// Stop after this many tokens, input and output together
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = super::args::parse_duration)]
    timeout: Option<Duration>,
    /// Print the job's id and return at once
    #[arg(long, conflicts_with_all = ["wait", "events"])]
    pub background: bool,
    /// Wait for the answer, as by default
    #[arg(long)]
    wait: bool,
    /// Print one JSON document, on failure too
    #[arg(long, conflicts_with = "events")]
    pub json: bool,
    /// Print events as JSON lines
    #[arg(long)]
    pub events: bool,
}

impl JobArgs {
    pub fn task(&self, target: Option<String>) -> Task {
        let budget = Budget {
            max_turns: self.max_turns.map(u64::from),
            max_tokens: self.max_tokens.map(u64::from),
            timeout: self.timeout,
        };
        Task {
            target,
            harness: self.harness.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            budget,
            ..Task::default()
        }
    }

    /// A job that never came to be still ends its stream of events.
    pub fn guard<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Some(error) = outcome.as_ref().err().filter(|_| self.events) {
            print_event(&Event::Error {
                message: error.with_hints(),
            });
            print_event(&Event::Finished {
                stop_reason: StopReason::Error,
            });
        }
        outcome
    }

    /// `cancel` is set up before the job exists, so that no signal can leave it unfinished.
    pub fn execute(&self, ctx: &Context, job: ActiveJob, cancel: &Cancel) -> Result<Job> {
        let id = job.job.record.id.clone();
        if self.background {
            let job = self.guard(job.detach(ctx))?;
            output::report(self.json, &job.document()?, |_| output::answer(&id))?;
            output::question(&format!(
                "Follow it with `asp jobs logs {id} --follow`; get its answer with `asp jobs result {id} --wait`\n"
            ));
            return job
                .record
                .shortfall()
                .filter(|_| job.record.state == State::Failed)
                .map_or(Ok(job.clone()), Err);
        }
        output::question(&format!("job {id}\n"));
        // The last message is the answer, which must not be shown twice.
        let mut said = String::new();
        let job = self.guard(job.run(ctx, cancel, &mut |event| match event {
            _ if self.events => print_event(event),
            Event::Text { text } if said.len() < 1 << 16 => said += text,
            Event::ToolStart { .. } | Event::ToolEnd { .. } | Event::Error { .. } => {
                output::question(&format!(
                    "{}{}\n",
                    std::mem::take(&mut said),
                    log::describe(event).unwrap_or_default()
                ));
            }
            _ => {}
        }))?;
        if job.record.worktree.is_some() {
            output::question(&format!(
                "See its changes with `asp jobs diff {id}`; bring them in with `asp jobs apply {id}`\n"
            ));
        }
        if self.events {
            job.record.shortfall().map_or(Ok(()), Err)
        } else {
            super::jobs::print_result(&job, self.json)
        }
        .map(|()| job)
    }

    pub fn start(&self, ctx: &Context, request: Result<Request>) -> Result<ExitCode> {
        let (request, cancel) = (self.guard(request)?, super::cancel_on_signals()?);
        self.execute(ctx, self.guard(start::start(ctx, request))?, &cancel)
            .map(|_| ExitCode::SUCCESS)
    }
}

pub(super) fn refusal(error: &Error) -> serde_json::Value {
    json!({
        "id": null,
        "state": State::Failed,
        "text": "",
        "stopReason": StopReason::Error,
        "usage": null,
        "sessionId": null,
        "error": error.with_hints(),
    "kind": error.kind(),
    })
}

fn print_event(event: &Event) {
    output::answer(&json!(event).to_string());
}
