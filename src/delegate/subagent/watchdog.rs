//! Ends a run whose supervisor was killed and could not end it.
//!
//! The supervisor holds a pipe to `asp watchdog`. The system closes it however the supervisor dies.

use std::process::{Child, Command, Stdio};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::os::{self, process_tree};

/// Dropping it dismisses the watchdog.
pub(super) struct Watchdog(Child);

impl Watchdog {
    pub fn start(ctx: &Context, run_id: &str) -> Result<Self> {
        let asp = ctx.executable()?;
        let mut command = Command::new(&asp);
        command
            .args(["watchdog", run_id])
            .env("ASP_HOME", ctx.home.root())
            // It must outlive the end of a job that this process belongs to.
            .env_remove(process_tree::MARKER)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // A signal to the supervisor's whole group must not reach it.
        os::process::use_own_group(&mut command);
        let child = command.spawn().map_err(|error| {
            Error::from(error).context(format!("cannot start {}", asp.display()))
        })?;
        Ok(Self(child))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            tracing::debug!("cannot dismiss the watchdog: {error}");
        }
    }
}

/// The watchdog's side: waits for the end of stdin, then ends the run.
pub(crate) fn end_run_when_orphaned(run_id: &str) -> Result<()> {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    process_tree::end_run(run_id, None)
}
