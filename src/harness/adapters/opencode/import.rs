//! Where OpenCode's users keep their set-up.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;

use super::settings::{self, PROJECT_FOLDER};
use super::{permissions, user_dir};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::json::{self, Lists};
use crate::harness::importable::Setup;
use crate::model::options::Scope;
use crate::model::rule::{Rule, Tool};
use crate::space::servers::Server;

#[derive(Deserialize)]
struct McpEntry {
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    environment: IndexMap<String, String>,
    url: Option<String>,
    #[serde(default)]
    headers: IndexMap<String, String>,
    enabled: Option<bool>,
}

pub(super) fn find(ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
    let is_user = scope == Scope::User;
    let dir = if is_user {
        user_dir(ctx)?
    } else {
        project.join(PROJECT_FOLDER)
    };
    let top = if is_user { ctx.user_home()? } else { project };
    let base = if is_user { &dir } else { project };
    let both = |singular: &str| vec![dir.join(format!("{singular}s")), dir.join(singular)];
    let mut setup = Setup {
        instructions: Vec::from_iter(files::first_existing(base, &["AGENTS.md", "CLAUDE.md"])),
        skills: [both("skill"), vec![top.join(".agents/skills")]].concat(),
        commands: both("command"),
        counts_from_one: true,
        agents: both("agent"),
        dir: dir.clone(),
        ..Setup::default()
    };
    for folder in [both("plugin"), both("tool")].concat() {
        for entry in files::children(&folder)? {
            setup.skipped.push(format!(
                "{}: it is code for OpenCode alone; let it in with `inherit`",
                entry.path().display()
            ));
        }
    }

    let mut config = settings::in_folder(base)?;
    json::merge(&mut config, settings::in_folder(&dir)?, Lists::Replace);
    for key in ["instructions", "skills", "command", "agent", "plugin"] {
        if config.contains_key(key) {
            setup.skipped.push(format!(
                "`{key}` in OpenCode's configuration: copy it into the space"
            ));
        }
    }
    for (name, entry) in config
        .get("mcp")
        .and_then(|all| all.as_object())
        .into_iter()
        .flatten()
    {
        match McpEntry::deserialize(entry) {
            Ok(entry) if entry.enabled == Some(false) => {}
            Ok(entry) => drop(setup.servers.insert(name.clone(), entry.into_server())),
            Err(_) => setup.skipped.push(format!(
                "the MCP server `{name}`: its entry is not understood"
            )),
        }
    }
    for (tool, pattern, action) in config
        .get(permissions::KEY)
        .map(permissions::entries)
        .unwrap_or_default()
    {
        // An entry for every call is mostly a default with exceptions, which rules cannot express.
        let rule = match tool {
            "bash" if pattern != "*" => Some(Rule::new(&Tool::Bash, pattern)),
            _ => None,
        };
        match (rule, action.as_str()) {
            (Some(rule), Some("deny")) => setup.permissions.deny.push(rule),
            (Some(rule), Some("ask")) => setup.permissions.ask.push(rule),
            (Some(rule), Some("allow")) => setup.permissions.allow.push(rule),
            _ => setup.skipped.push(format!(
                "`{tool}` for `{pattern}` in `permission`: a run on OpenCode keeps it; for other harnesses, write it as a rule"
            )),
        }
    }
    Ok(setup)
}

impl McpEntry {
    fn into_server(self) -> Server {
        let mut words = self.command.into_iter();
        let server = Server {
            transport: self.url.as_ref().map(|_| "http".to_owned()),
            command: words.next(),
            args: words.collect(),
            env: self.environment,
            url: self.url,
            headers: self.headers,
            ..Server::default()
        };
        server.map_texts(|text| text.replace("{env:", "${"))
    }
}
