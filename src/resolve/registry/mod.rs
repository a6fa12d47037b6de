//! A registry: a git repository with spaces at `spaces/ID`, released by tags `space/ID/vVERSION`.

pub(crate) mod dist_tags;
pub(crate) mod template;
pub(crate) mod transaction;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use semver::Version;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::locks::{FileLock, Sharing};
use crate::model::id::{CommitId, Id};
use crate::model::url::GitUrl;
use crate::store::git::{Extent, Git, GitVolume, Mirror, Repo};
use dist_tags::DistTags;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Release {
    pub version: Version,
    pub tag: String,
}

enum Location<'a> {
    /// A checkout, which has a working tree for `@dev` and for publishing.
    Local(PathBuf),
    Remote(Mirror<'a>),
}

/// Opened on first use, and fetched at most once.
pub(crate) struct Registry<'a> {
    ctx: &'a Context,
    location: Location<'a>,
    repo: RefCell<Option<Rc<Repo>>>,
    dist_tags: RefCell<Option<Rc<DistTags>>>,
    fetched: Cell<bool>,
}

impl<'a> Registry<'a> {
    /// `--registry`, else the project's URL, else the one in `ASP_HOME`.
    pub fn select(ctx: &'a Context, url: Option<&GitUrl>) -> Self {
        match (&ctx.registry, url) {
            (None, Some(url)) => Self::remote(ctx, url),
            (dir, _) => Self::at(
                ctx,
                Location::Local(dir.clone().unwrap_or_else(|| ctx.home.registry())),
            ),
        }
    }

    pub fn remote(ctx: &'a Context, url: &GitUrl) -> Self {
        Self::at(ctx, Location::Remote(Mirror::new(ctx, url, Extent::Whole)))
    }

    fn at(ctx: &'a Context, location: Location<'a>) -> Self {
        Self {
            ctx,
            location,
            repo: RefCell::default(),
            dist_tags: RefCell::default(),
            fetched: Cell::new(false),
        }
    }

    pub fn name(&self) -> String {
        match &self.location {
            Location::Local(dir) => dir.display().to_string(),
            Location::Remote(mirror) => mirror.url.to_string(),
        }
    }

    pub fn working_tree(&self) -> Result<&Path> {
        match &self.location {
            Location::Local(dir) => self.repo().map(|_| dir.as_path()),
            Location::Remote(mirror) => Err(Error::unsorted(format!(
                "the registry {} has no working tree on this machine",
                mirror.url
            ))
            .hint("select a release such as `@stable`, or pass a checkout with --registry DIR")),
        }
    }

    /// Where `@dev` looks. Beside a registry by URL, that is the author's own checkout, if they have one.
    pub fn dev_tree(&self) -> Result<PathBuf> {
        let own = self.ctx.home.registry();
        match &self.location {
            Location::Remote(_) if own.join("spaces").is_dir() => Ok(own),
            _ => self.working_tree().map(Path::to_owned),
        }
    }

    pub fn repo(&self) -> Result<Rc<Repo>> {
        if let Some(repo) = &*self.repo.borrow() {
            return Ok(repo.clone());
        }
        let dir = match &self.location {
            Location::Local(dir)
                if *dir == self.ctx.home.registry() && template::is_vacant(dir)? =>
            {
                template::create(self.ctx, dir, true)?;
                dir.clone()
            }
            Location::Local(dir) => dir.clone(),
            Location::Remote(mirror) if mirror.tip(None)?.is_none() => {
                self.fetch()?;
                mirror.dir()
            }
            Location::Remote(mirror) => mirror.dir(),
        };
        let repo = Rc::new(Repo::open(&dir)?);
        self.repo.replace(Some(repo.clone()));
        Ok(repo)
    }

    /// Looks for new releases. If that fails, what was fetched before is used, with a warning.
    pub fn refresh(&self) -> Result<()> {
        self.repo()?;
        if !self.ctx.offline
            && let Err(error) = self.fetch()
        {
            self.ctx.warn(format!(
                "{error}\nusing what was fetched before, which may be out of date"
            ));
        }
        Ok(())
    }

    fn fetch(&self) -> Result<()> {
        if self.fetched.replace(true) {
            return Ok(());
        }
        let outcome = match &self.location {
            Location::Remote(mirror) => mirror.update(None),
            Location::Local(_) if !self.repo()?.has_remote() => return Ok(()),
            Location::Local(dir) => self.fetch_into_checkout(dir, &["--all", "--tags"]),
        };
        self.forget();
        outcome
    }

    /// Moves no branch and touches no file of the working tree.
    fn fetch_into_checkout(&self, dir: &Path, what: &[&str]) -> Result<()> {
        let _lock = self.lock()?;
        let fetch = Git::new(self.ctx, dir)
            .config("maintenance.auto=false")
            .args(["fetch", "--no-prune-tags"])
            .args(what);
        match fetch.run_networked("Fetching the registry", None)? {
            Err(complaint) if complaint.contains("would clobber existing tag") => {
                Err(Error::unsorted(format!(
                    "a tag in {} differs from its remote's: {complaint}",
                    dir.display()
                )))
            }
            outcome => outcome.map(drop).map_err(|complaint| {
                Git::unreachable(format!("the remote of {}", dir.display()), &complaint)
            }),
        }
    }

