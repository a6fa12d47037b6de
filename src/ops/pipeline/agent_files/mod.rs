//! A repository's own agent files, which agents read without asp. `audit` and `diff --base` read
//! them, from the working tree or from a commit.

mod entries;
mod named;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::sync_record::Record;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{digest, files, limits, os};
use crate::model::id::space_path;
use crate::model::inherit::AmbientKind as Kind;
use crate::model::layer::Layer;
use crate::model::lock::Revision;
use crate::model::project::{self, LOCK, MANIFEST};
use crate::native;
use crate::native::known::{KnownPlaces, Role};
use crate::store::git::{Checkout, Commit, FileList, FileMode};
use crate::store::volume::{Content, DiskVolume, Lookup, Volume};
pub(crate) use entries::{Entry, OTHER_SETTING, PREFERENCE};

pub(in crate::ops) const INSTRUCTIONS: &str = "instructions";
pub(in crate::ops) const SYNCED: &str = "synced";

/// By their paths from the top of the repository.
pub(in crate::ops) type AgentFiles = BTreeMap<PathBuf, AgentFile>;

#[derive(PartialEq)]
pub(in crate::ops) struct AgentFile {
    pub kind: &'static str,
    pub body: Body,
    pub is_executable: bool,
    /// Its settings, or what its frontmatter grants.
    pub entries: Vec<Entry>,
    /// Why its settings cannot be read.
    pub fault: Option<String>,
}

#[derive(PartialEq)]
pub(in crate::ops) enum Body {
    Text(String),
    /// What stands for content that cannot be shown, and changes with it.
    Opaque(String),
}

/// The files of the checkout around `root` that git does not ignore, or else those in `root`.
pub(in crate::ops) fn on_disk(ctx: &Context, root: &Path) -> Result<AgentFiles> {
    let places = KnownPlaces::gather();
    let top = files::checkout_root(root);
    match top.map(|_| Checkout::around(ctx, root)) {
        Some(Ok(checkout)) => {
            let volume = DiskVolume(checkout.top.clone());
            let inner = files::relative_path(root, &checkout.top);
            let mut list = checkout.file_list()?;
            // A local manifest is the user's own until it is committed.
            if list.keys().any(|path| is_of(Layer::Local, path)) {
                for path in checkout.untracked_files()? {
                    if is_of(Layer::Local, &path) {
                        list.remove(&path);
                    }
                }
            }
            return Reader::read(&volume, &list, &places, &inner);
        }
        // Git refuses another user's checkout, as in many containers.
        Some(Err(error)) => ctx.warn(format!(
            "only the agent files in the top folder are read: {error}"
        )),
        None => {}
    }
    let volume = DiskVolume(top.unwrap_or(root).to_owned());
    let mut list = FileList::new();
    for name in places.names().collect::<BTreeSet<_>>() {
        list.extend(volume.list_below(name)?);
    }
    let inner = files::relative_path(root, &volume.0);
    Reader::read(&volume, &list, &places, &inner)
}

/// `inner` is the project's folder in the repository.
pub(in crate::ops) fn in_commit(commit: &Commit, inner: &Path) -> Result<AgentFiles> {
    let list = commit.list_below(Path::new(""))?;
    Reader::read(commit, &list, &KnownPlaces::gather(), inner)
}

struct Reader<'a> {
    volume: &'a dyn Volume,
    list: &'a FileList,
    found: AgentFiles,
    /// The files that those in `found` name, each with its kind and its namer's role.
    named: Vec<(PathBuf, &'static str, Role)>,
}

