//! `asp doctor` and `asp harnesses`: what this machine has, and what it lacks.

use std::path::PathBuf;

use serde::Serialize;

use super::repo;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::{files, parallel};
use crate::harness::HarnessId;
use crate::harness::program;
use crate::model::project::Project;
use crate::resolve::registry::template;
use crate::store::git::Git;

#[derive(Serialize)]
pub(crate) struct HarnessReport {
    pub id: HarnessId,
    pub name: &'static str,
    pub detection: Detection,
    models: Vec<Model>,
    experimental: bool,
    /// Whether the installed version is among `testedVersions`.
    pub tested: bool,
    #[serde(rename = "testedVersions")]
    pub tested_versions: &'static [&'static str],
}

#[derive(Serialize)]
pub(crate) struct Detection {
    pub available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
struct Model {
    id: &'static str,
    name: &'static str,
}

pub(crate) fn harnesses(ctx: &Context) -> Result<Vec<HarnessReport>> {
    parallel::map(&HarnessId::all(), |&id| {
        let (profile, program) = (id.adapter().profile(), program::require(ctx, id));
        let version = program
            .clone()
            .and_then(|program| program.version())
            .map(|version| version.to_string());
        Ok(HarnessReport {
            id,
            name: profile.name,
            models: profile
                .models
                .iter()
                .map(|name| Model { id: name, name })
                .collect(),
            experimental: false,
            tested: version
                .as_ref()
                .is_ok_and(|version| profile.tested.contains(&version.as_str())),
            tested_versions: profile.tested,
            detection: Detection {
                available: program.is_ok(),
                error: version.as_ref().err().map(Error::with_hints),
                version: version.ok(),
                path: program.ok().map(|program| program.path),
            },
        })
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CheckStatus {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub(crate) struct Check {
    pub name: String,
    pub status: CheckStatus,
    pub message: String,
    /// The fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// `gravity` is the status of a failure.
fn check(name: impl ToString, gravity: CheckStatus, outcome: Result<String>) -> Check {
    match outcome {
        Ok(message) => Check {
            name: name.to_string(),
            status: CheckStatus::Ok,
            message,
            detail: None,
        },
        Err(error) => Check {
            name: name.to_string(),
            status: gravity,
            message: error.to_string(),
            detail: error.joined_hints(),
        },
    }
}

/// git, each harness and its login. A missing harness is an error only if there is none, or the project names it.
pub(crate) fn tools(ctx: &Context, needed: &[HarnessId]) -> Result<Vec<Check>> {
    let mut checks = vec![check(
        "git",
        CheckStatus::Error,
        Git::new(ctx, &ctx.cwd).arg("--version").text(),
    )];
    let reports = harnesses(ctx)?;
    let has_none = reports.iter().all(|report| !report.detection.available);
    for report in reports
        .iter()
        .filter(|report| report.id == report.id.base())
    {
        let (id, adapter) = (report.id, report.id.adapter());
        let is_needed = needed.iter().any(|needed| needed.base() == id)
            || (has_none && id == HarnessId::default());
        let gravity = if is_needed && !report.detection.available {
            CheckStatus::Error
        } else {
            CheckStatus::Warning
        };
        let found = match &report.detection.version {
            Some(version) => Ok(format!(
                "{} {version}{}",
                report.name,
                if report.tested {
                    ""
                } else {
                    ", a version that we have not tested"
                }
            )),
            None => program::require(ctx, id)
                .and_then(|program| program.version())
                .map(|version| version.to_string()),
        };
        checks.push(check(id, gravity, found));
        if report.detection.available {
            let missing = || {
                Error::unsorted(format!(
                    "no login for {} was found in its files or variables",
                    report.name
                ))
                .hint(adapter.profile().login_advice)
            };
            let login = adapter.has_login(ctx).and_then(|found| {
                found
                    .then(|| "a login or provider is set up".to_owned())
                    .ok_or_else(missing)
            });
            checks.push(check(format!("{id}_login"), CheckStatus::Warning, login));
        }
    }
    Ok(checks)
}

pub(crate) fn doctor(ctx: &Context) -> Result<Vec<Check>> {
    let mut needed = Vec::new();
    let project = Project::find(ctx).and_then(|project| {
        let Some(project) = project else {
            return Ok(None);
        };
        for target in project.manifest.targets.values() {
            needed.push(HarnessId::choose(
                ctx,
                None,
                &project,
                &project.manifest.effective(target),
            )?);
        }
        Ok(Some(project))
    });
    let mut checks = tools(ctx, &needed)?;
    for (name, dir) in [
        ("asp_home", ctx.home.root().to_owned()),
        ("cache", ctx.home.area(Area::Bundles)),
        ("store", ctx.home.area(Area::Snapshots)),
    ] {
        let nearest = dir.ancestors().find(|dir| dir.exists()).unwrap_or(&dir);
        let writable = tempfile::tempfile_in(nearest).map_err(|error| {
            Error::from(error).context(format!("cannot write in {}", nearest.display()))
        });
        checks.push(check(
            name,
            CheckStatus::Error,
            writable.map(|_| dir.display().to_string()),
        ));
    }
    checks.extend(registry(ctx, project.clone().ok().flatten().as_ref()));
    checks.push(match project {
        Ok(None) => check(
            "project",
            CheckStatus::Warning,
            Err(Error::unsorted("this folder is in no project").hint("`asp init` makes it one")),
        ),
        Ok(Some(project)) => match super::inspect::list(ctx, &project) {
            Ok(listing)
                if listing
                    .targets
                    .iter()
                    .any(|target| project.locks(&target.name) && !target.locked) =>
            {
                check(
                    "project",
                    CheckStatus::Warning,
                    Err(Error::unsorted("the lock does not cover every target")
                        .hint("run `asp install`")),
                )
            }
            listing => check(
                "project",
                CheckStatus::Error,
                listing.map(|listing| {
                    format!("{}, every target locked", listing.project_path.display())
                }),
            ),
        },
        Err(error) => check("project", CheckStatus::Error, Err(error)),
    });
    Ok(checks)
}

fn registry(ctx: &Context, project: Option<&Project>) -> [Check; 2] {
    let url = project
        .and_then(|project| {
            Some(
                project
                    .manifest
                    .registry
                    .as_ref()?
                    .url
                    .anchored_at(&project.root),
            )
        })
        .filter(|_| ctx.registry.is_none());
    let dir = ctx.registry.clone().unwrap_or_else(|| ctx.home.registry());
    let is_unborn =
        url.is_none() && ctx.registry.is_none() && template::is_vacant(&dir).unwrap_or(false);
    let local = match &url {
        Some(url) => Ok(url.to_string()),
        None if is_unborn => Ok(format!(
            "{} will be created when it is first needed",
            dir.display()
        )),
        None => repo::local(ctx).head().map(|_| dir.display().to_string()),
    };
    let remote = || {
        let git = Git::new(ctx, if url.is_some() { &ctx.cwd } else { &dir });
        if url.is_none()
            && (is_unborn
                || files::optional(dir.metadata())?.is_none()
                || !repo::local(ctx).repo()?.has_remote())
        {
            return Ok("the registry has no remote".to_owned());
        }
        if ctx.offline {
            return Ok("not checked, because of --offline".to_owned());
        }
        let listed = git
            .args(["ls-remote", "--heads", "--"])
            .args(url.iter().map(|url| url.as_str()))
            .run_networked("Checking the registry's remote", url.as_ref())?;
        listed
            .map(|_| "it answers".to_owned())
            .map_err(|complaint| Git::unreachable("the registry's remote", &complaint))
    };
    [
        check("registry", CheckStatus::Error, local),
        check("registry_remote", CheckStatus::Warning, remote()),
    ]
}

/// A harness that `asp harnesses install` installed.
#[derive(Debug, Serialize)]
pub(crate) struct InstalledHarness {
    pub id: HarnessId,
    pub path: PathBuf,
}

/// Installs each `ID` or `ID@VERSION`, and calls `on_installed` after each. Every id is checked
/// before anything is installed.
pub(crate) fn install_harnesses(
    ctx: &Context,
    wanted: &[String],
    mut on_installed: impl FnMut(&InstalledHarness),
) -> Result<()> {
    let mut parsed: Vec<(HarnessId, Option<&str>)> = Vec::new();
    for text in wanted {
        match text.split_once('@') {
            Some((id, version)) => parsed.push((id.parse()?, Some(version))),
            None => parsed.push((text.parse()?, None)),
        }
    }
    for (id, version) in parsed {
        let path = crate::harness::program::install(ctx, id, version)?;
        on_installed(&InstalledHarness { id, path });
    }
    Ok(())
}
