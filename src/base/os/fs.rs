//! Modes, links and inodes.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::AtFlags;
use rustix::io::FdFlags;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

/// What `stat` says about a file: enough to notice an edit without reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    pub inode: u64,
    /// The inode's change time in seconds and nanoseconds. No program can set it back.
    pub changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

pub(crate) fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

pub(crate) fn has_executable_bit(metadata: &Metadata) -> bool {
    metadata.mode() & 0o111 != 0
}

pub(crate) fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// Writes a file that does not exist yet. It never writes through a link.
pub(crate) fn create_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file = fs_err::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?;
    file.write_all(bytes)
}

/// Creates a folder, and any that lead to it, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> Result<()> {
    let created = std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path);
    created.map_err(|error| Error::from(error).context(format!("cannot create {}", path.display())))
}

/// Opens a file that only this user can read, to write at its end.
pub(crate) fn append_private(path: &Path) -> Result<fs_err::File> {
    if let Some(dir) = path.parent() {
        create_private_dir(dir)?;
    }
    Ok(fs_err::OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?)
}

/// Whether an open folder has an entry of this name. It saves walking the folder's path again.
pub(crate) fn has_entry(dir: &File, name: &str) -> bool {
    rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

/// Fills `buffer` from `offset`, and leaves the file's own position where it is.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Keeps a file open in the program that this process becomes.
pub(crate) fn keep_open_across_exec(file: &File) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(file, FdFlags::empty())?)
}
