//! A space as a plugin folder: its snapshot, changed in as few places as possible.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::base::{files, limits, syntax};
use crate::model::harness_name::PluginFormat;

use crate::space::components::{Component, SKILL_FILE, is_skill_file};
use crate::space::compose::Member;
use crate::space::document::{Document, Frontmatter};
use crate::space::hooks::{HOOKS_JSON, Handler, HookFormat, HookTable};
use crate::space::servers::{self, ServerFile};
use crate::space::{self, SKILL_DIR_NAME, SKILL_VARIABLE, options, plugin, skill_policy};
use crate::space::{DATA_DIR_VARIABLE, with_root};
use crate::store::tree::{Node, Tree};
use serde::{Deserialize, Serialize};

/// What stands for a space's variables in the texts that the model reads.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Folders {
    /// The space's own folder.
    pub root: PathBuf,
    /// The folder for data that outlives an upgrade.
    pub data: PathBuf,
}

impl Folders {
    pub fn fill(&self, text: &str) -> String {
        with_root(text, &self.root).replace(DATA_DIR_VARIABLE, &self.data.to_string_lossy())
    }
}

pub(crate) enum Style<'a> {
    /// For a harness that loads the plugin's hooks and servers, but not `mcp/mcp.json`.
    Native { has_stand_ins: bool },
    /// For a harness that asp does not start: everything must be in the plugin.
    Standalone,
    /// For a harness that gets hooks and servers from asp, and is strict about frontmatter.
    Portable {
        folders: Folders,
        /// The skills to deliver, each with the name that it gets.
        skills: Vec<(&'a Component, String)>,
        quirks: &'a Quirks,
    },
}

/// What one harness needs changed in a portable plugin.
pub(crate) struct Quirks {
    /// Whether a file beside a skill must say that only a person may invoke it.
    pub reads_skill_policy: bool,
    /// Files that would make the harness overlook a skill.
    pub ignore_files: &'static [&'static str],
    /// Whether it loads a skill file that is a link, however deep that lies.
    pub follows_skill_links: bool,
    /// Whether agents must lie directly in `agents/`.
    pub needs_flat_agents: bool,
}

impl Quirks {
    pub const NONE: Self = Self {
        reads_skill_policy: false,
        ignore_files: &[],
        follows_skill_links: false,
        needs_flat_agents: false,
    };
}

/// The kinds of a space's parts that only a harness which loads the plugin by itself can take.
pub(crate) fn native_only_parts(member: &Member) -> impl Iterator<Item = &'static str> {
    let parts = [
        ("language servers", "lspServers", ".lsp.json"),
        ("monitors", "monitors", "monitors/monitors.json"),
        ("output styles", "outputStyles", "output-styles"),
    ];
    parts.into_iter().filter_map(|(what, key, usual_path)| {
        let mut declared = member.contents.plugin.values_or_experimental(key);
        (declared.next().is_some() || member.space.dir.join(usual_path).exists()).then_some(what)
    })
}

pub(crate) fn build(member: &Member, style: &Style) -> Result<Tree> {
    let mut plugin = PluginFolder {
        member,
        style,
        tree: Tree::overlay(&member.space.dir)?,
    };
    plugin.remove_original_configuration()?;
    if member.hides_cases {
        for dir in space::cases::folders_in(&member.space.dir) {
            plugin.remove(files::relative_path(&dir, &member.space.dir))?;
        }
    }
    plugin.write_manifest()?;
    plugin.place_skills()?;
    plugin.place_documents("commands", &member.contents.commands)?;
    plugin.place_documents("agents", &member.contents.agents)?;
    plugin.write_hooks()?;
    plugin.write_servers()?;
    Ok(plugin.tree)
}

struct PluginFolder<'a> {
    member: &'a Member,
    style: &'a Style<'a>,
    tree: Tree,
}

