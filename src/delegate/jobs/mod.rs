//! Delegated runs that are recorded, and can go on in the background.
//!
//! A job is one folder and one held lock; there is no daemon and no shared index. Only the holder
//! of the lock writes the record. A reader that finds the lock free on an unfinished job has found
//! a dead worker, and finishes the job in its place.

pub(crate) mod claim;
pub(crate) mod log;
pub(crate) mod record;
pub(crate) mod start;
pub(crate) mod verdict;
pub(crate) mod worker;
pub(crate) mod worktree;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::os::process_tree;
use crate::base::wording::abridged;
use crate::base::{files, limits, syntax};
use record::{Document, Record};
use worker::{ActiveJob, Ending};

const RECORD: &str = "job.json";
const TASK: &str = "task.txt";
const ANSWER: &str = "answer.txt";
/// What the agent has said, for a job that ends without an answer of its own.
const SAID: &str = "said.txt";
const LOG: &str = "log.txt";
const TRANSCRIPT: &str = "transcript.jsonl";
/// Locked for as long as the job has a worker.
const ALIVE: &str = "alive";
/// Its presence asks the worker to stop. No process id is ever signalled from a record.
const CANCEL: &str = "cancel";

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub dir: PathBuf,
    pub record: Record,
}

/// The checkout, or else the folder, that a command's jobs belong to.
pub(crate) fn workspace(ctx: &Context) -> Result<PathBuf> {
    let start = ctx.project.as_ref().unwrap_or(&ctx.cwd);
    let top = files::checkout_root(start)
        .map(Path::to_owned)
        .or_else(|| crate::model::project::Project::locate(ctx));
    Ok(fs_err::canonicalize(top.as_ref().unwrap_or(start))?)
}

fn ids(ctx: &Context) -> Result<Vec<String>> {
    let names = files::children(&ctx.home.area(Area::Jobs))?
        .into_iter()
        .filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

/// Every job, newest first. A damaged record is reported and left alone.
pub(crate) fn all(ctx: &Context) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for id in ids(ctx)? {
        match Job::open(ctx, ctx.home.area(Area::Jobs).join(id)) {
            Ok(job) => jobs.extend(job),
            Err(error) => ctx.warn(error.to_string()),
        }
    }
    jobs.sort_by(|a, b| b.record.created_at.cmp(&a.record.created_at));
    Ok(jobs)
}

/// The jobs of this workspace, newest first.
pub(crate) fn here(ctx: &Context) -> Result<Vec<Job>> {
    let workspace = workspace(ctx)?;
    Ok(all(ctx)?
        .into_iter()
        .filter(|job| job.record.workspace == workspace)
        .collect())
}

/// The job with this id or unique prefix, from anywhere.
pub(crate) fn find(ctx: &Context, prefix: &str) -> Result<Job> {
    let unknown = || {
        Error::unsorted(format!("there is no job `{prefix}`"))
            .hint("`asp jobs status --all` lists them")
    };
    match &ids(ctx)?
        .into_iter()
        .filter(|id| !prefix.is_empty() && id.starts_with(prefix))
        .collect::<Vec<_>>()[..]
    {
        [] => Err(unknown()),
        [id] => Job::open(ctx, ctx.home.area(Area::Jobs).join(id))?.ok_or_else(unknown),
        several => Err(
            Error::unsorted(format!("`{prefix}` is ambiguous: {}", abridged(several)))
                .hint("give more of the id"),
        ),
    }
}

/// Whether a process is working on the job with exactly this id. Unlike reading it, this changes nothing.
pub(crate) fn has_worker(ctx: &Context, id: &str) -> Result<bool> {
    let alive = ctx.home.area(Area::Jobs).join(id).join(ALIVE);
    Ok(alive.exists() && FileLock::try_acquire(&alive, Sharing::Shared)?.is_none())
}

/// The named job, else this workspace's newest that is `wanted`.
pub(crate) fn pick(
    ctx: &Context,
    id: Option<&str>,
    kind: &str,
    wanted: impl Fn(&Record) -> bool,
) -> Result<Job> {
    match id {
        Some(id) => find(ctx, id),
        None => here(ctx)?
            .into_iter()
            .find(|job| wanted(&job.record))
            .ok_or_else(|| {
                Error::unsorted(format!("this workspace has no {kind}"))
                    .hint("name one by its id; `asp jobs status --all` lists them")
            }),
    }
}

impl Job {
    fn read(dir: &Path) -> Result<Option<Self>> {
        Ok(syntax::read_record(&dir.join(RECORD))?.map(|record| Self {
            dir: dir.to_owned(),
            record,
        }))
    }

