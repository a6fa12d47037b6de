//! Quoting words for a shell, and seeing what a command line would do ([`Script`]).

mod arguments;
mod effects;
mod grammar;
mod programs;
mod scan;
mod script;
mod search;
pub(crate) mod segments;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;
mod word;

use std::borrow::Cow;

pub(crate) use effects::{READERS, WRITERS};
pub(crate) use script::{Effect, Script};
pub(crate) use search::{Search, Searcher};

/// Stands at the start of a path for the top of the checkout, which the line asks git for.
pub(crate) const CHECKOUT_ROOT: &str = "$GIT_TOPLEVEL";

/// One word for a POSIX shell.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    if !word.is_empty()
        && word
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_-+./:@,=%".contains(&b))
    {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// One argument for a reader, in quotes only if its ends would be unclear without them.
pub(crate) fn show(word: &str) -> String {
    if word.is_empty() || word.starts_with('\'') || word.contains(char::is_whitespace) {
        return quote(word).into_owned();
    }
    word.to_owned()
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Rewrites each use of `${NAME}` or `$NAME` so that it expands to one word, spaces and all.
pub(crate) fn protect_variable(command: &str, name: &str) -> String {
    #[derive(Clone, Copy, PartialEq)]
    enum Within {
        Parentheses,
        Backticks,
        Double,
        Single,
        /// The body of a here-document, in which quotes are text.
        Document,
    }
    let (braced, bare) = (format!("${{{name}}}"), format!("${name}"));
    let (mut out, mut rest, mut open) = (String::new(), command, Vec::new());
    let mut has_script = false;
    // The word that ends the here-document which is announced or open.
    let mut end_word = None;
    while let Some(c) = rest.chars().next() {
        let within = open.last().copied();
        let after_bare = || {
            rest.strip_prefix(&bare)
                .filter(|after| !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
        };
        if let Some(after) = rest.strip_prefix(&braced).or_else(after_bare) {
            // `sh -c "${NAME}/x"` hands the expanded text to a second shell, which splits it again.
            let starts_a_script = out.ends_with("-c \"") || out.ends_with("-c '");
            out += &match within {
                Some(Within::Double) if starts_a_script => format!("\\\"\\{braced}\\\""),
                Some(Within::Single) if starts_a_script || (has_script && out.ends_with(' ')) => {
                    format!("\"{braced}\"")
                }
                Some(Within::Single) if rest.starts_with(&braced) && !has_script => {
                    format!("'\"{braced}\"'")
                }
                Some(Within::Double | Within::Single | Within::Document) => {
                    rest[..rest.len() - after.len()].to_owned()
                }
                _ => format!("\"{braced}\""),
            };
            rest = after;
            continue;
        }
        let mut length = c.len_utf8();
        match (c, within) {
            ('\'', Some(Within::Single))
            | ('"', Some(Within::Double))
            | ('`', Some(Within::Backticks))
            | (')', Some(Within::Parentheses)) => {
                open.pop();
            }
            (_, Some(Within::Single)) => {}
            ('\\', _) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('`', _) => open.push(Within::Backticks),
            ('(', _)
                if out.ends_with('$')
                    || !matches!(within, Some(Within::Double | Within::Document)) =>
            {
                open.push(Within::Parentheses)
            }
            (_, Some(Within::Double)) => {}
            ('\n', _) if end_word.is_some() => {
                if !open.contains(&Within::Document) {
                    open.push(Within::Document);
                }
                if rest[1..]
                    .lines()
                    .next()
                    .map(|line| line.trim_start_matches('\t'))
                    == end_word
                {
                    open.retain(|within| *within != Within::Document);
                    end_word = None;
                }
            }
            (_, Some(Within::Document)) => {}
            ('<', _) if !out.ends_with('<') => end_word = end_word.or(here_document_word(rest)),
            ('"', _) => open.push(Within::Double),
            ('\'', _) => open.push(Within::Single),
            _ => {}
        }
        out += &rest[..length];
        has_script |= out.ends_with("-c '");
        rest = &rest[length..];
    }
    out
}

/// The `END` of a text that starts with `<<END`. A quoted word starts a document in which nothing
/// expands, and is not returned.
fn here_document_word(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("<<")?.trim_start_matches(['-', ' ']);
    let word = rest
        .split(|c: char| c.is_whitespace() || ";|&<>)".contains(c))
        .next()?;
    is_name(word).then_some(word)
}
