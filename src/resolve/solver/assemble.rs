//! Writes resolved targets down as a lock, in the original's order and with its hashes.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;

use super::Request;
use super::walk::{Edge, Graph};
use crate::base::syntax::JsonObject;
use crate::model::lock::{
    Integrity, Lock, LockWarning, LockedDependencies, LockedHarness, LockedRegistry, LockedSpace,
    LockedTarget, ResolvedFrom, Revision, SpaceKey,
};
use crate::model::reference::{Selector, SpaceRef};
use crate::model::text::FormatVersion;

type Spaces = IndexMap<SpaceKey, LockedSpace>;

pub(super) fn lock(request: &Request, graphs: &IndexMap<&str, Graph>) -> Lock {
    let mut names: Vec<&String> = request.manifest.targets.keys().collect();
    // JavaScript puts an object's integer keys first.
    names.sort_by_key(|name| {
        name.parse::<u32>()
            .ok()
            .filter(|number| number.to_string() == **name)
            .map_or(u64::MAX, u64::from)
    });

    let mut lock = Lock {
        registry: LockedRegistry::at(request.registry.clone()),
        ..Lock::default()
    };
    let mut selectors: HashMap<SpaceKey, Vec<&str>> = HashMap::new();
    let mut untouched = Vec::new();
    for name in names {
        if let Some(graph) = graphs.get(name.as_str()) {
            add_spaces(&mut lock.spaces, graph);
            for edge in &graph.edges {
                selectors
                    .entry(edge.pin.key())
                    .or_default()
                    .push(edge.reference.selector_text());
            }
            lock.targets.insert(
                name.clone(),
                target(&request.manifest.targets[name].compose, graph),
            );
        } else if let Some((previous, kept)) = request
            .previous
            .and_then(|lock| Some((lock, lock.targets.get(name)?)))
        {
            for (key, space) in previous.load_order(kept) {
                lock.spaces
                    .entry(key.clone())
                    .or_insert_with(|| space.clone());
            }
            untouched.extend(&kept.load_order);
            lock.targets.insert(name.clone(), kept.clone());
        }
    }
    if let Some(previous) = request.previous {
        keep_provenance(&mut lock.spaces, previous, request, &selectors, &untouched);
    }
    for (name, target) in &mut lock.targets {
        seal(target, &lock.spaces);
        if let Some(before) = request
            .previous
            .and_then(|lock| lock.targets.get(name))
            .filter(|before| before.env_hash == target.env_hash)
        {
            (target.harnesses, target.warnings) =
                (before.harnesses.clone(), before.warnings.clone());
        }
    }
    drop_unloaded_deps(&mut lock.spaces);

    if let Some(previous) = request
        .previous
        .filter(|previous| previous.spaces == lock.spaces && previous.targets == lock.targets)
    {
        return previous.clone();
    }
    let needs_v2 = lock
        .spaces
        .values()
        .any(|space| space.source.is_some() || space.commit == Revision::Builtin);
    lock.lockfile_version = FormatVersion(if needs_v2 { 2 } else { 1 });
    let newest = graphs
        .values()
        .flat_map(|graph| graph.nodes.values())
        .filter_map(|node| node.description.committed)
        .max();
    lock.generated_at = timestamp(newest.unwrap_or(0));
    if let Some(previous) = request.previous.filter(|_| !untouched.is_empty()) {
        lock.generated_at = lock.generated_at.max(previous.generated_at.clone());
    }
    lock
}

fn add_spaces(spaces: &mut Spaces, graph: &Graph) {
    let first_edges: HashMap<SpaceKey, &Edge> = graph
        .edges
        .iter()
        .rev()
        .map(|edge| (edge.pin.key(), edge))
        .collect();
    for (key, node) in &graph.nodes {
        let space = LockedSpace {
            id: node.pin.id.clone(),
            commit: node.pin.revision.clone(),
            path: node.pin.path.clone(),
            integrity: node.description.integrity.clone(),
            plugin: node.description.plugin.clone(),
            deps: LockedDependencies {
                spaces: node.deps.clone(),
            },
            resolved_from: first_edges.get(key).map(|edge| resolved_from(edge)),
            project_space: (node.pin.revision == Revision::Project).then_some(true),
            agent_space: None,
            source: node.pin.source.clone(),
        };
        spaces.insert(key.clone(), space);
    }
}

fn resolved_from(edge: &Edge) -> ResolvedFrom {
    let release = edge.pin.release.clone().filter(|_| {
        matches!(
            edge.reference.selector,
            Selector::Range(_) | Selector::DistTag(_)
        )
    });
    let (tag, semver) = release
        .map(|release| (release.tag, release.version))
        .unzip();
    ResolvedFrom {
        selector: Some(edge.reference.selector_text().to_owned()),
        tag,
        semver,
    }
}

