//! `asp outdated` and `asp diff`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::output::{self, BOLD, GREEN, PLAIN, RED, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::ops::diff::{self, Difference, TargetDiff};
use crate::ops::outdated;

/// Show the locked, the newest matching and the newest version of each space that has a newer one
#[derive(Args)]
#[command(after_help = "Examples:\n  asp outdated")]
pub(super) struct Outdated {
    /// Only this target
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Outdated {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let spaces = outdated::outdated(ctx, self.target.as_deref())?;
        output::report(self.json, &json!({ "spaces": spaces }), |_| {
            match &spaces[..] {
                [] => output::line("Everything is up to date"),
                rows => output::table(
                    "",
                    Some(["SPACE", "LOCKED", "WANTED", "LATEST"]),
                    rows.iter().map(|row| {
                        (
                            YELLOW,
                            [&row.space_id, &row.locked, &row.wanted, &row.latest]
                                .map(String::clone),
                        )
                    }),
                ),
            }
        })
    }
}

/// Show what an upgrade would change: versions, components, and every hook, server and rule
#[derive(Args)]
#[command(after_help = "Examples:\n  asp diff\n  asp diff --patch --target dev")]
pub(super) struct Diff {
    /// Only this target
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// Also show the changes in each file
    #[arg(long)]
    patch: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let diffs = diff::diff(ctx, self.target.as_deref(), self.patch)?;
        output::report(self.json, &json!({ "diffs": diffs }), |_| {
            print_diffs(&diffs)
        })
    }
}

pub(super) fn print_diffs(diffs: &[TargetDiff]) {
    let mark = |difference| match difference {
        Difference::Added => (GREEN, '+'),
        Difference::Removed => (RED, '-'),
        Difference::Updated => (YELLOW, '~'),
    };
    if diffs.is_empty() {
        output::line("Everything is up to date");
    }
    for diff in diffs {
        output::styled(BOLD, &diff.target);
        for change in &diff.changes {
            let ((style, sign), versions) = (
                mark(change.r#type),
                change
                    .from
                    .iter()
                    .chain(&change.to)
                    .cloned()
                    .collect::<indexmap::IndexSet<_>>(),
            );
            let edited = if change.r#type == Difference::Updated && versions.len() == 1 {
                " (edited)"
            } else {
                ""
            };
            output::styled(
                style,
                format!(
                    "  {sign} {} {}{edited}",
                    change.space_id,
                    Vec::from_iter(versions).join(" -> ")
                ),
            );
            let row = |item: &diff::DiffItem| {
                (
                    mark(item.r#type).0,
                    [
                        format!("{} {}", mark(item.r#type).1, item.kind),
                        item.text.clone(),
                    ],
                )
            };
            output::table(
                "      ",
                None,
                change.components.iter().chain(&change.powers).map(row),
            );
            for line in change.patch.iter().flat_map(|patch| patch.lines()) {
                output::styled(
                    [("+", GREEN), ("-", RED)]
                        .iter()
                        .find(|(sign, _)| line.starts_with(sign))
                        .map_or(PLAIN, |(_, style)| *style),
                    line,
                );
            }
        }
    }
}