impl<'a> Reader<'a> {
    fn read(
        volume: &'a dyn Volume,
        list: &'a FileList,
        places: &KnownPlaces,
        project: &Path,
    ) -> Result<AgentFiles> {
        let elsewhere = shown_elsewhere(volume, project);
        let mut reader = Self {
            volume,
            list,
            found: AgentFiles::new(),
            named: Vec::new(),
        };
        // Each path has the folders that links on the way led to, since a second visit is a loop.
        let mut open: Vec<_> = list.keys().map(|path| (path.clone(), Vec::new())).collect();
        let mut through_links = 0;
        while let Some((path, mut visited)) = open.pop() {
            let role = places.role_of(&path);
            let role = role.or_else(|| role_of_manifest(&path));
            if (role.is_none() && !places.may_lead_to_one(&path))
                || path.ends_with(Record::path())
                || elsewhere.iter().any(|place| path.starts_with(place))
            {
                continue;
            }
            if let Some(folder) = reader.folder_behind(&path)? {
                if visited.contains(&folder) {
                    continue;
                }
                visited.push(folder.clone());
                let after = list.range(folder.clone()..).map(|(file, _)| file);
                for inner in after.map_while(|file| file.strip_prefix(&folder).ok()) {
                    through_links += 1;
                    check_count(&path, through_links)?;
                    open.push((path.join(inner), visited.clone()));
                }
            } else if let Some(role) = role {
                reader.add(path, None, &role)?;
            }
        }
        while let Some((path, kind, role)) = reader.named.pop() {
            if !reader.found.contains_key(&path) {
                reader.add(path, Some(kind), &role)?;
            }
        }
        Ok(reader.found)
    }

    /// The folder that a link leads to.
    fn folder_behind(&self, link: &Path) -> Result<Option<PathBuf>> {
        Ok(match self.volume.follow(link)? {
            Lookup::Found { path, entry, .. }
                if entry.mode == FileMode::Folder && !self.list.contains_key(&path) =>
            {
                Some(path)
            }
            _ => None,
        })
    }

