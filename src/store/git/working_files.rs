//! Changes a user's working files from one tree to another: all of them, or none.
//!
//! git's own commands would write each file afresh from its blob. That loses what a tree does not
//! hold: the file's permissions, its line ends, and whatever a clean filter strips.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Checkout;
use super::trees::{Change, TreeEntry};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os::fs::Readers;
use crate::base::{files, os};

/// Real files that were stored as these entries, by their paths in the tree.
pub(crate) type Originals = HashMap<PathBuf, (TreeEntry, PathBuf)>;

/// An update whose new files are ready, and which has changed nothing yet.
pub(crate) struct PendingUpdate {
    top: PathBuf,
    /// It lies in the working tree, so that a rename can put each file in place.
    staging: PathBuf,
    pub changes: Vec<Change>,
    /// The files in which the update collides with something that git does not track.
    pub conflicts: Vec<PathBuf>,
}

// The folders in `staging`.
/// The files as git would check out the old tree.
const EXPECTED: &str = "expected";
const NEW: &str = "new";
/// The user's files, to undo the update with.
const REPLACED: &str = "replaced";

impl Checkout<'_> {
    /// `from` must be a snapshot of the working files. Only one update may be pending at a time.
    pub fn prepare_update(
        &self,
        from: &str,
        to: &str,
        originals: &Originals,
    ) -> Result<PendingUpdate> {
        let mut changes = self.changes(from, to)?;
        changes.retain(|change| {
            ![&change.old, &change.new]
                .into_iter()
                .flatten()
                .any(TreeEntry::is_submodule)
        });
        let mut update = PendingUpdate {
            top: self.top.clone(),
            staging: self.top.join(format!("{}apply", files::STAGING)),
            changes: Vec::new(),
            conflicts: Vec::new(),
        };
        files::remove(&update.staging)?;
        files::create_private_dir(&update.staging)?;
        // If asp is killed, the folder stays out of `git status` until the next update removes it.
        fs_err::write(update.staging.join(".gitignore"), "*\n")?;
        self.check_out(
            from,
            &changes,
            |change| change.old.is_some(),
            &update.staging.join(EXPECTED),
        )?;
        self.check_out(
            to,
            &changes,
            |change| change.new.is_some(),
            &update.staging.join(NEW),
        )?;
        for change in &changes {
            if let Some((entry, file)) = originals.get(&change.path)
                && entry.is_file()
                && change.new.as_ref() == Some(entry)
            {
                take_original(file, &update.staged(NEW, change))?;
            }
            if !update.fit_to_users_file(self, change)? {
                update.conflicts.push(change.path.clone());
            }
        }
        update.changes = changes;
        Ok(update)
    }

    /// Writes some files of a tree below `dir`, as a checkout would.
    fn check_out(
        &self,
        tree: &str,
        changes: &[Change],
        is_wanted: fn(&Change) -> bool,
        dir: &Path,
    ) -> Result<()> {
        let wanted = changes.iter().filter(|change| is_wanted(change));
        let paths: Vec<&[u8]> = wanted
            .map(|change| os::bytes::of_name(&change.path))
            .collect();
        if paths.is_empty() {
            return Ok(());
        }
        let scratch = tempfile::tempdir()?;
        self.git_with_index_of(tree, scratch.path())?
            .args(["checkout-index", "--force", "-z", "--stdin", "--prefix"])
            .arg(dir.join(""))
            .input(paths.join(&0))
            .run()?;
        Ok(())
    }
}

/// The original has the bytes that filters would drop, and may be private.
fn take_original(original: &Path, staged: &Path) -> Result<()> {
    fs_err::write(staged, fs_err::read(original)?)?;
    let mode = os::fs::mode_of(&fs_err::metadata(staged)?);
    files::set_mode(staged, Readers::of(original).limit(mode))
}

impl PendingUpdate {
    fn staged(&self, folder: &str, change: &Change) -> PathBuf {
        self.staging.join(folder).join(&change.path)
    }

    /// Gives the new file what the user's has beyond its blob. False if the two collide.
    fn fit_to_users_file(&self, checkout: &Checkout, change: &Change) -> Result<bool> {
        let file = self.top.join(&change.path);
        let (Some(old), Some(found)) = (
            &change.old,
            files::optional(fs_err::symlink_metadata(&file))?,
        ) else {
            return Ok(true);
        };
        copy(&file, &self.staged(REPLACED, change))?;
        if !old.is_file() || !found.is_file() {
            return Ok(true);
        }
        let (expected_file, new_file) = (self.staged(EXPECTED, change), self.staged(NEW, change));
        let (own, as_checked_out) = (fs_err::read(&file)?, fs_err::read(&expected_file)?);
        let has_own_bytes = own != as_checked_out;
        let expected = with_line_ends_of(&own, as_checked_out);
        let Some(new) = change.new.as_ref().filter(|new| new.is_file()) else {
            return Ok(!has_own_bytes || own == expected);
        };

        let mut is_clean = true;
        if has_own_bytes {
            fs_err::write(&new_file, with_line_ends_of(&own, fs_err::read(&new_file)?))?;
        }
        if has_own_bytes && own != expected {
            fs_err::write(&expected_file, expected)?;
            let merge = checkout
                .git()
                .args(["merge-file", "-p", "-L", "yours", "-L", "base", "-L", "job"])
                .args([&file, &expected_file, &new_file]);
            // The status counts the conflicts. For a binary file it is 255, and nothing is printed.
            let (code, merged) = merge.run_accepting(|_| true)?;
            fs_err::write(&new_file, if code == 255 { own } else { merged })?;
            is_clean = code == 0;
        }

        let mut mode = os::fs::mode_of(&found);
        match (old.is_executable(), new.is_executable()) {
            (false, true) => mode |= (mode & 0o444) >> 2,
            (true, false) => mode &= !0o111,
            _ => {}
        }
        files::set_mode(&new_file, mode)?;
        Ok(is_clean)
    }

