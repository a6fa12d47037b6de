//! Which files a space consists of, and what becomes of its links.
//!
//! A link that stays inside the space is kept. One that leads elsewhere in the repository is
//! replaced by what it points at, as is a linked Markdown file, which harnesses would skip.
//! One that leaves the repository is left out.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::{files, limits};
use crate::store::volume::{Content, Destination, Item, Mode, Volume};

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub path: PathBuf,
    pub mode: Mode,
    pub content: Content,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// The entries as they are stored, which the lock's integrity covers.
    pub stored: Vec<Entry>,
    /// The entries that the snapshot holds.
    pub carried: Vec<Entry>,
    /// One sentence for each entry that cannot be carried.
    pub left_out: Vec<String>,
}

impl Listing {
    /// Lists the file or folder at `path` under the name `prefix`. `None` if it is not there.
    pub fn of(volume: &dyn Volume, path: &Path, prefix: &Path) -> Result<Option<Self>> {
        let Destination::Found {
            path: top, item, ..
        } = volume.follow(path)?
        else {
            return Ok(None);
        };
        let mut walk = Walk {
            volume,
            top: &top,
            listing: Self::default(),
            visited: 0,
            open: Vec::new(),
        };
        walk.item(item, top.clone(), prefix.to_owned(), false)?;
        Ok(Some(walk.listing))
    }

    pub fn carries(&self, path: &Path) -> bool {
        self.carried.iter().any(|entry| {
            entry.path.starts_with(path)
                || (entry.mode == Mode::Link && path.starts_with(&entry.path))
        })
    }

    /// Adds a file that asp made, in place of whatever has its name.
    pub fn insert(&mut self, path: &Path, bytes: Vec<u8>) {
        self.carried.retain(|entry| !entry.path.starts_with(path));
        self.carried.push(Entry {
            path: path.to_owned(),
            mode: Mode::File,
            content: Content::Bytes(bytes.into()),
        });
    }
}

struct Walk<'a> {
    volume: &'a dyn Volume,
    top: &'a Path,
    listing: Listing,
    visited: usize,
    /// The folders being listed, outermost first. A link back to one would never end.
    open: Vec<PathBuf>,
}

impl Walk<'_> {
    /// `real` is the item's path in the volume, `path` its place in the space.
    /// A `borrowed` item was reached through a link.
    fn item(&mut self, item: Item, real: PathBuf, path: PathBuf, borrowed: bool) -> Result<()> {
        self.visited += 1;
        if self.visited > limits::SPACE_FILES {
            return Err(self.too(&format!(
                "more than {} files and folders",
                limits::SPACE_FILES
            )));
        }
        if item.mode == Mode::Folder {
            return self.folder(&item, real, &path, borrowed);
        }
        let entry = Entry {
            path,
            mode: item.mode,
            content: item.content,
        };
        if !borrowed {
            self.listing.stored.push(entry.clone());
        }
        if !is_safe(&entry.path) {
            self.leave_out(&entry.path, "has a name that cannot be written safely");
            return Ok(());
        }
        match entry.mode {
            Mode::Link => return self.link(entry, &real, borrowed),
            Mode::Submodule => self.leave_out(&entry.path, "is a git submodule"),
            _ => self.listing.carried.push(entry),
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Item, real: PathBuf, path: &Path, borrowed: bool) -> Result<()> {
        if self.open.len() >= limits::FOLDER_DEPTH {
            return Err(self.too(&format!(
                "folders nested more than {} deep",
                limits::FOLDER_DEPTH
            )));
        }
        self.open.push(real.clone());
        let mut seen = HashSet::new();
        for child in self.volume.list(folder)? {
            let name = child.name.clone();
            if !seen.insert(name.clone())
                || name.is_empty()
                || name == "."
                || os::bytes::of_name(&name).contains(&b'/')
            {
                self.leave_out(Path::new(&name), "has a name that cannot be written safely");
                continue;
            }
            match &child.content {
                // Too large to copy at every edit, yet scripts need it.
                Content::Disk(live, _) if name == "node_modules" && child.mode == Mode::Folder => {
                    let content = Content::Bytes(os::bytes::of_name(&live).to_vec().into());
                    self.listing.carried.push(Entry {
                        path: path.join(name),
                        mode: Mode::Link,
                        content,
                    });
                }
                Content::Disk(..) if is_litter(&name) => {}
                _ => self.item(child, real.join(&name), path.join(&name), borrowed)?,
            }
        }
        self.open.pop();
        Ok(())
    }

    fn link(&mut self, link: Entry, real: &Path, borrowed: bool) -> Result<()> {
        match self.volume.follow(real)? {
            Destination::Outside => {
                self.leave_out(&link.path, "is a link that leaves the repository")
            }
            Destination::Missing => self.leave_out(&link.path, "is a link to nothing"),
            Destination::Found {
                path,
                item,
                shallowest,
            } => {
                let stays_inside = !borrowed
                    && path.starts_with(self.top)
                    && shallowest >= self.top.components().count();
                if stays_inside && !files::is_markdown(&link.path) {
                    self.listing.carried.push(link);
                } else if self.open.iter().any(|open| open.starts_with(&path)) {
                    self.leave_out(&link.path, "is a link to a folder that holds it");
                } else {
                    self.item(item, path, link.path, true)?;
                }
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, path: &Path, why: &str) {
        self.listing
            .left_out
            .push(format!("`{}` {why}, and is left out", path.display()));
    }

    fn too(&self, what: &str) -> Error {
        Error::unsorted(format!("`{}` has {what}", self.top.display()))
            .hint("that is past the limit for one space; split it, or name a smaller folder")
    }
}

fn is_safe(path: &Path) -> bool {
    path.as_os_str().len() < 2048
        && path
            .iter()
            .all(|name| name != ".." && name.len() <= 255 && !name.eq_ignore_ascii_case(".git"))
}

/// What tools leave in a working folder. The original's directory hash skips the same names.
fn is_litter(name: &OsStr) -> bool {
    ["node_modules", ".git", ".DS_Store", "Thumbs.db"]
        .iter()
        .any(|litter| name == *litter)
        || [".pyc", ".pyo", ".class"]
            .iter()
            .any(|suffix| os::bytes::of_name(&name).ends_with(suffix.as_bytes()))
}
