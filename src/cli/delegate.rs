//! `asp delegate` and `asp rescue`.

use std::io::{IsTerminal, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;

use super::job_args::JobArgs;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::os;
use crate::delegate::jobs::record::Kind;
use crate::delegate::jobs::start::Request;
use crate::{Access, Task};

/// The task, and the rights to do it with.
#[derive(Args)]
pub(super) struct TaskArgs {
    /// Let the agent only read
    #[arg(long, conflicts_with = "yolo")]
    read_only: bool,
    /// Skip every permission check; deny rules still hold
    #[arg(long)]
    yolo: bool,
    /// Work in a git worktree of its own, for `asp jobs diff` and `asp jobs apply`
    #[arg(long)]
    worktree: bool,
    /// Read the task from this file
    #[arg(
        long,
        value_name = "FILE",
        visible_alias = "task-file",
        conflicts_with = "task"
    )]
    prompt_file: Option<PathBuf>,
    /// Do this task [default: stdin]
    pub task: Vec<String>,
    /// Apart from `task`, so that no word after `--` is taken for a target.
    #[arg(last = true, hide = true, conflicts_with = "prompt_file")]
    rest: Vec<String>,
}

impl TaskArgs {
    pub fn request(
        &self,
        ctx: &Context,
        kind: Kind,
        task: Task,
        resume: Option<Option<String>>,
    ) -> Result<Request> {
        let words = [&self.task[..], &self.rest].concat();
        let prompt = match &self.prompt_file {
            Some(file) if file != Path::new("-") => read(&ctx.absolute(file))?,
            None if words != ["-"] && (!words.is_empty() || std::io::stdin().is_terminal()) => {
                words.join(" ")
            }
            // A caller that only says "go on" may have left stdin open.
            None if words.is_empty()
                && resume.is_some()
                && !os::process::stdin_is_ready(std::time::Duration::from_secs(1))? =>
            {
                ctx.warn(
                    "no task came on stdin within a second, so the agent is told to carry on; give `-` to wait for one",
                );
                String::new()
            }
            _ => read_stdin()?,
        };
        Ok(self.with_prompt(kind, task, resume, prompt))
    }

    fn with_prompt(
        &self,
        kind: Kind,
        task: Task,
        resume: Option<Option<String>>,
        prompt: String,
    ) -> Request {
        let access = self
            .read_only
            .then_some(Access::ReadOnly)
            .or(self.yolo.then_some(Access::Yolo));
        Request {
            kind,
            task: Task {
                prompt,
                access,
                ..task
            },
            resume,
            worktree: self.worktree,
        }
    }
}

fn read(file: &Path) -> Result<String> {
    Ok(files::without_bom(&files::text_of(file, fs_err::read(file)?)?).to_owned())
}

pub(super) fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(files::without_bom(&files::text_of(Path::new("stdin"), bytes)?).to_owned())
}

/// Hand a task to a fresh agent that has exactly one target's capabilities
#[derive(Args)]
#[command(after_help = "Examples:
  asp delegate dev --read-only --max-turns 20 -- \"Where is the retry logic?\"
  asp delegate dev --background --worktree -- \"Fix the flaky test\"
  asp delegate dev --tasks tasks.txt --parallel 3 --worktree")]
pub(super) struct DelegateArgs {
    /// A target, a `space:` reference or a space's folder [default with --tasks or --resume=JOB: the only one, or the job's]
    #[arg(add = super::args::target_names(), required_unless_present_any = ["tasks", "resume"])]
    target: Option<String>,
    /// Continue this job's session, or that of the newest job of this target
    #[arg(long, value_name = "JOB")]
    resume: Option<Option<String>>,
    /// Run each line of this file as a task, or each string of a JSON list
    #[arg(long, value_name = "FILE", conflicts_with_all = ["task", "rest", "prompt_file", "resume", "background", "events"])]
    tasks: Option<PathBuf>,
    /// How many of those to run at once [default: 4]
    #[arg(long, value_name = "N", requires = "tasks")]
    parallel: Option<NonZeroUsize>,
    #[command(flatten)]
    how: JobArgs,
    #[command(flatten)]
    what: TaskArgs,
}

impl DelegateArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let (how, what) = (&self.how, &self.what);
        let Some(file) = &self.tasks else {
            return how.start(
                ctx,
                what.request(ctx, Kind::Delegate, how.task(self.target), self.resume),
            );
        };
        let requests = || {
            let target = self.target.clone().map_or_else(
                || crate::model::project::Project::require(ctx)?.one_target(None),
                Ok,
            )?;
            let text = if file == Path::new("-") {
                read_stdin()?
            } else {
                read(&ctx.absolute(file))?
            };
            let tasks = super::fan_out::parse(file, &text)?.into_iter();
            Ok(tasks
                .map(|prompt| {
                    what.with_prompt(Kind::Delegate, how.task(Some(target.clone())), None, prompt)
                })
                .collect::<Vec<_>>())
        };
        super::fan_out::run(
            ctx,
            &how.guard(requests())?,
            self.parallel.map_or(4, usize::from),
            how.json,
        )
    }
}
