//! Which change a review is about.

use std::fmt;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;

use super::material::ReviewMaterial;
use crate::base::error::{Error, ErrorKind, Result};
use crate::store::git::{Checkout, DiffRange};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReviewScope {
    /// The working tree if it has changes, otherwise the branch
    #[default]
    Auto,
    /// Staged, unstaged and untracked changes
    WorkingTree,
    /// The commits since the branch left its base
    Branch,
}

pub(super) enum ReviewedChange {
    WorkingTree,
    Branch { base: String, merge_base: String },
}

impl fmt::Display for ReviewedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WorkingTree => f.write_str("the working tree"),
            Self::Branch { base, merge_base } => {
                write!(f, "the branch against {base} (merge base {merge_base:.12})")
            }
        }
    }
}

impl ReviewedChange {
    pub fn select(checkout: &Checkout, base: Option<&str>, scope: ReviewScope) -> Result<Self> {
        match (base, scope) {
            (Some(_), ReviewScope::WorkingTree) => {
                let message =
                    "--base names a branch to compare with, and --scope working-tree has none";
                Err(Error::new(ErrorKind::Usage, message).hint("give only one of them"))
            }
            (Some(base), _) => Self::branch(checkout, base.to_owned()),
            (None, ReviewScope::WorkingTree) => Ok(Self::WorkingTree),
            (None, ReviewScope::Auto)
                if checkout.has_uncommitted_changes()? || checkout.head()?.is_none() =>
            {
                Ok(Self::WorkingTree)
            }
            (None, _) => Self::branch(checkout, default_base(checkout)?),
        }
    }

    fn branch(checkout: &Checkout, base: String) -> Result<Self> {
        let Some(commit) = checkout.commit(&base)? else {
            let message = format!("the base `{base}` is not a commit or branch");
            return Err(Error::new(ErrorKind::NotFound, message)
                .hint("`git branch --all` lists the branches"));
        };
        let Some(merge_base) = checkout.merge_base_with(&commit)? else {
            let message = format!("HEAD and `{base}` have no merge base");
            return Err(Error::new(ErrorKind::NotFound, message)
                .hint("in a shallow clone, run `git fetch --unshallow`"));
        };
        Ok(Self::Branch { base, merge_base })
    }

    pub fn collect(&self, checkout: &Checkout, material: &mut ReviewMaterial) -> Result<()> {
        match self {
            Self::Branch { merge_base, .. } => {
                material.add_summary("Commits", &checkout.log_since(merge_base)?);
                material.add_summary("Files", &checkout.diffstat_since(merge_base)?);
                let range = DiffRange::Between {
                    from: merge_base,
                    to: "HEAD",
                    objects: None,
                };
                material.add_diff("Diff", checkout, range)?;
            }
            Self::WorkingTree => {
                material.add_summary("Status", &checkout.short_status()?);
                material.add_diff("Staged", checkout, DiffRange::Staged)?;
                material.add_diff("Unstaged", checkout, DiffRange::Unstaged)?;
                for path in checkout.untracked_files()? {
                    material.add_untracked(&checkout.top, &path)?;
                }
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
