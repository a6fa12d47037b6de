//! The policy's rules about which commit a lock pins. They need a repository's history or the lock
//! of a branch's base, so only `audit` and `diff --base` apply them.

use super::minimum_age;
use super::resolution::Resolution;
use super::team::{TeamSpace, TeamTarget};
use crate::base::error::{Error, Result};
use crate::model::age::Sighting;
use crate::model::lock::{Lock, LockedSpace};
use crate::model::policy::{Policy, Rule};
use crate::model::project::Project;
use crate::model::url::GitUrl;

/// What a branch starts from.
#[derive(Default)]
pub(in crate::ops) struct Base {
    /// Its manifest's own, without the machine's.
    pub(super) policy: Policy,
    pub(super) lock: Lock,
}

impl Base {
    fn pins_of(&self, space: &TeamSpace) -> Vec<&LockedSpace> {
        let name = space.member.space.key.name();
        let all = self.lock.spaces.iter();
        all.filter(|(key, _)| key.name() == name && key.is_of_commit())
            .map(|(_, locked)| locked)
            .collect()
    }
}

pub(in crate::ops) fn violations(
    project: &Project,
    base: &Base,
    resolution: &Resolution,
    target: &TeamTarget,
) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    for space in &target.spaces {
        let key = &space.member.space.key;
        if !key.is_of_commit() {
            continue;
        }
        let mut requirements = project.policy.requirements();
        if let Some((_, rule)) = requirements.find(|(it, _)| it.name == key.name()) {
            errors.extend(stand_in(&rule, base, resolution, space)?);
        }
        errors.extend(too_young(project, base, space)?);
    }
    Ok(errors)
}

/// Anybody can give a space the name and the version of a required one.
fn stand_in(
    rule: &Rule,
    base: &Base,
    resolution: &Resolution,
    space: &TeamSpace,
) -> Result<Option<Error>> {
    let (key, now) = (&space.member.space.key, &space.locked);
    let before = base.pins_of(space);
    let is_from_same_place = |old: &&LockedSpace| match (&old.source, &now.source) {
        (Some(old), Some(new)) => {
            old.declared.git.is_same_repository(&new.declared.git)
                && old.declared.path == new.declared.path
                && old.repository == new.repository
        }
        _ => have_same_registry(&base.lock, &resolution.lock),
    };
    let has_same_files = |old: &&LockedSpace| old.integrity == now.integrity;
    if !before.is_empty()
        && !before.iter().any(is_from_same_place)
        && !before.iter().any(has_same_files)
    {
        let error = rule.refuse(format!("{key} from another address than the base's"));
        return Ok(Some(error.hint(
            "if the repository has moved, first merge a change of the address that keeps the files",
        )));
    }
    // A branch must not choose which of the source's branches vouches for it.
    let followed = before.first().copied().unwrap_or(now).source.as_ref();
    let followed = followed.and_then(|source| source.declared.reference.as_ref());
    if resolution.catalog.is_published(&now.into(), followed)? {
        return Ok(None);
    }
    let error = rule.refuse(format!(
        "{key}, which is neither a release nor on its repository's main branch"
    ));
    Ok(Some(error.hint(format!(
        "release or merge that commit first, or select another and run `asp upgrade {}`",
        key.name()
    ))))
}

fn have_same_registry(one: &Lock, other: &Lock) -> bool {
    let address = |lock: &Lock| lock.registry.url.as_ref()?.parse::<GitUrl>().ok();
    match (address(one), address(other)) {
        (Some(one), Some(other)) => one.is_same_repository(&other),
        _ => one.registry.url == other.registry.url,
    }
}

/// A pin also moves when its lock is deleted, and then nothing has waited.
fn too_young(project: &Project, base: &Base, space: &TeamSpace) -> Result<Option<Error>> {
    let (now, before) = (&space.locked, base.pins_of(space));
    let (Some((age, rule)), Some(commit)) = (base.policy.minimum_age(), now.commit.commit()) else {
        return Ok(None);
    };
    let is_no_newer = |old: &&LockedSpace| {
        let versions = old.released_version().zip(now.released_version());
        old.integrity == now.integrity || versions.is_some_and(|(old, new)| new < old)
    };
    if before.is_empty() || before.iter().any(is_no_newer) || now.is_named_by_commit() {
        return Ok(None);
    }
    let name = space.member.space.key.name();
    let (_, sightings) = minimum_age::read_sightings(project)?;
    if sightings
        .of(name)
        .any(|it| it.commit == *commit && it.has_waited(age))
    {
        return Ok(None);
    }
    let error = rule.refuse(format!("{name} {}, which has not waited", now.label()));
    Ok(Some(error.hint(format!(
        "restore the lock and let `asp upgrade` move it, or run `asp upgrade {name} --allow-new` and commit {}",
        project.layer.sightings_name()
    ))))
}

/// A sentence for each pin that the branch has moved with `--allow-new`.
pub(in crate::ops) fn urgent(
    project: &Project,
    base: &Base,
    target: &TeamTarget,
) -> Result<Vec<String>> {
    let Some((age, _)) = project.policy.minimum_age() else {
        return Ok(Vec::new());
    };
    let (_, sightings) = minimum_age::read_sightings(project)?;
    let mut notes = Vec::new();
    for space in &target.spaces {
        let (name, now) = (space.member.space.key.name(), &space.locked);
        let is_it = |it: &Sighting| it.urgent && now.commit.commit() == Some(&it.commit);
        let is_moved = base.pins_of(space).iter().all(|it| it.commit != now.commit);
        if is_moved && sightings.of(name).any(is_it) {
            notes.push(format!(
                "{name} {} was taken with --allow-new, before it was {age} old.",
                now.label()
            ));
        }
    }
    Ok(notes)
}
