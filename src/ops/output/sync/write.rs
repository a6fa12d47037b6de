//! Makes the changes of a plan, in an order that a kill or a save may interrupt anywhere.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::plan::{Change, NewContent, Plan};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, STAGING};
use crate::base::os::fs::Readers;
use crate::base::user_file::{self, PendingWrite, Seen};
use crate::base::{digest, os, parallel, syntax};
use crate::ops::pipeline::sync_record::{Adopted, Record, hash_of_file};

/// A removal mostly waits for the disk, so more threads than cores pay off.
const MAX_REMOVING_THREADS: usize = 16;
const REMOVALS_PER_THREAD: usize = 64;

impl Plan {
    /// Makes the changes. What a forced one replaces is kept, and its folder is returned.
    pub fn apply(&self, ctx: &Context) -> Result<Option<PathBuf>> {
        self.remove_leftovers()?;
        if self.is_current() {
            return Ok(None);
        }
        let kept_in = self.keep_copies(ctx)?;
        self.keep_originals()?;
        // The record goes first, so that a kill leaves nothing that it does not account for.
        let mut record = self.record_seen.clone();
        if !self.changes.is_empty() || self.before.adopted != self.after.adopted {
            record = self.write_record(record, &self.before.while_changing_to(&self.after))?;
        }
        let (removals, writes): (Vec<&Change>, Vec<&Change>) = self
            .changes
            .iter()
            .partition(|change| change.content.is_none());
        let written = Vec::from_iter(writes.iter().map(|change| &change.path));
        let is_in_the_way = user_file::in_the_way_of(&written);
        let (early, late): (Vec<&Change>, Vec<&Change>) = removals
            .into_iter()
            .partition(|change| is_in_the_way(&change.path));
        // The shared files come after asp's own, since their hooks and servers name those.
        let (shared, own): (Vec<&Change>, Vec<&Change>) = writes
            .into_iter()
            .partition(|change| matches!(change.content, Some(NewContent::Shared(_))));
        early.iter().try_for_each(|change| self.make(change))?;
        parallel::map(&own, |change| self.make(change))?;
        shared.iter().try_for_each(|change| self.make(change))?;
        let threads = late.len().div_ceil(REMOVALS_PER_THREAD);
        let threads = threads.clamp(1, MAX_REMOVING_THREADS);
        parallel::map_on(threads, &late, |change| self.make(change))?;
        self.drop_originals()?;
        if self.after == Record::default() {
            self.remove(&self.record_path, &record)?;
        } else {
            self.write_record(record, &self.after)?;
        }
        Ok(kept_in)
    }

    fn keep_originals(&self) -> Result<()> {
        for (copy, bytes) in &self.adoption.copies {
            let file = self.root.join(copy);
            if !files::holds(&file, bytes)? {
                put(&file, &Seen::at(&file)?, bytes, false)?;
            }
        }
        Ok(())
    }

    /// Removes the copies of the originals that were given back.
    fn drop_originals(&self) -> Result<()> {
        let held: HashSet<_> = self
            .after
            .adopted
            .iter()
            .filter_map(Adopted::copy)
            .collect();
        for (copy, seen) in &self.adoption.earlier_copies {
            if !held.contains(copy) {
                self.remove(copy, seen)?;
            }
        }
        Ok(())
    }

    fn keep_copies(&self, ctx: &Context) -> Result<Option<PathBuf>> {
        let mut kept_in = None;
        for change in &self.changes {
            if change.conflicts.is_empty() {
                continue;
            }
            let dir = kept_in.get_or_insert_with(|| {
                ctx.home
                    .changed_files()
                    .join(format!("sync-{}", &digest::random()[..8]))
            });
            let file = self.root.join(&change.path);
            if file.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let message = format!("{} is a folder, and is in the way", file.display());
                return Err(Error::new(ErrorKind::Conflict, message).hint("move it"));
            }
            if matches!(change.seen, Seen::File { .. }) {
                user_file::keep_copy(&file, &dir.join(&change.path))?;
            }
        }
        Ok(kept_in)
    }

    /// Returns what the file then holds.
    fn write_record(&self, seen: Seen, record: &Record) -> Result<Seen> {
        let text = syntax::pretty(record)?;
        PendingWrite::prepare(&self.root.join(&self.record_path), seen, &text)?.commit()?;
        Ok(Seen::from_bytes(Some(text)))
    }

    fn make(&self, change: &Change) -> Result<()> {
        let path = self.root.join(&change.path);
        match &change.content {
            None => self.remove(&change.path, &change.seen),
            Some(NewContent::Shared(text)) => {
                PendingWrite::prepare(&path, change.seen.clone(), text)?.commit()
            }
            Some(NewContent::Original { bytes, executable }) => {
                put(&path, &change.seen, bytes, *executable)
            }
            Some(NewContent::Link(to)) => {
                files::create_parent(&path)?;
                let staged = path.with_file_name(files::staging_name());
                os::fs::symlink(to, &staged)?;
                let outcome = user_file::replace(&path, &change.seen, &staged);
                files::remove(&staged).and(outcome)
            }
            Some(NewContent::Own { file, hash }) => {
                let mode = Readers::Everyone.file_mode(file.executable);
                let mut staged = files::staging_file(&path, STAGING, mode)?;
                file.content.write_to(&mut staged)?;
                // The record has the hash already, and the space may have been edited since.
                if let Some(source) = file.content.source()
                    && hash_of_file(staged.path())? != *hash
                {
                    return Err(user_file::changed(source));
                }
                user_file::replace_unflushed(&path, &change.seen, staged.path())
            }
        }
    }

    fn remove(&self, path: &Path, seen: &Seen) -> Result<()> {
        user_file::remove(&self.root.join(path), seen)?;
        files::remove_empty_parents(&self.root, path);
        Ok(())
    }

    /// A killed sync leaves temporary files and empty folders. Those of the record may be there
    /// while no record says so.
    fn remove_leftovers(&self) -> Result<()> {
        let earlier = self.earlier_paths.iter();
        let mut swept = HashSet::new();
        if !self.adoption.paths().is_empty() {
            let originals = Record::originals();
            user_file::sweep_files_in(&self.root.join(&originals))?;
            files::remove_empty_parents(&self.root, &originals.join("any"));
        }
        for path in earlier.chain([&self.record_path]) {
            if let Some(folder) = path.parent().filter(|folder| swept.insert(*folder)) {
                user_file::sweep_files_in(&self.root.join(folder))?;
                files::remove_empty_parents(&self.root, path);
            }
        }
        Ok(())
    }
}

/// Writes a file that cannot be made again, so it is flushed.
fn put(path: &Path, seen: &Seen, bytes: &[u8], executable: bool) -> Result<()> {
    let mut staged = files::staging_file(path, STAGING, Readers::Everyone.file_mode(executable))?;
    staged.write_all(bytes)?;
    user_file::replace(path, seen, staged.path())
}
