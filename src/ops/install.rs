//! Brings a project's lock and bundles up to date.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::diff::{self, TargetDiff};
use super::gc;
use super::resolution::{Resolution, Resolver};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files::{self, PendingWrite};
use crate::base::syntax;
use crate::base::wording::{abridged, choices};
use crate::harness::HarnessId;
use crate::harness::bundle::record::LaunchRecord;
use crate::harness::bundle::{self, Bundle};
use crate::model::id::folder_name;
use crate::model::project::{LOCK, Project};
use crate::resolve::catalog::{FetchPolicy, Watch};
use crate::resolve::solver::{Unpin, is_named};

pub(crate) const MODULES: &str = "asp_modules";

/// A target's bundle, built and not yet recorded in its project.
pub(crate) struct Built {
    pub name: String,
    pub bundle: Bundle,
    watches: Vec<Watch>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InstallReport {
    pub lock_changed: bool,
    pub targets: Vec<Installed>,
    pub diffs: Vec<TargetDiff>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Installed {
    pub name: String,
    pub harness: HarnessId,
    pub spaces: usize,
    pub path: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct InstallOptions {
    pub targets: Vec<String>,
    pub harness: Option<HarnessId>,
    pub unpin: Unpin,
    pub locked: bool,
}

/// `asp install --refresh`: rebuilds whatever differs from the lock, and then installs.
pub(crate) fn refresh(ctx: &Context, options: &InstallOptions) -> Result<InstallReport> {
    if Project::require(ctx)?.lock_path().exists() {
        super::verify::verify(ctx, None, true)?;
    }
    install(ctx, options)
}

pub(crate) fn install(ctx: &Context, request: &InstallOptions) -> Result<InstallReport> {
    let (project, _guard) = Project::lock(ctx)?;
    let names = project.select(&request.targets)?;
    if let Some(personal) = names.iter().find(|name| !project.locks(name)) {
        return Err(Error::unsorted(format!(
            "`{personal}` is one of your default targets, and has no place in the project's lock"
        ))
        .hint("just run it"));
    }
    if let Unpin::Named(ids) = &request.unpin {
        let known = project.read_lock()?.unwrap_or_default().spaces;
        if let Some(id) = ids
            .iter()
            .find(|id| !known.keys().any(|key| is_named(key, id)))
        {
            return Err(Error::unsorted(format!("{LOCK} has no space `{id}`"))
                .hint(choices(id, known.keys().map(|key| key.name()))));
        }
    }
    // Whoever installs what is installed already suspects damage.
    if matches!(request.unpin, Unpin::Nothing)
        && is_installed(ctx, &project, &names, request.harness)?
    {
        super::verify::mend(ctx, &project, &names)?;
    }
    let resolution = resolve(ctx, &project, &names, &request.unpin, request.locked)?;
    let built = build(ctx, &project, &resolution, &names, request.harness)?;
    commit(ctx, &project, &resolution, &built, None)
}

fn is_installed(
    ctx: &Context,
    project: &Project,
    names: &[String],
    harness: Option<HarnessId>,
) -> Result<bool> {
    let fingerprint = project.fingerprint(project.lock_bytes()?.as_deref());
    for name in names {
        let harness = HarnessId::choose(ctx, harness, project, &project.target(name)?)?;
        if LaunchRecord::follow(ctx, &project.root, &fingerprint, name, harness)?.is_none() {
            return Ok(false);
        }
    }
    Ok(!names.is_empty())
}

pub(crate) fn resolve<'a>(
    ctx: &'a Context,
    project: &Project,
    names: &[String],
    unpin: &Unpin,
    locked: bool,
) -> Result<Resolution<'a>> {
    let idle = project.manifest.idle_keys();
    if !idle.is_empty() {
        ctx.warn(format!("these keys have no effect: {}", abridged(idle)));
    }
    let reach = if locked {
        FetchPolicy::Pinned
    } else {
        FetchPolicy::Newest
    };
    let resolution = Resolver::new(ctx, project, reach)?.resolve(project, names, unpin)?;
    if locked && resolution.is_changed() {
        let changed = diff::versions(&resolution, names)
            .into_iter()
            .flat_map(|diff| diff.changes)
            .map(|change| change.space_id);
        let cause = match (
            &resolution.previous,
            changed.collect::<indexmap::IndexSet<_>>(),
        ) {
            (None, _) => "does not exist".to_owned(),
            (_, ids) if ids.is_empty() => "no longer matches the manifest".to_owned(),
            (_, ids) => format!("is out of date for {}", abridged(ids)),
        };
        return Err(Error::unsorted(format!(
            "{} {cause}, and --locked or --frozen forbids changing it",
            project.lock_path().display()
        ))
        .hint(format!("run `asp install` and commit {LOCK}")));
    }
    Ok(resolution)
}

pub(crate) fn build(
    ctx: &Context,
    project: &Project,
    resolution: &Resolution,
    names: &[String],
    harness: Option<HarnessId>,
) -> Result<Vec<Built>> {
    let one = |name: &String| {
        let target = project.target(name)?;
        let (spaces, watches): (Vec<_>, Vec<_>) = resolution
            .stored(name)?
            .into_iter()
            .map(|stored| (stored.space, stored.watch))
            .unzip();
        let bundle = bundle::build(
            ctx,
            &spaces,
            &target,
            HarnessId::choose(ctx, harness, project, &target)?,
        )?;
        Ok(Built {
            name: name.clone(),
            bundle,
            watches: watches.into_iter().flatten().collect(),
        })
    };
    names.iter().map(one).collect()
}

/// Writes the manifest, if it was edited, and the lock. Both are on disk before either is in place.
pub(crate) fn commit(
    ctx: &Context,
    project: &Project,
    resolution: &Resolution,
    built: &[Built],
    manifest: Option<PendingWrite>,
) -> Result<InstallReport> {
    gc::remember(ctx, &project.root)?;
    let lock_changed = resolution.is_changed();
    let text = lock_changed
        .then(|| syntax::pretty(&resolution.lock))
        .transpose()?;
    let lock = text
        .as_ref()
        .map(|text| PendingWrite::prepare(&project.lock_path(), text))
        .transpose()?;
    let fingerprint = project.fingerprint(
        text.as_deref()
            .map(str::as_bytes)
            .or(resolution.previous_bytes.as_deref()),
    );
    for Built {
        name,
        bundle,
        watches,
    } in built
    {
        let record = LaunchRecord {
            build: crate::base::embedded::BUILD.to_owned(),
            project: project.root.clone(),
            fingerprint: fingerprint.clone(),
            bundle: bundle.name(),
            watches: watches.clone(),
        };
        record.write(ctx, name, bundle.index.harness)?;
    }
    manifest
        .into_iter()
        .chain(lock)
        .try_for_each(PendingWrite::commit)?;

    let installed = |Built { name, bundle, .. }: &Built| {
        // The link is a convenience, and a checkout may be read-only.
        let path = link(ctx, &project.root, name, bundle).unwrap_or_else(|error| {
            ctx.warn(format!("{MODULES} is not updated: {error}"));
            bundle.dir.clone()
        });
        Installed {
            name: name.clone(),
            harness: bundle.index.harness,
            spaces: bundle.index.plugins.len(),
            path,
        }
    };
    let names: Vec<String> = built.iter().map(|built| built.name.clone()).collect();
    Ok(InstallReport {
        lock_changed,
        targets: built.iter().map(installed).collect(),
        diffs: diff::versions(resolution, &names),
    })
}

fn link(ctx: &Context, root: &Path, target: &str, bundle: &Bundle) -> Result<PathBuf> {
    let (modules, harness) = (root.join(MODULES), bundle.index.harness);
    let (folder, ignore) = (
        modules.join(folder_name(target)),
        modules.join(".gitignore"),
    );
    if modules.is_symlink() || folder.is_symlink() {
        return Err(Error::unsorted("it is a link, which may lead anywhere"));
    }
    if ignore.symlink_metadata().is_err() {
        fs_err::create_dir_all(&modules)?;
        files::replace(&ignore, "*\n")?;
    }
    let link = folder.join(harness.as_str());
    if link
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
    {
        let aside = folder.join(format!(
            "{harness}.original-{}",
            &crate::base::digest::random()[..6]
        ));
        fs_err::rename(&link, &aside)?;
        ctx.note(format!(
            "{} may hold history, and was moved to {}",
            link.display(),
            aside.display()
        ));
    }
    files::relink(&link, &bundle.dir)?;
    Ok(link)
}
