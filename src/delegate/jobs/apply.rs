//! `asp jobs diff` and `asp jobs apply`: bringing what jobs changed in their worktrees to the user.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::id::JobId;
use super::worktree::{self, OpenWorktree, Work, Worktree};
use super::{Job, branch, keep, select};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::{abridged, one_visible_line, variant_name};
use crate::base::{files, limits};
use crate::delegate::subagent::nesting;
use crate::guard::Access;
use crate::sandbox::{self, Caller};
use crate::store::git::{Change, Checkout, FileStat, Originals, Side};

const READING: &str = "Reading the changes";

#[derive(Serialize)]
pub(crate) struct JobDiff {
    pub id: JobId,
    pub files: Vec<String>,
    /// The lines that are added to each of them, and removed.
    pub stat: Vec<FileStat>,
    /// A patch need not be UTF-8, so in JSON its invalid bytes are replaced.
    #[serde(serialize_with = "as_lossy_text")]
    pub patch: Vec<u8>,
}

/// All of a job's work in numbers.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct ChangeSize {
    pub files: u64,
    pub added: u64,
    pub removed: u64,
    /// Whether it has been brought to the user's files, or to a branch.
    pub applied: bool,
}

#[derive(Debug, Default)]
pub(crate) struct ApplyOptions {
    /// Make a branch of this name, and leave the checkout alone.
    pub branch: Option<String>,
    /// Write conflict markers, in place of refusing.
    pub conflicts: bool,
    /// Take the files exactly as the job left them, even where it undid the user's changes.
    pub force: bool,
}

#[derive(Serialize)]
pub(crate) struct Applied {
    /// The first of `ids`.
    id: JobId,
    pub ids: Vec<JobId>,
    pub files: Vec<String>,
    /// The files that need the user's decision.
    pub conflicts: Vec<String>,
    /// The files in which a job undid changes of the user's, which stay.
    spared: Vec<String>,
    /// The files that a harness, an editor or git acts on unasked.
    pub deciding: Vec<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
}

/// One job's share of an apply.
pub(super) struct Contribution<'a> {
    pub job: &'a Job,
    pub worktree: OpenWorktree<'a>,
    pub work: Work,
    spared: Vec<String>,
}

impl JobDiff {
    /// The sums, and then a line for each file.
    pub fn stat_text(&self) -> String {
        let sum =
            |lines: fn(&FileStat) -> Option<u64>| self.stat.iter().filter_map(lines).sum::<u64>();
        let (count, added, removed) = (self.stat.len(), sum(|it| it.added), sum(|it| it.removed));
        let noun = if count == 1 { "file" } else { "files" };
        let mut text = format!("{count} {noun} changed, +{added} -{removed}");
        for FileStat {
            file,
            added,
            removed,
        } in &self.stat
        {
            let lines = added
                .zip(*removed)
                .map(|(added, removed)| format!("+{added} -{removed}"));
            let lines = lines.unwrap_or("binary".to_owned());
            text += &format!("\n  {lines:<12} {}", one_visible_line(file));
        }
        text
    }
}

fn as_lossy_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

fn shown<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Vec<String> {
    paths
        .into_iter()
        .map(|path| path.as_ref().display().to_string())
        .collect()
}

fn paths_of(changes: &[Change]) -> Vec<String> {
    shown(changes.iter().map(|change| &change.path))
}

/// The jobs or groups that are named, or else this workspace's newest job that has a worktree.
pub(crate) fn choose(ctx: &Context, selectors: &[String]) -> Result<Vec<Job>> {
    if selectors.is_empty() {
        let newest = select::named_or_newest(ctx, None, "job with a worktree", |record| {
            record.worktree.is_some()
        });
        return Ok(vec![newest?]);
    }
    let mut jobs: Vec<Job> = Vec::new();
    for selector in selectors {
        for job in select::job_or_group(ctx, selector)? {
            // A job and the one that resumed it have one worktree.
            let worktree = worktree_of(ctx, &job)?;
            if jobs
                .iter()
                .all(|known| known.record.worktree.as_ref() != Some(worktree))
            {
                jobs.push(job);
            }
        }
    }
    Ok(jobs)
}

