//! Bare copies of remote repositories under `ASP_HOME`.
//!
//! git never collects garbage in them, so a pinned commit outlives a moved tag. A mirror is
//! sealed after each fetch. One whose seal is broken is checked, and if it is damaged, fetched anew.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::command::{Git, GitOutput};
use super::object::{ObjectFormat, ObjectId};
use super::promisor::Promisor;
use super::remote::{self, fetch_shallow, is_hopeless, may_be_mismatch, mentions, unreachable};
use super::repo::{Commit, Repo};
use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{files, seal};
use crate::model::id::CommitId;
use crate::model::project::Project;
use crate::model::url::{GitRef, GitUrl};

/// The refs that hold pinned commits, each named by its id.
const PINS: &str = "refs/asp/pins/";
/// What git calls the remote of a partial mirror. It is named for each command, and never stored.
const PROMISOR: &str = "asp-promisor";

/// How much of a repository a mirror holds. The number is part of its folder's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Every branch and tag, with history.
    Whole = 1,
    /// Only the commits that were asked for.
    Shallow = 0,
    /// Those commits, with only the files that were read.
    Partial = 2,
}

pub(crate) struct Mirror<'a> {
    ctx: &'a Context,
    pub url: GitUrl,
    extent: Extent,
    /// The name of the mirror's folder, and of its lock.
    name: String,
}

