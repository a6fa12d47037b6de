//! Expands words: quotes, escapes, braces, substitutions, and the variables that the line has set.
//!
//! brush-parser 0.4.0 has a grammar for words too, but it ends a substitution at the first `)` in
//! a here-document, as in `git commit -m "$(cat <<EOF ...)"`, and misses backticks inside quotes.

use super::grammar::invalid;
use super::scan::Scanner;
use super::walk::{SUBSTITUTED_FILE, Walker};
use crate::base::error::Result;

/// Stands for the output of a substitution, when the line does not tell what that is.
const UNKNOWN_OUTPUT: &str = "$(...)";

/// A part of a word. The braces and commas are those outside quotes.
#[derive(Clone, PartialEq)]
enum Piece {
    Text(String),
    Open,
    Comma,
    Close,
}

impl Walker {
    /// The words that one word of a command becomes.
    pub fn expand_word(&mut self, word: &str) -> Result<Vec<String>> {
        let mut pieces = Vec::new();
        let mut rest = word;
        let mut is_quoted = false;
        while !rest.is_empty() {
            let at_start = rest.len() == word.len();
            if let Some(values) = self.expansion(&mut rest)? {
                if at_start && rest.is_empty() {
                    let fields = values.iter().flat_map(|value| value.split_whitespace());
                    return Ok(fields.map(str::to_owned).collect());
                }
                push_alternatives(&mut pieces, values);
            } else if is_quoted {
                match next_char(&mut rest) {
                    Some('"') => is_quoted = false,
                    Some('\\') => push_text(&mut pieces, escaped(&mut rest, "\"$`\\")),
                    Some(c) => push_char(&mut pieces, c),
                    None => {}
                }
            } else if let Some(after) = rest.strip_prefix("<(").or(rest.strip_prefix(">(")) {
                let mut scanner = Scanner::new(after);
                let commands = scanner.commands()?;
                rest = scanner.rest;
                let printed = self.in_child(|walker| walker.source(commands, ""))?;
                self.substituted += &printed;
                push_text(&mut pieces, SUBSTITUTED_FILE);
            } else {
                is_quoted = read_unquoted(&mut rest, &mut pieces);
            }
        }
        self.expand_braces(pieces)
    }

    /// Expands a here-document or an arithmetic expression, in which quotes are plain text.
    pub fn expand_text(&mut self, mut rest: &str) -> Result<String> {
        let mut text = String::new();
        loop {
            if let Some(values) = self.expansion(&mut rest)? {
                text += &values.join(" ");
                continue;
            }
            match next_char(&mut rest) {
                Some('\\') => text += escaped(&mut rest, "$`\\"),
                Some(c) => text.push(c),
                None => return Ok(text),
            }
        }
    }

    /// Takes a substitution or a known variable from the start of `rest`, and gives its values.
    fn expansion(&mut self, rest: &mut &str) -> Result<Option<Vec<String>>> {
        let values = if rest.starts_with("$(") {
            vec![self.substitution(rest)?]
        } else if rest.starts_with('`') {
            vec![self.backticks(rest)?]
        } else if let Some((name, after)) = variable(rest)
            && let Some(values) = self.variables.get(name)
            && !values.is_empty()
        {
            *rest = after;
            values.clone()
        } else {
            // The caller reads on into `${name:-...}`, and so finds the substitutions in it.
            return Ok(None);
        };
        self.spend(values.iter().map(|value| value.len() + 1).sum())?;
        Ok(Some(values))
    }

    /// Takes a `$(...)` or a `$((...))` from the start of `rest`.
    fn substitution(&mut self, rest: &mut &str) -> Result<String> {
        let mut scanner = Scanner::new(&rest[1..]);
        if let Some(expression) = scanner.arithmetic()? {
            *rest = scanner.rest;
            self.nested(|walker| walker.expand_text(expression))?;
            return Ok(UNKNOWN_OUTPUT.to_owned());
        }
        scanner.eat("(");
        let commands = scanner.commands()?;
        *rest = scanner.rest;
        Ok(match commands.trim() {
            "" => String::new(),
            "pwd" => "$PWD".to_owned(),
            "git rev-parse --show-toplevel" => {
                self.in_child(|walker| walker.source(commands, ""))?;
                super::CHECKOUT_ROOT.to_owned()
            }
            _ => as_value(&self.in_child(|walker| walker.source(commands, ""))?),
        })
    }

    fn backticks(&mut self, rest: &mut &str) -> Result<String> {
        next_char(rest);
        let mut inner = String::new();
        loop {
            match next_char(rest) {
                Some('`') => break,
                Some('\\') => inner += escaped(rest, "$`\\"),
                Some(c) => inner.push(c),
                None => return Err(invalid("a backtick is not closed")),
            }
        }
        let printed = self.in_child(|walker| walker.source(&inner, ""))?;
        Ok(as_value(&printed))
    }

    /// Turns `a{b,c}` into `ab` and `ac`, innermost braces first.
    fn expand_braces(&mut self, pieces: Vec<Piece>) -> Result<Vec<String>> {
        let mut words = Vec::new();
        let mut remaining = vec![pieces];
        while let Some(pieces) = remaining.pop() {
            let Some((open, close)) = innermost_list(&pieces) else {
                words.push(spelled(&pieces));
                continue;
            };
            let size = spelled(&pieces).len() + size_of_val(&pieces[..]);
            for choice in pieces[open + 1..close].rsplit(|piece| *piece == Piece::Comma) {
                self.spend(size)?;
                remaining.push([&pieces[..open], choice, &pieces[close + 1..]].concat());
            }
        }
        Ok(words)
    }
}

