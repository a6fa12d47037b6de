//! What a repository has to offer, and which of it a name means.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::assembly::Submodules;
use super::{Sources, marketplace, naming};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax::JsonObject;
use crate::base::wording::choices;
use crate::base::{digest, limits};
use crate::model::id::{Id, InnerPath, space_path};
use crate::model::lock::Layout;
use crate::model::source::Source;
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::model::url::{GitRef, GitUrl};
use crate::space::components::{self, SKILL_FILE};
use crate::space::document::Document;
use crate::space::other_layouts::{self, APM_FOLDER, APM_MANIFEST, PACKAGE_FILE};
use crate::space::plugin::GEMINI_MANIFEST;
use crate::space::{Identity, plugin};
use crate::store::git::{Commit, FileMode};
use crate::store::volume::{DirEntry, Volume};

const MAX_DEPTH: usize = 8;
const MAX_FOLDERS: usize = 4 * limits::SPACE_FILES;
/// These hold dependencies and test data. They are searched only if a source's `path` leads there.
const SKIPPED_FOLDERS: [&str; 5] = [
    "node_modules",
    "fixtures",
    "__fixtures__",
    "testdata",
    "tests",
];

/// A space, a plugin or a skill that can be added from a repository.
#[derive(Debug, Clone)]
pub(crate) struct Installable {
    pub name: Id,
    /// Other names by which it is found, such as the one in its own manifest.
    pub aliases: Vec<Id>,
    pub layout: Layout,
    pub description: Option<String>,
    pub location: Location,
    /// Its marketplace entry, which adds to the plugin's own manifest.
    pub entry: Option<JsonObject>,
    /// Its names as its author wrote them, where an id cannot spell them.
    pub written_names: Vec<String>,
    /// A copy of another skill, one for the repository's maintainers, or a package inside another.
    /// It can still be named.
    pub is_hidden: bool,
}

/// Where the files of an [`Installable`] are.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Location {
    /// In the source's own repository.
    Here(InnerPath),
    /// In another repository, at which a marketplace entry points.
    Elsewhere {
        url: GitUrl,
        reference: Option<GitRef>,
        path: InnerPath,
    },
    /// Somewhere that asp will not go, for this reason.
    Refused(String),
}

impl Installable {
    /// The start of its description, on one line.
    pub fn summary(&self) -> String {
        let description = self.description.as_deref().unwrap_or_default();
        let written = self.written_names.first().map(|name| format!("({name})"));
        let words: Vec<&str> = written
            .as_deref()
            .into_iter()
            .chain(description.split_whitespace())
            .collect();
        words.join(" ").chars().take(100).collect()
    }

    fn folder(&self) -> Option<&Path> {
        match &self.location {
            Location::Here(path) => Some(path),
            _ => None,
        }
    }

    pub(super) fn remember_spelling(&mut self, name: &str) {
        if !name.is_ascii() {
            self.written_names.push(name.to_owned());
        }
    }

    pub(super) fn is_called(&self, name: &Id) -> bool {
        self.name == *name || self.aliases.contains(name)
    }
}

/// Looks things up in one commit of a source.
pub(crate) struct SourceIndex<'a> {
    pub(super) commit: &'a Commit,
    pub(super) source: &'a Source,
    /// The folder that the source's `path` names.
    pub(super) base: InnerPath,
    /// What fetches its submodules, if they are to be searched too.
    sources: Option<&'a dyn Submodules>,
}

/// What a search of the repository's folders has found.
#[derive(Default)]
struct Discoveries {
    /// The folders that have a space's or a plugin's manifest.
    packages: Vec<(InnerPath, Layout)>,
    /// The folders that have no such manifest, and are packages for Pi or apm.
    other_packages: Vec<InnerPath>,
    /// Every package for Pi or apm, whether or not it is also a plugin.
    hosts: HashSet<PathBuf>,
    skills: Vec<SkillFolder>,
    folders_visited: usize,
}

struct SkillFolder {
    folder: InnerPath,
    /// Its `SKILL.md`, in whatever case that is spelled.
    file: DirEntry,
}

