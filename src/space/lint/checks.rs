//! The checks that need only one space.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Code, Finding};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::model::harness_name::ChosenHarness;
use crate::model::id::Id;
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::space::compose::Member;
use crate::space::hooks::{HOOKS_JSON, HOOKS_TOML};
use crate::space::secrets;
use crate::space::servers::Server;

struct Check<'a> {
    member: &'a Member,
    findings: Vec<Finding>,
}

/// `commands` are those of the whole target, each with a plugin that has it.
pub(super) fn check(
    member: &Member,
    commands: &HashMap<&str, &Id>,
    harness: &dyn ChosenHarness,
) -> Result<Vec<Finding>> {
    let mut check = Check {
        member,
        findings: Vec::new(),
    };
    check.structure();
    check.hooks()?;
    check.harness_names(harness);
    check.settings();
    check.texts(commands);
    Ok(check.findings)
}

impl Check<'_> {
    fn report(&mut self, code: Code, file: impl AsRef<Path>, message: impl Into<String>) {
        self.findings
            .push(Finding::new(code, message.into()).within(self.member, file.as_ref()));
    }

    fn structure(&mut self) {
        let Member {
            space, contents, ..
        } = self.member;
        for fault in &contents.faults {
            self.report(
                if fault.file.starts_with("hooks") {
                    Code::InvalidHooks
                } else {
                    Code::Malformed
                },
                &fault.file,
                fault.error.with_hints(),
            );
        }
        for (file, error) in self.member.unusable_skills() {
            self.report(Code::SkillFrontmatter, file, error.with_hints());
        }
        for remark in space.left_out.iter().chain(&contents.remarks) {
            self.report(Code::PassedOver, "", remark);
        }
        for folder in ["commands", "agents", "skills", "hooks", "scripts"] {
            let misplaced = Path::new(".claude-plugin").join(folder);
            if space.dir.join(&misplaced).exists() {
                self.report(
                    Code::Misplaced,
                    misplaced,
                    format!("nothing is loaded from here; move `{folder}` to the top of the space"),
                );
            }
        }
    }

    fn hooks(&mut self) -> Result<()> {
        let Member {
            space, contents, ..
        } = self.member;
        let file = [HOOKS_TOML, HOOKS_JSON]
            .into_iter()
            .find(|file| space.dir.join(file).exists());
        if file.is_none()
            && contents.hooks.is_empty()
            && !files::children(&space.dir.join("hooks"))?.is_empty()
        {
            self.report(
                Code::InvalidHooks,
                "hooks",
                "there is no hooks.toml or hooks.json, so nothing here runs",
            );
        }
        let file = file.unwrap_or(crate::space::plugin::MANIFEST);
        for hook in &contents.hooks {
            let (action, scripts) = (hook.action(), hook.scripts());
            match &hook.named_script {
                Some(script) if script.contains("..") => self.report(
                    Code::HookPath,
                    file,
                    format!("the script `{script}` leaves the space"),
                ),
                None if hook.handler.command.is_some()
                    && !action.contains("CLAUDE_PLUGIN_ROOT")
                    && !action.contains("ASP_BIN") =>
                {
                    self.report(
                        Code::HookPath,
                        file,
                        format!("`{action}` does not use ${{CLAUDE_PLUGIN_ROOT}}, so its paths start at the project"),
                    );
                }
                _ => {}
            }
            for (script, is_started) in scripts {
                let path = space.dir.join(&script);
                if !path.exists() && (is_started || script.extension().is_some()) {
                    self.report(
                        Code::MissingScript,
                        file,
                        format!(
                            "a {} hook runs `{script}`, which does not exist",
                            hook.event
                        ),
                    );
                } else if is_started && !files::is_executable(&path) {
                    self.report(
                        Code::NotExecutable,
                        &script,
                        "this hook script is not executable; run `chmod +x` on it",
                    );
                }
            }
            if let Some((name, _)) =
                secrets::in_words(&shlex::split(&action).unwrap_or_default()).first()
            {
                self.secret(file, &format!("`{name}` in a {} hook", hook.event));
            }
        }
        Ok(())
    }

    fn harness_names(&mut self, harness: &dyn ChosenHarness) {
        let member = self.member;
        for name in member.space.manifest().harness.supports.iter().flatten() {
            // It may be a harness of a later release, so this is only a note.
            if let Err(invalid) = harness.check_name(name) {
                let hints = Error::from(invalid).joined_hints().unwrap_or_default();
                let message = format!(
                    "`harness.supports` has the unknown harness `{name}`, which is ignored; {hints}"
                );
                self.report(Code::UnknownHarness, SPACE_MANIFEST, message);
            }
        }
        for error in member.hooks_for_unknown_harnesses(harness) {
            self.report(Code::InvalidHooks, "hooks", error.with_hints());
        }
    }

    fn secret(&mut self, file: impl AsRef<Path>, what: &str) {
        self.report(
            Code::Secret,
            file,
            format!("{what} looks like a literal secret; revoke it, and use a variable such as ${{TOKEN}}"),
        );
    }

    fn settings(&mut self) {
        let Member {
            space, contents, ..
        } = self.member;
        for named in &contents.servers {
            let (name, file) = (&named.name, &named.file);
            if let Some(package) = unpinned(&named.server) {
                self.report(
                    Code::Unpinned,
                    file,
                    format!(
                        "the MCP server `{name}` starts `{package}` unpinned, so the lock does not fix its code; give an exact version"
                    ),
                );
            }
            if let Some((key, _)) = secrets::in_server(&named.server).first() {
                self.secret(file, &format!("`{key}` of the MCP server `{name}`"));
            }
        }
        for (name, _) in space
            .manifest()
            .settings
            .env
            .iter()
            .filter(|(name, value)| secrets::in_value(name, value).is_some())
        {
            self.secret(SPACE_MANIFEST, &format!("`settings.env.{name}`"));
        }
        for error in contents
            .permissions
            .deny
            .iter()
            .filter_map(|rule| rule.check().err())
        {
            self.report(Code::Malformed, SPACE_MANIFEST, error.with_hints());
        }
    }

    fn texts(&mut self, commands: &HashMap<&str, &Id>) {
        let Member {
            space, contents, ..
        } = self.member;
        let components = contents
            .skills
            .iter()
            .chain(&contents.commands)
            .chain(&contents.agents)
            .map(|component| component.file.clone());
        // A skill's other Markdown files are read when it says so.
        let beside = contents.skills.iter().flat_map(|skill| {
            walkdir::WalkDir::new(space.dir.join(skill.folder()))
                .sort_by_file_name()
                .into_iter()
                .flatten()
        });
        let beside = beside
            .filter(|entry| entry.path().extension().is_some_and(|e| e == "md"))
            .filter_map(|entry| Some(entry.path().strip_prefix(&space.dir).ok()?.to_owned()));
        for file in contents
            .instructions
            .iter()
            .map(PathBuf::from)
            .chain(components)
            .chain(beside)
            .collect::<indexmap::IndexSet<_>>()
        {
            let text = match space.text(&file) {
                Ok(text) => text,
                Err(error) => {
                    self.report(Code::Malformed, &file, error.with_hints());
                    continue;
                }
            };
            let line = |offset: usize| text[..offset].matches('\n').count() + 1;
            if let Some((offset, c)) = invisible(&text) {
                self.report(
                    Code::Invisible,
                    &file,
                    format!(
                        "line {} has the invisible or bidirectional character U+{:04X}, which the model reads",
                        line(offset),
                        u32::from(c)
                    ),
                );
            }
            if let Some(offset) = secrets::tokens(&text)
                .next()
                .and_then(|token| text.find(token))
            {
                self.secret(&file, &format!("a word on line {}", line(offset)));
            }
            if contents.agents.iter().any(|agent| agent.file == file) {
                for (name, plugin) in bare_commands(&text)
                    .into_iter()
                    .filter_map(|name| Some((name, commands.get(name)?)))
                {
                    self.report(
                        Code::BareCommand,
                        &file,
                        format!("`/{name}` does not expand; write `/{plugin}:{name}`"),
                    );
                }
            }
        }
    }
}

