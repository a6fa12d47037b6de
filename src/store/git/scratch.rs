//! The repository of a scratch project.

use std::path::Path;

use super::command::Git;
use crate::base::context::Context;
use crate::base::error::Result;

/// Makes `dir` a repository with one commit of its files, with nothing of the user's settings.
pub(crate) fn scratch_repository(ctx: &Context, dir: &Path) -> Result<()> {
    let steps: [&[&str]; 3] = [
        &["init", "--quiet", "--initial-branch=main"],
        &["add", "."],
        &["commit", "--quiet", "--no-verify", "--message=Start"],
    ];
    for args in steps {
        Git::new(ctx, dir)
            .plain_format()
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .config("user.name=asp")
            .config("user.email=asp@localhost")
            .args(args)
            .run()?;
    }
    Ok(())
}
