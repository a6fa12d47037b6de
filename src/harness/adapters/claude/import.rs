//! Where Claude Code's users keep their set-up.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::settings::Login;
use super::user_dir;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax;
use crate::harness::importable::Setup;
use crate::model::options::Scope;
use crate::model::rule::Rule;
use crate::resolve::source::locator;
use crate::space::servers::{self, ServerFile};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Rules,
    env: IndexMap<String, Value>,
    enabled_plugins: IndexMap<String, Value>,
    extra_known_marketplaces: IndexMap<String, Marketplace>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rules {
    allow: Vec<Rule>,
    deny: Vec<Rule>,
    ask: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Marketplace {
    source: Origin,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Origin {
    source: String,
    repo: Option<String>,
    url: Option<String>,
    path: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    projects: IndexMap<PathBuf, ServerFile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Installed {
    plugins: IndexMap<String, Value>,
}

pub(super) fn state_file(ctx: &Context) -> Result<PathBuf> {
    Ok(ctx.user_dir("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}

pub(super) fn find(ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
    let dir = if scope == Scope::User {
        user_dir(ctx)?
    } else {
        project.join(".claude")
    };
    let mut setup = Setup {
        instructions: vec![dir.join("CLAUDE.md"), dir.join("rules")],
        skills: vec![dir.join("skills")],
        commands: vec![dir.join("commands")],
        agents: vec![dir.join("agents")],
        dir: dir.clone(),
        ..Setup::default()
    };
    if scope == Scope::User {
        setup.add_servers(&state_file(ctx)?)?;
    } else {
        setup.instructions.insert(
            0,
            [project.join("CLAUDE.md"), project.join("AGENTS.md")]
                .into_iter()
                .find(|file| file.exists())
                .unwrap_or_default(),
        );
        setup.add_servers(&project.join(".mcp.json"))?;
        let mut state: State = syntax::read_settings(&state_file(ctx)?)?;
        setup.servers.extend(servers::normalized(
            state
                .projects
                .shift_remove(project)
                .unwrap_or_default()
                .servers,
        ));
    }
    setup.add_hooks(&dir.join("settings.json"))?;
    let settings: Settings = syntax::read_settings(&dir.join("settings.json"))?;
    setup.permissions.allow = settings.permissions.allow;
    setup.permissions.deny = settings.permissions.deny;
    setup.skipped.extend(
        settings
            .permissions
            .ask
            .iter()
            .map(|rule| format!("the `ask` rule `{rule}`: a space has only allow and deny")),
    );
    let variables = settings
        .env
        .into_iter()
        .filter(|(name, _)| !Login::covers(name));
    setup.env = variables
        .map(|(name, value)| {
            (
                name,
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            )
        })
        .collect();

    let plugins = user_dir(ctx)?.join("plugins");
    let mut marketplaces: IndexMap<String, Marketplace> =
        syntax::read_settings(&plugins.join("known_marketplaces.json"))?;
    marketplaces.extend(settings.extra_known_marketplaces);
    let mut enabled = settings.enabled_plugins;
    if scope == Scope::User {
        for (name, installs) in
            syntax::read_settings::<Installed>(&plugins.join("installed_plugins.json"))?.plugins
        {
            let is_for_user = installs
                .as_array()
                .is_none_or(|installs| installs.iter().any(|install| install["scope"] == "user"));
            enabled.entry(name).or_insert(is_for_user.into());
        }
    }
    for (name, _) in enabled.iter().filter(|(_, is_on)| **is_on != false) {
        let (plugin, market) = name.split_once('@').unwrap_or((name, ""));
        let origin = marketplaces.get(market).map(|market| &market.source);
        let place = origin.and_then(|origin| match origin.source.as_str() {
            "github" | "git" => origin.repo.as_ref().or(origin.url.as_ref()),
            "directory" => origin
                .path
                .as_ref()
                .filter(|path| Path::new(path).join(".git").exists()),
            _ => None,
        });
        match place {
            Some(place) => {
                let reference = origin
                    .and_then(|origin| origin.reference.as_deref())
                    .map(str::parse)
                    .transpose()?;
                setup
                    .plugins
                    .push((plugin.to_owned(), locator::parse(ctx, place, reference)?));
            }
            None => setup.skipped.push(format!(
                "the plugin `{name}`: its marketplace is not a known git repository"
            )),
        }
    }
    Ok(setup)
}
