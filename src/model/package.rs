//! The packages that servers start by way of `npx` or `uvx`, and the versions that a lock gives them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::stored_as_text;
use crate::base::invalid::Invalid;

/// The exact version of each package that a space's servers ask for loosely.
pub(crate) type ServerPins = BTreeMap<Requirement, PackageVersion>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ecosystem {
    Npm,
    Pypi,
}

impl Ecosystem {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pypi => "pypi",
        }
    }
}

/// A package as a server asks for it, such as `npm:@scope/name@^1` or `pypi:name>=2`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Requirement {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// What follows the name, with the `@` if there is one. Empty means the latest.
    pub constraint: String,
}

stored_as_text!(Requirement, "^(npm|pypi):.+");

impl Requirement {
    /// `None` for a path, an address, an alias, or a text with a variable in it.
    pub fn new(ecosystem: Ecosystem, text: &str) -> Option<Self> {
        let is_scoped = ecosystem == Ecosystem::Npm && text.starts_with('@');
        let body = &text[usize::from(is_scoped)..];
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let length = body.find(|c| !is_in_name(c)).unwrap_or(body.len());
        let (name, constraint) = text.split_at(length + usize::from(is_scoped));
        let starts_well = match ecosystem {
            Ecosystem::Npm => constraint.starts_with('@'),
            Ecosystem::Pypi => constraint.starts_with(['@', '<', '>', '=', '~', '!']),
        };
        let is_in_constraint = |c: char| c.is_ascii_alphanumeric() || "@^~<>=!*|,.-+ ".contains(c);
        let is_archive = [".tgz", ".tar.gz", ".whl"]
            .iter()
            .any(|end| text.ends_with(end));
        let is_valid = body.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.matches('/').count() == usize::from(is_scoped)
            && (constraint.is_empty() || starts_well)
            && constraint.chars().all(is_in_constraint)
            && !is_archive;
        is_valid.then(|| Self {
            ecosystem,
            name: name.to_owned(),
            constraint: constraint.to_owned(),
        })
    }

    /// The version, if the constraint allows only one.
    pub fn exact_version(&self) -> Option<PackageVersion> {
        let text = self
            .constraint
            .strip_prefix('@')
            .or(self.constraint.strip_prefix("=="))?;
        let text = text.trim_start_matches(['=', 'v']);
        // To npm, `1.2` is a range.
        let is_whole = self.ecosystem == Ecosystem::Pypi || semver::Version::parse(text).is_ok();
        text.parse().ok().filter(|_| is_whole)
    }

    /// The same package at exactly that version.
    pub fn at(&self, version: &PackageVersion) -> Self {
        Self {
            constraint: format!("@{version}"),
            ..self.clone()
        }
    }

    /// As a line of a requirements file. Only uvx takes `name@version`.
    pub fn for_pip(&self, extras: &str) -> String {
        let constraint = match self.constraint.strip_prefix('@') {
            Some("latest") => String::new(),
            Some(version) => format!("=={version}"),
            None => self.constraint.clone(),
        };
        format!("{}{extras}{constraint}", self.name)
    }
}

/// The one spelling of a Python package's name, by PEP 503.
pub(crate) fn pypi_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_lowercase()
}

impl FromStr for Requirement {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parsed = [Ecosystem::Npm, Ecosystem::Pypi]
            .into_iter()
            .find_map(|ecosystem| {
                let rest = text.strip_prefix(ecosystem.as_str())?.strip_prefix(':')?;
                Self::new(ecosystem, rest)
            });
        parsed.ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a package"),
                "write `npm:NAME` or `pypi:NAME`",
            )
        })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}{}",
            self.ecosystem.as_str(),
            self.name,
            self.constraint
        )
    }
}

/// One exact version. It goes into a command line, so it can be nothing else, such as an address.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct PackageVersion(String);

stored_as_text!(PackageVersion, "^[0-9][0-9A-Za-z.+!-]*$");

impl PackageVersion {
    /// Puts releases of either ecosystem in order, well enough to tell the newer of two.
    pub fn rank(&self) -> impl Ord + use<> {
        let numbers = |text: &str| -> Vec<u64> {
            let parts = text.split(|c: char| !c.is_ascii_digit());
            parts.filter_map(|number| number.parse().ok()).collect()
        };
        let text = self.0.split('+').next().unwrap_or_default();
        let is_release = |c: char| c.is_ascii_digit() || c == '.';
        let (release, suffix) = text.split_at(text.find(|c| !is_release(c)).unwrap_or(text.len()));
        let label: String = suffix.matches(char::is_alphabetic).collect();
        let is_final = suffix.is_empty() || suffix.starts_with("post");
        (numbers(release), is_final, label, numbers(suffix))
    }
}

impl FromStr for PackageVersion {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".+!-".contains(c);
        let is_archive = [".tgz", ".tar", ".gz"]
            .iter()
            .any(|end| text.ends_with(end));
        if text.starts_with(|c: char| c.is_ascii_digit())
            && text.chars().all(is_allowed)
            && !is_archive
        {
            return Ok(Self(text.to_owned()));
        }
        Err(Invalid::new(
            format!("`{text}` is not a version"),
            "write one such as 1.2.3",
        ))
    }
}

impl fmt::Display for PackageVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prereleases_and_post_releases_are_in_order() {
        for line in [
            "1.9.0 1.10.0-alpha.3 1.10.0-beta.2 1.10.0-beta.10 1.10.0+build 1.10.1",
            "1.0a2 1.0rc1 1.0rc2 1.0 1.0.post1 1.1",
        ] {
            let ranks = line
                .split(' ')
                .map(|text| PackageVersion(text.to_owned()).rank());
            assert!(ranks.is_sorted_by(|a, b| a < b), "{line}");
        }
    }
}
