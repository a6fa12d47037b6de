//! The commands that bring a set-up in, or write one out.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::output::{self, GREEN, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::abridged;
use crate::harness::HarnessId;
use crate::harness::bundle::copy::Leftovers;
use crate::model::id::Id;
use crate::model::options::Scope;
use crate::ops::{build, export, import};

/// Write a target's bundle as a copy that needs no store
#[derive(Args)]
#[command(after_help = "Examples:\n  asp build dev --output out")]
pub(super) struct Build {
    /// [default: every target, each in a folder of its name]
    #[arg(add = super::targets())]
    target: Option<String>,
    /// Where to write; only files that asp wrote there are ever replaced
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// The harness to build for [default: the target's, else claude]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<HarnessId>,
    /// Keep what an earlier build wrote and this one does not
    #[arg(long)]
    no_clean: bool,
    /// Fail if the lock is missing or out of date
    #[arg(long)]
    no_install: bool,
    /// Leave out lint's findings
    #[arg(long)]
    no_lint: bool,
}

impl Build {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let leftovers = if self.no_clean {
            Leftovers::Keep
        } else {
            Leftovers::Remove
        };
        let request = build::BuildOptions {
            target: self.target.as_deref(),
            output: &self.output,
            harness: self.harness,
            leftovers,
            install: !self.no_install,
            lint: !self.no_lint,
        };
        for copy in build::build(ctx, &request)? {
            super::inspect::print_findings(&copy.findings);
            output::styled(
                GREEN,
                format!(
                    "Built {} in {} ({})",
                    copy.target,
                    copy.dir.display(),
                    output::count(copy.files, "file")
                ),
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Turn an existing set-up into a project space and a target
#[derive(Args)]
#[command(after_help = "Examples:
  asp import --from claude --name mine --dry-run
  asp import --from codex --name team --scope project")]
pub(super) struct Import {
    /// claude, codex, pi or copilot
    #[arg(long, value_name = "HARNESS", add = super::harnesses())]
    from: HarnessId,
    /// The new space's id
    #[arg(long)]
    name: Id,
    /// Whose set-up
    #[arg(long, default_value = "user", value_parser = ["user", "project"])]
    scope: String,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let scope = if self.scope == "user" {
            Scope::User
        } else {
            Scope::Project
        };
        output::report(
            self.json,
            &import::import(ctx, self.from, &self.name, scope, self.dry_run)?,
            |made| {
                output::styled(
                    GREEN,
                    format!(
                        "{} {} and the target {}",
                        if made.dry_run {
                            "Would create"
                        } else {
                            "Created"
                        },
                        made.space.display(),
                        made.target
                    ),
                );
                made.files
                    .iter()
                    .map(|file| file.display().to_string())
                    .chain(made.plugins.clone())
                    .for_each(|item| output::line(format!("  {item}")));
                made.skipped
                    .iter()
                    .for_each(|item| output::styled(YELLOW, format!("Not imported: {item}")));
                if !made.variables.is_empty() {
                    output::styled(
                        YELLOW,
                        format!(
                            "Secrets were left behind. Set these variables before a run: {}",
                            made.variables.join(", ")
                        ),
                    );
                }
                if !made.dry_run {
                    output::line(format!(
                        "Next: read the files before you commit them, then `asp run {}`",
                        made.target
                    ));
                }
            },
        )
    }
}

/// Write a marketplace that Claude Code and Copilot install from, for people without asp
#[derive(Args)]
#[command(
    after_help = "Examples:\n  asp export dev --output market\n  asp export space:builtin:subagents --output subagents"
)]
pub(super) struct Export {
    /// A target or a `space:` reference [default: every target]
    #[arg(add = super::targets())]
    target: Option<String>,
    /// Where to write; only files that asp wrote there are ever replaced
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// The marketplace's name [default: the target's, else the project's]
    #[arg(long)]
    name: Option<Id>,
}

impl Export {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let made = export::export(ctx, self.target.as_deref(), &self.output, self.name)?;
        output::styled(
            GREEN,
            format!(
                "Exported {} to {}",
                abridged(&made.plugins),
                made.dir.display()
            ),
        );
        for line in
            crate::harness::marketplace::install_steps(&made.dir, &made.marketplace, &made.plugins)
        {
            output::line(line);
        }
        Ok(ExitCode::SUCCESS)
    }
}
