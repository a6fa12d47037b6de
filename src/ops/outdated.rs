//! `asp outdated`.

use indexmap::IndexSet;
use semver::Version;
use serde::Serialize;

use super::diff::{Extent, distinct_labels, loaded_spaces, resolve_upgrade};
use super::layers::ResolvedLayer;
use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::layer::Layer;
use crate::model::lock::LockedSpace;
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

pub(crate) fn outdated(ctx: &Context, extent: Extent) -> Result<Vec<Outdated>> {
    let mut rows = Vec::new();
    for layer in resolve_upgrade(ctx, extent)?.resolved {
        rows.extend(in_layer(layer)?);
    }
    Ok(rows)
}

fn in_layer(layer: ResolvedLayer) -> Result<Vec<Outdated>> {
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
            let Some(next) = successor(name, space, &upgraded) else {
                continue;
            };
            let (locked, wanted) = distinct_labels(space, next);
            let mut latest = wanted.clone();
            if space.released_version().is_some()
                && let Some(newest) = newest_stable_release(&resolution, name)?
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
    if versions.iter().any(|version| version.key() == space.key()) {
        return Some(space);
    }
    let by_selector = versions
        .iter()
        .find(|version| version.selector() == space.selector());
    by_selector.or(versions.last()).copied()
}

fn newest_stable_release(resolution: &Resolution, name: &str) -> Result<Option<Version>> {
    let releases = resolution
        .catalog
        .releases(&format!("space:{name}@*").parse()?)?;
    let mut versions = releases.into_iter().map(|release| release.version);
    Ok(versions.find(|version| version.pre.is_empty()))
}
