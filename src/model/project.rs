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
use crate::model::url::GitUrl;

pub(crate) const MANIFEST: &str = "asp-targets.toml";
pub(crate) const LOCK: &str = "asp-lock.json";

/// The name of the only target of a run outside a project.
pub(crate) const GLOBAL_TARGET: &str = "_global";

#[derive(Debug, Clone)]
pub(crate) struct Project {
    pub root: PathBuf,
    /// The project's manifest, filled in from the user's default targets.
    pub manifest: Manifest,
    /// The manifest's text as saved. `None` outside a project; see [`Self::is_on_disk`].
    text: Option<String>,
    /// The text of the user's `default-targets.toml`, if there is one.
    defaults_text: Option<String>,
    /// The targets that are not the project's own. They stay out of the lock that the team shares.
    personal_targets: Vec<String>,
}

impl Project {
    /// The project's folder: `--project`, else the nearest one with a manifest, looking upwards.
    pub fn locate(ctx: &Context) -> Option<PathBuf> {
        if let Some(dir) = &ctx.project {
            return Some(dir.clone());
        }
        let has_manifest = |dir: &&Path| dir.join(MANIFEST).symlink_metadata().is_ok();
        ctx.cwd.ancestors().find(has_manifest).map(Path::to_owned)
    }

    pub fn find(ctx: &Context) -> Result<Option<Self>> {
        match Self::locate(ctx) {
            Some(root) => Ok(Some(Self::read(ctx, root)?)),
            None => Ok(None),
        }
    }

    pub fn require(ctx: &Context) -> Result<Self> {
        Self::find(ctx)?.ok_or_else(|| no_project(&ctx.cwd))
    }

    /// The project if there is one, else the user's default targets alone.
    pub fn or_defaults(ctx: &Context) -> Result<Self> {
        match Self::find(ctx)? {
            Some(project) => Ok(project),
            None => Self::without_manifest(ctx, ctx.cwd.clone()),
        }
    }

    /// Reads the project in order to change it. Other commands wait until the lock is dropped.
    pub fn lock(ctx: &Context) -> Result<(Self, FileLock)> {
        Self::require(ctx)?.relock(ctx)
    }

    /// Takes the project's lock, and reads the manifest again if another command has changed it.
    pub fn relock(&self, ctx: &Context) -> Result<(Self, FileLock)> {
        // The folder itself is locked, so that no lock file appears in `git status`.
        let name = format!("the project {}", self.root.display());
        let lock = ctx.lock_path(&self.root, Sharing::Exclusive, &name)?;
        // A command that was killed may have left half of a new manifest or lock file.
        for entry in files::children(&self.root)? {
            if files::is_staging(&entry.path()) && entry.file_type()?.is_file() {
                files::remove(&entry.path())?;
            }
        }
        if files::read_text(&self.manifest_path(), limits::CONFIG_BYTES)? == self.text {
            return Ok((self.clone(), lock));
        }
        Ok((Self::read(ctx, self.root.clone())?, lock))
    }

    pub fn read(ctx: &Context, root: PathBuf) -> Result<Self> {
        match files::read_text(&root.join(MANIFEST), limits::CONFIG_BYTES)? {
            Some(text) => Self::parse(ctx, root, text),
            None => Err(no_project(&root)),
        }
    }

    /// The project as it would be if its manifest held `text`.
    pub fn parse(ctx: &Context, root: PathBuf, text: String) -> Result<Self> {
        let own = syntax::toml(&root.join(MANIFEST), &text)?;
        Self::with_defaults(ctx, root, own, Some(text))
    }

    /// A stand-in for a project, which has only the user's default targets and no lock.
    pub fn without_manifest(ctx: &Context, root: PathBuf) -> Result<Self> {
        Self::with_defaults(ctx, root, Manifest::default(), None)
    }

    fn with_defaults(
        ctx: &Context,
        root: PathBuf,
        own: Manifest,
        text: Option<String>,
    ) -> Result<Self> {
        let defaults_path = ctx.home.default_targets();
        let defaults_text = files::read_text(&defaults_path, limits::CONFIG_BYTES)?;
        let defaults: Manifest = match &defaults_text {
            Some(text) => syntax::toml(&defaults_path, text)?,
            None => Manifest::default(),
        };
        let mut personal_targets = Vec::new();
        for name in defaults.targets.keys() {
            if !own.targets.contains_key(name) {
                personal_targets.push(name.clone());
            }
        }
        Ok(Self {
            root,
            manifest: own.over(defaults),
            text,
            defaults_text,
            personal_targets,
        })
    }