    /// `None` if it was pruned just now.
    fn open(ctx: &Context, dir: PathBuf) -> Result<Option<Self>> {
        let job = Self::read(&dir)?;
        let is_active = |job: &Option<Self>| job.as_ref().is_some_and(|job| job.record.is_active());
        let Some(lock) = is_active(&job)
            .then(|| FileLock::try_acquire(&dir.join(ALIVE), Sharing::Exclusive))
            .transpose()?
            .flatten()
        else {
            return Ok(job);
        };
        // The worker may have finished between the two looks.
        match Self::read(&dir)? {
            Some(job) if job.record.is_active() => {
                let error = Error::unsorted(
                    "its worker vanished: it was killed, or the machine was restarted",
                );
                ActiveJob::new(job, lock)?
                    .finish(ctx, Ending::Failed(error))
                    .map(Some)
            }
            job => Ok(job),
        }
    }

    pub fn reload(&self, ctx: &Context) -> Result<Self> {
        Self::open(ctx, self.dir.clone())?
            .ok_or_else(|| Error::unsorted(format!("the job {} was pruned", self.record.id)))
    }

    pub fn log_file(&self) -> PathBuf {
        self.dir.join(LOG)
    }

    pub fn document(&self) -> Result<Document> {
        let text =
            files::read_text(&self.dir.join(ANSWER), limits::RECORD_BYTES)?.unwrap_or_default();
        Ok(Document {
            record: self.record.clone(),
            text,
            log_file: self.log_file(),
            transcript_file: self.dir.join(TRANSCRIPT),
        })
    }

    /// Returns the job once it has finished, or as it is when `patience` is spent or `on_poll` says to give up.
    pub fn wait(
        self,
        ctx: &Context,
        patience: Option<Duration>,
        mut on_poll: impl FnMut() -> Result<bool>,
    ) -> Result<Self> {
        let (started, mut job) = (Instant::now(), self);
        while !on_poll()?
            && job.record.is_active()
            && patience.is_none_or(|patience| started.elapsed() < patience)
        {
            std::thread::sleep(2 * process_tree::POLL);
            job = job.reload(ctx)?;
        }
        Ok(job)
    }

    /// Returns once its processes are gone. A finished job stays as it is.
    pub fn cancel(self, ctx: &Context) -> Result<Self> {
        if self.record.is_active() {
            files::replace(&self.dir.join(CANCEL), "")?;
        }
        let job = self.wait(ctx, Some(Duration::from_secs(20)), || Ok(false))?;
        if job.record.is_active() {
            process_tree::end_run(&job.record.id, None)?;
            return Err(Error::unsorted(format!(
                "the harness of {} is ended, but its worker does not respond",
                job.record.id
            ))
            .hint("if you suspended it, resume it"));
        }
        Ok(job)
    }
}

#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Pruned {
    pub pruned: Vec<String>,
    /// Jobs with work that was never applied.
    pub kept: Vec<String>,
}

/// Removes finished jobs with their files: the named one, else those of this workspace or of `everywhere`.
pub(crate) fn prune(
    ctx: &Context,
    id: Option<&str>,
    everywhere: bool,
    force: bool,
) -> Result<Pruned> {
    let _lock = ctx.lock_named("jobs", Sharing::Exclusive, "the jobs")?;
    let (named, workspace) = (id.map(|id| find(ctx, id)).transpose()?, workspace(ctx)?);
    if let Some(job) = named.as_ref().filter(|job| job.record.is_active()) {
        return Err(
            Error::unsorted(format!("{} is still running", job.record.id))
                .hint(format!("wait, or run `asp jobs cancel {}`", job.record.id)),
        );
    }
    let is_chosen = |job: &Job| {
        named
            .as_ref()
            .map_or(everywhere || job.record.workspace == workspace, |named| {
                named.dir == job.dir
            })
    };
    let (chosen, others): (Vec<Job>, Vec<Job>) = all(ctx)?
        .into_iter()
        .partition(|job| is_chosen(job) && !job.record.is_active());
    let mut report = Pruned::default();
    for job in chosen {
        let is_shared = |worktree: &&worktree::Worktree| {
            others
                .iter()
                .any(|other| other.record.worktree.as_ref() == Some(*worktree))
        };
        if let Some(worktree) = job
            .record
            .worktree
            .as_ref()
            .filter(|worktree| !is_shared(worktree))
        {
            if !force && worktree.has_unapplied_work(ctx) {
                report.kept.push(job.record.id);
                continue;
            }
            worktree.remove(ctx)?;
        }
        files::discard(&job.dir)?;
        report.pruned.push(job.record.id);
    }
    // With the lock, no job is in the making.
    let paths = files::children(&ctx.home.area(Area::Jobs))?
        .into_iter()
        .map(|entry| entry.path());
    paths
        .filter(|path| files::is_staging(path))
        .try_for_each(|path| files::remove(&path))?;
    Ok(report)
}
