//! Linked worktrees, and merging trees without touching the user's index, branch or stash.

use std::path::{Path, PathBuf};

use super::Checkout;
use super::command::Git;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, os};

pub(crate) enum MergeResult {
    /// The id of the merged tree.
    Clean(String),
    /// The files that both sides changed in the same place.
    Conflicts(Vec<String>),
}

impl Checkout<'_> {
    /// Writes a commit that is on no branch, and returns its id.
    pub fn commit_tree(&self, tree: &str, parent: Option<&str>) -> Result<String> {
        let mut git = self
            .git()
            .anonymous()
            .args(["commit-tree", "--no-gpg-sign", tree]);
        if let Some(parent) = parent {
            git = git.args(["-p", parent]);
        }
        git.args(["-m", "A state of the working tree"]).text()
    }

    /// The id of the tree that a commit or a tree names. `None` if git does not have it.
    pub fn tree_of(&self, name: &str) -> Result<Option<String>> {
        self.git()
            .args(["rev-parse", "--verify", "--quiet", "--end-of-options"])
            .arg(format!("{name}^{{tree}}"))
            .stdout_if_ok()
    }

    /// Checks a commit out at `path`, on no branch and without running the repository's hooks.
    pub fn add_worktree(&self, path: &Path, commit: &str) -> Result<()> {
        self.git()
            .config("core.hooksPath=/dev/null")
            .args(["worktree", "add", "--quiet", "--detach"])
            .arg(path)
            .arg(commit)
            .run()?;
        Ok(())
    }

    /// Merges two trees that both grew from the commit `base`. It writes only git objects.
    pub fn merge_trees(&self, base: &str, ours: &str, theirs: &str) -> Result<MergeResult> {
        let merge = self
            .git()
            .args([
                "merge-tree",
                "--write-tree",
                "--name-only",
                "--no-messages",
                "-z",
            ])
            .arg(self.commit_tree(ours, Some(base))?)
            .arg(self.commit_tree(theirs, Some(base))?);
        match merge.try_run()? {
            Ok(stdout) => {
                let tree = String::from_utf8_lossy(&stdout);
                Ok(MergeResult::Clean(tree.trim_end_matches('\0').to_owned()))
            }
            // On a conflict git fails, and prints a tree and then the files, each ended by NUL.
            Err(report) if report.contains('\0') => {
                let files = report.split('\0').skip(1).filter(|file| !file.is_empty());
                Ok(MergeResult::Conflicts(files.map(str::to_owned).collect()))
            }
            Err(stderr) => {
                let message = format!("git cannot merge: {stderr}");
                Err(Error::new(ErrorKind::ProgramFailed, message)
                    .hint("this needs git 2.38 or newer"))
            }
        }
    }

    /// A patch from one tree to another that `git apply` accepts, binary files included.
    pub fn patch_between(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.git()
            .args(["diff-tree", "-p", "--binary", "--no-renames", from, to])
            .run()
    }

    pub fn files_changed_between(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let paths = self.changed_paths(from, to, &[])?;
        Ok(paths
            .iter()
            .map(|path| path.display().to_string())
            .collect())
    }

    fn changed_paths(&self, from: &str, to: &str, flags: &[&str]) -> Result<Vec<PathBuf>> {
        let git = self.git().args(["diff-tree", "-r", "--name-only", "-z"]);
        Ok(split_paths(&git.args(flags).args([from, to]).run()?))
    }

    /// Changes the working files from the tree `from` to the tree `to`: all of them, or none.
    pub fn update_files(&self, from: &str, to: &str) -> Result<()> {
        if from == to {
            return Ok(());
        }
        // An added path that has a file already is an ignored file of the user's, which must stay.
        let mut added = self.changed_paths(from, to, &["--diff-filter=A"])?;
        added.retain(|path| !self.has_file(path));
        let mut replaced = self.changed_paths(from, to, &["--diff-filter=a"])?;
        replaced.retain(|path| self.has_file(path));

        let apply = self
            .git()
            .uninterrupted()
            .args(["apply", "--whitespace=nowarn"]);
        let Err(error) = apply.input(self.patch_between(from, to)?).run() else {
            return Ok(());
        };
        // git removes every changed file before it writes the first, and does not undo that.
        match self.restore_files(from, &added, &replaced) {
            Ok(()) => Err(error
                .context("nothing was applied")
                .hint("correct that, and apply again")),
            Err(undo_error) => {
                tracing::debug!("cannot undo the failed patch: {undo_error}");
                Err(error.hint(format!(
                    "some files were changed; `git restore --source={from} .` brings yours back"
                )))
            }
        }
    }

    fn has_file(&self, path: &Path) -> bool {
        let metadata = self.top.join(path).symlink_metadata();
        metadata.is_ok_and(|metadata| !metadata.is_dir())
    }

    /// Removes the `added` files and writes the `replaced` ones from `tree`, using a scratch index.
    fn restore_files(&self, tree: &str, added: &[PathBuf], replaced: &[PathBuf]) -> Result<()> {
        for path in added {
            if self.has_file(path) {
                files::remove(&self.top.join(path))?;
            }
        }
        let mut paths = Vec::new();
        for path in replaced {
            paths.extend(os::bytes::of_name(path));
            paths.push(0);
        }
        let scratch = tempfile::tempdir()?;
        let git = self
            .git()
            .uninterrupted()
            .env("GIT_INDEX_FILE", scratch.path().join("index"));
        git.clone()
            .args(["read-tree", "--no-sparse-checkout", tree])
            .run()?;
        git.clone()
            .args(["update-index", "-q", "--refresh"])
            .run()?;
        git.args(["checkout-index", "--force", "-z", "--stdin"])
            .input(paths)
            .run()?;
        Ok(())
    }
}

/// Makes a repository forget a worktree whose folder has been deleted.
pub(crate) fn forget_worktree(ctx: &Context, repository: &Path, worktree: &Path) -> Result<()> {
    let git = Git::new(ctx, repository).args(["worktree", "remove", "--force"]);
    // The repository may have moved or gone since, and git prunes stale worktrees by itself.
    if let Err(stderr) = git.arg(worktree).try_run()? {
        tracing::debug!("git still lists {}: {stderr}", worktree.display());
    }
    Ok(())
}

/// Splits what git prints under `-z`.
pub(super) fn split_paths(output: &[u8]) -> Vec<PathBuf> {
    output
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| os::bytes::to_name(name).into())
        .collect()
}
