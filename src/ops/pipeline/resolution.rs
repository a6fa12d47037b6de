//! A project resolved in memory. Every command that needs a target's spaces starts here.

use super::conflict;
use super::minimum_age::Ageing;
use super::server_pins::{Pinning, Searched};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::{FileLock, Sharing};
use crate::base::package_manager::ProjectSettings;
use crate::model::age::Waiting;
use crate::model::lock::{Lock, LockedTarget, SpaceKey};
use crate::model::project::{self, Project};
use crate::resolve::catalog::{FetchPolicy, GitCatalog, StoredSpace};
use crate::resolve::solver::merge::merge;
use crate::resolve::solver::{self, ResolveRequest, Unpin};
use crate::space::Space;

/// What the lock calls the registry in `ASP_HOME`, whose path differs from machine to machine.
const DEFAULT_REGISTRY: &str = "$ASP_HOME/repo";

/// A catalog, and the lock that keeps `gc` away from what the catalog stores.
///
/// Commands that look into a repository before they resolve, as `add` does, use the same catalog
/// for both, so that the repository is fetched once.
pub(crate) struct Resolver<'a> {
    pub catalog: GitCatalog<'a>,
    store_lock: FileLock,
    /// Set if a lock with conflict markers is to be merged, and not refused.
    merges_conflicts: bool,
    /// `None` if no registry may be asked.
    searched: Option<Searched>,
    locks_dependencies: bool,
    ageing: Option<Ageing>,
    ctx: &'a Context,
}

impl<'a> Resolver<'a> {
    pub fn new(ctx: &'a Context, project: &Project, policy: FetchPolicy) -> Result<Self> {
        Ok(Self {
            catalog: GitCatalog::new(ctx, project, policy),
            store_lock: ctx.lock_store(Sharing::Shared)?,
            merges_conflicts: false,
            searched: (policy == FetchPolicy::Newest).then_some(Searched::ChangedSpaces),
            locks_dependencies: true,
            ageing: None,
            ctx,
        })
    }

    /// For `asp install`, which also merges a lock with conflicts and pins what an older lock lacks.
    pub fn repairing_lock(mut self) -> Self {
        self.merges_conflicts = true;
        self.searched = Some(Searched::AllSpaces);
        self
    }

    /// For an upgrade, which keeps to the policy's `minimum_age`.
    pub fn minding_age(mut self, project: &Project) -> Result<Self> {
        self.ageing = Ageing::read(project)?;
        Ok(self)
    }

    /// For `--allow-new`, after [`Self::minding_age`].
    pub fn allowing_new(mut self, allows_new: bool) -> Self {
        if let Some(ageing) = &mut self.ageing {
            ageing.allows_new = allows_new;
        }
        self
    }

    /// For a report on versions, whose lock is not written.
    pub fn without_dependencies(mut self) -> Self {
        self.locks_dependencies = false;
        self
    }

    /// For a launch, which comes before consent. A project's `.npmrc` could make npm send the user's
    /// variables to any host, so with one no package is looked up.
    pub fn before_consent(mut self, project: &Project) -> Self {
        self.searched = self
            .searched
            .filter(|_| ProjectSettings::file(&project.root).is_none());
        self
    }

