//! What a stored space holds, in terms that no harness owns.

pub(crate) mod cases;
pub(crate) mod components;
pub(crate) mod compose;
pub(crate) mod consent;
pub(crate) mod costs;
mod development;
pub(crate) mod document;
pub(crate) mod grant_phrase;
pub(crate) mod grants;
pub(crate) mod hooks;
mod keys;
pub(crate) mod launchers;
pub(crate) mod lint;
pub(crate) mod masking;
mod member;
pub(crate) mod notice;
pub(crate) mod options;
pub(crate) mod other_layouts;
pub(crate) mod packages;
pub(crate) mod permissions;
pub(crate) mod placeholders;
pub(crate) mod plain_values;
pub(crate) mod plugin;
pub(crate) mod plugin_data;
mod policy;
pub(crate) mod rule_files;
pub(crate) mod secret_uses;
pub(crate) mod secrets;
pub(crate) mod server_packages;
pub(crate) mod server_spellings;
pub(crate) mod servers;
pub(crate) mod skill_policy;
pub(crate) mod skill_search;
pub(crate) mod survey;
pub(crate) mod templates;
pub(crate) mod variables;
mod variants;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::{files, limits, syntax};
use crate::model::dependencies::ServerPackages;
use crate::model::filter::Kind;
use crate::model::harness_name::PluginFormat;
use crate::model::id::Id;
use crate::model::layer::Layer;
use crate::model::lock::LockedSpace;
use crate::model::lock::{Integrity, SpaceKey};
use crate::model::package::ServerPins;
use crate::model::provenance::Provenance;
use crate::model::space_manifest::{Permissions, SPACE_MANIFEST, SpaceManifest};
use crate::model::text::Short;
use components::Component;
use hooks::Hook;
use plugin::PluginManifest;
use servers::NamedServer;
use survey::Survey;

/// Stands for a space's own folder in its hooks, servers and texts.
pub(crate) const ROOT_VARIABLE: &str = "${CLAUDE_PLUGIN_ROOT}";

/// Stands for a space's data folder.
pub(crate) const DATA_DIR_VARIABLE: &str = "${CLAUDE_PLUGIN_DATA}";

/// Stands for the project's folder.
pub(crate) const PROJECT_DIR_VARIABLE: &str = "${CLAUDE_PROJECT_DIR}";

/// Stands for a skill's own folder in its text.
pub(crate) const SKILL_VARIABLE: &str = "${CLAUDE_SKILL_DIR}";
pub(crate) const SKILL_DIR_NAME: &str = "CLAUDE_SKILL_DIR";

/// The variables that give a hook its space's folder, its data folder and the project's folder.
pub(crate) const ROOT_NAME: &str = "CLAUDE_PLUGIN_ROOT";
pub(crate) const DATA_DIR_NAME: &str = "CLAUDE_PLUGIN_DATA";
pub(crate) const PROJECT_DIR_NAME: &str = "CLAUDE_PROJECT_DIR";

const INSTRUCTIONS: [&str; 3] = ["AGENT.md", "CLAUDE.md", "AGENTS.md"];

/// A space in the store.
#[derive(Debug, Clone)]
pub(crate) struct Space {
    pub key: SpaceKey,
    pub identity: Identity,
    /// The folder of its snapshot.
    pub dir: PathBuf,
    /// Where its author finds it, for messages.
    pub origin: PathBuf,
    /// What its snapshot lacks and why, such as a link that leads outside.
    pub left_out: Vec<String>,
    /// Kept with its pin, so that a rebuild need not read every document again.
    pub survey: Option<Arc<Survey>>,
    /// The hash that its lock has for it.
    pub integrity: Integrity,
    /// Whose lock has it.
    pub layer: Layer,
    /// Whether a personal layer adds it to the target. The target's `only` then does not apply.
    pub is_addition: bool,
    /// The versions that the lock gives its servers' packages.
    pub server_pins: ServerPins,
    pub server_packages: ServerPackages,
    /// `None` unless it is pinned to a commit.
    pub provenance: Option<Provenance>,
}

/// What a space calls itself.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub manifest: SpaceManifest,
    /// A plugin or skill with no space.toml, which its user cannot be expected to correct.
    pub is_foreign: bool,
}

/// Reads a small text file of a space, from wherever the space is.
pub(crate) type ReadFile<'a> = &'a dyn Fn(&str) -> Result<Option<String>>;

