//! Finds the skills, commands, agents and extensions of a space.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::{self, Document};
use super::plugin::PluginManifest;
use super::{Space, read_inside};
use crate::base::error::Result;
use crate::base::{embedded, files, limits};
use crate::model::filter::Kind;
use crate::model::id::InnerPath;

pub(crate) const SKILL_FILE: &str = "SKILL.md";

/// Deep enough for any real layout, and an end to links that lead in circles.
const DEEPEST: usize = 6;
const MANUAL_KEY: &str = "disable-model-invocation";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Component {
    /// For a command in a subfolder, the folders and the file joined by `:`.
    pub name: String,
    /// Its main file, relative to the space.
    pub file: PathBuf,
    /// Whether every harness takes that file as it is.
    pub is_portable: bool,
    /// Whether only a person may invoke it.
    pub is_manual: bool,
}

/// What reading all of a snapshot's folders and documents showed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Survey {
    /// The release of asp that made it. Another may see things differently.
    build: String,
    pub skills: Vec<Component>,
    pub commands: Vec<Component>,
    pub agents: Vec<Component>,
    pub extensions: Vec<Component>,
    pub remarks: Vec<String>,
}

impl Component {
    fn new(name: String, file: PathBuf) -> Self {
        Self {
            name,
            file,
            is_portable: false,
            is_manual: false,
        }
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }
}

impl Survey {
    pub fn is_current(&self) -> bool {
        self.build == embedded::BUILD
    }

    pub fn of(space: &Space) -> Result<Self> {
        // A manifest that cannot be read is among the faults of the space's contents.
        let plugin =
            PluginManifest::read(&space.origin, &|path| space.config(path)).unwrap_or_default();
        let mut survey = Self {
            build: embedded::BUILD.to_owned(),
            ..Self::default()
        };
        let mut places = |key: &str, adds_to_default: bool| {
            let listed = plugin.paths(key);
            let missing = listed
                .iter()
                .flatten()
                .filter(|path| !space.dir.join(path).exists());
            survey.remarks.extend(missing.map(|path| {
                format!("its manifest lists `{path}` under `{key}`, which does not exist")
            }));
            let usual = (listed.is_none() || (adds_to_default && !plugin.entry_lists(key)))
                .then(|| PathBuf::from(key));
            usual
                .into_iter()
                .chain(
                    listed
                        .iter()
                        .flatten()
                        .map(|path: &InnerPath| path.to_path_buf()),
                )
                .collect::<Vec<_>>()
        };
        let (skills, commands, agents) = (
            places("skills", true),
            places("commands", false),
            places("agents", false),
        );

        let mut search = Search {
            space,
            budget: limits::SPACE_FILES,
            found: Vec::new(),
        };
        skills
            .iter()
            .try_for_each(|place| search.skills(place, 0))?;
        survey.skills = search.take(Kind::Skill, &mut survey.remarks);
        commands
            .iter()
            .try_for_each(|place| search.markdown(place, &[]))?;
        survey.commands = search.take(Kind::Command, &mut survey.remarks);
        agents
            .iter()
            .try_for_each(|place| search.markdown(place, &[]))?;
        search
            .found
            .retain(|agent| !agent.name.to_lowercase().ends_with("readme"));
        survey.agents = search.take(Kind::Agent, &mut survey.remarks);
        let needed = plugin
            .values("dependencies")
            .filter_map(|entry| entry.get("name").unwrap_or(entry).as_str());
        survey.remarks.extend(
            needed
                .map(|name| format!("it expects the plugin `{name}`, which is not added with it")),
        );
        if !space.identity.is_foreign {
            survey.extensions = extensions(&space.dir)?;
        }
        Ok(survey)
    }
}

struct Search<'a> {
    space: &'a Space,
    /// How many more folders may be read. Links can make a small space look endless.
    budget: usize,
    found: Vec<Component>,
}

