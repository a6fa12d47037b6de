//! `asp code` and `asp code-insiders`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::output::{self, GREEN, RED, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::variant_name;
use crate::delegate::jobs::record::State;
use crate::delegate::pool::{self, Edition, Listed, chat};

#[derive(Args)]
pub(super) struct CodeArgs {
    #[command(subcommand)]
    command: Command,
    /// The pool's folder [default: ~/.subagent/vscode-agents, or vscode-insiders-agents]
    #[arg(long, global = true, value_name = "DIR")]
    target_root: Option<PathBuf>,
    /// The name of each slot's lock file
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        default_value = "subagent.lock"
    )]
    lock_name: String,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Make sure that a number of slots are free
    #[command(after_help = "Examples:\n  asp code provision --subagents 4")]
    Provision {
        /// Use this many slots
        #[arg(long, value_name = "N", default_value = "1")]
        subagents: NonZeroU16,
        /// Unlock and rewrite the first N, in place of adding more
        #[arg(long)]
        force: bool,
        /// Only show what would happen
        #[arg(long)]
        dry_run: bool,
        /// Open their windows too
        #[arg(long)]
        warmup: bool,
    },
    /// Open the first slots' windows
    #[command(after_help = "Examples:\n  asp code warmup --subagents 2 --dry-run")]
    Warmup {
        /// Use this many slots
        #[arg(long, value_name = "N", default_value = "1")]
        subagents: NonZeroU16,
        /// Only show what would happen
        #[arg(long)]
        dry_run: bool,
    },
    Chat(Chat),
    /// List the slots, with the job and age of each lock
    #[command(after_help = "Examples:\n  asp code list --json")]
    List,
    /// Free a slot, or all of them
    #[command(after_help = "Examples:\n  asp code unlock --all")]
    Unlock {
        /// The slot, such as subagent-1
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
        /// Only show what would happen
        #[arg(long)]
        dry_run: bool,
    },
}

/// Send queries to the lowest free slot, as a job
#[derive(Args)]
#[command(
    after_help = "Examples:\n  asp code chat -q \"Summarise the open TODOs\" --target dev --wait"
)]
struct Chat {
    /// What to ask; several go to subagents of the one chat
    #[arg(short, long, required = true, allow_hyphen_values = true)]
    query: Vec<String>,
    /// A custom agent to run the chat as
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// A .code-workspace file with further folders and settings
    #[arg(long, value_name = "FILE")]
    workspace_template: Option<PathBuf>,
    /// A file to attach
    #[arg(short, long, value_name = "FILE")]
    attachment: Vec<PathBuf>,
    /// Fill the slot with this target's skills, agents, instructions, hooks and MCP servers
    #[arg(long, value_name = "NAME", add = super::args::target_names())]
    target: Option<String>,
    /// Wait for the answer, and print it
    #[arg(short, long)]
    wait: bool,
    /// Give up, and free the slot, after this long
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = super::args::parse_duration)]
    timeout: Duration,
    /// How long a closed window may take to wake up; at most --timeout
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::args::parse_duration)]
    wake_timeout: Duration,
    /// Only show the slot and the response file
    #[arg(long)]
    dry_run: bool,
    /// Print no progress
    #[arg(long)]
    silent: bool,
}

/// One shape, whatever happens.
#[derive(Default, Serialize)]
struct ChatDocument {
    success: bool,
    subagent_name: Option<String>,
    /// The other tool's second name for it.
    subagent: Option<String>,
    response_file: Option<PathBuf>,
    response_files: Vec<PathBuf>,
    temp_file: Option<PathBuf>,
    job_id: Option<String>,
    status: String,
    response: Option<String>,
    error: Option<String>,
}

impl Chat {
    fn run(self, ctx: &Context, pool: Result<pool::Pool>, as_json: bool) -> Result<ExitCode> {
        let (mut document, wait, silent) = (
            ChatDocument {
                status: variant_name(State::Failed),
                ..ChatDocument::default()
            },
            self.wait,
            self.silent,
        );
        let outcome = pool.and_then(|pool| self.fill(ctx, &pool, &mut document));
        (document.success, document.error) = (
            outcome.is_ok(),
            outcome.as_ref().err().map(crate::Error::with_hints),
        );
        if as_json {
            output::json(&document)?;
        } else if wait && document.job_id.is_some() {
            output::answer(document.response.as_deref().unwrap_or_default());
        } else if document.success {
            // The line that the other tool prints.
            output::answer(&json!(document).to_string());
            document.job_id.iter().filter(|_| !silent).for_each(|id| {
                output::question(&format!(
                    "Get the answer with `asp jobs result {id} --wait`\n"
                ))
            });
        }
        outcome.map(|()| ExitCode::SUCCESS)
    }

