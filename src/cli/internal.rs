//! The commands that programs start: harnesses, and asp itself.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::delegate::read_stdin;
use super::output;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax;
use crate::delegate::jobs::worker::Active;
use crate::delegate::review::gate;
use crate::harness::HarnessId;
use crate::harness::hook;
use crate::space::hooks::Event;
use crate::{Access, mcp};

/// Serve delegation, review and jobs to an agent, as MCP tools over stdio
#[derive(Args)]
#[command(after_help = "Examples:\n  asp mcp --read-only")]
pub(super) struct Mcp {
    /// The most that a child may do [default: what the calling agent may, else edit]
    #[arg(long, value_enum, conflicts_with_all = ["read_only", "yolo"])]
    access: Option<Access>,
    /// As --access read-only
    #[arg(long, conflicts_with = "yolo")]
    read_only: bool,
    /// As --access yolo
    #[arg(long)]
    yolo: bool,
}

impl Mcp {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let ceiling = self
            .access
            .or(self.read_only.then_some(Access::ReadOnly))
            .or(self.yolo.then_some(Access::Yolo));
        mcp::serve(ctx, ceiling, &super::on_signals()?).map(|()| ExitCode::SUCCESS)
    }
}

#[derive(Subcommand)]
pub(super) enum Internal {
    /// Run a bundle's hooks for one event of a harness
    #[command(hide = true)]
    Hook {
        harness: HarnessId,
        bundle: PathBuf,
        event: String,
    },
    /// Become one of a bundle's MCP servers, with its variables filled in
    #[command(hide = true)]
    Serve { bundle: PathBuf, name: String },
    /// Run a background job
    #[command(hide = true)]
    Worker {
        job: PathBuf,
        #[arg(long)]
        fork: bool,
    },
    /// Be the review gate's hook
    #[command(hide = true)]
    Gate,
}

impl Internal {
    /// Reads `asp hook`'s arguments without the parser, since it runs at every tool call.
    pub fn hook(args: &[OsString]) -> Option<Self> {
        let [harness, bundle, event] = args else {
            return None;
        };
        Some(Self::Hook {
            harness: harness.to_str()?.parse().ok()?,
            bundle: bundle.into(),
            event: event.to_str()?.to_owned(),
        })
    }

    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        match self {
            Self::Hook {
                harness,
                bundle,
                event,
            } => output::answer(&hook::answer(
                ctx,
                harness,
                &bundle,
                &Event::parse(&event),
                &read_stdin()?,
            )?),
            Self::Serve { bundle, name } => {
                match crate::harness::serve::exec(ctx, &bundle, &name)? {}
            }
            Self::Worker { job, fork: true } => Active::fork(ctx, &job)?,
            Self::Worker { job, fork: false } => {
                let (job, cancel) = (Active::adopt(&job)?, super::on_signals()?);
                output::raw("\n");
                job.run(ctx, &cancel, &mut |_| {})?;
            }
            Self::Gate => {
                match syntax::json(Path::new("stdin"), &read_stdin()?)
                    .and_then(|input| gate::decide(ctx, &input, &super::on_signals()?))
                {
                    Ok(None) => {}
                    Ok(Some(reason)) => output::answer(
                        &serde_json::json!({ "decision": "block", "reason": reason }).to_string(),
                    ),
                    Err(error) => ctx.warn(format!(
                        "the review gate lets this turn pass unreviewed: {}",
                        error.with_hints()
                    )),
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
