//! What a user asks of a launch, and the command that results.

use std::path::{Path, PathBuf};
use std::process::Command;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::program::Program;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::shell;
use crate::harness::bundle::Bundle;
use crate::model::options::Scope;
use crate::model::targets::Target;
use crate::space::placeholders;
use crate::space::placeholders::Piece;

/// Tells the programs that an agent starts how much [`Access`] the agent has.
pub(crate) const ACCESS_VARIABLE: &str = "ASP_ACCESS";

/// What an agent may do without asking, from least to most.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// Read files, and nothing else.
    ReadOnly,
    /// What the target's rules allow. A headless run is refused the rest.
    #[default]
    Ask,
    /// Also edit files in the working directory.
    Edit,
    /// Also run shell commands.
    Shell,
    /// Everything but what a deny rule forbids.
    Yolo,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Interactive,
    /// Print the answer to a prompt and exit.
    Answer,
    /// Take a task on stdin and print events.
    Stream,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Resume {
    /// The harness's picker on a terminal, otherwise the latest session.
    Any,
    Session(String),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub mode: Mode,
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub access: Access,
    pub permission_mode: Option<String>,
    pub inherit: Vec<Scope>,
    /// A settings file or JSON text, in place of the spaces' settings.
    pub settings: Option<String>,
    pub resume: Option<Resume>,
    pub debug: bool,
    /// In place of the arguments in the manifest.
    pub extra_args: Option<Vec<String>>,
    /// In addition to those.
    pub trailing_args: Vec<String>,
    pub max_turns: Option<u64>,
    /// The id for a new session, where the harness lets its caller choose.
    pub new_session: String,

    /// A folder outside the working directory that a read-only agent may read.
    pub readable: Option<PathBuf>,
}

pub(crate) struct Launch<'a> {
    pub ctx: &'a Context,
    pub program: &'a Program,
    pub bundle: &'a Bundle,
    pub target: &'a Target,
    /// Whose history the session joins.
    pub project: &'a Path,
    pub cwd: &'a Path,
    pub options: &'a Options,
}

