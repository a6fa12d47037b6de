//! One run of an agent: check the task, start the harness, and follow its output to the end.

use std::process::Command;
use std::time::{Duration, Instant};

use tracing::debug;
use uuid::Uuid;

use super::child::{ChildOutput, HarnessProcess};
use super::progress::Progress;
use super::{Budget, Event, Outcome, Task, nesting};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os::process_tree;
use crate::base::wording::variant_name;
use crate::harness::hook::{self, HookWarnings};
use crate::harness::launch::{ACCESS_VARIABLE, Access, Mode, Options, Plan, Resume};
use crate::harness::program::{self, Program};
use crate::harness::stream::StreamEvent;
use crate::harness::{self, HarnessId};
use crate::model::inherit::{AmbientKind, Inherit};
use crate::model::options::Scope;
use crate::ops::prepare::{self, Prepared, Selection};

/// How long a harness may take to exit by itself once it has answered.
const GRACE_AFTER_ANSWER: Duration = Duration::from_secs(10);
/// How long a harness's children may keep its output open after it has exited without an answer.
const GRACE_AFTER_EXIT: Duration = Duration::from_secs(1);

/// Follows a run. An error from either method ends it.
pub(crate) trait RunObserver {
    fn on_event(&mut self, event: &Event) -> Result<()>;

    /// Called after each line of output, and many times a second while the harness is quiet.
    fn should_cancel(&mut self) -> Result<bool>;
}

/// A target that is ready to take a task.
pub(crate) struct Agent {
    pub prepared: Prepared,
    pub access: Access,
    program: Program,
}

impl Agent {
    /// Checks all that can be checked without a model call.
    pub fn new(ctx: &Context, task: &Task) -> Result<Self> {
        nesting::check_depth(ctx)?;
        let instructions = Inherit::one(Scope::Project, AmbientKind::Instructions);
        let inherit = Vec::from_iter(task.reads_instructions.then_some(instructions));
        let selection = Selection {
            inherit,
            what: task.target.clone(),
            harness: task.harness_id()?,
            fallback_harness: harness::for_delegation(ctx)?,
            ..Selection::default()
        };
        let mut prepared = prepare::prepare(ctx, &selection)?;
        // Through the target, since letting them in by a flag would count as trusting the folder.
        let inherited = prepared.target.inherit.get_or_insert_default();
        inherited.extend(selection.inherit);
        if let Some(dir) = &task.directory {
            prepared.cwd = ctx.absolute(dir);
        }
        if !prepared.cwd.is_dir() {
            let message = format!(
                "the working directory {} does not exist",
                prepared.cwd.display()
            );
            return Err(Error::new(ErrorKind::NotFound, message).hint("start the task afresh"));
        }
        let harness = prepared.bundle.index.harness;
        check_budget(ctx, harness, task.budget)?;

        // Access that was asked for is granted or refused. A default is lowered silently.
        let access = match task.access {
            Some(access) => {
                nesting::check_access(ctx, access)?;
                access
            }
            None if prepared.target.yolo == Some(true) => nesting::max_access(ctx),
            None => Access::Edit.min(nesting::max_access(ctx)),
        };
        harness::launch::check_access(&prepared.target, access)?;
        let program = program::require(ctx, harness)?;
        if let Err(error) = prepared.check_version(ctx, &program) {
            ctx.warn(error.with_hints());
        }
        Ok(Self {
            program,
            prepared,
            access,
        })
    }

    pub fn harness(&self) -> HarnessId {
        self.prepared.bundle.index.harness
    }

