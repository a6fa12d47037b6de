//! A project: its manifest and its lock.

use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::{FileLock, Sharing};
use crate::base::wording::choices;
use crate::base::{files, limits, syntax};
use crate::model::lock::Lock;
use crate::model::reference::SpaceRef;
use crate::model::targets::{Manifest, Target};

pub(crate) const MANIFEST: &str = "asp-targets.toml";
pub(crate) const LOCK: &str = "asp-lock.json";

/// The name of the only target of a run outside a project.
pub(crate) const GLOBAL_TARGET: &str = "_global";

#[derive(Debug, Clone)]
pub(crate) struct Project {
    pub root: PathBuf,
    /// With the user's default targets laid under it.
    pub manifest: Manifest,
    /// The manifest's text as saved. `None` for a project that exists only in memory and has no lock.
    pub text: Option<String>,
    defaults_text: Option<String>,
    /// Targets that only the user's defaults have. They stay out of the lock that the team shares.
    personal: Vec<String>,
}

impl Project {
    /// The folder with the manifest: `--project`, else the nearest one at or above the working directory.
    pub fn locate(ctx: &Context) -> Option<PathBuf> {
        match &ctx.project {
            Some(dir) => Some(dir.clone()),
            None => ctx
                .cwd
                .ancestors()
                .find(|dir| dir.join(MANIFEST).symlink_metadata().is_ok())
                .map(Path::to_owned),
        }
    }

    pub fn find(ctx: &Context) -> Result<Option<Self>> {
        Self::locate(ctx)
            .map(|root| Self::read(ctx, root))
            .transpose()
    }

    pub fn require(ctx: &Context) -> Result<Self> {
        Self::find(ctx)?.ok_or_else(|| missing(&ctx.cwd))
    }

    /// The project if there is one, else the user's default targets alone.
    pub fn or_defaults(ctx: &Context) -> Result<Self> {
        Self::find(ctx)?.map_or_else(|| Self::new(ctx, ctx.cwd.clone(), None), Ok)
    }

    /// Reads the project with the right to change it. Other commands wait until the lock is dropped.
    pub fn lock(ctx: &Context) -> Result<(Self, FileLock)> {
        let root = Self::locate(ctx).ok_or_else(|| missing(&ctx.cwd))?;
        Self::read(ctx, root.clone())?.relock(ctx)
    }

    pub fn relock(&self, ctx: &Context) -> Result<(Self, FileLock)> {
        // The folder itself is locked, so that no lock file appears in `git status`.
        let guard = ctx.lock_path(
            &self.root,
            Sharing::Exclusive,
            &format!("the project {}", self.root.display()),
        )?;
        for entry in files::children(&self.root)? {
            if files::is_staging(&entry.path()) && entry.file_type()?.is_file() {
                files::remove(&entry.path())?;
            }
        }
        let unchanged = files::read_text(&self.manifest_path(), limits::CONFIG_BYTES)? == self.text;
        Ok((
            if unchanged {
                self.clone()
            } else {
                Self::read(ctx, self.root.clone())?
            },
            guard,
        ))
    }

    pub fn read(ctx: &Context, root: PathBuf) -> Result<Self> {
        let text = files::read_text(&root.join(MANIFEST), limits::CONFIG_BYTES)?
            .ok_or_else(|| missing(&root))?;
        Self::new(ctx, root, Some(text))
    }

    pub fn new(ctx: &Context, root: PathBuf, text: Option<String>) -> Result<Self> {
        let own: Manifest = text
            .as_deref()
            .map(|text| syntax::toml(&root.join(MANIFEST), text))
            .transpose()?
            .unwrap_or_default();
        let defaults_text = files::read_text(&ctx.home.default_targets(), limits::CONFIG_BYTES)?;
        let defaults: Manifest = defaults_text
            .as_deref()
            .map(|text| syntax::toml(&ctx.home.default_targets(), text))
            .transpose()?
            .unwrap_or_default();
        let personal = defaults
            .targets
            .keys()
            .filter(|name| !own.targets.contains_key(*name))
            .cloned()
            .collect();
        Ok(Self {
            root,
            manifest: own.over(defaults),
            text,
            defaults_text,
            personal,
        })
    }

    /// The same registry, sources and options, for one target that is not written down anywhere.
    pub fn composing(mut self, compose: Vec<SpaceRef>) -> Self {
        self.manifest
            .targets
            .insert(GLOBAL_TARGET.to_owned(), Target::composing(compose));
        self.personal.push(GLOBAL_TARGET.to_owned());
        self
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.root.join(MANIFEST)
    }

