//! Opens a revision of the user's repository, even one that a shallow or single-branch clone lacks.

use std::path::PathBuf;

use indexmap::IndexSet;
use tempfile::TempDir;

use super::checkout::Checkout;
use super::command::Git;
use super::remote::fetch_shallow;
use super::repo::{Commit, Repo};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, os};
use crate::model::url::GitRef;

pub(crate) struct OpenRevision {
    pub commit: Commit,
    /// The repository that it was fetched into, if it had to be.
    _scratch: Option<TempDir>,
}

impl Checkout<'_> {
    /// Changes nothing in the checkout: what such a clone lacks is fetched into a scratch folder.
    pub fn open_revision(&self, name: &str) -> Result<OpenRevision> {
        let repo = Repo::open_fetching(self.ctx, &self.top)?;
        if let Some(id) = self.commit(name)?
            && let Some(commit) = repo.find_commit(&id.parse()?)?
        {
            return Ok(OpenRevision {
                commit,
                _scratch: None,
            });
        }
        let message = format!("{} has no revision `{name}`", self.top.display());
        let missing = Error::new(ErrorKind::NotFound, message);
        let hint = if repo.is_shallow() {
            "this clone is shallow: fetch the revision first, or all with `git fetch --unshallow`"
        } else if self.follows_only_some_branches()? {
            "this clone does not follow every branch: fetch the revision first"
        } else {
            return Err(missing.hint("name a branch, a tag or a commit; `git fetch` may bring it"));
        };
        let missing = missing.hint(hint);
        let remotes = self.git().arg("remote").text()?;
        let (remote, wanted) = name
            .split_once('/')
            .filter(|(first, _)| remotes.lines().any(|remote| remote == *first))
            .unwrap_or(("origin", name));
        // Only a plain name can be fetched, and not an expression such as `HEAD~1`.
        let is_plain = !wanted.contains(['~', '^', ':']);
        match wanted.parse::<GitRef>() {
            Ok(wanted) if is_plain && !self.ctx.offline => self
                .fetch_aside(remote, &wanted)
                .map_err(|error| missing.hint(format!("asp could not fetch it: {error}"))),
            _ => Err(missing),
        }
    }

    /// As after `git clone --single-branch`.
    fn follows_only_some_branches(&self) -> Result<bool> {
        let git = self.git();
        let git = git.args(["config", "--get-regexp", r"^remote\..*\.fetch$"]);
        let refspecs = git.stdout_if_ok()?;
        Ok(refspecs.is_some_and(|all| !all.contains("refs/heads/*")))
    }

    fn fetch_aside(&self, remote: &str, wanted: &GitRef) -> Result<OpenRevision> {
        let scratch = tempfile::tempdir()?;
        Git::new(self.ctx, scratch.path())
            .plain_format()
            .args(["init", "--quiet", "--bare", "--template="])
            .arg(self.object_format_flag()?)
            .run()?;
        // The checkout's own settings have the remote's address, and in CI the login too.
        let settings = format!("include.path={}", self.git_path("config")?.display());
        let mut git = self.git().env("GIT_DIR", scratch.path()).config(&settings);
        // A file that only the checkout's own git folder brings in, by `includeIf`, may hold it.
        let included = files_of_settings(git.clone())?;
        for file in files_of_settings(self.git())?.difference(&included) {
            git = git.config(&format!("include.path={}", file.display()));
        }
        if !self.ctx.attended {
            git = git.env("GIT_TERMINAL_PROMPT", "0");
        }
        let _activity = self.ctx.reporter.activity(&format!("Fetching {wanted}"));
        let git = git.args(["fetch", "--quiet", "--no-tags", "--no-filter"]);
        let fetch = |flags: &[&str]| {
            (git.clone().args(flags))
                .args(["--no-recurse-submodules", "--no-auto-gc", "--refmap=", "--"])
                .args([remote, &format!("{wanted}:refs/base")])
                .try_run()
        };
        fetch_shallow(&["--depth=1"], fetch)?.map_err(|stderr| git.failed(&stderr))?;
        let repo = Repo::open(self.ctx, scratch.path())?;
        if let Some(id) = repo.resolve_ref("refs/base")?
            && let Some(commit) = repo.find_commit(&id)?
        {
            return Ok(OpenRevision {
                commit,
                _scratch: Some(scratch),
            });
        }
        Err(Error::new(ErrorKind::NotFound, "git brought no commit"))
    }
}

/// The files from which `git` takes settings.
fn files_of_settings(git: Git) -> Result<IndexSet<PathBuf>> {
    let dir = git.dir.clone();
    let flags = ["--list", "--includes", "--show-origin", "--name-only", "-z"];
    let listed = git.arg("config").args(flags).run()?;
    let origins = listed.split(|byte| *byte == 0).step_by(2);
    let names = origins.filter_map(|origin| origin.strip_prefix(b"file:"));
    Ok(names
        .map(|name| files::resolved(&dir.join(os::bytes::to_name(name))))
        .collect())
}
