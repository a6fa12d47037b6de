//! `asp gc`: frees what no known project pins and no run holds. Sessions and jobs are left alone.
//!
//! It marks and then sweeps. The known projects' locks and launch records mark pins, snapshots, mirrors and
//! bundles. Each bundle that stays then marks its working copies, snapshots, parts and packages.

mod automatic;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;
use tracing::debug;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{embedded, files, parallel, seal, syntax, trash};
use crate::bundle::Index;
use crate::bundle::record::LaunchRecord;
use crate::bundle::working::servers::{self, copy::ServerCopy};
use crate::bundle::working::{self, WorkingCopy};
use crate::launch::home;
use crate::launch::home::upkeep::{self, Owner};
use crate::model::id::CommitId;
use crate::model::layer::Layer;
use crate::model::package_set::folder_name;
use crate::model::pin::Pin;
use crate::model::project::Project;
use crate::ops::pipeline::gc_roots::{KnownProject, mirrors};
use crate::ops::registry::marketplace;
use crate::resolve::catalog::PinRecord;
use crate::sandbox;
use crate::store::git::Mirror;
pub(crate) use automatic::{collect_superseded, start_if_due};

/// A log is removed once nothing has been written to it for this long.
const LOG_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// By then the harness that a cost was measured on, or a proof made for, has long been replaced.
const MEASUREMENT_LIFETIME: Duration = Duration::from_secs(180 * 24 * 60 * 60);

/// Folders of `ASP_HOME` that earlier releases wrote, and that nothing reads.
const RETIRED_AREAS: [&str; 1] = ["syncs-v1"];

/// A home that is younger than this, and does not name its owner, may be in the making.
const HOME_WRITING_TIME: Duration = Duration::from_secs(60);

/// The areas in which whatever is not marked goes.
const BY_MARK: [Area; 10] = [
    Area::Projects,
    Area::Launches,
    Area::Parts,
    Area::Packages,
    Area::Versions,
    Area::Pins,
    Area::Snapshots,
    Area::Seals,
    Area::Mirrors,
    Area::Indexes,
];

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Collected {
    pub dry_run: bool,
    pub removed: usize,
    pub bytes_freed: u64,
}

pub(crate) fn collect(ctx: &Context, dry_run: bool) -> Result<Collected> {
    let lock = ctx.lock_store(Sharing::Exclusive)?;
    let mut collector = Collector::new(ctx, Extent::Unused);
    collector.report.dry_run = dry_run;
    let collected = collector.run(lock)?;
    if !dry_run {
        home::report_logouts(ctx)?;
    }
    Ok(collected)
}

/// How much is collected.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Unused,
    Superseded,
}

struct Collector<'a> {
    ctx: &'a Context,
    extent: Extent,
    /// The paths that must stay.
    marked: HashSet<PathBuf>,
    /// Each mirror that a known project reads, by its folder, with the commits that those projects pin.
    pinned_commits: HashMap<PathBuf, (Mirror<'a>, Vec<CommitId>)>,
    /// What has been moved out of the way, or in a dry run would be.
    trash: Vec<PathBuf>,
    report: Collected,
}

fn paths_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = files::children(dir)?;
    Ok(entries.iter().map(fs_err::DirEntry::path).collect())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

impl<'a> Collector<'a> {
    fn new(ctx: &'a Context, extent: Extent) -> Self {
        Self {
            ctx,
            extent,
            marked: HashSet::new(),
            pinned_commits: HashMap::new(),
            trash: Vec::new(),
            report: Collected::default(),
        }
    }

