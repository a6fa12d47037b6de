//! Content from any git repository: spaces, marketplace entries, plugins and single skills.

pub(super) mod assembly;
mod dependencies;
pub(crate) mod discover;
pub(crate) mod holdings;
pub(super) mod layout;
mod linked;
pub(crate) mod locator;
mod marketplace;
mod naming;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::id::{CommitId, Id, InnerPath};
use crate::model::lock::{LockedSource, Revision};
use crate::model::pin::{Origin, Pin};
use crate::model::policy::Policy;
use crate::model::project::Project;
use crate::model::source::Source;
use crate::model::url::{GitRef, GitUrl};
use crate::resolve::registry::{Registry, warn_of_failed_fetch};
use crate::store::git::{Commit, Extent, Mirror};
use discover::{Location, SourceIndex};

/// Reaches the repositories of sources. Each ref is fetched at most once in a command.
pub(crate) struct Sources<'a> {
    ctx: &'a Context,
    /// Relative paths in `[sources]` start here.
    base: PathBuf,
    policy: Arc<Policy>,
    /// The newest commit for each URL and ref.
    tips: RefCell<HashMap<(String, Option<String>), Commit>>,
    /// The commits that were opened, by their URLs and ids.
    commits: RefCell<HashMap<(String, CommitId), Commit>>,
    /// The URLs from which single things are taken, each with the folders that are known so far.
    picked: RefCell<HashMap<String, HashSet<PathBuf>>>,
    /// The repositories that were needed in full, by URL.
    histories: RefCell<HashMap<String, Rc<Registry<'a>>>>,
}

impl<'a> Sources<'a> {
    pub fn new(ctx: &'a Context, project: &Project) -> Self {
        Self {
            ctx,
            base: project.root.clone(),
            policy: project.policy.clone(),
            tips: RefCell::default(),
            commits: RefCell::default(),
            picked: RefCell::default(),
            histories: RefCell::default(),
        }
    }

    /// Fails if the policy forbids the address. Everything that fetches asks this first.
    pub fn check(&self, url: &GitUrl) -> Result<()> {
        self.policy.check_source(&self.anchored(url))
    }

