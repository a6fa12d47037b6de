//! Files that the build puts into the binary.

use std::path::Path;

use crate::store::listing::Entry;
use crate::store::volume::{Content, Mode};

/// A hash of the source code. What asp generates is keyed by it, so no other build's output is reused.
pub(crate) const BUILD: &str = env!("ASP_BUILD");

/// Paths and contents, sorted by path.
type Files = &'static [(&'static str, &'static [u8])];

pub(crate) const REGISTRY_TEMPLATE: Files =
    include!(concat!(env!("OUT_DIR"), "/registry-template.rs"));
const BUILTIN_SPACES: Files = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

pub(crate) fn builtin_names() -> Vec<&'static str> {
    BUILTIN_SPACES
        .iter()
        .filter_map(|(path, _)| path.strip_suffix("/space.toml"))
        .collect()
}

/// The files of `space:builtin:NAME`. There are none if no such space exists.
pub(crate) fn builtin_space(name: &str) -> Vec<Entry> {
    let entry = |&(path, bytes): &(&'static str, &'static [u8])| {
        let mode = if bytes.starts_with(b"#!") {
            Mode::Executable
        } else {
            Mode::File
        };
        Some(Entry {
            path: Path::new(path).strip_prefix(name).ok()?.to_owned(),
            mode,
            content: Content::Bytes(bytes.into()),
        })
    };
    BUILTIN_SPACES.iter().filter_map(entry).collect()
}
