//! Consent: the record of it, the question before a launch, and what the user's own commands accept.

mod built;
mod once;
mod question;
mod record;
pub(in crate::ops) mod shipped;
mod sources;

use std::path::PathBuf;

use indexmap::IndexMap;

use super::layers::{Layers, ResolvedLayer};
use crate::base::context::Context;
use crate::base::error::{ErrorKind, Result};
use crate::model::layer::Layer;
use crate::model::project::{GLOBAL_TARGET, Project};
use crate::model::targets::Target;
use crate::space::Space;
use crate::space::compose::{Composition, Member};
use crate::space::consent::{self, ConsentItem};
pub(in crate::ops) use built::BuiltFolder;
pub(crate) use once::{OneOffConsent, VARIABLE};
pub(crate) use question::{Request, listing};
pub(crate) use record::Trust;
pub(crate) use sources::TrustedSources;

/// Gets consent for a target that is started without a bundle from the store. Returns whether
/// the user was asked, who may have edited any file before answering.
pub(crate) fn require_for_target(
    ctx: &Context,
    project: &Project,
    composition: &Composition,
) -> Result<bool> {
    let mut items = option_grants(project, &composition.target)?;
    for member in &composition.members {
        items.extend(consent::for_member(member)?);
    }
    let trust = Trust::for_project(ctx, &project.root);
    let is_accepted = trust.checker()?;
    items.retain(|item| !item.is_accepted_by(&is_accepted));
    let request = Request {
        trust,
        policy: &project.policy,
        arguments: vec![&composition.target.name],
        is_dry_run: false,
    };
    let mut one_off = OneOffConsent::inherited(ctx, &project.root);
    request.require(ctx, items.clone(), &mut one_off)?;
    // `--trust` records nothing, so a grant is on record now only if the user was asked.
    let is_accepted = request.trust.checker()?;
    Ok(items.iter().any(|item| item.is_accepted_by(&is_accepted)))
}

/// `ctx` for a server, whose `--trust` covers the project's targets as they are when it starts.
/// Its client may edit them later.
pub(crate) fn freeze_one_off_consent(ctx: &Context) -> Context {
    if !once::is_requested(ctx) || ctx.is_in_job() {
        return ctx.clone();
    }
    let mut consent = OneOffConsent::inherited(ctx, &root_here(ctx));
    match Project::or_defaults(ctx).and_then(|project| project_grants(ctx, project, None)) {
        Ok((_, items)) => consent.add(&items),
        // Without a manifest there is nothing to accept.
        Err(error) if error.kind() == ErrorKind::NoProject => {}
        // The server still has tools that need no grant, and a job reports its own faults.
        Err(error) => ctx.warn(format!("`--trust` accepts nothing: {}", error.with_hints())),
    }
    consent.restrict(ctx)
}

/// The folder for which grants are accepted, wherever in it a run starts and whatever it names.
pub(in crate::ops) fn root_here(ctx: &Context) -> PathBuf {
    Project::locate(ctx).unwrap_or_else(|| ctx.cwd.clone())
}

/// The project's root, and what its `named` target needs consent for, or else all its targets.
pub(in crate::ops) fn project_grants(
    ctx: &Context,
    project: Project,
    named: Option<&str>,
) -> Result<(PathBuf, Vec<ConsentItem>)> {
    let project = if project.is_in_folder() {
        project
    } else {
        Project::or_global(ctx)?
    };
    let names = project.named_or_all(named)?;
    let mut items = target_grants(&project, &Layers::as_locked(ctx, &project, &names)?, &names)?;
    if named.is_none() {
        // A job that names no target still gets the options at the top of the manifest.
        let bare = project.clone().composing(Vec::new());
        items.extend(option_grants(&bare, &bare.target(GLOBAL_TARGET)?)?);
    }
    Ok((project.root, distinct(items)))
}

/// Everything that the targets need consent for, on any harness.
fn target_grants(project: &Project, layers: &Layers, names: &[String]) -> Result<Vec<ConsentItem>> {
    let mut all = Vec::new();
    for name in names {
        let target = project.target(name)?;
        all.extend(option_grants(project, &target)?);
        for space in layers.spaces(&project.shares(name)?)? {
            let mut member = Member::read(&space)?;
            if !target.credentials.secrets.is_empty() {
                member.set_options(&target)?;
                member.take_secrets(&target);
            }
            all.extend(consent::for_all_variants(&member)?);
        }
    }
    Ok(distinct(all))
}

fn distinct(items: Vec<ConsentItem>) -> Vec<ConsentItem> {
    let by_hash = items
        .into_iter()
        .map(|item| ((item.layer == Layer::Global, item.hash.clone()), item));
    by_hash.collect::<IndexMap<_, _>>().into_values().collect()
}

pub(in crate::ops) fn space_grants(space: &Space) -> Result<Vec<ConsentItem>> {
    consent::for_all_variants(&Member::read(space)?)
}

/// A target's options that need consent. Those from the global manifest are the user's own.
pub(in crate::ops) fn option_grants(
    project: &Project,
    target: &Target,
) -> Result<Vec<ConsentItem>> {
    let global = project.manifest_of(Layer::Global);
    let own = global
        .targets
        .get(&target.name)
        .filter(|_| project.owner(&target.name) == Some(Layer::Global));
    consent::for_target(
        target,
        &global.effective(own.cloned().unwrap_or_default()),
        &project.root,
    )
}

/// The grants that an upgrade brings or changes. Those that it leaves as they were are not among
/// them, so that an upgrade accepts nothing that it has not shown.
pub(in crate::ops) fn upgraded_grants(layers: &Layers) -> Result<Vec<ConsentItem>> {
    let mut all = Vec::new();
    for ResolvedLayer {
        resolution,
        targets,
        ..
    } in &layers.resolved
    {
        let Some(previous) = &resolution.previous else {
            continue;
        };
        for target in targets {
            let before = previous.targets.get(target).into_iter();
            let before: Vec<_> = before
                .flat_map(|target| previous.load_order(target))
                .collect();
            for space in resolution.spaces(target)? {
                let entry = &resolution.lock.spaces[&space.key];
                let old = before
                    .iter()
                    .find(|(key, _)| key.name() == space.key.name());
                let is_moved = old.is_none_or(|(key, old)| {
                    **key != space.key
                        || old.servers != entry.servers
                        || old.external != entry.external
                });
                if !is_moved {
                    continue;
                }
                let mut known = Vec::new();
                if let Some((_, old)) = old
                    && let Some(mut former) = resolution.catalog.as_locked(old)?
                {
                    former.pin_servers(old);
                    known = space_grants(&former)?;
                }
                let mut items = space_grants(&space)?;
                items.retain(|item| known.iter().all(|old| old.hash != item.hash));
                for item in &mut items {
                    item.has_changed_script = !item.scripts.is_empty()
                        && known.iter().any(|old| old.declaration == item.declaration);
                }
                all.extend(items);
            }
        }
    }
    Ok(distinct(all))
}
