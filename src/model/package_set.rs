//! The exact packages that a server's `npx` or `uvx` line names, and what the lock has for them.

use std::env::consts::{ARCH, OS};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::dependencies::Dependencies;
use super::package::{Ecosystem, PackageVersion};
use crate::base::digest::Digest;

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
