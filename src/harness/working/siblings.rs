//! What a new copy of a plugin takes from the project's other copies of it.
//!
//! Files with the same bytes become hard links, so that further harnesses and upgrades take little
//! room. What the plugin wrote beside itself is carried over while its pin stays the same.

use std::path::{Path, PathBuf};

use super::copy::{Source, WorkingCopy};
use crate::base::error::Result;
use crate::base::os::fs::Readers;
use crate::base::{files, os};
use crate::store::tree::{self, Node};

/// The other copies of the same plugin in the project's folder, the newest first.
pub(super) struct Siblings(Vec<WorkingCopy>);

impl Siblings {
    pub fn of(copy: &WorkingCopy) -> Result<Self> {
        let (Some(folder), Some(plugin)) = (copy.dir().parent(), copy.plugin()) else {
            return Ok(Self(Vec::new()));
        };
        let mut found = Vec::new();
        for entry in files::children(folder)? {
            let other = WorkingCopy::at(entry.path());
            if other.plugin() == Some(plugin)
                && other.dir() != copy.dir()
                && entry.file_type()?.is_dir()
            {
                found.push((entry.metadata()?.modified()?, other));
            }
        }
        found.sort_by_key(|(modified, _)| std::cmp::Reverse(*modified));
        Ok(Self(found.into_iter().map(|(_, copy)| copy).collect()))
    }

    /// The folder at `inner` in each of them.
    pub fn folders(&self, inner: &str) -> Vec<PathBuf> {
        self.0.iter().map(|copy| copy.dir().join(inner)).collect()
    }

    /// Copies into `staging` what the plugin has added to its newest copy from the same `source`.
    pub fn carry_added_files(&self, source: &Source, staging: &Path) -> Result<()> {
        for copy in &self.0 {
            if copy.source()?.as_ref() != Some(source) {
                continue;
            }
            let mut nodes = Vec::new();
            for path in copy.added()? {
                let file = copy.dir().join(&path);
                if staging.join(&path).symlink_metadata().is_ok() {
                    continue;
                }
                if file.is_symlink() {
                    nodes.push((path, Node::Symlink(fs_err::read_link(file)?)));
                } else if file.is_file() {
                    nodes.push((path, Node::copy(file)));
                }
            }
            return super::copy::write_all(staging, &nodes, &[]);
        }
        Ok(())
    }
}

/// Makes `file` another name of `twin`, if that holds what `node` does. Returns whether it did.
pub(super) fn link_if_same(twin: &Path, file: &Path, node: &Node) -> Result<bool> {
    let Some(found) = files::optional(fs_err::symlink_metadata(twin))? else {
        return Ok(false);
    };
    let (readers, executable) = match node {
        Node::File {
            readers,
            executable,
            ..
        } => (*readers, *executable),
        Node::Copy { from, executable } => (Readers::of(from), *executable),
        _ => return Ok(false),
    };
    let is_same = found.is_file()
        && os::fs::has_executable_bit(&found) == executable
        && Readers::of(twin) <= readers
        && tree::has_content_of(twin, node)?;
    // Some disks have no hard links, and then the file is copied.
    Ok(is_same && std::fs::hard_link(twin, file).is_ok())
}
