//! `permissions.toml`, translated into Claude Code's rules. No rule allows more than its source.

use std::path::Path;

use serde::Deserialize;

use super::ReadFile;
use crate::base::error::Result;
use crate::base::syntax;
use crate::model::space_manifest::Permissions;

pub(crate) const FILE: &str = "permissions.toml";

/// Unknown keys are errors, because a mistyped deny rule would otherwise vanish.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    read: Paths,
    write: Paths,
    exec: Exec,
    network: Network,
    deny: Deny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Paths {
    paths: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Exec {
    commands: Vec<String>,
    patterns: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Network {
    hosts: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Deny {
    read: Vec<String>,
    write: Vec<String>,
    exec: Vec<String>,
    network: Vec<String>,
}

pub(super) fn read(origin: &Path, read: ReadFile) -> Result<Permissions> {
    let Some(text) = read(FILE)? else {
        return Ok(Permissions::default());
    };
    let file: File = syntax::toml(&origin.join(FILE), &text)?;
    let rules = |tool: &str, items: &[String], shape: fn(&str) -> String| -> Vec<String> {
        items
            .iter()
            .map(|item| format!("{tool}({})", shape(item)))
            .collect()
    };
    // Claude Code checks every file-writing tool against `Edit` rules.
    let allow = [
        rules("Read", &file.read.paths, allowed_path),
        rules("Edit", &file.write.paths, allowed_path),
        rules("Bash", &file.exec.commands, |command| {
            format!("{command} *")
        }),
        rules("Bash", &file.exec.patterns, str::to_owned),
        rules("WebFetch", &file.network.hosts, |host| {
            format!("domain:{host}")
        }),
    ];
    let deny = [
        rules("Read", &file.deny.read, denied_path),
        rules("Edit", &file.deny.write, denied_path),
        rules("Bash", &file.deny.exec, str::to_owned),
        rules("WebFetch", &file.deny.network, |host| {
            format!("domain:{}", host.split(':').next().unwrap_or(host))
        }),
    ];
    Ok(Permissions {
        allow: allow.concat(),
        deny: deny.concat(),
    })
}

/// Hooks written for the original's Pi support name tools in lower case, and so do hurried people.
pub(super) fn tool_name(tool: &str) -> &str {
    let known = [
        "Bash",
        "Read",
        "Write",
        "Edit",
        "Grep",
        "Glob",
        "WebFetch",
        "WebSearch",
    ];
    known
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(tool))
        .unwrap_or(tool)
}

/// Claude Code would pass over `bash(rm *)`.
pub(super) fn with_tool_capitalised(rule: &str) -> String {
    let (tool, pattern) = rule.split_at(rule.find('(').unwrap_or(rule.len()));
    format!("{}{pattern}", tool_name(tool))
}

/// In a rule, one leading slash means "beside the settings file" and two mean the root.
fn denied_path(path: &str) -> String {
    match path {
        "." | "./" => "./**".to_owned(),
        _ if path.starts_with('/') && !path.starts_with("//") => format!("/{path}"),
        _ => path.to_owned(),
    }
}

/// A bare name would match at any depth, which is more than was asked for.
fn allowed_path(path: &str) -> String {
    let path = denied_path(path);
    if path.starts_with(['/', '~', '*']) || path.starts_with("./") {
        path
    } else {
        format!("./{path}")
    }
}
