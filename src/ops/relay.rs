//! `asp run` with a prompt, on a harness that would print its remarks along with its answer.
//!
//! This is the one run in which asp stays. It passes signals on, and ends as the harness did.

use std::io::{self, BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};

use super::run::Relayed;
use crate::base::os;
use crate::harness::stream::{StreamEvent, StreamReader};

pub(super) fn run(
    mut command: Command,
    mut reader: Box<dyn StreamReader>,
    print: &mut dyn FnMut(Relayed),
) -> io::Result<ExitCode> {
    let signals = os::signals::Forwarder::new()?;
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    signals.forward_to(&child)?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;

    let mut answer = String::new();
    for line in BufReader::new(stdout).split(b'\n') {
        let line = line?;
        if !line.starts_with(b"{") {
            print(Relayed::Line(&line));
            continue;
        }
        for event in reader.read(&line) {
            match event {
                StreamEvent::Message(text) if !text.trim().is_empty() => answer = text,
                // What the model said before a tool call was a remark, not its answer.
                StreamEvent::ToolStart { .. } => answer.clear(),
                StreamEvent::Failed(text) => print(Relayed::Problem(&text)),
                _ => {}
            }
        }
    }
    print(Relayed::Answer(&answer));

    os::signals::exit_like(child.wait()?)
}
