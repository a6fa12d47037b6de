//! The ids and modes that git gives to files.

use std::fmt;

use gix::objs::tree::EntryKind;

use crate::base::error::{Error, ErrorKind, Result};

/// The SHA-1 of a git object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ObjectId(pub(super) gix::ObjectId);

impl ObjectId {
    /// The id that git would give a file with this content.
    pub fn of_blob(bytes: &[u8]) -> Result<Self> {
        match gix::objs::compute_hash(gix::hash::Kind::Sha1, gix::objs::Kind::Blob, bytes) {
            Ok(id) => Ok(Self(id)),
            // This happens only for content that was crafted to collide under SHA-1.
            Err(error) => Err(Error::new(
                ErrorKind::InvalidFile,
                format!("cannot hash a file: {error}"),
            )
            .with_source(error)),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The kinds of entry that a git tree can hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileMode {
    Folder,
    File,
    Executable,
    Link,
    Submodule,
}

impl FileMode {
    pub(super) fn of_kind(kind: EntryKind) -> Self {
        match kind {
            EntryKind::Tree => Self::Folder,
            EntryKind::Blob => Self::File,
            EntryKind::BlobExecutable => Self::Executable,
            EntryKind::Link => Self::Link,
            EntryKind::Commit => Self::Submodule,
        }
    }

    pub fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    /// The mode as git prints it.
    pub fn octal(self) -> &'static str {
        match self {
            Self::Folder => "040000",
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Submodule => "160000",
        }
    }
}
