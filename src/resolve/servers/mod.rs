//! Asks the user's own npm and uv which version a server's package has today.

pub(crate) mod dependencies;
pub(crate) mod own_packages;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::package_manager::PackageManager;
use crate::model::package::{PackageVersion, Requirement, ServerPins, pypi_name};

/// Left to their own time limits and retries, npm and uv would wait for minutes without a network.
/// A package from git is built by its own scripts, whatever `--ignore-scripts` says.
const SETTINGS: [(&str, &str); 6] = [
    ("npm_config_allow_git", "none"),
    ("npm_config_git", "false"),
    ("npm_config_fetch_retries", "0"),
    ("npm_config_fetch_timeout", "15000"),
    ("UV_HTTP_RETRIES", "0"),
    ("UV_HTTP_TIMEOUT", "15"),
];

/// What `npm pack --json` prints: a list, or a table by name.
#[derive(Deserialize)]
#[serde(untagged)]
enum Packed {
    List(Vec<Package>),
    ByName(BTreeMap<String, Package>),
}

#[derive(Deserialize)]
struct Package {
    version: PackageVersion,
}

/// Packages whose versions must suit each other.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    /// npm installs each package with its own dependencies.
    Npm(Requirement),
    Pypi {
        /// Each with its extras.
        packages: Vec<(Requirement, String)>,
        /// The version of Python that the command line asks for.
        python: Option<String>,
    },
}

impl Query {
    pub fn requirements(&self) -> Vec<&Requirement> {
        match self {
            Self::Npm(wanted) => vec![wanted],
            Self::Pypi { packages, .. } => packages.iter().map(|(wanted, _)| wanted).collect(),
        }
    }
}

/// The versions that `npx` or `uvx` would start today. `project` is where npm finds the user's
/// settings. With a `cutoff`, only versions count that the registry says were published by then.
pub(crate) fn newest(
    ctx: &Context,
    project: &Path,
    query: &Query,
    cutoff: Option<&str>,
) -> Result<ServerPins> {
    match query {
        Query::Npm(wanted) => {
            let version = newest_of_npm(ctx, project, wanted, cutoff)?;
            Ok([(wanted.clone(), version)].into())
        }
        Query::Pypi { packages, python } => {
            let ask = |flags: &[&str]| ask_uv(ctx, packages, cutoff, flags);
            match python {
                Some(version) => ask(&["--python-version", version]),
                // If no release suits this machine's Python, uvx takes another Python.
                None => ask(&[]).or_else(|error| {
                    ask(&["--universal", "--python-version", "3.99"]).or(Err(error))
                }),
            }
        }
    }
}

pub(crate) fn newest_of_npm(
    ctx: &Context,
    project: &Path,
    wanted: &Requirement,
    cutoff: Option<&str>,
) -> Result<PackageVersion> {
    let version = ask_npm(ctx, project, wanted, cutoff)?.ok_or_else(no_such_version)?;
    // Unlike uv, npm takes a version without a date for an old one.
    if cutoff.is_some() {
        let arguments = ["view", "--json", "--prefer-online", &wanted.name, "time"];
        if !run(ctx, "npm", &arguments, project, "")?.contains(&format!("\"{version}\"")) {
            let message = format!("its registry does not say when {version} was published");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    Ok(version)
}

fn no_such_version() -> Error {
    Error::new(ErrorKind::NotFound, "its registry has no such version")
}

/// Unlike `npm view`, `npm pack` chooses as npx does: it prefers the tag `latest`, avoids deprecated
/// releases, and keeps to the setting `before`.
fn ask_npm(
    ctx: &Context,
    project: &Path,
    wanted: &Requirement,
    cutoff: Option<&str>,
) -> Result<Option<PackageVersion>> {
    // Without a network npm answers from its cache in silence, which could move a pin backwards.
    let empty = tempfile::tempdir()?;
    let cache = format!("--cache={}", empty.path().display());
    let package = format!("{}{}", wanted.name, wanted.constraint);
    let before = cutoff.map(|time| format!("--before={time}"));
    let mut arguments = vec![
        "pack",
        "--dry-run",
        "--ignore-scripts",
        "--json",
        &cache,
        &package,
    ];
    arguments.extend(before.as_deref());
    let package = match serde_json::from_str(&run(ctx, "npm", &arguments, project, "")?) {
        Ok(Packed::List(all)) => all.into_iter().next(),
        Ok(Packed::ByName(all)) => all.into_values().next(),
        Err(error) => {
            let message = format!("npm's answer cannot be read: {error}");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    };
    Ok(package.map(|package| package.version))
}

fn ask_uv(
    ctx: &Context,
    packages: &[(Requirement, String)],
    cutoff: Option<&str>,
    flags: &[&str],
) -> Result<ServerPins> {
    let mut flags = flags.to_vec();
    // A package alone keeps its pin even if one of its dependencies would have to be built.
    flags.extend((packages.len() == 1).then_some("--no-deps"));
    let lines = packages
        .iter()
        .map(|(wanted, extras)| wanted.for_pip(extras));
    let printed = compile(ctx, &Vec::from_iter(lines), cutoff, &flags)?;
    let version_of = |wanted: &Requirement| {
        let mut pinned = printed.lines().filter_map(|line| line.split_once("=="));
        let (_, rest) = pinned.find(|(name, _)| pypi_name(name) == pypi_name(&wanted.name))?;
        Some((
            wanted.clone(),
            rest.split_whitespace().next()?.parse().ok()?,
        ))
    };
    let pins = packages.iter().map(|(wanted, _)| version_of(wanted));
    pins.collect::<Option<_>>().ok_or_else(no_such_version)
}

/// What `uv pip compile` prints for these requirements.
fn compile(
    ctx: &Context,
    lines: &[String],
    cutoff: Option<&str>,
    flags: &[&str],
) -> Result<String> {
    // Building a source package would run its code. uvx ignores a project's settings.
    let mut arguments = vec![
        "pip",
        "compile",
        "-",
        "--no-build",
        "--no-header",
        "--no-annotate",
        "--quiet",
        "--refresh",
    ];
    arguments.extend(flags);
    arguments.extend(
        cutoff
            .into_iter()
            .flat_map(|time| ["--exclude-newer", time]),
    );
    run(ctx, "uv", &arguments, Path::new("/"), &lines.join("\n"))
}

fn run(ctx: &Context, name: &str, arguments: &[&str], dir: &Path, input: &str) -> Result<String> {
    if ctx.offline {
        let message = "--offline forbids asking its registry";
        return Err(Error::new(ErrorKind::Offline, message));
    }
    let outcome = PackageManager::find(ctx, name)?.run(dir, arguments, &SETTINGS, input)?;
    outcome.map_err(|mut reasons| {
        // Both programs print a heading and then the reason.
        reasons.truncate(2);
        Error::new(
            ErrorKind::Network,
            format!("{name} says `{}`", reasons.join("; ")),
        )
    })
}
