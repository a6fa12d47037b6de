//! The files that settings and instructions name, which an agent then runs or reads.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::entries::Entry;
use crate::base::files;
use crate::store::git::FileList;

/// The paths that a text may import with `@`, also in emphasis or with a `#heading`.
pub(super) fn imports(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for word in text.replace("\\ ", "\0").split_whitespace() {
        if let Some((_, path)) = word.split_once('@') {
            let path = path.replace('\0', " ");
            let file = path.split('#').next().unwrap_or_default();
            let bare = file.trim_end_matches(|c: char| c.is_ascii_punctuation());
            paths.extend([bare.to_owned(), file.to_owned(), path.clone()]);
        }
    }
    paths
}

/// The files of `list` that an entry names, from the top or from one of `folders`.
pub(super) fn by_entry(entry: &Entry, folders: [&Path; 2], list: &FileList) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for word in entry.paths() {
        if word.as_os_str().is_empty() {
            continue;
        }
        if entry.names_files_anywhere() {
            found.extend(list.keys().filter(|file| file.ends_with(word)).cloned());
            continue;
        }
        for folder in folders.into_iter().chain([Path::new("")]) {
            let path = files::normalized(&folder.join(word));
            if list.contains_key(&path) {
                found.push(path);
            } else if entry.loads_folders() && is_spelled_as_path(entry, word) {
                found.extend(matching(&path, list).cloned());
            }
        }
    }
    found
}

/// A bare word, such as `directory` or a package's name, only happens to be a folder's too.
fn is_spelled_as_path(entry: &Entry, word: &Path) -> bool {
    !entry.key.ends_with(".source") || word.to_string_lossy().contains('/')
}

/// The files that a pattern matches, or that lie in a folder which it does. The top folder holds
/// all of the repository's code, so it counts for nothing.
fn matching<'a>(pattern: &Path, list: &'a FileList) -> impl Iterator<Item = &'a PathBuf> {
    let glob = GlobBuilder::new(&pattern.to_string_lossy())
        .literal_separator(true)
        .build();
    // What is no pattern names no file.
    let glob = glob.ok().map(|glob| glob.compile_matcher());
    list.keys().filter(move |file| {
        let mut places = file.ancestors().filter(|it| !it.as_os_str().is_empty());
        glob.as_ref()
            .is_some_and(|glob| places.any(|it| glob.is_match(it)))
    })
}
