//! Reading a repository's refs and objects, without starting git.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gix::objs::tree::EntryKind;

use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::{files, limits};
use crate::model::id::CommitId;
use crate::store::volume::{Content, Item, Mode, Volume};

#[derive(Clone)]
pub(crate) struct Repo {
    /// Shared by its clones, for the sake of its cache of delta bases.
    objects: Rc<gix::Repository>,
    dir: PathBuf,
}

impl Repo {
    pub fn open(dir: &Path) -> Result<Self> {
        let options = gix::open::Options::isolated()
            .config_overrides(["gitoxide.core.deltaBaseCacheLimit=4m"]);
        let opened = gix::open_opts(dir, options);
        let git_dir = match &opened {
            Ok(repo) => repo.common_dir().to_owned(),
            Err(_) => [dir.join(".git"), dir.to_owned()]
                .into_iter()
                .find(|dir| dir.is_dir())
                .unwrap_or_default(),
        };
        refuse_unreadable_formats(dir, &git_dir)?;
        let objects = opened.map_err(|error| {
            Error::unsorted(format!("{} is not a usable git repository: {error}", dir.display()))
                .hint("check the path; `asp repo init` creates a registry, and `asp verify --repair` replaces a damaged mirror")
        })?;
        Ok(Self {
            objects: Rc::new(objects),
            dir: dir.to_owned(),
        })
    }

    fn damaged(&self, error: impl Display) -> Error {
        Error::unsorted(format!("cannot read the git repository {}: {error}", self.dir.display()))
            .hint("`asp verify --repair` replaces a damaged mirror; check a repository of your own with `git fsck`")
    }

    pub fn has_remote(&self) -> bool {
        !self.objects.remote_names().is_empty()
    }

    pub fn is_shallow(&self) -> bool {
        self.objects.common_dir().join("shallow").exists()
    }

    /// The commit that `HEAD` or a full ref name leads to.
    pub fn reference(&self, name: &str) -> Result<Option<CommitId>> {
        let mut name = name.to_owned();
        // Followed by hand, because a branch without commits is an answer and not a failure.
        for _ in 0..8 {
            let Some(found) = self
                .objects
                .try_find_reference(&*name)
                .map_err(|e| self.damaged(e))?
            else {
                return Ok(None);
            };
            match found.target() {
                gix::refs::TargetRef::Symbolic(next) => name = next.as_bstr().to_string(),
                gix::refs::TargetRef::Object(id) => {
                    let object = self.objects.find_object(id).map_err(|e| self.damaged(e))?;
                    return Ok(Some(
                        object
                            .peel_to_commit()
                            .map_err(|e| self.damaged(e))?
                            .id
                            .into(),
                    ));
                }
            }
        }
        Err(self.damaged("its refs form a loop"))
    }

    /// The names of the refs that start with `prefix`, without it.
    pub fn references(&self, prefix: &str) -> Result<Vec<String>> {
        let all = self.objects.references().map_err(|e| self.damaged(e))?;
        let mut names = Vec::new();
        for reference in all.prefixed(prefix).map_err(|e| self.damaged(e))? {
            let name = reference
                .map_err(|e| self.damaged(e))?
                .name()
                .as_bstr()
                .to_string();
            names.extend(name.strip_prefix(prefix).map(str::to_owned));
        }
        Ok(names)
    }

    /// The files of a commit, or `None` if the repository lacks it.
    pub fn at(&self, commit: &CommitId) -> Result<Option<GitVolume>> {
        let id = match gix::ObjectId::from_hex(commit.as_str().as_bytes()) {
            Ok(id) => id,
            Err(_) => {
                let Ok(prefix) = gix::hash::Prefix::from_hex(commit.as_str()) else {
                    return Ok(None);
                };
                match self
                    .objects
                    .objects
                    .lookup_prefix(prefix, None)
                    .map_err(|e| self.damaged(e))?
                {
                    Some(Ok(id)) => id,
                    Some(Err(())) => {
                        return Err(
                            Error::unsorted(format!("the commit `{commit}` is ambiguous"))
                                .hint("give more digits"),
                        );
                    }
                    None => return Ok(None),
                }
            }
        };
        let Some(object) = self
            .objects
            .try_find_object(id)
            .map_err(|e| self.damaged(e))?
        else {
            return Ok(None);
        };
        let found = (object.peel_to_commit()).map_err(|_| {
            Error::unsorted(format!("`{commit}` is not a commit"))
                .hint("copy the id from `git log`")
        })?;
        Ok(Some(GitVolume {
            tree: found.tree_id().map_err(|e| self.damaged(e))?.detach(),
            committed: found.time().map_err(|e| self.damaged(e))?.seconds,
            commit: found.id.into(),
            repo: self.clone(),
        }))
    }

