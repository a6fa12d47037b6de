//! The commands that change a project's manifest or lock.

use std::process::ExitCode;

use clap::Args;

use super::output::{self, BOLD, GREEN, PLAIN, YELLOW};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::wording::{abridged, variant_name};
use crate::harness::HarnessId;
use crate::model::id::Id;
use crate::model::project::{LOCK, MANIFEST};
use crate::model::url::GitRef;
use crate::ops::install::{self, InstallReport};
use crate::ops::{add, explain, scaffold, verify};
use crate::resolve::solver::Unpin;
use crate::resolve::source::discover::Installable;
use crate::space::compose::Member;
use crate::space::grants::Grant;

/// Create asp-targets.toml and a first space of the project's own
#[derive(Args)]
#[command(after_help = "Examples:\n  asp init\n  asp init --target review")]
pub(super) struct Init {
    /// The first target's name
    #[arg(short, long, value_name = "NAME", default_value = "dev")]
    target: String,
    /// Replace an existing asp-targets.toml
    #[arg(short, long)]
    force: bool,
}

impl Init {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let made = scaffold::project(ctx, &self.target, self.force)?;
        output::styled(
            GREEN,
            format!(
                "Created {MANIFEST} and {}",
                made.space
                    .strip_prefix(&made.root)
                    .unwrap_or(&made.space)
                    .display()
            ),
        );
        let ambient: indexmap::IndexSet<_> = HarnessId::all()
            .into_iter()
            .flat_map(|harness| explain::ambient(&made.root, harness))
            .collect();
        if !ambient.is_empty() {
            output::line(super::explain::shut_out(&Vec::from_iter(ambient)));
        }
        output::line(format!(
            "Next: asp run {}",
            crate::base::shell::quote(&self.target)
        ));
        Ok(ExitCode::SUCCESS)
    }
}

/// Resolve the targets into asp-lock.json, and build their bundles
#[derive(Args)]
#[command(after_help = "Examples:\n  asp install\n  asp install --frozen --harness codex")]
pub(super) struct Install {
    /// Only these targets; the others keep their entries
    #[arg(long, value_name = "NAME", num_args = 1.., add = super::targets())]
    targets: Vec<String>,
    /// The harness to build for [default: each target's, else claude]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<HarnessId>,
    /// Move every pin to the newest version that matches
    #[arg(long, conflicts_with_all = ["locked", "frozen"])]
    update: bool,
    /// Rebuild whatever differs from the lock
    #[arg(long)]
    refresh: bool,
    /// As --offline
    #[arg(long)]
    no_fetch: bool,
    /// Fail if the lock would change
    #[arg(long)]
    locked: bool,
    /// As --locked: fetch what is pinned, and resolve nothing
    #[arg(long)]
    frozen: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Install {
    pub fn run(self, mut ctx: Context) -> Result<ExitCode> {
        ctx.offline |= self.no_fetch;
        if self.refresh
            && crate::model::project::Project::require(&ctx)?
                .lock_path()
                .exists()
        {
            verify::verify(&ctx, None, true)?;
        }
        let unpin = if self.update {
            Unpin::Everything
        } else {
            Unpin::Nothing
        };
        let report = install::install(
            &ctx,
            &install::InstallOptions {
                targets: self.targets,
                harness: self.harness,
                unpin,
                locked: self.locked || self.frozen,
            },
        )?;
        output::report(self.json, &report, |report| {
            if self.update {
                super::diff::print_diffs(&report.diffs);
            }
            print_installed(report);
        })
    }
}

fn print_installed(report: &InstallReport) {
    let row = |target: &install::Installed| {
        (
            GREEN,
            [
                "Installed".to_owned(),
                target.name.clone(),
                format!(
                    "{} for {}",
                    output::count(target.spaces, "space"),
                    target.harness
                ),
            ],
        )
    };
    output::table("", None, report.targets.iter().map(row));
    output::line(if report.lock_changed {
        format!("Wrote {LOCK}")
    } else {
        format!("{LOCK} is unchanged")
    });
}

/// Add a space, or a plugin or skill from any git repository
#[derive(Args)]
#[command(after_help = "Examples:
  asp add space:agent-spaces-manager@^1
  asp add space:builtin:subagents --target dev
  asp add obra/superpowers
  asp add anthropics/skills pdf docx")]
pub(super) struct Add {
    /// A `space:` reference, a space's folder, owner/repo, a git URL, or a browser's link to a folder
    #[arg(value_name = "REF_OR_URL")]
    what: String,
    /// The spaces, marketplace entries, plugins or skills to take from the repository
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The target to add to [default: the only one]
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// The branch, tag or commit to follow
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<GitRef>,
    /// Only show what the repository offers
    #[arg(long)]
    list: bool,
    /// With --list, print JSON
    #[arg(long, requires = "list")]
    json: bool,
    /// Change only the manifest
    #[arg(long)]
    no_install: bool,
}

impl Add {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if self.list {
            let offers = add::list(ctx, &self.what, self.reference)?;
            let listed: Vec<_> = offers
                .iter()
                .map(|offer| {
                    serde_json::json!({
                        "name": offer.name,
                        "kind": offer.layout,
                        "description": offer.description,
                    })
                })
                .collect();
            return output::report(self.json, &serde_json::json!({ "offers": listed }), |_| {
                print_offers(&offers, false)
            });
        }
        let pick = |offers: &[Installable]| {
            if ctx.attended {
                ask(offers)
            } else {
                Err(add::ambiguous(&self.what, offers))
            }
        };
        let request = add::AddOptions {
            what: &self.what,
            names: &self.names,
            target: self.target.as_deref(),
            reference: self.reference.clone(),
            install: !self.no_install,
            pick: &pick,
            preview: &preview,
        };
        let edited = add::add(ctx, &request)?;
        if edited.references.is_empty() {
            output::line(format!("The target {} has that already", edited.target));
        }
        print_edit(&edited, "Added", "to");
        Ok(ExitCode::SUCCESS)
    }
}

