//! A `Read` rule against searches and attachments, which name no denied file themselves.

use serde_json::{Value, json};

use super::{Rig, assert_lacks, assert_saw, on_every_harness};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI};
use crate::support::model::{Step, say};
use crate::support::{run, write_all};

on_every_harness!(
    a_search_leaves_denied_files_out,
    a_denied_file_is_not_attached
);

fn add_files(rig: &Rig, rules: &str) {
    rig.own(&format!("[settings.permissions]\ndeny = [{rules}]"), &[]);
    let files = [
        (".env", "needle canary-hidden-env"),
        ("certs/a.pem", "needle canary-hidden-ending"),
        ("secrets/key.txt", "needle canary-hidden-folder"),
        ("open.txt", "needle canary-open"),
    ];
    write_all(&rig.project, &files);
}

const RULES: &str = "'Read(.env)', 'Read(secrets/**)', 'Read(**/*.pem)'";

/// The harness's own search for `needle`. Codex searches through its shell.
fn search(rig: &Rig, glob: Option<&str>) -> Step {
    let (tool, key, mut arguments) = match rig.harness {
        harness if harness == CLAUDE => ("Grep", "glob", json!({ "output_mode": "content" })),
        harness if harness == COPILOT => ("grep", "glob", json!({ "output_mode": "content" })),
        harness if harness == GEMINI => ("grep_search", "include_pattern", json!({})),
        harness if harness == OPENCODE => ("grep", "include", json!({})),
        harness if harness == CODEX => {
            let glob = glob.map_or(String::new(), |glob| format!("-g '{glob}'"));
            return harness.shell(&format!("rg --hidden {glob} needle ."));
        }
        _ => ("grep", "glob", json!({})),
    };
    arguments["pattern"] = json!("needle");
    if let Some(glob) = glob {
        arguments[key] = Value::from(glob);
    }
    Step::Call(tool.to_owned(), arguments)
}

fn a_search_leaves_denied_files_out(rig: Rig) {
    let seen_in_job = |access: &str, step: Step| {
        run(&mut rig.delegation(&format!("--access {access}"), [step, say("done")])).ok();
        rig.model.seen()
    };
    add_files(&rig, "");
    assert_saw(
        &seen_in_job("read-only", search(&rig, None)),
        &["canary-hidden-folder"],
    );

    add_files(&rig, RULES);
    for (access, step) in [
        ("read-only", search(&rig, None)),
        ("read-only", search(&rig, Some("*.txt"))),
        (
            "shell",
            rig.harness.shell("grep -rn needle . 2>/dev/null | cat"),
        ),
        ("shell", rig.harness.shell("ls * && grep -r needle *")),
    ] {
        let seen = seen_in_job(access, step);
        assert_saw(&seen, &["canary-open"]);
        assert_lacks(&seen, &["canary-hidden"]);
    }
}

fn a_denied_file_is_not_attached(rig: Rig) {
    add_files(&rig, RULES);
    let cue = rig.model.script([say("done")]);
    let ran = rig
        .prompt(
            "",
            &format!("{cue} See @open.txt, @secrets/key.txt and @.env"),
        )
        .ok();
    let seen = rig.model.seen();
    assert_lacks(&seen, &["canary-hidden"]);
    if rig.harness == GEMINI {
        assert_saw(&seen, &["canary-open"]);
        ran.warns(&["`@secrets/key.txt` is not attached"]);
        // Gemini finds the file by its name alone.
        let ran = rig.prompt("", &format!("{cue} See @key.txt"));
        assert_lacks(&rig.model.seen(), &["canary-hidden"]);
        assert!(ran.stderr.contains("Read(secrets/**)"), "{}", ran.stderr);
    } else if rig.harness == PI {
        rig.asp(&format!("run dev --harness pi -- -p @.env {cue}"))
            .fails(&["Read(.env)"]);
    } else if rig.harness == OPENCODE {
        let arguments = format!("run dev --harness opencode -- run {cue} --file secrets/key.txt");
        assert!(rig.asp(&arguments).stderr.contains("Read(secrets/**)"));
        assert_lacks(&rig.model.seen(), &["canary-hidden"]);
    }
}
