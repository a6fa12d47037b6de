//! The spaces that are built into the binary, named `space:builtin:NAME`.

use std::path::Path;

use super::listing::Entry;
use super::volume::{Content, Mode};
use crate::base::embedded::BUILTIN_SPACES;

pub(crate) fn names() -> Vec<&'static str> {
    BUILTIN_SPACES
        .iter()
        .filter_map(|(path, _)| path.strip_suffix("/space.toml"))
        .collect()
}

/// The files of one space. There are none if no space has this name.
pub(crate) fn files(name: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    for &(path, bytes) in BUILTIN_SPACES {
        let Ok(path) = Path::new(path).strip_prefix(name) else {
            continue;
        };
        let mode = if bytes.starts_with(b"#!") {
            Mode::Executable
        } else {
            Mode::File
        };
        entries.push(Entry {
            path: path.to_owned(),
            mode,
            content: Content::Bytes(bytes.into()),
        });
    }
    entries
}