fn print_offers(offers: &[Installable], numbered: bool) {
    let name = |position: usize, offer: &Installable| {
        if numbered {
            format!("{:>3} {}", position + 1, offer.name)
        } else {
            offer.name.to_string()
        }
    };
    output::table(
        "",
        None,
        offers.iter().enumerate().map(|(position, offer)| {
            (
                BOLD,
                [
                    name(position, offer),
                    variant_name(offer.layout),
                    offer.summary(),
                ],
            )
        }),
    );
}

fn ask(offers: &[Installable]) -> Result<Vec<Id>> {
    print_offers(offers, true);
    output::aside("Which ones? Give numbers or names: ");
    let mut reply = String::new();
    std::io::stdin().read_line(&mut reply)?;
    let chosen = |word: &str| {
        let by_number = word
            .parse::<usize>()
            .ok()
            .and_then(|number| offers.get(number.checked_sub(1)?));
        let offer = by_number.or_else(|| offers.iter().find(|offer| offer.name.as_str() == word));
        offer.map(|offer| offer.name.clone()).ok_or_else(|| {
            Error::unsorted(format!("`{word}` is not on the list")).hint("run the command again")
        })
    };
    let ids = reply
        .split([' ', ',', '\n', '\r'])
        .filter(|word| !word.is_empty())
        .map(chosen)
        .collect::<Result<Vec<_>>>()?;
    if ids.is_empty() {
        Err(Error::unsorted("nothing was chosen, so nothing was added"))
    } else {
        Ok(ids)
    }
}

fn preview(member: &Member, powers: &[Grant]) {
    let contents = &member.contents;
    let counts = [
        (contents.skills.len(), "skill"),
        (contents.commands.len(), "command"),
        (contents.agents.len(), "agent"),
    ];
    output::styled(
        BOLD,
        format!(
            "{}: {}",
            member.space.key,
            abridged(counts.map(|(number, noun)| output::count(number, noun)))
        ),
    );
    if powers.is_empty() {
        output::line("  no hooks, MCP servers or permission rules");
    }
    output::table(
        "  ",
        None,
        powers.iter().map(|power| {
            (
                if power.kind() == "deny" {
                    PLAIN
                } else {
                    YELLOW
                },
                [power.kind().to_owned(), power.to_string()],
            )
        }),
    );
}

fn print_edit(edited: &add::Edited, verb: &str, preposition: &str) {
    edited.references.iter().for_each(|reference| {
        output::styled(
            GREEN,
            format!("{verb} {reference} {preposition} {}", edited.target),
        )
    });
    edited.installed.iter().for_each(print_installed);
}

/// Take a space out of a target
#[derive(Args)]
#[command(after_help = "Examples:\n  asp remove agent-spaces-manager")]
pub(super) struct Remove {
    /// The space's id, SOURCE/NAME, or its reference
    id: String,
    /// The target to remove from [default: the only one]
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// Change only the manifest
    #[arg(long)]
    no_install: bool,
}

impl Remove {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        print_edit(
            &add::remove(ctx, &self.id, self.target.as_deref(), !self.no_install)?,
            "Removed",
            "from",
        );
        Ok(ExitCode::SUCCESS)
    }
}

/// Move pins to the newest versions that match
#[derive(Args)]
#[command(after_help = "Examples:\n  asp upgrade\n  asp upgrade defaults --target dev")]
pub(super) struct Upgrade {
    /// Only these spaces or sources
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only this target
    #[arg(long, value_name = "NAME", add = super::targets())]
    target: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Upgrade {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        let unpin = if self.ids.is_empty() {
            Unpin::Everything
        } else {
            Unpin::Named(self.ids)
        };
        let report = install::install(
            ctx,
            &install::InstallOptions {
                targets: self.target.into_iter().collect(),
                unpin,
                ..Default::default()
            },
        )?;
        output::report(self.json, &report, |report| {
            super::diff::print_diffs(&report.diffs)
        })
    }
}
