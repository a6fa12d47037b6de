//! `asp list`, `asp describe` and `asp lint`. None of them writes in the project.

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::prepare::{is_space_folder, reference};
use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::parallel;
use crate::harness::HarnessId;
use crate::harness::bundle;
use crate::harness::draft::Draft;
use crate::harness::{SdkSession, SessionParameter};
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
    pub locked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    env_hash: Option<Integrity>,
    pub space_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness: Option<HarnessId>,
}

pub(crate) fn list(ctx: &Context, project: &Project) -> Result<TargetList> {
    let lock = project.read_lock()?;
    let targets = project.manifest.targets.iter().map(|(name, target)| {
        let compose: Vec<String> = target.compose.iter().map(ToString::to_string).collect();
        let locked = lock
            .as_ref()
            .and_then(|lock| lock.targets.get(name))
            .filter(|locked| locked.compose == compose);
        Ok(ListedTarget {
            name: name.clone(),
            description: target
                .description
                .as_ref()
                .map(|text| text.as_str().to_owned()),
            locked: locked.is_some(),
            env_hash: locked.map(|locked| locked.env_hash.clone()),
            space_count: locked.map_or(compose.len(), |locked| locked.load_order.len()),
            harness: HarnessId::of_target(ctx, project, &project.manifest.effective(target))?,
            compose,
        })
    });
    Ok(TargetList {
        project_path: project.root.clone(),
        targets: targets.collect::<Result<_>>()?,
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
    let names = project.select(target.map(str::to_owned).as_slice())?;
    let resolution = Resolution::as_locked(ctx, &project, &names)?;
    let one = |name: &String| {
        let (target, spaces) = (project.target(name)?, resolution.spaces(name)?);
        let members = parallel::map(&spaces, Member::read)?;
        let composition = Composition::of(members.clone(), &target, harness)?;
        let contents = || composition.members.iter().map(|member| &member.contents);
        let parameters = harness.adapter().session_parameters(&SdkSession {
            composition: &composition,
            target: &target,
            project: &project.root,
            model,
            bundle: &|| bundle::build(ctx, &spaces, &target, harness),
        })?;
        let description = TargetDescription {
            hooks: contents()
                .flat_map(|contents| &contents.hooks)
                .map(|hook| hook.event.to_string())
                .collect(),
            skills: contents()
                .flat_map(|contents| &contents.skills)
                .map(|skill| skill.name.clone())
                .collect(),
            tools: contents()
                .flat_map(|contents| &contents.servers)
                .map(|named| named.name.clone())
                .collect(),
            lint_warnings: lint::check(&members, &composition)?,
            agent_sdk_session_params: parameters,
        };
        Ok((name.clone(), description))
    };
    names.iter().map(one).collect()
}

#[derive(Serialize)]
pub(crate) struct TargetFinding {
    pub target: String,
    #[serde(flatten)]
    pub finding: Finding,
}

/// Lints a target, a reference or a folder; by default the space that we stand in, else every target.
pub(crate) fn lint(
    ctx: &Context,
    what: Option<&str>,
    harness: Option<HarnessId>,
) -> Result<Vec<TargetFinding>> {
    let project = Project::or_defaults(ctx)?;
    let is_in_space = what.is_none()
        && ctx.project.is_none()
        && is_space_folder(&ctx.cwd)
        && (project.text.is_none() || project.root != ctx.cwd);
    let what = what.or(is_in_space.then_some("."));
    if let Some(reference) = what
        .filter(|name| !project.manifest.targets.contains_key(*name))
        .map(|text| reference(ctx, text))
        .transpose()?
        .flatten()
    {
        let findings = lint_space(ctx, project, reference.clone(), harness)?;
        return Ok(findings
            .into_iter()
            .map(|finding| TargetFinding {
                target: reference.id.to_string(),
                finding,
            })
            .collect());
    }
    let (project, mut all) = (Project::require(ctx)?, Vec::new());
    if !project.lock_path().exists() {
        let finding = Finding::new(
            Code::NoLock,
            format!("there is no {LOCK}; `asp install` writes it"),
        );
        all.push(TargetFinding {
            target: "_project".to_owned(),
            finding,
        });
    }
    for name in project.select(what.map(str::to_owned).as_slice())? {
        all.extend(
            lint_target(ctx, &project, &name, harness)?
                .into_iter()
                .map(|finding| TargetFinding {
                    target: name.clone(),
                    finding,
                }),
        );
    }
    Ok(all)
}

pub(crate) fn lint_space(
    ctx: &Context,
    project: Project,
    reference: SpaceRef,
    harness: Option<HarnessId>,
) -> Result<Vec<Finding>> {
    lint_target(
        ctx,
        &project.composing(vec![reference]),
        GLOBAL_TARGET,
        harness,
    )
}

pub(crate) fn lint_target(
    ctx: &Context,
    project: &Project,
    name: &str,
    harness: Option<HarnessId>,
) -> Result<Vec<Finding>> {
    let resolution = match Resolution::as_locked(ctx, project, &[name.to_owned()]) {
        Err(error)
            if error
                .file()
                .is_some_and(|file| file.ends_with(Path::new(SPACE_MANIFEST))) =>
        {
            return Ok(vec![Finding::new(Code::Malformed, error.with_hints())]);
        }
        resolution => resolution?,
    };
    let (target, spaces) = (project.target(name)?, resolution.spaces(name)?);
    let (members, harness) = (
        parallel::map(&spaces, Member::read)?,
        HarnessId::choose(ctx, harness, project, &target)?,
    );
    let composition = Composition::of(members.clone(), &target, harness)?;
    let mut findings = lint::check(&members, &composition)?;
    if findings
        .iter()
        .all(|finding| finding.severity != lint::Severity::Error)
    {
        let place = bundle::placement(ctx, &spaces, &target, harness);
        let draft = Draft::render(harness, &composition, &place)?;
        // `lint::check` has reported clashes of plugin names already.
        let notices = composition.notices.iter().chain(&draft.notices);
        findings.extend(
            notices
                .filter(|notice| notice.code != Code::PluginClash)
                .map(Finding::from),
        );
    }
    Ok(findings)
}
