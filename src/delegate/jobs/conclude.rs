//! The end of a job, for the process that holds its lock.

use std::io::Read;

use super::kind::JobKind;
use super::log::JobLog;
use super::record::{JobPhase, JobState};
use super::verdict::ReviewVerdict;
use super::worker::Ending;
use super::{ANSWER_FILE, Job, OUTPUT_FILE, PARTIAL_ANSWER_FILE, RECORD_FILE, damaged};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::os::process_tree;
use crate::base::wording::variant_name;
use crate::base::{files, limits, syntax};
use crate::delegate::subagent::{StopReason, one_line};
use crate::model::timestamp::Timestamp;

impl Job {
    pub(super) fn save(&self) -> Result<()> {
        files::save(&self.dir.join(RECORD_FILE), syntax::pretty(&self.record)?)
    }

    /// Stores the answer, frees what the job holds, and writes its state. Even if that last write
    /// fails, the record in memory is that of a finished job.
    pub(super) fn conclude(&mut self, ctx: &Context, ending: Ending) -> Result<()> {
        // A failure to clean up must not leave the job unfinished for ever.
        let warn = |result: Result<()>| result.unwrap_or_else(|error| ctx.warn(error));
        // A run that completes has just ended its processes, and each search reads the whole table.
        let has_ended_all = matches!(ending, Ending::Ended(StopReason::Completed, _))
            && !matches!(self.record.kind, JobKind::Chat { .. });
        if !has_ended_all {
            warn(process_tree::end_run(self.record.id.as_str(), None));
        }
        if let Some(worktree) = &self.record.worktree {
            worktree.hand_over_branches(ctx);
        }
        if let JobKind::Chat { slot } = &self.record.kind {
            warn(slot.release(&self.record.id));
        }
        if let Some(inbox) = self.inbox() {
            warn(inbox.close().map(|left| self.record.undelivered = left));
        }
        let reason = self.take_answer(ending).unwrap_or_else(|error| {
            self.record.error.get_or_insert(error.with_hints());
            StopReason::Error
        });

        let record = &mut self.record;
        record.state = match reason {
            StopReason::Completed => JobState::Completed,
            StopReason::Cancelled => JobState::Cancelled,
            StopReason::Error | StopReason::CheckFailed => JobState::Failed,
            StopReason::MaxTurns
            | StopReason::MaxTokens
            | StopReason::MaxCost
            | StopReason::Timeout => JobState::Stopped,
        };
        record.phase = JobPhase::Done;
        record.stop_reason = Some(reason);
        record.completed_at = Some(Timestamp::now());
        record.duration_ms = u64::try_from(record.created_at.elapsed().as_millis()).ok();
        let state = variant_name(record.state);
        tracing::debug!("{} is {state}", record.id);
        let last_line = match &record.error {
            Some(error) => format!("{state}: {error}"),
            None => state,
        };
        if let Err(error) = JobLog::open(&self.log_file()).and_then(|mut log| log.line(&last_line))
        {
            tracing::debug!("cannot write the log: {error}");
        }
        self.save()
    }

    /// Stores the answer, and returns why the job has ended.
    fn take_answer(&mut self, ending: Ending) -> Result<StopReason> {
        let (reason, text) = match ending {
            Ending::Ended(reason, text) => (reason, text),
            Ending::Failed(error) => {
                self.record.error = Some(error.with_hints());
                (StopReason::Error, self.text()?)
            }
        };
        let record = &mut self.record;
        record.summary = text
            .lines()
            .find(|line| !line.trim().is_empty())
            .map(one_line);
        files::save(&self.dir.join(ANSWER_FILE), &text)?;
        record.answer_bytes = (reason == StopReason::Completed).then_some(text.len() as u64);
        files::remove(&self.dir.join(PARTIAL_ANSWER_FILE))?;

        // A review is complete only with a verdict.
        if reason == StopReason::Completed
            && let JobKind::Review { review } | JobKind::AdversarialReview { review } =
                &mut record.kind
        {
            let output = syntax::read_record(&self.dir.join(OUTPUT_FILE))?;
            match ReviewVerdict::from_output(output) {
                Ok(verdict) => {
                    record.summary = Some(one_line(&verdict.summary));
                    review.verdict = Some(verdict);
                }
                Err(error) => {
                    record.error = Some(error.to_string());
                    return Ok(StopReason::Error);
                }
            }
        }
        Ok(reason)
    }

    /// A job whose answer is no longer whole counts as failed, so that nobody acts on a part of it.
    pub(super) fn check_answer(&mut self) -> Result<()> {
        let (file, record) = (self.dir.join(ANSWER_FILE), &mut self.record);
        if let (JobState::Completed, Some(size)) = (record.state, record.answer_bytes)
            && files::optional(fs_err::metadata(&file))?.map(|found| found.len()) != Some(size)
        {
            record.state = JobState::Failed;
            record.stop_reason = Some(StopReason::Error);
            record.error = Some(damaged(&file).with_hints());
        }
        Ok(())
    }

    /// The stored answer, or else what the agent has said.
    pub(super) fn text(&self) -> Result<String> {
        if let Some(text) = files::read_text(&self.dir.join(ANSWER_FILE), limits::RECORD_BYTES)? {
            return Ok(text);
        }
        let mut bytes = Vec::new();
        if let Some(file) = files::optional(fs_err::File::open(self.dir.join(PARTIAL_ANSWER_FILE)))?
        {
            file.take(limits::ANSWER_BYTES as u64)
                .read_to_end(&mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
    }
}
