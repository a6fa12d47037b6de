//! `asp add` and `asp remove`.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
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
use crate::model::lock::{Layout, Revision};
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

/// Picks among the things that a repository offers, or refuses to.
pub(crate) type Picker<'a> = &'a dyn Fn(&[Installable]) -> Result<Vec<Id>>;

/// Shows a new space and its grants to the user, before anything is written.
pub(crate) type Preview<'a> = &'a dyn Fn(&Member, &[Grant]);

pub(crate) struct AddOptions<'a> {
    /// A reference, a space's folder, or a repository.
    pub what: &'a str,
    /// What to take from the repository, or further references.
    pub names: &'a [String],
    pub target: Option<&'a str>,
    /// The branch, tag or commit to follow.
    pub reference: Option<GitRef>,
    /// Whether to update the lock and the bundle too.
    pub install: bool,
    pub pick: Picker<'a>,
    pub preview: Preview<'a>,
}

/// What `asp add` or `asp remove` did.
#[derive(Debug, Serialize)]
pub(crate) struct Edited {
    pub target: String,
    /// The references that were added or removed. There are none if there was nothing to do.
    pub references: Vec<String>,
    pub installed: Option<InstallReport>,
}

pub(crate) fn add(ctx: &Context, options: &AddOptions) -> Result<Edited> {
    let (project, _project_lock) = Project::lock(ctx)?;
    let target = own_target(&project, options.target)?;
    let resolver = Resolver::new(ctx, &project, FetchPolicy::Newest)?;
    let mut edit = ManifestEdit::new(project.manifest_text())?;

    let mut compose = project.target(&target)?.compose;
    let mut references = Vec::new();
    if let Some(first) = as_reference(ctx, &project, options.what)? {
        references.push(first);
        for name in options.names {
            references.push(name.parse()?);
        }
    } else {
        let source = as_repository(ctx, options.what, options.reference.clone())?;
        let mut sources = project.manifest.sources.clone();
        references = from_source(
            &resolver.catalog,
            &mut sources,
            source,
            options.names,
            &compose,
            options.pick,
        )?;
        for (name, source) in &sources {
            if !project.manifest.sources.contains_key(name) {
                edit.add_source(name, source);
            }
        }
    }

    let mut added = Vec::new();
    for reference in references {
        if compose.contains(&reference) {
            continue;
        }
        // Another version of a space that the target has already takes that one's place.
        let is_same_space =
            |known: &SpaceRef| known.place == reference.place && known.id == reference.id;
        match compose.iter().position(is_same_space) {
            Some(position) => edit.replace(&target, position, reference.as_str())?,
            None => edit.add(&target, reference.as_str())?,
        }
        added.push(reference.to_string());
        compose.push(reference);
    }
    let mut installed = None;
    if !added.is_empty() {
        installed = apply(
            ctx,
            &project,
            resolver,
            &edit,
            &target,
            options.install,
            options.preview,
        )?;
    }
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
    let (project, _project_lock) = Project::lock(ctx)?;
    let target = own_target(&project, target)?;
    let compose = project.target(&target)?.compose;
    let wanted = name.strip_prefix("space:").unwrap_or(name);

    let mut positions = Vec::new();
    let mut references = Vec::new();
    let mut places_with_that_id = IndexSet::new();
    for (position, reference) in compose.iter().enumerate() {
        if is_called(reference, wanted) {
            positions.push(position);
            references.push(reference.to_string());
        }
        if reference.id.as_str() == wanted {
            places_with_that_id.insert(&reference.place);
        }
    }
    if references.is_empty() {
        let suggestions = choices(wanted, compose.iter().map(|reference| &reference.id));
        ctx.warn(format!(
            "the target `{target}` does not compose `{name}`; {suggestions}"
        ));
        return Ok(Edited {
            target,
            references,
            installed: None,
        });
    }
    if places_with_that_id.len() > 1 {
        return Err(
            Error::new(ErrorKind::Usage, format!("`{name}` is ambiguous"))
                .hint(format!("name one of {}", references.join(", "))),
        );
    }
    if references.len() == compose.len() {
        let message = format!("`{name}` is the last space of the target `{target}`");
        return Err(
            Error::new(ErrorKind::Usage, message).hint("add another first, or delete the target")
        );
    }

    let mut edit = ManifestEdit::new(project.manifest_text())?;
    // Entries are removed from the end, so that the earlier positions stay right.
    for position in positions.into_iter().rev() {
        edit.remove(&target, position)?;
    }
    let resolver = Resolver::new(ctx, &project, FetchPolicy::Newest)?;
    let no_preview: Preview = &|_, _| {};
    let installed = apply(ctx, &project, resolver, &edit, &target, install, no_preview)?;
    Ok(Edited {
        target,
        references,
        installed,
    })
}

/// Whether `name` is a reference's text with or without its selector, its id, or its source.
fn is_called(reference: &SpaceRef, name: &str) -> bool {
    let text = reference.as_str().trim_start_matches("space:");
    let without_selector = text.split('@').next().unwrap_or(text);
    let is_its_source =
        matches!(&reference.place, Place::Source(source) if source.as_str() == name);
    name == text || name == without_selector || name == reference.id.as_str() || is_its_source
}

