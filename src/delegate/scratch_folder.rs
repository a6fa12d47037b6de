//! A folder in `ASP_HOME` that goes when it is dropped. `gc` takes one that nobody holds.

use std::path::PathBuf;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{digest, files, trash};

pub(super) struct ScratchFolder {
    pub path: PathBuf,
    ctx: Context,
    _lease: FileLock,
}

impl ScratchFolder {
    /// It is not in the system's temporary folder, which a sandbox replaces and Codex distrusts.
    pub fn new(ctx: &Context) -> Result<Self> {
        let _store_lock = ctx.lock_store(Sharing::Shared)?;
        let path = ctx.home.area(Area::Scratch).join(&digest::random()[..8]);
        files::create_private_dir(&path)?;
        let _lease = FileLock::acquire(&path, Sharing::Shared)?;
        Ok(Self {
            path,
            ctx: ctx.clone(),
            _lease,
        })
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        if let Err(error) = trash::discard(&self.ctx, &self.path) {
            tracing::debug!("`asp gc` will remove {}: {error}", self.path.display());
        }
    }
}
