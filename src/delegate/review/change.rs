//! Which change a review is about.

use std::fmt;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ReviewRequest;
use super::material::ReviewMaterial;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::store::git::{Checkout, DiffRange};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReviewScope {
    /// The working tree if a tracked file has changes, otherwise the branch and any untracked files
    #[default]
    Auto,
    /// Staged, unstaged and untracked changes
    WorkingTree,
    /// The commits since the branch left its base
    Branch,
}

pub(super) enum ReviewedChange {
    WorkingTree,
    Branch {
        base: String,
        commits: Commits,
        /// Whether what is not committed is reviewed too.
        with_uncommitted: bool,
    },
    Range {
        written: String,
        commits: Commits,
    },
}

/// The commits that `tip` has and `base` does not. Each field is a commit's id.
pub(super) struct Commits {
    base: String,
    merge_base: String,
    tip: String,
}

impl fmt::Display for ReviewedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WorkingTree => f.write_str("the working tree"),
            Self::Branch {
                base,
                commits: Commits { merge_base, .. },
                with_uncommitted,
            } => {
                write!(f, "the branch against {base} (merge base {merge_base:.12})")?;
                if *with_uncommitted {
                    f.write_str(" and the uncommitted files")?;
                }
                Ok(())
            }
            Self::Range { written, commits } => {
                let Commits {
                    merge_base, tip, ..
                } = commits;
                write!(
                    f,
                    "the commits {written} (from {merge_base:.12} to {tip:.12})"
                )
            }
        }
    }
}

impl Commits {
    fn between(checkout: &Checkout, base_name: &str, tip_name: &str) -> Result<Self> {
        let commit = |role: &str, name: &str| {
            checkout.commit(name)?.ok_or_else(|| {
                let message = format!("the {role} `{name}` is not a commit or branch");
                Error::new(ErrorKind::NotFound, message)
                    .hint("`git branch --all` lists the branches")
            })
        };
        let (base, tip) = (commit("base", base_name)?, commit("end", tip_name)?);
        let Some(merge_base) = checkout.newest_shared_commit(&base, &tip)? else {
            let message = format!("{tip_name} and `{base_name}` have no merge base");
            return Err(Error::new(ErrorKind::NotFound, message)
                .hint("in a shallow clone, run `git fetch --unshallow`"));
        };
        Ok(Self {
            base,
            merge_base,
            tip,
        })
    }

    fn is_empty(&self) -> bool {
        self.merge_base == self.tip
    }

    fn collect(&self, checkout: &Checkout, material: &mut ReviewMaterial) -> Result<()> {
        let (from, to) = (self.merge_base.as_str(), self.tip.as_str());
        material.add_summary("Commits", &checkout.log_between(from, to)?);
        material.add_summary("Files", &checkout.diffstat_between(from, to)?);
        if checkout.head()?.as_deref() != Some(to) {
            let warning = "Another commit is checked out, so the files may differ from this diff.";
            material.add_summary("Note", warning);
        }
        let objects = None;
        material.add_diff("Diff", checkout, DiffRange::Between { from, to, objects })
    }
}

impl ReviewedChange {
    pub fn select(ctx: &Context, checkout: &Checkout, request: &ReviewRequest) -> Result<Self> {
        let clash = |message| Error::new(ErrorKind::Usage, message).hint("give only one of them");
        match (&request.range, &request.base, request.scope) {
            (Some(range), None, ReviewScope::Auto | ReviewScope::Branch) => {
                Self::range(checkout, range)
            }
            (Some(_), ..) => Err(clash(
                "a range names the commits to review, and so does --base or --scope",
            )),
            (_, Some(_), ReviewScope::WorkingTree) => Err(clash(
                "--base names a branch to compare with, and --scope working-tree has none",
            )),
            (_, Some(base), _) => Self::branch(checkout, base.clone()),
            (_, None, ReviewScope::WorkingTree) => Ok(Self::WorkingTree),
            (_, None, ReviewScope::Branch) => Self::branch(checkout, default_base(checkout)?),
            (_, None, ReviewScope::Auto) => Self::automatic(ctx, checkout),
        }
    }

