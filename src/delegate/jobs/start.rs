//! From a request to a recorded job. Everything is checked before the job exists.

use std::path::PathBuf;
use std::time::SystemTime;

use super::record::{self, Kind, Origin, Record};
use super::worker::ActiveJob;
use super::worktree::Worktree;
use super::{ALIVE, Job, RECORD, TASK};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{digest, files, syntax};
use crate::delegate::subagent::{self, Agent, one_line};
use crate::{Access, Task};

const CARRY_ON: &str = "Carry on with the task from where you stopped, and finish it.";
const RESCUE: &str = "Another agent is stuck, and hands you the task below. Find the cause, make the smallest change that \
    fixes it, and verify the fix. You cannot ask questions. End with what was wrong, what you changed and how you checked it.";

#[derive(Debug, Clone, Default)]
pub(crate) struct Request {
    pub kind: Kind,
    pub task: Task,
    /// `Some(None)` is the newest job of the same kind, target and harness.
    pub resume: Option<Option<String>>,
    pub worktree: bool,
}

/// A job that has an id, and that nobody can see yet.
pub(crate) struct NewJob {
    pub record: Record,
    /// Where its files are written until it is published.
    pub staging: tempfile::TempDir,
    /// Where they will be.
    pub dir: PathBuf,
    /// Keeps `prune` away.
    _jobs: FileLock,
}

impl NewJob {
    pub fn new(ctx: &Context, kind: Kind) -> Result<Self> {
        let (jobs, area) = (
            ctx.lock_named("jobs", Sharing::Shared, "the jobs")?,
            ctx.home.area(Area::Jobs),
        );
        files::create_private_dir(&area)?;
        let millis = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis();
        let time: String = (0..8)
            .rev()
            .filter_map(|place| char::from_digit((millis / 36_u128.pow(place) % 36) as u32, 36))
            .collect();
        let id = format!(
            "{}-{time}-{}",
            crate::base::wording::variant_name(kind),
            &digest::random()[..6]
        );
        let origin = Origin {
            cwd: ctx.cwd.clone(),
            project: ctx.project.clone(),
            registry: ctx.registry.clone(),
            offline: ctx.offline,
        };
        Ok(Self {
            dir: area.join(&id),
            record: Record {
                id,
                kind,
                origin,
                workspace: super::workspace(ctx)?,
                created_at: record::now(),
                ..Record::default()
            },
            staging: tempfile::Builder::new()
                .prefix(files::STAGING)
                .tempdir_in(area)?,
            _jobs: jobs,
        })
    }

    /// Settles what the agent left open, so that a worker does exactly the same.
    pub fn assign(&mut self, task: Task, agent: &Agent) {
        let directory = Some(agent.prepared.cwd.clone());
        self.record.task = Task {
            harness: Some(agent.harness().to_string()),
            access: Some(agent.access),
            directory,
            ..task
        };
    }

    /// The job appears whole, and with its lock already held.
    pub fn publish(mut self) -> Result<ActiveJob> {
        let staging = self.staging.path();
        fs_err::write(
            staging.join(TASK),
            std::mem::take(&mut self.record.task.prompt),
        )?;
        fs_err::write(staging.join(RECORD), syntax::pretty(&self.record)?)?;
        fs_err::write(staging.join(ALIVE), "")?;
        let lock = FileLock::acquire(&staging.join(ALIVE), Sharing::Exclusive)?;
        fs_err::rename(staging, &self.dir)?;
        ActiveJob::new(
            Job {
                dir: self.dir,
                record: self.record,
            },
            lock,
        )
    }
}

