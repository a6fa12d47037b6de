//! Tests of the built binary. Those under `real` need the pinned harnesses, which `tests/run` installs.

mod real;
mod support;
