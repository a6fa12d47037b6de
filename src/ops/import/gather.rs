//! The files of an imported space, with every literal secret replaced by a variable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::json;

use super::programs::Places;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::{files, limits, shell, syntax};
use crate::harness::commands;
use crate::harness::importable::Setup;
use crate::model::id::Id;
use crate::model::space_manifest::{Permissions, SPACE_MANIFEST};
use crate::space::components::SKILL_FILE;
use crate::space::document::Document;
use crate::space::secrets;
use crate::space::servers::{self, ServerFile};

/// Never copied, wherever they lie.
const PRIVATE: [&str; 7] = [
    ".env",
    ".credentials.json",
    "auth.json",
    "history.jsonl",
    ".netrc",
    ".npmrc",
    "id_rsa",
];

pub(super) struct File {
    bytes: Vec<u8>,
    executable: bool,
}

#[derive(Default)]
pub(super) struct Gathered {
    pub files: BTreeMap<PathBuf, File>,
    /// Each with the secret that it stands for.
    pub variables: IndexMap<String, String>,
    pub skipped: Vec<String>,
    pub is_empty: bool,
    size: u64,
}

impl Gathered {
    pub fn from(ctx: &Context, setup: &Setup, id: &Id, project: &Path) -> Result<Self> {
        let (mut all, places) = (
            Self::default(),
            Places {
                harness: &setup.dir,
                home: ctx.user_home()?,
                project,
            },
        );
        all.instructions(&setup.instructions, places.home)?;
        for (folder, sources) in [
            ("skills", &setup.skills),
            ("commands", &setup.commands),
            ("agents", &setup.agents),
            ("extensions", &setup.extensions),
        ] {
            sources
                .iter()
                .try_for_each(|source| all.copy(source, Path::new(folder)))?;
        }
        for (_, file) in all
            .files
            .iter_mut()
            .filter(|(path, _)| setup.counts_from_one && path.starts_with("commands"))
        {
            file.bytes =
                commands::counted_from_zero(&String::from_utf8_lossy(&file.bytes)).into_bytes();
        }
        for (name, text) in &setup.converted_agents {
            all.add(
                format!("agents/{}.md", Id::derive(name)),
                text.clone(),
                false,
            );
        }
        all.hooks(setup, &places)?;
        let servers = setup
            .servers
            .iter()
            .map(|(name, server)| Ok((name.clone(), all.server(name, server, &places)?)))
            .collect::<Result<servers::Servers>>()?;
        if !servers.is_empty() {
            all.add(
                servers::SHARED_FILE,
                syntax::pretty(&ServerFile { servers })?,
                false,
            );
        }
        all.is_empty = all.files.is_empty()
            && setup.permissions == Permissions::default()
            && setup.env.is_empty();
        all.manifest(setup, id)?;
        Ok(all)
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        for (path, file) in &self.files {
            let path = dir.join(path);
            fs_err::create_dir_all(path.parent().unwrap_or(dir))?;
            crate::base::os::fs::create_file(
                &path,
                &file.bytes,
                if file.executable { 0o777 } else { 0o666 },
            )?;
        }
        Ok(())
    }

    /// The placeholder for a secret.
    pub fn variable(&mut self, hint: &str, secret: &str) -> String {
        if let Some((name, _)) = self.variables.iter().find(|(_, known)| *known == secret) {
            return format!("${{{name}}}");
        }
        let mut name = Id::derive(hint).as_str().to_uppercase().replace('-', "_");
        while self.variables.contains_key(&name) || !shell::is_name(&name) {
            name = format!("OTHER_{name}");
        }
        self.variables.insert(name.clone(), secret.to_owned());
        format!("${{{name}}}")
    }

    pub fn without(&mut self, text: &str, found: &[(String, String)]) -> String {
        found.iter().fold(text.to_owned(), |text, (hint, secret)| {
            if text.contains(secret) {
                text.replace(secret, &self.variable(hint, secret))
            } else {
                text
            }
        })
    }

    pub fn add(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>, executable: bool) {
        let (path, mut bytes) = (path.into(), bytes.into());
        if let Ok(text) = std::str::from_utf8(&bytes) {
            let hint = format!("{} token", path.file_stem().unwrap_or_default().display());
            let found: Vec<_> = secrets::tokens(text)
                .map(|token| (hint.clone(), token.to_owned()))
                .collect();
            bytes = self.without(text, &found).into_bytes();
        }
        self.files.entry(path).or_insert(File { bytes, executable });
    }