/// Joiners and variation selectors are part of emoji and of many scripts, so they count only beside ASCII.
fn invisible(text: &str) -> Option<(usize, char)> {
    let is_hidden = |&(offset, c): &(usize, char)| match u32::from(c) {
        0x200C | 0x200D => text[..offset]
            .chars()
            .next_back()
            .is_none_or(|before| before.is_ascii()),
        code => {
            matches!(code, 0x1B | 0xAD | 0x61C | 0x180E | 0x200B | 0x200E..=0x200F | 0x202A..=0x202E | 0x2060..=0x2069 | 0xFEFF | 0xE0000..=0xE01EF)
        }
    };
    if text.is_ascii() {
        text.find('\x1b').map(|offset| (offset, '\x1b'))
    } else {
        text.char_indices().find(is_hidden)
    }
}

fn bare_commands(text: &str) -> indexmap::IndexSet<&str> {
    let words = text.split(|c: char| !(c.is_alphanumeric() || "_-:/".contains(c)));
    words
        .filter_map(|word| word.strip_prefix('/'))
        .filter(|name| !name.contains([':', '/']))
        .collect()
}

/// The package that a server's launcher would fetch afresh.
fn unpinned(server: &Server) -> Option<&str> {
    let mut words = server
        .args
        .iter()
        .map(String::as_str)
        .filter(|word| !word.starts_with('-'));
    let package = match server.command.as_deref()?.rsplit('/').next()? {
        "npx" | "bunx" | "uvx" => words.next()?,
        "pnpm" | "yarn" | "npm" | "pipx" if matches!(words.next()?, "dlx" | "exec" | "run") => {
            words.next()?
        }
        "docker" => return words.find(|word| word.ends_with(":latest")),
        _ => return None,
    };
    let version = package
        .get(1..)?
        .rsplit_once(['@', '=', '#'])
        .map(|(_, version)| version.trim_start_matches('v'));
    let is_exact = version.is_some_and(|version| {
        version.starts_with(|c: char| c.is_ascii_digit())
            && version.contains('.')
            && !version.contains(['x', '*'])
            || version.len() == 40
    });
    (!is_exact && !package.starts_with(['.', '/', '$'])).then_some(package)
}
