//! SHA-256 names for stored things.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::{Digest as _, Sha256};

/// Hashes a sequence of fields. Each is prefixed by its length, so no two sequences run together.
#[derive(Clone, Default)]
pub(crate) struct Digest(Sha256);

impl Digest {
    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.0.update((field.len() as u64).to_le_bytes());
        self.0.update(field);
        self
    }

    pub fn add_path(&mut self, path: &Path) -> &mut Self {
        self.add(super::os::bytes::of_name(path))
    }

    /// The first 128 bits in hex, which is short enough for a folder name.
    pub fn name(&mut self) -> String {
        hex::encode(&self.0.finalize_reset()[..16])
    }

    pub fn full(&mut self) -> String {
        hex::encode(self.0.finalize_reset())
    }
}

pub(crate) fn name_of(path: &Path) -> String {
    Digest::default().add_path(path).name()
}

/// 32 hex digits that no other call returns. The first 12 are all random.
pub(crate) fn random() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The size and the hash of all that `stream` gives, which is never in memory as a whole.
pub(crate) fn sha256_of_stream(stream: impl Read) -> io::Result<(u64, String)> {
    let (mut stream, mut hasher, mut size) = (BufReader::new(stream), Sha256::new(), 0);
    loop {
        let piece = stream.fill_buf()?;
        let length = piece.len();
        if length == 0 {
            return Ok((size, hex::encode(hasher.finalize())));
        }
        hasher.update(piece);
        size += length as u64;
        stream.consume(length);
    }
}
