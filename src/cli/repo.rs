//! The commands for a registry's authors.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::output::{self, DIM, GREEN};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::wording::abridged;
use crate::model::id::Id;
use crate::model::project::Project;
use crate::model::url::GitUrl;
use crate::ops::publish::{self, PublishOptions, Published};
use crate::ops::{repo, scaffold};
use crate::resolve::registry::dist_tags::SpaceTags;

#[derive(Args)]
pub(super) struct Publishing {
    /// Check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Push to the registry's remote in the same step
    #[arg(long)]
    push: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
pub(super) enum Repo {
    /// Create your registry, or clone your team's
    #[command(
        after_help = "Examples:\n  asp repo init\n  asp repo init --clone git@example.com:team/spaces.git"
    )]
    Init {
        /// The team's registry
        #[arg(long, value_name = "URL")]
        clone: Option<GitUrl>,
        /// Leave out the agent-spaces-manager space
        #[arg(long)]
        no_manager: bool,
    },
    /// Lint a space, then tag its release and commit the dist-tags in one step
    #[command(after_help = "Examples:\n  asp repo publish my-tools --tag v0.1.0 --push")]
    Publish {
        /// The space
        id: Id,
        /// The version; it must be the one in space.toml
        #[arg(long, value_name = "vX.Y.Z")]
        tag: String,
        /// The only dist-tag to move [default: stable and latest; latest for a prerelease; none below the newest release]
        #[arg(long, value_name = "NAME")]
        dist_tag: Option<String>,
        #[command(flatten)]
        how: Publishing,
    },
    /// Point a dist-tag at a release, to promote it or to roll back
    #[command(after_help = "Examples:\n  asp repo dist-tag agent-spaces-manager stable v1.0.0")]
    DistTag {
        /// The space
        id: Id,
        /// The dist-tag
        name: String,
        /// The release
        version: String,
        #[command(flatten)]
        how: Publishing,
    },
    /// Show the registry's branch, changes, spaces and dist-tags
    #[command(after_help = "Examples:\n  asp repo status --json")]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List a space's releases and dist-tags
    #[command(after_help = "Examples:\n  asp repo tags agent-spaces-manager")]
    Tags {
        /// The space
        id: Id,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Pack the registry, then do as `asp gc`
    #[command(after_help = "Examples:\n  asp repo gc --dry-run")]
    Gc {
        /// Only show what would be freed
        #[arg(long)]
        dry_run: bool,
        /// Delete the original's global-lock.json
        #[arg(long)]
        prune_global_lock: bool,
    },
}

