//! `asp diff`: what an upgrade would change, or what the working tree changes against a [`base`].

mod base;
mod former;
mod own_files;
mod patch;
mod settings;
mod state;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::layer::Layer;
use crate::model::project::Project;
use crate::ops::pipeline::install;
use crate::ops::pipeline::layers::Layers;
use crate::ops::pipeline::lock_diff::{SpaceDiff, TargetDiff, versions};
use crate::ops::pipeline::resolution::{Resolution, Resolver};
use crate::resolve::catalog::FetchPolicy;
use crate::resolve::solver::Unpin;
pub(crate) use base::{BaseDiff, BaseOptions, TargetChange, against_base};
pub(crate) use own_files::FileChange;
use state::{Comparison, SpaceState};

/// The targets and layers that a command looks at. Nothing set means all of them.
#[derive(Clone, Copy)]
pub(crate) struct Coverage<'a> {
    pub target: Option<&'a str>,
    pub layer: Option<Layer>,
}

/// Resolves as `asp upgrade` would, in memory.
pub(in crate::ops) fn resolve_upgrade<'a>(
    ctx: &'a Context,
    coverage: Coverage,
    adjust: fn(Resolver<'a>) -> Resolver<'a>,
) -> Result<Layers<'a>> {
    let project = Project::or_global(ctx)?;
    let mut shares = project.shares_of_all(&project.named_or_all(coverage.target)?)?;
    if coverage.target.is_none() {
        shares.extend(install::remaining_shares(&project, coverage.layer, true)?);
    }
    shares.retain(|share| coverage.layer.is_none_or(|layer| layer == share.layer));
    Layers::resolve(ctx, &project, &shares, |view, targets| {
        let resolver = Resolver::new(ctx, view, FetchPolicy::Newest)?.minding_age(view)?;
        let resolution = adjust(resolver).resolve(view, targets, &Unpin::Everything)?;
        for waiting in resolution.waiting() {
            ctx.note(waiting);
        }
        Ok(resolution)
    })
}

pub(crate) fn diff(ctx: &Context, coverage: Coverage, with_patch: bool) -> Result<Vec<TargetDiff>> {
    let _activity = ctx.reporter.activity("Comparing");
    let mut all = Vec::new();
    for layer in resolve_upgrade(ctx, coverage, std::convert::identity)?.resolved {
        for mut diff in versions(layer.view.layer, &layer.resolution, &layer.targets) {
            for change in &mut diff.changes {
                add_details(&layer.resolution, change, with_patch)?;
            }
            all.push(diff);
        }
    }
    Ok(all)
}

/// Compares the files of a space's two states. A state that is missing counts as empty.
fn add_details(resolution: &Resolution, change: &mut SpaceDiff, with_patch: bool) -> Result<()> {
    let mut old = None;
    if let Some(locked) = &change.before
        && let Some(mut space) = resolution.catalog.as_locked(locked)?
    {
        space.pin_servers(locked);
        old = Some(SpaceState::whole(&space)?);
    }
    let mut new = None;
    if let Some(locked) = &change.after
        && let Some(stored) = resolution.store(&[locked.key()])?.pop()
    {
        new = Some(SpaceState::whole(&stored.space)?);
    }
    Comparison::new(old.as_ref(), new.as_ref())?.describe(change, with_patch)
}
