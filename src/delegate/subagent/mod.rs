//! The one function that runs a target headless. Jobs, reviews, the gate and `asp mcp` all stand on it.

mod api;
mod child;
mod progress;

use std::time::{Duration, Instant};

use crate::base::context::Context;
use crate::base::digest;
use crate::base::error::{Error, Result};
use crate::base::os::process_tree;
use crate::harness::HarnessId;
use crate::harness::launch::ACCESS_VARIABLE;
use crate::harness::launch::{Access, Mode, Options, Resume};
use crate::harness::program::{self, Program};
use crate::harness::stream::StreamEvent;
use crate::harness::{self};
use crate::ops::prepare::{self, Prepared};
pub use api::{Budget, Cancel, Event, Outcome, StopReason, Task, Transcript};
use child::{Child, Output};
use progress::Progress;
pub(crate) use progress::one_line;

/// How many delegations lie between a person and this process.
pub(crate) const DEPTH: &str = "ASP_DEPTH";
const MOST_DEPTH: u32 = 2;
/// How long a harness may take to exit by itself once it has answered.
const LINGER: Duration = Duration::from_secs(10);

/// Hands a task to a fresh agent that has exactly one target's capabilities, and waits for it.
///
/// `on_event` sees the agent's work as it happens. A run that fails, is cancelled or reaches its
/// budget still gives an [`Outcome`], with the text so far; no process of it is left.
///
/// # Errors
///
/// If the run cannot start: the target or harness is unknown or missing, or the budget has a
/// limit that the harness reports no data for.
pub fn run_subagent(
    ctx: &Context,
    task: &Task,
    cancel: &Cancel,
    mut on_event: impl FnMut(&Event),
) -> Result<Outcome> {
    Agent::new(ctx, task)?.run(ctx, task, &digest::random(), &mut |event| {
        event.into_iter().for_each(&mut on_event);
        Ok(cancel.is_cancelled())
    })
}

/// Is told of each event, and given `None` when time passes. Returns whether to cancel.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(Option<&Event>) -> Result<bool>;

/// A target that is ready to take a task.
pub(crate) struct Agent {
    pub prepared: Prepared,
    pub access: Access,
    program: Program,
}

pub(crate) fn depth(ctx: &Context) -> u32 {
    ctx.var(DEPTH)
        .map_or(0, |depth| depth.parse().unwrap_or(MOST_DEPTH))
}

/// The most that the calling agent may hand on, if an agent is calling.
pub(crate) fn ceiling(ctx: &Context) -> Option<Access> {
    ctx.var(ACCESS_VARIABLE)
        .map(|name| clap::ValueEnum::from_str(name, true).unwrap_or(Access::ReadOnly))
}

pub(crate) fn check_depth(ctx: &Context) -> Result<()> {
    if depth(ctx) < MOST_DEPTH {
        return Ok(());
    }
    Err(Error::unsorted(format!(
        "delegation is already {MOST_DEPTH} levels deep, which is the limit"
    ))
    .hint("do the task yourself"))
}

pub(crate) fn check_access(ctx: &Context, wanted: Access) -> Result<()> {
    if ceiling(ctx).is_none_or(|most| wanted <= most) {
        return Ok(());
    }
    Err(
        Error::unsorted("a subagent cannot have more rights than the agent that starts it")
            .hint("ask for less access"),
    )
}

impl Agent {
    /// Checks all that can be checked without a model call.
    pub fn new(ctx: &Context, task: &Task) -> Result<Self> {
        check_depth(ctx)?;
        let harness = task.harness.as_deref().map(str::parse).transpose()?;
        let request = prepare::Selection {
            what: task.target.clone(),
            harness,
            fallback_harness: harness::for_delegation(ctx)?,
            ..Default::default()
        };
        let mut prepared = prepare::prepare(ctx, &request)?;
        if let Some(dir) = &task.directory {
            prepared.cwd = ctx.absolute(dir);
        }
        if !prepared.cwd.is_dir() {
            return Err(Error::unsorted(format!(
                "the working directory {} does not exist",
                prepared.cwd.display()
            ))
            .hint("start the task afresh"));
        }
        let (id, meters) = (
            prepared.bundle.index.harness,
            prepared.harness().meters(ctx),
        );
        for (is_set, is_metered, what) in [
            (task.budget.max_turns.is_some(), meters.turns, "turn"),
            (task.budget.max_tokens.is_some(), meters.tokens, "token"),
        ] {
            if is_set && !is_metered {
                return Err(Error::unsorted(format!(
                    "{id} reports no {what} counts while it runs, so a {what} limit cannot be enforced"
                ))
                .hint("limit the time with --timeout, or choose another harness"));
            }
        }
        if task.budget.max_turns == Some(0) || task.budget.max_tokens == Some(0) {
            return Err(Error::unsorted("a limit of 0 allows nothing")
                .hint("leave the limit out for an unlimited run"));
        }
        let most = ceiling(ctx).unwrap_or(Access::Yolo);
        task.access
            .map_or(Ok(()), |access| check_access(ctx, access))?;
        let access = task
            .access
            .unwrap_or(if prepared.target.yolo == Some(true) {
                Access::Yolo
            } else {
                Access::Edit
            })
            .min(most);
        Ok(Self {
            program: program::require(ctx, id)?,
            prepared,
            access,
        })
    }

