//! Modes, links and inodes.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::{Errno, FdFlags};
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
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn changed_at(self) -> SystemTime {
        let (seconds, nanoseconds) = self.changed;
        let seconds = Duration::from_secs(seconds.unsigned_abs());
        SystemTime::UNIX_EPOCH + seconds + Duration::from_nanos(nanoseconds.unsigned_abs())
    }
}

/// Who may read a file. A copy of it must not have more readers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readers {
    Owner,
    Group,
    Everyone,
}

impl Readers {
    /// Links are followed. A file that cannot be examined cannot be copied either.
    pub fn for_path(path: impl AsRef<Path>) -> Self {
        match path.as_ref().metadata().map(|metadata| metadata.mode()) {
            Ok(mode) if mode & 0o044 == 0 => Self::Owner,
            Ok(mode) if mode & 0o004 == 0 => Self::Group,
            _ => Self::Everyone,
        }
    }

    /// Those who may read every one of `paths`.
    pub fn for_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        paths
            .into_iter()
            .map(Self::for_path)
            .min()
            .unwrap_or(Self::Everyone)
    }

    /// `mode` without the rights of anybody but these readers.
    pub fn limit(self, mode: u32) -> u32 {
        match self {
            Self::Owner => mode & 0o700,
            Self::Group => mode & 0o770,
            Self::Everyone => mode,
        }
    }

    /// The mode of a writable file for these readers, before the umask applies.
    pub fn file_mode(self, executable: bool) -> u32 {
        self.limit(if executable { 0o777 } else { 0o666 })
    }
}

pub(crate) fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

/// The permission bits.
pub(crate) fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// How many hard links a file has.
pub(crate) fn names_of(metadata: &Metadata) -> u64 {
    metadata.nlink()
}

/// Whether these are the permission bits, the sticky one included.
pub(crate) fn has_mode(metadata: &Metadata, mode: u32) -> bool {
    metadata.mode() & 0o1777 == mode
}

pub(crate) fn has_executable_bit(metadata: &Metadata) -> bool {
    metadata.mode() & 0o111 != 0
}

pub(crate) fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// The error's kind is `Unsupported` on a file system that lacks the flags, such as NFS.
fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<()> {
    rustix::fs::renameat_with(CWD, from, CWD, to, flags).map_err(|errno| match errno {
        Errno::INVAL | Errno::NOSYS | Errno::NOTSUP => io::ErrorKind::Unsupported.into(),
        _ => errno.into(),
    })
}

/// Gives two files each other's names in one step, if the file system can.
pub(crate) fn swap(one: &Path, other: &Path) -> io::Result<()> {
    rename_with(one, other, RenameFlags::EXCHANGE)
}

/// A rename that fails if something is at `to`.
pub(crate) fn rename_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    match rename_with(from, to, RenameFlags::NOREPLACE) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => match to.symlink_metadata() {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => std::fs::rename(from, to),
        },
        outcome => outcome,
    }
}

/// Opens a file that does not exist yet. It never writes through a link.
pub(crate) fn new_file(path: &Path, mode: u32) -> io::Result<fs_err::File> {
    fs_err::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)
}

pub(crate) fn create_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    new_file(path, mode)?.write_all(bytes)
}

/// Lets the owner read and write a file, and run it if it is `executable`. Other bits stay.
pub(crate) fn allow_owner(path: &Path, found: &Metadata, executable: bool) -> io::Result<()> {
    let mode = found.mode() | if executable { 0o700 } else { 0o600 };
    if mode == found.mode() {
        return Ok(());
    }
    fs_err::set_permissions(path, permissions(mode))
}

/// Creates a folder, and any that lead to it, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> Result<()> {
    let created = std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path);
    created.map_err(|error| Error::from(error).context(format!("cannot create {}", path.display())))
}

/// Reads a file in a folder that a confined program can write, where a link could lead to any file
/// of the user's. `None` if it is missing, or is no regular file.
pub(crate) fn read_untrusted(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    use rustix::fs::OFlags;
    use rustix::io::Errno;

    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, rustix::fs::Mode::empty()) {
        Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR) => return Ok(None),
        opened => std::fs::File::from(opened.map_err(io::Error::from)?),
    };
    if !file.metadata()?.is_file() {
        return Ok(None);
    }
    crate::base::limits::read_stream(path.display().to_string(), file, limit).map(Some)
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

/// Two numbers that change when a file or link is written, replaced or given another mode.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprints {
    /// The size, the mode and the date in seconds. A backup keeps them, and so does a new hard link.
    pub edits: u64,
    /// Includes the inode and its change time, which no program can set back.
    pub all: u64,
}

impl From<&Metadata> for Fingerprints {
    fn from(found: &Metadata) -> Self {
        let modified = [found.mtime(), found.mtime_nsec()].map(i64::cast_unsigned);
        let changed = [found.ctime(), found.ctime_nsec()].map(i64::cast_unsigned);
        let (size, mode) = (found.len(), found.mode().into());
        let facts = [found.ino(), size, mode];
        Self {
            edits: [size, mode, modified[0]].into_iter().fold(0, mix),
            all: facts
                .into_iter()
                .chain(modified)
                .chain(changed)
                .fold(0, mix),
        }
    }
}

/// Adds a number to a fingerprint. Fingerprints are stored, so they must not depend on the release
/// as the standard hasher's results do.
pub(crate) fn mix(fingerprint: u64, number: u64) -> u64 {
    (fingerprint ^ number).wrapping_mul(0x0100_0000_01b3)
}

/// Waits until all that has been written is on disk.
pub(crate) fn flush_all() {
    rustix::fs::sync();
}

/// Fills `buffer` from `offset`, and leaves the file's own position where it is.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Keeps a file open in the program that this process becomes.
pub(crate) fn keep_open_across_exec(file: &File) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(file, FdFlags::empty())?)
}
