//! One way to read a tree of files, whether it is a commit or a folder on disk.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::os::fs::Stamp;
use crate::base::{files, limits};
use crate::store::git::Repo;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Folder,
    File,
    Executable,
    Link,
    Submodule,
}

impl Mode {
    pub fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    /// As git prints it.
    pub fn octal(self) -> &'static str {
        match self {
            Self::Folder => "040000",
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Submodule => "160000",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Git(gix::ObjectId),
    Disk(PathBuf, Stamp),
    Bytes(Cow<'static, [u8]>),
}

#[derive(Debug, Clone)]
pub(crate) struct Item {
    pub name: OsString,
    pub mode: Mode,
    pub content: Content,
}

impl Content {
    pub fn size(&self, repo: Option<&Repo>) -> Result<u64> {
        match self {
            Self::Git(id) => needed(repo)?.size(*id),
            Self::Disk(_, stamp) => Ok(stamp.size),
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// A file's bytes, or a link's target.
    pub fn read(&self, mode: Mode, repo: Option<&Repo>) -> Result<Vec<u8>> {
        match self {
            Self::Git(id) => needed(repo)?.blob(*id),
            Self::Disk(path, _) if mode == Mode::Link => {
                Ok(os::bytes::of_name(&fs_err::read_link(path)?).to_vec())
            }
            Self::Disk(path, _) => Ok(fs_err::read(path)?),
            Self::Bytes(bytes) => Ok(bytes.to_vec()),
        }
    }

    /// The text of a file that is at most `limit` bytes long.
    pub fn text(&self, shown: &Path, limit: u64, repo: Option<&Repo>) -> Result<String> {
        limits::check_size(shown.display(), self.size(repo)?, limit)?;
        files::text_of(shown, self.read(Mode::File, repo)?)
    }
}

fn needed(repo: Option<&Repo>) -> Result<&Repo> {
    repo.ok_or_else(|| Error::unsorted("a git object was read without its repository"))
}

/// Where a path leads once its links are followed.
pub(crate) enum Destination {
    Found {
        path: PathBuf,
        item: Item,
        /// How many folders deep the walk was at its highest point after a link.
        shallowest: usize,
    },
    Missing,
    Outside,
}

const MOST_LINKS: usize = 40;
const LONGEST_LINK: u64 = 4096;

pub(crate) trait Volume {
    fn root(&self) -> Item;
    fn list(&self, folder: &Item) -> Result<Vec<Item>>;
    fn child(&self, folder: &Item, name: &OsStr) -> Result<Option<Item>>;
    fn repo(&self) -> Option<&Repo>;

    /// Follows `path` from the root as the system would, but never out of the volume.
    fn follow(&self, path: &Path) -> Result<Destination> {
        let steps = |path: &Path| {
            path.components()
                .rev()
                .map(|part| part.as_os_str().to_owned())
                .collect::<Vec<_>>()
        };
        let (root, mut trail) = (self.root(), Vec::<Item>::new());
        let (mut ahead, mut links, mut shallowest) = (steps(path), 0, usize::MAX);
        while let Some(step) = ahead.pop() {
            let here = trail.last().unwrap_or(&root);
            match Path::new(&step).components().next() {
                Some(Component::CurDir) => {}
                _ if here.mode != Mode::Folder => return Ok(Destination::Missing),
                Some(Component::ParentDir) if trail.pop().is_some() => {
                    shallowest = shallowest.min(trail.len())
                }
                Some(Component::Normal(name)) if !name.eq_ignore_ascii_case(".git") => {
                    let Some(item) = self.child(trail.last().unwrap_or(&root), name)? else {
                        return Ok(Destination::Missing);
                    };
                    if item.mode != Mode::Link {
                        trail.push(item);
                        continue;
                    }
                    links += 1;
                    if links > MOST_LINKS || item.content.size(self.repo())? > LONGEST_LINK {
                        return Ok(Destination::Missing);
                    }
                    ahead.extend(steps(Path::new(os::bytes::to_name(
                        &item.content.read(Mode::Link, self.repo())?,
                    ))));
                }
                _ => return Ok(Destination::Outside),
            }
        }
        let path = trail.iter().map(|item| &item.name).collect();
        Ok(Destination::Found {
            path,
            item: trail.pop().unwrap_or(root),
            shallowest,
        })
    }

    fn find(&self, path: &Path) -> Result<Option<Item>> {
        Ok(match self.follow(path)? {
            Destination::Found { item, .. } => Some(item),
            _ => None,
        })
    }

    fn read_text(&self, path: &Path, limit: u64) -> Result<Option<String>> {
        let file = self.find(path)?.filter(|item| item.mode.is_file());
        file.map(|item| item.content.text(path, limit, self.repo()))
            .transpose()
    }
}

/// The files below a folder on disk.
pub(crate) struct DiskVolume(pub PathBuf);

impl DiskVolume {
    /// Sockets, pipes and devices are not content.
    fn item(path: PathBuf, metadata: &std::fs::Metadata) -> Option<Item> {
        let mode = match metadata.file_type() {
            kind if kind.is_dir() => Mode::Folder,
            kind if kind.is_symlink() => Mode::Link,
            kind if !kind.is_file() => return None,
            _ if os::fs::has_executable_bit(metadata) => Mode::Executable,
            _ => Mode::File,
        };
        let stamp = Stamp::of(metadata);
        Some(Item {
            name: path.file_name()?.to_owned(),
            mode,
            content: Content::Disk(path, stamp),
        })
    }
}

impl Volume for DiskVolume {
    fn root(&self) -> Item {
        Item {
            name: OsString::new(),
            mode: Mode::Folder,
            content: Content::Disk(self.0.clone(), Stamp::default()),
        }
    }

    fn list(&self, folder: &Item) -> Result<Vec<Item>> {
        let Content::Disk(dir, _) = &folder.content else {
            return Ok(Vec::new());
        };
        let mut items = Vec::new();
        for entry in files::children(dir)? {
            items.extend(
                files::optional(entry.metadata())?
                    .and_then(|metadata| Self::item(entry.path(), &metadata)),
            );
        }
        Ok(items)
    }

    fn child(&self, folder: &Item, name: &OsStr) -> Result<Option<Item>> {
        let Content::Disk(dir, _) = &folder.content else {
            return Ok(None);
        };
        if name.len() > 255 || os::bytes::of_name(name).contains(&0) {
            return Ok(None);
        }
        let path = dir.join(name);
        Ok(files::optional(fs_err::symlink_metadata(&path))?
            .and_then(|metadata| Self::item(path, &metadata)))
    }

    fn repo(&self) -> Option<&Repo> {
        None
    }
}