    /// The repository with all its tags and history, which only version selectors need.
    pub fn with_history(&self, url: &GitUrl) -> Rc<Registry<'a>> {
        let url = url.anchored_at(&self.base);
        let mut histories = self.histories.borrow_mut();
        let repository = histories
            .entry(url.to_string())
            .or_insert_with(|| Rc::new(Registry::remote(self.ctx, &url)));
        repository.clone()
    }

    fn anchored(&self, url: &GitUrl) -> GitUrl {
        url.anchored_at(&self.base)
    }

    fn mirror(&self, url: &GitUrl, extent: Extent) -> Mirror<'a> {
        Mirror::new(self.ctx, &self.anchored(url), extent)
    }

    /// The newest commit of a branch or tag, or the commit that `reference` spells out.
    pub fn tip(&self, url: &GitUrl, reference: Option<&GitRef>) -> Result<Commit> {
        self.check(url)?;
        let key = (url.to_string(), reference.map(GitRef::to_string));
        if let Some(commit) = self.tips.borrow().get(&key) {
            return Ok(commit.clone());
        }
        let as_commit_id = reference.and_then(|name| name.as_str().parse::<CommitId>().ok());
        let commit = match as_commit_id {
            Some(id) => match self.commit(url, &id) {
                Ok(commit) => commit,
                // A branch or a tag may have a name such as `20240101`, which looks like an id.
                Err(error) => self.fetch_tip(url, reference).map_err(|_| error)?,
            },
            None => self.fetch_tip(url, reference)?,
        };
        self.tips.borrow_mut().insert(key, commit.clone());
        Ok(commit)
    }

    /// Fetches a branch or a tag. If that fails, an earlier fetch stands in, with a warning.
    fn fetch_tip(&self, url: &GitUrl, reference: Option<&GitRef>) -> Result<Commit> {
        let mut mirror = self.mirror(url, Extent::Shallow);
        if mirror.tip(reference)?.is_none() {
            mirror = self.mirror(url, Extent::Partial);
        }
        if mirror.tip(reference)?.is_none() {
            mirror = self.mirror_to_fetch(url);
            mirror.update(reference)?;
        } else if !self.ctx.offline
            && let Err(error) = mirror.update(reference)
        {
            warn_of_failed_fetch(self.ctx, &error);
        }
        if let Some(id) = mirror.tip(reference)?
            && let Some(commit) = mirror.find_commit(&id)?
        {
            return self.remember(url, commit);
        }
        Err(Error::new(
            ErrorKind::Damaged,
            format!("the mirror of {url} is damaged"),
        )
        .hint("run `asp verify --repair`"))
    }

    /// A commit, by the cheapest way: from a mirror, fetched alone, or fetched with all history.
    pub fn commit(&self, url: &GitUrl, id: &CommitId) -> Result<Commit> {
        self.check(url)?;
        if let Some(commit) = self.commits.borrow().get(&(url.to_string(), id.clone())) {
            return Ok(commit.clone());
        }
        for extent in [Extent::Shallow, Extent::Whole, Extent::Partial] {
            if let Some(commit) = self.mirror(url, extent).find_commit(id)? {
                return self.remember(url, commit);
            }
        }
        match self.mirror_to_fetch(url).fetch_commit(id)? {
            Some(commit) => self.remember(url, commit),
            None => self.with_history(url).commit(id),
        }
    }

    /// Says that single things will be taken from `url`, so that its other files need no fetching.
    pub fn pick_from(&self, url: &GitUrl) {
        self.picked.borrow_mut().entry(url.to_string()).or_default();
    }

    /// Says that the folder `path` at `url` will be read. One fetch brings all such folders.
    pub fn expect(&self, url: &GitUrl, path: &Path) -> Result<()> {
        let mut picked = self.picked.borrow_mut();
        if picked
            .entry(url.to_string())
            .or_default()
            .insert(path.to_owned())
        {
            let commits = self.commits.borrow();
            let mut of_url = commits.iter().filter(|((of, _), _)| of == url.as_str());
            of_url.try_for_each(|(_, commit)| commit.expect(path))?;
        }
        Ok(())
    }

    /// Expects the folder of a pin, if that is a source's.
    pub fn expect_pin(&self, pin: &Pin) -> Result<()> {
        let (Some(source), Ok(path)) = (pin.source(), pin.path().parse::<InnerPath>()) else {
            return Ok(());
        };
        self.expect(
            source.repository.as_ref().unwrap_or(&source.declared.git),
            &path,
        )
    }

    fn remember(&self, url: &GitUrl, commit: Commit) -> Result<Commit> {
        for path in self.picked.borrow().get(url.as_str()).into_iter().flatten() {
            commit.expect(path)?;
        }
        let mut commits = self.commits.borrow_mut();
        let known = commits.entry((url.to_string(), commit.id.clone()));
        Ok(known.or_insert(commit).clone())
    }

    /// A partial mirror takes more connections, and pays only if most files are neither here nor wanted.
    fn mirror_to_fetch(&self, url: &GitUrl) -> Mirror<'a> {
        let shallow = self.mirror(url, Extent::Shallow);
        let picked = self.picked.borrow();
        let is_for_parts = (picked.get(url.as_str())).is_some_and(|it| !it.contains(Path::new("")));
        if is_for_parts && !url.is_local() && !shallow.dir().is_dir() {
            return self.mirror(url, Extent::Partial);
        }
        shallow
    }

    /// Pins what `id` means in a commit of the source `name`. A marketplace entry that points at
    /// another repository is pinned there.
    pub fn pin(&self, name: &Id, source: &Source, id: &Id, commit: &Commit) -> Result<Pin> {
        let installable = SourceIndex::new(commit, source)
            .with_submodules(self)
            .find(id)?;
        let mut locked = LockedSource {
            name: name.clone(),
            declared: source.clone(),
            repository: None,
            layout: installable.layout,
            entry: installable.entry,
        };
        let mut commit_id = commit.id.clone();
        let path = match installable.location {
            Location::Here(path) => {
                self.expect(&source.git, &path)?;
                path
            }
            Location::Elsewhere {
                url,
                reference,
                path,
            } => {
                if url.is_local() && !source.git.is_local() {
                    let message =
                        format!("the entry `{id}` points at {url}, a place on this machine");
                    return Err(Error::new(ErrorKind::NotAllowed, message)
                        .hint("add that repository yourself if you trust it"));
                }
                self.expect(&url, &path)?;
                commit_id = self.tip(&url, reference.as_ref())?.id;
                locked.repository = Some(url);
                path
            }
            Location::Refused(reason) => {
                let message = format!("the entry `{id}` cannot be used: {reason}");
                return Err(Error::new(ErrorKind::Unsupported, message)
                    .hint("add the plugin's own git repository instead"));
            }
        };
        let path = if path.is_top() {
            ".".to_owned()
        } else {
            path.to_string()
        };
        let origin = Origin::Source {
            source: Box::new(locked),
            path,
        };
        Ok(Pin::new(id.clone(), Revision::Commit(commit_id), origin))
    }
}
