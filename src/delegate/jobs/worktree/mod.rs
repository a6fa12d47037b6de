//! A git worktree for one job. The user's files, index and stash are only read here; `apply` changes them.
//!
//! In `worktrees-v1`, the worktree `ID` has its repository in `ID.git`, its [`Notes`] in `ID.json`,
//! and the tree that was last applied in `ID.applied`. Release 0.7 made worktrees of the user's own
//! repository, which have no notes.

mod leftovers;
mod set_up;
mod work;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::id::JobId;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::wording::abridged;
use crate::base::{digest, files, limits, syntax, trash};
use crate::model::id::CommitId;
use crate::model::text::FormatVersion;
use crate::ops::pipeline::prepare::Prepared;
use crate::store::git::{self, Branches, Checkout, JobRepository};
pub(super) use leftovers::remove_unused;
pub(super) use work::{OpenWorktree, Work};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub path: PathBuf,
    /// The user's checkout, where it was when the job began.
    pub(super) repository: PathBuf,
    /// A commit of the user's files as they were when the job began, uncommitted edits included.
    base: CommitId,
}

/// What tells an agent's work from what it was given.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notes {
    format: FormatVersion<1>,
    /// The commit that the user had checked out.
    head: Option<String>,
    branches: Branches,
    /// The command that has yet to prepare the worktree.
    set_up: Option<set_up::SetUp>,
    /// Whether an agent may have worked here.
    is_used: bool,
    /// The files after the set-up command, as a tree.
    given: Option<String>,
    /// A fingerprint of each ignored file and folder that was there before the agent.
    ignored: BTreeMap<String, String>,
}

impl Notes {
    fn file(worktree: &Path) -> PathBuf {
        worktree.with_extension("json")
    }

    fn read(worktree: &Path) -> Result<Option<Self>> {
        let file = Self::file(worktree);
        let Some(text) = files::read_text(&file, limits::RECORD_BYTES)? else {
            return Ok(None);
        };
        syntax::json(&file, &text).map(Some).map_err(|error| {
            if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
                // The notes are whole, and may be those of a newer release.
                return error;
            }
            error.without_hints().hint(
                "delete the file; what the worktree's set-up changed then counts as the job's work",
            )
        })
    }

    fn write(&self, worktree: &Path) -> Result<()> {
        files::save(&Self::file(worktree), serde_json::to_vec(self)?)
    }
}

/// Keeps two commands from changing one checkout at once.
pub(super) fn lock_checkout(ctx: &Context, top: &Path) -> Result<FileLock> {
    let folder = ctx.lock_folder(&format!("worktrees-{}", digest::name_of(top)))?;
    FileLock::acquire(&folder, Sharing::Exclusive)
}

/// Puts a worktree and the files beside it in the trash. The notes go last, so a kill leaves it recognisable.
fn remove_files(ctx: &Context, worktree: &Path) -> Result<()> {
    if let Err(error) = JobRepository::for_worktree(ctx, worktree).release_history() {
        ctx.warn(format!("the job's ref stays in `refs/asp/jobs`: {error}"));
    }
    trash::put(ctx, worktree)?;
    for extension in ["git", "index", "index.lock", "applied", "branched", "json"] {
        trash::put(ctx, &worktree.with_extension(extension))?;
    }
    Ok(())
}

