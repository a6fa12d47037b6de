//! `asp run` with a prompt, on a harness that would print its remarks along with its answer.
//!
//! This is the one run in which asp stays. It passes signals on, and ends as the harness did.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, Stdio};

use rustix::process::{Pid, kill_process};
use signal_hook::consts::SIGQUIT;

use super::output;
use crate::harness::stream::{Conversation, Signal};

pub(super) fn run(
    mut command: Command,
    mut events: Box<dyn Conversation>,
) -> std::io::Result<ExitCode> {
    let mut signals = signal_hook::iterator::Signals::new(
        crate::base::os::process_tree::ending_signals().chain([SIGQUIT]),
    )?;
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let pid = Pid::from_child(&child);
    std::thread::Builder::new().spawn(move || {
        let mut received = signals
            .forever()
            .filter_map(rustix::process::Signal::from_named_raw);
        received.try_for_each(|signal| kill_process(pid, signal))
    })?;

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

    let status = child.wait()?;
    status
        .signal()
        .map_or(Ok(()), signal_hook::low_level::emulate_default_handler)?;
    Ok(status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}
