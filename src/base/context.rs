//! Everything that comes from the surrounding process, read once.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::home::Home;

/// Where the library speaks. It never prints by itself.
pub(crate) trait Reporter: Send + Sync {
    fn warn(&self, _message: &str) {}
    fn note(&self, _message: &str) {}
    /// Shows that slow work is going on, until the returned value is dropped.
    fn activity(&self, _label: &str) -> Box<dyn Send> {
        Box::new(())
    }
}

struct Silent;

impl Reporter for Silent {}

/// The working directory, environment and `ASP_HOME` that an operation runs with.
#[derive(Clone)]
pub struct Context {
    pub(crate) cwd: PathBuf,
    pub(crate) home: Home,
    /// `--project`: use this folder rather than searching upwards from `cwd`.
    pub(crate) project: Option<PathBuf>,
    /// `--registry`.
    pub(crate) registry: Option<PathBuf>,
    pub(crate) offline: bool,
    /// Whether a person can answer a question, such as git's for a password.
    pub(crate) attended: bool,
    pub(crate) reporter: Arc<dyn Reporter>,
    /// The `asp` binary that hooks and workers start.
    executable: Option<PathBuf>,
    vars: Arc<HashMap<OsString, OsString>>,
}

impl Context {
    /// Reads the process's working directory and environment.
    ///
    /// Hooks need the `asp` binary. It is sought on `PATH` unless [`Self::with_executable`] names it.
    pub fn from_env() -> Result<Self> {
        Self::with_home(None)
    }

    /// Works in `directory`, and finds the project from there.
    #[must_use]
    pub fn in_directory(mut self, directory: impl AsRef<Path>) -> Self {
        self.cwd = self.absolute(directory.as_ref());
        self
    }

    /// Names the `asp` binary.
    #[must_use]
    pub fn with_executable(mut self, asp: impl AsRef<Path>) -> Self {
        self.executable = Some(self.absolute(asp.as_ref()));
        self
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "the one place that reads the environment"
    )]
    pub(crate) fn with_home(asp_home: Option<&Path>) -> Result<Self> {
        let vars: HashMap<_, _> = std::env::vars_os().collect();
        let cwd = std::env::current_dir().map_err(|error| {
            Error::new(format!("cannot read the working directory: {error}"))
                .advise("change to a folder that exists")
        })?;
        let path = |name: &str| {
            vars.get(OsStr::new(name))
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let root = (asp_home.map(Path::to_owned))
            .or_else(|| path("ASP_HOME"))
            .or_else(|| Some(path("HOME")?.join(".asp")))
            .ok_or_else(|| {
                Error::new("neither ASP_HOME nor HOME is set")
                    .advise("set one, or pass --asp-home DIR")
            })?;
        Ok(Self {
            home: Home::new(crate::base::files::normalized(&cwd.join(root)))?,
            cwd,
            project: None,
            registry: None,
            offline: false,
            attended: false,
            reporter: Arc::new(Silent),
            executable: None,
            vars: Arc::new(vars),
        })
    }

    /// A variable that is set, is text and is not empty.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.vars
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// Changes what asp itself sees. Children inherit the process's own environment.
    pub(crate) fn with_var(mut self, name: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.vars).insert(name.into(), value.into());
        self
    }

    pub(crate) fn var_names(&self) -> impl Iterator<Item = &str> {
        self.vars.keys().filter_map(|name| name.to_str())
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        crate::base::files::normalized(&self.cwd.join(path))
    }

    pub(crate) fn user_home(&self) -> Result<&Path> {
        self.var("HOME")
            .map(Path::new)
            .ok_or_else(|| Error::new("HOME is not set").advise("set it to your home folder"))
    }

    /// The folder that `variable` names, or else `default` under the user's home.
    pub(crate) fn user_dir(&self, variable: &str, default: &str) -> Result<PathBuf> {
        match self.var(variable) {
            Some(dir) => Ok(self.absolute(Path::new(dir))),
            None => Ok(self.user_home()?.join(default)),
        }
    }

    pub(crate) fn which(&self, program: &str) -> Option<PathBuf> {
        std::env::split_paths(self.vars.get(OsStr::new("PATH"))?)
            .filter(|dir| dir.is_absolute())
            .map(|dir| dir.join(program))
            .find(|path| crate::base::files::is_executable(path))
    }

    pub(crate) fn executable(&self) -> Result<PathBuf> {
        (self.executable.clone().or_else(|| self.which("asp"))).ok_or_else(|| {
            Error::new("the `asp` binary is not on PATH")
                .advise("install it, or name it with Context::with_executable")
        })
    }

    pub(crate) fn warn(&self, message: impl AsRef<str>) {
        self.reporter.warn(message.as_ref());
    }

    pub(crate) fn note(&self, message: impl AsRef<str>) {
        self.reporter.note(message.as_ref());
    }
}
