//! `asp outdated`.

use indexmap::IndexSet;
use semver::Version;
use serde::Serialize;

use super::diff::{Coverage, resolve_upgrade};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::layer::Layer;
use crate::model::lock::LockedSpace;
use crate::model::package::{PackageVersion, Requirement};
use crate::model::reference::SpaceRef;
use crate::ops::pipeline::layers::ResolvedLayer;
use crate::ops::pipeline::lock_diff::{distinct_labels, loaded_spaces};
use crate::ops::pipeline::resolution::Resolution;
use crate::ops::pipeline::resolution::Resolver;
use crate::resolve::solver::Catalog;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outdated {
    pub space_id: String,
    #[serde(skip_serializing_if = "Layer::is_team")]
    pub layer: Layer,
    pub locked: String,
    /// What `asp upgrade` would take.
    pub wanted: String,
    /// The newest release, whether or not the selector allows it.
    pub latest: String,
}

/// A package that a server starts, and that has a newer version than its pin.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct OutdatedServer {
    pub package: Requirement,
    #[serde(skip_serializing_if = "Layer::is_team")]
    pub layer: Layer,
    pub locked: PackageVersion,
    pub wanted: PackageVersion,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct OutdatedReport {
    pub spaces: Vec<Outdated>,
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub servers: IndexSet<OutdatedServer>,
}

pub(crate) fn outdated(ctx: &Context, coverage: Coverage) -> Result<OutdatedReport> {
    let mut report = OutdatedReport::default();
    for layer in resolve_upgrade(ctx, coverage, Resolver::without_dependencies)?.resolved {
        report.servers.extend(outdated_servers(&layer));
        report.spaces.extend(outdated_spaces(layer)?);
    }
    Ok(report)
}

fn outdated_servers(layer: &ResolvedLayer) -> Vec<OutdatedServer> {
    let mut rows = Vec::new();
    for target in &layer.targets {
        let upgraded = loaded_spaces(Some(&layer.resolution.lock), target);
        for (name, space) in loaded_spaces(layer.resolution.previous.as_ref(), target) {
            for (package, locked) in &space.servers {
                let next =
                    successor(name, space, &upgraded).and_then(|next| next.servers.get(package));
                if let Some(wanted) = next.filter(|wanted| *wanted != locked) {
                    rows.push(OutdatedServer {
                        package: package.clone(),
                        layer: layer.view.layer,
                        locked: locked.clone(),
                        wanted: wanted.clone(),
                    });
                }
            }
        }
    }
    rows
}

fn outdated_spaces(layer: ResolvedLayer) -> Result<Vec<Outdated>> {
    let ResolvedLayer {
        view,
        targets,
        resolution,
    } = layer;
    // Several targets may give the same row.
    let mut rows = IndexSet::new();
    for target in &targets {
        let upgraded = loaded_spaces(Some(&resolution.lock), target);
        for (name, space) in loaded_spaces(resolution.previous.as_ref(), target) {
            if !space.commit.is_commit() {
                continue;
            }
            resolution.catalog.warn_if_yanked(&space.into());
            let Some(next) = successor(name, space, &upgraded) else {
                continue;
            };
            let (locked, wanted) = distinct_labels(space, next);
            let mut latest = wanted.clone();
            if space.released_version().is_some()
                && let Some(newest) = newest_stable_release(&resolution, name, space)?
                && wanted.parse().is_ok_and(|wanted: Version| newest > wanted)
            {
                latest = newest.to_string();
            }
            if locked != wanted || wanted != latest {
                rows.insert(Outdated {
                    space_id: name.to_owned(),
                    layer: view.layer,
                    locked,
                    wanted,
                    latest,
                });
            }
        }
    }
    Ok(rows.into_iter().collect())
}

/// What becomes of a space in an upgrade. If the target then has several versions of it, that is
/// the one to which the same selector leads.
fn successor<'a>(
    name: &str,
    space: &'a LockedSpace,
    upgraded: &[(&str, &'a LockedSpace)],
) -> Option<&'a LockedSpace> {
    let mut versions = Vec::new();
    for (other_name, version) in upgraded {
        if *other_name == name {
            versions.push(*version);
        }
    }
    if let Some(same) = versions.iter().find(|version| version.key() == space.key()) {
        return Some(same);
    }
    let by_selector = versions
        .iter()
        .find(|version| version.selector() == space.selector());
    by_selector.or(versions.last()).copied()
}

fn newest_stable_release(
    resolution: &Resolution,
    name: &str,
    space: &LockedSpace,
) -> Result<Option<Version>> {
    let mut reference: SpaceRef = format!("space:{name}@*").parse()?;
    reference.declared = space
        .source
        .as_ref()
        .map(|source| Box::new(source.declared.clone()));
    let releases = resolution.catalog.releases(&reference)?;
    let mut versions = releases.into_iter().map(|release| release.version);
    Ok(versions.find(|version| version.pre.is_empty()))
}
