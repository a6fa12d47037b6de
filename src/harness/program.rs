//! Finding, probing and installing a harness's program.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use semver::Version;

use super::profile::Profile;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::harness::HarnessId;

#[derive(Debug, Clone)]
pub(crate) struct Program {
    /// What the user installed.
    pub path: PathBuf,
    /// The words that start it, which may begin with a runtime.
    pub words: Vec<String>,
}

impl Program {
    pub fn direct(path: PathBuf) -> Self {
        Self {
            words: vec![path.display().to_string()],
            path,
        }
    }

    pub fn version(&self) -> Result<Version> {
        version_of(&self.words)
    }
}

/// The first version number that `--version` prints.
pub(super) fn version_of(words: &[String]) -> Result<Version> {
    let failure = |why: String| {
        Error::unsorted(format!("`{} --version` {why}", words.join(" "))).hint("install it again")
    };
    let (program, args) = words
        .split_first()
        .ok_or_else(|| failure("is empty".to_owned()))?;
    let output = Command::new(program)
        .args(args)
        .arg("--version")
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|error| failure(format!("did not start: {error}")))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let version = text.split_whitespace().find_map(|word| {
        word.trim_start_matches('v')
            .trim_end_matches('.')
            .parse()
            .ok()
    });
    version.filter(|_| output.status.success()).ok_or_else(|| {
        failure(format!(
            "printed `{}`",
            text.lines().next().unwrap_or_default()
        ))
    })
}

/// Where a managed install keeps its programs.
pub(super) fn managed(ctx: &Context, profile: &Profile, program: &str) -> Option<PathBuf> {
    let path = ctx
        .home
        .area(Area::Harnesses)
        .join(profile.program)
        .join("node_modules/.bin")
        .join(program);
    files::is_executable(&path).then_some(path)
}

/// The harness's variable, then a managed install, then `PATH`.
pub(crate) fn locate(ctx: &Context, profile: &Profile) -> Result<Option<PathBuf>> {
    let Some((variable, named)) = profile
        .path_variables
        .iter()
        .find_map(|name| Some((name, ctx.var(name)?)))
    else {
        return Ok(managed(ctx, profile, profile.program).or_else(|| ctx.which(profile.program)));
    };
    let path = if named.contains('/') {
        Some(ctx.absolute(Path::new(named)))
    } else {
        ctx.which(named)
    };
    path.filter(|path| files::is_executable(path))
        .map(Some)
        .ok_or_else(|| {
            Error::unsorted(format!(
                "{variable} names `{named}`, which is not a program"
            ))
            .hint(format!(
                "correct it, or unset it and run `asp harnesses install {}`",
                profile.program
            ))
        })
}

pub(crate) fn missing(id: HarnessId) -> Error {
    let profile = id.adapter().profile();
    Error::unsorted(format!("{} is not installed", profile.name)).hint(format!(
        "run `asp harnesses install {id}` or pass --install-harness; {} names a binary of your own",
        profile.path_variables.first().unwrap_or(&"PATH")
    ))
}

pub(crate) fn require(ctx: &Context, id: HarnessId) -> Result<Program> {
    id.adapter().program(ctx)?.ok_or_else(|| missing(id))
}

/// Installs the maker's npm package under `ASP_HOME`. Runs of the version before keep their files.
pub(crate) fn install(ctx: &Context, id: HarnessId, version: Option<&str>) -> Result<PathBuf> {
    let profile = id.adapter().profile();
    let version = version
        .or(profile.tested.first().copied())
        .unwrap_or("latest");
    if !version.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !version
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
    {
        return Err(Error::unsorted(format!("`{version}` is not a version"))
            .hint(format!("write, for example, `{id}@latest`")));
    }
    if ctx.offline {
        return Err(Error::unsorted(format!(
            "{} must be downloaded, and --offline forbids that",
            profile.name
        ))
        .hint("leave --offline out"));
    }
    let npm = ctx.which("npm").ok_or_else(|| {
        Error::unsorted("npm is not installed").hint("install Node.js, which includes it")
    })?;
    let _lock = ctx.lock_named("harnesses", Sharing::Exclusive, "installing a harness")?;
    let area = ctx.home.area(Area::Harnesses);
    let dir = area.join(format!(
        "{}-{version}-{}",
        profile.program,
        &crate::base::digest::random()[..8]
    ));
    let package = format!("{}@{version}", profile.package);
    let _activity = ctx.reporter.activity(&format!("Installing {package}"));
    files::publish(&dir, |staging| {
        fs_err::write(staging.join("package.json"), "{\"private\": true}\n")?;
        let mut install = Command::new(&npm);
        install.current_dir(staging).args([
            "install",
            "--no-audit",
            "--no-fund",
            "--loglevel=error",
            "--prefix",
            ".",
        ]);
        let output = install
            .arg(&package)
            .args(id.adapter().companions(ctx)?)
            .stdin(Stdio::null())
            .output()?;
        if output.status.success()
            && files::is_executable(&staging.join("node_modules/.bin").join(profile.program))
        {
            return Ok(());
        }
        Err(Error::unsorted(format!(
            "npm could not install {package}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))
        .hint(format!(
            "check the version and your connection with `npm view {} versions`",
            profile.package
        )))
    })?;
    files::relink(&area.join(profile.program), &dir)?;
    Ok(area
        .join(profile.program)
        .join("node_modules/.bin")
        .join(profile.program))
}
