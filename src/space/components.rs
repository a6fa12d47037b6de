//! Finds the skills, commands, agents and extensions of a space.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Contents, Space};
use crate::error::Result;
use crate::model::id::InnerPath;
use crate::{files, limits};

pub(crate) const SKILL_FILE: &str = "SKILL.md";

/// Deep enough for any real layout, and an end to links that lead in circles.
const DEEPEST: usize = 6;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Component {
    /// For a command in a subfolder, the folders and the file joined by `:`.
    pub name: String,
    /// Its main file, relative to the space.
    pub file: PathBuf,
}

impl Component {
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }
}

pub(super) fn gather(space: &Space, contents: &mut Contents) -> Result<()> {
    let mut places = |key: &str, adds_to_default: bool| {
        let listed = contents.plugin.paths(key);
        let missing = listed.iter().flatten().filter(|path| !space.dir.join(path).exists());
        contents.remarks.extend(missing.map(|path| format!("its manifest lists `{path}` under `{key}`, which does not exist")));
        let usual = (listed.is_none() || (adds_to_default && !contents.plugin.entry_lists(key))).then(|| PathBuf::from(key));
        usual.into_iter().chain(listed.iter().flatten().map(|path: &InnerPath| path.to_path_buf())).collect::<Vec<_>>()
    };
    let (skills, commands, agents) = (places("skills", true), places("commands", false), places("agents", false));
    let mut search = Search { space, budget: limits::SPACE_FILES, found: Vec::new() };

    skills.iter().try_for_each(|place| search.skills(place, 0))?;
    contents.skills = search.take("skill", &mut contents.remarks);
    commands.iter().try_for_each(|place| search.markdown(place, &[]))?;
    contents.commands = search.take("command", &mut contents.remarks);
    agents.iter().try_for_each(|place| search.markdown(place, &[]))?;
    search.found.retain(|agent| !agent.name.to_lowercase().ends_with("readme"));
    contents.agents = search.take("agent", &mut contents.remarks);
    if !space.identity.is_foreign {
        contents.extensions = extensions(&space.dir)?;
    }
    Ok(())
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
        let Some(left) = self.budget.checked_sub(1) else { return Ok(Vec::new()) };
        self.budget = left;
        let mut names = Vec::new();
        for entry in files::children(&self.space.dir.join(folder))? {
            let kind = entry.file_type()?;
            let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            names.extend(entry.file_name().into_string().ok().filter(|name| name != "node_modules").map(|name| (name, is_folder)));
        }
        Ok(names)
    }

    /// A skill inside another skill is one of that skill's files.
    fn skills(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let is_skill_file = |name: &str| name.eq_ignore_ascii_case(SKILL_FILE);
        let folder = if folder.file_name().and_then(|name| name.to_str()).is_some_and(is_skill_file) {
            folder.parent().unwrap_or(folder)
        } else {
            folder
        };
        let names = self.list(folder)?;
        if let Some((file, _)) = names.iter().find(|(name, is_folder)| !is_folder && is_skill_file(name)) {
            let name = folder.file_name().map_or_else(|| self.space.manifest().id.to_string(), |name| name.display().to_string());
            self.found.push(Component { name, file: folder.join(file) });
            if folder != Path::new("skills") {
                return Ok(());
            }
        }
        let mut below = names.iter().filter(|(_, is_folder)| *is_folder && depth < DEEPEST);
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
        if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            && let Some(stem) = file.file_stem().and_then(|stem| stem.to_str())
        {
            let name = [prefix, &[stem.strip_suffix(".agent").unwrap_or(stem)]].concat().join(":");
            self.found.push(Component { name, file });
        }
    }

    /// Manifests often list what the usual folder holds anyway; that loads once.
    fn take(&mut self, kind: &str, remarks: &mut Vec<String>) -> Vec<Component> {
        let (mut files, mut names) = (HashSet::new(), HashSet::new());
        let mut found = std::mem::take(&mut self.found);
        found.retain(|component| {
            let is_new_file = files.insert(component.file.clone());
            let is_new_name = is_new_file && names.insert(component.name.clone());
            if is_new_file && !is_new_name {
                remarks.push(format!("`{}` is a second {kind} named `{}`, and is left out", component.file.display(), component.name));
            }
            is_new_name
        });
        found
    }
}

fn extensions(dir: &Path) -> Result<Vec<Component>> {
    let mut found = Vec::new();
    for entry in files::children(&dir.join("extensions"))? {
        let path = Path::new("extensions").join(entry.file_name());
        let is_script =
            path.extension().is_some_and(|e| e == "ts" || e == "js" || e == "mjs") && !path.to_string_lossy().ends_with(".d.ts");
        let name = path.file_stem().unwrap_or_default().display().to_string();
        let candidates = if is_script { vec![path] } else { vec![path.join("index.ts"), path.join("index.js")] };
        found.extend(candidates.into_iter().find(|file| dir.join(file).is_file()).map(|file| Component { name, file }));
    }
    Ok(found)
}
