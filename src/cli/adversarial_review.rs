//! `asp adversarial-review`.

use std::process::ExitCode;

use clap::Args;

use super::review::Reviewing;
use crate::base::context::Context;
use crate::base::error::Result;

/// As `asp review --adversarial`
#[derive(Args)]
#[command(after_help = "Examples:\n  asp adversarial-review \"the retry logic\"")]
pub(super) struct AdversarialReviewArgs {
    #[command(flatten)]
    reviewing: Reviewing,
    /// What to weigh most
    focus: Vec<String>,
}

impl AdversarialReviewArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        self.reviewing.run(ctx, Some(self.focus.join(" ")))
    }
}
