//! One working copy, and the record beside it that shows whether its locked files have changed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::os::fs::{OpenFolder, Readers};
use crate::base::wording::abridged;
use crate::base::{digest, files, os, syntax};
use crate::model::text::FormatVersion;
use crate::store::tree::Node;

/// A file is dated back this far, so that an edit within the clock's same tick still shows.
const BACKDATING: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
struct Record {
    format: FormatVersion<1>,
    /// Each locked file and link, with its fingerprint. A name that is not text is left out.
    files: Vec<(String, u64)>,
}

pub(crate) struct WorkingCopy(PathBuf);

impl WorkingCopy {
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn record_file(&self) -> PathBuf {
        self.0.with_added_extension("json")
    }

    /// Each locked file, with the fingerprint that it should have. `None` without a record.
    pub(super) fn locked_files(&self) -> Result<Option<Vec<(String, u64)>>> {
        let record: Option<Record> = syntax::read_cache(&self.record_file())?;
        Ok(record.map(|record| record.files))
    }

    /// Whether it exists, and no locked file has been touched. It reads none of them.
    pub(super) fn is_intact(&self) -> Result<bool> {
        Ok(self.touched()?.is_some_and(|paths| paths.is_empty()))
    }

    /// The locked files that were edited, replaced or removed. `None` if that cannot be known.
    pub(super) fn touched(&self) -> Result<Option<Vec<String>>> {
        let dir = files::optional(OpenFolder::open(&self.0))?;
        let (Some(locked), Some(dir)) = (self.locked_files()?, dir) else {
            tracing::debug!("there is no working copy at {}", self.0.display());
            return Ok(None);
        };
        let mut touched = Vec::new();
        for (path, fingerprint) in locked {
            if dir.fingerprint(&path) != Some(fingerprint) {
                tracing::debug!("{path} in {} has been touched", self.0.display());
                touched.push(path);
            }
        }
        Ok(Some(touched))
    }

    /// Makes the copy, or puts its locked files back. In `wanted`, a folder precedes its contents.
    pub(super) fn restore(&self, ctx: &Context, wanted: &[(PathBuf, Node)]) -> Result<()> {
        if self.0.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            self.mend(ctx, wanted)?;
        } else {
            files::remove(&self.0)?;
            files::publish(&self.0, |staging| write_all(staging, wanted))?;
        }
        let dir = OpenFolder::open(&self.0)?;
        let mut record = Record::default();
        for (path, node) in wanted {
            if let (Some(path), false) = (path.to_str(), matches!(node, Node::Folder(_))) {
                let fingerprint = dir.fingerprint(path).unwrap_or_default();
                record.files.push((path.to_owned(), fingerprint));
            }
        }
        files::replace(&self.record_file(), serde_json::to_vec(&record)?)
    }

    fn mend(&self, ctx: &Context, wanted: &[(PathBuf, Node)]) -> Result<()> {
        let kept_in = self.place_for_changes(ctx);
        let (mut changed, mut removed) = (Vec::new(), Vec::new());
        for (path, node) in wanted {
            let file = self.0.join(path);
            let is_folder = matches!(node, Node::Folder(_));
            match files::optional(fs_err::symlink_metadata(&file))? {
                Some(found) if settle(&file, &found, node)? => continue,
                Some(_) => {
                    move_file(&file, &kept_in.join(path))?;
                    changed.push(path.display());
                }
                None if is_folder => {}
                None => removed.push(path.display()),
            }
            if is_folder {
                write_new(&file, node)?;
                continue;
            }
            // A run that is under way must never see half a script.
            let staged = self.0.with_file_name(files::staging_name());
            write_new(&staged, node)?;
            fs_err::rename(staged, file)?;
        }
        let dir = self.0.display();
        if !changed.is_empty() {
            ctx.warn(format!(
                "these files of {dir} had been changed, and are as the lock has them again: {}; \
                 the changed ones are kept in {}",
                abridged(changed),
                kept_in.display()
            ));
        }
        if !removed.is_empty() {
            let removed = abridged(removed);
            ctx.warn(format!(
                "these files of {dir} had been removed, and are back: {removed}"
            ));
        }
        Ok(())
    }

    /// Moves the locked files that somebody has touched to where they outlive the copy.
    pub fn keep_changes(&self, ctx: &Context) -> Result<()> {
        let mut touched = self.touched()?.unwrap_or_default();
        // A link on the way could lead to a file that is not the copy's own.
        let real_dir = files::optional(fs_err::canonicalize(&self.0))?.unwrap_or_default();
        touched.retain(|path| {
            let file = real_dir.join(path);
            file.canonicalize().is_ok_and(|real| real == file)
        });
        if touched.is_empty() {
            return Ok(());
        }
        let kept_in = self.place_for_changes(ctx);
        for path in &touched {
            move_file(&self.0.join(path), &kept_in.join(path))?;
        }
        ctx.note(format!(
            "these changed files of an unused plugin are kept in {}: {}",
            kept_in.display(),
            abridged(touched)
        ));
        Ok(())
    }

    fn place_for_changes(&self, ctx: &Context) -> PathBuf {
        let name = self.0.file_name().unwrap_or_default();
        let kept = ctx.home.changed_files();
        kept.join(name).join(&digest::random()[..8])
    }
}

