//! Installs a server's locked npm packages.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Installed, State, failure};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::package_manager::{NPM_PROJECT, Outcome, PackageManager, ProjectSettings};
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, json};
use crate::bundle::working::download::NPM_SETTINGS;
use crate::model::dependencies::Dependency;
use crate::model::package_set::LockedSet;
use crate::model::range::Range;
use crate::space::packages::{MANIFEST, MODULES, NPM_LOCK};

pub(super) const PROGRAMS: &str = "node_modules/.bin";
/// How many lines about a failed install script an error repeats.
const SCRIPT_LINES: usize = 12;

pub(super) fn install(
    ctx: &Context,
    locked: &LockedSet,
    project: &Path,
    dir: &Path,
) -> Result<State> {
    let lock = npm_lock(locked);
    fs_err::write(dir.join(MANIFEST), lock["packages"][""].to_string())?;
    fs_err::write(dir.join(NPM_LOCK), lock.to_string())?;
    run(
        ctx,
        project,
        dir,
        &["ci", "--ignore-scripts", "--include=optional"],
    )?;

    // From here on npm must go by the packages' own manifests.
    files::remove(&dir.join(NPM_LOCK))?;
    files::remove(&dir.join(MODULES).join(".package-lock.json"))?;
    let manifest = json!({ "dependencies": locked.set.for_npm() });
    fs_err::write(dir.join(MANIFEST), manifest.to_string())?;
    let mut installed = match check(locked, dir)? {
        Ok(installed) => installed,
        Err(reason) => {
            files::remove(&dir.join(MODULES))?;
            return Ok(State::LeftToLauncher(reason));
        }
    };
    run(
        ctx,
        project,
        dir,
        &["rebuild", "--ignore-scripts", "--bin-links"],
    )?;
    if let Some(first) = locked.set.packages.first() {
        let manifest = Manifest::read(&dir.join(MODULES).join(&first.name))?;
        installed.program = manifest.program(&first.name);
    }
    Ok(State::Installed(installed))
}

/// Runs the install scripts, as far as the user's settings for npm let them run.
pub(super) fn run_scripts(ctx: &Context, installed: &Installed, dir: &Path) -> Result<()> {
    let rebuild = |packages: &[String]| {
        if packages.is_empty() {
            return Ok(());
        }
        let words = ["rebuild"]
            .into_iter()
            .chain(packages.iter().map(String::as_str));
        let outcome = try_run(ctx, &ctx.cwd, dir, &Vec::from_iter(words))?;
        outcome.map(drop).map_err(script_failure)
    };
    for package in installed.optional_with_scripts.chunks(1) {
        if let Err(error) = rebuild(package) {
            tracing::debug!("an optional package is not built: {error}");
        }
    }
    rebuild(&installed.with_scripts)
}

/// npm names the script first, and then repeats what it printed.
fn script_failure(mut lines: Vec<String>) -> Error {
    lines.truncate(SCRIPT_LINES);
    let message = format!("an install script failed: {}", lines.join("; "));
    Error::new(ErrorKind::ProgramFailed, message).hint("it runs again at the next start")
}

fn run(ctx: &Context, project: &Path, dir: &Path, arguments: &[&str]) -> Result<()> {
    let outcome = try_run(ctx, project, dir, arguments)?;
    outcome.map(drop).map_err(|reasons| failure("npm", reasons))
}

fn try_run(ctx: &Context, project: &Path, dir: &Path, arguments: &[&str]) -> Result<Outcome> {
    let npm = PackageManager::find(ctx, "npm")
        .map_err(|error| error.hint("install Node.js, and run `asp install`"))?;
    let settings = ProjectSettings::lend(ctx, project, dir)?;
    let mut arguments = [arguments, &NPM_PROJECT, &["--package-lock-only=false"]].concat();
    arguments.extend(settings.flags.iter().map(String::as_str));
    npm.run(dir, &arguments, &NPM_SETTINGS, "")
}

fn path_of(place: &[String]) -> String {
    Vec::from_iter(place.iter().map(|name| format!("{MODULES}/{name}"))).join("/")
}

/// A lock for `npm ci`. npm installs only what is asked for, so each package asks for those in it.
fn npm_lock(locked: &LockedSet) -> Value {
    let mut packages = JsonObject::new();
    json::set(&mut packages, &["", "private"], true);
    for (dependency, hashes) in &locked.dependencies.hashes {
        let Dependency {
            place,
            name,
            version,
            condition,
        } = dependency;
        let path = path_of(place);
        json::set(&mut packages, &[&path, "name"], name.as_str());
        json::set(&mut packages, &[&path, "version"], version.to_string());
        json::set(&mut packages, &[&path, "integrity"], hashes.to_string());
        let limits = condition.split(' ').filter_map(|word| word.split_once('='));
        for (key, names) in limits.filter(|(key, _)| ["os", "cpu", "libc"].contains(key)) {
            json::set(
                &mut packages,
                &[&path, key],
                Vec::from_iter(names.split(',')),
            );
        }
        let mut list = "dependencies";
        if !condition.is_empty() {
            json::set(&mut packages, &[&path, "optional"], true);
            list = "optionalDependencies";
        }
        let wanted = if dependency.folder() == name {
            version.to_string()
        } else {
            format!("npm:{name}@{version}")
        };
        let parent = path_of(&place[..place.len().saturating_sub(1)]);
        json::set(&mut packages, &[&parent, list, dependency.folder()], wanted);
    }
    json!({ "lockfileVersion": 3, "requires": true, "packages": packages })
}

