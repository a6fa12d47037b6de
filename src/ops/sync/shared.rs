//! Brings asp's part of a file that people edit too up to date.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::block::Markers;
use super::json_edit::JsonText;
use super::record::{OwnedEntry, Shared, hash};
use crate::base::error::Result;
use crate::base::files;
use crate::harness::native::JsonEntry;

pub(super) const EDITED: &str = "was edited by hand";

/// One shared file as it is, with what the record says of it.
pub(super) struct SharedFile<'a> {
    pub path: &'a Path,
    /// `None` if it does not exist.
    pub saved: Option<&'a str>,
    pub owned: &'a Shared,
    /// Whether an owned entry may be missing, because a sync was cut off.
    pub is_unfinished: bool,
}

pub(super) struct Updated {
    /// `None` if the file is to go.
    pub text: Option<String>,
    pub owned: Shared,
    /// What of somebody else's the new text replaces. Only `--force` may write it then.
    pub conflicts: Vec<String>,
}

impl SharedFile<'_> {
    fn is_created(&self) -> bool {
        self.saved.is_none() || self.owned.is_created
    }

    pub fn with_block(&self, wanted: Option<&str>) -> Updated {
        let (markers, saved) = (Markers::for_file(self.path), self.saved.unwrap_or_default());
        let wanted = wanted.map(Markers::defused);
        let mut owned = Shared {
            is_created: self.is_created(),
            block: wanted.iter().map(|text| hash(text.as_bytes())).collect(),
            ..Shared::default()
        };
        let mut conflicts = Vec::new();
        let found = markers.find(saved).unwrap_or_else(|why| {
            conflicts.push(why.to_owned());
            None
        });
        let present = found.as_ref().map(|found| hash(found.inner.as_bytes()));
        let is_current = present.as_ref() == owned.block.first();
        if !is_current && present.is_some_and(|present| !self.owned.block.contains(&present)) {
            conflicts.push(format!("asp's block {EDITED}"));
        }
        let text = if is_current {
            saved.to_owned()
        } else {
            markers.write(saved, found.as_ref(), wanted.as_deref())
        };
        owned.is_created &= wanted.is_some();
        let is_empty =
            self.is_created() && wanted.is_none() && files::without_bom(&text).trim().is_empty();
        Updated {
            text: (!is_empty).then_some(text),
            owned,
            conflicts,
        }
    }

    pub fn with_entries(&self, wanted: &[JsonEntry]) -> Result<Updated> {
        let mut text = JsonText::new(self.path, self.saved.unwrap_or_default());
        let before = text.finish();
        let mut owned = Shared {
            containers: self.owned.containers.clone(),
            ..Shared::default()
        };
        let mut conflicts = Vec::new();
        let wanted: Vec<(OwnedEntry, &JsonEntry)> = wanted
            .iter()
            .map(|entry| (as_owned(entry), entry))
            .collect();
        for old in &self.owned.entries {
            let is_wanted = wanted.iter().any(|(new, _)| new == old);
            match (find(&text, old)?, &old.key) {
                (Some(_), _) if is_wanted => {}
                (Some(_), Some(key)) => text.remove_member(&old.container, key)?,
                (Some(position), None) => text.remove_item(&old.container, position)?,
                (None, _) if self.is_unfinished || self.saved.is_none() => {}
                // In a list, an edit cannot be told from a removal.
                (None, None) => conflicts.push(format!(
                    "asp's entry in `{}` {EDITED}",
                    old.container.join(".")
                )),
                (None, Some(key)) => {
                    let is_replaced = wanted
                        .iter()
                        .any(|(new, _)| new.container == old.container && new.key == old.key);
                    if !is_replaced && text.get(&path_of(&old.container, key))?.is_some() {
                        conflicts.push(format!(
                            "`{}` {EDITED}",
                            path_of(&old.container, key).join(".")
                        ));
                        text.remove_member(&old.container, key)?;
                    }
                }
            }
        }
        let is_ours = |new: &OwnedEntry| self.owned.entries.contains(new);
        take_out_misplaced(&mut text, &wanted, is_ours)?;
        // Each goes in at the start, so the last goes in first.
        for (new, entry) in wanted.into_iter().rev() {
            if find(&text, &new)?.is_some() {
                // An entry that the file's owner had already stays theirs.
                if is_ours(&new) {
                    owned.entries.insert(new);
                }
                continue;
            }
            make_container(&mut text, entry, &mut owned)?;
            if let Some(key) = &entry.key
                && text.get(&path_of(&entry.container, key))?.is_some()
            {
                let was_ours = self
                    .owned
                    .entries
                    .iter()
                    .any(|old| old.container == new.container && old.key == new.key);
                let why = if was_ours {
                    EDITED
                } else {
                    "exists, and asp did not write it"
                };
                conflicts.push(format!(
                    "`{}` {why}",
                    path_of(&entry.container, key).join(".")
                ));
                text.remove_member(&entry.container, key)?;
            }
            text.add(&entry.container, entry.key.as_deref(), &entry.value)?;
            owned.entries.insert(new);
        }
        // An inner container sorts after the one around it.
        for container in owned.containers.clone().iter().rev() {
            let value = text.get(container)?;
            if value.as_ref().is_none_or(is_empty) {
                owned.containers.remove(container);
            }
            if let (Some(true), Some((key, parent))) =
                (value.as_ref().map(is_empty), container.split_last())
            {
                text.remove_member(parent, key)?;
            }
        }
        let after = text.finish();
        let is_bare = files::without_bom(&after)
            .split_whitespace()
            .collect::<String>()
            == "{}";
        owned.is_created = self.is_created() && !is_bare;
        // A record comes with the repository, so its text may be anything.
        let blank = [self.saved, self.owned.blank.as_deref()]
            .into_iter()
            .flatten()
            .find(|text| !self.is_created() && files::without_bom(text).trim().is_empty())
            .map(str::to_owned);
        owned.blank = blank.clone().filter(|_| !is_bare);
        let text = match self.saved {
            _ if self.is_created() && is_bare => None,
            _ if is_bare && blank.is_some() => blank,
            Some(saved) if after == before => Some(saved.to_owned()),
            _ => Some(after),
        };
        Ok(Updated {
            text,
            owned,
            conflicts,
        })
    }
}

