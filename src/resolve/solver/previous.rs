//! Which pin of the previous lock an edge keeps.

use std::collections::HashMap;

use super::{Catalog, Description, Pin, Request};
use crate::base::error::Result;
use crate::model::id::Id;
use crate::model::lock::{LockedSpace, LockedTarget, SpaceKey};
use crate::model::reference::{Place, Selector, SpaceRef};

pub(super) struct Previous<'a> {
    request: &'a Request<'a>,
    target: Option<&'a LockedTarget>,
    /// The target's entries that may still be kept.
    held: HashMap<&'a Id, Vec<(&'a SpaceKey, &'a LockedSpace)>>,
}

/// How much is known about what an edge led to before.
#[derive(Clone, Copy)]
pub(super) enum History<'a> {
    /// The very same reference led to this key.
    Unchanged(&'a SpaceKey),
    /// Its parent was edited in a way that is not on record, and depended on this key.
    Probably(&'a SpaceKey),
    New,
}

impl<'a> Previous<'a> {
    pub fn new(request: &'a Request<'a>, name: &str, compose: &[SpaceRef]) -> Self {
        let target = request.previous.and_then(|lock| {
            let was_renamed = |(old, target): &(&String, &LockedTarget)| {
                !request.manifest.targets.contains_key(*old)
                    && compose
                        .iter()
                        .any(|r| target.compose.iter().any(|old| old == r.as_str()))
            };
            lock.targets
                .get(name)
                .or_else(|| Some(lock.targets.iter().find(was_renamed)?.1))
        });
        let mut held: HashMap<_, Vec<_>> = HashMap::new();
        for (key, space) in request
            .previous
            .zip(target)
            .into_iter()
            .flat_map(|(lock, target)| lock.load_order(target))
        {
            if space.commit.commit().is_some() && !request.unpin.covers(key) {
                held.entry(&space.id).or_default().push((key, space));
            }
        }
        Self {
            request,
            target,
            held,
        }
    }

    fn entry(&self, key: &SpaceKey) -> Option<&'a LockedSpace> {
        self.request.previous?.spaces.get(key)
    }

    /// Gives a fresh pick the hash that the lock has for it, so that it is checked too.
    pub fn recognise(&self, mut pin: Pin) -> Pin {
        let key = pin.key();
        let known = self
            .entry(&key)
            .filter(|known| known.source == pin.source && !self.request.unpin.covers(&key));
        pin.expected = known.map(|known| known.integrity.clone());
        pin
    }

    pub fn of_root(&self, reference: &SpaceRef) -> History<'a> {
        let root = self.target.and_then(|target| {
            target.roots.get(
                target
                    .compose
                    .iter()
                    .position(|old| old == reference.as_str())?,
            )
        });
        root.map_or(History::New, History::Unchanged)
    }

    /// The history of each dependency of `parent`.
    pub fn of_deps(
        &self,
        catalog: &dyn Catalog,
        parent: &Pin,
        now: &Description,
    ) -> Result<Vec<History<'a>>> {
        let key = parent.key();
        let is_pinned = parent.revision.commit().is_some();
        // An upgraded space had another key, but most of its dependencies are still the same.
        let predecessor = || {
            let (lock, target) = self.request.previous.zip(self.target)?;
            lock.load_order(target)
                .find(|(old, _)| old.name() == key.name())
                .map(|(_, space)| space)
        };
        let Some(locked) = self
            .entry(&key)
            .or_else(predecessor)
            .filter(|_| !now.deps.is_empty())
        else {
            return Ok(vec![History::New; now.deps.len()]);
        };
        let recorded = &locked.deps.spaces;
        let is_same = locked.key() == key
            && (is_pinned
                || (locked.integrity == now.integrity
                    && !locked.integrity.as_str().ends_with(":dev")));
        let former = if is_same {
            Some(now.deps.clone())
        } else {
            catalog.former_deps(locked)?
        };
        let history = |dep: &SpaceRef| match &former {
            Some(former) => former
                .iter()
                .position(|old| old == dep)
                .and_then(|index| recorded.get(index))
                .map(History::Unchanged),
            None => recorded
                .iter()
                .find(|key| self.entry(key).is_some_and(|old| old.id == dep.id))
                .map(History::Probably),
        };
        Ok(now
            .deps
            .iter()
            .map(|dep| history(dep).unwrap_or(History::New))
            .collect())
    }

    pub fn pin(&self, reference: &SpaceRef, history: History) -> Option<Pin> {
        if reference.selector == Selector::Dev {
            return None;
        }
        let held = self
            .held
            .get(&reference.id)?
            .iter()
            .filter(|(_, space)| self.is_from(reference, space));
        let fitting = || held.clone().rfind(|(_, space)| fits(reference, space));
        let exactly = |key| held.clone().find(|(held, _)| *held == key);
        let is_floating = matches!(reference.selector, Selector::Head | Selector::DistTag(_));
        let (_, space) = match history {
            History::Unchanged(key)
                if self
                    .entry(key)
                    .is_some_and(|old| self.request.unpin.covers(&old.key())) =>
            {
                None
            }
            // `deps` is shared by all targets, so it may name another target's version.
            History::Unchanged(key) => exactly(key)
                .or_else(fitting)
                .or_else(|| held.clone().next_back().filter(|_| is_floating)),
            History::Probably(key) => {
                let kept = exactly(key).filter(|(_, space)| {
                    fits(reference, space) || (is_floating && self.is_shared(key))
                });
                kept.or_else(fitting)
            }
            History::New => fitting(),
        }?;
        Some(Pin::from(*space))
    }

    fn is_from(&self, reference: &SpaceRef, space: &LockedSpace) -> bool {
        match (&reference.place, &space.source) {
            (Place::Source(name), Some(source)) => {
                *name == source.name
                    && self.request.manifest.sources.get(name) == Some(&source.declared)
            }
            (Place::Registry | Place::Path(_), None) => true,
            _ => false,
        }
    }

    /// Whether several edges led to a key. The lock records the selector of only one.
    fn is_shared(&self, key: &SpaceKey) -> bool {
        self.request.previous.is_some_and(|lock| {
            let roots = lock.targets.values().flat_map(|target| &target.roots);
            roots
                .chain(lock.spaces.values().flat_map(|space| &space.deps.spaces))
                .filter(|other| *other == key)
                .count()
                > 1
        })
    }
}

fn fits(reference: &SpaceRef, space: &LockedSpace) -> bool {
    match &reference.selector {
        Selector::Range(range) => space
            .released_version()
            .is_some_and(|version| range.matches(version)),
        Selector::Commit(commit) => space.commit.commit() == Some(commit),
        _ => {
            space
                .resolved_from
                .as_ref()
                .and_then(|from| from.selector.as_deref())
                == Some(reference.selector_text())
        }
    }
}
