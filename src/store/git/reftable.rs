//! The refs of a repository that keeps them in a reftable, which only git can read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::command::Git;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, limits};

/// Object ids by the full names of their refs, and that of `HEAD`.
type Refs = Arc<BTreeMap<String, gix::ObjectId>>;
/// The lists of tables of the repository and of its worktree. Each change of a ref rewrites one.
type Tables = [Option<Vec<u8>>; 2];

pub(super) struct Reftable {
    ctx: Context,
    git_dir: PathBuf,
    common_dir: PathBuf,
    listed: Mutex<Option<(Tables, Refs)>>,
}

impl Reftable {
    /// `None` if the repository keeps its refs in files.
    pub fn of(ctx: &Context, repo: &gix::Repository) -> Option<Self> {
        let storage = repo.config_snapshot().string("extensions.refStorage")?;
        (storage != "files").then(|| Self {
            ctx: ctx.clone(),
            git_dir: repo.git_dir().to_owned(),
            common_dir: repo.common_dir().to_owned(),
            listed: Mutex::default(),
        })
    }

    /// git is asked once, and again only after a ref has changed.
    pub fn refs(&self) -> Result<Refs> {
        let read =
            |dir: &Path| files::read_bytes(&dir.join("reftable/tables.list"), limits::CONFIG_BYTES);
        let tables = [read(&self.common_dir)?, read(&self.git_dir)?];
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((known, refs)) = &*listed
            && *known == tables
        {
            return Ok(refs.clone());
        }
        let git = Git::new(&self.ctx, &self.git_dir).env("GIT_DIR", ".");
        let lines = git.args(["show-ref", "--head"]).stdout_if_ok()?;
        let lines = lines.unwrap_or_default();
        let refs = lines.lines().filter_map(|line| {
            let (id, name) = line.split_once(' ')?;
            Some((name.to_owned(), id.parse().ok()?))
        });
        let refs = Arc::new(refs.collect::<BTreeMap<_, _>>());
        *listed = Some((tables, refs.clone()));
        Ok(refs)
    }
}
