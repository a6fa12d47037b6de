//! Limits on input. Each is far above anything real; docs/guarantees.md lists them.

use std::fmt::Display;

use crate::base::error::{Error, ErrorKind, Result};

const MIB: u64 = 1 << 20;

/// A manifest or another configuration file.
pub(crate) const CONFIG_BYTES: u64 = MIB;
/// A skill, command, agent or instructions file.
pub(crate) const DOCUMENT_BYTES: u64 = 8 * MIB;
/// A lock, or a file that a program rather than a person writes.
pub(crate) const RECORD_BYTES: u64 = 32 * MIB;
/// One event of a job, or its answer. No model writes more, and the transcript has the rest.
pub(crate) const ANSWER_BYTES: usize = 3 << 20;
/// What is kept of a hook's stdout, and of its stderr.
pub(crate) const HOOK_OUTPUT_BYTES: usize = 10 << 20;
pub(crate) const SPACE_BYTES: u64 = 512 * MIB;
pub(crate) const SPACE_FILES: usize = 50_000;
pub(crate) const FOLDER_DEPTH: usize = 64;
pub(crate) const DEPENDENCY_DEPTH: usize = 1_000;
/// How many targets one target may build on through `extends`.
pub(crate) const BASE_TARGETS: usize = 64;

pub(crate) fn check_size(what: impl Display, size: u64, limit: u64) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::LimitExceeded,
        format!("{what} is larger than the limit of {} MiB", limit / MIB),
    )
    .hint("check that it is the right one, or make it smaller"))
}
