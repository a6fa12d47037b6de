//! Reads the user's, the project's and the local settings of Claude Code.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::classes::KEYS;
use super::render::SETTINGS;
use super::rules::Anchors;
use super::{import, types, user_dir};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::json;
use crate::base::syntax::{self, JsonObject};
use crate::harness::ambient::{Class, Origin, Settings, SettingsFile, Site, keys};
use crate::model::options::Scope;

/// The keys that hold lists of rules.
pub(super) const RULE_LISTS: [&str; 3] = ["allow", "deny", "ask"];

pub(super) fn read(site: &Site) -> Result<Settings> {
    let mut settings = Settings::new(KEYS);
    // A machine without a home folder has no user's settings.
    let user_file = user_dir(site.ctx).ok().map(|dir| dir.join(SETTINGS));
    if let Some(file) = &user_file {
        settings.add(site, SettingsFile::of_user(file.clone()), read_file(file)?);
    }
    let other_folders = site.other_folders();
    for (scope, name) in [
        (Scope::Project, SETTINGS),
        (Scope::Local, "settings.local.json"),
    ] {
        for &folder in site.folders.iter().chain(&other_folders) {
            let path = folder.join(".claude").join(name);
            let object = read_file(&path)?;
            if object.is_empty() || user_file.as_ref() == Some(&path) {
                continue;
            }
            let is_trusted = site.inherits_whole(scope) || is_trusted(site)?;
            let origin = Origin::of(site, scope, folder, &path, || is_trusted_by_user(site))?;
            let file = SettingsFile {
                path,
                scope,
                origin,
                is_trusted,
                base: folder.to_owned(),
            };
            settings.add_from_folder(site, folder, file, object);
        }
    }
    anchor(site, &mut settings);
    types::mark_mistyped(&mut settings);
    Ok(settings)
}

/// The settings, and the servers of `claude mcp add`. A launch does not read the large file that
/// holds those unless it inherits them.
pub(super) fn with_own_servers(site: &Site) -> Result<Settings> {
    let mut settings = read(site)?;
    let Ok(path) = state_file(site.ctx) else {
        return Ok(settings);
    };
    for scope in [Scope::User, Scope::Local] {
        if !import::own_servers(site.ctx, scope, site.cwd)?.is_empty() {
            let mut file = SettingsFile::of_user(path.clone());
            file.scope = scope;
            let key = JsonObject::from_iter([("mcpServers".to_owned(), Value::Null)]);
            settings.add(site, file, key);
        }
    }
    Ok(settings)
}

fn read_file(file: &Path) -> Result<JsonObject> {
    let object: JsonObject = syntax::read_settings(file)?;
    check_permissions(file, &object)?;
    Ok(object)
}

/// Rules in the wrong shape could not be joined with those of other files, and would be lost.
pub(super) fn check_permissions(file: &Path, settings: &JsonObject) -> Result<()> {
    let Some(permissions) = settings.get("permissions") else {
        return Ok(());
    };
    let is_list = |key: &&str| permissions.get(key).is_none_or(|list| list.is_array());
    if permissions.is_object() && RULE_LISTS.iter().all(is_list) {
        return Ok(());
    }
    let message = format!(
        "{}: `permissions` does not hold lists of rules",
        file.display()
    );
    Err(Error::new(ErrorKind::InvalidFile, message)
        .hint(r#"write "permissions": {"deny": ["Read(./.env)"]}"#))
}

fn anchor(site: &Site, settings: &mut Settings) {
    settings.anchor_paths(&["sandbox.filesystem.*"]);
    for entry in &mut settings.entries {
        if !RULE_LISTS
            .iter()
            .any(|list| entry.is(&["permissions", list]))
        {
            continue;
        }
        let base = entry.file.base.as_path();
        let mut anchors = Anchors {
            slash: vec![base],
            relative: Vec::new(),
        };
        if entry.class == Class::Restriction {
            let is_user = entry.file.scope == Scope::User;
            if !is_user && base != site.cwd {
                anchors.relative.push(base);
            }
            if is_user {
                // The plain harness would have started in the folder where the command was typed.
                anchors.relative.extend(site.other_folders().first());
            } else if base == site.project && site.root() != base {
                // A job's worktree stands for the project.
                anchors.slash.push(site.root());
            }
        }
        anchors.apply(&mut entry.value);
    }
}

/// Whether a project's files may run commands. Claude Code asks before it lets them in its terminal
/// UI, but it takes a `--settings` file for the user's own. Without a terminal it never asks.
pub(super) fn is_trusted(site: &Site) -> Result<bool> {
    Ok(!site.is_on_terminal || is_trusted_by_user(site)?)
}

fn is_trusted_by_user(site: &Site) -> Result<bool> {
    #[derive(Deserialize)]
    struct StateFile {
        #[serde(default)]
        projects: HashMap<PathBuf, ProjectState>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ProjectState {
        #[serde(default)]
        has_trust_dialog_accepted: bool,
    }
    let Some(state) = syntax::read_cache::<StateFile>(&state_file(site.ctx)?)? else {
        return Ok(false);
    };
    let mut decisions = site
        .cwd
        .ancestors()
        .filter_map(|folder| state.projects.get(folder));
    Ok(decisions.any(|project| project.has_trust_dialog_accepted))
}

pub(super) fn state_file(ctx: &Context) -> Result<PathBuf> {
    Ok(ctx.user_dir("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}

/// Whether a dotted key, such as `env.ANTHROPIC_API_KEY`, is part of the login or the connection.
pub(super) fn is_connection(key: &str) -> bool {
    keys::row_for(KEYS, key)
        .is_some_and(|row| matches!(row.sort, keys::Sort::Is(Class::Connection)))
}

pub(super) fn has_login(ctx: &Context) -> Result<bool> {
    let variables = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
    ];
    let state: JsonObject = syntax::read_settings(&state_file(ctx)?)?;
    let settings: JsonObject = syntax::read_settings(&user_dir(ctx)?.join(SETTINGS))?;
    let is_set =
        |name: &&str| ctx.var(name).is_some() || json::get(&settings, &["env", name]).is_some();
    Ok(variables.iter().any(is_set)
        || settings.contains_key("apiKeyHelper")
        || user_dir(ctx)?.join(".credentials.json").exists()
        || state.contains_key("oauthAccount")
        || state.contains_key("primaryApiKey"))
}