fn worktree_of<'a>(ctx: &Context, job: &'a Job) -> Result<&'a Worktree> {
    job.record.worktree.as_ref().ok_or_else(|| {
        Error::new(
            ErrorKind::NotFound,
            format!("{} has no worktree", job.label(ctx)),
        )
        .hint("it worked in the checkout itself; see `git diff`")
    })
}

impl<'a> Contribution<'a> {
    fn read(ctx: &'a Context, job: &'a Job, is_exact: bool) -> Result<Self> {
        let worktree = worktree_of(ctx, job)?.open(ctx)?;
        let work = if is_exact {
            let (tree, conflicts) = (worktree.left.clone(), Vec::new());
            Work { tree, conflicts }
        } else {
            worktree.work()?
        };
        let spared = paths_of(&worktree.user.changes(&worktree.left, &work.tree)?);
        worktree.warn_of_omissions(&spared)?;
        Ok(Self {
            job,
            worktree,
            work,
            spared,
        })
    }

    /// A resumed job brings only what it has done since the last apply. If that is nothing, the
    /// user is applying again to get back changes that they undid, so all of them count.
    fn base(&self) -> Result<String> {
        let last_applied = self.worktree.applied()?;
        Ok(if last_applied == self.work.tree {
            self.worktree.given.clone()
        } else {
            last_applied
        })
    }
}

/// What an apply would bring in. With `is_exact`, that is the files exactly as the job left them.
/// A patch that `is_for_reading` may not suit `git apply`.
pub(crate) fn diff(
    ctx: &Context,
    job: &Job,
    is_exact: bool,
    is_for_reading: bool,
) -> Result<JobDiff> {
    let _activity = ctx.reporter.activity(READING);
    let contribution = Contribution::read(ctx, job, is_exact)?;
    let base = contribution.base()?;
    let Contribution { worktree, work, .. } = contribution;
    Ok(JobDiff {
        id: job.record.id.clone(),
        files: paths_of(&worktree.user.changes(&base, &work.tree)?),
        stat: worktree.user.stat_between(&base, &work.tree)?,
        patch: worktree
            .user
            .patch_between(&base, &work.tree, is_for_reading)?,
    })
}

pub(crate) fn size(ctx: &Context, job: &Job) -> Result<ChangeSize> {
    let _activity = ctx.reporter.activity(READING);
    let ctx = &ctx.clone().silenced();
    let Contribution { worktree, work, .. } = Contribution::read(ctx, job, false)?;
    let stat = worktree.user.stat_between(&worktree.given, &work.tree)?;
    Ok(ChangeSize {
        files: stat.len() as u64,
        added: stat.iter().filter_map(|file| file.added).sum(),
        removed: stat.iter().filter_map(|file| file.removed).sum(),
        applied: !stat.is_empty()
            && (worktree.applied()? == work.tree || worktree.is_on_a_branch(&work.tree)?),
    })
}

/// Whether a job's changes were applied, and the user's files still have them all.
pub(super) fn is_in_files(ctx: &Context, job: &Job) -> Result<bool> {
    let _activity = ctx.reporter.activity(READING);
    let ctx = &ctx.clone().silenced();
    let Some(worktree) = job.record.worktree.as_ref().filter(|it| it.path.is_dir()) else {
        return Ok(false);
    };
    let worktree = worktree.open(ctx)?;
    let applied = worktree.applied()?;
    if applied == worktree.given {
        return Ok(false);
    }
    let now = worktree.user.snapshot(None)?.tree;
    let side = |tree| Side { tree, label: "" };
    let merged = (worktree.user).merge_trees(&worktree.given, side(&now), side(&applied))?;
    Ok(merged.tree == now)
}

