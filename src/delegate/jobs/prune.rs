//! `asp jobs prune`: deleting finished jobs, with their worktrees.

use serde::Serialize;

use super::id::JobId;
use super::{Job, lock_jobs, select, workspace};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::locks::Sharing;

pub(crate) enum PruneScope<'a> {
    /// The job whose id starts with this.
    One(&'a str),
    Workspace,
    Everywhere,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Pruned {
    pub pruned: Vec<JobId>,
    /// The jobs that were kept because their work was never applied.
    pub kept: Vec<JobId>,
}

/// `force` also deletes the jobs whose work was never applied.
pub(crate) fn prune(ctx: &Context, scope: PruneScope, force: bool) -> Result<Pruned> {
    let _lock = lock_jobs(ctx, Sharing::Exclusive)?;
    let is_in_scope: Box<dyn Fn(&Job) -> bool> = match scope {
        PruneScope::One(prefix) => {
            let id = finished_job(ctx, prefix)?;
            Box::new(move |job| job.record.id == id)
        }
        PruneScope::Workspace => {
            let workspace = workspace(ctx)?;
            Box::new(move |job| job.record.workspace == workspace)
        }
        PruneScope::Everywhere => Box::new(|_| true),
    };
    let (chosen, others): (Vec<Job>, Vec<Job>) = select::all(ctx)?
        .into_iter()
        .partition(|job| is_in_scope(job) && !job.record.is_active());

    let mut report = Pruned::default();
    for job in chosen {
        // A job shares its worktree with those that resumed it. The last of them removes it.
        if let Some(worktree) = &job.record.worktree
            && !others
                .iter()
                .any(|other| other.record.worktree == job.record.worktree)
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

    // No job is being created while this command has the lock, so these are leftovers.
    for entry in files::children(&ctx.home.area(Area::Jobs))? {
        if files::is_staging(&entry.path()) {
            files::remove(&entry.path())?;
        }
    }
    Ok(report)
}

fn finished_job(ctx: &Context, prefix: &str) -> Result<JobId> {
    let record = select::by_prefix(ctx, prefix)?.record;
    if record.is_active() {
        let id = &record.id;
        return Err(
            Error::new(ErrorKind::Conflict, format!("{id} is still running"))
                .hint(format!("wait, or run `asp jobs cancel {id}`")),
        );
    }
    Ok(record.id)
}
