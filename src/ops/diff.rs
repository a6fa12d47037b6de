//! What an upgrade would change: `asp diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::install;
use super::layers::Layers;
use super::resolution::{Resolution, Resolver};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::os::fs::Stamp;
use crate::model::filter::Kind;
use crate::model::layer::Layer;
use crate::model::lock::{Lock, LockedSpace};
use crate::model::project::Project;
use crate::resolve::catalog::FetchPolicy;
use crate::resolve::solver::Unpin;
use crate::space::Space;
use crate::space::compose::Member;
use crate::space::grants::{self, Grant};
use crate::store::git::{FileMode, ObjectId};
use crate::store::snapshot::Inventory;
use crate::store::volume::Content;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip)]
    before: Option<LockedSpace>,
    #[serde(skip)]
    after: Option<LockedSpace>,
}

#[derive(Debug, Serialize)]
pub(crate) struct DiffItem {
    pub r#type: Difference,
    pub kind: &'static str,
    pub text: String,
}

impl Difference {
    fn between(existed: bool, exists: bool) -> Self {
        match (existed, exists) {
            (false, _) => Self::Added,
            (true, false) => Self::Removed,
            (true, true) => Self::Updated,
        }
    }
}

impl DiffItem {
    fn of_grant(difference: Difference, grant: &Grant) -> Self {
        Self {
            r#type: difference,
            kind: grant.kind(),
            text: grant.to_string(),
        }
    }
}

impl SpaceDiff {
    fn new(name: &str, before: Option<&LockedSpace>, after: Option<&LockedSpace>) -> Self {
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
            patch: None,
            before: before.cloned(),
            after: after.cloned(),
        }
    }

    /// Whether the space's own files differ, and not just the pins of its servers.
    pub fn has_other_files(&self) -> bool {
        let hash =
            |space: &Option<LockedSpace>| space.as_ref().map(|space| space.integrity.clone());
        hash(&self.before) != hash(&self.after)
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
    items
}

/// A target's spaces in load order, each with its name. There are none without a lock.
pub(super) fn loaded_spaces<'a>(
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
            "{name} {} {} {:?}",
            space.commit, space.integrity, space.servers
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
pub(super) fn distinct_labels(a: &LockedSpace, b: &LockedSpace) -> (String, String) {
    if a.label() == b.label() && a.commit != b.commit {
        return (a.commit.short().to_owned(), b.commit.short().to_owned());
    }
    (a.label(), b.label())
}

/// The targets and layers that a command looks at. Nothing set means all of them.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub target: Option<&'a str>,
    pub layer: Option<Layer>,
}

/// Resolves as `asp upgrade` would, in memory.
pub(super) fn resolve_upgrade<'a>(ctx: &'a Context, extent: Extent) -> Result<Layers<'a>> {
    let project = Project::or_global(ctx)?;
    let mut shares = project.shares_of_all(&project.named_or_all(extent.target)?)?;
    if extent.target.is_none() {
        shares.extend(install::remaining_shares(&project, extent.layer, true)?);
    }
    shares.retain(|share| extent.layer.is_none_or(|layer| layer == share.layer));
    Layers::resolve(ctx, &project, &shares, |view, targets| {
        Resolver::new(ctx, view, FetchPolicy::Newest)?.resolve(view, targets, &Unpin::Everything)
    })
}

pub(crate) fn diff(ctx: &Context, extent: Extent, with_patch: bool) -> Result<Vec<TargetDiff>> {
    let mut all = Vec::new();
    for layer in resolve_upgrade(ctx, extent)?.resolved {
        for mut diff in versions(layer.view.layer, &layer.resolution, &layer.targets) {
            for change in &mut diff.changes {
                add_details(&layer.resolution, change, with_patch)?;
            }
            all.push(diff);
        }
    }
    Ok(all)
}

/// Compares the files of a space's two states. A state that is missing counts as empty.
fn add_details(resolution: &Resolution, change: &mut SpaceDiff, with_patch: bool) -> Result<()> {
    let mut old = SpaceState::default();
    if let Some(locked) = &change.before
        && let Some(mut space) = resolution.catalog.as_locked(locked)?
    {
        space.server_pins.clone_from(&locked.servers);
        old = SpaceState::read(&space)?;
    }
    let mut new = SpaceState::default();
    if let Some(locked) = &change.after
        && let Some(stored) = resolution.store(&[locked.key()])?.pop()
    {
        new = SpaceState::read(&stored.space)?;
    }

    let mut changed_files = BTreeSet::new();
    for path in old.files.keys().chain(new.files.keys()) {
        if old.files.get(path) != new.files.get(path) {
            changed_files.insert(path.as_path());
        }
    }
    change.components = changed_components(&old, &new, &changed_files);
    change.grants = changed_grants(&old, &new, &changed_files);
    if with_patch {
        let mut patch = String::new();
        for path in changed_files {
            let name = format!("{}/{}", change.space_id, path.display());
            patch += &file_patch(&name, old.text(path)?, new.text(path)?);
        }
        change.patch = Some(patch);
    }
    Ok(())
}

