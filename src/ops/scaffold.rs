//! `asp init` and `asp spaces init`.

use std::path::{Path, PathBuf};

use semver::Version;
use serde::Serialize;
use serde_json::json;

use super::repo;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, PendingWrite};
use crate::harness::ambient::report;
use crate::model::id::{Id, space_path};
use crate::model::project::{MANIFEST, Project};
use crate::model::text::Short;

/// The path and the template of each file of a new space.
const SPACE_TEMPLATES: [(&str, &str); 4] = [
    ("space.toml", include_str!("templates/space.toml.hbs")),
    ("AGENT.md", include_str!("templates/AGENT.md.hbs")),
    (
        "commands/example.md",
        include_str!("templates/command.md.hbs"),
    ),
    (
        "skills/{{id}}-guide/SKILL.md",
        include_str!("templates/SKILL.md.hbs"),
    ),
];

fn render(template: &str, values: &serde_json::Value) -> Result<String> {
    let mut engine = handlebars::Handlebars::new();
    engine.set_strict_mode(true);
    engine.register_escape_fn(handlebars::no_escape);
    engine.render_template(template, values).map_err(|error| {
        Error::new(
            ErrorKind::Internal,
            format!("a built-in template is broken: {error}"),
        )
        .with_source(error)
    })
}

fn exists_already(path: &Path) -> Error {
    Error::new(
        ErrorKind::Conflict,
        format!("{} exists already", path.display()),
    )
}

/// Where `asp spaces init` creates a space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpaceDestination {
    Project,
    Registry,
}

/// `asp spaces init`. Returns the new space's folder.
pub(crate) fn init_space(
    ctx: &Context,
    destination: SpaceDestination,
    id: &Id,
    description: Option<&str>,
    version: &Version,
) -> Result<PathBuf> {
    let root = match destination {
        SpaceDestination::Project => Project::require(ctx)?.root,
        SpaceDestination::Registry => repo::local(ctx).working_tree()?.to_owned(),
    };
    space(&root, id, description, version)
}

/// Creates `spaces/ID` under `root`, which is a project or a registry's working tree.
pub(crate) fn space(
    root: &Path,
    id: &Id,
    description: Option<&str>,
    version: &Version,
) -> Result<PathBuf> {
    let dir = root.join(space_path(id));
    if dir.symlink_metadata().is_ok() {
        return Err(exists_already(&dir).hint("choose another id, or edit that space"));
    }
    let description = match description {
        Some(text) => text.to_owned(),
        None => format!("The {id} space"),
    };
    let description = Short::<500>::try_from(description)?;
    let values = json!({
        "id": id,
        "version": version,
        "description": toml_edit::Value::from(description.as_str()).to_string(),
    });
    files::publish(&dir, |staging| {
        fs_err::create_dir(staging.join("agents"))?;
        for (path, template) in SPACE_TEMPLATES {
            let file = staging.join(render(path, &values)?);
            files::replace(&file, render(template, &values)?)?;
        }
        Ok(())
    })?;
    Ok(dir)
}

/// What `asp init` created.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Initialized {
    /// The project's folder.
    pub root: PathBuf,
    pub manifest: PathBuf,
    pub target: String,
    /// The folder of the project's first space.
    pub space: PathBuf,
    /// The harnesses' own configuration in the project. If there is any, the manifest inherits it.
    pub ambient: Vec<&'static str>,
}

/// The text of a new manifest, whose one target composes the project's `space`, or nothing.
pub(super) fn manifest(
    ctx: &Context,
    root: &Path,
    target: &str,
    space: Option<&Id>,
) -> Result<String> {
    let values = json!({
        "target": toml_edit::Key::new(target).to_string(),
        "id": space,
        "inherits": !report::project_files(ctx, root).is_empty(),
    });
    render(include_str!("templates/asp-targets.toml.hbs"), &values)
}

/// `asp init`. The one target composes a space in the project, so a teammate needs no registry.
pub(crate) fn project(ctx: &Context, target: &str, force: bool) -> Result<Initialized> {
    let root = ctx.project.clone().unwrap_or_else(|| ctx.cwd.clone());
    let manifest = root.join(MANIFEST);
    if manifest.symlink_metadata().is_ok() && !force {
        return Err(exists_already(&manifest).hint("pass --force to replace it"));
    }
    let id: Id = "defaults".parse()?;
    let ambient = report::project_files(ctx, &root);
    let text = self::manifest(ctx, &root, target, Some(&id))?;

    // The manifest goes into place last, so that it never names a space that is not there.
    let pending_manifest = PendingWrite::prepare(&manifest, text)?;
    let space_dir = root.join(space_path(&id));
    if !space_dir.exists() {
        let description = "What every agent in this project should know";
        space(&root, &id, Some(description), &Version::new(0, 1, 0))?;
    }
    pending_manifest.commit()?;

    Ok(Initialized {
        root,
        manifest,
        target: target.to_owned(),
        space: space_dir,
        ambient,
    })
}
