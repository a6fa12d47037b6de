//! The servers that asp installs from the lock, and starts without `npx` or `uvx`.

use super::launchers;
use super::servers::{NamedServer, Server};
use crate::model::dependencies::ServerPackages;
use crate::model::package_set::{ExactPackage, LockedSet, PackageSet};

/// Names the folder of the servers' working copies, if it is not the one in `ASP_HOME`.
pub(crate) const COPIES_VARIABLE: &str = "ASP_SERVER_COPIES";

/// Tells a launcher's stand-in which packages to start.
pub(crate) const NAME_VARIABLE: &str = "ASP_SERVER_PACKAGES";

/// The folder of a bundle that has a stand-in for each launcher.
pub(crate) const STAND_INS: &str = "asp-launchers";

/// `None` unless the server can start without its launcher.
pub(crate) fn named_by(server: &Server) -> Option<PackageSet> {
    let line = launchers::command_line(server)?;
    let start = line.start?;
    let packages = line.mentions.into_iter().map(|found| {
        Some(ExactPackage {
            version: found.requirement.exact_version()?,
            name: found.requirement.name,
            extras: found.extras,
        })
    });
    Some(PackageSet {
        ecosystem: line.ecosystem,
        packages: packages.collect::<Option<_>>()?,
        python: start.python,
    })
}

pub(super) fn locked_for(server: &Server, locked: &ServerPackages) -> Option<LockedSet> {
    let set = named_by(server)?;
    let dependencies = locked.get(&set.to_string())?.clone();
    (!dependencies.hashes.is_empty()).then_some(LockedSet { set, dependencies })
}

impl NamedServer {
    /// Without the lock's versions.
    pub fn as_written(&self) -> Server {
        let mut server = self.server.clone();
        launchers::ask_for(&mut server, &self.written);
        server
    }

    /// The server with a stand-in for its launcher first on its `PATH`, if the lock has what it
    /// installs. Its command line is as the space wrote it, since a harness's rules may allow or deny
    /// it by that.
    ///
    /// A bundle outside the store may be used without asp, so it keeps the launcher.
    pub fn for_bundle(&self, has_stand_ins: bool) -> Server {
        let mut server = self.server.clone();
        if let Some(locked) = self.packages.as_ref().filter(|_| has_stand_ins) {
            server = self.as_written();
            let path = format!("${{ASP_PLUGIN_ROOT}}/{STAND_INS}:${{PATH}}");
            server.env.insert("PATH".to_owned(), path);
            server.env.insert(NAME_VARIABLE.to_owned(), locked.name());
            // Some harnesses give a server only the variables that it names.
            for name in ["ASP_BIN", "ASP_HOME", COPIES_VARIABLE] {
                server.env.insert(name.to_owned(), format!("${{{name}:-}}"));
            }
        }
        server
    }
}
