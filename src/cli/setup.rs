//! `asp setup`.

use std::process::ExitCode;

use clap::Args;

use super::doctor::print_checks;
use super::{args, output};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::variant_name;
use crate::delegate::jobs::verdict::ReviewSeverity;
use crate::delegate::readiness::{self, Readiness, SetupOptions};
use crate::harness::HarnessId;

/// Check that delegation can work here, and turn the review gate on or off
#[derive(Args)]
#[command(after_help = "Examples:\n  asp setup\n  asp setup --enable-review-gate --harness codex")]
pub(super) struct SetupArgs {
    /// Have a second agent review each turn's edits in this workspace before your agent stops
    #[arg(long, conflicts_with = "disable_review_gate")]
    enable_review_gate: bool,
    /// Stop reviewing each turn's edits in this workspace; an agent cannot do this
    #[arg(long)]
    disable_review_gate: bool,
    /// Have the gate review with this target
    #[arg(long, value_name = "NAME", requires = "enable_review_gate", add = args::target_names())]
    target: Option<String>,
    #[arg(long, value_name = "ID", add = args::harness_names())]
    #[arg(help = format!(
        "Check this harness, and have the gate review on it: {} [default: the calling agent's]",
        HarnessId::listed()
    ))]
    harness: Option<HarnessId>,
    /// Have the gate review with this model
    #[arg(long, requires = "enable_review_gate")]
    model: Option<String>,
    /// Have the gate block only for a finding that is this severe or worse
    #[arg(long, value_name = "SEVERITY", value_enum, ignore_case = true)]
    #[arg(requires = "enable_review_gate")]
    fail_on: Option<ReviewSeverity>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl SetupArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let enable_gate = if self.enable_review_gate {
            Some(true)
        } else if self.disable_review_gate {
            Some(false)
        } else {
            None
        };
        let options = SetupOptions {
            enable_gate,
            target: self.target,
            harness: self.harness,
            model: self.model,
            fail_on: self.fail_on,
            is_from_agent: false,
        };
        output::report(self.json, &readiness::setup(ctx, options)?, print_readiness)
    }
}

fn print_readiness(report: &Readiness) {
    print_checks(&report.checks);
    let ready = if report.ready { "Ready" } else { "Not ready" };
    output::line(format!("\n{ready} to delegate to {}", report.harness));
    let gate = if report.review_gate_enabled {
        "on"
    } else {
        "off"
    };
    output::line(format!(
        "The review gate is {gate} in {}",
        report.workspace.display()
    ));
    if let Some(limit) = report.review_gate_fail_on {
        output::line(format!(
            "It blocks for findings that are {} or worse",
            variant_name(limit)
        ));
    }
    for step in &report.next_steps {
        output::line(format!("Next: {step}"));
    }
}
