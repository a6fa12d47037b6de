//! Content from any git repository: spaces, marketplace entries, plugins and single skills.

pub(crate) mod discover;
pub(crate) mod locator;
mod marketplace;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::{limits, syntax};
use crate::model::id::{CommitId, Id, InnerPath};
use crate::model::lock::{Layout, LockedSource, Revision};
use crate::model::targets::Source;
use crate::model::url::{GitRef, GitUrl};
use crate::resolve::registry::Registry;
use crate::resolve::solver::Pin;
use crate::space::plugin::{self, PluginManifest};
use crate::store::git::{Extent, GitVolume, Mirror};
use crate::store::listing::{Entry, Listing};
use crate::store::volume::Volume;
use discover::{Location, SourceIndex};

/// Reaches the repositories of sources. Each ref is fetched at most once per command.
pub(crate) struct Sources<'a> {
    ctx: &'a Context,
    /// Relative paths in `[sources]` start here.
    base: PathBuf,
    tips: RefCell<HashMap<(String, Option<String>), GitVolume>>,
    histories: RefCell<HashMap<String, Rc<Registry<'a>>>>,
}

impl<'a> Sources<'a> {
    pub fn new(ctx: &'a Context, base: &Path) -> Self {
        Self {
            ctx,
            base: base.to_owned(),
            tips: RefCell::default(),
            histories: RefCell::default(),
        }
    }

    /// The repository with all its tags and history, which only version selectors need.
    pub fn history(&self, url: &GitUrl) -> Rc<Registry<'a>> {
        let url = url.anchored_at(&self.base);
        self.histories
            .borrow_mut()
            .entry(url.to_string())
            .or_insert_with(|| Rc::new(Registry::remote(self.ctx, &url)))
            .clone()
    }

    fn mirror(&self, url: &GitUrl, extent: Extent) -> Mirror<'a> {
        Mirror::new(self.ctx, &url.anchored_at(&self.base), extent)
    }

    /// The newest commit of a branch or tag, or the commit that `reference` spells out.
    pub fn tip(&self, url: &GitUrl, reference: Option<&GitRef>) -> Result<GitVolume> {
        let key = (url.to_string(), reference.map(GitRef::to_string));
        if let Some(volume) = self.tips.borrow().get(&key) {
            return Ok(volume.clone());
        }
        let volume = match reference.and_then(|name| name.as_str().parse::<CommitId>().ok()) {
            Some(commit) => self
                .at(url, &commit)
                .or_else(|error| self.named_tip(url, reference).map_err(|_| error))?,
            None => self.named_tip(url, reference)?,
        };
        self.tips.borrow_mut().insert(key, volume.clone());
        Ok(volume)
    }

    fn named_tip(&self, url: &GitUrl, reference: Option<&GitRef>) -> Result<GitVolume> {
        let mirror = self.mirror(url, Extent::Shallow);
        if mirror.tip(reference)?.is_none() {
            mirror.update(reference)?;
        } else if !self.ctx.offline
            && let Err(error) = mirror.update(reference)
        {
            self.ctx.warn(format!(
                "{error}\nusing what was fetched before, which may be out of date"
            ));
        }
        let volume = mirror
            .tip(reference)?
            .map(|tip| mirror.at(&tip))
            .transpose()?
            .flatten();
        volume.ok_or_else(|| {
            Error::unsorted(format!("the mirror of {url} is damaged"))
                .hint("run `asp verify --repair`")
        })
    }

    pub fn at(&self, url: &GitUrl, commit: &CommitId) -> Result<GitVolume> {
        let shallow = self.mirror(url, Extent::Shallow);
        for mirror in [&shallow, &self.mirror(url, Extent::Whole)] {
            if let Some(volume) = mirror.at(commit)? {
                return Ok(volume);
            }
        }
        shallow
            .fetch_commit(commit)?
            .map_or_else(|| self.history(url).at_commit(commit), Ok)
    }

    /// Pins what `id` names in a commit of a source, following an entry to its own repository.
    pub fn pin(&self, name: &Id, source: &Source, id: &Id, volume: &GitVolume) -> Result<Pin> {
        let offer = SourceIndex::new(volume, source).find(id)?;
        let (repository, commit, path) = match offer.location {
            Location::Here(path) => (None, volume.commit.clone(), path),
            Location::Elsewhere { url, .. } if url.is_local() && !source.git.is_local() => {
                return Err(Error::unsorted(format!(
                    "the entry `{id}` points at {url}, a place on this machine"
                ))
                .hint("add that repository yourself if you trust it"));
            }
            Location::Elsewhere {
                url,
                reference,
                path,
            } => {
                let commit = self.tip(&url, reference.as_ref())?.commit;
                (Some(url), commit, path)
            }
            Location::Refused(why) => {
                return Err(
                    Error::unsorted(format!("the entry `{id}` cannot be used: {why}"))
                        .hint("add the plugin's own git repository instead"),
                );
            }
        };
        let source = LockedSource {
            name: name.clone(),
            declared: source.clone(),
            repository,
            layout: offer.layout,
            entry: offer.entry,
        };
        let path = if path.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            path.to_string()
        };
        Ok(Pin {
            id: id.clone(),
            revision: Revision::Commit(commit),
            path,
            source: Some(source),
            release: None,
            expected: None,
        })
    }
}

/// The files of pinned content, laid out as a plugin.
pub(crate) fn list(
    volume: &GitVolume,
    pin: &Pin,
    source: &LockedSource,
) -> Result<Option<Listing>> {
    let path: InnerPath = pin.path.parse()?;
    let prefix = match source.layout {
        Layout::Skill => {
            Path::new("skills").join(path.file_name().unwrap_or(pin.id.as_str().as_ref()))
        }
        Layout::Space | Layout::Plugin => PathBuf::new(),
    };
    if volume
        .find(&path)?
        .is_none_or(|item| item.mode != crate::store::volume::Mode::Folder)
    {
        return Ok(None);
    }
    let Some(mut listing) = Listing::of(volume, &path, &prefix)? else {
        return Ok(None);
    };
    if source.layout == Layout::Plugin {
        graft_listed_files(volume, &path, &mut listing)?;
    }
    if let Some(entry) = &source.entry {
        listing.insert(
            Path::new(plugin::ENTRY),
            syntax::pretty(entry)?.into_bytes(),
        );
    }
    Ok(Some(listing))
}

/// Some collections keep components at the top of the repository, and only name them in each plugin.
fn graft_listed_files(volume: &GitVolume, plugin: &Path, listing: &mut Listing) -> Result<()> {
    let manifest = PluginManifest::read(plugin, &|file| {
        volume.read_text(&plugin.join(file), limits::CONFIG_BYTES)
    })?;
    for path in ["skills", "commands", "agents"]
        .into_iter()
        .filter_map(|key| manifest.paths(key))
        .flatten()
    {
        let is_blocked = |entry: &Entry| path.starts_with(&entry.path);
        if path.components().count() < 2
            || listing.carries(&path)
            || listing.carried.iter().any(is_blocked)
        {
            continue;
        }
        for shared in [path.to_path_buf(), path.with_extension("agent.md")] {
            if let Some(found) = Listing::of(volume, &shared, &path)? {
                listing.carried.extend(found.carried);
                listing.left_out.extend(found.left_out);
                break;
            }
        }
        if listing.carried.len() > limits::SPACE_FILES {
            return Err(Error::unsorted(format!(
                "the plugin lists more than {} files",
                limits::SPACE_FILES
            ))
            .hint("add single skills instead"));
        }
    }
    Ok(())
}
