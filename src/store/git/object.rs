//! The ids and modes that git gives to files.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::sync::atomic::AtomicBool;

use gix::objs::tree::EntryKind;

use crate::base::error::{Error, ErrorKind, Result};

/// How a repository names its objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ObjectFormat {
    Sha1,
    Sha256,
}

impl ObjectFormat {
    /// The format whose full ids are as long as `id`.
    pub fn of_id(id: &str) -> Option<Self> {
        match id.len() {
            40 => Some(Self::Sha1),
            64 => Some(Self::Sha256),
            _ => None,
        }
    }
}

/// The SHA-1 or the SHA-256 of a git object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ObjectId(pub(super) gix::ObjectId);

impl ObjectId {
    /// The SHA-1 that git would give a file with this content.
    pub fn hash_blob(bytes: &[u8]) -> Result<Self> {
        Self::hash_stream(bytes, bytes.len() as u64)
    }

    /// The SHA-1 that git would give an open file, which is read in pieces from its start.
    pub fn hash_file(mut file: &File) -> Result<Self> {
        file.rewind()?;
        Self::hash_stream(file, file.metadata()?.len())
    }

    fn hash_stream(mut stream: impl Read, size: u64) -> Result<Self> {
        let (kind, blob) = (gix::hash::Kind::Sha1, gix::objs::Kind::Blob);
        let (mut progress, stop) = (gix::progress::Discard, AtomicBool::new(false));
        let id =
            gix::objs::compute_stream_hash(kind, blob, &mut stream, size, &mut progress, &stop);
        // The file has shrunk meanwhile, or was crafted to collide under SHA-1.
        id.map(Self).map_err(|error| {
            let message = format!("cannot hash a file: {error}");
            Error::new(ErrorKind::InvalidFile, message).with_source(error)
        })
    }

    pub fn is_sha1(&self) -> bool {
        self.0.kind() == gix::hash::Kind::Sha1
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
    pub(super) fn from_kind(kind: EntryKind) -> Self {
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
