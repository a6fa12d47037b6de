//! A space's files in the store, named by a hash of their paths, modes and contents.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fs_err as fs;
use gix::ObjectId;

use super::listing::Entry;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::{files, limits};
use crate::store::git::Repo;
use crate::store::volume::{Content, DiskVolume, Item, Mode, Volume};

/// The entries of a snapshot, each with the git id of its content.
pub(crate) struct Inventory(pub Vec<(Entry, ObjectId)>);

impl Inventory {
    pub fn new(mut entries: Vec<Entry>, repo: Option<&Repo>) -> Result<Self> {
        entries.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        let mut size = 0;
        for entry in entries
            .iter()
            .filter(|entry| !matches!(entry.content, Content::Git(_)))
        {
            size += entry.content.size(repo)?;
        }
        limits::check_size("the space", size, limits::SPACE_BYTES)?;
        let identify = |entry: Entry| {
            let id = match entry.content {
                Content::Git(id) => id,
                _ => blob_id(&entry.content.read(entry.mode, repo)?)?,
            };
            Ok((entry, id))
        };
        entries
            .into_iter()
            .map(identify)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// What a snapshot on disk really holds.
    pub fn of_stored(dir: &Path) -> Result<Self> {
        fn collect(
            volume: &DiskVolume,
            folder: &Item,
            path: &Path,
            entries: &mut Vec<Entry>,
        ) -> Result<()> {
            for item in volume.list(folder)? {
                let path = path.join(&item.name);
                match item.mode {
                    Mode::Folder => collect(volume, &item, &path, entries)?,
                    mode => entries.push(Entry {
                        path,
                        mode,
                        content: item.content,
                    }),
                }
            }
            Ok(())
        }
        let (volume, mut entries) = (DiskVolume(dir.to_owned()), Vec::new());
        collect(&volume, &volume.root(), Path::new(""), &mut entries)?;
        Self::new(entries, None)
    }

    /// The snapshot's name.
    pub fn hash(&self) -> String {
        let mut digest = Digest::default();
        for (entry, id) in &self.0 {
            digest
                .add_path(&entry.path)
                .add(entry.mode.octal())
                .add(id.as_bytes());
        }
        digest.full()
    }

    pub fn write(&self, dir: &Path, repo: Option<&Repo>) -> Result<()> {
        if dir.is_dir() {
            return Ok(());
        }
        let mut size = 0;
        for (entry, _) in &self.0 {
            size += entry.content.size(repo)?;
        }
        limits::check_size("the space", size, limits::SPACE_BYTES)?;
        files::publish(dir, |staging| self.fill(staging, repo))?;
        files::set_mode(dir, 0o555)
    }

    fn fill(&self, staging: &Path, repo: Option<&Repo>) -> Result<()> {
        let parents = self
            .0
            .iter()
            .flat_map(|(entry, _)| entry.path.ancestors().skip(1));
        let folders: BTreeSet<&Path> = parents
            .filter(|folder| !folder.as_os_str().is_empty())
            .collect();
        let folders: Vec<PathBuf> = folders
            .into_iter()
            .map(|folder| staging.join(folder))
            .collect();
        for folder in &folders {
            unless_taken(fs::create_dir(folder))?;
        }
        // Links come last, so that nothing is ever written through one.
        let (links, regular): (Vec<_>, Vec<_>) = self
            .0
            .iter()
            .partition(|(entry, _)| entry.mode == Mode::Link);
        for (entry, id) in regular.into_iter().chain(links) {
            let bytes = entry.content.read(entry.mode, repo)?;
            if let Content::Disk(source, _) = &entry.content
                && blob_id(&bytes)? != *id
            {
                return Err(Error::unsorted(format!(
                    "{} changed while it was being read",
                    source.display()
                ))
                .hint("run the command again"));
            }
            let path = staging.join(&entry.path);
            unless_taken(match entry.mode {
                Mode::Link => os::fs::symlink(os::bytes::to_name(&bytes), &path),
                mode => os::fs::create_file(
                    &path,
                    &bytes,
                    if mode == Mode::Executable {
                        0o555
                    } else {
                        0o444
                    },
                ),
            })?;
        }
        folders
            .iter()
            .filter(|folder| folder.is_dir())
            .try_for_each(|folder| files::set_mode(folder, 0o555))
    }
}

/// On a disk that ignores case, two names can be one. The first stands.
pub(super) fn unless_taken(result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

pub(super) fn blob_id(bytes: &[u8]) -> Result<ObjectId> {
    gix::objs::compute_hash(gix::hash::Kind::Sha1, gix::objs::Kind::Blob, bytes)
        .map_err(|error| Error::unsorted(format!("cannot hash a file: {error}")))
}
