//! A bundle: one target's files for one harness, immutable and named by its inputs.

mod build;
pub(crate) mod copy;
mod index;
pub(crate) mod record;

use std::path::PathBuf;

use crate::base::context::Context;
use crate::base::digest;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
pub(crate) use build::{build, placement, render, seal};
pub(crate) use index::{INDEX, Index};

/// The MCP servers, with their variables still in place.
pub(crate) const SERVERS: &str = "asp-servers.json";

/// An open bundle. `gc` spares it for as long as the lease is held.
#[derive(Debug)]
pub(crate) struct Bundle {
    pub dir: PathBuf,
    pub index: Index,
    pub lease: FileLock,
}

impl Bundle {
    /// `None` if it is missing or incomplete.
    pub fn open(ctx: &Context, dir: PathBuf) -> Result<Option<Self>> {
        let Some(lease) = FileLock::try_acquire(&dir, Sharing::Shared)? else {
            tracing::debug!("the bundle {} is not built", dir.display());
            return Ok(None);
        };
        match Index::read(&dir)? {
            Some(index) if index.is_whole(ctx, &dir)? => Ok(Some(Self { dir, index, lease })),
            _ => {
                tracing::debug!("the bundle {} lacks some of its files", dir.display());
                Ok(None)
            }
        }
    }

    /// Its name in the store. A copy that `asp build` wrote is named after its path.
    pub fn name(&self) -> String {
        let is_in_store = self
            .dir
            .parent()
            .is_some_and(|area| area.ends_with(Area::Bundles.folder()));
        match self.dir.file_name().and_then(|name| name.to_str()) {
            Some(name) if is_in_store => name.to_owned(),
            _ => format!("copy{}", digest::name_of(&self.dir)),
        }
    }

    pub fn plugin(&self, folder: &str) -> PathBuf {
        self.dir.join("plugins").join(folder)
    }
}
