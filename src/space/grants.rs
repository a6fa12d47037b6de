//! What a space does with its user's rights, without a model's say.

use serde::Serialize;

use crate::base::error::Result;
use crate::space::compose::Member;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Power {
    pub kind: &'static str,
    pub text: String,
}

pub(crate) fn of(member: &Member) -> Result<Vec<Power>> {
    let (contents, manifest, mut powers) = (&member.contents, member.space.manifest(), Vec::new());
    let mut add = |kind, text| powers.push(Power { kind, text });
    for hook in &contents.hooks {
        let matcher = hook
            .matcher
            .as_ref()
            .map(|matcher| format!(" ({matcher})"))
            .unwrap_or_default();
        add(
            "hook",
            format!("{}{matcher}: {}", hook.event, hook.action()),
        );
    }
    contents
        .servers
        .iter()
        .for_each(|named| add("mcp", format!("{}: {}", named.name, named.server.action())));
    contents
        .permissions
        .allow
        .iter()
        .for_each(|rule| add("allow", rule.clone()));
    contents
        .permissions
        .deny
        .iter()
        .for_each(|rule| add("deny", rule.clone()));
    contents
        .extensions
        .iter()
        .for_each(|extension| add("extension", extension.file.display().to_string()));
    manifest
        .settings
        .env
        .iter()
        .for_each(|(name, value)| add("env", format!("{name}={value}")));
    manifest
        .codex
        .config
        .iter()
        .for_each(|(key, value)| add("codex.config", format!("{key} = {value}")));
    for (kind, key, file) in [
        ("lsp", "lspServers", ".lsp.json"),
        ("monitor", "monitors", "monitors/monitors.json"),
    ] {
        let declared = contents.plugin.values(key).map(ToString::to_string);
        declared
            .chain(member.space.config(file)?)
            .for_each(|text| add(kind, text.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    for program in crate::base::files::children(&member.space.dir.join("bin"))? {
        add("on PATH", program.file_name().display().to_string());
    }
    // Claude Code lets frontmatter grant tools and bring hooks of its own.
    for component in contents
        .skills
        .iter()
        .chain(&contents.commands)
        .chain(&contents.agents)
    {
        let Ok(text) = member.space.text(&component.file) else {
            continue;
        };
        let document = crate::space::document::Document::parse(&text);
        for (key, kind) in [("allowed-tools", "allow"), ("hooks", "hook")] {
            document.text(key).into_iter().for_each(|value| {
                add(kind, format!("while {} is in use: {value}", component.name))
            });
        }
    }
    Ok(powers)
}
