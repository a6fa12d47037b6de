//! Running the system's git.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;

use tracing::debug;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::FileLock;
use crate::base::{limits, os};
use crate::model::url::GitUrl;

/// git sets these variables for its hooks. If asp runs in a hook, they would point each of its git
/// commands at the hook's repository.
const REPOSITORY_VARIABLES: [&str; 12] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_DIFF_OPTS",
];

/// A git command line, built step by step.
#[derive(Clone)]
pub(super) struct Git<'a> {
    pub(super) ctx: &'a Context,
    pub(super) dir: PathBuf,
    config: Vec<String>,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    input: Option<Vec<u8>>,
    lock: Option<Arc<File>>,
    own_group: bool,
}

/// The stdout of a git command that succeeded, or the stderr of one that failed.
pub(super) type GitOutput = std::result::Result<Vec<u8>, String>;

impl<'a> Git<'a> {
    pub fn new(ctx: &'a Context, dir: &Path) -> Self {
        Self {
            ctx,
            dir: dir.to_owned(),
            config: Vec::new(),
            args: Vec::new(),
            env: Vec::new(),
            input: None,
            lock: None,
            own_group: false,
        }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        for arg in args {
            self.args.push(arg.as_ref().to_owned());
        }
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// The start of another command in the same place, with the same settings.
    pub fn without_arguments(&self) -> Self {
        Self {
            args: Vec::new(),
            input: None,
            ..self.clone()
        }
    }

    /// Adds a `KEY=VALUE` setting for this command only.
    pub fn config(mut self, setting: &str) -> Self {
        self.config.push(setting.to_owned());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Sets what git reads on stdin.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Keeps `lock` held for as long as git runs, even if asp is killed.
    ///
    /// The lock takes the place of stdin, so it suits only commands that read none. That way it
    /// does not reach a helper that outlives git, such as the credential cache.
    pub fn holding(mut self, lock: &FileLock) -> Result<Self> {
        self.lock = Some(Arc::new(lock.share()?));
        Ok(self)
    }

    /// Lets git finish even if asp's whole process group is signalled.
    pub fn uninterrupted(mut self) -> Self {
        self.own_group = true;
        self
    }

    /// Names asp as the author and committer, for commits that belong to no person.
    pub fn anonymous(self) -> Self {
        self.env("GIT_AUTHOR_NAME", "asp")
            .env("GIT_AUTHOR_EMAIL", "asp@localhost")
            .env("GIT_COMMITTER_NAME", "asp")
            .env("GIT_COMMITTER_EMAIL", "asp@localhost")
    }

    /// Gives a new repository the formats that every program reads, whatever the user's defaults are.
    pub fn plain_format(self) -> Self {
        self.env("GIT_DEFAULT_HASH", "sha1")
            .env("GIT_DEFAULT_REF_FORMAT", "files")
    }

    /// Keeps git from holding a large file, or much of a pack, in memory.
    pub fn streaming_large_files(self) -> Self {
        self.config("core.bigFileThreshold=8m")
            .config("core.packedGitWindowSize=8m")
            .config("core.packedGitLimit=16m")
    }

    fn command(&self) -> Result<Command> {
        let Some(program) = self.ctx.which("git") else {
            return Err(
                Error::new(ErrorKind::ProgramMissing, "git is not installed")
                    .hint("install git and put it on PATH"),
            );
        };
        let mut command = Command::new(program);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        if self.own_group {
            os::process::use_own_group(&mut command);
        }
        // git's messages are matched by their English wording.
        command.env("LC_ALL", "C");
        command.env("GIT_OPTIONAL_LOCKS", "0");
        command.envs(self.env.iter().cloned());
        command.arg("-C").arg(&self.dir);
        for setting in &self.config {
            command.arg("-c").arg(setting);
        }
        command.args(&self.args);
        match &self.input {
            // A file, unlike a pipe, needs no thread to feed it.
            Some(bytes) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(bytes)?;
                file.rewind()?;
                command.stdin(file)
            }
            None => match &self.lock {
                Some(lock) => command.stdin(lock.try_clone()?),
                None => command.stdin(Stdio::null()),
            },
        };
        Ok(command)
    }

    /// The command line for the log. It leaves out the environment, which may hold a token.
    fn for_log(&self) -> String {
        let mut line = format!("git -C {}", self.dir.display());
        for arg in &self.args {
            line.push(' ');
            line += &without_credentials(&arg.to_string_lossy());
        }
        line
    }

    /// Starts git with its output on a pipe, for output that is too large to hold.
    pub fn stream(&self) -> Result<Child> {
        let mut command = self.command()?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        debug!("starting `{}`", self.for_log());
        command.spawn().map_err(cannot_start)
    }

    fn output(&self) -> Result<Output> {
        let output = limits::output_of(self.command()?.stderr(Stdio::piped()), limits::WORK_BYTES)?;
        debug!("ran `{}`: {}", self.for_log(), output.status);
        Ok(output)
    }

    /// Runs git, and leaves it to the caller to judge a failure.
    pub fn try_run(&self) -> Result<GitOutput> {
        let output = self.output()?;
        if output.status.success() {
            Ok(Ok(output.stdout))
        } else {
            Ok(Err(failure_text(&output)))
        }
    }

    /// Runs git and returns its stdout. Any failure is an error.
    pub fn run(&self) -> Result<Vec<u8>> {
        self.try_run()?.map_err(|stderr| self.failed(&stderr))
    }

    /// Runs git and returns its stdout as text, without the final newline. Any failure is an error.
    pub fn text(&self) -> Result<String> {
        Ok(trimmed(&self.run()?))
    }

    /// Runs a query that git answers with "no" by exiting with 1, as `config KEY`, `merge-base` and
    /// `rev-parse --verify --quiet` do. Any other failure is an error.
    pub fn stdout_if_ok(&self) -> Result<Option<String>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(trimmed(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(self.failed(&failure_text(&output))),
        }
    }

    /// Runs git, and returns its exit code and stdout. A failure is an error unless it `is_expected`.
    pub fn run_accepting(&self, is_expected: impl Fn(i32) -> bool) -> Result<(i32, Vec<u8>)> {
        let output = self.output()?;
        match output.status.code() {
            Some(code) if code == 0 || is_expected(code) => Ok((code, output.stdout)),
            _ => Err(self.failed(&failure_text(&output))),
        }
    }

    /// The error for this command's failure.
    pub(super) fn failed(&self, stderr: &str) -> Error {
        let subcommand = self.args.first().cloned().unwrap_or_default();
        let message = format!(
            "`git {}` failed in {}: {stderr}",
            subcommand.display(),
            self.dir.display()
        );
        Error::new(ErrorKind::ProgramFailed, message)
    }
}

/// What `git --version` prints.
pub(crate) fn version(ctx: &Context) -> Result<String> {
    Git::new(ctx, &ctx.cwd).arg("--version").text()
}

fn without_credentials(arg: &str) -> String {
    if !arg.contains("://") {
        return arg.to_owned();
    }
    match arg.parse::<GitUrl>() {
        Ok(url) => url.to_string(),
        Err(_) => "<URL>".to_owned(),
    }
}

/// Why git failed. A few commands say that on stdout.
fn failure_text(output: &Output) -> String {
    let bytes = if output.stderr.is_empty() {
        &output.stdout
    } else {
        &output.stderr
    };
    String::from_utf8_lossy(bytes).trim().to_owned()
}

fn trimmed(output: &[u8]) -> String {
    String::from_utf8_lossy(output)
        .trim_end_matches('\n')
        .to_owned()
}

fn cannot_start(error: io::Error) -> Error {
    Error::from(error).context("cannot start git")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_has_no_credentials() {
        assert_eq!(
            without_credentials("https://me:secret@example.com/a"),
            "https://example.com/a"
        );
        assert_eq!(
            without_credentials("--url=https://me:secret@example.com/a"),
            "<URL>"
        );
        assert_eq!(without_credentials("--quiet"), "--quiet");
    }
}
