//! Deleting large folders without keeping the user waiting.
//!
//! A folder leaves its place by one rename, into `trash-v1`. Little trash is deleted at once, and
//! more by `asp sweep` in the background. Whoever empties the trash takes all that a kill has left.

use std::collections::HashSet;
use std::io::ErrorKind::{CrossesDevices, QuotaExceeded, StorageFull};
use std::path::Path;
use std::process::Command;

use fs_err as fs;

use super::context::Context;
use super::error::{Error, Result};
use super::files::{self, optional};
use super::home::Area;
use super::locks::{FileLock, Sharing};
use super::{digest, os};

/// So many files and folders go in a fraction of a second, even on a slow disk.
const DELETED_AT_ONCE: usize = 500;

/// Takes a file or folder of `ASP_HOME` away. The caller then calls [`empty`].
pub(crate) fn put(ctx: &Context, path: &Path) -> Result<()> {
    let Some(metadata) = optional(fs::symlink_metadata(path))? else {
        return Ok(());
    };
    if metadata.is_dir() {
        // A folder changes its parent only if it is writable.
        optional(fs::set_permissions(path, os::fs::permissions(0o700)))?;
    }
    let trash = ctx.home.area(Area::Trash);
    // Homes with logins end here too.
    if let Err(error) = files::create_private_dir(&trash) {
        tracing::debug!("deleting in place, as a full disk needs: {error}");
        return files::discard(path);
    }
    match fs::rename(path, trash.join(digest::random())) {
        Err(error) if matches!(error.kind(), CrossesDevices | StorageFull | QuotaExceeded) => {
            let _activity = ctx.reporter.activity("Deleting");
            files::discard(path)
        }
        moved => optional(moved).map(drop),
    }
}

/// Deletes the trash, or starts a process that does. What cannot be deleted is passed over, so in
/// the end it is all that remains, and fails this call.
pub(crate) fn empty(ctx: &Context) -> Result<()> {
    let _activity = ctx.reporter.activity("Deleting");
    let deletion = Deletion::run(ctx, DELETED_AT_ONCE)?;
    if deletion.allowance == 0
        && let Err(error) = start_sweeping(ctx)
    {
        tracing::debug!("nothing deletes in the background: {error}");
        return sweep(ctx);
    }
    deletion.failure.map_or(Ok(()), Err)
}

/// For a command whose work is done, even if some of the trash stays.
pub(crate) fn empty_or_warn(ctx: &Context) {
    if let Err(error) = empty(ctx) {
        ctx.warn(format!("some old files must be deleted by hand: {error}"));
    }
}

/// [`put`], and then [`empty`].
pub(crate) fn discard(ctx: &Context, path: &Path) -> Result<()> {
    put(ctx, path)?;
    empty(ctx)
}

/// Deletes all of the trash, however long that takes.
pub(crate) fn sweep(ctx: &Context) -> Result<()> {
    Deletion::run(ctx, usize::MAX)?.failure.map_or(Ok(()), Err)
}

fn start_sweeping(ctx: &Context) -> Result<()> {
    let (mut command, home) = (Command::new(ctx.executable()?), ctx.home.root());
    command.arg("sweep").env("ASP_HOME", home).current_dir(home);
    Ok(os::process::start_detached(&mut command)?)
}

struct Deletion {
    /// How many more files and folders it may delete.
    allowance: usize,
    failure: Option<Error>,
}

impl Deletion {
    /// One process deletes at a time. It looks again once it has let go of the lock, so whoever
    /// found the lock taken can leave their trash to it.
    fn run(ctx: &Context, allowance: usize) -> Result<Self> {
        let trash = ctx.home.area(Area::Trash);
        let mut deletion = Self {
            allowance,
            failure: None,
        };
        let mut tried = HashSet::new();
        while deletion.allowance > 0 {
            let mut entries = files::all_children(&trash)?;
            entries.retain(|entry| tried.insert(entry.file_name()));
            if entries.is_empty() {
                break;
            }
            let Some(_lock) = FileLock::try_acquire(&trash, Sharing::Exclusive)? else {
                break;
            };
            for entry in entries {
                deletion.remove(&entry.path());
            }
        }
        Ok(deletion)
    }

    fn remove(&mut self, path: &Path) {
        if self.allowance > 0
            && let Err(error) = self.try_remove(path)
        {
            self.failure.get_or_insert(error);
        }
    }

    fn try_remove(&mut self, path: &Path) -> Result<()> {
        self.allowance -= 1;
        if !optional(fs::symlink_metadata(path))?.is_some_and(|found| found.is_dir()) {
            optional(fs::remove_file(path))?;
            return Ok(());
        }
        optional(fs::set_permissions(path, os::fs::permissions(0o700)))?;
        for child in files::all_children(path)? {
            self.remove(&child.path());
        }
        if self.allowance > 0 {
            optional(fs::remove_dir(path))?;
        }
        Ok(())
    }
}
