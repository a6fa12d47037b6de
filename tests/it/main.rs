//! Tests of the built binary. Those under `real` need the pinned harnesses, which `tests/run` installs.

mod diagnosis;
mod faults;
mod flags;
mod hooks;
mod import;
mod input;
mod jobs;
mod keeping;
mod launching;
mod layers;
mod library;
mod locking;
mod maintaining;
mod manual;
mod mcp;
mod pool;
mod programs;
mod publishing;
mod real;
mod releases;
mod review;
mod rules;
mod snapshots;
mod sources;
mod support;
mod worktrees;
