//! Runs the user's own npm, or another package manager such as Bun or uv.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::context::Context;
use super::error::{Error, ErrorKind, Result};
use super::{files, limits, os};

/// The starts of the lines on stderr that do not say why a command failed.
const NOISE: [&str; 6] = [
    "npm warn",
    "npm WARN",
    "npm notice",
    "warning",
    "syscall",
    "errno",
];

/// Keeps npm to the folder that it runs in, whatever the user's settings say. `--prefix` would
/// hide npm's global settings, which may name the registry.
pub(crate) const NPM_PROJECT: [&str; 8] = [
    "--location=project",
    "--global=false",
    "--dry-run=false",
    "--package-lock=true",
    "--install-strategy=hoisted",
    "--no-audit",
    "--no-fund",
    "--loglevel=error",
];

/// Gives npm in another folder the `.npmrc` that `npx` would read in a project, until it is dropped.
pub(crate) struct ProjectSettings {
    _link: Option<tempfile::TempPath>,
    /// For the settings that name a path, which npm would take from the folder it runs in.
    pub flags: Vec<String>,
}

impl ProjectSettings {
    pub fn file(project: &Path) -> Option<PathBuf> {
        let is_top =
            |it: &&Path| it.join("package.json").exists() || it.join("node_modules").exists();
        let file = project
            .ancestors()
            .find(is_top)
            .unwrap_or(project)
            .join(".npmrc");
        file.is_file().then_some(file)
    }

    fn anchored(ctx: &Context, project: &Path, file: &Path) -> Result<Vec<String>> {
        let bytes = files::read_bytes(file, limits::CONFIG_BYTES)?.unwrap_or_default();
        let flag = |line: &str| {
            let (key, value) = line.split_once('=')?;
            let (key, value) = (key.trim(), value.split([';', '#']).next()?);
            let value = value.trim().trim_matches(['"', '\'']);
            let variable = format!("npm_config_{}", key.replace('-', "_"));
            let is_relative = ["cache", "cafile", "logs-dir"].contains(&key)
                && !["", "null"].contains(&value)
                && !value.starts_with(['/', '~'])
                && !value.contains('$')
                && !ctx.var_names().any(|it| it.eq_ignore_ascii_case(&variable));
            is_relative.then(|| format!("--{key}={}", project.join(value).display()))
        };
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.lines().filter_map(flag).collect())
    }

    pub fn lend(ctx: &Context, project: &Path, dir: &Path) -> Result<Self> {
        let link = dir.join(".npmrc");
        files::remove(&link)?;
        let Some(file) = Self::file(project) else {
            return Ok(Self {
                _link: None,
                flags: Vec::new(),
            });
        };
        let flags = Self::anchored(ctx, project, &file)?;
        // A link, because the file may hold a token.
        os::fs::symlink(file, &link)?;
        let _link = Some(tempfile::TempPath::try_from_path(link)?);
        Ok(Self { _link, flags })
    }
}

pub(crate) struct PackageManager(PathBuf);

/// The stdout of a command that succeeded, or the lines that say why it failed.
pub(crate) type Outcome = std::result::Result<String, Vec<String>>;

impl PackageManager {
    pub fn find(ctx: &Context, name: &str) -> Result<Self> {
        let missing = || {
            Error::new(
                ErrorKind::ProgramMissing,
                format!("{name} is not installed"),
            )
        };
        ctx.which(name).map(Self).ok_or_else(missing)
    }

    /// Runs it in `dir`, with `settings` added to its environment and `input` on its stdin.
    pub fn run(
        &self,
        dir: &Path,
        arguments: &[&str],
        settings: &[(&str, &str)],
        input: &str,
    ) -> Result<Outcome> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let line = format!("{} {}", self.0.display(), arguments.join(" "));
        tracing::debug!("running `{line}` in {}", dir.display());
        let mut command = Command::new(&self.0);
        command.args(arguments).current_dir(dir);
        command
            .env("npm_config_update_notifier", "false")
            .envs(settings.iter().copied());
        command.stdin(stdin).stderr(Stdio::piped());
        let output = limits::output_of(&mut command, limits::RECORD_BYTES)?;
        if output.status.success() {
            return Ok(Ok(String::from_utf8_lossy(&output.stdout).into_owned()));
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines = stderr.lines().map(|line| {
            let labels = ["npm error", "npm ERR!", "error:"].into_iter();
            labels.fold(line.trim(), |line, label| {
                line.trim_start_matches(label).trim()
            })
        });
        let is_reason =
            |line: &&str| !line.is_empty() && !NOISE.iter().any(|start| line.starts_with(start));
        Ok(Err(lines.filter(is_reason).map(str::to_owned).collect()))
    }
}
