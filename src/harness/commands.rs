//! Expands `/space:command args` for harnesses that would send it to the model as text.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::draft::{Draft, rooted};
use crate::base::error::{Error, Result};
use crate::base::wording::choices;
use crate::base::{files, limits, syntax};
use crate::space::SKILL_VARIABLE;
use crate::space::document::Document;

const TABLE: &str = "asp-commands.json";

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Absolute, or from the bundle.
    file: PathBuf,
    /// Its space's folder.
    root: PathBuf,
}

/// Lists the plugins' commands by the names that Claude Code gives them.
pub(super) fn record(
    draft: &mut Draft,
    has_commands: impl Fn(&crate::space::compose::Member) -> bool,
) -> Result<()> {
    let mut table = IndexMap::new();
    for (member, folder) in draft
        .members()
        .into_iter()
        .filter(|(member, _)| has_commands(member))
    {
        let root = draft.text_root(member, &folder);
        for command in &member.contents.commands {
            let file = format!(
                "plugins/{folder}/commands/{}.md",
                command.name.replace(':', "/")
            )
            .into();
            table.insert(
                format!("{}:{}", member.name, command.name),
                Entry {
                    file,
                    root: root.clone(),
                },
            );
        }
        // In Claude Code a skill is a command too, unless a command has its name.
        for skill in &member.contents.skills {
            table
                .entry(format!("{}:{}", member.name, skill.name))
                .or_insert(Entry {
                    file: root.join(&skill.file),
                    root: root.clone(),
                });
        }
    }
    draft.json(TABLE, &table)
}

/// The prompt to send. One that names no command of the bundle is left as it is.
pub(crate) fn expand(bundle: &Path, prompt: &str) -> Result<String> {
    let Some(call) = prompt.strip_prefix('/') else {
        return Ok(prompt.to_owned());
    };
    let (name, arguments) = call.split_once(char::is_whitespace).unwrap_or((call, ""));
    let table: IndexMap<String, Entry> =
        syntax::read_record(&bundle.join(TABLE))?.unwrap_or_default();
    let Some(Entry { file, root }) = table.get(name) else {
        let space = name.split_once(':').map(|(space, _)| format!("{space}:"));
        if space.is_some_and(|space| table.keys().any(|known| known.starts_with(&space))) {
            return Err(
                Error::unsorted(format!("this target has no command `/{name}`"))
                    .hint(choices(name, table.keys())),
            );
        }
        return Ok(prompt.to_owned());
    };
    let file = bundle.join(file);
    let bytes = files::read_bytes(&file, limits::DOCUMENT_BYTES)?.unwrap_or_default();
    let text = rooted(&String::from_utf8_lossy(&bytes), root).replace(
        SKILL_VARIABLE,
        &file.parent().unwrap_or(root).to_string_lossy(),
    );
    Ok(substitute(
        Document::parse(&text).body.trim(),
        arguments.trim(),
    ))
}

/// Rewrites each `$ARGUMENTS` (given `None`), and each `$ARGUMENTS[N]` or `$N`, in one pass.
pub(super) fn map_placeholders(
    body: &str,
    mut value: impl FnMut(Option<usize>) -> Option<String>,
) -> String {
    let number = |text: &str| {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        Some((text[..digits].parse::<usize>().ok()?, digits))
    };
    let (mut out, mut rest) = (String::new(), body);
    while let Some((before, after)) = rest.split_once('$') {
        let indexed = after.strip_prefix("ARGUMENTS[").and_then(|inner| {
            number(inner).filter(|(_, digits)| inner[*digits..].starts_with(']'))
        });
        let found = match indexed {
            Some((index, digits)) => Some((Some(index), "ARGUMENTS[]".len() + digits)),
            None if after.starts_with("ARGUMENTS") => Some((None, "ARGUMENTS".len())),
            None => number(after)
                .filter(|(_, digits)| !after[*digits..].starts_with(char::is_alphanumeric))
                .map(|(n, digits)| (Some(n), digits)),
        };
        let (text, length) = found
            .and_then(|(index, length)| Some((value(index)?, length)))
            .unwrap_or(("$".to_owned(), 0));
        out.extend([before, &text]);
        rest = &after[length..];
    }
    out + rest
}

/// A Codex or Pi prompt as a space's command.
pub(crate) fn counted_from_zero(body: &str) -> String {
    map_placeholders(body, |index| Some(format!("${}", index?.checked_sub(1)?)))
        .replace("$@", "$ARGUMENTS")
}

/// As in Claude Code, `$0` is the first argument, and arguments that nothing asks for are appended.
fn substitute(body: &str, arguments: &str) -> String {
    let words = shlex::split(arguments)
        .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let mut is_used = arguments.is_empty();
    let text = map_placeholders(body, |index| {
        let value = index.map_or(Some(arguments.to_owned()), |index| {
            words.get(index).cloned()
        });
        is_used |= value.is_some();
        value
    });
    if is_used {
        text
    } else {
        format!("{text}\n\nARGUMENTS: {arguments}")
    }
}

#[cfg(test)]
mod tests {
    use super::substitute;

    #[test]
    fn arguments_are_substituted_once() {
        assert_eq!(
            substitute("all=$ARGUMENTS first=$0 second=$ARGUMENTS[1]", "$1 'b c'"),
            "all=$1 'b c' first=$1 second=b c"
        );
        assert_eq!(
            substitute("costs $5, or $HOME", "x"),
            "costs $5, or $HOME\n\nARGUMENTS: x"
        );
        assert_eq!(substitute("$ARGUMENTS!", "it's"), "it's!");
    }
}
