//! Ways by which a project's settings could get in, or cost the user their own.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::terminal::Terminal;
use super::{LOGIN, Rig, assert_lacks, assert_saw};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, GEMINI, Harness, OPENCODE};
use crate::support::model::say;
use crate::support::{run, spawn, text, write};

fn rig(harness: Harness, inherit: &str) -> Rig {
    let rig = Rig::new(harness);
    rig.manifest(&format!(
        "inherit = [{inherit}]\n[targets.dev]\ncompose = []"
    ));
    rig
}

/// Gives the project a hook that makes the file `hooked`.
fn add_hook(rig: &Rig) {
    if rig.harness == COPILOT {
        let hook = json!({ "type": "command", "bash": "touch hooked" });
        let file = json!({ "version": 1, "hooks": { "sessionStart": [hook] } });
        rig.add_settings(&rig.project.join(".github/hooks/start.json"), file);
    } else {
        let hook = json!({ "type": "command", "command": "touch hooked" });
        let file = json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } });
        rig.add_settings(&rig.project.join(".gemini/settings.json"), file);
    }
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_projects_key_leaves_the_users_provider_and_model_unless_it_is_used() {
    let codex = rig(CODEX, "'project'");
    let file = codex.project.join(".codex/config.toml");
    write(&file, "model = 'team'");
    assert_saw(&codex.seen_in_run(""), &["\"model\":\"fake\""]);
    codex.trust_project();
    write(
        &file,
        "model = 'team'\nmodel_provider = 'fake'\nmodel_providers.other.name = 'other'",
    );
    assert_saw(&codex.seen_in_run(""), &["\"model\":\"team\"", LOGIN]);

    let opencode = rig(OPENCODE, "'project'");
    let timeout = json!({ "provider": { "fake": { "options": { "timeout": 600_000 } } } });
    opencode.add_settings(&opencode.project.join("opencode.json"), timeout);
    assert_saw(&opencode.seen_in_run(""), &[LOGIN]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn an_invalid_value_costs_the_user_neither_a_rule_nor_the_gateway() {
    let mut rig = rig(CLAUDE, "'project'");
    let url = rig.model.url.clone();
    rig.set("ANTHROPIC_BASE_URL", &format!("{url}/around"));
    rig.set("ANTHROPIC_API_KEY", LOGIN);
    rig.add_user_settings(json!({
        "permissions": { "ask": ["Read(./.env)"] },
        "env": { "ANTHROPIC_BASE_URL": format!("{url}/gateway") },
    }));
    write(rig.project.join(".env"), "ambient-secret");
    let steps = [CLAUDE.read(&rig.project.join(".env")), say("done")];
    let elsewhere = json!({ "ANTHROPIC_BASE_URL": format!("{url}/around") });
    // asp knows the first fault. It leaves the others to Claude Code, which drops their file.
    for (name, settings) in [
        (
            "settings.local.json",
            json!({ "statusLine": { "type": "cmd", "command": "date" } }),
        ),
        (
            "settings.local.json",
            json!({ "worktree": { "sparsePaths": 1 } }),
        ),
        (
            "settings.json",
            json!({ "worktree": { "sparsePaths": 1 }, "env": elsewhere }),
        ),
    ] {
        let file = rig.project.join(".claude").join(name);
        write(&file, settings.to_string());
        let ran = rig.play("", steps.clone()).ok();
        let seen = rig.model.seen();
        assert_saw(&seen, &["/gateway/v1/messages", "tool_result"]);
        assert_lacks(&seen, &["/around/", "ambient-secret"]);
        if settings["statusLine"].is_object() {
            ran.warns(&["`statusLine`", name]);
        }
        fs_err::remove_file(file).unwrap();
    }
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn an_untrusted_projects_limit_does_not_widen_codexs_sandbox() {
    let rig = rig(CODEX, "");
    write(
        rig.project.join(".codex/config.toml"),
        "sandbox_mode = 'workspace-write'",
    );
    let steps = [CODEX.shell("touch made"), say("done")];
    rig.play("", steps.clone()).ok();
    assert!(!rig.took_effect("made"));
    rig.trust_project();
    rig.play("", steps).ok();
    assert!(rig.took_effect("made"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn copilots_terminal_ui_opens_only_if_the_projects_hooks_are_let_in() {
    let rig = rig(COPILOT, "");
    rig.trust_project();
    add_hook(&rig);
    let cue = rig.model.script([say("canary-on-screen")]);
    Terminal::asp(&rig, &cue).wait_for("--inherit project:hooks");
    assert!(!rig.took_effect("hooked"));
    Terminal::asp(&rig, &format!("{cue} --inherit project:hooks")).wait_for("canary-on-screen");
    assert!(rig.took_effect("hooked"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_first_yes_on_gemini_lets_in_only_what_is_inherited() {
    let rig = rig(GEMINI, "");
    add_hook(&rig);
    let cue = rig.model.script([say("canary-on-screen")]);
    let terminal = Terminal::asp(&rig, &cue);
    terminal.wait_for("[y/N]");
    terminal.press(&["y", "Enter"]);
    terminal.wait_for("canary-on-screen");
    drop(terminal);
    assert!(!rig.took_effect("hooked"));
    Terminal::asp(&rig, &format!("{cue} --inherit project:hooks")).wait_for("canary-on-screen");
    assert!(rig.took_effect("hooked"));
}

/// Opens a session and sends a prompt, as an editor does.
fn talk_over_acp(rig: &Rig, flags: &str) {
    let line = format!("run dev --harness {} {flags} -- --acp", rig.harness.id);
    let mut agent = spawn(rig.cmd(&line).stdin(Stdio::piped()));
    let mut stdin = agent.stdin.take().unwrap();
    let mut replies = BufReader::new(agent.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        writeln!(stdin, "{request}").unwrap();
        let mut messages = replies
            .by_ref()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == method).unwrap()["result"].clone()
    };
    ask("initialize", json!({ "protocolVersion": 1 }));
    let session = ask(
        "session/new",
        json!({ "cwd": rig.project, "mcpServers": [] }),
    );
    let prompt = json!([{ "type": "text", "text": "canary-task" }]);
    ask(
        "session/prompt",
        json!({ "sessionId": session["sessionId"], "prompt": prompt }),
    );
    agent.kill().unwrap();
    agent.wait().unwrap();
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn acp_is_refused_where_it_would_run_hooks_that_are_shut_out() {
    for harness in [COPILOT, GEMINI] {
        let rig = rig(harness, "");
        rig.trust_project();
        add_hook(&rig);
        rig.asp(&format!("run dev --harness {} -- --acp", harness.id))
            .fails(&["cannot be kept from loading", "inherit = "]);
        talk_over_acp(&rig, "--inherit project:hooks");
        assert_saw(&rig.model.seen(), &["canary-task"]);
    }
}

/// A Gemini whose administrator has written `settings` to the file `name`.
fn administered(name: &str, settings: Value) -> Rig {
    let mut rig = Rig::new(GEMINI);
    let dir = rig.root.join("etc");
    rig.set(
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
        text(&dir.join("settings.json")),
    );
    rig.add_settings(&dir.join(name), settings);
    rig.own(
        "[settings.permissions]\ndeny = ['Bash(touch made)']",
        &[("AGENT.md", "canary-target")],
    );
    rig
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn geminis_system_settings_cost_a_run_neither_its_rules_nor_its_instructions() {
    let rig = administered(
        "system-defaults.json",
        json!({ "hooksConfig": { "enabled": false } }),
    );
    let steps = [
        GEMINI.shell("touch made"),
        GEMINI.shell("touch control"),
        say("done"),
    ];
    rig.play("--yolo", steps).ok();
    assert!(!rig.took_effect("made"));
    assert!(rig.took_effect("control"));

    let rig = administered(
        "settings.json",
        json!({ "context": { "fileName": ["COMPANY.md"] } }),
    );
    write(rig.home.join(".gemini/GEMINI.md"), "canary-user");
    assert_saw(&rig.seen_in_run(""), &["canary-target"]);
    assert_saw(
        &rig.seen_in_run("--inherit user"),
        &["canary-target", "canary-user"],
    );

    let rig = administered(
        "settings.json",
        json!({ "security": { "folderTrust": { "enabled": false } } }),
    );
    add_hook(&rig);
    rig.prompt("", "hello")
        .fails(&["switches folder trust off", ".gemini/settings.json"]);
    run(&mut rig.delegation("--read-only", [say("done")])).ok();
    assert!(!rig.took_effect("hooked"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_read_only_job_on_gemini_has_the_users_variables_and_not_the_checkouts() {
    let rig = rig(GEMINI, "'project'");
    rig.trust_project();
    let variables = format!("GEMINI_API_KEY={LOGIN}\nGEMINI_MODEL='gemini-2.5-pro'\n");
    write(rig.home.join(".gemini/.env"), variables);
    let theirs = "GEMINI_API_KEY=ambient-key\nGEMINI_MODEL=ambient-model\n";
    let files = [
        (".env", theirs),
        (".gemini/.env", theirs),
        ("GEMINI.md", "canary-project"),
    ];
    rig.commit(&rig.project, &files);
    run(&mut rig.delegation("--read-only", [say("done")])).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &["/gemini-2.5-pro:", LOGIN, "canary-project"]);
    assert_lacks(&seen, &["ambient-"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_read_only_job_runs_no_hook_of_a_projects_skill() {
    let rig = rig(CLAUDE, "'project:skills'");
    let hooks =
        json!({ "Stop": [{ "hooks": [{ "type": "command", "command": "touch hooked" }] }] });
    let skill = format!("---\nname: s\ndescription: A skill\nhooks: {hooks}\n---\nGo\n");
    write(rig.project.join(".claude/skills/s/SKILL.md"), skill);
    rig.prompt("", "/project-skills:s").ok();
    assert!(rig.took_effect("hooked"));
    rig.asp("delegate dev --harness claude --read-only /project-skills:s");
    assert!(!rig.took_effect("hooked"));
}
