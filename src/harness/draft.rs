//! A bundle in the making, and the steps that several adapters share.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::plugin_folder::{self, Style};
use crate::base::error::Result;
use crate::base::{parallel, syntax};
use crate::harness::HarnessId;
use crate::harness::bundle::Index;
use crate::harness::hook::{self, Dispatch};
use crate::model::rule::Rule;
use crate::space::ROOT_VARIABLE;
use crate::space::components::Component;
use crate::space::compose::{Composition, Member};
use crate::space::document::Document;
use crate::space::hooks::Event;
use crate::space::notice::Notice;
use crate::space::servers::{self, Servers};
use crate::store::tree::{Node, Tree};

/// Where a bundle will stand.
#[derive(Debug, Clone)]
pub(crate) struct Placement {
    pub root: PathBuf,
    /// The store's folder of shared parts. `None` for a copy that needs no store.
    pub parts: Option<PathBuf>,
}

pub(crate) struct Draft<'a> {
    pub harness: HarnessId,
    pub composition: &'a Composition,
    pub place: &'a Placement,
    pub tree: Tree,
    pub index: Index,
    /// What the harness cannot take as it is.
    pub notices: Vec<Notice>,
}

impl<'a> Draft<'a> {
    pub fn render(
        harness: HarnessId,
        composition: &'a Composition,
        place: &'a Placement,
    ) -> Result<Self> {
        let index = Index::new(harness, composition);
        let mut draft = Self {
            harness,
            composition,
            place,
            tree: Tree::default(),
            index,
            notices: Vec::new(),
        };
        harness.adapter().render(&mut draft)?;
        Ok(draft)
    }

    /// Each space with the name of its folder under `plugins/`.
    pub fn members(&self) -> Vec<(&'a Member, String)> {
        self.composition
            .members
            .iter()
            .zip(self.index.plugins.clone())
            .collect()
    }

    pub fn plugin_root(&self, folder: &str) -> PathBuf {
        self.place.root.join("plugins").join(folder)
    }

    /// A space's folder for use in its own texts. In the store it must not depend on the bundle.
    pub fn text_root(&self, member: &Member, folder: &str) -> PathBuf {
        if self.place.parts.is_some() {
            member.space.dir.clone()
        } else {
            self.plugin_root(folder)
        }
    }

    pub fn document(
        &self,
        member: &Member,
        folder: &str,
        component: &Component,
    ) -> Result<Document> {
        Ok(Document::parse(&rooted(
            &member.space.text(&component.file)?,
            &self.text_root(member, folder),
        )))
    }

    pub fn warn(&mut self, member: &Member, what: impl std::fmt::Display) {
        self.notices
            .push(Notice::undelivered(what.to_string()).about(&member.space.key));
    }

    pub fn file(&mut self, path: &str, text: impl Into<Vec<u8>>) -> Result<()> {
        self.tree.put(path, Node::file(text))
    }

    pub fn json(&mut self, path: &str, value: &impl Serialize) -> Result<()> {
        self.file(path, syntax::pretty(value)?)
    }

    /// Adds every space as a plugin that Claude Code loads.
    pub fn native_plugins(&mut self) -> Result<()> {
        let views = parallel::map(&self.members(), |(member, _)| {
            plugin_folder::of(member, &Style::Native)
        })?;
        self.add_plugins(views)
    }

    /// Adds every space with skills that any harness lists, and without hooks or servers of its own.
    /// Of two skills with one name the later keeps it.
    pub fn portable_plugins(&mut self, has_skills: impl Fn(&Member) -> bool) -> Result<()> {
        let (mut taken, mut styled) = (HashSet::new(), Vec::new());
        for (member, folder) in self.members().into_iter().rev() {
            let mut skills = Vec::new();
            for skill in member.contents.skills.iter().filter(|_| has_skills(member)) {
                let name = self.distinct(&mut taken, member, "skill", &skill.name);
                self.index.skills.push(name.clone());
                skills.push((skill, name));
            }
            styled.push((
                member,
                Style::Portable {
                    root: self.text_root(member, &folder),
                    skills,
                },
            ));
        }
        styled.reverse();
        let with_programs = self
            .members()
            .into_iter()
            .filter(|(member, _)| member.space.dir.join("bin").is_dir());
        self.index.programs = with_programs
            .map(|(_, folder)| Path::new("plugins").join(folder).join("bin"))
            .collect();
        let views = parallel::map(&styled, |(member, style)| plugin_folder::of(member, style))?;
        self.add_plugins(views)
    }

    /// `name` if it is free, else one with the space's name in front. Call in reverse load order.
    pub fn distinct(
        &mut self,
        taken: &mut HashSet<String>,
        member: &Member,
        kind: &str,
        name: &str,
    ) -> String {
        let mut free = name.to_owned();
        while !taken.insert(free.to_lowercase()) {
            free = format!("{}-{free}", member.name);
        }
        if free != name {
            self.warn(
                member,
                format!(
                    "a later space also has a {kind} `{name}`, so this one is delivered as `{free}`"
                ),
            );
        }
        free
    }

    fn add_plugins(&mut self, views: Vec<Tree>) -> Result<()> {
        self.tree.folder(Path::new("plugins"))?;
        for (folder, view) in self.index.plugins.iter().zip(views) {
            self.tree
                .put(Path::new("plugins").join(folder), Node::Part(view))?;
        }
        Ok(())
    }

