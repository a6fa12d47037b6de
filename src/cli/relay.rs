//! `asp run` with a prompt, on a harness that would print its remarks along with its answer.
//!
//! This is the one run in which asp stays. It passes signals on, and ends as the harness did.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};

use super::output;
use crate::base::os;
use crate::harness::stream::{Conversation, Signal};

pub(super) fn run(
    mut command: Command,
    mut events: Box<dyn Conversation>,
) -> std::io::Result<ExitCode> {
    let signals = os::signals::Forwarder::new()?;
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    signals.forward_to(&child)?;

    let mut answer = String::new();
    for line in child
        .stdout
        .take()
        .into_iter()
        .flat_map(|stdout| BufReader::new(stdout).split(b'\n'))
    {
        let line = line?;
        if !line.starts_with(b"{") {
            // Not an event: the user asked for `--help`, say.
            output::raw([&line[..], b"\n"].concat());
        }
        for signal in events.read(&line) {
            match signal {
                Signal::Message(text) if !text.trim().is_empty() => answer = text,
                Signal::ToolStart { .. } => answer.clear(),
                Signal::Failed(cause) => output::aside(&format!("{cause}\n")),
                _ => {}
            }
        }
    }
    output::answer(&answer);

    os::signals::exit_like(child.wait()?)
}
