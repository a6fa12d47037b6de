//! Pins of project and dev spaces, whose files lie in a folder that may be edited.

use std::collections::HashSet;
use std::path::Path;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::content::{Found, Pending};
use super::{GitCatalog, PinRecord};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::wording::choices;
use crate::model::id::space_path;
use crate::model::lock::{Integrity, Revision};
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::resolve::solver::Pin;
use crate::space::plugin;
use crate::store::folder::{self, Folder};
use crate::store::git::Git;
use crate::store::integrity;
use crate::store::listing::Entry;
use crate::store::snapshot::Inventory;

/// A folder that may be edited, and the state that it was read in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(super) folder: Folder,
    state: Option<String>,
}

impl Watch {
    pub fn is_unchanged(&self) -> Result<bool> {
        Ok(self.state.is_some()
            && self
                .folder
                .list()?
                .and_then(|listing| folder::state(&listing))
                == self.state)
    }
}

impl GitCatalog<'_> {
    pub(super) fn folder(&self, pin: &Pin) -> Result<Folder> {
        let by_path = files::normalized(&self.base.join(&pin.path));
        let is_registry_id = pin.path == space_path(&pin.id) || !pin.path.contains('/');
        if pin.revision == Revision::Project
            || !is_registry_id
            || (pin.path != space_path(&pin.id) && by_path.is_dir())
        {
            return Folder::new(by_path, &self.base);
        }
        match self
            .registry
            .dev_tree()
            .map(|registry| (registry.join(space_path(&pin.id)), registry))
        {
            Ok((dir, registry)) if dir.is_dir() || !by_path.is_dir() => Folder::new(dir, &registry),
            Err(error) if !by_path.is_dir() => Err(error),
            // `space:path:spaces/ID@dev` is locked exactly like the registry's `ID@dev`.
            _ => Folder::new(by_path, &self.base),
        }
    }

    /// Every hash that a lock may have for these files. `core.autocrlf` must not make teammates disagree.
    fn hashes(&self, folder: &Folder, own: &[(&Entry, ObjectId)]) -> Result<Vec<Integrity>> {
        let mut hashes = integrity::of_folder(own)?.to_vec();
        if let Some(committed) = integrity::with_plain_line_ends(own)? {
            let setting = Git::new(self.ctx, &folder.dir)
                .args(["config", "--type=bool-or-str", "core.autocrlf"])
                .stdout_if_ok()?;
            let place = if matches!(setting.as_deref(), Some("true" | "input")) {
                0
            } else {
                hashes.len()
            };
            hashes.splice(place..place, integrity::of_folder(&committed)?);
        }
        Ok(hashes)
    }

    pub(super) fn read_folder(&self, pin: &Pin) -> Result<Found> {
        let folder = self.folder(pin)?;
        let is_manifest = |name: &&str| folder.dir.join(name).is_file();
        let listing = if [SPACE_MANIFEST, plugin::MANIFEST].iter().any(is_manifest) {
            folder.list()?
        } else {
            None
        };
        let listing = listing.ok_or_else(|| no_space_at(&folder.dir, pin))?;
        let state = folder::state(&listing);
        let memo = state
            .as_ref()
            .map(|state| self.ctx.home.area(Area::Pins).join(state));
        let origin = folder
            .dir
            .strip_prefix(&self.ctx.cwd)
            .unwrap_or(&folder.dir)
            .to_owned();
        let mut found = match memo
            .as_ref()
            .map(|memo| PinRecord::read(self.ctx, memo))
            .transpose()?
            .flatten()
        {
            Some(record)
                if pin.revision == Revision::Dev
                    || PinRecord::file(self.ctx, pin, &record.integrity[0]).exists() =>
            {
                self.found(pin, origin, record, None)?
            }
            _ => {
                let own: HashSet<&Path> = listing
                    .stored
                    .iter()
                    .filter(|e| e.mode.is_file())
                    .map(|e| e.path.as_path())
                    .collect();
                let inventory = Inventory::new(listing.carried.clone(), None)?;
                let hashed: Vec<_> = inventory
                    .0
                    .iter()
                    .filter(|(entry, _)| own.contains(&*entry.path))
                    .map(|(entry, id)| (entry, *id))
                    .collect();
                let integrity = self.hashes(&folder, &hashed)?;
                let by_hash = (pin.revision == Revision::Project)
                    .then(|| PinRecord::file(self.ctx, pin, &integrity[0]));
                let files = memo.into_iter().chain(by_hash).collect();
                let record = PinRecord {
                    files,
                    left_out: listing.left_out,
                    ..PinRecord::new(inventory.hash(), integrity)
                };
                self.found(
                    pin,
                    origin,
                    record,
                    Some(Pending {
                        inventory,
                        repo: None,
                    }),
                )?
            }
        };
        found.stored.watch = Some(Watch { folder, state });
        Ok(found)
    }
}

fn no_space_at(dir: &Path, pin: &Pin) -> Error {
    let error = Error::unsorted(format!("there is no {SPACE_MANIFEST} in {}", dir.display()));
    let neighbours = dir
        .parent()
        .and_then(|parent| files::children(parent).ok())
        .unwrap_or_default();
    let names: Vec<String> = neighbours
        .iter()
        .filter(|e| e.path().join(SPACE_MANIFEST).is_file())
        .map(|e| e.file_name().display().to_string())
        .collect();
    let place = if pin.revision == Revision::Project {
        " --in-project"
    } else {
        ""
    };
    error.hint(format!(
        "{}. `asp spaces init {}{place}` creates one",
        choices(pin.id.as_str(), names),
        pin.id
    ))
}
