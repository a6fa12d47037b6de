//! The user's and the project's plugins that guard calls or prompts, and are not inherited.

use std::path::{Path, PathBuf};

use super::settings;
use super::version::Major;
use crate::base::error::Result;
use crate::base::files;
use crate::launch::Launch;
use crate::launch::ambient::guards::{guarding_extensions, is_script};
use crate::launch::ambient::{self, Ambient, Origin};
use crate::launch::class::Fate;
use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;

/// `bridge.js` takes these from each plugin, and nothing else.
const EVENTS: [&str; 7] = [
    "execute.before",
    "chat.message",
    "permission.ask",
    "permission.hook",
    "hook(\"prompt",
    "hook('prompt",
    "hook(`prompt",
];

/// The files and packages for the bridge to import.
pub(super) fn find(launch: &Launch, ambient: &Ambient, major: Major) -> Result<Vec<PathBuf>> {
    let site = &launch.site;
    let mut found = Vec::new();
    let is_plugin = |path: &PathBuf| is_script(path) || (major == Major::Second && path.is_dir());
    // A run inherits no file from this folder, unless it is also one of the usual ones.
    if let Some(named) = settings::named_folder(launch.ctx) {
        let usual = [Scope::User, Scope::Project]
            .map(|scope| ambient::paths(site, scope, AmbientKind::Extensions))
            .concat();
        for folder in ["plugin", "plugins"].map(|name| named.join(name)) {
            if !usual.contains(&folder) {
                let entries = files::children(&folder)?.into_iter();
                found.extend(entries.map(|entry| entry.path()).filter(is_plugin));
            }
        }
    }
    for scope in [Scope::User, Scope::Project] {
        let may_run = scope == Scope::User || !site.is_read_only;
        let is_inherited = site.inherits(scope, AmbientKind::Extensions);
        if !may_run || (is_inherited && !site.target.has_filters()) {
            continue;
        }
        for folder in ambient::paths(site, scope, AmbientKind::Extensions) {
            if folder.ends_with("plugins") || folder.ends_with("plugin") {
                let paths = files::children(&folder)?
                    .into_iter()
                    .map(|entry| entry.path());
                found.extend(paths.filter(|path| {
                    is_plugin(path) && (!is_inherited || ambient.inherited.filters_out(path))
                }));
            }
        }
        for entry in &ambient.settings.entries {
            let is_of_scope = (entry.file.origin == Origin::User) == (scope == Scope::User);
            let items = entry
                .value
                .as_array()
                .filter(|_| is_of_scope && entry.is(&["plugin"]))
                .filter(|_| !is_inherited || entry.fate == Fate::Filtered);
            for item in items.into_iter().flatten() {
                if let Some(name) = item.as_str().or(item[0].as_str()) {
                    found.extend(place(launch, name)?);
                }
            }
        }
    }
    let candidates = found.into_iter().map(|path| (path.clone(), path));
    guarding_extensions(launch, candidates.collect(), &EVENTS)
}

/// A plugin's own path, or the folder into which OpenCode 1.19.5 has installed its package.
fn place(launch: &Launch, name: &str) -> Result<Option<PathBuf>> {
    let path = Path::new(name.strip_prefix("file://").unwrap_or(name));
    if path.is_absolute() {
        return Ok(Some(path.to_owned()));
    }
    let (package, installed) = match name.rfind('@') {
        Some(at) if at > 0 => (&name[..at], name.to_owned()),
        _ => (name, format!("{name}@latest")),
    };
    let cache = launch.ctx.user_dir("XDG_CACHE_HOME", ".cache")?;
    let folder = cache.join("opencode/packages").join(installed);
    Ok(Some(folder.join("node_modules").join(package)).filter(|dir| dir.is_dir()))
}
