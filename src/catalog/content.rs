//! From a pin to verified files in the store.
//!
//! Once a pin's content has been hashed and stored, a small record remembers that. From then on
//! the pin opens without its repository.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Library;
use crate::context::Context;
use crate::digest::Digest;
use crate::error::{Error, Result, choices};
use crate::git::Repo;
use crate::home::Area;
use crate::model::id::CommitId;
use crate::model::lock::{Integrity, LockedPlugin, LockedSpace, Revision, SpaceKey};
use crate::model::reference::SpaceRef;
use crate::model::space::SPACE_MANIFEST;
use crate::registry::space_path;
use crate::resolve::{Description, Pin};
use crate::space::{self, Identity, Space, plugin};
use crate::store::folder::{self, Folder};
use crate::store::integrity;
use crate::store::listing::Listing;
use crate::store::snapshot::Inventory;
use crate::volume::Content;
use crate::{embedded, files, limits, parallel, source, syntax};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PinRecord {
    pub snapshot: String,
    /// The hashes that a lock may have for this content. The first is the one that we write.
    integrity: Vec<Integrity>,
    committed: Option<i64>,
    left_out: Vec<String>,
}

/// A folder that may be edited, and the state that it was read in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Watch {
    folder: Folder,
    state: Option<String>,
}

pub(crate) struct Stored {
    pub space: Space,
    pub watch: Option<Watch>,
}

pub(super) struct Found {
    description: Rc<Description>,
    stored: Stored,
    /// What must still be written. Nothing is until resolving has succeeded.
    pending: Option<Pending>,
}

struct Pending {
    inventory: Inventory,
    repo: Option<Repo>,
    record: PinRecord,
    record_files: Vec<PathBuf>,
}

impl PinRecord {
    /// Where the record of a pin with this hash is kept.
    pub fn file(ctx: &Context, pin: &Pin, integrity: &Integrity) -> PathBuf {
        let mut digest = Digest::default();
        digest.add(pin.id.as_str()).add(pin.revision.to_string()).add(integrity.as_str());
        ctx.home.area(Area::Pins).join(digest.name())
    }

    /// The record in `file`, if its snapshot is still there.
    pub fn read(ctx: &Context, file: &Path) -> Result<Option<Self>> {
        Ok(syntax::read_cache::<Self>(file)?.filter(|record| record.dir(ctx).is_dir()))
    }

    pub fn of(ctx: &Context, pin: &Pin) -> Result<Option<Self>> {
        pin.expected.as_ref().map_or(Ok(None), |expected| Self::read(ctx, &Self::file(ctx, pin, expected)))
    }

    pub fn dir(&self, ctx: &Context) -> PathBuf {
        ctx.home.area(Area::Snapshots).join(&self.snapshot)
    }
}

impl Watch {
    pub fn is_unchanged(&self) -> Result<bool> {
        Ok(self.state.is_some() && self.folder.list()?.and_then(|listing| folder::state(&listing)) == self.state)
    }
}

