//! Tells the two major versions apart. Both are called `opencode`, and read the same files.

use semver::Version;

use super::PROFILE;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::launch::program::Program;

/// Without this flag version 2 hands its work to a background service, which has the user's own
/// configuration and logins, or else would keep this launch's for all later ones.
pub(super) const PRIVATE_SERVER: &str = "--standalone";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Major {
    First,
    Second,
}

impl Major {
    /// Version 1 refuses the flags of version 2. The other mistake would go unnoticed, so a
    /// launcher that was version 1 is asked again.
    pub fn of(ctx: &Context, program: &Program) -> Result<Self> {
        let may_be_launcher = program.may_be_launcher()?;
        let suffices = |known: &Version| known.major > 1 || !may_be_launcher;
        let version = match program
            .evident_version(ctx, PROFILE.program)
            .filter(suffices)
        {
            Some(version) => version,
            None => program.known_version(ctx, suffices)?,
        };
        Ok(if version.major > 1 {
            Self::Second
        } else {
            Self::First
        })
    }
}

/// The npm package that has a version or a tag.
pub(super) fn package(version: &str) -> &'static str {
    let major = version.split('.').next().unwrap_or_default();
    match major.parse::<u64>() {
        Ok(2..) => "@opencode/cli",
        _ => PROFILE.package,
    }
}

/// A plugin file for both versions, from the `source` of one for version 1 that exports `name`.
pub(crate) fn plugin(source: &str, name: &str) -> String {
    let second = include_str!("second.js");
    format!("{source}{second}\nexport default forBothVersions(\"{name}\", {name});\n")
}
