//! Where Gemini's users keep their set-up.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{FOLDER, settings, user_dir};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, limits, syntax};
use crate::harness::importable::Setup;
use crate::model::options::Scope;
use crate::space::other_layouts::gemini::{Command, deny_rules};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Switches {
    skills: Lists,
    tools: Lists,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    disabled: Vec<String>,
    exclude: Vec<String>,
}

pub(super) fn find(ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
    let is_user = scope == Scope::User;
    let dir = if is_user {
        user_dir(ctx)?
    } else {
        project.join(FOLDER)
    };
    let top = if is_user { ctx.user_home()? } else { project };
    let file = dir.join(settings::FILE);
    let switches: Switches = syntax::read_settings(&file)?;
    let mut setup = Setup {
        instructions: vec![if is_user { &dir } else { project }.join("GEMINI.md")],
        skills: vec![dir.join("skills"), top.join(".agents/skills")],
        disabled_skills: switches.skills.disabled,
        agents: vec![dir.join("agents")],
        dir: dir.clone(),
        ..Setup::default()
    };
    setup.add_hooks(&file)?;
    setup.add_servers(&file)?;
    for (name, server) in &mut setup.servers {
        for key in ["trust", "includeTools", "excludeTools"] {
            if server
                .rest
                .shift_remove(key)
                .is_some_and(|value| value != Value::Bool(false))
            {
                setup.skipped.push(format!(
                    "`{key}` of the MCP server `{name}`: write it as an allow or deny rule"
                ));
            }
        }
    }
    for tool in switches.tools.exclude {
        match deny_rules(&tool) {
            Some(rules) => setup.permissions.deny.extend(rules),
            None => setup.skipped.push(format!(
                "`{tool}` in `tools.exclude`: no other harness has that tool"
            )),
        }
    }
    add_commands(&dir.join("commands"), &mut setup)?;
    for (folder, advice) in [
        ("extensions", "add its repository with `asp add`"),
        (
            "policies",
            "a run on Gemini keeps it; for other harnesses, write it as rules",
        ),
    ] {
        for entry in files::children(&dir.join(folder))? {
            if !files::has_extension(&entry.path(), "json") {
                setup.skipped.push(format!(
                    "{folder}/{}: {advice}",
                    entry.file_name().display()
                ));
            }
        }
    }
    Ok(setup)
}

fn add_commands(dir: &Path, setup: &mut Setup) -> Result<()> {
    if !dir.is_dir() {
        return Ok(());
    }
    let walk = walkdir::WalkDir::new(dir)
        .follow_links(true)
        .max_depth(8)
        .sort_by_file_name();
    for entry in walk.into_iter().take(limits::SPACE_FILES) {
        let file = entry?.into_path();
        if !files::has_extension(&file, "toml") {
            continue;
        }
        let text = files::read_text(&file, limits::DOCUMENT_BYTES);
        match text.and_then(|text| syntax::toml::<Command>(&file, &text.unwrap_or_default())) {
            Ok(command) => {
                let path = file.strip_prefix(dir).unwrap_or(&file).with_extension("md");
                setup
                    .converted_commands
                    .insert(path, command.into_markdown());
            }
            Err(error) => setup.skipped.push(error.to_string()),
        }
    }
    Ok(())
}