pub(crate) fn start(ctx: &Context, request: Request) -> Result<ActiveJob> {
    let Request {
        kind,
        mut task,
        resume,
        worktree,
    } = request;
    if task.prompt.trim().is_empty() && resume.is_none() {
        return Err(Error::unsorted("there is no task")
            .hint("give it after `--`, on stdin, or with --prompt-file"));
    }
    // Resuming is decided by one command at a time, or two could take the same session.
    let _resuming = resume
        .as_ref()
        .map(|_| ctx.lock_named("resume", Sharing::Exclusive, "resuming a job"))
        .transpose()?;
    let (mut job, mut ctx) = (NewJob::new(ctx, kind)?, ctx.clone());
    job.record.title = one_line(if task.prompt.trim().is_empty() {
        CARRY_ON
    } else {
        &task.prompt
    });
    if let Some(id) = resume {
        let earlier = resumable(&ctx, id.as_deref(), kind, &task)?;
        task = continued(task, &earlier, worktree)?;
        ctx = ctx.of(&earlier.origin);
        (job.record.origin, job.record.workspace, job.record.worktree) =
            (earlier.origin, earlier.workspace, earlier.worktree);
    } else if kind == Kind::Rescue {
        task.prompt = format!("{RESCUE}\n\n{}", task.prompt);
    }
    let mut agent = Agent::new(&ctx, &task)?;
    if kind == Kind::Rescue && task.access.is_none() {
        agent.access = agent
            .access
            .max(Access::Shell)
            .min(subagent::ceiling(&ctx).unwrap_or(Access::Yolo));
    }
    if worktree && job.record.worktree.is_none() {
        let (worktree, cwd) = Worktree::create(&ctx, &agent.prepared.cwd, &job.record.id)?;
        (job.record.worktree, agent.prepared.cwd) = (Some(worktree), cwd);
    }
    job.record.session_id.clone_from(&task.resume);
    job.assign(task, &agent);
    job.publish()
}

fn resumable(ctx: &Context, id: Option<&str>, kind: Kind, task: &Task) -> Result<Record> {
    let harness = task
        .harness
        .as_deref()
        .map(str::parse::<crate::harness::HarnessId>)
        .transpose()?
        .map(|id| id.to_string());
    let is_alike = |record: &Record| {
        record.kind == kind
            && record.task.target == task.target
            && record.session_id.is_some()
            && (harness.is_none() || record.task.harness == harness)
    };
    let earlier = super::pick(
        ctx,
        id,
        "job of this kind, target and harness to resume",
        is_alike,
    )?
    .record;
    if earlier.session_id.is_none() {
        return Err(
            Error::unsorted(format!("{} has no session to resume", earlier.id))
                .hint("start the task afresh"),
        );
    }
    if harness.is_some() && harness != earlier.task.harness {
        return Err(Error::unsorted(format!(
            "{} ran on {}",
            earlier.id,
            earlier.task.harness.unwrap_or_default()
        ))
        .hint("leave out --harness to resume it"));
    }
    if let Some(user) = super::all(ctx)?
        .iter()
        .find(|job| job.record.is_active() && job.record.session_id == earlier.session_id)
    {
        return Err(
            Error::unsorted(format!("the session is in use by {}", user.record.id))
                .hint("wait for that job, or cancel it"),
        );
    }
    Ok(earlier)
}

/// The session, place and model carry over. Rights and budget are those asked for now.
fn continued(task: Task, earlier: &Record, worktree: bool) -> Result<Task> {
    if worktree && earlier.worktree.is_none() {
        return Err(
            Error::unsorted(format!("{} did not run in a worktree", earlier.id))
                .hint("resume it without --worktree"),
        );
    }
    let old = earlier.task.clone();
    Ok(Task {
        prompt: if task.prompt.trim().is_empty() {
            CARRY_ON.to_owned()
        } else {
            task.prompt
        },
        target: task.target.or(old.target),
        harness: old.harness,
        model: task.model.or(old.model),
        effort: task.effort.or(old.effort),
        directory: old.directory,
        resume: earlier.session_id.clone(),
        ..task
    })
}

impl Context {
    /// This context as it was for the command that started a job.
    pub(crate) fn of(&self, origin: &Origin) -> Self {
        let mut ctx = self.clone().in_directory(&origin.cwd);
        (ctx.project, ctx.registry, ctx.offline) = (
            origin.project.clone(),
            origin.registry.clone(),
            origin.offline,
        );
        ctx
    }
}
