//! Everything that a server's `npx` or `uvx` line installs, as the lock has it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::package::{Ecosystem, PackageVersion, Requirement};
use super::text::stored_as_text;
use crate::base::invalid::Invalid;

/// By the exact packages that a command line names.
pub(crate) type ServerPackages = BTreeMap<String, Dependencies>;

/// A command line's packages and all that they need, on every platform.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dependencies {
    /// The oldest Python that they were resolved for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<PackageVersion>,
    /// Empty if one of them is not in a registry, or has to be built. The launcher then starts them.
    pub hashes: BTreeMap<Dependency, Hashes>,
}

/// One package at one place, written `[PARENT>]FOLDER@[npm:NAME@]VERSION[ ; CONDITION]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dependency {
    /// The folders of the packages that it lies in, and its own. Only npm nests them.
    pub place: Vec<String>,
    /// Its name in the registry, which an alias makes differ from its folder's.
    pub name: String,
    pub version: PackageVersion,
    /// Where it is needed: Python's marker, or npm's `optional os=A,B cpu=C libc=D`.
    pub condition: String,
}

stored_as_text!(Dependency, "^.+@[0-9].*$");

impl Dependency {
    pub fn folder(&self) -> &str {
        self.place.last().unwrap_or(&self.name)
    }

    pub fn package(&self, ecosystem: Ecosystem) -> Requirement {
        Requirement {
            ecosystem,
            name: self.name.clone(),
            constraint: format!("@{}", self.version),
        }
    }
}

/// A name goes into a path and a command line.
fn is_name(text: &str) -> bool {
    let parsed = Requirement::new(Ecosystem::Npm, text);
    parsed.is_some_and(|it| it.constraint.is_empty())
        && text
            .split('/')
            .all(|step| !step.is_empty() && !step.starts_with('.'))
}

impl FromStr for Dependency {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let (package, condition) = text.split_once(" ; ").unwrap_or((text, ""));
            let (names, version) = package.rsplit_once('@')?;
            let (place, alias) = match names.split_once("@npm:") {
                Some((place, name)) => (place, Some(name)),
                None => (names, None),
            };
            let place: Vec<String> = place.split('>').map(str::to_owned).collect();
            let name = alias.or(place.last().map(String::as_str))?.to_owned();
            // A condition goes into a requirements file, where `--` starts an option.
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || " _.'()<>=!~*,+-".contains(c);
            let is_valid = place.iter().chain([&name]).all(|it| is_name(it))
                && condition.chars().all(is_allowed)
                && !condition.contains("--");
            is_valid.then_some(Self {
                place,
                name,
                version: version.parse().ok()?,
                condition: condition.to_owned(),
            })
        };
        parse().ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a locked package"),
                "restore the lock from git",
            )
        })
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@", self.place.join(">"))?;
        if self.folder() != self.name {
            write!(f, "npm:{}@", self.name)?;
        }
        write!(f, "{}", self.version)?;
        if !self.condition.is_empty() {
            write!(f, " ; {}", self.condition)?;
        }
        Ok(())
    }
}

/// The hashes of a release's files, as its registry writes them. They share one line, since a
/// Python package may have a hundred files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hashes(String);

stored_as_text!(Hashes, "^sha[0-9]+[-:].+$");

impl Hashes {
    pub fn each(&self) -> impl Iterator<Item = &str> {
        self.0.split(' ')
    }
}

impl FromStr for Hashes {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_hash = |word: &str| {
            word.split_once(['-', ':']).is_some_and(|(kind, value)| {
                ["sha1", "sha256", "sha384", "sha512"].contains(&kind)
                    && value.len() >= 27
                    && (value.chars()).all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
            })
        };
        if text.split(' ').all(is_hash) {
            return Ok(Self(text.to_owned()));
        }
        Err(Invalid::new(
            format!("`{text}` is not a package's hash"),
            "restore the lock from git",
        ))
    }
}

impl fmt::Display for Hashes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_written_as_it_was_read() {
        for text in [
            "a@1.0.0",
            "@s/a>@s/b@2.0.0-rc.1 ; optional os=!win32,linux cpu=x64",
            "a>cjs@npm:@s/b@4.2.3",
            "rpds-py@1!2.0 ; python_full_version >= '3.11' and sys_platform != 'win32'",
        ] {
            assert_eq!(text.parse::<Dependency>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_dependency_cannot_hold_a_path_or_an_option() {
        for text in [
            "..>a@1.0.0",
            "@s/..@1.0.0",
            "@s/@1.0.0",
            "a@npm:../b@1.0.0",
            "a@https://example.com/a.tgz",
            "a@1.0 ; x\n--index-url b",
            "a@1.0 ; x --hash=b",
            "a",
        ] {
            assert!(text.parse::<Dependency>().is_err(), "{text}");
        }
    }
}
