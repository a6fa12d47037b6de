//! Reading a repository's refs and objects. git is started only for what `gix` cannot do.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gix::odb::store::init::Slots;
use gix::refs::TargetRef;

use super::command::Git;
use super::object::{FileMode, ObjectFormat, ObjectId};
use super::promisor::Promisor;
use super::reftable::Reftable;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{limits, os};
use crate::model::id::CommitId;

/// A tree with fewer entries is quick to read again.
const WIDE_TREE_ENTRIES: usize = 64;
const MAX_SYMBOLIC_REF_DEPTH: usize = 8;
/// `gix` sets aside room for packs when it opens a repository, and each fetch of objects adds one.
const PARTIAL_CLONE_PACKS: u16 = 8192;

#[derive(Clone)]
pub(crate) struct Repo {
    /// Clones share one handle, and so one cache of delta bases.
    gix: Rc<gix::Repository>,
    /// The entries of the wide trees that were searched, sorted by name.
    wide_trees: Rc<RefCell<HashMap<gix::ObjectId, Vec<TreeEntry>>>>,
    dir: PathBuf,
    promisor: Option<Arc<Promisor>>,
    reftable: Option<Arc<Reftable>>,
    /// The repositories of submodules, whose blobs it reads as its own.
    others: Rc<RefCell<Vec<Repo>>>,
}

/// A commit, with the repository that has its files.
#[derive(Clone)]
pub(crate) struct Commit {
    pub repo: Repo,
    /// The full id, even if the commit was found by a short one.
    pub id: CommitId,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
    pub tree: ObjectId,
}

#[derive(Clone)]
pub(crate) struct TreeEntry {
    pub name: OsString,
    pub mode: FileMode,
    pub id: ObjectId,
}

impl Repo {
    pub fn open(ctx: &Context, dir: &Path) -> Result<Self> {
        Self::open_with_slots(ctx, dir, Slots::default())
    }

    /// Opens a repository that may be a partial clone. What it lacks is fetched when it is read.
    pub fn open_fetching(ctx: &Context, dir: &Path) -> Result<Self> {
        let repo = Self::open(ctx, dir)?;
        let Some(remote) = repo.promisor_remote() else {
            return Ok(repo);
        };
        Self::open_partial(ctx, dir, Promisor::of_clone(ctx, dir, remote))
    }

    pub(super) fn open_partial(ctx: &Context, dir: &Path, promisor: Promisor) -> Result<Self> {
        let mut repo = Self::open_with_slots(ctx, dir, Slots::Given(PARTIAL_CLONE_PACKS))?;
        repo.promisor = Some(Arc::new(promisor));
        Ok(repo)
    }

    pub(super) fn promisor(&self) -> Option<&Promisor> {
        self.promisor.as_deref()
    }

    /// Fails if a file could not be fetched. Code that passes over unreadable files ends with this,
    /// or a bad connection would change its result.
    pub fn check_fetches(&self) -> Result<()> {
        let failure = self.promisor().and_then(Promisor::failure);
        failure.map_or(Ok(()), Err)
    }

    fn promisor_remote(&self) -> Option<String> {
        let config = self.gix.config_snapshot();
        for remote in self.gix.remote_names() {
            if config.boolean(&format!("remote.{remote}.promisor")) == Some(true) {
                return Some(remote.to_string());
            }
        }
        Some(config.string("extensions.partialClone")?.to_string())
    }

    /// In a partial clone, fetches those of `ids` that are not here yet, all at once.
    pub fn fetch_missing(&self, ids: impl IntoIterator<Item = ObjectId>) -> Result<()> {
        let Some(promisor) = &self.promisor else {
            return Ok(());
        };
        let is_missing = |id: &ObjectId| self.other_with(*id).is_none() && !self.has(*id);
        promisor.provide(ids.into_iter().collect(), is_missing)
    }