impl Worktree {
    /// Copies the checkout that a run would work in, and moves the run to the copy.
    pub(super) fn create(ctx: &Context, run: &mut Prepared, id: &JobId) -> Result<Self> {
        let _activity = ctx.reporter.activity("Making a worktree");
        let user = Checkout::around(ctx, &run.cwd).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                error.hint("--worktree needs one: run `git init`, or leave the flag out")
            }
            _ => error,
        })?;
        let area = ctx.home.area(Area::Worktrees);
        files::create_private_dir(&area)?;
        let head = user.head()?;
        let base = {
            // An apply that is under way would be copied half done.
            let _lock = lock_checkout(ctx, &user.top)?;
            user.commit_tree(&user.snapshot(None)?.tree, head.as_deref())?
        };
        let worktree = Self {
            path: area.join(id.as_str()),
            repository: user.top.clone(),
            base: base.parse()?,
        };
        if let Err(error) = worktree.fill(ctx, &user, run, head) {
            remove_files(ctx, &worktree.path)?;
            trash::empty_or_warn(ctx);
            return Err(error);
        }
        Ok(worktree)
    }

    fn fill(
        &self,
        ctx: &Context,
        user: &Checkout,
        run: &mut Prepared,
        head: Option<String>,
    ) -> Result<()> {
        let mut notes = Notes {
            head,
            ..Notes::default()
        };
        notes.write(&self.path)?;
        let repository = JobRepository::for_worktree(ctx, &self.path);
        repository.create(user, self.base.as_str(), notes.head.as_deref())?;
        notes.branches = repository.branches()?;
        if let Some(setting) = &run.target.worktree {
            let project = self.inner_path(&run.project)?;
            notes.set_up = set_up::begin(ctx, user, &self.path, &project, setting)?;
        }
        run.cwd = files::normalized(&self.path.join(self.inner_path(&run.cwd)?));
        // git has not copied the folder if it is empty or ignored.
        fs_err::create_dir_all(&run.cwd)?;
        notes.write(&self.path)
    }

    /// The way to a folder from the top of the user's checkout.
    fn inner_path(&self, dir: &Path) -> Result<PathBuf> {
        let dir = fs_err::canonicalize(dir)?;
        Ok(dir
            .strip_prefix(&self.repository)
            .unwrap_or(Path::new(""))
            .to_owned())
    }

    /// The user's checkout. If it is no longer where it was, the current one stands in, provided
    /// that it has the history that the job started from.
    pub(super) fn users_checkout<'a>(&self, ctx: &'a Context) -> Result<Checkout<'a>> {
        let notes = Notes::read(&self.path)?;
        if self.repository.join(".git").exists() {
            return Checkout::around(ctx, &self.repository);
        }
        let known_commit = match &notes {
            Some(notes) => notes.head.as_deref().unwrap_or(self.base.as_str()),
            None => self.base.as_str(),
        };
        let here = ctx.project.as_ref().unwrap_or(&ctx.cwd);
        if files::checkout_root(here).is_some() {
            let checkout = Checkout::around(ctx, here)?;
            if checkout.commit(known_commit)?.is_some() {
                if notes.is_some() {
                    JobRepository::for_worktree(ctx, &self.path).attach_to(&checkout)?;
                }
                return Ok(checkout);
            }
        }
        let message = format!("the job's checkout {} is gone", self.repository.display());
        Err(Error::new(ErrorKind::NotFound, message)
            .hint("if you have moved it, run the command in its new place")
            .hint(format!("the job's files are in {}", self.path.display())))
    }

    /// Mends what a move of `ASP_HOME`, or a `git gc` of the user's, has broken since its last use.
    /// The work can be read without that, so a failure stops nothing.
    fn mend(&self, ctx: &Context) {
        let repository = JobRepository::for_worktree(ctx, &self.path);
        let mended = if Notes::file(&self.path).exists() {
            repository
                .mend_links()
                .and_then(|()| repository.drop_dead_refs())
        } else {
            Checkout::around(ctx, &self.path).and_then(|files| git::repair_worktree(&files))
        };
        if let Err(error) = mended {
            ctx.warn(format!(
                "git may not work in {}: {error}",
                self.path.display()
            ));
        }
    }

    /// Gives the user's repository the branches that the agent has made. A failure costs nothing,
    /// since they stay in the job's repository too.
    pub(super) fn hand_over_branches(&self, ctx: &Context) {
        let hand_over =
            || {
                let Some(notes) = Notes::read(&self.path)? else {
                    return Ok(());
                };
                self.mend(ctx);
                let repository = JobRepository::for_worktree(ctx, &self.path);
                let branches = repository.branches()?;
                let (moved, new): (Vec<_>, Vec<_>) = branches
                    .keys()
                    .filter(|name| notes.branches.get(*name) != branches.get(*name))
                    .partition(|name| notes.branches.contains_key(*name));
                if !moved.is_empty() {
                    ctx.warn(format!(
                    "the job moved its copies of these branches, and yours stay as they are: {}",
                    abridged(moved.iter().map(|name| name.trim_start_matches("refs/heads/")))
                ));
                }
                if new.is_empty() {
                    return Ok(());
                }
                repository.hand_over(&self.users_checkout(ctx)?, &new)
            };
        if let Err(error) = hand_over() {
            let dir = self.path.display();
            ctx.warn(format!(
                "some of the job's branches are only in {dir}: {error}"
            ));
        }
    }

    pub(super) fn remove(&self, ctx: &Context) -> Result<()> {
        let is_the_users = !Notes::file(&self.path).exists();
        // If the project has moved, this leads the way to the job's ref.
        if let Err(error) = self.users_checkout(ctx) {
            tracing::debug!("{error}");
        }
        remove_files(ctx, &self.path)?;
        if is_the_users {
            let _lock = lock_checkout(ctx, &self.repository)?;
            git::forget_worktree(ctx, &self.repository, &self.path)?;
        }
        Ok(())
    }
}