    /// `store_lock` is the sole lock on the store. Deleting is slow, and happens without it.
    fn run(mut self, store_lock: FileLock) -> Result<Collected> {
        let ctx = self.ctx;
        let _activity = ctx.reporter.activity("Looking for what nothing uses");
        self.mark_projects()?;
        if self.extent == Extent::Superseded {
            self.mark_spared()?;
        } else {
            let searched = marketplace::needed_paths(ctx).map_err(|error| {
                error.context("nothing was collected, because your marketplaces are unknown")
            })?;
            self.marked.extend(searched);
        }
        // These come first, because another collection may still be deleting them.
        for area in [Area::Copies, Area::Bundles, Area::Servers, Area::Homes]
            .into_iter()
            .chain(BY_MARK)
        {
            let mut leftovers = paths_in(&ctx.home.area(area))?;
            leftovers.retain(|path| files::is_staging(path));
            self.sweep_paths(leftovers)?;
        }
        self.sweep_copies()?;
        self.sweep_bundles()?;
        self.sweep_servers()?;
        self.sweep_homes()?;
        self.marked.extend(Vec::from_iter(
            self.marked.iter().map(|dir| seal::file(dir)),
        ));
        for area in BY_MARK {
            self.sweep_paths(self.entries(area)?)?;
        }
        self.sweep_expired()?;
        self.sweep_unfinished_registries()?;
        self.sweep_retired_areas()?;
        drop(store_lock);

        if !self.report.dry_run {
            for (mirror, commits) in self.pinned_commits.values() {
                if let Err(error) = mirror.hold_only(commits) {
                    ctx.warn(format!(
                        "the refs in the mirror of {} are not updated: {error}",
                        mirror.url
                    ));
                }
            }
        }

        let seals = ctx.home.area(Area::Seals);
        let counted = self.trash.iter().filter(|path| !path.starts_with(&seals));
        self.report.removed = counted.count();
        // Nobody is told what an automatic collection frees.
        if self.extent == Extent::Unused {
            let sizes = parallel::map(&self.trash, |path| files::size_of(path))?;
            self.report.bytes_freed = sizes.iter().sum();
        }
        if !self.report.dry_run {
            for path in &self.trash {
                trash::put(ctx, path)?;
            }
            trash::empty_or_warn(ctx);
        }
        Ok(self.report)
    }

    fn entries(&self, area: Area) -> Result<Vec<PathBuf>> {
        let mut paths = paths_in(&self.ctx.home.area(area))?;
        paths.retain(|path| !files::is_staging(path));
        Ok(paths)
    }

    fn mark(&mut self, area: Area, name: &str) {
        self.marked.insert(self.ctx.home.area(area).join(name));
    }

    /// Marks a bundle, and the project's working copies of it and its plugins. After an upgrade, the
    /// plugins that did not change have their copies before the new bundle has one.
    fn mark_bundle(&mut self, project: &Path, name: &str) -> Result<()> {
        self.mark(Area::Bundles, name);
        let index = Index::read(&self.ctx.home.area(Area::Bundles).join(name))?;
        let copies = working::folder(self.ctx, project);
        let plugins = index.into_iter().flat_map(|index| index.copies);
        self.marked
            .extend(plugins.map(|plugin| copies.join(plugin)));
        self.marked.insert(copies.join(name));
        Ok(())
    }

    fn remove(&mut self, path: &Path) -> Result<()> {
        debug!("{} is not needed", path.display());
        if self.report.dry_run {
            self.trash.push(path.to_owned());
        } else {
            self.trash.extend(files::set_aside(path)?);
        }
        Ok(())
    }

    fn mark_projects(&mut self) -> Result<()> {
        let mut roots: IndexSet<PathBuf> = Project::locate(self.ctx).into_iter().collect();
        for file in self.entries(Area::Projects)? {
            if let Some(KnownProject { root }) = syntax::read_cache(&file)?
                && Project::exists_at(&root)
            {
                roots.insert(root);
                self.marked.insert(file);
            }
        }
        let give_up = |error: Error| {
            error.context("nothing was collected, because what a project pins is unknown")
        };
        let global = Project::without_manifest(self.ctx, self.ctx.cwd.clone());
        global
            .and_then(|project| self.mark_pins(&project.view(Layer::Global)))
            .map_err(give_up)?;
        let mut fingerprints = HashMap::new();
        for root in roots {
            let fingerprint = self.mark_project(&root).map_err(give_up)?;
            fingerprints.insert(root, fingerprint);
        }
        // A launch record stays, with its bundle, for as long as the warm path would follow it.
        for file in self.entries(Area::Launches)? {
            if let Some(record) = syntax::read_cache::<LaunchRecord>(&file)?
                && record.build == embedded::BUILD
                && fingerprints.get(&record.project) == Some(&record.fingerprint)
            {
                self.marked.insert(file);
                self.mark_bundle(&record.project, &record.bundle)?;
            }
        }
        Ok(())
    }