    pub fn harness(&self) -> HarnessId {
        self.prepared.bundle.index.harness
    }

    /// `id` marks the run's processes.
    pub fn run(&self, ctx: &Context, task: &Task, id: &str, observer: Observer) -> Result<Outcome> {
        let started = Instant::now();
        let options = Options {
            mode: Mode::Stream,
            model: task.model.clone(),
            effort: task.effort.clone(),
            access: self.access,
            resume: task.resume.clone().map(Resume::Session),
            max_turns: task.budget.max_turns,
            new_session: uuid::Uuid::new_v4().to_string(),

            readable: task.readable.clone(),
            ..Options::default()
        };
        let (launch, harness) = (
            self.prepared.launch(ctx, &self.program, &options),
            self.prepared.harness(),
        );
        let (mut plan, mut conversation) = (harness.plan(&launch)?, harness.conversation(&launch)?);
        harness::handed_on(ctx)?
            .iter()
            .filter(|(name, _)| ctx.var(name).is_none())
            .for_each(|(name, value)| plan.set(name, value));
        plan.set(process_tree::MARKER, id);
        plan.set(DEPTH, depth(ctx) + 1);
        plan.set(
            ACCESS_VARIABLE,
            serde_json::to_value(self.access)?
                .as_str()
                .unwrap_or_default(),
        );
        let message = self
            .prepared
            .message(Some(&task.prompt), task.resume.is_some())?
            .unwrap_or_default();

        let mut child = Child::start(
            plan.command(ctx),
            id,
            task.transcript.as_deref().map(|file| ctx.absolute(file)),
        )?;
        let mut progress = Progress::new(task.budget, task.resume.clone());
        let (mut signals, mut ending_since) = (conversation.open(message), None);
        loop {
            signals.retain(|signal| child.accept(signal));
            let events: Vec<Event> = signals
                .drain(..)
                .flat_map(|signal| progress.apply(signal))
                .collect();
            let mut is_cancelled = false;
            for event in events.iter().map(Some).chain([None]) {
                is_cancelled |= observer(event)?;
            }
            progress.check(is_cancelled, started.elapsed());
            if progress.is_done || child.has_exited()? {
                ending_since.get_or_insert_with(Instant::now);
            }
            // What a harness started may keep its output open after it has gone.
            let has_lingered = ending_since.is_some_and(|since| {
                since.elapsed()
                    > if progress.is_done {
                        LINGER
                    } else {
                        Duration::from_secs(1)
                    }
            });
            if progress.stop.is_some() || has_lingered {
                child.end()?;
            }
            match child.next() {
                Output::Line(line) => signals = conversation.read(&line),
                Output::Overlong => {
                    signals = vec![StreamEvent::Warning(
                        "an event was too large to read; the transcript has it".to_owned(),
                    )]
                }
                Output::Quiet => {}
                Output::Closed if child.has_exited()? => break,
                Output::Closed => std::thread::sleep(process_tree::POLL / 4),
            }
        }
        let exit = child.finish()?;
        let mut events: Vec<Event> = conversation
            .close()?
            .into_iter()
            .flat_map(|signal| progress.apply(signal))
            .collect();
        let outcome = progress.outcome(exit, started.elapsed());
        events.extend(
            outcome
                .error
                .clone()
                .map(|message| Event::Error { message }),
        );
        events.push(Event::Finished {
            stop_reason: outcome.stop_reason,
        });
        events
            .iter()
            .try_for_each(|event| observer(Some(event)).map(drop))?;
        Ok(outcome)
    }
}
