//! `asp list`, `asp describe` and `asp lint`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::output::{self, BOLD, DIM, GREEN, RED, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::abridged;
use crate::harness::HarnessId;
use crate::model::project::Project;
use crate::ops::inspect;
use crate::space::lint::{Finding, Severity};

/// List the project's targets
#[derive(Args)]
#[command(after_help = "Examples:\n  asp list --json")]
pub(super) struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        output::report(
            self.json,
            &inspect::list(ctx, &Project::require(ctx)?)?,
            |listing| {
                let row = |target: &inspect::ListedTarget| {
                    let locked = if target.locked { "yes" } else { "no" }.to_owned();
                    (
                        GREEN,
                        [
                            target.name.clone(),
                            target.space_count.to_string(),
                            locked,
                            target.description.clone().unwrap_or_default(),
                            abridged(&target.compose),
                        ],
                    )
                };
                output::table(
                    "",
                    Some(["TARGET", "SPACES", "LOCKED", "DESCRIPTION", "COMPOSE"]),
                    listing.targets.iter().map(row),
                );
            },
        )
    }
}

pub(super) fn print_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) {
    let row = |finding: &Finding| match finding.severity {
        Severity::Info => (DIM, ["info".to_owned(), finding.to_string()]),
        Severity::Warning => (YELLOW, ["warning".to_owned(), finding.to_string()]),
        Severity::Error => (RED, ["error".to_owned(), finding.to_string()]),
    };
    output::table("", None, findings.into_iter().map(row));
}

/// List a target's hooks, skills and MCP servers
#[derive(Args)]
#[command(after_help = "Examples:\n  asp describe dev --json")]
pub(super) struct Describe {
    /// [default: every target]
    #[arg(add = super::targets())]
    target: Option<String>,
    /// The harness to describe it for
    #[arg(long, value_name = "ID", default_value = "agent-sdk", add = super::harnesses())]
    harness: HarnessId,
    /// The model to name in the Agent SDK's session parameters
    #[arg(long)]
    model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Describe {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let targets = inspect::describe(
            ctx,
            self.target.as_deref(),
            self.harness,
            self.model.as_deref(),
        )?;
        output::report(self.json, &json!({ "targets": targets }), |_| {
            for (name, target) in &targets {
                output::styled(BOLD, name);
                let lists = [
                    ("hooks", &target.hooks),
                    ("skills", &target.skills),
                    ("tools", &target.tools),
                ];
                output::table(
                    "  ",
                    None,
                    lists.map(|(kind, names)| (DIM, [kind.to_owned(), abridged(names)])),
                );
                print_findings(&target.lint_warnings);
            }
        })
    }
}

/// Check targets or a space for mistakes; exits 1 on an error
#[derive(Args)]
#[command(after_help = "Examples:\n  asp lint --deny-warnings\n  asp lint ./spaces/defaults")]
pub(super) struct Lint {
    /// A target, a `space:` reference or a space's folder [default: the space that you are in, else every target]
    #[arg(add = super::targets())]
    what: Option<String>,
    /// The harness to check delivery for [default: the target's, else claude]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<HarnessId>,
    /// Exit 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Lint {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let warnings = inspect::lint(ctx, self.what.as_deref(), self.harness)?;
        let count = |severity| {
            warnings
                .iter()
                .filter(|entry| entry.finding.severity == severity)
                .count()
        };
        output::report(self.json, &json!({ "warnings": warnings }), |_| {
            for group in warnings.chunk_by(|a, b| a.target == b.target) {
                output::styled(BOLD, &group[0].target);
                print_findings(group.iter().map(|entry| &entry.finding));
            }
            output::line(format!(
                "{}, {}",
                output::count(count(Severity::Error), "error"),
                output::count(count(Severity::Warning), "warning")
            ));
        })?;
        Ok(super::status(
            count(Severity::Error) == 0 && !(self.deny_warnings && count(Severity::Warning) > 0),
        ))
    }
}
