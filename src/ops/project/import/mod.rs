//! `asp import`: a user's existing set-up as a space and a target.

mod consent;
mod gather;
mod instructions;
mod left_out;
mod merge;
mod originals;
mod places;
mod plugins;
mod programs;
mod reading;
pub(crate) mod refresh;
mod tokens;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::edit::ManifestEdit;
use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::told::Told;
use crate::base::{syntax, user_file};
use crate::harness::HarnessId;
use crate::model::id::{Id, space_path};
use crate::model::layer::Layer;
use crate::model::options::Scope;
use crate::model::project::Project;
use crate::model::reference::SpaceRef;
use crate::native::IMPORT_RECORD;
use crate::ops::pipeline::install::hide_from_git;
use consent::Trial;
use plugins::Plugins;
use reading::{Reading, Request};
pub(crate) use tokens::{Keeping, Tokens};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Imported {
    pub dry_run: bool,
    pub space: PathBuf,
    pub target: String,
    pub layer: Layer,
    pub files: Vec<PathBuf>,
    /// References to the installed plugins.
    pub plugins: Vec<String>,
    #[serde(flatten)]
    pub tokens: Tokens,
    /// What was not imported, each with the reason.
    pub skipped: Vec<String>,
}

pub(crate) struct ImportOptions<'a> {
    pub from: HarnessId,
    pub name: &'a Id,
    pub scope: Scope,
    /// `None` makes a user's own set-up a global target, and a project's the team's.
    pub layer: Option<Layer>,
    pub keeping: Keeping,
    pub dry_run: bool,
}

/// Where a layer keeps an imported space.
struct Home {
    name: Id,
    layer: Layer,
    dir: PathBuf,
    reference: SpaceRef,
}

impl Home {
    fn new(ctx: &Context, root: &Path, layer: Layer, name: &Id) -> Result<Self> {
        let owner = if layer.is_team() {
            root
        } else {
            ctx.home.root()
        };
        let dir = owner.join(space_path(name));
        Ok(Self {
            name: name.clone(),
            layer,
            reference: match layer {
                Layer::Local => SpaceRef::folder(&dir.to_string_lossy()).as_str().parse()?,
                Layer::Team | Layer::Global => format!("space:project:{name}").parse()?,
            },
            dir,
        })
    }

    /// What the user knows to have been left out of the space.
    fn told(&self, ctx: &Context) -> Told {
        Told::about(ctx, Digest::default().add("import").add_path(&self.dir))
    }

    fn exists_already(&self) -> Error {
        let (dir, name) = (self.dir.display(), &self.name);
        Error::new(ErrorKind::Conflict, format!("{dir} exists already"))
            .hint(format!(
                "if an import made it, `asp import --refresh --name {name}` brings in later changes and keeps your edits"
            ))
            .hint("otherwise choose another --name, or move that space away")
    }
}

fn project_root(ctx: &Context) -> PathBuf {
    Project::locate(ctx).unwrap_or_else(|| ctx.cwd.clone())
}

pub(crate) fn import(ctx: &Context, options: &ImportOptions) -> Result<Imported> {
    let _activity = ctx.reporter.activity("Importing");
    let ImportOptions {
        from,
        name,
        scope,
        dry_run,
        ..
    } = *options;
    let root = project_root(ctx);
    let layer = options.layer.unwrap_or(match scope {
        Scope::User => Layer::Global,
        _ => Layer::Team,
    });
    let project = Project::without_manifest(ctx, root.clone())?;
    let (project, project_lock) = project.relock_to_edit(ctx, layer)?;
    let home = Home::new(ctx, &root, layer, name)?;
    let trial = Trial {
        ctx,
        project: &project,
        layer,
    };
    let request = Request {
        from,
        scope,
        project: &root,
        name,
        earlier: None,
    };
    let mut reading = Reading::new(&trial, &request)?;
    let plugins = reading.plugins.references();
    if reading.space.is_empty && plugins.is_empty() {
        let message = format!("there is nothing to import in {}", reading.folder);
        for skipped in &reading.skipped {
            ctx.warn(format!("not imported: {skipped}"));
        }
        return Err(Error::new(ErrorKind::NotFound, message).hint("check --from and --scope"));
    }
    let files = reading.space.files.keys().cloned().collect();
    reading
        .space
        .add(IMPORT_RECORD, syntax::pretty(&reading.record)?, &[]);

    // An import that was killed may have left the space, and maybe its target too.
    let is_there = home.dir.symlink_metadata().is_ok();
    if is_there && !reading.space.is_at(&home.dir)? {
        return Err(home.exists_already());
    }
    let (mut target, manifest) = add_target(&project, &home, &reading.plugins, from)?;
    if is_there && project.composes(layer, &home.reference) {
        let references = plugins.iter().chain([&home.reference]);
        let mut targets = project.manifest_of(layer).targets.iter();
        let (name, _) = targets
            .find(|(_, target)| references.clone().all(|each| target.compose.contains(each)))
            .ok_or_else(|| home.exists_already())?;
        target.clone_from(name);
    } else if !dry_run {
        // The manifest goes into place last, so that it never names a space that is not there.
        let view = project.view(layer);
        let pending_manifest = view.rewrite_manifest(&manifest)?;
        hide_from_git(ctx, &view)?;
        if !is_there {
            user_file::create_folder(&home.dir, |staging| reading.space.write(staging))?;
        }
        pending_manifest.commit()?;
    }
    if !dry_run {
        reading.accept(&trial, name);
        home.told(ctx).replace(ctx, &reading.skipped);
    }
    drop(project_lock);
    Ok(Imported {
        tokens: tokens::offer(&trial, &reading, name, options.keeping)?,
        dry_run,
        space: home.dir,
        target,
        layer,
        files,
        plugins: plugins.iter().map(ToString::to_string).collect(),
        skipped: reading.skipped,
    })
}

/// The name of a new target that composes the set-up's plugins and then its space, and the
/// manifest with that target in it.
fn add_target(
    project: &Project,
    home: &Home,
    plugins: &Plugins,
    from: HarnessId,
) -> Result<(String, String)> {
    let mut edit = ManifestEdit::for_layer(project, home.layer)?;
    let references = plugins.references();
    for (name, source) in references.iter().filter_map(|it| plugins.source_of(it)) {
        edit.add_source(name, source);
    }
    let is_taken = |name: &Id| project.manifest.targets.contains_key(name.as_str());
    let name = home.name.distinct(is_taken).to_string();
    edit.inherit_project(&name)?;
    if from.base() != HarnessId::default() {
        edit.set_harness(&name, from.base().as_str())?;
    }
    for reference in references.iter().chain([&home.reference]) {
        edit.add(&name, reference.as_str())?;
    }
    Ok((name, edit.finish()))
}
