//! The three steps of installing: [`resolve`] works out the lock, [`build`] puts the bundles into
//! the store, and [`commit`] records both in the project.

use super::gc_roots;
use super::layers::{Layers, ResolvedLayer};
use super::lock_diff::{self, TargetDiff};
use super::resolution::{Resolution, Resolver};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::user_file::{PendingWrite, Seen};
use crate::base::wording::abridged;
use crate::base::{embedded, line_ends, syntax};
use crate::bundle::record::LaunchRecord;
use crate::bundle::working;
use crate::bundle::{self, Bundle};
use crate::harness::HarnessId;
use crate::model::age::Waiting;
use crate::model::layer::{Layer, Share, WITH};
use crate::model::project::{LOCK, Project};
use crate::resolve::catalog::{FetchPolicy, Watch};
use crate::resolve::solver::Unpin;
use crate::store::git;
use indexmap::IndexSet;
use serde::Serialize;
use std::path::PathBuf;
use tracing::debug;

/// A target's bundle, built and not yet recorded in its project.
pub(crate) struct BuiltBundle {
    harness: HarnessId,
    pub name: String,
    pub bundle: Bundle,
    shares: Vec<Share>,
    watches: Vec<Watch>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InstallReport {
    /// Whether any layer's lock was written.
    pub lock_changed: bool,
    /// The names of the lock files that were resolved, each with whether it was written.
    #[serde(skip)]
    pub locks: Vec<(&'static str, bool)>,
    pub targets: Vec<InstalledTarget>,
    pub diffs: Vec<TargetDiff>,
    /// What the policy's `minimum_age` has kept out of an upgrade.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Waiting>,
}

#[derive(Debug, Serialize)]
pub(crate) struct InstalledTarget {
    pub name: String,
    pub harness: HarnessId,
    /// How many spaces the bundle has.
    pub spaces: usize,
    /// The bundle, in the store.
    pub path: PathBuf,
}

/// The personal layers' shares that a command without a target covers. Global targets count only
/// if their layer is named, or if the command `looks_ahead` at newer versions.
pub(in crate::ops) fn remaining_shares(
    project: &Project,
    layer: Option<Layer>,
    looks_ahead: bool,
) -> Result<Vec<Share>> {
    let mut shares = project.shares_in(Layer::Local)?;
    for share in project.shares_in(Layer::Global)? {
        if share.target == WITH
            || layer == Some(Layer::Global)
            || (looks_ahead && project.is_locked_globally(&share.target)?)
        {
            shares.push(share);
        }
    }
    Ok(shares)
}

/// The targets, and those that extend one of them: their locked spaces must follow.
pub(in crate::ops) fn with_descendants(project: &Project, mut names: Vec<String>) -> Vec<String> {
    for (name, target) in &project.manifest.targets {
        let is_kin = |base: &String| {
            target.ancestors.contains(base) && project.owner(base) == project.owner(name)
        };
        if !names.contains(name) && names.iter().any(is_kin) {
            names.push(name.clone());
        }
    }
    names
}

/// Works out the locks for the targets `names`. With `locked`, any change to one is an error.
pub(crate) fn resolve<'a>(
    ctx: &'a Context,
    project: &Project,
    names: &[String],
    locked: bool,
) -> Result<Layers<'a>> {
    Layers::resolve(
        ctx,
        project,
        &project.shares_of_all(names)?,
        |view, targets| {
            resolve_with(
                resolver(ctx, view, locked)?.before_consent(view),
                view,
                targets,
                &Unpin::Nothing,
                locked,
            )
        },
    )
}

pub(in crate::ops) fn resolver<'a>(
    ctx: &'a Context,
    view: &Project,
    locked: bool,
) -> Result<Resolver<'a>> {
    let ineffective_keys = view.manifest.ineffective_keys();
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
    Resolver::new(ctx, view, policy)
}

pub(in crate::ops) fn resolve_with<'a>(
    resolver: Resolver<'a>,
    view: &Project,
    targets: &[String],
    unpin: &Unpin,
    locked: bool,
) -> Result<Resolution<'a>> {
    let resolution = resolver.resolve(view, targets, unpin)?;
    if locked && resolution.is_changed() {
        return Err(stale_lock(view, &resolution, targets));
    }
    if let Some((ageing, (_, rule))) = resolution.ageing.as_ref().zip(view.policy.minimum_age())
        && let Some(refusal) = ageing.refusal(&rule)
    {
        return Err(refusal);
    }
    Ok(resolution)
}

/// What is wrong with a lock that has to change, as the end of a sentence about it.
pub(in crate::ops) fn staleness(
    project: &Project,
    resolution: &Resolution,
    names: &[String],
) -> String {
    let mut changed_spaces = IndexSet::new();
    for target in lock_diff::versions(project.layer, resolution, names) {
        changed_spaces.extend(target.changes.into_iter().map(|change| change.space_id));
    }
    if resolution.previous.is_none() {
        "does not exist".to_owned()
    } else if changed_spaces.is_empty() {
        "no longer matches the manifest".to_owned()
    } else {
        format!("is out of date for {}", abridged(changed_spaces))
    }
}

