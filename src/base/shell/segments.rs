//! Splits a simple command line into its commands, keeping their text as it was written.
//!
//! [`super::Script`] finds all that any line may run. This is for the opposite need: to be sure
//! that a line runs nothing else.

use std::ops::Range;

/// The redirections that only discard or join a command's output.
const HARMLESS_REDIRECTIONS: [&str; 6] = [
    " 2>&1",
    " >&2",
    " 2>/dev/null",
    " 2> /dev/null",
    " >/dev/null",
    " > /dev/null",
];

/// One command of a line.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    /// Its place in the line, without the spaces round it.
    pub range: Range<usize>,
    /// Its text without harmless redirections.
    pub text: String,
    /// Whether it has no variable and no other redirection.
    pub is_literal: bool,
    /// Whether it has a wildcard outside quotes.
    pub has_wildcard: bool,
    /// Where a `--` of its own starts in the line.
    pub separator: Option<usize>,
    /// Where its first redirection starts in the line, with the space before it.
    pub redirection: Option<usize>,
}

impl Segment {
    fn starting_at(start: usize) -> Self {
        Self {
            range: start..start,
            text: String::new(),
            is_literal: true,
            has_wildcard: false,
            separator: None,
            redirection: None,
        }
    }
}

/// `None` if the line has more than commands joined by `;`, `&`, `|` and line ends: a subshell, a
/// substitution, a here-document, a comment or a quote that is not closed.
pub(crate) fn split(line: &str) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    let mut current = Segment::starting_at(0);
    let mut quote = None;
    let mut position = 0;
    while let Some(c) = line[position..].chars().next() {
        let rest = &line[position..];
        let mut length = c.len_utf8();
        if quote.is_none()
            && let Some(redirection) = harmless_redirection(rest)
        {
            current.redirection.get_or_insert(position);
            position += redirection.len();
            current.range.end = position;
            continue;
        }
        let next = rest[length..].chars().next();
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => length += next?.len_utf8(),
            (_, '`') => return None,
            (_, '$') => match next {
                Some('(' | '{' | '[') => return None,
                Some('\'' | '"') if quote.is_none() => return None,
                // At the end of a word it is a plain sign, as in `"^end$"`.
                None | Some(' ' | '"' | '|' | '\\') => {}
                Some(_) => current.is_literal = false,
            },
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | ')' | '#') => return None,
            (None, '<') if next == Some('<') => return None,
            (None, '>' | '<') if matches!(next, Some('&' | '|')) => return None,
            (None, '&') if next == Some('>') => return None,
            (None, '<' | '>') => {
                current.is_literal = false;
                let before = line[..position].trim_end_matches(|c: char| c.is_ascii_digit());
                if let Some(words) = before.strip_suffix(' ') {
                    current.redirection.get_or_insert(words.len());
                }
            }
            (None, '*' | '?' | '[' | '{') => current.has_wildcard = true,
            (None, ' ') if rest.starts_with(" -- ") => {
                current.separator.get_or_insert(position + 1);
            }
            (None, ';' | '&' | '|' | '\n') => {
                position += length;
                segments.push(std::mem::replace(
                    &mut current,
                    Segment::starting_at(position),
                ));
                continue;
            }
            (None, _) => {}
        }
        let is_space = quote.is_none() && c.is_ascii_whitespace();
        if is_space && current.text.is_empty() {
            current.range = position + length..position + length;
        } else {
            current.text += &rest[..length];
            if !is_space {
                current.range.end = position + length;
            }
        }
        position += length;
    }
    segments.push(current);
    segments.retain(|segment| !segment.range.is_empty());
    for segment in &mut segments {
        segment.text.truncate(segment.text.trim_end().len());
    }
    quote.is_none().then_some(segments)
}

fn harmless_redirection(text: &str) -> Option<&'static str> {
    HARMLESS_REDIRECTIONS.into_iter().find(|redirection| {
        let after = text.strip_prefix(redirection);
        after.is_some_and(|after| after.is_empty() || after.starts_with([' ', ';', '&', '|', '\n']))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::properties::{seeded, text_of};

    #[test]
    fn signs_in_quotes_split_nothing() {
        let line = r#" git commit -m "a (b); c" 2>&1 | grep 'x|$(y)' -- f && echo \; "#;
        let segments = split(line).unwrap();
        let texts: Vec<&str> = segments.iter().map(|segment| &*segment.text).collect();
        assert_eq!(
            texts,
            [
                r#"git commit -m "a (b); c""#,
                "grep 'x|$(y)' -- f",
                r"echo \;"
            ]
        );
        assert!(segments.iter().all(|segment| segment.is_literal));
        assert_eq!(
            &line[segments[0].range.clone()],
            r#"git commit -m "a (b); c" 2>&1"#
        );
        assert!(line[segments[1].separator.unwrap()..].starts_with("-- f"));
    }

    #[test]
    fn whatever_could_hide_a_command_is_not_split() {
        for line in [
            "a $(b)",
            "a \"$(b)\"",
            "a `b`",
            "(a)",
            "a <<E\nb\nE",
            "a 'b",
            "a # '\nb #'",
            r"a $'\''; b '",
        ] {
            assert_eq!(split(line), None, "{line}");
        }
        for line in ["a > f", "a $B", "a \"$B\"", "a >/dev/nullx"] {
            assert!(!split(line).unwrap()[0].is_literal, "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_segment_lies_in_its_line(line in text_of("a¦ ¦;¦'¦\"¦\\¦é¦ 2>&1¦ -- ¦$")) {
            for segment in split(&line).into_iter().flatten() {
                prop_assert!(line.get(segment.range).is_some());
            }
        }
    }
}
