//! Creating and looking into a registry.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::choices;
use crate::base::{files, limits, shell, syntax};
use crate::model::id::{Id, space_path};
use crate::model::project::Project;
use crate::model::space_manifest::{SPACE_MANIFEST, SpaceManifest};
use crate::model::url::GitUrl;
use crate::resolve::registry::dist_tags::{DistTags, SpaceTags};
use crate::resolve::registry::yanks::Yank;
use crate::resolve::registry::{Registry, local_dir, template};
use crate::store::git::{FileMode, LocalRepo, Repo, seed};
use crate::store::volume::{DiskVolume, Volume};

/// The registry that this project's references read.
pub(crate) fn registry(ctx: &Context) -> Result<Registry<'_>> {
    let project = Project::or_defaults(ctx)?;
    Ok(Registry::select(ctx, project.registry_url().as_ref()))
}

/// The checkout that authors work in.
pub(crate) fn local(ctx: &Context) -> Registry<'_> {
    Registry::select(ctx, None)
}

/// The checkout to publish from. Inside a project, it must belong to that project's registry.
pub(crate) fn for_publishing(ctx: &Context) -> Result<Registry<'_>> {
    if ctx.registry.is_some() {
        return Ok(local(ctx));
    }
    let Some(url) = Project::or_defaults(ctx)?.registry_url() else {
        return Ok(local(ctx));
    };
    let own = local_dir(ctx);
    let is_checkout = |dir: &Path| dir.join(".git").exists();
    if is_checkout(&own) && LocalRepo::at(ctx, &own).is_clone_of(&url)? {
        return Ok(local(ctx));
    }
    if let Some(dir) = url.local_path().filter(|dir| is_checkout(dir)) {
        return Ok(Registry::checkout(ctx, dir.to_owned()));
    }
    if let Some(dir) = files::checkout_root(&ctx.cwd)
        && LocalRepo::at(ctx, dir).is_clone_of(&url)?
    {
        return Ok(Registry::checkout(ctx, dir.to_owned()));
    }
    let message = format!(
        "this project's registry is {url}, and {} is not a clone of it",
        own.display()
    );
    let hint = format!(
        "clone it with `asp repo init --clone {}`, or name the checkout to use with --registry DIR",
        shell::quote(url.as_str())
    );
    Err(Error::new(ErrorKind::Conflict, message).hint(hint))
}

/// `asp repo init`. Returns the registry's folder, and whether it is new.
pub(crate) fn init(
    ctx: &Context,
    clone: Option<&GitUrl>,
    with_manager: bool,
) -> Result<(PathBuf, bool)> {
    let dir = local_dir(ctx);
    let is_new = match clone {
        Some(url) => clone_registry(ctx, &url.anchored_at(&ctx.cwd), &dir, with_manager)?,
        None => create_registry(ctx, &dir, with_manager)?,
    };
    Ok((dir, is_new))
}

/// Returns whether the registry is new.
fn create_registry(ctx: &Context, dir: &Path, with_manager: bool) -> Result<bool> {
    let is_new = template::is_vacant(dir)?;
    if is_new {
        template::create(ctx, dir, with_manager)?;
    }
    // This fails if the folder holds something other than a usable repository.
    Repo::open(ctx, dir)?;
    Ok(is_new)
}

