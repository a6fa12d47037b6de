//! `asp adversarial-review`.

use std::process::ExitCode;

use clap::Args;

use super::review::CommonReviewArgs;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::delegate::review::ReviewStyle;

/// Have a read-only agent make the case against shipping your changes
#[derive(Args)]
#[command(after_help = "Examples:\n  asp adversarial-review \"the retry logic\"")]
pub(super) struct AdversarialReviewArgs {
    #[command(flatten)]
    common: CommonReviewArgs,
    /// Have the reviewer give extra weight to this topic
    focus: Vec<String>,
}

impl AdversarialReviewArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let focus = self.focus.join(" ");
        self.common.run(ctx, ReviewStyle::Adversarial { focus })
    }
}
