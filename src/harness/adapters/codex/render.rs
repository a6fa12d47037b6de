//! The files of a bundle for Codex.

use std::collections::HashSet;
use std::path::Path;

use serde_json::json;

use super::{hooks, mcp, set, to_toml};
use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::harness::commands;
use crate::harness::draft::Draft;
use crate::model::id::Id;
use crate::model::rule::Tool;
use crate::space::compose::Member;
use crate::space::document::Document;
use crate::store::tree::{Node, Tree};

pub(super) const INSTRUCTIONS: &str = "AGENTS.md";
/// What the spaces add to `config.toml`.
pub(super) const SETTINGS: &str = "codex-config.json";

pub(super) fn bundle(draft: &mut Draft) -> Result<()> {
    let has_skills = |member: &Member| member.space.manifest().codex.skills.is_on();
    let has_commands = |member: &Member| member.space.manifest().codex.prompts.is_on();
    draft.portable_plugins(has_skills)?;
    draft.skills_folder(has_skills)?;
    draft.instructions(INSTRUCTIONS, INSTRUCTIONS)?;
    draft.dispatch(&hooks::FIRED)?;
    draft.cannot_take("extensions", |member| &member.contents.extensions);
    commands::record(draft, has_commands)?;
    agents(draft)?;
    mcp::render(draft)?;

    let mut config = JsonObject::new();
    for (member, folder) in draft.members() {
        if has_commands(member) {
            commands_as_skills(draft, member, &folder)?;
        }
        for (key, value) in &member.space.manifest().codex.config {
            set(&mut config, &key.split('.').collect::<Vec<_>>(), value)?;
        }
        for rule in member
            .contents
            .permissions
            .deny
            .iter()
            .filter(|rule| matches!(rule.tool(), Tool::Read | Tool::WebFetch | Tool::WebSearch))
        {
            draft.warn(
                member,
                format!("codex cannot enforce the deny rule `{rule}`, as it has no such tool"),
            );
        }
    }
    draft.index.allow = draft
        .composition
        .permissions()
        .allow
        .iter()
        .filter(|rule| matches!(rule.tool(), Tool::Mcp(_)))
        .map(|rule| draft.unscoped(rule.as_str()))
        .collect();
    draft.json(SETTINGS, &config)
}

/// Codex has no custom commands. A skill that the model is not told about comes closest.
fn commands_as_skills(draft: &mut Draft, member: &Member, folder: &str) -> Result<()> {
    let mut part = Tree::default();
    for (number, command) in member.contents.commands.iter().enumerate() {
        let source = draft.document(member, folder, command)?;
        let mut skill = Document::new(format!(
            "`$ARGUMENTS` stands for the text that follows this skill's name in the request.\n\n{}",
            source.body
        ));
        skill
            .set("name", format!("{}:{}", member.name, command.name))
            .set("description", source.description());
        let dir = format!("{number}-{}", Id::derive(&command.name));
        part.put(format!("{dir}/SKILL.md"), Node::file(skill.render()))?;
        part.put(
            format!("{dir}/agents/openai.yaml"),
            Node::file(crate::harness::plugin_folder::MANUAL_ONLY),
        )?;
    }
    if part.is_empty() {
        Ok(())
    } else {
        draft
            .tree
            .put(format!("skills/{folder}.commands"), Node::Part(part))
    }
}

fn agents(draft: &mut Draft) -> Result<()> {
    draft.tree.folder(Path::new("agents"))?;
    let mut taken = HashSet::new();
    for (member, folder) in draft.members().into_iter().rev() {
        for agent in &member.contents.agents {
            let document = draft.document(member, &folder, agent)?;
            let name = Id::derive(&document.text("name").unwrap_or_else(|| agent.name.clone()));
            let name = draft.distinct(&mut taken, member, "agent", name.as_str());
            let instructions = Some(document.body.trim())
                .filter(|body| !body.is_empty())
                .map_or_else(|| document.description(), str::to_owned);
            let role = json!({ "name": name, "description": document.description(), "developer_instructions": instructions });
            draft.file(&format!("agents/{name}.toml"), to_toml(&role)?)?;
        }
    }
    Ok(())
}
