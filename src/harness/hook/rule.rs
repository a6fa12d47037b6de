//! Claude Code's permission rules, such as `Bash(git push *)` and `Edit(./secrets/**)`.

use std::path::{Path, PathBuf};

use super::Payload;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::shell::Script;
use crate::model::filter::wildcard;
use crate::model::rule::{Rule, path_matcher as glob};

pub(super) fn matches(ctx: &Context, rule: &Rule, call: &Payload) -> Result<bool> {
    let tool = call.tool_name.as_deref().unwrap_or_default();
    let script = || Script::parse(call.argument("command").unwrap_or_default());
    let covers = |path: Option<&str>| {
        rule.pattern().map_or(Ok(true), |pattern| {
            path.map_or(Ok(false), |path| covers(ctx, call, pattern, path))
        })
    };
    match (&*rule.tool().to_string(), tool) {
        ("Bash", "Bash") => Ok(rule.pattern().is_none_or(|pattern| {
            runs(
                pattern,
                call.argument("command").unwrap_or_default(),
                &script(),
            )
        })),
        ("Edit" | "Write", "Edit" | "Write") | ("Read", "Read") => {
            covers(call.argument("file_path"))
        }
        ("Read", "Grep" | "Glob") => searched(call)
            .into_iter()
            .try_fold(false, |found, path| Ok(found || covers(path)?)),
        ("Edit" | "Write", "Bash") if rule.pattern().is_some() => written(&script())
            .iter()
            .try_fold(false, |found, path| Ok(found || covers(path.to_str())?)),
        ("WebFetch", "WebFetch") => {
            let host = call.argument("url").and_then(|url| {
                url.split("://")
                    .last()?
                    .split(['/', '?', '#'])
                    .next()?
                    .rsplit('@')
                    .next()?
                    .split(':')
                    .next()
            });
            Ok(rule.pattern().is_none_or(|pattern| {
                wildcard(
                    pattern.trim_start_matches("domain:"),
                    &host.unwrap_or_default().to_lowercase(),
                )
            }))
        }
        (server, _) if server.starts_with("mcp__") => {
            let (server, tool) = (unhyphenated(server), unhyphenated(tool));
            Ok(wildcard(&server, &tool)
                || tool
                    .strip_prefix(&server)
                    .is_some_and(|rest| rest.starts_with("__")))
        }
        (named, _) => {
            let mut arguments = call
                .tool_input
                .iter()
                .filter_map(|input| input.as_object())
                .flatten()
                .filter_map(|(_, value)| value.as_str());
            Ok(wildcard(named, tool)
                && rule
                    .pattern()
                    .is_none_or(|pattern| arguments.any(|argument| wildcard(pattern, argument))))
        }
    }
}

/// An MCP name as Codex and Pi report it.
pub(super) fn unhyphenated(name: &str) -> String {
    name.replace('-', "_")
}

/// The folders that a search names. Copilot takes one or a list under `paths`.
fn searched(call: &Payload) -> Vec<Option<&str>> {
    let listed = call
        .tool_input
        .iter()
        .filter_map(|input| input.get("paths")?.as_array())
        .flatten();
    listed
        .map(|path| path.as_str())
        .chain([call.argument("path"), call.argument("paths")])
        .collect()
}

/// `mv *` also matches a bare `mv`, `/bin/mv`, and `mv` anywhere in a compound command.
fn runs(pattern: &str, line: &str, script: &Script) -> bool {
    let pattern = pattern
        .strip_suffix(":*")
        .map_or_else(|| pattern.to_owned(), |stem| format!("{stem} *"));
    let fits = |text: &str| {
        wildcard(&pattern, text)
            || pattern
                .strip_suffix(" *")
                .is_some_and(|stem| wildcard(stem, text))
    };
    fits(line.trim())
        || script.commands.iter().any(|words| {
            let folder = words
                .first()
                .and_then(|program| program.rfind('/'))
                .map_or(0, |slash| slash + 1);
            let text = words.join(" ");
            fits(&text) || fits(&text[folder..])
        })
}

/// The files that a command line plainly changes, from every folder that it may be in by then.
fn written(script: &Script) -> Vec<PathBuf> {
    const MOST_FOLDERS: usize = 16;
    let mut folders = vec![PathBuf::new()];
    let moves = script
        .commands
        .iter()
        .filter(|words| words.len() > 1 && matches!(&*words[0], "cd" | "pushd"));
    for folder in moves.filter_map(|words| words.last()).take(MOST_FOLDERS) {
        folders.extend(folders.last().map(|here| here.join(folder)));
    }
    let operands = script.commands.iter().flat_map(|words| {
        match words
            .split_first()
            .map(|(program, rest)| (program.as_str(), rest))
        {
            Some(("tee" | "touch" | "rm" | "mv" | "truncate", rest)) => rest,
            Some(("sed", rest)) if rest.iter().any(|word| word.starts_with("-i")) => rest,
            Some(("cp", [.., last])) => std::slice::from_ref(last),
            _ => &[],
        }
    });
    let named = script
        .written
        .iter()
        .chain(operands)
        .filter(|word| !word.starts_with('-'));
    named
        .flat_map(|file| folders.iter().map(move |folder| folder.join(file)))
        .collect()
}

