//! `asp import`: a user's existing set-up as a project space.

mod gather;
mod instructions;
mod programs;

use std::path::PathBuf;

use serde::Serialize;

use super::add;
use super::edit::ManifestEdit;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files::{self, PendingWrite};
use crate::base::locks::Sharing;
use crate::harness::HarnessId;
use crate::model::id::{Id, space_path};
use crate::model::options::Scope;
use crate::model::project::{MANIFEST, Project};
use gather::Gathered;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Imported {
    pub dry_run: bool,
    pub space: PathBuf,
    pub target: String,
    pub files: Vec<PathBuf>,
    /// References to the installed plugins.
    pub plugins: Vec<String>,
    /// What the user must set, in place of the secrets that were left behind.
    pub variables: Vec<String>,
    pub skipped: Vec<String>,
}

pub(crate) fn import(
    ctx: &Context,
    from: HarnessId,
    name: &Id,
    scope: Scope,
    dry_run: bool,
) -> Result<Imported> {
    let root = Project::locate(ctx).unwrap_or_else(|| ctx.cwd.clone());
    let _guard = ctx.lock_path(&root, Sharing::Exclusive, "the project")?;
    let dir = root.join(space_path(name));
    if dir.symlink_metadata().is_ok() {
        return Err(Error::unsorted(format!("{} exists already", dir.display()))
            .hint("choose another --name, or move that space away"));
    }
    let mut setup = from.adapter().setup(ctx, scope, &root)?;
    for (name, _) in setup.servers.extract_if(.., |_, server| server.is_blank()) {
        setup.skipped.push(format!(
            "the MCP server `{name}`: it has neither `command` nor `url`"
        ));
    }
    let gathered = Gathered::from(ctx, &setup, name, &root)?;
    if gathered.is_empty && setup.plugins.is_empty() {
        return Err(Error::unsorted(format!(
            "there is nothing to import in {}",
            setup.dir.display()
        ))
        .hint("check --from and --scope"));
    }

    let text = if root.join(MANIFEST).exists() {
        Project::read(ctx, root.clone())?.text
    } else {
        Some("schema = 1\n".to_owned())
    };
    let mut manifest = Project::new(ctx, root.clone(), text.clone())?.manifest;
    let (mut edit, known, mut plugins) = (
        ManifestEdit::new(&text.unwrap_or_default())?,
        manifest.sources.len(),
        Vec::new(),
    );
    for (plugin, source) in &setup.plugins {
        plugins.push(format!(
            "space:{}/{}",
            add::declare(&mut manifest.sources, source.clone()),
            Id::derive(plugin)
        ));
    }
    manifest
        .sources
        .iter()
        .skip(known)
        .for_each(|(name, source)| edit.add_source(name, source));
    let target = name
        .distinct(|name| manifest.targets.contains_key(name.as_str()))
        .to_string();
    plugins
        .iter()
        .chain([&format!("space:project:{name}")])
        .try_for_each(|reference| edit.add(&target, reference))?;

    if !dry_run {
        let pending = PendingWrite::prepare(&root.join(MANIFEST), edit.finish())?;
        files::publish(&dir, |staging| gathered.write(staging))?;
        pending.commit()?;
    }
    Ok(Imported {
        dry_run,
        space: dir,
        target,
        files: gathered.files.into_keys().collect(),
        plugins,
        variables: gathered.variables.into_keys().collect(),
        skipped: [setup.skipped, gathered.skipped].concat(),
    })
}
