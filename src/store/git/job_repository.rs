//! The repository that a job's worktree belongs to.
//!
//! A worktree of the user's own repository would share their stash, branches and configuration with
//! the agent. This one borrows their objects and reads their settings, and has its own of the rest.
//! An agent may write to it, so asp reads the job's files through the user's repository instead.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::Checkout;
use super::command::Git;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;

/// The name of the pack that holds what no commit of the user's has, as `pack-objects` takes it.
const START_PACK: &str = "objects/pack/start";

/// Commits by the full names of their branches.
pub(crate) type Branches = BTreeMap<String, String>;

pub(crate) struct JobRepository<'a> {
    ctx: &'a Context,
    dir: PathBuf,
    worktree: &'a Path,
}

impl<'a> JobRepository<'a> {
    pub fn of(ctx: &'a Context, worktree: &'a Path) -> Self {
        let dir = worktree.with_extension("git");
        Self { ctx, dir, worktree }
    }

    /// The index as it was after the checkout. Its dates spare reading the files that are unchanged.
    fn first_index(&self) -> PathBuf {
        self.worktree.with_extension("index")
    }

    fn git_in(&self, dir: &Path) -> Git<'a> {
        Git::new(self.ctx, dir)
            .config("core.hooksPath=/dev/null")
            .config("core.fsmonitor=false")
            .env("GIT_NO_LAZY_FETCH", "1")
    }

    fn git(&self) -> Git<'a> {
        self.git_in(&self.dir).env("GIT_DIR", &self.dir)
    }

    /// Makes the repository, and checks the user's commit `start` out in its worktree, on no branch.
    /// `head` is the parent of that commit.
    pub fn create(&self, user: &Checkout, start: &str, head: Option<&str>) -> Result<()> {
        let format = user
            .git()
            .args(["rev-parse", "--show-object-format"])
            .text()?;
        self.git_in(&user.top)
            .plain_format()
            .args(["init", "--quiet", "--bare", "--template="])
            .arg(format!("--object-format={format}"))
            .arg(&self.dir)
            .run()?;
        let refs = user
            .git()
            .args(["for-each-ref", "--format=%(objectname) %(refname)"])
            .args(["refs/heads", "refs/tags", "refs/remotes"]);
        fs_err::write(self.dir.join("packed-refs"), refs.run()?)?;
        self.attach_to(user)?;

        // Nothing in the user's repository refers to `start`, so `git gc` there may delete it.
        let pack = user
            .git()
            .args(["pack-objects", "--quiet", "--revs", "--compression=1"])
            .arg(self.dir.join(START_PACK))
            .input(revisions(start, head))
            .text()?;
        // A `git gc` of the agent's would drop the pack, as long as the user still has its objects.
        fs_err::write(self.dir.join(format!("{START_PACK}-{pack}.keep")), "")?;

        self.git()
            .args(["worktree", "add", "--quiet", "--detach", "--no-checkout"])
            .arg(self.worktree)
            .arg(start)
            .run()?;
        // The user's repository does the checkout, with its filters and its sparse patterns.
        self.files(user)?
            .git_with_index(&self.first_index())
            .args([
                "read-tree",
                "--reset",
                "-u",
                "--no-recurse-submodules",
                start,
            ])
            .run()?;
        let own_index = self
            .git_in(self.worktree)
            .args(["rev-parse", "--git-path", "index"]);
        super::checkout::copy_index(&self.first_index(), &self.worktree.join(own_index.text()?))
    }

    /// Points it at the user's objects, hooks and settings, which may have moved.
    pub fn attach_to(&self, user: &Checkout) -> Result<()> {
        let common = user.git().args(["rev-parse", "--git-common-dir"]).text()?;
        let common = files::normalized(&user.top.join(common));
        let alternates = format!("{}\n", common.join("objects").display());
        files::replace(&self.dir.join("objects/info/alternates"), alternates)?;
        for name in ["hooks", "lfs"] {
            if common.join(name).exists() {
                files::relink(&self.dir.join(name), &common.join(name))?;
            }
        }
        for name in ["info/exclude", "info/attributes", "shallow"] {
            if let Some(bytes) = files::optional(fs_err::read(common.join(name)))? {
                files::replace(&self.dir.join(name), bytes)?;
            }
        }
        // Beside the repository's own file, these are the ones that an `includeIf` picks for it.
        let known = config_files(self.git(), &self.dir)?;
        for file in config_files(user.git(), &user.top)?.difference(&known) {
            self.git()
                .args(["config", "--add", "include.path"])
                .arg(file)
                .run()?;
        }
        Ok(())
    }

    /// The worktree's files, as the user's repository sees them.
    pub fn files<'u>(&self, user: &Checkout<'u>) -> Result<Checkout<'u>> {
        user.with_files_at(self.worktree, self.first_index())
    }

    /// Gives the user's repository the commit `start` again, if it has lost any part of it.
    pub fn restore_start(&self, user: &Checkout, start: &str, head: Option<&str>) -> Result<()> {
        let check = user
            .git()
            .args(["rev-list", "--objects", "--quiet", "--stdin"]);
        if check.input(revisions(start, head)).try_run()?.is_ok() {
            return Ok(());
        }
        let pack = self
            .git()
            .args(["pack-objects", "--quiet", "--revs", "--stdout"]);
        let pack = pack.input(revisions(start, head)).run()?;
        user.git()
            .args(["unpack-objects", "-q"])
            .input(pack)
            .run()?;
        Ok(())
    }

    /// The newest commit that the worktree's `HEAD` shares with `commit`.
    pub fn shared_history(&self, commit: &str) -> Result<Option<String>> {
        let git = self
            .git_in(self.worktree)
            .args(["merge-base", "HEAD", commit]);
        // `HEAD` may be on a branch that has no commit yet.
        let found = git.try_run()?.ok();
        Ok(found.map(|id| String::from_utf8_lossy(&id).trim().to_owned()))
    }

    pub fn branches(&self) -> Result<Branches> {
        let listed = self
            .git()
            .args([
                "for-each-ref",
                "--format=%(refname) %(objectname)",
                "refs/heads",
            ])
            .text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs
            .map(|(name, id)| (name.to_owned(), id.to_owned()))
            .collect())
    }

    /// Copies branches to the user's repository. None of theirs loses a commit by it.
    pub fn hand_over(&self, user: &Checkout, branches: &[&String]) -> Result<()> {
        user.git()
            .config("protocol.file.allow=always")
            .args([
                "fetch",
                "--no-tags",
                "--no-write-fetch-head",
                "--no-auto-gc",
            ])
            .args(["--no-recurse-submodules", "--no-prune"])
            .arg(&self.dir)
            .args(branches.iter().map(|name| format!("{name}:{name}")))
            .run()?;
        Ok(())
    }

    /// A commit that the agent made and then left, and that none of `known` leads to: in its stash,
    /// on a branch, or on no branch at all.
    pub fn stray_commit(&self, known: &[String]) -> Result<Option<String>> {
        let git = self.git_in(self.worktree);
        let moves = git
            .clone()
            .args(["reflog", "--format=%gs"])
            .try_run()?
            .unwrap_or_default();
        let mut revisions = String::from("refs/stash\n^HEAD\n");
        for line in String::from_utf8_lossy(&moves).lines() {
            let left = line
                .strip_prefix("checkout: moving from ")
                .and_then(|rest| rest.split(' ').next());
            if let Some(commit) =
                left.filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()))
            {
                revisions += &format!("{commit}\n");
            }
        }
        for commit in known {
            revisions += &format!("^{commit}\n");
        }
        let stray = git
            .args([
                "rev-list",
                "--max-count=1",
                "--abbrev-commit",
                "--ignore-missing",
            ])
            .args(["--branches", "--stdin"])
            .input(revisions)
            .text()?;
        Ok((!stray.is_empty()).then_some(stray))
    }
}

