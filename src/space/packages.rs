//! The Node packages that a harness's own installer would put beside a plugin.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Contents, Space, plugin};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax::JsonObject;
use crate::base::wording::abridged;
use crate::base::{files, limits, syntax};

pub(crate) const MODULES: &str = "node_modules";
pub(crate) const NPM_LOCK: &str = "package-lock.json";
pub(crate) const MANIFEST: &str = "package.json";
pub(super) const NPM_LOCKS: [&str; 2] = ["npm-shrinkwrap.json", "package-lock.json"];
const BUN_LOCKS: [&str; 2] = ["bun.lock", "bun.lockb"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Packages {
    pub installer: Installer,
    /// `package.json`, and the lock file if there is one.
    pub files: Vec<String>,
    /// The `devDependencies` that nothing in a run uses.
    #[serde(default)]
    pub unused: Vec<String>,
    /// A hash of those files, the installer and what is left out.
    pub hash: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Installer {
    Npm,
    Bun,
    /// Bun holds `package.json` against its lock, so it leaves out all `devDependencies` or none.
    BunForProduction,
    /// For a space with extensions, whose host supplies their peers and asks for no lock file.
    NpmForExtensions,
}

impl Installer {
    pub fn program(self) -> &'static str {
        match self {
            Self::Npm | Self::NpmForExtensions => "npm",
            Self::Bun | Self::BunForProduction => "bun",
        }
    }

    pub fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &["ci", "--ignore-scripts"],
            Self::Bun => &["install", "--frozen-lockfile", "--ignore-scripts"],
            Self::BunForProduction => &[
                "install",
                "--frozen-lockfile",
                "--ignore-scripts",
                "--production",
            ],
            Self::NpmForExtensions => &[
                "install",
                "--omit=dev",
                "--legacy-peer-deps",
                "--ignore-scripts",
            ],
        }
    }
}

impl Packages {
    /// The text of `package.json` without the unused packages. `npm ci` then leaves them out.
    pub fn pruned_manifest(&self, text: &str) -> Result<String> {
        let mut manifest: JsonObject = syntax::json(MANIFEST.as_ref(), text)?;
        if let Some(Value::Object(declared)) = manifest.get_mut("devDependencies") {
            declared.retain(|name, _| !self.unused.contains(name));
        }
        syntax::pretty(&manifest)
    }
}

impl fmt::Display for Installer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.program(), self.arguments().join(" "))
    }
}

impl fmt::Display for Packages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.files.get(1) {
            Some(lock) => write!(f, "{}, from {lock}", self.installer),
            None => write!(f, "{}, with no lock file to pin them", self.installer),
        }
    }
}

type Requirements = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    #[serde(default)]
    dependencies: Requirements,
    #[serde(default)]
    optional_dependencies: Requirements,
    #[serde(default)]
    dev_dependencies: Requirements,
}

#[derive(Deserialize)]
struct NpmLock {
    #[serde(default)]
    packages: BTreeMap<String, LockedPackage>,
}

#[derive(Deserialize)]
struct LockedPackage {
    resolved: Option<String>,
    #[serde(default)]
    dev: bool,
}

/// Works out the packages, or says why there are none. It needs the space's other contents.
pub(super) fn gather(space: &Space, used: &BTreeSet<String>, contents: &mut Contents) {
    match find(space, used, contents) {
        Ok(packages) => contents.packages = packages,
        Err(error) => contents
            .remarks
            .push(format!("its Node packages are not installed: {error}")),
    }
}

