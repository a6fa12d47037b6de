//! `asp import`: a user's existing set-up as a project space.

mod gather;
mod instructions;
mod programs;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::add;
use super::edit::ManifestEdit;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, PendingWrite};
use crate::base::locks::Sharing;
use crate::harness::HarnessId;
use crate::harness::importable::Setup;
use crate::model::id::{Id, space_path};
use crate::model::options::Scope;
use crate::model::project::{MANIFEST, Project};
use gather::ImportedSpace;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Imported {
    pub dry_run: bool,
    pub space: PathBuf,
    pub target: String,
    pub files: Vec<PathBuf>,
    /// References to the installed plugins.
    pub plugins: Vec<String>,
    /// The variables that the user must set, in place of the secrets that were left behind.
    pub variables: Vec<String>,
    /// What was not imported, each with the reason.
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
    let _project_lock = ctx.lock_path(&root, Sharing::Exclusive, "the project")?;
    let dir = root.join(space_path(name));
    if dir.symlink_metadata().is_ok() {
        let message = format!("{} exists already", dir.display());
        return Err(Error::new(ErrorKind::Conflict, message)
            .hint("choose another --name, or move that space away"));
    }
    let mut setup = from.adapter().setup(ctx, scope, &root)?;
    for (name, _) in setup.servers.extract_if(.., |_, server| server.is_blank()) {
        setup.skipped.push(format!(
            "the MCP server `{name}`: it has neither `command` nor `url`"
        ));
    }
    let space = ImportedSpace::gather(ctx, &setup, name, &root)?;
    if space.is_empty && setup.plugins.is_empty() {
        let message = format!("there is nothing to import in {}", setup.dir.display());
        return Err(Error::new(ErrorKind::NotFound, message).hint("check --from and --scope"));
    }

    let new_target = add_target(ctx, &root, name, &setup)?;
    if !dry_run {
        // The manifest goes into place last, so that it never names a space that is not there.
        let pending_manifest =
            PendingWrite::prepare(&root.join(MANIFEST), new_target.manifest_text)?;
        files::publish(&dir, |staging| space.write(staging))?;
        pending_manifest.commit()?;
    }
    Ok(Imported {
        dry_run,
        space: dir,
        target: new_target.name,
        files: space.files.into_keys().collect(),
        plugins: new_target.plugins,
        variables: space.variables.into_keys().collect(),
        skipped: [setup.skipped, space.skipped].concat(),
    })
}

struct NewTarget {
    name: String,
    /// The references to the set-up's plugins.
    plugins: Vec<String>,
    /// The project's manifest with the target in it.
    manifest_text: String,
}

/// Adds a target that composes the set-up's plugins and then the space `id`. Nothing is written.
fn add_target(ctx: &Context, root: &Path, id: &Id, setup: &Setup) -> Result<NewTarget> {
    let project = if root.join(MANIFEST).exists() {
        Project::read(ctx, root.to_owned())?
    } else {
        Project::parse(ctx, root.to_owned(), "schema = 1\n".to_owned())?
    };
    let mut edit = ManifestEdit::new(project.manifest_text())?;

    let mut sources = project.manifest.sources.clone();
    let mut plugins = Vec::new();
    for (plugin, source) in &setup.plugins {
        let source_name = add::declare(&mut sources, source.clone());
        plugins.push(format!("space:{source_name}/{}", Id::derive(plugin)));
    }
    for (name, source) in &sources {
        if !project.manifest.sources.contains_key(name) {
            edit.add_source(name, source);
        }
    }

    let is_taken = |name: &Id| project.manifest.targets.contains_key(name.as_str());
    let name = id.distinct(is_taken).to_string();
    for plugin in &plugins {
        edit.add(&name, plugin)?;
    }
    edit.add(&name, &format!("space:project:{id}"))?;
    Ok(NewTarget {
        name,
        plugins,
        manifest_text: edit.finish(),
    })
}
