//! What a repository has to offer, and which of it a name means.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::marketplace;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::syntax::JsonObject;
use crate::base::wording::choices;
use crate::model::id::space_path;
use crate::model::id::{Id, InnerPath};
use crate::model::lock::Layout;
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::model::targets::Source;
use crate::model::url::{GitRef, GitUrl};
use crate::space::components::SKILL_FILE;
use crate::space::document::Document;
use crate::space::{Identity, plugin};
use crate::store::git::GitVolume;
use crate::store::volume::{Item, Mode, Volume};

const DEEPEST: usize = 8;
const MOST_FOLDERS: usize = 4 * limits::SPACE_FILES;
/// What lies in these is test data, unless the source's `path` leads into one.
const PASSED_OVER: [&str; 5] = [
    "node_modules",
    "fixtures",
    "__fixtures__",
    "testdata",
    "tests",
];

#[derive(Debug, Clone)]
pub(crate) struct Installable {
    pub name: Id,
    pub aliases: Vec<Id>,
    pub layout: Layout,
    pub description: Option<String>,
    pub location: Location,
    pub entry: Option<JsonObject>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Location {
    Here(InnerPath),
    Elsewhere {
        url: GitUrl,
        reference: Option<GitRef>,
        path: InnerPath,
    },
    Refused(String),
}

impl Installable {
    /// The start of its description, on one line.
    pub fn summary(&self) -> String {
        self.description
            .as_deref()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(100)
            .collect()
    }

    pub fn answers_to(&self, name: &Id) -> bool {
        self.name == *name || self.aliases.contains(name)
    }
}

pub(crate) struct SourceIndex<'a> {
    volume: &'a GitVolume,
    source: &'a Source,
    base: InnerPath,
}

/// The folders in which a walk found a manifest or a skill.
#[derive(Default)]
struct Survey {
    packages: Vec<(InnerPath, Layout)>,
    skills: Vec<(InnerPath, PathBuf)>,
    folders: usize,
}

impl<'a> SourceIndex<'a> {
    pub fn new(volume: &'a GitVolume, source: &'a Source) -> Self {
        Self {
            volume,
            source,
            base: source.path.clone().unwrap_or_default(),
        }
    }

    /// A space wins over a marketplace entry, that over a plugin, and that over a skill.
    pub fn find(&self, name: &Id) -> Result<Installable> {
        if let Some(path) = self.base.child(space_path(name))
            && self.volume.find(&path.join(SPACE_MANIFEST))?.is_some()
        {
            return self.package(path, Layout::Space);
        }
        if let Some(offer) = self
            .entries()?
            .into_iter()
            .find(|offer| offer.answers_to(name))
        {
            return Ok(offer);
        }
        let offers = self.offers()?;
        let found = offers
            .iter()
            .find(|offer| offer.name == *name)
            .or_else(|| offers.iter().find(|offer| offer.answers_to(name)));
        found.cloned().ok_or_else(|| {
            Error::unsorted(format!(
                "{} has no space, plugin or skill named `{name}`",
                self.source.git
            ))
            .hint(choices(
                name.as_str(),
                offers.iter().map(|offer| &offer.name),
            ))
        })
    }

    pub fn entries(&self) -> Result<Vec<Installable>> {
        let mut offers: Vec<Installable> = Vec::new();
        for file in marketplace::FILES.map(|file| self.base.join(file)) {
            if offers.is_empty()
                && let Some(text) = self.volume.read_text(&file, limits::RECORD_BYTES)?
            {
                offers = marketplace::offers(&self.base, &file, &text)?;
            }
        }
        Ok(offers)
    }

    /// Everything on offer, skills last.
    pub fn offers(&self) -> Result<Vec<Installable>> {
        let top = self
            .volume
            .find(&self.base)?
            .filter(|item| item.mode == Mode::Folder)
            .ok_or_else(|| {
                Error::unsorted(format!("{} has no folder `{}`", self.source.git, self.base))
                    .hint("check the path and the ref")
            })?;
        let mut survey = Survey::default();
        self.survey(&top, &self.base, 0, &mut survey)?;
        let mut offers = self.entries()?;
        for (path, layout) in survey.packages {
            let here = Location::Here(path.clone());
            let listed = offers.iter().position(|offer| offer.location == here);
            // A neighbour's broken manifest must not hide the rest. It is reported when it is picked.
            let offer = self
                .package(path.clone(), layout)
                .unwrap_or_else(|_| self.bare(path, layout));
            match listed {
                Some(index) => offers[index].aliases.push(offer.name),
                None => offers.push(offer),
            }
        }
        if offers.is_empty() && survey.skills.iter().all(|(folder, _)| *folder != self.base) {
            offers.extend(self.whole_folder(&survey.skills)?);
        }
        for (folder, file) in survey.skills {
            let document = self
                .volume
                .read_text(&file, limits::DOCUMENT_BYTES)
                .ok()
                .flatten()
                .map(|text| Document::parse(&text));
            let mut offer = self.bare(folder, Layout::Skill);
            offer.aliases.extend(
                document
                    .as_ref()
                    .and_then(|document| document.text("name"))
                    .map(|name| Id::derive(&name)),
            );
            offer.description = document.map(|document| document.description());
            offer.name = offer.name.distinct(|name| {
                offers
                    .iter()
                    .any(|other| other.layout == Layout::Skill && other.name == *name)
            });
            offers.push(offer);
        }
        Ok(offers)
    }

