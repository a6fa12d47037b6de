//! Which change a review is about.

use std::fmt;
use std::path::Path;

use super::material::Material;
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::store::git::Checkout;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scope {
    /// The working tree if it has changes, otherwise the branch
    #[default]
    Auto,
    /// Staged, unstaged and untracked changes
    WorkingTree,
    /// The commits since the branch left its base
    Branch,
}

pub(super) enum Change {
    WorkingTree,
    Branch { base: String, merge_base: String },
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WorkingTree => f.write_str("the working tree"),
            Self::Branch { base, merge_base } => {
                write!(f, "the branch against {base} (merge base {merge_base:.12})")
            }
        }
    }
}

impl Change {
    pub fn select(checkout: &Checkout, base: Option<&str>, scope: Scope) -> Result<Self> {
        if base.is_some() && scope == Scope::WorkingTree {
            return Err(Error::unsorted(
                "--base names a branch to compare with, and --scope working-tree has none",
            )
            .hint("give only one of them"));
        }
        let is_dirty = || {
            Ok::<_, Error>(
                !checkout
                    .git()
                    .args([
                        "status",
                        "--porcelain",
                        "--untracked-files=normal",
                        "--ignore-submodules=untracked",
                    ])
                    .run()?
                    .is_empty(),
            )
        };
        if base.is_none()
            && (scope == Scope::WorkingTree
                || (scope == Scope::Auto && (is_dirty()? || checkout.head()?.is_none())))
        {
            return Ok(Self::WorkingTree);
        }
        let base = base.map_or_else(|| default_base(checkout), |base| Ok(base.to_owned()))?;
        let commit = checkout.commit(&base)?.ok_or_else(|| {
            Error::unsorted(format!("the base `{base}` is not a commit or branch"))
                .hint("`git branch --all` lists the branches")
        })?;
        let merge_base = checkout
            .git()
            .args(["merge-base", &commit, "HEAD"])
            .stdout_if_ok()?;
        let merge_base = merge_base.ok_or_else(|| {
            Error::unsorted(format!("HEAD and `{base}` have no merge base"))
                .hint("in a shallow clone, run `git fetch --unshallow`")
        })?;
        Ok(Self::Branch { base, merge_base })
    }

    pub fn collect(&self, checkout: &Checkout, material: &mut Material) -> Result<()> {
        let git = || checkout.git().config("color.ui=never");
        match self {
            Self::Branch { merge_base, .. } => {
                material.summary(
                    "Commits",
                    &git().args([
                        "log",
                        "--oneline",
                        "--no-show-signature",
                        &format!("{merge_base}..HEAD"),
                        "--",
                    ]),
                )?;
                material.summary(
                    "Files",
                    &git().args([
                        "diff",
                        "--stat",
                        "--no-ext-diff",
                        "--no-textconv",
                        merge_base,
                        "HEAD",
                        "--",
                    ]),
                )?;
                material.diff("Diff", git(), &[merge_base, "HEAD"])
            }
            Self::WorkingTree => {
                material.summary(
                    "Status",
                    &git().args(["status", "--short", "--branch", "--untracked-files=all"]),
                )?;
                material.diff("Staged", git(), &["--cached"])?;
                material.diff("Unstaged", git(), &[])?;
                let untracked = git()
                    .args(["ls-files", "--others", "--exclude-standard", "-z"])
                    .run()?;
                let mut names = untracked
                    .split(|byte| *byte == 0)
                    .filter(|name| !name.is_empty());
                names.try_for_each(|name| {
                    material.untracked(&checkout.top, Path::new(os::bytes::to_name(name)))
                })
            }
        }
    }
}

/// The remote's branch keeps its `origin/`: the local one may be stale.
fn default_base(checkout: &Checkout) -> Result<String> {
    let remote = checkout
        .git()
        .args([
            "symbolic-ref",
            "--quiet",
            "--short",
            "refs/remotes/origin/HEAD",
        ])
        .stdout_if_ok()?;
    let usual = ["main", "master", "trunk"]
        .into_iter()
        .flat_map(|name| [name.to_owned(), format!("origin/{name}")]);
    for name in remote.into_iter().chain(usual) {
        if checkout.commit(&name)?.is_some() {
            return Ok(name);
        }
    }
    Err(
        Error::unsorted("there is no main, master or trunk branch to compare with")
            .hint("name one with --base, or use --scope working-tree"),
    )
}