/// The named target, or the only one, provided that the project's manifest defines it.
fn own_target(project: &Project, named: Option<&str>) -> Result<String> {
    let name = project.one_target(named)?;
    if !project.is_in_lock(&name) {
        let message = "that target is one of your defaults, and not the project's";
        return Err(
            Error::new(ErrorKind::Usage, message).hint("edit default-targets.toml in ASP_HOME")
        );
    }
    Ok(name)
}

/// Checks that the edited manifest resolves, and only then writes it.
fn apply(
    ctx: &Context,
    project: &Project,
    resolver: Resolver,
    edit: &ManifestEdit,
    target: &str,
    install: bool,
    preview: Preview,
) -> Result<Option<InstallReport>> {
    let project = Project::parse(ctx, project.root.clone(), edit.finish())?;
    let names = [target.to_owned()];
    let resolution = resolver.resolve(&project, &names, &Unpin::Nothing)?;

    let before = resolution
        .previous
        .as_ref()
        .and_then(|lock| lock.targets.get(target));
    for space in resolution.spaces(target)? {
        let was_loaded = before.is_some_and(|before| before.load_order.contains(&space.key));
        // The user has written the project's own spaces, and needs no preview of them.
        let is_own = resolution.lock.spaces[&space.key].commit == Revision::Project;
        if !was_loaded && !is_own {
            let member = Member::read(&space)?;
            preview(&member, &grants::of(&member)?);
        }
    }

    let manifest = PendingWrite::prepare(&project.manifest_path(), project.manifest_text())?;
    if !install {
        manifest.commit()?;
        return Ok(None);
    }
    let built = install::build(ctx, &project, &resolution, &names, None)?;
    let report = install::commit(ctx, &project, &resolution, &built, Some(manifest))?;
    install::download_packages(ctx, &built);
    Ok(Some(report))
}

/// The reference that `text` spells out, or that stands for the space folder that it names.
fn as_reference(ctx: &Context, project: &Project, text: &str) -> Result<Option<SpaceRef>> {
    // `spaces:` fails to parse, with a better message than a repository's address would get.
    if text.starts_with("space:") || text.starts_with("spaces:") {
        return Ok(Some(text.parse()?));
    }
    // A space that is a git repository is added as a source, so that it gets pinned.
    let dir = ctx.absolute(Path::new(text));
    if !is_space_folder(&dir) || dir.join(".git").exists() {
        return Ok(None);
    }
    let Ok(relative) = dir.strip_prefix(&project.root) else {
        return Ok(Some(format!("space:path:{}@dev", dir.display()).parse()?));
    };
    let relative = relative.to_string_lossy();
    if let Some(id) = relative.strip_prefix("spaces/")
        && let Ok(reference) = format!("space:project:{id}").parse()
    {
        return Ok(Some(reference));
    }
    Ok(Some(format!("space:path:./{relative}@dev").parse()?))
}

fn as_repository(ctx: &Context, text: &str, reference: Option<GitRef>) -> Result<Source> {
    let is_bare_word = !text.starts_with('-') && !text.contains(['/', ':']);
    if is_bare_word && !ctx.absolute(Path::new(text)).is_dir() {
        let message = format!("`{text}` is neither a space reference nor a repository");
        return Err(Error::new(ErrorKind::Usage, message).hint(
            "write `space:ID@stable` for a space of the registry, \
             or give `owner/repo` or a git URL",
        ));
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
    let source = as_repository(ctx, url, reference)?;
    let resolver = Resolver::new(ctx, &Project::or_defaults(ctx)?, FetchPolicy::Newest)?;
    let commit = resolver
        .catalog
        .sources
        .tip(&source.git, source.reference.as_ref())?;
    offered_by(&SourceIndex::new(&commit, &source), &source)
}

fn offered_by(index: &SourceIndex, source: &Source) -> Result<Vec<Installable>> {
    let mut offered = index.all()?;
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
    let commit = catalog
        .sources
        .tip(&source.git, source.reference.as_ref())?;
    let index = SourceIndex::new(&commit, &source);
    let mut chosen = Vec::new();
    for text in wanted {
        let (name, at_selector) = text.split_at(text.find('@').unwrap_or(text.len()));
        chosen.push((index.id_of(name)?, at_selector));
    }
    if wanted.is_empty() {
        let offered = offered_by(&index, &source)?;
        let ids = match obvious_choice(&offered) {
            Some(only) => vec![only.name.clone()],
            None => pick(&offered)?,
        };
        chosen.extend(ids.into_iter().map(|id| (id, "")));
    }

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

/// The name of a source in `sources`. A new one is added under its repository's name.
pub(crate) fn declare(sources: &mut IndexMap<Id, Source>, source: Source) -> Id {
    if let Some((name, _)) = sources.iter().find(|(_, known)| **known == source) {
        return name.clone();
    }
    let name = Id::derive(source.git.repository_name()).distinct(|name| sources.contains_key(name));
    sources.insert(name.clone(), source);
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
