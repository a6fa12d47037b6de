//! A target as files in a workspace folder, where Copilot in VS Code looks for them.

use std::collections::HashSet;
use std::path::Path;

use super::{INSTRUCTIONS, SERVERS, hooks};
use crate::base::error::Result;
use crate::harness::HarnessId;
use crate::harness::bundle;
use crate::harness::draft::{Draft, Placement};
use crate::model::id::Id;
use crate::space::components::SKILL_FILE;
use crate::space::compose::Composition;
use crate::space::notice::Notice;
use crate::store::tree::{Node, Tree};

/// Holds a copy of the bundle, whose scripts the hooks and servers run.
const BUNDLE: &str = ".asp";

/// The harness that a workspace's spaces are composed for.
pub(crate) fn harness() -> HarnessId {
    HarnessId::named("copilot").unwrap_or_default()
}

/// The files for the workspace at `dir`, and what could not be delivered.
pub(crate) fn files(
    composition: &Composition,
    dir: &Path,
    asp: &Path,
) -> Result<(Tree, Vec<Notice>)> {
    let place = Placement {
        root: dir.join(BUNDLE),
        parts: None,
    };
    let (mut draft, mut tree) = (
        Draft::render(harness(), composition, &place)?,
        Tree::default(),
    );
    let (mut skills, mut agents) = (HashSet::new(), HashSet::new());
    for (member, folder) in draft.members().into_iter().rev() {
        // VS Code wants each skill's name to be its folder's, and has commands only as skills.
        let commands = member
            .contents
            .commands
            .iter()
            .map(|command| (command, true));
        for (component, is_command) in member
            .contents
            .skills
            .iter()
            .map(|skill| (skill, false))
            .chain(commands)
        {
            let name = draft.distinct(
                &mut skills,
                member,
                "skill or command",
                Id::derive(&component.name).as_str(),
            );
            let mut document = draft.document(member, &folder, component)?;
            let description = document.description();
            document.set("name", &*name).set("description", description);
            let mut skill = Tree::default();
            if is_command {
                document.set("disable-model-invocation", true);
            } else {
                skill = Tree::overlay(&member.space.dir.join(component.folder()))?;
            }
            skill.put(SKILL_FILE, Node::file(document.render()))?;
            tree.put(format!(".github/skills/{name}"), Node::Folder(skill))?;
        }
        for agent in &member.contents.agents {
            let name = draft.distinct(
                &mut agents,
                member,
                "agent",
                Id::derive(&agent.name).as_str(),
            );
            tree.put(
                format!(".github/agents/{name}.agent.md"),
                Node::file(draft.document(member, &folder, agent)?.render()),
            )?;
        }
    }
    if let Some(instructions) = draft.tree.take(INSTRUCTIONS)? {
        tree.put(".github/copilot-instructions.md", instructions)?;
    }
    if let Some(servers) = draft
        .tree
        .take(SERVERS)?
        .filter(|_| draft.index.has_servers)
    {
        tree.put(".mcp.json", servers)?;
    }
    if !draft.index.hooks.is_empty() {
        tree.put(
            ".github/hooks/asp.json",
            Node::file(hooks::file(asp, &place.root, &draft.index)?),
        )?;
    }
    if !draft.index.env.is_empty() {
        draft.notices.push(Notice::undelivered(
            "a VS Code window cannot be given the target's `settings.env`",
        ));
    }
    let (files, warnings) = bundle::seal(draft)?;
    tree.put(BUNDLE, Node::Folder(files))?;
    Ok((tree, warnings))
}