impl Search<'_> {
    /// The names in a folder, and whether each is a folder itself.
    fn list(&mut self, folder: &Path) -> Result<Vec<(String, bool)>> {
        let Some(left) = self.budget.checked_sub(1) else {
            return Ok(Vec::new());
        };
        self.budget = left;
        let mut names = Vec::new();
        for entry in files::children(&self.space.dir.join(folder))? {
            let kind = entry.file_type()?;
            let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            names.extend(
                entry
                    .file_name()
                    .into_string()
                    .ok()
                    .filter(|name| name != "node_modules")
                    .map(|name| (name, is_folder)),
            );
        }
        Ok(names)
    }

    /// A skill inside another skill is one of that skill's files.
    fn skills(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let is_skill_file = |name: &str| name.eq_ignore_ascii_case(SKILL_FILE);
        let folder = if folder
            .file_name()
            .and_then(|name| name.to_str())
            .is_some_and(is_skill_file)
        {
            folder.parent().unwrap_or(folder)
        } else {
            folder
        };
        let names = self.list(folder)?;
        if let Some((file, _)) = names
            .iter()
            .find(|(name, is_folder)| !is_folder && is_skill_file(name))
        {
            let name = folder.file_name().map_or_else(
                || self.space.manifest().id.to_string(),
                |name| name.display().to_string(),
            );
            self.found.push(Component::new(name, folder.join(file)));
            if folder != Path::new("skills") {
                return Ok(());
            }
        }
        let mut below = names
            .iter()
            .filter(|(_, is_folder)| *is_folder && depth < DEEPEST);
        below.try_for_each(|(name, _)| self.skills(&folder.join(name), depth + 1))
    }

    fn markdown(&mut self, place: &Path, prefix: &[&str]) -> Result<()> {
        if prefix.is_empty() && self.space.dir.join(place).is_file() {
            self.document(place.to_owned(), prefix);
            return Ok(());
        }
        for (name, is_folder) in self.list(place)? {
            if !is_folder {
                self.document(place.join(name), prefix);
            } else if prefix.len() < DEEPEST {
                self.markdown(&place.join(&name), &[prefix, &[&name]].concat())?;
            }
        }
        Ok(())
    }

    fn document(&mut self, file: PathBuf, prefix: &[&str]) {
        if files::is_markdown(&file)
            && let Some(stem) = file.file_stem().and_then(|stem| stem.to_str())
        {
            let name = [prefix, &[stem.strip_suffix(".agent").unwrap_or(stem)]]
                .concat()
                .join(":");
            self.found.push(Component::new(name, file));
        }
    }

    /// Manifests often list what the usual folder holds anyway; that loads once.
    fn take(&mut self, kind: Kind, remarks: &mut Vec<String>) -> Vec<Component> {
        let (mut files, mut names) = (HashSet::new(), HashSet::new());
        let mut found = std::mem::take(&mut self.found);
        found.retain(|component| {
            let is_new_file = files.insert(component.file.clone());
            let is_new_name = is_new_file && names.insert(component.name.clone());
            if is_new_file && !is_new_name {
                remarks.push(format!(
                    "`{}` is a second {} named `{}`, and is left out",
                    component.file.display(),
                    kind.as_str(),
                    component.name
                ));
            }
            is_new_name
        });
        for component in &mut found {
            let text = match read_inside(
                &self.space.dir,
                &self.space.origin,
                &component.file,
                limits::DOCUMENT_BYTES,
            ) {
                Ok(text) => text.unwrap_or_default(),
                Err(error) => {
                    // In a space of the user's own, delivering it is an error.
                    remarks.extend(self.space.identity.is_foreign.then(|| error.to_string()));
                    continue;
                }
            };
            component.is_portable =
                document::is_portable(&text, (kind == Kind::Skill).then_some(&*component.name));
            component.is_manual = text.contains(MANUAL_KEY)
                && Document::parse(&text).text(MANUAL_KEY).as_deref() == Some("true");
        }
        found
    }
}

fn extensions(dir: &Path) -> Result<Vec<Component>> {
    let mut found = Vec::new();
    for entry in files::children(&dir.join("extensions"))?
        .iter()
        .filter(|entry| entry.file_name().to_str().is_some())
    {
        let path = Path::new("extensions").join(entry.file_name());
        let is_script = path
            .extension()
            .is_some_and(|e| e == "ts" || e == "js" || e == "mjs")
            && !path.to_string_lossy().ends_with(".d.ts");
        let name = path.file_stem().unwrap_or_default().display().to_string();
        let candidates = if is_script {
            vec![path]
        } else {
            vec![path.join("index.ts"), path.join("index.js")]
        };
        found.extend(
            candidates
                .into_iter()
                .find(|file| dir.join(file).is_file())
                .map(|file| Component::new(name, file)),
        );
    }
    Ok(found)
}
