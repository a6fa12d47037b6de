//! The tools of `asp mcp`. A caller gets only answers, never a child's transcript.

use std::path::PathBuf;
use std::time::Duration;

use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::wording::choices;
use crate::delegate::jobs::record::Kind;
use crate::delegate::jobs::start::{self, Request};
use crate::delegate::jobs::worker::ActiveJob;
use crate::delegate::jobs::{self, Job, log};
use crate::delegate::review::{self, Scope, Started};
use crate::delegate::{readiness, subagent};
use crate::model::project::Project;
use crate::ops::inspect;
use crate::{Access, Budget, Cancel, Task};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Place {
    /// A folder in the workspace. By default the one that the server was started in.
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
struct Worker {
    /// A target from list_targets. By default a bare agent.
    target: Option<String>,
    /// claude, codex, copilot, pi or pi-sdk. By default the target's, else your own.
    harness: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    max_turns: Option<u64>,
    max_tokens: Option<u64>,
    /// Such as "10m".
    timeout: Option<String>,
    /// Return a job id at once, for job_result.
    #[serde(default)]
    background: bool,
    /// A folder in the workspace. By default the one that the server was started in.
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delegation {
    /// All that the agent needs to know: it sees nothing of your conversation.
    #[serde(default)]
    task: String,
    #[serde(default)]
    read_only: bool,
    /// Skip every permission check. Refused unless the server has that right itself.
    #[serde(default)]
    yolo: bool,
    /// Work in a git worktree of its own. `asp jobs apply ID` then brings the changes in.
    #[serde(default)]
    worktree: bool,
    /// The id of a job whose session to continue, or "last".
    resume: Option<String>,
    #[serde(flatten)]
    worker: Worker,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reviewing {
    /// The branch to compare with.
    base: Option<String>,
    #[serde(default)]
    scope: Scope,
    /// Argue against shipping the change.
    #[serde(default)]
    adversarial: bool,
    /// What an adversarial review should weigh most.
    focus: Option<String>,
    #[serde(flatten)]
    worker: Worker,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobChoice {
    /// A job's id, or the start of one.
    id: Option<String>,
    /// How long to wait for the job to finish. At most 600.
    wait_seconds: Option<u64>,
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Switch {
    /// Turns the review gate on or off. Set it only when the user asks.
    review_gate: Option<bool>,
    cwd: Option<PathBuf>,
}

pub(super) fn list() -> Vec<Tool> {
    fn tool<T: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
        let generator = schemars::generate::SchemaSettings::draft07()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        let mut schema = generator
            .into_root_schema_for::<T>()
            .as_object()
            .cloned()
            .unwrap_or_default();
        schema.retain(|key, _| key != "title" && key != "$schema");
        Tool::new(name, description, schema)
    }
    vec![
        tool::<Place>(
            "list_targets",
            "List the targets that a task can be delegated to.",
        ),
        tool::<Delegation>(
            "delegate",
            "Hand a task to a fresh agent that has one target's capabilities, and get its answer.",
        ),
        tool::<Reviewing>(
            "review",
            "Have a read-only agent review the working tree or the branch, and get its verdict and findings.",
        ),
        tool::<Delegation>(
            "rescue",
            "Have another agent investigate a problem, fix it and verify the fix.",
        ),
        tool::<JobChoice>(
            "job_status",
            "Show one job, or the recent jobs of this workspace.",
        ),
        tool::<JobChoice>(
            "job_result",
            "Get a job's answer, by default the newest job's.",
        ),
        tool::<JobChoice>(
            "job_cancel",
            "Cancel a job, by default the newest that is running.",
        ),
        tool::<Switch>(
            "setup",
            "Report whether delegation can work here, and switch the review gate.",
        ),
    ]
}

const CAPPED: &str = "(The agent could edit, but may have been refused commands that no allow rule covers, so verify its fix. \
    The user can grant them by starting you with ASP_ACCESS=shell.)";

pub(super) struct Call {
    pub ctx: Context,
    pub cancel: Cancel,
    pub progress: Box<dyn Fn(String) + Send>,
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_json::from_value(arguments.into())
        .map_err(|error| Error::unsorted(format!("bad arguments: {error}")))
}

impl Worker {
    fn task(&self) -> Result<Task> {
        let timeout = self
            .timeout
            .as_deref()
            .map(humantime::parse_duration)
            .transpose()
            .map_err(|error| Error::unsorted(format!("bad timeout: {error}")))?;
        let budget = Budget {
            max_turns: self.max_turns,
            max_tokens: self.max_tokens,
            timeout,
        };
        Ok(Task {
            target: self.target.clone(),
            harness: self.harness.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            budget,
            ..Task::default()
        })
    }
}

impl Call {
    /// A child's rights apply where it works, so another folder would be more rights.
    fn at(&self, cwd: Option<&PathBuf>) -> Result<Context> {
        let Some(cwd) = cwd else {
            return Ok(self.ctx.clone());
        };
        let (ctx, own) = (
            self.ctx.clone().in_directory(cwd),
            jobs::workspace(&self.ctx)?,
        );
        if subagent::ceiling(&ctx) == Some(Access::Yolo)
            || fs_err::canonicalize(&ctx.cwd)?.starts_with(&own)
        {
            return Ok(ctx);
        }
        Err(Error::unsorted(format!(
            "{} is outside the workspace {}",
            cwd.display(),
            own.display()
        ))
        .hint("leave `cwd` out"))
    }

    pub fn answer(mut self, tool: &str, arguments: JsonObject) -> Result<String> {
        let host = crate::harness::for_delegation(&self.ctx)?.adapter();
        if let Some(dir) = host.host_directory(&self.ctx)? {
            self.ctx = self.ctx.in_directory(dir);
        }
        match tool {
            "list_targets" => {
                let ctx = self.at(parse::<Place>(arguments)?.cwd.as_ref())?;
                syntax::pretty(&inspect::list(&ctx, &Project::or_defaults(&ctx)?)?.targets)
            }
            "delegate" => self.delegate(Kind::Delegate, parse(arguments)?),
            "rescue" => self.delegate(Kind::Rescue, parse(arguments)?),
            "review" => self.review(parse(arguments)?),
            "job_status" | "job_result" | "job_cancel" => self.job(tool, &parse(arguments)?),
            "setup" => {
                let Switch { review_gate, cwd } = parse(arguments)?;
                syntax::pretty(&readiness::setup(
                    &self.at(cwd.as_ref())?,
                    readiness::SetupOptions {
                        enable_gate: review_gate,
                        ..Default::default()
                    },
                )?)
            }
            _ => Err(Error::unsorted(format!("there is no tool `{tool}`"))
                .hint(choices(tool, list().iter().map(|tool| &*tool.name)))),
        }
    }

    /// A model may name a target, but not fetch code or run a folder of its own choosing.
    fn task(ctx: &Context, worker: &Worker) -> Result<Task> {
        worker
            .target
            .iter()
            .try_for_each(|name| Project::or_defaults(ctx)?.target(name).map(drop))?;
        worker.task()
    }

    fn delegate(&self, kind: Kind, request: Delegation) -> Result<String> {
        let ctx = self.at(request.worker.cwd.as_ref())?;
        let access = request
            .read_only
            .then_some(Access::ReadOnly)
            .or(request.yolo.then_some(Access::Yolo));
        let task = Task {
            prompt: request.task,
            access,
            ..Self::task(&ctx, &request.worker)?
        };
        let resume = request.resume.map(|id| Some(id).filter(|id| id != "last"));
        let job = start::start(
            &ctx,
            Request {
                kind,
                task,
                resume,
                worktree: request.worktree,
            },
        )?;
        let is_capped = kind == Kind::Rescue
            && job.job.record.task.access == Some(Access::Edit)
            && !request.worker.background;
        let answer = self.run(&ctx, job, &request.worker)?;
        Ok(if is_capped {
            format!("{answer}\n\n{CAPPED}")
        } else {
            answer
        })
    }

    fn review(&self, request: Reviewing) -> Result<String> {
        let (ctx, focus) = (
            self.at(request.worker.cwd.as_ref())?,
            request.focus.or(request.adversarial.then(String::new)),
        );
        match review::start(
            &ctx,
            review::Request {
                task: Self::task(&ctx, &request.worker)?,
                base: request.base,
                scope: request.scope,
                focus,
            },
        )? {
            Started::Job(job) => self.run(&ctx, *job, &request.worker),
            Started::NothingToReview(scope) => Ok(format!("Nothing to review in {scope}.")),
        }
    }

    fn run(&self, ctx: &Context, job: ActiveJob, worker: &Worker) -> Result<String> {
        (self.progress)(format!("job {}", job.job.record.id));
        if worker.background {
            return Self::brief(&job.detach(ctx)?);
        }
        Self::result(&job.run(ctx, &self.cancel, &mut |event| {
            log::describe(event).into_iter().for_each(&self.progress)
        })?)
    }

    fn result(job: &Job) -> Result<String> {
        let (record, answer) = (&job.record, job.document()?.answer());
        match record.shortfall() {
            None if record.worktree.is_some() => Ok(format!(
                "{answer}\n\n(Its changes are in a worktree: `asp jobs diff {0}` shows them, `asp jobs apply {0}` brings them in.)",
                record.id
            )),
            None => Ok(answer),
            Some(_) if record.is_active() => Ok(format!(
                "{} is still running. Call job_result again.",
                record.id
            )),
            Some(error) => Err(Error::unsorted(
                format!("{}\n{answer}", error.with_hints()).trim_end(),
            )),
        }
    }

    fn brief(job: &Job) -> Result<String> {
        let (record, (lines, _)) = (&job.record, log::tail(&job.log_file(), 4)?);
        let brief = serde_json::json!({
            "id": record.id,
            "state": record.state,
            "phase": record.phase,
            "title": record.title,
            "elapsedSeconds": record.elapsed().as_secs(),
            "usage": record.usage,
            "stopReason": record.stop_reason,
            "error": record.error,
            "lastLines": record.is_active().then_some(lines)
        });
        Ok(brief.to_string())
    }

    fn job(&self, tool: &str, choice: &JobChoice) -> Result<String> {
        let (ctx, id) = (&self.at(choice.cwd.as_ref())?, choice.id.as_deref());
        if tool == "job_cancel" {
            return Self::brief(
                &jobs::pick(ctx, id, "running job", |record| record.is_active())?.cancel(ctx)?,
            );
        }
        if tool == "job_status" && id.is_none() {
            let briefs = jobs::here(ctx)?
                .iter()
                .take(12)
                .map(Self::brief)
                .collect::<Result<Vec<_>>>()?;
            return Ok(format!("[{}]", briefs.join(",\n")));
        }
        let patience = Duration::from_secs(choice.wait_seconds.unwrap_or(0).min(600));
        let job = jobs::pick(ctx, id, "job", |_| true)?
            .wait(ctx, Some(patience), || Ok(self.cancel.is_cancelled()))?;
        if tool == "job_status" {
            Self::brief(&job)
        } else {
            Self::result(&job)
        }
    }
}