/// Input for git that selects what `start` has beyond its parent.
fn revisions(start: &str, parent: Option<&str>) -> String {
    match parent {
        Some(parent) => format!("{start}\n^{parent}\n"),
        None => format!("{start}\n"),
    }
}

/// The files that a git command takes its settings from, in order. It runs in `dir`.
fn config_files(git: Git, dir: &Path) -> Result<IndexSet<PathBuf>> {
    let listed = git
        .args(["config", "--list", "--show-origin", "--name-only", "-z"])
        .text()?;
    let origins = listed
        .split('\0')
        .filter_map(|field| field.strip_prefix("file:"));
    Ok(origins.map(|file| dir.join(file)).collect())
}

/// Makes the user's repository forget a worktree of its own, as release 0.7 made them.
pub(crate) fn forget_worktree(ctx: &Context, repository: &Path, worktree: &Path) -> Result<()> {
    // The second `--force` is for one that a killed git has left locked.
    let git = Git::new(ctx, repository).args(["worktree", "remove", "--force", "--force"]);
    // The repository may have moved or gone since, and git prunes stale worktrees by itself.
    if let Err(stderr) = git.arg(worktree).try_run()? {
        tracing::debug!("git still lists {}: {stderr}", worktree.display());
    }
    Ok(())
}