fn stale_lock(project: &Project, resolution: &Resolution, names: &[String]) -> Error {
    let problem = staleness(project, resolution, names);
    let message = format!(
        "{} {problem}, and --locked or --frozen forbids changing it",
        project.lock_path().display()
    );
    let hint = match project.layer {
        Layer::Team => format!("run `asp install` and commit {LOCK}"),
        layer => format!("run `asp install --{layer}`"),
    };
    Error::new(ErrorKind::StaleLock, message).hint(hint)
}

/// Stores the spaces and the bundle of each target. Nothing in the project changes.
pub(crate) fn build(
    ctx: &Context,
    project: &Project,
    layers: &Layers,
    names: &[String],
    harness: Option<HarnessId>,
) -> Result<Vec<BuiltBundle>> {
    let mut built = Vec::new();
    for name in names {
        let target = project.target(name)?;
        let shares = project.shares(name)?;
        let mut spaces = Vec::new();
        let mut watches = Vec::new();
        for stored in layers.stored(&shares)? {
            spaces.push(stored.space);
            watches.extend(stored.watch);
        }
        let harness = HarnessId::choose(harness, project, &target)?;
        let bundle = bundle::build(ctx, &spaces, &target, harness.into())?;
        built.push(BuiltBundle {
            name: name.clone(),
            harness,
            bundle,
            shares,
            watches,
        });
    }
    Ok(built)
}

/// Writes the locks and the launch records, and the manifest if it was edited.
///
/// The manifest and the locks are all safely on disk before any replaces the old file, so a full
/// disk leaves the project as it was.
pub(crate) fn commit(
    ctx: &Context,
    project: &Project,
    layers: &Layers,
    built: &[BuiltBundle],
    pending_manifest: Option<PendingWrite>,
) -> Result<InstallReport> {
    if project.is_in_folder() {
        gc_roots::remember(ctx, &project.root)?;
    }
    gc_roots::note_build(ctx)?;
    let mut pending = Vec::from_iter(pending_manifest);
    let (mut locks, mut lock_bytes, mut diffs) = (Vec::new(), Vec::new(), Vec::new());
    let mut waiting = Vec::new();
    for ResolvedLayer {
        view,
        targets,
        resolution,
    } in &layers.resolved
    {
        let mut bytes = resolution.previous_bytes.clone().unwrap_or_default();
        if resolution.is_changed() {
            debug!("{} changes", view.layer.lock_name());
            bytes = line_ends::like(&bytes, syntax::pretty(&resolution.lock)?.as_bytes());
            hide_from_git(ctx, view)?;
            let seen = Seen::from_bytes(resolution.previous_bytes.as_ref());
            pending.push(PendingWrite::prepare(&view.lock_path(), seen, &bytes)?);
        }
        if let Some(ageing) = &resolution.ageing {
            pending.extend(ageing.prepare(ctx, view)?);
        }
        waiting.extend_from_slice(resolution.waiting());
        locks.push((view.layer.lock_name(), resolution.is_changed()));
        lock_bytes.push((view.layer, bytes));
        diffs.extend(lock_diff::versions(view.layer, resolution, targets));
    }
    let fingerprint = project.fingerprint(&lock_bytes)?;
    for target in built {
        let record = LaunchRecord {
            build: embedded::BUILD.to_owned(),
            project: project.root.clone(),
            fingerprint: fingerprint.clone(),
            bundle: target.bundle.name(),
            watches: target.watches.clone(),
        };
        record.write(ctx, &target.shares, target.harness.as_str())?;
    }
    PendingWrite::commit_all(pending)?;

    let mut targets = Vec::new();
    for BuiltBundle {
        name,
        harness,
        bundle,
        ..
    } in built
    {
        targets.push(InstalledTarget {
            name: name.clone(),
            harness: *harness,
            spaces: bundle.index.plugins.len(),
            path: bundle.dir.clone(),
        });
    }
    Ok(InstallReport {
        lock_changed: locks.iter().any(|(_, is_written)| *is_written),
        locks,
        targets,
        diffs,
        waiting,
    })
}

/// Fetches what the first run would otherwise have to.
pub(crate) fn download_packages(ctx: &Context, project: &Project, built: &[BuiltBundle]) {
    for target in built {
        working::packages::download(ctx, &target.bundle);
        working::servers::download(ctx, &target.bundle, &project.root);
    }
}

/// Keeps the local layer's files out of `git status`. The other layers need nothing.
pub(in crate::ops) fn hide_from_git(ctx: &Context, view: &Project) -> Result<()> {
    if view.layer != Layer::Local {
        return Ok(());
    }
    let names = [view.layer.manifest_name(), view.layer.lock_name()];
    git::exclude(ctx, &view.root, &names)
}
