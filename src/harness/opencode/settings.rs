//! Reads the user's and the project's configuration of OpenCode, which knows no folder trust.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::USER_FOLDER;
use super::classes::TABLE;
use super::spellings::as_first_version;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::json::{self, Lists};
use crate::base::syntax::{self, JsonObject};
use crate::launch::Site;
use crate::launch::ambient::inherited::Listing;
use crate::launch::ambient::{Ambient, Origin, Settings, SettingsFile};
use crate::launch::class::Fate;
use crate::launch::home::Choices;
use crate::launch::user_folder::USER_LINK;
use crate::model::filter::Kind;
use crate::model::options::Scope;

pub(super) const FILE: &str = "opencode.json";
const FILES: [&str; 2] = [FILE, "opencode.jsonc"];
const OLDEST_FILE: &str = "config.json";
pub(super) const PROJECT_FOLDER: &str = ".opencode";

/// Version 1 reads this folder besides the user's, and version 2 in its place.
pub(super) const FOLDER_VARIABLE: &str = "OPENCODE_CONFIG_DIR";

/// Further sources of configuration. A run sorts what they hold, and then leaves them out.
pub(super) const VARIABLES: [&str; 4] = [
    "OPENCODE_CONFIG",
    FOLDER_VARIABLE,
    "OPENCODE_CONFIG_CONTENT",
    "OPENCODE_PERMISSION",
];

/// The folder that the user names with [`FOLDER_VARIABLE`].
pub(super) fn named_folder(ctx: &Context) -> Option<PathBuf> {
    // What a run starts before its bridge has loaded finds the generated home here.
    ctx.path_var(FOLDER_VARIABLE)
        .filter(|dir| !dir.join(USER_LINK).is_symlink())
}

pub(super) fn read(site: &Site) -> Result<Ambient> {
    let ctx = site.ctx;
    let user = USER_FOLDER.path(ctx)?;
    let choices = Choices::current(ctx, &user)?;
    let mut settings = Settings::new(&TABLE);
    let [file_variable, _, content_variable, permission_variable] = VARIABLES;

    let mut paths = vec![user.join(OLDEST_FILE)];
    paths.extend(FILES.map(|name| user.join(name)));
    paths.extend(ctx.path_var(file_variable));
    let second_folder = ctx.user_home().ok().map(|home| home.join(PROJECT_FOLDER));
    for folder in second_folder.iter().chain(&named_folder(ctx)) {
        paths.extend(FILES.map(|name| folder.join(name)));
    }
    for path in paths {
        let object = if path == user.join(FILE) {
            choices.user_settings(ctx, &user, FILE)?
        } else {
            syntax::read_settings(&path)?
        };
        settings.add(site, SettingsFile::of_user(path), as_first_version(object));
    }
    for (variable, key) in [
        (content_variable, None),
        (permission_variable, Some("permission")),
    ] {
        if let Some(text) = ctx.var(variable) {
            let mut source = SettingsFile::of_user(format!("${variable}").into());
            source.base = site.cwd.to_owned();
            let mut object: JsonObject =
                syntax::jsonc(&source.path, text).map_err(|error| error.without_snippet())?;
            if let Some(key) = key {
                object = JsonObject::from_iter([(key.to_owned(), object.into())]);
            }
            settings.add(site, source, as_first_version(object));
        }
    }

    for &folder in site.folders.iter().chain(&site.other_folders()) {
        for base in [folder.to_owned(), folder.join(PROJECT_FOLDER)] {
            if Some(&base) == second_folder.as_ref() || !base.is_dir() {
                continue;
            }
            for path in FILES.map(|name| base.join(name)) {
                let object = as_first_version(syntax::read_settings(&path)?);
                let file = SettingsFile {
                    path,
                    scope: Scope::Project,
                    origin: Origin::Checkout,
                    is_trusted: true,
                    base: base.clone(),
                };
                settings.add_from_folder(site, folder, file, object);
            }
        }
    }
    if site.is_read_only {
        // OpenCode would put the content of any file or variable of the user's in its place.
        settings.shut_out(Fate::NotReadOnly, |entry| {
            let text = entry.value.to_string();
            entry.file.origin == Origin::Checkout
                && (text.contains("{file:") || text.contains("{env:"))
        });
    }
    for entry in &mut settings.entries {
        let is_plugin = entry.is(&["plugin"]);
        anchor(&mut entry.value, &entry.file.base, is_plugin);
        if ["instructions", "skills"].contains(&entry.path[0].as_str())
            && let Ok(home) = ctx.user_home()
        {
            spell_out_home(&mut entry.value, home);
        }
    }
    // OpenCode 1.19.5 edits the configuration files that it loads, which would count as a job's work.
    let loads_project = site.inherits_whole(Scope::Project) && !site.is_job;
    Ok(Ambient {
        loads_project,
        ..Ambient::new(user, choices, settings)
    })
}

pub(super) fn list_inherited(listing: &mut Listing) -> Result<()> {
    listing.prefers("AGENTS.md", "CLAUDE.md");
    for (kind, key) in [
        (Kind::Mcp, "mcp"),
        (Kind::Command, "command"),
        (Kind::Agent, "agent"),
    ] {
        listing.add_from_settings(kind, &[key]);
    }
    for (plugin, _) in listing.in_settings(Kind::Plugin, &["plugin"]) {
        listing.add(plugin.with_short_name());
    }
    for (file, _) in listing.in_settings(Kind::Instructions, &["instructions"]) {
        listing.add(file.with_short_name());
    }
    // OpenCode has no switch against one thing of a project that it reads by itself.
    listing.deliver_project_if(|_| true);
    Ok(())
}

/// The files of one folder, as one object.
pub(super) fn in_folder(dir: &Path) -> Result<JsonObject> {
    let mut all = JsonObject::new();
    for name in FILES {
        json::merge(
            &mut all,
            as_first_version(syntax::read_settings(&dir.join(name))?),
            Lists::Replace,
        );
    }
    Ok(all)
}

/// OpenCode puts a variable's value into the file's text, and then looks for `{file:PATH}` there.
pub(super) fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].replace('{', "\\u007b")
}

/// Makes `{file:PATH}` and a plugin's own path absolute, since they will stand in another file.
fn anchor(value: &mut Value, base: &Path, is_plugin: bool) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| anchor(item, base, is_plugin)),
        Value::Object(keys) => keys
            .values_mut()
            .for_each(|inner| anchor(inner, base, false)),
        Value::String(text) if is_plugin && text.starts_with('.') => {
            *text = files::normalized(&base.join(&text)).display().to_string();
        }
        Value::String(text) if text.contains("{file:") => {
            let mut pieces = text.split("{file:");
            let mut anchored = pieces.next().unwrap_or_default().to_owned();
            for path in pieces {
                anchored += &match path.starts_with(['/', '~']) {
                    true => format!("{{file:{path}"),
                    false => format!("{{file:{}/{path}", base.display()),
                };
            }
            *text = anchored;
        }
        _ => {}
    }
}

/// In a run, OpenCode would look for `~/` in the generated home.
fn spell_out_home(value: &mut Value, home: &Path) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| spell_out_home(item, home)),
        Value::Object(keys) => keys
            .values_mut()
            .for_each(|inner| spell_out_home(inner, home)),
        Value::String(text) => {
            if let Some(inner) = text.strip_prefix("~/") {
                *text = home.join(inner).display().to_string();
            }
        }
        _ => {}
    }
}