impl<'a> SourceIndex<'a> {
    pub fn new(commit: &'a Commit, source: &'a Source) -> Self {
        Self {
            commit,
            source,
            base: source.path.clone().unwrap_or_default(),
            sources: None,
        }
    }

    pub fn with_submodules(mut self, sources: &'a Sources) -> Self {
        self.sources = Some(sources);
        self
    }

    /// [`Self::all`], and then what the submodules offer. Only this fetches them.
    pub fn all_with_submodules(&self) -> Result<Vec<Installable>> {
        let mut all = self.all()?;
        let Some(sources) = self.sources else {
            return Ok(all);
        };
        let is_searched = |path: &Path| {
            let below = path.strip_prefix(&self.base);
            below.is_ok_and(|it| {
                !SKIPPED_FOLDERS
                    .iter()
                    .any(|name| it.iter().any(|part| part == *name))
            })
        };
        for (root, commit, git) in
            sources.submodules(self.commit, &self.source.git, &is_searched)?
        {
            let source = Source {
                git,
                reference: None,
                path: None,
            };
            for mut offer in SourceIndex::new(&commit, &source).all()? {
                let Some(path) = offer.folder().and_then(|it| InnerPath::new(&root.join(it)))
                else {
                    continue;
                };
                offer.location = Location::Here(path);
                if all.iter().all(|it| it.location != offer.location) {
                    offer.name = offer
                        .name
                        .distinct(|name| all.iter().any(|it| it.is_called(name)));
                    all.push(offer);
                }
            }
        }
        Ok(all)
    }

    /// What `name` means: a space, or else a marketplace entry, a plugin or a skill, in that order.
    pub fn find(&self, name: &Id) -> Result<Installable> {
        // The first two places can be checked without searching the whole repository.
        if let Some(path) = self.base.child(space_path(name))
            && self.commit.find(&path.join(SPACE_MANIFEST))?.is_some()
        {
            self.commit.expect(&path)?;
            return self.read_package(path, Layout::Space);
        }
        let entries = self.marketplace_entries()?;
        let by_name = entries.iter().find(|entry| entry.name == *name);
        if let Some(entry) = by_name.or_else(|| entries.iter().find(|entry| entry.is_called(name)))
        {
            return Ok(entry.clone());
        }
        let mut all = self.all()?;
        if !all.iter().any(|installable| installable.is_called(name)) {
            all = self.all_with_submodules()?;
        }
        let by_name = all.iter().find(|installable| installable.name == *name);
        let by_alias = || all.iter().find(|installable| installable.is_called(name));
        if let Some(found) = by_name.or_else(by_alias) {
            return Ok(found.clone());
        }
        let message = format!(
            "{} has no space, plugin or skill named `{name}`",
            self.source.git
        );
        let names = all.iter().map(|installable| &installable.name);
        Err(Error::new(ErrorKind::NotFound, message).hint(choices(name.as_str(), names)))
    }

