//! A bundle in the making, and the steps that several adapters share.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Index;
use super::plugin_folder::{self, Folders, Quirks, Style};
use crate::base::error::Result;
use crate::base::wording::abridged;
use crate::base::{parallel, syntax};
use crate::guard;
use crate::model::harness_name::{ChosenHarness, HarnessName};
use crate::space::components::Component;
use crate::space::compose::{Composition, Member};
use crate::space::document::Document;
use crate::space::hooks::HookEvent;
use crate::space::notice::Notice;
use crate::space::plugin_data;
use crate::space::servers::{self, NamedServer, Server, Servers};
use crate::space::{DATA_DIR_VARIABLE, PROJECT_DIR_VARIABLE};
use crate::store::tree::{Node, Tree};

/// The folders that a bundle will be written to.
#[derive(Debug, Clone)]
pub(crate) struct Placement {
    pub root: PathBuf,
    /// The store's folder of shared parts. `None` for a copy that needs no store.
    pub parts: Option<PathBuf>,
}

impl Placement {
    pub fn is_in_store(&self) -> bool {
        self.parts.is_some()
    }

    /// Whether its servers can find the launchers' stand-ins. `PATH` cannot hold a `:`.
    pub fn has_stand_ins(&self) -> bool {
        self.is_in_store() && !self.root.to_string_lossy().contains(':')
    }

    /// A plugin's data folder. A copy may be used with any store, so there it starts at a variable.
    fn data_folder(&self, member: &Member) -> PathBuf {
        let home = self.parts.as_deref().and_then(Path::parent);
        plugin_data::folder(
            home.unwrap_or(Path::new("${ASP_HOME}")),
            member.name.as_str(),
        )
    }
}

/// The harness that a bundle is built for.
pub(crate) trait Renderer: ChosenHarness {
    /// Adds the bundle's files to the draft.
    fn render(&self, draft: &mut Draft) -> Result<()>;
}

pub(crate) struct Draft<'a> {
    pub harness: &'static dyn Renderer,
    pub composition: &'a Composition,
    pub place: &'a Placement,
    pub tree: Tree,
    pub index: Index,
    /// What the harness cannot take as it is.
    pub notices: Vec<Notice>,
}

