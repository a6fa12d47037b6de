//! From a pin to verified files in the store.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::{GitCatalog, PinRecord, Watch};
use crate::base::error::{Error, Result};
use crate::base::wording::choices;
use crate::base::{files, limits, parallel};
use crate::model::id::CommitId;
use crate::model::id::space_path;
use crate::model::lock::{Integrity, LockedPlugin, LockedSpace, Revision, SpaceKey};
use crate::model::reference::SpaceRef;
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::resolve::solver::{Description, Pin};
use crate::resolve::source;
use crate::space::components::Survey;
use crate::space::{self, Identity, Space};
use crate::store::git::{Repo, SharedRepo};
use crate::store::integrity;
use crate::store::listing::Listing;
use crate::store::snapshot::Inventory;
use crate::store::volume::Content;

#[derive(Clone)]
pub(crate) struct Stored {
    pub space: Space,
    pub watch: Option<Watch>,
}

pub(super) struct Found {
    description: Rc<Description>,
    pub stored: Stored,
    record: PinRecord,
    /// What must still be written. Nothing is until resolving has succeeded.
    pending: Option<Pending>,
}

pub(super) struct Pending {
    pub inventory: Inventory,
    pub repo: Option<Repo>,
}

impl GitCatalog<'_> {
    pub(super) fn description(&self, pin: &Pin) -> Result<Rc<Description>> {
        let key = pin.key();
        if let Some(found) = self.found.borrow().get(&key) {
            if let Some(watch) = found
                .stored
                .watch
                .as_ref()
                .filter(|_| pin.revision == Revision::Dev)
                && watch.folder.dir != self.folder(pin)?.dir
            {
                return Err(Error::unsorted(format!(
                    "another folder, {}, is also called `{key}`",
                    watch.folder.dir.display()
                ))
                .hint("rename one of the two"));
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
        let Some(record) = PinRecord::of(self.ctx, pin)? else {
            return Ok(None);
        };
        Ok(Some(
            self.found(pin, PathBuf::new(), record, None)?
                .description
                .deps
                .clone(),
        ))
    }

    /// A space as a lock has it. `None` if it was edited since, and its former state is not kept.
    pub fn as_locked(&self, locked: &LockedSpace) -> Result<Option<Space>> {
        let pin = Pin::from(locked);
        if locked.commit.commit().is_some() {
            self.description(&pin)?;
            return Ok(self.store([&pin.key()])?.pop().map(|stored| stored.space));
        }
        PinRecord::of(self.ctx, &pin)?
            .map(|record| Ok(self.found(&pin, PathBuf::new(), record, None)?.stored.space))
            .transpose()
    }

    fn read_commit(&self, pin: &Pin, commit: &CommitId) -> Result<Found> {
        let origin = PathBuf::from(pin.key().as_str());
        if let Some(record) = PinRecord::of(self.ctx, pin)? {
            return self.found(pin, origin, record, None);
        }
        let (volume, listing) = match &pin.source {
            Some(source) => {
                let volume = self.sources.at(
                    source.repository.as_ref().unwrap_or(&source.declared.git),
                    commit,
                )?;
                let listing = source::list(&volume, pin, source)?;
                (volume, listing)
            }
            None => {
                let volume = self.registry.at_commit(commit)?;
                let listing = Listing::of(&volume, Path::new(&space_path(&pin.id)), Path::new(""))?;
                (
                    volume,
                    listing.filter(|listing| listing.carries(Path::new(SPACE_MANIFEST))),
                )
            }
        };
        let listing = listing.ok_or_else(|| {
            Error::unsorted(format!(
                "the commit {} has no space at `{}`",
                commit.short(),
                pin.path
            ))
            .hint("check the id, and that its space.toml is committed")
        })?;
        let inventory = Inventory::new(listing.carried, Some(&volume.repo))?;
        let snapshot = inventory.hash();
        // Only version 1 of the lock is bound to the original's hash, which skips some files.
        let actual = if pin.source.is_some() {
            format!("sha256:{snapshot}").parse()?
        } else {
            integrity::of_commit(&listing.stored)?
        };
        let integrity = match &pin.expected {
            Some(expected)
                if *expected != actual
                    && (pin.source.is_some()
                        || !integrity::commit_matches(&listing.stored, expected)?) =>
            {
                return Err(Error::unsorted(format!(
                    "integrity mismatch: the lock has {expected}, but the commit {} holds {actual}",
                    commit.short()
                ))
                .hint(format!(
                    "restore asp-lock.json from version control, or pin afresh with `asp upgrade {}`",
                    pin.id
                )));
            }
            expected => expected.clone().unwrap_or(actual),
        };
        let record = PinRecord {
            files: vec![PinRecord::file(self.ctx, pin, &integrity)],
            committed: Some(volume.committed),
            left_out: listing.left_out,
            ..PinRecord::new(snapshot, vec![integrity])
        };
        self.found(
            pin,
            origin,
            record,
            Some(Pending {
                inventory,
                repo: Some(volume.repo),
            }),
        )
    }

    fn read_builtin(&self, pin: &Pin) -> Result<Found> {
        let entries = crate::store::builtin::files(pin.id.as_str());
        if entries.is_empty() {
            return Err(Error::unsorted("there is no such built-in space")
                .hint(choices(pin.id.as_str(), crate::store::builtin::names())));
        }
        let inventory = Inventory::new(entries, None)?;
        // It changes with asp itself, and teammates on other releases must agree on the lock.
        let record = PinRecord::new(inventory.hash(), vec![Integrity::unpinned(&pin.revision)]);
        self.found(
            pin,
            pin.key().as_str().into(),
            record,
            Some(Pending {
                inventory,
                repo: None,
            }),
        )
    }

    pub(super) fn found(
        &self,
        pin: &Pin,
        origin: PathBuf,
        mut record: PinRecord,
        pending: Option<Pending>,
    ) -> Result<Found> {
        let dir = record.dir(self.ctx);
        let identity = Identity::read(&pin.id, &origin, &|name| match &pending {
            Some(pending) => pending.text(name, &origin),
            None => space::read_inside(&dir, &origin, Path::new(name), limits::CONFIG_BYTES),
        })?;
        let manifest = &identity.manifest;
        let known = record
            .integrity
            .iter()
            .find(|hash| Some(*hash) == pin.expected.as_ref())
            .or(record.integrity.first());
        let description = Description {
            integrity: known
                .filter(|_| pin.revision != Revision::Dev)
                .cloned()
                .unwrap_or_else(|| Integrity::unpinned(&pin.revision)),
            plugin: LockedPlugin {
                name: manifest.plugin_name().clone(),
                version: manifest.plugin_version().cloned(),
            },
            deps: manifest
                .deps
                .spaces
                .iter()
                .map(|dep| {
                    pin.source
                        .as_ref()
                        .map_or_else(|| dep.clone(), |source| dep.within(&source.name))
                })
                .collect(),
            committed: record.committed,
        };
        let survey = record
            .survey
            .take()
            .filter(Survey::is_current)
            .map(Arc::new);
        let space = Space {
            key: pin.key(),
            identity,
            dir,
            origin,
            left_out: record.left_out.clone(),
            survey,
        };
        Ok(Found {
            description: Rc::new(description),
            stored: Stored { space, watch: None },
            record,
            pending,
        })
    }

    /// Puts described spaces into the store. The caller holds the store's lock.
    pub fn store<'k>(&self, keys: impl IntoIterator<Item = &'k SpaceKey>) -> Result<Vec<Stored>> {
        let mut all = self.found.borrow_mut();
        let keys: Vec<&SpaceKey> = keys.into_iter().collect();
        let mut writes = Vec::new();
        for key in &keys {
            let found = all.get_mut(key).ok_or_else(|| {
                Error::unsorted(format!("{key} was not resolved")).hint("run `asp install`")
            })?;
            if found.stored.space.survey.is_none() {
                let content = found
                    .pending
                    .take()
                    .map(|pending| (pending.inventory, pending.repo.as_ref().map(Repo::shared)));
                writes.push(Write {
                    space: found.stored.space.clone(),
                    record: found.record.clone(),
                    content,
                });
            }
        }

        let _activity = (!writes.is_empty()).then(|| {
            self.ctx
                .reporter
                .activity(&format!("Storing {} spaces", writes.len()))
        });
        for (write, survey) in writes.iter().zip(parallel::map(&writes, Write::perform)?) {
            if let Some(found) = all.get_mut(&write.space.key) {
                found.stored.space.survey = Some(Arc::new(survey));
            }
        }
        Ok(keys
            .into_iter()
            .filter_map(|key| Some(all.get(key)?.stored.clone()))
            .collect())
    }
}

