//! `asp mcp`.

use std::process::ExitCode;

use clap::Args;

use super::cancel_on_signals;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::guard::Access;
use crate::mcp;

/// Offer delegation, review and jobs to an agent, as MCP tools over stdio
#[derive(Args)]
#[command(after_help = "Examples:\n  asp mcp --read-only")]
pub(super) struct McpArgs {
    /// Give subagents at most this access [default: the calling agent's, else edit]
    #[arg(long, value_enum, conflicts_with_all = ["read_only", "yolo"])]
    access: Option<Access>,
    /// Do the same as --access read-only
    #[arg(long, conflicts_with = "yolo")]
    read_only: bool,
    /// Do the same as --access yolo
    #[arg(long)]
    yolo: bool,
}

impl McpArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let max_access = if self.read_only {
            Some(Access::ReadOnly)
        } else if self.yolo {
            Some(Access::Yolo)
        } else {
            self.access
        };
        mcp::serve(ctx, max_access, &cancel_on_signals()?)?;
        Ok(ExitCode::SUCCESS)
    }
}