/// Whether a job has left work in a worktree. If that cannot be told, `jobs diff` says why.
pub(crate) fn has_changes(ctx: &Context, job: &Job) -> bool {
    let silenced = ctx.clone().silenced();
    let differs = |worktree: &Worktree| -> Result<bool> {
        let _activity = ctx.reporter.activity(READING);
        let worktree = worktree.open(&silenced)?;
        Ok(!worktree
            .user
            .changes(&worktree.given, &worktree.left)?
            .is_empty())
    };
    let worktree = job.record.worktree.as_ref();
    worktree.is_some_and(|worktree| differs(worktree).unwrap_or(true))
}

/// Brings the changes of all `jobs` to the user, or of none.
pub(crate) fn apply(ctx: &Context, jobs: &[Job], options: &ApplyOptions) -> Result<Applied> {
    let _activity = ctx.reporter.activity("Applying the work");
    check_none_is_running(ctx, jobs)?;
    let is_confined = Caller::from_env(ctx)?.is_some();
    if is_confined && (options.branch.is_some() || nesting::max_access(ctx) < Access::Edit) {
        let message = "this would write what the sandbox keeps read-only";
        return Err(
            Error::new(ErrorKind::NotAllowed, message).hint("the user can run `asp jobs apply`")
        );
    }
    let mut contributions = Vec::new();
    for job in jobs {
        if job.require_completed(ctx).is_err() {
            let (id, state) = (job.label(ctx), variant_name(job.record.state));
            ctx.warn(format!("{id} is {state}, so its changes may be unfinished"));
        }
        contributions.push(Contribution::read(ctx, job, options.force)?);
    }
    let Some(first) = contributions.first() else {
        return Err(Error::new(ErrorKind::NotFound, "there is no job to apply"));
    };
    let user = &first.worktree.user;
    if let Some(other) = contributions
        .iter()
        .find(|other| other.worktree.user.top != user.top)
    {
        let ids = (first.job.label(ctx), other.job.label(ctx));
        let message = format!("{} and {} belong to different checkouts", ids.0, ids.1);
        return Err(Error::new(ErrorKind::Usage, message).hint("apply them one by one"));
    }
    let mut applied = Applied {
        id: first.job.record.id.clone(),
        ids: jobs.iter().map(|job| job.record.id.clone()).collect(),
        files: Vec::new(),
        conflicts: Vec::new(),
        spared: contributions
            .iter()
            .flat_map(|each| each.spared.clone())
            .collect(),
        deciding: Vec::new(),
        branch: options.branch.clone(),
        commit: None,
    };
    if !ctx.cwd.starts_with(&user.top) {
        ctx.note(format!("The job belongs to {}", user.top.display()));
    }
    let _lock = worktree::lock_checkout(ctx, &user.top)?;
    match &options.branch {
        Some(name) => {
            let made = branch::create(ctx, user, name, &contributions)?;
            applied.files = paths_of(&made.changes);
            applied.commit = Some(made.commit);
        }
        None => merge_into_files(ctx, user, &contributions, options, &mut applied)?,
    }
    applied.deciding = deciding_among(user, &applied.files);
    if !applied.deciding.is_empty() {
        ctx.warn(format!(
            "these files decide what runs on your machine, so read their changes before you start an agent or an editor here: {}",
            applied.deciding.join(", ")
        ));
    }
    Ok(applied)
}

/// Fails if a job is running in one of these jobs' worktrees, as a job that resumes them does.
fn check_none_is_running(ctx: &Context, jobs: &[Job]) -> Result<()> {
    for Job { record, .. } in select::all(ctx)? {
        if record.is_active()
            && jobs
                .iter()
                .any(|job| job.record.worktree == record.worktree)
        {
            record.require_completed(&select::label(ctx, &record))?;
        }
    }
    Ok(())
}

fn deciding_among(user: &Checkout, files: &[String]) -> Vec<String> {
    let decides = sandbox::tree::deciding_files(&user.top);
    files
        .iter()
        .filter(|file| decides(file.as_ref()))
        .cloned()
        .collect()
}

