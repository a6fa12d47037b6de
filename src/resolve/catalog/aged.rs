//! The catalog as an upgrade sees it under `minimum_age`: without what was first seen too recently.
//!
//! Authors choose the dates of commits and tags, so only the project's own sightings count.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::GitCatalog;
use crate::base::error::Result;
use crate::base::syntax;
use crate::model::age::{Age, Sighting, Sightings, Waiting};
use crate::model::id::CommitId;
use crate::model::lock::{Integrity, Lock, LockedSpace, Revision, SpaceKey};
use crate::model::pin::{Pin, Release};
use crate::model::reference::{Selector, SpaceRef};
use crate::model::timestamp::Timestamp;
use crate::resolve::solver::{self, Catalog, ResolveError, ResolveRequest, Summary};

pub(crate) struct AgedCatalog<'a, 'c> {
    catalog: &'a GitCatalog<'c>,
    age: &'a Age,
    previous: Option<&'a Lock>,
    known: &'a Sightings,
    /// The sightings that still matter, new ones included.
    in_use: RefCell<Sightings>,
    /// Spaces that are old enough, each with its new dependency that is not.
    held_back: HashMap<SpaceKey, String>,
    /// What was too young in the last walk, and had nothing to stand in for it.
    unavoidable: RefCell<IndexSet<SpaceKey>>,
    waiting: RefCell<IndexMap<SpaceKey, Waiting>>,
}

pub(crate) struct AgedLock {
    pub lock: Lock,
    /// The spaces in it that are too young. No earlier version of anything avoids them.
    pub too_young: Vec<SpaceKey>,
    pub waiting: Vec<Waiting>,
    pub sightings: Sightings,
}

impl<'a, 'c> AgedCatalog<'a, 'c> {
    pub fn resolve(
        catalog: &'a GitCatalog<'c>,
        request: &ResolveRequest<'a>,
        age: &'a Age,
        known: &'a Sightings,
    ) -> Result<AgedLock, ResolveError> {
        let mut aged = Self {
            catalog,
            age,
            previous: request.previous,
            known,
            in_use: RefCell::default(),
            held_back: HashMap::new(),
            unavoidable: RefCell::default(),
            waiting: RefCell::default(),
        };
        loop {
            let lock = solver::resolve(&aged, request)?;
            let mut too_young = aged.unavoidable.take();
            too_young.retain(|key| lock.spaces.contains_key(key));
            let count = aged.held_back.len();
            for (key, space) in &lock.spaces {
                let young = space
                    .deps
                    .spaces
                    .iter()
                    .find(|dep| too_young.contains(*dep));
                if let Some(dep) = young
                    && key.is_of_commit()
                    && !aged.is_locked(&space.into())
                {
                    aged.held_back.insert(key.clone(), dep.name().to_owned());
                }
            }
            if aged.held_back.len() == count {
                return Ok(AgedLock {
                    lock,
                    too_young: too_young.into_iter().collect(),
                    waiting: aged.waiting.take().into_values().collect(),
                    sightings: aged.in_use.take(),
                });
            }
        }
    }

    fn locked(&self) -> impl Iterator<Item = &LockedSpace> {
        self.previous.iter().flat_map(|lock| lock.spaces.values())
    }

    fn is_locked(&self, pin: &Pin) -> bool {
        let locked = self.previous.and_then(|lock| lock.spaces.get(&pin.key()));
        locked.is_some_and(|old| old.commit == pin.revision && old.source.as_ref() == pin.source())
    }

    fn known(&self, subject: &str) -> &[Sighting] {
        self.known.spaces.get(subject).map_or(&[], Vec::as_slice)
    }

    fn is_old(&self, sighting: &Sighting) -> bool {
        sighting.seen.elapsed() >= self.age.duration
    }

    fn keep(&self, subject: &str, sighting: &Sighting) {
        let mut in_use = self.in_use.borrow_mut();
        let all = in_use.spaces.entry(subject.to_owned()).or_default();
        if !all.iter().any(|other| is_same(other, sighting)) {
            all.push(sighting.clone());
            all.sort_by_key(|sighting| sighting.seen);
        }
    }

    /// When a pin was first seen, which may be now.
    fn sighting(&self, subject: &str, pin: &Pin, commit: &CommitId) -> Result<Sighting> {
        let elsewhere = pin.source().filter(|source| source.repository.is_some());
        let entry = elsewhere.map(|source| syntax::pretty(&(source, pin.path())));
        let new = Sighting {
            commit: commit.clone(),
            version: pin.release.as_ref().map(|release| release.version.clone()),
            entry: entry.transpose()?.map(Integrity::hash),
            seen: Timestamp::now(),
            urgent: false,
        };
        let known = self.known(subject).iter().find(|old| is_same(old, &new));
        Ok(known.cloned().unwrap_or(new))
    }

    fn may_take(&self, subject: &str, pin: &Pin) -> Result<bool> {
        match pin.revision.commit() {
            Some(commit) if !self.is_locked(pin) => Ok(!self.held_back.contains_key(&pin.key())
                && self.is_old(&self.sighting(subject, pin, commit)?)),
            _ => Ok(true),
        }
    }

    /// Whether `pin` is an earlier release in the history of the one that is held, as after a yank.
    /// Such a commit is older than what the project runs already.
    fn goes_back(&self, held: Option<&Pin>, pin: &Pin) -> Result<bool> {
        let released = |pin: &Pin| {
            let version = pin.release.as_ref()?.version.clone();
            Some((version, pin.revision.commit()?.clone()))
        };
        match (held.and_then(released), released(pin)) {
            (Some((from, later)), Some((to, commit))) if to < from => {
                let repo = self.catalog.history(pin, &commit)?;
                repo.descends_from(&later, &commit)
            }
            _ => Ok(false),
        }
    }