    /// Puts the files in place. A kill leaves each file whole, and the next update does the rest.
    pub fn commit(&self) -> Result<()> {
        // Removals come first, since a new file or folder may need the place.
        let (removals, writes): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| change.new.is_none());
        let mut done = Vec::new();
        for change in removals.into_iter().chain(writes) {
            if let Err(error) = self.carry_out(change) {
                return Err(self.undo(&done, error));
            }
            done.push(change);
        }
        for change in &self.changes {
            self.remove_empty_parents(change);
        }
        Ok(())
    }

    fn carry_out(&self, change: &Change) -> Result<()> {
        let file = self.top.join(&change.path);
        let in_the_way = |path: &Path| {
            let message = format!(
                "{} is in the way, and git ignores it or what it holds",
                path.display()
            );
            Error::new(ErrorKind::Conflict, message).hint("move it elsewhere, and apply again")
        };
        for folder in file.ancestors().skip(1).take_while(|dir| *dir != self.top) {
            if folder.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                return Err(in_the_way(folder));
            }
        }
        if change.new.is_none() {
            files::optional(fs_err::remove_file(&file))?;
            return Ok(());
        }
        if change.old.is_none()
            && file.symlink_metadata().is_ok()
            && !remove_if_only_folders(&file)?
        {
            return Err(in_the_way(&file));
        }
        put(&self.staged(NEW, change), &file)
    }

    /// Returns the error to report.
    fn undo(&self, done: &[&Change], cause: Error) -> Error {
        for change in done.iter().rev() {
            let (file, replaced) = (self.top.join(&change.path), self.staged(REPLACED, change));
            let undone = if replaced
                .symlink_metadata()
                .is_ok_and(|found| !found.is_dir())
            {
                put(&replaced, &file)
            } else {
                files::remove(&file).map(|()| self.remove_empty_parents(change))
            };
            if let Err(error) = undone {
                let kept = self.staging.with_file_name(files::staging_name());
                let place = fs_err::rename(&self.staging, &kept).map_or(&self.staging, |()| &kept);
                return cause.hint(format!(
                    "some files were changed, and {error}; yours are in {}",
                    place.join(REPLACED).display()
                ));
            }
        }
        cause.context("nothing was applied")
    }

    fn remove_empty_parents(&self, change: &Change) {
        for folder in change.path.ancestors().skip(1) {
            if folder == Path::new("") || std::fs::remove_dir(self.top.join(folder)).is_err() {
                return;
            }
        }
    }
}

impl Drop for PendingUpdate {
    fn drop(&mut self) {
        if let Err(error) = files::remove(&self.staging) {
            tracing::debug!("the next update will remove what is left: {error}");
        }
    }
}

fn put(staged: &Path, file: &Path) -> Result<()> {
    files::create_parent(file)?;
    Ok(fs_err::rename(staged, file)?)
}

/// Copies a file with its mode, or a link as a link.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    files::create_parent(to)?;
    match std::fs::read_link(from) {
        Ok(target) => os::fs::symlink(target, to)?,
        Err(_) => drop(fs_err::copy(from, to)?),
    }
    Ok(())
}

/// Whether `path` was a folder without any file in it, and is gone.
fn remove_if_only_folders(path: &Path) -> Result<bool> {
    for entry in walkdir::WalkDir::new(path).follow_root_links(false) {
        if !entry?.file_type().is_dir() {
            return Ok(false);
        }
    }
    files::remove(path)?;
    Ok(true)
}

/// `text` with the line ends of `model`, if that is text and has only one kind of them.
fn with_line_ends_of(model: &[u8], text: Vec<u8>) -> Vec<u8> {
    let mut ends = model
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.ends_with(b"\n"))
        .map(|line| line.ends_with(b"\r\n"));
    let first = ends
        .next()
        .filter(|first| ends.all(|other| other == *first));
    let Some(is_crlf) = first.filter(|_| !model.contains(&0) && !text.contains(&0)) else {
        return text;
    };
    let mut converted = Vec::new();
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) {
            Some(content) => {
                converted.extend(content);
                converted.extend(if is_crlf { "\r\n" } else { "\n" }.bytes());
            }
            None => converted.extend(line),
        }
    }
    converted
}
