//! File locks. The system releases them when a process dies, so none is ever stale.
//!
//! ARCHITECTURE.md gives the order in which they are taken. The named locks under `ASP_HOME` are
//! methods of `Context`.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::error::{Error, Result};
use super::os;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Shared,
    Exclusive,
}

/// A lock on a file or folder, held until this value is dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct FileLock(File);

impl FileLock {
    /// Waits for the lock on an existing file or folder, and tells the user nothing.
    pub fn acquire(path: &Path, sharing: Sharing) -> Result<Self> {
        let file = fs_err::File::open(path)?.into_file();
        let locked = match sharing {
            Sharing::Shared => file.lock_shared(),
            Sharing::Exclusive => file.lock(),
        };
        locked.map_err(|error| cannot_lock(path, error))?;
        Ok(Self(file))
    }

    /// `None` if somebody else holds the lock, or the path is gone.
    pub fn try_acquire(path: &Path, sharing: Sharing) -> Result<Option<Self>> {
        let file = match fs_err::File::open(path) {
            Ok(file) => file.into_file(),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        let locked = match sharing {
            Sharing::Shared => file.try_lock_shared(),
            Sharing::Exclusive => file.try_lock(),
        };
        match locked {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot_lock(path, error)),
        }
    }

    /// Another handle to the same lock, which is held until both are closed.
    pub fn share(&self) -> Result<File> {
        Ok(self.0.try_clone()?)
    }

    /// Takes over a handle that another process made with [`Self::share`].
    pub fn inherited(file: File) -> Self {
        Self(file)
    }

    /// Hands the lock on to the program that this process becomes.
    pub fn keep_across_exec(&self) -> Result<()> {
        Ok(os::fs::keep_open_across_exec(&self.0)?)
    }
}

fn cannot_lock(path: &Path, error: io::Error) -> Error {
    Error::from(error).context(format!("cannot lock {}", path.display()))
}
