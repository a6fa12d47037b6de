//! `asp man`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};

use super::{Cli, output};
use crate::base::context::Context;
use crate::base::error::Result;

/// Print the man page
#[derive(Args)]
#[command(after_help = "Examples:\n  asp man\n  asp man --output man1")]
pub(super) struct ManArgs {
    /// Write a page for every command into this folder
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl ManArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if let Some(dir) = &self.output {
            let dir = ctx.absolute(dir);
            fs_err::create_dir_all(&dir)?;
            clap_mangen::generate_to(Cli::command(), dir)?;
        } else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            output::raw(page);
        }
        Ok(ExitCode::SUCCESS)
    }
}
