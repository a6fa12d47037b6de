//! Where a harness keeps the user's own configuration.

use std::path::PathBuf;

use crate::base::context::Context;
use crate::base::error::Result;

/// Leads from a generated home back to the real one, for an `asp` that the harness starts. It is
/// made last, and so also marks a home as complete.
pub(crate) const USER_LINK: &str = ".asp-user";

pub(crate) struct UserFolder {
    /// The variable with which a user moves the folder.
    pub variable: &'static str,
    /// What stands for an unset variable, relative to the home folder.
    pub default: &'static str,
    /// The folder's name, if the variable names the folder above it.
    pub name: Option<&'static str>,
    /// Whether a launch points the variable at its generated home.
    pub is_replaced: bool,
}

impl UserFolder {
    /// The real folder, also when asked from inside a run.
    pub fn path(&self, ctx: &Context) -> Result<PathBuf> {
        let mut dir = ctx.user_dir(self.variable, self.default)?;
        dir.extend(self.name);
        if ctx.var(self.variable).is_some()
            && let Ok(real) = std::fs::read_link(dir.join(USER_LINK))
        {
            return Ok(real);
        }
        Ok(dir)
    }
}
