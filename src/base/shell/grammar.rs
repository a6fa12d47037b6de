//! Calls `brush-parser`, and works around the input that version 0.4.0 misreads or dies of.

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, SourceSpan, Token};

use super::script::past_limit;
use crate::base::error::{Error, ErrorKind, Result};

/// The most brackets, operators and keywords in one text. Each can cost a level of recursion.
pub(super) const MAX_OPENERS: usize = 10_000;

pub(super) fn parse(text: &str) -> Result<Program> {
    if count_openers(text) > MAX_OPENERS {
        return Err(past_limit(&format!(
            "has more than {MAX_OPENERS} brackets, operators and keywords"
        )));
    }
    // The tokenizer never returns if the text ends on the line that has `<<''`.
    let text = format!("{text}\n\n");
    let options = ParserOptions::default();
    let tokens = brush_parser::uncached_tokenize_str(&text, &options.tokenizer_options())
        .map_err(invalid)?;
    if overflows_a_number(&tokens) {
        return Err(invalid("a number is too large"));
    }
    let tokens = with_line_ends_after_esac(with_whole_words(tokens, &text));
    brush_parser::parse_tokens(&tokens, &options).map_err(invalid)
}

/// After `<<END` and until the line ends, the tokenizer takes the inside out of each `${...}` and
/// `$(...)`, and puts it before the word. This drops those tokens, and reads the word from `text`.
fn with_whole_words(tokens: Vec<Token>, text: &str) -> Vec<Token> {
    if !text.contains("<<") {
        return tokens;
    }
    let chars: Vec<char> = text.chars().collect();
    let mut mended: Vec<Token> = Vec::with_capacity(tokens.len());
    for mut token in tokens {
        // After the operator come the end word, the document and the end word again.
        let is_in_document = mended.iter().rev().take(3).any(|earlier| {
            matches!(earlier, Token::Operator(operator, _) if operator == "<<" || operator == "<<-")
        });
        if let Token::Word(word, span) = &mut token
            && !is_in_document
            && (word.contains("$(") || word.contains("${") || word.contains("$["))
            && let Some(written) = chars.get(span.start.index..span.end.index)
        {
            while mended
                .last()
                .is_some_and(|last| is_within(last.location(), span))
            {
                mended.pop();
            }
            // A word's span may begin in the blanks before it.
            let written = String::from_iter(written);
            *word = written
                .trim_start()
                .trim_start_matches("\\\n")
                .trim_start()
                .to_owned();
        }
        mended.push(token);
    }
    mended
}

fn is_within(inner: &SourceSpan, outer: &SourceSpan) -> bool {
    outer.start.index <= inner.start.index && inner.end.index <= outer.end.index
}

/// The parser takes the `esac)` that ends a subshell for one more pattern.
fn with_line_ends_after_esac(tokens: Vec<Token>) -> Vec<Token> {
    let mut mended: Vec<Token> = Vec::with_capacity(tokens.len());
    for token in tokens {
        if token.to_str() == ")" && mended.last().is_some_and(|last| last.to_str() == "esac") {
            mended.push(Token::Operator("\n".to_owned(), token.location().clone()));
        }
        mended.push(token);
    }
    mended
}

pub(super) fn invalid(reason: impl std::fmt::Display) -> Error {
    let message = format!("the command cannot be parsed: {reason}");
    Error::new(ErrorKind::Usage, message).hint("correct it, or write it in plainer Bash")
}

/// Quotes are ignored here, so the count may be too high but never too low.
fn count_openers(text: &str) -> usize {
    let mut count = text.matches(['(', '{', '[', '!', '&', '|']).count();
    // A keyword may be split over two lines.
    count += text.matches("\\\n").count();
    for word in text.split(|c: char| !c.is_ascii_alphabetic()) {
        if matches!(word, "if" | "case" | "for" | "while" | "until" | "coproc") {
            count += 1;
        }
    }
    count
}

/// The parser panics if the number in `N>file` or in `a[${b:-~N}]` does not fit its type.
fn overflows_a_number(tokens: &[Token]) -> bool {
    for (index, token) in tokens.iter().enumerate() {
        let Token::Word(word, span) = token else {
            continue;
        };
        if let Some(Token::Operator(next, next_span)) = tokens.get(index + 1)
            && next.starts_with(['<', '>'])
            && span.end.index == next_span.start.index
            && word.bytes().all(|byte| byte.is_ascii_digit())
            && word.parse::<i32>().is_err()
        {
            return true;
        }
        for after_tilde in word.split('~').skip(1) {
            let number = after_tilde.trim_start_matches(['+', '-']);
            let digits = number.bytes().take_while(u8::is_ascii_digit).count();
            if digits > 19 && word.contains('[') {
                return true;
            }
        }
    }
    false
}
