//! `asp add` and `asp remove`.

use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use super::edit::ManifestEdit;
use super::install::{self, InstallReport};
use super::prepare::is_space_folder;
use super::resolution::Resolver;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::PendingWrite;
use crate::base::wording::choices;
use crate::model::id::Id;
use crate::model::lock::{Layout, Revision, SpaceKey};
use crate::model::project::Project;
use crate::model::reference::{Place, SpaceRef};
use crate::model::targets::Source;
use crate::model::url::{GitRef, GitUrl};
use crate::resolve::catalog::{FetchPolicy, GitCatalog};
use crate::resolve::solver::Unpin;
use crate::resolve::source::discover::{Installable, SourceIndex};
use crate::resolve::source::locator;
use crate::space::compose::Member;
use crate::space::grants::{self, Grant};

/// Picks among several offers, or refuses to.
pub(crate) type Picker<'a> = &'a dyn Fn(&[Installable]) -> Result<Vec<Id>>;

pub(crate) struct AddOptions<'a> {
    /// A reference, a space's folder, or a repository.
    pub what: &'a str,
    /// What to take from the repository, or further references.
    pub names: &'a [String],
    pub target: Option<&'a str>,
    pub reference: Option<GitRef>,
    pub install: bool,
    pub pick: Picker<'a>,
    /// Is shown each new space before anything is written.
    pub preview: &'a dyn Fn(&Member, &[Grant]),
}

/// What `asp add` or `asp remove` did.
#[derive(Debug, Serialize)]
pub(crate) struct Edited {
    pub target: String,
    /// Empty if there was nothing to do.
    pub references: Vec<String>,
    pub installed: Option<InstallReport>,
}

pub(crate) fn add(ctx: &Context, request: &AddOptions) -> Result<Edited> {
    let (project, _guard) = Project::lock(ctx)?;
    let target = own_target(&project, request.target)?;
    let resolver = Resolver::new(ctx, &project, FetchPolicy::Newest)?;
    let mut edit = ManifestEdit::new(project.text.as_deref().unwrap_or_default())?;
    let references = match plain_reference(ctx, &project, request.what)? {
        Some(first) => [Ok(first)]
            .into_iter()
            .chain(request.names.iter().map(|name| Ok(name.parse()?)))
            .collect::<Result<_>>()?,
        None => {
            let mut sources = project.manifest.sources.clone();
            let source = repository(ctx, request.what, request.reference.clone())?;
            let references = from_source(
                &resolver.catalog,
                &mut sources,
                source,
                request.names,
                request.pick,
            )?;
            sources
                .iter()
                .skip(project.manifest.sources.len())
                .for_each(|(name, source)| edit.add_source(name, source));
            references
        }
    };

    let (mut compose, mut added) = (project.target(&target)?.compose, Vec::new());
    for reference in references {
        match compose
            .iter()
            .position(|known| (&known.place, &known.id) == (&reference.place, &reference.id))
        {
            _ if compose.contains(&reference) => continue,
            Some(position) => edit.replace(&target, position, reference.as_str())?,
            None => edit.add(&target, reference.as_str())?,
        }
        added.push(reference.to_string());
        compose.push(reference);
    }
    let installed = if added.is_empty() {
        None
    } else {
        apply(
            ctx,
            &project,
            resolver,
            &edit,
            &target,
            request.install,
            request.preview,
        )?
    };
    Ok(Edited {
        target,
        references: added,
        installed,
    })
}