impl Identity {
    pub fn read(id: &Id, origin: &Path, read: ReadFile) -> Result<Self> {
        if let Some(text) = read(SPACE_MANIFEST)? {
            return Ok(Self {
                manifest: syntax::toml(&origin.join(SPACE_MANIFEST), &text)?,
                is_foreign: false,
            });
        }
        let plugin = PluginManifest::read(origin, read)?;
        let mut manifest = SpaceManifest::bare(id.clone());
        manifest.plugin.name = plugin.text("name").map(Id::derive);
        manifest.version = plugin
            .text("version")
            .and_then(|version| version.trim_start_matches('v').parse().ok());
        manifest.description = plugin.text("description").map(Short::truncated);
        Ok(Self {
            manifest,
            is_foreign: true,
        })
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Contents {
    pub plugin: PluginManifest,
    pub skills: Vec<Component>,
    pub commands: Vec<Component>,
    pub agents: Vec<Component>,
    pub extensions: Vec<Component>,
    pub hooks: Vec<Hook>,
    /// The scripts that `modules` in hooks.json names, relative to that file.
    pub hook_modules: Vec<String>,
    pub servers: Vec<NamedServer>,
    /// The instruction files that exist. See [`compose::Member::instructions`].
    pub instructions: Vec<String>,
    pub rules: Vec<rule_files::RuleFile>,
    pub permissions: Permissions,
    pub packages: Option<packages::Packages>,
    /// Whether a skill, command or agent was left out for its size.
    pub has_oversized_files: bool,
    /// The skill files in `skills` that it does not offer, or that lie inside another skill.
    pub stray_skills: Vec<PathBuf>,
    /// Files that could not be understood.
    pub faults: Vec<Fault>,
    /// Things that were understood and passed over.
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub file: PathBuf,
    pub error: Error,
}

impl Contents {
    /// The skills, commands and agents.
    pub fn documents(&self) -> impl Iterator<Item = &Component> {
        self.documents_by_kind().map(|(_, component)| component)
    }

    pub fn documents_by_kind(&self) -> impl Iterator<Item = (Kind, &Component)> {
        let lists = [
            (Kind::Skill, &self.skills),
            (Kind::Command, &self.commands),
            (Kind::Agent, &self.agents),
        ];
        let lists = lists.into_iter();
        lists.flat_map(|(kind, list)| list.iter().map(move |component| (kind, component)))
    }

    /// Notes a failure to understand `file`, so that `lint` can report all of them.
    fn tolerate<T: Default>(&mut self, file: impl AsRef<Path>, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            self.faults.push(Fault {
                file: file.as_ref().to_owned(),
                error,
            });
            T::default()
        })
    }
}

impl Space {
    /// Gives its servers the versions and dependencies that the lock has for them.
    pub fn pin_servers(&mut self, locked: &LockedSpace) {
        self.server_pins.clone_from(&locked.servers);
        self.server_packages.clone_from(&locked.server_packages);
    }

    /// The hash of its files. A folder's `integrity` is the same whatever it holds.
    pub fn snapshot(&self) -> &str {
        let name = self.dir.file_name().unwrap_or_default();
        name.to_str().unwrap_or_default()
    }

    pub fn manifest(&self) -> &SpaceManifest {
        &self.identity.manifest
    }

    /// Whether `file`, the manifest of another format, decides how the space is read. A plugin with
    /// a manifest of its own keeps such files for other programs.
    fn is_led_by(&self, plugin: &PluginManifest, file: &str) -> bool {
        self.identity.is_foreign && plugin.file.is_none() && self.dir.join(file).exists()
    }

    /// A configuration file, unless it is missing or blank.
    pub fn config(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let path = path.as_ref();
        let text = read_inside(&self.dir, &self.origin, path, limits::CONFIG_BYTES)?;
        Ok(text.filter(|text| !files::without_bom(text).trim().is_empty()))
    }

    /// A Markdown file, without a BOM and with plain line ends. Somebody else's file is read even
    /// if it is not UTF-8, since a harness would load it too.
    pub fn text(&self, path: impl AsRef<Path>) -> Result<String> {
        if self.identity.is_foreign {
            let bytes = files::read_bytes(&self.dir.join(path), limits::DOCUMENT_BYTES)?
                .unwrap_or_default();
            return Ok(files::plain_text(&String::from_utf8_lossy(&bytes)).into_owned());
        }
        let text = read_inside(
            &self.dir,
            &self.origin,
            path.as_ref(),
            limits::DOCUMENT_BYTES,
        )?
        .unwrap_or_default();
        Ok(files::plain_text(&text).into_owned())
    }

    /// The Markdown text of a skill, command or agent.
    pub fn text_of(&self, component: &Component) -> Result<String> {
        match &component.text {
            Some(text) => Ok(text.clone()),
            None => self.text(&component.file),
        }
    }