    /// Marks what one layer's lock pins.
    fn mark_pins(&mut self, project: &Project) -> Result<()> {
        let ctx = self.ctx;
        let lock = project.read_lock()?.unwrap_or_default();
        for mirror in mirrors(ctx, project, &lock) {
            self.marked.insert(mirror.dir());
            let commits = lock
                .spaces
                .values()
                .filter_map(|space| space.commit.commit().cloned());
            let (_, pinned) = self
                .pinned_commits
                .entry(mirror.dir())
                .or_insert((mirror, Vec::new()));
            pinned.extend(commits);
            let submodules = lock
                .spaces
                .values()
                .flat_map(|it| it.external.submodules.values());
            pinned.extend(submodules.map(|submodule| submodule.commit.clone()));
        }
        for space in lock.spaces.values() {
            for (set, dependencies) in &space.server_packages {
                self.mark(Area::Packages, &folder_name(set, dependencies));
            }
            let file = PinRecord::file(ctx, &Pin::from(space), &space.integrity);
            if let Some(record) = PinRecord::read(ctx, &file)? {
                self.marked.insert(file);
                self.marked.insert(record.dir(ctx));
            }
        }
        Ok(())
    }

    /// Marks what one project needs, and returns its fingerprint.
    fn mark_project(&mut self, root: &Path) -> Result<String> {
        let project = Project::read(self.ctx, root.to_owned())?;
        self.mark_pins(&project)?;
        self.mark_pins(&project.view(Layer::Local))?;
        project.fingerprint(&[])
    }

    /// Removes the working copies that neither a project's bundles nor a running harness use.
    fn sweep_copies(&mut self) -> Result<()> {
        for project in self.entries(Area::Copies)? {
            let paths = paths_in(&project)?;
            // A run that starts now finds these taken, and waits for the store.
            let mut unused = Vec::new();
            for dir in paths.iter().filter(|path| path.is_dir()) {
                let is_bundle =
                    !files::is_staging(dir) && !WorkingCopy::at(dir.clone()).is_plugin()?;
                if is_bundle
                    && !self.marked.contains(dir)
                    && let Some(lock) = FileLock::try_acquire(dir, Sharing::Exclusive)?
                {
                    unused.push(lock);
                } else if is_bundle {
                    self.mark_copies_of(dir)?;
                }
            }
            for path in paths.iter().filter(|path| path.is_dir()) {
                let copy = WorkingCopy::at(path.clone());
                if self.marked.contains(path) || self.holds_pinned_work(&copy, &project)? {
                    self.marked.extend([
                        path.clone(),
                        copy.record_file(),
                        working::packages::seal_file(path),
                    ]);
                } else if !self.report.dry_run {
                    copy.keep_changes(self.ctx)?;
                }
            }
            if paths.iter().any(|path| self.marked.contains(path)) {
                self.sweep_paths(paths)?;
            } else {
                self.remove(&project)?;
            }
        }
        Ok(())
    }

    /// Whether a plugin has written files in this copy, and may want them again: a known project
    /// still pins it, or did so lately, perhaps on another branch.
    fn holds_pinned_work(&self, copy: &WorkingCopy, project: &Path) -> Result<bool> {
        let is_marked =
            |area, name: &str| self.marked.contains(&self.ctx.home.area(area).join(name));
        let is_pinned = is_marked(Area::Projects, &name_of(project))
            && copy
                .source()?
                .is_some_and(|source| is_marked(Area::Snapshots, &source.snapshot));
        if !is_pinned && self.extent == Extent::Unused {
            return Ok(false);
        }
        let mut added = copy.added()?.into_iter();
        Ok(added.any(|path| is_pinned || automatic::is_recent(&copy.dir().join(path))))
    }

    /// Marks the working copy of a bundle, its plugins' copies, and the bundle itself.
    fn mark_copies_of(&mut self, dir: &Path) -> Result<()> {
        self.marked.insert(dir.to_owned());
        self.mark(Area::Bundles, &name_of(dir));
        for link in paths_in(&dir.join("plugins"))? {
            self.marked.extend(std::fs::read_link(link));
        }
        Ok(())
    }