fn is_empty(value: &Value) -> bool {
    *value == json!({}) || *value == json!([])
}

fn path_of(container: &[String], key: &str) -> Vec<String> {
    [container, &[key.to_owned()]].concat()
}

/// The order of an object's keys does not count, since agents rewrite their own files.
fn hash_of(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hash(sorted.to_string().as_bytes())
}

fn as_owned(entry: &JsonEntry) -> OwnedEntry {
    OwnedEntry {
        container: entry.container.clone(),
        key: entry.key.clone(),
        hash: hash_of(&entry.value),
    }
}

/// The entry's position in its list, or 0 in an object. `None` unless it has exactly that value.
fn find(text: &JsonText, entry: &OwnedEntry) -> Result<Option<usize>> {
    let container = text.get(&entry.container)?.unwrap_or_default();
    let is_it = |value: &Value| hash_of(value) == entry.hash;
    Ok(match &entry.key {
        Some(key) => container.get(key).is_some_and(is_it).then_some(0),
        None => container
            .as_array()
            .and_then(|items| items.iter().position(is_it)),
    })
}

/// Where a list does not start with the entries that must come first, takes all of asp's out of
/// it, so that they go in again in their order.
fn take_out_misplaced(
    text: &mut JsonText,
    wanted: &[(OwnedEntry, &JsonEntry)],
    is_ours: impl Fn(&OwnedEntry) -> bool,
) -> Result<()> {
    let leading = wanted.iter().filter(|(_, entry)| entry.comes_first);
    let lists: BTreeSet<_> = leading.map(|(new, _)| &new.container).collect();
    for list in lists {
        let mut ours = Vec::new();
        let mut is_in_order = true;
        for (new, _) in wanted.iter().filter(|(new, _)| new.container == *list) {
            let position = find(text, new)?;
            if !ours.contains(&new) && (position.is_none() || is_ours(new)) {
                is_in_order &= position == Some(ours.len());
                ours.push(new);
            }
        }
        for entry in ours.into_iter().filter(|_| !is_in_order) {
            if let Some(position) = find(text, entry)? {
                text.remove_item(list, position)?;
            }
        }
    }
    Ok(())
}

fn make_container(text: &mut JsonText, entry: &JsonEntry, owned: &mut Shared) -> Result<()> {
    let path = &entry.container;
    for (depth, key) in path.iter().enumerate() {
        if text.get(&path[..=depth])?.is_none() {
            let is_list = entry.key.is_none() && depth + 1 == path.len();
            text.add(
                &path[..depth],
                Some(key),
                &if is_list { json!([]) } else { json!({}) },
            )?;
            owned.containers.insert(path[..=depth].to_vec());
        }
    }
    Ok(())
}