/// The work that one space still needs, in a form that another thread can take.
struct Write {
    space: Space,
    record: PinRecord,
    /// `None` if another release of asp stored the snapshot, and only the survey is missing.
    content: Option<(Inventory, Option<SharedRepo>)>,
}

impl Write {
    fn perform(&self) -> Result<Survey> {
        if let Some((inventory, repo)) = &self.content {
            let repo = repo.as_ref().map(SharedRepo::open);
            inventory
                .write(&self.space.dir, repo.as_ref())
                .map_err(|error| error.context(&self.space.key))?;
        }
        let survey = Survey::of(&self.space)?;
        PinRecord {
            survey: Some(survey.clone()),
            ..self.record.clone()
        }
        .write()?;
        Ok(survey)
    }
}

impl Pending {
    /// Reads a file before its snapshot exists.
    fn text(&self, name: &str, origin: &Path) -> Result<Option<String>> {
        let mut path = PathBuf::from(name);
        // A manifest may be a link to another file of the space.
        for _ in 0..8 {
            let Some((entry, _)) = self
                .inventory
                .0
                .iter()
                .find(|(entry, _)| entry.path == path)
            else {
                break;
            };
            let text = Content::text(
                &entry.content,
                &origin.join(name),
                limits::CONFIG_BYTES,
                self.repo.as_ref(),
            )?;
            if entry.mode.is_file() || matches!(entry.content, Content::Disk(..)) {
                return Ok(Some(text));
            }
            path = files::normalized(&path.with_file_name(text));
        }
        Ok(None)
    }
}
