//! `asp init` and `asp spaces init`.

use std::path::{Path, PathBuf};

use semver::Version;
use serde_json::json;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files::{self, PendingWrite};
use crate::model::id::Id;
use crate::model::project::MANIFEST;
use crate::model::text::Short;
use crate::resolve::registry::space_path;

const SPACE: [(&str, &str); 4] = [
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
    engine
        .render_template(template, values)
        .map_err(|error| Error::unsorted(format!("a built-in template is broken: {error}")))
}

/// Creates `spaces/ID` in a project or a registry's working tree.
pub(crate) fn space(
    top: &Path,
    id: &Id,
    description: Option<&str>,
    version: &Version,
) -> Result<PathBuf> {
    let dir = top.join(space_path(id));
    if dir.symlink_metadata().is_ok() {
        return Err(Error::unsorted(format!("{} exists already", dir.display()))
            .hint("choose another id, or edit that space"));
    }
    let description = Short::<500>::try_from(
        description.map_or_else(|| format!("The {id} space"), str::to_owned),
    )?;
    let values = json!({
        "id": id,
        "version": version,
        "description": toml_edit::Value::from(description.as_str()).to_string(),
    });
    files::publish(&dir, |staging| {
        fs_err::create_dir(staging.join("agents"))?;
        SPACE.into_iter().try_for_each(|(path, template)| {
            files::replace(
                &staging.join(render(path, &values)?),
                render(template, &values)?,
            )
        })
    })?;
    Ok(dir)
}

pub(crate) struct Initialized {
    pub root: PathBuf,
    pub space: PathBuf,
}

/// A project whose one target composes a space of its own, so that a teammate needs no registry.
pub(crate) fn project(ctx: &Context, target: &str, force: bool) -> Result<Initialized> {
    let root = ctx.project.clone().unwrap_or_else(|| ctx.cwd.clone());
    if root.join(MANIFEST).symlink_metadata().is_ok() && !force {
        return Err(
            Error::unsorted(format!("{} exists already", root.join(MANIFEST).display()))
                .hint("pass --force to replace it"),
        );
    }
    let id: Id = "defaults".parse()?;
    let text = render(
        include_str!("templates/asp-targets.toml.hbs"),
        &json!({ "target": toml_edit::Key::new(target).to_string(), "id": id }),
    )?;
    let (manifest, dir) = (
        PendingWrite::prepare(&root.join(MANIFEST), text)?,
        root.join(space_path(&id)),
    );
    if !dir.exists() {
        space(
            &root,
            &id,
            Some("What every agent in this project should know"),
            &Version::new(0, 1, 0),
        )?;
    }
    manifest.commit()?;
    Ok(Initialized { root, space: dir })
}
