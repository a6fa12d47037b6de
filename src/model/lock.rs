//! `asp-lock.json`.
//!
//! Version 1 is the format of the original TypeScript implementation, which refuses a lock with
//! any key that it does not know. The comments on these types go into the lock's JSON Schema.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::dependencies::ServerPackages;
use super::external::External;
use super::id::{CommitId, Id};
use super::package::ServerPins;
use super::source::Source;
use super::text::{FormatVersion, shown_as_text, stored_as_text};
use super::url::GitUrl;
use crate::base::digest::sha256;
use crate::base::invalid::Invalid;
use crate::base::syntax::JsonObject;

/// The exact content of every target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "asp-lock.json")]
pub(crate) struct Lock {
    /// 5 once a server's dependencies are locked; else 4 once a space has submodules or Git LFS
    /// files; else 3 once a server's package is pinned; else 2 once a space comes from a source or
    /// is built in; else 1.
    pub lockfile_version: FormatVersion<5>,
    pub resolver_version: FormatVersion<1>,
    /// The date of the newest pinned commit.
    pub generated_at: String,
    pub registry: LockedRegistry,
    pub spaces: IndexMap<SpaceKey, LockedSpace>,
    pub targets: IndexMap<String, LockedTarget>,
}

/// For information only; never used to resolve.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct LockedRegistry {
    #[serde(rename = "type")]
    kind: RegistryKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repository: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    canonical_remote: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RegistryKind {
    #[default]
    Git,
}

