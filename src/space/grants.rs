//! Grants: the parts of a space that act with the user's rights without the model asking for it.
//!
//! `asp add` previews them, and `asp diff` shows how they change.

use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

use super::compose::Member;
use super::document::Document;
use super::hooks::Hook;
use super::packages::Packages;
use super::servers::Server;
use crate::base::error::Result;
use crate::base::files;
use crate::model::harness_name::PluginFormat;
use crate::model::id::InnerPath;
use crate::model::rule::Rule;

/// Two grants are equal only if their whole definitions are. `Display` gives a one-line summary.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Grant {
    Hook(Hook),
    /// A script that `modules` in hooks.json names. It runs inside the harness.
    HookModule(String),
    Server {
        name: String,
        server: Server,
    },
    Allow(Rule),
    Deny(Rule),
    Ask(Rule),
    Extension(PathBuf),
    /// Node packages, which the space's scripts load.
    Packages(Packages),
    Variable {
        name: String,
        value: String,
    },
    /// A key of the `[codex.config]` table.
    HarnessSetting {
        key: String,
        value: Value,
    },
    /// A language server's declaration, as JSON text.
    LanguageServer(String),
    /// A background monitor's declaration, as JSON text.
    Monitor(String),
    /// A file in `bin/`, which is put on `PATH`.
    Program(String),
    /// Tools that a skill, command or agent allows in its frontmatter.
    ComponentTools {
        component: String,
        tools: String,
    },
    /// Hooks that a skill, command or agent declares in its frontmatter.
    ComponentHooks {
        component: String,
        hooks: String,
    },
    /// A grant that only a plugin's variant for one harness has.
    InVariant(PluginFormat, Box<Grant>),
}

impl Grant {
    /// The word for this kind of grant, in tables and in JSON.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Hook(_) | Self::HookModule(_) | Self::ComponentHooks { .. } => "hook",
            Self::Server { .. } => "mcp",
            Self::Allow(_) | Self::ComponentTools { .. } => "allow",
            Self::Deny(_) => "deny",
            Self::Ask(_) => "ask",
            Self::Extension(_) => "extension",
            Self::Packages(_) => "packages",
            Self::Variable { .. } => "env",
            Self::HarnessSetting { .. } => "codex.config",
            Self::LanguageServer(_) => "lsp",
            Self::Monitor(_) => "monitor",
            Self::Program(_) => "on PATH",
            Self::InVariant(_, grant) => grant.kind(),
        }
    }

    /// Whether it is a command line, which may name scripts of its space.
    pub fn runs_a_command(&self) -> bool {
        if let Self::InVariant(_, grant) = self {
            return grant.runs_a_command();
        }
        matches!(
            self,
            Self::Hook(_) | Self::ComponentHooks { .. } | Self::Server { .. }
        )
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hook(hook) => match &hook.matcher {
                Some(matcher) => write!(f, "{} ({matcher}): {}", hook.event, hook.action()),
                None => write!(f, "{}: {}", hook.event, hook.action()),
            },
            Self::InVariant(format, grant) => write!(f, "on {format}: {grant}"),
            Self::HookModule(file) => write!(f, "the module {file}"),
            Self::Server { name, server } => write!(f, "{name}: {}", server.action()),
            Self::Allow(rule) | Self::Deny(rule) | Self::Ask(rule) => rule.fmt(f),
            Self::Extension(file) => file.display().fmt(f),
            Self::Packages(packages) => packages.fmt(f),
            Self::Variable { name, value } => write!(f, "{name}={value}"),
            Self::HarnessSetting { key, value } => write!(f, "{key} = {value}"),
            Self::LanguageServer(text) | Self::Monitor(text) | Self::Program(text) => text.fmt(f),
            Self::ComponentTools {
                component,
                tools: text,
            }
            | Self::ComponentHooks {
                component,
                hooks: text,
            } => {
                write!(f, "while {component} is in use: {text}")
            }
        }
    }
}

/// The grants of a space on any harness.
pub(crate) fn of(member: &Member) -> Result<Vec<Grant>> {
    let usual = of_contents(member)?;
    let mut grants = usual.clone();
    for (format, _) in &member.variants {
        for grant in of_contents(&member.clone().for_format(*format))? {
            if !usual.iter().any(|known| is_same(known, &grant)) {
                grants.push(Grant::InVariant(*format, Box::new(grant)));
            }
        }
    }
    Ok(grants)
}

/// A variant may read the same hook in another format, which grants nothing new.
fn is_same(one: &Grant, other: &Grant) -> bool {
    match (one, other) {
        (Grant::Hook(one), Grant::Hook(other)) => {
            *one == Hook {
                format: one.format,
                ..other.clone()
            }
        }
        _ => one == other,
    }
}

fn of_contents(member: &Member) -> Result<Vec<Grant>> {
    let contents = &member.contents;
    let manifest = member.space.manifest();
    let mut grants: Vec<Grant> = contents.hooks.iter().cloned().map(Grant::Hook).collect();
    grants.extend(contents.hook_modules.iter().cloned().map(Grant::HookModule));
    for named in &contents.servers {
        grants.push(Grant::Server {
            name: named.name.clone(),
            server: named.server.clone(),
        });
    }
    grants.extend(contents.permissions.allow.iter().cloned().map(Grant::Allow));
    grants.extend(contents.permissions.deny.iter().cloned().map(Grant::Deny));
    grants.extend(contents.permissions.ask.iter().cloned().map(Grant::Ask));
    for extension in &contents.extensions {
        grants.push(Grant::Extension(extension.file.clone()));
    }
    grants.extend(contents.packages.clone().map(Grant::Packages));
    for (name, value) in manifest.settings.env.clone() {
        grants.push(Grant::Variable { name, value });
    }
    for (key, value) in manifest.codex.config.clone() {
        grants.push(Grant::HarnessSetting { key, value });
    }
    for text in declarations(member, "lspServers", ".lsp.json")? {
        grants.push(Grant::LanguageServer(text));
    }
    for text in declarations(member, "monitors", "monitors/monitors.json")? {
        grants.push(Grant::Monitor(text));
    }
    for program in files::children(&member.space.dir.join("bin"))? {
        grants.push(Grant::Program(program.file_name().display().to_string()));
    }
    grants.extend(in_frontmatter(member));
    Ok(grants)
}

/// What a plugin declares under `key` of its manifest or in `file`, each on one line.
fn declarations(member: &Member, key: &str, file: &str) -> Result<Vec<String>> {
    let mut texts: Vec<String> = member
        .contents
        .plugin
        .values_or_experimental(key)
        .map(ToString::to_string)
        .collect();
    // A path stands for the file that it names.
    for text in &mut texts {
        if let Ok(path) = serde_json::from_str::<InnerPath>(text)
            && let Some(content) = member.space.config(&path)?
        {
            *text = content;
        }
    }
    texts.extend(member.space.config(file)?);
    Ok(texts
        .iter()
        .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect())
}

fn in_frontmatter(member: &Member) -> Vec<Grant> {
    let mut grants = Vec::new();
    for component in member.contents.documents() {
        // A file that cannot be read grants nothing. `lint` reports it.
        let Ok(text) = member.space.text_of(component) else {
            continue;
        };
        let document = Document::parse(&text);
        if let Some(tools) = document.text("allowed-tools") {
            grants.push(Grant::ComponentTools {
                component: component.name.clone(),
                tools,
            });
        }
        if let Some(hooks) = document.text("hooks") {
            grants.push(Grant::ComponentHooks {
                component: component.name.clone(),
                hooks,
            });
        }
    }
    grants
}
