//! A slot's `.code-workspace` file, from the user's template.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, limits};

/// VS Code accepts absolute paths in these.
const ABSOLUTE: [&str; 3] = [
    "chat.promptFilesLocations",
    "chat.instructionsFilesLocations",
    "chat.modeFilesLocations",
];
/// It skips absolute paths in these, so they are made relative to the slot.
const RELATIVE: [&str; 3] = [
    "chat.agentSkillsLocations",
    "chat.agentFilesLocations",
    "chat.hookFilesLocations",
];

#[derive(Clone, Default, Serialize, Deserialize)]
struct Workspace {
    folders: Vec<Folder>,
    #[serde(flatten)]
    rest: JsonObject,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Folder {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(flatten)]
    rest: JsonObject,
}

pub(super) struct Template {
    workspace: Workspace,
    dir: PathBuf,
}

impl Template {
    pub fn read(file: &Path) -> Result<Self> {
        let missing = || {
            Error::unsorted(format!(
                "the workspace template {} does not exist",
                file.display()
            ))
            .hint("check the path")
        };
        let workspace: Workspace = syntax::jsonc(
            file,
            &files::read_text(file, limits::CONFIG_BYTES)?.ok_or_else(missing)?,
        )?;
        if workspace
            .folders
            .iter()
            .any(|folder| folder.path.is_none() && folder.uri.is_none())
        {
            return Err(Error::unsorted(format!(
                "{}: a folder has neither `path` nor `uri`",
                file.display()
            ))
            .hint("give it one"));
        }
        Ok(Self {
            workspace,
            dir: file.parent().unwrap_or(file).to_owned(),
        })
    }
}

/// The slot comes first, because Copilot works in the first folder.
pub(super) fn workspace(template: Option<&Template>, slot: &Path) -> Result<String> {
    let (mut workspace, dir) = template.map_or((Workspace::default(), slot), |template| {
        (template.workspace.clone(), &template.dir)
    });
    let absolute = |path: &Path| files::normalized(&dir.join(path));
    let mut seen = std::collections::HashSet::from([(Some(slot.to_owned()), None)]);
    workspace.folders.retain_mut(|folder| {
        folder.path = folder.path.as_deref().map(absolute);
        seen.insert((folder.path.clone(), folder.uri.clone()))
    });
    workspace.folders.insert(
        0,
        Folder {
            path: Some(".".into()),
            ..Folder::default()
        },
    );

    let settings = workspace
        .rest
        .get_mut("settings")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    for (key, locations) in
        settings.filter_map(|(key, value)| Some((key.as_str(), value.as_object_mut()?)))
    {
        let rebased = |location: String| match Path::new(&location) {
            _ if location.starts_with('~') => location,
            path if ABSOLUTE.contains(&key) => absolute(path).display().to_string(),
            path if RELATIVE.contains(&key) => {
                relative(&absolute(path), slot).display().to_string()
            }
            _ => location,
        };
        // A location that is switched off names one of VS Code's defaults.
        *locations = std::mem::take(locations)
            .into_iter()
            .map(|(location, is_on)| {
                (
                    if is_on == false {
                        location
                    } else {
                        rebased(location)
                    },
                    is_on,
                )
            })
            .collect();
    }
    syntax::pretty(&workspace)
}

fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.iter().zip(from).take_while(|(a, b)| a == b).count();
    from.iter()
        .skip(shared)
        .map(|_| "..".as_ref())
        .chain(path.iter().skip(shared))
        .collect()
}
