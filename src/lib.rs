//! Cargo for coding-agent setups. This library is the `asp` binary; ARCHITECTURE.md is its map.
//!
//! Its public part is one function, [`run_subagent`], which hands a task to a fresh agent that has
//! exactly one target's capabilities:
//!
//! ```no_run
//! # fn main() -> asp::Result<()> {
//! let mut task = asp::Task::new("dev", "Why does the build fail?");
//! task.budget.max_turns = Some(20);
//! let outcome = asp::run_subagent(&asp::Context::from_env()?, &task, &asp::Cancel::new(), |event| eprintln!("{event:?}"))?;
//! println!("{}", outcome.text);
//! # Ok(())
//! # }
//! ```

mod bundle;
mod catalog;
mod cli;
mod compose;
mod context;
mod digest;
mod embedded;
mod error;
mod files;
#[cfg(test)]
mod fuzz;
mod git;
mod harness;
mod home;
mod hook;
mod jobs;
mod limits;
mod lint;
mod locks;
mod mcp;
mod model;
mod ops;
mod parallel;
mod pool;
mod process;
mod project;
#[cfg(test)]
mod properties;
mod registry;
mod resolve;
mod review;
mod secrets;
mod shell;
mod source;
mod space;
mod store;
mod subagent;
mod syntax;
mod volume;

#[doc(hidden)]
pub use cli::main;
pub use context::Context;
pub use error::{Error, Result};
pub use harness::launch::Access;
pub use harness::stream::Usage;
pub use subagent::{Budget, Cancel, Event, Outcome, StopReason, Task, Transcript, run_subagent};
