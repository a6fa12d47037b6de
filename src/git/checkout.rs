//! A user's working tree, read without touching its index.

use std::path::{Path, PathBuf};

use super::Git;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::files;

pub(crate) struct Checkout<'a> {
    ctx: &'a Context,
    pub top: PathBuf,
}

impl<'a> Checkout<'a> {
    pub fn around(ctx: &'a Context, dir: &Path) -> Result<Self> {
        let top = Git::new(ctx, dir).args(["rev-parse", "--show-toplevel"]).attempt()?;
        let top = top.map_err(|complaint| {
            Error::new(format!("{} is not in a git repository: {complaint}", dir.display())).advise("change to one")
        })?;
        Ok(Self { ctx, top: String::from_utf8_lossy(&top).trim_end_matches('\n').into() })
    }

    pub fn git(&self) -> Git<'a> {
        Git::new(self.ctx, &self.top).config("core.quotePath=false").config("core.fsmonitor=false")
    }

    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        self.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]).answer()
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Result<Option<String>> {
        self.commit("HEAD")
    }

    fn inner_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.top.join(self.git().args(["rev-parse", "--git-path", name]).text()?))
    }

    /// git that also reads the folder `objects`, and writes only there.
    pub fn git_with(&self, objects: Option<&Path>) -> Result<Git<'a>> {
        let Some(objects) = objects else { return Ok(self.git()) };
        files::replace_private(&objects.join("info/alternates"), format!("{}\n", self.inner_path("objects")?.display()))?;
        Ok(self.git().env("GIT_OBJECT_DIRECTORY", objects))
    }

    /// The id of a tree with every file that is not ignored, as it is now.
    pub fn snapshot(&self, objects: Option<&Path>) -> Result<String> {
        let (scratch, own) = (tempfile::tempdir()?, self.inner_path("index")?);
        let index = scratch.path().join("index");
        // git tells a file edited in the index's own second by the index's date.
        if let Some(metadata) = files::optional(fs_err::metadata(&own))? {
            fs_err::copy(&own, &index)?;
            std::fs::File::open(&index)?.set_modified(metadata.modified()?)?;
        }
        let git = self.git_with(objects)?.config("core.splitIndex=false").config("core.safecrlf=false").env("GIT_INDEX_FILE", index);
        git.clone().args(["add", "--all"]).run()?;
        git.arg("write-tree").text()
    }
}