    fn open_with_slots(ctx: &Context, dir: &Path, slots: Slots) -> Result<Self> {
        let options = gix::open::Options::isolated()
            .object_store_slots(slots)
            .config_overrides(["gitoxide.core.deltaBaseCacheLimit=4m"]);
        let repository = gix::open_opts(dir, options).map_err(|error| {
            let kind = if dir.exists() {
                ErrorKind::Damaged
            } else {
                ErrorKind::NotFound
            };
            let message = format!("{} is not a usable git repository: {error}", dir.display());
            let hint = "check the path; `asp repo init` creates a registry, \
                        and `asp verify --repair` replaces a damaged mirror";
            Error::new(kind, message).hint(hint).with_source(error)
        })?;
        Ok(Self {
            reftable: Reftable::of(ctx, &repository).map(Arc::new),
            gix: Rc::new(repository),
            wide_trees: Rc::default(),
            dir: dir.to_owned(),
            promisor: None,
            others: Rc::default(),
        })
    }

    /// Turns a failure of `gix` into the error for a damaged repository.
    fn read<T, E>(&self, result: Result<T, E>) -> Result<T>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        result.map_err(|error| self.damaged(&error).with_source(error))
    }

    fn damaged(&self, reason: impl Display) -> Error {
        let message = format!(
            "cannot read the git repository {}: {reason}",
            self.dir.display()
        );
        Error::new(ErrorKind::Damaged, message).hint(
            "`asp verify --repair` replaces a damaged mirror; \
             check a repository of your own with `git fsck`",
        )
    }

    /// A handle that reads no other repository, and whose clones alone see those that it is given.
    pub fn alone(&self) -> Self {
        Self {
            others: Rc::default(),
            ..self.clone()
        }
    }

    pub fn also_read(&self, other: &Self) {
        self.others.borrow_mut().push(other.alone());
    }

    fn other_with(&self, id: ObjectId) -> Option<Self> {
        let others = self.others.borrow();
        others.iter().find(|other| other.has(id)).cloned()
    }

    fn has(&self, id: ObjectId) -> bool {
        id.0.kind() == self.gix.object_hash() && self.gix.has_object(id.0)
    }

    pub(super) fn format(&self) -> ObjectFormat {
        match self.gix.object_hash() {
            gix::hash::Kind::Sha1 => ObjectFormat::Sha1,
            _ => ObjectFormat::Sha256,
        }
    }

    pub(super) fn common_dir(&self) -> &Path {
        self.gix.common_dir()
    }

    /// The address that it was cloned from.
    pub fn origin(&self) -> Option<String> {
        Some(
            self.gix
                .config_snapshot()
                .string("remote.origin.url")?
                .to_string(),
        )
    }

    pub fn has_remote(&self) -> bool {
        !self.gix.remote_names().is_empty()
    }

    pub fn descends_from(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        let (Some(start), Some(wanted)) = (self.expand(commit)?, self.expand(ancestor)?) else {
            return Ok(false);
        };
        let (mut visited, mut next) = (HashSet::new(), vec![start]);
        while let Some(id) = next.pop() {
            if id == wanted {
                return Ok(true);
            }
            // A shallow clone lacks the parents of its oldest commits.
            if visited.insert(id) && self.gix.has_object(id) {
                let commit = self.read(self.gix.find_commit(id))?;
                next.extend(commit.parent_ids().map(gix::Id::detach));
            }
        }
        Ok(false)
    }

    pub fn is_shallow(&self) -> bool {
        self.gix.common_dir().join("shallow").exists()
    }

    /// The commit that `HEAD` or a full ref name leads to.
    pub fn resolve_ref(&self, name: &str) -> Result<Option<CommitId>> {
        let Some(id) = self.ref_target(name)? else {
            return Ok(None);
        };
        let commit = self.read(self.read(self.gix.find_object(id))?.peel_to_commit())?;
        Ok(Some(commit.id.to_string().parse()?))
    }

    fn ref_target(&self, name: &str) -> Result<Option<gix::ObjectId>> {
        if let Some(reftable) = &self.reftable {
            return Ok(reftable.refs()?.get(name).copied());
        }
        let mut name = name.to_owned();
        // `gix` can follow symbolic refs, but treats a branch without commits as a failure.
        for _ in 0..MAX_SYMBOLIC_REF_DEPTH {
            let Some(found) = self.read(self.gix.try_find_reference(&*name))? else {
                return Ok(None);
            };
            match found.target() {
                TargetRef::Symbolic(next) => name = next.as_bstr().to_string(),
                TargetRef::Object(id) => return Ok(Some(id.to_owned())),
            }
        }
        Err(self.damaged("its refs form a loop"))
    }

    /// The names of the refs that start with `prefix`, without that prefix.
    pub fn ref_names(&self, prefix: &str) -> Result<Vec<String>> {
        if let Some(reftable) = &self.reftable {
            let refs = reftable.refs()?;
            let names = refs.keys().filter_map(|name| name.strip_prefix(prefix));
            return Ok(names.map(str::to_owned).collect());
        }
        let all = self.read(self.gix.references())?;
        let mut names = Vec::new();
        for reference in self.read(all.prefixed(prefix))? {
            let reference = reference.map_err(|error| self.damaged(error))?;
            let full_name = reference.name().as_bstr().to_string();
            if let Some(name) = full_name.strip_prefix(prefix) {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    /// The commit with a full or a short id. `None` if the repository lacks it.
    pub fn find_commit(&self, id: &CommitId) -> Result<Option<Commit>> {
        let Some(full_id) = self.expand(id)? else {
            return Ok(None);
        };
        let Some(object) = self.read(self.gix.try_find_object(full_id))? else {
            return Ok(None);
        };
        let commit = object.peel_to_commit().map_err(|error| {
            Error::new(ErrorKind::NotFound, format!("`{id}` is not a commit"))
                .hint("copy the id from `git log`")
                .with_source(error)
        })?;
        Ok(Some(Commit {
            repo: self.clone(),
            id: commit.id.to_string().parse()?,
            time: self.read(commit.time())?.seconds,
            tree: ObjectId(self.read(commit.tree_id())?.detach()),
        }))
    }

    /// The full id that a possibly short one stands for.
    fn expand(&self, id: &CommitId) -> Result<Option<gix::ObjectId>> {
        let (digits, length) = (id.as_str(), self.gix.object_hash().len_in_hex());
        if digits.len() > length {
            return Ok(None);
        }
        // `gix` would take the format from the number of digits.
        let padded = format!("{digits:0<length$}");
        let padded = self.read(gix::ObjectId::from_hex(padded.as_bytes()))?;
        if digits.len() == length {
            return Ok(Some(padded));
        }
        let prefix = self.read(gix::hash::Prefix::new(&padded, digits.len()))?;
        match self.read(self.gix.objects.lookup_prefix(prefix, None))? {
            Some(Ok(full_id)) => Ok(Some(full_id)),
            Some(Err(())) => Err(Error::new(
                ErrorKind::Unresolvable,
                format!("the commit `{id}` is ambiguous"),
            )
            .hint("give more digits")),
            None => Ok(None),
        }
    }

    /// A wide tree is read only once, or a search for each of its entries would be quadratic.
    pub fn tree_entry(&self, tree: ObjectId, name: &OsStr) -> Result<Option<TreeEntry>> {
        let find = |sorted: &[TreeEntry]| {
            let first = sorted.partition_point(|entry| *entry.name < *name);
            sorted
                .get(first)
                .filter(|entry| entry.name == name)
                .cloned()
        };
        if let Some(sorted) = self.wide_trees.borrow().get(&tree.0) {
            return Ok(find(sorted));
        }
        let mut entries = self.tree_entries(tree)?;
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        let found = find(&entries);
        if entries.len() >= WIDE_TREE_ENTRIES {
            self.wide_trees.borrow_mut().insert(tree.0, entries);
        }
        Ok(found)
    }

    pub fn tree_entries(&self, tree: ObjectId) -> Result<Vec<TreeEntry>> {
        self.fetch_missing([tree])?;
        let tree = self.read(self.gix.find_tree(tree.0))?;
        let mut entries = Vec::new();
        for entry in tree.iter() {
            let entry = entry.map_err(|error| self.damaged(error))?;
            entries.push(TreeEntry {
                name: os::bytes::to_name(entry.filename()).to_owned(),
                mode: FileMode::from_kind(entry.mode().kind()),
                id: ObjectId(entry.object_id()),
            });
        }
        Ok(entries)
    }

    pub fn blob_size(&self, id: ObjectId) -> Result<u64> {
        if let Some(other) = self.other_with(id) {
            return other.blob_size(id);
        }
        self.fetch_missing([id])?;
        Ok(self.read(self.gix.find_header(id.0))?.size())
    }

    pub fn blob(&self, id: ObjectId) -> Result<Vec<u8>> {
        if let Some(other) = self.other_with(id) {
            return other.blob(id);
        }
        self.fetch_missing([id])?;
        Ok(self.read(self.gix.find_object(id.0))?.detach().data)
    }

    /// Writes a blob to `file`. `gix` would hold all of it in memory, so git streams a large one.
    pub fn copy_blob(&self, ctx: &Context, id: ObjectId, file: &mut fs_err::File) -> Result<()> {
        if let Some(other) = self.other_with(id) {
            return other.copy_blob(ctx, id, file);
        }
        if self.blob_size(id)? <= limits::DOCUMENT_BYTES {
            return Ok(file.write_all(&self.blob(id)?)?);
        }
        let git = Git::new(ctx, &self.dir).streaming_large_files();
        let mut child = git.args(["cat-file", "blob", &id.to_string()]).stream()?;
        let copied = child
            .stdout
            .take()
            .map(|mut pipe| io::copy(&mut pipe, file));
        let output = child.wait_with_output()?;
        copied.transpose()?;
        if !output.status.success() {
            return Err(self.damaged(String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(())
    }

    /// The id that a blob would have in a SHA-1 repository.
    pub fn sha1_of_blob(&self, ctx: &Context, id: ObjectId) -> Result<ObjectId> {
        if self.blob_size(id)? <= limits::DOCUMENT_BYTES {
            return ObjectId::hash_blob(&self.blob(id)?);
        }
        let mut copy = fs_err::File::from_parts(tempfile::tempfile()?, "a temporary file");
        self.copy_blob(ctx, id, &mut copy)?;
        ObjectId::hash_file(copy.file())
    }

    pub fn shared(&self) -> SharedRepo {
        SharedRepo {
            gix: gix::Repository::clone(&self.gix).into_sync(),
            dir: self.dir.clone(),
            promisor: self.promisor.clone(),
            reftable: self.reftable.clone(),
            others: self.others.borrow().iter().map(Self::shared).collect(),
        }
    }
}

/// A handle from which other threads can open a [`Repo`] of their own.
pub(crate) struct SharedRepo {
    gix: gix::ThreadSafeRepository,
    dir: PathBuf,
    promisor: Option<Arc<Promisor>>,
    reftable: Option<Arc<Reftable>>,
    others: Vec<SharedRepo>,
}

impl SharedRepo {
    pub fn open(&self) -> Repo {
        Repo {
            gix: Rc::new(self.gix.to_thread_local()),
            wide_trees: Rc::default(),
            dir: self.dir.clone(),
            promisor: self.promisor.clone(),
            reftable: self.reftable.clone(),
            others: Rc::new(RefCell::new(self.others.iter().map(Self::open).collect())),
        }
    }
}
