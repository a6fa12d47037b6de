//! An upgrade under the policy's `minimum_age`: what it leaves waiting, and its file of sightings.

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::user_file::{PendingWrite, Seen};
use crate::base::wording::abridged;
use crate::base::{files, limits, line_ends, syntax};
use crate::model::age::{Age, Sighting, Sightings, Waiting};
use crate::model::layer::Layer;
use crate::model::lock::Lock;
use crate::model::policy::Rule;
use crate::model::project::Project;
use crate::model::timestamp::Timestamp;
use crate::resolve::catalog::{AgedCatalog, GitCatalog};
use crate::resolve::solver::{ResolveRequest, Unpin};
use crate::store::git;

/// The file of sightings, and what it says.
pub(super) fn read_sightings(view: &Project) -> Result<(Option<Vec<u8>>, Sightings)> {
    let file = view.root.join(view.layer.sightings_name());
    let bytes = files::read_bytes(&file, limits::RECORD_BYTES)?;
    let known = match &bytes {
        Some(bytes) => syntax::json(&file, &files::text_of(&file, bytes.clone())?)?,
        None => Sightings::default(),
    };
    Ok((bytes, known))
}

pub(crate) struct Ageing {
    pub age: Age,
    /// Set by `--allow-new`. Nothing waits then, and the file says so.
    pub(super) allows_new: bool,
    pub waiting: Vec<Waiting>,
    /// What is too young, and has no older version to stand in for it.
    pub too_young: Vec<String>,
    /// The file as it was read, and what it said.
    bytes: Option<Vec<u8>>,
    known: Sightings,
    sightings: Sightings,
}

impl Ageing {
    /// `None` if no policy asks for an age.
    pub(super) fn read(view: &Project) -> Result<Option<Self>> {
        let Some((age, _)) = view.policy.minimum_age() else {
            return Ok(None);
        };
        let (bytes, known) = read_sightings(view)?;
        Ok(Some(Self {
            age: age.clone(),
            allows_new: false,
            waiting: Vec::new(),
            too_young: Vec::new(),
            bytes,
            sightings: known.clone(),
            known,
        }))
    }

    pub(super) fn resolve(
        &mut self,
        view: &Project,
        catalog: &GitCatalog,
        request: &ResolveRequest,
    ) -> Result<Lock> {
        let aged = AgedCatalog::resolve(catalog, request, &self.age, &self.known)
            .map_err(|failure| view.blame(failure.error, failure.root.as_str()))?;
        self.waiting = aged.waiting;
        self.too_young = aged.too_young.iter().map(ToString::to_string).collect();
        // Only an upgrade of everything can tell which sightings no target has a use for.
        let mut targets = view.manifest.targets.keys();
        if matches!(request.unpin, Unpin::Everything)
            && targets.all(|name| request.targets.contains(name))
        {
            self.sightings.keep_locked(&aged.lock);
        }
        for (subject, in_use) in aged.sightings.spaces {
            let all = self.sightings.spaces.entry(subject).or_default();
            all.retain(|sighting| !in_use.contains(sighting));
            all.extend(in_use);
            all.sort_by_key(|sighting| sighting.seen);
        }
        Ok(aged.lock)
    }

    /// Marks what `--allow-new` has taken, also if an install had taken it already.
    pub(super) fn record_urgent(&mut self, request: &ResolveRequest, lock: &Lock) {
        for (key, space) in &lock.spaces {
            let Some(commit) = space.commit.commit() else {
                continue;
            };
            let is_named = matches!(request.unpin, Unpin::Named(_)) && request.unpin.covers(key);
            let is_moved = !request
                .previous
                .is_some_and(|it| it.spaces.contains_key(key));
            let has_waited = |it: &Sighting| it.commit == *commit && it.has_waited(&self.age);
            if !(is_named || is_moved) || self.known.of(key.name()).any(has_waited) {
                continue;
            }
            let all = self.sightings.spaces.entry(key.name().to_owned());
            let all = all.or_default();
            all.retain(|sighting| sighting.commit != *commit);
            all.push(Sighting {
                commit: commit.clone(),
                version: space.released_version().cloned(),
                entry: None,
                seen: Timestamp::now(),
                urgent: true,
            });
        }
    }

    /// The error for an upgrade that cannot keep to `rule`.
    pub fn refusal(&self, rule: &Rule) -> Option<Error> {
        (!self.too_young.is_empty()).then(|| {
            let names = abridged(&self.too_young);
            rule.refuse(format!(
                "{names}, and the lock has no older version to keep"
            ))
            .hint("run `asp install` for what you have added, or `asp upgrade --allow-new`")
        })
    }

    /// The file of sightings, if it has to change.
    pub(super) fn prepare(&self, ctx: &Context, view: &Project) -> Result<Option<PendingWrite>> {
        if self.sightings == self.known {
            return Ok(None);
        }
        let name = view.layer.sightings_name();
        if view.layer == Layer::Local {
            git::exclude(ctx, &view.root, &[name])?;
        }
        let text = syntax::pretty(&self.sightings)?;
        let bytes = line_ends::like(self.bytes.as_deref().unwrap_or_default(), text.as_bytes());
        let seen = Seen::from_bytes(self.bytes.as_ref());
        PendingWrite::prepare(&view.root.join(name), seen, bytes).map(Some)
    }
}
