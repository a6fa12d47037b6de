//! The jobs of one `--tasks` file, which commands take as one.

use serde::{Deserialize, Serialize};

use super::id::{JobId, JobName};

/// A job's place in its group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Membership {
    /// The group's id.
    pub id: JobId,
    pub name: Option<JobName>,
    /// The number of the job's task in the file, from 0.
    pub position: usize,
}
