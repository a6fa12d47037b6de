//! The spaces that are built into the binary, named `space:builtin:NAME`.

use std::path::Path;

use super::git::FileMode;
use super::listing::SpaceFile;
use super::volume::Content;
use crate::base::embedded::BUILTIN_SPACES;

pub(crate) fn names() -> Vec<&'static str> {
    BUILTIN_SPACES
        .iter()
        .filter_map(|(path, _)| path.strip_suffix("/space.toml"))
        .collect()
}

/// The files of one space. There are none if no space has this name.
pub(crate) fn files(name: &str) -> Vec<SpaceFile> {
    let mut entries = Vec::new();
    for &(path, bytes) in BUILTIN_SPACES {
        let Ok(path) = Path::new(path).strip_prefix(name) else {
            continue;
        };
        // Embedded files have no mode, so a script is known by its first line.
        let mode = if bytes.starts_with(b"#!") {
            FileMode::Executable
        } else {
            FileMode::File
        };
        entries.push(SpaceFile {
            path: path.to_owned(),
            mode,
            content: Content::Bytes(bytes.into()),
        });
    }
    entries
}