impl LockedRegistry {
    pub fn at(url: String) -> Self {
        Self {
            url: Some(url),
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct LockedSpace {
    pub id: Id,
    pub commit: Revision,
    pub path: String,
    pub integrity: Integrity,
    pub plugin: LockedPlugin,
    pub deps: LockedDependencies,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_from: Option<ResolvedFrom>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_space: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_space: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<LockedSource>,
    /// The exact version of each package that its MCP servers ask for loosely.
    #[serde(default, skip_serializing_if = "ServerPins::is_empty")]
    pub servers: ServerPins,
    /// What each `npx` or `uvx` line of its MCP servers installs, with the hashes.
    #[serde(default, skip_serializing_if = "ServerPackages::is_empty")]
    pub server_packages: ServerPackages,
    /// The submodules and Git LFS files that `integrity` covers too.
    #[serde(default, skip_serializing_if = "External::is_empty")]
    pub external: External,
}

/// Where content from a source lies, in enough detail to fetch it again with nothing else.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct LockedSource {
    pub name: Id,
    /// The `[sources]` entry as it was when the pin was made.
    pub declared: Source,
    /// The other repository that a marketplace entry points at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<GitUrl>,
    pub layout: Layout,
    /// The marketplace entry, which adds to the plugin's own manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<JsonObject>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Layout {
    Space,
    Plugin,
    Skill,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockedPlugin {
    pub name: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockedDependencies {
    pub spaces: Vec<SpaceKey>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResolvedFrom {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub semver: Option<Version>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct LockedTarget {
    pub compose: Vec<String>,
    pub roots: Vec<SpaceKey>,
    pub load_order: Vec<SpaceKey>,
    pub env_hash: Integrity,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub harnesses: IndexMap<String, LockedHarness>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<LockWarning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct LockedHarness {
    pub env_hash: Integrity,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<LockWarning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockWarning {
    pub code: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<JsonObject>,
}

/// Which state of a space is locked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Revision {
    Commit(CommitId),
    Dev,
    Project,
    Builtin,
    /// Only ever read: later versions of the original write it.
    Agent,
}

stored_as_text!(Revision, "^([0-9a-f]{7,64}|dev|project|builtin|agent)$");

impl Revision {
    /// Whether the content can never change.
    pub fn is_commit(&self) -> bool {
        matches!(self, Self::Commit(_))
    }

    pub fn commit(&self) -> Option<&CommitId> {
        match self {
            Self::Commit(commit) => Some(commit),
            _ => None,
        }
    }

    /// The revision as it appears in a space's key.
    pub fn short(&self) -> &str {
        match self {
            Self::Commit(commit) => commit.short(),
            Self::Dev => "dev",
            Self::Project => "project",
            Self::Builtin => "builtin",
            Self::Agent => "agent",
        }
    }
}

impl FromStr for Revision {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        for revision in [Self::Dev, Self::Project, Self::Builtin, Self::Agent] {
            if revision.short() == text {
                return Ok(revision);
            }
        }
        Ok(Self::Commit(text.parse()?))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => f.write_str(commit.as_str()),
            other => f.write_str(other.short()),
        }
    }
}

/// `sha256:` and a hash, or a word in its place for content that is not pinned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Integrity(String);

stored_as_text!(
    Integrity,
    "^sha256:([0-9a-f]{64}|dev|project|builtin|agent)$"
);
shown_as_text!(Integrity, 0);

impl Integrity {
    pub fn hash(bytes: impl AsRef<[u8]>) -> Self {
        Self(format!("sha256:{}", sha256(bytes)))
    }

    /// The placeholder for content that may change without the lock changing.
    pub fn unpinned(revision: &Revision) -> Self {
        Self(format!("sha256:{}", revision.short()))
    }
}

impl FromStr for Integrity {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A hash is hex digits and a placeholder is a word, just as a revision is.
        let is_valid = match text.strip_prefix("sha256:").map(str::parse) {
            Some(Ok(Revision::Commit(hex))) => hex.as_str().len() == 64,
            Some(Ok(_placeholder)) => true,
            Some(Err(_)) | None => false,
        };
        if !is_valid {
            return Err(Invalid::new(
                format!("`{text}` is not an integrity hash"),
                "a hash is `sha256:` and 64 hex digits",
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

/// A space's identity in a lock: `ID@COMMIT`, with `SOURCE/` in front if it has one.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub(crate) struct SpaceKey(String);

shown_as_text!(SpaceKey, 0);

impl SpaceKey {
    pub fn new(source: Option<&Id>, id: &Id, revision: &Revision) -> Self {
        match source {
            Some(source) => Self(format!("{source}/{id}@{}", revision.short())),
            None => Self(format!("{id}@{}", revision.short())),
        }
    }

    /// Whether it stands for a commit, and not for a folder or a part of asp.
    pub fn is_of_commit(&self) -> bool {
        let revision = self.0.rsplit('@').next().unwrap_or_default();
        matches!(revision.parse(), Ok(Revision::Commit(_)))
    }

    /// The part that all versions of the space share.
    pub fn name(&self) -> &str {
        self.0.split('@').next().unwrap_or(&self.0)
    }

    /// Whether it is one of the project's own spaces, in `spaces/ID`.
    pub fn is_of_project(&self) -> bool {
        self.0.rsplit('@').next() == Some(Revision::Project.short())
    }

    /// Whether it is the built-in space for delegation.
    pub fn is_subagents(&self) -> bool {
        self.0 == "subagents@builtin"
    }
}

impl LockedSpace {
    pub fn key(&self) -> SpaceKey {
        SpaceKey::new(
            self.source.as_ref().map(|source| &source.name),
            &self.id,
            &self.commit,
        )
    }

    /// The selector that led to this entry. If several did, the lock records only one.
    pub fn selector(&self) -> Option<&str> {
        self.resolved_from.as_ref()?.selector.as_deref()
    }

    pub fn released_version(&self) -> Option<&Version> {
        self.resolved_from.as_ref()?.semver.as_ref()
    }

    /// Whether its reference spells out the commit.
    pub fn is_named_by_commit(&self) -> bool {
        let from = self.resolved_from.as_ref();
        from.and_then(|from| from.selector.as_deref())
            .is_some_and(|selector| selector.starts_with("git:"))
    }

    /// What to call this state of the space: its version, or else its commit.
    pub fn label(&self) -> String {
        match self.released_version().or(self.plugin.version.as_ref()) {
            Some(version) => version.to_string(),
            None => self.commit.short().to_owned(),
        }
    }
}

impl Lock {
    /// The lowest version that is enough, so that earlier releases and the original can read it.
    pub fn set_lowest_version(&mut self) {
        let needed = self.spaces.values().map(|space| match space {
            _ if !space.server_packages.is_empty() => 5,
            _ if !space.external.is_empty() => 4,
            _ if !space.servers.is_empty() => 3,
            _ if space.source.is_some() || space.commit == Revision::Builtin => 2,
            _ => 1,
        });
        self.lockfile_version = FormatVersion(needed.max().unwrap_or(1));
    }

    /// The entries of a target, in load order.
    pub fn load_order<'a>(
        &'a self,
        target: &'a LockedTarget,
    ) -> impl Iterator<Item = (&'a SpaceKey, &'a LockedSpace)> {
        target
            .load_order
            .iter()
            .filter_map(|key| self.spaces.get_key_value(key))
    }

    /// A key that a target names without an entry, or whose entry describes another space.
    pub fn dangling_key(&self) -> Option<&SpaceKey> {
        for target in self.targets.values() {
            for key in target.roots.iter().chain(&target.load_order) {
                if self.spaces.get(key).is_none_or(|space| space.key() != *key) {
                    return Some(key);
                }
            }
        }
        None
    }
}
