//! Reads hooks in every shape that authors write.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Event, HOOKS_JSON, HOOKS_TOML, Handler, Hook, command_kind};
use crate::base::error::{Error, Result};
use crate::base::shell;
use crate::base::syntax::{self, JsonObject};
use crate::base::wording::choices;
use crate::model::harness_name::HarnessName;
use crate::model::id::InnerPath;
use crate::model::rule::Tool;
use crate::space::{Contents, ROOT_VARIABLE, ReadFile, Space};

/// One entry of any shape: a group of handlers, a script, or a handler by itself.
#[derive(Deserialize)]
struct Written {
    event: Option<String>,
    matcher: Option<String>,
    hooks: Option<Vec<Handler>>,
    script: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
    harness: Option<HarnessName>,
    /// Copilot's word for `command`.
    bash: Option<String>,
    #[serde(flatten)]
    handler: Handler,
}

#[derive(Deserialize)]
struct TomlFile {
    #[serde(default, alias = "hooks")]
    hook: Vec<Written>,
}

pub(in crate::space) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) {
    let from_toml = read(HOOKS_TOML).and_then(|text| {
        let Some(text) = text else {
            return Ok(Vec::new());
        };
        let file = space.origin.join(HOOKS_TOML);
        let entries = syntax::toml::<TomlFile>(&file, &text)?
            .hook
            .into_iter()
            .map(|entry| (None, entry));
        convert(&space.dir, entries)
            .map_err(|error| error.context(file.display()).near(&file, &text, "[[hook]]"))
    });
    contents.hooks = contents.tolerate(HOOKS_TOML, from_toml);
    if !contents.hooks.is_empty() {
        // Unlike JSON, this file cannot be meant for a newer Claude Code, so an odd name is a slip.
        for hook in contents
            .hooks
            .extract_if(.., |hook| matches!(hook.event, Event::Other(_)))
        {
            let advice = choices(
                &hook.event.to_string(),
                Event::KNOWN.map(|event| event.to_string()),
            );
            contents.remarks.push(format!(
                "{HOOKS_TOML} has the unknown event `{}`, which is left out; {advice}",
                hook.event
            ));
        }
        return;
    }
    let declared: Vec<Value> = contents.plugin.values("hooks").cloned().collect();
    let mut paths = vec![PathBuf::from(HOOKS_JSON)];
    paths.extend(
        declared
            .iter()
            .filter_map(|path| Some(path.as_str()?.parse::<InnerPath>().ok()?.to_path_buf())),
    );
    let mut texts: Vec<(PathBuf, Result<Option<String>>)> = Vec::new();
    for path in indexmap::IndexSet::<PathBuf>::from_iter(paths) {
        let text = read(&path.to_string_lossy());
        texts.push((path, text));
    }
    let inline = declared.iter().filter(|value| value.is_object());
    texts.extend(inline.map(|value| {
        (
            PathBuf::from(crate::space::plugin::MANIFEST),
            Ok(Some(format!("{value:#}"))),
        )
    }));
    for (path, text) in texts {
        let hooks = text.and_then(|text| {
            text.map_or(Ok(Vec::new()), |text| {
                from_json(&space.dir, &space.origin.join(&path), &text)
            })
        });
        let hooks = contents.tolerate(path, hooks);
        contents.hooks.extend(hooks);
    }
    for name in contents
        .hooks
        .iter()
        .filter(|hook| matches!(hook.event, Event::Other(_)))
        .map(|hook| hook.event.to_string())
    {
        let slip = Event::KNOWN
            .into_iter()
            .find(|known| strsim::damerau_levenshtein(&known.to_string(), &name) <= 2);
        contents.remarks.extend(slip.map(|known| {
            format!("no harness has the hook event `{name}`; did you mean `{known}`?")
        }));
    }
}

/// Reads hooks from JSON of any shape. `dir` is where the scripts that it names are sought.
pub(crate) fn from_json(dir: &Path, file: &Path, text: &str) -> Result<Vec<Hook>> {
    #[derive(Deserialize)]
    struct Wrapped<T> {
        hooks: T,
    }
    type ByEvent = IndexMap<String, Vec<Written>>;
    let by_event = |events: ByEvent| {
        events
            .into_iter()
            .flat_map(|(event, entries)| {
                entries
                    .into_iter()
                    .map(move |entry| (Some(event.clone()), entry))
            })
            .collect()
    };
    let entries: Vec<_> = match syntax::json::<JsonObject>(file, text)?.get("hooks") {
        Some(Value::Array(_)) => syntax::json::<Wrapped<Vec<Written>>>(file, text)?
            .hooks
            .into_iter()
            .map(|entry| (None, entry))
            .collect(),
        Some(_) => by_event(syntax::json::<Wrapped<ByEvent>>(file, text)?.hooks),
        None => by_event(syntax::json(file, text)?),
    };
    convert(dir, entries).map_err(|error| error.context(file.display()))
}

