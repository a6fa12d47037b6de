//! Works out every change of a sync before the first is made, and then makes them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::real_paths::RealPaths;
use super::record::{Record, Shared, hash};
use super::shared::{EDITED, SharedFile};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::user_file::PendingWrite;
use crate::base::{digest, limits, os, parallel, syntax};
use crate::harness::bundle::copy::remove_with_empty_parents;
use crate::harness::native::{JsonEntry, NativeFiles, OwnFile};
use crate::model::id::InnerPath;

pub(super) const ATTRIBUTES: &str = ".gitattributes";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Create,
    Update,
    Remove,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub path: InnerPath,
    pub action: Action,
    /// What of somebody else's it would replace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    #[serde(skip)]
    content: Option<OwnFile>,
    #[serde(skip)]
    is_shared: bool,
}

pub(super) struct Plan {
    root: PathBuf,
    before: Record,
    after: Record,
    pub changes: Vec<Change>,
}

impl Plan {
    /// `after` says what is synced. An empty one, with no `wanted` files, takes everything out.
    pub fn new(root: &Path, before: Record, after: Record, wanted: NativeFiles) -> Result<Self> {
        let mut paths = RealPaths::new(root)?;
        paths.of(&Record::path(), true)?;
        let mut plan = Self {
            root: paths.root.clone(),
            before,
            after,
            changes: Vec::new(),
        };

        let mut own: BTreeMap<InnerPath, Option<OwnFile>> = BTreeMap::new();
        for path in plan.before.files.keys() {
            // A record comes with the repository, so it may name anything.
            if paths.of(path, false).is_ok_and(|real| real == *path) {
                own.insert(path.clone(), None);
            }
        }
        for (path, file) in wanted.files {
            own.insert(paths.of(&path, false)?, Some(file));
        }
        plan.add_own_files(own)?;

        let mut blocks: BTreeMap<InnerPath, String> = BTreeMap::new();
        for (path, text) in wanted.blocks {
            // Of two names for one file, one may have the text and the other only a pointer to it.
            let known = blocks.entry(paths.of(&path, true)?).or_default();
            if known.is_empty() || known.starts_with('@') {
                *known = text;
            }
        }
        let mut generated = BTreeSet::new();
        for path in &wanted.generated {
            generated.insert(paths.of(path, false)?);
        }
        if !generated.is_empty() {
            blocks.insert(
                paths.of(Path::new(ATTRIBUTES), true)?,
                plan.attributes(&generated),
            );
        }
        let mut entries: BTreeMap<InnerPath, Vec<JsonEntry>> = BTreeMap::new();
        for (path, list) in wanted.entries {
            entries
                .entry(paths.of(&path, true)?)
                .or_default()
                .extend(list);
        }
        let mut shared: BTreeSet<InnerPath> =
            blocks.keys().chain(entries.keys()).cloned().collect();
        for path in plan.before.shared.keys() {
            shared.insert(paths.of(path, true)?);
        }
        for path in shared {
            plan.add_shared_file(&path, blocks.get(&path), entries.get(&path))
                .map_err(with_merge_hint)?;
        }
        Ok(plan)
    }

    /// The files that hold something of asp's once the plan is applied.
    pub fn synced_paths(&self) -> impl Iterator<Item = &Path> {
        let paths = self.after.files.keys().chain(self.after.shared.keys());
        paths.map(|path| -> &Path { path })
    }