fn move_file(from: &Path, to: &Path) -> Result<()> {
    if let Some(parent) = to.parent() {
        files::create_private_dir(parent)?;
    }
    Ok(fs_err::rename(from, to)?)
}

/// Whether `file` holds what `node` does. If so, it is given back any permission that it has lost.
fn settle(file: &Path, found: &std::fs::Metadata, node: &Node) -> Result<bool> {
    let (bytes, executable) = match node {
        Node::Folder(_) | Node::Part(_) if found.is_dir() => {
            os::fs::allow_owner(file, found, true)?;
            return Ok(true);
        }
        Node::Symlink(target) | Node::Linked(target) if found.is_symlink() => {
            return Ok(fs_err::read_link(file)? == *target);
        }
        Node::File {
            bytes, executable, ..
        } if found.is_file() => (bytes, executable),
        Node::Copy { from, executable } if found.is_file() => (&fs_err::read(from)?, executable),
        _ => return Ok(false),
    };
    os::fs::allow_owner(file, found, *executable)?;
    Ok(found.len() == bytes.len() as u64 && fs_err::read(file)? == *bytes)
}

/// Writes files, links and folders into an empty folder.
pub(super) fn write_all(dir: &Path, nodes: &[(PathBuf, Node)]) -> Result<()> {
    let mut last_parent = Path::new("");
    for (path, node) in nodes {
        if let Some(parent) = path.parent().filter(|parent| *parent != last_parent) {
            fs_err::create_dir_all(dir.join(parent))?;
            last_parent = parent;
        }
        match write_new(&dir.join(path), node) {
            // A file system that ignores letter case has room for only one of `a` and `A`.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            written => written?,
        }
    }
    Ok(())
}

fn write_new(path: &Path, node: &Node) -> io::Result<()> {
    let file = match node {
        Node::Folder(_) | Node::Part(_) => return fs_err::create_dir(path),
        Node::Symlink(target) | Node::Linked(target) => return os::fs::symlink(target, path),
        Node::File {
            bytes,
            executable,
            readers,
        } => {
            let mut file = os::fs::new_file(path, readers.file_mode(*executable))?;
            io::Write::write_all(&mut file, bytes)?;
            file
        }
        Node::Copy { from, executable } => {
            let mut file = os::fs::new_file(path, Readers::of(from).file_mode(*executable))?;
            // Between two plain files this is a reflink, where the file system has them.
            io::copy(fs_err::File::open(from)?.file_mut(), file.file_mut())?;
            file
        }
    };
    file.file().set_modified(SystemTime::now() - BACKDATING)
}
