//! `asp completions`.

use std::process::ExitCode;

use clap::Args;
use clap_complete::env::Shells;

use super::output;
use crate::base::error::{Error, ErrorKind, Result};

/// The script sets this variable when it calls asp back for the candidates.
pub(super) const VARIABLE: &str = "ASP_COMPLETE";

/// Print a script that lets your shell complete commands, flags and targets
#[derive(Args)]
#[command(after_help = "Examples:
  asp completions bash

In ~/.bashrc or ~/.zshrc: source <(asp completions bash), or zsh")]
pub(super) struct CompletionsArgs {
    /// Print the script for this shell
    #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
    shell: String,
}

impl CompletionsArgs {
    pub fn run(self) -> Result<ExitCode> {
        let shells = Shells::builtins();
        let Some(shell) = shells.completer(&self.shell) else {
            let message = format!("there are no completions for {}", self.shell);
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let mut script = Vec::new();
        shell.write_registration(VARIABLE, "asp", "asp", "asp", &mut script)?;
        output::raw(script);
        Ok(ExitCode::SUCCESS)
    }
}
