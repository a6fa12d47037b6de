//! Gives each thing that a repository offers a name that means it and nothing else.

use std::collections::HashMap;

use super::discover::{Installable, Location};
use crate::model::id::{Id, InnerPath, space_path};
use crate::model::lock::Layout;

/// Of several things with one name, the one that `SourceIndex::find` prefers keeps it, so that a
/// reference keeps its meaning. `entries` are the marketplace's, with which `all` starts.
pub(super) fn make_distinct(all: &mut [Installable], entries: &[Installable], base: &InnerPath) {
    let mut owners: HashMap<Id, usize> = HashMap::new();
    for (position, found) in all.iter().enumerate() {
        let usual_place = base.child(space_path(&found.name)).map(Location::Here);
        if found.layout == Layout::Space && usual_place.as_ref() == Some(&found.location) {
            owners.insert(found.name.clone(), position);
        }
    }
    let names = entries
        .iter()
        .enumerate()
        .map(|(position, entry)| (position, &entry.name));
    let former_names = entries
        .iter()
        .enumerate()
        .flat_map(|(position, entry)| entry.aliases.iter().map(move |name| (position, name)));
    let other_names = all
        .iter()
        .enumerate()
        .map(|(position, found)| (position, &found.name));
    for (position, name) in names.chain(former_names).chain(other_names) {
        owners.entry(name.clone()).or_insert(position);
    }

    for position in 0..all.len() {
        let owner = owners[&all[position].name];
        if owner == position {
            continue;
        }
        let is_same_folder = all[owner].location == all[position].location;
        let is_same_kind = all[owner].layout == all[position].layout;
        let found = &mut all[position];
        let wanted = match found.layout {
            _ if is_same_kind => found.name.clone(),
            Layout::Skill => Id::derive(&format!("{}-skill", found.name)),
            Layout::Space | Layout::Plugin => Id::derive(&format!("{}-plugin", found.name)),
        };
        found.name = wanted.distinct(|name| owners.contains_key(name));
        // A plugin that is one skill is one thing.
        found.is_hidden |= is_same_folder && found.layout == Layout::Skill;
        owners.insert(found.name.clone(), position);
    }
}
