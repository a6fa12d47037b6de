//! The npm packages that a project provides itself. `npx` prefers them to the registry's.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, limits, syntax};
use crate::model::package::{Ecosystem, Requirement};
use crate::space::packages::{MANIFEST, MODULES, NPM_LOCK};

const PNPM_WORKSPACES: &str = "pnpm-workspace.yaml";

type Names = BTreeMap<String, serde_json::Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    name: Option<String>,
    bin: Option<Programs>,
    workspaces: Option<Workspaces>,
    dependencies: Option<Names>,
    dev_dependencies: Option<Names>,
    optional_dependencies: Option<Names>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Programs {
    ByName(Names),
    /// One file, which is called after the package.
    One(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Workspaces {
    List(Vec<String>),
    Table(WorkspaceTable),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkspaceTable {
    packages: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NpmLock {
    packages: BTreeMap<String, LockedPrograms>,
}

#[derive(Deserialize)]
struct LockedPrograms {
    bin: Option<Programs>,
}

/// It is read from the committed files too, since a fresh clone has no `node_modules`.
#[derive(Default)]
pub(crate) struct OwnPackages {
    /// Of packages and of their programs.
    names: HashSet<String>,
    modules: Vec<PathBuf>,
}

impl OwnPackages {
    pub fn read(project: &Path) -> Result<Self> {
        let top = files::checkout_root(project).unwrap_or(project);
        let mut own = Self::default();
        for dir in project.ancestors().take_while(|dir| dir.starts_with(top)) {
            own.modules.push(dir.join(MODULES));
            let mut patterns = own.add_package(dir)?;
            patterns.extend(pnpm_workspaces(&dir.join(PNPM_WORKSPACES))?);
            for member in members(dir, &patterns)? {
                own.add_package(&member)?;
            }
            let lock: NpmLock = read(&dir.join(NPM_LOCK))?;
            for package in lock.packages.into_values() {
                own.add_programs(package.bin, None);
            }
        }
        Ok(own)
    }

    /// Whether `npx` may find it here. A tag, such as `latest`, always means the registry.
    pub fn has(&self, wanted: &Requirement) -> bool {
        let is_tag = wanted.constraint.chars().nth(1).is_some_and(|first| {
            first.is_ascii_alphabetic() && wanted.exact_version().is_none() && first != 'x'
        });
        let is_installed = |modules: &PathBuf| {
            modules.join(&wanted.name).exists() || modules.join(".bin").join(&wanted.name).exists()
        };
        wanted.ecosystem == Ecosystem::Npm
            && !is_tag
            && (self.names.contains(&wanted.name) || self.modules.iter().any(is_installed))
    }

    /// Returns the patterns of its workspaces.
    fn add_package(&mut self, dir: &Path) -> Result<Vec<String>> {
        let manifest: Manifest = read(&dir.join(MANIFEST))?;
        self.add_programs(manifest.bin, manifest.name.as_deref());
        self.names.extend(manifest.name);
        let lists = [
            manifest.dependencies,
            manifest.dev_dependencies,
            manifest.optional_dependencies,
        ];
        for (name, wanted) in lists.into_iter().flatten().flatten() {
            self.names.insert(name);
            // The programs of a package in another folder need not have its name.
            let (kind, path) = wanted.as_str().and_then(|it| it.split_once(':')).unzip();
            if let (Some("file" | "link" | "portal"), Some(path)) = (kind, path)
                && dir.join(path).is_dir()
            {
                let linked: Manifest = read(&dir.join(path).join(MANIFEST))?;
                self.add_programs(linked.bin, linked.name.as_deref());
            }
        }
        Ok(match manifest.workspaces {
            Some(Workspaces::List(patterns)) => patterns,
            Some(Workspaces::Table(table)) => table.packages,
            None => Vec::new(),
        })
    }

    fn add_programs(&mut self, programs: Option<Programs>, package: Option<&str>) {
        match programs {
            Some(Programs::ByName(names)) => self.names.extend(names.into_keys()),
            Some(Programs::One(_)) => {
                let unscoped = package.and_then(|name| name.rsplit('/').next());
                self.names.extend(unscoped.map(str::to_owned));
            }
            None => {}
        }
    }
}

fn read<T: serde::de::DeserializeOwned + Default>(file: &Path) -> Result<T> {
    let text = files::read_text(file, limits::RECORD_BYTES)?;
    text.map_or(Ok(T::default()), |text| syntax::json(file, &text))
}

fn pnpm_workspaces(file: &Path) -> Result<Vec<String>> {
    let text = files::read_text(file, limits::CONFIG_BYTES)?.unwrap_or_default();
    let table: Option<WorkspaceTable> = serde_saphyr::from_str(&text).map_err(|error| {
        let message = format!("{} cannot be read: {error}", file.display());
        Error::new(ErrorKind::InvalidFile, message).hint("correct it")
    })?;
    Ok(table.unwrap_or_default().packages)
}

/// The folders below `root` that the patterns name. One that starts with `!` takes some away.
fn members(root: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    let clean = |pattern: &str| {
        pattern
            .trim_start_matches("./")
            .trim_matches('/')
            .to_owned()
    };
    let matcher = |pattern: &str| -> Option<GlobMatcher> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        Some(glob.ok()?.compile_matcher())
    };
    let negated = patterns.iter().filter_map(|it| it.strip_prefix('!'));
    let excluded: Vec<_> = negated.filter_map(|it| matcher(&clean(it))).collect();
    let mut found = Vec::new();
    for pattern in patterns.iter().filter(|it| !it.starts_with('!')) {
        let pattern = clean(pattern);
        let is_literal = |step: &&str| !step.contains(['*', '?', '[', '{']);
        let start = root.join(PathBuf::from_iter(
            pattern.split('/').take_while(is_literal),
        ));
        let Some(glob) = matcher(&pattern).filter(|_| start.is_dir()) else {
            continue;
        };
        let depth = if pattern.contains("**") {
            usize::MAX
        } else {
            pattern.split('/').skip_while(is_literal).count()
        };
        let walk = walkdir::WalkDir::new(start).max_depth(depth).into_iter();
        for entry in walk.filter_entry(|it| it.file_name() != MODULES && it.file_name() != ".git") {
            let dir = entry?.into_path();
            let inner = dir.strip_prefix(root).unwrap_or(&dir);
            let is_excluded =
                |it: &GlobMatcher| it.is_match(inner) || it.is_match(inner.join(MANIFEST));
            if glob.is_match(inner) && !excluded.iter().any(is_excluded) && dir.is_dir() {
                found.push(dir);
            }
        }
    }
    Ok(found)
}
