//! Listing jobs, and finding the one that a command means.

use std::cmp::Reverse;

use super::id::{JobId, JobName};
use super::record::JobRecord;
use super::{Job, job_dir, workspace};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::wording::abridged;

/// How many jobs a short listing shows.
pub(crate) const RECENT_JOBS: usize = 12;

fn ids(ctx: &Context) -> Result<Vec<JobId>> {
    let mut ids = Vec::new();
    for entry in files::children(&ctx.home.area(Area::Jobs))? {
        // The folder of a job that is still being created has a name that is no id.
        if let Ok(id) = entry.file_name().to_string_lossy().parse() {
            ids.push(id);
        }
    }
    Ok(ids)
}

/// Every job, newest first. A damaged record is reported and left alone.
pub(crate) fn all(ctx: &Context) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for id in ids(ctx)? {
        match Job::open(ctx, &job_dir(ctx, &id)) {
            Ok(Some(job)) => jobs.push(job),
            Ok(None) => {}
            Err(error) => ctx.warn(error),
        }
    }
    jobs.sort_by_key(|job| Reverse(job.record.created_at));
    Ok(jobs)
}

/// The jobs of this workspace, newest first.
pub(crate) fn in_workspace(ctx: &Context) -> Result<Vec<Job>> {
    let workspace = workspace(ctx)?;
    let mut jobs = all(ctx)?;
    jobs.retain(|job| job.record.workspace == workspace);
    Ok(jobs)
}

/// The running jobs, then the finished ones: this workspace's recent ones, or all of `everywhere`.
pub(crate) fn overview(ctx: &Context, everywhere: bool) -> Result<Vec<Job>> {
    let mut jobs = if everywhere {
        all(ctx)?
    } else {
        in_workspace(ctx)?
    };
    jobs.sort_by_key(|job| !job.record.is_active());
    if !everywhere {
        let running = jobs.iter().filter(|job| job.record.is_active()).count();
        jobs.truncate(running.max(RECENT_JOBS));
    }
    Ok(jobs)
}

/// The one job, of any workspace, whose id starts with `prefix`.
pub(crate) fn by_prefix(ctx: &Context, prefix: &str) -> Result<Job> {
    let unknown = || {
        Error::new(ErrorKind::NotFound, format!("there is no job `{prefix}`"))
            .hint("`asp jobs status --all` lists them")
    };
    if prefix.is_empty() {
        return Err(unknown());
    }
    let mut matches = ids(ctx)?;
    matches.retain(|id| id.as_str().starts_with(prefix));
    match matches.as_slice() {
        [] => Err(unknown()),
        [id] => Job::open(ctx, &job_dir(ctx, id))?.ok_or_else(unknown),
        several => {
            let message = format!("`{prefix}` is ambiguous: {}", abridged(several));
            Err(Error::new(ErrorKind::Usage, message).hint("give more of the id"))
        }
    }
}

/// The job that `selector` names, or the jobs of the group that it names, in their tasks' order.
pub(crate) fn job_or_group(ctx: &Context, selector: &str) -> Result<Vec<Job>> {
    Ok(vec![by_prefix(ctx, selector)?])
}

/// Fails if a new job or group of this workspace cannot be called `name`.
pub(crate) fn check_name_is_free(ctx: &Context, name: &JobName) -> Result<()> {
    let is_called_so = |job: &&Job| job.record.name.as_ref() == Some(name);
    match in_workspace(ctx)?
        .iter()
        .filter(is_called_so)
        .find(|job| job.record.is_active())
    {
        Some(job) => {
            let message = format!("the running job {} is called `{name}`", job.record.id);
            Err(Error::new(ErrorKind::Conflict, message).hint("choose another name"))
        }
        None => Ok(()),
    }
}

/// The named job, else this workspace's newest that `fits`. An error calls that `description`.
pub(crate) fn named_or_newest(
    ctx: &Context,
    prefix: Option<&str>,
    description: &str,
    fits: impl Fn(&JobRecord) -> bool,
) -> Result<Job> {
    if let Some(prefix) = prefix {
        return by_prefix(ctx, prefix);
    }
    let job = in_workspace(ctx)?.into_iter().find(|job| fits(&job.record));
    job.ok_or_else(|| none_in_workspace(description))
}

/// The named job, else this workspace's newest that `is_preferred`, else its newest.
pub(crate) fn named_or_preferred(
    ctx: &Context,
    prefix: Option<&str>,
    is_preferred: impl Fn(&JobRecord) -> bool,
) -> Result<Job> {
    if let Some(prefix) = prefix {
        return by_prefix(ctx, prefix);
    }
    let jobs = in_workspace(ctx)?;
    let preferred = jobs.iter().find(|job| is_preferred(&job.record));
    preferred
        .or(jobs.first())
        .cloned()
        .ok_or_else(|| none_in_workspace("job"))
}

/// The named job, else this workspace's newest that is running.
pub(crate) fn named_or_running(ctx: &Context, prefix: Option<&str>) -> Result<Job> {
    named_or_newest(ctx, prefix, "running job", JobRecord::is_active)
}

fn none_in_workspace(description: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("this workspace has no {description}"),
    )
    .hint("name one by its id; `asp jobs status --all` lists them")
}