    /// The files at or below `source`, each with its path from there. Links are followed: set-ups are often linked from dotfiles.
    pub fn walk(&mut self, source: &Path) -> Vec<(PathBuf, PathBuf)> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || ![
                    ".git",
                    ".system",
                    "node_modules",
                    "__pycache__",
                    ".DS_Store",
                ]
                .iter()
                .any(|name| entry.file_name() == *name)
        };
        let walk = walkdir::WalkDir::new(source)
            .follow_links(true)
            .max_depth(limits::FOLDER_DEPTH)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_wanted);
        let mut found = Vec::new();
        for entry in walk.take(if source.exists() {
            limits::SPACE_FILES + 1
        } else {
            0
        }) {
            match entry {
                Ok(entry) if PRIVATE.iter().any(|name| entry.file_name() == *name) => self
                    .skipped
                    .push(format!("{}: it may hold a login", entry.path().display())),
                Ok(entry) if entry.file_type().is_file() => found.push((
                    entry
                        .path()
                        .strip_prefix(source)
                        .unwrap_or(entry.path())
                        .to_owned(),
                    entry.into_path(),
                )),
                Ok(_) => {}
                Err(error) => self.skipped.push(error.to_string()),
            }
        }
        found
    }

    pub fn copy(&mut self, source: &Path, destination: &Path) -> Result<()> {
        let found = self.walk(source);
        let taken: Vec<&Path> = found
            .iter()
            .map(|(inner, _)| &**inner)
            .filter(|inner| {
                inner.ends_with(SKILL_FILE) && self.files.contains_key(&destination.join(inner))
            })
            .filter_map(Path::parent)
            .collect();
        self.skipped.extend(taken.iter().map(|folder| {
            format!(
                "{}: a skill of that name is imported already",
                source.join(folder).display()
            )
        }));
        for (inner, file) in found
            .iter()
            .filter(|(inner, _)| !taken.iter().any(|folder| inner.starts_with(folder)))
        {
            let mut bytes = files::read_bytes(file, limits::SPACE_BYTES)?.unwrap_or_default();
            self.size += bytes.len() as u64;
            limits::check_size(source.display(), self.size, limits::SPACE_BYTES)?;
            if self.files.len() > limits::SPACE_FILES {
                return Err(Error::unsorted(format!(
                    "{} has more than {} files",
                    source.display(),
                    limits::SPACE_FILES
                ))
                .hint("move what does not belong there"));
            }
            if inner
                .file_name()
                .is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))
            {
                bytes = complete_skill(files::text_of(file, bytes)?, file).into_bytes();
            }
            let path = files::normalized(&destination.join(inner))
                .to_string_lossy()
                .replace(".prompt.md", ".md");
            self.add(path, bytes, files::is_executable(file));
        }
        Ok(())
    }

    fn manifest(&mut self, setup: &Setup, id: &Id) -> Result<()> {
        let mut env = setup.env.clone();
        // The harness passes the user's own variable on, so no placeholder is needed.
        self.variables
            .extend(env.extract_if(.., |name, value| secrets::in_value(name, value).is_some()));
        let mut permissions = setup.permissions.clone();
        permissions.allow.retain(|rule| {
            let words = shlex::split(rule.pattern().unwrap_or_default()).unwrap_or_default();
            let has_secret = !secrets::in_words(&words).is_empty();
            self.skipped
                .extend(has_secret.then(|| "an allow rule: it holds a secret".to_owned()));
            !has_secret
        });
        let manifest = json!({
            "schema": 1,
            "id": id,
            "version": "0.1.0",
            "description": "An imported set-up",
            "settings": { "permissions": permissions, "env": env },
        });
        self.add(
            SPACE_MANIFEST,
            toml::to_string_pretty(&manifest).map_err(|error| {
                Error::unsorted(format!("cannot write {SPACE_MANIFEST}: {error}"))
            })?,
            false,
        );
        Ok(())
    }
}

/// Harnesses load a skill without a name or description. A space must have both.
fn complete_skill(text: String, file: &Path) -> String {
    let mut document = Document::parse(&text);
    if document.text("name").is_some() && document.text("description").is_some() {
        return text;
    }
    let folder = file
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default()
        .display()
        .to_string();
    let (name, description) = (
        document.text("name").unwrap_or(folder),
        document.description(),
    );
    document
        .set("name", name)
        .set("description", description)
        .render()
}
