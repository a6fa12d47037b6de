//! The parts of a foreign package that lie outside Claude Code's plugin layout.
//!
//! Each is delivered or named, so that nothing is dropped without a word.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{Contents, ReadFile, Space};
use crate::base::error::Result;
use crate::base::files;
use crate::base::syntax::{self, JsonObject};
use crate::model::id::InnerPath;

pub(crate) const GEMINI_MANIFEST: &str = "gemini-extension.json";

pub(crate) const PACKAGE_FILE: &str = "package.json";
const PACKAGE_LOCKS: [&str; 4] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "bun.lock",
    "bun.lockb",
];

/// The keys of a plugin's manifest that no harness gets through asp.
const UNDELIVERED_KEYS: [(&str, &str); 2] = [
    ("apps", "connectors to ChatGPT apps"),
    ("rules", "rules for Cursor"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiManifest {
    /// One name, or a list of them.
    context_file_name: Value,
    exclude_tools: Vec<String>,
    settings: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    dependencies: JsonObject,
}

/// A plugin that has another manifest too keeps its Gemini files for Gemini CLI alone.
pub(super) fn is_gemini_extension(space: &Space, contents: &Contents) -> bool {
    space.identity.is_foreign
        && contents.plugin.file.is_none()
        && space.dir.join(GEMINI_MANIFEST).is_file()
}

pub(super) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) {
    if is_gemini_extension(space, contents) {
        let outcome = gemini_extension(space, read, contents);
        contents.tolerate(GEMINI_MANIFEST, outcome);
    }
    let outcome = node_package(space, read, contents);
    contents.tolerate(PACKAGE_FILE, outcome);
    for (key, what) in UNDELIVERED_KEYS {
        if contents.plugin.values(key).next().is_some() {
            let remark = format!("`{key}` in its manifest is left out: asp cannot deliver {what}");
            contents.remarks.push(remark);
        }
    }
    if contents.plugin.file.is_none() && space.dir.join("apm.yml").is_file() {
        let remark = "apm.yml is not read, so its dependencies and instructions are left out";
        contents.remarks.push(remark.to_owned());
    }
}

fn gemini_extension(space: &Space, read: ReadFile, contents: &mut Contents) -> Result<()> {
    let text = read(GEMINI_MANIFEST)?.unwrap_or_default();
    let manifest: GeminiManifest = syntax::json(&space.origin.join(GEMINI_MANIFEST), &text)?;
    let mut left_out = Vec::new();

    let names: Vec<&str> = match &manifest.context_file_name {
        Value::String(name) => vec![name],
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ => vec!["GEMINI.md"],
    };
    for name in names {
        if let Ok(path) = name.parse::<InnerPath>()
            && space.dir.join(&path).is_file()
        {
            if contents.instructions.is_empty() {
                contents.instructions.push(path.to_string());
            } else {
                left_out.push(format!("the further context file {path}"));
            }
        }
    }
    if !manifest.exclude_tools.is_empty() {
        left_out.push("`excludeTools`".to_owned());
    }
    if !manifest.settings.is_empty() {
        left_out.push("`settings`, whose variables you must set yourself".to_owned());
    }
    if space.dir.join("policies").is_dir() {
        left_out.push("the rules in policies/".to_owned());
    }
    if has_toml_commands(&space.dir) {
        left_out.push("the commands that are written in TOML".to_owned());
    }
    for part in left_out {
        contents
            .remarks
            .push(format!("of its Gemini extension, asp leaves out {part}"));
    }
    Ok(())
}

fn has_toml_commands(dir: &Path) -> bool {
    let mut walk = walkdir::WalkDir::new(dir.join("commands"))
        .into_iter()
        .flatten();
    walk.any(|entry| files::has_extension(entry.path(), "toml"))
}

fn node_package(space: &Space, read: ReadFile, contents: &mut Contents) -> Result<()> {
    let Some(text) = read(PACKAGE_FILE)? else {
        return Ok(());
    };
    let package: Package = syntax::json(&space.origin.join(PACKAGE_FILE), &text)?;
    let runs_programs = !contents.hooks.is_empty() || !contents.servers.is_empty();
    if runs_programs
        && !package.dependencies.is_empty()
        && files::first_existing(&space.dir, &PACKAGE_LOCKS).is_some()
    {
        contents.remarks.push(format!(
            "the dependencies in its {PACKAGE_FILE} are not installed, so a hook or server that \
             needs one will fail"
        ));
    }
    Ok(())
}
