//! A git worktree for one job. The user's index, branch and stash are only ever read.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::id::JobId;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::wording::abridged;
use crate::base::{digest, files, limits};
use crate::model::id::CommitId;
use crate::store::git::{self, Checkout, MergeResult};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Worktree {
    path: PathBuf,
    /// The user's checkout.
    repository: PathBuf,
    /// A commit of the user's files as they were when the job began, uncommitted edits included.
    base: CommitId,
}

/// git does not expect two of its worktree commands at once in one repository.
fn lock_repository(ctx: &Context, repository: &Path) -> Result<FileLock> {
    let folder = ctx.lock_folder(&format!("worktrees-{}", digest::name_of(repository)))?;
    FileLock::acquire(&folder, Sharing::Exclusive)
}

impl Worktree {
    /// Copies the checkout around `cwd`. Also returns the folder in the copy that stands for `cwd`.
    pub(super) fn create(ctx: &Context, cwd: &Path, id: &JobId) -> Result<(Self, PathBuf)> {
        let checkout = Checkout::around(ctx, cwd).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                error.hint("--worktree needs one: run `git init`, or leave the flag out")
            }
            _ => error,
        })?;
        let tree = checkout.snapshot(None)?.tree;
        let base = checkout.commit_tree(&tree, checkout.head()?.as_deref())?;

        let _lock = lock_repository(ctx, &checkout.top)?;
        let area = ctx.home.area(Area::Worktrees);
        files::create_private_dir(&area)?;
        let path = area.join(id.as_str());
        checkout.add_worktree(&path, &base)?;

        let cwd = fs_err::canonicalize(cwd)?;
        let relative_cwd = cwd.strip_prefix(&checkout.top).unwrap_or(Path::new(""));
        let new_cwd = files::normalized(&path.join(relative_cwd));
        // git has not copied the folder if it is empty or ignored.
        fs_err::create_dir_all(&new_cwd)?;
        let worktree = Self {
            path,
            repository: checkout.top,
            base: base.parse()?,
        };
        Ok((worktree, new_cwd))
    }

    /// The job's changes as a patch, and the files in that patch.
    pub(super) fn diff(&self, ctx: &Context) -> Result<(Vec<u8>, Vec<String>)> {
        let checkout = self.open(ctx)?;
        let tree = self.current_tree(ctx, &checkout)?;
        let patch = checkout.patch_between(self.base.as_str(), &tree)?;
        let files = checkout.files_changed_between(self.base.as_str(), &tree)?;
        Ok((patch, files))
    }

    /// Merges the job's changes into the user's files, all or none. Returns the files that changed.
    pub(super) fn apply(&self, ctx: &Context) -> Result<Vec<String>> {
        let job_checkout = self.open(ctx)?;
        let user_checkout = Checkout::around(ctx, &self.repository)?;
        let _lock = lock_repository(ctx, &self.repository)?;
        let job_tree = self.current_tree(ctx, &job_checkout)?;
        let user_tree = user_checkout.snapshot(None)?.tree;
        let applied_tree = self.applied_tree(&job_checkout)?;

        // A resumed job brings only what it has done since the last apply. If that is nothing, the
        // user is applying again to get back changes that they undid, so all of them are merged.
        let base = if job_tree == applied_tree {
            self.base.to_string()
        } else {
            user_checkout.commit_tree(&applied_tree, None)?
        };
        let merged_tree = match user_checkout.merge_trees(&base, &user_tree, &job_tree)? {
            MergeResult::Clean(tree) => tree,
            MergeResult::Conflicts(files) => return Err(self.conflict_error(&files)),
        };
        user_checkout.update_files(&user_tree, &merged_tree)?;
        files::replace(&self.applied_tree_file(), job_tree)?;
        user_checkout.files_changed_between(&user_tree, &merged_tree)
    }

    fn conflict_error(&self, files: &[String]) -> Error {
        let message = format!(
            "nothing was applied, because the job's changes conflict with yours in {}",
            abridged(files)
        );
        Error::new(ErrorKind::Conflict, message).hint(format!(
            "merge by hand: `asp jobs diff` shows them, and the job's files are in {}",
            self.path.display()
        ))
    }

    /// What cannot be read or applied counts as work too, so that it is never deleted unseen.
    pub(super) fn has_unapplied_work(&self, ctx: &Context) -> bool {
        if !self.path.exists() {
            return false;
        }
        self.differs_from_applied(ctx).unwrap_or_else(|error| {
            ctx.warn(format!("cannot read {}: {error}", self.path.display()));
            true
        })
    }

    fn differs_from_applied(&self, ctx: &Context) -> Result<bool> {
        let checkout = self.open(ctx)?;
        let state = checkout.snapshot(None)?;
        Ok(!state.repositories.is_empty() || state.tree != self.applied_tree(&checkout)?)
    }

    pub(super) fn remove(&self, ctx: &Context) -> Result<()> {
        let _lock = lock_repository(ctx, &self.repository)?;
        files::remove(&self.path)?;
        git::forget_worktree(ctx, &self.repository, &self.path)?;
        files::remove(&self.applied_tree_file())
    }

    fn open<'a>(&self, ctx: &'a Context) -> Result<Checkout<'a>> {
        if !self.path.join(".git").exists() {
            let message = format!("the worktree {} is gone", self.path.display());
            return Err(Error::new(ErrorKind::NotFound, message).hint("run the job again"));
        }
        Checkout::around(ctx, &self.path)
    }

    /// The worktree's files as a tree. What a tree cannot hold is named in a warning.
    fn current_tree(&self, ctx: &Context, checkout: &Checkout) -> Result<String> {
        let state = checkout.snapshot(None)?;
        self.warn_left_out(ctx, "repositories", &state.repositories);
        self.warn_left_out(ctx, "ignored files", &checkout.ignored()?);
        Ok(state.tree)
    }

    fn warn_left_out(&self, ctx: &Context, what: &str, paths: &[String]) {
        if !paths.is_empty() {
            let dir = self.path.display();
            ctx.warn(format!(
                "these {what} are left out, and stay in {dir}: {}",
                abridged(paths)
            ));
        }
    }

    fn applied_tree_file(&self) -> PathBuf {
        self.path.with_extension("applied")
    }

    /// The tree that was last applied, or else the one that the job started from.
    fn applied_tree(&self, checkout: &Checkout) -> Result<String> {
        // Nothing refers to the applied tree, so `git gc` may have deleted it.
        if let Some(name) = files::read_text(&self.applied_tree_file(), limits::CONFIG_BYTES)?
            && let Some(tree) = checkout.tree_of(&name)?
        {
            return Ok(tree);
        }
        checkout.tree_of(self.base.as_str())?.ok_or_else(|| {
            let message = format!("the commit {} that the job started from is gone", self.base);
            Error::new(ErrorKind::Damaged, message)
                .hint(format!("the job's files are in {}", self.path.display()))
        })
    }
}
