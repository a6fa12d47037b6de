//! The files that a plugin writes or edits in its copy. They stay while its pin does, and are then
//! kept aside.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::copy::{self, WorkingCopy};
use super::record::Record;
use super::siblings::Siblings;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::wording::abridged;
use crate::model::harness_name::HarnessName;
use crate::space::packages::MODULES;
use crate::store::tree::Node;

impl WorkingCopy {
    /// What the plugin has written beside itself, but for asp's packages and caches. Empty folders
    /// count only beside files, since a copy may come with some.
    pub fn added(&self) -> Result<Vec<PathBuf>> {
        let dir = self.dir();
        let Some(record) = Record::read(dir)?.filter(Record::is_for_plugin) else {
            return Ok(Vec::new());
        };
        let locked: HashSet<&Path> = record.paths().map(Path::new).collect();
        // An earlier release did not seal the packages that it installed.
        let has_packages = super::packages::seal_file(dir).exists() || record.source.is_none();
        let is_own = |entry: &walkdir::DirEntry| {
            let name = entry.file_name();
            let is_installed = has_packages && entry.depth() == 1 && name == MODULES;
            !is_installed && !files::is_litter(name) && !files::is_staging(entry.path())
        };
        let mut added = Vec::new();
        let walk = walkdir::WalkDir::new(dir).min_depth(1).into_iter();
        for entry in walk.filter_entry(is_own) {
            let entry = entry?;
            let path = entry.path().strip_prefix(dir).unwrap_or(entry.path());
            let is_leaf =
                !entry.file_type().is_dir() || files::all_children(entry.path())?.is_empty();
            if is_leaf && path.to_str().is_some() && !locked.contains(path) {
                added.push(path.to_owned());
            }
        }
        if added.iter().all(|path| dir.join(path).is_dir()) {
            added.clear();
        }
        Ok(added)
    }

    /// Moves the locked files that somebody has touched, and those that the plugin has added, to
    /// where they outlive the copy.
    pub fn keep_changes(&self, ctx: &Context) -> Result<()> {
        let mut touched: Vec<PathBuf> = self.touched()?.into_iter().map(PathBuf::from).collect();
        // A link on the way could lead to a file that is not the copy's own.
        let real_dir = files::optional(fs_err::canonicalize(self.dir()))?.unwrap_or_default();
        touched.retain(|path| {
            let file = real_dir.join(path);
            file.canonicalize().is_ok_and(|real| real == file)
        });
        for (paths, how, folder) in [
            (touched, "changed", ctx.home.changed_files()),
            (self.added()?, "added", ctx.home.added_files()),
        ] {
            let kept_in = self.place_in(&folder);
            for path in &paths {
                copy::move_file(&self.dir().join(path), &kept_in.join(path))?;
            }
            if !paths.is_empty() {
                ctx.note(format!(
                    "these {how} files of an unused plugin are kept in {}: {}",
                    kept_in.display(),
                    abridged(paths.iter().map(|path| path.display()))
                ));
            }
        }
        Ok(())
    }
}

/// Brings the folder `dir` up to date with what the plugin has added to its other copies for the
/// same `harness`. A folder that `is_new` cannot have lost a file on purpose.
pub(super) fn carry_over(
    siblings: &Siblings,
    harness: &HarnessName,
    dir: &Path,
    is_new: bool,
) -> Result<()> {
    let modified = |path: &Path| {
        path.symlink_metadata()
            .and_then(|found| found.modified())
            .ok()
    };
    for copy in siblings.for_harness(harness) {
        let mut newer = copy.added()?;
        newer.retain(|path| {
            let file = dir.join(path);
            // Removing a file dates its folder.
            let removed = || file.parent().and_then(modified).filter(|_| !is_new);
            !file.is_dir() && modified(&copy.dir().join(path)) > modified(&file).or_else(removed)
        });
        for path in newer {
            copy_with_date(&copy.dir().join(&path), &dir.join(&path))?;
        }
    }
    Ok(())
}

/// Copies a file, a link, or an empty folder.
pub(super) fn copy_with_date(from: &Path, to: &Path) -> Result<()> {
    let Some(found) = files::optional(fs_err::symlink_metadata(from))? else {
        return Ok(());
    };
    files::create_parent(to)?;
    if found.is_symlink() {
        files::relink(to, &fs_err::read_link(from)?)?;
    } else if found.is_dir() {
        fs_err::create_dir_all(to)?;
    } else if found.is_file() {
        copy::put_back(to, &Node::copy(from.to_owned()))?;
        fs_err::File::open(to)?
            .file()
            .set_modified(found.modified()?)?;
    }
    Ok(())
}
