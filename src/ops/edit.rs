//! Changes to a manifest that keep its comments, layout, BOM and line ends.

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::model::id::Id;
use crate::model::targets::Source;

pub(crate) struct ManifestEdit {
    document: DocumentMut,
    has_bom: bool,
    has_crlf: bool,
    has_last_newline: bool,
}

impl ManifestEdit {
    pub fn new(text: &str) -> Result<Self> {
        let body = files::without_bom(text);
        let document = body
            .replace("\r\n", "\n")
            .parse()
            .map_err(|error| Error::unsorted(format!("cannot edit the manifest: {error}")))?;
        Ok(Self {
            document,
            has_bom: body.len() < text.len(),
            has_crlf: body.contains("\r\n"),
            has_last_newline: body.ends_with('\n'),
        })
    }

    pub fn finish(&self) -> String {
        let text = self.document.to_string();
        let text = if self.has_last_newline {
            &text
        } else {
            text.trim_end_matches('\n')
        };
        format!(
            "{}{}",
            if self.has_bom { "\u{feff}" } else { "" },
            if self.has_crlf {
                text.replace('\n', "\r\n")
            } else {
                text.to_owned()
            }
        )
    }

    fn compose(&mut self, target: &str) -> Result<&mut Array> {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let targets = self
            .document
            .entry("targets")
            .or_insert(Item::Table(implicit));
        let empty = if targets.is_table() {
            Item::Table(Table::new())
        } else {
            InlineTable::new().into()
        };
        let table = targets
            .as_table_like_mut()
            .and_then(|targets| targets.entry(target).or_insert(empty).as_table_like_mut());
        let list = table.and_then(|table| {
            table
                .entry("compose")
                .or_insert(Array::new().into())
                .as_array_mut()
        });
        list.ok_or_else(|| {
            Error::unsorted(format!("`targets.{target}.compose` is not a list"))
                .hint("correct the manifest")
        })
    }

    /// Appends a reference, on a line of its own if the others have one.
    pub fn add(&mut self, target: &str, reference: &str) -> Result<()> {
        let list = self.compose(target)?;
        let indent = list
            .iter()
            .last()
            .and_then(|last| Some(prefix(last).rsplit_once('\n')?.1.to_owned()));
        let has_comma = list.trailing_comma();
        let mut tail = trailing(list);
        if let Some(last) = list.iter_mut().last().filter(|_| !has_comma) {
            tail = suffix(last) + &tail;
            last.decor_mut().set_suffix("");
        }
        // A comment behind the last entry stays on that entry's line.
        let (before, after) = match (tail.rfind('\n'), indent) {
            (Some(end), indent) => (
                format!("{}\n{}", &tail[..end], indent.as_deref().unwrap_or("    ")),
                tail[end..].to_owned(),
            ),
            (None, Some(indent)) => (format!("\n{indent}"), tail),
            (None, None) => (if list.is_empty() { "" } else { " " }.to_owned(), tail),
        };
        list.push_formatted(Value::from(reference).decorated(before, ""));
        list.set_trailing(after);
        Ok(())
    }

    pub fn replace(&mut self, target: &str, position: usize, reference: &str) -> Result<()> {
        self.compose(target)?.replace(position, reference);
        Ok(())
    }

    /// Removes an entry. The comments around it stay.
    pub fn remove(&mut self, target: &str, position: usize) -> Result<()> {
        let list = self.compose(target)?;
        let removed = list.remove(position);
        let around = prefix(&removed) + &suffix(&removed);
        let kept = around
            .rfind('\n')
            .filter(|_| around.contains('#'))
            .map_or("", |end| &around[..end]);
        let joined = |next: String| {
            if kept.is_empty() || next.starts_with('\n') {
                format!("{kept}{next}")
            } else {
                format!("{kept}\n{next}")
            }
        };
        match list.get_mut(position) {
            Some(next) => {
                let own = if prefix(next).contains('\n') || !kept.is_empty() {
                    joined(prefix(next))
                } else {
                    prefix(&removed)
                };
                next.decor_mut().set_prefix(own);
            }
            None if kept.is_empty() => list.set_trailing(suffix(&removed) + &trailing(list)),
            None => list.set_trailing(joined(trailing(list))),
        }
        Ok(())
    }

    pub fn add_source(&mut self, name: &Id, source: &Source) {
        let fields = [
            ("git", Some(source.git.to_string())),
            ("ref", source.reference.as_ref().map(ToString::to_string)),
            ("path", source.path.as_ref().map(ToString::to_string)),
        ];
        let entry: InlineTable = fields
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect();
        if let Some(sources) = self
            .document
            .entry("sources")
            .or_insert(Item::Table(Table::new()))
            .as_table_like_mut()
        {
            sources.insert(name.as_str(), entry.into());
        }
    }
}

fn prefix(value: &Value) -> String {
    value
        .decor()
        .prefix()
        .and_then(|raw| raw.as_str())
        .unwrap_or_default()
        .to_owned()
}

fn suffix(value: &Value) -> String {
    value
        .decor()
        .suffix()
        .and_then(|raw| raw.as_str())
        .unwrap_or_default()
        .to_owned()
}

fn trailing(list: &Array) -> String {
    list.trailing().as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entries(text: &str) -> Vec<String> {
        let manifest: crate::model::targets::Manifest =
            crate::base::syntax::toml("m".as_ref(), text).unwrap();
        manifest.targets["dev"]
            .compose
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn a_comment_stays_with_its_entry() {
        let mut edit =
            ManifestEdit::new("[targets.dev]\ncompose = [\n  \"a\", # why\n]\n").unwrap();
        edit.add("dev", "b").unwrap();
        assert_eq!(
            edit.finish(),
            "[targets.dev]\ncompose = [\n  \"a\", # why\n  \"b\",\n]\n"
        );
    }

    proptest! {
        #![proptest_config(crate::base::properties::seeded())]

        #[test]
        fn edits_change_one_entry_and_lose_no_comment(
            gaps in proptest::collection::vec(proptest::sample::select(vec!["", " ", "\n  ", " # c\n  ", "\n  # c\n  "]), 6),
            has_comma: bool, is_windows: bool, position in 0..3_usize,
        ) {
            let list = format!("[{}\"space:a\"{},{}\"space:b\",{}\"space:c\"{}{}{}]", gaps[0], gaps[1], gaps[2], gaps[3], gaps[4], if has_comma { "," } else { "" }, gaps[5]);
            let mut text = format!("schema = 1 # c\n[targets.dev]\ncompose = {list} # c\n");
            if is_windows {
                text = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
            }
            prop_assert_eq!(&ManifestEdit::new(&text).unwrap().finish(), &text);
            let (mut edit, mut expected) = (ManifestEdit::new(&text).unwrap(), entries(&text));
            edit.remove("dev", position).unwrap();
            edit.add("dev", "space:d").unwrap();
            expected.remove(position);
            expected.push("space:d".to_owned());
            let edited = edit.finish();
            prop_assert_eq!(entries(&edited), expected);
            prop_assert_eq!(edited.matches("# c").count(), text.matches("# c").count());
            prop_assert_eq!(edited.matches("\r\n").count(), if is_windows { edited.matches('\n').count() } else { 0 });
        }
    }
}
