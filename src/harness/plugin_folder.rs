//! A space as a plugin folder: its snapshot, changed in as few places as possible.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::draft::rooted;
use crate::base::error::Result;
use crate::base::{files, limits, shell, syntax};
use crate::space::components::{Component, SKILL_FILE};
use crate::space::compose::Member;
use crate::space::document::{Document, Frontmatter};
use crate::space::hooks::{HOOKS_JSON, Handler, HookTable};
use crate::space::servers::{self, ServerFile};
use crate::space::{self, plugin};
use crate::store::tree::{Node, Tree};

/// Codex's form of `disable-model-invocation`, in a skill's `agents/openai.yaml`.
pub(super) const MANUAL_ONLY: &str = "policy:\n  allow_implicit_invocation: false\n";

pub(crate) enum Style<'a> {
    /// For Claude Code, which gets `mcp/mcp.json` by another way.
    Native,
    /// For a harness that asp does not start: everything must be in the plugin.
    Standalone,
    /// For harnesses that get hooks and servers from asp, and are strict about frontmatter.
    Portable {
        root: PathBuf,
        skills: Vec<(&'a Component, String)>,
    },
}

pub(crate) fn of(member: &Member, style: &Style) -> Result<Tree> {
    let mut view = View {
        member,
        style,
        tree: Tree::overlay(&member.space.dir)?,
    };
    view.drop_other_configuration()?;
    view.manifest()?;
    view.skills()?;
    view.documents("commands", &member.contents.commands)?;
    view.documents("agents", &member.contents.agents)?;
    view.hooks()?;
    view.servers()?;
    Ok(view.tree)
}

/// A handler whose command survives spaces in the plugin's path.
pub(crate) fn protected(handler: &Handler) -> Handler {
    let mut handler = handler.clone();
    if handler.args.is_none() {
        handler.command = handler.command.map(|command| {
            ["CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR"]
                .iter()
                .fold(command, |command, name| {
                    shell::protect_variable(&command, name)
                })
        });
    }
    handler
}

struct View<'a> {
    member: &'a Member,
    style: &'a Style<'a>,
    tree: Tree,
}

