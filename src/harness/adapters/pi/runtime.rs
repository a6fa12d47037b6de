//! Finds Pi's package, and a JavaScript runtime that is new enough for it.

use std::path::{Path, PathBuf};

use semver::Version;
use serde::Deserialize;

use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::os;
use crate::base::{files, syntax};
use crate::harness::profile::Profile;
use crate::harness::program::{self, Program};

const LEGACY_NAME: &str = "@mariozechner/pi-coding-agent";
const NEEDED_NODE: Version = Version::new(22, 19, 0);
const LEGACY_NODE: Version = Version::new(20, 6, 0);
const BUN: &str = "bun@1.5.0";

#[derive(Deserialize)]
pub(super) struct Package {
    name: String,
    main: Option<PathBuf>,
    #[serde(skip)]
    dir: PathBuf,
}

impl Package {
    /// The npm package that a program or folder belongs to. A compiled Pi has none.
    pub fn around(path: &Path) -> Result<Option<Self>> {
        let Some(real) = files::optional(fs_err::canonicalize(path))? else {
            return Ok(None);
        };
        for dir in real.ancestors().take(4) {
            if let Some(package) = syntax::read_cache::<Self>(&dir.join("package.json"))?
                .filter(|package| package.name.ends_with("/pi-coding-agent"))
            {
                return Ok(Some(Self {
                    dir: dir.to_owned(),
                    ..package
                }));
            }
        }
        Ok(None)
    }

    pub fn is_legacy(&self) -> bool {
        self.name == LEGACY_NAME
    }

    pub fn entry(&self) -> PathBuf {
        files::normalized(
            &self
                .dir
                .join(self.main.as_deref().unwrap_or(Path::new("dist/index.js"))),
        )
    }
}

pub(super) fn program(
    ctx: &Context,
    profile: &Profile,
    needs_sdk: bool,
) -> Result<Option<Program>> {
    let named = ctx
        .var("ASP_PI_SDK_ROOT")
        .filter(|_| needs_sdk)
        .map(|dir| ctx.absolute(Path::new(dir)));
    let Some(path) = named.map_or_else(|| program::locate(ctx, profile), |dir| Ok(Some(dir)))?
    else {
        return Ok(None);
    };
    let package = match Package::around(&path)? {
        Some(package) => package,
        None if needs_sdk => {
            return Err(Error::unsorted(format!("{} is not part of Pi's npm package, which has the SDK", path.display()))
                .hint("run `asp harnesses install pi-sdk`, or name the package's folder with ASP_PI_SDK_ROOT"));
        }
        None => return Ok(Some(Program::direct(path))),
    };
    let needed = if package.is_legacy() {
        LEGACY_NODE
    } else {
        NEEDED_NODE
    };
    let node = node(ctx)?;
    let mut words = match (
        &node,
        program::managed(ctx, profile, "bun").or_else(|| ctx.which("bun")),
    ) {
        (Some((node, version)), _) if *version >= needed => vec![node.display().to_string()],
        // Plain `bun` would load the project's `.env` and run the scripts of its bunfig.toml.
        (_, Some(bun)) => {
            vec![
                bun.display().to_string(),
                "--no-env-file".into(),
                "--no-install".into(),
                "--config=/dev/null".into(),
            ]
        }
        (_, None) => {
            let found = node.map_or_else(
                || "there is none".to_owned(),
                |(_, version)| format!("this is {version}"),
            );
            return Err(Error::unsorted(format!(
                "Pi needs Bun, or Node.js {needed} or newer, and {found}"
            ))
            .hint("run `asp harnesses install pi`, which brings Bun along, or upgrade Node.js"));
        }
    };
    let script = if path.is_dir() {
        package.dir.join("dist/cli.js")
    } else {
        fs_err::canonicalize(&path)?
    };
    words.push(script.display().to_string());
    Ok(Some(Program { path, words }))
}

pub(super) fn companions(ctx: &Context) -> Result<Vec<&'static str>> {
    Ok(node(ctx)?
        .is_none_or(|(_, version)| version < NEEDED_NODE)
        .then_some(BUN)
        .into_iter()
        .collect())
}

/// The version is asked once for each state of the binary, to keep a child process off the warm path.
fn node(ctx: &Context) -> Result<Option<(PathBuf, Version)>> {
    let Some(node) = ctx.which("node") else {
        return Ok(None);
    };
    let stamp = os::fs::Stamp::of(&fs_err::metadata(&node)?);
    let state = Digest::default()
        .add_path(&node)
        .add(stamp.changed.0.to_le_bytes())
        .add(stamp.inode.to_le_bytes())
        .name();
    let memo = ctx.home.area(Area::Pins).join(format!("node-{state}"));
    if let Some(version) = syntax::read_cache(&memo)? {
        return Ok(Some((node, version)));
    }
    let version = program::version_of(&[node.display().to_string()])?;
    files::replace(&memo, serde_json::to_vec(&version)?)?;
    Ok(Some((node, version)))
}
