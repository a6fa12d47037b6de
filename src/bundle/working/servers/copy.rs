//! The writable copy in which a server runs. Like npx's cache, it serves all projects.
//!
//! The server's own process makes it, so that install scripts run after consent and inside any
//! sandbox. A sandbox has copies of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Record, State, npm, record_of, stored, uv};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::wording::abridged;
use crate::base::{files, os, seal, syntax};
use crate::bundle::working::siblings::SharedFiles;
use crate::bundle::working::{copy, own_files, packages};
use crate::model::text::FormatVersion;
use crate::space::server_packages::COPIES_VARIABLE;
use crate::store::tree::Node;

pub(crate) struct ServerCopy(PathBuf);

/// Written once the install scripts have run.
#[derive(Serialize, Deserialize)]
struct Contents {
    format: FormatVersion<1>,
    /// Any other file is the server's own.
    installed: BTreeSet<PathBuf>,
}

impl ServerCopy {
    pub fn named(ctx: &Context, name: &str) -> Self {
        let copies = ctx.path_var(COPIES_VARIABLE);
        Self(copies.unwrap_or(ctx.home.area(Area::Servers)).join(name))
    }

    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    /// Where Node.js keeps what it has compiled.
    pub fn compile_cache(&self) -> PathBuf {
        self.0.join("compiled")
    }

    fn seal(&self) -> PathBuf {
        self.0.join("seal.json")
    }

    fn contents(&self) -> PathBuf {
        self.0.join("contents.json")
    }

    pub(super) fn is_ready(&self) -> bool {
        let files = self.files();
        files.is_dir() && seal::is_unbroken(&self.seal(), &files) && !uv::has_lost_python(&files)
    }

    /// Makes the next start compare it with the download.
    pub(in crate::bundle::working) fn distrust(&self) -> Result<()> {
        files::remove(&self.seal())
    }

    pub(super) fn has_lost_files(&self, stored: &Path) -> Result<bool> {
        let files = self.files();
        Ok(files.is_dir() && !packages::lost_files(&files, &list(stored)?)?.is_empty())
    }

    pub(super) fn put_back_lost_files(&self, stored: &Path) -> Result<()> {
        packages::put_back_lost_files(&self.files(), &list(stored)?)
    }

    /// Makes or mends the copy of the download called `name`, and says what it holds.
    pub fn open_named(ctx: &Context, name: &str) -> Result<(Self, Record)> {
        let open = |copy: Self| copy.open(ctx, name).map(|record| (copy, record));
        match open(Self::named(ctx, name)) {
            // An image may be built with `asp install`, and then run read-only.
            Err(error) if error.is_denied() && ctx.var(COPIES_VARIABLE).is_none() => {
                let cache = ctx.user_dir("XDG_CACHE_HOME", ".cache")?.join("asp");
                open(Self(cache.join(Area::Servers.folder()).join(name)))
            }
            outcome => outcome,
        }
    }

    fn open(&self, ctx: &Context, name: &str) -> Result<Record> {
        let files = self.files();
        if self.is_ready() {
            return record_of(&files);
        }
        let stored = stored(ctx, name);
        let record = record_of(&stored)?;
        files::create_private_dir(&self.0)?;
        let _lock = FileLock::acquire(&self.0, Sharing::Exclusive)?;
        if self.is_ready() {
            return Ok(record);
        }
        if uv::has_lost_python(&files) {
            self.keep_own_files(ctx)?;
            files::discard(&files)?;
        }
        if files.is_dir() {
            self.put_back_lost_files(&stored)?;
        } else {
            let nodes = list(&stored)?;
            files::remove(&self.contents())?;
            let write = |staging: &Path| copy::write_all(staging, &nodes, SharedFiles::default());
            files::publish(&files, write)?;
        }
        if syntax::read_cache::<Contents>(&self.contents())?.is_none() {
            self.complete(ctx, &record)?;
        }
        seal::renew(&self.seal(), &files, packages::MAX_CHECKED_FILES)?;
        Ok(record)
    }

    fn complete(&self, ctx: &Context, record: &Record) -> Result<()> {
        let files = self.files();
        if let State::Installed(installed) = &record.state
            && !(installed.with_scripts.is_empty() && installed.optional_with_scripts.is_empty())
        {
            npm::run_scripts(ctx, installed, &files)?;
            // What they wrote cannot be put back from the download after a power cut.
            os::fs::flush_all();
        }
        let contents = Contents {
            format: FormatVersion::default(),
            installed: leaves(&files)?,
        };
        self.carry_over(record)?;
        files::save(&self.contents(), serde_json::to_vec(&contents)?)
    }

    /// Some servers keep their data beside their code. Under npx it stays while their version does.
    fn carry_over(&self, record: &Record) -> Result<()> {
        let mut found = Vec::new();
        for entry in files::children(self.0.parent().unwrap_or(&self.0))? {
            let other = Self(entry.path());
            let theirs = Record::read(&other.files())?;
            if theirs.is_some_and(|theirs| theirs.set == record.set) {
                let paths = other.own_files()?.into_iter();
                found.extend(paths.map(|path| (other.files().join(&path), path)));
            }
        }
        found.sort_by_cached_key(|(file, _)| files::age(file));
        for (file, path) in found {
            if !self.files().join(&path).exists() {
                own_files::copy_with_date(&file, &self.files().join(path))?;
            }
        }
        Ok(())
    }

    fn own_files(&self) -> Result<Vec<PathBuf>> {
        let Some(Contents { installed, .. }) = syntax::read_cache(&self.contents())? else {
            return Ok(Vec::new());
        };
        if !self.files().is_dir() {
            return Ok(Vec::new());
        }
        Ok(leaves(&self.files())?
            .difference(&installed)
            .cloned()
            .collect())
    }

    /// Moves what the server has written to where it outlives the copy.
    pub fn keep_own_files(&self, ctx: &Context) -> Result<()> {
        let paths = self.own_files()?;
        let name = self.0.file_name().unwrap_or_default();
        let kept_in = ctx.home.added_files().join(name);
        for path in &paths {
            copy::move_file(&self.files().join(path), &kept_in.join(path))?;
        }
        if !paths.is_empty() {
            ctx.note(format!(
                "these files that a server wrote beside itself are kept in {}: {}",
                kept_in.display(),
                abridged(paths.iter().map(|path| path.display()))
            ));
        }
        Ok(())
    }
}

fn leaves(dir: &Path) -> Result<BTreeSet<PathBuf>> {
    let paths = seal::leaves(dir).map(|entry| {
        let path = entry?.into_path();
        Ok(path.strip_prefix(dir).unwrap_or(&path).to_owned())
    });
    paths.collect()
}

/// Links stay links, since Python finds its library from where its link leads.
fn list(dir: &Path) -> Result<Vec<(PathBuf, Node)>> {
    let node = |path: PathBuf| {
        let from = dir.join(&path);
        if from.is_symlink() {
            return Ok((path, Node::Symlink(fs_err::read_link(from)?)));
        }
        Ok((path, Node::copy(from)))
    };
    leaves(dir)?.into_iter().map(node).collect()
}