    fn fill(self, ctx: &Context, pool: &pool::Pool, document: &mut ChatDocument) -> Result<()> {
        let request = chat::Request {
            queries: self.query,
            prompt: self.prompt,
            template: self.workspace_template,
            attachments: self.attachment,
            target: self.target,
            timeout: self.timeout,
            wake_timeout: self.wake_timeout.min(self.timeout),
            dry_run: self.dry_run,
        };
        let cancel = super::cancel_on_signals()?;
        let dispatched = pool.chat(&request, &cancel)?;
        document.response_file = dispatched.responses.first().cloned();
        document.temp_file = document
            .response_file
            .as_ref()
            .map(|file| file.with_extension("tmp.md"));
        (
            document.subagent_name,
            document.response_files,
            document.status,
        ) = (
            Some(dispatched.slot.clone()),
            dispatched.responses,
            "dry-run".to_owned(),
        );
        document.subagent.clone_from(&document.subagent_name);
        let Some(active) = dispatched.job else {
            return Ok(());
        };
        document.job_id = Some(active.job.record.id.clone());
        if self.wait && !self.silent {
            output::question(&format!(
                "job {} in {}\n",
                active.job.record.id, dispatched.slot
            ));
        }
        let job = if self.wait {
            active.run(ctx, &cancel, &mut |_| {})?
        } else {
            active.detach(ctx)?
        };
        if job.record.is_active() {
            "dispatched".clone_into(&mut document.status);
            return Ok(());
        }
        (document.status, document.response) =
            (variant_name(job.record.state), Some(job.document()?.text));
        job.record.shortfall().map_or(Ok(()), Err)
    }
}

impl CodeArgs {
    pub fn run(self, ctx: &Context, edition: Edition) -> Result<ExitCode> {
        let pool = pool::Pool::new(ctx, edition, self.target_root.as_deref(), &self.lock_name);
        let print = |verb: &str, paths: &[PathBuf]| {
            paths
                .iter()
                .for_each(|path| output::line(format!("{verb} {}", path.display())))
        };
        let warm = |pool: &pool::Pool, count: NonZeroU16, dry_run| {
            let opened = pool.warmup(count.get().into(), dry_run)?;
            opened.iter().for_each(|file| {
                output::question(&format!(
                    "{} {}\n",
                    if dry_run { "would open" } else { "opened" },
                    file.display()
                ))
            });
            Ok::<_, crate::Error>(opened)
        };
        match self.command {
            Command::Chat(chat) => chat.run(ctx, pool, self.json),
            Command::Provision {
                subagents,
                force,
                dry_run,
                warmup,
            } => {
                let pool = pool?;
                output::report(
                    self.json,
                    &pool.provision(subagents.get().into(), force, dry_run)?,
                    |report| {
                        print(
                            if dry_run { "would create" } else { "created" },
                            &report.created,
                        );
                        print("kept", &report.kept);
                        print("locked", &report.locked);
                        output::line(format!(
                            "{} available",
                            output::count(report.created.len() + report.kept.len(), "subagent")
                        ));
                    },
                )?;
                (warmup && !dry_run)
                    .then(|| warm(&pool, subagents, false))
                    .transpose()
                    .map(|_| ExitCode::SUCCESS)
            }
            Command::Warmup { subagents, dry_run } => output::report(
                self.json,
                &json!({ "opened": warm(&pool?, subagents, dry_run)? }),
                |_| {},
            ),
            Command::List => {
                let pool = pool?;
                let slots = pool.list()?;
                output::report(self.json, &json!({ "subagents": slots }), |_| {
                    print_slots(&slots)
                })?;
                if slots.is_empty() {
                    Err(pool.empty())
                } else {
                    Ok(ExitCode::SUCCESS)
                }
            }
            Command::Unlock {
                subagent, dry_run, ..
            } => {
                let freed = pool?.unlock(subagent.as_deref(), dry_run)?;
                output::report(self.json, &json!({ "unlocked": freed }), |_| {
                    match &freed[..] {
                        [] => output::line("nothing was locked"),
                        freed => print(if dry_run { "would unlock" } else { "unlocked" }, freed),
                    }
                })
            }
        }
    }
}

fn print_slots(slots: &[Listed]) {
    let row = |slot: &Listed| {
        let age = slot
            .age_seconds
            .map(|age| format!("for {}", output::duration(Duration::from_secs(age))));
        let facts: Vec<String> = slot
            .job
            .iter()
            .map(|job| format!("by {job}"))
            .chain(age)
            .chain(slot.stale.then(|| "(stale)".to_owned()))
            .collect();
        let style = if slot.locked {
            [YELLOW, RED][usize::from(slot.stale)]
        } else {
            GREEN
        };
        (
            style,
            [
                slot.name.clone(),
                slot.status.to_owned(),
                slot.path.display().to_string(),
                facts.join(" "),
            ],
        )
    };
    let mut table = super::table::Table::<4>::new();
    for (style, cells) in slots.iter().map(row) {
        table.row(style, cells.each_ref().map(|cell| cell as _));
    }
    table.print();
    let locked = slots.iter().filter(|slot| slot.locked).count();
    output::question(&format!(
        "{} available, {locked} locked\n",
        slots.len() - locked
    ));
}
