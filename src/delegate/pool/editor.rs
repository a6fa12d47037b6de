//! The `code` command. It is started without a shell, and every result is checked.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Edition, GiveUp, Slot};
use crate::StopReason;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::os::process_tree;

const STATUS_PATIENCE: Duration = Duration::from_secs(10);
const COMMAND_PATIENCE: Duration = Duration::from_secs(60);

const ALIVE: &str = ".alive";

pub(super) struct Editor(PathBuf);

impl Editor {
    pub fn find(ctx: &Context, edition: Edition) -> Result<Self> {
        let missing = || {
            Error::unsorted(format!("`{}` is not on PATH", edition.program()))
                .hint("install VS Code, and run its command \"Install 'code' command in PATH\"")
        };
        ctx.which(edition.program()).map(Self).ok_or_else(missing)
    }

    /// Output goes to a file, because the editor that `code` leaves running would hold a pipe open.
    fn run(&self, args: &[&OsStr], patience: Duration) -> Result<String> {
        let (mut output, started) = (tempfile::tempfile()?, Instant::now());
        let mut command = Command::new(&self.0);
        // The editor must not pass for a process of the job that opened it.
        command
            .args(args)
            .env_remove(process_tree::MARKER)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let mut child = command.spawn().map_err(|error| {
            Error::from(error).context(format!("cannot start {}", self.0.display()))
        })?;
        while child.try_wait()?.is_none() && started.elapsed() < patience {
            std::thread::sleep(Duration::from_micros(500).max(started.elapsed() / 50));
        }
        child.kill()?;
        let (status, mut bytes) = (child.wait()?, Vec::new());
        output.rewind()?;
        output
            .take(crate::base::limits::CONFIG_BYTES)
            .read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let verb = args
            .first()
            .map(|verb| verb.display().to_string())
            .unwrap_or_default();
        if status.success() {
            Ok(text)
        } else {
            Err(Error::unsorted(format!(
                "`{} {verb}` ended with {status}: {}",
                self.0.display(),
                text.trim()
            ))
            .hint("check that VS Code starts"))
        }
    }

    /// `--status` fails when no instance is running.
    pub fn has_window(&self, slot: &Slot) -> bool {
        let status = self
            .run(&["--status".as_ref()], STATUS_PATIENCE)
            .unwrap_or_default();
        status
            .split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_')
            .any(|word| word == slot.name)
    }

    /// Opens a workspace, or focuses its window.
    pub fn open(&self, workspace: &Path) -> Result<()> {
        self.run(&[workspace.as_os_str()], COMMAND_PATIENCE)
            .map(drop)
    }

    /// Sends a chat to the last active window, in the one form that its parser reads safely.
    pub fn chat(&self, mode: &str, attachments: &[PathBuf], prompt: &str) -> Result<()> {
        let mut args: Vec<&OsStr> = ["chat", "-r", "-m", mode].map(OsStr::new).to_vec();
        args.extend(
            attachments
                .iter()
                .flat_map(|file| ["-a".as_ref(), file.as_os_str()]),
        );
        args.extend(["--", prompt].map(OsStr::new));
        self.run(&args, COMMAND_PATIENCE).map(drop)
    }

    /// Opens a slot's window and asks its agent for a sign. This costs a model request.
    pub fn wake(&self, slot: &Slot) -> Result<()> {
        files::remove(&slot.dir.join(ALIVE))?;
        self.open(&slot.workspace())?;
        // `code` returns before the new window is the active one.
        std::thread::sleep(Duration::from_millis(100));
        self.chat(
            "wakeup",
            &[],
            &format!(
                "Create an empty file named {ALIVE} in the folder {}",
                slot.dir.display()
            ),
        )
    }

    pub fn await_waking(&self, slot: &Slot, patience: Duration, give_up: GiveUp) -> Result<()> {
        let started = Instant::now();
        while !slot.dir.join(ALIVE).exists() {
            let reason = give_up();
            if reason == Some(StopReason::Cancelled) {
                break;
            }
            if started.elapsed() > patience || reason.is_some() {
                return Err(Error::unsorted(format!(
                    "the window of {} did not wake up within {}",
                    slot.name,
                    humantime::format_duration(patience)
                ))
                .hint(format!(
                    "open {}, trust it, and check that its chat is signed in",
                    slot.workspace().display()
                )));
            }
            std::thread::sleep(process_tree::POLL);
        }
        Ok(())
    }
}
