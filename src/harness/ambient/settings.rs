//! A harness's settings from every scope, key by key, each with its class and fate.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::keys::{self, KeyRow, Sort};
use super::{Class, Fate, Origin, Site};
use crate::base::files;
use crate::base::json::{self, Lists};
use crate::base::syntax::JsonObject;
use crate::model::filter::wildcard;
use crate::model::options::Scope;

/// Where settings come from.
pub(crate) struct SettingsFile {
    pub path: PathBuf,
    pub scope: Scope,
    pub origin: Origin,
    /// If not, only its restrictions count.
    pub is_trusted: bool,
    /// The folder at which its relative paths start.
    pub base: PathBuf,
}

impl SettingsFile {
    pub fn of_user(path: PathBuf) -> Self {
        let base = path.parent().unwrap_or(&path).to_owned();
        Self {
            path,
            scope: Scope::User,
            origin: Origin::User,
            is_trusted: true,
            base,
        }
    }

    /// The scope that decides what becomes of its keys. A local file that came with the checkout
    /// counts as the project's.
    pub fn counts_as(&self) -> Scope {
        match self.origin {
            Origin::User => self.scope,
            Origin::Checkout => Scope::Project,
        }
    }
}

/// One key of one file.
pub(crate) struct Entry {
    pub file: Rc<SettingsFile>,
    pub path: Vec<String>,
    pub value: Value,
    pub class: Class,
    pub fate: Fate,
    /// Whether the adapter's table has the key. One that it lacks counts as a preference.
    pub is_known: bool,
    sort: Sort,
}

impl Entry {
    pub fn key(&self) -> String {
        self.path.join(".")
    }

    pub fn is(&self, path: &[&str]) -> bool {
        self.path == path
    }

    pub fn is_kept(&self) -> bool {
        self.fate == Fate::Kept
    }
}

pub(crate) struct Settings {
    table: &'static [KeyRow],
    /// In the order of their files, from the weakest to the strongest.
    pub entries: Vec<Entry>,
}

impl Settings {
    pub fn new(table: &'static [KeyRow]) -> Self {
        Self {
            table,
            entries: Vec::new(),
        }
    }

    /// Sorts the keys of one more file.
    pub fn add(&mut self, site: &Site, file: SettingsFile, object: JsonObject) {
        self.add_object(site, &Rc::new(file), &[], None, object);
    }

    /// Adds the file of a project's `folder`: whole if that is one of the run's own folders, and
    /// otherwise only its restrictions.
    pub fn add_from_folder(
        &mut self,
        site: &Site,
        folder: &Path,
        file: SettingsFile,
        object: JsonObject,
    ) {
        if site.folders.contains(&folder) {
            self.add(site, file, object);
        } else {
            self.add_restrictions(site, file, object);
        }
    }

    /// Takes only the restrictions of a file that lies outside the run's own folders.
    pub fn add_restrictions(&mut self, site: &Site, file: SettingsFile, object: JsonObject) {
        let mut all = Self::new(self.table);
        all.add(site, file, object);
        all.entries
            .retain(|entry| entry.class == Class::Restriction);
        self.entries.extend(all.entries);
    }

    fn add_object(
        &mut self,
        site: &Site,
        file: &Rc<SettingsFile>,
        parent: &[String],
        parent_row: Option<&'static KeyRow>,
        object: JsonObject,
    ) {
        for (key, value) in object {
            let path = [parent, &[key]].concat();
            let dotted = path.join(".");
            let row = keys::row_for(self.table, &dotted).or(parent_row);
            match value {
                Value::Object(inner) if keys::looks_inside(self.table, &dotted) => {
                    self.add_object(site, file, &path, row, inner)
                }
                value => self.add_value(site, file, &path, row, value),
            }
        }
    }

