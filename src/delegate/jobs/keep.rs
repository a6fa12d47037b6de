//! Copies of the user's uncommitted files, where an apply takes something out of them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::abridged;
use crate::base::{digest, files};
use crate::store::git::{self, Change, Checkout};

/// Saves each file that `changes` would deprive of a line which no commit has. `before` is the
/// tree of the user's files. Returns what to tell the user.
pub(super) fn uncommitted_work(
    ctx: &Context,
    user: &Checkout,
    before: &str,
    changes: &[Change],
) -> Result<Option<String>> {
    let committed = user.tree_or_empty(user.head()?.as_deref())?;
    let edits = user.changes(&committed, before)?;
    let edits: HashMap<&PathBuf, &Change> = edits.iter().map(|edit| (&edit.path, edit)).collect();
    let arriving = changes.iter().flat_map(|change| &change.new);
    let arriving: HashSet<&String> = arriving.map(|new| &new.id).collect();

    let mut lost = Vec::new();
    for change in changes {
        // A file that arrives elsewhere has only been moved.
        let (Some(edit), Some(own)) = (edits.get(&change.path), &change.old) else {
            continue;
        };
        if arriving.contains(&own.id) {
            continue;
        }
        let mut remaining = Vec::new();
        for entry in edit.old.iter().chain(&change.new) {
            remaining.push(user.content_of(entry)?);
        }
        let remaining: HashSet<&[u8]> = remaining.iter().flat_map(|bytes| lines(bytes)).collect();
        if lines(&user.content_of(own)?).any(|line| !remaining.contains(line)) {
            lost.push(&change.path);
        }
    }
    if lost.is_empty() {
        return Ok(None);
    }
    let name = &digest::random()[..8];
    let dir = ctx.home.changed_files().join("before-jobs").join(name);
    files::create_private_dir(&dir)?;
    for path in &lost {
        git::copy_file(&user.top.join(path), &dir.join(path))?;
    }
    Ok(Some(format!(
        "the job changed or deleted uncommitted lines of yours, so these files are kept in {}: {}",
        dir.display(),
        abridged(lost.iter().map(|path| path.display()))
    )))
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = bytes.split(|byte| *byte == b'\n');
    lines.filter(|line| !line.is_empty())
}
