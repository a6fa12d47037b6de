//! Brings a project's lock and bundles up to date.
//!
//! Installing has three steps, which other commands use too: [`resolve`] works out the lock,
//! [`build`] puts the bundles into the store, and [`commit`] records both in the project.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::Serialize;
use tracing::debug;

use super::diff::{self, TargetDiff};
use super::resolution::{Resolution, Resolver};
use super::{gc, verify};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, PendingWrite};
use crate::base::wording::{abridged, choices};
use crate::base::{digest, embedded, syntax};
use crate::harness::HarnessId;
use crate::harness::bundle::record::LaunchRecord;
use crate::harness::bundle::{self, Bundle};
use crate::harness::working;
use crate::model::id::folder_name;
use crate::model::project::{LOCK, Project};
use crate::resolve::catalog::{FetchPolicy, Watch};
use crate::resolve::solver::{Unpin, is_named};

/// The folder in a project that links to its bundles, for people to look into.
pub(crate) const MODULES: &str = "asp_modules";

/// A target's bundle, built and not yet recorded in its project.
pub(crate) struct BuiltBundle {
    pub name: String,
    pub bundle: Bundle,
    watches: Vec<Watch>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InstallReport {
    pub lock_changed: bool,
    pub targets: Vec<InstalledTarget>,
    pub diffs: Vec<TargetDiff>,
}

#[derive(Debug, Serialize)]
pub(crate) struct InstalledTarget {
    pub name: String,
    pub harness: HarnessId,
    /// How many spaces the bundle has.
    pub spaces: usize,
    pub path: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct InstallOptions {
    /// An empty list stands for every target.
    pub targets: Vec<String>,
    pub harness: Option<HarnessId>,
    pub unpin: Unpin,
    /// Fail if the lock would change.
    pub locked: bool,
}

/// `asp install --refresh`: rebuilds whatever differs from the lock, and then installs.
pub(crate) fn refresh(ctx: &Context, options: &InstallOptions) -> Result<InstallReport> {
    if Project::require(ctx)?.lock_path().exists() {
        verify::verify(ctx, None, true)?;
    }
    install(ctx, options)
}

pub(crate) fn install(ctx: &Context, options: &InstallOptions) -> Result<InstallReport> {
    let (project, _project_lock) = Project::lock(ctx)?;
    let names = project.select(&options.targets)?;
    if let Some(name) = names.iter().find(|name| !project.is_in_lock(name)) {
        let message = format!(
            "`{name}` is one of your default targets, and has no place in the project's lock"
        );
        return Err(Error::new(ErrorKind::Usage, message).hint("just run it"));
    }
    match &options.unpin {
        Unpin::Named(ids) => check_are_locked(&project, ids)?,
        // A user who installs again with nothing changed probably suspects damage, so look for it.
        Unpin::Nothing if is_up_to_date(ctx, &project, &names, options.harness)? => {
            debug!("every target is installed already, so checking the store for damage");
            verify::repair_and_warn(ctx, &project, &names)?;
        }
        Unpin::Nothing | Unpin::Everything => {}
    }
    let resolution = resolve(ctx, &project, &names, &options.unpin, options.locked)?;
    let built = build(ctx, &project, &resolution, &names, options.harness)?;
    let report = commit(ctx, &project, &resolution, &built, None)?;
    download_packages(ctx, &built);
    Ok(report)
}

/// Fetches what the first run would otherwise have to.
pub(crate) fn download_packages(ctx: &Context, built: &[BuiltBundle]) {
    for target in built {
        working::packages::download(ctx, &target.bundle);
    }
}

/// Fails for a name given to `asp upgrade` that no locked space has.
fn check_are_locked(project: &Project, ids: &[String]) -> Result<()> {
    let locked = project.read_lock()?.unwrap_or_default().spaces;
    for id in ids {
        if !locked.keys().any(|key| is_named(key, id)) {
            let suggestions = choices(id, locked.keys().map(|key| key.name()));
            return Err(
                Error::new(ErrorKind::NotFound, format!("{LOCK} has no space `{id}`"))
                    .hint(suggestions),
            );
        }
    }
    Ok(())
}

/// Whether each of the targets would run on the warm path.
fn is_up_to_date(
    ctx: &Context,
    project: &Project,
    names: &[String],
    harness: Option<HarnessId>,
) -> Result<bool> {
    let fingerprint = project.fingerprint(project.lock_bytes()?.as_deref());
    for name in names {
        let harness = HarnessId::choose(ctx, harness, project, &project.target(name)?)?;
        if LaunchRecord::follow(ctx, &project.root, &fingerprint, name, harness)?.is_none() {
            debug!("`{name}` needs installing for {harness}: no launch record is current");
            return Ok(false);
        }
    }
    Ok(!names.is_empty())
}

/// Works out the lock for the targets `names`. With `locked`, any change to it is an error.
pub(crate) fn resolve<'a>(
    ctx: &'a Context,
    project: &Project,
    names: &[String],
    unpin: &Unpin,
    locked: bool,
) -> Result<Resolution<'a>> {
    let ineffective_keys = project.manifest.ineffective_keys();
    if !ineffective_keys.is_empty() {
        ctx.warn(format!(
            "these keys have no effect: {}",
            abridged(ineffective_keys)
        ));
    }
    let policy = if locked {
        FetchPolicy::Pinned
    } else {
        FetchPolicy::Newest
    };
    let resolution = Resolver::new(ctx, project, policy)?.resolve(project, names, unpin)?;
    if locked && resolution.is_changed() {
        return Err(stale_lock(project, &resolution, names));
    }
    Ok(resolution)
}

