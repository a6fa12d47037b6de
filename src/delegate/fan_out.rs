//! Many tasks at once, each as a job of its own.

use std::path::Path;

use super::jobs::Job;
use super::jobs::document::JobDocument;
use super::jobs::start::{self, JobRequest};
use super::subagent::{Agent, Cancel, Event};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{parallel, syntax};

/// What has just happened to one task.
pub(crate) enum TaskUpdate<'a> {
    Queued,
    Starting,
    Working(&'a Event),
    /// The job has ended, or it could not start.
    Ended(&'a Result<Job>),
}

/// Reads a file of tasks: a JSON list of strings, or else one task on each line.
pub(crate) fn parse_tasks(file: &Path, text: &str) -> Result<Vec<String>> {
    // A bracket alone does not make it JSON: a task may well be `[docs] Fix the link`.
    let is_json = match text.trim_start().strip_prefix('[') {
        Some(rest) => rest.trim_start().starts_with(['"', ']', '{']),
        None => false,
    };
    let mut tasks: Vec<String> = if is_json {
        syntax::json(file, text)?
    } else {
        text.split(['\r', '\n']).map(str::to_owned).collect()
    };
    tasks.retain(|task| !task.trim().is_empty());
    if tasks.is_empty() {
        let message = format!("{} has no task", file.display());
        return Err(Error::new(ErrorKind::InvalidFile, message).hint("write one on each line"));
    }
    Ok(tasks)
}

/// Runs requests that differ only in their prompts, and returns their results in the same order.
///
/// `on_update` gets the index of the request, and is called from several threads.
pub(crate) fn run(
    ctx: &Context,
    requests: &[JobRequest],
    max_parallel: usize,
    cancel: &Cancel,
    on_update: &(dyn Fn(usize, TaskUpdate) + Sync),
) -> Result<Vec<JobDocument>> {
    // The tasks share their options, so one check covers all. It also builds the bundle once.
    if let Some(first) = requests.first() {
        Agent::new(ctx, &first.task)?;
    }
    let indexes: Vec<usize> = (0..requests.len()).collect();
    for &index in &indexes {
        on_update(index, TaskUpdate::Queued);
    }
    let results = parallel::map_on(max_parallel, &indexes, |&index| {
        let result = run_one(ctx, &requests[index], cancel, &|update| {
            on_update(index, update)
        });
        on_update(index, TaskUpdate::Ended(&result));
        Ok(result)
    })?;

    let mut documents = Vec::new();
    for result in results {
        documents.push(match result {
            Ok(job) => job.document()?,
            Err(error) => JobDocument::not_started(&error),
        });
    }
    Ok(documents)
}

fn run_one(
    ctx: &Context,
    request: &JobRequest,
    cancel: &Cancel,
    on_update: &dyn Fn(TaskUpdate),
) -> Result<Job> {
    if cancel.is_cancelled() {
        return Err(Error::new(
            ErrorKind::Cancelled,
            "cancelled before it started",
        ));
    }
    on_update(TaskUpdate::Starting);
    let job = start::start(ctx, request.clone())?;
    job.run(ctx, cancel, &mut |event| {
        on_update(TaskUpdate::Working(event))
    })
}
