//! The layout of `ASP_HOME`. Each folder carries the version of its format in its name.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, ErrorKind, Result};

/// A folder at the top of `ASP_HOME`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Area {
    /// Each space's files, named by their hash.
    Snapshots,
    /// Which snapshot holds a pinned commit, or a folder in a given state.
    Pins,
    /// A space converted for a harness, shared by all bundles.
    Parts,
    /// A target converted for a harness.
    Bundles,
    /// Each project's writable copies of its plugins and bundles, which is what harnesses get.
    Copies,
    /// The packages of plugins and servers, as they were downloaded.
    Packages,
    /// The writable copies of the servers' packages, in which those run.
    Servers,
    /// What shows that a snapshot, a part, a bundle or a set of packages is undamaged.
    Seals,
    /// What the warm path needs to know about a target.
    Launches,
    /// The projects whose locks `gc` respects.
    Projects,
    /// Bare copies of remote repositories.
    Mirrors,
    /// What each marketplace and source offers, for `asp search`.
    Indexes,
    /// Generated harness homes. They may hold a login, so they are private.
    Homes,
    /// The harnesses' sessions and the plugins' data, which outlive upgrades.
    History,
    /// What the user chose inside runs, such as a model or a trusted folder.
    Choices,
    /// The logins that asp has lately replaced or removed in the user's own files.
    Logins,
    /// What `asp login` has stored, by the login's name and the harness.
    Accounts,
    /// The pipes by which each running launch hands out its secrets.
    Keepers,
    /// The grants that the user has accepted, by project, and the sources that the user trusts.
    Trust,
    /// Empty files that stand for things that the user has been told once.
    Notices,
    /// The programs that `asp harnesses install` installed.
    Harnesses,
    /// What programs last answered: a harness's version, and whether git tracks a file.
    Versions,
    /// A record, a log and an answer for each job.
    Jobs,
    /// The checkouts of jobs that were given their own.
    Worktrees,
    /// The private folders of confined launches, and each project's cache for them.
    Sandboxes,
    /// What `asp test` has measured of each part, by its content and the harness.
    Costs,
    /// Empty files for the harness versions on which `asp doctor` has proved its promises.
    Proofs,
    /// The scratch machine of each `asp test` that is running.
    Scratch,
    /// The finished runs of each eval, and its result.
    Evals,
    /// The review gate's settings and memory.
    Gates,
    /// What is being deleted.
    Trash,
    /// Empty folders that serve as named locks.
    Locks,
    /// What hooks log under `-v`.
    Logs,
}

impl Area {
    pub fn folder(self) -> &'static str {
        match self {
            Self::Snapshots => "snapshots-v1",
            Self::Pins => "pins-v1",
            Self::Parts => "parts-v1",
            Self::Bundles => "bundles-v1",
            Self::Copies => "copies-v1",
            Self::Packages => "packages-v1",
            Self::Servers => "servers-v1",
            Self::Seals => "seals-v1",
            Self::Launches => "launches-v1",
            Self::Projects => "projects-v1",
            Self::Mirrors => "mirrors-v1",
            Self::Indexes => "indexes-v1",
            Self::Homes => "homes-v1",
            Self::History => "history-v1",
            Self::Choices => "choices-v1",
            Self::Logins => "logins-v1",
            Self::Accounts => "accounts-v1",
            Self::Keepers => "keepers-v1",
            Self::Trust => "trust-v1",
            Self::Notices => "notices-v1",
            Self::Harnesses => "harnesses-v1",
            Self::Versions => "versions-v1",
            Self::Jobs => "jobs-v1",
            Self::Worktrees => "worktrees-v1",
            Self::Sandboxes => "sandboxes-v1",
            Self::Costs => "costs-v1",
            Self::Proofs => "proofs-v1",
            Self::Scratch => "scratch-v1",
            Self::Evals => "evals-v1",
            Self::Gates => "gates-v1",
            Self::Trash => "trash-v1",
            Self::Locks => "locks-v1",
            Self::Logs => "logs-v1",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Home(PathBuf);

impl Home {
    pub fn new(root: PathBuf) -> Result<Self> {
        // Paths below it are written into the harnesses' JSON and TOML.
        if root.to_str().is_none() {
            return Err(Error::new(
                ErrorKind::Usage,
                format!("ASP_HOME `{}` is not valid UTF-8", root.display()),
            )
            .hint("choose another folder"));
        }
        Ok(Self(root))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn area(&self, area: Area) -> PathBuf {
        self.0.join(area.folder())
    }

    /// Where the edited files that asp has replaced or collected are kept.
    pub fn changed_files(&self) -> PathBuf {
        self.area(Area::History).join("changed-files")
    }

    /// Where the files that a plugin wrote beside itself are kept for a while after its upgrade.
    pub fn added_files(&self) -> PathBuf {
        self.area(Area::History).join("added-files")
    }

    pub fn marketplaces(&self) -> PathBuf {
        self.0.join("marketplaces.toml")
    }

    pub fn registry(&self) -> PathBuf {
        self.0.join("repo")
    }
}
