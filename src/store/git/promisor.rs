//! The remote that has promised a partial clone (`git clone --filter`) the objects that it lacks.

use std::path::{Path, PathBuf};

use super::command::Git;
use super::object::ObjectId;
use super::remote::unreachable;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};

pub(super) struct Promisor {
    ctx: Context,
    /// The folder of the partial clone.
    dir: PathBuf,
    remote: String,
}

impl Promisor {
    pub fn new(ctx: &Context, dir: &Path, remote: String) -> Self {
        Self {
            ctx: ctx.clone(),
            dir: dir.to_owned(),
            remote,
        }
    }

    /// Fetches objects with the command that git itself uses when it misses one.
    pub fn fetch(&self, ids: &[ObjectId]) -> Result<()> {
        let dir = self.dir.display();
        if self.ctx.offline {
            let message = format!(
                "{dir} is a partial clone that must fetch some files first, \
                 and --offline forbids that"
            );
            return Err(Error::new(ErrorKind::Offline, message)
                .hint("run the command once without --offline"));
        }
        let lines: Vec<String> = ids.iter().map(|id| format!("{}\n", id.0)).collect();
        Git::new(&self.ctx, &self.dir)
            .config("core.fsmonitor=false")
            .config("fetch.negotiationAlgorithm=noop")
            .config("gc.auto=0")
            .config("maintenance.auto=false")
            .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
            .args(["--no-recurse-submodules", "--filter=blob:none", "--stdin"])
            .args(["--", &self.remote])
            .input(lines.concat())
            .run_networked(&format!("Fetching files into {dir}"), None)?
            .map_err(|stderr| {
                unreachable(format!("the remote of the partial clone {dir}"), &stderr)
            })?;
        Ok(())
    }
}
