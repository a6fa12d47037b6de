//! Writes resolved targets down as a lock, in the original's order and with its hashes.
//!
//! A lock has one entry for each state of a space, and all targets share it. Targets can disagree
//! about parts of that entry: they may reach it by different selectors, and give it different
//! versions of a dependency. The lock must not flip with the target that was installed last, so
//! those parts are carried over from the previous lock for as long as they are true of some target.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;

use super::walk::{Edge, Graph};
use super::{ResolveRequest, Unpin};
use crate::base::syntax::JsonObject;
use crate::model::lock::{
    Integrity, Lock, LockWarning, LockedDependencies, LockedHarness, LockedRegistry, LockedSpace,
    LockedTarget, ResolvedFrom, Revision, SpaceKey,
};
use crate::model::package::ServerPins;
use crate::model::reference::{Selector, SpaceRef};
use crate::model::targets::Manifest;

/// The lock format has a hash under this one key, whichever harness runs the target.
const HARNESS_KEY: &str = "claude";

type LockedSpaces = IndexMap<SpaceKey, LockedSpace>;

/// How the targets of the new lock use its entries.
#[derive(Default)]
struct EntryUse<'a> {
    /// The selectors by which the targets that were resolved reach each entry.
    selectors: HashMap<SpaceKey, Vec<&'a str>>,
    /// The entries of the targets that were not resolved, and are copied as they were.
    copied: HashSet<&'a SpaceKey>,
}

/// `graphs` has the targets that were resolved. The others are copied from the previous lock.
pub(super) fn lock(request: &ResolveRequest, graphs: &IndexMap<&str, Graph>) -> Lock {
    let mut lock = Lock {
        registry: LockedRegistry::at(request.registry.clone()),
        ..Lock::default()
    };
    let mut entry_use = EntryUse::default();
    for name in target_order(request.manifest) {
        if let Some(graph) = graphs.get(name.as_str()) {
            add_spaces(&mut lock.spaces, graph);
            for edge in &graph.edges {
                let selectors = entry_use.selectors.entry(edge.pin.key()).or_default();
                selectors.push(edge.reference.selector_text());
            }
            let compose = &request.manifest.targets[name].compose;
            lock.targets
                .insert(name.clone(), unhashed_target(compose, graph));
        } else if let Some(previous) = request.previous
            && let Some(target) = previous.targets.get(name)
        {
            for (key, space) in previous.load_order(target) {
                if !lock.spaces.contains_key(key) {
                    lock.spaces.insert(key.clone(), space.clone());
                }
            }
            entry_use.copied.extend(&target.load_order);
            lock.targets.insert(name.clone(), target.clone());
        }
    }

    if let Some(previous) = request.previous {
        let by_name: HashMap<&str, &LockedSpace> = previous
            .spaces
            .iter()
            .map(|(key, space)| (key.name(), space))
            .collect();
        for (key, space) in &mut lock.spaces {
            // A server's package keeps its pin when its space gets another version.
            if let Some(before) = previous
                .spaces
                .get(key)
                .or(by_name.get(key.name()).copied())
            {
                space.servers.clone_from(&before.servers);
                space.server_packages.clone_from(&before.server_packages);
            }
            if let Some(before) = previous.spaces.get(key) {
                entry_use.keep_resolved_from(key, space, before, request.unpin);
                entry_use.keep_deps(key, space, before, previous);
            }
        }
    }
    for (name, target) in &mut lock.targets {
        set_hashes_and_warnings(target, &lock.spaces);
        // Another implementation may have recorded more. That stays until the content changes.
        if let Some(previous) = request.previous
            && let Some(before) = previous.targets.get(name)
            && before.env_hash == target.env_hash
        {
            target.harnesses = before.harnesses.clone();
            target.warnings = before.warnings.clone();
        }
    }
    repoint_dangling_deps(&mut lock.spaces);

    // If no pin has changed, neither does the lock's date, version or order.
    if let Some(previous) = request.previous
        && !request.is_merged
        && previous.spaces == lock.spaces
        && previous.targets == lock.targets
    {
        return previous.clone();
    }
    lock.set_lowest_version();
    lock.generated_at = newest_commit_date(graphs);
    // The commits of copied targets were not read. The previous lock's date stands for them.
    if let Some(previous) = request.previous
        && !entry_use.copied.is_empty()
    {
        lock.generated_at = lock.generated_at.max(previous.generated_at.clone());
    }
    lock
}

