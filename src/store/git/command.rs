//! Running system git.

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::model::url::GitUrl;

/// A git hook exports these, and they would turn every command to the hook's repository.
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

#[derive(Clone)]
pub(crate) struct Git<'a> {
    ctx: &'a Context,
    dir: PathBuf,
    config: Vec<String>,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    input: Option<Vec<u8>>,
    own_group: bool,
}

/// What git printed: its output if it succeeded, otherwise its complaint.
pub(crate) type Outcome = std::result::Result<Vec<u8>, String>;

impl<'a> Git<'a> {
    pub fn new(ctx: &'a Context, dir: &Path) -> Self {
        Self {
            ctx,
            dir: dir.to_owned(),
            config: Vec::new(),
            args: Vec::new(),
            env: Vec::new(),
            input: None,
            own_group: false,
        }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn config(mut self, setting: &str) -> Self {
        self.config.push(setting.to_owned());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Lets git finish even if asp's whole process group is signalled.
    pub fn uninterrupted(mut self) -> Self {
        self.own_group = true;
        self
    }

    /// Signs commits as asp itself, for those that belong to no person.
    pub fn anonymous(self) -> Self {
        ["AUTHOR", "COMMITTER"].into_iter().fold(self, |git, role| {
            git.env(&format!("GIT_{role}_NAME"), "asp")
                .env(&format!("GIT_{role}_EMAIL"), "asp@localhost")
        })
    }

    /// Makes a new repository one that `gix` can read, whatever the user's defaults are.
    pub fn plain_format(self) -> Self {
        self.env("GIT_DEFAULT_HASH", "sha1")
            .env("GIT_DEFAULT_REF_FORMAT", "files")
    }

    fn command(&self) -> Result<Command> {
        let mut command = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        if self.own_group {
            os::process::use_own_group(&mut command);
        }
        // Complaints are matched by their English wording.
        command
            .env("LC_ALL", "C")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .envs(self.env.iter().cloned());
        command
            .arg("-C")
            .arg(&self.dir)
            .args(self.config.iter().flat_map(|setting| ["-c", setting]))
            .args(&self.args);
        match &self.input {
            Some(bytes) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(bytes)?;
                file.rewind()?;
                command.stdin(file)
            }
            None => command.stdin(Stdio::null()),
        };
        Ok(command)
    }

    /// Starts git with its output on a pipe, for output too large to hold.
    pub fn stream(&self) -> Result<Child> {
        self.command()?
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_start)
    }

    pub fn try_run(&self) -> Result<Outcome> {
        let output = self.command()?.output().map_err(cannot_start)?;
        if output.status.success() {
            return Ok(Ok(output.stdout));
        }
        let complaint = if output.stderr.is_empty() {
            output.stdout
        } else {
            output.stderr
        };
        Ok(Err(String::from_utf8_lossy(&complaint).trim().to_owned()))
    }

    pub fn run(&self) -> Result<Vec<u8>> {
        self.try_run()?.map_err(|complaint| {
            let verb = self
                .args
                .first()
                .map(|verb| verb.display().to_string())
                .unwrap_or_default();
            Error::unsorted(format!(
                "`git {verb}` failed in {}: {complaint}",
                self.dir.display()
            ))
        })
    }

    pub fn text(&self) -> Result<String> {
        Ok(trimmed(&self.run()?))
    }

    /// The output of a question that git answers with "no" by failing.
    pub fn stdout_if_ok(&self) -> Result<Option<String>> {
        Ok(self.try_run()?.ok().map(|output| trimmed(&output)))
    }

    /// Runs a command that talks to a remote. It asks for a password only where somebody can answer.
    pub fn run_networked(mut self, label: &str, url: Option<&GitUrl>) -> Result<Outcome> {
        let ctx = self.ctx;
        if let Some(url) = url.filter(|url| url.typed() != url.as_str()) {
            // By environment, so that the token reaches neither our argv nor a config file.
            let next: usize = ctx
                .var("GIT_CONFIG_COUNT")
                .and_then(|count| count.parse().ok())
                .unwrap_or(0);
            self = (self.env("GIT_CONFIG_COUNT", (next + 1).to_string()))
                .env(
                    &format!("GIT_CONFIG_KEY_{next}"),
                    format!("url.{}.insteadOf", url.typed()),
                )
                .env(&format!("GIT_CONFIG_VALUE_{next}"), url.as_str());
        }
        if ctx.var("GIT_HTTP_LOW_SPEED_TIME").is_none() {
            self = self
                .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
                .env("GIT_HTTP_LOW_SPEED_TIME", "60");
        }
        let mut unasked = self
            .clone()
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never");
        if !url.is_some_and(GitUrl::is_local) && !self.has_own_ssh()? {
            unasked = unasked.env("GIT_SSH_COMMAND", "ssh -o BatchMode=yes");
        }
        // The first try never asks, because the progress display would draw over the question.
        let activity = ctx.reporter.activity(label);
        let mut outcome = unasked.try_run()?;
        drop(activity);
        if ctx.attended
            && outcome
                .as_ref()
                .is_err_and(|complaint| needs_login(complaint))
        {
            outcome = self.try_run()?;
        }
        Ok(outcome.map_err(|complaint| {
            url.map_or_else(|| complaint.clone(), |url| url.redact(&complaint))
        }))
    }

    fn has_own_ssh(&self) -> Result<bool> {
        Ok(self
            .ctx
            .var("GIT_SSH_COMMAND")
            .or(self.ctx.var("GIT_SSH"))
            .is_some()
            || Git::new(self.ctx, &self.dir)
                .args(["config", "core.sshCommand"])
                .stdout_if_ok()?
                .is_some())
    }

    /// The error for a failed [`Self::remote`].
    pub fn unreachable(what: impl std::fmt::Display, complaint: &str) -> Error {
        if complaint.contains("No space left on device") {
            return Error::from(std::io::Error::new(ErrorKind::StorageFull, complaint))
                .context(format!("cannot fetch {what}"));
        }
        Error::unsorted(format!("cannot reach {what}: {complaint}")).hint(if needs_login(complaint) {
            "git needs a login for it: set up a credential helper or an SSH key, and check with `git ls-remote URL`"
        } else {
            "check the URL and your connection with `git ls-remote URL`"
        })
    }
}

fn needs_login(complaint: &str) -> bool {
    [
        "could not read Username",
        "could not read Password",
        "Authentication failed",
        "Permission denied (",
        "Host key verification",
    ]
    .iter()
    .any(|sign| complaint.contains(sign))
}

fn trimmed(output: &[u8]) -> String {
    String::from_utf8_lossy(output)
        .trim_end_matches('\n')
        .to_owned()
}

fn cannot_start(error: std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => {
            Error::unsorted("git is not installed").hint("install git and put it on PATH")
        }
        _ => Error::from(error).context("cannot start git"),
    }
}
