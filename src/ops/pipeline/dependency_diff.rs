//! What differs between two states of the packages that a space's servers install.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::dependencies::{Hashes, ServerPackages};

/// The hashes of each version of each package, wherever in the tree it lies.
type Releases<'a> = BTreeMap<String, BTreeMap<String, Vec<&'a Hashes>>>;

pub(super) struct Change {
    pub was_there: bool,
    pub is_there: bool,
    pub text: String,
}

pub(super) fn changes(before: &ServerPackages, after: &ServerPackages) -> Vec<Change> {
    let item = |was_there, is_there, text| Change {
        was_there,
        is_there,
        text,
    };
    let (old, new) = (releases(before), releases(after));
    // A hundred names that all come or go at once would hide the rest of a diff.
    if old.is_empty() || new.is_empty() {
        let sets = before
            .iter()
            .chain(after)
            .filter(|(_, it)| !it.hashes.is_empty());
        let summary = sets.map(|(set, it)| {
            let text = format!("{set} with its dependencies ({} in all)", it.hashes.len());
            item(!old.is_empty(), !new.is_empty(), text)
        });
        return summary.collect();
    }
    let mut items = Vec::new();
    for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let (old, new) = (old.get(name), new.get(name));
        let versions = [old, new]
            .into_iter()
            .flatten()
            .map(|all| Vec::from_iter(all.keys().map(String::as_str)).join(", "));
        let text = match &Vec::from_iter(versions)[..] {
            _ if old == new => continue,
            [old, new] if old == new => format!("{name} {new} has other hashes"),
            versions => format!("{name} {}", versions.join(" -> ")),
        };
        items.push(item(old.is_some(), new.is_some(), text));
    }
    items
}

fn releases(packages: &ServerPackages) -> Releases<'_> {
    let mut all = Releases::new();
    for (set, dependencies) in packages {
        let ecosystem = set.split(':').next().unwrap_or_default();
        for (dependency, hashes) in &dependencies.hashes {
            let versions = all
                .entry(format!("{ecosystem}:{}", dependency.name))
                .or_default();
            let known = versions.entry(dependency.version.to_string()).or_default();
            if !known.contains(&hashes) {
                known.push(hashes);
            }
        }
    }
    all
}
