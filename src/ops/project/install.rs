//! `asp install` and `asp upgrade`: bring a project's lock and bundles up to date.

use indexmap::IndexSet;
use tracing::debug;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::choices;
use crate::bundle::Bundle;
use crate::bundle::record::LaunchRecord;
use crate::harness::HarnessId;
use crate::harness::supported;
use crate::model::layer::{Layer, Share};
use crate::model::project::Project;
use crate::ops::machine::verify;
use crate::ops::output::sync;
use crate::ops::pipeline::install::{
    InstallReport, build, commit, download_packages, remaining_shares, resolve_with, resolver,
    with_descendants,
};
use crate::ops::pipeline::layers::Layers;
use crate::ops::pipeline::trust::{self, Trust};
use crate::resolve::solver::{Unpin, is_named};

#[derive(Debug, Default)]
pub(crate) struct InstallOptions {
    /// An empty list stands for every target.
    pub targets: Vec<String>,
    /// Change only this layer's lock, and build nothing.
    pub layer: Option<Layer>,
    pub harness: Option<HarnessId>,
    pub unpin: Unpin,
    /// Fail if the lock would change.
    pub locked: bool,
    /// Upgrade without regard to the policy's `minimum_age`.
    pub allows_new: bool,
}

/// `asp install --refresh`: rebuilds whatever differs from the lock, and then installs.
pub(crate) fn refresh(ctx: &Context, options: &InstallOptions) -> Result<InstallReport> {
    if Project::or_global(ctx)?.lock_path().exists() {
        verify::verify(ctx, None, true)?;
    }
    install(ctx, options)
}

pub(crate) fn install(ctx: &Context, options: &InstallOptions) -> Result<InstallReport> {
    let (project, _project_lock) = Project::lock(ctx)?;
    // A mistyped name in `[harnesses]` would pass an install, and then stop everybody's runs.
    supported::range(&project, HarnessId::default())?;
    let mut names = with_descendants(&project, project.select(&options.targets)?);
    let is_upgrade = !matches!(options.unpin, Unpin::Nothing);
    let mut shares = project.shares_of_all(&names)?;
    if options.targets.is_empty() {
        shares.extend(remaining_shares(&project, options.layer, is_upgrade)?);
    }
    if let Some(share) = shares.iter().find(|share| !project.has_lock_for(share)) {
        let message = format!(
            "`{}` is one of your default targets and depends on this project, so no lock can hold it",
            share.target
        );
        return Err(Error::new(ErrorKind::Usage, message).hint("just run it"));
    }
    if let Some(layer) = options.layer {
        shares.retain(|share| share.layer == layer);
        names.clear();
    }
    match &options.unpin {
        Unpin::Named(ids) => check_are_locked(&project, &shares, ids)?,
        // A user who installs again with nothing changed probably suspects damage, so look for it.
        Unpin::Nothing if is_up_to_date(ctx, &project, &names, options.harness)? => {
            debug!("every target is installed already, so checking the store for damage");
            verify::repair_and_warn(ctx, &project, &names)?;
        }
        Unpin::Nothing | Unpin::Everything => {}
    }
    let layers = Layers::resolve(ctx, &project, &shares, |view, targets| {
        let mut resolver = resolver(ctx, view, options.locked)?;
        if !options.locked {
            resolver = resolver.repairing_lock();
        }
        if is_upgrade && !options.locked {
            resolver = resolver.minding_age(view)?.allowing_new(options.allows_new);
        }
        resolve_with(resolver, view, targets, &options.unpin, options.locked)
    })?;
    let built = build(ctx, &project, &layers, &names, options.harness)?;
    // What no bundle holds must still be there for a run that is offline.
    for share in shares.iter().filter(|share| !share.layer.is_team()) {
        layers.require(share.layer)?.spaces(&share.target)?;
    }
    let brought = if is_upgrade {
        trust::upgraded_grants(&layers)?
    } else {
        Vec::new()
    };
    // Once the lock is written, a repeat of a killed upgrade would have nothing to show.
    Trust::for_project(ctx, &project.root).show_and_accept(&brought, "upgrade")?;
    let report = commit(ctx, &project, &layers, &built, None)?;
    download_packages(ctx, &project, &built);
    // Under --locked, no committed file may change.
    if !options.locked && options.layer.is_none() {
        sync::follow(ctx, &project, &layers)?;
    }
    Ok(report)
}

/// Fails for a name given to `asp upgrade` that no locked space has.
fn check_are_locked(project: &Project, shares: &[Share], ids: &[String]) -> Result<()> {
    let layers: IndexSet<Layer> = shares.iter().map(|share| share.layer).collect();
    let (mut locked, mut packages) = (Vec::new(), Vec::new());
    for layer in &layers {
        for (key, space) in project.view(*layer).read_lock()?.unwrap_or_default().spaces {
            locked.push(key);
            packages.extend(space.servers.into_keys().map(|wanted| wanted.name));
            let installed = space.server_packages.into_values();
            packages.extend(
                installed
                    .flat_map(|it| it.hashes.into_keys())
                    .map(|it| it.name),
            );
        }
    }
    for id in ids {
        if !locked.iter().any(|key| is_named(key, id)) && !packages.contains(id) {
            let suggestions = choices(id, locked.iter().map(|key| key.name()));
            let lock = layers.iter().min().copied().unwrap_or_default().lock_name();
            return Err(
                Error::new(ErrorKind::NotFound, format!("{lock} has no space `{id}`"))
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
    let fingerprint = project.fingerprint(&[])?;
    for name in names {
        let harness = HarnessId::choose(harness, project, &project.target(name)?)?;
        let shares = project.shares(name)?;
        let is_built = match LaunchRecord::follow(
            ctx,
            &project.root,
            &fingerprint,
            &shares,
            harness.as_str(),
        )? {
            Some(bundle) => Bundle::stored(ctx, &bundle)?.is_some(),
            None => false,
        };
        if !is_built {
            debug!("`{name}` needs installing for {harness}: no launch record is current");
            return Ok(false);
        }
    }
    Ok(!names.is_empty())
}
