//! Reads a pinned space, and checks its files against the lock's hash.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tracing::{debug, trace};

use super::committed::Committed;
use super::record::AcceptedHashes;
use super::{GitCatalog, PinRecord, Watch};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::choices;
use crate::base::{files, limits};
use crate::model::id::CommitId;
use crate::model::lock::{Integrity, LockedPlugin, LockedSpace, Revision};
use crate::model::pin::Pin;
use crate::model::provenance::Provenance;
use crate::model::reference::SpaceRef;
use crate::model::space_manifest::SpaceManifest;
use crate::resolve::solver::Summary;
use crate::space::survey::Survey;
use crate::space::{self, Identity, Space};
use crate::store::builtin;
use crate::store::git::Repo;
use crate::store::snapshot::Inventory;
use crate::store::volume::Content;

/// A space in the store.
#[derive(Clone)]
pub(crate) struct StoredSpace {
    pub space: Space,
    /// The folder that it was read from, if that may be edited.
    pub watch: Option<Watch>,
}

/// A space whose manifest has been read. Its files may not be in the store yet.
pub(super) struct LoadedSpace {
    pub summary: Rc<Summary>,
    pub stored: StoredSpace,
    pub record: PinRecord,
    pub unwritten: Option<UnwrittenSnapshot>,
}

/// The files of a snapshot that will be written once resolving has succeeded.
pub(super) struct UnwrittenSnapshot {
    pub inventory: Inventory,
    pub repo: Option<Repo>,
}

impl GitCatalog<'_> {
    /// Reads a space, unless it was read before.
    pub(super) fn load(&self, pin: &Pin) -> Result<Rc<Summary>> {
        let key = pin.key();
        if let Some(loaded) = self.loaded.borrow().get(&key) {
            // An `@dev` key has only the folder's name in it, so two folders can share one.
            if pin.revision == Revision::Dev
                && let Some(watch) = &loaded.stored.watch
                && watch.folder.dir != self.space_folder(pin)?.dir
            {
                let message = format!(
                    "another folder, {}, is also called `{key}`",
                    watch.folder.dir.display()
                );
                return Err(
                    Error::new(ErrorKind::Unresolvable, message).hint("rename one of the two")
                );
            }
            return Ok(loaded.summary.clone());
        }
        let loaded = match &pin.revision {
            Revision::Commit(commit) => self.read_commit(pin, commit)?,
            Revision::Builtin => self.read_builtin(pin)?,
            Revision::Dev | Revision::Project | Revision::Agent => self.read_folder(pin)?,
        };
        self.warn_if_yanked(pin);
        let summary = loaded.summary.clone();
        self.loaded.borrow_mut().insert(key, loaded);
        Ok(summary)
    }

    /// A space as it was when it was locked, if the store still has that state.
    pub(super) fn load_former_state(&self, locked: &LockedSpace) -> Result<Option<LoadedSpace>> {
        let pin = Pin::from(locked);
        match PinRecord::find_whole(self.ctx, &pin)? {
            Some(record) => Ok(Some(self.open(&pin, PathBuf::new(), record, None)?)),
            None => Ok(None),
        }
    }

    /// A space as a lock has it. `None` if it was edited since, and its former state is not stored.
    pub fn as_locked(&self, locked: &LockedSpace) -> Result<Option<Space>> {
        if !locked.commit.is_commit() {
            let former = self.load_former_state(locked)?;
            return Ok(former.map(|loaded| loaded.stored.space));
        }
        // An upgrade that only fetches submodules keeps the key, and changes the files.
        let key = locked.key();
        let differs = |loaded: &LoadedSpace| loaded.summary.external != locked.external;
        let is_other = self.loaded.borrow().get(&key).is_some_and(differs);
        let upgraded = is_other.then(|| self.loaded.borrow_mut().remove_entry(&key));
        let stored = self
            .load(&Pin::from(locked))
            .and_then(|_| self.store(&[key]));
        self.loaded.borrow_mut().extend(upgraded.flatten());
        Ok(stored?.pop().map(|stored| stored.space))
    }

    fn read_commit(&self, pin: &Pin, commit_id: &CommitId) -> Result<LoadedSpace> {
        let key = pin.key();
        let shown_as = PathBuf::from(key.as_str());
        if let Some(record) = PinRecord::find_whole(self.ctx, pin)? {
            trace!("{key} is in the store");
            return self.open(pin, shown_as, record, None);
        }
        debug!("reading {key} from git");
        let url = self.address_of(pin)?;
        self.sources.expect_pin(pin)?;
        let commit = match pin.source() {
            Some(_) => self.sources.commit(&url, commit_id)?,
            None => self.registry.commit(commit_id)?,
        };
        let Committed {
            mut inventory,
            left_out,
            hash,
            external,
            repo,
        } = Committed::read(self.ctx, &self.sources, pin, &commit, &url)?;
        let twins = inventory.fit_to_disk(self.ctx.home.root())?;
        let record = PinRecord {
            files: vec![PinRecord::file(self.ctx, pin, &hash)],
            committed: Some(commit.time),
            left_out: [left_out, twins].concat(),
            external,
            ..PinRecord::new(inventory.hash(), AcceptedHashes::only(hash))
        };
        let unwritten = UnwrittenSnapshot {
            inventory,
            repo: Some(repo),
        };
        self.open(pin, shown_as, record, Some(unwritten))
    }

    fn read_builtin(&self, pin: &Pin) -> Result<LoadedSpace> {
        let files = builtin::files(pin.id.as_str());
        if files.is_empty() {
            return Err(
                Error::new(ErrorKind::NotFound, "there is no such built-in space")
                    .hint(choices(pin.id.as_str(), builtin::names())),
            );
        }
        let inventory = Inventory::new(files)?;
        // The lock gets no real hash: the files change with asp itself, and teammates on other
        // releases must agree on the lock.
        let hashes = AcceptedHashes::only(Integrity::unpinned(&pin.revision));
        let record = PinRecord::new(inventory.hash(), hashes);
        let unwritten = UnwrittenSnapshot {
            inventory,
            repo: None,
        };
        self.open(pin, pin.key().as_str().into(), record, Some(unwritten))
    }

    /// Reads a space's manifest, from `unwritten` or else from the record's snapshot. Messages call
    /// the space's folder `shown_as`.
    pub(super) fn open(
        &self,
        pin: &Pin,
        shown_as: PathBuf,
        mut record: PinRecord,
        unwritten: Option<UnwrittenSnapshot>,
    ) -> Result<LoadedSpace> {
        let dir = record.dir(self.ctx);
        let identity = Identity::read(&pin.id, &shown_as, &|name| match &unwritten {
            Some(unwritten) => unwritten.read_text(name, &shown_as),
            None => space::read_inside(&dir, &shown_as, Path::new(name), limits::CONFIG_BYTES),
        })?;
        let deps = self.dependencies(pin, &identity.manifest)?;
        let summary = summarize(pin, &identity.manifest, &record, deps);
        // A survey that another build of asp made is dropped, and made again when storing.
        let survey = record.survey.take().filter(Survey::is_current);
        let space = Space {
            key: pin.key(),
            identity,
            dir,
            origin: shown_as,
            left_out: record.left_out.clone(),
            survey: survey.map(Arc::new),
            integrity: summary.integrity.clone(),
            layer: self.layer,
            is_addition: false,
            server_pins: Default::default(),
            server_packages: Default::default(),
            provenance: self.provenance(pin, &summary, &record),
        };
        Ok(LoadedSpace {
            summary: Rc::new(summary),
            stored: StoredSpace { space, watch: None },
            record,
            unwritten,
        })
    }

    fn provenance(&self, pin: &Pin, summary: &Summary, record: &PinRecord) -> Option<Provenance> {
        let commit = pin.revision.commit()?.clone();
        let mut source = pin.source().cloned();
        if let Some(source) = &mut source {
            for url in source
                .repository
                .iter_mut()
                .chain([&mut source.declared.git])
            {
                *url = url.anchored_at(&self.root);
            }
        }
        let is_of_remote_registry = source.is_none() && !self.registry.is_local();
        Some(Provenance {
            id: pin.id.clone(),
            commit,
            path: pin.path(),
            source,
            registry: self.registry_url.clone().filter(|_| is_of_remote_registry),
            integrity: summary.integrity.clone(),
            snapshot: record.snapshot.clone(),
        })
    }
}