impl<'a> Draft<'a> {
    pub fn render(
        harness: &'static dyn Renderer,
        composition: &'a Composition,
        place: &'a Placement,
    ) -> Result<Self> {
        let mut draft = Self {
            harness,
            composition,
            place,
            tree: Tree::default(),
            index: Index::new(HarnessName::new(harness), composition),
            notices: Vec::new(),
        };
        harness.render(&mut draft)?;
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

    /// The folders that a space's variables stand for. In the store the root is the snapshot, so
    /// that bundles can share the converted texts. A working copy replaces it with its own path.
    pub fn folders(&self, member: &Member, folder: &str) -> Folders {
        let root = if self.place.is_in_store() {
            member.space.dir.clone()
        } else {
            self.plugin_root(folder)
        };
        Folders {
            root,
            data: self.place.data_folder(member),
        }
    }

    /// One of a space's texts, with its folders and options filled in.
    pub fn filled(&self, member: &Member, folder: &str, text: &str) -> String {
        let text = self.folders(member, folder).fill(text);
        member.options.in_document(&text)
    }

    pub fn document(
        &self,
        member: &Member,
        folder: &str,
        component: &Component,
    ) -> Result<Document> {
        let text = member.space.text_of(component)?;
        Ok(Document::parse(&self.filled(member, folder, &text)))
    }

    pub fn warn(&mut self, member: &Member, text: impl Display) {
        self.notices
            .push(Notice::undelivered(text.to_string()).about(&member.space.key));
    }

    /// Warns of a hook that does not run. One for an event that it could refuse is a lost guard.
    pub fn warn_of_lost_hook(&mut self, member: &Member, event: &HookEvent, text: impl Display) {
        self.notices.push(Notice {
            loses_protection: event.is_guarded(),
            ..Notice::undelivered(text.to_string()).about(&member.space.key)
        });
    }

    pub fn add_file(&mut self, path: &str, text: impl Into<Vec<u8>>) -> Result<()> {
        self.tree.put(path, Node::file(text))
    }

    pub fn add_json(&mut self, path: &str, value: &impl Serialize) -> Result<()> {
        self.add_file(path, syntax::pretty(value)?)
    }

    /// Adds every space as a plugin with its own hooks and servers.
    pub fn add_native_plugins(&mut self) -> Result<()> {
        let has_stand_ins = self.place.has_stand_ins();
        let plugins = parallel::map(&self.composition.members, |member| {
            plugin_folder::build(member, &Style::Native { has_stand_ins })
        })?;
        self.add_plugins(plugins)
    }

    /// Adds every space as a plugin without hooks or servers, for a harness that gets those from
    /// asp. Of two skills with one name the later keeps it.
    pub fn add_portable_plugins(
        &mut self,
        quirks: &Quirks,
        has_skills: impl Fn(&Member) -> bool,
    ) -> Result<()> {
        let mut taken = HashSet::new();
        let mut styled = Vec::new();
        for (member, folder) in self.members().into_iter().rev() {
            let mut skills = Vec::new();
            if has_skills(member) {
                for skill in &member.contents.skills {
                    let name = self.claim_name(&mut taken, member, "skill", &skill.name);
                    self.index.skills.push(name.clone());
                    skills.push((skill, name));
                }
            }
            let folders = self.folders(member, &folder);
            styled.push((
                member,
                Style::Portable {
                    folders,
                    skills,
                    quirks,
                },
            ));
        }
        styled.reverse();
        for (member, folder) in self.members() {
            self.warn_of_native_components(member);
            if member.space.dir.join("bin").is_dir() {
                self.index
                    .programs
                    .push(Path::new("plugins").join(folder).join("bin"));
            }
        }
        let plugins = parallel::map(&styled, |(member, style)| {
            plugin_folder::build(member, style)
        })?;
        self.add_plugins(plugins)
    }

    /// Warns of the parts that only a harness which loads the plugin by itself can take.
    fn warn_of_native_components(&mut self, member: &Member) {
        for what in plugin_folder::native_only_parts(member) {
            let harness = self.harness;
            self.warn(member, format!("its {what} are not delivered to {harness}"));
        }
    }

    fn add_plugins(&mut self, plugins: Vec<Tree>) -> Result<()> {
        self.tree.folder(Path::new("plugins"))?;
        for ((member, folder), plugin) in self.members().into_iter().zip(plugins) {
            if self.place.is_in_store() {
                let copy = format!("{}-{}", member.name, plugin.hash());
                self.index.copies.push(copy);
            }
            self.tree
                .put(Path::new("plugins").join(folder), Node::Part(plugin))?;
        }
        Ok(())
    }

    /// Takes `name` if it is free, else one with the space's name in front. Call it in reverse
    /// load order, so that the later space keeps the plain name.
    pub fn claim_name(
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
            let text = format!(
                "a later space also has a {kind} `{name}`, so this one is delivered as `{free}`"
            );
            self.warn(member, text);
        }
        free
    }

    /// Gathers the plugins' skills under `skills/`, for harnesses that search one folder.
    pub fn add_skills_folder(&mut self, has_skills: impl Fn(&Member) -> bool) -> Result<()> {
        self.tree.folder(Path::new("skills"))?;
        for (member, folder) in self.members() {
            if has_skills(member) && !member.contents.skills.is_empty() {
                let link = Node::Symlink(format!("../plugins/{folder}/skills").into());
                self.tree.put(format!("skills/{folder}"), link)?;
            }
        }
        Ok(())
    }

