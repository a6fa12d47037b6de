//! What a Claude-style hook reads on its stdin.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::context::Context;
use crate::base::syntax::JsonObject;
use crate::space::hooks::Event;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Payload {
    #[serde(default)]
    pub cwd: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_input: Option<Value>,
    /// Passed on as it is; it differs by event and harness.
    #[serde(flatten)]
    pub rest: JsonObject,
    /// Further variables for the hook.
    #[serde(skip)]
    pub env: Vec<(&'static str, String)>,
}

impl Payload {
    pub fn absolute(&self, path: &str) -> PathBuf {
        crate::base::files::normalized(&self.cwd.join(Path::new(path)))
    }

    pub fn argument(&self, key: &str) -> Option<&str> {
        self.tool_input.as_ref()?.get(key)?.as_str()
    }

    /// Adds the fields that every one of Claude Code's payloads has.
    pub(super) fn complete(&mut self, ctx: &Context, event: &Event) {
        self.cwd = ctx.absolute(&self.cwd);
        self.rest.insert("hook_event_name".to_owned(), json!(event));
        for key in ["session_id", "transcript_path"] {
            self.rest.entry(key).or_insert(json!(""));
        }
        if matches!(event, Event::Stop | Event::SubagentStop) {
            self.rest.entry("stop_hook_active").or_insert(json!(false));
        }
    }

    /// Gives a built-in tool and its arguments Claude Code's names.
    pub fn translate(&mut self, tools: &[(&str, &str)], arguments: &[(&str, &str)]) {
        let Some(&(_, name)) = tools
            .iter()
            .find(|(native, _)| Some(*native) == self.tool_name.as_deref())
        else {
            return;
        };
        self.tool_name = Some(name.to_owned());
        // Pi accepts a path with `@` in front.
        let file = self
            .argument("path")
            .filter(|_| matches!(name, "Read" | "Write" | "Edit"))
            .map(|path| path.trim_start_matches('@'));
        let file = file.map(|path| {
            if path.starts_with("~/") {
                path.into()
            } else {
                self.absolute(path)
            }
        });
        let Some(Value::Object(input)) = &mut self.tool_input else {
            return;
        };
        if let Some(file) = file {
            input.shift_remove("path");
            input.insert("file_path".to_owned(), json!(file.to_string_lossy()));
        }
        for (native, claude) in arguments {
            if let Some(value) = input.shift_remove(*native) {
                input.insert((*claude).to_owned(), value);
            }
        }
    }

    /// An `apply_patch` call as the `Write` and `Edit` calls that Claude Code would have made.
    pub fn patch_calls(&self) -> Vec<Self> {
        #[derive(Default)]
        struct Change<'a> {
            is_new: bool,
            path: &'a str,
            old: String,
            new: String,
        }
        let patch = self
            .tool_input
            .as_ref()
            .and_then(Value::as_str)
            .or_else(|| {
                ["command", "input", "patch"]
                    .iter()
                    .find_map(|key| self.argument(key))
            });
        let mut changes: Vec<Change> = Vec::new();
        for line in patch.unwrap_or_default().lines() {
            let header = line
                .trim()
                .strip_prefix("*** ")
                .and_then(|header| header.split_once(": "));
            match (header, line.split_at_checked(1), changes.last_mut()) {
                (
                    Some((verb @ ("Add File" | "Update File" | "Delete File" | "Move to"), path)),
                    ..,
                ) => {
                    changes.push(Change {
                        is_new: verb == "Add File",
                        path: path.trim(),
                        ..Change::default()
                    });
                }
                (_, Some(("-", text)), Some(change)) => change.old.extend([text, "\n"]),
                (_, Some(("+", text)), Some(change)) => change.new.extend([text, "\n"]),
                _ => {}
            }
        }
        let call = |tool: &str, input| Self {
            tool_name: Some(tool.to_owned()),
            tool_input: input,
            ..self.clone()
        };
        if changes.is_empty() {
            return vec![call("Edit", self.tool_input.clone())];
        }
        let calls = changes.into_iter().map(
            |Change {
                 is_new,
                 path,
                 old,
                 new,
             }| {
                match (is_new, self.absolute(path).to_string_lossy()) {
                    (true, file) => {
                        call("Write", Some(json!({ "file_path": file, "content": new })))
                    }
                    (false, file) => call(
                        "Edit",
                        Some(json!({ "file_path": file, "old_string": old, "new_string": new })),
                    ),
                }
            },
        );
        calls.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_becomes_one_call_for_each_file() {
        let patch = "*** Begin Patch\n*** Add File: a.txt\n+one\n*** Update File: /x/b.txt\n*** Move to: c.txt\n@@\n-old\n+new\n*** End Patch";
        let payload = Payload {
            cwd: "/p".into(),
            tool_input: Some(json!({ "command": patch })),
            ..Payload::default()
        };
        let calls: Vec<_> = payload
            .patch_calls()
            .into_iter()
            .map(|call| (call.tool_name.unwrap(), call.tool_input.unwrap()))
            .collect();
        assert_eq!(
            calls[0],
            (
                "Write".to_owned(),
                json!({ "file_path": "/p/a.txt", "content": "one\n" })
            )
        );
        assert_eq!(calls[1].1["file_path"], "/x/b.txt");
        assert_eq!(
            calls[2],
            (
                "Edit".to_owned(),
                json!({ "file_path": "/p/c.txt", "old_string": "old\n", "new_string": "new\n" })
            )
        );
    }
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, text_of};
    use proptest::prelude::*;

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn every_file_of_a_patch_gets_a_call(text in text_of("*** ¦Add File: ¦Update File: ¦Move to: ¦\n+¦\n-¦../")) {
                let patch = format!("{text}\n*** Add File: /last\n+x");
                let payload = Payload { tool_input: Some(patch.into()), ..Payload::default() };
                let calls = payload.patch_calls();
                prop_assert_eq!(calls.last().unwrap().argument("file_path"), Some("/last"));
            }
    }
}
