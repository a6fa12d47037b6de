//! How two states of a lock differ.

use super::dependency_diff;
use super::resolution::Resolution;
use crate::model::dependencies::ServerPackages;
use crate::model::layer::Layer;
use crate::model::lock::{Lock, LockedSpace};
use crate::space::grants::Grant;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct TargetDiff {
    pub target: String,
    #[serde(skip_serializing_if = "Layer::is_team")]
    pub layer: Layer,
    pub changes: Vec<SpaceDiff>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Difference {
    Added,
    Removed,
    Updated,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpaceDiff {
    pub space_id: String,
    pub r#type: Difference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<DiffItem>,
    /// The grants that change, such as hooks, servers and rules.
    #[serde(rename = "powers", skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<DiffItem>,
    /// The packages of its servers whose pins change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<DiffItem>,
    /// The repository that it comes from, if that is new. Only a diff against a base has this, the
    /// waivers and the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<DiffItem>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waivers: Vec<DiffItem>,
    /// The changed files that belong to no component.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<DiffItem>,
    /// Whether the space's own files differ, and not just the pins of its servers.
    #[serde(skip)]
    pub has_other_files: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip)]
    pub before: Option<LockedSpace>,
    #[serde(skip)]
    pub after: Option<LockedSpace>,
}

#[derive(Debug, Serialize)]
pub(crate) struct DiffItem {
    pub r#type: Difference,
    pub kind: &'static str,
    pub text: String,
}

impl Difference {
    pub fn between(existed: bool, exists: bool) -> Self {
        match (existed, exists) {
            (false, _) => Self::Added,
            (true, false) => Self::Removed,
            (true, true) => Self::Updated,
        }
    }
}

impl DiffItem {
    pub fn from_grant(difference: Difference, grant: &Grant) -> Self {
        Self {
            r#type: difference,
            kind: grant.kind(),
            text: grant.masked(),
        }
    }
}

impl SpaceDiff {
    pub fn new(name: &str, before: Option<&LockedSpace>, after: Option<&LockedSpace>) -> Self {
        let (from, to) = match (before, after) {
            (Some(before), Some(after)) => {
                let (from, to) = distinct_labels(before, after);
                (Some(from), Some(to))
            }
            _ => (
                before.map(LockedSpace::label),
                after.map(LockedSpace::label),
            ),
        };
        Self {
            space_id: name.to_owned(),
            r#type: Difference::between(before.is_some(), after.is_some()),
            from,
            to,
            components: Vec::new(),
            grants: Vec::new(),
            packages: changed_pins(before, after),
            address: None,
            waivers: Vec::new(),
            files: Vec::new(),
            has_other_files: before.map(|old| &old.integrity) != after.map(|new| &new.integrity),
            patch: None,
            before: before.cloned(),
            after: after.cloned(),
        }
    }

    /// The changes to where it comes from, what it may do, and what is checked.
    pub fn security_items(&self) -> impl Iterator<Item = &DiffItem> {
        let others = [&self.grants, &self.packages, &self.waivers];
        self.address.iter().chain(others.into_iter().flatten())
    }

    pub fn items(&self) -> impl Iterator<Item = &DiffItem> {
        let components = self.components.iter();
        components.chain(self.security_items()).chain(&self.files)
    }
}

fn changed_pins(before: Option<&LockedSpace>, after: Option<&LockedSpace>) -> Vec<DiffItem> {
    let mut items = Vec::new();
    for (wanted, new) in after.iter().flat_map(|space| &space.servers) {
        let old = before.and_then(|space| space.servers.get(wanted));
        let text = match old {
            Some(old) if old == new => continue,
            Some(old) => format!("{wanted} {old} -> {new}"),
            None => format!("{wanted} {new}"),
        };
        items.push(DiffItem {
            r#type: Difference::between(old.is_some(), true),
            kind: "package",
            text,
        });
    }
    // A server that loses its pin runs whatever version is newest.
    if let (Some(before), Some(after)) = (before, after) {
        for (wanted, old) in &before.servers {
            if !after.servers.contains_key(wanted) {
                items.push(DiffItem {
                    r#type: Difference::Removed,
                    kind: "package",
                    text: format!("{wanted} {old}"),
                });
            }
        }
    }
    if let Some(after) = after {
        let none = ServerPackages::new();
        let old = before.map_or(&none, |space| &space.server_packages);
        let changes = dependency_diff::changes(old, &after.server_packages);
        items.extend(changes.into_iter().map(|change| DiffItem {
            r#type: Difference::between(change.was_there, change.is_there),
            kind: "package",
            text: change.text,
        }));
    }
    items
}

/// A target's spaces in load order, each with its name. There are none without a lock.
pub(in crate::ops) fn loaded_spaces<'a>(
    lock: Option<&'a Lock>,
    target: &str,
) -> Vec<(&'a str, &'a LockedSpace)> {
    let mut spaces = Vec::new();
    if let Some(lock) = lock
        && let Some(target) = lock.targets.get(target)
    {
        for (key, space) in lock.load_order(target) {
            spaces.push((key.name(), space));
        }
    }
    spaces
}

/// The spaces in which the new lock differs from the one on disk. No space's files are read.
pub(crate) fn versions(
    layer: Layer,
    resolution: &Resolution,
    targets: &[String],
) -> Vec<TargetDiff> {
    let mut diffs = Vec::new();
    for target in targets {
        let before = loaded_spaces(resolution.previous.as_ref(), target);
        let after = loaded_spaces(Some(&resolution.lock), target);
        let gone = only_in(&before, &after);
        let new = only_in(&after, &before);
        let names: IndexSet<&str> = new.keys().chain(gone.keys()).copied().collect();
        let mut changes = Vec::new();
        for name in names {
            changes.push(SpaceDiff::new(
                name,
                gone.get(name).copied(),
                new.get(name).copied(),
            ));
        }
        if !changes.is_empty() {
            diffs.push(TargetDiff {
                target: target.clone(),
                layer,
                changes,
            });
        }
    }
    diffs
}

/// The spaces of `these` that `those` do not have in the same state, by name.
fn only_in<'a>(
    these: &[(&'a str, &'a LockedSpace)],
    those: &[(&str, &LockedSpace)],
) -> IndexMap<&'a str, &'a LockedSpace> {
    let state = |name: &str, space: &LockedSpace| {
        format!(
            "{name} {} {} {:?} {:?}",
            space.commit, space.integrity, space.servers, space.server_packages
        )
    };
    let their_states: IndexSet<String> = those
        .iter()
        .map(|(name, space)| state(name, space))
        .collect();
    let mut spaces = IndexMap::new();
    for &(name, space) in these {
        if !their_states.contains(&state(name, space)) {
            spaces.insert(name, space);
        }
    }
    spaces
}

/// The versions of two states, or their commits if the versions would not tell them apart.
pub(in crate::ops) fn distinct_labels(a: &LockedSpace, b: &LockedSpace) -> (String, String) {
    if a.label() == b.label() && a.commit != b.commit {
        return (a.commit.short().to_owned(), b.commit.short().to_owned());
    }
    (a.label(), b.label())
}
