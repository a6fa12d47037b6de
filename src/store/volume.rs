//! One way to read a tree of files, whether it is a commit or a folder on disk.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use super::git::lfs::Download;
use super::git::{Commit, FileList, FileMode, ObjectId, Repo, TreeEntry};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os::fs::Stamp;
use crate::base::{files, limits, os};

// These limits are Linux's own.
const MAX_LINKS_FOLLOWED: usize = 40;
const MAX_LINK_BYTES: u64 = 4096;
pub(super) const MAX_NAME_BYTES: usize = 255;

/// Where the bytes of a file are.
#[derive(Debug, Clone)]
pub(crate) enum Content {
    Git(ObjectId),
    Disk(PathBuf, Stamp),
    Bytes(Cow<'static, [u8]>),
    Lfs(Download),
}

impl Content {
    pub fn git_id(&self) -> Option<ObjectId> {
        match self {
            Self::Git(id) => Some(*id),
            _ => None,
        }
    }

    pub fn size(&self, repo: Option<&Repo>) -> Result<u64> {
        match self {
            Self::Git(id) => require_repo(repo)?.blob_size(*id),
            Self::Disk(_, stamp) => Ok(stamp.size),
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
            Self::Lfs(download) => Ok(fs_err::metadata(&download.file)?.len()),
        }
    }

    /// A file's bytes, or a link's target.
    pub fn read(&self, mode: FileMode, repo: Option<&Repo>) -> Result<Vec<u8>> {
        match self {
            Self::Git(id) => require_repo(repo)?.blob(*id),
            Self::Disk(path, _) if mode == FileMode::Link => {
                Ok(os::bytes::from_name(&fs_err::read_link(path)?).to_vec())
            }
            Self::Disk(path, _) | Self::Lfs(Download { file: path, .. }) => {
                limits::read_file(path, limits::SPACE_BYTES)
            }
            Self::Bytes(bytes) => Ok(bytes.to_vec()),
        }
    }

    /// Writes a file's bytes to `file`, without holding a large one in memory.
    pub fn copy_to(
        &self,
        ctx: &Context,
        file: &mut fs_err::File,
        repo: Option<&Repo>,
    ) -> Result<()> {
        match self {
            Self::Git(id) => require_repo(repo)?.copy_blob(ctx, *id, file)?,
            Self::Disk(path, _) | Self::Lfs(Download { file: path, .. }) => {
                io::copy(&mut fs_err::File::open(path)?, file)?;
            }
            Self::Bytes(bytes) => file.write_all(bytes)?,
        }
        Ok(())
    }

    /// The text of a file that is at most `limit` bytes long. Errors call the file `shown_as`.
    pub fn text(&self, shown_as: &Path, limit: u64, repo: Option<&Repo>) -> Result<String> {
        limits::check_size(shown_as.display(), self.size(repo)?, limit)?;
        files::text_of(shown_as, self.read(FileMode::File, repo)?)
    }
}

fn require_repo(repo: Option<&Repo>) -> Result<&Repo> {
    repo.ok_or_else(|| {
        Error::new(
            ErrorKind::Internal,
            "a git object was read without its repository",
        )
    })
}

/// A file, folder or link directly inside a folder of a volume.
#[derive(Debug, Clone)]
pub(crate) struct DirEntry {
    pub name: OsString,
    pub mode: FileMode,
    pub content: Content,
}

/// Where a path leads once its links are followed.
pub(crate) enum Lookup {
    Found {
        /// The path from the volume's root, with no link in it.
        path: PathBuf,
        entry: DirEntry,
        /// The smallest depth to which a `..` on the way climbed, or `usize::MAX` without one. A
        /// link that climbs out of a space and back in would break once the space is copied
        /// elsewhere.
        min_depth: usize,
    },
    Missing,
    /// The path leaves the volume, or enters `.git`.
    Outside,
}

pub(crate) trait Volume {
    fn root(&self) -> DirEntry;
    fn list(&self, folder: &DirEntry) -> Result<Vec<DirEntry>>;
    fn child(&self, folder: &DirEntry, name: &OsStr) -> Result<Option<DirEntry>>;
    /// The repository that holds the volume's [`Content::Git`].
    fn repo(&self) -> Option<&Repo>;

    /// Follows `path` from the root as the system would, but never out of the volume.
    fn follow(&self, path: &Path) -> Result<Lookup> {
        let root = self.root();
        // The entries from below the root down to the present place.
        let mut trail: Vec<DirEntry> = Vec::new();
        // The components that are still to walk, with the next one last.
        let mut remaining = reversed_components(path);
        let mut links_followed = 0;
        let mut min_depth = usize::MAX;
        while let Some(step) = remaining.pop() {
            let here = trail.last().unwrap_or(&root);
            let name = match Path::new(&step).components().next() {
                Some(Component::CurDir) => continue,
                _ if here.mode != FileMode::Folder => return Ok(Lookup::Missing),
                Some(Component::ParentDir) if !trail.is_empty() => {
                    trail.pop();
                    min_depth = min_depth.min(trail.len());
                    continue;
                }
                Some(Component::Normal(name)) if !name.eq_ignore_ascii_case(".git") => name,
                _ => return Ok(Lookup::Outside),
            };
            let Some(entry) = self.child(here, name)? else {
                return Ok(Lookup::Missing);
            };
            if entry.mode != FileMode::Link {
                trail.push(entry);
                continue;
            }
            links_followed += 1;
            if links_followed > MAX_LINKS_FOLLOWED
                || entry.content.size(self.repo())? > MAX_LINK_BYTES
            {
                return Ok(Lookup::Missing);
            }
            let target = entry.content.read(FileMode::Link, self.repo())?;
            remaining.extend(reversed_components(Path::new(os::bytes::to_name(&target))));
        }
        let path = trail.iter().map(|entry| &entry.name).collect();
        Ok(Lookup::Found {
            path,
            entry: trail.pop().unwrap_or(root),
            min_depth,
        })
    }

