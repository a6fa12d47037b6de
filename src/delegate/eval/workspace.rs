//! The folder in which one run works: a copy that has neither the cases nor any history of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ignore::gitignore::Gitignore;

use super::project_files;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, parallel};
use crate::delegate::scratch_folder::ScratchFolder;
use crate::ops::output::sync::{self, Mode, SyncOptions};
use crate::ops::pipeline::cases::source_of;
use crate::ops::pipeline::prepare::Tested;
use crate::space::cases::{self, Case, Suite};
use crate::store::git::{self, Checkout};

/// A larger file is only named in a diff.
const FILE_BYTES: u64 = 256 << 10;
const DIFF_BYTES: usize = 64 << 10;

/// A folder with `work`, and its repository in `work.git`. It goes when it is dropped.
struct Scratch {
    /// Without links, as the sandbox and the harness spell it.
    dir: PathBuf,
    _folder: ScratchFolder,
}

impl Scratch {
    fn new(ctx: &Context) -> Result<Self> {
        let _folder = ScratchFolder::new(ctx)?;
        let dir = fs_err::canonicalize(&_folder.path)?;
        files::create_private_dir(&dir.join("work"))?;
        Ok(Self { dir, _folder })
    }

    fn files(&self) -> PathBuf {
        self.dir.join("work")
    }

    fn repository(&self) -> PathBuf {
        self.dir.join("work.git")
    }
}

/// What every run starts from.
pub(super) struct Template {
    scratch: Scratch,
    /// The way from the top to the project's folder.
    inner: PathBuf,
    /// The id of its files in git.
    pub tree: String,
    committed: HashSet<PathBuf>,
    /// The user's folder that it is a copy of.
    pub checkout: Option<PathBuf>,
}

impl Template {
    pub fn new(
        ctx: &Context,
        project: Option<&Path>,
        sides: &[Tested],
        suite: &Suite,
    ) -> Result<Self> {
        let _activity = ctx.reporter.activity("Copying the project");
        let scratch = Scratch::new(ctx)?;
        let (to, mut inner) = (scratch.files(), PathBuf::new());
        let checkout = project.map(|it| files::checkout_root(it).unwrap_or(it));
        if let Some((project, top)) = project.zip(checkout) {
            inner = files::relative_path(project, top);
            parallel::map(&Vec::from_iter(project_files::list(ctx, top)?), |file| {
                git::copy_file(file, &to.join(files::relative_path(file, top)))
            })?;
            fs_err::create_dir_all(to.join(&inner))?;
            take_out_synced(ctx, &to.join(&inner))?;
            // The side without a space must not find it among the project's files.
            let spaces = sides
                .iter()
                .flat_map(|side| &side.members)
                .map(|it| source_of(ctx, it));
            let spaces = spaces.filter(|dir| !project.starts_with(dir));
            for dir in spaces
                .chain(cases::folders_in(top))
                .chain(suite.folders.clone())
            {
                if let Ok(path) = dir.strip_prefix(top) {
                    files::remove(&to.join(path))?;
                }
            }
        }
        let tree = git::commit_afresh(ctx, &to, &scratch.repository())?;
        let committed = Checkout::tracked_below(ctx, &to)?;
        let committed =
            HashSet::from_iter(committed.iter().map(|it| files::relative_path(it, &to)));
        let setting = sides.iter().find_map(|side| side.target.worktree.as_ref());
        if let Some((top, setting)) = checkout.zip(setting) {
            let source = match top.join(".git").exists() {
                true => Checkout::around(ctx, top)?,
                false => Checkout::around(ctx, &to)?.lent_to(top)?,
            };
            for pattern in &setting.copy {
                for path in source.ignored_matching(&inner, pattern)? {
                    let from = top.join(&path);
                    if !from.is_dir() || from.is_symlink() {
                        git::copy_file(&from, &to.join(path))?;
                    }
                }
            }
        }
        Ok(Self {
            committed,
            checkout: checkout.map(Path::to_owned),
            scratch,
            inner,
            tree,
        })
    }
}

/// A sync has copied the spaces into the project, where every side would have them.
fn take_out_synced(ctx: &Context, project: &Path) -> Result<()> {
    if !sync::has_written(project) {
        return Ok(());
    }
    let mut ctx = ctx.clone().in_directory(project).silenced();
    ctx.project = Some(project.to_owned());
    let options = SyncOptions {
        target: None,
        agents: &[],
        mode: Mode::Write,
        remove: true,
        force: true,
    };
    sync::sync(&ctx, &options).map(drop)
}

/// Each file's size and the time of its last change.
type Stamps = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

pub(super) struct Workspace<'a> {
    template: &'a Template,
    scratch: Scratch,
    given: Stamps,
    /// The texts that the agent was given, where they are not the template's.
    prepared: HashMap<PathBuf, Option<String>>,
    /// Those of each `.gitignore` that the agent was given, the deepest first.
    ignore_rules: Vec<Gitignore>,
}

/// What an agent has done to the files.
#[derive(Default)]
pub(super) struct Changes {
    /// From the folder that it started in.
    pub created: Vec<String>,
    pub diff: String,
}

impl<'a> Workspace<'a> {
    pub fn new(ctx: &Context, template: &'a Template, case: &Case) -> Result<Self> {
        let mut workspace = Self {
            scratch: Scratch::new(ctx)?,
            given: Stamps::new(),
            prepared: HashMap::new(),
            ignore_rules: Vec::new(),
            template,
        };
        let scratch = &workspace.scratch;
        copy(&template.scratch.dir, &scratch.dir)?;
        let pointer = format!("gitdir: {}\n", scratch.repository().display());
        fs_err::write(scratch.files().join(".git"), pointer)?;
        workspace.given = workspace.stamps()?;
        for (from, place) in &case.fixtures {
            copy(from, &workspace.cwd().join(place))?;
        }
        Ok(workspace)
    }

