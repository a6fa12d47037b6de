//! A space's files in the store, named by a hash of their paths, modes and contents.

use std::collections::BTreeSet;
use std::path::Path;

use fs_err as fs;

use super::git::{FileMode, ObjectId, Repo};
use super::listing::SpaceFile;
use super::volume::{Content, DirEntry, DiskVolume, Volume};
use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os::fs::Readers;
use crate::base::seal::{self, Proof};
use crate::base::{files, limits, os};

/// Nothing in the store is writable.
pub(super) const STORED_FOLDER_MODE: u32 = 0o555;

pub(super) fn stored_file_mode(is_executable: bool, readers: Readers) -> u32 {
    readers.limit(if is_executable { 0o555 } else { 0o444 })
}

/// Whether the snapshot at `dir` is there and undamaged. It is read only if that is in doubt.
pub(crate) fn is_whole(dir: &Path) -> Result<bool> {
    seal::is_whole(dir, Proof::Name(is_sound))
}

/// Reads a snapshot, and says whether its folder is named after the hash of what it holds.
pub(crate) fn is_sound(dir: &Path) -> Result<bool> {
    let mut inventory = Inventory::read_stored(dir)?;
    if inventory.is_named_by(dir) {
        return Ok(true);
    }
    // A Python hook that runs as root writes its cache even into a read-only folder.
    inventory
        .files
        .retain(|hashed| !hashed.file.path.iter().any(files::is_litter));
    Ok(inventory.is_named_by(dir))
}

/// A file with the SHA-1 that git gives its content. A snapshot is checked without its repository,
/// so its name must not depend on that repository's format.
#[derive(Clone)]
pub(crate) struct HashedFile {
    pub file: SpaceFile,
    pub id: ObjectId,
    readers: Readers,
}

/// The files of a snapshot, sorted by path.
pub(crate) struct Inventory {
    pub files: Vec<HashedFile>,
}

impl Inventory {
    /// Of files that are in no repository.
    pub fn new(files: Vec<SpaceFile>) -> Result<Self> {
        Self::hashing(files, None)
    }

    pub fn in_repo(ctx: &Context, files: Vec<SpaceFile>, repo: &Repo) -> Result<Self> {
        let ids = files.iter().filter_map(|file| file.content.git_id());
        repo.fetch_missing(ids.filter(|id| !id.is_sha1()))?;
        Self::hashing(files, Some((ctx, repo)))
    }

    fn hashing(mut files: Vec<SpaceFile>, git: Option<(&Context, &Repo)>) -> Result<Self> {
        let repo = git.map(|(_, repo)| repo);
        files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        // Most files in git have their ids already. The others must be read, so their size comes first.
        let to_read = files
            .iter()
            .filter(|file| !file.content.git_id().is_some_and(|id| id.is_sha1()));
        check_total_size(to_read, repo)?;
        let mut hashed = Vec::with_capacity(files.len());
        for file in files {
            let id = match &file.content {
                Content::Git(id) if id.is_sha1() => *id,
                Content::Git(id) if let Some((ctx, repo)) = git => repo.sha1_of_blob(ctx, *id)?,
                Content::Disk(source, _) if file.mode.is_file() => hash_file(source)?,
                Content::Lfs(download) => hash_file(&download.file)?,
                _ => ObjectId::hash_blob(&file.content.read(file.mode, repo)?)?,
            };
            let readers = match &file.content {
                // A private folder in the space keeps the files inside it private too.
                Content::Disk(source, _) => {
                    Readers::for_paths(source.ancestors().take(file.path.iter().count()))
                }
                _ => Readers::Everyone,
            };
            hashed.push(HashedFile { file, id, readers });
        }
        Ok(Self { files: hashed })
    }

    /// What a snapshot on disk really holds.
    pub fn read_stored(dir: &Path) -> Result<Self> {
        let volume = DiskVolume(dir.to_owned());
        let mut files = Vec::new();
        collect_files(&volume, &volume.root(), Path::new(""), &mut files)?;
        Self::new(files)
    }

    /// The snapshot's name: its hash, and a second one if some of its files are private.
    pub fn name(&self) -> String {
        if self.readers() == Readers::Everyone {
            return self.hash();
        }
        let mut modes = Digest::default();
        for hashed in &self.files {
            modes.add([hashed.readers as u8]);
        }
        format!("{}-{}", self.hash(), &modes.name()[..8])
    }

    /// Whether the snapshot at `dir` is named after these files.
    fn is_named_by(&self, dir: &Path) -> bool {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        name.split('-').next() == Some(&self.hash())
    }

