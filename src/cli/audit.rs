//! `asp audit`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use indexmap::IndexMap;

use super::exit_code;
use super::lint::label;
use super::output::{self, BOLD, GREEN, PLAIN, RED, YELLOW};
use super::table::Table;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::{abridged, variant_name};
use crate::ops::inspect::audit::{self, Audit, Outcome};

/// Check the lock, its content, policy and lint for CI, and list every grant
#[derive(Args)]
#[command(after_help = "Examples:\n  asp audit --sarif asp.sarif --sbom asp.cdx.json")]
pub(super) struct AuditArgs {
    /// Also hold the project to the policy that its manifest has in this git revision
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also write the findings to this file, as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Also write the spaces and their servers' packages to this file, as CycloneDX 1.6
    #[arg(long, value_name = "FILE")]
    sbom: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl AuditArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let report = audit::audit(
            ctx,
            self.base.as_deref(),
            self.sarif.as_deref(),
            self.sbom.as_deref(),
        )?;
        output::report(self.json, &report, print_report)?;
        Ok(exit_code(report.ok))
    }
}

fn print_report(report: &Audit) {
    for grants in report.grants.chunk_by(|a, b| a.target == b.target) {
        output::styled(BOLD, format!("Grants of {}", grants[0].target));
        let mut table = Table::indented(2);
        for grant in grants {
            let owner = grant.space.as_ref().map_or("(target)", |key| key.as_str());
            table.row(PLAIN, [&owner, &grant.kind, &grant.text]);
        }
        table.print();
    }
    for sets in report.packages.chunk_by(|a, b| a.target == b.target) {
        output::styled(BOLD, format!("Locked packages of {}", sets[0].target));
        let mut table = Table::indented(2);
        for set in sets {
            let count = format!("{} with its dependencies", set.installs.len());
            table.row(PLAIN, [&set.space, &set.server, &count]);
        }
        table.print();
    }
    print_files(report);
    if !report.findings.is_empty() {
        output::styled(BOLD, "Findings");
    }
    let mut table = Table::indented(2);
    for finding in &report.findings {
        let (style, word) = label(finding.severity, finding.waived.is_some());
        let mut text = finding.message.clone();
        if !finding.targets.is_empty() {
            text += &format!(" [{}]", abridged(&finding.targets));
        }
        if let Some(reason) = &finding.waived {
            text += &format!(" Reason: {reason}");
        }
        table.row(style, [&word, &variant_name(finding.check), &text]);
    }
    table.print();

    output::styled(BOLD, "Checks");
    let mut table = Table::indented(2);
    for (check, outcome) in &report.checks {
        let style = match outcome {
            Outcome::Passed => GREEN,
            Outcome::Failed => RED,
            Outcome::Incomplete => YELLOW,
        };
        table.row(style, [&variant_name(outcome), &variant_name(check)]);
    }
    table.print();
}

/// Files without settings share a line for each kind, since a repository may have hundreds.
fn print_files(report: &Audit) {
    let mut plain: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for file in &report.files {
        if file.entries.is_empty() {
            plain.entry(file.kind).or_default().push(&file.path);
            continue;
        }
        output::styled(BOLD, output::one_line(&format!("In {}", file.path)));
        let mut table = Table::indented(2);
        for entry in &file.entries {
            table.row(PLAIN, [&entry.kind, &entry.text]);
        }
        table.print();
    }
    if !plain.is_empty() {
        output::styled(BOLD, "Agent files");
    }
    let mut table = Table::indented(2);
    for (kind, paths) in plain {
        table.row(PLAIN, [&kind, &abridged(paths)]);
    }
    table.print();
}