impl View<'_> {
    fn source(&self, path: impl AsRef<Path>) -> PathBuf {
        self.member.space.dir.join(path)
    }

    fn remove(&mut self, path: impl AsRef<Path>) -> Result<()> {
        if self.tree.may_hold(path.as_ref()) && self.source(&path).symlink_metadata().is_ok() {
            self.tree.take(path)?;
        }
        Ok(())
    }

    /// A harness would load these beside what is generated here, past `only` and `except`.
    fn drop_other_configuration(&mut self) -> Result<()> {
        let others = [
            plugin::ENTRY,
            ".claude-plugin/marketplace.json",
            ".plugin/plugin.json",
            HOOKS_JSON,
            "hooks.json",
        ];
        others
            .into_iter()
            .chain(plugin::MANIFESTS)
            .chain([servers::PLUGIN_FILE, "mcp.json", ".github/mcp.json"])
            .try_for_each(|path| self.remove(path))
    }

    fn manifest(&mut self) -> Result<()> {
        let (manifest, mut fields) = (
            self.member.space.manifest(),
            self.member.contents.plugin.descriptive(),
        );
        let info = &manifest.plugin;
        let version = manifest
            .plugin_version()
            .map_or_else(|| "0.0.0".to_owned(), ToString::to_string);
        let own = serde_json::json!({
            "name": self.member.name, "version": version, "description": manifest.summary(),
            "author": info.author.as_ref().filter(|author| author.name.is_some()),
            "homepage": info.homepage, "repository": info.repository, "license": info.license, "keywords": info.keywords,
        });
        fields.extend(
            own.as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        // Claude Code refuses the whole plugin for one of these in another shape.
        if let Some(Value::String(name)) = fields.get("author") {
            fields["author"] = serde_json::json!({ "name": name });
        }
        fields.retain(|key, value| {
            !matches!(key.as_str(), "repository" | "homepage" | "license") || value.is_string()
        });
        self.tree
            .put(plugin::MANIFEST, Node::file(syntax::pretty(&fields)?))
    }

    /// Removes what a harness would find under `folder` though the target does not have it there.
    fn prune(
        &mut self,
        folder: &str,
        is_component: impl Fn(&Path) -> bool,
        stays: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let dir = self.source(folder);
        // What the walk cannot enter, such as a link in a circle, a harness cannot enter either.
        for entry in walkdir::WalkDir::new(&dir)
            .follow_links(true)
            .max_depth(8)
            .into_iter()
            .take(limits::SPACE_FILES)
            .flatten()
        {
            let path =
                Path::new(folder).join(entry.path().strip_prefix(&dir).unwrap_or(entry.path()));
            if entry.file_type().is_file() && is_component(&path) && !stays(&path) {
                self.tree.take(path)?;
            }
        }
        Ok(())
    }

    fn is_selection(&self, key: &str) -> bool {
        self.member.is_trimmed || self.member.contents.plugin.paths(key).is_some()
    }

    fn skills(&mut self) -> Result<()> {
        let skills: Vec<(&Component, String)> = match self.style {
            Style::Portable { skills, .. } => skills.clone(),
            _ => self
                .member
                .contents
                .skills
                .iter()
                .map(|skill| (skill, skill.name.clone()))
                .collect(),
        };
        let home = |name: &str| Path::new("skills").join(name);
        let is_settled =
            |(skill, name): &(&Component, String)| skill.file == home(name).join(SKILL_FILE);
        if self.is_selection("skills") || !skills.iter().all(is_settled) {
            let stays = |path: &Path| {
                skills
                    .iter()
                    .any(|entry| is_settled(entry) && path.starts_with(entry.0.folder()))
            };
            self.prune(
                "skills",
                |path| {
                    path.file_name()
                        .is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))
                },
                stays,
            )?;
            self.remove(SKILL_FILE)?;
        }
        for entry @ (skill, name) in &skills {
            let (folder, file) = (home(name), home(name).join(SKILL_FILE));
            if !is_settled(entry) {
                let mut moved = Tree::overlay(&self.source(skill.folder()))?;
                moved.take(skill.file.file_name().unwrap_or_default())?;
                moved.put(SKILL_FILE, Node::copy(self.source(&skill.file)))?;
                self.tree.put(&folder, Node::Folder(moved))?;
            }
            if let Some(text) = self.normalized(skill, Some(name))? {
                self.tree.put(file, Node::file(text))?;
            }
            if matches!(self.style, Style::Portable { .. }) {
                let policy = Path::new("agents/openai.yaml");
                if skill.is_manual && !self.source(skill.folder()).join(policy).exists() {
                    self.tree
                        .put(folder.join(policy), Node::file(MANUAL_ONLY))?;
                }
                // Pi obeys these, and a skill often ignores all its files.
                for ignore in [".gitignore", ".ignore", ".fdignore"] {
                    self.remove(home(ignore))?;
                    if self.source(skill.folder()).join(ignore).exists() {
                        self.tree.take(folder.join(ignore))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn documents(&mut self, folder: &str, components: &[Component]) -> Result<()> {
        // Copilot does not look for agents in subfolders.
        let separator = if folder == "agents" && matches!(self.style, Style::Portable { .. }) {
            "-"
        } else {
            "/"
        };
        let home = |component: &Component| {
            PathBuf::from(format!(
                "{folder}/{}.md",
                component.name.replace(':', separator)
            ))
        };
        let is_settled = |component: &Component| component.file == home(component);
        if self.is_selection(folder) || !components.iter().all(is_settled) {
            let stays = |path: &Path| {
                components
                    .iter()
                    .any(|component| is_settled(component) && component.file == path)
            };
            self.prune(folder, files::is_markdown, stays)?;
        }
        for component in components {
            match self.normalized(component, None)? {
                Some(text) => self.tree.put(home(component), Node::file(text))?,
                // Claude Code skips a subfolder that is a link.
                None if is_settled(component) && !component.name.contains(':') => {}
                None => self
                    .tree
                    .put(home(component), Node::copy(self.source(&component.file)))?,
            }
        }
        Ok(())
    }

    /// The text to deliver in place of a document, unless it can go as it is. `skill` is a skill's name.
    fn normalized(&self, component: &Component, skill: Option<&str>) -> Result<Option<String>> {
        if component.is_portable && skill.is_none_or(|name| name == component.name) {
            return Ok(None);
        }
        let space = &self.member.space;
        let (saved, is_as_saved) = match space::read_inside(
            &space.dir,
            &space.origin,
            &component.file,
            limits::DOCUMENT_BYTES,
        ) {
            Err(_) if space.identity.is_foreign => (space.text(&component.file)?, false),
            saved => (saved?.unwrap_or_default(), true),
        };
        let mut text = files::plain_text(&saved).into_owned();
        if text.trim_start().starts_with("---") {
            text = text.trim_start().to_owned();
        }
        let is_strict = !matches!(self.style, Style::Native);
        if let Style::Portable { root, .. } = self.style {
            text = rooted(&text, root);
            if let Some(name) = skill {
                text = text.replace(
                    space::SKILL_VARIABLE,
                    &root.join(component.folder()).to_string_lossy(),
                );
                let mut document = Document::parse(&text);
                if !document.is_skill(name) {
                    text = document.make_skill(name).render();
                }
            }
        }
        if is_strict
            && let document = Document::parse(&text)
            && document.frontmatter == Frontmatter::Loose
        {
            text = document.render();
        }
        Ok((text != saved || !is_as_saved).then_some(text))
    }

    fn hooks(&mut self) -> Result<()> {
        let mut table = HookTable::default();
        for hook in &self.member.contents.hooks {
            table.add(
                &hook.event,
                hook.matcher.as_deref(),
                protected(&hook.handler),
            );
            hook.scripts()
                .iter()
                .try_for_each(|(script, is_started)| self.hook_script(script, *is_started))?;
        }
        if table.hooks.is_empty() || matches!(self.style, Style::Portable { .. }) {
            return Ok(());
        }
        self.tree
            .put(HOOKS_JSON, Node::file(syntax::pretty(&table)?))
    }

    /// A guard that cannot start lets everything through, so its mode and line ends are mended.
    fn hook_script(&mut self, script: &Path, is_started: bool) -> Result<()> {
        let from = self.source(script);
        let Some(size) = from
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file())
            .map(|metadata| metadata.len())
        else {
            return Ok(());
        };
        let text = (size <= limits::CONFIG_BYTES)
            .then(|| fs_err::read(&from))
            .transpose()?
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let is_for_a_shell = |text: &String| {
            files::without_bom(text).starts_with("#!")
                || script.extension().is_some_and(|e| e == "sh")
        };
        let mended = text.filter(is_for_a_shell).and_then(|text| {
            Some(files::without_bom(&text).replace("\r\n", "\n")).filter(|new| *new != text)
        });
        match mended {
            Some(text) => self.tree.put(
                script,
                Node::File {
                    bytes: text.into_bytes(),
                    executable: true,
                },
            ),
            None if is_started && !files::is_executable(&from) => self.tree.put(
                script,
                Node::Copy {
                    from,
                    executable: true,
                },
            ),
            None => Ok(()),
        }
    }

    fn servers(&mut self) -> Result<()> {
        let own = self
            .member
            .contents
            .servers
            .iter()
            .filter(|named| match self.style {
                Style::Native => named.is_scoped(),
                Style::Standalone => true,
                Style::Portable { .. } => false,
            });
        let file = ServerFile {
            servers: own
                .map(|named| {
                    (
                        named.name.clone(),
                        named.server.clone().changing_directory_itself(),
                    )
                })
                .collect(),
        };
        if file.servers.is_empty() {
            Ok(())
        } else {
            self.tree
                .put(servers::PLUGIN_FILE, Node::file(syntax::pretty(&file)?))
        }
    }
}
