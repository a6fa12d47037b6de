//! Asks the user's own npm and uv for everything that a server's packages need.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::{compile, run};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::package_manager::{NPM_PROJECT, ProjectSettings};
use crate::base::syntax;
use crate::model::dependencies::{Dependencies, Dependency, Hashes};
use crate::model::package::Ecosystem;
use crate::model::package_set::PackageSet;
use crate::space::packages::{MANIFEST, NPM_LOCK};

/// The lock is for the oldest of these that the packages support, and all later ones.
const PYTHONS: [&str; 7] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.16"];

/// What uv says if it has reached the index, and no choice of wheels will do.
const NO_SOLUTION: &str = "No solution found";

/// With a `cutoff`, only releases count that were published by then. No package's code runs.
pub(crate) fn resolve(
    ctx: &Context,
    project: &Path,
    set: &PackageSet,
    cutoff: Option<&str>,
) -> Result<Dependencies> {
    match set.ecosystem {
        Ecosystem::Npm => of_npm(ctx, project, set, cutoff),
        Ecosystem::Pypi => of_uv(ctx, set, cutoff),
    }
}

#[derive(Deserialize)]
struct NpmLock {
    packages: BTreeMap<String, NpmEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NpmEntry {
    name: Option<String>,
    version: String,
    integrity: String,
    /// Only a package that is not from a registry has it.
    resolved: Option<String>,
    optional: bool,
    in_bundle: bool,
    extraneous: bool,
    os: Option<Platforms>,
    cpu: Option<Platforms>,
    #[serde(rename = "libc")]
    c_library: Option<Platforms>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Platforms {
    One(String),
    List(Vec<String>),
}

impl NpmEntry {
    fn locked(&self, path: &str) -> Option<(Dependency, Hashes)> {
        let place = path
            .strip_prefix("node_modules/")?
            .replace("/node_modules/", ">");
        let alias = self.name.as_ref().map(|name| format!("npm:{name}@"));
        let mut text = format!("{place}@{}{}", alias.unwrap_or_default(), self.version);
        if self.optional {
            text += " ; optional";
            for (key, limit) in [
                ("os", &self.os),
                ("cpu", &self.cpu),
                ("libc", &self.c_library),
            ] {
                match limit {
                    Some(Platforms::One(name)) => text += &format!(" {key}={name}"),
                    Some(Platforms::List(all)) => text += &format!(" {key}={}", all.join(",")),
                    None => {}
                }
            }
        }
        let locked = (text.parse().ok()?, self.integrity.parse().ok()?);
        self.resolved.is_none().then_some(locked)
    }
}

fn of_npm(
    ctx: &Context,
    project: &Path,
    set: &PackageSet,
    cutoff: Option<&str>,
) -> Result<Dependencies> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    let manifest = json!({ "dependencies": set.for_npm() });
    fs_err::write(dir.join(MANIFEST), manifest.to_string())?;
    let settings = ProjectSettings::lend(ctx, project, dir)?;
    let before = cutoff.map(|time| format!("--before={time}"));
    let mut arguments = vec![
        "install",
        "--package-lock-only",
        "--save",
        "--ignore-scripts",
        "--lockfile-version=3",
        "--omit-lockfile-registry-resolved",
        "--prefer-online",
    ];
    arguments.extend(NPM_PROJECT.into_iter().chain(before.as_deref()));
    arguments.extend(settings.flags.iter().map(String::as_str));
    match run(ctx, "npm", &arguments, dir, "") {
        // npm would have to run a git dependency's scripts, which its settings forbid here.
        Err(error) if error.to_string().contains("EALLOWGIT") => return Ok(Dependencies::default()),
        outcome => outcome?,
    };
    let lock: NpmLock = syntax::read_record(&dir.join(NPM_LOCK))?
        .ok_or_else(|| Error::new(ErrorKind::ProgramFailed, "npm wrote no lock"))?;
    // The hash of a package covers those that it bundles.
    let entries = lock.packages.iter();
    let own =
        entries.filter(|(path, entry)| !path.is_empty() && !entry.in_bundle && !entry.extraneous);
    let hashes = own.map(|(path, entry)| entry.locked(path));
    Ok(Dependencies {
        python: None,
        hashes: hashes.collect::<Option<_>>().unwrap_or_default(),
    })
}

fn of_uv(ctx: &Context, set: &PackageSet, cutoff: Option<&str>) -> Result<Dependencies> {
    let asked = set.python.as_deref().map(|version| [version]);
    for python in asked.as_ref().map_or(&PYTHONS[..], |one| &one[..]) {
        let flags = [
            "--universal",
            "--generate-hashes",
            "--python-version",
            python,
        ];
        match compile(ctx, &set.for_pip(), cutoff, &flags) {
            Ok(printed) => {
                return Ok(Dependencies {
                    python: python.parse().ok(),
                    hashes: requirements(&printed).unwrap_or_default(),
                });
            }
            Err(error) if error.to_string().contains(NO_SOLUTION) => {}
            Err(error) => return Err(error),
        }
    }
    if cutoff.is_some() {
        return Err(Error::new(ErrorKind::NotFound, "they are not old enough"));
    }
    Ok(Dependencies::default())
}

/// `None` if a line is anything but `NAME==VERSION [; MARKER] --hash=...`.
fn requirements(printed: &str) -> Option<BTreeMap<Dependency, Hashes>> {
    let joined = printed.replace("\\\n", "");
    let entry = |line: &str| {
        let mut parts = line.split("--hash=").map(str::trim);
        let dependency = parts.next()?.replacen("==", "@", 1).parse().ok()?;
        Some((dependency, Vec::from_iter(parts).join(" ").parse().ok()?))
    };
    let lines = joined.lines().map(str::trim);
    // The user's settings may add comments, and the address of the index.
    let packages = lines.filter(|line| line.starts_with(|c: char| c.is_ascii_alphanumeric()));
    packages.map(entry).collect()
}
