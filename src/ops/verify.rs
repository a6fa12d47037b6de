//! `asp verify`: checks the store against the lock, and rebuilds what differs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::resolution::Resolution;
use super::{gc, install};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::home::Area;
use crate::base::locks::Sharing;
use crate::base::wording::abridged;
use crate::harness::HarnessId;
use crate::harness::bundle;
use crate::harness::draft::Draft;
use crate::model::lock::{Lock, SpaceKey};
use crate::model::project::{LOCK, Project};
use crate::resolve::catalog::PinRecord;
use crate::resolve::solver::Unpin;
use crate::space::compose::Composition;
use crate::store::git::Git;
use crate::store::snapshot::Inventory;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Verified {
    pub ok: bool,
    pub repaired: bool,
    pub snapshots: usize,
    pub bundles: usize,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Problem {
    pub subject: String,
    pub message: String,
    /// What a repair discards.
    pub path: Option<PathBuf>,
}

struct Check<'a> {
    ctx: &'a Context,
    project: Project,
    repair: bool,
    seen: HashSet<PathBuf>,
    report: Verified,
}

pub(crate) fn verify(ctx: &Context, target: Option<&str>, repair: bool) -> Result<Verified> {
    let (project, _guard) = Project::lock(ctx)?;
    let names = project.select(target.map(str::to_owned).as_slice())?;
    let mut check = Check {
        ctx,
        project,
        repair,
        seen: HashSet::new(),
        report: Verified::default(),
    };
    check.mirrors()?;
    finish(check, &names)
}

/// Repairs snapshots and bundles, and says so. The caller holds the project's lock.
pub(super) fn mend(ctx: &Context, project: &Project, names: &[String]) -> Result<()> {
    let check = Check {
        ctx,
        project: project.clone(),
        repair: true,
        seen: HashSet::new(),
        report: Verified::default(),
    };
    for Problem {
        subject, message, ..
    } in finish(check, names)?.problems
    {
        ctx.warn(format!("repaired {subject}: {message}"));
    }
    Ok(())
}

fn finish(mut check: Check, names: &[String]) -> Result<Verified> {
    let (ctx, repair) = (check.ctx, check.repair);
    check.pins(names)?;
    // Bundles are judged by rendering them again, which takes sound snapshots.
    if check.discard(0)? {
        let known = check.report.problems.len();
        let harnesses = check.bundles(names)?;
        if check.discard(known)? && repair {
            let resolution = install::resolve(ctx, &check.project, names, &Unpin::Nothing, false)?;
            install::build(ctx, &check.project, &resolution, names, None)?;
            harnesses.into_iter().try_for_each(|(name, harness)| {
                install::build(ctx, &check.project, &resolution, &[name], Some(harness)).map(drop)
            })?;
        }
    }
    let is_sound = check.report.problems.is_empty();
    Ok(Verified {
        ok: is_sound || repair,
        repaired: repair && !is_sound,
        ..check.report
    })
}

