//! Checks of spaces, one at a time ([`checks`]) and against each other.

mod checks;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::parallel;
use crate::base::wording::abridged;
use crate::model::filter::Kind;
use crate::model::lock::SpaceKey;
use crate::space::compose::{Composition, Member};
use crate::space::notice::Notice;
pub(crate) use crate::space::notice::{Code, Severity};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Finding {
    pub code: &'static str,
    pub message: String,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub space_key: Option<SpaceKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Finding {
    pub fn new(code: Code, message: String) -> Self {
        let (code, severity) = code.parts();
        Self {
            code,
            message,
            severity,
            space_key: None,
            path: None,
        }
    }

    /// A fault in somebody else's plugin is never an error, since its user cannot correct it.
    fn within(self, member: &Member, file: &Path) -> Self {
        let space = &member.space;
        let path = space.origin.join(file).display().to_string();
        let severity = if space.identity.is_foreign {
            self.severity.min(Severity::Warning)
        } else {
            self.severity
        };
        Self {
            severity,
            space_key: Some(space.key.clone()),
            path: Some(path),
            ..self
        }
    }
}

impl From<&Notice> for Finding {
    fn from(notice: &Notice) -> Self {
        Self::new(notice.code, notice.to_string())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.trim_start_matches(&format!("{}: ", self.code));
        match self.path.as_ref().filter(|path| !message.contains(*path)) {
            Some(path) => write!(f, "{} {path}: {message}", self.code),
            None => write!(f, "{} {message}", self.code),
        }
    }
}

/// `loaded` is every space of the target as written, and `composition` what is delivered of them.
pub(crate) fn check(loaded: &[Member], composition: &Composition) -> Result<Vec<Finding>> {
    let mut findings = plugin_clashes(loaded);

    let mut owners: IndexMap<(Kind, String), Vec<&Member>> = IndexMap::new();
    for member in &composition.members {
        for component in member.components() {
            owners.entry(component).or_default().push(member);
        }
    }
    let mut commands = HashMap::new();
    for ((kind, name), members) in &owners {
        findings.extend(component_clash(*kind, name, members));
        if *kind == Kind::Command
            && let Some(first) = members.first()
        {
            commands.insert(name.as_str(), &first.name);
        }
    }

    let of_spaces = parallel::map(loaded, |member| {
        let member = member
            .clone()
            .for_format(composition.harness.plugin_format());
        checks::check(&member, &commands, composition.harness)
    })?;
    findings.extend(of_spaces.concat());
    Ok(findings)
}

fn plugin_clashes(loaded: &[Member]) -> Vec<Finding> {
    let mut by_plugin: IndexMap<_, Vec<&SpaceKey>> = IndexMap::new();
    for member in loaded {
        by_plugin
            .entry(&member.name)
            .or_default()
            .push(&member.space.key);
    }
    let mut findings = Vec::new();
    for (name, keys) in by_plugin {
        if keys.len() > 1 {
            let spaces = abridged(keys);
            let message =
                format!("the plugin name `{name}` is produced by several spaces: {spaces}");
            findings.push(Finding::new(Code::PluginClash, message));
        }
    }
    findings
}

fn component_clash(kind: Kind, name: &str, owners: &[&Member]) -> Option<Finding> {
    if owners.len() < 2 {
        return None;
    }
    let (code, effect) = match kind {
        Kind::Command => (Code::CommandClash, "call it as /SPACE:NAME"),
        Kind::Skill => (Code::SkillClash, "the last keeps the bare name"),
        Kind::Agent => (Code::AgentClash, "the last keeps the bare name"),
        Kind::Mcp => (Code::ServerClash, "the last wins"),
        Kind::Hook | Kind::Instructions | Kind::Extension => return None,
    };
    let spaces = abridged(owners.iter().map(|member| member.space.key.name()));
    let kind = kind.as_str();
    let message = format!("the {kind} `{name}` is in several spaces ({spaces}); {effect}");
    Some(Finding::new(code, message))
}
