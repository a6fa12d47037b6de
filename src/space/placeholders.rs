//! `${NAME}` and `${NAME:-default}` in the texts of a space.

use crate::base::shell;

/// A stretch of text, or a `${NAME}` or `${NAME:-default}` in it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
        written: &'a str,
    },
}

pub(crate) fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(start) = text.find("${")
        && let Some(length) = text[start..].find('}')
    {
        let written = &text[start..=start + length];
        let inner = &written[2..length];
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inner, None),
        };
        pieces.push(Piece::Text(&text[..start]));
        if shell::is_name(name) {
            pieces.push(Piece::Variable {
                name,
                default,
                written,
            });
        } else {
            pieces.push(Piece::Text(written));
        }
        text = &text[start + written.len()..];
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

pub(crate) fn variables(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Variable { name, .. } => Some(name),
        Piece::Text(_) => None,
    })
}

/// Fills in the variables that `lookup` knows and leaves the others as they are written.
pub(crate) fn expand<S: AsRef<str>>(text: &str, lookup: impl Fn(&str) -> Option<S>) -> String {
    fill(text, |name, _, written| {
        lookup(name).map_or_else(|| written.to_owned(), |value| value.as_ref().to_owned())
    })
}

/// The final expansion. As in Claude Code, an unset variable without a default stays as written.
pub(crate) fn expand_with_defaults<'a>(
    text: &str,
    lookup: impl Fn(&str) -> Option<&'a str>,
) -> String {
    fill(text, |name, default, written| {
        lookup(name).or(default).unwrap_or(written).to_owned()
    })
}

fn fill(text: &str, value: impl Fn(&str, Option<&str>, &str) -> String) -> String {
    let filled = pieces(text).into_iter().map(|piece| match piece {
        Piece::Text(text) => text.to_owned(),
        Piece::Variable {
            name,
            default,
            written,
        } => value(name, default, written),
    });
    filled.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_variables_once_and_keeps_unknown_ones() {
        let lookup = |name: &str| (name == "A").then_some("${B:-x}");
        assert_eq!(
            expand_with_defaults("${A}/${B:-b}/${C}/${not valid}/${", lookup),
            "${B:-x}/b/${C}/${not valid}/${"
        );
        assert_eq!(expand("${B:-b}", lookup), "${B:-b}");
    }
}
