//! Joins the two sides of a lock that git could not merge.
//!
//! The result is not a finished lock. It only holds the pins to keep, and is then resolved against
//! the merged manifest like any previous lock.

use std::cmp::Ordering;

use indexmap::{IndexMap, IndexSet};

use super::Catalog;
use crate::base::error::Result;
use crate::model::lock::{Lock, LockedSpace, LockedTarget, SpaceKey};
use crate::model::package::PackageVersion;
use crate::model::pin::Pin;

pub(crate) struct Sides {
    /// What both started from. Without it, the newer of two pins counts as the upgrade.
    pub base: Option<Lock>,
    pub ours: Lock,
    pub theirs: Lock,
}

pub(crate) fn merge(catalog: &dyn Catalog, sides: Sides) -> Result<Lock> {
    let Sides { base, ours, theirs } = sides;
    let base = base.unwrap_or_default();
    let mut merged = ours.clone();
    merged.lockfile_version.0 = ours.lockfile_version.0.max(theirs.lockfile_version.0);
    for (key, their_space) in theirs.spaces {
        let before = base.spaces.get(&key);
        match merged.spaces.get_mut(&key) {
            Some(our_space) if Some(&*our_space) != before => {
                merge_server_pins(our_space, their_space, before);
            }
            _ => {
                merged.spaces.insert(key, their_space);
            }
        }
    }
    for (name, their_target) in theirs.targets {
        let target = match ours.targets.get(&name) {
            Some(our_target) => {
                let before = base.targets.get(&name).map(|target| &*target.load_order);
                let merger = TargetMerger {
                    catalog,
                    spaces: &merged.spaces,
                    before: before.unwrap_or_default(),
                };
                merger.merge(our_target, &their_target)?
            }
            None => their_target,
        };
        merged.targets.insert(name, target);
    }
    Ok(merged)
}

/// Of two pins of one package, keeps the one that moved, or else the newer.
fn merge_server_pins(ours: &mut LockedSpace, theirs: LockedSpace, before: Option<&LockedSpace>) {
    for (wanted, their_version) in theirs.servers {
        let old = before.and_then(|space| space.servers.get(&wanted));
        let weight = |version: &PackageVersion| (Some(version) != old, version.rank());
        if ours.servers.get(&wanted).map(weight) < Some(weight(&their_version)) {
            ours.servers.insert(wanted, their_version);
        }
    }
    // Two sets of dependencies cannot be mixed. Those that no pin leads to go afterwards.
    for (set, dependencies) in theirs.server_packages {
        let old = before.and_then(|space| space.server_packages.get(&set));
        if ours
            .server_packages
            .get(&set)
            .is_none_or(|it| Some(it) == old)
        {
            ours.server_packages.insert(set, dependencies);
        }
    }
}

struct TargetMerger<'a> {
    catalog: &'a dyn Catalog,
    spaces: &'a IndexMap<SpaceKey, LockedSpace>,
    /// What the target loaded before the two sides parted.
    before: &'a [SpaceKey],
}

impl TargetMerger<'_> {
    fn merge(&self, ours: &LockedTarget, theirs: &LockedTarget) -> Result<LockedTarget> {
        let our_keys: IndexSet<&SpaceKey> = ours.load_order.iter().collect();
        let their_keys: IndexSet<&SpaceKey> = theirs.load_order.iter().collect();
        let mut kept: IndexSet<&SpaceKey> = our_keys.union(&their_keys).copied().collect();
        for our_key in our_keys.difference(&their_keys) {
            for their_key in their_keys.difference(&our_keys) {
                if our_key.name() == their_key.name() {
                    let (_, loser) = self.choose(our_key, their_key)?;
                    kept.shift_remove(loser);
                }
            }
        }
        // A reference that only one side has keeps its pin: the merged manifest may have chosen it.
        let mut roots: IndexMap<&String, &SpaceKey> =
            ours.compose.iter().zip(&ours.roots).collect();
        for (reference, their_key) in theirs.compose.iter().zip(&theirs.roots) {
            let root = roots.entry(reference).or_insert(their_key);
            (*root, _) = self.choose(root, their_key)?;
        }
        kept.extend(roots.values());
        Ok(LockedTarget {
            compose: roots.keys().copied().cloned().collect(),
            roots: roots.into_values().cloned().collect(),
            load_order: kept.into_iter().cloned().collect(),
            ..ours.clone()
        })
    }

    /// The winner and the loser of two pins of one space: the one that moved, or else the newer.
    fn choose<'k>(&self, a: &'k SpaceKey, b: &'k SpaceKey) -> Result<(&'k SpaceKey, &'k SpaceKey)> {
        let has_moved = |key| !self.before.contains(key);
        let order = match has_moved(a).cmp(&has_moved(b)) {
            Ordering::Equal if a != b => self.compare_age(a, b)?,
            order => order,
        };
        Ok(if order.is_ge() { (a, b) } else { (b, a) })
    }

    fn compare_age(&self, a: &SpaceKey, b: &SpaceKey) -> Result<Ordering> {
        let (one, other) = match (self.spaces.get(a), self.spaces.get(b)) {
            (Some(one), Some(other)) => (one, other),
            (one, other) => return Ok(one.is_some().cmp(&other.is_some())),
        };
        if let (Some(one), Some(other)) = (one.released_version(), other.released_version()) {
            return Ok(one.cmp(other));
        }
        let age = |space: &LockedSpace| -> Result<_> {
            let committed = self.catalog.summary(&Pin::from(space))?.committed;
            Ok((committed, space.plugin.version.clone()))
        };
        // The keys break a tie, so that a merge gives the same lock in both directions.
        Ok(age(one)?.cmp(&age(other)?).then(a.cmp(b)))
    }
}