    /// `-text` keeps git from changing a script's line ends.
    fn attributes(&self, generated: &BTreeSet<InnerPath>) -> String {
        let line = |path: &InnerPath| {
            let below = if self.after.files.contains_key(path) {
                ""
            } else {
                "/**"
            };
            let pattern = path
                .to_string()
                .replace(|c: char| c.is_whitespace() || "*[\\\"".contains(c), "?");
            format!("/{pattern}{below} linguist-generated -text")
        };
        generated.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    fn add_own_files(&mut self, own: BTreeMap<InnerPath, Option<OwnFile>>) -> Result<()> {
        let own = Vec::from_iter(own);
        let states = parallel::map(&own, |(path, wanted)| {
            let wanted_hash = wanted.as_ref().map(|file| hash(&file.bytes));
            let file = self.root.join(path);
            let Some(metadata) = files::optional(fs_err::symlink_metadata(&file))? else {
                return Ok((wanted_hash, None));
            };
            let bytes = if metadata.is_file() {
                fs_err::read(&file)?
            } else {
                Vec::new()
            };
            let present_hash = match wanted {
                _ if !metadata.is_file() => String::new(),
                Some(wanted) if wanted.bytes == bytes => wanted_hash.clone().unwrap_or_default(),
                _ => hash(&bytes),
            };
            Ok((
                wanted_hash,
                Some((present_hash, os::fs::has_executable_bit(&metadata))),
            ))
        })?;
        for ((path, content), (wanted_hash, present)) in own.into_iter().zip(states) {
            let known = self.before.files.get(&path);
            let is_current = present
                == wanted_hash
                    .clone()
                    .zip(content.as_ref().map(|file| file.executable));
            let conflict = match (&present, known) {
                (Some(_), None) => Some("exists, and asp did not write it"),
                (Some((hash, _)), Some(known))
                    if !known.contains(hash) && wanted_hash.as_ref() != Some(hash) =>
                {
                    Some(EDITED)
                }
                _ => None,
            };
            if let Some(hash) = wanted_hash {
                self.after.files.insert(path.clone(), [hash].into());
            }
            if !is_current || conflict.is_some() {
                self.changes.push(Change {
                    action: action(present.is_some(), content.is_some()),
                    conflicts: conflict
                        .map(|why| format!("it {why}"))
                        .into_iter()
                        .collect(),
                    path,
                    content,
                    is_shared: false,
                });
            }
        }
        Ok(())
    }

    fn add_shared_file(
        &mut self,
        path: &InnerPath,
        block: Option<&String>,
        entries: Option<&Vec<JsonEntry>>,
    ) -> Result<()> {
        let saved = files::read_text(&self.root.join(path), limits::DOCUMENT_BYTES)?;
        let owned = self.before.shared.get(path).cloned().unwrap_or_default();
        let file = SharedFile {
            path,
            saved: saved.as_deref(),
            owned: &owned,
            is_unfinished: self.before.is_unfinished,
        };
        let updated =
            if entries.is_some() || !owned.entries.is_empty() || !owned.containers.is_empty() {
                file.with_entries(entries.map_or(&[], Vec::as_slice))?
            } else {
                file.with_block(block.map(String::as_str))
            };
        if let Some(text) = updated
            .text
            .as_ref()
            .filter(|_| block.is_some() && files::has_extension(path, "toml"))
        {
            syntax::toml::<toml::Table>(path, text).map_err(|error| {
                let hint =
                    "if it has a server of the same name as the target's, rename or remove that";
                error
                    .without_snippet()
                    .context("asp's block does not fit")
                    .hint(hint)
            })?;
        }
        if updated.owned != Shared::default() && (block.is_some() || entries.is_some()) {
            self.after.shared.insert(path.clone(), updated.owned);
        }
        if updated.text != saved || !updated.conflicts.is_empty() {
            self.changes.push(Change {
                path: path.clone(),
                action: action(saved.is_some(), updated.text.is_some()),
                conflicts: updated.conflicts,
                content: updated.text.map(|text| OwnFile {
                    bytes: text.into_bytes(),
                    executable: false,
                }),
                is_shared: true,
            });
        }
        Ok(())
    }

    pub fn is_record_current(&self) -> bool {
        self.before == self.after
    }

    /// Makes the changes. What a forced one replaces is kept, and its folder is returned.
    pub fn apply(&self, ctx: &Context) -> Result<Option<PathBuf>> {
        let record = self.root.join(Record::path());
        let mut kept_in = None;
        for change in self
            .changes
            .iter()
            .filter(|change| !change.conflicts.is_empty())
        {
            let dir = kept_in.get_or_insert_with(|| {
                ctx.home
                    .changed_files()
                    .join(format!("sync-{}", &digest::random()[..8]))
            });
            let file = self.root.join(&change.path);
            if file.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let message = format!("{} is a folder, and is in the way", file.display());
                return Err(Error::new(ErrorKind::Conflict, message).hint("move it"));
            }
            if !file.is_symlink()
                && let Some(bytes) = files::optional(fs_err::read(&file))?
            {
                files::replace_private(&dir.join(&change.path), bytes)?;
            }
        }
        // The record goes first, so that a kill leaves nothing that it does not account for.
        if !self.changes.is_empty() {
            files::replace(
                &record,
                syntax::pretty(&self.before.on_the_way_to(&self.after))?,
            )?;
        }
        if self.before.is_unfinished {
            self.remove_staging_files()?;
        }
        let (removals, writes): (Vec<&Change>, Vec<&Change>) = self
            .changes
            .iter()
            .partition(|change| change.content.is_none());
        for change in removals {
            remove_with_empty_parents(&self.root, &change.path)?;
        }
        // The shared files come last, since their hooks and servers name the others.
        let (shared, own): (Vec<&Change>, Vec<&Change>) =
            writes.into_iter().partition(|change| change.is_shared);
        parallel::map(&own, |change| self.write(change))?;
        shared
            .into_iter()
            .try_for_each(|change| self.write(change))?;
        if self.after == Record::default() {
            remove_with_empty_parents(&self.root, &Record::path())?;
        } else {
            files::replace(&record, syntax::pretty(&self.after)?)?;
        }
        Ok(kept_in)
    }

    fn write(&self, change: &Change) -> Result<()> {
        let (file, Some(OwnFile { bytes, executable })) =
            (self.root.join(&change.path), &change.content)
        else {
            return Ok(());
        };
        if change.is_shared {
            return PendingWrite::overwriting(&file, bytes)?.commit();
        }
        files::replace_with_mode(&file, bytes, if *executable { 0o777 } else { 0o666 })
    }

    fn remove_staging_files(&self) -> Result<()> {
        let record = Record::path();
        let paths = self
            .after
            .files
            .keys()
            .chain(self.after.shared.keys())
            .chain(self.changes.iter().map(|change| &change.path));
        let folders: BTreeSet<&Path> = paths
            .map(|path| &**path)
            .chain([&*record])
            .filter_map(Path::parent)
            .collect();
        for folder in folders {
            for entry in files::children(&self.root.join(folder))? {
                if files::is_staging(&entry.path()) {
                    remove_with_empty_parents(&self.root, &folder.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }
}

/// The usual hint for conflict markers is about the manifest and the lock.
fn with_merge_hint(error: Error) -> Error {
    if error.kind() != ErrorKind::MergeConflict {
        return error;
    }
    error.without_hints().hint(format!(
        "resolve the conflict, taking asp's part from the same side as {}, then run `asp sync --force`",
        Record::path().display()
    ))
}

fn action(exists: bool, is_wanted: bool) -> Action {
    match (exists, is_wanted) {
        (_, false) => Action::Remove,
        (false, true) => Action::Create,
        (true, true) => Action::Update,
    }
}
