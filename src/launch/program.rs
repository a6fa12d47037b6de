//! Finds a harness's program, and asks it for its version.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use semver::Version;

use tracing::debug;

use super::profile::Profile;
use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::os::fs::Stamp;
use crate::base::os::process_tree;
use crate::base::{digest, files, limits, os, syntax};

/// How long `--version` may take. All harnesses may be starting at once, on few cores.
const VERSION_LIMIT: Duration = Duration::from_secs(20);
/// How often to look whether `--version` has ended.
const VERSION_POLL: Duration = Duration::from_millis(2);

const SMALLEST_PROGRAM_BYTES: u64 = 20_000_000;

/// Where npm puts the programs of the packages that it installs.
pub(crate) const NPM_BIN: &str = "node_modules/.bin";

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

    /// The program's version. The last answer is used while its file is the same and `suffices` agrees.
    ///
    /// A launcher script stays the same when its program is upgraded, so a mismatch is asked again.
    pub fn known_version(
        &self,
        ctx: &Context,
        suffices: impl Fn(&Version) -> bool,
    ) -> Result<Version> {
        let record = self.record_file(ctx, "")?;
        if let Some(known) = syntax::read_cache(&record)?.filter(suffices) {
            return Ok(known);
        }
        let version = self.version()?;
        if let Err(error) = files::replace(&record, serde_json::to_vec(&version)?) {
            tracing::debug!("the next run will ask for the version again: {error}");
        }
        Ok(version)
    }

    /// Its version as far as that is known without starting it: from its npm package, or from its
    /// last answer. `name` is what the package calls the program.
    pub fn evident_version(&self, ctx: &Context, name: &str) -> Option<Version> {
        let real = fs_err::canonicalize(&self.path).ok()?;
        let is_package = |dir: &&Path| {
            let mut above = dir.ancestors().skip(1).take(2);
            above.any(|it| it.ends_with("node_modules")) && dir.join("package.json").is_file()
        };
        let of_package = || {
            let file = real.ancestors().find(is_package)?.join("package.json");
            let package: serde_json::Value = syntax::read_cache(&file).ok()??;
            package["bin"].get(name)?;
            package["version"].as_str()?.parse().ok()
        };
        of_package().or_else(|| syntax::read_cache(&self.record_file(ctx, "").ok()?).ok()?)
    }

    /// A small file may only start the real program, and stay the same when that is upgraded.
    pub fn may_be_launcher(&self) -> Result<bool> {
        Ok(fs_err::metadata(&self.path)?.len() < SMALLEST_PROGRAM_BYTES)
    }

    /// Where this very file's answer is kept. The `question` of its version is empty.
    pub(super) fn record_file(&self, ctx: &Context, question: &str) -> Result<PathBuf> {
        let stamp = Stamp::from_metadata(&fs_err::metadata(&self.path)?);
        let mut digest = Digest::default();
        digest
            .add_path(&self.path)
            .add(serde_json::to_vec(&stamp)?)
            .add(question);
        Ok(ctx.home.area(Area::Versions).join(digest.name()))
    }
}

/// The first version number that `--version` prints.
pub(crate) fn version_of(words: &[String]) -> Result<Version> {
    version_within(words, VERSION_LIMIT)
        .map_err(|error| error.hint("run that command to see why, or install it again"))
}

pub(crate) fn version_within(words: &[String], limit: Duration) -> Result<Version> {
    let failure = |why: &str| {
        let message = format!("`{} --version` {why}", words.join(" "));
        Error::new(ErrorKind::ProgramFailed, message)
    };
    let Some((program, args)) = words.split_first() else {
        return Err(failure("names no program"));
    };
    // The end of a pipe would not come while any process that the program started holds it.
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    let run = digest::random();
    let mut child = Command::new(program)
        .args(args)
        .arg("--version")
        .env(process_tree::MARKER, &run)
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()
        .map_err(|error| failure(&format!("did not start: {error}")).with_source(error))?;
    let Some(status) = wait_and_end(&mut child, &run, limit)? else {
        return Err(failure(&format!(
            "did not end within {} seconds",
            limit.as_secs()
        )));
    };
    debug!("ran `{} --version`: {status}", words.join(" "));

    let mut bytes = Vec::new();
    for mut file in [stdout, stderr] {
        file.rewind()?;
        file.take(limits::CONFIG_BYTES).read_to_end(&mut bytes)?;
    }
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
    if status.success() {
        for word in text.split_whitespace() {
            if let Ok(version) = word.trim_start_matches('v').trim_end_matches('.').parse() {
                return Ok(version);
            }
        }
    }
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    Err(failure(&format!("printed `{first_line}`")))
}

/// Waits for a child, and then ends every process of its run. `None` if it took too long.
fn wait_and_end(child: &mut Child, run: &str, limit: Duration) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    while !os::process::has_exited(child)? && started.elapsed() < limit {
        std::thread::sleep(VERSION_POLL);
    }
    let has_exited = os::process::has_exited(child)?;
    process_tree::end_run(run, Some(child.id()))?;
    let status = child.wait()?;
    Ok(has_exited.then_some(status))
}

/// The link to the folder of a managed install.
pub(crate) fn managed_dir(ctx: &Context, profile: &Profile) -> PathBuf {
    ctx.home.area(Area::Harnesses).join(profile.program)
}

/// A program of a managed install, if that has it.
pub(crate) fn managed(ctx: &Context, profile: &Profile, program: &str) -> Option<PathBuf> {
    let path = managed_dir(ctx, profile).join(NPM_BIN).join(program);
    files::is_executable(&path).then_some(path)
}

/// The harness's variable, then a managed install, then `PATH`.
pub(crate) fn locate(ctx: &Context, profile: &Profile) -> Result<Option<PathBuf>> {
    for variable in profile.path_variables {
        let Some(named) = ctx.var(variable) else {
            continue;
        };
        let path = if named.contains('/') {
            Some(ctx.absolute(Path::new(named)))
        } else {
            ctx.which(named)
        };
        if path.as_deref().is_some_and(files::is_executable) {
            return Ok(path);
        }
        let message = format!("{variable} names `{named}`, which is not a program");
        return Err(Error::new(ErrorKind::HarnessMissing, message).hint(format!(
            "correct it, or unset it and run `asp harnesses install {}`",
            profile.program
        )));
    }
    Ok(managed(ctx, profile, profile.program).or_else(|| ctx.which(profile.program)))
}
