//! A checkout that asp fetches into, commits in and pushes from, as it does with a registry.

use std::path::{Path, PathBuf};

use super::command::Git;
use super::remote::{mentions, unreachable};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, shell};
use crate::model::id::CommitId;
use crate::model::url::GitUrl;

pub(crate) struct LocalRepo<'a> {
    ctx: &'a Context,
    dir: PathBuf,
}

/// The paths that differ from the last commit. One path may be both staged and modified.
#[derive(Debug, Default)]
pub(crate) struct UncommittedPaths {
    pub staged: Vec<String>,
    pub modified: Vec<String>,
    pub untracked: Vec<String>,
}

impl UncommittedPaths {
    pub fn is_empty(&self) -> bool {
        self.staged.is_empty() && self.modified.is_empty() && self.untracked.is_empty()
    }
}

/// Whose name goes into a commit or a tag.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Committer {
    User,
    /// asp itself, for a user who has not told git their name.
    Asp,
}

/// Points the ref `name` at `new`, provided that it is at `old` now. `None` means that it is new.
pub(crate) struct RefUpdate<'a> {
    pub name: &'a str,
    pub old: Option<&'a CommitId>,
    pub new: &'a CommitId,
}

impl<'a> LocalRepo<'a> {
    pub fn at(ctx: &'a Context, dir: &Path) -> Self {
        Self {
            ctx,
            dir: dir.to_owned(),
        }
    }

    /// Clones `url` into the empty folder `dir`.
    pub fn clone_from(ctx: &'a Context, url: &GitUrl, dir: &Path) -> Result<Self> {
        let clone = |git: Git| {
            git.args(["clone", "--quiet", "--", url.as_str(), "."])
                .run_networked(&format!("Cloning {url}"), Some(url))?
                .map_err(|stderr| unreachable(url, &stderr))
        };
        let (git, repo) = (Git::new(ctx, dir).plain_format(), Self::at(ctx, dir));
        clone(git.clone())?;
        if !repo.has_head()? && repo.has_missed_sha256(url)? {
            files::remove(&dir.join(".git"))?;
            clone(git.env("GIT_DEFAULT_HASH", "sha256"))?;
        }
        Ok(repo)
    }

    /// Before 2.41, git does not give a clone the format of an empty remote. It names that format
    /// only when it is asked for an object, and any id will do.
    fn has_missed_sha256(&self, url: &GitUrl) -> Result<bool> {
        let output = (self.git().config("protocol.version=2"))
            .args(["fetch", "--quiet", "--dry-run", "origin", &"1".repeat(40)])
            .run_networked(&format!("Asking {url}"), Some(url))?;
        Ok(output.is_err_and(|stderr| stderr.contains("server sha256")))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn git(&self) -> Git<'a> {
        // A file monitor is a daemon, which would inherit asp's locks and outlive it.
        Git::new(self.ctx, &self.dir).config("core.fsmonitor=false")
    }

