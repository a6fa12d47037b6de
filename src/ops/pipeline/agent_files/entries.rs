//! Takes a file of settings apart into its hooks, servers, rules and other keys. Every key gives an
//! entry, so what the tables lack is only labelled less exactly.

use std::path::Path;

use serde_json::Value;

use crate::base::error::Result;
use crate::base::{files, syntax};
use crate::launch::ambient::keys;
use crate::launch::class::Class;
use crate::model::inherit::AmbientKind as Kind;
use crate::native::known::Role;
use crate::space::document::Document;
use crate::space::masking::masked;

/// The kind of a key that no table knows.
pub(crate) const OTHER_SETTING: &str = "setting";
pub(crate) const PREFERENCE: &str = "preference";
const HOOK: &str = "hook";
const SERVER: &str = "server";
const PERMISSION: &str = "permission";
const RESTRICTION: &str = "restriction";

/// The keys by which a skill, a command or an agent acts without asking.
const FRONTMATTER: [(&str, &str); 5] = [
    ("hooks", HOOK),
    ("mcpServers", SERVER),
    ("mcp-servers", SERVER),
    ("allowed-tools", PERMISSION),
    ("permissionMode", PERMISSION),
];

/// The keys by which Gemini CLI and Codex get other names for their files of instructions.
const CONTEXT_NAMES: [&str; 3] = [
    "context.fileName",
    "contextFileName",
    "project_doc_fallback_filenames",
];

const LOADED_FOLDERS: [&str; 8] = [
    "extensions",
    "extraKnownMarketplaces",
    "marketplaces",
    "packages",
    "plugin",
    "plugins",
    "prompts",
    "skills",
];

/// The files that Claude Code reads as strict JSON.
const STRICT: [&str; 3] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
];

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub kind: &'static str,
    pub key: String,
    value: Value,
    /// Whether it is one item of the list at `key`.
    is_item: bool,
}

impl Entry {
    /// The entry without its literal secrets.
    pub fn masked(&self) -> String {
        let sign = if self.is_item { ":" } else { " =" };
        masked(&format!("{}{sign} {}", self.key, self.value))
    }

    pub fn switches_hooks_off(&self) -> bool {
        matches!(
            (self.key.as_str(), &self.value),
            ("disableAllHooks", Value::Bool(true)) | ("hooksConfig.enabled", Value::Bool(false))
        )
    }

    /// Whether its words are patterns or names of files that go into the prompt.
    pub(super) fn names_instructions(&self) -> bool {
        self.key == "instructions" || self.names_files_anywhere()
    }

    /// Whether an agent looks for files of these names in every folder.
    pub(super) fn names_files_anywhere(&self) -> bool {
        CONTEXT_NAMES.contains(&self.key.as_str())
    }

    /// Whether an agent loads what lies in a folder that it names. To a server or a hook, a folder
    /// is mostly the code that it works on.
    pub(super) fn loads_folders(&self) -> bool {
        let first = self.key.split('.').next().unwrap_or_default();
        self.names_instructions() || LOADED_FOLDERS.contains(&first)
    }

    /// The words in it that may name a file which an agent runs or reads.
    pub(super) fn paths(&self) -> Vec<&Path> {
        let mut paths = Vec::new();
        let mut open = vec![&self.value];
        while let Some(value) = open.pop() {
            match value {
                Value::Array(items) => open.extend(items),
                Value::Object(fields) => open.extend(fields.values()),
                Value::String(text) if ![PERMISSION, RESTRICTION].contains(&self.kind) => {
                    let is_separator = |c: char| c.is_whitespace() || "\"'`;&|<>()=".contains(c);
                    // OpenCode puts a file's text in the place of `{file:PATH}`.
                    let included = text.split("{file:").skip(1);
                    paths.extend(
                        included
                            .filter_map(|it| it.split('}').next())
                            .map(Path::new),
                    );
                    paths.extend(text.split(is_separator).map(without_variable));
                    paths.extend(text.split(['"', '\'']).map(without_variable));
                }
                _ => {}
            }
        }
        paths
    }
}

