//! Packages of the Agent Package Manager: `apm.yml` and the folder `.apm`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{APM_FOLDER, APM_MANIFEST, files_below};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::syntax::JsonObject;
use crate::base::wording::abridged;
use crate::model::id::InnerPath;
use crate::space::components::Component;
use crate::space::document::Document;
use crate::space::plugin::PluginManifest;
use crate::space::servers::{self, NamedServer, Server, Servers};
use crate::space::{Contents, ROOT_VARIABLE, ReadFile, Space, templates};

const HOOKS: &str = ".apm/hooks";
const TAKEN_FOLDERS: [&str; 6] = [
    "skills",
    "prompts",
    "commands",
    "instructions",
    "agents",
    "hooks",
];

/// The keys that describe a package, or that matter only to its authors.
const DESCRIPTIVE_KEYS: [&str; 13] = [
    "$schema",
    "name",
    "version",
    "description",
    "author",
    "license",
    "homepage",
    "repository",
    "keywords",
    "tags",
    "type",
    "includes",
    "devDependencies",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    /// A list for each kind of dependency.
    dependencies: Option<indexmap::IndexMap<String, Option<Vec<Value>>>>,
    #[serde(flatten)]
    rest: JsonObject,
}

/// Lists the package's skills, agents, instructions and hooks as a plugin's manifest would.
pub(super) fn declare(space: &Space, plugin: &mut PluginManifest) {
    let existing = |folders: [&str; 2]| -> Vec<PathBuf> {
        let paths = folders.into_iter().map(PathBuf::from);
        paths.filter(|path| space.dir.join(path).is_dir()).collect()
    };
    plugin.list("skills", &existing([".apm/skills", "skills"]));
    plugin.list("agents", &existing([".apm/agents", "agents"]));
    plugin.list("rules", &existing([".apm/instructions", "rules"]));
    let mut hooks = Vec::new();
    for folder in [HOOKS, "hooks"].map(Path::new) {
        let is_hooks_file =
            |file: &PathBuf| file.parent() == Some(folder) && files::has_extension(file, "json");
        hooks.extend(files_below(space, folder).into_iter().filter(is_hooks_file));
    }
    plugin.list("hooks", &hooks);
}

pub(super) fn commands(space: &Space, remarks: &mut Vec<String>) -> Vec<Component> {
    let mut commands = Vec::new();
    let folders = [".apm/prompts", ".apm/commands"].map(Path::new);
    for file in folders
        .into_iter()
        .flat_map(|folder| files_below(space, folder))
    {
        let Some(stem) = file.file_stem().filter(|_| files::is_markdown(&file)) else {
            continue;
        };
        let name = stem
            .to_string_lossy()
            .trim_end_matches(".prompt")
            .to_owned();
        match space.text(&file) {
            Ok(text) => {
                let text = templates::from_apm(&Document::parse(&text)).render();
                commands.push(Component::converted(name, file, text));
            }
            Err(error) => remarks.push(format!("{error}, and is left out")),
        }
    }
    commands
}

pub(super) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) -> Result<()> {
    for hook in &mut contents.hooks {
        if let Some(command) = &mut hook.handler.command {
            *command = with_scripts_anchored(space, command);
        }
    }
    let mut left_out = Vec::new();
    for entry in files::children(&space.dir.join(APM_FOLDER))? {
        let name = entry.file_name().display().to_string();
        if !TAKEN_FOLDERS.contains(&name.as_str()) && !name.starts_with('.') {
            left_out.push(format!("{APM_FOLDER}/{name}"));
        }
    }

    let text = read(APM_MANIFEST)?.unwrap_or_else(|| "{}".to_owned());
    let manifest: Manifest =
        serde_saphyr::from_str(&files::plain_text(&text)).map_err(|error| {
            let file = space.origin.join(APM_MANIFEST);
            let reason = error.to_string();
            let reason = reason.lines().next().unwrap_or_default();
            Error::new(
                ErrorKind::InvalidFile,
                format!("{}: {reason}", file.display()),
            )
            .hint("its servers are left out until its author corrects it")
        })?;
    for (kind, listed) in manifest.dependencies.unwrap_or_default() {
        let mut missing = Vec::new();
        for dependency in listed.unwrap_or_default() {
            match own_server(&dependency).filter(|_| kind == "mcp") {
                Some(servers) => {
                    let named = servers.into_iter().map(|(name, server)| NamedServer {
                        written: Vec::new(),
                        name,
                        server,
                        file: APM_MANIFEST.to_owned(),
                        packages: None,
                    });
                    contents.servers.extend(named);
                }
                None => missing.push(format!("`{}`", name_of(&dependency))),
            }
        }
        if !missing.is_empty() {
            left_out.push(format!(
                "these of `dependencies.{kind}`, which you must add yourself: {}",
                abridged(missing)
            ));
        }
    }
    for (key, value) in &manifest.rest {
        let is_empty = value.is_null() || value.as_object().is_some_and(JsonObject::is_empty);
        if !is_empty && !DESCRIPTIVE_KEYS.contains(&key.as_str()) {
            left_out.push(format!("`{key}` in {APM_MANIFEST}"));
        }
    }
    for part in left_out {
        contents
            .remarks
            .push(format!("of its apm package, asp leaves out {part}"));
    }
    Ok(())
}

fn name_of(dependency: &Value) -> &str {
    let keys = ["name", "git", "path", "id"];
    let named = keys.into_iter().find_map(|key| dependency[key].as_str());
    dependency.as_str().or(named).unwrap_or("unnamed")
}

/// A server that the manifest defines. One that it only names is in a registry of servers.
fn own_server(dependency: &Value) -> Option<Servers> {
    let mut fields = dependency.as_object()?.clone();
    let name = fields.shift_remove("name")?.as_str()?.to_owned();
    fields.shift_remove("registry");
    if let Some(transport) = fields.shift_remove("transport") {
        fields.insert("type".to_owned(), transport);
    }
    // YAML reads `PORT: 80` as a number.
    for value in fields
        .get_mut("env")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(JsonObject::values_mut)
    {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    }
    let server: Server = serde_json::from_value(fields.into()).ok()?;
    let server = server.map_texts(|text| text.replace("${env:", "${"));
    (!server.is_blank()).then(|| servers::normalized(Servers::from([(name, server)])))
}

/// In a package's hook, `./x` means a file beside the hook's file, or else one at the package's top.
fn with_scripts_anchored(space: &Space, command: &str) -> String {
    let anchored = |word: &str| {
        let script = word.strip_prefix("./")?;
        let mut paths = [HOOKS, "hooks", ""]
            .into_iter()
            .filter_map(|folder| InnerPath::new(&Path::new(folder).join(script)));
        let path = paths.find(|path| space.dir.join(path).is_file())?;
        Some(format!("{ROOT_VARIABLE}/{path}"))
    };
    let ends_a_word = |c: char| c.is_whitespace() || "\";|&()".contains(c);
    let mut text = String::new();
    for piece in command.split_inclusive(ends_a_word) {
        let word = piece.trim_end_matches(ends_a_word);
        text += anchored(word).as_deref().unwrap_or(word);
        text += &piece[word.len()..];
    }
    text
}