    pub fn size(&self, blob: gix::ObjectId) -> Result<u64> {
        Ok(self
            .objects
            .find_header(blob)
            .map_err(|e| self.damaged(e))?
            .size())
    }

    pub fn blob(&self, id: gix::ObjectId) -> Result<Vec<u8>> {
        Ok(self
            .objects
            .find_object(id)
            .map_err(|e| self.damaged(e))?
            .detach()
            .data)
    }

    /// A handle that other threads can open.
    pub fn shared(&self) -> SharedRepo {
        SharedRepo {
            objects: gix::Repository::clone(&self.objects).into_sync(),
            dir: self.dir.clone(),
        }
    }
}

pub(crate) struct SharedRepo {
    objects: gix::ThreadSafeRepository,
    dir: PathBuf,
}

impl SharedRepo {
    pub fn open(&self) -> Repo {
        Repo {
            objects: Rc::new(self.objects.to_thread_local()),
            dir: self.dir.clone(),
        }
    }
}

/// `gix` opens a reftable repository and finds no tags in it, so it must be refused by name.
fn refuse_unreadable_formats(dir: &Path, git_dir: &Path) -> Result<()> {
    let config =
        files::read_bytes(&git_dir.join("config"), limits::CONFIG_BYTES)?.unwrap_or_default();
    let config = String::from_utf8_lossy(&config)
        .to_lowercase()
        .replace([' ', '\t'], "");
    if config.contains("refstorage=reftable") {
        return Err(Error::unsorted(format!(
            "{} keeps its refs in a reftable, which asp cannot read",
            dir.display()
        ))
        .hint("run `git refs migrate --ref-format=files` there, or name it in `[registry] url`"));
    }
    if config.contains("objectformat=sha256") {
        return Err(Error::unsorted(format!(
            "{} is a SHA-256 repository, which asp cannot read",
            dir.display()
        ))
        .hint("keep spaces in a SHA-1 repository (`git init --object-format=sha1`)"));
    }
    Ok(())
}

/// The files of one commit.
#[derive(Clone)]
pub(crate) struct GitVolume {
    pub repo: Repo,
    /// In full.
    pub commit: CommitId,
    /// Seconds since 1970.
    pub committed: i64,
    tree: gix::ObjectId,
}

impl GitVolume {
    fn entries(&self, folder: &Item, wanted: impl Fn(&OsStr) -> bool) -> Result<Vec<Item>> {
        let Content::Git(id) = folder.content else {
            return Ok(Vec::new());
        };
        let tree = self
            .repo
            .objects
            .find_tree(id)
            .map_err(|e| self.repo.damaged(e))?;
        let mut items = Vec::new();
        for entry in tree.iter() {
            let entry = entry.map_err(|e| self.repo.damaged(e))?;
            let name = os::bytes::to_name(entry.filename());
            if wanted(name) {
                let mode = match entry.mode().kind() {
                    EntryKind::Tree => Mode::Folder,
                    EntryKind::Blob => Mode::File,
                    EntryKind::BlobExecutable => Mode::Executable,
                    EntryKind::Link => Mode::Link,
                    EntryKind::Commit => Mode::Submodule,
                };
                items.push(Item {
                    name: name.to_owned(),
                    mode,
                    content: Content::Git(entry.object_id()),
                });
            }
        }
        Ok(items)
    }
}

impl Volume for GitVolume {
    fn root(&self) -> Item {
        Item {
            name: Default::default(),
            mode: Mode::Folder,
            content: Content::Git(self.tree),
        }
    }

    fn list(&self, folder: &Item) -> Result<Vec<Item>> {
        self.entries(folder, |_| true)
    }

    fn child(&self, folder: &Item, name: &OsStr) -> Result<Option<Item>> {
        Ok(self
            .entries(folder, |candidate| candidate == name)?
            .into_iter()
            .next())
    }

    fn repo(&self) -> Option<&Repo> {
        Some(&self.repo)
    }
}
