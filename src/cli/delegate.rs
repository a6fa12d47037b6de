//! The commands that start a job.

use std::io::{IsTerminal, Read};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::output;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::jobs::record::{Kind, State};
use crate::jobs::start::{self, Request};
use crate::jobs::worker::Active;
use crate::jobs::{Job, log};
use crate::review::verdict::Severity;
use crate::review::{self, Scope, Started};
use crate::{Access, Budget, Cancel, Event, StopReason, Task, files};

pub(super) fn effort(text: &str) -> Result<String, String> {
    const LEVELS: [&str; 9] = ["none", "off", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"];
    Some(text.to_lowercase()).filter(|level| LEVELS.contains(&level.as_str())).ok_or_else(|| format!("choose one of {}", LEVELS.join(", ")))
}

/// `90` is seconds.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    text.parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
        .map_err(|error| format!("{error}; write, for example, 90s or 10m"))
}

/// Who does a job, within what limits, and how it is reported.
#[derive(Args)]
pub(super) struct How {
    /// [default: the target's, else the calling agent's, else the first installed]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<String>,
    /// The model; provider:model for pi-sdk
    #[arg(long)]
    model: Option<String>,
    /// The reasoning effort, such as low or high
    #[arg(long, value_parser = effort)]
    effort: Option<String>,
    /// Stop after this many responses of the model
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU64>,
    /// Stop after this many tokens, input and output together
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = duration)]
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
    events: bool,
}

/// The task, and the rights to do it with.
#[derive(Args)]
struct What {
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
    #[arg(long, value_name = "FILE", visible_alias = "task-file", conflicts_with = "task")]
    prompt_file: Option<PathBuf>,
    /// The task [default: stdin]
    task: Vec<String>,
    /// Apart from `task`, so that no word after `--` is taken for a target.
    #[arg(last = true, hide = true, conflicts_with = "prompt_file")]
    rest: Vec<String>,
}

impl What {
    fn request(&self, ctx: &Context, kind: Kind, task: Task, resume: Option<Option<String>>) -> Result<Request> {
        let words = [&self.task[..], &self.rest].concat();
        let prompt = match &self.prompt_file {
            Some(file) if file != Path::new("-") => read(&ctx.absolute(file))?,
            None if words != ["-"] && (!words.is_empty() || std::io::stdin().is_terminal()) => words.join(" "),
            // A caller that only says "go on" may have left stdin open.
            None if words.is_empty() && resume.is_some() && !has_input()? => {
                ctx.warn("no task came on stdin within a second, so the agent is told to carry on; give `-` to wait for one");
                String::new()
            }
            _ => read_stdin()?,
        };
        Ok(self.with_prompt(kind, task, resume, prompt))
    }

    fn with_prompt(&self, kind: Kind, task: Task, resume: Option<Option<String>>, prompt: String) -> Request {
        let access = self.read_only.then_some(Access::ReadOnly).or(self.yolo.then_some(Access::Yolo));
        Request { kind, task: Task { prompt, access, ..task }, resume, worktree: self.worktree }
    }
}

fn has_input() -> Result<bool> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdin = std::io::stdin();
    Ok(poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec { tv_sec: 1, tv_nsec: 0 })).map_err(std::io::Error::from)? > 0)
}

fn read(file: &Path) -> Result<String> {
    Ok(files::without_bom(&files::text_of(file, fs_err::read(file)?)?).to_owned())
}

pub(super) fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(files::without_bom(&files::text_of(Path::new("stdin"), bytes)?).to_owned())
}

impl How {
    fn task(&self, target: Option<String>) -> Task {
        let budget = Budget { max_turns: self.max_turns.map(u64::from), max_tokens: self.max_tokens.map(u64::from), timeout: self.timeout };
        Task { target, harness: self.harness.clone(), model: self.model.clone(), effort: self.effort.clone(), budget, ..Task::default() }
    }

