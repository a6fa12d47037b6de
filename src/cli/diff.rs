//! `asp diff`.

use std::process::ExitCode;

use anstyle::Style;
use clap::Args;
use serde_json::json;

use super::args;
use super::output::{self, BOLD, GREEN, PLAIN, RED, YELLOW};
use super::table::Table;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::model::layer;
use crate::ops::diff::{self, Difference, Extent, SpaceDiff, TargetDiff};

/// Show what an upgrade would change, down to each hook, server and rule
#[derive(Args)]
#[command(after_help = "Examples:\n  asp diff\n  asp diff --patch --target dev")]
pub(super) struct DiffArgs {
    /// Compare only this target
    #[arg(long, value_name = "NAME", add = args::target_names())]
    target: Option<String>,
    /// Also show the changes in each file
    #[arg(long)]
    patch: bool,
    #[command(flatten)]
    layer: args::LayerArgs,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl DiffArgs {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let extent = Extent {
            target: self.target.as_deref(),
            layer: self.layer.chosen(),
        };
        let diffs = diff::diff(ctx, extent, self.patch)?;
        output::report(self.json, &json!({ "diffs": diffs }), |_| {
            print_diffs(&diffs)
        })
    }
}

pub(super) fn print_diffs(diffs: &[TargetDiff]) {
    if diffs.is_empty() {
        output::line("Everything is up to date");
    }
    for diff in diffs {
        output::styled(BOLD, layer::describe(diff.layer, &diff.target));
        for change in &diff.changes {
            print_change(change);
        }
    }
}

fn print_change(change: &SpaceDiff) {
    let versions = match (&change.from, &change.to) {
        (Some(from), Some(to)) if from == to && change.has_other_files() => {
            format!("{to} (edited)")
        }
        (Some(from), Some(to)) if from == to => to.clone(),
        (Some(from), Some(to)) => format!("{from} -> {to}"),
        (Some(version), None) | (None, Some(version)) => version.clone(),
        (None, None) => String::new(),
    };
    let (style, sign) = style_and_sign(change.r#type);
    output::styled(style, format!("  {sign} {} {versions}", change.space_id));

    let mut table = Table::indented(6);
    for item in change
        .components
        .iter()
        .chain(&change.grants)
        .chain(&change.packages)
    {
        let (style, sign) = style_and_sign(item.r#type);
        table.row(style, [&format!("{sign} {}", item.kind), &item.text]);
    }
    table.print();

    for line in change.patch.as_deref().unwrap_or_default().lines() {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            _ => PLAIN,
        };
        output::styled(style, line);
    }
}

fn style_and_sign(difference: Difference) -> (Style, char) {
    match difference {
        Difference::Added => (GREEN, '+'),
        Difference::Removed => (RED, '-'),
        Difference::Updated => (YELLOW, '~'),
    }
}
