//! `asp list`, `asp describe` and `asp lint`. None of them writes in the project.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::prepare::reference;
use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::parallel;
use crate::harness::bundle;
use crate::harness::draft::Draft;
use crate::harness::working;
use crate::harness::{HarnessId, SdkSession, SessionParameter};
use crate::model::lock::Integrity;
use crate::model::project::{GLOBAL_TARGET, LOCK, Project};
use crate::model::reference::SpaceRef;
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::space::compose::{Composition, Member};
use crate::space::lint::{self, Code, Finding};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetList {
    pub project_path: PathBuf,
    pub targets: Vec<ListedTarget>,
    pub has_lock: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lock_generated: Option<String>,
    asp_home: PathBuf,
    store_path: PathBuf,
    cache_path: PathBuf,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedTarget {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub compose: Vec<String>,
    /// Whether the lock has the target with its present `compose`.
    pub locked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    env_hash: Option<Integrity>,
    pub space_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness: Option<HarnessId>,
}

pub(crate) fn list(ctx: &Context, project: &Project) -> Result<TargetList> {
    let lock = project.read_lock()?;
    let mut targets = Vec::new();
    for (name, target) in &project.manifest.targets {
        let compose: Vec<String> = target.compose.iter().map(ToString::to_string).collect();
        let in_lock = lock.as_ref().and_then(|lock| lock.targets.get(name));
        let locked = in_lock.filter(|locked| locked.compose == compose);
        let description = target.description.as_ref();
        targets.push(ListedTarget {
            name: name.clone(),
            description: description.map(|text| text.as_str().to_owned()),
            locked: locked.is_some(),
            env_hash: locked.map(|locked| locked.env_hash.clone()),
            space_count: locked.map_or(compose.len(), |locked| locked.load_order.len()),
            harness: HarnessId::of_target(ctx, project, &project.manifest.effective(target))?,
            compose,
        });
    }
    Ok(TargetList {
        project_path: project.root.clone(),
        targets,
        has_lock: lock.is_some(),
        lock_generated: lock.as_ref().map(|lock| lock.generated_at.clone()),
        asp_home: ctx.home.root().to_owned(),
        store_path: ctx.home.area(Area::Snapshots),
        cache_path: ctx.home.area(Area::Bundles),
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetDescription {
    pub hooks: IndexSet<String>,
    pub skills: IndexSet<String>,
    /// The names of the MCP servers.
    pub tools: IndexSet<String>,
    pub lint_warnings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_sdk_session_params: Option<Vec<SessionParameter>>,
}

pub(crate) fn describe(
    ctx: &Context,
    target: Option<&str>,
    harness: HarnessId,
    model: Option<&str>,
) -> Result<IndexMap<String, TargetDescription>> {
    let project = Project::require(ctx)?;
    let names = project.named_or_all(target)?;
    let resolution = Resolution::as_locked(ctx, &project, &names)?;
    let mut descriptions = IndexMap::new();
    for name in &names {
        let target = project.target(name)?;
        let spaces = resolution.spaces(name)?;
        let members = parallel::map(&spaces, Member::read)?;
        let composition = Composition::of(members.clone(), &target, harness)?;

        let parameters = harness.adapter().session_parameters(&SdkSession {
            composition: &composition,
            target: &target,
            project: &project.root,
            model,
            bundle: &|| {
                let stored = bundle::build(ctx, &spaces, &target, harness)?;
                let copy = working::open(ctx, &stored, &project.root)?;
                working::packages::install(ctx, &copy);
                Ok(copy)
            },
        })?;
        let mut description = TargetDescription {
            hooks: IndexSet::new(),
            skills: IndexSet::new(),
            tools: IndexSet::new(),
            lint_warnings: lint::check(&members, &composition)?,
            agent_sdk_session_params: parameters,
        };
        for member in &composition.members {
            for hook in &member.contents.hooks {
                description.hooks.insert(hook.event.to_string());
            }
            for skill in &member.contents.skills {
                description.skills.insert(skill.name.clone());
            }
            for server in &member.contents.servers {
                description.tools.insert(server.name.clone());
            }
        }
        descriptions.insert(name.clone(), description);
    }
    Ok(descriptions)
}

#[derive(Serialize)]
pub(crate) struct TargetFinding {
    pub target: String,
    #[serde(flatten)]
    pub finding: Finding,
}

fn findings_of(target: &str, findings: Vec<Finding>) -> Vec<TargetFinding> {
    let with_target = |finding| TargetFinding {
        target: target.to_owned(),
        finding,
    };
    findings.into_iter().map(with_target).collect()
}

/// Lints a target, a reference or a folder. Without `what`, it lints the space in the working
/// directory if there is one, and otherwise every target.
pub(crate) fn lint(
    ctx: &Context,
    what: Option<&str>,
    harness: Option<HarnessId>,
) -> Result<Vec<TargetFinding>> {
    let project = Project::or_defaults(ctx)?;
    // A project's root may have a space's manifest too, and then counts as the project.
    let is_project_root = project.is_on_disk() && project.root == ctx.cwd;
    let single_space = match what {
        Some(text) if project.manifest.targets.contains_key(text) => None,
        Some(text) => reference(ctx, text)?,
        None if ctx.project.is_none() && !is_project_root => reference(ctx, ".")?,
        None => None,
    };
    if let Some(reference) = single_space {
        let id = reference.id.clone();
        let findings = lint_space(ctx, project, reference, harness)?;
        return Ok(findings_of(id.as_str(), findings));
    }

    let project = Project::require(ctx)?;
    let mut all = Vec::new();
    if !project.lock_path().exists() {
        let message = format!("there is no {LOCK}; `asp install` writes it");
        all = findings_of("_project", vec![Finding::new(Code::NoLock, message)]);
    }
    for name in project.named_or_all(what)? {
        all.extend(findings_of(
            &name,
            lint_target(ctx, &project, &name, harness)?,
        ));
    }
    Ok(all)
}

pub(crate) fn lint_space(
    ctx: &Context,
    project: Project,
    reference: SpaceRef,
    harness: Option<HarnessId>,
) -> Result<Vec<Finding>> {
    let project = project.composing(vec![reference]);
    lint_target(ctx, &project, GLOBAL_TARGET, harness)
}

pub(crate) fn lint_target(
    ctx: &Context,
    project: &Project,
    name: &str,
    harness: Option<HarnessId>,
) -> Result<Vec<Finding>> {
    let resolution = match Resolution::as_locked(ctx, project, &[name.to_owned()]) {
        Ok(resolution) => resolution,
        Err(error) if is_in_space_manifest(&error) => {
            return Ok(vec![Finding::new(Code::Malformed, error.with_hints())]);
        }
        Err(error) => return Err(error),
    };
    let target = project.target(name)?;
    let spaces = resolution.spaces(name)?;
    let members = parallel::map(&spaces, Member::read)?;
    let harness = HarnessId::choose(ctx, harness, project, &target)?;
    let composition = Composition::of(members.clone(), &target, harness)?;
    let mut findings = lint::check(&members, &composition)?;
    if findings
        .iter()
        .any(|finding| finding.severity == lint::Severity::Error)
    {
        return Ok(findings);
    }

    // Rendering the bundle shows what this harness cannot deliver.
    let placement = bundle::placement(ctx, &spaces, &target, harness);
    let draft = Draft::render(harness, &composition, &placement)?;
    for notice in composition.notices.iter().chain(&draft.notices) {
        // `lint::check` has reported clashes of plugin names already.
        if notice.code != Code::PluginClash {
            findings.push(Finding::from(notice));
        }
    }
    Ok(findings)
}

/// A bad `space.toml` stops resolving, but to `lint` it is a finding like any other.
fn is_in_space_manifest(error: &Error) -> bool {
    error
        .file()
        .is_some_and(|file| file.ends_with(SPACE_MANIFEST))
}