fn convert(
    dir: &Path,
    entries: impl IntoIterator<Item = (Option<String>, Written)>,
) -> Result<Vec<Hook>> {
    let mut hooks = Vec::new();
    for (under, mut entry) in entries {
        // In the original's third shape, `matcher` holds the event.
        let event = (under.or(entry.event).or_else(|| entry.matcher.take())).ok_or_else(|| {
            Error::unsorted("a hook has no `event`").hint("add one, such as `pre_tool_use`")
        })?;
        let event = Event::parse(&event);
        let mut matcher = entry.matcher;
        entry.handler.rest.retain(|key, _| {
            !matches!(
                key.as_str(),
                "blocking" | "powershell" | "comment" | "description"
            )
        });
        let handlers = match (entry.hooks, &entry.script) {
            (Some(handlers), _) => handlers,
            (None, Some(script)) => {
                let is_any = entry.tools.is_empty() || entry.tools.iter().any(|tool| tool == "*");
                let tools = if is_any {
                    "*".to_owned()
                } else {
                    entry
                        .tools
                        .iter()
                        .map(|tool| Tool::capitalised(tool))
                        .collect::<Vec<_>>()
                        .join("|")
                };
                matcher = matcher.or(event.concerns_a_tool().then_some(tools));
                vec![Handler {
                    timeout: entry.handler.timeout,
                    ..Handler::running(script_command(dir, script))
                }]
            }
            (None, None) => vec![Handler {
                command: entry.bash.or(entry.handler.command),
                ..entry.handler
            }],
        };
        for mut handler in handlers {
            handler.kind = handler.kind.trim().to_lowercase();
            if handler.kind == command_kind()
                && handler
                    .command
                    .as_deref()
                    .is_none_or(|command| command.trim().is_empty())
            {
                return Err(Error::unsorted(format!(
                    "a `{event}` hook has no `script` or `command`"
                ))
                .hint("say what it should run"));
            }
            hooks.push(Hook {
                event: event.clone(),
                matcher: matcher.clone(),
                handler,
                only_on: entry.harness.clone(),
                named_script: entry.script.clone(),
            });
        }
    }
    Ok(hooks)
}

/// `script` may be relative to the space or to `hooks/`, or be a shell command.
fn script_command(dir: &Path, script: &str) -> String {
    let relative = script
        .strip_prefix(ROOT_VARIABLE)
        .map_or(script, |rest| rest.trim_start_matches('/'));
    let locate = |name: &str| {
        let mut candidates = ["", "hooks/", "hooks/scripts/"]
            .into_iter()
            .filter_map(|folder| format!("{folder}{name}").parse::<InnerPath>().ok());
        candidates
            .find(|path| dir.join(path).is_file())
            .map(|path| path.to_string())
    };
    let rooted = |path: &str| format!("\"{ROOT_VARIABLE}\"/{}", shell::quote(path));
    if let Some(path) = locate(relative) {
        return rooted(&path);
    }
    match relative.split_once(char::is_whitespace) {
        Some((first, rest)) => locate(first).map_or_else(
            || script.to_owned(),
            |path| format!("{} {rest}", rooted(&path)),
        ),
        None if relative.contains(['/', '.']) && !relative.starts_with('/') => rooted(relative),
        None => script.to_owned(),
    }
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, text_of};
    use crate::space::servers;
    use proptest::prelude::*;

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn errors_name_their_file(text in text_of("{¦}¦[¦]¦\"¦:¦,¦=¦\"hooks\":¦\"verdict\":¦\"Stop\":¦\n<<<<<<<¦\u{a0}¦//¦1")) {
                let file = Path::new("the-file");
                let errors = [
                    syntax::toml::<JsonObject>(file, &text).err(),
                    syntax::jsonc::<JsonObject>(file, &text).err().map(crate::Error::without_snippet),
                    from_json(file, file, &text).err(),
                    servers::parse(file, &text).err(),
                ];
                for error in errors.iter().flatten() {
                    let mut shown = String::new();
                    miette::GraphicalReportHandler::new().render_report(&mut shown, error).unwrap();
                    prop_assert!(shown.contains("the-file"));
                }
            }
    }
}