    /// `named_as` is the kind of a file that counts only because another names it.
    fn add(&mut self, path: PathBuf, named_as: Option<&'static str>, role: &Role) -> Result<()> {
        let Some((body, is_executable)) = self.body(&path)? else {
            return Ok(());
        };
        let mut file = AgentFile {
            kind: named_as.unwrap_or_else(|| kind_of(&path, role)),
            body,
            is_executable,
            entries: Vec::new(),
            fault: None,
        };
        if let Body::Text(text) = &file.body {
            if file.kind == "settings" {
                match entries::in_settings(&path, text, role) {
                    Ok(entries) => file.entries = entries,
                    Err(error) => {
                        file.fault = Some(format!("its settings are not listed: {error}"))
                    }
                }
                file.fault = file.fault.or_else(|| entries::why_ignored(&path, text));
            } else if file.kind == INSTRUCTIONS {
                let folder = path.parent().unwrap_or(Path::new(""));
                for import in named::imports(text) {
                    self.note_named(&folder.join(import), INSTRUCTIONS, role);
                }
            } else if files::is_markdown(&path) && file.kind != SYNCED {
                file.entries = entries::in_frontmatter(text);
            }
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        for entry in &file.entries {
            for found in named::by_entry(entry, [&role.start, folder], self.list) {
                let is_text = files::is_markdown(&found) || entry.names_instructions();
                let kind = if is_text { INSTRUCTIONS } else { "script" };
                self.named.push((found, kind, role.clone()));
            }
        }
        self.found.insert(path, file);
        Ok(())
    }

    fn note_named(&mut self, path: &Path, kind: &'static str, role: &Role) {
        let path = files::normalized(path);
        if self.list.contains_key(&path) {
            self.named.push((path, kind, role.clone()));
        }
    }

    /// What `path` holds, and whether it is executable. `None` if there is nothing.
    fn body(&self, path: &Path) -> Result<Option<(Body, bool)>> {
        let opaque = |text| Ok(Some((Body::Opaque(text), false)));
        let repo = self.volume.repo();
        if let Some(Some(commit)) = self.list.get(path) {
            return opaque(format!("a submodule at {commit}"));
        }
        let Lookup::Found {
            path: real, entry, ..
        } = self.volume.follow(path)?
        else {
            let folder = self.volume.find(path.parent().unwrap_or(Path::new("")))?;
            let (Some(folder), Some(name)) = (folder, path.file_name()) else {
                return Ok(None);
            };
            return match self.volume.child(&folder, name)? {
                Some(link) if link.mode == FileMode::Link => {
                    let target = link.content.read(link.mode, repo)?;
                    let target = Path::new(os::bytes::to_name(&target)).display();
                    opaque(format!("a link to {target}"))
                }
                _ => Ok(None),
            };
        };
        if let Some(Some(commit)) = self.list.get(&real) {
            return opaque(format!("a submodule at {commit}"));
        }
        if !entry.mode.is_file() {
            return Ok(None);
        }
        let is_large = entry.content.size(repo)? > limits::DOCUMENT_BYTES;
        let hashed = |hash: String| Body::Opaque(format!("not shown, sha256:{hash}"));
        // An agent reads instructions whatever bytes they have.
        let is_binary = |bytes: &[u8]| bytes.contains(&0) && !files::is_markdown(path);
        let body = match &entry.content {
            Content::Disk(file, _) if is_large => {
                hashed(digest::sha256_of_stream(fs_err::File::open(file)?)?.1)
            }
            content => match String::from_utf8(content.read(entry.mode, repo)?) {
                Ok(text) if is_large || is_binary(text.as_bytes()) => hashed(digest::sha256(text)),
                // Git may change line ends on the way to the disk.
                Ok(text) => Body::Text(text.replace("\r\n", "\n")),
                // An agent still reads a text with a stray byte.
                Err(error) if !is_large && !is_binary(error.as_bytes()) => {
                    Body::Text(String::from_utf8_lossy(error.as_bytes()).replace("\r\n", "\n"))
                }
                Err(error) => hashed(digest::sha256(error.as_bytes())),
            },
        };
        Ok(Some((body, entry.mode == FileMode::Executable)))
    }
}

/// The project's manifest, its lock and its own locked spaces, which show as parts of targets.
fn shown_elsewhere(volume: &dyn Volume, project: &Path) -> Vec<PathBuf> {
    let (manifest, lock) = (project.join(MANIFEST), project.join(LOCK));
    // Whoever resolves the project reports a lock that cannot be read. Here more shows without it.
    let text = volume.read_text(&lock, limits::RECORD_BYTES).ok().flatten();
    let locked = text.and_then(|text| project::parse_lock(&lock, text.into_bytes()).ok());
    let spaces = locked.into_iter().flat_map(|it| it.spaces.into_values());
    let own = spaces.filter(|space| space.commit == Revision::Project);
    let all = own.map(|space| project.join(space_path(&space.id)));
    let all = all.chain([manifest, lock]);
    all.map(|path| files::normalized(&path)).collect()
}

/// A manifest in a subfolder takes the project's place there, and a committed local one overrides it.
fn role_of_manifest(path: &Path) -> Option<Role> {
    (is_of(Layer::Team, path) || is_of(Layer::Local, path)).then(|| Role {
        start: path.parent().unwrap_or(Path::new("")).to_owned(),
        ..Role::default()
    })
}

fn is_of(layer: Layer, path: &Path) -> bool {
    path.ends_with(layer.manifest_name()) || path.ends_with(layer.lock_name())
}

fn check_count(link: &Path, count: usize) -> Result<()> {
    if count <= limits::SPACE_FILES {
        return Ok(());
    }
    let message = format!(
        "links such as {} lead to more than {} files",
        link.display(),
        limits::SPACE_FILES
    );
    Err(Error::new(ErrorKind::InvalidFile, message).hint("let the link lead to a smaller folder"))
}

fn kind_of(path: &Path, role: &Role) -> &'static str {
    let has = |extension| files::has_extension(path, extension);
    let is_structured = ["json", "jsonc", "toml"].into_iter().any(has);
    match role.kind {
        // Its files come from spaces, which show what they mean.
        None if path.starts_with(role.start.join(native::FOLDER)) => SYNCED,
        Some(Kind::Instructions) => INSTRUCTIONS,
        Some(Kind::Skills) => "skill",
        Some(Kind::Commands) => "command",
        Some(Kind::Agents) => "agent",
        _ if is_structured => "settings",
        Some(Kind::Extensions) => "extension",
        Some(Kind::Permissions) => "permissions",
        _ if files::is_markdown(path) => INSTRUCTIONS,
        _ => "file",
    }
}
