//! Notices damage to a folder that asp can rebuild, before anything uses it.
//!
//! The store is not flushed, because that would cost seconds. So a folder's seal says how its files
//! looked to `stat` when they were last known to be right, and in which boot. A power cut ends the
//! boot, and any other damage changes what `stat` says. Only then are the files read.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::digest::{self, Digest};
use super::error::Result;
use super::home::Area;
use super::locks::{FileLock, Sharing};
use super::os::fs::{self, Stamp};
use super::{files, os, syntax};

/// How the files of a folder are shown to be right.
#[derive(Clone, Copy)]
pub(crate) enum Proof {
    /// The folder's name says what it must hold, and this function checks that.
    Name(fn(&Path) -> Result<bool>),
    /// The seal has their hash.
    Hash,
    /// The seal has their hash, and is flushed, because rebuilding takes the network. A folder
    /// without a seal is from a release that made none, and is taken as it is.
    FlushedHash,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    state: u64,
    hash: Option<String>,
}

/// The seal of `dir`, which lies directly in an area of `ASP_HOME`.
pub(crate) fn file(dir: &Path) -> PathBuf {
    let area = dir.parent().unwrap_or(dir);
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    let seals = area.with_file_name(Area::Seals.folder());
    seals.join(format!("{}-{}", name(area), name(dir)))
}

/// Whether `dir` exists, and holds what was published there.
pub(crate) fn is_whole(dir: &Path, proof: Proof) -> Result<bool> {
    if !dir.is_dir() {
        return Ok(false);
    }
    let file = file(dir);
    let known: Option<Seal> = syntax::read_cache(&file)?;
    let state = State::read(dir)?.fingerprint;
    if known.as_ref().is_some_and(|seal| seal.state == state) {
        return Ok(true);
    }
    tracing::debug!("reading {}, which may be damaged", dir.display());
    let hash = hash_for(dir, proof)?;
    let is_whole = match (proof, known) {
        (Proof::Name(is_named_rightly), _) => is_named_rightly(dir)?,
        (_, Some(known)) => known.hash == hash,
        (Proof::Hash, None) => false,
        (Proof::FlushedHash, None) => !file.exists(),
    };
    // The seal only saves time here, so a read-only store serves without it.
    if is_whole && let Err(error) = write(&file, &Seal { state, hash }, proof) {
        tracing::debug!("the next command must read it again: {error}");
    }
    Ok(is_whole)
}

/// Makes sure that `dir` is whole. If it is missing or damaged, `build` fills a new one. Returns
/// whether it was built.
pub(crate) fn provide(
    dir: &Path,
    proof: Proof,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<bool> {
    let is_missing = !is_whole(dir, proof)?;
    if is_missing {
        rebuild(dir, proof, build)?;
    }
    Ok(is_missing)
}

/// Has `build` fill a new folder for `dir`, which [`is_whole`] has found missing or damaged.
pub(crate) fn rebuild(
    dir: &Path,
    proof: Proof,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let file = file(dir);
    files::create_parent(&file)?;
    if dir.exists() {
        // Another command may have mended it meanwhile, and be using it.
        let _lock = FileLock::acquire(file.parent().unwrap_or(dir), Sharing::Exclusive)?;
        if is_whole(dir, proof)? {
            return Ok(());
        }
        files::discard(dir)?;
    }
    files::publish(dir, |staging| {
        build(staging)?;
        // The seal comes first, so that nobody finds the folder without it.
        let seal = Seal {
            state: State::read(staging)?.fingerprint,
            hash: hash_for(staging, proof)?,
        };
        write(&file, &seal, proof)
    })
}

/// Whether nothing can have happened to `dir` since [`renew`] wrote its seal to `file`.
pub(crate) fn is_unbroken(file: &Path, dir: &Path) -> bool {
    let Ok(Some(Seal { state, .. })) = syntax::read_cache(file) else {
        return false;
    };
    state == os::boot() || State::read(dir).is_ok_and(|now| now.fingerprint == state)
}

/// Seals a folder that changes in place, and that the caller knows to be right. With more than
/// `max_files`, only a reboot breaks the seal, and checking it costs nothing.
pub(crate) fn renew(file: &Path, dir: &Path, max_files: usize) -> Result<()> {
    let found = State::read(dir)?;
    let state = if found.files > max_files {
        os::boot()
    } else {
        found.fingerprint
    };
    files::replace(file, serde_json::to_vec(&Seal { state, hash: None })?)
}

fn write(file: &Path, seal: &Seal, proof: Proof) -> Result<()> {
    let bytes = serde_json::to_vec(seal)?;
    match proof {
        Proof::FlushedHash => files::save(file, bytes),
        Proof::Name(_) | Proof::Hash => files::replace(file, bytes),
    }
}

/// What `stat` says about a folder's files in this boot.
struct State {
    fingerprint: u64,
    files: usize,
}

impl State {
    fn read(dir: &Path) -> Result<Self> {
        let mut state = Self {
            // An empty folder must not look like a large one to `is_unbroken`.
            fingerprint: fs::mix(os::boot(), 1),
            files: 0,
        };
        for entry in leaves(dir) {
            let Stamp {
                size,
                inode,
                changed: (seconds, nanoseconds),
            } = Stamp::from_metadata(&entry?.metadata()?);
            let facts = [size, inode, seconds as u64, nanoseconds as u64];
            state.fingerprint = facts.into_iter().fold(state.fingerprint, fs::mix);
            state.files += 1;
        }
        Ok(state)
    }
}

fn hash_for(dir: &Path, proof: Proof) -> Result<Option<String>> {
    if let Proof::Name(_) = proof {
        return Ok(None);
    }
    let mut digest = Digest::default();
    for entry in leaves(dir) {
        let entry = entry?;
        let path = entry.path();
        digest.add_path(path.strip_prefix(dir).unwrap_or(path));
        if entry.path_is_symlink() {
            digest.add([0]).add_path(&fs_err::read_link(path)?);
        } else {
            let kind = 1 + u8::from(files::is_executable(path));
            let (_, hash) = digest::sha256_of_stream(fs_err::File::open(path)?)?;
            digest.add([kind]).add(hash);
        }
    }
    Ok(Some(digest.name()))
}

/// The files and links below `dir`, but for those that programs leave wherever they look.
pub(crate) fn leaves(dir: &Path) -> impl Iterator<Item = walkdir::Result<walkdir::DirEntry>> {
    let walk = walkdir::WalkDir::new(dir).min_depth(1).sort_by_file_name();
    walk.into_iter()
        .filter_entry(|entry| !files::is_litter(entry.file_name()))
        .filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_reboot_the_files_are_read() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("area/name");
        let build = |staging: &Path| files::replace(&staging.join("a/b"), "text");
        provide(&dir, Proof::Hash, build).unwrap();
        let reseal = |state: u64| {
            let known: Seal = syntax::read_cache(&file(&dir)).unwrap().unwrap();
            write(&file(&dir), &Seal { state, ..known }, Proof::Hash).unwrap();
        };
        reseal(0);
        assert!(is_whole(&dir, Proof::Hash).unwrap());

        // Some file systems keep a file's size through a power cut, and not its bytes.
        fs_err::write(dir.join("a/b"), [0; 4]).unwrap();
        reseal(State::read(&dir).unwrap().fingerprint);
        assert!(is_whole(&dir, Proof::Hash).unwrap(), "only `stat` is asked");
        reseal(0);
        assert!(!is_whole(&dir, Proof::Hash).unwrap());
        provide(&dir, Proof::Hash, build).unwrap();
        assert_eq!(fs_err::read(dir.join("a/b")).unwrap(), b"text");
    }
}
