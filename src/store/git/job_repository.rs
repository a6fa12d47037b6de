//! The repository that a job's worktree belongs to.
//!
//! A worktree of the user's own repository would share their stash, branches and configuration with
//! the agent. This one borrows their objects and reads their settings, and has its own of the rest.
//! An agent may write to it, so asp reads the job's files through the user's repository instead.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::Checkout;
use super::command::Git;
use super::trees::split_paths;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, limits, os};

/// Commits by the full names of their branches.
pub(crate) type Branches = BTreeMap<String, String>;

pub(crate) struct JobRepository<'a> {
    ctx: &'a Context,
    pub(super) dir: PathBuf,
    pub(super) worktree: &'a Path,
}

impl<'a> JobRepository<'a> {
    pub fn for_worktree(ctx: &'a Context, worktree: &'a Path) -> Self {
        let dir = worktree.with_extension("git");
        Self { ctx, dir, worktree }
    }

    /// The index as it was after the checkout. Its dates spare reading the files that are unchanged.
    fn first_index(&self) -> PathBuf {
        self.worktree.with_extension("index")
    }

    pub(super) fn git_in(&self, dir: &Path) -> Git<'a> {
        Git::new(self.ctx, dir)
            .config("core.hooksPath=/dev/null")
            .config("core.fsmonitor=false")
            .env("GIT_NO_LAZY_FETCH", "1")
    }

    pub(super) fn git(&self) -> Git<'a> {
        self.git_in(&self.dir).env("GIT_DIR", &self.dir)
    }

    /// Makes the repository, and checks the user's commit `start` out in its worktree, on no branch.
    /// `head` is the parent of that commit.
    pub fn create(&self, user: &Checkout, start: &str, head: Option<&str>) -> Result<()> {
        self.git_in(&user.top)
            .plain_format()
            .args(["init", "--quiet", "--bare", "--template="])
            .arg(user.object_format_flag()?)
            .arg(&self.dir)
            .run()?;
        self.copy_refs(user)?;
        self.attach_to(user)?;
        if let Some(head) = head {
            self.hold_history(user, head)?;
        }
        self.keep(user, start, head)?;

        // Without the lock, git would forget the worktree once `ASP_HOME` has moved.
        self.git()
            .args([
                "worktree",
                "add",
                "--quiet",
                "--detach",
                "--no-checkout",
                "--lock",
            ])
            .arg(self.worktree)
            .arg(start)
            .run()?;
        self.mend_links()?;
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
        super::checkout::copy_index(&self.first_index(), &self.private_dir().join("index"))?;
        self.configure_worktree(user)
    }

    fn copy_refs(&self, user: &Checkout) -> Result<()> {
        let listed = user
            .git()
            .args([
                "for-each-ref",
                "--format=%(symref) %(objectname) %(refname)",
            ])
            .args([
                "refs/heads",
                "refs/tags",
                "refs/remotes",
                "refs/notes",
                "refs/replace",
            ])
            .run()?;
        let mut packed = Vec::new();
        for line in listed.split(|byte| *byte == b'\n') {
            match Vec::from_iter(line.split(|byte| *byte == b' '))[..] {
                [b"", id, name] => packed.extend([id, b" ", name, b"\n"].concat()),
                [target, _, name] => {
                    let file = self.dir.join(os::bytes::to_name(name));
                    files::save(&file, [b"ref: ", target, b"\n"].concat())?;
                }
                _ => {}
            }
        }
        files::save(&self.dir.join("packed-refs"), packed)
    }

    /// Where git keeps what belongs to the worktree alone.
    pub(super) fn private_dir(&self) -> PathBuf {
        let name = self.worktree.file_name().unwrap_or_default();
        self.dir.join("worktrees").join(name)
    }

    /// Makes the worktree and the repository name each other, wherever they are by now.
    pub fn mend_links(&self) -> Result<()> {
        let (link, private) = (self.worktree.join(".git"), self.private_dir());
        // The agent may have removed the link, or made a repository of its own in that place.
        if !link.is_file() || !private.is_dir() {
            return Ok(());
        }
        let way = files::relative_path(&private, self.worktree);
        let text = files::read_text(&link, limits::CONFIG_BYTES)?.unwrap_or_default();
        let inner = way.strip_prefix("..").unwrap_or(&way);
        if text.is_empty() || Path::new(text.trim_end()).ends_with(inner) {
            files::save(&link, format!("gitdir: {}\n", way.display()))?;
            let back = files::resolved(&link);
            files::save(&private.join("gitdir"), format!("{}\n", back.display()))?;
        }
        Ok(())
    }

    /// The files that are missing only because the worktree's sparse checkout leaves them out.
    pub fn left_out(&self) -> Result<HashSet<PathBuf>> {
        let listing = self.git_in(self.worktree).args(["ls-files", "-z", "-t"]);
        // The agent may have deleted its repository, and then nothing is left out.
        let lines = split_paths(&listing.try_run()?.unwrap_or_default());
        let paths = lines
            .iter()
            .filter_map(|line| os::bytes::from_name(line).strip_prefix(b"S "));
        Ok(paths.map(|path| os::bytes::to_name(path).into()).collect())
    }

    /// The worktree's files, as the user's repository sees them.
    pub fn files<'u>(&self, user: &Checkout<'u>) -> Result<Checkout<'u>> {
        user.with_files_at(self.worktree, self.first_index())
    }

    /// Makes the first index anew from the commit `start`, if it is missing or damaged.
    /// Without one, the tracked files that git ignores would count as deleted.
    pub fn mend_index(&self, user: &Checkout, start: &str) -> Result<()> {
        let (files, index) = (self.files(user)?, self.first_index());
        // git reads an index that is cut off without complaint, so its entries are compared.
        let compare = ["diff-index", "--cached", "--quiet", start, "--"];
        let probe = files.git_with_index(&index).args(compare);
        if index.exists() && probe.try_run()?.is_ok() {
            return Ok(());
        }
        let fresh = index.with_file_name(files::staging_name());
        files
            .git_with_index(&fresh)
            .args(["read-tree", start])
            .run()?;
        Ok(fs_err::rename(fresh, index)?)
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

/// Tells the user's repository where a worktree of its own is now, before git forgets it.
pub(crate) fn repair_worktree(worktree: &Checkout) -> Result<()> {
    worktree.git().args(["worktree", "repair"]).run()?;
    Ok(())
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
