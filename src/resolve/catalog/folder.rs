//! Reads project spaces and `@dev` spaces, whose files lie in a folder that may be edited.
//!
//! Hashing every file on every run would be slow. So the folder is only listed, and what `stat`
//! says about its files is hashed into a *state*. A record named after that state leads to the
//! snapshot. The files themselves are read only if there is no such record.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::debug;

use super::content::{LoadedSpace, UnwrittenSnapshot};
use super::record::AcceptedHashes;
use super::{GitCatalog, PinRecord};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::wording::choices;
use crate::model::lock::Revision;
use crate::model::pin::{Origin, Pin};
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::space::plugin;
use crate::store::folder::{self, SpaceFolder};
use crate::store::listing::Listing;
use crate::store::snapshot::{HashedFile, Inventory};
use crate::store::{git, integrity};

/// A folder that may be edited, and the state in which it was read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(super) folder: SpaceFolder,
    /// `None` if the folder had changed too recently for its state to be trusted.
    state: Option<String>,
}

impl Watch {
    pub fn is_unchanged(&self) -> Result<bool> {
        let Some(reason) = self.find_change()? else {
            return Ok(true);
        };
        debug!("{} counts as changed: {reason}", self.folder.dir.display());
        Ok(false)
    }

    fn find_change(&self) -> Result<Option<&'static str>> {
        let Some(recorded) = &self.state else {
            return Ok(Some("it had only just been edited when it was last read"));
        };
        let Some(listing) = self.folder.list()? else {
            return Ok(Some("it is gone"));
        };
        Ok(match folder::state(&listing) {
            Some(state) if state == *recorded => None,
            Some(_) => Some("a file was added, removed or touched"),
            None => Some("it has only just been edited"),
        })
    }
}