    /// Adds [`GLOBAL_TARGET`], in memory only. It uses the project's registry, sources and options.
    pub fn composing(mut self, compose: Vec<SpaceRef>) -> Self {
        let target = Target::composing(compose);
        self.manifest
            .targets
            .insert(GLOBAL_TARGET.to_owned(), target);
        self.personal_targets.push(GLOBAL_TARGET.to_owned());
        self
    }

    /// The manifest's text as saved. It is empty outside a project.
    pub fn manifest_text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    /// The address in `[registry] url`, with a relative path made absolute.
    pub fn registry_url(&self) -> Option<GitUrl> {
        let registry = self.manifest.registry.as_ref()?;
        Some(registry.url.anchored_at(&self.root))
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.root.join(MANIFEST)
    }

    pub fn lock_path(&self) -> PathBuf {
        self.root.join(LOCK)
    }

    /// Whether a target belongs in the project's lock.
    pub fn is_in_lock(&self, target: &str) -> bool {
        self.is_on_disk() && self.personal_targets.iter().all(|name| name != target)
    }

    /// A target, with the manifest's shared options filled in.
    pub fn target(&self, name: &str) -> Result<Target> {
        match self.manifest.targets.get(name) {
            Some(target) => Ok(self.manifest.effective(target)),
            None => Err(self.unknown_target(name)),
        }
    }

    /// The error for a name that is not one of the project's targets.
    pub fn unknown_target(&self, name: &str) -> Error {
        if !self.is_on_disk() && self.manifest.targets.is_empty() {
            return no_project(&self.root).context(format!("cannot find the target `{name}`"));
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
            let own = self
                .manifest
                .targets
                .keys()
                .filter(|name| self.is_in_lock(name));
            return Ok(own.cloned().collect());
        }
        for name in named {
            if !self.manifest.targets.contains_key(name) {
                return Err(self.unknown_target(name));
            }
        }
        Ok(named.to_vec())
    }

    /// As [`Self::select`], for a command that takes at most one name.
    pub fn named_or_all(&self, named: Option<&str>) -> Result<Vec<String>> {
        match named {
            Some(name) => self.select(&[name.to_owned()]),
            None => self.select(&[]),
        }
    }

    /// The named target, or the only one.
    pub fn one_target(&self, named: Option<&str>) -> Result<String> {
        let names = self.named_or_all(named)?;
        if let [only] = &names[..] {
            return Ok(only.clone());
        }
        let message = format!("this project has {} targets", names.len());
        Err(Error::new(ErrorKind::Usage, message)
            .hint(format!("name one with --target: {}", names.join(", "))))
    }

    pub fn lock_bytes(&self) -> Result<Option<Vec<u8>>> {
        if !self.is_on_disk() {
            return Ok(None);
        }
        files::read_bytes(&self.lock_path(), limits::RECORD_BYTES)
    }

    pub fn read_lock(&self) -> Result<Option<Lock>> {
        match self.lock_bytes()? {
            Some(bytes) => Ok(Some(parse_lock(&self.lock_path(), bytes)?)),
            None => Ok(None),
        }
    }

    /// A hash of the manifest, the user's default targets and `lock`, which is the lock's bytes.
    pub fn fingerprint(&self, lock: Option<&[u8]>) -> String {
        Digest::default()
            .add(self.manifest_text())
            .add(self.defaults_text.as_deref().unwrap_or_default())
            .add(lock.unwrap_or_default())
            .name()
    }

    /// Points an error at the string `value`, in the manifest or in the user's default targets.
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
        let text = files::without_bom(self.manifest_text());
        error.near(&self.manifest_path(), text, needle)
    }
}

pub(crate) fn parse_lock(path: &Path, bytes: Vec<u8>) -> Result<Lock> {
    const HINT: &str =
        "restore it from version control, or delete it and run `asp install` to pin afresh";
    let text = files::text_of(path, bytes)?;
    let lock: Lock = match syntax::json(path, &text) {
        Ok(lock) => lock,
        // The parser's hints say how to correct a file by hand, which is no way to mend a lock.
        Err(error) if error.kind() == ErrorKind::InvalidFile => {
            return Err(error.without_hints().hint(HINT));
        }
        // A lock with merge conflicts, or from a newer release, must not be deleted.
        Err(error) => return Err(error),
    };
    if let Some(key) = lock.dangling_key() {
        let message = format!(
            "{}: `{key}` has no matching entry under `spaces`",
            path.display()
        );
        let error = Error::new(ErrorKind::InvalidFile, message).hint(HINT);
        return Err(error.near(path, &text, key.as_str()));
    }
    Ok(lock)
}

fn no_project(dir: &Path) -> Error {
    let message = format!("there is no {MANIFEST} in {} or above it", dir.display());
    Error::new(ErrorKind::NoProject, message)
        .hint("create one with `asp init`, or name a project with --project DIR")
}