    /// Has the files of those `names` that are marketplace entries come with the next fetch.
    pub fn expect<'n>(&self, names: impl Iterator<Item = &'n Id>) -> Result<()> {
        let entries = self.marketplace_entries()?;
        for name in names {
            let entry = entries.iter().find(|entry| entry.is_called(name));
            if let Some(folder) = entry.and_then(Installable::folder) {
                self.commit.expect(folder)?;
            }
        }
        Ok(())
    }

    /// The id of what a user means by `name`.
    pub fn resolve_name(&self, name: &str) -> Result<Id> {
        if name.is_ascii() {
            let id = Id::derive(name);
            self.find(&id)?;
            return Ok(id);
        }
        // An id keeps only a name's ASCII part, which other names may share.
        let all = self.all()?;
        let is_it = |found: &&Installable| found.written_names.iter().any(|own| own == name);
        if let Some(found) = all.iter().find(is_it) {
            return Ok(found.name.clone());
        }
        let message = format!("{} has nothing named `{name}`", self.source.git);
        let names = all.iter().map(|installable| &installable.name);
        Err(Error::new(ErrorKind::NotFound, message).hint(choices(name, names)))
    }

    /// The entries of the first marketplace file that has any.
    pub(super) fn marketplace_entries(&self) -> Result<Vec<Installable>> {
        for name in plugin::MARKETPLACES {
            self.commit.expect(&self.base.join(name))?;
        }
        for name in plugin::MARKETPLACES {
            let file = self.base.join(name);
            if let Some(text) = self.commit.read_text(&file, limits::RECORD_BYTES)? {
                let entries = marketplace::parse(&self.base, &file, &text)?;
                if !entries.is_empty() {
                    return Ok(entries);
                }
            }
        }
        Ok(Vec::new())
    }

    /// Everything that can be added from the source, each under a name of its own.
    pub fn all(&self) -> Result<Vec<Installable>> {
        let top = match self.commit.find(&self.base)? {
            Some(entry) if entry.mode == FileMode::Folder => entry,
            _ => {
                let message = format!("{} has no folder `{}`", self.source.git, self.base);
                return Err(
                    Error::new(ErrorKind::NotFound, message).hint("check the path and the ref")
                );
            }
        };
        self.commit.expect_named(&self.base, is_read_by_search)?;
        let mut found = Discoveries::default();
        self.search(&top, &self.base, 0, &mut found)?;

        let entries = self.marketplace_entries()?;
        let mut all = entries.clone();
        for (path, layout) in found.packages {
            // A broken manifest must not hide its neighbours. It is reported if it is picked.
            let package = match self.read_package(path.clone(), layout) {
                Ok(package) => package,
                Err(_) => self.named_after_folder(path, layout),
            };
            match all
                .iter_mut()
                .find(|listed| listed.location == package.location)
            {
                Some(listed) => {
                    listed.aliases.push(package.name);
                    listed.description = listed.description.take().or(package.description);
                }
                None => all.push(package),
            }
        }
        let is_one_skill = found.skills.iter().any(|skill| skill.folder == self.base);
        let skills = self.read_skills(found.skills);
        if all.is_empty()
            && !is_one_skill
            && let Some(plugin) = self.whole_folder_as_plugin(&skills, &found.other_packages)?
        {
            all.push(plugin);
        }
        // As a skill, an extension would lose its commands, servers and guards.
        if all.is_empty()
            && is_one_skill
            && !found.other_packages.contains(&self.base)
            && self
                .commit
                .find(&self.base.join(GEMINI_MANIFEST))?
                .is_some()
        {
            found.other_packages.insert(0, self.base.clone());
        }
        let mut packages = Vec::new();
        for path in &found.other_packages {
            if !all.iter().any(|listed| listed.folder() == Some(path)) {
                let mut package = self.named_after_folder(path.clone(), Layout::Plugin);
                // A package inside another is usually a part of that one, such as an extension.
                package.is_hidden = path
                    .ancestors()
                    .skip(1)
                    .any(|above| found.hosts.contains(above));
                packages.push(package);
            }
        }
        all.extend(skills);
        all.extend(packages);
        naming::make_distinct(&mut all, &entries, &self.base);
        self.commit.repo.check_fetches()?;
        Ok(all)
    }

    /// Looks for manifests and skills in `folder`, whose path is `path`, and below it.
    fn search(
        &self,
        folder: &DirEntry,
        path: &InnerPath,
        depth: usize,
        found: &mut Discoveries,
    ) -> Result<()> {
        found.folders_visited += 1;
        if found.folders_visited > MAX_FOLDERS {
            let message = format!("{} has more than {MAX_FOLDERS} folders", self.source.git);
            return Err(Error::new(ErrorKind::LimitExceeded, message)
                .hint("name a folder in it with `path`"));
        }
        let entries = self.commit.list(folder)?;
        let is_other_package = self.is_other_package(path, &entries);
        if is_other_package {
            found.hosts.insert(path.to_path_buf());
        }
        if entries.iter().any(|entry| entry.name == SPACE_MANIFEST) {
            found.packages.push((path.clone(), Layout::Space));
        } else if self.has_plugin_manifest(path, &entries)? {
            found.packages.push((path.clone(), Layout::Plugin));
        } else if is_other_package {
            found.other_packages.push(path.clone());
        }
        let is_skill_file = |entry: &&DirEntry| {
            entry.mode != FileMode::Folder && entry.name.eq_ignore_ascii_case(SKILL_FILE)
        };
        if let Some(file) = entries.iter().find(is_skill_file) {
            found.skills.push(SkillFolder {
                folder: path.clone(),
                file: file.clone(),
            });
        }
        if depth >= MAX_DEPTH {
            return Ok(());
        }
        for entry in &entries {
            if entry.mode == FileMode::Folder
                && !is_skipped(path, &entry.name.to_string_lossy())
                && let Some(child) = path.child(&entry.name)
            {
                self.search(entry, &child, depth + 1, found)?;
            }
        }
        Ok(())
    }

    /// Whether the folder `path` has a plugin's manifest. Its `entries` spare most lookups.
    fn has_plugin_manifest(&self, path: &InnerPath, entries: &[DirEntry]) -> Result<bool> {
        for manifest in plugin::MANIFESTS {
            let first_component = manifest.split('/').next().unwrap_or(manifest);
            if entries.iter().any(|entry| entry.name == first_component)
                && self.commit.find(&path.join(manifest))?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_other_package(&self, path: &InnerPath, entries: &[DirEntry]) -> bool {
        let has = |name: &str| entries.iter().any(|entry| entry.name == name);
        // Any program may have a package.json, so one that cannot be read is no concern here.
        let package = || {
            self.commit
                .read_text(&path.join(PACKAGE_FILE), limits::CONFIG_BYTES)
        };
        (has(APM_MANIFEST) && has(APM_FOLDER))
            || (has(PACKAGE_FILE)
                && matches!(package(), Ok(Some(text)) if other_layouts::declares_pi_package(&text)))
    }

    /// The top folder has no name of its own, and takes the repository's.
    fn named_after_folder(&self, path: InnerPath, layout: Layout) -> Installable {
        let name = match path.file_name() {
            Some(name) => name.display().to_string(),
            None => self.source.git.repository_name().to_owned(),
        };
        let mut installable = Installable {
            name: Id::derive(&name),
            aliases: Vec::new(),
            layout,
            description: None,
            location: Location::Here(path),
            entry: None,
            written_names: Vec::new(),
            is_hidden: false,
        };
        installable.remember_spelling(&name);
        installable
    }

    /// A space in a folder of its own is named after that folder, and anything else as its manifest
    /// says. The other of the two names becomes an alias.
    fn read_package(&self, path: InnerPath, layout: Layout) -> Result<Installable> {
        let mut package = self.named_after_folder(path.clone(), layout);
        let read = |file: &str| {
            self.commit
                .read_text(&path.join(file), limits::CONFIG_BYTES)
        };
        let manifest = Identity::read(&package.name, &path, &read)?.manifest;
        package.description = manifest.summary().map(str::to_owned);
        let declared_name = manifest.plugin_name().clone();
        if layout == Layout::Plugin || path.is_top() {
            package.aliases.push(package.name);
            package.name = declared_name;
        } else {
            package.aliases.push(declared_name);
        }
        Ok(package)
    }

    /// Reads a `SKILL.md`. A lookup by path lists all skills again, so only a link gets one.
    fn skill_text(&self, folder: &Path, file: &DirEntry) -> Result<Option<String>> {
        let path = folder.join(&file.name);
        if file.mode == FileMode::Link {
            return self.commit.read_text(&path, limits::DOCUMENT_BYTES);
        }
        let repo = self.commit.repo();
        Ok(Some(file.content.text(
            &path,
            limits::DOCUMENT_BYTES,
            repo,
        )?))
    }

    /// Reads the skills in `folders`. Hidden ones get names too, since a manifest may refer to any of them.
    fn read_skills(&self, folders: Vec<SkillFolder>) -> Vec<Installable> {
        let mut names = HashSet::new();
        let mut texts = HashSet::new();
        let mut skills = Vec::new();
        for SkillFolder { folder, file } in folders {
            let mut skill = self.named_after_folder(folder.clone(), Layout::Skill);
            // An unreadable skill must not hide its neighbours. It is reported if it is picked.
            if let Ok(Some(text)) = self.skill_text(&folder, &file) {
                let document = Document::parse(&text);
                if let Some(name) = document.text("name") {
                    skill.aliases.push(Id::derive(&name));
                    skill.remember_spelling(&name);
                }
                skill.description = Some(document.description());
                let identity = (
                    folder.file_name().map(ToOwned::to_owned),
                    digest::sha256(&text),
                );
                skill.is_hidden = !texts.insert(identity) || document.is_internal();
            }
            skill.name = skill.name.distinct(|name| names.contains(name));
            names.insert(skill.name.clone());
            skills.push(skill);
        }
        skills
    }

    /// A folder with no manifest at all is one plugin, if it holds any component.
    fn whole_folder_as_plugin(
        &self,
        skills: &[Installable],
        packages: &[InnerPath],
    ) -> Result<Option<Installable>> {
        if skills.is_empty() && !packages.contains(&self.base) && !self.has_other_components()? {
            return Ok(None);
        }
        let folders: HashSet<&Path> = skills.iter().filter_map(Installable::folder).collect();
        let mut skill_paths: Vec<Value> = Vec::new();
        for folder in skills
            .iter()
            .filter(|skill| !skill.is_hidden)
            .filter_map(Installable::folder)
        {
            // A skill inside another is a part of that one, such as an example.
            let is_nested = folder
                .ancestors()
                .skip(1)
                .any(|above| folders.contains(above));
            if !is_nested && let Ok(relative) = folder.strip_prefix(&self.base) {
                skill_paths.push(format!("./{}", relative.display()).into());
            }
        }
        let mut plugin = self.named_after_folder(self.base.clone(), Layout::Plugin);
        plugin.description = Some(format!(
            "Everything in this folder ({} skills)",
            skill_paths.len()
        ));
        plugin.entry = Some(JsonObject::from_iter([(
            "skills".to_owned(),
            skill_paths.into(),
        )]));
        Ok(Some(plugin))
    }

    /// Whether there are commands, agents, hooks, MCP servers or extensions in their usual places.
    fn has_other_components(&self) -> Result<bool> {
        for usual_path in [
            "commands",
            "agents",
            "hooks/hooks.json",
            ".mcp.json",
            GEMINI_MANIFEST,
            APM_MANIFEST,
            APM_FOLDER,
            "extensions",
            "prompts",
        ] {
            let Some(entry) = self.commit.find(&self.base.join(usual_path))? else {
                continue;
            };
            if entry.mode.is_file() {
                return Ok(true);
            }
            let may_be_component = |child: &DirEntry| {
                child.mode == FileMode::Folder
                    || child.name.to_string_lossy().ends_with(".md")
                    || (usual_path == "extensions" && components::is_script(child.name.as_ref()))
            };
            if entry.mode == FileMode::Folder
                && self.commit.list(&entry)?.iter().any(may_be_component)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn is_read_by_search(name: &OsStr) -> bool {
    let others = [SPACE_MANIFEST, PACKAGE_FILE, APM_MANIFEST, GEMINI_MANIFEST];
    let mut paths = (plugin::MANIFESTS.iter().chain(&plugin::MARKETPLACES)).chain(&others);
    name.eq_ignore_ascii_case(SKILL_FILE) || paths.any(|path| Path::new(path).ends_with(name))
}

/// Whether the search leaves out the folder `name` in `parent`. A folder that only holds its
/// parent's `plugin.json` would otherwise be taken for a plugin of its own.
fn is_skipped(parent: &Path, name: &str) -> bool {
    let holds_parents_manifest = (name.starts_with('.') && name.ends_with("plugin"))
        || (name == "plugin" && parent.ends_with(".github"));
    holds_parents_manifest || SKIPPED_FOLDERS.contains(&name)
}