impl<'a> Mirror<'a> {
    pub fn new(ctx: &'a Context, url: &GitUrl, extent: Extent) -> Self {
        let name = Digest::default()
            .add(url.as_str())
            .add([extent as u8])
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

    /// `None` if nothing was fetched, or what was fetched is damaged.
    fn open(&self) -> Result<Option<Repo>> {
        let dir = self.dir();
        if dir.is_dir() && !self.is_sealed() {
            self.discard_if_damaged(&self.lock()?)?;
        }
        dir.is_dir().then(|| Repo::open(self.ctx, &dir)).transpose()
    }

    fn lock(&self) -> Result<FileLock> {
        self.ctx
            .lock_named(&self.name, Sharing::Exclusive, self.url.as_str())
    }

    fn is_sealed(&self) -> bool {
        seal::is_unbroken(&seal::file(&self.dir()), &self.dir())
    }

    fn seal(&self) -> Result<()> {
        seal::renew(&seal::file(&self.dir()), &self.dir(), usize::MAX)
    }

    fn discard_if_damaged(&self, _lock: &FileLock) -> Result<()> {
        let dir = self.dir();
        if !dir.is_dir() || self.is_sealed() {
            return Ok(());
        }
        remove_leftovers(&dir)?;
        let Some(damage) = self.find_damage()? else {
            return self.seal();
        };
        let message = format!("the mirror of {} is damaged ({damage})", self.url);
        if self.ctx.offline {
            let message = format!("{message}, and --offline forbids fetching it again");
            return Err(Error::new(ErrorKind::Offline, message)
                .hint("run the command once without --offline"));
        }
        self.ctx.warn(format!("{message}, so it is fetched again"));
        files::discard(&dir)
    }

    /// Leaves a ref on each of `commits` that the mirror has, and on no other former pin. A mirror
    /// that is busy or damaged is left for the next time.
    pub fn hold_only(&self, commits: &[CommitId]) -> Result<()> {
        let dir = self.dir();
        if !dir.is_dir() {
            return Ok(());
        }
        let lock = FileLock::try_acquire(&self.ctx.lock_folder(&self.name)?, Sharing::Exclusive)?;
        if lock.is_none() || (!self.is_sealed() && self.find_damage()?.is_some()) {
            return Ok(());
        }
        remove_leftovers(&dir)?;
        let repo = Repo::open(self.ctx, &dir)?;
        let mut wanted = BTreeSet::new();
        for id in BTreeSet::from_iter(commits.iter().map(CommitId::as_str)) {
            wanted.extend(
                repo.find_commit(&id.parse()?)?
                    .map(|commit| commit.id.to_string()),
            );
        }
        let held = BTreeSet::from_iter(repo.ref_names(PINS)?);
        if held != wanted {
            let added = wanted
                .difference(&held)
                .map(|id| format!("create {PINS}{id} {id}\n"));
            let dropped = held
                .difference(&wanted)
                .map(|id| format!("delete {PINS}{id}\n"));
            let lines: String = added.chain(dropped).collect();
            self.git(&dir)
                .args(["update-ref", "--stdin"])
                .input(lines)
                .run()?;
        }
        self.seal()
    }

    /// The commit that `reference` had at the last fetch. `None` stands for the default branch.
    pub fn tip(&self, reference: Option<&GitRef>) -> Result<Option<CommitId>> {
        match self.open()? {
            Some(repo) => repo.resolve_ref(&tip_ref(reference)),
            None => Ok(None),
        }
    }

    /// A commit that was fetched before.
    pub fn find_commit(&self, id: &CommitId) -> Result<Option<Commit>> {
        let Some(repo) = self.open()? else {
            return Ok(None);
        };
        let mut found = repo.find_commit(id)?;
        if let Some(commit) = found.as_mut().filter(|_| self.extent == Extent::Partial) {
            let (ctx, url, id) = (self.ctx.clone(), self.url.clone(), commit.id.clone());
            let promisor = Promisor::new(move |ids| {
                Mirror::new(&ctx, &url, Extent::Partial).fetch_files(&id, ids)
            });
            commit.repo = Repo::open_partial(self.ctx, &self.dir(), promisor)?;
            commit.limit_fetches()?;
        }
        Ok(found)
    }

    /// A commit that a branch or a tag led to at the last fetch of a whole mirror.
    pub fn find_published(&self, id: &CommitId) -> Result<Option<Commit>> {
        let Some(commit) = self.find_commit(id)? else {
            return Ok(None);
        };
        let holders = self
            .git(&self.dir())
            .args([
                "for-each-ref",
                "--count=1",
                "--contains",
                commit.id.as_str(),
            ])
            .args(["refs/heads", "refs/tags"])
            .run()?;
        Ok((!holders.is_empty()).then_some(commit))
    }

    /// Brings `reference` up to date, and in a whole mirror every branch and tag.
    pub fn update(&self, reference: Option<&GitRef>) -> Result<()> {
        let remote_ref = reference.map_or("HEAD", GitRef::as_str);
        let Err(stderr) = self.fetch_tip(remote_ref, reference)? else {
            return Ok(());
        };
        if !stderr.contains("couldn't find remote ref") {
            return Err(self.fetch_error(&stderr));
        }
        if let Some(reference) = reference {
            let message = format!("{} has no branch or tag `{reference}`", self.url);
            return Err(
                Error::new(ErrorKind::NotFound, message).hint("list them with `git ls-remote URL`")
            );
        }
        // A new bare repository's HEAD often names `master` while everybody pushes `main`.
        for branch in ["refs/heads/main", "refs/heads/master", "refs/heads/trunk"] {
            if self.fetch_tip(branch, None)?.is_ok() {
                return Ok(());
            }
        }
        let message = format!("{} has no default branch", self.url);
        Err(Error::new(ErrorKind::NotFound, message).hint("push a first commit to it"))
    }

    /// Fetches `remote_ref`, and records it as the tip of `reference`.
    fn fetch_tip(&self, remote_ref: &str, reference: Option<&GitRef>) -> Result<GitOutput> {
        let mut refspecs = vec![format!("+{remote_ref}:{}", tip_ref(reference))];
        if self.extent == Extent::Whole {
            refspecs.push("+refs/heads/*:refs/heads/*".to_owned());
            refspecs.push("+refs/tags/*:refs/tags/*".to_owned());
        }
        self.fetch(&refspecs, Some(&tip_ref(reference)), ObjectFormat::Sha1)
    }

    /// Asks for a commit by its id, which also finds one that no ref leads to any more.
    ///
    /// Some servers refuse such requests, so a failed fetch gives `None` and no error.
    pub fn fetch_commit(&self, id: &CommitId) -> Result<Option<Commit>> {
        let format = ObjectFormat::of_id(id.as_str()).unwrap_or(ObjectFormat::Sha1);
        if self
            .fetch(&[format!("+{id}:{PINS}{id}")], None, format)?
            .is_err()
        {
            debug!("{} did not hand out the commit {id} by its id", self.url);
        }
        self.find_commit(id)
    }

    fn lock_for_fetch(&self) -> Result<FileLock> {
        // Some commands fetch without resolving, such as `search`.
        Project::policy_here(self.ctx)?.check_source(&self.url)?;
        if self.ctx.offline {
            let message = format!(
                "{} must be fetched first, and --offline forbids that",
                self.url
            );
            return Err(Error::new(ErrorKind::Offline, message)
                .hint("run the command once without --offline"));
        }
        self.lock()
    }

    /// If the fetch moves the ref `tip`, another ref holds its former commit, which a lock may pin.
    fn fetch(
        &self,
        refspecs: &[String],
        tip: Option<&str>,
        likely_format: ObjectFormat,
    ) -> Result<GitOutput> {
        let lock = self.lock_for_fetch()?;
        self.discard_if_damaged(&lock)?;
        let dir = self.dir();
        if !dir.is_dir() {
            self.create(likely_format)?;
        }
        let open = || Repo::open(self.ctx, &dir);
        let read_tip = || tip.map_or(Ok(None), |name| open()?.resolve_ref(name));
        let mut former = read_tip()?;
        let git = self.git(&dir).holding(&lock)?;
        let mut output = self.transfer(&git, refspecs)?;
        // Asking for the format first would cost every fetch a second connection.
        if output.as_ref().is_err_and(|it| may_be_mismatch(it))
            && let Some(format) = remote::object_format(self.ctx, &self.url)?
            && format != open()?.format()
        {
            debug!("{} has the format {format:?}", self.url);
            files::discard(&dir)?;
            self.create(format)?;
            former = None;
            output = self.transfer(&git, refspecs)?;
        }
        if output.is_err() {
            return Ok(output);
        }
        if let Some(id) = former
            && read_tip()?.as_ref() != Some(&id)
        {
            files::save(&dir.join(format!("{PINS}{id}")), format!("{id}\n"))?;
        }
        if self.extent == Extent::Whole {
            git.args(["pack-refs", "--all"]).run()?;
        }
        self.seal()?;
        Ok(output)
    }

    /// Writes the least that `gitrepository-layout(5)` asks for. `git init` would add a tenth to a
    /// small fetch.
    fn create(&self, format: ObjectFormat) -> Result<()> {
        let version = match format {
            ObjectFormat::Sha1 => "0",
            ObjectFormat::Sha256 => "1\n[extensions]\n\tobjectformat = sha256",
        };
        let config = format!("[core]\n\tbare = true\n\trepositoryformatversion = {version}\n");
        files::publish(&self.dir(), |dir| {
            for folder in ["objects/pack", "refs"] {
                fs_err::create_dir_all(dir.join(folder))?;
            }
            fs_err::write(dir.join("HEAD"), "ref: refs/heads/master\n")?;
            Ok(fs_err::write(dir.join("config"), &config)?)
        })?;
        Ok(())
    }

    fn transfer(&self, git: &Git, refspecs: &[String]) -> Result<GitOutput> {
        let fetch = |flags: &[&str]| self.fetch_with(git, flags, refspecs);
        let output = match self.extent {
            Extent::Whole => return fetch(&["--prune", "--update-shallow"]),
            Extent::Shallow => fetch_shallow(&["--depth=1"], fetch)?,
            Extent::Partial => fetch_shallow(&["--depth=1", "--filter=blob:none"], fetch)?,
        };
        match output {
            // Most servers without filters ignore them, and some refuse them.
            Err(stderr) if self.extent == Extent::Partial && may_be_mismatch(&stderr) => {
                self.fetch_unfiltered(git, refspecs)
            }
            output => Ok(output),
        }
    }

    fn fetch_with(&self, git: &Git, flags: &[&str], refspecs: &[String]) -> Result<GitOutput> {
        let is_filtered = flags.iter().any(|flag| flag.starts_with("--filter"));
        let remote = if is_filtered {
            PROMISOR
        } else {
            self.url.as_str()
        };
        // One pack is faster to write and to read than many loose objects.
        git.clone()
            .config("fetch.unpackLimit=1")
            .args(["fetch", "--quiet", "--no-tags"])
            .args(["--no-recurse-submodules", "--no-write-fetch-head"])
            .args(flags)
            .args(["--", remote])
            .args(refspecs)
            .run_networked(&format!("Fetching {}", self.url), Some(&self.url))
    }

    /// The server must not take the mirror's commits for complete, and send only what they lack.
    fn fetch_unfiltered(&self, git: &Git, refspecs: &[String]) -> Result<GitOutput> {
        self.fetch_with(git, &["--depth=1", "--refetch"], refspecs)
    }

    /// Fetches files of `commit` into a partial mirror.
    fn fetch_files(&self, commit: &CommitId, ids: &[ObjectId]) -> Result<()> {
        let lock = self.lock_for_fetch()?;
        let (url, git) = (&self.url, self.git(&self.dir()));
        debug!("fetching {} files of {url}", ids.len());
        let mut output = (git.clone().fetching_objects(PROMISOR, ids))
            .run_networked(&format!("Fetching the files of {url}"), Some(url))?;
        // A server may know filters, and yet hand out no file by its id.
        if output.as_ref().is_err_and(|stderr| !is_hopeless(stderr)) {
            let refspec = format!("+{commit}:{PINS}{commit}");
            output = self.fetch_unfiltered(&git.holding(&lock)?, &[refspec])?;
        }
        output.map_err(|stderr| self.fetch_error(&stderr))?;
        self.seal()
    }

    /// The first thing that git finds wrong with the mirror, if it exists and is damaged.
    pub fn find_damage(&self) -> Result<Option<String>> {
        let dir = self.dir();
        if !dir.is_dir() {
            return Ok(None);
        }
        // A full `fsck` would also object to odd commits, which a new fetch brings again.
        let mut checks = vec![self.git(&dir).args([
            "fsck",
            "--connectivity-only",
            "--no-dangling",
            "--no-progress",
        ])];
        for entry in files::children(&dir.join("objects/pack"))? {
            if files::has_extension(&entry.path(), "idx") {
                checks.push(self.git(&dir).arg("verify-pack").arg(entry.path()));
            }
        }
        for check in checks {
            if let Err(stderr) = check.try_run()? {
                return Ok(Some(stderr.lines().next().unwrap_or_default().to_owned()));
            }
        }
        Ok(None)
    }

    fn git(&self, dir: &Path) -> Git<'a> {
        let git = Git::new(self.ctx, dir)
            .env("GIT_DIR", dir)
            .streaming_large_files()
            .config("gc.auto=0")
            .config("maintenance.auto=false")
            .config("core.hooksPath=/dev/null");
        if self.extent != Extent::Partial {
            return git;
        }
        // git would fetch what is missing one by one, past the policy and `--offline`.
        git.env("GIT_NO_LAZY_FETCH", "1")
            .config(&format!("remote.{PROMISOR}.url={}", self.url.as_str()))
            .config(&format!("remote.{PROMISOR}.promisor=true"))
            .config(&format!("remote.{PROMISOR}.partialCloneFilter=blob:none"))
    }

