//! A project resolved in memory. Every command that needs a target's spaces starts here.

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::locks::{FileLock, Sharing};
use crate::model::lock::{Lock, LockedTarget};
use crate::model::project::{self, Project};
use crate::resolve::catalog::{FetchPolicy, GitCatalog, Stored};
use crate::resolve::solver::{self, Request, Unpin};
use crate::space::Space;

/// What the lock says of the registry in `ASP_HOME`, whose path differs from machine to machine.
const DEFAULT_REGISTRY: &str = "$ASP_HOME/repo";

pub(crate) struct Resolution<'a> {
    pub library: GitCatalog<'a>,
    pub lock: Lock,
    pub previous: Option<Lock>,
    pub previous_bytes: Option<Vec<u8>>,
    /// Keeps `gc` away from what is stored.
    _store: FileLock,
}

impl<'a> Resolution<'a> {
    /// Keeps every pin, and looks at no remote for what has none.
    pub fn as_locked(ctx: &'a Context, project: &Project, targets: &[String]) -> Result<Self> {
        Self::new(
            Self::library(ctx, project, FetchPolicy::Fetched)?,
            project,
            targets,
            &Unpin::Nothing,
        )
    }

    pub fn library(
        ctx: &'a Context,
        project: &Project,
        reach: FetchPolicy,
    ) -> Result<(GitCatalog<'a>, FileLock)> {
        Ok((
            GitCatalog::new(ctx, project, reach),
            ctx.lock_store(Sharing::Shared)?,
        ))
    }

    pub fn new(
        (library, store): (GitCatalog<'a>, FileLock),
        project: &Project,
        targets: &[String],
        unpin: &Unpin,
    ) -> Result<Self> {
        let previous_bytes = project.lock_bytes()?;
        let previous = previous_bytes
            .clone()
            .map(|bytes| project::parse_lock(&project.lock_path(), bytes))
            .transpose()?;
        let registry = project.manifest.registry.as_ref().map_or_else(
            || DEFAULT_REGISTRY.to_owned(),
            |registry| registry.url.to_string(),
        );
        let request = Request {
            manifest: &project.manifest,
            targets,
            previous: previous.as_ref(),
            unpin,
            registry,
        };
        let lock = solver::resolve(&library, &request)
            .map_err(|failure| project.blame(failure.error, failure.root.as_str()))?;
        Ok(Self {
            library,
            lock,
            previous,
            previous_bytes,
            _store: store,
        })
    }

    pub fn is_changed(&self) -> bool {
        self.previous.as_ref() != Some(&self.lock)
    }

    pub fn target(&self, name: &str) -> Result<&LockedTarget> {
        self.lock.targets.get(name).ok_or_else(|| {
            Error::unsorted(format!("the target `{name}` is not locked")).hint("run `asp install`")
        })
    }

    /// Puts a target's spaces into the store, and returns them in load order.
    pub fn stored(&self, name: &str) -> Result<Vec<Stored>> {
        self.library.store(&self.target(name)?.load_order)
    }

    pub fn spaces(&self, name: &str) -> Result<Vec<Space>> {
        Ok(self
            .stored(name)?
            .into_iter()
            .map(|stored| stored.space)
            .collect())
    }
}
