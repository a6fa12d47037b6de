//! Gives the working copies of plugins their Node packages.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::copy::{self, WorkingCopy};
use super::download::downloaded;
use super::siblings::{Copies, SharedFiles};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::base::seal::{self, Proof};
use crate::base::{files, limits};
use crate::bundle::Bundle;
use crate::bundle::index::Needed;
use crate::space::packages::MODULES;
use crate::store::tree::{self, Node};

/// Every run would be this slow, so after such a failure the runs stop trying for a while.
const SLOW_FAILURE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_SLOW_FAILURE: Duration = Duration::from_secs(24 * 60 * 60);

/// More files than this are too many to look at on every run. They are checked after a reboot, and
/// by `asp verify`.
pub(super) const MAX_CHECKED_FILES: usize = 500;

impl Needed {
    fn warn(&self, ctx: &Context, error: &Error) {
        ctx.warn(format!(
            "the Node packages of {} are not installed, so its hooks, servers and scripts may \
             fail: {}",
            self.plugin,
            error.with_hints()
        ));
    }
}

/// Downloads what a stored bundle's plugins need, so that its first run works offline. As with a
/// harness's own installer, a failure costs only a warning.
pub(crate) fn download(ctx: &Context, stored: &Bundle) {
    for needed in &stored.index.packages {
        if let Err(error) = downloaded(ctx, stored, needed) {
            needed.warn(ctx, &error);
        }
    }
}

/// Gives each plugin of a working copy its packages, unless it has them.
pub(crate) fn install(ctx: &Context, working: &Bundle) {
    for needed in &working.index.packages {
        let plugin = working.plugin(&needed.folder);
        let modules = plugin.join(MODULES);
        // A folder that `asp build` wrote is the user's, with whatever packages it has.
        if modules.exists()
            && (!working.is_working_copy() || seal::is_unbroken(&seal_file(&plugin), &modules))
        {
            continue;
        }
        let store = ctx.home.area(Area::Packages).join(&needed.packages.hash);
        let failure = store.with_extension("failed");
        if !store.exists() && files::age(&failure).is_some_and(|age| age < PAUSE_AFTER_SLOW_FAILURE)
        {
            let error = Error::new(ErrorKind::ProgramFailed, "the last attempt failed");
            needed.warn(ctx, &error.hint("`asp install` tries again"));
            continue;
        }
        let started = Instant::now();
        if let Err(error) = copy_into(ctx, working, needed, &plugin) {
            needed.warn(ctx, &error);
            if started.elapsed() > SLOW_FAILURE
                && let Err(error) = files::replace(&failure, "")
            {
                ctx.warn(error);
            }
        }
    }
}

/// The plugins of a bundle whose packages are damaged, in the store or in a project's copy.
pub(crate) fn damaged(ctx: &Context, stored: &Bundle, project: &Path) -> Result<Vec<String>> {
    let mut damaged = Vec::new();
    let index = &stored.index;
    for needed in &index.packages {
        let dir = ctx.home.area(Area::Packages).join(&needed.packages.hash);
        let mut copies = index.plugins.iter().zip(&index.copies);
        let copy = copies.find(|(folder, _)| **folder == needed.folder);
        let modules = copy.map(|(_, name)| super::folder(ctx, project).join(name).join(MODULES));
        let is_damaged = match modules.filter(|modules| modules.exists()) {
            _ if !dir.is_dir() => false,
            _ if !seal::is_whole(&dir, Proof::FlushedHash)? => true,
            Some(modules) => !lost_files(&modules, &list(&dir)?)?.is_empty(),
            None => false,
        };
        damaged.extend(is_damaged.then(|| needed.plugin.clone()));
    }
    Ok(damaged)
}

/// The seal of the packages in the plugin's copy at `plugin`.
pub(crate) fn seal_file(plugin: &Path) -> PathBuf {
    plugin.with_added_extension("packages")
}

fn list(downloaded: &Path) -> Result<Vec<(PathBuf, Node)>> {
    let mut nodes = Vec::new();
    tree::list_folder(&downloaded.join(MODULES), Path::new(""), &mut nodes)?;
    Ok(nodes)
}

/// A plugin may patch its packages, so only a file that is missing or cut off counts.
pub(super) fn lost_files<'a>(
    modules: &Path,
    nodes: &'a [(PathBuf, Node)],
) -> Result<Vec<&'a (PathBuf, Node)>> {
    let mut lost = Vec::new();
    for entry @ (path, node) in nodes {
        let file = modules.join(path);
        let is_lost = match (files::optional(fs_err::symlink_metadata(&file))?, node) {
            (None, Node::Folder(_)) => false,
            (None, _) => true,
            (Some(found), Node::Copy { from, .. }) if found.is_file() => {
                let has = limits::read_file(&file, limits::SPACE_BYTES)?;
                let whole = limits::read_file(from, limits::SPACE_BYTES)?;
                let written = has.iter().rposition(|byte| *byte != 0);
                has != whole && whole.starts_with(&has[..written.map_or(0, |last| last + 1)])
            }
            _ => false,
        };
        lost.extend(is_lost.then_some(entry));
    }
    Ok(lost)
}

pub(super) fn put_back_lost_files(modules: &Path, nodes: &[(PathBuf, Node)]) -> Result<()> {
    for (path, node) in lost_files(modules, nodes)? {
        files::create_parent(&modules.join(path))?;
        copy::put_back(&modules.join(path), node)?;
    }
    Ok(())
}

fn copy_into(ctx: &Context, working: &Bundle, needed: &Needed, plugin: &Path) -> Result<()> {
    let _store_lock = ctx.lock_store(Sharing::Shared)?;
    let nodes = list(&downloaded(ctx, working, needed)?)?;
    let modules = plugin.join(MODULES);
    if modules.exists() {
        put_back_lost_files(&modules, &nodes)?;
    } else {
        let copy = WorkingCopy::at(plugin.to_owned());
        let shared = match plugin
            .parent()
            .filter(|_| working.is_working_copy())
            .zip(copy.source()?)
        {
            Some((folder, source)) => Copies::in_folder(folder)?
                .siblings_of(&copy, &source)?
                .packages(),
            None => SharedFiles::default(),
        };
        files::publish(&modules, |staging| copy::write_all(staging, &nodes, shared))?;
    }
    if working.is_working_copy() {
        seal::renew(&seal_file(plugin), &modules, MAX_CHECKED_FILES)?;
    }
    Ok(())
}