impl Check<'_> {
    fn problem(&mut self, subject: impl ToString, message: impl Into<String>, path: Option<&Path>) {
        self.report.problems.push(Problem {
            subject: subject.to_string(),
            message: message.into(),
            path: path.map(Path::to_owned),
        });
    }

    /// Deals with the problems from position `first` on. Returns whether the store is now sound.
    fn discard(&self, first: usize) -> Result<bool> {
        let problems = &self.report.problems[first..];
        if self.repair && !problems.is_empty() {
            let _store = self.ctx.lock_store(Sharing::Exclusive)?;
            problems
                .iter()
                .flat_map(|problem| &problem.path)
                .try_for_each(|path| files::discard(path))?;
        }
        Ok(self.repair || problems.is_empty())
    }

    fn snapshot(&mut self, key: &SpaceKey, dir: &Path) -> Result<()> {
        if self.seen.insert(dir.to_owned()) {
            self.report.snapshots += 1;
            let mut stored = Inventory::of_stored(dir)?;
            let is_exact = dir.ends_with(stored.hash());
            // A Python hook that runs as root writes these even into a read-only folder.
            stored.0.retain(|(entry, _)| {
                !entry
                    .path
                    .parent()
                    .is_some_and(|folder| folder.ends_with("__pycache__"))
            });
            if !is_exact && !dir.ends_with(stored.hash()) {
                self.problem(
                    key,
                    "its snapshot differs from what the lock pins, in a file's content or mode or by an extra or missing file",
                    Some(dir),
                );
            }
        }
        Ok(())
    }

    fn lock(&self) -> Result<Lock> {
        self.project.read_lock()?.ok_or_else(|| {
            Error::unsorted(format!("there is no {LOCK} to verify against"))
                .hint("run `asp install`")
        })
    }

    fn pins(&mut self, names: &[String]) -> Result<()> {
        let (_store, lock) = (self.ctx.lock_store(Sharing::Shared)?, self.lock()?);
        let loaded: indexmap::IndexMap<_, _> = names
            .iter()
            .filter_map(|name| lock.targets.get(name))
            .flat_map(|target| lock.load_order(target))
            .collect();
        for (key, space) in loaded {
            match PinRecord::of(self.ctx, &space.into())? {
                Some(record) => self.snapshot(key, &record.dir(self.ctx))?,
                None if space.commit.commit().is_some() => self.problem(
                    key,
                    "the store has no snapshot with the lock's integrity",
                    None,
                ),
                None => {}
            }
        }
        Ok(())
    }

    fn mirrors(&mut self) -> Result<()> {
        let (_store, lock) = (self.ctx.lock_store(Sharing::Shared)?, self.lock()?);
        for dir in gc::mirrors(self.ctx, &self.project, &lock)
            .into_iter()
            .filter(|dir| dir.is_dir())
        {
            if let Err(complaint) = Git::new(self.ctx, &dir)
                .env("GIT_DIR", &dir)
                .args(["fsck", "--no-dangling", "--no-progress"])
                .try_run()?
            {
                self.problem(
                    "a mirror",
                    format!(
                        "it is damaged: {}",
                        complaint.lines().next().unwrap_or_default()
                    ),
                    Some(&dir),
                );
            }
        }
        Ok(())
    }

    /// Returns each target with a harness that it has a bundle for.
    fn bundles(&mut self, names: &[String]) -> Result<Vec<(String, HarnessId)>> {
        let (ctx, mut found) = (self.ctx, Vec::new());
        let (resolution, parts) = (
            Resolution::as_locked(ctx, &self.project, names)?,
            ctx.home.area(Area::Parts),
        );
        for name in names {
            let (target, spaces, known) = (
                self.project.target(name)?,
                resolution.spaces(name)?,
                self.report.problems.len(),
            );
            spaces
                .iter()
                .try_for_each(|space| self.snapshot(&space.key, &space.dir))?;
            let is_sound = self.report.problems.len() == known;
            for harness in HarnessId::all().into_iter().filter(|_| is_sound) {
                let place = bundle::placement(ctx, &spaces, &target, harness);
                if !place.root.exists() {
                    continue;
                }
                let (tree, _) = bundle::seal(Draft::render(
                    harness,
                    &Composition::new(&spaces, &target, harness)?,
                    &place,
                )?)?;
                for (tree, dir) in tree
                    .parts()
                    .into_iter()
                    .map(|part| (part, parts.join(part.hash())))
                    .chain([(&tree, place.root.clone())])
                {
                    let different = if self.seen.insert(dir.clone()) {
                        tree.differences(&dir, &parts)?
                    } else {
                        Vec::new()
                    };
                    if !different.is_empty() {
                        let paths = abridged(
                            different
                                .iter()
                                .map(|path| path.strip_prefix(&dir).unwrap_or(path).display()),
                        );
                        self.problem(
                            format!("{name} for {harness}"),
                            format!("its bundle differs in {paths}"),
                            Some(&dir),
                        );
                    }
                }
                self.report.bundles += 1;
                found.push((name.clone(), harness));
            }
        }
        Ok(found)
    }
}
