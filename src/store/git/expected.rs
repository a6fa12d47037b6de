//! Tells a partial mirror which files of a commit will be read, so that one fetch brings them all.
//!
//! Nothing is fetched here. A file that nobody has expected still arrives when it is read.

use std::ffi::OsStr;
use std::path::Path;

use super::object::{FileMode, ObjectId};
use super::repo::Commit;
use crate::base::error::Result;
use crate::base::limits;

/// git's own files, which decide what the others in their folder stand for.
const SETTINGS: [&str; 3] = [".gitattributes", ".gitmodules", ".lfsconfig"];
/// A commit of no more files is taken whole, since each further connection would cost more.
const FEW_FILES: usize = 200;
/// A tree that was made by hand can list the same folders endlessly.
const MAX_ENTRIES: usize = 10 * limits::SPACE_FILES;

impl Commit {
    /// Limits how many fetches it can take to read the commit.
    pub(super) fn limit_fetches(&self) -> Result<()> {
        if let Some(promisor) = self.repo.promisor() {
            let all = self.files_below(self.tree, &|_, _| true)?;
            match all.len() {
                ..=FEW_FILES => promisor.expect(all),
                _ => promisor.fall_back_on(all),
            }
        }
        Ok(())
    }

    /// Expects the file or the whole folder at `path`.
    pub fn expect(&self, path: &Path) -> Result<()> {
        self.expect_where(path, &|_, _| true)
    }

    /// Expects the links below `folder`, and the files whose names are `wanted`.
    pub fn expect_named(&self, folder: &Path, wanted: impl Fn(&OsStr) -> bool) -> Result<()> {
        self.expect_where(folder, &|name, mode| mode == FileMode::Link || wanted(name))
    }

    fn expect_where(&self, path: &Path, wanted: &dyn Fn(&OsStr, FileMode) -> bool) -> Result<()> {
        let Some(promisor) = self.repo.promisor() else {
            return Ok(());
        };
        let (mut tree, mut ids) = (Some(self.tree), Vec::new());
        for name in path {
            let Some(above) = tree.take() else { break };
            for name in SETTINGS {
                let entry = self.repo.tree_entry(above, name.as_ref())?;
                ids.extend(entry.filter(|it| it.mode.is_file()).map(|it| it.id));
            }
            match self.repo.tree_entry(above, name)? {
                Some(entry) if entry.mode == FileMode::Folder => tree = Some(entry.id),
                Some(entry) if entry.mode != FileMode::Submodule => ids.push(entry.id),
                _ => {}
            }
        }
        if let Some(tree) = tree {
            ids.extend(self.files_below(tree, wanted)?);
        }
        promisor.expect(ids);
        Ok(())
    }

    fn files_below(
        &self,
        tree: ObjectId,
        wanted: &dyn Fn(&OsStr, FileMode) -> bool,
    ) -> Result<Vec<ObjectId>> {
        let (mut open, mut ids, mut visited) = (vec![tree], Vec::new(), 0);
        while let Some(tree) = open.pop().filter(|_| visited < MAX_ENTRIES) {
            for entry in self.repo.tree_entries(tree)? {
                visited += 1;
                match entry.mode {
                    FileMode::Folder => open.push(entry.id),
                    FileMode::Submodule => {}
                    mode if wanted(&entry.name, mode) => ids.push(entry.id),
                    _ => {}
                }
            }
        }
        Ok(ids)
    }
}
