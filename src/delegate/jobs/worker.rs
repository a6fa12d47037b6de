//! Running a job, here or in a detached process. Every way of ending passes through [`ActiveJob::finish`].

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::log::Log;
use super::record::{self, Phase, State};
use super::{ANSWER, CANCEL, Job, RECORD, SAID, TASK, TRANSCRIPT};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::locks::FileLock;
use crate::base::os::{self, process_tree};
use crate::base::wording::variant_name;
use crate::base::{files, limits, syntax};
use crate::delegate::subagent::{Agent, one_line};
use crate::{Cancel, Event, StopReason, Task};

/// An unfinished job whose lock this process holds.
pub(crate) struct ActiveJob {
    pub job: Job,
    lock: FileLock,
    log: Log,
}

pub(crate) enum Ending {
    /// With the text so far.
    Reached(StopReason, String),
    Failed(Error),
}

impl ActiveJob {
    pub(super) fn new(job: Job, lock: FileLock) -> Result<Self> {
        Ok(Self {
            log: Log::open(&job.log_file())?,
            job,
            lock,
        })
    }

    fn save(&self) -> Result<()> {
        files::replace(
            &self.job.dir.join(RECORD),
            syntax::pretty(&self.job.record)?,
        )
    }

    /// Hands the job to a process of its own, and returns once that has started.
    ///
    /// The lock goes along as the worker's stdin, so there is no moment in which it is free.
    pub fn detach(self, ctx: &Context) -> Result<Job> {
        let spawn = || {
            let mut worker = Command::new(ctx.executable()?);
            worker
                .args(["worker", "--fork"])
                .arg(&self.job.dir)
                .env("ASP_HOME", ctx.home.root())
                .env_remove(process_tree::MARKER)
                .current_dir("/");
            if let Some(filter) = ctx.var(crate::base::log::VARIABLE) {
                worker.env(crate::base::log::VARIABLE, filter);
                tracing::debug!(
                    "the worker logs to {}",
                    debug_log_file(&self.job.dir).display()
                );
            }
            let log = std::fs::OpenOptions::new()
                .append(true)
                .open(self.job.log_file())?;
            let mut worker = worker
                .stdin(self.lock.share()?)
                .stdout(Stdio::piped())
                .stderr(log)
                .spawn()?;
            let is_up = worker
                .stdout
                .take()
                .is_some_and(|mut pipe| pipe.read_exact(&mut [0]).is_ok());
            worker.wait()?;
            if is_up {
                Ok(())
            } else {
                Err(Error::unsorted("its worker did not start"))
            }
        };
        match spawn() {
            Ok(()) => Ok(self.job),
            Err(error) => self.finish(ctx, Ending::Failed(error)),
        }
    }

    /// Whether `asp jobs cancel` was asked to end it.
    pub fn is_cancelled(&self) -> bool {
        self.job.dir.join(CANCEL).exists()
    }

    /// Takes over a job from [`Self::detach`]. The caller then confirms with a byte on stdout.
    pub fn adopt(dir: &Path) -> Result<Self> {
        os::process::start_new_session()?;
        let job = Job::read(dir)?
            .filter(|job| job.record.state == State::Queued)
            .ok_or_else(|| Error::unsorted("there is no queued job to run"))?;
        Self::new(job, FileLock::inherited(os::process::stdin_as_file()?))
    }

    pub fn run(
        mut self,
        ctx: &Context,
        cancel: &Cancel,
        on_event: &mut dyn FnMut(&Event),
    ) -> Result<Job> {
        let ending = self
            .work(&ctx.of(&self.job.record.origin), cancel, on_event)
            .unwrap_or_else(Ending::Failed);
        self.finish(ctx, ending)
    }

    fn work(
        &mut self,
        ctx: &Context,
        cancel: &Cancel,
        on_event: &mut dyn FnMut(&Event),
    ) -> Result<Ending> {
        let (dir, record) = (self.job.dir.clone(), &mut self.job.record);
        let marker = dir.join(CANCEL);
        let is_cancelled = || cancel.is_cancelled() || marker.exists();
        if is_cancelled() {
            return Ok(Ending::Reached(StopReason::Cancelled, String::new()));
        }
        (record.state, record.started_at, record.pid) = (
            State::Running,
            Some(record::now()),
            Some(std::process::id()),
        );
        self.log.line(&format!("started: {}", record.title))?;
        self.save()?;
        let record = &self.job.record;
        if let Some(claim) = &record.slot {
            return claim.await_answer(&record.id, record.task.budget.timeout, &is_cancelled);
        }

        let task = Task {
            prompt: fs_err::read_to_string(dir.join(TASK))?,
            transcript: Some(dir.join(TRANSCRIPT)),
            ..record.task.clone()
        };
        let (id, agent) = (record.id.clone(), Agent::new(ctx, &task)?);
        let mut said = fs_err::File::create(dir.join(SAID))?;
        let outcome = agent.run(ctx, &task, &id, &mut |event| {
            if let Some(Event::Text { text }) = event {
                said.write_all(text.as_bytes())?;
            }
            self.log.observe(event)?;
            if let Some(event) = event {
                self.note(event)?;
                on_event(event);
            } else if !agent.prepared.cwd.is_dir() || !dir.is_dir() {
                return Err(Error::unsorted(
                    "its working directory or its own folder was deleted",
                ));
            }
            Ok(event.is_none() && is_cancelled())
        })?;
        let record = &mut self.job.record;
        (record.usage, record.turns, record.session_id) =
            (outcome.usage, outcome.turns, outcome.session_id);
        (record.exit_code, record.error) = (outcome.exit_code, outcome.error);
        Ok(Ending::Reached(outcome.stop_reason, outcome.text))
    }