fn dist_tags(tags: &SpaceTags) -> String {
    tags.iter()
        .map(|(name, version)| format!("{name}={version}"))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Publishing {
    fn run(
        &self,
        verb: [&str; 2],
        act: impl FnOnce(PublishOptions) -> Result<Published>,
    ) -> Result<ExitCode> {
        output::report(
            self.json,
            &act(PublishOptions {
                dry_run: self.dry_run,
                push: self.push,
            })?,
            |done| {
                super::inspect::print_findings(&done.warnings);
                output::styled(
                    GREEN,
                    format!(
                        "{} {} v{} (dist-tags: {})",
                        verb[usize::from(done.dry_run)],
                        done.space_id,
                        done.version,
                        abridged(&done.dist_tags)
                    ),
                );
                if !done.dry_run {
                    output::line(if done.pushed {
                        "Pushed"
                    } else {
                        "Not pushed; `git push --follow-tags` in the registry shares it"
                    });
                }
            },
        )
    }
}

impl Repo {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        match self {
            Self::Init { clone, no_manager } => {
                let (dir, is_new) = repo::init(ctx, clone.as_ref(), !no_manager)?;
                output::line(format!(
                    "{} {}",
                    if is_new {
                        "Created the registry"
                    } else {
                        "A registry already exists in"
                    },
                    dir.display()
                ));
                Ok(ExitCode::SUCCESS)
            }
            Self::Publish {
                id,
                tag,
                dist_tag,
                how,
            } => how.run(["Published", "Would publish"], |manner| {
                publish::publish(ctx, id, &tag, dist_tag, manner)
            }),
            Self::DistTag {
                id,
                name,
                version,
                how,
            } => how.run(["Tagged", "Would tag"], |manner| {
                publish::dist_tag(ctx, id, name, &version, manner)
            }),
            Self::Status { json } => output::report(json, &repo::status(ctx)?, |status| {
                output::line(format!(
                    "{} on {}{}",
                    status.repo_path.display(),
                    status.branch,
                    if status.clean { ", clean" } else { "" }
                ));
                let changes = [
                    ("staged", &status.staged),
                    ("modified", &status.modified),
                    ("untracked", &status.untracked),
                ];
                output::table(
                    "  ",
                    None,
                    changes.into_iter().flat_map(|(kind, files)| {
                        files
                            .iter()
                            .map(move |file| (DIM, [kind.to_owned(), file.clone()]))
                    }),
                );
                output::table(
                    "",
                    Some(["SPACE", "DIST-TAGS"]),
                    status
                        .spaces
                        .iter()
                        .map(|id| (GREEN, [id.to_string(), dist_tags(&status.dist_tags.of(id))])),
                );
            }),
            Self::Tags { id, json } => output::report(json, &repo::tags(ctx, id)?, |tags| {
                let names = |version: &str| {
                    tags.dist_tags
                        .iter()
                        .filter(|(_, named)| named.trim_start_matches('v') == &version[1..])
                        .map(|(name, _)| &**name)
                        .collect::<Vec<_>>()
                        .join(" ")
                };
                output::table(
                    "",
                    None,
                    tags.versions
                        .iter()
                        .map(|version| (GREEN, [version.clone(), names(version)])),
                );
                if tags.versions.is_empty() {
                    output::line(format!("{} has no releases", tags.space_id));
                }
            }),
            Self::Gc {
                dry_run,
                prune_global_lock,
            } => output::report(
                false,
                &repo::gc(ctx, dry_run, prune_global_lock)?,
                super::store::print_collected,
            ),
        }
    }
}

#[derive(Subcommand)]
pub(super) enum Spaces {
    /// Create a space in the registry, or in this project
    #[command(after_help = "Examples:
  asp spaces init my-tools -d \"Our review checklist\"
  asp spaces init notes --in-project")]
    Init {
        /// Lower-case words joined by hyphens
        id: Id,
        /// What it is for
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        /// Its first version
        #[arg(short, long, default_value = "0.1.0")]
        version: semver::Version,
        /// Create it in the project's spaces/ folder
        #[arg(long)]
        in_project: bool,
    },
    /// List the registry's spaces
    #[command(after_help = "Examples:\n  asp spaces list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Spaces {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        match self {
            Self::Init {
                id,
                description,
                version,
                in_project,
            } => {
                let top = if in_project {
                    Project::require(ctx)?.root
                } else {
                    repo::local(ctx).working_tree()?.to_owned()
                };
                output::styled(
                    GREEN,
                    format!(
                        "Created {}",
                        scaffold::space(&top, &id, description.as_deref(), &version)?.display()
                    ),
                );
                output::line(if in_project {
                    format!("Next: asp add space:project:{id}")
                } else {
                    format!("Next: asp run space:{id}@dev")
                });
                Ok(ExitCode::SUCCESS)
            }
            Self::List { json } => output::report(json, &repo::spaces(ctx)?, |listing| {
                let row = |space: &repo::ListedSpace| {
                    let version = space
                        .version
                        .as_ref()
                        .map(ToString::to_string)
                        .unwrap_or_default();
                    (
                        GREEN,
                        [
                            space.id.to_string(),
                            version,
                            dist_tags(&space.tags),
                            space.description.clone().unwrap_or_default(),
                        ],
                    )
                };
                output::table(
                    "",
                    Some(["SPACE", "VERSION", "DIST-TAGS", "DESCRIPTION"]),
                    listing.spaces.iter().map(row),
                );
            }),
        }
    }
}

/// Print a space's folder in the registry
#[derive(Args)]
#[command(after_help = "Examples:\n  asp path agent-spaces-manager")]
pub(super) struct SpacePath {
    /// The space
    id: Id,
}

impl SpacePath {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        output::answer(&repo::path(ctx, &self.id)?.to_string_lossy());
        Ok(ExitCode::SUCCESS)
    }
}
