//! Headless runs, and what is built on them.

pub(crate) mod jobs;
pub(crate) mod pool;
pub(crate) mod readiness;
pub(crate) mod review;
pub(crate) mod subagent;
