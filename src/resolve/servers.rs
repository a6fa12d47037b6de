//! Asks the user's own npm and uv which version a server's package has today.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::package::{Ecosystem, PackageVersion, Requirement};

/// With their own time limits and retries, an install without a network would wait for minutes.
const IMPATIENCE: [(&str, &str); 5] = [
    ("npm_config_fetch_retries", "0"),
    ("npm_config_fetch_timeout", "15000"),
    ("npm_config_update_notifier", "false"),
    ("UV_HTTP_RETRIES", "0"),
    ("UV_HTTP_TIMEOUT", "15"),
];

/// `npm view` prints one version, or a list if a range has several.
#[derive(Deserialize)]
#[serde(untagged)]
enum Versions {
    One(PackageVersion),
    Several(Vec<PackageVersion>),
}

/// The newest version that a requirement allows. `project` is where npm finds the user's settings.
pub(crate) fn newest(
    ctx: &Context,
    project: &Path,
    wanted: &Requirement,
) -> Result<PackageVersion> {
    if ctx.offline {
        return Err(Error::new(
            ErrorKind::Offline,
            "--offline forbids asking its registry",
        ));
    }
    let Requirement {
        name, constraint, ..
    } = wanted;
    let found = match wanted.ecosystem {
        Ecosystem::Npm => {
            let package = format!("{name}{constraint}");
            let printed = run(
                ctx,
                "npm",
                &["view", "--json", &package, "version"],
                project,
                "",
            )?;
            match serde_json::from_str(&printed) {
                Ok(Versions::One(version)) => Some(version),
                Ok(Versions::Several(all)) => all.into_iter().max_by_key(PackageVersion::rank),
                Err(_) => None,
            }
        }
        Ecosystem::Pypi => {
            // Building a source package would run its code. uvx ignores a project's settings.
            let arguments = [
                "pip",
                "compile",
                "-",
                "--no-deps",
                "--no-build",
                "--no-header",
                "--no-annotate",
                "--quiet",
                "--refresh",
            ];
            let line = format!("{name}{}", constraint.trim_start_matches("@latest"));
            let printed = run(ctx, "uv", &arguments, Path::new("/"), &line)?;
            let pinned = printed.lines().find_map(|line| line.split_once("=="));
            pinned.and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok())
        }
    };
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, "its registry has no such version"))
}

fn run(ctx: &Context, name: &str, arguments: &[&str], dir: &Path, input: &str) -> Result<String> {
    let Some(program) = ctx.which(name) else {
        return Err(Error::new(
            ErrorKind::ProgramMissing,
            format!("{name} is not installed"),
        ));
    };
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    tracing::debug!("running `{name} {}` {input}", arguments.join(" "));
    let mut command = Command::new(program);
    command.args(arguments).current_dir(dir).envs(IMPATIENCE);
    let output = command.stdin(Stdio::from(stdin)).output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let first_line = complaint.trim().lines().next().unwrap_or_default();
    Err(Error::new(
        ErrorKind::Network,
        format!("{name} says `{first_line}`"),
    ))
}