    /// A build leaves untracked files behind, and a branch's attributes can make files look edited.
    /// So neither displaces the branch's commits.
    fn automatic(ctx: &Context, checkout: &Checkout) -> Result<Self> {
        if checkout.head()?.is_none() || checkout.has_tracked_changes()? {
            return Ok(Self::WorkingTree);
        }
        let with_uncommitted = !checkout.untracked_files()?.is_empty()
            || !checkout.differing_files(DiffRange::Unstaged)?.is_empty();
        let base = match default_base(checkout) {
            // A shallow clone is most likely CI's, where the commits are what matters.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && with_uncommitted
                    && !checkout.is_shallow_clone()? =>
            {
                ctx.warn(format!("only the uncommitted files are reviewed: {error}"));
                return Ok(Self::WorkingTree);
            }
            result => result?,
        };
        let commits = Commits::between(checkout, &base, "HEAD")?;
        if with_uncommitted && commits.is_empty() {
            return Ok(Self::WorkingTree);
        }
        Ok(Self::Branch {
            base,
            commits,
            with_uncommitted,
        })
    }

    fn branch(checkout: &Checkout, base: String) -> Result<Self> {
        Ok(Self::Branch {
            commits: Commits::between(checkout, &base, "HEAD")?,
            base,
            with_uncommitted: false,
        })
    }

    /// Both `A..B` and `A...B` mean what B adds to A. As in git, a missing side is `HEAD`.
    fn range(checkout: &Checkout, written: &str) -> Result<Self> {
        let sides = written.split_once("...").or(written.split_once(".."));
        let Some((base, tip)) = sides.filter(|sides| *sides != ("", "")) else {
            let message = format!("`{written}` is not a range of commits");
            return Err(Error::new(ErrorKind::Usage, message).hint("write it like `main..topic`"));
        };
        let [base, tip] = [base, tip].map(|side| if side.is_empty() { "HEAD" } else { side });
        Ok(Self::Range {
            written: written.to_owned(),
            commits: Commits::between(checkout, base, tip)?,
        })
    }

    /// The commit whose instructions hold for the review. `None` before the first commit.
    pub fn base_commit(&self, checkout: &Checkout) -> Result<Option<String>> {
        match self {
            Self::WorkingTree => checkout.head(),
            Self::Branch { commits, .. } | Self::Range { commits, .. } => {
                Ok(Some(commits.base.clone()))
            }
        }
    }

    pub fn collect(&self, checkout: &Checkout, material: &mut ReviewMaterial) -> Result<()> {
        let mut with_uncommitted = true;
        match self {
            Self::WorkingTree => {
                material.add_summary("Status", &checkout.short_status()?);
                material.add_diff("Staged", checkout, DiffRange::Staged)?;
                material.add_diff("Unstaged", checkout, DiffRange::Unstaged)?;
            }
            Self::Branch { commits, .. } | Self::Range { commits, .. } => {
                commits.collect(checkout, material)?;
                with_uncommitted = matches!(
                    self,
                    Self::Branch {
                        with_uncommitted: true,
                        ..
                    }
                );
                if with_uncommitted {
                    material.add_diff("Unstaged", checkout, DiffRange::Unstaged)?;
                }
            }
        }
        if with_uncommitted {
            for path in checkout.untracked_files()? {
                material.add_untracked(&checkout.top, &path)?;
            }
        }
        Ok(())
    }
}

/// The remote's default branch comes first, because a local copy of it may be stale.
fn default_base(checkout: &Checkout) -> Result<String> {
    let mut candidates = Vec::from_iter(checkout.remote_default_branch()?);
    for name in ["main", "master", "trunk"] {
        candidates.push(name.to_owned());
        candidates.push(format!("origin/{name}"));
    }
    for name in candidates {
        if checkout.commit(&name)?.is_some() {
            return Ok(name);
        }
    }
    let message = "there is no main, master or trunk branch to compare with";
    Err(Error::new(ErrorKind::NotFound, message)
        .hint("name one with --base, or use --scope working-tree"))
}
