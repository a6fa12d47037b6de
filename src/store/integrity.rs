//! The lock's `integrity`, computed exactly as the original does.

use gix::ObjectId;

use super::listing::Entry;
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::model::lock::Integrity;
use crate::store::volume::{Content, Mode};

/// The original hashes whatever `git ls-tree` prints, and changed its sort without notice.
#[derive(Clone, Copy)]
struct Dialect {
    /// git's `core.quotePath`.
    quote_non_ascii: bool,
    collate: bool,
}

const STANDARD: Dialect = Dialect {
    quote_non_ascii: true,
    collate: true,
};

struct Line {
    path: String,
    mode: Mode,
    id: ObjectId,
}

pub(crate) fn of_commit(stored: &[Entry]) -> Result<Integrity> {
    commit_hash(stored, STANDARD)
}

/// Whether any release of the original, under any git setting, would have written `expected`.
pub(crate) fn commit_matches(stored: &[Entry], expected: &Integrity) -> Result<bool> {
    for (quote_non_ascii, collate) in [(true, true), (false, true), (true, false), (false, false)] {
        if commit_hash(
            stored,
            Dialect {
                quote_non_ascii,
                collate,
            },
        )? == *expected
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The hash of a folder's regular files, then its variant from later releases of the original.
pub(crate) fn of_folder(files: &[(&Entry, ObjectId)]) -> Result<[Integrity; 2]> {
    let lines = || {
        files.iter().map(|(entry, id)| Line {
            path: entry.path.to_string_lossy().into_owned(),
            mode: entry.mode,
            id: *id,
        })
    };
    Ok([
        hash(lines().collect(), true)?,
        hash(lines().collect(), false)?,
    ])
}

/// The files as git commits them under `core.autocrlf`, if that changes any.
pub(crate) fn with_plain_line_ends<'a>(
    files: &[(&'a Entry, ObjectId)],
) -> Result<Option<Vec<(&'a Entry, ObjectId)>>> {
    let (mut converted, mut is_changed) = (files.to_vec(), false);
    for (entry, id) in &mut converted {
        if let Ok(text) = String::from_utf8(entry.content.read(entry.mode, None)?)
            && text.contains('\r')
            && !text.contains('\0')
        {
            (*id, is_changed) = (
                super::snapshot::blob_id(text.replace("\r\n", "\n").as_bytes())?,
                true,
            );
        }
    }
    Ok(is_changed.then_some(converted))
}

fn commit_hash(stored: &[Entry], dialect: Dialect) -> Result<Integrity> {
    let lines = stored.iter().filter_map(|entry| {
        let Content::Git(id) = entry.content else {
            return None;
        };
        let path = quoted(os::bytes::of_name(&entry.path), dialect.quote_non_ascii);
        let is_left_out = matches!(
            path.split('/').next(),
            Some(".git" | ".asp" | "node_modules" | "dist")
        );
        (!is_left_out).then_some(Line {
            path,
            mode: entry.mode,
            id,
        })
    });
    hash(lines.collect(), dialect.collate)
}

fn hash(mut lines: Vec<Line>, collate: bool) -> Result<Integrity> {
    if collate {
        let collator = icu_collator::Collator::try_new(Default::default(), Default::default())
            .map_err(|error| Error::unsorted(format!("cannot load the sort order: {error}")))?;
        lines.sort_by(|a, b| collator.compare(&a.path, &b.path));
    } else {
        lines.sort_by(|a, b| a.path.encode_utf16().cmp(b.path.encode_utf16()));
    }
    let mut text = String::from("v1\0");
    for Line { path, mode, id } in lines {
        let kind = if mode == Mode::Submodule {
            "commit"
        } else {
            "blob"
        };
        text += &format!("{path}\0{kind}\0{id}\0{}\n", mode.octal());
    }
    Ok(Integrity::of(text))
}

/// A path as git prints it.
fn quoted(path: &[u8], quote_non_ascii: bool) -> String {
    let needs_escape = |byte: u8| {
        byte < 0x20
            || byte == 0x7f
            || byte == b'"'
            || byte == b'\\'
            || (byte > 0x7f && quote_non_ascii)
    };
    if !path.iter().copied().any(needs_escape) {
        return String::from_utf8_lossy(path).into_owned();
    }
    let mut text = vec![b'"'];
    for &byte in path {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            7..=13 => text.extend([b'\\', b"abtnvfr"[usize::from(byte - 7)]]),
            _ if needs_escape(byte) => text.extend(format!("\\{byte:03o}").bytes()),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
    String::from_utf8_lossy(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_as_git_does() {
        assert_eq!(
            quoted("docs/café.md".as_bytes(), true),
            r#""docs/caf\303\251.md""#
        );
        assert_eq!(quoted("docs/café.md".as_bytes(), false), "docs/café.md");
        assert_eq!(quoted(b"a b\t\"", true), r#""a b\t\"""#);
    }

    #[test]
    fn accepts_the_later_sort_order_and_nothing_else() {
        let id = ObjectId::empty_blob(gix::hash::Kind::Sha1);
        let stored = ["README.md", "commands/x"].map(|path| Entry {
            path: path.into(),
            mode: Mode::File,
            content: Content::Git(id),
        });
        let by_code_unit = Integrity::of(format!(
            "v1\0README.md\0blob\0{id}\0100644\ncommands/x\0blob\0{id}\0100644\n"
        ));
        assert_ne!(of_commit(&stored).unwrap(), by_code_unit);
        assert!(commit_matches(&stored, &by_code_unit).unwrap());
        assert!(!commit_matches(&stored[..1], &by_code_unit).unwrap());
    }
}
