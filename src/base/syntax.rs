//! TOML and JSON into types, with errors that point into the file.

use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result, choices};
use crate::base::{files, limits};

pub(crate) type JsonObject = serde_json::Map<String, serde_json::Value>;

pub(crate) fn toml<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T> {
    let text = files::without_bom(text);
    toml::from_str(text).map_err(|error| {
        conflict(file, text).unwrap_or_else(|| {
            let worded = worded(file, error.message());
            match error.span() {
                Some(span) => pointed(worded, file, text, span),
                None => worded,
            }
        })
    })
}

pub(crate) fn json<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T> {
    let text = files::without_bom(text);
    serde_json::from_str(text).map_err(|error| {
        conflict(file, text).unwrap_or_else(|| {
            let line: usize = text
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1))
                .map(str::len)
                .sum();
            let offset = (line + error.column()).saturating_sub(1);
            let full = error.to_string();
            let message = full
                .rsplit_once(" at line ")
                .map_or(&*full, |(message, _)| message);
            pointed(worded(file, message), file, text, offset..offset + 1)
        })
    })
}

/// JSON with comments and trailing commas, as VS Code and Copilot write it.
pub(crate) fn jsonc<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T> {
    let text = files::without_bom(text);
    let options = jsonc_parser::ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| {
        worded(file, &error.kind().to_string()).at(
            file,
            text,
            error.range().start..error.range().end,
        )
    })
}

/// Reads a file that asp wrote.
pub(crate) fn read_record<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    files::read_text(file, limits::RECORD_BYTES)?
        .map(|text| json(file, &text))
        .transpose()
}

/// Reads a file that only saves work. One that does not parse is a miss, and is written again.
pub(crate) fn read_cache<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    Ok(files::optional(fs_err::read(file))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

/// Reads a harness's own settings. They may hold a login, so errors do not quote them.
pub(crate) fn read_settings<T: DeserializeOwned + Default>(file: &Path) -> Result<T> {
    let text = files::read_text(file, limits::RECORD_BYTES)?.unwrap_or_default();
    if files::without_bom(&text).trim().is_empty() {
        return Ok(T::default());
    }
    let is_toml = file
        .extension()
        .is_some_and(|extension| extension == "toml");
    if is_toml {
        toml(file, &text)
    } else {
        jsonc(file, &text)
    }
    .map_err(Error::without_snippet)
}

/// Two-space JSON with a final newline.
pub(crate) fn pretty(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Text copied from a web page has characters that look right on the screen, and are not.
fn pointed(error: Error, file: &Path, text: &str, span: Range<usize>) -> Error {
    let (before, after) = text.split_at(text.floor_char_boundary(span.start));
    let mut near = before.chars().next_back().into_iter().chain(
        after
            .chars()
            .take_while(|c| *c != '\n')
            .take(span.len() + 1),
    );
    let is_lookalike = |c: &char| {
        (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}' | '\u{2018}'..='\u{201d}')
    };
    let error = match near.find(is_lookalike) {
        Some(c) => error.advise(format!(
            "replace the character U+{:04X} there with a plain space or quote",
            u32::from(c)
        )),
        None => error,
    };
    error.at(file, text, span)
}

fn conflict(file: &Path, text: &str) -> Option<Error> {
    let marker = text.lines().find(|line| line.starts_with("<<<<<<<"))?;
    let name = file.file_name().unwrap_or_default().display();
    let error = Error::new(format!("{} has merge conflict markers", file.display())).advise(format!(
        "resolve the conflict, or keep one side with `git checkout --ours {name}`; then run `asp install`"
    ));
    Some(error.near(file, text, marker))
}

/// Our own parsers put their advice on a second line; serde lists the expected keys in backticks.
fn worded(file: &Path, message: &str) -> Error {
    let failure = |message: &str| Error::new(format!("{}: {message}", file.display()));
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, expected)) = message
            .strip_prefix(prefix)
            .and_then(|rest| rest.split_once('`'))
        {
            let known = expected.split('`').skip(1).step_by(2);
            return failure(&format!("unknown {noun} `{word}`")).advise(choices(word, known));
        }
    }
    match message.split_once('\n') {
        None if message == "missing field `schema`" => {
            failure(message).advise("start the file with the line `schema = 1`")
        }
        Some((message, help)) => failure(message).advise(help),
        None => failure(message).advise("correct the file and run the command again"),
    }
}
