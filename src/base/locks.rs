//! File locks. The system releases them when a process dies, so none is ever stale.
//!
//! They are always taken in this order: project, store, registry or mirror, bundle lease.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::home::Area;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Shared,
    Exclusive,
}

#[derive(Debug)]
#[must_use]
pub(crate) struct FileLock(File);

impl FileLock {
    /// Locks an existing file or folder, and says what it waits for if it must wait.
    pub fn wait(ctx: &Context, path: &Path, sharing: Sharing, what: &str) -> Result<Self> {
        if let Some(lock) = Self::attempt(path, sharing)? {
            return Ok(lock);
        }
        ctx.note(format!(
            "waiting for another asp command to finish with {what}"
        ));
        Self::block(path, sharing)
    }

    pub fn block(path: &Path, sharing: Sharing) -> Result<Self> {
        let file = fs_err::File::open(path)?.into_file();
        match sharing {
            Sharing::Shared => file.lock_shared(),
            Sharing::Exclusive => file.lock(),
        }
        .map_err(|error| cannot_lock(path, error))?;
        Ok(Self(file))
    }

    /// `None` if somebody else holds the lock, or the path is gone.
    pub fn attempt(path: &Path, sharing: Sharing) -> Result<Option<Self>> {
        let Some(file) = files::optional(fs_err::File::open(path))? else {
            return Ok(None);
        };
        let file = file.into_file();
        let outcome = match sharing {
            Sharing::Shared => file.try_lock_shared(),
            Sharing::Exclusive => file.try_lock(),
        };
        match outcome {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot_lock(path, error)),
        }
    }

    /// A place to lock under `ASP_HOME`, for something that may not exist yet.
    pub fn place(ctx: &Context, name: &str) -> Result<PathBuf> {
        let path = ctx.home.area(Area::Locks).join(name);
        fs_err::create_dir_all(&path)?;
        Ok(path)
    }

    pub fn named(ctx: &Context, name: &str, sharing: Sharing, what: &str) -> Result<Self> {
        Self::wait(ctx, &Self::place(ctx, name)?, sharing, what)
    }

    /// Builders share the store; `gc` and repairs have it to themselves.
    pub fn store(ctx: &Context, sharing: Sharing) -> Result<Self> {
        Self::named(ctx, "store", sharing, "the store")
    }

    /// Another handle to the same lock, which is held until both are closed.
    pub fn share(&self) -> Result<File> {
        Ok(self.0.try_clone()?)
    }

    /// A handle from [`Self::share`].
    pub fn inherited(file: File) -> Self {
        Self(file)
    }

    /// Hands the lock on to the program that this process becomes.
    pub fn keep_across_exec(&self) -> Result<()> {
        Ok(fcntl_setfd(&self.0, FdFlags::empty()).map_err(std::io::Error::from)?)
    }
}

fn cannot_lock(path: &Path, error: std::io::Error) -> Error {
    Error::from(error).context(format!("cannot lock {}", path.display()))
}
