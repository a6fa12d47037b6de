//! The private, writable folder that a harness gets in place of the user's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::launch::{Launch, Plan};
use crate::base::context::Context;
use crate::base::digest::{self, Digest};
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Area;

/// Leads from a generated home back to the real one, for an `asp` that the harness starts.
const USER_LINK: &str = ".asp-user";

/// The link to the history that Codex stores the paths of its sessions by. `gc` leaves it.
pub(crate) const HISTORY_LINK: &str = "sessions";
/// Names the private file with the login variables that a host keeps from its children.
const LOGIN_FILE: &str = "ASP_LOGIN_FILE";

/// The login variables that the run which started this process has put aside for its subagents.
pub(crate) fn handed_on(ctx: &Context) -> Result<BTreeMap<String, String>> {
    ctx.var(LOGIN_FILE).map_or_else(
        || Ok(BTreeMap::new()),
        |file| crate::base::syntax::read_settings(Path::new(file)),
    )
}

/// The user's own folder for a harness, also when asked from inside a run.
pub(super) fn user_dir(ctx: &Context, variable: &str, default: &str) -> Result<PathBuf> {
    let dir = ctx.user_dir(variable, default)?;
    Ok(ctx
        .var(variable)
        .and_then(|_| std::fs::read_link(dir.join(USER_LINK)).ok())
        .unwrap_or(dir))
}

pub(super) struct GeneratedHome {
    pub dir: PathBuf,
    /// Only the first launch makes the links.
    is_new: bool,
    user: PathBuf,
}

impl GeneratedHome {
    /// One for each configuration, so that no launch rewrites the settings of another.
    /// It is named after its bundle, and collected with it.
    pub fn open(launch: &Launch, user: &Path) -> Result<Self> {
        let (options, target) = (launch.options, launch.target);
        let mut digest = Digest::default();
        digest
            .add_path(&launch.bundle.dir)
            .add_path(launch.cwd)
            .add_path(launch.project)
            .add_path(user);
        digest.add_path(&launch.ctx.executable()?).add(format!(
            "{:?}",
            (
                launch.is_headless(),
                launch.model(None),
                launch.effort(None),
                options.access,
                &options.inherit,
                &options.settings,
                &target.inherit,
                &target.codex
            )
        ));
        let dir = launch.ctx.home.area(Area::Homes).join(format!(
            "{}-{}",
            launch.bundle.name(),
            &digest.name()[..16]
        ));
        let is_new = dir.join(USER_LINK).symlink_metadata().is_err();
        if is_new {
            files::create_private_dir(&dir)?;
        }
        Ok(Self {
            dir,
            is_new,
            user: user.to_owned(),
        })
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(name);
        files::replace_private(&path, bytes)?;
        Ok(path)
    }

    pub fn link(&self, name: &str, target: &Path) -> Result<()> {
        if self.is_new {
            files::relink(&self.dir.join(name), target)
        } else {
            Ok(())
        }
    }

    /// Links a file of the user's, even a missing one: a login made in the run then lands there.
    pub fn link_login(&self, name: &str) -> Result<()> {
        files::relink(&self.dir.join(name), &self.user.join(name))
    }

    /// Puts login variables aside for subagents, in a target that asks for them.
    pub fn hand_on(
        &self,
        launch: &Launch,
        plan: &mut Plan,
        is_withheld: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if launch.bundle.index.delegates {
            let names = launch.ctx.var_names().filter(|name| is_withheld(name));
            let variables: BTreeMap<_, _> = names
                .filter_map(|name| Some((name, launch.ctx.var(name)?)))
                .collect();
            plan.set(
                LOGIN_FILE,
                self.write(".asp-login.json", serde_json::to_vec(&variables)?)?
                    .display(),
            );
        }
        Ok(())
    }

    /// Call last: it marks the links as complete.
    pub fn finish(self) -> Result<PathBuf> {
        self.link(USER_LINK, &self.user)?;
        Ok(self.dir)
    }
}

/// A folder of sessions that every launch of this harness in this project shares.
pub(super) fn history(launch: &Launch, name: &str) -> Result<PathBuf> {
    let harness = launch.bundle.index.harness.base();
    let dir = launch
        .ctx
        .home
        .area(Area::History)
        .join(digest::name_of(launch.project))
        .join(harness.as_str())
        .join(name);
    if !dir.is_dir() {
        files::create_private_dir(&dir)?;
    }
    Ok(dir)
}
