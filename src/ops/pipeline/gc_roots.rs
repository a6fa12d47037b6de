//! What commands record so that `gc` keeps what they use.

use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::{digest, files, syntax};
use crate::model::lock::Lock;
use crate::model::project::Project;
use crate::resolve::registry::Registry;
use crate::store::git::{self, Mirror};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct KnownProject {
    pub root: PathBuf,
}

/// Makes `gc` respect a project's lock.
pub(crate) fn remember(ctx: &Context, root: &Path) -> Result<()> {
    let file = ctx.home.area(Area::Projects).join(digest::name_of(root));
    let known = KnownProject {
        root: root.to_owned(),
    };
    files::save(&file, serde_json::to_vec(&known)?)
}

/// The mirrors that a project may read, whether or not they exist.
pub(crate) fn mirrors<'a>(ctx: &'a Context, project: &Project, lock: &Lock) -> Vec<Mirror<'a>> {
    let mut urls = Vec::new();
    for source in project.manifest.sources.values() {
        urls.push(&source.git);
    }
    if let Some(registry) = &project.manifest.registry {
        urls.push(&registry.url);
    }
    for space in lock.spaces.values() {
        if let Some(source) = &space.source {
            urls.extend(&source.repository);
            urls.push(&source.declared.git);
        }
    }
    let mut of_submodules = Vec::new();
    for space in lock.spaces.values() {
        let source = space.source.as_ref();
        let own = source.map(|source| source.repository.as_ref().unwrap_or(&source.declared.git));
        for submodule in space.external.submodules.values() {
            let base = match own {
                Some(url) => Ok(url.anchored_at(&project.root)),
                None => Registry::select(ctx, project.registry_url().as_ref()).address(),
            };
            // An address that cannot be worked out has no mirror.
            of_submodules.extend(base.ok().and_then(|base| base.join(&submodule.git).ok()));
        }
    }
    urls.extend(&of_submodules);
    let distinct: IndexMap<&str, _> = urls.into_iter().map(|url| (url.as_str(), url)).collect();
    let mut mirrors = Vec::new();
    for url in distinct.values() {
        let url = url.anchored_at(&project.root);
        mirrors.push(Mirror::new(ctx, &url, git::Extent::Whole));
        mirrors.push(Mirror::new(ctx, &url, git::Extent::Shallow));
        mirrors.push(Mirror::new(ctx, &url, git::Extent::Partial));
    }
    mirrors
}

/// A run of spaces that no lock has, such as one with `--with`.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct UnlockedRun {
    pub unlocked: String,
    pub project: PathBuf,
}

/// The file that exists while a collection is due. Its date says since when.
pub(in crate::ops) fn due_marker(ctx: &Context) -> PathBuf {
    ctx.home.area(Area::Locks).join("collection-due")
}

/// Notes that a bundle has been built, which may have superseded another.
pub(crate) fn note_build(ctx: &Context) -> Result<()> {
    if due_marker(ctx).exists() {
        return Ok(());
    }
    // It is empty, and a staged copy that a kill left among the locks would stay for good.
    fs_err::create_dir_all(ctx.home.area(Area::Locks))?;
    Ok(fs_err::write(due_marker(ctx), "")?)
}

/// Keeps the bundle of a run that no launch record leads to.
pub(crate) fn note_unlocked_run(ctx: &Context, project: &Path, bundle: String) {
    let name = Digest::default().add_path(project).add(&bundle).name();
    let run = UnlockedRun {
        unlocked: bundle,
        project: project.to_owned(),
    };
    let write = || {
        files::replace(
            &ctx.home.area(Area::Launches).join(name),
            syntax::pretty(&run)?,
        )
    };
    // Nothing is collected in a store that cannot be written.
    if let Err(error) = write() {
        tracing::debug!("cannot note the run: {error}");
    }
}
