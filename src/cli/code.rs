//! `asp code` and `asp code-insiders`.

mod chat;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{self, GREEN, RED, YELLOW};
use super::table::Table;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::delegate::pool::{Edition, Pool, Provisioned, SlotStatus};

#[derive(Args)]
pub(super) struct CodeArgs {
    #[command(subcommand)]
    command: CodeCommand,
    /// Keep the pool in this folder [default: ~/.subagent/vscode-agents, or vscode-insiders-agents]
    #[arg(long, global = true, value_name = "DIR")]
    target_root: Option<PathBuf>,
    /// Give each slot's lock file this name
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        default_value = "subagent.lock"
    )]
    lock_name: String,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum CodeCommand {
    /// Create slots until enough are free; a slot is a workspace that takes one chat at a time
    #[command(after_help = "Examples:\n  asp code provision --subagents 4")]
    Provision {
        /// Make sure that this many slots are free
        #[arg(long, value_name = "N", default_value = "1")]
        subagents: NonZeroU16,
        /// Unlock and reset the first slots, in place of adding more
        #[arg(long)]
        force: bool,
        /// Show what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Open the slots' windows too
        #[arg(long)]
        warmup: bool,
    },
    /// Open the windows of the first slots, so that chats start sooner
    #[command(after_help = "Examples:\n  asp code warmup --subagents 2 --dry-run")]
    Warmup {
        /// Open this many windows
        #[arg(long, value_name = "N", default_value = "1")]
        subagents: NonZeroU16,
        /// Show what would happen, and open nothing
        #[arg(long)]
        dry_run: bool,
    },
    Chat(chat::ChatArgs),
    /// List the slots, with the job and age of each lock
    #[command(after_help = "Examples:\n  asp code list --json")]
    List,
    /// Free a slot, or all of them
    #[command(after_help = "Examples:\n  asp code unlock --all")]
    Unlock {
        /// Free the slot with this name, such as subagent-1
        #[arg(
            long,
            value_name = "NAME",
            required_unless_present = "all",
            conflicts_with = "all"
        )]
        subagent: Option<String>,
        /// Free every slot
        #[arg(long)]
        all: bool,
        /// Show what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl CodeArgs {
    pub fn run(self, ctx: &Context, edition: Edition) -> Result<ExitCode> {
        // `chat` reports even this failure in a document of its own.
        let pool = Pool::new(ctx, edition, self.target_root.as_deref(), &self.lock_name);
        match self.command {
            CodeCommand::Chat(args) => args.run(ctx, pool, self.json)?,
            CodeCommand::Provision {
                subagents,
                force,
                dry_run,
                warmup,
            } => {
                let pool = pool?;
                let report = pool.provision(subagents.get().into(), force, dry_run)?;
                output::report(self.json, &report, |report| {
                    print_provisioned(report, dry_run)
                })?;
                if warmup && !dry_run {
                    open_windows(&pool, subagents, false)?;
                }
            }
            CodeCommand::Warmup { subagents, dry_run } => {
                let opened = open_windows(&pool?, subagents, dry_run)?;
                if self.json {
                    output::json(&json!({ "opened": opened }))?;
                }
            }
            CodeCommand::List => list(&pool?, self.json)?,
            CodeCommand::Unlock {
                subagent, dry_run, ..
            } => {
                let unlocked = pool?.unlock(subagent.as_deref(), dry_run)?;
                if self.json {
                    output::json(&json!({ "unlocked": unlocked }))?;
                } else if unlocked.is_empty() {
                    output::line("nothing was locked");
                } else {
                    print_paths(if dry_run { "would unlock" } else { "unlocked" }, &unlocked);
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn open_windows(pool: &Pool, count: NonZeroU16, dry_run: bool) -> Result<Vec<PathBuf>> {
    let workspaces = pool.warmup(count.get().into(), dry_run)?;
    let verb = if dry_run { "would open" } else { "opened" };
    for file in &workspaces {
        output::note(format!("{verb} {}", file.display()));
    }
    Ok(workspaces)
}

/// An empty pool is a failure, as it is in the `subagent` tool.
fn list(pool: &Pool, as_json: bool) -> Result<()> {
    let slots = pool.list()?;
    let mut document = json!({ "subagents": slots });
    let mut result = Ok(());
    if slots.is_empty() {
        let error = pool.no_slots_error();
        document["error"] = json!(error.with_hints());
        document["kind"] = json!(error.kind());
        result = Err(error);
    }
    output::report(as_json, &document, |_| print_slots(&slots))?;
    result
}

fn print_paths(verb: &str, paths: &[PathBuf]) {
    for path in paths {
        output::line(format!("{verb} {}", path.display()));
    }
}

fn print_provisioned(report: &Provisioned, dry_run: bool) {
    print_paths(
        if dry_run { "would create" } else { "created" },
        &report.created,
    );
    print_paths("kept", &report.kept);
    print_paths("locked", &report.locked);
    output::line(format!(
        "{} available",
        output::count(report.available(), "subagent")
    ));
}

fn print_slots(slots: &[SlotStatus]) {
    let mut table = Table::new();
    for slot in slots {
        let mut style = if slot.locked { YELLOW } else { GREEN };
        let mut details = Vec::new();
        if let Some(job) = &slot.job {
            details.push(format!("by {job}"));
        }
        if let Some(age) = slot.age_seconds {
            details.push(format!(
                "for {}",
                output::duration(Duration::from_secs(age))
            ));
        }
        if slot.stale {
            style = RED;
            details.push("(stale)".to_owned());
        }
        table.row(
            style,
            [
                &slot.name,
                &slot.status,
                &slot.path.display(),
                &details.join(" "),
            ],
        );
    }
    table.print();
    let locked = slots.iter().filter(|slot| slot.locked).count();
    output::note(format!(
        "{} available, {locked} locked",
        slots.len() - locked
    ));
}
