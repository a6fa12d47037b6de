//! `asp export`: targets as a Claude marketplace, for people without asp.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::json;

use super::prepare::reference;
use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax;
use crate::harness::bundle::copy::{self, Leftovers};
use crate::harness::plugin_folder::{self, Style};
use crate::model::id::Id;
use crate::model::options::HarnessId;
use crate::model::project::{GLOBAL_TARGET, Project};
use crate::space::ROOT_VARIABLE;
use crate::space::compose::{Composition, Member};
use crate::space::hooks::{Event, Handler, Hook};
use crate::store::tree::{Node, Tree};

const CONTEXT: &str = ".claude-plugin/instructions.json";

pub(crate) struct Exported {
    pub marketplace: Id,
    pub dir: PathBuf,
    pub plugins: Vec<Id>,
}

pub(crate) fn export(
    ctx: &Context,
    what: Option<&str>,
    output: &Path,
    name: Option<Id>,
) -> Result<Exported> {
    let mut project = Project::or_defaults(ctx)?;
    let single = what
        .filter(|name| !project.manifest.targets.contains_key(*name))
        .map(|text| reference(ctx, text))
        .transpose()?
        .flatten();
    let label = single
        .as_ref()
        .map(|reference| reference.id.as_str())
        .or(what)
        .map(Id::derive);
    let marketplace = name.or(label).unwrap_or_else(|| {
        Id::derive(
            &project
                .root
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
        )
    });
    let names = match single {
        Some(reference) => {
            project = project.composing(vec![reference]);
            vec![GLOBAL_TARGET.to_owned()]
        }
        None => Project::require(ctx)?.select(what.map(str::to_owned).as_slice())?,
    };
    let resolution = Resolution::as_locked(ctx, &project, &names)?;
    let mut members: IndexMap<Id, Member> = IndexMap::new();
    for name in &names {
        let composition = Composition::new(
            &resolution.spaces(name)?,
            &project.target(name)?,
            HarnessId::Claude,
        )?;
        composition
            .admit()?
            .iter()
            .for_each(|warning| ctx.warn(warning));
        for mut member in composition.members {
            let is_other = |known: &Member| {
                known.space.key != member.space.key || known.components() != member.components()
            };
            member.name =
                unreserved(&member.name).distinct(|name| members.get(name).is_some_and(is_other));
            members.insert(member.name.clone(), member);
        }
    }

    let (mut tree, mut entries) = (Tree::default(), Vec::new());
    for (name, member) in &members {
        tree.put(
            format!("plugins/{name}"),
            Node::Folder(plugin(ctx, member.clone())?),
        )?;
        entries.push(json!({
            "name": name,
            "source": format!("./plugins/{name}"),
            "description": member.space.manifest().summary().unwrap_or(name.as_str()),
        }));
    }
    let marketplace = unreserved(&marketplace);
    let listing = json!({
        "name": marketplace,
        "owner": { "name": marketplace },
        "description": "Exported by asp",
        "plugins": entries,
    });
    tree.put(
        ".claude-plugin/marketplace.json",
        Node::file(syntax::pretty(&listing)?),
    )?;
    let dir = ctx.absolute(output);
    copy::write(&tree, &dir, Leftovers::Remove)?;
    Ok(Exported {
        marketplace,
        dir,
        plugins: members.into_keys().collect(),
    })
}

/// Claude Code's validator keeps some names for its maker.
fn unreserved(name: &Id) -> Id {
    let is_reserved = ["claude-", "anthropic-", "cc-plugin-"]
        .iter()
        .any(|prefix| name.as_str().starts_with(prefix));
    if is_reserved {
        Id::derive(&format!("our-{name}"))
    } else {
        name.clone()
    }
}

fn plugin(ctx: &Context, mut member: Member) -> Result<Tree> {
    let settings = &member.space.manifest().settings;
    if member.contents.permissions != Default::default()
        || !settings.env.is_empty()
        || settings.model.is_some()
    {
        ctx.warn(format!(
            "{}: a plugin cannot carry permissions, env or a model, so they are left out",
            member.name
        ));
    }
    // No harness reads a plugin's instructions, so a hook hands them over. Copilot reads the outer key.
    let instructions = member
        .contents
        .instructions
        .first()
        .map(|name| member.space.text(name))
        .transpose()?;
    if instructions.is_some() {
        let handler = Handler::running(format!("cat \"{ROOT_VARIABLE}/{CONTEXT}\""));
        member.contents.hooks.push(Hook {
            event: Event::SessionStart,
            matcher: None,
            handler,
            only_on: None,
            named_script: None,
        });
    }
    let mut tree = plugin_folder::of(&member, &Style::Standalone)?;
    if let Some(text) = instructions {
        let context = json!({
            "additionalContext": text,
            "hookSpecificOutput": { "hookEventName": Event::SessionStart, "additionalContext": text },
        });
        tree.put(CONTEXT, Node::file(syntax::pretty(&context)?))?;
    }
    Ok(tree)
}