pub(crate) fn remove(
    ctx: &Context,
    name: &str,
    target: Option<&str>,
    install: bool,
) -> Result<Edited> {
    let (project, _guard) = Project::lock(ctx)?;
    let target = own_target(&project, target)?;
    let compose = project.target(&target)?.compose;
    let wanted = name.strip_prefix("space:").unwrap_or(name);
    let is_meant = |reference: &SpaceRef| {
        let body = reference.as_str().trim_start_matches("space:");
        [
            body,
            body.split('@').next().unwrap_or(body),
            reference.id.as_str(),
        ]
        .contains(&wanted)
            || matches!(&reference.place, Place::Source(source) if source.as_str() == wanted)
    };
    let references: Vec<String> = compose
        .iter()
        .filter(|reference| is_meant(reference))
        .map(ToString::to_string)
        .collect();
    if references.is_empty() {
        ctx.warn(format!(
            "the target `{target}` does not compose `{name}`; {}",
            choices(wanted, compose.iter().map(|reference| &reference.id))
        ));
        return Ok(Edited {
            target,
            references,
            installed: None,
        });
    }
    let namesakes: indexmap::IndexSet<&Place> = compose
        .iter()
        .filter(|known| known.id.as_str() == wanted)
        .map(|known| &known.place)
        .collect();
    if namesakes.len() > 1 {
        return Err(Error::unsorted(format!("`{name}` is ambiguous"))
            .hint(format!("name one of {}", references.join(", "))));
    }
    if references.len() == compose.len() {
        return Err(Error::unsorted(format!(
            "`{name}` is the last space of the target `{target}`"
        ))
        .hint("add another first, or delete the target"));
    }
    let mut edit = ManifestEdit::new(project.text.as_deref().unwrap_or_default())?;
    compose
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, reference)| is_meant(reference))
        .try_for_each(|(position, _)| edit.remove(&target, position))?;
    let installed = apply(
        ctx,
        &project,
        Resolver::new(ctx, &project, FetchPolicy::Newest)?,
        &edit,
        &target,
        install,
        &|_, _| {},
    )?;
    Ok(Edited {
        target,
        references,
        installed,
    })
}

fn own_target(project: &Project, named: Option<&str>) -> Result<String> {
    Some(project.one_target(named)?)
        .filter(|name| project.locks(name))
        .ok_or_else(|| {
            Error::unsorted("that target is one of your defaults, and not the project's")
                .hint("edit default-targets.toml in ASP_HOME")
        })
}

/// Checks that the edited manifest resolves, and only then writes it.
fn apply(
    ctx: &Context,
    project: &Project,
    resolver: Resolver,
    edit: &ManifestEdit,
    target: &str,
    install: bool,
    preview: &dyn Fn(&Member, &[Grant]),
) -> Result<Option<InstallReport>> {
    let (text, names) = (edit.finish(), [target.to_owned()]);
    let project = Project::new(ctx, project.root.clone(), Some(text.clone()))?;

    let resolution = resolver.resolve(&project, &names, &Unpin::Nothing)?;
    let known = resolution
        .previous
        .as_ref()
        .and_then(|lock| lock.targets.get(target))
        .map(|target| &target.load_order);
    let is_new = |key: &SpaceKey| {
        known.is_none_or(|known| !known.contains(key))
            && resolution.lock.spaces[key].commit != Revision::Project
    };
    for space in resolution
        .spaces(target)?
        .iter()
        .filter(|space| is_new(&space.key))
    {
        let member = Member::read(space)?;
        preview(&member, &grants::of(&member)?);
    }
    let manifest = PendingWrite::prepare(&project.manifest_path(), text)?;
    if !install {
        return manifest.commit().map(|()| None);
    }
    let built = install::build(ctx, &project, &resolution, &names, None)?;
    install::commit(ctx, &project, &resolution, &built, Some(manifest)).map(Some)
}

fn plain_reference(ctx: &Context, project: &Project, text: &str) -> Result<Option<SpaceRef>> {
    let dir = ctx.absolute(Path::new(text));
    if text.starts_with("space:") || text.starts_with("spaces:") {
        return Ok(Some(text.parse()?));
    }
    if !is_space_folder(&dir) || dir.join(".git").exists() {
        return Ok(None);
    }
    let inner = dir
        .strip_prefix(&project.root)
        .unwrap_or(&dir)
        .to_string_lossy();
    let own = inner
        .strip_prefix("spaces/")
        .and_then(|id| format!("space:project:{id}").parse().ok());
    Ok(Some(own.map_or_else(
        || {
            format!(
                "space:path:{}{inner}@dev",
                if inner.starts_with('/') { "" } else { "./" }
            )
            .parse()
        },
        Ok,
    )?))
}

