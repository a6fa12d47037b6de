//! `asp delegate --tasks`: many jobs at once, with their results in the order of the file.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde_json::json;

use super::output::{self, BOLD};
use crate::Cancel;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::wording::variant_name;
use crate::base::{parallel, syntax};
use crate::delegate::jobs::record::State;
use crate::delegate::jobs::start::{self, Request};
use crate::delegate::jobs::{Job, log};
use crate::delegate::subagent::{Agent, one_line};

pub(super) fn parse(file: &Path, text: &str) -> Result<Vec<String>> {
    // A task may well start with a bracket, as in `[docs] Fix the link`.
    let is_list = text
        .trim_start()
        .strip_prefix('[')
        .is_some_and(|rest| rest.trim_start().starts_with(['"', ']', '{']));
    let tasks: Vec<String> = if is_list {
        syntax::json(file, text)?
    } else {
        text.split(['\r', '\n']).map(str::to_owned).collect()
    };
    Some(
        tasks
            .into_iter()
            .filter(|task| !task.trim().is_empty())
            .collect::<Vec<_>>(),
    )
    .filter(|tasks| !tasks.is_empty())
    .ok_or_else(|| {
        Error::unsorted(format!("{} has no task", file.display())).hint("write one on each line")
    })
}

pub(super) fn run(
    ctx: &Context,
    requests: &[Request],
    width: usize,
    as_json: bool,
) -> Result<ExitCode> {
    // TaskArgs is wrong for one task is wrong for all, and the bundle is built only once.
    requests
        .first()
        .map(|first| Agent::new(ctx, &first.task))
        .transpose()?;
    let (cancel, board) = (super::cancel_on_signals()?, MultiProgress::new());
    let style = ProgressStyle::with_template("{prefix:.bold} {wide_msg}")
        .map_err(|error| Error::unsorted(error.to_string()))?;
    let line = |(position, request): (usize, &Request)| {
        let line = board.add(
            ProgressBar::new_spinner()
                .with_style(style.clone())
                .with_prefix(format!("[{}]", position + 1)),
        );
        line.set_message(output::clean(&format!(
            "queued: {}",
            one_line(&request.task.prompt)
        )));
        line
    };
    let work: Vec<_> = requests
        .iter()
        .zip(requests.iter().enumerate().map(line))
        .collect();
    let results = parallel::map_on(width, &work, |(request, line)| {
        Ok(one(ctx, request, &board, line, &cancel))
    })?;

    let mut documents = Vec::new();
    for (position, (request, result)) in requests.iter().zip(&results).enumerate() {
        let (state, id, text, document) = match result {
            Ok(job) => {
                let document = job.document()?;
                (
                    job.record.state,
                    job.record.id.clone(),
                    job.record
                        .error
                        .clone()
                        .unwrap_or_else(|| document.answer()),
                    json!(document),
                )
            }
            Err(error) => {
                let (state, mut document) = (
                    if cancel.is_cancelled() {
                        State::Cancelled
                    } else {
                        State::Failed
                    },
                    super::job_args::refusal(error),
                );
                document["state"] = json!(state);
                (state, String::new(), error.with_hints(), document)
            }
        };
        if !as_json {
            output::styled(
                BOLD,
                format!(
                    "[{}] {} {id}: {}",
                    position + 1,
                    variant_name(state),
                    one_line(&request.task.prompt)
                ),
            );
            output::answer(&text);
        }
        documents.push(document);
    }
    output::report(as_json, &json!({ "jobs": documents }), |_| {})?;
    Ok(super::exit_code(results.iter().all(|result| {
        result
            .as_ref()
            .is_ok_and(|job| job.record.state == State::Completed)
    })))
}

fn one(
    ctx: &Context,
    request: &Request,
    board: &MultiProgress,
    line: &ProgressBar,
    cancel: &Cancel,
) -> Result<Job> {
    let title = one_line(&request.task.prompt);
    let show = |what: &str| line.set_message(output::clean(&format!("{title:.40}: {what}")));
    let run = || {
        if cancel.is_cancelled() {
            return Err(Error::unsorted("cancelled before it started"));
        }
        line.enable_steady_tick(Duration::from_millis(200));
        show("starting");
        start::start(ctx, request.clone())?.run(ctx, cancel, &mut |event| {
            log::describe(event).iter().for_each(|text| show(text))
        })
    };
    let result = run();
    let state = result
        .as_ref()
        .map_or_else(ToString::to_string, |job| variant_name(job.record.state));
    // It scrolls away above the live lines, which may be more than the screen holds.
    line.finish_and_clear();
    board.remove(line);
    board.suspend(|| output::question(&format!("{} {state}: {title:.60}\n", line.prefix())));
    result
}
