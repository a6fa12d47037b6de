//! A git worktree for one job. The user's checkout, index and stash are only ever read.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::wording::abridged;
use crate::base::{digest, files, limits, os};
use crate::model::id::CommitId;
use crate::store::git::{Checkout, Git};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub path: PathBuf,
    /// The user's checkout.
    pub repository: PathBuf,
    /// A commit of the checkout as it was when the job began.
    pub base: CommitId,
}

fn commit(git: Git, tree: &str, parent: Option<&str>) -> Result<String> {
    let parents = parent.into_iter().flat_map(|parent| ["-p", parent]);
    git.anonymous()
        .args([
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "A state of the working tree",
            tree,
        ])
        .args(parents)
        .text()
}

/// git does not expect two of its worktree commands at once.
fn lock(ctx: &Context, repository: &Path) -> Result<FileLock> {
    let file = ctx.lock_folder(&format!("worktrees-{}", digest::name_of(repository)))?;
    FileLock::acquire(&file, Sharing::Exclusive)
}

impl Worktree {
    /// Returns it with the folder in it that stands for `cwd`.
    pub fn create(ctx: &Context, cwd: &Path, id: &str) -> Result<(Self, PathBuf)> {
        let checkout = Checkout::around(ctx, cwd).map_err(|error| {
            error.hint("--worktree needs one: run `git init`, or leave the flag out")
        })?;
        let base = commit(
            checkout.git(),
            &checkout.snapshot(None)?.tree,
            checkout.head()?.as_deref(),
        )?;
        let (area, _lock) = (ctx.home.area(Area::Worktrees), lock(ctx, &checkout.top)?);
        files::create_private_dir(&area)?;
        let path = area.join(id);
        checkout
            .git()
            .config("core.hooksPath=/dev/null")
            .args(["worktree", "add", "--quiet", "--detach"])
            .arg(&path)
            .arg(&base)
            .run()?;
        let inner = files::normalized(
            &path.join(
                fs_err::canonicalize(cwd)?
                    .strip_prefix(&checkout.top)
                    .unwrap_or(Path::new("")),
            ),
        );
        fs_err::create_dir_all(&inner)?;
        Ok((
            Self {
                path,
                repository: checkout.top,
                base: base.parse()?,
            },
            inner,
        ))
    }

    fn checkout<'a>(&self, ctx: &'a Context) -> Result<Checkout<'a>> {
        if !self.path.join(".git").exists() {
            return Err(
                Error::unsorted(format!("the worktree {} is gone", self.path.display()))
                    .hint("run the job again"),
            );
        }
        Checkout::around(ctx, &self.path)
    }

    /// Holds the tree that was last applied.
    fn applied_file(&self) -> PathBuf {
        self.path.with_extension("applied")
    }

    /// The tree that the user's checkout has already.
    fn delivered(&self, checkout: &Checkout) -> Result<String> {
        let tree = |name: &str| {
            checkout.git().args([
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{name}^{{tree}}"),
            ])
        };
        let applied = files::read_text(&self.applied_file(), limits::CONFIG_BYTES)?
            .map(|name| tree(&name).stdout_if_ok())
            .transpose()?;
        applied
            .flatten()
            .map_or_else(|| tree(self.base.as_str()).text(), Ok)
    }

    /// The job's work as a tree. What a tree cannot hold is named in a warning.
    fn work(&self, ctx: &Context, checkout: &Checkout) -> Result<String> {
        let snapshot = checkout.snapshot(None)?;
        for (what, paths) in [
            ("repositories", snapshot.repositories),
            ("ignored files", checkout.ignored()?),
        ] {
            if !paths.is_empty() {
                ctx.warn(format!(
                    "these {what} are left out, and stay in {}: {}",
                    self.path.display(),
                    abridged(paths)
                ));
            }
        }
        Ok(snapshot.tree)
    }

    /// The job's changes as a patch, and the files in it.
    pub fn diff(&self, ctx: &Context) -> Result<(Vec<u8>, Vec<String>)> {
        let checkout = self.checkout(ctx)?;
        let tree = self.work(ctx, &checkout)?;
        Ok((
            patch(&checkout, self.base.as_str(), &tree)?,
            changed(&checkout, self.base.as_str(), &tree)?,
        ))
    }

    /// What cannot be read or applied counts as work, so that it is never dropped unseen.
    pub fn has_unapplied_work(&self, ctx: &Context) -> bool {
        let differs = |checkout: Checkout| {
            let snapshot = checkout.snapshot(None)?;
            Ok(!snapshot.repositories.is_empty() || snapshot.tree != self.delivered(&checkout)?)
        };
        self.path.exists() && self.checkout(ctx).and_then(differs).unwrap_or(true)
    }

    /// Merges the job's changes into the user's files, all or none. Returns the files that changed.
    pub fn apply(&self, ctx: &Context) -> Result<Vec<String>> {
        let (own, user) = (
            self.checkout(ctx)?,
            Checkout::around(ctx, &self.repository)?,
        );
        let _lock = lock(ctx, &self.repository)?;
        let (theirs, ours, delivered) = (
            self.work(ctx, &own)?,
            user.snapshot(None)?.tree,
            self.delivered(&own)?,
        );
        // With nothing new to bring, the user wants back what they have undone.
        let base = if delivered == theirs {
            self.base.to_string()
        } else {
            commit(user.git(), &delivered, None)?
        };
        let sides = [
            commit(user.git(), &ours, Some(&base))?,
            commit(user.git(), &theirs, Some(&base))?,
        ];
        let merged = match user
            .git()
            .args([
                "merge-tree",
                "--write-tree",
                "--name-only",
                "--no-messages",
                "-z",
            ])
            .args(sides)
            .try_run()?
        {
            Ok(output) => String::from_utf8_lossy(&output)
                .trim_end_matches('\0')
                .to_owned(),
            Err(report) if report.contains('\0') => {
                let files = abridged(report.split('\0').skip(1).filter(|file| !file.is_empty()));
                return Err(Error::unsorted(format!(
                    "nothing was applied, because the job's changes conflict with yours in {files}"
                ))
                .hint(format!(
                    "merge by hand: `asp jobs diff` shows them, and the job's files are in {}",
                    self.path.display()
                )));
            }
            Err(complaint) => {
                return Err(Error::unsorted(format!("git cannot merge: {complaint}"))
                    .hint("this needs git 2.38 or newer"));
            }
        };
        rewrite(&user, &ours, &merged)?;
        files::replace(&self.applied_file(), theirs)?;
        changed(&user, &ours, &merged)
    }

    pub fn remove(&self, ctx: &Context) -> Result<()> {
        let _lock = lock(ctx, &self.repository)?;
        files::remove(&self.path)?;
        // With the folder gone this only makes git forget it, which a moved repository cannot.
        let _forgotten = Git::new(ctx, &self.repository)
            .args(["worktree", "remove", "--force"])
            .arg(&self.path)
            .try_run()?;
        files::remove(&self.applied_file())
    }
}

