//! Other formats' commands, rewritten with the placeholders of a space's command.
//!
//! There `$ARGUMENTS` is all arguments, and `$0` is the first.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::document::Document;
use super::plugin::each;

/// `$1`, `$@` or `$ARGUMENTS`, or one of them in braces with `:-DEFAULT` or `:START:LENGTH`.
static PI_PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let braced =
        r"\{(?<inner>\d+|@|ARGUMENTS):(?:-(?<default>[^}]*)|(?<start>\d+)(?::(?<length>\d+))?)\}";
    Regex::new(&format!(r"\$(?:(?<bare>\d+|@|ARGUMENTS)|{braced})")).expect("the pattern is valid")
});

fn number(found: &Captures, group: &str) -> Option<usize> {
    found.name(group)?.as_str().parse().ok()
}

/// Which argument a placeholder of Pi's means, counted from 1. `None` if it means all.
fn position(found: &Captures) -> Option<usize> {
    number(found, "bare").or(number(found, "inner"))
}

/// A prompt template of Pi's. A space's command has no defaults or ranges, so those become words.
pub(crate) fn from_pi(text: &str) -> String {
    let replaced = PI_PLACEHOLDER.replace_all(text, |found: &Captures| {
        let placeholder = match position(found) {
            Some(position) => format!("${}", position.saturating_sub(1)),
            None => "$ARGUMENTS".to_owned(),
        };
        match (
            found.name("default"),
            number(found, "start"),
            number(found, "length"),
        ) {
            (Some(default), ..) => format!("{placeholder} (if not given: {})", default.as_str()),
            (_, Some(start), Some(length)) => {
                format!("{length} of the words `{placeholder}`, from word {start} on")
            }
            (_, Some(start), None) => format!("the words `{placeholder}`, from word {start} on"),
            _ => placeholder,
        }
    });
    replaced.into_owned()
}

/// A prompt template of Pi's with its arguments filled in, as Pi does it.
pub(crate) fn fill_pi(text: &str, words: &[&str]) -> String {
    let filled = PI_PLACEHOLDER.replace_all(text, |found: &Captures| {
        let (start, length) = match position(found) {
            Some(position) => (position, usize::from(position > 0)),
            None => (
                number(found, "start").unwrap_or(1),
                number(found, "length").unwrap_or(usize::MAX),
            ),
        };
        let taken = words.iter().skip(start.saturating_sub(1)).take(length);
        let value = taken.copied().collect::<Vec<_>>().join(" ");
        match found.name("default") {
            Some(default) if value.is_empty() => default.as_str().to_owned(),
            _ => value,
        }
    });
    filled.into_owned()
}

/// The `prompt` of a Gemini command. The model is asked to run each `!{...}`, so that the
/// harness's rules apply to it.
pub(super) fn from_gemini(prompt: &str) -> String {
    let prompt = prompt.replace("{{args}}", "$ARGUMENTS");
    let mut text = String::new();
    let mut rest = prompt.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        let block = closing_brace(after).map(|end| (after[..end].trim(), &after[end + 1..]));
        let lead = before.strip_suffix(['!', '@']);
        if let (Some(lead), Some((inner, following))) = (lead, block) {
            let action = if before.ends_with('!') { "run" } else { "read" };
            text += &format!("{lead}[{action} `{inner}` and use the result here]");
            rest = following;
        } else {
            text += &format!("{before}{{");
            rest = after;
        }
    }
    text + rest
}

/// Where the brace closes that was opened just before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1_usize;
    text.bytes().position(|byte| {
        match byte {
            b'{' => depth += 1,
            b'}' => depth -= 1,
            _ => {}
        }
        depth == 0
    })
}

/// An apm prompt. Its `${input:NAME}` are the arguments, in the order that `input` gives, or else
/// in that of their first use. A single one takes all arguments.
pub(super) fn from_apm(prompt: &Document) -> Document {
    static INPUT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{input:([\w-]+)[^}]*\}").expect("the pattern is valid"));
    let mut names = IndexSet::new();
    for declared in prompt.fields.get("input").map(each).unwrap_or_default() {
        match declared {
            Value::String(name) => names.extend([name.clone()]),
            Value::Object(described) => names.extend(described.keys().cloned()),
            _ => {}
        }
    }
    names.extend(
        INPUT
            .captures_iter(&prompt.body)
            .map(|found| found[1].to_owned()),
    );
    let body = INPUT.replace_all(&prompt.body, |found: &Captures| {
        match names.get_index_of(&found[1]) {
            Some(index) if names.len() > 1 => format!("$ARGUMENTS[{index}]"),
            _ => "$ARGUMENTS".to_owned(),
        }
    });
    let mut command = Document::new(body.into_owned());
    command.set("description", prompt.description());
    for key in ["argument-hint", "allowed-tools"] {
        if let Some(value) = prompt.fields.get(key) {
            command.set(key, value.clone());
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pi_placeholders_are_filled_as_pi_does() {
        let template = "$1|${2:-two}|${9:-nine}|${@:2}|${@:1:2}|$@|$8|${HOME}";
        assert_eq!(
            fill_pi(template, &["a", "$1", "c"]),
            "a|$1|nine|$1 c|a $1|a $1 c||${HOME}"
        );
        assert_eq!(
            from_pi("$1 $@ ${2:-x}"),
            "$0 $ARGUMENTS $1 (if not given: x)"
        );
    }

    #[test]
    fn a_gemini_block_may_hold_braces() {
        assert_eq!(
            from_gemini("{a} !{awk '{print}' {{args}}} @{b.md} !{open"),
            "{a} [run `awk '{print}' $ARGUMENTS` and use the result here] \
             [read `b.md` and use the result here] !{open"
        );
    }
}
