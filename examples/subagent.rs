//! Hands a task to a target, and shows its work: `cargo run --example subagent -- TARGET TASK`.
//!
//! The library never asks, so accept the target's grants first, with `asp trust TARGET`.

#![expect(
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "a program of its own"
)]

use std::time::Duration;

use asp::{Access, Cancel, Context, Event, Task};

fn main() -> miette::Result<()> {
    let [target, prompt] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        miette::bail!("usage: subagent TARGET TASK")
    };
    let mut task = Task::new(target, prompt);
    task.access = Some(Access::ReadOnly);
    task.budget.max_turns = Some(20);
    task.budget.timeout = Some(Duration::from_secs(600));

    let outcome = asp::run_subagent(&Context::from_env()?, &task, &Cancel::new(), |event| {
        if let Event::ToolStart { name, detail, .. } = event {
            eprintln!("{name}: {detail}");
        }
    })?;
    eprintln!(
        "{:?} after {} turns, {:?}",
        outcome.stop_reason, outcome.turns, outcome.usage
    );
    println!("{}", outcome.text);
    outcome.error.map_or(Ok(()), |error| miette::bail!(error))
}
