//! Where Codex's users keep their set-up.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{home, user_dir};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, limits, syntax};
use crate::harness::importable::Setup;
use crate::model::options::Scope;
use crate::model::rule::{Rule, Tool};
use crate::space::document::Document;
use crate::space::servers::{self, Server, Servers};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    mcp_servers: Servers,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Agent {
    name: Option<String>,
    description: String,
    developer_instructions: String,
}

pub(super) fn find(ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
    let (dir, top) = if scope == Scope::User {
        (user_dir(ctx)?, ctx.user_home()?)
    } else {
        (project.join(".codex"), project)
    };
    let instructions = ["AGENTS.override.md", "AGENTS.md"].map(|name| {
        if scope == Scope::User {
            dir.join(name)
        } else {
            project.join(name)
        }
    });
    let mut setup = Setup {
        instructions: instructions
            .into_iter()
            .find(|file| file.exists())
            .into_iter()
            .collect(),
        skills: vec![dir.join("skills"), top.join(".agents/skills")],
        commands: vec![dir.join("prompts")],
        counts_from_one: true,
        dir: dir.clone(),
        ..Setup::default()
    };
    setup.add_hooks(&dir.join("hooks.json"))?;
    setup.servers =
        servers::normalized(syntax::read_settings::<Config>(&dir.join(home::CONFIG))?.mcp_servers);
    setup.servers.values_mut().for_each(spell_out_variables);
    for file in files::children(&dir.join("agents"))?
        .iter()
        .map(fs_err::DirEntry::path)
        .filter(|file| file.extension().is_some_and(|e| e == "toml"))
    {
        let agent: Agent = syntax::read_settings(&file)?;
        let name = agent
            .name
            .unwrap_or_else(|| file.file_stem().unwrap_or_default().display().to_string());
        let text = Document::new(agent.developer_instructions)
            .set("name", &*name)
            .set("description", agent.description)
            .render();
        setup.converted_agents.insert(name, text);
    }
    for entry in files::children(&dir.join("rules"))? {
        add_rules(
            &mut setup,
            &files::read_text(&entry.path(), limits::CONFIG_BYTES)?.unwrap_or_default(),
        );
    }
    Ok(setup)
}

/// Codex names variables in keys of its own, where a space writes `${VAR}`.
fn spell_out_variables(server: &mut Server) {
    let placeholder = |name: &str| format!("${{{name}}}");
    if let Some(Value::String(name)) = server.rest.shift_remove("bearer_token_env_var") {
        server.headers.insert(
            "Authorization".to_owned(),
            format!("Bearer {}", placeholder(&name)),
        );
    }
    if let Some(Value::Object(headers)) = server.rest.shift_remove("env_http_headers") {
        server.headers.extend(
            headers
                .iter()
                .filter_map(|(header, name)| Some((header.clone(), placeholder(name.as_str()?)))),
        );
    }
    if let Some(Value::Array(names)) = server.rest.shift_remove("env_vars") {
        server.env.extend(
            names
                .iter()
                .filter_map(Value::as_str)
                .map(|name| (name.to_owned(), placeholder(name))),
        );
    }
}

/// Reads calls such as `prefix_rule(pattern=["git", "push"], decision="forbidden")`.
fn add_rules(setup: &mut Setup, text: &str) {
    let code = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .collect::<Vec<_>>()
        .join(" ");
    for call in code.split("prefix_rule(").skip(1) {
        let after = |key: &str| {
            Some(
                call.split_once(key)?
                    .1
                    .trim_start()
                    .strip_prefix('=')?
                    .trim_start(),
            )
        };
        let words = after("pattern").and_then(|rest| {
            serde_json::Deserializer::from_str(rest)
                .into_iter::<Vec<String>>()
                .next()?
                .ok()
        });
        let decision = after("decision")
            .and_then(|rest| rest.split(['"', '\'']).nth(1))
            .unwrap_or("allow");
        match (
            words.map(|words| Rule::new(&Tool::Bash, &format!("{} *", words.join(" ")))),
            decision,
        ) {
            (Some(rule), "forbidden") => setup.permissions.deny.push(rule),
            (Some(rule), "allow") => setup.permissions.allow.push(rule),
            _ => setup.skipped.push(format!(
                "the rule `prefix_rule({}`: it has no counterpart in a space",
                call.trim()
            )),
        }
    }
}
