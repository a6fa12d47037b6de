//! A job's hold on a slot of the editor pool, and the response files that it waits for.
//!
//! The hold is a lock file that names the job. It is part of the job's record, so that whoever
//! finishes the job can release it, even after the worker has died.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::id::JobId;
use super::timestamp::Timestamp;
use super::{Job, job_dir};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os::process_tree;
use crate::base::{files, limits, syntax};
use crate::delegate::subagent::StopReason;

/// The content of a slot's lock file.
#[derive(Serialize, Deserialize)]
struct LockOwner {
    job: JobId,
    since: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SlotClaim {
    /// The slot's name.
    pub name: String,
    pub lock: PathBuf,
    /// One file for each query, in their order.
    pub responses: Vec<PathBuf>,
}

/// The job that a lock file names. A lock of the `subagent` tool is empty, and names none.
pub(crate) fn lock_owner(lock: &Path) -> Result<Option<JobId>> {
    Ok(syntax::read_cache::<LockOwner>(lock)?.map(|owner| owner.job))
}

/// Cancels the chat that a lock file names, unless it has ended or was pruned.
pub(crate) fn cancel_owner(ctx: &Context, id: &JobId) -> Result<()> {
    if let Some(job) = Job::open(ctx, &job_dir(ctx, id))?
        && job.record.slot.is_some()
    {
        job.cancel(ctx)?;
    }
    Ok(())
}

impl SlotClaim {
    /// Returns whether the slot was free. The lock file appears with its content, or not at all.
    pub fn try_take(&self, job: &JobId) -> Result<bool> {
        let owner = LockOwner {
            job: job.clone(),
            since: Timestamp::now().to_string(),
        };
        let dir = self.lock.parent().unwrap_or(&self.lock);
        let mut file = tempfile::Builder::new()
            .prefix(files::STAGING)
            .tempfile_in(dir)?;
        file.write_all(syntax::pretty(&owner)?.as_bytes())?;
        match file.persist_noclobber(&self.lock) {
            Ok(_) => Ok(true),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => {
                Err(Error::from(failure.error).context(format!("cannot lock {}", dir.display())))
            }
        }
    }

    /// Frees the slot, unless it has passed to another job.
    pub fn release(&self, job: &JobId) -> Result<()> {
        if lock_owner(&self.lock)?.as_ref() == Some(job) {
            files::remove(&self.lock)?;
        }
        Ok(())
    }

    /// Waits for every response, and returns why the wait ended with those that have come.
    ///
    /// The agent renames each response into place, which is the only sign that it is complete.
    pub(super) fn await_answer(
        &self,
        job: &JobId,
        timeout: Option<Duration>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(StopReason, String)> {
        let started = Instant::now();
        let mut answers = vec![None; self.responses.len()];
        let reason = loop {
            // The lock is read first, so that an answer from just before its loss is still taken.
            let has_lost_slot = lock_owner(&self.lock)?.is_some_and(|owner| owner != *job);
            self.read_new_responses(&mut answers)?;
            if answers.iter().all(|answer| answer.as_deref() == Some("")) {
                let message = format!("the agent in {} left its response empty", self.name);
                return Err(Error::new(ErrorKind::JobIncomplete, message));
            }
            if answers.iter().all(Option::is_some) {
                break StopReason::Completed;
            }
            if has_lost_slot {
                let message = format!(
                    "{} was unlocked and given to another chat before it answered",
                    self.name
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            if is_cancelled() {
                break StopReason::Cancelled;
            }
            if timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
                break StopReason::Timeout;
            }
            std::thread::sleep(2 * process_tree::POLL);
        };
        let answers: Vec<String> = answers.into_iter().flatten().collect();
        Ok((reason, answers.join("\n\n")))
    }

    fn read_new_responses(&self, answers: &mut [Option<String>]) -> Result<()> {
        for (answer, file) in answers.iter_mut().zip(&self.responses) {
            if answer.is_none()
                && let Some(text) = files::read_text(file, limits::RECORD_BYTES)?
            {
                *answer = Some(files::without_bom(&text).trim_end().to_owned());
            }
        }
        Ok(())
    }
}
