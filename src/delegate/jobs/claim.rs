//! A job's hold on a slot, and the answer that it waits for.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::StopReason;
use crate::base::error::{Error, Result};
use crate::base::os::process_tree;
use crate::base::{files, limits, syntax};
use crate::delegate::jobs;
use crate::delegate::jobs::worker::Ending;
use crate::delegate::pool::Slot;

#[derive(Serialize, Deserialize)]
struct Owner {
    job: String,
    since: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub name: String,
    lock: PathBuf,
    /// In the order of the queries.
    pub responses: Vec<PathBuf>,
}

/// The job that a lock names. The other tool's locks are empty.
pub(crate) fn owner(lock: &Path) -> Result<Option<String>> {
    Ok(syntax::read_cache::<Owner>(lock)?.map(|owner| owner.job))
}

impl Claim {
    /// `None` if somebody else has the slot. The lock appears with its content, or not at all.
    pub(crate) fn take(slot: &Slot, job: &str, responses: Vec<PathBuf>) -> Result<Option<Self>> {
        let mut file = tempfile::Builder::new()
            .prefix(files::STAGING)
            .tempfile_in(&slot.dir)?;
        file.write_all(
            syntax::pretty(&Owner {
                job: job.to_owned(),
                since: jobs::record::now(),
            })?
            .as_bytes(),
        )?;
        match file.persist_noclobber(&slot.lock) {
            Ok(_) => Ok(Some(Self {
                name: slot.name.clone(),
                lock: slot.lock.clone(),
                responses,
            })),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(failure) => {
                Err(Error::from(failure.error)
                    .context(format!("cannot lock {}", slot.dir.display())))
            }
        }
    }

    /// Frees the slot, unless it has passed to another job.
    pub fn release(&self, job: &str) -> Result<()> {
        if owner(&self.lock)?.as_deref() == Some(job) {
            files::remove(&self.lock)
        } else {
            Ok(())
        }
    }

    /// The agent renames each response into place, which is the only sign that it is complete.
    pub fn await_answer(
        &self,
        job: &str,
        timeout: Option<Duration>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Ending> {
        let (started, mut answers) = (Instant::now(), vec![None; self.responses.len()]);
        loop {
            // Asked first, so that an answer which came just before the loss is still taken.
            let is_lost =
                self.lock.exists() && owner(&self.lock)?.is_some_and(|owner| owner != job);
            for (answer, file) in answers
                .iter_mut()
                .zip(&self.responses)
                .filter(|(answer, _)| answer.is_none())
            {
                *answer = files::read_text(file, limits::RECORD_BYTES)?
                    .map(|text| files::without_bom(&text).trim_end().to_owned());
            }
            let reason = match () {
                () if answers.iter().all(|answer| answer.as_deref() == Some("")) => {
                    return Err(Error::unsorted(format!(
                        "the agent in {} left its response empty",
                        self.name
                    )));
                }
                () if answers.iter().all(Option::is_some) => StopReason::Completed,
                () if is_lost => {
                    return Err(Error::unsorted(format!(
                        "{} was unlocked and given to another chat before it answered",
                        self.name
                    )));
                }
                () if is_cancelled() => StopReason::Cancelled,
                () if timeout.is_some_and(|timeout| started.elapsed() >= timeout) => {
                    StopReason::Timeout
                }
                () => {
                    std::thread::sleep(2 * process_tree::POLL);
                    continue;
                }
            };
            return Ok(Ending::Reached(
                reason,
                answers
                    .into_iter()
                    .flatten()
                    .collect::<Vec<String>>()
                    .join("\n\n"),
            ));
        }
    }
}
