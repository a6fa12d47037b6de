//! A pin: the one state of a space that a reference was resolved to.

use semver::Version;

use super::id::{Id, space_path};
use super::lock::{Integrity, LockedSource, LockedSpace, Revision, SpaceKey};

/// A version of a space, and the git tag that marks it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Release {
    pub version: Version,
    pub tag: String,
}

/// Where a pinned space comes from.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Origin {
    /// `spaces/ID` in the registry.
    Registry,
    /// `spaces/ID` in the project.
    Project,
    /// The `asp` binary.
    Builtin,
    /// The folder of a `space:path:` reference, as it was typed.
    Path(String),
    /// A folder in the repository of a source, or in one that the source points at.
    Source {
        source: Box<LockedSource>,
        path: String,
    },
}

impl Origin {
    /// Works out the origin from a lock, which records only a path.
    ///
    /// A lock cannot tell `space:path:spaces/ID` from `space:ID`. That does no harm: a commit is
    /// read from the registry either way, and an `@dev` pin is never taken over from a lock.
    fn guess(locked: &LockedSpace) -> Self {
        let path = locked.path.clone();
        if let Some(source) = &locked.source {
            return Self::Source {
                source: Box::new(source.clone()),
                path,
            };
        }
        if path != space_path(&locked.id) {
            return Self::Path(path);
        }
        match locked.commit {
            Revision::Project => Self::Project,
            Revision::Builtin => Self::Builtin,
            Revision::Commit(_) | Revision::Dev | Revision::Agent => Self::Registry,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pin {
    pub id: Id,
    pub revision: Revision,
    pub origin: Origin,
    /// The release that led to the commit, if one did.
    pub release: Option<Release>,
    /// The hash that the previous lock has for this state. The content is checked against it.
    pub expected: Option<Integrity>,
}

impl Pin {
    pub fn new(id: Id, revision: Revision, origin: Origin) -> Self {
        Self {
            id,
            revision,
            origin,
            release: None,
            expected: None,
        }
    }

    pub fn key(&self) -> SpaceKey {
        let source_name = self.source().map(|source| &source.name);
        SpaceKey::new(source_name, &self.id, &self.revision)
    }

    pub fn source(&self) -> Option<&LockedSource> {
        match &self.origin {
            Origin::Source { source, .. } => Some(source),
            _ => None,
        }
    }

    /// The `path` that the lock records.
    pub fn path(&self) -> String {
        match &self.origin {
            Origin::Registry | Origin::Project | Origin::Builtin => space_path(&self.id),
            Origin::Path(path) | Origin::Source { path, .. } => path.clone(),
        }
    }
}

impl From<&LockedSpace> for Pin {
    fn from(locked: &LockedSpace) -> Self {
        let mut pin = Self::new(
            locked.id.clone(),
            locked.commit.clone(),
            Origin::guess(locked),
        );
        pin.expected = Some(locked.integrity.clone());
        if let Some(from) = &locked.resolved_from
            && let Some(version) = &from.semver
            && let Some(tag) = &from.tag
        {
            pin.release = Some(Release {
                version: version.clone(),
                tag: tag.clone(),
            });
        }
        pin
    }
}