fn merge_into_files(
    ctx: &Context,
    user: &Checkout,
    contributions: &[Contribution],
    options: &ApplyOptions,
    applied: &mut Applied,
) -> Result<()> {
    if user.undo_unfinished_update()? {
        ctx.warn("an earlier apply was cut off, so what it had done is taken back first");
    }
    let before = user.snapshot(None)?.tree;
    let mut tree = before.clone();
    let mut conflicts = Vec::new();
    let mut originals = Originals::new();
    for contribution in contributions {
        let Contribution {
            job,
            worktree,
            work,
            ..
        } = contribution;
        let ours = Side {
            tree: &tree,
            label: "yours",
        };
        let theirs = Side {
            tree: &work.tree,
            label: job.record.id.as_str(),
        };
        let merged = user.merge_trees(&contribution.base()?, ours, theirs)?;
        let mut own_conflicts = [merged.conflicts, work.conflicts.clone()].concat();
        own_conflicts.sort();
        own_conflicts.dedup();
        if !options.conflicts && !own_conflicts.is_empty() {
            let others = if tree == before {
                "yours"
            } else {
                "yours or an earlier job's"
            };
            let mut error = refusal(
                &format!("the changes of {}", job.label(ctx)),
                others,
                &own_conflicts,
            );
            if !work.conflicts.is_empty() {
                error = error.hint("--force takes the job's files where it undid your changes");
            }
            return Err(error);
        }
        conflicts.extend(own_conflicts);
        originals.extend(worktree.originals()?);
        tree = merged.tree;
    }

    if let Some(file) = conflicts
        .iter()
        .find(|path| has_markers(&user.top.join(path)))
    {
        let message = format!(
            "nothing was applied, because {} still has conflict markers",
            file.display()
        );
        return Err(Error::new(ErrorKind::Conflict, message).hint("resolve them first"));
    }

    let mut update = user
        .prepare_update(&before, &tree, &originals)
        .map_err(|error| {
            error
                .context("nothing was applied")
                .hint("correct that, and apply again")
        })?;
    if !options.conflicts && !update.conflicts.is_empty() {
        return Err(refusal(
            "the changes",
            "what a git filter hides",
            &update.conflicts,
        ));
    }
    let deciding = deciding_among(user, &paths_of(&update.changes));
    if !deciding.is_empty() && Caller::from_env(ctx)?.is_some() {
        let message = format!(
            "from inside a sandbox, these files cannot be changed: {}",
            abridged(deciding)
        );
        return Err(
            Error::new(ErrorKind::NotAllowed, message).hint("the user can run `asp jobs apply`")
        );
    }
    conflicts.extend(update.conflicts.iter().cloned());
    let kept = keep::uncommitted_work(ctx, user, &before, &update.changes)?;
    update.commit()?;
    if let Some(message) = kept {
        ctx.warn(message);
    }

    conflicts.sort();
    conflicts.dedup();
    // A binary file cannot hold both sides, so the job's side is still only in its worktree.
    let unmarked: Vec<&PathBuf> = conflicts
        .iter()
        .filter(|path| !has_markers(&user.top.join(path)))
        .collect();
    if unmarked.is_empty() {
        for Contribution { worktree, work, .. } in contributions {
            worktree.mark_applied(&work.tree)?;
        }
    } else {
        ctx.warn(format!(
            "these conflicts have no markers, so compare them with `asp jobs diff`: {}",
            abridged(shown(unmarked))
        ));
    }
    applied.files = paths_of(&update.changes);
    applied.conflicts = shown(conflicts);
    Ok(())
}

fn refusal(changes: &str, others: &str, conflicts: &[PathBuf]) -> Error {
    let files = abridged(shown(conflicts));
    let message =
        format!("nothing was applied, because {changes} conflict with {others} in {files}");
    Error::new(ErrorKind::Conflict, message)
        .hint("--conflicts applies them with the usual markers, and --branch NAME makes a branch")
}

/// git writes none into what is not a readable file of a size that can be merged.
fn has_markers(file: &Path) -> bool {
    let bytes = files::read_bytes(file, limits::WORK_BYTES).ok().flatten();
    bytes
        .unwrap_or_default()
        .split(|byte| *byte == b'\n')
        .any(|line| line.starts_with(b"<<<<<<<"))
}
