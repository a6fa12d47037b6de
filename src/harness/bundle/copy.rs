//! Writes generated files into a folder of the user's, touching nothing that asp did not put there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::{files, syntax};
use crate::model::id::InnerPath;
use crate::model::text::FormatVersion;
use crate::store::tree::{Node, Tree};

const LEDGER: &str = ".asp-files.json";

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

pub(crate) fn write(tree: &Tree, dir: &Path, leftovers: Leftovers) -> Result<usize> {
    let leaves: Vec<(InnerPath, Node)> = tree
        .flatten()?
        .into_iter()
        .filter_map(|(path, node)| Some((InnerPath::new(&path)?, node)))
        .collect();
    let mut ledger: Ledger = syntax::read_record(&dir.join(LEDGER))?.unwrap_or_default();
    let is_ours = |path: &Path| {
        InnerPath::new(path).is_some_and(|path| {
            ledger
                .files
                .range(path.clone()..)
                .next()
                .is_some_and(|next| next.starts_with(&*path))
        })
    };
    for (path, _) in &leaves {
        if let Some(obstacle) = obstacle(dir, path).filter(|obstacle| !is_ours(obstacle)) {
            return Err(Error::unsorted(format!(
                "{} is in the way, and asp did not write it",
                dir.join(obstacle).display()
            ))
            .hint("move it, or choose another output folder"));
        }
    }

    // The ledger goes first, so that a kill leaves no file unaccounted for.
    let wanted: BTreeSet<InnerPath> = leaves.iter().map(|(path, _)| path.clone()).collect();
    ledger.files.extend(wanted.iter().cloned());
    files::replace(&dir.join(LEDGER), syntax::pretty(&ledger)?)?;
    if leftovers == Leftovers::Remove {
        for stale in ledger
            .files
            .difference(&wanted)
            .filter(|stale| obstacle(dir, stale).as_deref() == Some(stale))
        {
            remove_with_empty_parents(dir, stale)?;
        }
        ledger.files = wanted;
    }
    for (path, node) in &leaves {
        if let Some(obstacle) = obstacle(dir, path) {
            fs_err::remove_file(dir.join(obstacle))?;
        }
        let file = dir.join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(dir))?;
        let (bytes, executable) = match node {
            Node::File { bytes, executable } => (bytes.clone(), *executable),
            Node::Copy { from, executable } => (fs_err::read(from)?, *executable),
            Node::Symlink(target) | Node::Linked(target) => {
                os::fs::symlink(target, file)?;
                continue;
            }
            Node::Folder(_) | Node::Part(_) => continue,
        };
        os::fs::create_file(&file, &bytes, if executable { 0o777 } else { 0o666 })?;
    }
    files::replace(&dir.join(LEDGER), syntax::pretty(&ledger)?)?;
    Ok(leaves.len())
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

fn remove_with_empty_parents(dir: &Path, path: &Path) -> Result<()> {
    if !dir.join(path).symlink_metadata()?.is_dir() {
        fs_err::remove_file(dir.join(path))?;
    }
    // Removing fails at the first folder that still holds something.
    let _emptied = path
        .ancestors()
        .skip(1)
        .filter(|parent| !parent.as_os_str().is_empty())
        .try_for_each(|parent| std::fs::remove_dir(dir.join(parent)));
    Ok(())
}