/// Returns whether it cloned. A registry that is there already gives way only if it is the
/// untouched template, which any command may have created along the way.
fn clone_registry(ctx: &Context, url: &GitUrl, dir: &Path, with_manager: bool) -> Result<bool> {
    Project::policy_here(ctx)?.check_source(url)?;
    let _registry_lock = local(ctx).lock()?;
    let is_vacant = template::is_vacant(dir)?;
    if !is_vacant && !seed::is_untouched(ctx, dir)? {
        if !LocalRepo::at(ctx, dir).is_clone_of(url)? {
            ctx.warn(format!(
                "{url} was not cloned; to use it, move {} away or name it in `[registry] url`",
                dir.display()
            ));
        }
        return Ok(false);
    }
    files::publish(dir, |staging| {
        let clone = LocalRepo::clone_from(ctx, url, staging)?;
        // The remote's HEAD may name a branch that nobody has pushed, or the remote may be empty.
        if !clone.has_head()? && !clone.check_out_any_remote_branch()? {
            template::fill(ctx, staging, with_manager)?;
        }
        // A clone that asp cannot read must not take the template's place.
        Repo::open(ctx, staging)?;
        if !is_vacant {
            files::discard(dir)?;
        }
        Ok(())
    })?;
    Ok(true)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RegistryStatus {
    pub repo_path: PathBuf,
    pub branch: String,
    pub clean: bool,
    pub modified: Vec<String>,
    pub staged: Vec<String>,
    pub untracked: Vec<String>,
    pub spaces: Vec<Id>,
    pub dist_tags: DistTags,
}

pub(crate) fn status(ctx: &Context) -> Result<RegistryStatus> {
    let registry = local(ctx);
    let dir = registry.working_tree()?;
    let checkout = LocalRepo::at(ctx, dir);
    let uncommitted = checkout.uncommitted_paths()?;
    Ok(RegistryStatus {
        repo_path: dir.to_owned(),
        branch: checkout.branch_name()?,
        clean: uncommitted.is_empty(),
        modified: uncommitted.modified,
        staged: uncommitted.staged,
        untracked: uncommitted.untracked,
        spaces: space_ids(&DiskVolume(dir.to_owned()))?,
        dist_tags: (*registry.dist_tags()?).clone(),
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tags {
    pub space_id: Id,
    pub versions: Vec<String>,
    pub dist_tags: SpaceTags,
    /// Those of the versions that were withdrawn.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub yanked: IndexMap<String, Yank>,
}

pub(crate) fn tags(ctx: &Context, id: Id) -> Result<Tags> {
    let registry = registry(ctx)?;
    let versions = registry
        .releases(&id)?
        .iter()
        .map(|release| format!("v{}", release.version))
        .collect();
    let yanks = registry.yanks()?;
    let yanked = yanks
        .for_space(&id)
        .map(|(version, yank)| (format!("v{version}"), yank.clone()));
    Ok(Tags {
        versions,
        yanked: yanked.collect(),
        dist_tags: registry.dist_tags()?.for_space(&id),
        space_id: id,
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpaceList {
    pub repo_path: String,
    pub spaces: Vec<ListedSpace>,
}

#[derive(Serialize)]
pub(crate) struct ListedSpace {
    pub id: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<semver::Version>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub tags: SpaceTags,
    path: String,
}

/// The folders in `spaces/` that have a manifest and a valid name.
fn space_ids(volume: &dyn Volume) -> Result<Vec<Id>> {
    let Some(folder) = volume.find(Path::new("spaces"))? else {
        return Ok(Vec::new());
    };
    let mut ids = Vec::new();
    for entry in volume.list(&folder)? {
        if entry.mode == FileMode::Folder
            && volume.child(&entry, SPACE_MANIFEST.as_ref())?.is_some()
            && let Ok(id) = entry.name.to_string_lossy().parse()
        {
            ids.push(id);
        }
    }
    Ok(ids)
}

/// A checkout's working tree, or a remote's newest commit.
pub(in crate::ops) fn newest_files(registry: &Registry) -> Result<Box<dyn Volume>> {
    if registry.is_local() {
        return Ok(Box::new(DiskVolume(registry.working_tree()?.to_owned())));
    }
    Ok(Box::new(registry.commit(&registry.head()?)?))
}

/// `asp spaces list`.
pub(crate) fn spaces(ctx: &Context) -> Result<SpaceList> {
    spaces_in(ctx, &registry(ctx)?)
}

pub(in crate::ops) fn spaces_in(ctx: &Context, registry: &Registry) -> Result<SpaceList> {
    let volume = newest_files(registry)?;
    let mut spaces = Vec::new();
    for id in space_ids(&*volume)? {
        let mut space = ListedSpace {
            version: None,
            description: None,
            tags: registry.dist_tags()?.for_space(&id),
            path: format!("{}/{}", registry.name(), space_path(&id)),
            id,
        };
        match read_manifest(&*volume, &space.id) {
            Ok(manifest) => {
                space.description = manifest.summary().map(str::to_owned);
                space.version = manifest.version;
            }
            // One broken space must not hide the others.
            Err(error) => ctx.warn(error),
        }
        spaces.push(space);
    }
    Ok(SpaceList {
        repo_path: registry.name(),
        spaces,
    })
}

fn read_manifest(volume: &dyn Volume, id: &Id) -> Result<SpaceManifest> {
    let file = Path::new(&space_path(id)).join(SPACE_MANIFEST);
    let text = volume.read_text(&file, limits::CONFIG_BYTES)?;
    syntax::toml(&file, &text.unwrap_or_default())
}

/// A space's folder in the registry's working tree.
pub(crate) fn path(ctx: &Context, id: &Id) -> Result<PathBuf> {
    space_dir(local(ctx).working_tree()?, id)
}

/// A space's folder in the checkout `root`.
pub(in crate::ops) fn space_dir(root: &Path, id: &Id) -> Result<PathBuf> {
    let dir = root.join(space_path(id));
    if dir.is_dir() {
        return Ok(dir);
    }
    let message = format!("the registry {} has no space `{id}`", root.display());
    let known = space_ids(&DiskVolume(root.to_owned()))?;
    Err(Error::new(ErrorKind::NotFound, message).hint(choices(id.as_str(), known)))
}

/// The first half of `asp repo gc`: packs the registry.
pub(crate) fn repack(ctx: &Context, prune_global_lock: bool) -> Result<()> {
    let registry = local(ctx);
    let checkout = LocalRepo::at(ctx, registry.working_tree()?);
    let _registry_lock = registry.lock()?;
    checkout.repack()?;
    if prune_global_lock {
        files::remove(&ctx.home.root().join("global-lock.json"))?;
    }
    Ok(())
}
