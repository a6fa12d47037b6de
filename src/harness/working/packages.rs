//! Installs the Node packages that plugins need.
//!
//! Each set is downloaded once, into `packages-v1`, and copied from there into working copies.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::copy;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::harness::bundle::Bundle;
use crate::space::packages::{Installer, MODULES, Packages};
use crate::store::tree;

/// npm's own retries would keep a user without a network waiting for over a minute. A package from
/// git is built by its own scripts, whatever `--ignore-scripts` says.
const NPM_SETTINGS: [(&str, &str); 5] = [
    ("npm_config_fetch_retries", "1"),
    ("npm_config_fetch_retry_mintimeout", "500"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_allow_git", "none"),
    ("npm_config_git", "false"),
];

/// Every run would be this slow, so after such a failure the runs stop trying for a while.
const SLOW_FAILURE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_SLOW_FAILURE: Duration = Duration::from_secs(24 * 60 * 60);

/// How many lines of the installer's complaint a warning repeats.
const SHOWN_LINES: usize = 4;

/// The packages of one plugin of a bundle.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Needed {
    /// The plugin's name.
    pub plugin: String,
    /// Its folder under `plugins/`.
    pub folder: String,
    pub packages: Packages,
}

impl Needed {
    fn warn(&self, ctx: &Context, error: &Error) {
        ctx.warn(format!(
            "the Node packages of {} are not installed, so its hooks, servers and scripts may \
             fail: {}",
            self.plugin,
            error.with_hints()
        ));
    }
}

/// Downloads what a stored bundle's plugins need, so that its first run works offline. As with a
/// harness's own installer, a failure costs only a warning.
pub(crate) fn download(ctx: &Context, stored: &Bundle) {
    for needed in &stored.index.packages {
        if let Err(error) = downloaded(ctx, stored, needed) {
            needed.warn(ctx, &error);
        }
    }
}

/// Gives each plugin of a working copy its packages, unless it has them.
pub(crate) fn install(ctx: &Context, working: &Bundle) {
    for needed in &working.index.packages {
        let modules = working.plugin(&needed.folder).join(MODULES);
        if modules.exists() {
            continue;
        }
        let store = ctx.home.area(Area::Packages).join(&needed.packages.hash);
        let failure = store.with_extension("failed");
        let age = failure
            .metadata()
            .and_then(|found| found.modified())
            .map(|time| time.elapsed());
        if !store.exists() && matches!(age, Ok(Ok(age)) if age < PAUSE_AFTER_SLOW_FAILURE) {
            let error = Error::new(ErrorKind::ProgramFailed, "the last attempt failed");
            needed.warn(ctx, &error.hint("`asp install` tries again"));
            continue;
        }
        let started = Instant::now();
        if let Err(error) = copy_into(ctx, working, needed, &modules) {
            needed.warn(ctx, &error);
            if started.elapsed() > SLOW_FAILURE
                && let Err(error) = files::replace(&failure, "")
            {
                ctx.warn(error);
            }
        }
    }
}

fn copy_into(ctx: &Context, working: &Bundle, needed: &Needed, modules: &Path) -> Result<()> {
    let _store_lock = ctx.lock_store(Sharing::Shared)?;
    let mut nodes = Vec::new();
    let source = downloaded(ctx, working, needed)?.join(MODULES);
    tree::list_folder(&source, Path::new(""), &mut nodes)?;
    files::publish(modules, |staging| copy::write_all(staging, &nodes))
}

/// The folder whose `node_modules` has the packages. The caller holds the store's lock.
fn downloaded(ctx: &Context, bundle: &Bundle, needed: &Needed) -> Result<PathBuf> {
    let Packages { installer, .. } = needed.packages;
    let dir = ctx.home.area(Area::Packages).join(&needed.packages.hash);
    if dir.is_dir() {
        return Ok(dir);
    }
    if ctx.offline {
        let message = "they must be downloaded, and --offline forbids that";
        return Err(Error::new(ErrorKind::Offline, message).hint("run `asp install` online once"));
    }
    let name = installer.program();
    let program = ctx.which(name).ok_or_else(|| {
        Error::new(
            ErrorKind::ProgramMissing,
            format!("{name} is not installed"),
        )
        .hint("install it, and run `asp install`")
    })?;
    let _lock = ctx.lock_named("packages", Sharing::Exclusive, "installing Node packages")?;
    if dir.is_dir() {
        return Ok(dir);
    }
    let doing = format!("Installing the Node packages of {}", needed.plugin);
    ctx.note(&doing);
    let _activity = ctx.reporter.activity(&doing);
    files::publish(&dir, |staging| {
        // The plugin's other files stay behind. Its `.npmrc` could make npm run a program.
        for file in &needed.packages.files {
            let bytes = fs_err::read(bundle.plugin(&needed.folder).join(file))?;
            fs_err::write(staging.join(file), bytes)?;
        }
        run(&program, installer, staging)?;
        Ok(fs_err::create_dir_all(staging.join(MODULES))?)
    })?;
    Ok(dir)
}

fn run(program: &Path, installer: Installer, dir: &Path) -> Result<()> {
    let mut command = Command::new(program);
    command.current_dir(dir).args(installer.arguments());
    if installer != Installer::Bun {
        command.args(["--no-audit", "--no-fund", "--loglevel=error", "--prefix=."]);
        command.envs(NPM_SETTINGS);
    }
    tracing::debug!("running `{installer}` in {}", dir.display());
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| Error::from(error).context(installer.program()))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let lines = complaint
        .lines()
        .map(|line| line.trim_start_matches("npm error").trim());
    let lines: Vec<&str> = lines
        .filter(|line| !line.is_empty())
        .take(SHOWN_LINES)
        .collect();
    let message = format!("`{installer}` failed: {}", lines.join("; "));
    Err(Error::new(ErrorKind::ProgramFailed, message)
        .hint("check your connection and your npm registry, then run `asp install`"))
}
