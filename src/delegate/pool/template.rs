//! A slot's `.code-workspace` file, made from the user's template.
//!
//! A template's paths are relative to its own folder, so they are rewritten to work from the slot.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, limits};

/// The settings in which VS Code accepts absolute paths.
const ABSOLUTE_SETTINGS: [&str; 3] = [
    "chat.promptFilesLocations",
    "chat.instructionsFilesLocations",
    "chat.modeFilesLocations",
];
/// The settings in which VS Code skips absolute paths.
const RELATIVE_SETTINGS: [&str; 3] = [
    "chat.agentSkillsLocations",
    "chat.agentFilesLocations",
    "chat.hookFilesLocations",
];

#[derive(Clone, Default, Serialize, Deserialize)]
struct WorkspaceFile {
    folders: Vec<WorkspaceFolder>,
    #[serde(flatten)]
    rest: JsonObject,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct WorkspaceFolder {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(flatten)]
    rest: JsonObject,
}

pub(super) struct WorkspaceTemplate {
    workspace: WorkspaceFile,
    dir: PathBuf,
}

pub(super) fn render(template: Option<&WorkspaceTemplate>, slot_dir: &Path) -> Result<String> {
    let mut workspace = match template {
        Some(template) => template.moved_to(slot_dir),
        None => WorkspaceFile::default(),
    };
    // The slot comes first, because the editor's agent works in the first folder.
    let slot_folder = WorkspaceFolder {
        path: Some(".".into()),
        ..WorkspaceFolder::default()
    };
    workspace.folders.insert(0, slot_folder);
    syntax::pretty(&workspace)
}

impl WorkspaceTemplate {
    pub fn read(file: &Path) -> Result<Self> {
        let Some(text) = files::read_text(file, limits::CONFIG_BYTES)? else {
            let message = format!("the workspace template {} does not exist", file.display());
            return Err(Error::new(ErrorKind::NotFound, message).hint("check the path"));
        };
        let workspace: WorkspaceFile = syntax::jsonc(file, &text)?;
        for folder in &workspace.folders {
            if folder.path.is_none() && folder.uri.is_none() {
                let message = format!("{}: a folder has neither `path` nor `uri`", file.display());
                return Err(Error::new(ErrorKind::InvalidFile, message).hint("give it one"));
            }
        }
        let dir = file.parent().unwrap_or(file).to_owned();
        Ok(Self { workspace, dir })
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        files::normalized(&self.dir.join(path))
    }

    /// The workspace with paths that work from `slot_dir`, and without the slot or any duplicate.
    fn moved_to(&self, slot_dir: &Path) -> WorkspaceFile {
        let mut workspace = self.workspace.clone();
        for folder in &mut workspace.folders {
            folder.path = folder.path.as_deref().map(|path| self.absolute(path));
        }
        let mut seen = HashSet::from([(Some(slot_dir.to_owned()), None)]);
        workspace
            .folders
            .retain(|folder| seen.insert((folder.path.clone(), folder.uri.clone())));

        if let Some(Value::Object(settings)) = workspace.rest.get_mut("settings") {
            for (setting, value) in settings {
                if let Value::Object(locations) = value {
                    self.move_locations(setting, locations, slot_dir);
                }
            }
        }
        workspace
    }

    /// `locations` maps each path to whether it is switched on.
    fn move_locations(&self, setting: &str, locations: &mut JsonObject, slot_dir: &Path) {
        for (location, is_on) in std::mem::take(locations) {
            let absolute = self.absolute(Path::new(&location));
            // A location that is switched off names one of VS Code's defaults, so it must stay.
            let moved = if is_on == Value::Bool(false) || location.starts_with('~') {
                location
            } else if ABSOLUTE_SETTINGS.contains(&setting) {
                absolute.display().to_string()
            } else if RELATIVE_SETTINGS.contains(&setting) {
                files::relative_path(&absolute, slot_dir)
                    .display()
                    .to_string()
            } else {
                location
            };
            locations.insert(moved, is_on);
        }
    }
}