/// One side of a comparison.
#[derive(Default)]
struct SpaceState {
    dir: PathBuf,
    files: BTreeMap<PathBuf, (FileMode, ObjectId)>,
    /// The kind and the name of each component, with the file or folder that it consists of.
    components: IndexMap<(Kind, String), PathBuf>,
    grants: Vec<Grant>,
}

impl SpaceState {
    fn read(space: &Space) -> Result<Self> {
        let member = Member::read(space)?;
        let contents = &member.contents;
        let mut components = IndexMap::new();
        for skill in &contents.skills {
            components.insert((Kind::Skill, skill.name.clone()), skill.folder().to_owned());
        }
        for (kind, list) in [
            (Kind::Command, &contents.commands),
            (Kind::Agent, &contents.agents),
            (Kind::Extension, &contents.extensions),
        ] {
            for component in list {
                components.insert((kind, component.name.clone()), component.file.clone());
            }
        }
        for name in contents.instructions.iter() {
            components.insert((Kind::Instructions, name.clone()), name.into());
        }
        let mut files = BTreeMap::new();
        for hashed in Inventory::of_stored(&space.dir)?.files {
            files.insert(hashed.file.path, (hashed.file.mode, hashed.id));
        }
        Ok(Self {
            dir: space.dir.clone(),
            files,
            components,
            grants: grants::of(&member)?,
        })
    }

    /// Whether there is a grant that is displayed just as `grant` is.
    fn has_same_summary(&self, grant: &Grant) -> bool {
        let summary = grant.to_string();
        self.grants
            .iter()
            .any(|known| known.kind() == grant.kind() && known.to_string() == summary)
    }

    /// A file's text, which is empty if the file is missing. `None` if it is binary.
    fn text(&self, path: &Path) -> Result<Option<String>> {
        let Some((mode, _)) = self.files.get(path) else {
            return Ok(Some(String::new()));
        };
        let content = Content::Disk(self.dir.join(path), Stamp::default());
        match String::from_utf8(content.read(*mode, None)?) {
            Ok(text) if !text.contains('\0') => Ok(Some(text)),
            _ => Ok(None),
        }
    }
}

fn changed_components(
    old: &SpaceState,
    new: &SpaceState,
    changed_files: &BTreeSet<&Path>,
) -> Vec<DiffItem> {
    let all: IndexSet<_> = new.components.keys().chain(old.components.keys()).collect();
    let mut items = Vec::new();
    for key @ (kind, name) in all {
        let before = old.components.get(key);
        let after = new.components.get(key);
        let is_edited =
            after.is_some_and(|place| changed_files.iter().any(|file| file.starts_with(place)));
        if before != after || is_edited {
            items.push(DiffItem {
                r#type: Difference::between(before.is_some(), after.is_some()),
                kind: kind.as_str(),
                text: name.clone(),
            });
        }
    }
    items
}

/// A grant counts as updated if it is displayed as before, but its definition differs, as after a
/// change of a hook's timeout. It also does if a script that it runs has changed.
fn changed_grants(
    old: &SpaceState,
    new: &SpaceState,
    changed_files: &BTreeSet<&Path>,
) -> Vec<DiffItem> {
    let mut items = Vec::new();
    for grant in &old.grants {
        if !new.has_same_summary(grant) {
            items.push(DiffItem::of_grant(Difference::Removed, grant));
        }
    }
    for grant in &new.grants {
        let summary = grant.to_string();
        let is_its_script = |file: &&Path| {
            new.files.contains_key(*file) && summary.contains(&format!("/{}", file.display()))
        };
        let runs_changed_script = grant.runs_a_command() && changed_files.iter().any(is_its_script);
        if runs_changed_script || !old.grants.contains(grant) {
            let difference = Difference::between(old.has_same_summary(grant), true);
            items.push(DiffItem::of_grant(difference, grant));
        }
    }
    items
}

/// The unified diff of one changed file. A text of `None` stands for binary content.
fn file_patch(name: &str, old: Option<String>, new: Option<String>) -> String {
    match (old, new) {
        (Some(old), Some(new)) if old == new => format!("The mode of {name} changed\n"),
        (Some(old), Some(new)) => {
            let diff = similar::TextDiff::configure()
                .timeout(Duration::from_secs(2))
                .diff_lines(&old, &new);
            diff.unified_diff()
                .header(&format!("a/{name}"), &format!("b/{name}"))
                .to_string()
        }
        _ => format!("Binary file {name} differs\n"),
    }
}
