//! The commands that only programs start: a harness, or asp itself.
//!
//! They have a parser of their own, which keeps them out of help, completions and suggestions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::json;

use super::args::GlobalArgs;
use super::{cancel_on_signals, input, output};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{log, os, syntax, trash};
use crate::delegate::jobs::kind::JobKind;
use crate::delegate::jobs::worker::{self, ActiveJob};
use crate::delegate::pool;
use crate::delegate::review::gate;
use crate::delegate::subagent;
use crate::guard;
use crate::harness::HarnessId;
use crate::launch::secrets::{self, keeper};
use crate::launch::{home, package, serve};
use crate::ops::machine::gc;
use crate::sandbox;
use crate::space::hooks::HookEvent;

#[derive(Parser)]
#[command(name = "asp")]
pub(super) struct InternalCli {
    #[command(subcommand)]
    command: InternalCommand,
    #[command(flatten)]
    global: GlobalArgs,
}

#[derive(Subcommand)]
enum InternalCommand {
    /// Decide one event of a harness
    Hook {
        harness: HarnessId,
        /// A launch's guard file, or a bundle
        guard: PathBuf,
        event: String,
    },
    /// Hand a job's agent the messages that have been sent to it
    Inbox { harness: HarnessId },
    /// End a run's processes once stdin is closed
    Watchdog { run: String },
    /// Become one of a bundle's MCP servers, with its variables filled in
    Serve { bundle: PathBuf, name: String },
    /// Become the server that a launcher would start, from its locked packages
    Package {
        #[arg(last = true)]
        words: Vec<String>,
    },
    /// Hold the secrets that come on stdin, until a process ends
    Keep { folder: PathBuf, pid: u32 },
    /// Print one of the launch's secrets
    Secret { name: String },
    /// Become a program, with the launch's secrets in the place of their marks
    WithSecrets {
        #[arg(last = true)]
        words: Vec<String>,
    },
    /// Stand in for a remote MCP server that needs a secret
    Remote { transport: String },
    /// Run a program inside the sandbox that this folder describes
    Confine {
        folder: PathBuf,
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// Complete that sandbox from inside, and become the program
    Confined {
        folder: PathBuf,
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// Run a background job
    Worker {
        job: PathBuf,
        /// Start the worker as another process, and exit
        #[arg(long)]
        fork: bool,
    },
    /// Wait for a run to end, then carry a login or logout from its home to the user's folder
    Settle { home: PathBuf, pid: u32 },
    /// Delete the stored files that have been superseded
    Collect,
    /// Delete what other commands have put in the trash
    Sweep,
    /// Answer the review gate's hook
    Gate,
}

impl InternalCli {
    pub fn is_named_in(args: &[OsString]) -> bool {
        let name = args.get(1).and_then(|name| name.to_str());
        name.is_some_and(InternalCommand::has_subcommand)
    }

    pub fn run(self) -> Result<ExitCode> {
        let ctx = &self.global.context()?;
        self.start_log(ctx);
        match self.command {
            InternalCommand::Hook {
                harness,
                guard: file,
                event,
            } => {
                let payload = input::read_payload()?;
                let event = HookEvent::parse(&event);
                let dialect = harness.profile().dialect;
                output::answer(&guard::answer(ctx, dialect, &file, &event, &payload)?);
            }
            InternalCommand::Inbox { harness } => {
                output::answer(&guard::answer_from_inbox(
                    ctx,
                    harness.profile().dialect,
                    &input::read_payload()?,
                )?);
            }
            InternalCommand::Watchdog { run } => subagent::end_run_when_orphaned(&run)?,
            InternalCommand::Serve { bundle, name } => match serve::exec(ctx, &bundle, &name)? {},
            InternalCommand::Package { words } => match package::exec(ctx, &words)? {},
            InternalCommand::Keep { folder, pid } => {
                keeper::serve(&folder, pid, || output::raw("\n"))?
            }
            InternalCommand::Secret { name } => output::raw(keeper::ask(ctx, &name)?),
            InternalCommand::WithSecrets { words } => match secrets::exec(ctx, &words)? {},
            InternalCommand::Remote { transport } => {
                secrets::remote::relay(ctx, &transport, |message| {
                    output::raw(format!("{message}\n"))
                })?;
            }
            InternalCommand::Confine { folder, words } => {
                let status = sandbox::supervisor::run(ctx, &folder, &words, home::save_refreshed)?;
                return Ok(os::signals::exit_like(status)?);
            }
            InternalCommand::Confined { folder, words } => {
                match sandbox::inner::exec(ctx, &folder, &words)? {}
            }
            InternalCommand::Worker { job, fork: true } => worker::fork(ctx, &job)?,
            InternalCommand::Worker { job, fork: false } => run_worker(ctx, &job)?,
            InternalCommand::Settle { home, pid } => {
                if let Err(error) = home::settle_when_run_ends(ctx, &home, pid) {
                    // Nobody reads this stderr. The next launch tries again, and reports a failure.
                    tracing::debug!("cannot settle {}: {error}", home.display());
                    return Err(error);
                }
            }
            InternalCommand::Collect => gc::collect_superseded(ctx)?,
            InternalCommand::Sweep => trash::sweep(ctx)?,
            InternalCommand::Gate => answer_gate(ctx, &input::read_payload()?),
        }
        Ok(ExitCode::SUCCESS)
    }

    /// These commands log to a file, because a harness reads their stderr or throws it away.
    fn start_log(&self, ctx: &Context) {
        if ctx.var(log::VARIABLE).is_none() {
            return;
        }
        let file = match &self.command {
            InternalCommand::Worker { job, .. } => worker::debug_log_file(job),
            _ => log::hook_file(ctx),
        };
        // A hook may enforce a deny rule, so it must run even if its log cannot be written.
        if let Err(error) = log::start_in_file(ctx, &file) {
            ctx.warn(format!("there will be no log: {}", error.with_hints()));
        }
    }
}

fn run_worker(ctx: &Context, dir: &Path) -> Result<()> {
    let job = ActiveJob::adopt(ctx, dir)?;
    let cancel = cancel_on_signals()?;
    // The command that started the job waits for this byte.
    output::raw("\n");
    match job.job.record.kind {
        JobKind::Chat { .. } => pool::answer::wait(ctx, job, &cancel)?,
        _ => job.run(ctx, &cancel, &mut |_| {})?,
    };
    Ok(())
}

/// The gate never fails, because a broken gate must not keep an agent from stopping.
fn answer_gate(ctx: &Context, payload: &str) {
    let decide = || {
        let payload = syntax::json(Path::new("stdin"), payload)?;
        gate::decide(ctx, &payload, &cancel_on_signals()?)
    };
    match decide() {
        Ok(None) => {}
        Ok(Some(reason)) => {
            output::answer(&json!({ "decision": "block", "reason": reason }).to_string());
        }
        Err(error) => ctx.warn(format!(
            "the review gate lets this turn pass unreviewed: {}",
            error.with_hints()
        )),
    }
}
