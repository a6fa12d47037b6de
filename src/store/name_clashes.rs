//! Names that git tells apart and a disk does not. A Mac's disk ignores letter case and Unicode form.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::snapshot::Inventory;
use crate::base::error::Result;
use crate::base::files;

/// A name that a folder of the snapshot has already.
struct Taken {
    name: OsString,
    is_folder: bool,
}

impl Inventory {
    /// Makes the list say what the disk under `store` will hold, so that the snapshot is named
    /// after that. Returns a sentence for each file that has to be left out.
    pub fn fit_to_disk(&mut self, store: &Path) -> Result<Vec<String>> {
        self.fit(&|first, second| is_one_name(store, first, second))
    }

    /// Folders whose names clash become one, as they do on the disk. In any other clash the first stays.
    fn fit(&mut self, is_one: &dyn Fn(&OsStr, &OsStr) -> Result<bool>) -> Result<Vec<String>> {
        let mut taken: HashMap<(PathBuf, PathBuf), Vec<Taken>> = HashMap::new();
        let mut notes = Vec::new();
        'files: for mut hashed in std::mem::take(&mut self.files) {
            let wanted = &hashed.file.path;
            let mut path = PathBuf::new();
            let depth = wanted.iter().count();
            for (level, name) in wanted.iter().enumerate() {
                let is_folder = level + 1 < depth;
                let alike = taken
                    .entry((path.clone(), files::folded(name)))
                    .or_default();
                let mut clash = alike.iter().find(|other| other.name == name);
                for other in alike.iter() {
                    if clash.is_none() && is_one(&other.name, name)? {
                        clash = Some(other);
                    }
                }
                match clash {
                    Some(clash) if clash.is_folder && is_folder => path.push(&clash.name),
                    Some(clash) => {
                        notes.push(format!(
                            "`{}` is left out, because this disk cannot tell it from `{}`",
                            wanted.display(),
                            path.join(&clash.name).display()
                        ));
                        continue 'files;
                    }
                    None => {
                        path.push(name);
                        let name = name.to_owned();
                        alike.push(Taken { name, is_folder });
                    }
                }
            }
            hashed.file.path = path;
            self.files.push(hashed);
        }
        self.files
            .sort_by(|a, b| a.file.path.as_os_str().cmp(b.file.path.as_os_str()));
        Ok(notes)
    }
}

/// Asks the disk itself, since each kind has rules of its own.
fn is_one_name(dir: &Path, first: &OsStr, second: &OsStr) -> Result<bool> {
    fs_err::create_dir_all(dir)?;
    let scratch = tempfile::tempdir_in(dir)?;
    fs_err::write(scratch.path().join(first), "")?;
    Ok(scratch.path().join(second).try_exists()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::git::FileMode;
    use crate::store::listing::SpaceFile;
    use crate::store::volume::Content;

    const PATHS: [&str; 8] = [
        "Docs/a.md",
        "Docs/b.md",
        "README.md",
        "cafe\u{301}.md",
        "caf\u{e9}.md",
        "docs/a.md",
        "docs/c.md",
        "readme.md/inner",
    ];

    fn inventory() -> Inventory {
        let file = |path: &str| SpaceFile {
            path: path.into(),
            mode: FileMode::File,
            content: Content::Bytes(path.as_bytes().to_vec().into()),
        };
        Inventory::new(PATHS.map(file).into()).unwrap()
    }

    fn paths(inventory: &Inventory) -> Vec<&str> {
        let files = inventory.files.iter();
        files.map(|each| each.file.path.to_str().unwrap()).collect()
    }

    #[test]
    fn a_disk_that_confuses_names_keeps_the_first_and_joins_folders() {
        let mut inventory = inventory();
        let notes = inventory.fit(&|_, _| Ok(true)).unwrap();
        assert_eq!(
            paths(&inventory),
            [
                "Docs/a.md",
                "Docs/b.md",
                "Docs/c.md",
                "README.md",
                "cafe\u{301}.md"
            ]
        );
        assert_eq!(notes.len(), 3);
        assert_eq!(
            notes[1],
            "`docs/a.md` is left out, because this disk cannot tell it from `Docs/a.md`"
        );
    }

    #[test]
    fn a_disk_that_tells_names_apart_keeps_them_all() {
        let mut inventory = inventory();
        assert!(inventory.fit(&|_, _| Ok(false)).unwrap().is_empty());
        assert_eq!(paths(&inventory), PATHS);
    }
}