fn summarize(
    pin: &Pin,
    manifest: &SpaceManifest,
    record: &PinRecord,
    deps: Vec<SpaceRef>,
) -> Summary {
    let integrity = if pin.revision == Revision::Dev {
        Integrity::unpinned(&pin.revision)
    } else {
        record.integrity.for_lock(pin.expected.as_ref()).clone()
    };
    let plugin = LockedPlugin {
        name: manifest.plugin_name().clone(),
        version: manifest.plugin_version().cloned(),
    };
    Summary {
        integrity,
        plugin,
        deps,
        committed: record.committed,
        external: record.external.clone(),
    }
}

impl UnwrittenSnapshot {
    /// Reads a manifest, which may be a link to another file of the space.
    fn read_text(&self, name: &str, shown_as: &Path) -> Result<Option<String>> {
        const MAX_LINKS_FOLLOWED: usize = 8;
        let mut path = PathBuf::from(name);
        for _ in 0..MAX_LINKS_FOLLOWED {
            let mut all = self.inventory.files.iter().map(|hashed| &hashed.file);
            let Some(file) = all.find(|file| file.path == path) else {
                return Ok(None);
            };
            let text = file.content.text(
                &shown_as.join(name),
                limits::CONFIG_BYTES,
                self.repo.as_ref(),
            )?;
            // On disk the system has followed the link. In git, a link's text is its target.
            if file.mode.is_file() || matches!(file.content, Content::Disk(..)) {
                return Ok(Some(text));
            }
            path = files::normalized(&path.with_file_name(text));
        }
        Ok(None)
    }
}
