//! The packages of servers that start without their launcher.
//!
//! They are downloaded into `packages-v1`, where none of their code runs. A server runs in a
//! [`copy`] of that.

pub(crate) mod copy;
mod npm;
mod uv;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::base::seal::{self, Proof};
use crate::base::{files, parallel, syntax};
use crate::bundle::Bundle;
use crate::model::package::Ecosystem;
use crate::model::package_set::{LockedSet, PackageSet};
use crate::model::text::FormatVersion;
use copy::ServerCopy;
pub(crate) use uv::{CONSTRAINTS, PYTHON};

/// The file of a bundle that lists what its servers install.
pub(crate) const LIST: &str = "asp-server-packages.json";

const RECORD: &str = "asp-server.json";

/// What a folder of packages holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    format: FormatVersion<1>,
    pub set: PackageSet,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum State {
    Installed(Installed),
    /// Why only the launcher can start it here.
    LeftToLauncher(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Installed {
    /// The program that the launcher starts if the command line names only the package.
    pub program: Option<String>,
    /// The packages that have install scripts, as `NAME@VERSION`.
    with_scripts: Vec<String>,
    /// Those of which a failure is tolerated.
    optional_with_scripts: Vec<String>,
}

impl Record {
    fn read(dir: &Path) -> Result<Option<Self>> {
        syntax::read_cache(&dir.join(RECORD))
    }

    /// The folder of programs, relative to the packages' own.
    pub fn programs(&self) -> &'static str {
        match self.set.ecosystem {
            Ecosystem::Npm => npm::PROGRAMS,
            Ecosystem::Pypi => uv::PROGRAMS,
        }
    }
}

pub(crate) fn stored(ctx: &Context, name: &str) -> PathBuf {
    ctx.home.area(Area::Packages).join(name)
}

/// Downloads what a bundle's servers need. A failure costs a warning, and that server.
pub(crate) fn download(ctx: &Context, bundle: &Bundle, project: &Path) {
    if bundle.index.server_packages.is_empty() {
        return;
    }
    if let Err(error) = download_missing(ctx, bundle, project) {
        ctx.warn(format!(
            "the servers' packages are not installed: {}",
            error.with_hints()
        ));
    }
}

/// The same before a launch, which looks at no file as long as each server's copy is sealed.
pub(crate) fn provide(ctx: &Context, bundle: &Bundle, project: &Path) {
    let mut names = bundle.index.server_packages.iter();
    if !names.all(|name| ServerCopy::named(ctx, name).is_ready()) {
        download(ctx, bundle, project);
    }
}

/// The names of a bundle's downloads that are there, and not as they were.
pub(crate) fn damaged(ctx: &Context, bundle: &Bundle) -> Result<Vec<String>> {
    let mut damaged = Vec::new();
    for locked in listed(bundle)? {
        let dir = stored(ctx, &locked.name());
        if dir.is_dir()
            && (!is_whole(&dir)? || ServerCopy::named(ctx, &locked.name()).has_lost_files(&dir)?)
        {
            damaged.push(locked.set.to_string());
        }
    }
    Ok(damaged)
}

/// Downloads again what is damaged, and puts back what the copies have lost. No script runs.
pub(crate) fn repair(ctx: &Context, bundle: &Bundle, project: &Path) -> Result<()> {
    download_missing(ctx, bundle, project)?;
    for name in &bundle.index.server_packages {
        let (copy, dir) = (ServerCopy::named(ctx, name), stored(ctx, name));
        if copy.files().is_dir() && dir.is_dir() {
            copy.put_back_lost_files(&dir)?;
        }
    }
    Ok(())
}

fn listed(bundle: &Bundle) -> Result<Vec<LockedSet>> {
    Ok(syntax::read_record(&bundle.dir.join(LIST))?.unwrap_or_default())
}

fn is_whole(dir: &Path) -> Result<bool> {
    Ok(seal::is_whole(dir, Proof::FlushedHash)? && !uv::has_lost_python(dir))
}

fn download_missing(ctx: &Context, bundle: &Bundle, project: &Path) -> Result<()> {
    let missing = |all: Vec<LockedSet>| -> Result<Vec<LockedSet>> {
        let whole = parallel::map(&all, |locked| is_whole(&stored(ctx, &locked.name())))?;
        let pairs = all.into_iter().zip(whole);
        Ok(pairs
            .filter_map(|(it, is_whole)| (!is_whole).then_some(it))
            .collect())
    };
    let wanted = missing(listed(bundle)?)?;
    if wanted.is_empty() {
        return Ok(());
    }
    let _store_lock = ctx.lock_store(Sharing::Shared)?;
    let _lock = ctx.lock_named("packages", Sharing::Exclusive, "installing packages")?;
    let wanted = missing(wanted)?;
    let activity = ctx.reporter.activity("Installing the servers' packages");
    // The threads only wait for other programs.
    let outcomes = parallel::map_on(4, &wanted, |locked| Ok(install(ctx, locked, project)))?;
    drop(activity);
    for (LockedSet { set, .. }, outcome) in wanted.iter().zip(outcomes) {
        match outcome {
            Ok(State::Installed(_)) => {}
            Ok(State::LeftToLauncher(reason)) => {
                ctx.warn(format!("{set} is left to its launcher: {reason}"));
            }
            Err(error) => ctx.warn(format!(
                "{set} is not installed, so its server cannot start: {}",
                error.with_hints()
            )),
        }
    }
    Ok(())
}

fn install(ctx: &Context, locked: &LockedSet, project: &Path) -> Result<State> {
    if ctx.offline {
        let message = "it must be downloaded, and --offline forbids that";
        return Err(Error::new(ErrorKind::Offline, message).hint("run `asp install` online once"));
    }
    let dir = stored(ctx, &locked.name());
    if uv::has_lost_python(&dir) {
        files::discard(&dir)?;
    }
    seal::rebuild(&dir, Proof::FlushedHash, |staging| {
        let state = match locked.set.ecosystem {
            Ecosystem::Npm => npm::install(ctx, locked, project, staging)?,
            Ecosystem::Pypi => uv::install(ctx, locked, staging)?,
        };
        let record = Record {
            format: FormatVersion::default(),
            set: locked.set.clone(),
            state,
        };
        Ok(fs_err::write(
            staging.join(RECORD),
            syntax::pretty(&record)?,
        )?)
    })?;
    Ok(record_of(&dir)?.state)
}

fn record_of(stored: &Path) -> Result<Record> {
    Record::read(stored)?.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "its packages are not installed")
            .hint("run `asp install`, which says why")
    })
}

/// What a package manager has said about a failure.
fn failure(program: &str, mut reasons: Vec<String>) -> Error {
    let is_about_hash =
        |line: &String| line.contains("EINTEGRITY") || line.contains("Hash mismatch");
    if reasons.iter().any(is_about_hash) {
        reasons.truncate(2);
        let message = format!("a download differs from the lock: {}", reasons.join("; "));
        return Error::new(ErrorKind::Damaged, message)
            .hint("if you trust the registry's files, `asp upgrade` locks them");
    }
    reasons.truncate(super::download::SHOWN_LINES);
    let message = format!("{program} says `{}`", reasons.join("; "));
    Error::new(ErrorKind::ProgramFailed, message)
        .hint("check your connection and your registry, then run `asp install`")
}
