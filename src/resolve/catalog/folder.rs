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
use crate::model::lock::{Integrity, Revision};
use crate::model::pin::{Origin, Pin};
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::space::components::SKILL_FILE;
use crate::space::plugin;
use crate::store::folder::{Packages, SpaceFolder};
use crate::store::listing::{Listing, SpaceFile};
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
        Ok(match self.folder.state(&listing) {
            Some(state) if state == *recorded => None,
            Some(_) => Some("a file was added, removed or touched"),
            None => Some("it has only just been edited"),
        })
    }
}

impl GitCatalog<'_> {
    /// The folder that holds a pin's files.
    pub(super) fn space_folder(&self, pin: &Pin) -> Result<SpaceFolder> {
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
        let mut whole = self.space_folder(pin)?;
        let mut manifests = [SPACE_MANIFEST, plugin::MANIFEST, SKILL_FILE].into_iter();
        let Some(manifest) = manifests.find(|name| whole.dir.join(name).is_file()) else {
            return Err(no_space_at(&whole.dir, pin));
        };
        // A single skill becomes a plugin that has only that skill.
        if manifest == SKILL_FILE {
            let name = whole.dir.file_name().unwrap_or(pin.id.as_str().as_ref());
            whole.prefix = Path::new("skills").join(name);
        }
        let folder = self.without_ignored(pin, whole, Path::new(manifest))?;
        let Some(listing) = folder.list()? else {
            return Err(no_space_at(&folder.dir, pin));
        };
        let state = folder.state(&listing);
        let state_file = state
            .as_ref()
            .map(|state| self.ctx.home.area(Area::Pins).join(state));
        let shown_as = folder
            .dir
            .strip_prefix(&self.ctx.cwd)
            .unwrap_or(&folder.dir)
            .to_owned();

        let mut loaded = match self.record_of_state(pin, &folder, state_file.as_deref())? {
            Some(record) => self.open(pin, shown_as, record, None)?,
            None => {
                debug!("hashing {}, whose state is new", folder.dir.display());
                self.hash_folder(pin, &folder, listing, shown_as, state_file)?
            }
        };
        loaded.stored.watch = Some(Watch { folder, state });
        Ok(loaded)
    }

    /// Leaves out what git ignores, wherever others rely on the files: in the lock and in an export.
    /// An `@dev` space that runs here keeps them, since they may be its author's build.
    fn without_ignored(
        &self,
        pin: &Pin,
        whole: SpaceFolder,
        manifest: &Path,
    ) -> Result<SpaceFolder> {
        if self.is_exporting {
            return whole.without_ignored(self.ctx, manifest, Packages::LeftOut);
        }
        if pin.revision != Revision::Project {
            return Ok(whole);
        }
        match whole.without_ignored(self.ctx, manifest, Packages::Linked) {
            // A folder is a usable space without git, and inside a checkout that git cannot open.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ProgramFailed | ErrorKind::ProgramMissing
                ) =>
            {
                let dir = whole.dir.display();
                self.ctx
                    .warn(format!("taking no file in {dir} to be ignored: {error}"));
                Ok(whole)
            }
            outcome => outcome,
        }
    }

    /// The record that was written when the folder was last seen in this state.
    fn record_of_state(
        &self,
        pin: &Pin,
        folder: &SpaceFolder,
        state_file: Option<&Path>,
    ) -> Result<Option<PinRecord>> {
        let Some(state_file) = state_file else {
            return Ok(None);
        };
        let Some(record) = PinRecord::read_if_whole(self.ctx, state_file, pin)? else {
            return Ok(None);
        };
        if may_have_hashed_ignored_files(pin, folder, &record) {
            return Ok(None);
        }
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
        let mut inventory = Inventory::new(listing.included)?;
        let hashes = self.accepted_hashes(folder, &own_files(&listing.original, &inventory))?;
        let twins = inventory.fit_to_disk(self.ctx.home.root())?;
        let mut record = PinRecord::new(inventory.name(), hashes);
        if may_have_hashed_ignored_files(pin, folder, &record) {
            match self.hashes_with_ignored_files(pin) {
                Ok(hashes) => record.integrity.others.extend(hashes),
                // Ignored files may be past any limit. Then no lock can have covered them.
                Err(error) => debug!("cannot hash the ignored files of {}: {error}", pin.id),
            }
        }
        record.left_out = [listing.left_out, twins].concat();
        record.files.extend(state_file);
        if pin.revision == Revision::Project {
            record
                .files
                .push(PinRecord::file(self.ctx, pin, &record.integrity.preferred));
        }
        if let Some(expected) = &pin.expected
            && record.integrity.others.contains(expected)
        {
            record.files.push(PinRecord::file(self.ctx, pin, expected));
        }
        let unwritten = UnwrittenSnapshot {
            inventory,
            repo: None,
        };
        self.open(pin, shown_as, record, Some(unwritten))
    }

    /// What the original and release 0.7 wrote into a lock: they hashed ignored files too.
    fn hashes_with_ignored_files(&self, pin: &Pin) -> Result<Vec<Integrity>> {
        let whole = self.space_folder(pin)?;
        let listing = whole.list()?.unwrap_or_default();
        let inventory = Inventory::new(listing.included)?;
        let files = own_files(&listing.original, &inventory);
        Ok(self.accepted_hashes(&whole, &files)?.into())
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
        let [on_disk, on_disk_variant] = integrity::hash_folder(files)?;
        let Some(converted) = integrity::with_lf_line_ends(files)? else {
            return Ok(AcceptedHashes {
                preferred: on_disk,
                others: vec![on_disk_variant],
            });
        };
        let [with_lf, with_lf_variant] = integrity::hash_folder(&converted)?;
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

/// What the lock's hash covers: the folder's own regular files, and nothing that a link leads to.
fn own_files(original: &[SpaceFile], inventory: &Inventory) -> Vec<HashedFile> {
    let regular = original.iter().filter(|file| file.mode.is_file());
    let own_paths: HashSet<&PathBuf> = regular.map(|file| &file.path).collect();
    let mut files = inventory.files.clone();
    files.retain(|hashed| own_paths.contains(&hashed.file.path));
    files
}

/// Whether ignored files might explain why the lock's hash is not among the record's.
fn may_have_hashed_ignored_files(pin: &Pin, folder: &SpaceFolder, record: &PinRecord) -> bool {
    let differs = |expected| record.integrity.for_lock(Some(expected)) != expected;
    pin.revision == Revision::Project
        && folder.has_ignored_files()
        && pin.expected.as_ref().is_some_and(differs)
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