impl Library<'_> {
    pub(super) fn description(&self, pin: &Pin) -> Result<Rc<Description>> {
        let key = pin.key();
        if let Some(found) = self.found.borrow().get(&key) {
            if let Some(watch) = found.stored.watch.as_ref().filter(|_| pin.revision == Revision::Dev)
                && watch.folder.dir != self.folder(pin)?.dir
            {
                return Err(Error::new(format!("another folder, {}, is also called `{key}`", watch.folder.dir.display()))
                    .advise("rename one of the two"));
            }
            return Ok(found.description.clone());
        }
        let found = match &pin.revision {
            Revision::Commit(commit) => self.read_commit(pin, commit)?,
            Revision::Builtin => self.read_builtin(pin)?,
            _ => self.read_folder(pin)?,
        };
        let description = found.description.clone();
        self.found.borrow_mut().insert(key, found);
        Ok(description)
    }

    pub(super) fn recorded_deps(&self, pin: &Pin) -> Result<Option<Vec<SpaceRef>>> {
        let Some(record) = PinRecord::of(self.ctx, pin)? else { return Ok(None) };
        Ok(Some(self.found(pin, PathBuf::new(), record, None)?.description.deps.clone()))
    }

    /// A space as a lock has it. `None` if it was edited since, and its former state is not kept.
    pub fn as_locked(&self, locked: &LockedSpace) -> Result<Option<Space>> {
        let pin = Pin::from(locked);
        if locked.commit.commit().is_some() {
            self.description(&pin)?;
            return Ok(self.store([&pin.key()])?.pop().map(|stored| stored.space));
        }
        PinRecord::of(self.ctx, &pin)?.map(|record| Ok(self.found(&pin, PathBuf::new(), record, None)?.stored.space)).transpose()
    }

    fn read_commit(&self, pin: &Pin, commit: &CommitId) -> Result<Found> {
        let origin = PathBuf::from(pin.key().as_str());
        if let Some(record) = PinRecord::of(self.ctx, pin)? {
            return self.found(pin, origin, record, None);
        }
        let (volume, listing) = match &pin.source {
            Some(source) => {
                let volume = self.sources.at(source.repository.as_ref().unwrap_or(&source.declared.git), commit)?;
                let listing = source::list(&volume, pin, source)?;
                (volume, listing)
            }
            None => {
                let volume = self.registry.at_commit(commit)?;
                let listing = Listing::of(&volume, Path::new(&space_path(&pin.id)), Path::new(""))?;
                (volume, listing.filter(|listing| listing.carries(Path::new(SPACE_MANIFEST))))
            }
        };
        let listing = listing.ok_or_else(|| {
            Error::new(format!("the commit {} has no space at `{}`", commit.short(), pin.path))
                .advise("check the id, and that its space.toml is committed")
        })?;
        let inventory = Inventory::new(listing.carried, Some(&volume.repo))?;
        let snapshot = inventory.hash();
        // Only version 1 of the lock is bound to the original's hash, which skips some files.
        let actual = if pin.source.is_some() { format!("sha256:{snapshot}").parse()? } else { integrity::of_commit(&listing.stored)? };
        let integrity = match &pin.expected {
            Some(expected) if *expected != actual && (pin.source.is_some() || !integrity::commit_matches(&listing.stored, expected)?) => {
                return Err(Error::new(format!(
                    "integrity mismatch: the lock has {expected}, but the commit {} holds {actual}",
                    commit.short()
                ))
                .advise(format!("restore asp-lock.json from version control, or pin afresh with `asp upgrade {}`", pin.id)));
            }
            expected => expected.clone().unwrap_or(actual),
        };
        let record_files = vec![PinRecord::file(self.ctx, pin, &integrity)];
        let record = PinRecord { snapshot, integrity: vec![integrity], committed: Some(volume.committed), left_out: listing.left_out };
        self.found(pin, origin, record.clone(), Some(Pending { inventory, repo: Some(volume.repo), record, record_files }))
    }

    fn read_builtin(&self, pin: &Pin) -> Result<Found> {
        let entries = embedded::builtin_space(pin.id.as_str());
        if entries.is_empty() {
            return Err(Error::new("there is no such built-in space").advise(choices(pin.id.as_str(), embedded::builtin_names())));
        }
        let inventory = Inventory::new(entries, None)?;
        // It changes with asp itself, and teammates on other releases must agree on the lock.
        let integrity = vec![Integrity::unpinned(&pin.revision)];
        let record = PinRecord { snapshot: inventory.hash(), integrity, committed: None, left_out: Vec::new() };
        self.found(
            pin,
            pin.key().as_str().into(),
            record.clone(),
            Some(Pending { inventory, repo: None, record, record_files: Vec::new() }),
        )
    }

    fn folder(&self, pin: &Pin) -> Result<Folder> {
        let by_path = files::normalized(&self.base.join(&pin.path));
        let is_registry_id = pin.path == space_path(&pin.id) || !pin.path.contains('/');
        if pin.revision == Revision::Project || !is_registry_id || (pin.path != space_path(&pin.id) && by_path.is_dir()) {
            return Folder::new(by_path, &self.base);
        }
        match self.registry.working_tree().map(|registry| (registry, registry.join(space_path(&pin.id)))) {
            Ok((registry, dir)) if dir.is_dir() || !by_path.is_dir() => Folder::new(dir, registry),
            Err(error) if !by_path.is_dir() => Err(error),
            // `space:path:spaces/ID@dev` is locked exactly like the registry's `ID@dev`.
            _ => Folder::new(by_path, &self.base),
        }
    }

    fn read_folder(&self, pin: &Pin) -> Result<Found> {
        let folder = self.folder(pin)?;
        let is_manifest = |name: &&str| folder.dir.join(name).is_file();
        let listing = if [SPACE_MANIFEST, plugin::MANIFEST].iter().any(is_manifest) { folder.list()? } else { None };
        let listing = listing.ok_or_else(|| no_space_at(&folder.dir, pin))?;
        let state = folder::state(&listing);
        let memo = state.as_ref().map(|state| self.ctx.home.area(Area::Pins).join(state));
        let origin = folder.dir.strip_prefix(&self.ctx.cwd).unwrap_or(&folder.dir).to_owned();
        let mut found = match memo.as_ref().map(|memo| PinRecord::read(self.ctx, memo)).transpose()?.flatten() {
            Some(record) if pin.revision == Revision::Dev || PinRecord::file(self.ctx, pin, &record.integrity[0]).exists() => {
                self.found(pin, origin, record, None)?
            }
            _ => {
                let own: std::collections::HashSet<&Path> =
                    listing.stored.iter().filter(|e| e.mode.is_file()).map(|e| e.path.as_path()).collect();
                let inventory = Inventory::new(listing.carried.clone(), None)?;
                let hashed: Vec<_> =
                    inventory.0.iter().filter(|(entry, _)| own.contains(&*entry.path)).map(|(entry, id)| (entry, *id)).collect();
                let integrity = integrity::of_folder(&hashed)?.to_vec();
                let by_hash = (pin.revision == Revision::Project).then(|| PinRecord::file(self.ctx, pin, &integrity[0]));
                let record = PinRecord { snapshot: inventory.hash(), integrity, committed: None, left_out: listing.left_out };
                let record_files = memo.into_iter().chain(by_hash).collect();
                self.found(pin, origin, record.clone(), Some(Pending { inventory, repo: None, record, record_files }))?
            }
        };
        found.stored.watch = Some(Watch { folder, state });
        Ok(found)
    }

    fn found(&self, pin: &Pin, origin: PathBuf, record: PinRecord, pending: Option<Pending>) -> Result<Found> {
        let dir = record.dir(self.ctx);
        let identity = Identity::read(&pin.id, &origin, &|name| match &pending {
            Some(pending) => pending.text(name, &origin),
            None => space::read_inside(&dir, &origin, Path::new(name), limits::CONFIG_BYTES),
        })?;
        let manifest = &identity.manifest;
        let known = record.integrity.iter().find(|hash| Some(*hash) == pin.expected.as_ref()).or(record.integrity.first());
        let description = Description {
            integrity: known.filter(|_| pin.revision != Revision::Dev).cloned().unwrap_or_else(|| Integrity::unpinned(&pin.revision)),
            plugin: LockedPlugin { name: manifest.plugin_name().clone(), version: manifest.plugin_version().cloned() },
            deps: manifest
                .deps
                .spaces
                .iter()
                .map(|dep| pin.source.as_ref().map_or_else(|| dep.clone(), |source| dep.within(&source.name)))
                .collect(),
            committed: record.committed,
        };
        let space = Space { key: pin.key(), identity, dir, origin, left_out: record.left_out };
        Ok(Found { description: Rc::new(description), stored: Stored { space, watch: None }, pending })
    }

    /// Puts described spaces into the store. The caller holds the store's lock.
    pub fn store<'k>(&self, keys: impl IntoIterator<Item = &'k SpaceKey>) -> Result<Vec<Stored>> {
        let mut all = self.found.borrow_mut();
        let (mut stored, mut writes) = (Vec::new(), Vec::new());
        for key in keys {
            let found = all.get_mut(key).ok_or_else(|| Error::new(format!("{key} was not resolved")).advise("run `asp install`"))?;
            stored.push(Stored { space: found.stored.space.clone(), watch: found.stored.watch.clone() });
            if let Some(Pending { inventory, repo, record, record_files }) = found.pending.take() {
                writes.push((key, inventory, repo.as_ref().map(Repo::shared), record, record_files));
            }
        }
        let ctx = self.ctx;
        let _activity = (!writes.is_empty()).then(|| ctx.reporter.activity(&format!("Storing {} spaces", writes.len())));
        parallel::map(&writes, |(key, inventory, repo, record, record_files)| {
            let repo = repo.as_ref().map(|repo| repo.open());
            inventory.write(&record.dir(ctx), repo.as_ref()).map_err(|error| error.context(key))?;
            record_files.iter().try_for_each(|file| files::replace(file, serde_json::to_vec(record)?))
        })?;
        Ok(stored)
    }
}

