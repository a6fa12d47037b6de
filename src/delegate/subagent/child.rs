//! A harness as a child process, with bounded memory however much it prints.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Transcript;
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::os::process_tree;
use crate::harness::stream::StreamEvent;

/// A longer line goes only to the transcript.
const LONGEST_EVENT: u64 = crate::base::limits::ANSWER_BYTES as u64;
const STDERR_TAIL: usize = 2000;

pub(super) enum Output {
    Line(Vec<u8>),
    Overlong,
    Quiet,
    Closed,
}

pub(super) struct Exit {
    pub status: ExitStatus,
    /// Whether asp ended it.
    pub was_ended: bool,
    pub stderr: String,
    pub transcript: Transcript,
}

pub(super) struct Child {
    process: std::process::Child,
    id: String,
    input: Option<Sender<String>>,
    output: Receiver<Output>,
    readers: Vec<JoinHandle<std::io::Result<()>>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    recorded: Arc<Mutex<Vec<u8>>>,
    transcript: Option<PathBuf>,
    ended: Option<Instant>,
    was_ended: bool,
}

fn locked(bytes: &Mutex<Vec<u8>>) -> std::sync::MutexGuard<'_, Vec<u8>> {
    bytes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Child {
    pub fn start(mut command: Command, id: &str, transcript: Option<PathBuf>) -> Result<Self> {
        let mut file = transcript.as_ref().map(fs_err::File::create).transpose()?;
        // In a group of its own, Ctrl-C reaches only asp, which then ends all of it in order.
        os::process::use_own_group(&mut command);
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut process = spawned.map_err(|error| {
            Error::from(error).context(format!("cannot start {}", command.get_program().display()))
        })?;
        let (Some(mut stdin), Some(stdout), Some(mut errors)) = (
            process.stdin.take(),
            process.stdout.take(),
            process.stderr.take(),
        ) else {
            return Err(Error::unsorted("the harness has no pipes"));
        };
        let ((input, to_send), (lines, output)) =
            (mpsc::channel::<String>(), mpsc::sync_channel(1));
        let (stderr, recorded) = (
            Arc::<Mutex<Vec<u8>>>::default(),
            Arc::<Mutex<Vec<u8>>>::default(),
        );
        let (tail, memory) = (stderr.clone(), recorded.clone());
        let mut child = Self {
            process,
            id: id.to_owned(),
            input: Some(input),
            output,
            readers: Vec::new(),
            stderr,
            recorded,
            transcript,
            ended: None,
            was_ended: false,
        };

        // A harness that stops reading has failed, and its exit status says why.
        thread::Builder::new().spawn(move || {
            to_send
                .iter()
                .try_for_each(|text| stdin.write_all(text.as_bytes()))
        })?;
        let record = move |bytes: &[u8]| {
            file.as_mut().map_or_else(
                || locked(&memory).write_all(bytes),
                |file| file.write_all(bytes),
            )
        };
        child
            .readers
            .push(thread::Builder::new().spawn(move || read_lines(stdout, record, &lines))?);
        child.readers.push(thread::Builder::new().spawn(move || {
            let mut chunk = [0; 8192];
            while let length @ 1.. = errors.read(&mut chunk)? {
                let mut tail = locked(&tail);
                tail.extend(&chunk[..length]);
                let surplus = tail.len().saturating_sub(STDERR_TAIL);
                tail.drain(..surplus);
            }
            Ok(())
        })?);
        Ok(child)
    }

    /// Acts on a signal that is meant for the process. Returns whether it is one for the caller.
    pub fn accept(&mut self, signal: &StreamEvent) -> bool {
        match signal {
            StreamEvent::Send(text) => {
                self.input = self
                    .input
                    .take()
                    .filter(|input| input.send(text.clone()).is_ok())
            }
            StreamEvent::CloseInput => self.input = None,
            _ => return true,
        }
        false
    }

    pub fn next(&self) -> Output {
        match self.output.recv_timeout(2 * process_tree::POLL) {
            Ok(output) => output,
            // Something that escaped us holds the pipe.
            Err(RecvTimeoutError::Timeout)
                if self
                    .ended
                    .is_none_or(|ended| ended.elapsed() < Duration::from_secs(1)) =>
            {
                Output::Quiet
            }
            Err(_) => Output::Closed,
        }
    }

    /// Leaves it a zombie, which keeps its id and so the name of its group.
    pub fn has_exited(&self) -> Result<bool> {
        Ok(os::process::has_exited(&self.process)?)
    }

    /// Ends the harness and everything that it started.
    pub fn end(&mut self) -> Result<()> {
        if self.ended.is_none() {
            self.was_ended = !self.has_exited()?;
            process_tree::end_run(&self.id, Some(self.process.id()))?;
            self.ended = Some(Instant::now());
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Exit> {
        self.end()?;
        let status = self.process.wait()?;
        while !self.readers.iter().all(JoinHandle::is_finished)
            && self
                .ended
                .is_some_and(|ended| ended.elapsed() < Duration::from_secs(1))
        {
            thread::sleep(Duration::from_millis(1));
        }
        for reader in std::mem::take(&mut self.readers)
            .into_iter()
            .filter(JoinHandle::is_finished)
        {
            reader
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        let text = |bytes| String::from_utf8_lossy(&locked(bytes)).into_owned();
        let transcript = self
            .transcript
            .take()
            .map_or_else(|| Transcript::Text(text(&self.recorded)), Transcript::File);
        Ok(Exit {
            status,
            was_ended: self.was_ended,
            stderr: text(&self.stderr).trim().to_owned(),
            transcript,
        })
    }
}

impl Drop for Child {
    /// Reached with a living process only when another error is already on its way to the user.
    fn drop(&mut self) {
        if self.end().is_ok() {
            let _reaped = self.process.wait();
        }
    }
}

fn read_lines(
    stdout: impl Read,
    mut record: impl FnMut(&[u8]) -> std::io::Result<()>,
    lines: &SyncSender<Output>,
) -> std::io::Result<()> {
    let (mut reader, mut is_mid_line) = (BufReader::with_capacity(1 << 16, stdout), false);
    loop {
        let mut line = Vec::new();
        if reader
            .by_ref()
            .take(LONGEST_EVENT)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(());
        }
        record(&line)?;
        let is_cut = line.len() as u64 == LONGEST_EVENT && !line.ends_with(b"\n");
        let output = if is_cut {
            Output::Overlong
        } else {
            Output::Line(line)
        };
        if !std::mem::replace(&mut is_mid_line, is_cut) && lines.send(output).is_err() {
            return Ok(());
        }
    }
}