    /// Joins the spaces' instructions into `file`, and returns the text if there is any. A space
    /// with several instruction files gives the `preferred` one.
    pub fn add_instructions(&mut self, file: &str, preferred: &str) -> Result<Option<String>> {
        self.add_adapted_instructions(file, preferred, str::to_owned)
    }

    /// Like [`Self::add_instructions`], with each space's text passed through `adapt`.
    pub fn add_adapted_instructions(
        &mut self,
        file: &str,
        preferred: &str,
        adapt: fn(&str) -> String,
    ) -> Result<Option<String>> {
        let mut texts = Vec::new();
        for (member, folder) in self.members() {
            let text = adapt(&self.filled(member, &folder, &member.instructions(preferred)?));
            if !text.trim().is_empty() {
                texts.push(text.trim().to_owned());
            }
        }
        if texts.is_empty() {
            return Ok(None);
        }
        let joined = texts.join("\n\n") + "\n";
        self.add_file(file, joined.clone())?;
        self.index.has_instructions = true;
        file.clone_into(&mut self.index.instructions);
        Ok(Some(joined))
    }

    /// The `wanted` servers, each rooted in its plugin. A later one replaces one of its name.
    pub fn servers(&mut self, wanted: impl Fn(&NamedServer) -> bool) -> Servers {
        let format = self.harness.plugin_format();
        let mut servers = Servers::new();
        for (member, folder) in self.members() {
            for named in member.contents.servers.iter().filter(|named| wanted(named)) {
                let server = self
                    .placed(
                        member,
                        &folder,
                        &named.for_bundle(self.place.has_stand_ins()),
                    )
                    .spelled_for(format);
                let replaced = servers.insert(servers::tool_prefix(&named.name), server);
                if replaced.is_some() {
                    let name = &named.name;
                    self.warn(
                        member,
                        format!("its MCP server `{name}` replaces that of an earlier space"),
                    );
                }
            }
        }
        self.index.has_servers = !servers.is_empty();
        servers
    }

    /// A server with its space's folders and options filled in.
    fn placed(&mut self, member: &Member, folder: &str, server: &Server) -> Server {
        let names = |variable| server.texts().any(|text| text.contains(variable));
        if names(DATA_DIR_VARIABLE) {
            self.index.data_folders.push(member.name.to_string());
        }
        self.index.names_the_project |= names(PROJECT_DIR_VARIABLE);
        let data = self.place.data_folder(member);
        let project = format!("${{{}}}", guard::PROJECT_VARIABLE);
        let rooted = server.rooted_at(&self.plugin_root(folder));
        member.delivered(&rooted.map_texts(|text| {
            text.replace(DATA_DIR_VARIABLE, &data.to_string_lossy())
                .replace(PROJECT_DIR_VARIABLE, &project)
        }))
    }

    /// All servers, for a harness that gets them from asp and has only these `transports`. One
    /// with another transport would stop the harness from starting.
    pub fn portable_servers(&mut self, transports: &[&str]) -> Servers {
        let harness = self.harness;
        let mut servers = self.servers(|_| true);
        servers.retain(|name, server| {
            let transport = server.transport.as_deref().unwrap_or("stdio");
            let is_usable = transports.contains(&transport);
            if !is_usable {
                self.notices.push(Notice::undelivered(format!(
                    "{harness} has no {} transport, so the MCP server `{name}` is left out",
                    transport.to_uppercase()
                )));
            }
            is_usable
        });
        servers
    }

    /// Warns of the components of a kind that the harness has no use for.
    pub fn warn_unsupported(&mut self, kind: &str, components: impl Fn(&Member) -> &[Component]) {
        for member in &self.composition.members {
            let components = components(member);
            // The built-in space has a part for each harness, so the others' parts are no loss.
            if !components.is_empty() && !member.space.key.is_subagents() {
                let names = abridged(components.iter().map(|component| &component.name));
                let harness = self.harness;
                self.warn(
                    member,
                    format!("{harness} has no {kind}, so these are left out: {names}"),
                );
            }
        }
    }
}