    /// A job that never came to be still ends its stream of events.
    fn guard<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Some(error) = outcome.as_ref().err().filter(|_| self.events) {
            print_event(&Event::Error { message: error.with_advice() });
            print_event(&Event::Finished { stop_reason: StopReason::Error });
        }
        outcome
    }

    /// `cancel` is set up before the job exists, so that no signal can leave it unfinished.
    fn execute(&self, ctx: &Context, job: Active, cancel: &Cancel) -> Result<Job> {
        let id = job.job.record.id.clone();
        if self.background {
            let job = self.guard(job.detach(ctx))?;
            output::report(self.json, &job.document()?, |_| output::answer(&id))?;
            output::aside(&format!("Follow it with `asp jobs logs {id} --follow`; get its answer with `asp jobs result {id} --wait`\n"));
            return job.record.shortfall().filter(|_| job.record.state == State::Failed).map_or(Ok(job.clone()), Err);
        }
        output::aside(&format!("job {id}\n"));
        // The last message is the answer, which must not be shown twice.
        let mut said = String::new();
        let job = self.guard(job.run(ctx, cancel, &mut |event| match event {
            _ if self.events => print_event(event),
            Event::Text { text } if said.len() < 1 << 16 => said += text,
            Event::ToolStart { .. } | Event::ToolEnd { .. } | Event::Error { .. } => {
                output::aside(&format!("{}{}\n", std::mem::take(&mut said), log::describe(event).unwrap_or_default()));
            }
            _ => {}
        }))?;
        if job.record.worktree.is_some() {
            output::aside(&format!("See its changes with `asp jobs diff {id}`; bring them in with `asp jobs apply {id}`\n"));
        }
        if self.events { job.record.shortfall().map_or(Ok(()), Err) } else { super::jobs::print_result(&job, self.json) }.map(|()| job)
    }

    fn start(&self, ctx: &Context, request: Result<Request>) -> Result<ExitCode> {
        let (request, cancel) = (self.guard(request)?, super::on_signals()?);
        self.execute(ctx, self.guard(start::start(ctx, request))?, &cancel).map(|_| ExitCode::SUCCESS)
    }
}

pub(super) fn refusal(error: &Error) -> serde_json::Value {
    json!({ "id": null, "state": State::Failed, "text": "", "stopReason": StopReason::Error, "usage": null, "sessionId": null, "error": error.with_advice() })
}

fn print_event(event: &Event) {
    output::answer(&json!(event).to_string());
}

/// Hand a task to a fresh agent that has exactly one target's capabilities
#[derive(Args)]
#[command(
    after_help = "Examples:\n  asp delegate dev --read-only --max-turns 20 -- \"Where is the retry logic?\"\n  asp delegate dev --background --worktree -- \"Fix the flaky test\"\n  asp delegate dev --tasks tasks.txt --parallel 3 --worktree"
)]
pub(super) struct Delegate {
    /// A target, a `space:` reference or a space's folder [default with --tasks or --resume=JOB: the only one, or the job's]
    #[arg(add = super::targets(), required_unless_present_any = ["tasks", "resume"])]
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
    how: How,
    #[command(flatten)]
    what: What,
}

impl Delegate {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let (how, what) = (&self.how, &self.what);
        let Some(file) = &self.tasks else { return how.start(ctx, what.request(ctx, Kind::Delegate, how.task(self.target), self.resume)) };
        let requests = || {
            let target = self.target.clone().map_or_else(|| crate::project::Project::require(ctx)?.one_target(None), Ok)?;
            let text = if file == Path::new("-") { read_stdin()? } else { read(&ctx.absolute(file))? };
            let tasks = super::fan_out::parse(file, &text)?.into_iter();
            Ok(tasks.map(|prompt| what.with_prompt(Kind::Delegate, how.task(Some(target.clone())), None, prompt)).collect::<Vec<_>>())
        };
        super::fan_out::run(ctx, &how.guard(requests())?, self.parallel.map_or(4, usize::from), how.json)
    }
}