    pub fn top(&self) -> PathBuf {
        self.scratch.files()
    }

    pub fn cwd(&self) -> PathBuf {
        files::normalized(&self.scratch.files().join(&self.template.inner))
    }

    /// A folder outside the agent's files, which goes with them.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.scratch.dir.join(name)
    }

    /// Takes the files as they are now for those that the agent is given.
    pub fn begin(&mut self) -> Result<()> {
        let (now, top) = (self.stamps()?, self.scratch.files());
        let lists = now.keys().filter(|path| path.ends_with(".gitignore"));
        let lists = lists.map(|path| top.join(path));
        // A line that git would not understand ignores nothing.
        self.ignore_rules = lists
            .filter(|file| file.is_file() && !file.is_symlink())
            .map(|file| Gitignore::new(file).0)
            .collect();
        self.ignore_rules
            .sort_by_key(|rules| Reverse(rules.path().components().count()));
        for (path, stamp) in &now {
            if self.given.get(path) != Some(stamp) && !self.is_ignored(path) {
                let text = text_in(&self.scratch.files(), path);
                self.prepared.insert(path.clone(), text);
            }
        }
        self.given = now;
        Ok(())
    }

    /// It starts no git, since the agent has had the repository.
    pub fn changes(&self) -> Result<Changes> {
        let now = self.stamps()?;
        let (files, mut changes) = (self.scratch.files(), Changes::default());
        let removed = self.given.keys().filter(|path| !now.contains_key(*path));
        for path in now.keys().chain(removed) {
            if self.given.get(path) == now.get(path) {
                continue;
            }
            let shown = files::relative_path(&files.join(path), &self.cwd());
            let shown = shown.display().to_string();
            let before = match self.prepared.get(path) {
                _ if !self.given.contains_key(path) => {
                    changes.created.push(shown.clone());
                    Some(String::new())
                }
                Some(text) => text.clone(),
                None => text_in(&self.template.scratch.files(), path),
            };
            if self.is_ignored(path) || changes.diff.len() > DIFF_BYTES {
                continue;
            }
            let after = match now.contains_key(path) {
                true => text_in(&files, path),
                false => Some(String::new()),
            };
            changes.diff += &match before.zip(after) {
                Some((before, after)) => {
                    let lines = similar::TextDiff::from_lines(&before, &after);
                    let (old, new) = (format!("a/{shown}"), format!("b/{shown}"));
                    lines.unified_diff().header(&old, &new).to_string()
                }
                None => format!("{shown} has changed, and is binary or large\n"),
            };
        }
        if changes.diff.len() > DIFF_BYTES {
            changes
                .diff
                .truncate(changes.diff.floor_char_boundary(DIFF_BYTES));
            changes.diff += "\n(The rest is cut off.)\n";
        }
        Ok(changes)
    }

    /// A text file, by its path from the agent's folder.
    pub fn text(&self, path: &str) -> Option<String> {
        text_up_to(
            &self.scratch.files(),
            &self.template.inner.join(path),
            16 * FILE_BYTES,
        )
    }

    /// As in git, a file of the commit is never ignored.
    fn is_ignored(&self, path: &Path) -> bool {
        let file = self.scratch.files().join(path);
        let above = self.ignore_rules.iter();
        let mut verdicts = above
            .filter(|rules| file.starts_with(rules.path()))
            .map(|rules| rules.matched_path_or_any_parents(&file, false));
        let verdict = verdicts.find(|verdict| !verdict.is_none());
        verdict.is_some_and(|it| it.is_ignore()) && !self.template.committed.contains(path)
    }

    fn stamps(&self) -> Result<Stamps> {
        let (top, mut stamps) = (self.scratch.files(), Stamps::new());
        let walk = walkdir::WalkDir::new(&top).into_iter();
        // What the agent has made unreadable counts as gone.
        for entry in walk
            .filter_entry(|entry| entry.file_name() != ".git")
            .flatten()
        {
            if !entry.file_type().is_dir() {
                let found = entry.metadata().map_err(std::io::Error::from)?;
                let path = files::relative_path(entry.path(), &top);
                stamps.insert(path, (found.len(), found.modified().ok()));
            }
        }
        Ok(stamps)
    }
}

fn text_in(top: &Path, path: &Path) -> Option<String> {
    text_up_to(top, path, FILE_BYTES)
}

/// `None` for what is no plain text file. An agent's link must not lead asp to a file outside.
fn text_up_to(top: &Path, path: &Path, limit: u64) -> Option<String> {
    let file = files::resolved(&top.join(path));
    let is_plain = file.starts_with(top) && file.is_file();
    let bytes = is_plain.then(|| files::read_bytes(&file, limit).ok())???;
    String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut leaves = Vec::new();
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.map_err(std::io::Error::from)?;
        let place = files::normalized(&to.join(files::relative_path(entry.path(), from)));
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(place)?;
        } else {
            leaves.push((entry, place));
        }
    }
    parallel::map(&leaves, |(entry, place)| {
        git::copy_file(entry.path(), place)?;
        // A fixture from the store is read-only there.
        if entry.file_type().is_file()
            && entry.metadata().is_ok_and(|it| it.permissions().readonly())
        {
            let is_executable = files::is_executable(place);
            files::set_mode(place, if is_executable { 0o755 } else { 0o644 })?;
        }
        Ok(())
    })?;
    Ok(())
}
