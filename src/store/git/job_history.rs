//! Keeps what a job's work rests on from `git gc` in the user's repository.
//!
//! The commits are held there by a ref, since a history is too large to copy. What no commit has
//! is packed in the job's repository, so that no ref of the user's leads to uncommitted files.

use std::path::Path;

use super::{Checkout, JobRepository};
use crate::base::error::Result;
use crate::base::{files, limits, os};

/// The start of the names of the packs, as `pack-objects` takes it.
const PACK: &str = "objects/pack/start";

impl JobRepository<'_> {
    fn ref_name(&self) -> String {
        let name = self.worktree.file_name().unwrap_or_default();
        format!("refs/asp/jobs/{}", name.display())
    }

    pub(super) fn hold_history(&self, user: &Checkout, head: &str) -> Result<()> {
        self.git_in(&user.top)
            .args(["update-ref", &self.ref_name(), head])
            .run()?;
        Ok(())
    }

    /// Deletes the ref, in the repository whose objects this one borrows, if that is still there.
    pub fn release_history(&self) -> Result<()> {
        let alternates = self.dir.join("objects/info/alternates");
        let line = files::read_bytes(&alternates, limits::CONFIG_BYTES)?.unwrap_or_default();
        let objects = Path::new(os::bytes::to_name(line.trim_ascii_end()));
        if let Some(owner) = objects.parent().filter(|dir| dir.join("HEAD").exists()) {
            self.git_in(owner)
                .env("GIT_DIR", owner)
                .args(["update-ref", "--no-deref", "-d", &self.ref_name()])
                .run()?;
        }
        Ok(())
    }

    /// Copies what the user's commit or tree `object` has beyond `known`.
    pub fn keep(&self, user: &Checkout, object: &str, known: Option<&str>) -> Result<()> {
        let pack = user
            .git()
            .args(["pack-objects", "--quiet", "--revs", "--compression=1"])
            .arg(self.dir.join(PACK))
            .input(revisions(object, known))
            .text()?;
        // A `git gc` of the agent's would drop the pack, as long as the user still has its objects.
        files::save(&self.dir.join(format!("{PACK}-{pack}.keep")), "")
    }

    /// Gives the user's repository what [`Self::keep`] copied, if it has lost any part of it.
    pub fn restore(&self, user: &Checkout, object: &str, known: Option<&str>) -> Result<()> {
        // A partial clone would ask its remote, which never had the object.
        let check = self
            .git_in(&user.top)
            .args(["rev-list", "--objects", "--quiet", "--stdin"]);
        if check.input(revisions(object, known)).try_run()?.is_ok() {
            return Ok(());
        }
        let pack = self
            .git()
            .args(["pack-objects", "--quiet", "--revs", "--stdout"]);
        let pack = pack.input(revisions(object, known)).run()?;
        self.git_in(&user.top)
            .args(["unpack-objects", "-q"])
            .input(pack)
            .run()?;
        Ok(())
    }

    /// Drops the copies of the refs whose commits the user has deleted and git has collected.
    /// Even one such ref fails `git fetch`, `git gc` and `git log --all`.
    pub fn drop_dead_refs(&self) -> Result<()> {
        let packed = files::read_bytes(&self.dir.join("packed-refs"), limits::WORK_BYTES)?;
        let lines: Vec<u8> = (packed.unwrap_or_default())
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| line.first().is_some_and(u8::is_ascii_hexdigit))
            .flatten()
            .copied()
            .collect();
        // git answers each `ID NAME` with the name, or else with `ID missing`.
        let check = self.git().args(["cat-file", "--batch-check=%(rest)"]);
        let answers = check.input(lines.clone()).run()?;
        let is_end = |byte: &u8| *byte == b'\n';
        for (line, answer) in lines.split(is_end).zip(answers.split(is_end)) {
            if let Some(id) = answer.strip_suffix(b"missing").filter(|id| id.ends_with(b" "))
                && let Some(name) = line.strip_prefix(id).map(os::bytes::to_name)
                // A file of that name has a newer value.
                && !self.dir.join(name).exists()
            {
                self.git()
                    .args(["update-ref", "--no-deref", "-d"])
                    .arg(name)
                    .run()?;
            }
        }
        Ok(())
    }
}

/// Input for git that selects what `object` has beyond `known`.
fn revisions(object: &str, known: Option<&str>) -> String {
    match known {
        Some(known) => format!("{object}\n^{known}\n^{known}^{{tree}}\n"),
        None => format!("{object}\n"),
    }
}