    pub fn lock_path(&self) -> PathBuf {
        self.root.join(LOCK)
    }

    /// Whether the lock file speaks for a target.
    pub fn locks(&self, target: &str) -> bool {
        self.text.is_some() && self.personal.iter().all(|name| name != target)
    }

    pub fn target(&self, name: &str) -> Result<Target> {
        match self.manifest.targets.get(name) {
            Some(target) => Ok(self.manifest.effective(target)),
            None => Err(self.unknown_target(name)),
        }
    }

    /// The error for a name that is not one of the project's targets.
    pub fn unknown_target(&self, name: &str) -> Error {
        if !self.is_on_disk() && self.manifest.targets.is_empty() {
            return missing(&self.root).context(format!("cannot find the target `{name}`"));
        }
        let message = format!("{} has no target `{name}`", self.manifest_path().display());
        Error::new(ErrorKind::UnknownTarget, message)
            .hint(choices(name, self.manifest.targets.keys()))
    }

    /// Whether there is a manifest file. Outside a project there is none, and no lock either.
    pub fn is_on_disk(&self) -> bool {
        self.text.is_some()
    }

    /// The named targets, or all of the project's own if none is named.
    pub fn select(&self, named: &[String]) -> Result<Vec<String>> {
        if named.is_empty() {
            return Ok(self
                .manifest
                .targets
                .keys()
                .filter(|name| self.locks(name))
                .cloned()
                .collect());
        }
        named
            .iter()
            .map(|name| self.target(name).map(|_| name.clone()))
            .collect()
    }

    /// The named target, or the only one.
    pub fn one_target(&self, named: Option<&str>) -> Result<String> {
        match &self.select(named.map(str::to_owned).as_slice())?[..] {
            [only] => Ok(only.clone()),
            all => Err(
                Error::unsorted(format!("this project has {} targets", all.len()))
                    .hint(format!("name one with --target: {}", all.join(", "))),
            ),
        }
    }

    pub fn lock_bytes(&self) -> Result<Option<Vec<u8>>> {
        if self.text.is_none() {
            Ok(None)
        } else {
            files::read_bytes(&self.lock_path(), limits::RECORD_BYTES)
        }
    }

    pub fn read_lock(&self) -> Result<Option<Lock>> {
        self.lock_bytes()?
            .map(|bytes| parse_lock(&self.lock_path(), bytes))
            .transpose()
    }

    /// A name for everything that the project's files say.
    pub fn fingerprint(&self, lock: Option<&[u8]>) -> String {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        Digest::default()
            .add(text(&self.text))
            .add(text(&self.defaults_text))
            .add(lock.unwrap_or_default())
            .name()
    }

    /// Names the manifest, or the user's defaults, that has the string `value`, and points at it.
    pub fn blame_value(&self, ctx: &Context, error: Error, value: &str) -> Error {
        let manifests = [
            (self.manifest_path(), &self.text),
            (ctx.home.default_targets(), &self.defaults_text),
        ];
        for (file, text) in manifests {
            let text = files::without_bom(text.as_deref().unwrap_or_default());
            for quoted in [format!("\"{value}\""), format!("'{value}'")] {
                if text.contains(&quoted) {
                    return error.context(file.display()).near(&file, text, &quoted);
                }
            }
        }
        error
    }

    /// Points an error at the place in the manifest that says `needle`.
    pub fn blame(&self, error: Error, needle: &str) -> Error {
        match &self.text {
            Some(text) => error.near(&self.manifest_path(), files::without_bom(text), needle),
            None => error,
        }
    }
}

pub(crate) fn parse_lock(path: &Path, bytes: Vec<u8>) -> Result<Lock> {
    const ADVICE: &str =
        "restore it from version control, or delete it and run `asp install` to pin afresh";
    let text = files::text_of(path, bytes)?;
    let lock: Lock = syntax::json(path, &text).map_err(|error| {
        if error.kind() != crate::ErrorKind::InvalidFile {
            error
        } else {
            error.hint(ADVICE)
        }
    })?;
    match lock.dangling_key() {
        Some(key) => Err(Error::unsorted(format!(
            "{}: `{key}` has no matching entry under `spaces`",
            path.display()
        ))
        .hint(ADVICE)
        .near(path, &text, key.as_str())),
        None => Ok(lock),
    }
}

fn missing(dir: &Path) -> Error {
    Error::new(
        ErrorKind::NoProject,
        format!("there is no {MANIFEST} in {} or above it", dir.display()),
    )
    .hint("create one with `asp init`, or name a project with --project DIR")
}