impl<'a> PluginFolder<'a> {
    fn quirks(&self) -> &'a Quirks {
        match self.style {
            Style::Portable { quirks, .. } => quirks,
            Style::Native { .. } | Style::Standalone => &Quirks::NONE,
        }
    }

    /// A file's place in the snapshot.
    fn source(&self, path: impl AsRef<Path>) -> PathBuf {
        self.member.space.dir.join(path)
    }

    fn remove(&mut self, path: impl AsRef<Path>) -> Result<()> {
        if self.tree.may_hold(path.as_ref()) && self.source(&path).symlink_metadata().is_ok() {
            self.tree.take(path)?;
        }
        Ok(())
    }

    /// A harness would load these files beside the generated ones, past `only` and `except`.
    fn remove_original_configuration(&mut self) -> Result<()> {
        let others = [
            plugin::ENTRY,
            ".claude-plugin/marketplace.json",
            HOOKS_JSON,
            "hooks.json",
            servers::PLUGIN_FILE,
            "mcp.json",
            ".github/mcp.json",
        ];
        for path in others.into_iter().chain(plugin::MANIFESTS) {
            self.remove(path)?;
        }
        Ok(())
    }

    fn write_manifest(&mut self) -> Result<()> {
        let manifest = self.member.space.manifest();
        let info = &manifest.plugin;
        let version = match manifest.plugin_version() {
            Some(version) => version.to_string(),
            None => "0.0.0".to_owned(),
        };
        let author = info.author.as_ref().filter(|author| author.name.is_some());
        let mut fields: JsonObject = self.member.contents.plugin.descriptive();
        for (key, value) in [
            ("name", json!(self.member.name)),
            ("version", json!(version)),
            ("description", json!(manifest.summary())),
            ("author", json!(author)),
            ("homepage", json!(info.homepage)),
            ("repository", json!(info.repository)),
            ("license", json!(info.license)),
            ("keywords", json!(info.keywords)),
        ] {
            if !value.is_null() {
                fields.insert(key.to_owned(), value);
            }
        }
        // Claude Code 2.1.358 refuses the whole plugin for one of these in another shape.
        if let Some(Value::String(name)) = fields.get("author") {
            fields["author"] = json!({ "name": name });
        }
        fields.retain(|key, value| {
            !matches!(key.as_str(), "repository" | "homepage" | "license") || value.is_string()
        });
        if matches!(self.style, Style::Native { .. }) {
            self.fill_in_options(&mut fields);
        }
        self.tree
            .put(plugin::MANIFEST, Node::file(syntax::pretty(&fields)?))
    }

    /// asp fills the options in, so the harness must not wait for them. It gets their values as
    /// defaults, for the components that asp passes on unread.
    fn fill_in_options(&self, manifest: &mut JsonObject) {
        let Some(Value::Object(declared)) = manifest.get_mut(options::DECLARATION_KEY) else {
            return;
        };
        for declaration in declared.values_mut().filter_map(Value::as_object_mut) {
            declaration.shift_remove("required");
        }
        for (key, text) in self.member.options.plain() {
            if let Some(Value::Object(declaration)) = declared.get_mut(key)
                && !text.is_empty()
            {
                declaration.insert("default".to_owned(), json!(text));
            }
        }
    }

    /// Removes the `unwanted` files below `folder`, which a harness would otherwise find there.
    fn prune(&mut self, folder: &str, unwanted: impl Fn(&Path) -> bool) -> Result<()> {
        let dir = self.source(folder);
        let walk = walkdir::WalkDir::new(&dir).follow_links(true).max_depth(8);
        // What the walk cannot enter, such as a link in a circle, a harness cannot enter either.
        for entry in walk.into_iter().take(limits::SPACE_FILES).flatten() {
            let inner = entry.path().strip_prefix(&dir).unwrap_or(entry.path());
            let path = Path::new(folder).join(inner);
            if entry.file_type().is_file() && unwanted(&path) {
                self.tree.take(path)?;
            }
        }
        Ok(())
    }

    /// Whether the folder `key` may hold components that the target does not have.
    fn may_hold_extras(&self, key: &str) -> bool {
        let contents = &self.member.contents;
        self.member.is_trimmed
            || contents.plugin.paths(key).is_some()
            || contents.has_oversized_files
    }

    /// Puts each skill at `skills/NAME/SKILL.md`, which is where every harness looks.
    fn place_skills(&mut self) -> Result<()> {
        let skills: Vec<(&Component, String)> = match self.style {
            Style::Portable { skills, .. } => skills.clone(),
            Style::Native { .. } | Style::Standalone => {
                let all = self.member.contents.skills.iter();
                all.map(|skill| (skill, skill.name.clone())).collect()
            }
        };
        let folder_for = |name: &str| Path::new("skills").join(name);
        let is_in_place =
            |skill: &Component, name: &str| skill.file == folder_for(name).join(SKILL_FILE);

        let mut staying = HashSet::new();
        for (skill, name) in &skills {
            if is_in_place(skill, name) {
                staying.insert(skill.folder());
            }
        }
        let strays = &self.member.contents.stray_skills;
        // Claude Code looks no deeper than `skills/NAME`, and a skill may read those below.
        let is_native = matches!(self.style, Style::Native { .. });
        if self.may_hold_extras("skills") || staying.len() < skills.len() || !strays.is_empty() {
            self.prune("skills", |path| {
                is_skill_file(path)
                    && !path.ancestors().any(|folder| staying.contains(folder))
                    && !(is_native && path.iter().count() > 3 && strays.iter().any(|it| it == path))
            })?;
            self.remove(SKILL_FILE)?;
        }

        for (skill, name) in &skills {
            let folder = folder_for(name);
            if !is_in_place(skill, name) {
                let mut moved = Tree::overlay(&self.source(skill.folder()))?;
                moved.take(skill.file.file_name().unwrap_or_default())?;
                moved.put(SKILL_FILE, Node::copy(self.source(&skill.file)))?;
                self.tree.put(&folder, Node::Folder(moved))?;
            }
            if let Some(text) = self.converted(skill, Some(name))? {
                self.tree.put(folder.join(SKILL_FILE), Node::file(text))?;
            }
            self.apply_skill_quirks(skill, &folder)?;
            if matches!(self.style, Style::Portable { .. }) {
                self.hide_inner_skills(skill, &folder)?;
            }
        }
        Ok(())
    }

    /// Turns each skill file inside `skill` into a link, which can be read but is not loaded.
    fn hide_inner_skills(&mut self, skill: &Component, folder: &Path) -> Result<()> {
        const RENAMED: &str = "SKILL.inner.md";
        for file in &self.member.contents.stray_skills {
            if let Ok(inner) = file.strip_prefix(skill.folder())
                && *file != skill.file
            {
                let place = folder.join(inner);
                let mut copy = Node::copy(self.source(file));
                if self.quirks().follows_skill_links {
                    // Frontmatter counts only on the first line, and a file without it is no skill.
                    let bytes = limits::read_file(&self.source(file), limits::SPACE_BYTES)?;
                    copy = Node::file([b"\n", &bytes[..]].concat());
                }
                self.tree.put(place.with_file_name(RENAMED), copy)?;
                self.tree.put(place, Node::Symlink(RENAMED.into()))?;
            }
        }
        Ok(())
    }

    fn apply_skill_quirks(&mut self, skill: &Component, folder: &Path) -> Result<()> {
        let source = self.source(skill.folder());
        if self.quirks().reads_skill_policy
            && skill.is_manual
            && let Some(text) = skill_policy::manual_for_codex(&self.member.space, skill)
        {
            self.tree
                .put(folder.join(skill_policy::POLICY_FILE), Node::file(text))?;
        }
        for file in self.quirks().ignore_files {
            self.remove(Path::new("skills").join(file))?;
            if source.join(file).exists() {
                self.tree.take(folder.join(file))?;
            }
        }
        Ok(())
    }

    /// Puts each command or agent at `FOLDER/NAME.md`. A `:` in its name stands for a subfolder.
    fn place_documents(&mut self, folder: &str, components: &[Component]) -> Result<()> {
        let is_flat = folder == "agents" && self.quirks().needs_flat_agents;
        let separator = if is_flat { "-" } else { "/" };
        let file_for = |component: &Component| {
            PathBuf::from(format!(
                "{folder}/{}.md",
                component.name.replace(':', separator)
            ))
        };
        let is_in_place = |component: &Component| component.file == file_for(component);
        if self.may_hold_extras(folder) || !components.iter().all(is_in_place) {
            let in_place = components.iter().filter(|component| is_in_place(component));
            let staying: HashSet<&Path> = in_place.map(|component| &*component.file).collect();
            self.prune(folder, |path| {
                files::is_markdown(path) && !staying.contains(path)
            })?;
        }
        for component in components {
            if let Some(text) = self.converted(component, None)? {
                self.tree.put(file_for(component), Node::file(text))?;
            } else if !is_in_place(component) || component.name.contains(':') {
                // Claude Code 2.1.358 skips a subfolder that is a link, so nested files are copied.
                let copy = Node::copy(self.source(&component.file));
                self.tree.put(file_for(component), copy)?;
            }
        }
        Ok(())
    }

    /// The text to deliver in place of a document, unless it can go as it is. For a skill,
    /// `skill_name` is the name that it is delivered under.
    fn converted(&self, component: &Component, skill_name: Option<&str>) -> Result<Option<String>> {
        if component.is_portable
            && !component.has_hooks
            && skill_name.is_none_or(|name| name == component.name)
        {
            return Ok(None);
        }
        let space = &self.member.space;
        let saved = match space::read_inside(
            &space.dir,
            &space.origin,
            &component.file,
            limits::DOCUMENT_BYTES,
        ) {
            _ if component.text.is_some() => None,
            Ok(saved) => Some(saved.unwrap_or_default()),
            // Somebody else's file is delivered even if it is not UTF-8.
            Err(_) if space.identity.is_foreign => None,
            Err(error) => return Err(error),
        };
        let mut text = match &saved {
            Some(saved) => files::plain_text(saved).into_owned(),
            None => space.text_of(component)?,
        };
        if text.trim_start().starts_with("---") {
            text = text.trim_start().to_owned();
        }
        if !matches!(self.style, Style::Standalone) {
            text = self.member.options.in_document(&text);
        }
        let runs_hooks = !matches!(self.style, Style::Portable { .. }) && component.has_hooks;
        if runs_hooks && skill_name.is_some() && text.contains(SKILL_DIR_NAME) {
            let mut document = Document::parse(&text);
            if let Some(hooks) = document.fields.get_mut("hooks")
                && hooks.to_string().contains(SKILL_DIR_NAME)
            {
                give_skill_dir(hooks, component.folder());
                text = document.render();
            }
        }
        if let Style::Portable { folders, .. } = self.style {
            text = folders.fill(&text);
            if let Some(name) = skill_name {
                let folder = folders.root.join(component.folder());
                text = text.replace(SKILL_VARIABLE, &folder.to_string_lossy());
                let mut document = Document::parse(&text);
                if !document.is_skill(name) {
                    text = document.make_skill(name).render();
                }
            }
        }
        if !matches!(self.style, Style::Native { .. }) {
            let document = Document::parse(&text);
            if document.frontmatter == Frontmatter::Loose {
                text = document.render();
            }
        }
        if saved.as_ref() == Some(&text) {
            return Ok(None);
        }
        Ok(Some(text))
    }

    fn write_hooks(&mut self) -> Result<()> {
        let mut table = HookTable {
            modules: self.member.contents.hook_modules.clone(),
            ..HookTable::default()
        };
        for hook in &self.member.contents.hooks {
            // In a run, `asp hook` translates for a hook of another format.
            let (handler, matcher) = (hook.handler.with_paths_quoted(), hook.matcher.as_deref());
            if matches!(self.style, Style::Standalone) {
                table.add(&hook.event, matcher, handler);
            } else if hook.format == HookFormat::ClaudeCode {
                table.add(&hook.event, matcher, self.member.options.in_hook(handler));
            }
            for script in hook.scripts() {
                self.mend_script(&script.path, script.is_program)?;
            }
        }
        let is_empty = table.hooks.is_empty() && table.modules.is_empty();
        if is_empty || matches!(self.style, Style::Portable { .. }) {
            return Ok(());
        }
        self.tree
            .put(HOOKS_JSON, Node::file(syntax::pretty(&table)?))
    }

    /// A guard that cannot start lets everything through, so its mode and line ends are mended.
    fn mend_script(&mut self, script: &Path, is_program: bool) -> Result<()> {
        let from = self.source(script);
        // `lint` reports a script that does not exist.
        let Some(metadata) = from.metadata().ok().filter(|metadata| metadata.is_file()) else {
            return Ok(());
        };
        if metadata.len() <= limits::CONFIG_BYTES
            && let Ok(saved) = String::from_utf8(fs_err::read(&from)?)
        {
            let text = files::without_bom(&saved).replace("\r\n", "\n");
            let is_for_a_shell = text.starts_with("#!") || files::has_extension(script, "sh");
            if is_for_a_shell && text != saved {
                let bytes = text.into_bytes();
                return self.tree.put(script, Node::script(bytes));
            }
        }
        if is_program && !files::is_executable(&from) {
            self.tree.put(
                script,
                Node::Copy {
                    from,
                    executable: true,
                },
            )?;
        }
        Ok(())
    }

    fn write_servers(&mut self) -> Result<()> {
        let mut file = ServerFile::default();
        for named in &self.member.contents.servers {
            let belongs_here = match self.style {
                Style::Native { .. } => named.is_scoped(),
                Style::Standalone => true,
                Style::Portable { .. } => false,
            };
            if belongs_here {
                let has_stand_ins = matches!(
                    self.style,
                    Style::Native {
                        has_stand_ins: true
                    }
                );
                let mut server = named
                    .for_bundle(has_stand_ins)
                    .changing_directory_itself()
                    .spelled_for(PluginFormat::ClaudeCode);
                if matches!(self.style, Style::Native { .. }) {
                    server = self.member.delivered(&server);
                }
                file.servers.insert(named.name.clone(), server);
            }
        }
        if file.servers.is_empty() {
            return Ok(());
        }
        self.tree
            .put(servers::PLUGIN_FILE, Node::file(syntax::pretty(&file)?))
    }
}

/// Gives each handler in a skill's `hooks` the skill's folder.
pub(crate) fn give_skill_dir(hooks: &mut Value, folder: &Path) {
    match hooks {
        Value::Object(fields) if fields.contains_key("command") => {
            // What is no handler is left for Claude Code to report.
            if let Ok(handler) = serde_json::from_value::<Handler>(hooks.clone()) {
                *hooks = json!(handler.in_skill(folder));
            }
        }
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|it| give_skill_dir(it, folder)),
        Value::Array(items) => items.iter_mut().for_each(|it| give_skill_dir(it, folder)),
        _ => {}
    }
}