/// Have another agent investigate a problem, fix it and verify the fix
#[derive(Args)]
#[command(after_help = "Examples:\n  asp rescue --harness codex \"The login test fails since the last merge\"\n  asp rescue --resume")]
pub(super) struct Rescue {
    /// The target to work with [default: the bare harness]
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// Continue the newest rescue's session, or that job's
    #[arg(long, value_name = "JOB", require_equals = true, conflicts_with = "fresh")]
    resume: Option<Option<String>>,
    /// Start a new session, as by default
    #[arg(long)]
    fresh: bool,
    /// Let the agent write, as by default
    #[arg(long, conflicts_with = "read_only")]
    write: bool,
    #[command(flatten)]
    how: How,
    #[command(flatten)]
    what: What,
}

impl Rescue {
    pub fn run(mut self, ctx: &Context) -> Result<ExitCode> {
        // A bare `--resume` may be followed by the task, but a rescue's id is never one.
        let is_id = |word: &String| word.starts_with("task-") && !word.contains(' ');
        if self.resume == Some(None) && self.what.task.first().is_some_and(is_id) {
            self.resume = Some(Some(self.what.task.remove(0)));
        }
        self.how.start(ctx, self.what.request(ctx, Kind::Rescue, self.how.task(self.target), self.resume))
    }
}

#[derive(Args)]
struct Reviewing {
    /// Review the branch against this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// What to review
    #[arg(long, value_enum, default_value = "auto")]
    scope: Scope,
    /// The target to review with [default: the bare harness]
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// Exit 1 if a finding is this severe or worse
    #[arg(long, value_name = "SEVERITY", value_enum, ignore_case = true, conflicts_with = "background")]
    fail_on: Option<Severity>,
    #[command(flatten)]
    how: How,
}

impl Reviewing {
    fn run(self, ctx: &Context, focus: Option<String>) -> Result<ExitCode> {
        let (how, cancel) = (&self.how, super::on_signals()?);
        let job = match how
            .guard(review::start(ctx, review::Request { task: how.task(self.target), base: self.base, scope: self.scope, focus }))?
        {
            Started::Job(job) => how.execute(ctx, *job, &cancel)?,
            Started::NothingToReview(scope) => {
                let text = format!("Nothing to review in {scope}.");
                let document = json!({ "id": null, "state": State::Completed, "text": text, "stopReason": StopReason::Completed, "usage": null, "sessionId": null, "review": null });
                return output::report(how.json, &document, |_| if how.events { output::aside(&text) } else { output::line(&text) });
            }
        };
        let mut findings = job.record.review.iter().flat_map(|review| &review.verdict).flat_map(|verdict| &verdict.findings);
        Ok(super::status(!findings.any(|finding| self.fail_on.is_some_and(|limit| finding.severity <= limit))))
    }
}

/// Have a read-only agent review the working tree or the branch
#[derive(Args)]
#[command(after_help = "Examples:\n  asp review --harness codex\n  asp review --base origin/main --fail-on high")]
pub(super) struct Review {
    /// Argue against shipping, with extra weight on FOCUS
    #[arg(long, value_name = "FOCUS")]
    adversarial: Option<Option<String>>,
    #[command(flatten)]
    reviewing: Reviewing,
    #[arg(hide = true)]
    text: Vec<String>,
}

impl Review {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if self.adversarial.is_none() && !self.text.is_empty() {
            return self
                .reviewing
                .how
                .guard(Err(Error::new("a plain review takes no text").advise("for a focus, use `asp adversarial-review FOCUS`")));
        }
        self.reviewing.run(ctx, self.adversarial.map(|focus| focus.into_iter().chain(self.text).collect::<Vec<_>>().join(" ")))
    }
}

/// As `asp review --adversarial`
#[derive(Args)]
#[command(after_help = "Examples:\n  asp adversarial-review \"the retry logic\"")]
pub(super) struct AdversarialReview {
    #[command(flatten)]
    reviewing: Reviewing,
    /// What to weigh most
    focus: Vec<String>,
}

impl AdversarialReview {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        self.reviewing.run(ctx, Some(self.focus.join(" ")))
    }
}