impl Launch<'_> {
    pub fn inherits(&self, scope: Scope) -> bool {
        self.options.inherit.contains(&scope)
            || self
                .target
                .inherit
                .iter()
                .flatten()
                .any(|stored| *stored == scope)
    }

    /// The command line's model, else `own` from the harness's table, else the target's.
    pub fn model<'s>(&'s self, own: Option<&'s String>) -> Option<&'s String> {
        self.options.model.as_ref().or(own).or(self
            .target
            .provisioning
            .as_ref()
            .and_then(|p| p.model.as_ref()))
    }

    pub fn effort<'s>(&'s self, own: Option<&'s String>) -> Option<&'s String> {
        self.options.effort.as_ref().or(own).or(self
            .target
            .provisioning
            .as_ref()
            .and_then(|p| p.reasoning.as_ref()))
    }

    pub fn is_headless(&self) -> bool {
        self.options.mode != Mode::Interactive
    }

    pub fn session(&self) -> Option<&str> {
        match &self.options.resume {
            Some(Resume::Session(id)) => Some(id),
            _ => None,
        }
    }

    /// The user's own arguments for the harness. `stored` are those of the manifest.
    pub fn user_args(&self, stored: Option<&Vec<String>>) -> Vec<String> {
        self.options
            .extra_args
            .as_ref()
            .or(stored)
            .into_iter()
            .flatten()
            .chain(&self.options.trailing_args)
            .cloned()
            .collect()
    }

    /// The folders from the top of the checkout down to the working directory.
    pub fn project_folders(&self) -> Vec<&Path> {
        let top = crate::base::files::checkout_root(self.cwd).unwrap_or(self.cwd);
        let mut folders: Vec<&Path> = self
            .cwd
            .ancestors()
            .take_while(|dir| dir.starts_with(top))
            .collect();
        folders.reverse();
        folders
    }

    /// Names the skills in inherited folders that clash with the target's, where the harness keeps only one.
    pub fn warn_of_namesakes(&self, folders: &[PathBuf], winner: &str) -> Result<()> {
        for folder in folders {
            for entry in crate::base::files::children(folder)? {
                if self
                    .bundle
                    .index
                    .skills
                    .iter()
                    .any(|name| entry.file_name() == **name)
                {
                    self.ctx.warn(format!(
                        "the target has a skill named like {}; only {winner} is delivered",
                        entry.path().display()
                    ));
                }
            }
        }
        Ok(())
    }

    /// Says so if the user gave flags that this harness does not act on.
    pub fn warn_of_idle_flags(&self) {
        let options = self.options;
        let harness = self.bundle.index.harness;
        let has_flags =
            options.permission_mode.is_some() || options.settings.is_some() || options.debug;
        if has_flags && !harness.adapter().takes_settings_flags() {
            self.ctx.warn(format!(
                "--permission-mode, --settings and --debug are Claude Code's, and have no effect on {harness}"
            ));
        }
    }

    /// A plan with no arguments yet. `home` is the variable that the harness is steered by.
    pub fn start(&self, home: Option<(&str, &Path)>) -> Result<Plan> {
        let mut plan = Plan {
            words: self.program.words.clone(),
            env: IndexMap::new(),
            unset: Vec::new(),
            cwd: self.cwd.to_owned(),
        };
        let asp = self.ctx.executable()?;
        let own = [
            ("ASP_PLUGIN_ROOT", &*self.bundle.dir),
            ("ASP_HOME", self.ctx.home.root()),
            ("ASP_BIN", &asp),
        ];
        for (name, path) in home.into_iter().chain(own) {
            plan.set(name, path.display());
        }
        plan.set("ASP_HARNESS", self.bundle.index.harness);
        for (name, value) in &self.bundle.index.env {
            plan.env
                .entry(name.clone())
                .or_insert_with(|| Setting::Text(value.clone()));
        }
        if !self.bundle.index.programs.is_empty() {
            let folders: String = self
                .bundle
                .index
                .programs
                .iter()
                .map(|dir| format!(":{}", self.bundle.dir.join(dir).display()))
                .collect();
            plan.env
                .entry("PATH".to_owned())
                .or_insert(Setting::Template(format!("${{PATH}}{folders}")));
        }
        Ok(plan)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Setting {
    Text(String),
    /// Holds `${VAR}`, whose value must not be printed.
    Template(String),
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub words: Vec<String>,
    pub env: IndexMap<String, Setting>,
    pub unset: Vec<String>,
    pub cwd: PathBuf,
}

impl Plan {
    pub fn args<S: Into<String>>(&mut self, args: impl IntoIterator<Item = S>) {
        self.words.extend(args.into_iter().map(Into::into));
    }

    /// A value that starts with a dash is joined to its flag, so that it cannot pass for another.
    pub fn option(&mut self, flag: &str, value: Option<impl std::fmt::Display>) {
        match value.map(|value| value.to_string()) {
            Some(value) if value.starts_with('-') => self.words.push(format!("{flag}={value}")),
            Some(value) => self.words.extend([flag.to_owned(), value]),
            None => {}
        }
    }

    pub fn path(&mut self, flag: &str, path: &Path) {
        self.option(flag, Some(path.display()));
    }

    pub fn set(&mut self, name: &str, value: impl std::fmt::Display) {
        self.env
            .insert(name.to_owned(), Setting::Text(value.to_string()));
    }

    pub fn unset_where(&mut self, ctx: &Context, unwanted: impl Fn(&str) -> bool) {
        self.unset.extend(
            ctx.var_names()
                .filter(|name| unwanted(name))
                .map(str::to_owned),
        );
    }

    pub fn command(&self, ctx: &Context) -> Command {
        let mut command = Command::new(self.words.first().map_or("", String::as_str));
        command
            .args(self.words.iter().skip(1))
            .current_dir(&self.cwd);
        if self.cwd != ctx.cwd {
            command.env("PWD", &self.cwd);
        }
        for name in &self.unset {
            command.env_remove(name);
        }
        for (name, setting) in &self.env {
            match setting {
                Setting::Text(text) => command.env(name, text),
                Setting::Template(text) => command.env(
                    name,
                    placeholders::expand_with_defaults(text, |name| ctx.var(name)),
                ),
            };
        }
        command
    }

    /// One line for a POSIX shell that stands in `from`.
    pub fn shell_line(&self, from: &Path) -> String {
        let piece = |piece| match piece {
            Piece::Text(text) => shell::quote(text).into_owned(),
            Piece::Variable {
                name,
                default: None,
                ..
            } => format!("\"${{{name}}}\""),
            Piece::Variable {
                name,
                default: Some(default),
                ..
            } => format!("${{{name}:-{}}}", shell::quote(default)),
        };
        let mut words = Vec::new();
        if self.cwd != from {
            words.push(format!(
                "cd {} &&",
                shell::quote(&self.cwd.to_string_lossy())
            ));
        }
        words.extend(self.env.iter().map(|(name, setting)| match setting {
            Setting::Text(text) => format!("{name}={}", shell::quote(text)),
            Setting::Template(text) => {
                format!(
                    "{name}={}",
                    placeholders::pieces(text)
                        .into_iter()
                        .map(piece)
                        .collect::<String>()
                )
            }
        }));
        words.extend(self.unset.first().map(|_| "env".to_owned()));
        words.extend(
            self.unset
                .iter()
                .map(|name| format!("-u {}", shell::quote(name))),
        );
        words.extend(
            self.words
                .iter()
                .map(|word| shell::quote(word).into_owned()),
        );
        words.join(" ")
    }
}