    /// What `path` leads to, if that is inside the volume.
    fn find(&self, path: &Path) -> Result<Option<DirEntry>> {
        match self.follow(path)? {
            Lookup::Found { entry, .. } => Ok(Some(entry)),
            Lookup::Missing | Lookup::Outside => Ok(None),
        }
    }

    /// All that lies at or below `start`. Links below it are listed, and not followed.
    fn list_below(&self, start: &Path) -> Result<FileList> {
        let mut list = FileList::new();
        let Lookup::Found { entry, .. } = self.follow(start)? else {
            return Ok(list);
        };
        let mut open = vec![(start.to_owned(), entry)];
        while let Some((path, entry)) = open.pop() {
            match (entry.mode, &entry.content) {
                (FileMode::Folder, _) => {
                    let children = self.list(&entry)?.into_iter();
                    open.extend(children.map(|child| (path.join(&child.name), child)));
                }
                (FileMode::Submodule, Content::Git(id)) => {
                    list.insert(path, Some(id.to_string()));
                }
                _ => {
                    list.insert(path, None);
                }
            }
        }
        Ok(list)
    }

    /// `None` if `path` leads to no file.
    fn read_text(&self, path: &Path, limit: u64) -> Result<Option<String>> {
        match self.find(path)? {
            Some(entry) if entry.mode.is_file() => {
                Ok(Some(entry.content.text(path, limit, self.repo())?))
            }
            _ => Ok(None),
        }
    }
}

fn reversed_components(path: &Path) -> Vec<OsString> {
    path.iter().rev().map(OsStr::to_owned).collect()
}

impl Volume for Commit {
    fn root(&self) -> DirEntry {
        DirEntry {
            name: OsString::new(),
            mode: FileMode::Folder,
            content: Content::Git(self.tree),
        }
    }

    fn list(&self, folder: &DirEntry) -> Result<Vec<DirEntry>> {
        let Content::Git(tree) = folder.content else {
            return Ok(Vec::new());
        };
        Ok(self
            .repo
            .tree_entries(tree)?
            .into_iter()
            .map(git_entry)
            .collect())
    }

    fn child(&self, folder: &DirEntry, name: &OsStr) -> Result<Option<DirEntry>> {
        let Content::Git(tree) = folder.content else {
            return Ok(None);
        };
        Ok(self.repo.tree_entry(tree, name)?.map(git_entry))
    }

    fn repo(&self) -> Option<&Repo> {
        Some(&self.repo)
    }
}

fn git_entry(entry: TreeEntry) -> DirEntry {
    DirEntry {
        name: entry.name,
        mode: entry.mode,
        content: Content::Git(entry.id),
    }
}

/// The files below a folder on disk.
pub(crate) struct DiskVolume(pub PathBuf);

impl Volume for DiskVolume {
    fn root(&self) -> DirEntry {
        DirEntry {
            name: OsString::new(),
            mode: FileMode::Folder,
            content: Content::Disk(self.0.clone(), Stamp::default()),
        }
    }

    fn list(&self, folder: &DirEntry) -> Result<Vec<DirEntry>> {
        let Content::Disk(dir, _) = &folder.content else {
            return Ok(Vec::new());
        };
        let mut entries = Vec::new();
        for child in files::all_children(dir)? {
            // An editor's temporary file may be gone by now.
            if let Some(metadata) = files::optional(child.metadata())? {
                entries.extend(disk_entry(child.path(), &metadata));
            }
        }
        Ok(entries)
    }

    fn child(&self, folder: &DirEntry, name: &OsStr) -> Result<Option<DirEntry>> {
        let Content::Disk(dir, _) = &folder.content else {
            return Ok(None);
        };
        // No file has such a name, and the system would answer with an error.
        if name.len() > MAX_NAME_BYTES || os::bytes::from_name(name).contains(&0) {
            return Ok(None);
        }
        let path = dir.join(name);
        match files::optional(fs_err::symlink_metadata(&path))? {
            Some(metadata) => Ok(disk_entry(path, &metadata)),
            None => Ok(None),
        }
    }

    fn repo(&self) -> Option<&Repo> {
        None
    }
}

/// `None` for sockets, pipes and devices, which are not content.
fn disk_entry(path: PathBuf, metadata: &Metadata) -> Option<DirEntry> {
    let mode = if metadata.is_dir() {
        FileMode::Folder
    } else if metadata.is_symlink() {
        FileMode::Link
    } else if !metadata.is_file() {
        return None;
    } else if os::fs::has_executable_bit(metadata) {
        FileMode::Executable
    } else {
        FileMode::File
    };
    Some(DirEntry {
        name: path.file_name()?.to_owned(),
        mode,
        content: Content::Disk(path, Stamp::from_metadata(metadata)),
    })
}
