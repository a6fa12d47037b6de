//! `asp run` with a prompt, on a harness that would print its remarks along with its answer, or
//! would hide that a hook has failed.
//!
//! These are the only runs in which asp stays. It passes signals on, and ends as the harness did.

use std::io::{self, BufRead, BufReader};
use std::process::{ChildStdout, Command, ExitCode, Stdio};

use super::run::Relayed;
use crate::base::context::Context;
use crate::base::os;
use crate::harness::hook::HookWarnings;
use crate::harness::stream::{StreamEvent, StreamReader};

/// Without a `reader` the harness prints its answer itself.
pub(super) fn run(
    ctx: &Context,
    mut command: Command,
    reader: Option<Box<dyn StreamReader>>,
    print: &mut dyn FnMut(Relayed),
) -> io::Result<ExitCode> {
    let mut warnings = HookWarnings::of(ctx, &mut command);
    if reader.is_some() {
        command.stdout(Stdio::piped());
    }
    let signals = os::signals::Forwarder::new()?;
    let mut child = command.spawn()?;
    signals.forward_to(&child)?;
    if let Some((stdout, reader)) = child.stdout.take().zip(reader) {
        print_answer(stdout, reader, print)?;
    }
    let status = child.wait()?;
    for warning in warnings.take() {
        ctx.warn(warning);
    }
    // A signal that ends this process would leave the file behind.
    drop(warnings);
    os::signals::exit_like(status)
}

fn print_answer(
    stdout: ChildStdout,
    mut reader: Box<dyn StreamReader>,
    print: &mut dyn FnMut(Relayed),
) -> io::Result<()> {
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
    Ok(())
}
