//! `asp delegate`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::job_args::JobArgs;
use super::output::{self, BOLD};
use super::task_args::{TaskArgs, resume_from_flag};
use super::task_board::TaskBoard;
use super::{args, cancel_on_signals, exit_code, input};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::variant_name;
use crate::delegate::fan_out;
use crate::delegate::jobs::document::JobDocument;
use crate::delegate::jobs::id::{JobId, JobKind};
use crate::delegate::jobs::record::JobState;
use crate::delegate::jobs::start::JobRequest;
use crate::delegate::subagent::one_line;
use crate::model::project::Project;

const DEFAULT_PARALLEL: usize = 4;

/// Hand a task to a fresh agent that has exactly one target's spaces
#[derive(Args)]
#[command(after_help = "Examples:
  asp delegate dev --read-only --max-turns 20 -- \"Where is the retry logic?\"
  asp delegate dev --background --worktree -- \"Fix the flaky test\"
  asp delegate dev --tasks tasks.txt --parallel 3 --worktree")]
pub(super) struct DelegateArgs {
    /// Give the agent this target, `space:` reference or space's folder [default: with --tasks,
    /// the only target; with --resume=JOB, that job's]
    #[arg(add = args::target_names(), required_unless_present_any = ["tasks", "resume"])]
    target: Option<String>,
    /// Continue the session of this job, or without an id that of the target's newest job
    #[arg(long, value_name = "JOB")]
    resume: Option<Option<String>>,
    /// Run a job for each line of this file, or for each string if it is a JSON list
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["task", "rest", "prompt_file", "resume", "background", "events"])]
    tasks: Option<PathBuf>,
    #[arg(long, value_name = "N", requires = "tasks")]
    #[arg(help = format!("Run this many of the --tasks at once [default: {DEFAULT_PARALLEL}]"))]
    parallel: Option<NonZeroUsize>,
    #[command(flatten)]
    job_args: JobArgs,
    #[command(flatten)]
    task_args: TaskArgs,
}

impl DelegateArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if let Some(file) = &self.tasks {
            return self.run_many(ctx, file);
        }
        let resume = resume_from_flag(self.resume);
        let prompt = self.task_args.read_prompt(ctx, resume.is_some());
        let mut task = self.job_args.task(self.target);
        task.prompt = self.job_args.end_events_on_error(prompt)?;
        self.job_args
            .start(ctx, self.task_args.request(JobKind::Delegate, task, resume))
    }

    fn run_many(&self, ctx: &Context, file: &Path) -> Result<ExitCode> {
        let target = match &self.target {
            Some(target) => target.clone(),
            None => Project::or_global(ctx)?.one_target(None)?,
        };
        let mut requests = Vec::new();
        for prompt in fan_out::parse_tasks(file, &input::read_file(ctx, file)?)? {
            let mut task = self.job_args.task(Some(target.clone()));
            task.prompt = prompt;
            requests.push(self.task_args.request(JobKind::Delegate, task, None));
        }

        let board = TaskBoard::new(&requests)?;
        let documents = fan_out::run(
            ctx,
            &requests,
            self.parallel.map_or(DEFAULT_PARALLEL, usize::from),
            &cancel_on_signals()?,
            &|index, update| board.update(index, update),
        )?;
        if self.job_args.json {
            output::json(&json!({ "jobs": documents }))?;
        } else {
            print_results(&requests, &documents);
        }
        Ok(exit_code(
            documents.iter().all(|job| job.state == JobState::Completed),
        ))
    }
}

fn print_results(requests: &[JobRequest], documents: &[JobDocument]) {
    for (index, (request, document)) in requests.iter().zip(documents).enumerate() {
        let state = variant_name(document.state);
        let id = document.id.as_ref().map_or("", JobId::as_str);
        let title = one_line(&request.task.prompt);
        output::styled(BOLD, format!("[{}] {state} {id}: {title}", index + 1));
        match &document.error {
            Some(error) => output::answer(error),
            None => output::answer(&document.answer()),
        }
    }
}
