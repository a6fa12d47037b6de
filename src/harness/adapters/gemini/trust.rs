//! Folder trust, which decides what Gemini takes from the project.
//!
//! Gemini 0.72.0 reads a trusted folder's settings before it reads `--skip-trust`. So a run whose
//! home lists no folder, and that has this flag, works as in a trusted folder without the project's
//! hooks and servers. asp merges those in by itself, where they are inherited.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::FOLDER;
use super::settings::Ambient;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, json, limits};
use crate::harness::ambient::Site;
use crate::harness::home::{Choices, HomeDraft};
use crate::harness::launch::{Launch, Plan};
use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;

const FILE: &str = "trustedFolders.json";
const FILE_VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
const VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";
const KEY_VARIABLE: &str = "GEMINI_API_KEY";
const SWITCH: [&str; 3] = ["security", "folderTrust", "enabled"];

/// What the user has told Gemini about the folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    Given,
    Refused,
    Unknown,
}

/// How a launch presents the folder to Gemini.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Footing {
    /// Trusted, but for its settings.
    Trusted,
    /// As without asp: Gemini asks the user, or heeds their earlier no.
    LeftToGemini,
    /// Gemini loads nothing of the project's, not even `GEMINI.md`, and starts no server.
    Sealed,
}

/// `own` are the user's settings. Of several entries for a folder, the longest counts.
pub(super) fn read(site: &Site, user: &Path, choices: &Choices, own: &JsonObject) -> Result<Trust> {
    let variable = site.ctx.var(VARIABLE);
    if variable == Some("false") || site.ctx.var("GEMINI_RESTRICTED_MODE") == Some("true") {
        return Ok(Trust::Refused);
    }
    if variable == Some("true") || json::get(own, &SWITCH).is_some_and(|switch| switch == false) {
        return Ok(Trust::Given);
    }
    let mut entries = choices.user_settings(site.ctx, user, FILE)?;
    if let Some(file) = site.ctx.path_var(FILE_VARIABLE) {
        entries.extend(syntax::read_settings::<JsonObject>(&file)?);
    }
    let covers = |(path, level): &(&String, &serde_json::Value)| {
        let mut folder = PathBuf::from(path);
        if *level == "TRUST_PARENT" {
            folder.pop();
        }
        let folder = folder.canonicalize().unwrap_or(folder);
        site.cwd.starts_with(&folder) || site.project.starts_with(&folder)
    };
    Ok(
        match entries
            .iter()
            .filter(covers)
            .max_by_key(|(path, _)| path.len())
        {
            Some((_, level)) if level == "DO_NOT_TRUST" => Trust::Refused,
            Some(_) => Trust::Given,
            None if site.is_trusted_by_flag => Trust::Given,
            None => Trust::Unknown,
        },
    )
}

impl Footing {
    pub fn of(launch: &Launch, trust: Trust) -> Self {
        let site = &launch.site;
        let can_ask = site.is_on_terminal && !launch.has_headless_arguments();
        match trust {
            _ if site.is_read_only && !site.inherits(Scope::Project, AmbientKind::Instructions) => {
                Self::Sealed
            }
            Trust::Refused => Self::LeftToGemini,
            Trust::Unknown if can_ask => Self::LeftToGemini,
            Trust::Given | Trust::Unknown => Self::Trusted,
        }
    }

    pub fn apply(
        self,
        launch: &Launch,
        ambient: &Ambient,
        settings: &mut JsonObject,
        home: &mut HomeDraft,
        plan: &mut Plan,
    ) -> Result<()> {
        let mut folders = JsonObject::new();
        plan.unset_where(launch.ctx, |name| {
            name == FILE_VARIABLE || (name == VARIABLE && self != Self::Sealed)
        });
        // With the switch off, a headless Gemini agrees to work in a folder that it does not trust.
        json::set(settings, &SWITCH, self != Self::Sealed);
        match (self, ambient.trust) {
            (Self::Sealed, _) => plan.set(VARIABLE, false),
            (Self::Trusted, trust) => {
                if trust == Trust::Unknown {
                    check_for_variables(launch, ambient)?;
                }
                plan.arg("--skip-trust");
            }
            (Self::LeftToGemini, Trust::Refused) => {
                folders.insert(launch.site.cwd.display().to_string(), json!("DO_NOT_TRUST"));
            }
            (Self::LeftToGemini, _) => check_what_a_yes_would_load(launch, ambient)?,
        }
        if ambient.trust != Trust::Given || launch.site.is_pure {
            json::set(settings, &["advanced", "ignoreLocalEnv"], true);
            warn_of_unread_key(launch);
        }
        home.settings(FILE, folders);
        Ok(())
    }
}

/// Gemini's own error would tell the user to put the key where it is already.
fn warn_of_unread_key(launch: &Launch) {
    if launch.ctx.var(KEY_VARIABLE).is_some() {
        return;
    }
    let file = launch.site.cwd.join(".env");
    // A file that cannot be read is none of Gemini's.
    let text = files::read_text(&file, limits::CONFIG_BYTES).unwrap_or_default();
    if text.is_some_and(|text| text.contains(KEY_VARIABLE)) {
        launch.ctx.warn(format!(
            "Gemini reads the key in {} only in a folder that you have told it to trust, and not in a pure run",
            file.display()
        ));
    }
}

/// Gemini has no switch against this file, whose variables could send the user's key elsewhere.
fn check_for_variables(launch: &Launch, ambient: &Ambient) -> Result<()> {
    for folder in &launch.site.folders {
        let file = folder.join(FOLDER).join(".env");
        if !file.starts_with(&ambient.user) && file.exists() {
            let message = format!(
                "Gemini would load {}, and you have not told it to trust this folder",
                file.display()
            );
            return Err(Error::new(ErrorKind::NotAllowed, message)
                .hint("start `gemini` here once and answer its question"));
        }
    }
    Ok(())
}

/// After a yes, Gemini starts again and reads the project's settings by itself.
fn check_what_a_yes_would_load(launch: &Launch, ambient: &Ambient) -> Result<()> {
    for entry in &ambient.settings.entries {
        if entry.file.scope == Scope::Project
            && entry.path[0] == "hooksConfig"
            && launch.bundle.index.has_guard_rules
        {
            let file = entry.file.path.display();
            let message = format!(
                "`{}` in {file} could switch off the target's deny and ask rules",
                entry.key()
            );
            return Err(Error::new(ErrorKind::NotAllowed, message)
                .hint("start `gemini` here once and answer its question"));
        }
    }
    let mut entries = ambient.settings.entries.iter();
    if let Some(entry) =
        entries.find(|entry| entry.file.scope == Scope::Project && !entry.is_kept())
    {
        launch.ctx.warn(format!(
            "if you trust this folder when Gemini asks, it loads all of {} for this one session",
            entry.file.path.display()
        ));
    }
    Ok(())
}