impl GitCatalog<'_> {
    /// The folder that holds a pin's files.
    pub(super) fn folder_of(&self, pin: &Pin) -> Result<SpaceFolder> {
        let relative = pin.path();
        let in_project = files::normalized(&self.root.join(&relative));
        if pin.origin != Origin::Registry {
            return SpaceFolder::new(in_project, &self.root);
        }
        // `space:ID@dev` means the registry's working tree. If that lacks the space, the project's
        // `spaces/ID` stands in, as when the project is itself a checkout of the registry.
        match self.registry.dev_tree() {
            Ok(registry) if registry.join(&relative).is_dir() || !in_project.is_dir() => {
                SpaceFolder::new(registry.join(&relative), &registry)
            }
            Err(error) if !in_project.is_dir() => Err(error),
            _ => SpaceFolder::new(in_project, &self.root),
        }
    }

    pub(super) fn read_folder(&self, pin: &Pin) -> Result<LoadedSpace> {
        let folder = self.folder_of(pin)?;
        let has_manifest = folder.dir.join(SPACE_MANIFEST).is_file()
            || folder.dir.join(plugin::MANIFEST).is_file();
        if !has_manifest {
            return Err(no_space_at(&folder.dir, pin));
        }
        let Some(listing) = folder.list()? else {
            return Err(no_space_at(&folder.dir, pin));
        };
        let state = folder::state(&listing);
        let state_file = state
            .as_ref()
            .map(|state| self.ctx.home.area(Area::Pins).join(state));
        let shown_as = folder
            .dir
            .strip_prefix(&self.ctx.cwd)
            .unwrap_or(&folder.dir)
            .to_owned();

        let mut loaded = match self.record_of_state(pin, state_file.as_deref())? {
            Some(record) => self.open(pin, shown_as, record, None)?,
            None => {
                debug!("hashing {}, whose state is new", folder.dir.display());
                self.hash_folder(pin, &folder, listing, shown_as, state_file)?
            }
        };
        loaded.stored.watch = Some(Watch { folder, state });
        Ok(loaded)
    }

    /// The record that was written when the folder was last seen in this state.
    fn record_of_state(&self, pin: &Pin, state_file: Option<&Path>) -> Result<Option<PinRecord>> {
        let Some(state_file) = state_file else {
            return Ok(None);
        };
        let Some(record) = PinRecord::read(self.ctx, state_file)? else {
            return Ok(None);
        };
        // A project's space also needs a record under its hash, by which `diff` and `gc` find it
        // from the lock. That one is missing if the folder was so far read only as `@dev`.
        if pin.revision != Revision::Dev
            && !PinRecord::file(self.ctx, pin, &record.integrity.preferred).exists()
        {
            return Ok(None);
        }
        Ok(Some(record))
    }

    fn hash_folder(
        &self,
        pin: &Pin,
        folder: &SpaceFolder,
        listing: Listing,
        shown_as: PathBuf,
        state_file: Option<PathBuf>,
    ) -> Result<LoadedSpace> {
        let inventory = Inventory::new(listing.included, None)?;
        // The lock's hash covers the folder's own regular files, and nothing that a link leads to.
        let regular = listing.original.iter().filter(|file| file.mode.is_file());
        let own_paths: HashSet<&PathBuf> = regular.map(|file| &file.path).collect();
        let mut own_files = inventory.files.clone();
        own_files.retain(|hashed| own_paths.contains(&hashed.file.path));

        let mut record =
            PinRecord::new(inventory.hash(), self.accepted_hashes(folder, &own_files)?);
        record.left_out = listing.left_out;
        record.files.extend(state_file);
        if pin.revision == Revision::Project {
            record
                .files
                .push(PinRecord::file(self.ctx, pin, &record.integrity.preferred));
        }
        let unwritten = UnwrittenSnapshot {
            inventory,
            repo: None,
        };
        self.open(pin, shown_as, record, Some(unwritten))
    }

    /// Every hash that a lock may have for these files.
    ///
    /// With `core.autocrlf`, one teammate has CRLF on disk where another has LF. They must agree on
    /// the lock, so both forms are accepted, and the form that git commits is the one to write.
    fn accepted_hashes(
        &self,
        folder: &SpaceFolder,
        files: &[HashedFile],
    ) -> Result<AcceptedHashes> {
        let [on_disk, on_disk_variant] = integrity::of_folder(files)?;
        let Some(converted) = integrity::with_lf_line_ends(files)? else {
            return Ok(AcceptedHashes {
                preferred: on_disk,
                others: vec![on_disk_variant],
            });
        };
        let [with_lf, with_lf_variant] = integrity::of_folder(&converted)?;
        let commits_lf = match git::commits_lf_line_ends(self.ctx, &folder.dir) {
            Ok(answer) => answer,
            // A folder is a usable space even inside a checkout that git cannot open.
            Err(error) if error.kind() == ErrorKind::ProgramFailed => {
                self.ctx
                    .warn(format!("taking core.autocrlf to be off: {error}"));
                false
            }
            Err(error) => return Err(error),
        };
        if commits_lf {
            Ok(AcceptedHashes {
                preferred: with_lf,
                others: vec![with_lf_variant, on_disk, on_disk_variant],
            })
        } else {
            Ok(AcceptedHashes {
                preferred: on_disk,
                others: vec![on_disk_variant, with_lf, with_lf_variant],
            })
        }
    }
}

fn no_space_at(dir: &Path, pin: &Pin) -> Error {
    let message = format!("there is no {SPACE_MANIFEST} in {}", dir.display());
    let suggestions = choices(pin.id.as_str(), neighbouring_spaces(dir));
    let id = &pin.id;
    let hint = match pin.origin {
        Origin::Project => {
            format!("{suggestions}. `asp spaces init {id} --in-project` creates one")
        }
        Origin::Registry => format!("{suggestions}. `asp spaces init {id}` creates one"),
        _ => format!("check the path. {suggestions}"),
    };
    Error::new(ErrorKind::NotFound, message).hint(hint)
}

/// The names of the spaces beside `dir`. They only serve a hint, so a failure gives none.
fn neighbouring_spaces(dir: &Path) -> Vec<String> {
    let mut names = Vec::new();
    if let Some(parent) = dir.parent()
        && let Ok(neighbours) = files::children(parent)
    {
        for entry in neighbours {
            if entry.path().join(SPACE_MANIFEST).is_file() {
                names.push(entry.file_name().display().to_string());
            }
        }
    }
    names
}