/// Reads one character, escape or single-quoted string. Returns whether a double quote has opened.
fn read_unquoted(rest: &mut &str, pieces: &mut Vec<Piece>) -> bool {
    if let Some(after) = rest.strip_prefix("$'") {
        *rest = after;
        let mut quoted = String::new();
        while let Some(c) = next_char(rest)
            && c != '\''
        {
            quoted.push(c);
            if c == '\\' {
                quoted.extend(next_char(rest));
            }
        }
        push_text(pieces, &decode_escapes(&quoted));
        return false;
    }
    match next_char(rest) {
        Some('"') => return true,
        Some('$') if rest.starts_with('"') => {}
        Some('\'') => {
            let (quoted, after) = rest.split_once('\'').unwrap_or((rest, ""));
            push_text(pieces, quoted);
            *rest = after;
        }
        Some('\\') => match next_char(rest) {
            Some('\n') | None => {}
            Some(c) => push_char(pieces, c),
        },
        Some('{') => pieces.push(Piece::Open),
        Some(',') => pieces.push(Piece::Comma),
        Some('}') => pieces.push(Piece::Close),
        Some(c) => push_char(pieces, c),
        None => {}
    }
    false
}

fn next_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let next = chars.next();
    *rest = chars.as_str();
    next
}

/// What a backslash before `rest` stands for, where it escapes only `special` and a line's end.
fn escaped<'a>(rest: &mut &'a str, special: &str) -> &'a str {
    if let Some(after) = rest.strip_prefix('\n') {
        *rest = after;
        return "";
    }
    if !rest.starts_with(|c| special.contains(c)) {
        return "\\";
    }
    let (character, after) = rest.split_at(1);
    *rest = after;
    character
}

/// The name in a leading `$name`, `${name}` or `${name[@]}`, and the text after it.
fn variable(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('$')?;
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let length = if text.starts_with(|c: char| c.is_ascii_digit() || c == '@' || c == '*') {
        1
    } else {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        text.bytes().take_while(is_in_name).count()
    };
    let (name, after) = text.split_at(length);
    if braced.is_none() {
        return Some((name, after));
    }
    let after = after.strip_prefix("[@]").unwrap_or(after);
    Some((name, after.strip_prefix('}')?))
}

fn as_value(printed: &str) -> String {
    if printed.is_empty() {
        return UNKNOWN_OUTPUT.to_owned();
    }
    printed.trim_end_matches('\n').to_owned()
}

fn push_char(pieces: &mut Vec<Piece>, c: char) {
    push_text(pieces, c.encode_utf8(&mut [0; 4]));
}

fn push_text(pieces: &mut Vec<Piece>, text: &str) {
    match pieces.last_mut() {
        Some(Piece::Text(last)) => *last += text,
        _ => pieces.push(Piece::Text(text.to_owned())),
    }
}

/// A variable with several values gives a word for each, as braces do.
fn push_alternatives(pieces: &mut Vec<Piece>, values: Vec<String>) {
    if let [value] = &values[..] {
        return push_text(pieces, value);
    }
    let mut separator = Piece::Open;
    for value in values {
        pieces.extend([separator, Piece::Text(value)]);
        separator = Piece::Comma;
    }
    pieces.push(Piece::Close);
}

/// The positions of the first pair of braces to close that has a comma of its own.
fn innermost_list(pieces: &[Piece]) -> Option<(usize, usize)> {
    // For each brace that is open: its position, and whether a comma has followed it.
    let mut open = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        match piece {
            Piece::Open => open.push((index, false)),
            Piece::Comma => {
                if let Some((_, has_comma)) = open.last_mut() {
                    *has_comma = true;
                }
            }
            Piece::Close => {
                if let Some((start, true)) = open.pop() {
                    return Some((start, index));
                }
            }
            Piece::Text(_) => {}
        }
    }
    None
}

fn spelled(pieces: &[Piece]) -> String {
    let mut word = String::new();
    for piece in pieces {
        word += match piece {
            Piece::Text(text) => text,
            Piece::Open => "{",
            Piece::Comma => ",",
            Piece::Close => "}",
        };
    }
    word
}

/// Decodes the escapes of `$'...'` and of `printf`, such as `\n`, `\x6d` and `\155`.
pub(super) fn decode_escapes(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        text += before;
        rest = after;
        if rest.starts_with(|c: char| c.is_digit(8)) {
            text.extend(take_code(&mut rest, 8, 3));
            continue;
        }
        match next_char(&mut rest) {
            Some('x') => text.extend(take_code(&mut rest, 16, 2)),
            Some('u') => text.extend(take_code(&mut rest, 16, 4)),
            Some('U') => text.extend(take_code(&mut rest, 16, 8)),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some(c @ ('\\' | '\'' | '"')) => text.push(c),
            Some(c) => text.extend(['\\', c]),
            None => text.push('\\'),
        }
    }
    text + rest
}

/// Takes the digits of a character's code from the start of `rest`.
fn take_code(rest: &mut &str, radix: u32, max_digits: usize) -> Option<char> {
    let candidates = rest.chars().take(max_digits);
    let (digits, after) = rest.split_at(candidates.take_while(|c| c.is_digit(radix)).count());
    *rest = after;
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
