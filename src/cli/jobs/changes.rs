//! `asp jobs diff`, `apply` and `prune`: what becomes of a job's work.

use std::process::ExitCode;

use clap::Args;

use super::SelectArgs;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::cli::{exit_code, output};
use crate::delegate::jobs::apply::{self, Applied};
use crate::delegate::jobs::prune::{self, PruneScope};

/// Show what a job changed in its worktree
#[derive(Args)]
#[command(after_help = "Examples:\n  asp jobs diff")]
pub(in crate::cli) struct DiffArgs {
    #[command(flatten)]
    args: SelectArgs,
}

/// Bring a job's changes into your files; if they conflict with yours, change nothing
#[derive(Args)]
#[command(after_help = "Examples:\n  asp jobs apply")]
pub(in crate::cli) struct ApplyArgs {
    #[command(flatten)]
    args: SelectArgs,
}

/// Delete one finished job, or all the finished jobs of this workspace
#[derive(Args)]
#[command(after_help = "Examples:\n  asp jobs prune --all")]
#[command(mut_arg("id", |id| id.help("Delete only the job whose id starts with this")))]
pub(in crate::cli) struct PruneArgs {
    #[command(flatten)]
    args: SelectArgs,
    /// Delete the finished jobs of every workspace
    #[arg(long)]
    all: bool,
    /// Also delete the jobs whose changes were never applied
    #[arg(long)]
    force: bool,
}

impl DiffArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let diff = apply::diff(ctx, self.args.id.as_deref())?;
        output::report(self.args.json, &diff, |diff| output::raw(&diff.patch))
    }
}

impl ApplyArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let applied = apply::apply(ctx, self.args.id.as_deref())?;
        output::report(self.args.json, &applied, print_applied)
    }
}

impl PruneArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        prune(ctx, &self.args, self.all, self.force)
    }
}

fn prune(ctx: &Context, args: &SelectArgs, all: bool, force: bool) -> Result<ExitCode> {
    let scope = match &args.id {
        Some(prefix) => PruneScope::One(prefix),
        None if all => PruneScope::Everywhere,
        None => PruneScope::Workspace,
    };
    let report = prune::prune(ctx, scope, force)?;
    output::report(args.json, &report, |report| {
        output::line(format!(
            "Pruned {}",
            output::count(report.pruned.len(), "job")
        ));
    })?;
    for id in &report.kept {
        ctx.warn(format!(
            "{id} has work that was never applied, and is kept; run `asp jobs apply {id}`, or pass \
             --force"
        ));
    }
    let was_refused = args.id.is_some() && !report.kept.is_empty();
    Ok(exit_code(!was_refused))
}

fn print_applied(applied: &Applied) {
    let files = output::count(applied.files.len(), "file");
    output::line(format!("Applied {files} of {}", applied.id));
    for file in &applied.files {
        output::line(format!("  {file}"));
    }
}
