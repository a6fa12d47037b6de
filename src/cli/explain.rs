//! `asp explain`.

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;

use clap::Args;

use super::inspect::print_findings;
use super::output::{self, BOLD, DIM, GREEN, YELLOW};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::abridged;
use crate::harness::HarnessId;
use crate::harness::profile::Support;
use crate::model::lock::SpaceKey;
use crate::model::project::MANIFEST;
use crate::ops::explain::{self, SpaceView, TargetView};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Mermaid,
}

/// Show who asked for each space, where each component comes from, and what it costs in tokens
#[derive(Args)]
#[command(after_help = "Examples:\n  asp explain dev --harness pi\n  asp explain --format mermaid")]
pub(super) struct Explain {
    /// [default: every target]
    #[arg(add = super::targets())]
    target: Option<String>,
    /// The harness whose notes to show [default: the target's, else claude]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<HarnessId>,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// As --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Leave out lint's findings
    #[arg(long)]
    no_lint: bool,
    /// Without effect: the check costs nothing
    #[arg(long)]
    no_store_check: bool,
}

impl Explain {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let explanation = explain::explain(
            ctx,
            &explain::ExplainOptions {
                target: self.target.as_deref(),
                harness: self.harness,
                lint: !self.no_lint,
            },
        )?;
        output::report(
            self.json || self.format == Format::Json,
            &explanation,
            |explanation| match self.format {
                Format::Mermaid => output::line(mermaid(explanation.targets.values())),
                _ => explanation.targets.values().for_each(print_target),
            },
        )
    }
}

fn mermaid<'a>(targets: impl Iterator<Item = &'a TargetView>) -> String {
    let text = |text: &str| {
        text.chars()
            .map(|c| {
                if "\"#<>`\n".contains(c) {
                    format!("#{};", u32::from(c))
                } else {
                    c.to_string()
                }
            })
            .collect::<String>()
    };
    let selector = |reference: &str| {
        text(
            reference
                .split_once('@')
                .map_or("dev", |(_, selector)| selector),
        )
    };
    let (mut lines, mut nodes) = (
        indexmap::IndexSet::from(["graph TD".to_owned()]),
        indexmap::IndexSet::new(),
    );
    for (number, target) in targets.enumerate() {
        let mut node = |key: &SpaceKey| format!("s{}", nodes.insert_full(key.clone()).0);
        lines.insert(format!("  t{number}([\"{}\"])", text(&target.name)));
        lines.extend(
            target
                .roots
                .iter()
                .zip(&target.compose)
                .map(|(root, asked)| {
                    format!("  t{number} -->|\"{}\"| {}", selector(asked), node(root))
                }),
        );
        for space in &target.spaces {
            lines.insert(format!(
                "  {}[\"{} {}\"]",
                node(&space.key),
                text(space.key.name()),
                text(&space.label)
            ));
            lines.extend(space.deps.iter().zip(&space.asks).map(|(dep, asked)| {
                format!(
                    "  {} -->|\"{}\"| {}",
                    node(&space.key),
                    selector(asked),
                    node(dep)
                )
            }));
        }
    }
    Vec::from_iter(lines).join("\n")
}

pub(super) fn shut_out(files: &[&str]) -> String {
    format!(
        "A run does not see this project's {}. To let them in, put `inherit = [\"project\"]` in {MANIFEST}, or pass --inherit-project.",
        abridged(files)
    )
}

fn print_tree(target: &TargetView) {
    let (spaces, mut shown): (HashMap<&SpaceKey, &SpaceView>, _) = (
        target
            .spaces
            .iter()
            .map(|space| (&space.key, space))
            .collect(),
        HashSet::new(),
    );
    let mut ahead: Vec<(usize, &SpaceKey, &String)> = target
        .roots
        .iter()
        .zip(&target.compose)
        .map(|(key, asked)| (0, key, asked))
        .rev()
        .collect();
    while let Some((depth, key, asked)) = ahead.pop() {
        let Some(space) = spaces.get(key) else {
            continue;
        };
        let is_new = shown.insert(key);
        output::line(format!(
            "  {}{} {}  ({asked}){}",
            "  ".repeat(depth.min(30)),
            key.name(),
            space.label,
            if is_new { "" } else { ", as above" }
        ));
        ahead.extend(
            space
                .deps
                .iter()
                .zip(&space.asks)
                .filter(|_| is_new)
                .map(|(key, asked)| (depth + 1, key, asked))
                .rev(),
        );
    }
}

fn print_components(target: &TargetView) {
    let (composed, mut rows) = (&target.composed, Vec::new());
    let mut add = |kind: &str, name: &str, space: &str, beaten: &[String]| {
        let origin = if beaten.is_empty() {
            space.to_owned()
        } else {
            format!("{space} (wins over {})", abridged(beaten))
        };
        rows.push((DIM, [kind.to_owned(), name.to_owned(), origin]));
    };
    for (kind, list) in [
        ("skill", &composed.skills),
        ("command", &composed.commands),
        ("agent", &composed.agents),
    ] {
        let mut earlier: HashMap<&str, Vec<String>> = HashMap::new();
        for named in list {
            let namesakes = earlier.entry(&named.name).or_default();
            add(
                kind,
                &named.name,
                &named.space,
                if kind == "command" { &[] } else { namesakes },
            );
            namesakes.push(named.space.clone());
        }
    }
    composed.hooks.iter().for_each(|entry| {
        add(
            "hook",
            &format!("{} ({})", entry.hook.event, entry.hook.count),
            &entry.space,
            &[],
        )
    });
    composed
        .mcp_servers
        .iter()
        .for_each(|(name, server)| add("mcp", name, &server.space, &server.overrides));
    for (kind, rules) in [
        ("allow", &composed.settings.allow),
        ("deny", &composed.settings.deny),
    ] {
        rules
            .iter()
            .for_each(|rule| add(kind, &rule.rule, &rule.space, &[]));
    }
    composed
        .settings
        .env
        .iter()
        .for_each(|(name, value)| add("env", name, &value.space, &value.overrides));
    composed
        .settings
        .model
        .iter()
        .for_each(|model| add("model", &model.value, &model.space, &model.overrides));
    output::table("  ", None, rows);
}

fn print_target(target: &TargetView) {
    output::styled(BOLD, format!("Target {}", target.name));
    print_tree(target);
    output::styled(
        BOLD,
        format!(
            "\nLoad order, and about {} tokens in every prompt",
            target
                .spaces
                .iter()
                .map(|space| space.estimated_tokens)
                .sum::<usize>()
        ),
    );
    let row = |(position, space): (usize, &SpaceView)| {
        (
            DIM,
            [
                (position + 1).to_string(),
                space.key.to_string(),
                format!("~{} tokens", space.estimated_tokens),
            ],
        )
    };
    output::table("  ", None, target.spaces.iter().enumerate().map(row));
    output::styled(BOLD, "\nComponents");
    print_components(target);
    output::styled(BOLD, format!("\nOn {}", target.harness));
    let style = |support| {
        if support == Support::Delivered {
            GREEN
        } else {
            YELLOW
        }
    };
    output::table(
        "  ",
        None,
        target.notes.iter().map(|note| {
            (
                style(note.support),
                [note.support.as_str(), note.topic, note.detail].map(str::to_owned),
            )
        }),
    );
    target
        .undelivered
        .iter()
        .for_each(|text| output::styled(YELLOW, format!("  {text}")));
    if !target.shut_out.is_empty() {
        output::line(format!("  {}", shut_out(&target.shut_out)));
    }
    output::line("");
    print_findings(&target.warnings);
}