    /// Resolves `targets` of `project`, whose manifest may have been edited since [`Self::new`].
    pub fn resolve(
        mut self,
        project: &Project,
        targets: &[String],
        unpin: &Unpin,
    ) -> Result<Resolution<'a>> {
        self.catalog.set_sources(&project.manifest.sources);
        let previous_bytes = project.lock_bytes()?;
        let (ctx, file) = (self.ctx, project.lock_path());
        let all_targets: Vec<String> = project.manifest.targets.keys().cloned().collect();
        let mut is_merged = false;
        let previous = match &previous_bytes {
            Some(bytes) if self.merges_conflicts && conflict::has_markers(bytes) => {
                is_merged = true;
                let merged = merge(&self.catalog, conflict::sides(ctx, &file, bytes)?)?;
                ctx.note(format!(
                    "merging both sides of {}; `git add` it afterwards",
                    file.display()
                ));
                Some(merged)
            }
            Some(bytes) => Some(project::parse_lock(&file, bytes.clone())?),
            None => None,
        };
        for space in previous.iter().flat_map(|lock| lock.spaces.values()) {
            self.catalog.sources.expect_pin(&space.into())?;
        }
        // A merged entry is not fit to be copied into the new lock.
        let targets = if is_merged { &all_targets } else { targets };
        let registry = match &project.manifest.registry {
            Some(registry) => registry.url.to_string(),
            None => DEFAULT_REGISTRY.to_owned(),
        };
        let request = ResolveRequest {
            manifest: &project.manifest,
            targets,
            previous: previous.as_ref(),
            is_merged,
            unpin,
            registry,
        };
        let reading = ctx.reporter.activity("Reading the spaces");
        let mut waits = self.ageing.as_mut().filter(|ageing| !ageing.allows_new);
        let mut lock = match &mut waits {
            Some(ageing) => ageing.resolve(project, &self.catalog, &request)?,
            None => solver::resolve(&self.catalog, &request)
                .map_err(|failure| project.blame(failure.error, failure.root.as_str()))?,
        };
        drop(reading);
        if let Some(searched) = self.searched {
            let pinning = Pinning {
                ctx,
                project: &project.root,
                catalog: &self.catalog,
                previous: previous.as_ref(),
                unpin,
                searched,
                locks_dependencies: self.locks_dependencies,
            };
            pinning.complete(&mut lock, targets, waits)?;
        }
        if let Some(ageing) = self.ageing.as_mut().filter(|ageing| ageing.allows_new) {
            ageing.record_urgent(&request, &lock);
        }
        Ok(Resolution {
            catalog: self.catalog,
            lock,
            previous,
            previous_bytes,
            is_merged,
            ageing: self.ageing,
            _store_lock: self.store_lock,
        })
    }
}

pub(crate) struct Resolution<'a> {
    pub catalog: GitCatalog<'a>,
    /// The lock as it should be.
    pub lock: Lock,
    /// The lock as it is on disk.
    pub previous: Option<Lock>,
    pub previous_bytes: Option<Vec<u8>>,
    /// Whether the file has conflict markers, so that `previous` is a merge of its sides.
    pub is_merged: bool,
    pub(super) ageing: Option<Ageing>,
    _store_lock: FileLock,
}

impl<'a> Resolution<'a> {
    /// Keeps every pin, and resolves what has no pin from what was fetched before.
    pub fn as_locked(ctx: &'a Context, project: &Project, targets: &[String]) -> Result<Self> {
        Resolver::new(ctx, project, FetchPolicy::Fetched)?.resolve(
            project,
            targets,
            &Unpin::Nothing,
        )
    }

    /// What `minimum_age` has kept out of the lock.
    pub fn waiting(&self) -> &[Waiting] {
        self.ageing.as_ref().map_or(&[], |ageing| &ageing.waiting)
    }

    /// Whether the lock on disk has to change.
    pub fn is_changed(&self) -> bool {
        self.is_merged || self.previous.as_ref() != Some(&self.lock)
    }

    pub fn target(&self, name: &str) -> Result<&LockedTarget> {
        self.lock.targets.get(name).ok_or_else(|| {
            Error::new(
                ErrorKind::StaleLock,
                format!("the target `{name}` is not locked"),
            )
            .hint("run `asp install`")
        })
    }

    /// Puts a target's spaces into the store, and returns them in load order.
    pub fn spaces(&self, name: &str) -> Result<Vec<Space>> {
        let stored = self.store(&self.target(name)?.load_order)?;
        Ok(stored.into_iter().map(|stored| stored.space).collect())
    }

    /// Puts spaces into the store. They come back with the pins of their servers.
    pub fn store(&self, keys: &[SpaceKey]) -> Result<Vec<StoredSpace>> {
        let mut all = self.catalog.store(keys)?;
        for StoredSpace { space, .. } in &mut all {
            if let Some(locked) = self.lock.spaces.get(&space.key) {
                space.pin_servers(locked);
            }
        }
        Ok(all)
    }
}