/// The manifest's order, except that names which are integers come first, as in a JavaScript
/// object.
fn target_order(manifest: &Manifest) -> Vec<&String> {
    let mut names: Vec<&String> = manifest.targets.keys().collect();
    names.sort_by_key(|name| match name.parse::<u32>() {
        Ok(number) if number.to_string() == **name => u64::from(number),
        _ => u64::MAX,
    });
    names
}

fn add_spaces(spaces: &mut LockedSpaces, graph: &Graph) {
    let mut first_edges: HashMap<SpaceKey, &Edge> = HashMap::new();
    for edge in &graph.edges {
        first_edges.entry(edge.pin.key()).or_insert(edge);
    }
    for (key, node) in &graph.nodes {
        let space = LockedSpace {
            id: node.pin.id.clone(),
            commit: node.pin.revision.clone(),
            path: node.pin.path(),
            integrity: node.summary.integrity.clone(),
            plugin: node.summary.plugin.clone(),
            deps: LockedDependencies {
                spaces: node.deps.clone(),
            },
            resolved_from: first_edges.get(key).map(|edge| resolved_from(edge)),
            project_space: (node.pin.revision == Revision::Project).then_some(true),
            agent_space: None,
            source: node.pin.source().cloned(),
            servers: ServerPins::new(),
            server_packages: Default::default(),
            external: node.summary.external.clone(),
        };
        spaces.insert(key.clone(), space);
    }
}

fn resolved_from(edge: &Edge) -> ResolvedFrom {
    let release = match edge.reference.selector {
        Selector::Range(_) | Selector::DistTag(_) => edge.pin.release.as_ref(),
        Selector::Dev | Selector::Head | Selector::Commit(_) => None,
    };
    ResolvedFrom {
        selector: Some(edge.reference.selector_text().to_owned()),
        tag: release.map(|release| release.tag.clone()),
        semver: release.map(|release| release.version.clone()),
    }
}

impl EntryUse<'_> {
    fn is_loaded(&self, key: &SpaceKey) -> bool {
        self.copied.contains(key) || self.selectors.contains_key(key)
    }

    /// Keeps an entry's old selector and path while some target may still reach it that way.
    fn keep_resolved_from(
        &self,
        key: &SpaceKey,
        space: &mut LockedSpace,
        before: &LockedSpace,
        unpin: &Unpin,
    ) {
        let is_selector_in_use = match before.selector() {
            Some(selector) => self
                .selectors
                .get(key)
                .is_some_and(|used| used.contains(&selector)),
            None => true,
        };
        if self.copied.contains(key) || (is_selector_in_use && !unpin.covers(key)) {
            space.resolved_from.clone_from(&before.resolved_from);
            if space.commit.is_commit() && space.source == before.source {
                space.path.clone_from(&before.path);
            }
        }
    }

    /// Keeps the old `deps` of an entry that several targets load, if they name the same spaces and
    /// those versions are still in the lock. Each target's own versions are in its load order.
    fn keep_deps(
        &self,
        key: &SpaceKey,
        space: &mut LockedSpace,
        before: &LockedSpace,
        previous: &Lock,
    ) {
        let old_deps = &before.deps.spaces;
        if space.deps.spaces == *old_deps {
            return;
        }
        let new_names = space.deps.spaces.iter().map(SpaceKey::name);
        let has_same_names = new_names.eq(old_deps.iter().map(SpaceKey::name));
        if has_same_names
            && old_deps.iter().all(|dep| self.is_loaded(dep))
            && is_loaded_by_several_targets(previous, key)
        {
            space.deps = before.deps.clone();
        }
    }
}