    /// `run_id` marks the run's processes, so that they can all be found and ended.
    pub fn run(
        &self,
        ctx: &Context,
        task: &Task,
        run_id: &str,
        observer: &mut dyn RunObserver,
    ) -> Result<Outcome> {
        let mut progress = Progress::new(task.budget, task.resume.clone());
        let options = self.launch_options(task);
        let launch = self.prepared.launch(ctx, &self.program, &options);
        let mut plan = self.prepared.harness().plan(&launch)?;
        hook::announce_prompt(&self.prepared.bundle.index, &task.prompt, &mut plan);
        let mut conversation = self.prepared.harness().conversation(&launch)?;
        let mut command = self.command(ctx, plan, run_id)?;
        let mut hook_warnings = HookWarnings::of(ctx, &mut command);
        let message = self
            .prepared
            .message(Some(&task.prompt), task.resume.is_some())?;
        let transcript = task.transcript.as_deref().map(|file| ctx.absolute(file));

        debug!(
            "starting {} in {} with {} access",
            self.program.path.display(),
            self.prepared.cwd.display(),
            variant_name(self.access)
        );
        let mut child = HarnessProcess::start(command, run_id, transcript)?;
        let mut pending = conversation.open(message.unwrap_or_default());
        let mut ending_since = None;
        loop {
            for stream_event in pending.drain(..) {
                match stream_event {
                    StreamEvent::Send(text) => child.send(text),
                    StreamEvent::CloseInput => child.close_input(),
                    other => report(other, &mut progress, observer)?,
                }
            }
            progress.check_limits(observer.should_cancel()?);

            if progress.is_done || child.has_exited()? {
                ending_since.get_or_insert_with(Instant::now);
            }
            let grace = if progress.is_done {
                GRACE_AFTER_ANSWER
            } else {
                GRACE_AFTER_EXIT
            };
            let is_overdue = ending_since.is_some_and(|since| since.elapsed() > grace);
            if progress.stopped_for.is_some() || is_overdue {
                child.end()?;
            }

            // The loop reads on after `end`, because the last lines may hold the usage.
            match child.next_output() {
                ChildOutput::Line(line) => pending = conversation.read(&line),
                ChildOutput::TooLong => {
                    let warning = "an event was too large to read; the transcript has it";
                    pending.push(StreamEvent::Warning(warning.to_owned()));
                }
                ChildOutput::Quiet => {
                    pending.extend(hook_warnings.take().into_iter().map(StreamEvent::Warning))
                }
                ChildOutput::Closed if child.has_exited()? => break,
                ChildOutput::Closed => std::thread::sleep(process_tree::POLL / 4),
            }
        }

        let exit = child.finish()?;
        debug!("the harness ended with {}", exit.status);
        let last_warnings = hook_warnings.take().into_iter().map(StreamEvent::Warning);
        for stream_event in last_warnings.chain(conversation.close()?) {
            report(stream_event, &mut progress, observer)?;
        }
        let outcome = progress.into_outcome(exit);
        if let Some(message) = outcome.error.clone() {
            observer.on_event(&Event::Error { message })?;
        }
        let stop_reason = outcome.stop_reason;
        observer.on_event(&Event::Finished { stop_reason })?;
        Ok(outcome)
    }

    fn launch_options(&self, task: &Task) -> Options {
        Options {
            mode: Mode::Stream,
            model: task.model.clone(),
            effort: task.effort.clone(),
            access: self.access,
            resume: task.resume.clone().map(Resume::Session),
            max_turns: task.budget.max_turns,
            new_session: Uuid::new_v4().to_string(),
            readable: task.readable.clone(),
            ..Options::default()
        }
    }

    /// Adds the variables that make a harness a subagent of this process.
    fn command(&self, ctx: &Context, mut plan: Plan, run_id: &str) -> Result<Command> {
        for (name, value) in &harness::handed_on(ctx)? {
            if ctx.var(name).is_none() {
                plan.set(name, value);
            }
        }
        plan.set(process_tree::MARKER, run_id);
        plan.set(nesting::DEPTH_VARIABLE, nesting::depth(ctx) + 1);
        plan.set(ACCESS_VARIABLE, variant_name(self.access));
        Ok(plan.command(ctx))
    }
}

fn report(
    event: StreamEvent,
    progress: &mut Progress,
    observer: &mut dyn RunObserver,
) -> Result<()> {
    match progress.apply(event) {
        Some(event) => observer.on_event(&event),
        None => Ok(()),
    }
}

fn check_budget(ctx: &Context, harness: HarnessId, budget: Budget) -> Result<()> {
    let unenforceable = |unit: &str| {
        let message = format!(
            "{harness} reports no {unit} counts while it runs, so a {unit} limit cannot be enforced"
        );
        Error::new(ErrorKind::Unsupported, message)
            .hint("limit the time with --timeout, or choose another harness")
    };
    let meters = harness.adapter().meters(ctx);
    if budget.max_turns.is_some() && !meters.turns {
        return Err(unenforceable("turn"));
    }
    if budget.max_tokens.is_some() && !meters.tokens {
        return Err(unenforceable("token"));
    }
    if budget.max_turns == Some(0) || budget.max_tokens == Some(0) {
        return Err(Error::new(ErrorKind::Usage, "a limit of 0 allows nothing")
            .hint("leave the limit out for an unlimited run"));
    }
    Ok(())
}
