//! `asp verify`: checks the store against the lock, and rebuilds what differs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::trash;
use crate::base::wording::abridged;
use crate::bundle::working;
use crate::bundle::{self, Bundle};
use crate::harness::HarnessId;
use crate::launch::home::{self, upkeep};
use crate::model::layer::Layer;
use crate::model::lock::{Lock, SpaceKey};
use crate::model::project::{LOCK, Project};
use crate::ops::pipeline::gc_roots;
use crate::ops::pipeline::install;
use crate::ops::pipeline::layers::Layers;
use crate::resolve::catalog::PinRecord;
use crate::space::compose::Composition;
use crate::space::costs;
use crate::store::snapshot;
use crate::store::tree::Tree;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Verified {
    pub ok: bool,
    pub repaired: bool,
    /// How many snapshots and bundles were checked.
    pub snapshots: usize,
    pub bundles: usize,
    pub problems: Vec<StoreProblem>,
}

#[derive(Debug, Serialize)]
pub(crate) struct StoreProblem {
    pub subject: String,
    pub message: String,
    /// What a repair discards.
    pub path: Option<PathBuf>,
}

pub(crate) fn verify(ctx: &Context, target: Option<&str>, repair: bool) -> Result<Verified> {
    let _activity = ctx.reporter.activity("Checking the store");
    let (project, _project_lock) = Project::lock(ctx)?;
    let names = project.named_or_all(target)?;
    let mut verifier = Verifier::new(ctx, &project, repair);
    verifier.check_mirrors()?;
    verifier.check_targets(&names)?;
    verifier.check_homes()?;
    verifier.check_costs()?;
    Ok(verifier.into_report())
}

/// Repairs snapshots and bundles, with a warning for each. The caller holds the project's lock.
pub(in crate::ops) fn repair_and_warn(
    ctx: &Context,
    project: &Project,
    names: &[String],
) -> Result<()> {
    let mut verifier = Verifier::new(ctx, project, true);
    verifier.check_targets(names)?;
    for problem in verifier.report.problems {
        ctx.warn(format!("repaired {}: {}", problem.subject, problem.message));
    }
    Ok(())
}

struct Verifier<'a> {
    ctx: &'a Context,
    project: &'a Project,
    repair: bool,
    /// The folders that were checked already. Targets share many of them.
    checked: HashSet<PathBuf>,
    report: Verified,
}

impl<'a> Verifier<'a> {
    fn new(ctx: &'a Context, project: &'a Project, repair: bool) -> Self {
        Self {
            ctx,
            project,
            repair,
            checked: HashSet::new(),
            report: Verified::default(),
        }
    }

    fn into_report(self) -> Verified {
        let is_sound = self.report.problems.is_empty();
        Verified {
            ok: is_sound || self.repair,
            repaired: self.repair && !is_sound,
            ..self.report
        }
    }

    /// A repair discards what is damaged, and then builds the targets as an install would.
    fn check_targets(&mut self, names: &[String]) -> Result<()> {
        self.check_pins(names)?;
        if self.repair {
            self.discard(&self.report.problems)?;
        } else if !self.report.problems.is_empty() {
            // A bundle is checked by rendering it again, which takes sound snapshots.
            return Ok(());
        }

        let earlier_problems = self.report.problems.len();
        let bundles = self.check_bundles(names)?;
        if !self.repair {
            return Ok(());
        }
        self.discard(&self.report.problems[earlier_problems..])?;
        let layers = install::resolve(self.ctx, self.project, names, false)?;
        install::build(self.ctx, self.project, &layers, names, None)?;
        for (name, harness) in bundles {
            install::build(self.ctx, self.project, &layers, &[name], Some(harness))?;
        }
        Ok(())
    }

    fn add_problem(
        &mut self,
        subject: impl ToString,
        message: impl Into<String>,
        path: Option<&Path>,
    ) {
        self.report.problems.push(StoreProblem {
            subject: subject.to_string(),
            message: message.into(),
            path: path.map(Path::to_owned),
        });
    }

    fn discard(&self, problems: &[StoreProblem]) -> Result<()> {
        if problems.is_empty() {
            return Ok(());
        }
        let _store_lock = self.ctx.lock_store(Sharing::Exclusive)?;
        for problem in problems {
            if let Some(path) = &problem.path {
                trash::put(self.ctx, path)?;
            }
        }
        trash::empty_or_warn(self.ctx);
        if problems.iter().any(|problem| problem.path.is_some()) {
            working::distrust_all(self.ctx)?;
        }
        Ok(())
    }

    fn read_lock(&self, layer: Layer) -> Result<Lock> {
        match self.project.view(layer).read_lock()? {
            None if layer.is_team() && self.project.is_on_disk() => {
                let message = format!("there is no {LOCK} to verify against");
                Err(Error::new(ErrorKind::NotFound, message).hint("run `asp install`"))
            }
            lock => Ok(lock.unwrap_or_default()),
        }
    }

    fn check_mirrors(&mut self) -> Result<()> {
        let _store_lock = self.ctx.lock_store(Sharing::Shared)?;
        let mut mirrors = Vec::new();
        for layer in Layer::ALL {
            mirrors.extend(gc_roots::mirrors(
                self.ctx,
                &self.project.view(layer),
                &self.read_lock(layer)?,
            ));
        }
        for mirror in mirrors {
            if !self.checked.insert(mirror.dir()) {
                continue;
            }
            if let Some(damage) = mirror.find_damage()? {
                self.add_problem(
                    "a mirror",
                    format!("it is damaged: {damage}"),
                    Some(&mirror.dir()),
                );
            }
        }
        Ok(())
    }

