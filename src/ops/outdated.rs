//! `asp outdated`.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::diff::{labels, loaded, upgraded};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::lock::LockedSpace;
use crate::resolve::solver::Catalog;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outdated {
    pub space_id: String,
    pub locked: String,
    /// What `asp upgrade` would take.
    pub wanted: String,
    pub latest: String,
}

/// Of several versions of one space, the one that the same selector now leads to.
fn successor<'a>(space: &LockedSpace, versions: &[&'a LockedSpace]) -> Option<&'a LockedSpace> {
    let selector = |space: &LockedSpace| space.resolved_from.as_ref()?.selector.clone();
    versions
        .iter()
        .find(|version| selector(version) == selector(space))
        .or(versions.last())
        .copied()
}

pub(crate) fn outdated(ctx: &Context, target: Option<&str>) -> Result<Vec<Outdated>> {
    let (resolution, names) = upgraded(ctx, target)?;
    let mut rows = IndexSet::new();
    for target in &names {
        let mut after: IndexMap<_, Vec<_>> = IndexMap::new();
        loaded(Some(&resolution.lock), target)
            .into_iter()
            .for_each(|(name, space)| after.entry(name).or_default().push(space));
        for (name, space) in loaded(resolution.previous.as_ref(), target)
            .into_iter()
            .filter(|(_, space)| space.commit.commit().is_some())
        {
            let is_kept = resolution.target(target)?.load_order.contains(&space.key());
            let [Some(locked), Some(wanted)] = labels([
                Some(space),
                if is_kept {
                    Some(space)
                } else {
                    after
                        .get(name)
                        .and_then(|versions| successor(space, versions))
                },
            ]) else {
                continue;
            };
            let releases = if space.released_version().is_some() {
                resolution
                    .catalog
                    .releases(&format!("space:{name}@*").parse()?)?
            } else {
                Vec::new()
            };
            let newest = releases
                .iter()
                .map(|release| &release.version)
                .find(|version| version.pre.is_empty());
            let latest = newest
                .filter(|newest| {
                    wanted
                        .parse()
                        .is_ok_and(|wanted: semver::Version| **newest > wanted)
                })
                .map_or(wanted.clone(), ToString::to_string);
            rows.extend((locked != wanted || wanted != latest).then(|| Outdated {
                space_id: name.to_owned(),
                locked,
                wanted,
                latest,
            }));
        }
    }
    Ok(rows.into_iter().collect())
}
