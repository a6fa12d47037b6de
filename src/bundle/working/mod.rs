//! What a harness gets in place of the store: real, writable files that belong to one project.
//!
//! A project's folder in `copies-v1` has a working copy of each plugin, and one of each bundle. The
//! copy of a bundle holds the generated configuration, and links to the copies of its plugins.

mod copy;
mod download;
mod own_files;
pub(crate) mod packages;
mod record;
mod relocation;
pub(crate) mod servers;
mod siblings;

use std::path::{Path, PathBuf};

use super::{Bundle, GRANTS, Index};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::os::fs::Readers;
use crate::base::seal::{self, Proof};
use crate::base::{digest, files, limits, parallel};
use crate::store::tree::{self, Node};
pub(crate) use copy::WorkingCopy;
use record::Source;
use relocation::Relocation;
use siblings::Copies;

/// The folder that holds a project's working copies.
pub(crate) fn folder(ctx: &Context, project: &Path) -> PathBuf {
    ctx.home.area(Area::Copies).join(digest::name_of(project))
}

/// The project's working copy of the bundle called `name`, if nothing has to be mended.
pub(crate) fn open_if_intact(ctx: &Context, name: &str, project: &Path) -> Result<Option<Bundle>> {
    let dir = folder(ctx, project).join(name);
    // The lease comes first, so that `gc` cannot take a copy that has just been checked.
    let Some(lease) = FileLock::try_acquire(&dir, Sharing::Shared)? else {
        return Ok(None);
    };
    if !WorkingCopy::at(dir.clone()).is_intact()? {
        return Ok(None);
    }
    let bundle = leased(dir, lease)?;
    for name in &bundle.index.copies {
        if !WorkingCopy::at(bundle.dir.with_file_name(name)).is_intact()? {
            return Ok(None);
        }
    }
    // A run reads the grants from the stored bundle, and rebuilds what has left the store.
    let has_all = |area, names: &[String]| {
        let area = ctx.home.area(area);
        names.iter().all(|name| area.join(name).is_dir())
    };
    let is_stored = has_all(Area::Snapshots, &bundle.index.snapshots)
        && has_all(Area::Parts, &bundle.index.parts)
        && seal::is_whole(&ctx.home.area(Area::Bundles).join(name), Proof::Hash)?;
    Ok(is_stored.then_some(bundle))
}

/// The project's working copy of a bundle in the store, with every locked file as it should be.
pub(crate) fn open(ctx: &Context, stored: &Bundle, project: &Path) -> Result<Bundle> {
    let dir = folder(ctx, project);
    let (own, plugins) = copies_of(stored, &dir);
    let _store_lock = ctx.lock_store(Sharing::Shared)?;
    files::create_private_dir(&dir)?;
    let _lock = ctx.lock_path(&dir, Sharing::Exclusive, "the plugins' files")?;
    restore(ctx, stored, &dir, &own, &plugins)?;
    let lease = FileLock::acquire(own.dir(), Sharing::Shared)?;
    leased(own.dir().to_owned(), lease)
}

fn leased(dir: PathBuf, lease: FileLock) -> Result<Bundle> {
    let index = Index::read(&dir)?.ok_or_else(|| {
        let message = format!("{} is incomplete", dir.display());
        Error::new(ErrorKind::Damaged, message).hint("run `asp verify --repair`")
    })?;
    Ok(Bundle { dir, index, lease })
}

/// The copy of the bundle itself, and those of its plugins. They may not exist yet.
fn copies_of(stored: &Bundle, dir: &Path) -> (WorkingCopy, Vec<WorkingCopy>) {
    let copy = |name: &String| WorkingCopy::at(dir.join(name));
    (
        copy(&stored.name()),
        stored.index.copies.iter().map(copy).collect(),
    )
}

/// The locked files in a project's copies of a bundle that have been touched since its last launch.
pub(crate) fn touched(ctx: &Context, stored: &Bundle, project: &Path) -> Result<Vec<String>> {
    let (own, plugins) = copies_of(stored, &folder(ctx, project));
    let mut paths = Vec::new();
    for copy in plugins.iter().chain([&own]) {
        paths.extend(copy.touched()?);
    }
    Ok(paths)
}

