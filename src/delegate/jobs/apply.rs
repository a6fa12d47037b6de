//! `asp jobs diff` and `asp jobs apply`: what a job changed in its worktree.

use serde::{Serialize, Serializer};

use super::id::JobId;
use super::select;
use super::worktree::Worktree;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};

#[derive(Serialize)]
pub(crate) struct JobDiff {
    id: JobId,
    files: Vec<String>,
    /// A patch need not be UTF-8, so in JSON its invalid bytes are replaced.
    #[serde(serialize_with = "as_lossy_text")]
    pub patch: Vec<u8>,
}

#[derive(Serialize)]
pub(crate) struct Applied {
    pub id: JobId,
    pub files: Vec<String>,
}

fn as_lossy_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

pub(crate) fn diff(ctx: &Context, prefix: Option<&str>) -> Result<JobDiff> {
    let (id, worktree) = find_worktree(ctx, prefix)?;
    let (patch, files) = worktree.diff(ctx)?;
    Ok(JobDiff { id, files, patch })
}

/// Brings a job's changes into the user's checkout, unless an agent is still making them.
pub(crate) fn apply(ctx: &Context, prefix: Option<&str>) -> Result<Applied> {
    let (id, worktree) = find_worktree(ctx, prefix)?;
    // The running job may be another one: a job that resumes this one works in the same worktree.
    for job in select::all(ctx)? {
        if job.record.is_active() && job.record.worktree.as_ref() == Some(&worktree) {
            job.record.require_completed()?;
        }
    }
    let files = worktree.apply(ctx)?;
    Ok(Applied { id, files })
}

fn find_worktree(ctx: &Context, prefix: Option<&str>) -> Result<(JobId, Worktree)> {
    let job = select::named_or_newest(ctx, prefix, "job with a worktree", |record| {
        record.worktree.is_some()
    })?;
    let id = job.record.id;
    match job.record.worktree {
        Some(worktree) => Ok((id, worktree)),
        None => Err(
            Error::new(ErrorKind::NotFound, format!("{id} has no worktree"))
                .hint("it worked in the checkout itself; see `git diff`"),
        ),
    }
}