    fn fetch_error(&self, stderr: &str) -> Error {
        let url = &self.url;
        if stderr.contains("on the remote side") {
            let message = format!("{url} lacks some of its own objects: {stderr}");
            return Error::new(ErrorKind::Damaged, message)
                .hint("run `git fsck` there, or tell its owner");
        }
        if mentions(
            stderr,
            &["bad object", "corrupt", "not a git repository: '"],
        ) {
            let message = format!("the mirror {} is damaged: {stderr}", self.dir().display());
            return Error::new(ErrorKind::Damaged, message).hint("run `asp verify --repair`");
        }
        unreachable(url, stderr)
    }
}

/// The mirror's own ref for the last fetched state of `reference`.
fn tip_ref(reference: Option<&GitRef>) -> String {
    let name = reference.map_or("HEAD", GitRef::as_str);
    format!("refs/asp/tips/{}", Digest::default().add(name).name())
}

/// Removes the lock files and the partial pack that a killed git leaves behind. The caller holds
/// the mirror's lock, so no fetch is running.
fn remove_leftovers(dir: &Path) -> Result<()> {
    for pack in files::children(&dir.join("objects/pack"))? {
        if pack.file_name().to_string_lossy().starts_with("tmp_") {
            files::remove(&pack.path())?;
        }
    }
    let walk = walkdir::WalkDir::new(dir).into_iter();
    for entry in walk.filter_entry(|entry| entry.file_name() != "objects") {
        let entry = entry?;
        if entry.file_type().is_file() && entry.path().extension() == Some("lock".as_ref()) {
            files::remove(entry.path())?;
        }
    }
    Ok(())
}