    fn git_as(&self, committer: Committer) -> Git<'a> {
        match committer {
            Committer::User => self.git(),
            Committer::Asp => self.git().anonymous(),
        }
    }

    pub fn git_dir(&self) -> Result<PathBuf> {
        let dir = self
            .git()
            .args(["rev-parse", "--absolute-git-dir"])
            .text()?;
        Ok(dir.into())
    }

    fn setting(&self, key: &str) -> Result<Option<String>> {
        self.git().args(["config", key]).stdout_if_ok()
    }

    /// Whether the remote `origin` is `url`. A folder that is no repository has no remote.
    pub fn is_clone_of(&self, url: &GitUrl) -> Result<bool> {
        let origin = self.setting("remote.origin.url")?;
        let origin = origin.and_then(|text| text.parse::<GitUrl>().ok());
        Ok(origin.is_some_and(|origin| origin.anchored_at(&self.dir).is_same_repository(url)))
    }

    fn resolve(&self, name: &str) -> Result<Option<CommitId>> {
        let found = self
            .git()
            .args(["rev-parse", "--verify", "--quiet", name])
            .stdout_if_ok()?;
        Ok(found.map(|id| id.parse()).transpose()?)
    }

    pub fn has_head(&self) -> Result<bool> {
        Ok(self.resolve("HEAD")?.is_some())
    }

    /// The full ref of the branch that is checked out. `None` if `HEAD` is detached.
    pub fn branch_ref(&self) -> Result<Option<String>> {
        self.git()
            .args(["symbolic-ref", "--quiet", "HEAD"])
            .stdout_if_ok()
    }

    /// The name of the branch that is checked out. It is empty if `HEAD` is detached.
    pub fn branch_name(&self) -> Result<String> {
        self.git().args(["branch", "--show-current"]).text()
    }

    /// The last fetched commit of the branch that the checkout follows.
    pub fn upstream(&self) -> Result<Option<CommitId>> {
        // git fails alike for a detached `HEAD`, a branch without an upstream, and a broken
        // repository. The queries below report the last of these.
        let configured = self
            .git()
            .args(["rev-parse", "--verify", "--quiet", "@{upstream}"])
            .try_run()?;
        if let Ok(stdout) = configured {
            return Ok(Some(String::from_utf8_lossy(&stdout).trim_end().parse()?));
        }
        for name in ["refs/remotes/origin/HEAD", "refs/remotes/origin/main"] {
            if let Some(commit) = self.resolve(name)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    pub fn merge_base(&self, a: &CommitId, b: &CommitId) -> Result<Option<CommitId>> {
        let base = self
            .git()
            .args(["merge-base", a.as_str(), b.as_str()])
            .stdout_if_ok()?;
        Ok(base.map(|id| id.parse()).transpose()?)
    }

    /// Checks out the first branch of `origin`. Returns whether it has one.
    pub fn check_out_any_remote_branch(&self) -> Result<bool> {
        let branch = self
            .git()
            .args(["for-each-ref", "--count=1", "--format=%(refname:lstrip=3)"])
            .arg("refs/remotes/origin")
            .text()?;
        if branch.is_empty() {
            return Ok(false);
        }
        self.git()
            .args(["checkout", "--quiet", "--track"])
            .arg(format!("origin/{branch}"))
            .run()?;
        Ok(true)
    }

    pub fn uncommitted_paths(&self) -> Result<UncommittedPaths> {
        let output = self
            .git()
            .args(["status", "--porcelain", "-z"])
            .args(["--no-renames", "--untracked-files=normal"])
            .text()?;
        let mut paths = UncommittedPaths::default();
        // Each entry is `XY PATH`, with the state in the index as X and in the working tree as Y.
        for entry in output.split('\0') {
            let Some((code, path)) = entry.split_at_checked(3) else {
                continue;
            };
            if code == "?? " {
                paths.untracked.push(path.to_owned());
                continue;
            }
            if !code.starts_with(' ') {
                paths.staged.push(path.to_owned());
            }
            if !code.ends_with("  ") {
                paths.modified.push(path.to_owned());
            }
        }
        Ok(paths)
    }

    /// git's short listing of what is uncommitted below `path`. It is empty if nothing is.
    pub fn status_of(&self, path: &str) -> Result<String> {
        self.git()
            .args(["status", "--porcelain", "--untracked-files=all", "--", path])
            .text()
    }

    /// Packs the repository if it needs that. No object is deleted, because a lock may pin a commit
    /// whose tag has moved.
    pub fn repack(&self) -> Result<()> {
        self.git()
            .config("gc.pruneExpire=never")
            .config("gc.autoDetach=false")
            .args(["gc", "--auto", "--quiet"])
            .run()?;
        Ok(())
    }

    /// Checks that the default remote answers. `name` is what messages call it.
    pub fn ping_remote(&self, name: &str) -> Result<()> {
        self.git()
            .args(["ls-remote", "--heads", "--"])
            .run_networked(&format!("Checking {name}"), None)?
            .map_err(|stderr| unreachable(name, &stderr))?;
        Ok(())
    }

    /// Fetches every remote with its tags. No local branch moves, and no file changes.
    pub fn fetch_all(&self) -> Result<()> {
        self.fetch(&["--all", "--tags"])
    }

    /// Asks `origin` for a commit by its id.
    pub fn fetch_commit(&self, commit: &CommitId) -> Result<()> {
        self.fetch(&["origin", commit.as_str()])
    }

    fn fetch(&self, what: &[&str]) -> Result<()> {
        let output = self
            .git()
            .config("maintenance.auto=false")
            .args(["fetch", "--no-prune-tags"])
            .args(what)
            .run_networked("Fetching the registry", None)?;
        let Err(stderr) = output else {
            return Ok(());
        };
        let dir = self.dir.display();
        if stderr.contains("would clobber existing tag") {
            let message = format!("a tag in {dir} differs from its remote's: {stderr}");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Err(unreachable(format!("the remote of {dir}"), &stderr))
    }

    pub fn committer(&self) -> Result<Committer> {
        // git has no quiet way to ask this. If it fails for another reason, so does the commit.
        match self.git().args(["var", "GIT_COMMITTER_IDENT"]).try_run()? {
            Ok(_) => Ok(Committer::User),
            Err(_) => Ok(Committer::Asp),
        }
    }

    /// Writes a child of `parent` in which each path of `files` holds its text. No ref moves, and
    /// the user's index is not used.
    pub fn write_commit(
        &self,
        committer: Committer,
        parent: &CommitId,
        files: &[(&str, String)],
        message: &str,
    ) -> Result<CommitId> {
        let scratch = tempfile::tempdir()?;
        let git = || {
            self.git()
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git().args(["read-tree", parent.as_str()]).run()?;
        for (path, content) in files {
            let blob = git()
                .args(["hash-object", "-w", "--stdin"])
                .input(content.as_str())
                .text()?;
            git()
                .args(["update-index", "--add", "--cacheinfo"])
                .arg(format!("100644,{blob},{path}"))
                .run()?;
        }
        let tree = git().arg("write-tree").text()?;
        let commit = self
            .git_as(committer)
            .args(["commit-tree", "--no-gpg-sign", "-p", parent.as_str()])
            .args(["-m", message, &tree])
            .text()?;
        Ok(commit.parse()?)
    }

    /// Writes the object of an annotated tag, and returns its id. No ref is created.
    pub fn write_tag(
        &self,
        committer: Committer,
        name: &str,
        commit: &CommitId,
        message: &str,
    ) -> Result<CommitId> {
        let tagger = self
            .git_as(committer)
            .args(["var", "GIT_COMMITTER_IDENT"])
            .text()?;
        let object =
            format!("object {commit}\ntype commit\ntag {name}\ntagger {tagger}\n\n{message}\n");
        Ok(self.git().arg("mktag").input(object).text()?.parse()?)
    }

    /// Moves all of the refs or none. git finishes even if asp is killed.
    pub fn update_refs(&self, updates: &[RefUpdate], reflog_message: &str) -> Result<()> {
        let mut input = String::new();
        for RefUpdate { name, old, new } in updates {
            input += &match old {
                Some(old) => format!("update {name} {new} {old}\n"),
                None => format!("create {name} {new}\n"),
            };
        }
        self.git()
            .uninterrupted()
            .args(["update-ref", "-m", reflog_message, "--stdin"])
            .input(input)
            .run()?;
        Ok(())
    }

    /// Makes the index agree with `HEAD` about one file. git finishes even if asp is killed.
    pub fn reset_in_index(&self, path: &str) -> Result<()> {
        self.git()
            .uninterrupted()
            .args(["reset", "--quiet", "--", path])
            .run()?;
        Ok(())
    }

    /// Fails if another git is changing the index, `HEAD` or the branch.
    ///
    /// Nothing shows whether the git that made a lock file is still alive, so asp never removes one.
    pub fn check_is_idle(&self) -> Result<()> {
        let mut names = Vec::from(["index", "HEAD", "reftable/tables.list"].map(String::from));
        names.extend(self.branch_ref()?);
        let mut query = self.git().arg("rev-parse");
        for name in names {
            query = query.arg("--git-path").arg(name);
        }
        for path in query.text()?.lines() {
            let lock_file = self.dir.join(format!("{path}.lock"));
            if lock_file.exists() {
                let message = format!(
                    "another git is at work in the registry: {} exists",
                    lock_file.display()
                );
                return Err(Error::new(ErrorKind::Conflict, message).hint(
                    "let it finish, and run this command again; \
                     if no git is running there, delete that file",
                ));
            }
        }
        Ok(())
    }

    fn branch_setting(&self, branch_ref: &str, key: &str) -> Result<Option<String>> {
        let branch = branch_ref.trim_start_matches("refs/heads/");
        self.setting(&format!("branch.{branch}.{key}"))
    }

    /// The remote that a branch follows, or else the first one.
    pub fn remote_of(&self, branch_ref: &str) -> Result<Option<String>> {
        if let Some(remote) = self.branch_setting(branch_ref, "remote")? {
            return Ok(Some(remote));
        }
        let remotes = self.git().arg("remote").text()?;
        Ok(remotes.lines().next().map(str::to_owned))
    }

    /// Pushes `commit` to the branch that `branch_ref` follows, and `tag` with it: both or neither.
    pub fn push_release(
        &self,
        remote: &str,
        branch_ref: &str,
        commit: &CommitId,
        tag: Option<&RefUpdate>,
    ) -> Result<()> {
        let upstream_ref = self.branch_setting(branch_ref, "merge")?;
        let mut refspecs = vec![format!(
            "{commit}:{}",
            upstream_ref.as_deref().unwrap_or(branch_ref)
        )];
        if let Some(tag) = tag {
            refspecs.push(format!("{}:{}", tag.new, tag.name));
        }
        // `--follow-tags` takes along earlier releases that were not pushed. Without their tags,
        // the dist-tags in this commit would name nothing.
        let output = self
            .git()
            .args(["push", "--atomic", "--follow-tags", "--quiet", "--", remote])
            .args(refspecs)
            .run_networked("Pushing the release", None)?;
        let Err(stderr) = output else {
            return Ok(());
        };
        let rejections = [
            "fetch first",
            "non-fast-forward",
            "already exists",
            "cannot lock ref",
            "needs force",
        ];
        if !mentions(&stderr, &rejections) {
            return Err(unreachable(
                "the registry's remote, so nothing was published",
                &stderr,
            ));
        }
        let message = format!(
            "another publisher pushed first, so nothing was published, \
             here or on the remote:\n{stderr}"
        );
        let hint = format!(
            "run `git -C {} pull --rebase --tags`, then this command again",
            shell::quote(&self.dir.to_string_lossy())
        );
        Err(Error::new(ErrorKind::Conflict, message).hint(hint))
    }
}
