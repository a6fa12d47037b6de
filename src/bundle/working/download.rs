//! Downloads a set of Node packages into `packages-v1`, once for all projects.

use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::base::package_manager::PackageManager;
use crate::base::seal::{self, Proof};
use crate::base::{files, limits};
use crate::bundle::Bundle;
use crate::bundle::index::Needed;
use crate::space::packages::{Installer, MANIFEST, MODULES, Packages};

/// npm's own retries would keep a user without a network waiting for over a minute. A package from
/// git is built by its own scripts, whatever `--ignore-scripts` says.
pub(super) const NPM_SETTINGS: [(&str, &str); 4] = [
    ("npm_config_fetch_retries", "1"),
    ("npm_config_fetch_retry_mintimeout", "500"),
    ("npm_config_allow_git", "none"),
    ("npm_config_git", "false"),
];

/// How many lines of the installer's complaint a warning repeats.
pub(super) const SHOWN_LINES: usize = 4;

/// The folder whose `node_modules` has the packages. The caller holds the store's lock.
pub(super) fn downloaded(ctx: &Context, bundle: &Bundle, needed: &Needed) -> Result<PathBuf> {
    let Packages { installer, .. } = needed.packages;
    let dir = ctx.home.area(Area::Packages).join(&needed.packages.hash);
    if seal::is_whole(&dir, Proof::FlushedHash)? {
        return Ok(dir);
    }
    if ctx.offline {
        let message = "they must be downloaded, and --offline forbids that";
        return Err(Error::new(ErrorKind::Offline, message).hint("run `asp install` online once"));
    }
    let program = PackageManager::find(ctx, installer.program())
        .map_err(|error| error.hint("install it, and run `asp install`"))?;
    let _lock = ctx.lock_named("packages", Sharing::Exclusive, "installing Node packages")?;
    if seal::is_whole(&dir, Proof::FlushedHash)? {
        return Ok(dir);
    }
    let doing = format!("Installing the Node packages of {}", needed.plugin);
    ctx.note(&doing);
    let _activity = ctx.reporter.activity(&doing);
    seal::rebuild(&dir, Proof::FlushedHash, |staging| {
        // The plugin's other files stay behind. Its `.npmrc` could make npm run a program.
        for file in &needed.packages.files {
            let source = bundle.plugin(&needed.folder).join(file);
            let mut bytes = limits::read_file(&source, limits::RECORD_BYTES)?;
            if file == MANIFEST && !needed.packages.unused.is_empty() {
                let text = files::text_of(&source, bytes)?;
                bytes = needed.packages.pruned_manifest(&text)?.into_bytes();
            }
            fs_err::write(staging.join(file), bytes)?;
        }
        run(&program, installer, staging)?;
        Ok(fs_err::create_dir_all(staging.join(MODULES))?)
    })?;
    Ok(dir)
}

fn run(program: &PackageManager, installer: Installer, dir: &Path) -> Result<()> {
    let mut arguments = installer.arguments().to_vec();
    let mut settings: &[_] = &[];
    if installer.program() == "npm" {
        arguments.extend(["--no-audit", "--no-fund", "--loglevel=error", "--prefix=."]);
        settings = &NPM_SETTINGS;
    }
    let Err(mut reasons) = program.run(dir, &arguments, settings, "")? else {
        return Ok(());
    };
    reasons.truncate(SHOWN_LINES);
    let message = format!("`{installer}` failed: {}", reasons.join("; "));
    Err(Error::new(ErrorKind::ProgramFailed, message)
        .hint("check your connection and your npm registry, then run `asp install`"))
}
