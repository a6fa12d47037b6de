//! Spaces that live in a folder and may be edited at any time.
//!
//! An edit is noticed from `stat` alone. That cannot see a second edit within one tick of the file
//! system's clock, so the state of a folder that changed a moment ago is never remembered.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::listing::Listing;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::files;
use crate::store::volume::{Content, DiskVolume};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Folder {
    /// The path as the reference gives it, which may pass through links.
    pub dir: PathBuf,
    /// Links are followed up to here.
    boundary: PathBuf,
}

impl Folder {
    /// `owner` is the project or registry. It bounds links where no git checkout does.
    pub fn new(dir: PathBuf, owner: &Path) -> Result<Self> {
        let real = |path: &Path| {
            Ok::<_, crate::Error>(
                files::optional(fs_err::canonicalize(path))?.unwrap_or_else(|| path.to_owned()),
            )
        };
        let (inner, owner) = (real(&dir)?, real(owner)?);
        let boundary = files::checkout_root(&inner)
            .unwrap_or(if inner.starts_with(&owner) {
                &owner
            } else {
                &inner
            })
            .to_owned();
        Ok(Self { dir, boundary })
    }

    /// `None` if the folder is not there.
    pub fn list(&self) -> Result<Option<Listing>> {
        let Some(real) =
            files::optional(fs_err::canonicalize(&self.dir))?.filter(|real| real.is_dir())
        else {
            return Ok(None);
        };
        match real.strip_prefix(&self.boundary) {
            Ok(inner) => Listing::of(&DiskVolume(self.boundary.clone()), inner, Path::new("")),
            Err(_) => Listing::of(&DiskVolume(real), Path::new(""), Path::new("")),
        }
    }
}

/// A name for the present state of a listed folder. `None` while it is too fresh to trust.
pub(crate) fn state(listing: &Listing) -> Option<String> {
    let now = SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()?;
    let mut digest = Digest::default();
    for entry in &listing.carried {
        digest.add_path(&entry.path);
        if let Content::Disk(source, stamp) = &entry.content {
            let (seconds, nanos) = (
                u64::try_from(stamp.changed.0).ok()?,
                u32::try_from(stamp.changed.1).ok()?,
            );
            let tick = Duration::from_millis(if nanos == 0 { 2000 } else { 25 });
            if Duration::new(seconds, nanos).abs_diff(now) < tick {
                return None;
            }
            digest.add_path(source).add(
                [stamp.size, stamp.inode, seconds, nanos.into()]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            );
        }
    }
    for note in &listing.left_out {
        digest.add(note);
    }
    Some(digest.name())
}
