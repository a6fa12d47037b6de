//! `asp gc`: frees what no known project pins and no run holds. History and jobs are left alone.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::install::MODULES;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{digest, files, syntax};
use crate::harness::HISTORY_LINK;
use crate::harness::bundle::Index;
use crate::harness::bundle::record::LaunchRecord;
use crate::model::id::folder_name;
use crate::model::lock::Lock;
use crate::model::project::{MANIFEST, Project};
use crate::resolve::catalog::PinRecord;
use crate::resolve::solver::Pin;
use crate::store::git::{Extent, Mirror};

#[derive(Serialize, Deserialize)]
struct KnownProject {
    root: PathBuf,
}

/// Makes `gc` respect a project's lock.
pub(crate) fn remember(ctx: &Context, root: &Path) -> Result<()> {
    files::replace_private(
        &ctx.home.area(Area::Projects).join(digest::name_of(root)),
        serde_json::to_vec(&KnownProject {
            root: root.to_owned(),
        })?,
    )
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Collected {
    pub dry_run: bool,
    pub removed: usize,
    pub bytes_freed: u64,
}

/// The mirrors that a project may read.
pub(crate) fn mirrors(ctx: &Context, project: &Project, lock: &Lock) -> Vec<PathBuf> {
    let declared = project
        .manifest
        .sources
        .values()
        .map(|source| &source.git)
        .chain(
            project
                .manifest
                .registry
                .iter()
                .map(|registry| &registry.url),
        );
    let locked = lock
        .spaces
        .values()
        .flat_map(|space| &space.source)
        .flat_map(|source| source.repository.iter().chain([&source.declared.git]));
    let urls: indexmap::IndexMap<&str, _> = declared
        .chain(locked)
        .map(|url| (url.as_str(), url.anchored_at(&project.root)))
        .collect();
    urls.values()
        .flat_map(|url| {
            [Extent::Whole, Extent::Shallow].map(|extent| Mirror::new(ctx, url, extent).dir())
        })
        .collect()
}

struct Collector<'a> {
    ctx: &'a Context,
    kept: HashSet<PathBuf>,
    report: Collected,
}

pub(crate) fn collect(ctx: &Context, dry_run: bool) -> Result<Collected> {
    let _store = ctx.lock_store(Sharing::Exclusive)?;
    let mut collector = Collector {
        ctx,
        kept: HashSet::new(),
        report: Collected {
            dry_run,
            ..Collected::default()
        },
    };
    collector.mark_projects()?;
    collector.sweep_bundles()?;
    for area in [
        Area::Projects,
        Area::Launches,
        Area::Homes,
        Area::Parts,
        Area::Pins,
        Area::Snapshots,
        Area::Mirrors,
    ] {
        for path in collector.entries(area)? {
            if !files::is_staging(&path) && collector.is_needed(area, &path) {
                continue;
            }
            if area == Area::Homes && path.join(HISTORY_LINK).is_symlink() {
                let rest = files::children(&path)?
                    .into_iter()
                    .filter(|entry| entry.file_name() != HISTORY_LINK);
                rest.map(|entry| entry.path())
                    .try_for_each(|path| collector.remove(&path))?;
            } else {
                collector.remove(&path)?;
            }
        }
    }

    for path in files::children(ctx.home.root())?
        .iter()
        .map(fs_err::DirEntry::path)
        .filter(|path| files::is_staging(path))
    {
        // A registry may be in the making there.
        if let Some(_unused) = FileLock::try_acquire(&path, Sharing::Exclusive)? {
            collector.remove(&path)?;
        }
    }
    Ok(collector.report)
}

impl Collector<'_> {
    fn entries(&self, area: Area) -> Result<Vec<PathBuf>> {
        Ok(files::children(&self.ctx.home.area(area))?
            .iter()
            .map(fs_err::DirEntry::path)
            .collect())
    }

    fn remove(&mut self, path: &Path) -> Result<()> {
        self.report.removed += 1;
        self.report.bytes_freed += files::size_of(path)?;
        if self.report.dry_run {
            Ok(())
        } else {
            files::discard(path)
        }
    }

    fn is_needed(&self, area: Area, path: &Path) -> bool {
        // A generated home is named after its bundle. Whether a built copy still exists is unknown.
        let bundle = path
            .file_name()
            .and_then(|name| Some(name.to_str()?.split_once('-')?.0))
            .filter(|_| area == Area::Homes);
        let is_of_copy = |bundle: &str| bundle.starts_with("copy");
        self.kept.contains(path)
            || bundle.is_some_and(|bundle| {
                is_of_copy(bundle)
                    || self
                        .kept
                        .contains(&self.ctx.home.area(Area::Bundles).join(bundle))
            })
    }

    fn mark_projects(&mut self) -> Result<()> {
        let (mut roots, mut current) = (
            indexmap::IndexSet::<PathBuf>::from_iter(Project::locate(self.ctx)),
            HashSet::new(),
        );
        for file in self.entries(Area::Projects)? {
            if let Some(KnownProject { root }) = syntax::read_cache(&file)?
                .filter(|known: &KnownProject| known.root.join(MANIFEST).exists())
            {
                roots.insert(root);
                self.kept.insert(file);
            }
        }
        for root in roots {
            let fingerprint = self.mark_project(&root).map_err(|error| {
                error.context("nothing was collected, because what a project pins is unknown")
            })?;
            current.insert((root, fingerprint));
        }
        for file in self.entries(Area::Launches)? {
            if let Some(record) = syntax::read_cache::<LaunchRecord>(&file)?
                .filter(|record| record.build == crate::base::embedded::BUILD)
                && current.contains(&(record.project, record.fingerprint))
            {
                self.kept
                    .extend([file, self.ctx.home.area(Area::Bundles).join(record.bundle)]);
            }
        }
        Ok(())
    }

    /// Returns the project's fingerprint.
    fn mark_project(&mut self, root: &Path) -> Result<String> {
        let (ctx, project) = (self.ctx, Project::read(self.ctx, root.to_owned())?);
        let lock = project.read_lock()?.unwrap_or_default();
        self.kept.extend(mirrors(ctx, &project, &lock));
        for space in lock.spaces.values() {
            let file = PinRecord::file(ctx, &Pin::from(space), &space.integrity);
            if let Some(record) = PinRecord::read(ctx, &file)? {
                self.kept.extend([file, record.dir(ctx)]);
            }
        }
        let (modules, targets) = (root.join(MODULES), project.manifest.targets.keys());
        for folder in targets
            .map(|target| modules.join(folder_name(target)))
            .chain([modules.clone()])
        {
            for path in files::children(&folder)?.iter().map(fs_err::DirEntry::path) {
                if files::is_staging(&path) {
                    self.remove(&path)?;
                } else {
                    self.kept.extend(std::fs::read_link(path));
                }
            }
        }
        Ok(project.fingerprint(project.lock_bytes()?.as_deref()))
    }

    fn sweep_bundles(&mut self) -> Result<()> {
        for dir in self.entries(Area::Bundles)? {
            if !self.kept.contains(&dir)
                && let Some(_unleased) = FileLock::try_acquire(&dir, Sharing::Exclusive)?
            {
                self.remove(&dir)?;
                continue;
            }
            let (index, home) = (Index::read(&dir)?.unwrap_or_default(), &self.ctx.home);
            self.kept.extend(
                index
                    .snapshots
                    .iter()
                    .map(|name| home.area(Area::Snapshots).join(name)),
            );
            self.kept.extend(
                index
                    .parts
                    .iter()
                    .map(|name| home.area(Area::Parts).join(name)),
            );
            self.kept.insert(dir);
        }
        Ok(())
    }
}
