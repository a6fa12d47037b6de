//! Collects a child's output without waiting for the processes that it leaves behind.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Output};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

/// How long output may trail the child's exit, as it does behind a `tee`.
const GRACE: Duration = Duration::from_millis(100);

struct Pipe {
    /// `None` after its end.
    file: Option<File>,
    bytes: Vec<u8>,
}

impl Pipe {
    fn new(end: Option<impl Into<OwnedFd>>) -> Self {
        Self {
            file: end.map(|end| end.into().into()),
            bytes: Vec::new(),
        }
    }

    fn read_some(&mut self, limit: usize) -> io::Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        // As large as a pipe, so that one read empties it.
        let mut buffer = vec![0; 1 << 16];
        match file.read(&mut buffer)? {
            0 => self.file = None,
            count if self.bytes.len() < limit => self.bytes.extend(&buffer[..count]),
            _ => {}
        }
        Ok(())
    }
}

/// Waits for `child` to exit, and keeps about `limit` bytes of its stdout and of its stderr.
/// Returns `None`, and leaves it running, if it takes longer than `timeout`.
pub(crate) fn collect(
    mut child: Child,
    timeout: Duration,
    limit: usize,
) -> io::Result<Option<Output>> {
    let stdout = Pipe::new(child.stdout.take());
    let stderr = Pipe::new(child.stderr.take());
    // The end of this pipe marks the exit, so that one `poll` watches all three.
    let (exit_reader, exit_writer) = io::pipe()?;
    let waiter = thread::Builder::new().spawn(move || {
        let status = child.wait();
        drop(exit_writer);
        status
    })?;
    let mut pipes = [Pipe::new(Some(exit_reader)), stdout, stderr];

    let has_exited = |pipes: &[Pipe]| pipes[0].file.is_none();
    read_until(&mut pipes, timeout, limit, has_exited)?;
    if !has_exited(&pipes) {
        return Ok(None);
    }
    read_until(&mut pipes, GRACE, limit, |pipes| {
        pipes.iter().all(|pipe| pipe.file.is_none())
    })?;
    let status = waiter
        .join()
        .map_err(|_| io::Error::other("cannot wait for a child"))??;
    let [_, stdout, stderr] = pipes;
    Ok(Some(Output {
        status,
        stdout: stdout.bytes,
        stderr: stderr.bytes,
    }))
}

fn read_until(
    pipes: &mut [Pipe],
    timeout: Duration,
    limit: usize,
    is_done: impl Fn(&[Pipe]) -> bool,
) -> io::Result<()> {
    let deadline = Instant::now() + timeout;
    while !is_done(pipes) {
        let left = deadline.saturating_duration_since(Instant::now());
        let mut watched: Vec<PollFd> = pipes
            .iter()
            .filter_map(|pipe| Some(PollFd::new(pipe.file.as_ref()?, PollFlags::IN)))
            .collect();
        let wait = Timespec::try_from(left).map_err(io::Error::other)?;
        match rustix::event::poll(&mut watched, Some(&wait)) {
            Err(Errno::INTR) => continue,
            outcome => outcome?,
        };
        let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        let open = pipes.iter_mut().filter(|pipe| pipe.file.is_some());
        for (pipe, is_ready) in open.zip(ready) {
            if is_ready {
                pipe.read_some(limit)?;
            }
        }
        if left.is_zero() {
            break;
        }
    }
    Ok(())
}
