//! Collects what has been superseded, without being asked.
//!
//! `asp upgrade` does so before it ends. Whatever else builds a bundle only notes the time, and the
//! first launch an hour later starts `asp collect` in the background.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Collector, Extent, paths_in};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{files, os, syntax};
use crate::bundle::working::WorkingCopy;
use crate::ops::pipeline::gc_roots::{UnlockedRun, due_marker};

const DELAY: Duration = Duration::from_secs(60 * 60);

/// How long an item stays that no lock needs, because the user may come back to it.
pub(super) const GRACE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(super) fn is_recent(path: &Path) -> bool {
    files::age(path).is_some_and(|age| age <= GRACE)
}

/// Starts `asp collect` if that is due. A launch never waits for it, or fails for it.
pub(crate) fn start_if_due(ctx: &Context) {
    if files::age(&due_marker(ctx)) <= Some(DELAY) {
        return;
    }
    let start = || -> Result<()> {
        // The new date keeps other launches from starting one too.
        files::replace(&due_marker(ctx), "")?;
        let mut command = Command::new(ctx.executable()?);
        command.arg("collect").env("ASP_HOME", ctx.home.root());
        Ok(os::process::start_detached(&mut command)?)
    };
    if let Err(error) = start() {
        tracing::debug!("nothing is collected: {error}");
    }
}

/// If another command is using the store, this is left for later.
pub(crate) fn collect_superseded(ctx: &Context) -> Result<()> {
    let Some(lock) = FileLock::try_acquire(&ctx.lock_folder("store")?, Sharing::Exclusive)? else {
        return Ok(());
    };
    files::remove(&due_marker(ctx))?;
    Collector::new(ctx, Extent::Superseded).run(lock)?;
    Ok(())
}

impl Collector<'_> {
    /// Marks what is unused and yet not superseded, or would take the network to get back.
    pub(super) fn mark_spared(&mut self) -> Result<()> {
        let home = &self.ctx.home;
        for file in self.entries(Area::Launches)? {
            if is_recent(&file)
                && let Some(UnlockedRun { unlocked, project }) = syntax::read_cache(&file)?
            {
                self.mark_bundle(&project, &unlocked)?;
                self.marked.insert(file);
            }
        }
        // Without a manifest nothing tells what a folder needs. Its disk or branch may come back.
        for folder in self.entries(Area::Copies)? {
            let record = home.area(Area::Projects).join(super::name_of(&folder));
            if !self.marked.contains(&record) {
                let mut bundles = Vec::new();
                for copy in paths_in(&folder)?.into_iter().map(WorkingCopy::at) {
                    if is_recent(&copy.record_file()) && !copy.is_plugin()? {
                        bundles.push(copy.dir().to_owned());
                    }
                }
                self.marked.extend((!bundles.is_empty()).then_some(record));
                self.marked.extend(bundles);
            }
        }
        let packages = self.entries(Area::Packages)?.into_iter();
        self.marked.extend(packages.filter(|dir| is_recent(dir)));
        for area in [Area::Mirrors, Area::Indexes, Area::Versions] {
            self.marked.extend(self.entries(area)?);
        }
        Ok(())
    }
}
