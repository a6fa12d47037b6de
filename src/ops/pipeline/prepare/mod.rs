//! From what a user names to an open bundle, and from there to a launch plan.

mod built;
mod consent;
mod given;
mod in_memory;
mod launch;
mod login;
mod resumed_login;
mod target;
mod tested;

use std::path::PathBuf;

use super::trust::OneOffConsent;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::bundle::Bundle;
use crate::bundle::working;
use crate::harness::HarnessId;
use crate::model::filter::Pattern;
use crate::model::inherit::Inherit;
use crate::model::options::Scope;
use crate::model::project::Project;
use crate::model::range::VersionRange;
use crate::model::targets::Target;
use crate::sandbox::Caller;
use crate::space::consent::ConsentItem;
use crate::space::grants::WORKTREE_SET_UP;
pub(crate) use given::GivenBundle;
pub(in crate::ops) use login::choose as choose_login;
pub(crate) use tested::Tested;

/// What the user asked to run.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// A target, a reference, a folder or a URL. `None` is the bare harness.
    pub what: Option<String>,
    /// References, folders or URLs to add for this run only.
    pub with: Vec<String>,
    /// What to drop from this run only.
    pub without: Vec<Pattern>,
    pub harness: Option<HarnessId>,
    /// The harness if neither the flag nor the target names one.
    pub fallback_harness: HarnessId,
    /// Fail if the lock would change.
    pub locked: bool,
    /// Leave the project's files as they are.
    pub dry_run: bool,
    /// Start in the current folder, and not in the project's root.
    pub here: bool,
    /// Leave out what the personal layers add.
    pub pure: bool,
    /// What the command line lets in, beyond the target's `inherit`.
    pub inherit: Vec<Inherit>,
    /// Let none of the project's own files in, whatever the target's `inherit` says.
    pub shuts_out_project: bool,
    /// Write no lock, and leave out the personal spaces, the spaces' cases and what a sync has written.
    pub is_for_eval: bool,
    /// The bundle to run, in place of the one that the lock leads to now.
    pub bundle: Option<GivenBundle>,
}

/// A bundle that is ready to launch.
pub(crate) struct Prepared {
    pub bundle: Bundle,
    pub harness: HarnessId,
    pub target: Target,
    /// The folder under which the harness's sessions are filed.
    pub project: PathBuf,
    pub cwd: PathBuf,
    /// The versions of the harness that the project supports.
    pub supported: Option<VersionRange>,
    /// What needs consent beside the bundle's spaces: the target's options, and a built folder.
    options: Vec<ConsentItem>,
    /// The folder for which the grants are accepted.
    pub(in crate::ops) trust_root: PathBuf,
    /// What `--trust` has accepted, for this command or for the one that started it.
    pub one_off: OneOffConsent,
}

/// Finds or builds the bundle for a selection, and the project's working copy of it.
pub(crate) fn prepare(ctx: &Context, selection: &Selection) -> Result<Prepared> {
    let mut prepared = find_bundle(ctx, selection)?;
    if selection.shuts_out_project {
        if let Some(inherited) = &mut prepared.target.inherit {
            inherited.retain(|entry| entry.scope == Scope::User);
        }
        // A review makes no worktree. It must not lead the user to accept a branch's set-up command.
        prepared.target.worktree = None;
        prepared.options.retain(|item| item.kind != WORKTREE_SET_UP);
    }
    prepared.get_consent(ctx, selection)?;
    if prepared.bundle.is_in_store() {
        match working::open(ctx, &prepared.bundle, &prepared.project) {
            Ok(copy) => prepared.bundle = copy,
            // An image may be built with `asp install`, and then run read-only.
            Err(error) if error.is_denied() => ctx.warn(format!(
                "the plugins run from the read-only store, where their scripts may fail: {}",
                error.with_hints()
            )),
            Err(error) => return Err(error),
        }
    }
    if !selection.dry_run {
        working::packages::install(ctx, &prepared.bundle);
        working::servers::provide(ctx, &prepared.bundle, &prepared.project);
    }
    Ok(prepared)
}

pub(in crate::ops) fn find_bundle(ctx: &Context, selection: &Selection) -> Result<Prepared> {
    let mut project = Project::or_defaults(ctx)?;
    if selection.pure || selection.is_for_eval || selection.what.is_none() {
        project = project.without_personal_additions();
    }
    project.without.clone_from(&selection.without);
    project.hides_cases = selection.is_for_eval;
    match &selection.what {
        Some(name) if project.manifest.targets.contains_key(name) => {
            target::prepare(ctx, project, name, selection)
        }
        Some(what) if !is_local(what) && Caller::from_env(ctx)?.is_some() => {
            let message =
                "from inside a sandbox, only the project's targets and spaces can be started";
            Err(Error::new(ErrorKind::NotAllowed, message).hint("`asp list` shows the targets"))
        }
        _ => in_memory::prepare(ctx, project, selection),
    }
}

/// Whether a reference leads to no other folder and to no network.
fn is_local(what: &str) -> bool {
    ["space:project:", "space:builtin:"]
        .iter()
        .any(|start| what.starts_with(start))
}
