//! A user's working tree, read without touching its index.

use std::path::{Path, PathBuf};

use super::Git;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::os;

pub(crate) struct Checkout<'a> {
    ctx: &'a Context,
    pub top: PathBuf,
}

impl<'a> Checkout<'a> {
    pub fn around(ctx: &'a Context, dir: &Path) -> Result<Self> {
        let top = Git::new(ctx, dir)
            .args(["rev-parse", "--show-toplevel"])
            .try_run()?;
        let top = top.map_err(|complaint| {
            Error::unsorted(format!(
                "{} is not in a git repository: {complaint}",
                dir.display()
            ))
            .hint("change to one")
        })?;
        Ok(Self {
            ctx,
            top: String::from_utf8_lossy(&top).trim_end_matches('\n').into(),
        })
    }

    pub fn git(&self) -> Git<'a> {
        Git::new(self.ctx, &self.top)
            .config("core.quotePath=false")
            .config("core.fsmonitor=false")
    }

    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        self.git()
            .args([
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{name}^{{commit}}"),
            ])
            .stdout_if_ok()
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Result<Option<String>> {
        self.commit("HEAD")
    }

    fn inner_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self
            .top
            .join(self.git().args(["rev-parse", "--git-path", name]).text()?))
    }

    /// git that also reads the folder `objects`, and writes only there.
    pub fn git_with(&self, objects: Option<&Path>) -> Result<Git<'a>> {
        let Some(objects) = objects else {
            return Ok(self.git());
        };
        files::replace_private(
            &objects.join("info/alternates"),
            format!("{}\n", self.inner_path("objects")?.display()),
        )?;
        Ok(self.git().env("GIT_OBJECT_DIRECTORY", objects))
    }

    /// Every file that is not ignored, as it is now.
    pub fn snapshot(&self, objects: Option<&Path>) -> Result<Snapshot> {
        let (scratch, own) = (tempfile::tempdir()?, self.inner_path("index")?);
        let index = scratch.path().join("index");
        // git tells a file edited in the index's own second by the index's date.
        if let Some(metadata) = files::optional(fs_err::metadata(&own))? {
            fs_err::copy(&own, &index)?;
            std::fs::File::open(&index)?.set_modified(metadata.modified()?)?;
        }
        let git = self
            .git_with(objects)?
            .config("core.splitIndex=false")
            .config("core.safecrlf=false")
            .env("GIT_INDEX_FILE", index);

        let Oddities {
            repositories,
            submodules,
            unwatched,
        } = self.oddities(&git)?;
        for flag in ["--no-skip-worktree", "--no-assume-unchanged"]
            .into_iter()
            .filter(|_| !unwatched.is_empty())
        {
            git.clone()
                .args(["update-index", flag, "-z", "--stdin"])
                .input(unwatched.join(&0))
                .run()?;
        }
        let excluded = repositories.iter().map(|path| {
            os::bytes::to_name(&[b":(exclude,literal)", &path[..]].concat()).to_owned()
        });
        let added = git
            .clone()
            .args(["add", "--all", "--sparse", "--", "."])
            .args(excluded)
            .run();
        added.map_err(|error| error.hint("make that file readable, or have git ignore it"))?;
        let repositories = repositories
            .iter()
            .chain(&submodules)
            .map(|path| String::from_utf8_lossy(path).into_owned())
            .collect();
        Ok(Snapshot {
            tree: git.arg("write-tree").text()?,
            repositories,
        })
    }

    fn oddities(&self, git: &Git) -> Result<Oddities> {
        let listed = git
            .clone()
            .args([
                "ls-files",
                "-z",
                "-v",
                "--stage",
                "--others",
                "--exclude-standard",
            ])
            .run()?;
        let on_disk = |path: &[u8]| self.top.join(os::bytes::to_name(path));
        let mut found = Oddities::default();
        // `? PATH` if untracked, and otherwise `TAG MODE ID STAGE<tab>PATH`.
        for line in listed.split(|byte| *byte == 0) {
            let tracked = line
                .splitn(2, |byte| *byte == b'\t')
                .nth(1)
                .unwrap_or_default();
            match line {
                [b'?', b' ', untracked @ ..] => found
                    .repositories
                    .extend(untracked.strip_suffix(b"/").map(<[u8]>::to_vec)),
                [_, b' ', b'1', b'6', ..] if !files::children(&on_disk(tracked))?.is_empty() => {
                    found.submodules.push(tracked.to_vec())
                }
                [b'S' | b's' | b'h', ..] if on_disk(tracked).is_file() => {
                    found.unwatched.push(tracked.to_vec())
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// The files and folders that git ignores.
    pub fn ignored(&self) -> Result<Vec<String>> {
        let listed = self
            .git()
            .args([
                "ls-files",
                "-z",
                "--others",
                "--ignored",
                "--exclude-standard",
                "--directory",
            ])
            .text()?;
        Ok(listed.split_terminator('\0').map(str::to_owned).collect())
    }
}

pub(crate) struct Snapshot {
    pub tree: String,
    /// Submodules and other repositories inside it, whose files a tree cannot hold.
    pub repositories: Vec<String>,
}

/// The paths that `git add` would get wrong.
#[derive(Default)]
struct Oddities {
    repositories: Vec<Vec<u8>>,
    /// Those whose folder holds anything.
    submodules: Vec<Vec<u8>>,
    /// Files whose edits git was told to overlook.
    unwatched: Vec<Vec<u8>>,
}
