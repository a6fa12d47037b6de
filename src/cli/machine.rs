//! The commands that look at what this machine has.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{self, GREEN, RED, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::variant_name;
use crate::delegate::readiness;
use crate::harness::HarnessId;
use crate::harness::program;
use crate::ops::doctor::{self, Check, CheckStatus, HarnessReport};

/// Check git, the harnesses, their logins, the store, the registry and the project
#[derive(Args)]
#[command(after_help = "Examples:\n  asp doctor")]
pub(super) struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let checks = doctor::doctor(ctx)?;
        output::report(self.json, &json!({ "checks": checks }), |_| {
            print_checks(&checks)
        })?;
        Ok(super::status(
            checks
                .iter()
                .all(|check| check.status != CheckStatus::Error),
        ))
    }
}

fn print_checks(checks: &[Check]) {
    let rows = checks.iter().flat_map(|check| {
        let style = match check.status {
            CheckStatus::Ok => GREEN,
            CheckStatus::Warning => YELLOW,
            CheckStatus::Error => RED,
        };
        let fix = check
            .detail
            .as_ref()
            .map(|fix| (style, [String::new(), String::new(), format!("fix: {fix}")]));
        [(
            style,
            [
                variant_name(check.status),
                check.name.clone(),
                check.message.clone(),
            ],
        )]
        .into_iter()
        .chain(fix)
    });
    output::table("", None, rows);
}

/// Show which harnesses are installed, or install one
#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  asp harnesses --json\n  asp harnesses install codex"
)]
pub(super) struct Harnesses {
    #[command(subcommand)]
    command: Option<Install>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Install {
    /// Install harnesses from their makers' npm packages, under ASP_HOME
    #[command(
        after_help = "Examples:\n  asp harnesses install claude\n  asp harnesses install codex@latest pi"
    )]
    Install {
        /// Without a version, the one that we tested
        #[arg(value_name = "ID[@VERSION]", default_value = "claude", add = super::harnesses())]
        harnesses: Vec<String>,
    },
}

impl Harnesses {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if let Some(Install::Install { harnesses }) = self.command {
            let parts = harnesses.iter().map(|text| {
                text.split_once('@')
                    .map_or((&**text, None), |(id, version)| (id, Some(version)))
            });
            for (id, version) in parts
                .map(|(id, version)| Ok((id.parse::<HarnessId>()?, version)))
                .collect::<Result<Vec<_>>>()?
            {
                output::styled(
                    GREEN,
                    format!(
                        "Installed {id} as {}",
                        program::install(ctx, id, version)?.display()
                    ),
                );
            }
            return Ok(ExitCode::SUCCESS);
        }
        let harnesses = doctor::harnesses(ctx)?;
        let row = |report: &HarnessReport| {
            let (found, tested) = (
                &report.detection,
                if report.tested {
                    "yes".to_owned()
                } else {
                    format!("no; we tested {}", report.tested_versions.join(", "))
                },
            );
            match (&found.version, &found.path) {
                (Some(version), Some(path)) => (
                    GREEN,
                    [
                        report.id.to_string(),
                        version.clone(),
                        tested,
                        path.display().to_string(),
                    ],
                ),
                _ => (
                    YELLOW,
                    [
                        report.id.to_string(),
                        "-".to_owned(),
                        "-".to_owned(),
                        found.error.clone().unwrap_or_default(),
                    ],
                ),
            }
        };
        output::report(
            self.json,
            &json!({ "harnesses": harnesses, "defaultHarness": HarnessId::default() }),
            |_| {
                output::table(
                    "",
                    Some(["HARNESS", "VERSION", "TESTED", "PATH"]),
                    harnesses.iter().map(row),
                );
            },
        )
    }
}

/// Report whether delegation can work here, and switch the review gate
#[derive(Args)]
#[command(after_help = "Examples:\n  asp setup\n  asp setup --enable-review-gate --harness codex")]
pub(super) struct Setup {
    /// Review each turn's edits before the host agent stops, in this workspace
    #[arg(long, conflicts_with = "disable_review_gate")]
    enable_review_gate: bool,
    /// Stop doing so
    #[arg(long)]
    disable_review_gate: bool,
    /// The target that reviews for the gate
    #[arg(long, value_name = "NAME", requires = "enable_review_gate", add = super::targets())]
    target: Option<String>,
    /// The harness to check, and to review for the gate [default: the host's]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<HarnessId>,
    /// The model that reviews for the gate
    #[arg(long, requires = "enable_review_gate")]
    model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Setup {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let gate = (self.enable_review_gate || self.disable_review_gate)
            .then_some(self.enable_review_gate);
        let readiness = readiness::setup(
            ctx,
            readiness::Request {
                gate,
                target: self.target,
                harness: self.harness,
                model: self.model,
            },
        )?;
        output::report(self.json, &readiness, |report| {
            print_checks(&report.checks);
            output::line(format!(
                "\n{} to delegate to {}",
                if report.ready { "Ready" } else { "Not ready" },
                report.harness
            ));
            output::line(format!(
                "The review gate is {} in {}",
                if report.review_gate_enabled {
                    "on"
                } else {
                    "off"
                },
                report.workspace.display()
            ));
            report
                .next_steps
                .iter()
                .for_each(|step| output::line(format!("Next: {step}")));
        })
    }
}
