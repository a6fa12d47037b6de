//! The commands that look after the store.

use std::process::ExitCode;

use clap::Args;

use super::output::{self, GREEN, RED};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::ops::{gc, verify};

/// Check the stored snapshots, bundles and mirrors against the lock
#[derive(Args)]
#[command(after_help = "Examples:\n  asp verify --repair")]
pub(super) struct Verify {
    /// [default: every target]
    #[arg(add = super::targets())]
    target: Option<String>,
    /// Rebuild what differs
    #[arg(long)]
    repair: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let report = verify::verify(ctx, self.target.as_deref(), self.repair)?;
        output::report(self.json, &report, |report| {
            output::table(
                "",
                None,
                report
                    .problems
                    .iter()
                    .map(|problem| (RED, [problem.subject.clone(), problem.message.clone()])),
            );
            match (report.ok, report.repaired) {
                (false, _) => output::line("Run `asp verify --repair` to rebuild them"),
                (_, true) => output::styled(
                    GREEN,
                    format!(
                        "Repaired {}",
                        output::count(report.problems.len(), "problem")
                    ),
                ),
                _ => output::styled(
                    GREEN,
                    format!(
                        "{} and {} match the lock",
                        output::count(report.snapshots, "snapshot"),
                        output::count(report.bundles, "bundle")
                    ),
                ),
            }
        })?;
        Ok(super::status(report.ok))
    }
}

/// Free what no known project pins and no run holds
#[derive(Args)]
#[command(after_help = "Examples:\n  asp gc --dry-run")]
pub(super) struct Gc {
    /// Only show what would be freed
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Gc {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        output::report(self.json, &gc::collect(ctx, self.dry_run)?, print_collected)
    }
}

pub(super) fn print_collected(report: &gc::Collected) {
    output::line(format!(
        "{} {} in {}",
        if report.dry_run {
            "Would free"
        } else {
            "Freed"
        },
        output::bytes(report.bytes_freed),
        output::count(report.removed, "item")
    ));
}
