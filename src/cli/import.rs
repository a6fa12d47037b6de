//! `asp import`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::args;
use super::output::{self, GREEN, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::harness::HarnessId;
use crate::model::id::Id;
use crate::model::options::Scope;
use crate::ops::import::{self, Imported};

#[derive(Clone, Copy, ValueEnum)]
enum ImportScope {
    User,
    Project,
}

/// Turn a harness's existing configuration into a space and a target
#[derive(Args)]
#[command(after_help = "Examples:
  asp import --from claude --name mine --dry-run
  asp import --from codex --name team --scope project")]
pub(super) struct ImportArgs {
    #[arg(long, value_name = "HARNESS", add = args::harness_names())]
    #[arg(help = format!("Read the configuration of this harness: {}", HarnessId::listed()))]
    from: HarnessId,
    /// Give the new space and target this name
    #[arg(long)]
    name: Id,
    /// Read your own configuration, or the project's
    #[arg(long, value_enum, default_value = "user")]
    scope: ImportScope,
    /// Show what would be created, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl ImportArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let scope = match self.scope {
            ImportScope::User => Scope::User,
            ImportScope::Project => Scope::Project,
        };
        let imported = import::import(ctx, self.from, &self.name, scope, self.dry_run)?;
        output::report(self.json, &imported, print_imported)
    }
}

fn print_imported(imported: &Imported) {
    let verb = if imported.dry_run {
        "Would create"
    } else {
        "Created"
    };
    let space = imported.space.display();
    let target = &imported.target;
    output::styled(GREEN, format!("{verb} {space} and the target {target}"));
    for file in &imported.files {
        output::line(format!("  {}", file.display()));
    }
    for plugin in &imported.plugins {
        output::line(format!("  {plugin}"));
    }
    for item in &imported.skipped {
        output::styled(YELLOW, format!("Not imported: {item}"));
    }
    if !imported.variables.is_empty() {
        let names = imported.variables.join(", ");
        let text = format!("Secrets were left behind. Set these variables before a run: {names}");
        output::styled(YELLOW, text);
    }
    if !imported.dry_run {
        output::line(format!(
            "Next: read the files before you commit them, then `asp run {target}`"
        ));
    }
}
