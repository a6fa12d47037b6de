use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::base::files;
use crate::guard::{GuardRule, HookDialect};
use crate::space::hooks::HookEvent;

struct Shared;

impl HookDialect for Shared {
    fn payloads(&self, _guard: &Guard, native: JsonObject) -> Result<Vec<Payload>> {
        Ok(vec![serde_json::from_value(native.into())?])
    }

    fn reply(&self, _event: &HookEvent, _verdict: Verdict) -> Value {
        Value::Null
    }
}

/// A repository in which each denied file says `SECRET`, and each other one `open`.
struct Project(tempfile::TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        for (file, text) in [
            (".env", "key SECRET"),
            (".env.example", "key open-example"),
            ("secrets/deep/a.txt", "key SECRET"),
            ("ignored/b.pem", "key SECRET"),
            ("src/main.rs", "key open-source"),
            ("notes.txt", "key open-notes"),
            (".gitignore", "ignored"),
        ] {
            files::replace(&project.0.path().join(file), format!("{text}\n")).unwrap();
        }
        project.output("git init -q && git add .");
        project
    }

    fn output(&self, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(self.0.path());
        String::from_utf8_lossy(&shell.output().unwrap().stdout).into_owned()
    }

    /// The arguments that the call runs with, or why it is refused.
    fn narrowed(&self, tool: &str, input: Value) -> Result<Value, String> {
        let root = self.0.path();
        let rules = [
            "Read(.env*)",
            "Read(!.env.example)",
            "Read(secrets/**)",
            "Read(*.pem)",
        ];
        let mut guard = Guard::default();
        let rules = GuardRule::list(rules.map(Rule::from));
        guard
            .deny
            .extend(rules.into_iter().map(|rule| rule.at(root)));
        let native = json!({ "cwd": root, "tool_name": tool, "tool_input": input });
        let native = serde_json::from_value(native).unwrap();
        let ctx = Context::from_env().unwrap();
        let mut call = Call::new(&ctx, &guard, &Shared, &HookEvent::PreToolUse, native).unwrap();
        match leave_out_denied_files(&mut call).unwrap().block {
            Some(reason) => Err(reason),
            None => Ok(call.arguments().unwrap().into()),
        }
    }

    fn narrowed_line(&self, line: &str) -> Result<String, String> {
        let arguments = self.narrowed("Bash", json!({ "command": line }))?;
        Ok(arguments["command"].as_str().unwrap().to_owned())
    }
}

#[test]
fn a_recursive_search_loses_the_denied_files_and_no_other() {
    let project = Project::new();
    for line in [
        "grep -r key .",
        "grep -rn key",
        "grep -R -e key -- . 2>/dev/null | sort",
        "grep -r --include='*.txt' key .",
        "grep -r --exclude=x --include='*.rs' key .",
        "grep -r --exclude=secrets/deep/a.txt key .",
        "cd src && grep -r key ..",
        "echo start; egrep -r \"key|end$\" \"$PWD\"",
        "git grep key",
        "git grep -n key -- .",
        "git grep --untracked key",
        "git ls-files | xargs grep -H key",
        "grep -rn key * 2>/dev/null",
        "grep -Hs key * */* .e*",
    ] {
        let plain = project.output(line);
        assert!(plain.contains("SECRET"), "{line} proves nothing");
        let narrowed = project.narrowed_line(line).expect(line);
        let wanted: IndexSet<&str> = plain
            .lines()
            .filter(|line| !line.contains("SECRET"))
            .collect();
        let output = project.output(&narrowed);
        assert_eq!(
            IndexSet::<&str>::from_iter(output.lines()),
            wanted,
            "{narrowed}"
        );
    }
}

#[test]
fn a_search_that_reaches_no_denied_file_stays_as_it_is() {
    let project = Project::new();
    for line in [
        "grep -r key src",
        "grep -r --include='*.rs' key .",
        "grep key notes.txt",
        "grep key *",
        "rg -t rust key",
        "rg -g '*.rs' key",
        "rg key -g '!secrets'",
        "rg --files",
        "git grep key -- src",
        "git grep key -- '*.rs'",
        "find . -name '*.rs' -exec grep key {} +",
        "find . -name '*.rs' -o -name '*.md' | xargs cat",
        "find . -type f | xargs wc -l",
    ] {
        assert_eq!(project.narrowed_line(line).as_deref(), Ok(line));
    }
}

#[test]
fn ripgrep_is_told_only_of_the_files_that_it_would_not_skip() {
    let project = Project::new();
    for (line, added) in [
        ("rg key", "--glob='!**/secrets'"),
        ("rg --hidden key", "--glob='!**/.env' --glob='!**/secrets'"),
        (
            "rg -u key",
            "--glob='!**/ignored/b.pem' --glob='!**/secrets'",
        ),
    ] {
        assert_eq!(project.narrowed_line(line), Ok(format!("{line} {added}")));
    }
}

#[test]
fn a_search_that_cannot_be_changed_is_refused_with_what_to_add() {
    let project = Project::new();
    for (template, advice) in [
        (
            "sh -c \"grep -r key . @\"",
            "--exclude='.en[v]' --exclude='b.pe[m]' --exclude-dir=secrets",
        ),
        (
            "echo $(cd src; grep -r key \"$(git rev-parse --show-toplevel)\" @)",
            "--exclude='.en[v]' --exclude='b.pe[m]' --exclude-dir=secrets",
        ),
        (
            "find . -type f @ -exec cat {} +",
            "! -name .env ! -name b.pem ! -name a.txt",
        ),
        ("find . -name '*.txt' @ | xargs grep key", "! -name a.txt"),
    ] {
        let reason = project
            .narrowed_line(&template.replace('@', ""))
            .unwrap_err();
        assert!(reason.contains(&format!("Add `{advice}`")), "{reason}");
        let mended = project
            .narrowed_line(&template.replace('@', advice))
            .unwrap();
        let output = project.output(&mended);
        assert!(
            output.contains("open-notes") && !output.contains("SECRET"),
            "{mended}"
        );
    }
}

#[test]
fn a_search_tool_gets_a_glob_that_leaves_the_denied_files_out() {
    let project = Project::new();
    for (input, glob) in [
        (json!({}), Some("!**/{.env,secrets}")),
        (json!({ "glob": "*.txt" }), Some("**/notes.txt")),
        (json!({ "glob": "*.rs" }), Some("*.rs")),
        (json!({ "path": "src" }), None),
    ] {
        assert_eq!(
            project.narrowed("Grep", input).unwrap()["glob"].as_str(),
            glob
        );
    }
    assert!(project.narrowed("Grep", json!({ "glob": "*.pem" })).is_ok());
    assert!(project.narrowed("Grep", json!({ "glob": ".env" })).is_err());
    assert!(
        project
            .narrowed("Read", json!({ "paths": ["**/*.txt"] }))
            .is_err()
    );
    assert!(
        project
            .narrowed("Read", json!({ "paths": ["src", "*.txt"] }))
            .is_ok()
    );
}