    /// Removes the bundles that are neither marked nor locked by a running harness. The others mark
    /// what they link to.
    fn sweep_bundles(&mut self) -> Result<()> {
        for dir in self.entries(Area::Bundles)? {
            if !self.marked.contains(&dir)
                && let Some(_lock) = FileLock::try_acquire(&dir, Sharing::Exclusive)?
            {
                self.remove(&dir)?;
                continue;
            }
            let index = Index::read(&dir)?.unwrap_or_default();
            for name in &index.snapshots {
                self.mark(Area::Snapshots, name);
            }
            for name in &index.parts {
                self.mark(Area::Parts, name);
            }
            for needed in &index.packages {
                self.mark(Area::Packages, &needed.packages.hash);
            }
            for name in &index.server_packages {
                self.mark(Area::Packages, name);
            }
            self.marked.insert(dir);
        }
        Ok(())
    }

    /// A server's copy goes with its download.
    fn sweep_servers(&mut self) -> Result<()> {
        for dir in self.entries(Area::Servers)? {
            if !self
                .marked
                .contains(&servers::stored(self.ctx, &name_of(&dir)))
            {
                if !self.report.dry_run {
                    ServerCopy::at(dir.clone()).keep_own_files(self.ctx)?;
                }
                self.remove(&dir)?;
            }
        }
        Ok(())
    }

    fn sweep_paths(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        for path in paths {
            if files::is_staging(&path) || !self.marked.contains(&path) {
                self.remove(&path)?;
            }
        }
        Ok(())
    }

    fn sweep_homes(&mut self) -> Result<()> {
        // A home may hold the only record of a choice or a login.
        if !self.report.dry_run {
            home::settle_all(self.ctx)?;
        }
        for home in self.entries(Area::Homes)? {
            if !self.is_home_needed(&home)? {
                self.sweep_paths(upkeep::removable_paths(&home)?)?;
            }
        }
        Ok(())
    }

    fn is_home_needed(&self, home: &Path) -> Result<bool> {
        Ok(match upkeep::owner(home)? {
            Some(Owner::Bundle(name)) => self
                .marked
                .contains(&self.ctx.home.area(Area::Bundles).join(name)),
            // Nobody knows whether that folder still exists.
            Some(Owner::BuiltFolder) => true,
            None => {
                files::age(home) < Some(HOME_WRITING_TIME)
                    || FileLock::try_acquire(home, Sharing::Exclusive)?.is_none()
            }
        })
    }

    fn sweep_expired(&mut self) -> Result<()> {
        let home = &self.ctx.home;
        let expired = [
            files::older_than(&home.area(Area::Logs), LOG_LIFETIME)?,
            files::older_than(&home.added_files(), automatic::GRACE)?,
            files::older_than(&home.area(Area::Costs), MEASUREMENT_LIFETIME)?,
            files::older_than(&home.area(Area::Proofs), MEASUREMENT_LIFETIME)?,
            files::older_than(&home.area(Area::Evals), MEASUREMENT_LIFETIME)?,
            self.abandoned_scratch()?,
            home::expired_logins(self.ctx)?,
            sandbox::folders::unused(self.ctx)?,
        ];
        self.sweep_paths(expired.concat())
    }

    /// What an `asp test` or an `asp eval` that was killed has left.
    fn abandoned_scratch(&self) -> Result<Vec<PathBuf>> {
        let mut abandoned = Vec::new();
        for dir in paths_in(&self.ctx.home.area(Area::Scratch))? {
            if FileLock::try_acquire(&dir, Sharing::Exclusive)?.is_some() {
                abandoned.push(dir);
            }
        }
        Ok(abandoned)
    }

    fn sweep_retired_areas(&mut self) -> Result<()> {
        let mut dirs = Vec::from(RETIRED_AREAS.map(|name| self.ctx.home.root().join(name)));
        dirs.retain(|dir| dir.exists());
        self.sweep_paths(dirs)
    }

    /// The default registry is built at the top of `ASP_HOME`, under a lock on its staging folder.
    fn sweep_unfinished_registries(&mut self) -> Result<()> {
        for path in paths_in(self.ctx.home.root())? {
            if files::is_staging(&path)
                && let Some(_lock) = FileLock::try_acquire(&path, Sharing::Exclusive)?
            {
                self.remove(&path)?;
            }
        }
        Ok(())
    }
}
