//! Creating and looking into a registry.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::wording::choices;
use crate::base::{files, limits, syntax};
use crate::model::id::{Id, space_path};
use crate::model::project::Project;
use crate::model::space_manifest::{SPACE_MANIFEST, SpaceManifest};
use crate::model::url::GitUrl;
use crate::resolve::registry::dist_tags::{DistTags, SpaceTags};
use crate::resolve::registry::{Registry, template};
use crate::store::git::Git;
use crate::store::volume::{DiskVolume, Mode, Volume};

/// The registry that this project's references read.
pub(crate) fn registry(ctx: &Context) -> Result<Registry<'_>> {
    let project = Project::or_defaults(ctx)?;
    Ok(Registry::select(
        ctx,
        project
            .manifest
            .registry
            .map(|registry| registry.url.anchored_at(&project.root))
            .as_ref(),
    ))
}

/// The checkout that authors work in.
pub(crate) fn local(ctx: &Context) -> Registry<'_> {
    Registry::select(ctx, None)
}

/// Returns the registry's folder, and whether it is new.
pub(crate) fn init(
    ctx: &Context,
    clone: Option<&GitUrl>,
    with_manager: bool,
) -> Result<(PathBuf, bool)> {
    let dir = ctx.registry.clone().unwrap_or_else(|| ctx.home.registry());
    let Some(url) = clone.map(|url| url.anchored_at(&ctx.cwd)) else {
        let is_new = template::is_vacant(&dir)?;
        if is_new {
            template::create(ctx, &dir, with_manager)?;
        }
        return local(ctx).repo().map(|_| (dir, is_new));
    };
    let _lock = local(ctx).lock()?;
    let is_vacant = template::is_vacant(&dir)?;
    if !is_vacant && !template::is_untouched(ctx, &dir)? {
        if Git::new(ctx, &dir)
            .args(["remote", "get-url", "origin"])
            .stdout_if_ok()?
            .as_deref()
            != Some(url.as_str())
        {
            ctx.warn(format!(
                "{url} was not cloned; to use it, move {} away or name it in `[registry] url`",
                dir.display()
            ));
        }
        return Ok((dir, false));
    }
    files::publish(&dir, |staging| {
        let git = || Git::new(ctx, staging).plain_format();
        let cloned = git()
            .args(["clone", "--quiet", "--", url.as_str(), "."])
            .run_networked(&format!("Cloning {url}"), Some(&url))?;
        cloned.map_err(|complaint| Git::unreachable(&url, &complaint))?;
        if git()
            .args(["rev-parse", "--verify", "--quiet", "HEAD"])
            .stdout_if_ok()?
            .is_none()
        {
            // The remote's HEAD names a branch that nobody pushed, or it is a new, empty repository.
            match git()
                .args([
                    "for-each-ref",
                    "--count=1",
                    "--format=%(refname:lstrip=3)",
                    "refs/remotes/origin",
                ])
                .text()?
                .as_str()
            {
                "" => template::fill(ctx, staging, with_manager)?,
                branch => drop(
                    git()
                        .args(["checkout", "--quiet", "--track"])
                        .arg(format!("origin/{branch}"))
                        .run()?,
                ),
            }
        }
        crate::store::git::Repo::open(staging)?;
        if is_vacant {
            Ok(())
        } else {
            files::discard(&dir)
        }
    })?;
    Ok((dir, true))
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
    let output = Git::new(ctx, dir)
        .args([
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=normal",
        ])
        .text()?;
    let entries: Vec<(&str, &str)> = output
        .split('\0')
        .filter_map(|entry| entry.split_at_checked(3))
        .collect();
    let having = |test: fn(&[u8]) -> bool| {
        entries
            .iter()
            .filter(|(code, _)| test(code.as_bytes()))
            .map(|(_, path)| (*path).to_owned())
            .collect()
    };
    Ok(RegistryStatus {
        repo_path: dir.to_owned(),
        branch: Git::new(ctx, dir)
            .args(["branch", "--show-current"])
            .text()?,
        clean: entries.is_empty(),
        modified: having(|code| !b" ?".contains(&code[1])),
        staged: having(|code| !b" ?".contains(&code[0])),
        untracked: having(|code| code[0] == b'?'),
        spaces: ids(&DiskVolume(dir.to_owned()))?,
        dist_tags: (*registry.dist_tags()?).clone(),
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tags {
    pub space_id: Id,
    pub versions: Vec<String>,
    pub dist_tags: SpaceTags,
}

pub(crate) fn tags(ctx: &Context, id: Id) -> Result<Tags> {
    let registry = registry(ctx)?;
    let versions = registry
        .releases(&id)?
        .iter()
        .map(|release| format!("v{}", release.version))
        .collect();
    Ok(Tags {
        versions,
        dist_tags: registry.dist_tags()?.of(&id),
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

fn ids(volume: &dyn Volume) -> Result<Vec<Id>> {
    let (Some(folder), mut ids) = (volume.find(Path::new("spaces"))?, Vec::new()) else {
        return Ok(Vec::new());
    };
    for item in volume
        .list(&folder)?
        .iter()
        .filter(|item| item.mode == Mode::Folder)
    {
        if volume.child(item, SPACE_MANIFEST.as_ref())?.is_some() {
            ids.extend(item.name.to_string_lossy().parse::<Id>());
        }
    }
    Ok(ids)
}

pub(crate) fn spaces(ctx: &Context) -> Result<SpaceList> {
    let registry = registry(ctx)?;
    let volume: Box<dyn Volume> = match registry.working_tree() {
        Ok(dir) => Box::new(DiskVolume(dir.to_owned())),
        Err(_) => Box::new(registry.at_commit(&registry.head()?)?),
    };
    let one = |id: Id| {
        let file = Path::new(&space_path(&id)).join(SPACE_MANIFEST);
        let manifest = volume
            .read_text(&file, limits::CONFIG_BYTES)
            .and_then(|text| syntax::toml::<SpaceManifest>(&file, &text.unwrap_or_default()));
        // One broken space must not hide the others.
        let manifest = manifest
            .inspect_err(|error| ctx.warn(error.to_string()))
            .ok();
        Ok(ListedSpace {
            version: manifest
                .as_ref()
                .and_then(|manifest| manifest.version.clone()),
            description: manifest
                .as_ref()
                .and_then(SpaceManifest::summary)
                .map(str::to_owned),
            tags: registry.dist_tags()?.of(&id),
            path: format!("{}/{}", registry.name(), space_path(&id)),
            id,
        })
    };
    Ok(SpaceList {
        repo_path: registry.name(),
        spaces: ids(&*volume)?.into_iter().map(one).collect::<Result<_>>()?,
    })
}

/// A space's folder in the registry's working tree.
pub(crate) fn path(ctx: &Context, id: &Id) -> Result<PathBuf> {
    let top = local(ctx).working_tree()?.to_owned();
    let dir = top.join(space_path(id));
    if dir.is_dir() {
        return Ok(dir);
    }
    Err(Error::unsorted(format!(
        "the registry {} has no space `{id}`",
        top.display()
    ))
    .hint(choices(id.as_str(), ids(&DiskVolume(top))?)))
}

pub(crate) fn gc(
    ctx: &Context,
    dry_run: bool,
    prune_global_lock: bool,
) -> Result<super::gc::Collected> {
    if !dry_run {
        let registry = local(ctx);
        let (dir, _lock) = (registry.working_tree()?, registry.lock()?);
        // A lock may pin a commit whose tag has moved.
        Git::new(ctx, dir)
            .config("gc.pruneExpire=never")
            .config("gc.autoDetach=false")
            .args(["gc", "--auto", "--quiet"])
            .run()?;
        if prune_global_lock {
            files::remove(&ctx.home.root().join("global-lock.json"))?;
        }
    }
    super::gc::collect(ctx, dry_run)
}