/// Patterns are read as in `.gitignore`, from `//` the root, `~/` the home, or else the project.
fn covers(ctx: &Context, call: &Payload, pattern: &str, path: &str) -> Result<bool> {
    let (base, pattern) = match pattern {
        _ if pattern.starts_with("//") => (Path::new("/"), pattern[2..].to_owned()),
        _ if pattern.starts_with("~/") => (ctx.user_home()?, pattern[2..].to_owned()),
        _ if pattern.trim_end_matches('/').contains('/') => (
            &*call.cwd,
            pattern
                .trim_start_matches("./")
                .trim_start_matches('/')
                .to_owned(),
        ),
        _ => (&*call.cwd, format!("**/{pattern}")),
    };
    let spelled = match path.strip_prefix("~/") {
        Some(inner) => files::normalized(&ctx.user_home()?.join(inner)),
        None => call.absolute(path),
    };
    let (matcher, folder) = (
        glob(&pattern)?,
        pattern.strip_suffix("/**").map(glob).transpose()?,
    );
    let fits = |inner: &Path| {
        matcher.is_match(inner) || folder.as_ref().is_some_and(|folder| folder.is_match(inner))
    };
    let is_covered = |path: &Path, base: &Path| {
        path.strip_prefix(base)
            .is_ok_and(|inner| inner.ancestors().any(fits))
    };
    Ok(is_covered(&spelled, base) || is_covered(&real(&spelled), &real(base)))
}

/// A path with its links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|known| {
        Some(
            known
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(known).ok()?),
        )
    });
    files::normalized(resolved.as_deref().unwrap_or(path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn denies(rule: &str, tool: &str, argument: &str) -> bool {
        let input = json!({ "command": argument, "file_path": argument, "paths": [argument], "url": argument });
        let call = Payload {
            cwd: "/no/such/project".into(),
            tool_name: Some(tool.to_owned()),
            tool_input: Some(input),
            ..Payload::default()
        };
        matches(&Context::from_env().unwrap(), &rule.into(), &call).unwrap()
    }

    #[test]
    fn a_command_rule_finds_the_command_anywhere() {
        for line in [
            "mv a b",
            "mv",
            "true && mv b c",
            "x | /bin/mv a b",
            "echo $(mv a b)",
            "A=1 sudo mv a b",
            "bash -c 'mv a b'",
            "cd x\nmv a b",
        ] {
            assert!(
                denies("Bash(mv *)", "Bash", line) && denies("Bash(mv:*)", "Bash", line),
                "{line}"
            );
        }
        for line in [
            "mvn test",
            "echo mv a b",
            "git mv a b",
            "echo 'a && mv b c'",
        ] {
            assert!(!denies("Bash(mv *)", "Bash", line), "{line}");
        }
    }

    #[test]
    fn a_path_rule_covers_every_spelling() {
        for path in [
            "secrets/a",
            "./x/../secrets/deep/a",
            "/no/such/project/secrets/a",
        ] {
            assert!(denies("Edit(./secrets/**)", "Write", path), "{path}");
        }
        assert!(
            denies("Edit(secrets/**)", "Bash", "cd secrets && touch a")
                && denies("Read(.env)", "Grep", ".env")
        );
        assert!(
            denies("Read(.env)", "Read", "app/.env")
                && denies("Write(//etc/**)", "Edit", "/etc/passwd")
        );
        assert!(
            denies("Edit(secrets/**)", "Bash", "echo x >> secrets/a")
                && denies("Edit(secrets/**)", "Bash", "rm -r secrets")
        );
        assert!(
            !denies("Edit(./secrets/**)", "Write", "other/a")
                && !denies("Edit(secrets/**)", "Bash", "cat secrets/a")
        );
    }

    #[test]
    fn other_tools_match_by_name() {
        assert!(denies("mcp__db", "mcp__db__drop", "") && !denies("mcp__db", "mcp__dbx__drop", ""));
        assert!(denies(
            "WebFetch(domain:example.com)",
            "WebFetch",
            "https://user@Example.com:8443/x"
        ));
    }
}