    fn survey(
        &self,
        folder: &Item,
        path: &InnerPath,
        depth: usize,
        survey: &mut Survey,
    ) -> Result<()> {
        survey.folders += 1;
        if survey.folders > MOST_FOLDERS {
            return Err(Error::unsorted(format!(
                "{} has more than {MOST_FOLDERS} folders",
                self.source.git
            ))
            .hint("name a folder in it with `path`"));
        }
        let items = self.volume.list(folder)?;
        let has = |name: &str| items.iter().any(|item| item.name == name);
        let mut has_manifest = false;
        for manifest in plugin::MANIFESTS
            .into_iter()
            .filter(|manifest| manifest.split('/').next().is_some_and(has))
        {
            has_manifest |= self.volume.find(&path.join(manifest))?.is_some();
        }
        if has(SPACE_MANIFEST) {
            survey.packages.push((path.clone(), Layout::Space));
        } else if has_manifest {
            survey.packages.push((path.clone(), Layout::Plugin));
        }
        if let Some(file) = items
            .iter()
            .find(|item| item.mode != Mode::Folder && item.name.eq_ignore_ascii_case(SKILL_FILE))
        {
            survey.skills.push((path.clone(), path.join(&file.name)));
        }
        for item in items
            .iter()
            .filter(|item| item.mode == Mode::Folder && depth < DEEPEST)
        {
            let name = item.name.to_string_lossy();
            let holds_manifest = name.ends_with("-plugin") && name.starts_with('.')
                || (name == "plugin" && path.ends_with(".github"));
            if let Some(child) = path
                .child(&item.name)
                .filter(|_| !holds_manifest && !PASSED_OVER.contains(&&*name))
            {
                self.survey(item, &child, depth + 1, survey)?;
            }
        }
        Ok(())
    }

    fn bare(&self, path: InnerPath, layout: Layout) -> Installable {
        let name = path
            .file_name()
            .map_or(self.source.git.repository_name().into(), |name| {
                name.to_string_lossy()
            });
        Installable {
            name: Id::derive(&name),
            aliases: Vec::new(),
            layout,
            description: None,
            location: Location::Here(path),
            entry: None,
        }
    }

    fn package(&self, path: InnerPath, layout: Layout) -> Result<Installable> {
        let mut offer = self.bare(path.clone(), layout);
        let manifest = Identity::read(&offer.name, &path, &|file| {
            self.volume
                .read_text(&path.join(file), limits::CONFIG_BYTES)
        })?
        .manifest;
        offer.description = manifest.summary().map(str::to_owned);
        offer.aliases.push(manifest.plugin_name().clone());
        if layout == Layout::Plugin || path.as_os_str().is_empty() {
            std::mem::swap(&mut offer.name, &mut offer.aliases[0]);
        }
        Ok(offer)
    }

    /// A folder with no manifest at all is one plugin, if it holds any component.
    fn whole_folder(&self, skills: &[(InnerPath, PathBuf)]) -> Result<Option<Installable>> {
        let mut is_plugin = !skills.is_empty();
        for usual in ["commands", "agents", "hooks/hooks.json", ".mcp.json"] {
            is_plugin |= self
                .volume
                .find(&self.base.join(usual))?
                .is_some_and(|item| item.mode.is_file() || self.has_markdown(&item));
        }
        let is_outermost = |folder: &Path| {
            skills
                .iter()
                .all(|(other, _)| **other == *folder || !folder.starts_with(other))
        };
        let inner = skills
            .iter()
            .filter(|(folder, _)| is_outermost(folder))
            .filter_map(|(folder, _)| folder.strip_prefix(&*self.base).ok());
        let listed: Vec<Value> = inner
            .map(|folder| format!("./{}", folder.display()).into())
            .collect();
        Ok(is_plugin.then(|| Installable {
            description: Some(format!(
                "Everything in this folder ({} skills)",
                listed.len()
            )),
            entry: Some(JsonObject::from_iter([(
                "skills".to_owned(),
                listed.into(),
            )])),
            ..self.bare(self.base.clone(), Layout::Plugin)
        }))
    }

    fn has_markdown(&self, folder: &Item) -> bool {
        self.volume.list(folder).is_ok_and(|items| {
            items.iter().any(|item| {
                item.mode == Mode::Folder || item.name.to_string_lossy().ends_with(".md")
            })
        })
    }
}
