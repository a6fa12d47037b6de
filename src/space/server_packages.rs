//! The servers that asp installs from the lock, and starts without `npx` or `uvx`.

use std::env::consts::{ARCH, OS};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::launchers;
use super::servers::{NamedServer, Server};
use crate::base::digest::Digest;
use crate::model::dependencies::{Dependencies, ServerPackages};
use crate::model::package::{Ecosystem, PackageVersion};

/// Names the folder of the servers' working copies, if it is not the one in `ASP_HOME`.
pub(crate) const COPIES_VARIABLE: &str = "ASP_SERVER_COPIES";

/// Tells a launcher's stand-in which packages to start.
pub(crate) const NAME_VARIABLE: &str = "ASP_SERVER_PACKAGES";

/// The folder of a bundle that has a stand-in for each launcher.
pub(crate) const STAND_INS: &str = "asp-launchers";

/// The exact packages that one command line names.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PackageSet {
    pub ecosystem: Ecosystem,
    pub packages: Vec<ExactPackage>,
    /// The `--python` of the command line.
    pub python: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ExactPackage {
    pub name: String,
    pub extras: String,
    pub version: PackageVersion,
}

impl PackageSet {
    /// `None` unless the server can start without its launcher.
    pub fn of(server: &Server) -> Option<Self> {
        let line = launchers::command_line(server)?;
        let start = line.start?;
        let packages = line.mentions.into_iter().map(|found| {
            Some(ExactPackage {
                version: found.requirement.exact_version()?,
                name: found.requirement.name,
                extras: found.extras,
            })
        });
        Some(Self {
            ecosystem: line.ecosystem,
            packages: packages.collect::<Option<_>>()?,
            python: start.python,
        })
    }

    /// As the lines of a requirements file.
    pub fn for_pip(&self) -> Vec<String> {
        let line = |it: &ExactPackage| format!("{}{}=={}", it.name, it.extras, it.version);
        self.packages.iter().map(line).collect()
    }

    /// As the `dependencies` of a `package.json`.
    pub fn for_npm(&self) -> serde_json::Value {
        let entry = |it: &ExactPackage| (it.name.clone(), it.version.to_string());
        self.packages.iter().map(entry).collect()
    }
}

/// Its key in the lock.
impl fmt::Display for PackageSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |it: &ExactPackage| format!("{}{}@{}", it.name, it.extras, it.version);
        let words = Vec::from_iter(self.packages.iter().map(word));
        write!(f, "{}:{}", self.ecosystem.as_str(), words.join(" "))?;
        match &self.python {
            Some(version) => write!(f, " --python {version}"),
            None => Ok(()),
        }
    }
}

/// What is installed for one server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LockedSet {
    pub set: PackageSet,
    pub dependencies: Dependencies,
}

impl LockedSet {
    pub(super) fn find(server: &Server, locked: &ServerPackages) -> Option<Self> {
        let set = PackageSet::of(server)?;
        let dependencies = locked.get(&set.to_string())?.clone();
        (!dependencies.hashes.is_empty()).then_some(Self { set, dependencies })
    }

    pub fn name(&self) -> String {
        folder_name(&self.set.to_string(), &self.dependencies)
    }
}

/// What an entry of the lock is called in `ASP_HOME`.
pub(crate) fn folder_name(set: &str, dependencies: &Dependencies) -> String {
    let mut digest = Digest::default();
    digest.add(OS).add(ARCH).add(set);
    let python = dependencies.python.as_ref();
    digest.add(python.map(ToString::to_string).unwrap_or_default());
    for (dependency, hashes) in &dependencies.hashes {
        digest.add(dependency.to_string()).add(hashes.to_string());
    }
    digest.name()
}

impl NamedServer {
    /// The server with a stand-in for its launcher first on its `PATH`, if the lock has what it
    /// installs. Its command line stays, since a harness's rules may allow or deny it by that.
    ///
    /// A bundle outside the store may be used without asp, so it keeps the launcher.
    pub fn for_bundle(&self, is_in_store: bool) -> Server {
        let mut server = self.server.clone();
        if let Some(locked) = self.packages.as_ref().filter(|_| is_in_store) {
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
