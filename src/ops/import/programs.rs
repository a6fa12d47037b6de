//! Imports hooks and MCP servers, with the user's own scripts that they run.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::gather::Gathered;
use crate::base::error::{Error, Result};
use crate::base::{files, shell, syntax};
use crate::harness::importable::Setup;
use crate::space::hooks::{HOOKS_JSON, HookTable};
use crate::space::servers::Server;
use crate::space::{ROOT_VARIABLE, secrets};

const SCRIPTS: [&str; 10] = [
    "sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "rb", "pl",
];

/// What the paths in a command may be relative to.
pub(super) struct Places<'a> {
    pub harness: &'a Path,
    pub home: &'a Path,
    pub project: &'a Path,
}

impl Gathered {
    /// Copies the script that `word` names, if it is the user's own, and returns its place in the space.
    fn adopt(&mut self, word: &str, places: &Places) -> Result<Option<PathBuf>> {
        let bases = [
            ("~/", places.home),
            ("$HOME/", places.home),
            ("${HOME}/", places.home),
            ("$CLAUDE_PROJECT_DIR/", places.project),
            ("${CLAUDE_PROJECT_DIR}/", places.project),
        ];
        let file = files::normalized(
            &bases
                .iter()
                .find_map(|(prefix, base)| Some(base.join(word.strip_prefix(prefix)?)))
                .unwrap_or_else(|| places.project.join(word)),
        );
        let is_script = file.is_file()
            && file
                .extension()
                .is_some_and(|extension| SCRIPTS.iter().any(|known| extension == *known));
        let (source, place) = match (file.strip_prefix(places.harness), file.file_name()) {
            // A script in a folder of scripts reads its neighbours.
            (Ok(inner), _)
                if file.is_file()
                    && ["hooks", "scripts", "bin", "skills", "mcp"]
                        .iter()
                        .any(|folder| inner.starts_with(folder)) =>
            {
                let folder = Path::new(inner.iter().next().unwrap_or_default());
                self.copy(&places.harness.join(folder), folder)?;
                return Ok(Some(inner.to_owned()));
            }
            (Ok(inner), _) if is_script || files::is_executable(&file) => {
                (&file, Path::new("scripts").join(inner))
            }
            (_, Some(name))
                if is_script
                    && file.starts_with(places.home)
                    && !file.starts_with(places.project)
                    && !word.contains("node_modules") =>
            {
                (&file, Path::new("scripts").join(name))
            }
            _ => return Ok(None),
        };
        self.copy(source, &place)?;
        Ok(Some(place))
    }

    pub fn hooks(&mut self, setup: &Setup, places: &Places) -> Result<()> {
        let mut table = HookTable::default();
        for hook in &setup.hooks {
            let mut handler = hook.handler.clone();
            if let Some(command) = &mut handler.command {
                let words: Vec<String> = indexmap::IndexSet::<String>::from_iter(
                    shell::Script::parse(command).commands.concat(),
                )
                .into_iter()
                .collect();
                for word in &words {
                    if let Some(place) = self.adopt(word, places)? {
                        *command = replace_word(
                            command,
                            word,
                            &format!(
                                "\"{ROOT_VARIABLE}\"/{}",
                                shell::quote(&place.to_string_lossy())
                            ),
                        )?;
                    }
                }
                let typed = shlex::split(command).unwrap_or(words);
                let found: Vec<_> = secrets::in_words(&typed)
                    .into_iter()
                    .map(|(hint, secret)| (hint.to_owned(), secret.to_owned()))
                    .collect();
                *command = self.without(command, &found);
            }
            table.add(&hook.event, hook.matcher.as_deref(), handler);
        }
        if !table.hooks.is_empty() {
            self.files.retain(|path, _| {
                !(path.parent() == Some(Path::new("hooks"))
                    && path.file_stem().is_some_and(|stem| stem == "hooks"))
            });
            self.add(HOOKS_JSON, syntax::pretty(&table)?, false);
        }
        Ok(())
    }

    pub fn server(&mut self, name: &str, server: &Server, places: &Places) -> Result<Server> {
        let (mut replacements, mut result) = (IndexMap::new(), server.clone());
        for (hint, secret) in secrets::in_server(server) {
            // A password such as `postgres` is also an innocent word elsewhere.
            if let Some(value) = result
                .env
                .get_mut(hint)
                .filter(|value| *value == secret && secret.chars().all(char::is_lowercase))
            {
                *value = self.variable(hint, secret);
                continue;
            }
            let hint = if server.env.contains_key(hint) {
                hint.to_owned()
            } else {
                format!("{name} {hint}")
            };
            replacements.insert(secret, self.variable(&hint, secret));
        }
        for word in server.command.iter().chain(&server.args) {
            replacements.extend(self.adopt(word, places)?.map(|place| {
                (
                    word.as_str(),
                    format!("{ROOT_VARIABLE}/{}", place.display()),
                )
            }));
        }
        Ok(result.map_texts(|text| {
            replacements
                .iter()
                .fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
        }))
    }
}

/// Replaces a shell word however it is quoted.
fn replace_word(command: &str, word: &str, replacement: &str) -> Result<String> {
    let spelled: String = word
        .chars()
        .map(|c| {
            format!(
                r#"["'\\]?{}"#,
                regex_lite::escape(c.encode_utf8(&mut [0; 4]))
            )
        })
        .collect();
    let pattern = regex_lite::Regex::new(&format!(r#"{spelled}["']?"#)).map_err(|error| {
        Error::unsorted(format!("cannot rewrite the hook `{command}`: {error}"))
    })?;
    Ok(pattern
        .replace_all(command, regex_lite::NoExpand(replacement))
        .into_owned())
}
