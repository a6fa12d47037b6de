//! A new repository with one commit, for a folder that is thrown away later.

use std::path::Path;

use super::Checkout;
use super::command::Git;
use crate::base::context::Context;
use crate::base::error::Result;

/// Commits all files of `dir`, ignored or not, to a repository in `git_dir`, and returns the id of their tree.
pub(crate) fn commit_afresh(ctx: &Context, dir: &Path, git_dir: &Path) -> Result<String> {
    let init = ["init", "--quiet", "--template=", "--initial-branch=main"];
    let git = Git::new(ctx, dir).plain_format().args(init);
    git.arg("--separate-git-dir").arg(git_dir).run()?;
    let checkout = Checkout::around(ctx, dir)?;
    // Each run copies the repository, and a pack is quicker to write and to copy than many
    // objects. git writes a file that it takes for large straight into one.
    let packing = || checkout.git().config("core.compression=1");
    packing()
        .config("core.bigFileThreshold=0")
        .config("core.safecrlf=false")
        .args(["add", "--all", "--force"])
        .run()?;
    let tree = checkout.snapshot(None)?.tree;
    let commit = checkout.commit_tree(&tree, None)?;
    checkout.git().args(["reset", "--quiet", &commit]).run()?;
    packing().args(["repack", "-dq", "--window=0"]).run()?;
    Ok(tree)
}

impl Checkout<'_> {
    /// What `git init` needs for a repository that can exchange objects with this one.
    pub(super) fn object_format_flag(&self) -> Result<String> {
        let git = self.git().args(["rev-parse", "--show-object-format"]);
        Ok(format!("--object-format={}", git.text()?))
    }

    /// Lets git list the files of `dir`, which has no repository.
    pub fn lent_to(&self, dir: &Path) -> Result<Self> {
        self.with_files_at(dir, self.git_path("index")?)
    }
}