    /// The release of an earlier sighting, if it lies between the two pins and was not yanked.
    fn earlier_release(
        &self,
        reference: &SpaceRef,
        sighting: &Sighting,
        (held, newest): (Option<&Pin>, &Release),
    ) -> Result<Option<Pin>> {
        let floor = held.and_then(|pin| pin.release.as_ref());
        let releases = self.catalog.releases(reference)?;
        let found = releases.iter().find(|Release { version, .. }| {
            sighting.version.as_ref() == Some(version)
                && *version < newest.version
                && floor.is_none_or(|floor| *version > floor.version)
                && !matches!(&reference.selector, Selector::Range(range) if !range.matches(version))
        });
        let pin = found.map(|release| self.catalog.pin_release(reference, release));
        pin.transpose()
    }

    /// The commit of an earlier sighting, if it lies between the two pins. One that was taken out
    /// of the branch's history is what the wait is meant to avoid.
    fn earlier_commit(
        &self,
        reference: &SpaceRef,
        commit: &CommitId,
        (held, newest): (Option<&Pin>, &Pin),
    ) -> Result<Option<Pin>> {
        let Some(tip) = newest.revision.commit() else {
            return Ok(None);
        };
        let repo = self.catalog.history(newest, tip)?;
        if !repo.descends_from(tip, commit)? {
            return Ok(None);
        }
        if let Some(floor) = held.and_then(|pin| pin.revision.commit())
            && repo.descends_from(floor, commit)?
        {
            return Ok(None);
        }
        if newest
            .source()
            .is_some_and(|from| from.repository.is_some())
        {
            let mut pin = newest.clone();
            pin.revision = Revision::Commit(commit.clone());
            return Ok(Some(pin));
        }
        let pin = self.catalog.pin_at_commit(reference, commit.clone());
        pin.map(Some)
    }

    /// The newest of what was seen before that is old enough, so that a busy source still moves.
    fn earlier(
        &self,
        reference: &SpaceRef,
        subject: &str,
        (held, newest): (Option<&Pin>, &Pin),
    ) -> Result<Option<Pin>> {
        for sighting in self.known(subject).iter().rev() {
            if !self.is_old(sighting) {
                self.keep(subject, sighting);
                continue;
            }
            let pin = match &newest.release {
                Some(release) => self.earlier_release(reference, sighting, (held, release))?,
                None => self.earlier_commit(reference, &sighting.commit, (held, newest))?,
            };
            if let Some(pin) = pin {
                self.keep(subject, sighting);
                if self.may_take(subject, &pin)? {
                    return Ok(Some(pin));
                }
            }
        }
        Ok(None)
    }
}

fn is_same(one: &Sighting, other: &Sighting) -> bool {
    (&one.commit, &one.version, &one.entry) == (&other.commit, &other.version, &other.entry)
}

impl Catalog for AgedCatalog<'_, '_> {
    fn pick(&self, reference: &SpaceRef) -> Result<Pin> {
        self.pick_after(reference, None)
    }

    fn pick_after(&self, reference: &SpaceRef, held: Option<Pin>) -> Result<Pin> {
        let newest = self.catalog.pick(reference)?;
        let key = newest.key();
        let subject = match reference.selector {
            // Whoever names a commit has seen it.
            Selector::Commit(_) | Selector::Dev => return Ok(newest),
            Selector::Range(_) => key.name().to_owned(),
            Selector::Head | Selector::DistTag(_) => {
                format!("{}@{}", key.name(), reference.selector_text())
            }
        };
        let Some(commit) = newest
            .revision
            .commit()
            .filter(|_| !self.is_locked(&newest))
        else {
            return Ok(newest);
        };
        if self.goes_back(held.as_ref(), &newest)? {
            return Ok(newest);
        }
        let sighting = self.sighting(&subject, &newest, commit)?;
        self.keep(&subject, &sighting);
        if self.may_take(&subject, &newest)? {
            return Ok(newest);
        }
        self.waiting
            .borrow_mut()
            .entry(key.clone())
            .or_insert_with(|| Waiting {
                name: key.name().to_owned(),
                version: match &sighting.version {
                    Some(version) => version.to_string(),
                    None => commit.short().to_owned(),
                },
                minimum_age: self.age.clone(),
                first_seen: Some(sighting.seen),
                needs: self.held_back.get(&key).cloned(),
            });
        let earlier = self.earlier(reference, &subject, (held.as_ref(), &newest))?;
        Ok(earlier.or(held).unwrap_or_else(|| {
            self.unavoidable.borrow_mut().insert(key);
            newest
        }))
    }

    fn releases(&self, reference: &SpaceRef) -> Result<Vec<Release>> {
        let subject = self.catalog.pick(reference)?.key().name().to_owned();
        let locked = self.locked().filter(|space| space.key().name() == subject);
        let mut familiar: Vec<_> = locked.filter_map(LockedSpace::released_version).collect();
        familiar.extend(self.known(&subject).iter().flat_map(|seen| &seen.version));
        let mut old_enough = Vec::new();
        for release in self.catalog.releases(reference)? {
            if familiar.contains(&&release.version)
                && self.may_take(&subject, &self.pin_release(reference, &release)?)?
            {
                old_enough.push(release);
            }
        }
        Ok(old_enough)
    }

    fn pin_release(&self, reference: &SpaceRef, release: &Release) -> Result<Pin> {
        self.catalog.pin_release(reference, release)
    }

    fn summary(&self, pin: &Pin) -> Result<Rc<Summary>> {
        self.catalog.summary(pin)
    }

    fn former_deps(&self, locked: &LockedSpace) -> Result<Option<Vec<SpaceRef>>> {
        self.catalog.former_deps(locked)
    }
}
