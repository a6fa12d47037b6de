//! `asp jobs prune`: deleting finished jobs, with their worktrees.

use serde::Serialize;

use super::id::JobId;
use super::worktree::Worktree;
use super::{Job, lock_jobs, select, workspace, worktree};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::base::{files, parallel, trash};

/// Git reads every file of a worktree to find its work.
const EXAMINED_AT_ONCE: usize = 4;

pub(crate) enum PruneScope<'a> {
    /// The job or the group that this names.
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
    let _activity = ctx.reporter.activity("Pruning");
    let _lock = lock_jobs(ctx, Sharing::Exclusive)?;
    let is_in_scope: Box<dyn Fn(&Job) -> bool> = match scope {
        PruneScope::One(selector) => {
            let ids = finished_jobs(ctx, selector)?;
            Box::new(move |job| ids.contains(&job.record.id))
        }
        PruneScope::Workspace => {
            let workspace = workspace(ctx)?;
            Box::new(move |job| job.record.workspace == workspace)
        }
        PruneScope::Everywhere => Box::new(|_| true),
    };
    let all = select::all(ctx)?;
    let (chosen, others): (Vec<&Job>, Vec<&Job>) = all
        .iter()
        .partition(|job| is_in_scope(job) && !job.record.is_active());

    // A job shares its worktree with those that resumed it. The last of them removes it.
    let mut freed: Vec<&Worktree> = Vec::new();
    for worktree in chosen.iter().flat_map(|job| &job.record.worktree) {
        let has_it = |job: &&Job| job.record.worktree.as_ref() == Some(worktree);
        if !freed.contains(&worktree) && !others.iter().any(has_it) {
            freed.push(worktree);
        }
    }
    let examined = parallel::map_on(EXAMINED_AT_ONCE, &freed, |&worktree| {
        let work = (!force).then(|| worktree.unsaved_work(ctx));
        Ok((worktree, work.flatten()))
    })?;

    let mut report = Pruned::default();
    for job in chosen {
        let (id, own) = (&job.record.id, job.record.worktree.as_ref());
        if let Some((worktree, work)) = examined.iter().find(|(it, _)| Some(*it) == own) {
            if let Some(work) = work {
                ctx.warn(format!(
                    "{} is kept, unless you pass --force, for work that was never applied: {work}",
                    job.label(ctx)
                ));
                report.kept.push(id.clone());
                continue;
            }
            worktree.remove(ctx)?;
        }
        trash::put(ctx, &job.dir)?;
        report.pruned.push(id.clone());
    }

    // No job is being created while this command has the lock, so these are leftovers.
    for entry in files::children(&ctx.home.area(Area::Jobs))? {
        if files::is_staging(&entry.path()) {
            trash::put(ctx, &entry.path())?;
        }
    }
    if !matches!(scope, PruneScope::One(_)) {
        // A job whose record cannot be read still has a folder of its worktree's name.
        let mut in_use = Vec::from_iter(
            all.iter()
                .flat_map(|job| &job.record.worktree)
                .map(|worktree| worktree.path.clone()),
        );
        in_use.extend(
            files::children(&ctx.home.area(Area::Jobs))?
                .iter()
                .map(fs_err::DirEntry::path),
        );
        worktree::remove_unused(
            ctx,
            &in_use,
            force && matches!(scope, PruneScope::Everywhere),
        )?;
    }
    trash::empty_or_warn(ctx);
    Ok(report)
}

fn finished_jobs(ctx: &Context, selector: &str) -> Result<Vec<JobId>> {
    let mut ids = Vec::new();
    for Job { record, .. } in select::job_or_group(ctx, selector)? {
        if record.is_active() {
            let id = select::label(ctx, &record);
            return Err(
                Error::new(ErrorKind::Conflict, format!("{id} is still running"))
                    .hint(format!("wait, or run `asp jobs cancel {id}`")),
            );
        }
        ids.push(record.id);
    }
    Ok(ids)
}