/// Old packages have all sorts of values under these keys.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    bin: Value,
    scripts: Value,
    dependencies: Value,
    optional_dependencies: Value,
    peer_dependencies: Value,
}

impl Manifest {
    fn read(dir: &Path) -> Result<Self> {
        syntax::read_settings(&dir.join(MANIFEST))
    }

    /// What it asks for, by folder. As in npm, a later list wins.
    fn needs(&self) -> BTreeMap<&str, &str> {
        let lists = [
            &self.peer_dependencies,
            &self.dependencies,
            &self.optional_dependencies,
        ];
        let entries = lists.into_iter().filter_map(Value::as_object).flatten();
        let texts =
            entries.filter_map(|(folder, wanted)| Some((folder.as_str(), wanted.as_str()?)));
        texts.collect()
    }

    fn requires(&self, folder: &str) -> bool {
        self.dependencies.get(folder).is_some() && self.optional_dependencies.get(folder).is_none()
    }

    fn has_scripts(&self, dir: &Path) -> bool {
        let mut events = ["preinstall", "install", "postinstall"].into_iter();
        events.any(|event| self.scripts.get(event).is_some()) || dir.join("binding.gyp").exists()
    }

    /// npx starts a package's only program, or else the one that has the package's name.
    fn program(&self, package: &str) -> Option<String> {
        let unscoped = package.rsplit('/').next()?;
        let name = match &self.bin {
            Value::String(_) => unscoped,
            Value::Object(all) => {
                let (first, file) = all.iter().next()?;
                let is_only = all.values().all(|other| other == file);
                let named = all.contains_key(unscoped).then_some(unscoped);
                is_only.then_some(first.as_str()).or(named)?
            }
            _ => return None,
        };
        name.rsplit('/').next().map(str::to_owned)
    }
}

/// Follows the packages' own manifests, so that a lock can only choose among what they allow.
/// Consent to a server then covers its lock. What nothing asks for is removed.
fn check(locked: &LockedSet, top: &Path) -> Result<std::result::Result<Installed, String>> {
    let entries = locked.dependencies.hashes.keys();
    let by_dir: HashMap<PathBuf, &Dependency> = entries
        .map(|dependency| (top.join(path_of(&dependency.place)), dependency))
        .collect();
    let mut installed = Installed::default();
    let (mut pending, mut reached) = (vec![top.to_owned()], HashSet::new());
    while let Some(dir) = pending.pop() {
        let manifest = Manifest::read(&dir)?;
        if let Some(own) = by_dir.get(&dir).filter(|_| manifest.has_scripts(&dir)) {
            let list = if own.condition.is_empty() {
                &mut installed.with_scripts
            } else {
                &mut installed.optional_with_scripts
            };
            list.push(format!("{}@{}", own.folder(), own.version));
        }
        for (folder, wanted) in manifest.needs() {
            let above = dir.ancestors().take_while(|it| it.starts_with(top));
            let mut candidates = above.map(|it| files::normalized(&it.join(MODULES).join(folder)));
            let Some(found) = candidates.find(|it| it.starts_with(top) && it.is_dir()) else {
                if manifest.requires(folder) {
                    return Ok(Err(format!("the lock lacks {folder}")));
                }
                continue;
            };
            // What the lock does not name came inside another package.
            if let Some(has) = by_dir.get(&found).filter(|it| !is_allowed(it, wanted)) {
                return Ok(Err(format!(
                    "the lock has {has} where {folder}@{wanted} is needed"
                )));
            }
            if reached.insert(found.clone()) {
                pending.push(found);
            }
        }
    }
    for dir in by_dir.keys().filter(|dir| !reached.contains(*dir)) {
        files::remove(dir)?;
    }
    installed.with_scripts.sort();
    installed.optional_with_scripts.sort();
    Ok(Ok(installed))
}

fn is_allowed(locked: &Dependency, wanted: &str) -> bool {
    let (name, range) = match wanted.strip_prefix("npm:") {
        Some(alias) => {
            (alias.rsplit_once('@').filter(|(name, _)| !name.is_empty())).unwrap_or((alias, "*"))
        }
        None => (locked.folder(), wanted),
    };
    let version = semver::Version::parse(&locked.version.to_string());
    let is_in_range = match Range::parse(range) {
        _ if ["", "*"].contains(&range) => true,
        Some(range) => version.is_ok_and(|version| range.matches(&version)),
        // A tag may have stood for any version. An address is no package of the registry.
        None => !range.contains([':', '/']),
    };
    locked.name == name && is_in_range
}
