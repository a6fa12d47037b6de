//! `permissions.toml`, translated into permission rules. No rule allows more than its source.

use std::path::Path;

use serde::Deserialize;

use super::ReadFile;
use crate::base::error::Result;
use crate::base::syntax;
use crate::model::rule::{Rule, Tool};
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
    deny: Guarded,
    ask: Guarded,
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
struct Guarded {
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
    let mut permissions = Permissions::default();

    let allow = &mut permissions.allow;
    add(allow, &Tool::Read, &file.read.paths, allowed_path);
    // An `Edit` rule covers every tool that writes files.
    add(allow, &Tool::Edit, &file.write.paths, allowed_path);
    add(allow, &Tool::Bash, &file.exec.commands, |command| {
        format!("{command} *")
    });
    add(allow, &Tool::Bash, &file.exec.patterns, str::to_owned);
    add(allow, &Tool::WebFetch, &file.network.hosts, |host| {
        format!("domain:{host}")
    });

    permissions.deny = file.deny.rules();
    permissions.ask = file.ask.rules();
    Ok(permissions)
}

impl Guarded {
    fn rules(&self) -> Vec<Rule> {
        let mut rules = Vec::new();
        add(&mut rules, &Tool::Read, &self.read, denied_path);
        add(&mut rules, &Tool::Edit, &self.write, denied_path);
        add(&mut rules, &Tool::Bash, &self.exec, str::to_owned);
        // A rule cannot name a port, so it covers the whole host.
        add(&mut rules, &Tool::WebFetch, &self.network, |host| {
            format!("domain:{}", host.split(':').next().unwrap_or(host))
        });
        rules
    }
}

fn add(rules: &mut Vec<Rule>, tool: &Tool, items: &[String], to_pattern: fn(&str) -> String) {
    for item in items {
        rules.push(Rule::new(tool, &to_pattern(item)));
    }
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
