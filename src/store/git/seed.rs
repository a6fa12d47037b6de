//! Gives a repository a first commit whose id is the same on every machine.

use std::path::Path;

use super::command::Git;
use crate::base::context::Context;
use crate::base::error::Result;

/// The name and the fixed date on the commit and its tag.
const SIGNATURE: &str = "asp <asp@localhost> 1767225600 +0000";

/// A repository's first commit, on the branch `main`.
pub(crate) struct Seed<'a> {
    pub message: &'a str,
    /// The path and the content of each file.
    pub files: Vec<(&'a str, &'a [u8])>,
    pub tag: Option<SeedTag>,
}

pub(crate) struct SeedTag {
    pub name: String,
    pub message: String,
}

impl Seed<'_> {
    /// Makes a new repository in the empty folder `dir`.
    pub fn create_repository(&self, ctx: &Context, dir: &Path) -> Result<()> {
        isolated_git(ctx, dir)
            .plain_format()
            .args(["init", "--template="])
            .run()?;
        self.commit(ctx, dir)
    }

    /// Commits to a repository that has no commits yet, and checks the files out.
    pub fn commit(&self, ctx: &Context, dir: &Path) -> Result<()> {
        let git = || isolated_git(ctx, dir);
        git()
            .args(["symbolic-ref", "HEAD", "refs/heads/main"])
            .run()?;
        git()
            .args(["fast-import", "--quiet"])
            .input(self.fast_import_stream())
            .run()?;
        git().args(["reset", "--hard", "--quiet"]).run()?;
        Ok(())
    }

    fn fast_import_stream(&self) -> Vec<u8> {
        let mut stream =
            format!("commit refs/heads/main\nmark :1\ncommitter {SIGNATURE}\n").into_bytes();
        push_data(&mut stream, self.message.as_bytes());
        for (path, content) in &self.files {
            stream.extend(format!("M 100644 inline {path}\n").bytes());
            push_data(&mut stream, content);
        }
        if let Some(tag) = &self.tag {
            stream.extend(format!("tag {}\nfrom :1\ntagger {SIGNATURE}\n", tag.name).bytes());
            push_data(&mut stream, tag.message.as_bytes());
        }
        stream
    }
}

fn push_data(stream: &mut Vec<u8>, bytes: &[u8]) {
    stream.extend(format!("data {}\n", bytes.len()).bytes());
    stream.extend(bytes);
    stream.push(b'\n');
}

/// Whether `dir` holds a seed commit and nothing else: no other commit, file or remote.
pub(crate) fn is_untouched(ctx: &Context, dir: &Path) -> Result<bool> {
    let git_dir = dir.join(".git");
    if !git_dir.exists() {
        return Ok(false);
    }
    let git = || isolated_git(ctx, dir).env("GIT_DIR", &git_dir);
    let committers = git()
        .args([
            "log",
            "--all",
            "--reflog",
            "--format=%cn <%ce> %cd",
            "--date=raw",
        ])
        .text()?;
    if committers != SIGNATURE {
        return Ok(false);
    }
    let changes = git().args(["status", "--porcelain", "--ignored"]).text()?;
    Ok(changes.is_empty() && git().arg("remote").text()?.is_empty())
}

/// git without the user's settings, which could change the commit.
fn isolated_git<'a>(ctx: &'a Context, dir: &Path) -> Git<'a> {
    Git::new(ctx, dir)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1")
}