    /// What the space holds, and what each of its variants holds in place of that.
    pub fn contents(&self) -> Result<(Contents, Vec<(PluginFormat, Contents)>)> {
        let mut survey = match &self.survey {
            Some(survey) => Survey::clone(survey),
            None => Survey::take(self)?,
        };
        let mut all = Vec::new();
        for (format, survey) in std::mem::take(&mut survey.variants) {
            let plugin = variants::manifest(self, format).map(Option::unwrap_or_default);
            let mut contents = self.contents_by(survey, plugin)?;
            if format == PluginFormat::Pi {
                variants::leave_hooks_to_extensions(&mut contents);
            }
            all.push((format, contents));
        }
        Ok((
            self.contents_by(survey, other_layouts::manifest(self))?,
            all,
        ))
    }

    fn contents_by(&self, survey: Survey, plugin: Result<PluginManifest>) -> Result<Contents> {
        // One listing saves looking for each of the many files that a space may have.
        let top: Vec<_> = files::children(&self.dir)?
            .iter()
            .map(fs_err::DirEntry::file_name)
            .collect();
        let has = |path: &str| {
            top.iter()
                .any(|name| path.split('/').next() == name.to_str())
        };
        let read = |path: &str| {
            if has(path) {
                self.config(path)
            } else {
                Ok(None)
            }
        };

        let mut contents = Contents {
            skills: survey.skills,
            commands: survey.commands,
            agents: survey.agents,
            extensions: survey.extensions,
            has_oversized_files: survey.has_oversized_files,
            stray_skills: survey.stray_skills,
            remarks: survey.remarks,
            permissions: self.manifest().settings.permissions.clone(),
            ..Contents::default()
        };
        contents.plugin = contents.tolerate(plugin::MANIFEST, plugin);
        let declared = options::declare(&self.manifest().options, &mut contents.plugin)
            .map_err(|error| error.context(self.origin.join(SPACE_MANIFEST).display()));
        contents.tolerate(SPACE_MANIFEST, declared);
        hooks::gather(self, &read, &mut contents);
        servers::gather(self, &read, &mut contents);
        rule_files::gather(self, &mut contents);
        // In a plain plugin such files address its contributors, and no harness loads them.
        if self.identity.is_foreign {
            other_layouts::gather(self, &read, &mut contents);
        } else {
            contents.instructions = INSTRUCTIONS
                .into_iter()
                .filter(|name| has(name) && self.dir.join(name).is_file())
                .map(str::to_owned)
                .collect();
            let rules =
                contents.tolerate(permissions::FILE, permissions::read(&self.origin, &read));
            contents.permissions.extend(&rules);
        }
        for named in &mut contents.servers {
            let mentions = launchers::mentions(&named.server).into_iter();
            named.written = mentions.map(|it| it.requirement).collect();
            launchers::pin(&mut named.server, &self.server_pins);
            named.packages = server_packages::locked_for(&named.server, &self.server_packages);
            let rules = named.deny_rules(self.manifest().plugin_name());
            contents.permissions.deny.extend(rules);
        }
        if self.identity.is_foreign {
            let hooks = contents.hooks.iter().map(Hook::action);
            let servers = contents.servers.iter().map(|named| named.server.action());
            let remark = hooks
                .chain(servers)
                .find_map(|it| survey::installed_path(&it));
            contents
                .remarks
                .extend(remark.map(|it| format!("a hook or server {it}")));
        }
        if has("package.json") {
            packages::gather(self, &survey.used_dev_packages, &mut contents);
        }
        let Permissions { deny, ask, .. } = &mut contents.permissions;
        for rule in deny.iter_mut().chain(ask) {
            *rule = rule.with_tool_capitalised();
        }
        Ok(contents)
    }
}

/// Fills in [`ROOT_VARIABLE`].
pub(crate) fn with_root(text: &str, root: &Path) -> String {
    text.replace(ROOT_VARIABLE, &root.to_string_lossy())
}

/// Reads from a snapshot, but blames the file that the author knows.
pub(crate) fn read_inside(
    dir: &Path,
    origin: &Path,
    path: &Path,
    limit: u64,
) -> Result<Option<String>> {
    let file = dir.join(path);
    let Some(metadata) =
        files::optional(fs_err::metadata(&file))?.filter(|metadata| metadata.is_file())
    else {
        return Ok(None);
    };
    let shown = origin.join(path);
    limits::check_size(shown.display(), metadata.len(), limit)?;
    files::text_of(&shown, fs_err::read(file)?).map(Some)
}