fn find(space: &Space, used: &BTreeSet<String>, contents: &Contents) -> Result<Option<Packages>> {
    let has = |name: &&str| space.dir.join(name).exists();
    let has_extensions = !contents.extensions.is_empty();
    let runs_code = has_extensions || !contents.hooks.is_empty() || !contents.servers.is_empty();
    // In a repository that merely has some skills, `package.json` is about something else.
    let is_plugin = runs_code
        || !space.identity.is_foreign
        || contents.plugin.file.is_some()
        || has(&plugin::ENTRY);
    if !is_plugin || has(&MODULES) {
        return Ok(None);
    }
    let Some(text) = space.config(MANIFEST)? else {
        return Ok(None);
    };
    let manifest: Manifest = syntax::json(&space.origin.join(MANIFEST), &text)?;
    let npm_lock = NPM_LOCKS.into_iter().find(has);
    let (needed, unused): (Requirements, Requirements) = manifest
        .dev_dependencies
        .into_iter()
        .partition(|(name, _)| used.contains(name));
    let (installer, lock) = match (npm_lock, BUN_LOCKS.into_iter().find(has)) {
        _ if has_extensions => (Installer::NpmForExtensions, npm_lock),
        (None, Some(lock)) if needed.is_empty() && !unused.is_empty() => {
            (Installer::BunForProduction, Some(lock))
        }
        (None, Some(lock)) => (Installer::Bun, Some(lock)),
        _ => (Installer::Npm, npm_lock),
    };

    let mut required = manifest.dependencies;
    required.extend(manifest.optional_dependencies);
    if !has_extensions && lock.is_some() {
        required.extend(needed);
    }
    let unused: Vec<String> = match installer {
        Installer::Npm => unused.into_keys().collect(),
        Installer::Bun => {
            required.extend(unused.into_iter().filter(|_| !used.is_empty()));
            Vec::new()
        }
        Installer::BunForProduction | Installer::NpmForExtensions => Vec::new(),
    };
    if required.is_empty() {
        return Ok(None);
    }
    if lock.is_none() && !has_extensions {
        let why = "it has no package-lock.json, npm-shrinkwrap.json or bun.lock";
        return Err(Error::new(ErrorKind::Unsupported, why));
    }

    let mut digest = Digest::default();
    digest.add(installer.to_string()).add(&text);
    for name in &unused {
        digest.add(name);
    }
    required.retain(|_, wanted| !is_registry_version(wanted));
    let mut outside: Vec<String> = required.into_keys().collect();
    if let Some(name) = lock {
        let bytes = files::read_bytes(&space.dir.join(name), limits::DOCUMENT_BYTES)?;
        let bytes = bytes.unwrap_or_default();
        digest.add(&bytes);
        if lock == npm_lock && outside.is_empty() {
            let file = space.origin.join(name);
            let locked: NpmLock = syntax::json(&file, &files::text_of(&file, bytes)?)?;
            outside = locked.not_downloads(
                installer == Installer::NpmForExtensions || used.is_empty(),
                &unused,
            );
        }
    }
    if !outside.is_empty() {
        let names = abridged(outside);
        let why = format!("these come from git or a folder, and not from a registry: {names}");
        return Err(Error::new(ErrorKind::Unsupported, why));
    }
    Ok(Some(Packages {
        installer,
        files: [MANIFEST]
            .into_iter()
            .chain(lock)
            .map(String::from)
            .collect(),
        unused,
        hash: digest.name(),
    }))
}

/// Whether a requirement is a range, a tag or an alias. Addresses and paths have a `:` or a `/`.
fn is_registry_version(wanted: &str) -> bool {
    wanted.starts_with("npm:") || !(wanted.contains([':', '/']) || wanted.starts_with('.'))
}

impl NpmLock {
    fn not_downloads(&self, omits_dev: bool, unused: &[String]) -> Vec<String> {
        let is_download = |url: &str| url.starts_with("https://") || url.starts_with("http://");
        let mut names = Vec::new();
        for (path, package) in &self.packages {
            let Some(origin) = &package.resolved else {
                continue;
            };
            // A link's marks are in the entry of the folder that it leads to.
            let name = path.trim_start_matches("node_modules/");
            let is_omitted = (omits_dev || unused.iter().any(|it| it == name))
                && self.packages.get(origin).unwrap_or(package).dev;
            if !is_omitted && !is_download(origin) {
                names.push(name.to_owned());
            }
        }
        names
    }
}
