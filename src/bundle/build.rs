//! Builds a bundle from spaces, and publishes it in the store.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::component_list::{self, ComponentList};
use super::draft::{Draft, Placement, Renderer};
use super::{Bundle, GRANTS, INDEX, working};
use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::os::fs::Readers;
use crate::base::{embedded, parallel};
use crate::model::harness_name::ChosenHarness;

use crate::model::package_set::LockedSet;
use crate::model::targets::Target;
use crate::space::compose::Composition;
use crate::space::notice::Notice;
use crate::space::server_packages::STAND_INS;
use crate::space::{Space, consent, grants, launchers};
use crate::store::tree::{Node, Tree};

/// The store's folders for the bundle of these spaces.
pub(crate) fn placement(
    ctx: &Context,
    spaces: &[Space],
    target: &Target,
    harness: &'static dyn Renderer,
) -> Placement {
    let mut digest = Digest::default();
    digest
        .add(embedded::BUILD)
        .add(harness.to_string())
        .add_path(ctx.home.root());
    // Only a build checks the policy, so a new policy must cause one.
    digest.add(target.policy.fingerprint());
    digest.add(format!("{:?}", target.synced));
    if target.policy.against_yolo().is_some() {
        digest.add(format!("{:?}", grants::for_target(target)));
    }
    if target.hides_cases {
        digest.add("no cases");
    }
    for pattern in &target.only {
        digest.add("only").add(pattern.to_string());
    }
    for pattern in target.except.iter().chain(&target.without) {
        digest.add("except").add(pattern.to_string());
    }
    for (plugin, values) in &target.options {
        digest
            .add("options")
            .add(plugin)
            .add(json!(values).to_string());
    }
    for (name, value) in &target.env {
        digest.add("env").add(name).add(value);
    }
    for name in target.credentials.secrets.keys() {
        digest.add("secret").add(name);
    }
    for space in spaces {
        digest
            .add(space.key.as_str())
            .add_path(&space.dir)
            .add([u8::from(space.is_addition), space.layer as u8]);
        // The list of grants says where each space comes from.
        digest.add(format!("{:?}", space.provenance));
        // Only a build warns of these files, so a change among them must cause one.
        for note in &space.left_out {
            digest.add(note);
        }
        for (package, version) in &space.server_pins {
            digest.add(format!("{package} {version}"));
        }
        if !space.server_packages.is_empty() {
            digest.add(json!(space.server_packages).to_string());
        }
    }
    Placement {
        root: ctx.home.area(Area::Bundles).join(digest.name()),
        parts: Some(ctx.home.area(Area::Parts)),
    }
}

/// Completes a draft's index. Returns its files, and what the harness cannot take.
pub(crate) fn finish(mut draft: Draft) -> Result<(Tree, Vec<Notice>)> {
    let readers = Readers::for_paths(
        draft
            .composition
            .members
            .iter()
            .map(|member| &member.space.dir),
    );
    draft.tree.limit_readers(readers);
    if draft.place.is_in_store() {
        for notice in &draft.notices {
            let list = if notice.loses_protection {
                &mut draft.index.lost_guards
            } else {
                &mut draft.index.warnings
            };
            list.push(notice.to_string());
        }
        for member in &draft.composition.members {
            let snapshot = member.space.dir.file_name().unwrap_or_default();
            draft.index.snapshots.push(snapshot.display().to_string());
        }
        let items = parallel::map(&draft.composition.members, consent::for_member)?.concat();
        if !items.is_empty() {
            draft.index.grants = items
                .iter()
                .map(|item| (item.layer, item.hash.clone()))
                .collect();
            draft.add_json(GRANTS, &items)?;
        }
        add_server_packages(&mut draft)?;
        let list = serde_json::to_vec(&ComponentList::new(draft.composition))?;
        draft.add_file(component_list::FILE, list)?;
        draft.index.parts = draft.tree.parts().iter().map(|part| part.hash()).collect();
    } else {
        // A copy consists of files alone.
        for folder in draft.tree.empty_folders() {
            draft.tree.put(folder.join(".keep"), Node::file(""))?;
        }
    }
    draft.index.files = draft
        .tree
        .names()
        .map(|name| name.display().to_string())
        .collect();
    let index = serde_json::to_vec(&draft.index)?;
    draft.tree.put(INDEX, Node::file(index))?;
    draft.tree.limit_readers(readers);
    Ok((draft.tree, draft.notices))
}

fn add_server_packages(draft: &mut Draft) -> Result<()> {
    let members = draft.composition.members.iter();
    let servers = members.flat_map(|member| &member.contents.servers);
    let sets: IndexMap<String, &LockedSet> = servers
        .filter_map(|named| named.packages.as_ref())
        .map(|locked| (locked.name(), locked))
        .collect();
    if !sets.is_empty() {
        draft.add_json(working::servers::LIST, &Vec::from_iter(sets.values()))?;
        draft.index.server_packages = sets.into_keys().collect();
        for name in launchers::REPLACEABLE {
            let script = format!("#!/bin/sh\nexec \"$ASP_BIN\" package -- {name} \"$@\"\n");
            draft
                .tree
                .put(Path::new(STAND_INS).join(name), Node::script(script))?;
        }
    }
    Ok(())
}

/// Renders spaces for a harness. It refuses what is broken, and warns of what is not delivered.
pub(crate) fn render(
    ctx: &Context,
    harness: &'static dyn Renderer,
    composition: &Composition,
    place: &Placement,
) -> Result<Tree> {
    let notices = composition.validate()?;
    let mut draft = Draft::render(harness, composition, place)?;
    draft.notices.splice(..0, notices);
    let (tree, notices) = finish(draft)?;
    for notice in notices {
        ctx.warn(notice);
    }
    Ok(tree)
}

/// Opens the bundle of these spaces, building what is missing. The caller holds the store's lock.
pub(crate) fn build(
    ctx: &Context,
    spaces: &[Space],
    target: &Target,
    harness: &'static dyn Renderer,
) -> Result<Bundle> {
    let place = placement(ctx, spaces, target, harness);
    if let Some(bundle) = Bundle::open(ctx, place.root.clone())? {
        return Ok(bundle);
    }
    let mut composition =
        Composition::new(spaces, target, harness as &dyn ChosenHarness)?.with_secrets();
    if target.synced.is_some() {
        // The policy is about the whole target, wherever its parts come from.
        composition.check_policy()?;
        composition = composition.without_synced_parts();
    }
    build_composed(ctx, &composition, &place, harness)
}

/// Builds a composition as it is, at a place in the store.
pub(crate) fn build_composed(
    ctx: &Context,
    composition: &Composition,
    place: &Placement,
    harness: &'static dyn Renderer,
) -> Result<Bundle> {
    let tree = render(ctx, harness, composition, place)?;

    let _activity = ctx.reporter.activity(&format!("Building for {harness}"));
    let parts = ctx.home.area(Area::Parts);
    parallel::map(&tree.parts(), |part| {
        part.store(&parts.join(part.hash()), &parts)
    })?;
    tree.store(&place.root, &parts)?;
    Bundle::open(ctx, place.root.clone())?.ok_or_else(|| {
        let message = format!("the bundle {} is damaged", place.root.display());
        Error::new(ErrorKind::Damaged, message).hint("run `asp verify --repair`")
    })
}