/// A key's entry is shared by all targets, and must not flip with the target that ran last.
fn keep_provenance(
    spaces: &mut Spaces,
    previous: &Lock,
    request: &Request,
    selectors: &HashMap<SpaceKey, Vec<&str>>,
    untouched: &[&SpaceKey],
) {
    let untouched: std::collections::HashSet<_> = untouched.iter().copied().collect();
    for (key, space) in spaces {
        let Some(before) = previous.spaces.get(key) else {
            continue;
        };
        let is_pinned = space.commit.commit().is_some();
        let selector = before
            .resolved_from
            .as_ref()
            .and_then(|from| from.selector.as_deref());
        let is_still_used = selector.is_none_or(|selector| {
            selectors
                .get(key)
                .is_some_and(|used| used.contains(&selector))
        });
        if untouched.contains(key) || (is_still_used && !request.unpin.covers(key)) {
            space.resolved_from.clone_from(&before.resolved_from);
            if is_pinned && space.source == before.source {
                space.path.clone_from(&before.path);
            }
        }
        let names = |space: &LockedSpace| {
            space
                .deps
                .spaces
                .iter()
                .map(|dep| dep.name().to_owned())
                .collect::<Vec<_>>()
        };
        let is_loaded = |dep: &SpaceKey| untouched.contains(dep) || selectors.contains_key(dep);
        if names(space) == names(before)
            && before.deps.spaces.iter().all(is_loaded)
            && is_shared(previous, key)
        {
            space.deps = before.deps.clone();
        }
    }
}

fn is_shared(lock: &Lock, key: &SpaceKey) -> bool {
    lock.spaces[key].deps.spaces.is_empty()
        || lock
            .targets
            .values()
            .filter(|target| target.load_order.contains(key))
            .nth(1)
            .is_some()
}

/// An untouched entry may name a version that the resolved targets moved away from.
fn drop_unloaded_deps(spaces: &mut Spaces) {
    let keys: std::collections::HashSet<SpaceKey> = spaces.keys().cloned().collect();
    let by_name: HashMap<String, SpaceKey> = spaces
        .keys()
        .map(|key| (key.name().to_owned(), key.clone()))
        .collect();
    for dep in spaces
        .values_mut()
        .flat_map(|space| &mut space.deps.spaces)
        .filter(|dep| !keys.contains(dep))
    {
        if let Some(loaded) = by_name.get(dep.name()) {
            *dep = loaded.clone();
        }
    }
}

fn target(compose: &[SpaceRef], graph: &Graph) -> LockedTarget {
    LockedTarget {
        compose: compose.iter().map(SpaceRef::to_string).collect(),
        roots: graph.roots.clone(),
        load_order: graph.nodes.keys().cloned().collect(),
        env_hash: Integrity::of(""),
        harnesses: IndexMap::new(),
        warnings: Vec::new(),
    }
}

/// Fills in what follows from the load order: the hashes and W205.
fn seal(target: &mut LockedTarget, spaces: &Spaces) {
    let loaded: Vec<(&SpaceKey, &LockedSpace)> = target
        .load_order
        .iter()
        .filter_map(|key| spaces.get_key_value(key))
        .collect();
    let records: String = loaded
        .iter()
        .map(|(key, space)| format!("{key}\0{}\0{}\n", space.integrity, space.plugin.name))
        .collect();
    // The lock format hashes under this one key, whatever harness runs the target.
    let harness = "claude";
    let env_hash = Integrity::of(format!("env-harness-v1\0{harness}\0{records}"));
    target.harnesses = IndexMap::from([(
        harness.to_string(),
        LockedHarness {
            env_hash,
            warnings: Vec::new(),
        },
    )]);
    target.env_hash = Integrity::of(format!("env-v1\0{records}"));

    let mut by_plugin: IndexMap<&str, Vec<(&str, &str)>> = IndexMap::new();
    for (key, space) in loaded {
        by_plugin
            .entry(space.plugin.name.as_str())
            .or_default()
            .push((key.as_str(), space.id.as_str()));
    }
    let warning = |(name, owners): (&str, Vec<(&str, &str)>)| {
        let (keys, ids): (Vec<&str>, Vec<&str>) = owners.into_iter().unzip();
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
    };
    target.warnings = by_plugin
        .into_iter()
        .filter(|(_, owners)| owners.len() > 1)
        .map(warning)
        .collect();
}

fn timestamp(seconds: i64) -> String {
    const END_OF_YEAR_9999: i64 = 253_402_300_799;
    let time = SystemTime::UNIX_EPOCH
        + Duration::from_secs(seconds.clamp(0, END_OF_YEAR_9999).unsigned_abs());
    humantime::format_rfc3339_millis(time).to_string()
}