    /// A repair deletes a damaged home, which its next launch writes again. One that a run is using
    /// is left to that launch.
    fn check_homes(&mut self) -> Result<()> {
        if self.repair {
            home::settle_all(self.ctx)?;
            home::report_logouts(self.ctx)?;
        }
        for entry in files::children(&self.ctx.home.area(Area::Homes))? {
            let dir = entry.path();
            if !files::is_staging(&dir)
                && let Some(_lock) = FileLock::try_acquire(&dir, Sharing::Exclusive)?
                && let damaged @ [_, ..] = &upkeep::damaged_files(&dir)?[..]
            {
                let message = format!("it differs in {}", abridged(damaged));
                self.add_problem("a generated home", message, Some(&dir));
                if self.repair {
                    upkeep::removable_paths(&dir)?
                        .iter()
                        .try_for_each(|path| files::discard(path))?;
                }
            }
        }
        Ok(())
    }

    /// A repair deletes a damaged figure, which the next `asp test` measures again.
    fn check_costs(&mut self) -> Result<()> {
        for file in costs::damaged_records(self.ctx)? {
            self.add_problem("a measured cost", "it is damaged", Some(&file));
            if self.repair {
                files::remove(&file)?;
            }
        }
        Ok(())
    }

    /// Checks the snapshot of each space that the lock has for the targets.
    fn check_pins(&mut self, names: &[String]) -> Result<()> {
        let _store_lock = self.ctx.lock_store(Sharing::Shared)?;
        let shares = self.project.shares_of_all(names)?;
        let locks = Layer::ALL.map(|layer| self.read_lock(layer));
        let mut spaces = IndexMap::new();
        for share in shares {
            let lock = locks[share.layer as usize].as_ref().map_err(Error::clone)?;
            if let Some(target) = lock.targets.get(&share.target) {
                spaces.extend(lock.load_order(target));
            }
        }
        for (key, space) in spaces {
            if let Some(record) = PinRecord::find(self.ctx, &space.into())? {
                self.check_snapshot(key, &record.dir(self.ctx))?;
            } else if space.commit.is_commit() {
                self.add_problem(
                    key,
                    "the store has no snapshot with the lock's integrity",
                    None,
                );
            }
        }
        Ok(())
    }

    fn check_snapshot(&mut self, key: &SpaceKey, dir: &Path) -> Result<()> {
        if !self.checked.insert(dir.to_owned()) {
            return Ok(());
        }
        self.report.snapshots += 1;
        if !snapshot::is_sound(dir)? {
            let message = "its snapshot differs from what the lock pins, \
                           in a file's content or mode or by an extra or missing file";
            self.add_problem(key, message, Some(dir));
        }
        Ok(())
    }

    /// Checks the targets' bundles that exist, and returns the target and the harness of each.
    fn check_bundles(&mut self, names: &[String]) -> Result<Vec<(String, HarnessId)>> {
        let layers = Layers::as_locked(self.ctx, self.project, names)?;
        let parts_dir = self.ctx.home.area(Area::Parts);
        let mut bundles = Vec::new();
        for name in names {
            let target = self.project.target(name)?;
            let spaces = layers.spaces(&self.project.shares(name)?)?;
            // Spaces that the lock does not pin, such as `@dev` ones, have not been checked yet.
            let earlier_problems = self.report.problems.len();
            for space in &spaces {
                self.check_snapshot(&space.key, &space.dir)?;
            }
            if self.report.problems.len() > earlier_problems {
                continue;
            }
            for harness in HarnessId::all() {
                let placement = bundle::placement(self.ctx, &spaces, &target, harness.into());
                if !placement.root.exists() {
                    continue;
                }
                let composition = Composition::new(&spaces, &target, harness)?;
                let quiet = self.ctx.clone().silenced();
                let tree = bundle::render(&quiet, harness.into(), &composition, &placement)?;
                let subject = format!("{name} for {harness}");
                for part in tree.parts() {
                    self.check_tree(&subject, part, &parts_dir.join(part.hash()))?;
                }
                self.check_tree(&subject, &tree, &placement.root)?;
                self.check_working_copy(&subject, placement.root)?;
                self.report.bundles += 1;
                bundles.push((name.clone(), harness));
            }
        }
        Ok(bundles)
    }

    fn check_working_copy(&mut self, subject: &str, bundle: PathBuf) -> Result<()> {
        let Some(bundle) = Bundle::open(self.ctx, bundle)? else {
            return Ok(());
        };
        let (ctx, root) = (self.ctx, &self.project.root);
        let touched = working::touched(ctx, &bundle, root)?;
        let mut packages = working::packages::damaged(ctx, &bundle, root)?;
        packages.extend(working::servers::damaged(ctx, &bundle)?);
        if !touched.is_empty() {
            let message = format!("its working copy differs in {}", abridged(&touched));
            self.add_problem(subject, message, None);
        }
        if !packages.is_empty() {
            let message = format!("the packages of {} are damaged", abridged(&packages));
            self.add_problem(subject, message, None);
        }
        if self.repair && !(touched.is_empty() && packages.is_empty()) {
            working::distrust_all(ctx)?;
            working::packages::install(ctx, &working::open(ctx, &bundle, root)?);
            working::servers::repair(ctx, &bundle, root)?;
        }
        Ok(())
    }

    /// Checks that `dir` holds exactly `tree`.
    fn check_tree(&mut self, subject: &str, tree: &Tree, dir: &Path) -> Result<()> {
        if !self.checked.insert(dir.to_owned()) {
            return Ok(());
        }
        let different = tree.differences(dir, &self.ctx.home.area(Area::Parts))?;
        if !different.is_empty() {
            let paths = different
                .iter()
                .map(|path| path.strip_prefix(dir).unwrap_or(path).display());
            self.add_problem(
                subject,
                format!("its bundle differs in {}", abridged(paths)),
                Some(dir),
            );
        }
        Ok(())
    }
}
