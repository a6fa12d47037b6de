//! Spaces that live in a folder and may be edited at any time.
//!
//! An edit is noticed from `stat` alone. That cannot see a second edit within one tick of the file
//! system's clock, so the state of a folder that changed a moment ago is never remembered.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tracing::debug;

use super::listing::Listing;
use super::volume::{Content, DiskVolume};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::files;

/// The clock's tick on a file system that records fractions of a second, and on one that does not.
const FINE_TICK: Duration = Duration::from_millis(25);
const COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SpaceFolder {
    /// The path as the reference gives it, which may pass through links.
    pub dir: PathBuf,
    /// The space's links are followed as long as they stay below this folder.
    boundary: PathBuf,
}

impl SpaceFolder {
    /// `owner` is the project or the registry. Outside a git checkout, it is the boundary for
    /// links.
    pub fn new(dir: PathBuf, owner: &Path) -> Result<Self> {
        let real_dir = real_path(&dir)?;
        let real_owner = real_path(owner)?;
        let boundary = match files::checkout_root(&real_dir) {
            Some(root) => root.to_owned(),
            None if real_dir.starts_with(&real_owner) => real_owner,
            None => real_dir,
        };
        Ok(Self { dir, boundary })
    }

    /// `None` if the folder is not there.
    pub fn list(&self) -> Result<Option<Listing>> {
        let real_dir = match files::optional(fs_err::canonicalize(&self.dir))? {
            Some(path) if path.is_dir() => path,
            _ => return Ok(None),
        };
        let top = Path::new("");
        match real_dir.strip_prefix(&self.boundary) {
            Ok(relative) => Listing::of(&DiskVolume(self.boundary.clone()), relative, top),
            // A link on the way to the folder has been pointed elsewhere since.
            Err(_) => Listing::of(&DiskVolume(real_dir), top, top),
        }
    }
}

/// The path without links, or as it is if it does not exist.
fn real_path(path: &Path) -> Result<PathBuf> {
    let real = files::optional(fs_err::canonicalize(path))?;
    Ok(real.unwrap_or_else(|| path.to_owned()))
}

/// A hash of what `stat` says about a listed folder. `None` while a change is too recent to trust.
pub(crate) fn state(listing: &Listing) -> Option<String> {
    let now = SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()?;
    let mut digest = Digest::default();
    for file in &listing.included {
        digest.add_path(&file.path);
        let Content::Disk(source, stamp) = &file.content else {
            continue;
        };
        let seconds = u64::try_from(stamp.changed.0).ok()?;
        let nanos = u32::try_from(stamp.changed.1).ok()?;
        let tick = if nanos == 0 { COARSE_TICK } else { FINE_TICK };
        if Duration::new(seconds, nanos).abs_diff(now) < tick {
            debug!(
                "{} changed too recently for its date to be trusted",
                source.display()
            );
            return None;
        }
        let numbers = [stamp.size, stamp.inode, seconds, nanos.into()];
        digest.add_path(source);
        digest.add(numbers.map(u64::to_le_bytes).as_flattened());
    }
    for note in &listing.left_out {
        digest.add(note);
    }
    Some(digest.name())
}
