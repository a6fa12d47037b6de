//! Tells when two hooks do the same, as a user's hook and its imported copy do.

use std::path::Path;

use super::GuardHook;
use crate::base::context::Context;
use crate::base::shell::Script;
use crate::base::{digest, files, limits};
use crate::guard::rule::path;
use crate::space::{PROJECT_DIR_NAME, ROOT_NAME};

impl GuardHook {
    /// Whether both run the same command, with scripts of the same content, for the same calls.
    pub(in crate::guard) fn is_same(&self, ctx: &Context, cwd: &Path, other: &Self) -> bool {
        let trigger = |hook: &'_ Self| {
            let matcher = hook
                .matcher
                .clone()
                .filter(|text| !["", "*"].contains(&&**text));
            (hook.event.clone(), matcher, hook.handler.condition.clone())
        };
        if trigger(self) != trigger(other) || self.owner != other.owner {
            return false;
        }
        if !self.handler.is_command() {
            return self.handler == other.handler;
        }
        (self.handler == other.handler && self.folder == other.folder)
            || self.fingerprint(ctx, cwd) == other.fingerprint(ctx, cwd)
    }

    /// The hook's command line, with a hash in place of the path of each script.
    fn fingerprint(&self, ctx: &Context, cwd: &Path) -> String {
        let command = self.handler.command.clone().unwrap_or_default();
        let (mut text, words) = match &self.handler.args {
            Some(args) => {
                let words = [&[command], &args[..]].concat();
                (words.join(" "), words)
            }
            // Quotes differ between the spellings of one path.
            None => (
                command.replace(['"', '\''], ""),
                Script::parse(&command).commands.concat(),
            ),
        };
        for word in words.iter().filter(|word| word.contains('/')) {
            let file = match in_folder(word) {
                Some(inner) => self.folder.join(inner),
                None => path::absolute(ctx, cwd, Path::new(word)),
            };
            // A script that cannot be read is told apart by its path.
            let name = match file
                .is_file()
                .then(|| files::read_bytes(&file, limits::CONFIG_BYTES))
            {
                Some(Ok(Some(bytes))) => digest::sha256(bytes),
                _ => file.display().to_string(),
            };
            text = text.replace(word, &name);
        }
        text
    }
}

/// The rest of a path that starts with the variable for the hook's plugin or project.
fn in_folder(word: &str) -> Option<&str> {
    let (variable, inner) = word.strip_prefix('$')?.split_once('/')?;
    [ROOT_NAME, PROJECT_DIR_NAME, "GEMINI_PROJECT_DIR"]
        .contains(&variable.trim_matches(['{', '}']))
        .then_some(inner)
}
