//! `asp setup`: whether delegation can work here, and the review gate's switch.

use std::path::PathBuf;

use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::delegate::jobs;
use crate::delegate::review::gate::{self, Settings};
use crate::harness;
use crate::harness::HarnessId;
use crate::model::project::Project;
use crate::ops::doctor::{self, Check, CheckStatus};
use crate::store::git::Checkout;

#[derive(Default)]
pub(crate) struct SetupOptions {
    pub enable_gate: Option<bool>,
    pub target: Option<String>,
    pub harness: Option<HarnessId>,
    pub model: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Readiness {
    pub ready: bool,
    /// The one that a job gets by default.
    pub harness: HarnessId,
    pub checks: Vec<Check>,
    pub review_gate_enabled: bool,
    pub workspace: PathBuf,
    pub state_directory: PathBuf,
    pub actions_taken: Vec<String>,
    pub next_steps: Vec<String>,
}

pub(crate) fn setup(ctx: &Context, request: SetupOptions) -> Result<Readiness> {
    let (mut actions_taken, project) = (Vec::new(), Project::or_defaults(ctx)?);
    if let Some(enabled) = request.enable_gate {
        if enabled {
            Checkout::around(ctx, &jobs::workspace(ctx)?)?;
            request
                .target
                .iter()
                .filter(|name| !name.starts_with("space:"))
                .try_for_each(|name| project.target(name).map(drop))?;
        }
        let mut settings = Settings::default();
        (settings.enabled, settings.target, settings.model) =
            (enabled, request.target, request.model);
        settings.harness = request.harness.map(|id| id.to_string());
        settings.write(ctx)?;
        actions_taken.push(format!(
            "{} the review gate for this workspace",
            if enabled { "Enabled" } else { "Disabled" }
        ));
    }
    let (settings, harness) = (
        Settings::read(ctx)?,
        request
            .harness
            .map_or_else(|| harness::for_delegation(ctx), Ok)?,
    );
    let checks = doctor::tools(ctx, &[harness])?;
    let lacking = || {
        checks.iter().filter(|check| {
            check.status != CheckStatus::Ok
                && (check.name == "git" || check.name.starts_with(harness.base().as_str()))
        })
    };
    let mut next_steps: Vec<String> = lacking().filter_map(|check| check.detail.clone()).collect();
    let is_composed = project
        .manifest
        .targets
        .values()
        .flat_map(|target| &target.compose)
        .any(|reference| reference.id.as_str() == "subagents");
    if settings.enabled && !is_composed {
        next_steps.push(
            "the gate runs in hosts that have its hook: run `asp add space:builtin:subagents`"
                .to_owned(),
        );
    }
    let ready = lacking().next().is_none();
    let (workspace, state_directory) = (jobs::workspace(ctx)?, gate::dir(ctx)?);
    Ok(Readiness {
        ready,
        harness,
        checks,
        review_gate_enabled: settings.enabled,
        workspace,
        state_directory,
        actions_taken,
        next_steps,
    })
}