/// A path that starts at a variable most likely starts at the project.
fn without_variable(word: &str) -> &Path {
    match word.split_once('/') {
        Some((first, rest)) if first.is_empty() || first.starts_with('$') => Path::new(rest),
        _ => Path::new(word),
    }
}

pub(super) fn in_frontmatter(text: &str) -> Vec<Entry> {
    let fields = Document::parse(text).fields;
    let entry = |(key, kind): (&str, &'static str)| {
        Some(Entry {
            kind,
            key: key.to_owned(),
            value: fields.get(key)?.clone(),
            is_item: false,
        })
    };
    FRONTMATTER.into_iter().filter_map(entry).collect()
}

pub(super) fn in_settings(file: &Path, text: &str, role: &Role) -> Result<Vec<Entry>> {
    let value: Value = if files::has_extension(file, "toml") {
        syntax::toml(file, text)?
    } else {
        syntax::jsonc(file, text)?
    };
    let mut entries = Vec::new();
    if !value.is_null() {
        split(&mut Vec::new(), &value, role, &mut entries);
    }
    Ok(entries)
}

/// One comment or trailing comma takes a file's deny rules away, though no key changes.
pub(super) fn why_ignored(file: &Path, text: &str) -> Option<String> {
    let is_strict = STRICT.iter().any(|name| file.ends_with(name));
    let text = files::without_bom(text);
    if !is_strict || text.trim().is_empty() {
        return None;
    }
    let error = serde_json::from_str::<Value>(text).err()?;
    Some(format!(
        "Claude Code ignores the whole file, since it is not strict JSON: {error}"
    ))
}

fn split<'a>(path: &mut Vec<&'a str>, value: &'a Value, role: &Role, entries: &mut Vec<Entry>) {
    let kind = kind_of(path, value, role);
    let mut add = |value: &Value, is_item| {
        entries.push(Entry {
            kind,
            key: path.join("."),
            value: value.clone(),
            is_item,
        });
    };
    match value {
        // A server is read as a whole.
        Value::Object(_) if kind == SERVER && path.len() > 1 => add(value, false),
        Value::Object(fields) if !fields.is_empty() || path.len() < 2 => {
            for (name, inner) in fields {
                path.push(name);
                split(path, inner, role, entries);
                path.pop();
            }
        }
        Value::Array(items)
            if [HOOK, PERMISSION, RESTRICTION].contains(&kind) && !items.is_empty() =>
        {
            for item in items {
                add(item, true);
            }
        }
        _ => add(value, false),
    }
}

fn kind_of(path: &[&str], value: &Value, role: &Role) -> &'static str {
    let Some(table) = role.keys.filter(|_| !is_list_of_its_own(path, role)) else {
        return match (role.kind, path) {
            (_, ["version" | "$schema"]) => OTHER_SETTING,
            (Some(Kind::Hooks), _) => HOOK,
            (Some(Kind::Mcp), _) => SERVER,
            _ => OTHER_SETTING,
        };
    };
    let dotted = path.join(".");
    match table.class_in_project(path, value) {
        Some(Class::Capability(Kind::Hooks)) => HOOK,
        Some(Class::Capability(Kind::Mcp)) => SERVER,
        Some(Class::Capability(kind)) => kind.as_str(),
        Some(Class::Allowance) => PERMISSION,
        // These can also switch a guard off.
        Some(Class::Restriction) if keys::covers(table.double_edged, &dotted) => PERMISSION,
        Some(Class::Restriction) => RESTRICTION,
        Some(Class::Connection) => "connection",
        _ if keys::covers(table.acting, &dotted) => "helper",
        Some(Class::Preference | Class::State) => PREFERENCE,
        None => OTHER_SETTING,
    }
}

/// Whether a key is that of a file which holds only hooks or only servers.
fn is_list_of_its_own(path: &[&str], role: &Role) -> bool {
    matches!(
        (role.kind, path.first()),
        (Some(Kind::Hooks), Some(&"hooks")) | (Some(Kind::Mcp), Some(&"mcpServers"))
    )
}