fn repository(ctx: &Context, text: &str, reference: Option<GitRef>) -> Result<Source> {
    if !text.starts_with('-')
        && !text.contains(['/', ':'])
        && !ctx.absolute(Path::new(text)).is_dir()
    {
        return Err(Error::unsorted(format!("`{text}` is neither a space reference nor a repository"))
            .hint("write `space:ID@stable` for a space of the registry, or give `owner/repo` or a git URL"));
    }
    locator::parse(ctx, text, reference)
}

/// The document of `asp add --list`.
#[derive(Debug, Serialize)]
pub(crate) struct Offers<'a> {
    offers: Vec<Offer<'a>>,
}

#[derive(Debug, Serialize)]
struct Offer<'a> {
    name: &'a Id,
    kind: Layout,
    description: Option<&'a str>,
}

impl<'a> Offers<'a> {
    pub fn new(installables: &'a [Installable]) -> Self {
        let offers = installables.iter().map(|installable| Offer {
            name: &installable.name,
            kind: installable.layout,
            description: installable.description.as_deref(),
        });
        Self {
            offers: offers.collect(),
        }
    }
}

/// Everything that a repository has to offer.
pub(crate) fn list(
    ctx: &Context,
    url: &str,
    reference: Option<GitRef>,
) -> Result<Vec<Installable>> {
    let source = repository(ctx, url, reference)?;
    let resolver = Resolver::new(ctx, &Project::or_defaults(ctx)?, FetchPolicy::Newest)?;
    offers(&resolver.catalog, &source)
}

fn offers(library: &GitCatalog, source: &Source) -> Result<Vec<Installable>> {
    let offers = SourceIndex::new(
        &library
            .sources
            .tip(&source.git, source.reference.as_ref())?,
        source,
    )
    .offers()?;
    if offers.is_empty() {
        return Err(Error::unsorted(format!("{} has no space, plugin or skill", source.git))
            .hint("asp looks for space.toml, marketplace.json, plugin.json and SKILL.md; check the URL and --ref"));
    }
    Ok(offers)
}

/// Declares a source unless it is known, and returns the references to what is `wanted` of it.
pub(crate) fn from_source(
    library: &GitCatalog,
    sources: &mut IndexMap<Id, Source>,
    source: Source,
    wanted: &[String],
    pick: Picker,
) -> Result<Vec<SpaceRef>> {
    let mut chosen = Vec::new();
    for name in wanted {
        let (name, selector) = name
            .split_once('@')
            .map_or((&**name, String::new()), |(name, selector)| {
                (name, format!("@{selector}"))
            });
        let id = Id::derive(name);
        SourceIndex::new(
            &library
                .sources
                .tip(&source.git, source.reference.as_ref())?,
            &source,
        )
        .find(&id)?;
        chosen.push(format!("{id}{selector}"));
    }
    if wanted.is_empty() {
        let offers = offers(library, &source)?;
        let packages: Vec<&Installable> = offers
            .iter()
            .filter(|offer| offer.layout != Layout::Skill)
            .collect();
        let ids = match (&packages[..], &offers[..]) {
            (&[only], _) | (&[], [only]) => vec![only.name.clone()],
            _ => pick(&offers)?,
        };
        chosen.extend(ids.iter().map(Id::to_string));
    }
    let name = declare(sources, source);
    chosen
        .iter()
        .map(|chosen| Ok(format!("space:{name}/{chosen}").parse()?))
        .collect()
}

pub(crate) fn declare(sources: &mut IndexMap<Id, Source>, source: Source) -> Id {
    let known = sources
        .iter()
        .find(|(_, known)| **known == source)
        .map(|(name, _)| name.clone());
    let name = known.unwrap_or_else(|| {
        Id::derive(source.git.repository_name()).distinct(|name| sources.contains_key(name))
    });
    sources.entry(name.clone()).or_insert(source);
    name
}

/// The error of `asp add` for a repository with several things to choose from.
pub(crate) fn ambiguous(url: &str, offered: &[Installable]) -> Error {
    several_choices(url, offered).hint(format!(
        "name one or more: `asp add {} NAME`",
        printable(url)
    ))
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
fn printable(url: &str) -> String {
    match url.parse::<GitUrl>() {
        Ok(url) => url.to_string(),
        Err(_) => "the repository".to_owned(),
    }
}