    /// Who may read every file. The snapshot's folder admits nobody else, and whatever is
    /// generated from the snapshot takes its readers from that folder.
    fn readers(&self) -> Readers {
        let of_files = self.files.iter().map(|hashed| hashed.readers);
        of_files.min().unwrap_or(Readers::Everyone)
    }

    /// A hash of the files' paths, kinds and contents.
    pub fn hash(&self) -> String {
        let mut digest = Digest::default();
        for HashedFile { file, id, .. } in &self.files {
            digest
                .add_path(&file.path)
                .add(file.mode.octal())
                .add(id.as_bytes());
        }
        digest.full()
    }

    /// Stores the snapshot at `dir`, unless it is there and whole.
    pub fn write(&self, ctx: &Context, dir: &Path, repo: Option<&Repo>) -> Result<()> {
        if is_whole(dir)? {
            return Ok(());
        }
        if let Some(repo) = repo {
            let contents = self.files.iter().map(|hashed| &hashed.file.content);
            repo.fetch_missing(contents.filter_map(Content::git_id))?;
        }
        check_total_size(self.files.iter().map(|hashed| &hashed.file), repo)?;
        let readers = self.readers();
        seal::rebuild(dir, Proof::Name(is_sound), |staging| {
            files::set_mode(staging, readers.limit(0o755))?;
            self.write_files(ctx, staging, repo)
        })?;
        files::set_mode(dir, readers.limit(STORED_FOLDER_MODE))
    }

    fn write_files(&self, ctx: &Context, staging: &Path, repo: Option<&Repo>) -> Result<()> {
        // The set's order puts each folder before those inside it.
        let mut folders: BTreeSet<&Path> = BTreeSet::new();
        for hashed in &self.files {
            folders.extend(hashed.file.path.ancestors().skip(1));
        }
        folders.remove(Path::new(""));
        for folder in &folders {
            fs::create_dir(staging.join(folder))?;
        }

        // Links come last, so that nothing is ever written through one.
        let (links, regular): (Vec<_>, Vec<_>) = self
            .files
            .iter()
            .partition(|hashed| hashed.file.mode == FileMode::Link);
        for hashed in regular.into_iter().chain(links) {
            hashed.write(ctx, staging, repo)?;
        }

        for folder in folders {
            let path = staging.join(folder);
            if path.is_dir() {
                files::set_mode(&path, STORED_FOLDER_MODE)?;
            }
        }
        Ok(())
    }
}

impl HashedFile {
    fn write(&self, ctx: &Context, staging: &Path, repo: Option<&Repo>) -> Result<()> {
        let (content, path) = (&self.file.content, staging.join(&self.file.path));
        if self.file.mode == FileMode::Link {
            let target = content.read(FileMode::Link, repo)?;
            self.check_unchanged(|| ObjectId::hash_blob(&target))?;
            return Ok(os::fs::symlink(os::bytes::to_name(&target), &path)?);
        }
        let mode = stored_file_mode(self.file.mode == FileMode::Executable, self.readers);
        content.copy_to(ctx, &mut os::fs::new_file(&path, mode)?, repo)?;
        self.check_unchanged(|| hash_file(&path))
    }

    /// A file on disk may have been saved since it was hashed. `hash_copy` gives the copy's id.
    fn check_unchanged(&self, hash_copy: impl FnOnce() -> Result<ObjectId>) -> Result<()> {
        if let Content::Disk(source, _) = &self.file.content
            && hash_copy()? != self.id
        {
            let message = format!("{} changed while it was being read", source.display());
            return Err(Error::new(ErrorKind::Conflict, message).hint("run the command again"));
        }
        Ok(())
    }
}

fn hash_file(path: &Path) -> Result<ObjectId> {
    ObjectId::hash_file(fs::File::open(path)?.file()).map_err(|error| error.context(path.display()))
}

fn check_total_size<'a>(
    files: impl Iterator<Item = &'a SpaceFile>,
    repo: Option<&Repo>,
) -> Result<()> {
    let mut size = 0;
    for file in files {
        size += file.content.size(repo)?;
    }
    limits::check_size("the space", size, limits::SPACE_BYTES)
}

/// Adds every file and link below `folder`, whose path is `prefix`. No link is followed.
fn collect_files(
    volume: &DiskVolume,
    folder: &DirEntry,
    prefix: &Path,
    files: &mut Vec<SpaceFile>,
) -> Result<()> {
    for entry in volume.list(folder)? {
        let path = prefix.join(&entry.name);
        if entry.mode == FileMode::Folder {
            collect_files(volume, &entry, &path, files)?;
        } else {
            files.push(SpaceFile {
                path,
                mode: entry.mode,
                content: entry.content,
            });
        }
    }
    Ok(())
}
