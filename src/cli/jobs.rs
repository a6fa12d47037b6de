//! `asp jobs`.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{self, DIM, GREEN, RED, YELLOW};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::wording::variant_name;
use crate::delegate::jobs::record::{Record, State};
use crate::delegate::jobs::worktree::Worktree;
use crate::delegate::jobs::{self, Job, log};

const RECENT: usize = 12;

#[derive(Args)]
pub(super) struct Choice {
    /// A job's id, or the start of one [default: this workspace's newest that fits]
    id: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct Waiting {
    /// Wait until the job has finished; exit 1 unless it completed
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long, such as 4m
    #[arg(long, value_name = "TIME", value_parser = super::args::parse_duration, conflicts_with = "timeout_ms")]
    timeout: Option<Duration>,
    /// The same in milliseconds
    #[arg(long, value_name = "N")]
    timeout_ms: Option<u64>,
}

#[derive(Subcommand)]
pub(super) enum JobsCommand {
    /// Show one job, or this workspace's running and recent ones
    #[command(after_help = "Examples:\n  asp jobs status --all")]
    Status {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        waiting: Waiting,
        /// Every job, of every workspace
        #[arg(long)]
        all: bool,
    },
    /// Print a job's log from its start
    #[command(after_help = "Examples:\n  asp jobs logs --follow")]
    Logs {
        #[command(flatten)]
        choice: Choice,
        /// Keep printing until the job has finished
        #[arg(short, long, visible_alias = "wait")]
        follow: bool,
    },
    /// Print a job's answer; exits 1 unless it completed
    #[command(after_help = "Examples:\n  asp jobs result --wait")]
    Result {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// End a job and everything that it started
    #[command(after_help = "Examples:\n  asp jobs cancel")]
    Cancel {
        #[command(flatten)]
        choice: Choice,
        /// Without effect: cancelling always waits
        #[arg(long)]
        wait: bool,
    },
    /// Show what a job changed in its worktree
    #[command(after_help = "Examples:\n  asp jobs diff")]
    Diff(Choice),
    /// Bring a job's changes into the checkout, or on a conflict change nothing
    #[command(after_help = "Examples:\n  asp jobs apply")]
    Apply(Choice),
    /// Delete one finished job, or all of this workspace's
    #[command(after_help = "Examples:\n  asp jobs prune --all")]
    Prune {
        #[command(flatten)]
        choice: Choice,
        /// Those of every workspace
        #[arg(long)]
        all: bool,
        /// Also those with work that was never applied
        #[arg(long)]
        force: bool,
    },
}

impl Waiting {
    fn on(&self, ctx: &Context, job: Job) -> Result<Job> {
        if self.wait {
            job.wait(
                ctx,
                self.timeout.or(self.timeout_ms.map(Duration::from_millis)),
                || Ok(false),
            )
        } else {
            Ok(job)
        }
    }
}

impl Choice {
    /// The named job, else the newest that is `preferred`, else the newest.
    fn job(&self, ctx: &Context, preferred: impl Fn(&Record) -> bool) -> Result<Job> {
        let id = self.id.as_deref();
        jobs::pick(ctx, id, "job", preferred).or_else(|error| {
            if id.is_some() {
                Err(error)
            } else {
                jobs::pick(ctx, None, "job", |_| true)
            }
        })
    }