    /// Keeps the record current, so that a kill loses neither the session nor the usage.
    fn note(&mut self, event: &Event) -> Result<()> {
        let record = &mut self.job.record;
        let phase = match event {
            Event::Started { .. } | Event::ToolStart { .. } if record.review.is_some() => {
                Phase::Reviewing
            }
            Event::Started { .. } => Phase::Running,
            Event::ToolStart { name, detail, .. } => phase_of(name, detail),
            _ => record.phase,
        };
        match event {
            Event::Started { session_id } => record.session_id = Some(session_id.clone()),
            Event::Usage { usage } => record.usage = Some(*usage),
            _ if phase == record.phase => return Ok(()),
            _ => {}
        }
        record.phase = phase;
        self.save()
    }

    /// Ends the job's processes, frees what it holds, and writes its final state, which never changes again.
    pub fn finish(mut self, ctx: &Context, ending: Ending) -> Result<Job> {
        let record = &mut self.job.record;
        let (mut reason, text) = match ending {
            Ending::Reached(reason, text) => (reason, text),
            Ending::Failed(error) => {
                record.error = Some(error.with_hints());
                (StopReason::Error, said_so_far(&self.job.dir)?)
            }
        };
        files::remove(&self.job.dir.join(SAID))?;
        if let Some(review) = record
            .review
            .as_mut()
            .filter(|_| reason == StopReason::Completed)
            && let Err(error) = review.conclude(&text)
        {
            (reason, record.error) = (StopReason::Error, Some(error.to_string()));
        }
        files::replace(&self.job.dir.join(ANSWER), &text)?;
        let cleanups = [
            process_tree::end_run(&record.id, None),
            record
                .slot
                .as_ref()
                .map_or(Ok(()), |claim| claim.release(&record.id)),
        ];
        cleanups
            .iter()
            .filter_map(|cleanup| cleanup.as_ref().err())
            .for_each(|error| ctx.warn(error.to_string()));

        record.state = match reason {
            StopReason::Completed => State::Completed,
            StopReason::Cancelled => State::Cancelled,
            StopReason::Error => State::Failed,
            StopReason::MaxTurns | StopReason::MaxTokens | StopReason::Timeout => State::Stopped,
        };
        (record.phase, record.stop_reason, record.completed_at) =
            (Phase::Done, Some(reason), Some(record::now()));
        record.duration_ms = u64::try_from(record::since(&record.created_at).as_millis()).ok();
        let verdict = record
            .review
            .as_ref()
            .and_then(|review| review.verdict.as_ref())
            .map(|verdict| verdict.summary.as_str());
        record.summary = verdict
            .or_else(|| text.lines().find(|line| !line.trim().is_empty()))
            .map(one_line);
        self.log.line(
            &[variant_name(record.state)]
                .into_iter()
                .chain(record.error.clone())
                .collect::<Vec<_>>()
                .join(": "),
        )?;
        self.save()?;
        Ok(self.job)
    }
}

pub(crate) fn debug_log_file(dir: &Path) -> std::path::PathBuf {
    dir.join("debug.log")
}

/// Starts the worker and leaves it an orphan, since some hosts end every descendant when they exit.
pub(crate) fn fork(ctx: &Context, dir: &Path) -> Result<()> {
    Command::new(ctx.executable()?)
        .arg("worker")
        .arg(dir)
        .spawn()?;
    Ok(())
}

fn said_so_far(dir: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if let Some(file) = files::optional(fs_err::File::open(dir.join(SAID)))? {
        file.take(limits::ANSWER_BYTES as u64)
            .read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

fn phase_of(tool: &str, detail: &str) -> Phase {
    let is_check = |word: &str| {
        matches!(
            word,
            "test"
                | "pytest"
                | "jest"
                | "vitest"
                | "lint"
                | "clippy"
                | "build"
                | "check"
                | "tsc"
                | "make"
        )
    };
    match &*tool.to_lowercase() {
        "edit" | "write" | "create" | "apply_patch" => Phase::Editing,
        "bash" if detail.split(|c: char| !c.is_alphanumeric()).any(is_check) => Phase::Verifying,
        "bash" => Phase::Running,
        _ => Phase::Investigating,
    }
}