fn stale_lock(project: &Project, resolution: &Resolution, names: &[String]) -> Error {
    let mut changed_spaces = IndexSet::new();
    for target in diff::versions(resolution, names) {
        changed_spaces.extend(target.changes.into_iter().map(|change| change.space_id));
    }
    let problem = if resolution.previous.is_none() {
        "does not exist".to_owned()
    } else if changed_spaces.is_empty() {
        "no longer matches the manifest".to_owned()
    } else {
        format!("is out of date for {}", abridged(changed_spaces))
    };
    let message = format!(
        "{} {problem}, and --locked or --frozen forbids changing it",
        project.lock_path().display()
    );
    Error::new(ErrorKind::StaleLock, message).hint(format!("run `asp install` and commit {LOCK}"))
}

/// Stores the spaces and the bundle of each target. Nothing in the project changes.
pub(crate) fn build(
    ctx: &Context,
    project: &Project,
    resolution: &Resolution,
    names: &[String],
    harness: Option<HarnessId>,
) -> Result<Vec<BuiltBundle>> {
    let mut built = Vec::new();
    for name in names {
        let target = project.target(name)?;
        let mut spaces = Vec::new();
        let mut watches = Vec::new();
        for stored in resolution.stored(name)? {
            spaces.push(stored.space);
            watches.extend(stored.watch);
        }
        let harness = HarnessId::choose(ctx, harness, project, &target)?;
        let bundle = bundle::build(ctx, &spaces, &target, harness)?;
        built.push(BuiltBundle {
            name: name.clone(),
            bundle,
            watches,
        });
    }
    Ok(built)
}

/// Writes the lock, the launch records and the links, and the manifest if it was edited.
///
/// The manifest and the lock are both safely on disk before either replaces the old file, so a full
/// disk leaves the project as it was.
pub(crate) fn commit(
    ctx: &Context,
    project: &Project,
    resolution: &Resolution,
    built: &[BuiltBundle],
    pending_manifest: Option<PendingWrite>,
) -> Result<InstallReport> {
    gc::remember(ctx, &project.root)?;
    let lock_changed = resolution.is_changed();
    let mut pending_lock = None;
    let fingerprint = if lock_changed {
        debug!("{LOCK} changes");
        let text = syntax::pretty(&resolution.lock)?;
        pending_lock = Some(PendingWrite::prepare(&project.lock_path(), &text)?);
        project.fingerprint(Some(text.as_bytes()))
    } else {
        project.fingerprint(resolution.previous_bytes.as_deref())
    };
    for target in built {
        let record = LaunchRecord {
            build: embedded::BUILD.to_owned(),
            project: project.root.clone(),
            fingerprint: fingerprint.clone(),
            bundle: target.bundle.name(),
            watches: target.watches.clone(),
        };
        record.write(ctx, &target.name, target.bundle.index.harness)?;
    }
    if let Some(manifest) = pending_manifest {
        manifest.commit()?;
    }
    if let Some(lock) = pending_lock {
        lock.commit()?;
    }

    let mut targets = Vec::new();
    for BuiltBundle { name, bundle, .. } in built {
        // The link is a convenience, and a checkout may be read-only.
        let path = link_bundle(ctx, &project.root, name, bundle).unwrap_or_else(|error| {
            ctx.warn(format!("{MODULES} is not updated: {error}"));
            bundle.dir.clone()
        });
        targets.push(InstalledTarget {
            name: name.clone(),
            harness: bundle.index.harness,
            spaces: bundle.index.plugins.len(),
            path,
        });
    }
    let names: Vec<String> = built.iter().map(|built| built.name.clone()).collect();
    Ok(InstallReport {
        lock_changed,
        targets,
        diffs: diff::versions(resolution, &names),
    })
}

/// Points `asp_modules/TARGET/HARNESS` at the bundle, and returns that path.
fn link_bundle(ctx: &Context, root: &Path, target: &str, bundle: &Bundle) -> Result<PathBuf> {
    let harness = bundle.index.harness;
    let modules = root.join(MODULES);
    let target_dir = modules.join(folder_name(target));
    if modules.is_symlink() || target_dir.is_symlink() {
        return Err(Error::new(
            ErrorKind::Conflict,
            "it is a link, which may lead anywhere",
        ));
    }
    let gitignore = modules.join(".gitignore");
    if gitignore.symlink_metadata().is_err() {
        fs_err::create_dir_all(&modules)?;
        files::replace(&gitignore, "*\n")?;
    }
    // The original implementation keeps a real folder here, with the harness's sessions in it.
    let link = target_dir.join(harness.as_str());
    if link
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
    {
        let backup = target_dir.join(format!("{harness}.original-{}", &digest::random()[..6]));
        fs_err::rename(&link, &backup)?;
        ctx.note(format!(
            "{} may hold history, and was moved to {}",
            link.display(),
            backup.display()
        ));
    }
    files::relink(&link, &bundle.dir)?;
    Ok(link)
}
