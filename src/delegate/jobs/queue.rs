//! The wait of a job whose group has no room for it yet.
//!
//! A job starts once fewer than `parallel` of the jobs before it are unfinished. Only the first in
//! the queue looks for that. Each holds the lock on its own folder while it waits, and the next one
//! sleeps on that lock.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::Job;
use super::group::{Group, POLL};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::locks::{FileLock, Sharing};

/// How often a sleeping job looks for a request to cancel.
const CANCEL_POLL: Duration = Duration::from_secs(1);

/// Keeps a queued job waiting until its group has room for it, or until it `is_cancelled`.
pub(super) fn await_turn(ctx: &Context, job: &Job, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
    let Some(own) = &job.record.group else {
        return Ok(());
    };
    let Some(parallel) = own.parallel.filter(|parallel| own.position >= *parallel) else {
        return Ok(());
    };
    let _waiting = FileLock::acquire(&job.dir, Sharing::Exclusive)?;
    let is_earlier = |other: &Job| {
        let group = other.record.group.as_ref();
        group.is_some_and(|group| group.position < own.position)
    };
    let jobs = Group::read(ctx, &own.id)?.jobs.into_iter();
    let mut earlier: Vec<PathBuf> = jobs.filter(is_earlier).map(|other| other.dir).collect();
    while earlier.len() >= parallel && !is_cancelled() {
        // If the nearest ones are all unfinished there is no room, whatever the others do.
        let nearest = earlier.split_off(earlier.len() - parallel);
        let mut has_any_finished = false;
        for dir in nearest {
            match Job::open(ctx, &dir)? {
                Some(other) if other.record.is_active() => earlier.push(dir),
                _ => has_any_finished = true,
            }
        }
        match earlier.last() {
            _ if has_any_finished => {}
            Some(dir) if is_waiting(dir)? => sleep_behind(dir, is_cancelled)?,
            _ => std::thread::sleep(POLL),
        }
    }
    Ok(())
}

fn is_waiting(dir: &Path) -> Result<bool> {
    Ok(FileLock::try_acquire(dir, Sharing::Shared)?.is_none())
}

/// Returns when the job in `dir` waits no more.
fn sleep_behind(dir: &Path, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let folder = dir.to_owned();
    std::thread::Builder::new()
        .spawn(move || sender.send(FileLock::acquire(&folder, Sharing::Shared).map(drop)))?;
    while !is_cancelled() {
        match receiver.recv_timeout(CANCEL_POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            // A job that was pruned has left the queue too.
            Ok(Err(error)) if dir.exists() => return Err(error),
            _ => break,
        }
    }
    Ok(())
}
