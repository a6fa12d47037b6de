//! Pieces of messages: lists, and suggestions for a mistyped name.

use std::fmt::Display;

use indexmap::IndexSet;
use serde::Serialize;

/// The closest candidate to a mistyped word, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word
        .chars()
        .take(128)
        .flat_map(char::to_lowercase)
        .collect();
    let mut best: Option<(usize, &str)> = None;
    for candidate in candidates {
        let lowercase = candidate.to_lowercase();
        let edits = strsim::damerau_levenshtein(&word, &lowercase);
        let is_close =
            edits <= (word.len() / 3).max(1) || strsim::jaro_winkler(&word, &lowercase) > 0.85;
        if is_close && best.is_none_or(|(fewest, _)| edits < fewest) {
            best = Some((edits, candidate));
        }
    }
    best.map(|(_, candidate)| candidate)
}

/// A hint for a name that is not among `known`: the nearest one, then all the choices.
pub(crate) fn choices<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let distinct: IndexSet<&str> = known.iter().map(AsRef::as_ref).collect();
    let available = abridged(&distinct);
    match nearest(word, distinct) {
        Some(guess) => format!("did you mean `{guess}`? Available: {available}"),
        None => format!("Available: {available}"),
    }
}

/// A comma-separated list that stays readable however many items there are.
pub(crate) fn abridged<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_SHOWN: usize = 30;
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(MAX_SHOWN)
        .map(|item| item.to_string())
        .collect();
    if shown.is_empty() {
        return "none".to_owned();
    }
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The name that an enum's variant has in JSON, so that text and `--json` use the same word.
pub(crate) fn variant_name(variant: impl Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// Somebody else's text on one line, with every character that hides or moves text as an escape.
pub(crate) fn one_visible_line(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        // The standard escape leaves exactly the printable characters as they are.
        if c.is_ascii_graphic() || c == '\t' {
            line.push(c);
        } else {
            line.extend(c.escape_debug());
        }
    }
    super::hidden::revealed(&line)
}
