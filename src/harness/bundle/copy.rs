//! Writes generated files into a folder of the user's, touching nothing that asp did not put there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os::{self, fs::Readers};
use crate::base::{files, limits, syntax};
use crate::model::id::InnerPath;
use crate::model::text::FormatVersion;
use crate::store::tree::{Node, Tree};

pub(crate) const LEDGER: &str = ".asp-files.json";

/// The files that asp wrote in a folder.
#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    format: FormatVersion<1>,
    files: BTreeSet<InnerPath>,
}

/// What becomes of the files of an earlier copy that this one does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leftovers {
    Remove,
    Keep,
}

impl Ledger {
    /// Whether asp wrote the file at `path`, or a file below it.
    fn covers(&self, path: &Path) -> bool {
        let Some(path) = InnerPath::new(path) else {
            return false;
        };
        let next = self.files.range(path.clone()..).next();
        next.is_some_and(|next| next.starts_with(&*path))
    }

    fn save(&self, dir: &Path) -> Result<()> {
        files::replace(&dir.join(LEDGER), syntax::pretty(self)?)
    }
}

/// Writes `tree` into `dir`, and returns the number of its files.
pub(crate) fn write(tree: &Tree, dir: &Path, leftovers: Leftovers) -> Result<usize> {
    let mut leaves = Vec::new();
    for (path, node) in tree.flatten()? {
        if let Some(path) = InnerPath::new(&path) {
            leaves.push((path, node));
        }
    }
    let mut ledger: Ledger = syntax::read_record(&dir.join(LEDGER))?.unwrap_or_default();
    for (path, _) in &leaves {
        if let Some(obstacle) = obstacle(dir, path)
            && !ledger.covers(&obstacle)
        {
            let file = dir.join(obstacle);
            let message = format!("{} is in the way, and asp did not write it", file.display());
            return Err(Error::new(ErrorKind::Conflict, message)
                .hint("move it, or choose another output folder"));
        }
    }

    // The ledger goes first, so that a kill leaves no file unaccounted for.
    let wanted: BTreeSet<InnerPath> = leaves.iter().map(|(path, _)| path.clone()).collect();
    ledger.files.extend(wanted.iter().cloned());
    ledger.save(dir)?;
    if leftovers == Leftovers::Remove {
        for stale in ledger.files.difference(&wanted) {
            if obstacle(dir, stale).as_deref() == Some(stale) {
                remove_with_empty_parents(dir, stale)?;
            }
        }
        ledger.files = wanted;
    }
    for (path, node) in &leaves {
        if let Some(obstacle) = obstacle(dir, path) {
            fs_err::remove_file(dir.join(obstacle))?;
        }
        write_leaf(&dir.join(path), node)?;
    }
    ledger.save(dir)?;
    Ok(leaves.len())
}

fn write_leaf(file: &Path, node: &Node) -> Result<()> {
    if let Some(parent) = file.parent() {
        fs_err::create_dir_all(parent)?;
    }
    match node {
        Node::File {
            bytes,
            executable,
            readers,
        } => os::fs::create_file(file, bytes, readers.file_mode(*executable))?,
        Node::Copy { from, executable } => os::fs::create_file(
            file,
            &limits::read_file(from, limits::SPACE_BYTES)?,
            Readers::of(from).file_mode(*executable),
        )?,
        Node::Symlink(target) | Node::Linked(target) => os::fs::symlink(target, file)?,
        Node::Folder(_) | Node::Part(_) => {}
    }
    Ok(())
}

/// What stands at `path`, or a file or link where one of its folders should be.
fn obstacle(dir: &Path, path: &Path) -> Option<PathBuf> {
    let mut walked = PathBuf::new();
    for name in path {
        walked.push(name);
        if !dir.join(&walked).symlink_metadata().ok()?.is_dir() {
            break;
        }
    }
    Some(walked)
}

pub(crate) fn remove_with_empty_parents(dir: &Path, path: &Path) -> Result<()> {
    if files::optional(dir.join(path).symlink_metadata())?.is_some_and(|found| !found.is_dir()) {
        fs_err::remove_file(dir.join(path))?;
    }
    for parent in path.ancestors().skip(1) {
        // Removing fails at the first folder that still holds something.
        if parent.as_os_str().is_empty() || std::fs::remove_dir(dir.join(parent)).is_err() {
            break;
        }
    }
    Ok(())
}