/// Changes the files from one tree to another, or none of them.
fn rewrite(checkout: &Checkout, from: &str, to: &str) -> Result<()> {
    if from == to {
        return Ok(());
    }
    let listed = |filter: &str| {
        let names = checkout
            .git()
            .args(["diff-tree", "-r", "--name-only", "-z", filter, from, to])
            .run()?;
        Ok::<_, Error>(
            names
                .split(|byte| *byte == 0)
                .map(|name| os::bytes::to_name(name).to_owned())
                .collect::<Vec<_>>(),
        )
    };
    let is_file = |name: &OsString| {
        checkout
            .top
            .join(name)
            .symlink_metadata()
            .is_ok_and(|metadata| !metadata.is_dir())
    };
    let new: Vec<OsString> = listed("--diff-filter=A")?
        .into_iter()
        .filter(|name| !is_file(name))
        .collect();
    let old: Vec<OsString> = listed("--diff-filter=a")?
        .into_iter()
        .filter(is_file)
        .collect();

    let apply = checkout
        .git()
        .uninterrupted()
        .args(["apply", "--whitespace=nowarn"]);
    let Err(error) = apply.input(patch(checkout, from, to)?).run() else {
        return Ok(());
    };
    // git removes every changed file before it writes the first, and does not undo that.
    let undo = || {
        new.iter()
            .filter(|name| is_file(name))
            .try_for_each(|name| files::remove(&checkout.top.join(name)))?;
        let scratch = tempfile::tempdir()?;
        let git = || {
            checkout
                .git()
                .uninterrupted()
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git()
            .args(["read-tree", "--no-sparse-checkout", from])
            .run()?;
        git().args(["update-index", "-q", "--refresh"]).run()?;
        git()
            .args(["checkout-index", "--force", "-z", "--stdin"])
            .input(crate::base::os::bytes::of_name(&old.join(OsStr::new("\0"))).to_vec())
            .run()
    };
    Err(match undo() {
        Ok(_) => error
            .context("nothing was applied")
            .hint("correct that, and apply again"),
        Err(_) => error.hint(format!(
            "some files were changed; `git restore --source={from} .` brings yours back"
        )),
    })
}

fn patch(checkout: &Checkout, from: &str, to: &str) -> Result<Vec<u8>> {
    checkout
        .git()
        .args(["diff-tree", "-p", "--binary", "--no-renames", from, to])
        .run()
}

fn changed(checkout: &Checkout, from: &str, to: &str) -> Result<Vec<String>> {
    Ok(checkout
        .git()
        .args(["diff-tree", "-r", "--name-only", "-z", from, to])
        .text()?
        .split_terminator('\0')
        .map(str::to_owned)
        .collect())
}
