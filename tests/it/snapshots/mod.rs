//! What `asp` prints and generates, compared with the files in `tests/snapshots`.
//!
//! After an intended change, run `SNAPSHOTS=overwrite cargo test --test it snapshots` and read the
//! diff.

mod errors;
mod harnesses;
mod help;
mod jobs;
mod json;
mod mcp;
mod transcript;

use crate::support::World;

/// Installs a program that only reports its version.
fn versioned_program(world: &World, name: &str, version: &str) {
    world.program(name, &format!("#!/bin/sh\necho {version}\n"));
}
