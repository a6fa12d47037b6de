//! The levels of what an agent may do.

use serde::{Deserialize, Serialize};

/// Tells the programs that an agent starts how much [`Access`] the agent has.
pub(crate) const ACCESS_VARIABLE: &str = "ASP_ACCESS";

/// What an agent may do without asking, from least to most.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// Read files, and nothing else.
    ReadOnly,
    /// What the target's rules allow. A headless run is refused the rest.
    #[default]
    Ask,
    /// Also edit files in the working directory.
    Edit,
    /// Also run shell commands.
    Shell,
    /// Everything but what a deny rule forbids.
    Yolo,
}
