//! The files in a slot's `messages/` folder, through which asp and a window's agent talk.
//!
//! Each query has a request file, `JOB_req.md`. The agent writes its answer to `JOB_res.tmp.md`,
//! and renames that to `JOB_res.md`. With several queries, their index follows the job's id.

use std::path::PathBuf;

use super::slot::Slot;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::delegate::jobs;
use crate::delegate::jobs::id::JobId;

const FOLDER: &str = "messages";

/// The files of one chat.
pub(super) struct Messages<'a> {
    slot: &'a Slot,
    job: &'a JobId,
    queries: &'a [String],
}

impl<'a> Messages<'a> {
    pub fn new(slot: &'a Slot, job: &'a JobId, queries: &'a [String]) -> Self {
        Self { slot, job, queries }
    }

    fn job_file(&self, suffix: &str) -> PathBuf {
        self.slot
            .dir
            .join(FOLDER)
            .join(format!("{}_{suffix}", self.job))
    }

    fn query_file(&self, index: usize, suffix: &str) -> PathBuf {
        if self.queries.len() == 1 {
            self.job_file(suffix)
        } else {
            self.job_file(&format!("{index}_{suffix}"))
        }
    }

    fn request_file(&self, index: usize) -> PathBuf {
        self.query_file(index, "req.md")
    }

    fn response_file(&self, index: usize) -> PathBuf {
        self.query_file(index, "res.md")
    }

    pub fn response_files(&self) -> Vec<PathBuf> {
        (0..self.queries.len())
            .map(|index| self.response_file(index))
            .collect()
    }

    /// Writes the requests, and returns the file that the agent must read first.
    pub fn write(&self) -> Result<PathBuf> {
        for (index, query) in self.queries.iter().enumerate() {
            let text = format!(
                "This request is for the workspace {}.\n\n# Task\n\n{query}\n\n\
                 # When you are done\n\n\
                 1. Write your whole answer to the file `{}`.\n\
                 2. When it is complete, rename that file to `{}`.\n",
                self.slot.name,
                self.query_file(index, "res.tmp.md").display(),
                self.response_file(index).display()
            );
            files::replace(&self.request_file(index), text)?;
        }
        if self.queries.len() == 1 {
            return Ok(self.request_file(0));
        }
        self.write_orchestrator()
    }

    /// Tells the agent to hand each of several requests to a subagent of its own.
    fn write_orchestrator(&self) -> Result<PathBuf> {
        let mut text = format!(
            "This request is for the workspace {}.\n\nDo not read the request files below. Hand \
             each path to a subagent of its own, and tell it to follow that file.\n\n",
            self.slot.name
        );
        for index in 0..self.queries.len() {
            text += &format!(
                "- `{}`, answered in `{}`\n",
                self.request_file(index).display(),
                self.response_file(index).display()
            );
        }
        text += "\nYou are done when every answer exists.\n";
        let file = self.job_file("orchestrator.md");
        files::replace(&file, text)?;
        Ok(file)
    }
}

/// Removes the messages of earlier chats, except those that the new chat has as `attachments`.
pub(super) fn remove_old(ctx: &Context, slot: &Slot, attachments: &[PathBuf]) -> Result<()> {
    for entry in files::children(&slot.dir.join(FOLDER))? {
        let file = entry.path();
        if !attachments.contains(&file) && !is_awaited(ctx, &entry.file_name().to_string_lossy())? {
            files::remove(&file)?;
        }
    }
    Ok(())
}

/// An agent may have freed its slot itself, before its job has read the answer.
fn is_awaited(ctx: &Context, file_name: &str) -> Result<bool> {
    if let Some((prefix, _)) = file_name.split_once('_')
        && let Ok(job) = prefix.parse()
    {
        return jobs::has_worker(ctx, &job);
    }
    Ok(false)
}