    /// Gathers the plugins' skills under `skills/`, for harnesses that search one folder.
    pub fn skills_folder(&mut self, has_skills: impl Fn(&Member) -> bool) -> Result<()> {
        self.tree.folder(Path::new("skills"))?;
        for (_, folder) in self
            .members()
            .iter()
            .filter(|(member, _)| has_skills(member) && !member.contents.skills.is_empty())
        {
            self.tree.put(
                format!("skills/{folder}"),
                Node::Symlink(format!("../plugins/{folder}/skills").into()),
            )?;
        }
        Ok(())
    }

    /// Joins the spaces' instructions into `file`. A space with several gives the `preferred` one.
    pub fn instructions(&mut self, file: &str, preferred: &str) -> Result<Option<String>> {
        let mut texts = Vec::new();
        for (member, folder) in self.members() {
            let names = &member.contents.instructions;
            if let Some(name) = names
                .iter()
                .find(|name| **name == preferred)
                .or(names.first())
            {
                texts.push(rooted(
                    member.space.text(name)?.trim(),
                    &self.text_root(member, &folder),
                ));
            }
        }
        texts.retain(|text| !text.is_empty());
        if texts.is_empty() {
            return Ok(None);
        }
        let joined = texts.join("\n\n") + "\n";
        self.file(file, joined.clone())?;
        self.index.has_instructions = true;
        Ok(Some(joined))
    }

    /// The servers that are `wanted`, each rooted in its plugin. A later one replaces one of its name.
    pub fn servers(
        &mut self,
        wanted: impl Fn(&crate::space::servers::NamedServer) -> bool,
    ) -> Servers {
        let (members, mut servers) = (self.members(), Servers::new());
        for (member, folder) in &members {
            for named in member.contents.servers.iter().filter(|named| wanted(named)) {
                let server = named.server.rooted_at(&self.plugin_root(folder));
                if servers
                    .insert(servers::tool_prefix(&named.name), server)
                    .is_some()
                {
                    self.warn(
                        member,
                        format!(
                            "its MCP server `{}` replaces that of an earlier space",
                            named.name
                        ),
                    );
                }
            }
        }
        self.index.has_servers = !servers.is_empty();
        servers
    }

    pub fn servers_without_sse(&mut self) -> Servers {
        let (mut servers, harness) = (self.servers(|_| true), self.harness);
        for (name, _) in
            servers.extract_if(.., |_, server| server.transport.as_deref() == Some("sse"))
        {
            self.notices.push(Notice::undelivered(format!(
                "{harness} has no SSE transport, so the MCP server `{name}` is left out"
            )));
        }
        servers
    }

    /// Writes what `asp hook` needs to run the hooks and enforce the deny rules.
    pub fn dispatch(&mut self, fired: &[Event]) -> Result<()> {
        let members = self.members();
        let mut dispatch = Dispatch {
            spaces: members
                .iter()
                .map(|(member, _)| member.id().to_owned())
                .collect(),
            servers: self
                .composition
                .servers(|_| true)
                .keys()
                .map(|name| servers::tool_prefix(name))
                .collect(),
            ..Dispatch::default()
        };
        for (member, folder) in &members {
            for rule in &member.contents.permissions.deny {
                let rule = Rule::from(self.unscoped(rule.as_str()));
                match rule.check() {
                    Ok(()) => dispatch.deny.push(rule),
                    Err(error) => return Err(error.context(&member.space.key)),
                }
            }
            for hook in &member.contents.hooks {
                if hook.handler.kind != "command" || !fired.contains(&hook.event) {
                    let harness = self.harness;
                    self.warn(
                        member,
                        format!(
                            "{harness} cannot run its `{}` hook of type `{}`",
                            hook.event, hook.handler.kind
                        ),
                    );
                    continue;
                }
                dispatch.hooks.push(hook::Entry {
                    event: hook.event.clone(),
                    matcher: hook
                        .matcher
                        .as_deref()
                        .map(|matcher| self.unscoped(matcher)),
                    handler: plugin_folder::protected(&hook.handler),
                    plugin: member.name.to_string(),
                    folder: folder.clone(),
                });
            }
        }
        self.index.hooks = dispatch.subscriptions();
        self.json(hook::TABLE, &dispatch)
    }

    /// Only Claude Code puts a plugin's name into the names of its MCP tools.
    pub fn unscoped(&self, text: &str) -> String {
        let members = self
            .composition
            .members
            .iter()
            .filter(|_| text.contains("mcp__plugin_"));
        members.fold(text.to_owned(), |text, member| {
            text.replace(&format!("mcp__plugin_{}_", member.name), "mcp__")
        })
    }

    /// Names the components of a kind that the harness has no use for.
    pub fn cannot_take(&mut self, kind: &str, components: impl Fn(&Member) -> &[Component]) {
        for (member, _) in self
            .members()
            .into_iter()
            .filter(|(member, _)| !components(member).is_empty())
        {
            let names = crate::base::wording::abridged(
                components(member).iter().map(|component| &component.name),
            );
            self.warn(
                member,
                format!(
                    "{} has no {kind}, so these are left out: {names}",
                    self.harness
                ),
            );
        }
    }
}

pub(super) fn rooted(text: &str, root: &Path) -> String {
    text.replace(ROOT_VARIABLE, &root.to_string_lossy())
}