    fn add_value(
        &mut self,
        site: &Site,
        file: &Rc<SettingsFile>,
        path: &[String],
        row: Option<&KeyRow>,
        value: Value,
    ) {
        let sort = row.map_or(Sort::Is(Class::Preference), |row| row.sort);
        let survives_pure = row.is_some_and(|row| row.survives_pure);
        for (value, class) in sort.classes(value, file.counts_as()) {
            let mut fate = site.fate(file.counts_as(), class, survives_pure);
            if fate == Fate::Kept && class != Class::Restriction && !file.is_trusted {
                fate = Fate::Untrusted;
            }
            self.entries.push(Entry {
                file: file.clone(),
                path: path.to_vec(),
                value,
                class,
                fate,
                is_known: row.is_some(),
                sort,
            });
        }
    }

    pub fn kept(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_kept())
    }

    /// The restrictions that hold.
    pub fn restrictions(&self) -> impl Iterator<Item = &Entry> {
        self.kept()
            .filter(|entry| entry.class == Class::Restriction)
    }

    /// The first restriction that holds for a key.
    pub fn restriction(&self, path: &[&str]) -> Option<&Entry> {
        self.restrictions().find(|entry| entry.is(path))
    }

    /// Leaves out what the harness will read by itself from the files of `scope`. Restrictions
    /// stay, so that they hold whatever the harness makes of those files.
    pub fn leave_to_harness(&mut self, scope: Scope) {
        let mut remaining: Vec<Entry> = Vec::new();
        for entry in std::mem::take(&mut self.entries) {
            if entry.file.scope != scope || entry.class == Class::Restriction {
                remaining.push(entry);
            } else if !entry.value.is_array() {
                // A weaker scope's value must not win by being passed on a stronger way.
                remaining.retain(|weaker| {
                    weaker.path != entry.path || weaker.class == Class::Restriction
                });
            }
        }
        self.entries = remaining;
    }

    /// Makes the relative paths under `keys` absolute, since they will stand in another file.
    pub fn anchor_paths(&mut self, keys: &[&str]) {
        for entry in &mut self.entries {
            if keys.iter().any(|key| wildcard(key, &entry.key())) {
                anchor(&mut entry.value, &entry.file.base);
            }
        }
    }

    /// All that is kept but the restrictions, as one object. Lay the target's own settings over it,
    /// and then call [`Self::enforce`].
    pub fn merged(&self, lists: Lists) -> JsonObject {
        let mut merged = JsonObject::new();
        for entry in self.kept() {
            if entry.class != Class::Restriction {
                json::merge_at(&mut merged, &entry.path, entry.value.clone(), lists);
            }
        }
        merged
    }

    /// Lays the restrictions over `config`. What is narrower there already stays.
    pub fn enforce(&self, config: &mut JsonObject) {
        let mut allow_lists = HashSet::new();
        for entry in self.restrictions() {
            let Entry { path, sort, .. } = entry;
            let current_rank = json::get(config, path).and_then(|current| sort.rank(current));
            match sort {
                Sort::AllowList => {
                    if allow_lists.insert(path) {
                        json::set(config, path, entry.value.clone());
                    }
                }
                Sort::Narrowest(_)
                    if current_rank.is_some() && current_rank < sort.rank(&entry.value) => {}
                _ => json::merge_at(config, path, entry.value.clone(), Lists::Join),
            }
        }
    }
}

fn anchor(value: &mut Value, base: &Path) {
    match value {
        Value::Array(items) => {
            for item in items {
                anchor(item, base);
            }
        }
        Value::String(text) => {
            // A list may mark a path as included or excluded by a sign in front.
            let (sign, path) = text.split_at(usize::from(text.starts_with(['!', '+', '-'])));
            let has_scheme = path
                .split('/')
                .next()
                .is_some_and(|first| first.contains(':'));
            if !path.starts_with(['/', '~']) && !has_scheme {
                *text = format!("{sign}{}", files::normalized(&base.join(path)).display());
            }
        }
        _ => {}
    }
}