/// Makes the next launch of each project compare its copies with the store, byte for byte. They
/// may have been made from damaged files.
pub(crate) fn distrust_all(ctx: &Context) -> Result<()> {
    for entry in files::children(&ctx.home.area(Area::Servers))? {
        servers::copy::ServerCopy::at(entry.path()).distrust()?;
    }
    for project in files::children(&ctx.home.area(Area::Copies))? {
        for entry in files::children(&project.path())? {
            if entry.file_type()?.is_dir() {
                let seal = packages::seal_file(&entry.path());
                if seal.exists() {
                    files::replace(&seal, "")?;
                }
                WorkingCopy::at(entry.path()).distrust()?;
            }
        }
    }
    Ok(())
}

fn restore(
    ctx: &Context,
    stored: &Bundle,
    dir: &Path,
    own: &WorkingCopy,
    plugins: &[WorkingCopy],
) -> Result<()> {
    let _activity = ctx.reporter.activity("Copying the plugins");
    let relocation = Relocation::new(stored, dir);
    let (index, others) = (&stored.index, Copies::in_folder(dir)?);
    let folders: Vec<(&String, &WorkingCopy)> = index.plugins.iter().zip(plugins).collect();
    let sources: Vec<_> = folders.iter().zip(&index.snapshots).collect();
    parallel::map(&sources, |((folder, copy), snapshot)| {
        let source = Source {
            snapshot: (*snapshot).clone(),
            harness: index.harness.clone(),
        };
        if copy.dir().is_dir() {
            // The target may have been changed, and changed back.
            own_files::carry_over(
                &others.siblings_of(copy, &source)?,
                &source.harness,
                copy.dir(),
                false,
            )?;
        }
        if copy.is_intact()? {
            return Ok(());
        }
        let mut wanted = Vec::new();
        list(ctx, &stored.plugin(folder), Path::new(""), &mut wanted)?;
        copy.restore(ctx, &relocation.applied_to(wanted), Some(source), &others)
    })?;
    if own.is_intact()? {
        return Ok(());
    }

    let mut wanted = vec![(PathBuf::from("plugins"), Node::Folder(Default::default()))];
    for (folder, copy) in folders {
        let link = Node::Symlink(copy.dir().to_owned());
        wanted.push((Path::new("plugins").join(folder), link));
    }
    for entry in files::children(&stored.dir)? {
        if entry.file_name() != "plugins" && entry.file_name() != GRANTS {
            list_entry(ctx, &entry, Path::new(""), &mut wanted)?;
        }
    }
    own.restore(ctx, &relocation.applied_to(wanted), None, &others)
}

/// Adds what a stored folder holds, with the folders that it links to in place of those links.
fn list(ctx: &Context, dir: &Path, prefix: &Path, wanted: &mut Vec<(PathBuf, Node)>) -> Result<()> {
    for entry in files::children(dir)? {
        list_entry(ctx, &entry, prefix, wanted)?;
    }
    Ok(())
}

fn list_entry(
    ctx: &Context,
    entry: &fs_err::DirEntry,
    prefix: &Path,
    wanted: &mut Vec<(PathBuf, Node)>,
) -> Result<()> {
    let (mut source, path) = (entry.path(), prefix.join(entry.file_name()));
    let kind = entry.file_type()?;
    // A larger file is no text that asp generated, and is copied without being held in memory.
    if kind.is_file() && entry.metadata()?.len() > limits::RECORD_BYTES {
        wanted.push((path, Node::copy(source)));
        return Ok(());
    }
    if kind.is_file() {
        let node = Node::File {
            bytes: limits::read_file(&source, limits::RECORD_BYTES)?,
            executable: files::is_executable(&source),
            readers: Readers::for_path(&source),
        };
        wanted.push((path, node));
        return Ok(());
    }
    if kind.is_symlink() {
        source = fs_err::read_link(source)?;
        if source.is_relative() {
            wanted.push((path, Node::Symlink(source)));
            return Ok(());
        }
    }
    wanted.push((path.clone(), Node::Folder(Default::default())));
    if source.starts_with(ctx.home.area(Area::Snapshots)) {
        tree::list_folder(&source, &path, wanted)
    } else {
        list(ctx, &source, &path, wanted)
    }
}
