//! The resolver's view of the real world: the registry, sources, folders and the store.

mod content;
mod folder;
mod record;
mod select;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::id::Id;
use crate::model::lock::{LockedSpace, SpaceKey};
use crate::model::project::Project;
use crate::model::reference::SpaceRef;
use crate::model::targets::Source;
use crate::resolve::registry::{Registry, Release};
use crate::resolve::solver::{Catalog, Description, Pin};
use crate::resolve::source::Sources;
pub(crate) use content::Stored;
pub(crate) use folder::Watch;
pub(crate) use record::PinRecord;

/// What the catalog may do to answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FetchPolicy {
    /// Look for new releases before resolving anything.
    Newest,
    /// Resolve from what was fetched before.
    Fetched,
    /// Resolve nothing: the lock must have every answer.
    Pinned,
}

pub(crate) struct GitCatalog<'a> {
    ctx: &'a Context,
    /// The project's root, or the working directory.
    base: PathBuf,
    declared: IndexMap<Id, Source>,
    reach: FetchPolicy,
    pub registry: Registry<'a>,
    pub sources: Sources<'a>,
    found: RefCell<HashMap<SpaceKey, content::Found>>,
    releases: RefCell<HashMap<Id, Vec<Release>>>,
}

impl<'a> GitCatalog<'a> {
    pub fn new(ctx: &'a Context, project: &Project, reach: FetchPolicy) -> Self {
        let url = project
            .manifest
            .registry
            .as_ref()
            .map(|registry| registry.url.anchored_at(&project.root));
        Self {
            ctx,
            base: project.root.clone(),
            declared: project.manifest.sources.clone(),
            reach,
            registry: Registry::select(ctx, url.as_ref()),
            sources: Sources::new(ctx, &project.root),
            found: RefCell::default(),
            releases: RefCell::default(),
        }
    }

    /// Makes a source known that the manifest on disk does not have yet.
    pub fn declare(&mut self, sources: &IndexMap<Id, Source>) {
        self.declared.clone_from(sources);
    }
}

impl Catalog for GitCatalog<'_> {
    fn pick(&self, reference: &SpaceRef) -> Result<Pin> {
        self.select(reference)
    }

    fn releases(&self, reference: &SpaceRef) -> Result<Vec<Release>> {
        self.releases_of(reference)
    }

    fn pin_release(&self, reference: &SpaceRef, release: &Release) -> Result<Pin> {
        self.at_release(reference, release)
    }

    fn describe(&self, pin: &Pin) -> Result<Rc<Description>> {
        self.description(pin)
    }

    fn former_deps(&self, locked: &LockedSpace) -> Result<Option<Vec<SpaceRef>>> {
        self.recorded_deps(&locked.into())
    }
}
