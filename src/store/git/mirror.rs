//! Bare copies of remote repositories under `ASP_HOME`.
//!
//! git never collects garbage in them, so a pinned commit outlives a moved tag.

use std::path::{Path, PathBuf};

use super::command::{Git, Outcome};
use super::repo::{GitVolume, Repo};
use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::model::id::CommitId;
use crate::model::url::{GitRef, GitUrl};

/// How much of a repository a mirror holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Every branch and tag, with history.
    Whole,
    /// Only the commits that were asked for.
    Shallow,
}

pub(crate) struct Mirror<'a> {
    ctx: &'a Context,
    pub url: GitUrl,
    extent: Extent,
    name: String,
}

impl<'a> Mirror<'a> {
    pub fn new(ctx: &'a Context, url: &GitUrl, extent: Extent) -> Self {
        let name = Digest::default()
            .add(url.as_str())
            .add([u8::from(extent == Extent::Whole)])
            .name();
        Self {
            ctx,
            url: url.clone(),
            extent,
            name,
        }
    }

    pub fn dir(&self) -> PathBuf {
        self.ctx.home.area(Area::Mirrors).join(&self.name)
    }

    pub fn open(&self) -> Result<Option<Repo>> {
        self.dir()
            .is_dir()
            .then(|| Repo::open(&self.dir()))
            .transpose()
    }

    /// The commit that `reference` had at the last fetch. `None` means the default branch.
    pub fn tip(&self, reference: Option<&GitRef>) -> Result<Option<CommitId>> {
        Ok(self
            .open()?
            .map(|repo| repo.reference(&tip_name(reference)))
            .transpose()?
            .flatten())
    }

    pub fn at(&self, commit: &CommitId) -> Result<Option<GitVolume>> {
        Ok(self
            .open()?
            .map(|repo| repo.at(commit))
            .transpose()?
            .flatten())
    }

    /// Brings `reference` up to date, and in a whole mirror every branch and tag.
    pub fn update(&self, reference: Option<&GitRef>) -> Result<()> {
        let fetch = |wanted: &str| {
            let mut refspecs = vec![format!("+{wanted}:{}", tip_name(reference))];
            if self.extent == Extent::Whole {
                refspecs.extend([
                    "+refs/heads/*:refs/heads/*".to_owned(),
                    "+refs/tags/*:refs/tags/*".to_owned(),
                ]);
            }
            self.fetch(&refspecs)
        };
        let Err(complaint) = fetch(reference.map_or("HEAD", GitRef::as_str))? else {
            return Ok(());
        };
        if !complaint.contains("couldn't find remote ref") {
            return Err(self.failure(&complaint));
        }
        if let Some(reference) = reference {
            return Err(Error::unsorted(format!(
                "{} has no branch or tag `{reference}`",
                self.url
            ))
            .hint("list them with `git ls-remote URL`"));
        }
        // A new bare repository's HEAD often names `master` while everybody pushes `main`.
        for branch in ["refs/heads/main", "refs/heads/master", "refs/heads/trunk"] {
            if fetch(branch)?.is_ok() {
                return Ok(());
            }
        }
        Err(
            Error::unsorted(format!("{} has no default branch", self.url))
                .hint("push a first commit to it"),
        )
    }

    /// Asks for a commit by its id, which also finds one that no ref leads to any more.
    pub fn fetch_commit(&self, commit: &CommitId) -> Result<Option<GitVolume>> {
        let _refused_by_some_servers =
            self.fetch(&[format!("+{commit}:refs/asp/pins/{commit}")])?;
        self.at(commit)
    }

    fn fetch(&self, refspecs: &[String]) -> Result<Outcome> {
        if self.ctx.offline {
            return Err(Error::unsorted(format!(
                "{} must be fetched first, and --offline forbids that",
                self.url
            ))
            .hint("run the command once without --offline"));
        }
        let _lock = self
            .ctx
            .lock_named(&self.name, Sharing::Exclusive, self.url.as_str())?;
        let dir = self.dir();
        if dir.is_dir() {
            remove_leftovers(&dir)?;
        } else {
            files::publish(&dir, |staging| {
                self.git(staging)
                    .plain_format()
                    .args(["init", "--bare", "--template="])
                    .run()
                    .map(drop)
            })?;
        }
        let extent: &[&str] = match self.extent {
            Extent::Whole => &["--prune", "--update-shallow"],
            Extent::Shallow => &["--depth=1"],
        };
        let outcome = (self.git(&dir).config("fetch.unpackLimit=1"))
            .args([
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-recurse-submodules",
                "--no-write-fetch-head",
            ])
            .args(extent)
            .args(["--", self.url.as_str()])
            .args(refspecs)
            .run_networked(&format!("Fetching {}", self.url), Some(&self.url))?;
        if outcome.is_ok() && self.extent == Extent::Whole {
            self.git(&dir).args(["pack-refs", "--all"]).run()?;
        }
        Ok(outcome)
    }

    fn git(&self, dir: &Path) -> Git<'a> {
        let git = Git::new(self.ctx, dir).env("GIT_DIR", dir);
        git.config("gc.auto=0")
            .config("maintenance.auto=false")
            .config("core.hooksPath=/dev/null")
    }

    fn failure(&self, complaint: &str) -> Error {
        if complaint.contains("mismatched algorithms") {
            return Error::unsorted(format!(
                "{} is a SHA-256 repository, which asp cannot read",
                self.url
            ))
            .hint("keep spaces in a SHA-1 repository");
        }
        if complaint.contains("on the remote side") {
            return Error::unsorted(format!(
                "{} lacks some of its own objects: {complaint}",
                self.url
            ))
            .hint("run `git fsck` there, or tell its owner");
        }
        if ["bad object", "corrupt", "not a git repository: '"]
            .iter()
            .any(|sign| complaint.contains(sign))
        {
            return Error::unsorted(format!(
                "the mirror {} is damaged: {complaint}",
                self.dir().display()
            ))
            .hint("run `asp verify --repair`");
        }
        Git::unreachable(&self.url, complaint)
    }
}

fn tip_name(reference: Option<&GitRef>) -> String {
    format!(
        "refs/asp/tips/{}",
        Digest::default()
            .add(reference.map_or("HEAD", GitRef::as_str))
            .name()
    )
}

/// A killed git leaves locks and half a pack behind. Our own lock shows that no fetch is running.
fn remove_leftovers(dir: &Path) -> Result<()> {
    for pack in files::children(&dir.join("objects/pack"))? {
        if pack.file_name().to_string_lossy().starts_with("tmp_") {
            files::remove(&pack.path())?;
        }
    }
    for entry in walkdir::WalkDir::new(dir)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "objects")
    {
        let entry = entry?;
        if entry.file_type().is_file()
            && entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "lock")
        {
            files::remove(entry.path())?;
        }
    }
    Ok(())
}
