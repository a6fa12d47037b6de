//! A new registry from the embedded `registry-template/`.
//!
//! Locks pin its commit, so it must be the same on every machine and in every release.

use std::path::Path;

use super::dist_tags::DIST_TAGS;
use crate::base::context::Context;
use crate::base::embedded::REGISTRY_TEMPLATE;
use crate::base::error::Result;
use crate::base::files;
use crate::store::git::Git;

pub(crate) const MANAGER: &str = "agent-spaces-manager";

const SIGNATURE: &str = "asp <asp@localhost> 1767225600 +0000";

pub(crate) fn is_vacant(dir: &Path) -> Result<bool> {
    Ok(files::optional(fs_err::read_dir(dir))?.is_none_or(|mut entries| entries.next().is_none()))
}

pub(crate) fn create(ctx: &Context, dir: &Path, with_manager: bool) -> Result<()> {
    files::publish(dir, |staging| {
        git(ctx, staging)
            .plain_format()
            .args(["init", "--template="])
            .run()?;
        fill(ctx, staging, with_manager)
    })
}

/// Gives an empty repository its first commit.
pub(crate) fn fill(ctx: &Context, dir: &Path, with_manager: bool) -> Result<()> {
    git(ctx, dir)
        .args(["symbolic-ref", "HEAD", "refs/heads/main"])
        .run()?;
    git(ctx, dir)
        .args(["fast-import", "--quiet"])
        .input(history(with_manager))
        .run()?;
    git(ctx, dir)
        .args(["reset", "--hard", "--quiet"])
        .run()
        .map(drop)
}

/// Whether a registry holds nothing but the template, so that nothing is lost with it.
pub(crate) fn is_untouched(ctx: &Context, dir: &Path) -> Result<bool> {
    let ask = |args: &[&str]| {
        git(ctx, dir)
            .env("GIT_DIR", dir.join(".git"))
            .args(args)
            .stdout_if_ok()
    };
    Ok(ask(&[
        "log",
        "--all",
        "--reflog",
        "--format=%cn <%ce> %cd",
        "--date=raw",
    ])?
    .as_deref()
        == Some(SIGNATURE)
        && ask(&["status", "--porcelain", "--ignored"])?.as_deref() == Some("")
        && ask(&["remote"])?.as_deref() == Some(""))
}

fn git<'a>(ctx: &'a Context, dir: &Path) -> Git<'a> {
    Git::new(ctx, dir)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1")
}

/// The input for `git fast-import`.
fn history(with_manager: bool) -> Vec<u8> {
    let data = |bytes: &[u8]| [format!("data {}\n", bytes.len()).as_bytes(), bytes, b"\n"].concat();
    let mut stream =
        format!("commit refs/heads/main\nmark :1\ncommitter {SIGNATURE}\n").into_bytes();
    stream.extend(data(b"Create the registry\n"));
    for &(path, bytes) in REGISTRY_TEMPLATE
        .iter()
        .filter(|(path, _)| with_manager || !path.starts_with("spaces/"))
    {
        stream.extend(format!("M 100644 inline {path}\n").bytes());
        stream.extend(data(if path == DIST_TAGS && !with_manager {
            b"{}\n"
        } else {
            bytes
        }));
    }
    if with_manager {
        stream.extend(format!("tag space/{MANAGER}/v1.0.0\nfrom :1\ntagger {SIGNATURE}\n").bytes());
        stream.extend(data(format!("{MANAGER} 1.0.0\n").as_bytes()));
    }
    stream
}
