//! From a repository to references to the spaces, plugins and skills that it offers.

use crate::base::error::{Error, ErrorKind, Result};
use crate::model::id::Id;
use crate::model::lock::Layout;
use crate::model::reference::{Place, SpaceRef};
use crate::model::source::Source;
use crate::model::url::{GitRef, GitUrl};
use crate::resolve::catalog::GitCatalog;
use crate::resolve::source::discover::{Installable, SourceIndex};
use indexmap::{IndexMap, IndexSet};

/// Picks among the things that a repository offers, or refuses to.
pub(crate) type Picker<'a> = &'a dyn Fn(&[Installable]) -> Result<Vec<Id>>;

pub(in crate::ops) fn offered_by(
    mut offered: Vec<Installable>,
    source: &Source,
) -> Result<Vec<Installable>> {
    offered.retain(|installable| !installable.is_hidden);
    if offered.is_empty() {
        let message = format!("{} has no space, plugin or skill", source.git);
        return Err(Error::new(ErrorKind::NotFound, message).hint(
            "asp looks for space.toml, marketplace.json, plugin.json and SKILL.md; \
             check the URL and --ref",
        ));
    }
    Ok(offered)
}

/// Declares a source unless it is known, and returns references to the things that are `wanted` of
/// it, each a `NAME` or `NAME@SELECTOR`. If none is named and the choice is not obvious, `pick`
/// asks. Their dependencies come with them, except those that are `composed` already.
pub(crate) fn from_source(
    catalog: &GitCatalog,
    sources: &mut IndexMap<Id, Source>,
    source: Source,
    wanted: &[String],
    composed: &[SpaceRef],
    pick: Picker,
) -> Result<Vec<SpaceRef>> {
    if !wanted.is_empty() {
        catalog.sources.pick_from(&source.git);
    }
    let commit = catalog
        .sources
        .tip(&source.git, source.reference.as_ref())?;
    let index = SourceIndex::new(&commit, &source).with_submodules(&catalog.sources);
    let mut chosen = Vec::new();
    for text in wanted {
        let (name, at_selector) = text.split_at(text.find('@').unwrap_or(text.len()));
        chosen.push((index.resolve_name(name)?, at_selector));
    }
    if wanted.is_empty() {
        let mut all = index.all()?;
        // What a submodule offers does not make the repository's own plugin less obvious.
        all.retain(|installable| !installable.is_hidden);
        if obvious_choice(&all).is_none() {
            all = index.all_with_submodules()?;
        }
        let offered = offered_by(all, &source)?;
        let ids = match obvious_choice(&offered) {
            Some(only) => vec![only.name.clone()],
            None => pick(&offered)?,
        };
        chosen.extend(ids.into_iter().map(|id| (id, "")));
    }

    index.expect(chosen.iter().map(|(id, _)| id))?;
    let source_name = declare(sources, source.clone());
    // A dependency must not replace the version that the user has chosen.
    let is_composed = |id: &Id| {
        composed.iter().any(|known| {
            known.id == *id && matches!(&known.place, Place::Source(name) if *name == source_name)
        })
    };
    let mut names = IndexSet::new();
    for (id, at_selector) in &chosen {
        for needed in index.dependencies(id)? {
            if !is_composed(&needed) && !chosen.iter().any(|(other, _)| *other == needed) {
                names.insert(needed.to_string());
            }
        }
        names.insert(format!("{id}{at_selector}"));
    }

    let mut references = Vec::new();
    for name in names {
        references.push(format!("space:{source_name}/{name}").parse()?);
    }
    Ok(references)
}

/// The only space or plugin, which includes the skills; or else the only skill.
fn obvious_choice(offered: &[Installable]) -> Option<&Installable> {
    if let [only] = offered {
        return Some(only);
    }
    let packages: Vec<&Installable> = offered
        .iter()
        .filter(|installable| installable.layout != Layout::Skill)
        .collect();
    match packages[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// The name of a source in `sources`. A new one is added under its repository's name. If that is
/// taken, its owner tells the two apart, or within one repository its folder or ref.
pub(crate) fn declare(sources: &mut IndexMap<Id, Source>, source: Source) -> Id {
    let is_same = |known: &Source| {
        known.git.is_same_repository(&source.git)
            && (&known.reference, &known.path) == (&source.reference, &source.path)
    };
    if let Some((name, _)) = sources.iter().find(|(_, known)| is_same(known)) {
        return name.clone();
    }
    let mut name = plain_name(&source);
    if let Some(holder) = sources.get(&name) {
        let qualified = if holder.git.is_same_repository(&source.git) {
            let folder = source
                .path
                .as_ref()
                .and_then(|path| path.file_name()?.to_str());
            let part = folder.or(source.reference.as_ref().map(GitRef::as_str));
            part.map(|part| format!("{name}-{part}"))
        } else {
            source.git.owner().map(|owner| format!("{owner}-{name}"))
        };
        name = qualified.map_or(name, |text| Id::derive(&text));
    }
    let name = name.distinct(|name| sources.contains_key(name));
    sources.insert(name.clone(), source);
    name
}

fn plain_name(source: &Source) -> Id {
    match source.git.repository_name() {
        "." | ".." => Id::derive("here"),
        name => Id::derive(name),
    }
}

/// Lists what a repository offers. The caller's hint says how to choose.
pub(crate) fn several_choices(url: &str, offered: &[Installable]) -> Error {
    const MAX_SHOWN: usize = 40;
    let mut message = format!("{} has several things to choose from:", printable(url));
    for installable in offered.iter().take(MAX_SHOWN) {
        message += &format!("\n  {}  {}", installable.name, installable.summary());
    }
    if offered.len() > MAX_SHOWN {
        let hidden = offered.len() - MAX_SHOWN;
        message += &format!("\n  and {hidden} more, which `asp add --list` shows");
    }
    Error::new(ErrorKind::Usage, message)
}

/// The URL without any credentials in it.
pub(in crate::ops) fn printable(url: &str) -> String {
    match url.parse::<GitUrl>() {
        Ok(url) => url.to_string(),
        Err(_) => "the repository".to_owned(),
    }
}