fn is_loaded_by_several_targets(lock: &Lock, key: &SpaceKey) -> bool {
    let targets = lock.targets.values();
    targets
        .filter(|target| target.load_order.contains(key))
        .count()
        > 1
}

/// A copied entry may depend on a version that has left the lock, because the resolved targets have
/// moved on. It is pointed at the version that the lock has now.
fn repoint_dangling_deps(spaces: &mut LockedSpaces) {
    let keys: HashSet<SpaceKey> = spaces.keys().cloned().collect();
    let mut by_name: HashMap<String, SpaceKey> = HashMap::new();
    for key in spaces.keys() {
        by_name.insert(key.name().to_owned(), key.clone());
    }
    for space in spaces.values_mut() {
        for dep in &mut space.deps.spaces {
            if !keys.contains(dep)
                && let Some(loaded) = by_name.get(dep.name())
            {
                *dep = loaded.clone();
            }
        }
    }
}

/// A target's entry, for [`set_hashes_and_warnings`] to complete.
fn unhashed_target(compose: &[SpaceRef], graph: &Graph) -> LockedTarget {
    LockedTarget {
        compose: compose.iter().map(SpaceRef::to_string).collect(),
        roots: graph.roots.clone(),
        load_order: graph.nodes.keys().cloned().collect(),
        env_hash: Integrity::hash(""),
        harnesses: IndexMap::new(),
        warnings: Vec::new(),
    }
}

/// Fills in what follows from a target's load order.
fn set_hashes_and_warnings(target: &mut LockedTarget, spaces: &LockedSpaces) {
    let mut records = String::new();
    let mut by_plugin_name: IndexMap<&str, Vec<(&SpaceKey, &LockedSpace)>> = IndexMap::new();
    for key in &target.load_order {
        let Some((key, space)) = spaces.get_key_value(key) else {
            continue;
        };
        let plugin_name = space.plugin.name.as_str();
        records += &format!("{key}\0{}\0{plugin_name}\n", space.integrity);
        by_plugin_name
            .entry(plugin_name)
            .or_default()
            .push((key, space));
    }

    target.env_hash = Integrity::hash(format!("env-v1\0{records}"));
    let harness = LockedHarness {
        env_hash: Integrity::hash(format!("env-harness-v1\0{HARNESS_KEY}\0{records}")),
        warnings: Vec::new(),
    };
    target.harnesses = IndexMap::from([(HARNESS_KEY.to_owned(), harness)]);

    target.warnings.clear();
    for (plugin_name, owners) in by_plugin_name {
        if owners.len() > 1 {
            target.warnings.push(plugin_clash(plugin_name, &owners));
        }
    }
}

fn plugin_clash(name: &str, owners: &[(&SpaceKey, &LockedSpace)]) -> LockWarning {
    let keys: Vec<&str> = owners.iter().map(|(key, _)| key.as_str()).collect();
    let ids: Vec<&str> = owners.iter().map(|(_, space)| space.id.as_str()).collect();
    LockWarning {
        code: "W205".to_owned(),
        message: format!(
            "Plugin name '{name}' is produced by multiple spaces: {}",
            ids.join(", ")
        ),
        details: Some(JsonObject::from_iter([
            ("pluginName".to_owned(), name.into()),
            ("spaces".to_owned(), keys.into()),
        ])),
    }
}

/// The lock is dated by its content, so that everybody who resolves the same pins writes the same
/// file.
fn newest_commit_date(graphs: &IndexMap<&str, Graph>) -> String {
    const END_OF_YEAR_9999: i64 = 253_402_300_799;
    let nodes = graphs.values().flat_map(|graph| graph.nodes.values());
    let newest = nodes.filter_map(|node| node.summary.committed).max();
    let seconds = newest.unwrap_or(0).clamp(0, END_OF_YEAR_9999);
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.unsigned_abs());
    humantime::format_rfc3339_millis(time).to_string()
}