    /// Drops what was read, after the repository changed.
    pub fn forget(&self) {
        self.repo.take();
        self.dist_tags.take();
    }

    /// Held while a checkout's refs change.
    pub fn lock(&self) -> Result<FileLock> {
        let name = crate::base::digest::name_of(Path::new(&self.name()));
        self.ctx.lock_named(
            &name,
            Sharing::Exclusive,
            &format!("the registry {}", self.name()),
        )
    }

    pub fn head(&self) -> Result<CommitId> {
        let repo = self.repo()?;
        let head = match &self.location {
            Location::Local(_) => repo.reference("HEAD")?,
            Location::Remote(mirror) => mirror.tip(None)?,
        };
        head.ok_or_else(|| {
            Error::unsorted(format!("the registry {} has no commits", self.name()))
                .hint("commit a space to it first")
        })
    }

    /// The files of a commit, fetched if need be.
    pub fn at_commit(&self, commit: &CommitId) -> Result<GitVolume> {
        if let Some(volume) = self.repo()?.at(commit)? {
            return Ok(volume);
        }
        let missing = |help: &str| {
            Error::unsorted(format!(
                "the registry {} has no commit {commit}",
                self.name()
            ))
            .hint(help)
        };
        if self.ctx.offline {
            return Err(missing("run the command once without --offline"));
        }
        let fetched = self.fetch();
        if self.repo()?.at(commit)?.is_none() {
            match &self.location {
                Location::Remote(mirror) => drop(mirror.fetch_commit(commit)?),
                // Failing is the usual answer here, and the error below says what it means.
                Location::Local(dir) if self.repo()?.has_remote() => {
                    drop(self.fetch_into_checkout(dir, &["origin", commit.as_str()]))
                }
                Location::Local(_) => {}
            }
            self.forget();
        }
        match self.repo()?.at(commit)? {
            Some(volume) => Ok(volume),
            None if self.repo()?.is_shallow() => Err(missing("it is a shallow clone; run `git fetch --unshallow` there")),
            None => Err(fetched.err().unwrap_or_else(|| {
                missing("check that it is the right registry (`[registry] url`, --registry) and that the commit was pushed; `asp upgrade` moves a pin")
            })),
        }
    }

    /// The releases of a space, newest first.
    pub fn releases(&self, id: &Id) -> Result<Vec<Release>> {
        self.tagged(&format!("space/{id}/v"))
    }

    /// The tags that are `prefix` and a strict version, newest first.
    pub fn tagged(&self, prefix: &str) -> Result<Vec<Release>> {
        let (folder, stem) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        let names = self.repo()?.references(&format!("refs/tags/{folder}"))?;
        let release = |name: &String| {
            Some(Release {
                version: name.strip_prefix(stem)?.parse().ok()?,
                tag: format!("{folder}{name}"),
            })
        };
        let mut releases: Vec<Release> = names.iter().filter_map(release).collect();
        releases.sort_by(|a, b| b.version.cmp_precedence(&a.version));
        Ok(releases)
    }

    pub fn commit_of(&self, release: &Release) -> Result<CommitId> {
        (self
            .repo()?
            .reference(&format!("refs/tags/{}", release.tag))?)
        .ok_or_else(|| {
            Error::unsorted(format!("the tag {} was just deleted", release.tag))
                .hint("run the command again")
        })
    }

    /// The committed dist-tags. In a checkout, those that teammates pushed count without a pull.
    pub fn dist_tags(&self) -> Result<Rc<DistTags>> {
        if let Some(tags) = &*self.dist_tags.borrow() {
            return Ok(tags.clone());
        }
        let (repo, head) = (self.repo()?, self.head()?);
        let read = |commit: &CommitId| DistTags::at(&repo, commit);
        let mut tags = read(&head)?;
        if let Location::Local(dir) = &self.location
            && let Some(upstream) = self.upstream(dir)?.filter(|upstream| *upstream != head)
        {
            let base = Git::new(self.ctx, dir)
                .args(["merge-base", head.as_str(), upstream.as_str()])
                .stdout_if_ok()?;
            let base = base
                .map(|base| read(&base.parse()?))
                .transpose()?
                .unwrap_or_default();
            tags.adopt_changes(&base, &read(&upstream)?);
        }
        let tags = Rc::new(tags);
        self.dist_tags.replace(Some(tags.clone()));
        Ok(tags)
    }

    /// The last fetched state of the branch that the checkout follows.
    pub fn upstream(&self, dir: &Path) -> Result<Option<CommitId>> {
        if !self.repo()?.has_remote() {
            return Ok(None);
        }
        for name in [
            "@{upstream}",
            "refs/remotes/origin/HEAD",
            "refs/remotes/origin/main",
        ] {
            if let Some(commit) = Git::new(self.ctx, dir)
                .args(["rev-parse", "--verify", "--quiet", name])
                .stdout_if_ok()?
            {
                return Ok(Some(commit.parse()?));
            }
        }
        Ok(None)
    }
}