    fn worktree(&self, ctx: &Context) -> Result<(Record, Worktree)> {
        let record = jobs::pick(ctx, self.id.as_deref(), "job with a worktree", |record| {
            record.worktree.is_some()
        })?
        .record;
        let missing = || {
            Error::unsorted(format!("{} has no worktree", record.id))
                .hint("it worked in the checkout itself; see `git diff`")
        };
        let worktree = record.worktree.clone().ok_or_else(missing)?;
        Ok((record, worktree))
    }
}

impl JobsCommand {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        match self {
            Self::Status {
                choice,
                waiting,
                all,
            } if choice.id.is_none() && !waiting.wait => {
                let mut listed = if all {
                    jobs::all(ctx)?
                } else {
                    jobs::here(ctx)?
                };
                listed.sort_by_key(|job| !job.record.is_active());
                listed.truncate(if all {
                    usize::MAX
                } else {
                    RECENT.max(listed.iter().filter(|job| job.record.is_active()).count())
                });
                if choice.json {
                    output::json(
                        &json!({ "jobs": listed.iter().map(Job::document).collect::<Result<Vec<_>>>()? }),
                    )?;
                } else {
                    print_status(&listed)?;
                }
            }
            Self::Status {
                choice, waiting, ..
            } => {
                let job = waiting.on(ctx, choice.job(ctx, Record::is_active)?)?;
                if choice.json {
                    output::json(&job.document()?)
                } else {
                    print_status(std::slice::from_ref(&job))
                }?;
                job.record
                    .shortfall()
                    .filter(|_| waiting.wait)
                    .map_or(Ok(()), Err)?;
            }
            Self::Logs { choice, follow } => print_log(
                ctx,
                choice.job(ctx, Record::is_active)?,
                follow,
                choice.json,
            )?,
            Self::Result { choice, waiting } => print_result(
                &waiting.on(
                    ctx,
                    choice.job(ctx, |record| record.is_active() == waiting.wait)?,
                )?,
                choice.json,
            )?,
            Self::Cancel { choice, .. } => {
                let job = jobs::pick(ctx, choice.id.as_deref(), "running job", Record::is_active)?
                    .cancel(ctx)?;
                output::report(choice.json, &job.document()?, |_| {
                    output::line(format!(
                        "{} is {}",
                        job.record.id,
                        variant_name(job.record.state)
                    ))
                })?;
            }
            Self::Diff(choice) => {
                let (record, worktree) = choice.worktree(ctx)?;
                let (patch, files) = worktree.diff(ctx)?;
                output::report(
                    choice.json,
                    &json!({ "id": record.id, "files": files, "patch": String::from_utf8_lossy(&patch) }),
                    |_| output::raw(&patch),
                )?;
            }
            Self::Apply(choice) => {
                let (record, worktree) = choice.worktree(ctx)?;
                // A job that resumed this one works in the same worktree.
                let busy = jobs::all(ctx)?
                    .into_iter()
                    .find(|job| job.record.is_active() && job.record.worktree == record.worktree);
                let files = busy
                    .and_then(|job| job.record.shortfall())
                    .map_or_else(|| worktree.apply(ctx), Err)?;
                output::report(
                    choice.json,
                    &json!({ "id": record.id, "files": files }),
                    |_| {
                        output::line(format!(
                            "Applied {} of {}",
                            output::count(files.len(), "file"),
                            record.id
                        ));
                        files
                            .iter()
                            .for_each(|file| output::line(format!("  {file}")));
                    },
                )?;
            }
            Self::Prune { choice, all, force } => {
                let report = jobs::prune(ctx, choice.id.as_deref(), all, force)?;
                output::report(choice.json, &report, |report| {
                    output::line(format!(
                        "Pruned {}",
                        output::count(report.pruned.len(), "job")
                    ))
                })?;
                report.kept.iter().for_each(|id| {
                    ctx.warn(format!(
                        "{id} has work that was never applied, and is kept; run `asp jobs apply {id}`, or pass --force"
                    ))
                });
                return Ok(super::exit_code(
                    choice.id.is_none() || report.kept.is_empty(),
                ));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints the answer, or as much as there is. Anything less than all of it is an error.
pub(super) fn print_result(job: &Job, as_json: bool) -> Result<()> {
    output::report(as_json, &job.document()?, |document| {
        output::answer(&document.answer())
    })?;
    job.record.shortfall().map_or(Ok(()), Err)
}

fn print_log(ctx: &Context, job: Job, follow: bool, as_json: bool) -> Result<()> {
    let (file, mut offset, mut whole) = (job.log_file(), 0, String::new());
    let job = job.wait(ctx, None, || {
        log::read_from(&file, &mut offset, |text| {
            if as_json {
                whole += text
            } else {
                output::raw(output::clean(text))
            }
        })
        .map(|()| !follow)
    })?;
    output::report(
        as_json,
        &json!({ "id": job.record.id, "state": job.record.state, "lines": whole.lines().collect::<Vec<_>>() }),
        |_| {},
    )
    .map(drop)
}

fn print_status(listed: &[Job]) -> Result<()> {
    if listed.is_empty() {
        output::line("No jobs in this workspace; --all shows those of others");
        return Ok(());
    }
    let row = |Job { record, .. }: &Job| {
        let style = match record.state {
            State::Completed => GREEN,
            State::Failed => RED,
            State::Queued | State::Running => YELLOW,
            State::Cancelled | State::Stopped => DIM,
        };
        let tokens = record
            .usage
            .map_or_else(|| "-".to_owned(), |usage| usage.total().to_string());
        (
            style,
            [
                record.id.clone(),
                variant_name(record.state),
                variant_name(record.phase),
                output::duration(record.elapsed()),
                tokens,
                format!("{:.60}", record.title),
            ],
        )
    };
    let mut table =
        super::table::Table::with_header(["JOB", "STATE", "PHASE", "ELAPSED", "TOKENS", "TASK"]);
    for (style, cells) in listed.iter().map(row) {
        table.row(style, cells.each_ref().map(|cell| cell as _));
    }
    table.print();
    for job in listed
        .iter()
        .filter(|job| job.record.is_active() || listed.len() == 1)
    {
        let (lines, silence) = log::tail(&job.log_file(), 4)?;
        output::styled(
            DIM,
            format!(
                "\n{}, last output {} ago:",
                job.record.id,
                output::duration(silence)
            ),
        );
        lines
            .iter()
            .for_each(|line| output::line(format!("  {line}")));
    }
    Ok(())
}