impl Pending {
    /// Reads a file before its snapshot exists.
    fn text(&self, name: &str, origin: &Path) -> Result<Option<String>> {
        let mut path = PathBuf::from(name);
        // A manifest may be a link to another file of the space.
        for _ in 0..8 {
            let Some((entry, _)) = self.inventory.0.iter().find(|(entry, _)| entry.path == path) else { break };
            let text = Content::text(&entry.content, &origin.join(name), limits::CONFIG_BYTES, self.repo.as_ref())?;
            if entry.mode.is_file() || matches!(entry.content, Content::Disk(..)) {
                return Ok(Some(text));
            }
            path = files::normalized(&path.with_file_name(text));
        }
        Ok(None)
    }
}

fn no_space_at(dir: &Path, pin: &Pin) -> Error {
    let error = Error::new(format!("there is no {SPACE_MANIFEST} in {}", dir.display()));
    let neighbours = dir.parent().and_then(|parent| files::children(parent).ok()).unwrap_or_default();
    let names: Vec<String> =
        neighbours.iter().filter(|e| e.path().join(SPACE_MANIFEST).is_file()).map(|e| e.file_name().display().to_string()).collect();
    let place = if pin.revision == Revision::Project { " --in-project" } else { "" };
    error.advise(format!("{}. `asp spaces init {}{place}` creates one", choices(pin.id.as_str(), names), pin.id))
}
