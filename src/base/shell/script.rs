//! What a command line would run, and which files it would touch.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::search::Search;
use super::walk::Walker;
use crate::base::error::{Error, ErrorKind, Result};

/// The parser backtracks, so a few odd lines would take it years. Real ones take a millisecond.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(2);

/// How deep commands may stand inside one another.
pub(super) const MAX_DEPTH: usize = 64;

/// The parser recurses without a limit of its own. This holds the deepest text that
/// `grammar::parse` hands to it. Only the pages that are used take up memory.
const STACK_BYTES: usize = 256 << 20;

/// The simple commands of a command line, wherever they stand in it, and their files.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Script {
    /// The words of each command, unquoted and without its assignments and redirections. A wrapped
    /// command, such as `sudo x`, is listed both ways. A variable that the line does not set stays
    /// as it was written.
    pub commands: Vec<Vec<String>>,
    pub files: Vec<FileUse>,
    /// The commands that show the files below a folder.
    pub searches: Vec<Search>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FileUse {
    pub effect: Effect,
    /// Relative to the folder in which the line starts, unless it begins with `/`, `~` or a
    /// variable. It may have wildcards.
    pub path: PathBuf,
}

/// What a command does to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    /// It is listed or searched. What a wildcard adds is left to [`super::Search`].
    Visit,
    Write,
    /// A write that happens only if the parent is a folder: `cp a b` writes either `b` or `b/a`.
    WriteIfInFolder,
    /// It goes away, with all that is below it.
    Remove,
}

impl Effect {
    pub fn is_reading(self) -> bool {
        matches!(self, Self::Read | Self::Visit)
    }
}

impl Script {
    /// Fails if the line, or a script inside it, is not valid Bash or is past a limit.
    pub fn try_parse(line: &str) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let line = line.to_owned();
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || sender.send(Walker::read(&line)).is_ok())?;
        match receiver.recv_timeout(TIME_LIMIT) {
            Ok(outcome) => outcome,
            // The parser cannot be interrupted. Its thread ends with the process at the latest.
            Err(RecvTimeoutError::Timeout) => Err(too_slow()),
            Err(RecvTimeoutError::Disconnected) => Err(Error::new(
                ErrorKind::Internal,
                "the shell parser has failed",
            )),
        }
    }

    /// For callers that only look for names: a line that cannot be parsed counts as one command.
    pub fn parse(line: &str) -> Self {
        Self::try_parse(line).unwrap_or_else(|_| Self {
            commands: shlex::split(line).into_iter().collect(),
            ..Self::default()
        })
    }
}

/// The error for a line that is past a limit. `what` completes "the command".
pub(super) fn past_limit(what: &str) -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("the command {what}"))
        .hint("split it into simpler commands")
}

pub(super) fn too_deep() -> Error {
    past_limit(&format!("nests over {MAX_DEPTH} levels deep"))
}

pub(super) fn too_slow() -> Error {
    let seconds = TIME_LIMIT.as_secs();
    past_limit(&format!("cannot be parsed within {seconds} seconds"))
}
