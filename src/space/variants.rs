//! A plugin may ship a variant of itself for one harness, in a manifest of that harness's format.

use std::path::PathBuf;

use serde_json::Value;

use super::other_layouts::{self, pi};
use super::plugin::{self, PluginManifest};
use super::{Contents, Space, servers};
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::model::harness_name::PluginFormat;
use crate::space::hooks::HookEvent;

/// Claude Code's manifest is the one that is read first, so it never is a variant.
pub(super) const FORMATS: [PluginFormat; 3] =
    [PluginFormat::Codex, PluginFormat::Copilot, PluginFormat::Pi];

/// The names under which an Agent Plugins package keeps what is for one harness.
pub(super) const COPILOT_NAMESPACE: &str = "com.github.copilot";
const CODEX_NAMESPACE: &str = "com.openai";

/// A space's manifest, as a harness of `format` sees it. `None` if it has no variant for that.
pub(super) fn manifest(space: &Space, format: PluginFormat) -> Result<Option<PluginManifest>> {
    let mut plugin = other_layouts::manifest(space)?;
    if !space.identity.is_foreign || other_layouts::is_pi_package(space, &plugin) {
        return Ok(None);
    }
    let (files, namespace): (&[&'static str], _) = match format {
        PluginFormat::ClaudeCode => return Ok(None),
        PluginFormat::Codex => (&[plugin::CODEX_MANIFEST, "plugin.json"], CODEX_NAMESPACE),
        PluginFormat::Copilot => (
            &[
                ".plugin/plugin.json",
                "plugin.json",
                ".github/plugin/plugin.json",
            ],
            COPILOT_NAMESPACE,
        ),
        PluginFormat::Pi => {
            let package = pi::Package::read(space, "".as_ref())?;
            if !package.is_declared {
                return Ok(None);
            }
            other_layouts::declare_pi_skills(space, &package, &mut plugin);
            return Ok(Some(plugin));
        }
    };
    for &file in files {
        let Some(text) = space.config(file)? else {
            continue;
        };
        let is_standard = text.contains(servers::STANDARD_HOST);
        // Codex takes a manifest at the top only if that follows the specification.
        if format == PluginFormat::Codex && file != plugin::CODEX_MANIFEST && !is_standard {
            continue;
        }
        let mut own: JsonObject = syntax::json(&space.origin.join(file), &text)?;
        let vendors = own.shift_remove("extensions").unwrap_or_default();
        let mut is_distinct = plugin.file != Some(file);
        if let Value::Object(keys) = &vendors[namespace] {
            own.extend(keys.clone());
            is_distinct = true;
        }
        if format == PluginFormat::Copilot {
            is_distinct |= add_copilots_places(space, &mut own);
        }
        if !is_distinct {
            break;
        }
        if is_standard && space.dir.join(servers::STANDARD_FILE).is_file() {
            own.entry("mcpServers")
                .or_insert(servers::STANDARD_FILE.into());
        }
        plugin.overlay(file, own);
        return Ok(Some(plugin));
    }
    Ok(None)
}

/// Lists what lies where only Copilot looks. Returns whether its namespace's folder is there.
fn add_copilots_places(space: &Space, own: &mut JsonObject) -> bool {
    let folder = PathBuf::from(COPILOT_NAMESPACE);
    for (key, path) in [
        ("agents", folder.join("agents")),
        ("commands", folder.join("commands")),
        ("hooks", folder.join("hooks/hooks.json")),
        ("hooks", "hooks.json".into()),
    ] {
        if space.dir.join(&path).exists() {
            own.entry(key).or_insert(path.display().to_string().into());
        }
    }
    space.dir.join(folder).is_dir()
}

/// A plugin's extension does on Pi what its hooks do elsewhere, so both would do it twice. Guards
/// stay, because nothing shows that the extension covers them.
pub(super) fn leave_hooks_to_extensions(contents: &mut Contents) {
    let count = contents.hooks.len();
    if !contents.extensions.is_empty() {
        contents
            .hooks
            .retain(|hook| hook.event == HookEvent::PreToolUse);
    }
    if contents.hooks.len() < count {
        let remark = "its Pi extension takes the place of its hooks, except those for `PreToolUse`";
        contents.remarks.push(remark.to_owned());
    }
}
