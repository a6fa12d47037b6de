//! Asks git whether a file came with a checkout, and remembers the answer for the warm path.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::Git;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::os::fs::Stamp;
use crate::base::{digest, files, limits, syntax};
use crate::store::twins;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tracking {
    /// git tracks the file, a link or a submodule on the way to it, or the file that it links to.
    Tracked,
    /// It was added to a checkout on this machine.
    Untracked,
    /// No checkout has the folder, so the file may have come with it, as in an unpacked archive.
    Unknown,
}

/// What git said, and the state of the file and of the index at that time.
#[derive(Serialize, Deserialize)]
struct Answer {
    stamps: [Option<Stamp>; 2],
    tracking: Tracking,
}

impl Tracking {
    /// `file` lies in the project's `folder`, or below it.
    pub fn of(ctx: &Context, folder: &Path, file: &Path) -> Result<Self> {
        let Some(top) = files::checkout_root(folder) else {
            return Ok(Self::Unknown);
        };
        let stamps = [file, &index_of(top)].map(|path| path.metadata().ok());
        let stamps = stamps.map(|metadata| metadata.as_ref().map(Stamp::of));
        let record = ctx.home.area(Area::Versions).join(digest::name_of(file));
        if let Some(answer) = syntax::read_cache::<Answer>(&record)?
            && answer.stamps == stamps
        {
            return Ok(answer.tracking);
        }
        // git refuses a folder of another user's, and one whose `.git` is no repository.
        let listing = Git::new(ctx, top)
            .config("core.fsmonitor=false")
            .args(["ls-files", "-z"]);
        let Ok(listed) = listing.try_run()? else {
            return Ok(Self::Unknown);
        };
        let tracking = Self::among(&String::from_utf8_lossy(&listed), top, folder, file);
        let answer = syntax::pretty(&Answer { stamps, tracking })?;
        if let Err(error) = files::replace(&record, answer) {
            tracing::debug!("git will be asked again: {error}");
        }
        Ok(tracking)
    }

    fn among(listed: &str, top: &Path, folder: &Path, file: &Path) -> Self {
        let folded = |path: &Path| PathBuf::from(twins::folded(path.as_os_str()));
        let below = |top: &Path, path: &Path| path.strip_prefix(top).ok().map(folded);
        let real = below(&files::resolved(top), &files::resolved(file));
        let names = [below(top, file), real];
        let folder = below(top, folder).unwrap_or_default();
        let mut tracking = if folder.as_os_str().is_empty() {
            Self::Untracked
        } else {
            Self::Unknown
        };
        for path in listed.split_terminator('\0') {
            let path = folded(Path::new(path));
            if names.iter().flatten().any(|name| name.starts_with(&path)) {
                return Self::Tracked;
            }
            if path.starts_with(&folder) {
                tracking = Self::Untracked;
            }
        }
        tracking
    }
}

/// The `.git` of a linked worktree or a submodule is a file that says `gitdir: FOLDER`.
fn index_of(top: &Path) -> PathBuf {
    let link = files::read_text(&top.join(".git"), limits::CONFIG_BYTES);
    let link = link.ok().flatten().unwrap_or_default();
    let dir = link.strip_prefix("gitdir:").map_or(".git", str::trim);
    top.join(dir).join("index")
}
