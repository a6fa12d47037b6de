//! What is particular to OpenCode.

use serde_json::json;

use super::guards::add_hook;
use super::parity::{empty_target, everywhere};
use super::{Rig, assert_lacks, assert_saw};
use crate::support::harnesses::OPENCODE;
use crate::support::model::{Step, say};
use crate::support::{holds, run, skill, text, write, write_all};

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn keeps_the_permissions_of_the_user_and_the_project_in_their_order() {
    let rig = empty_target(OPENCODE);
    let commands = json!({ "touch *": "deny", "touch free": "allow", "mkdir *": "ask" });
    rig.add_user_settings(json!({
        "permission": { "bash": commands },
        "experimental": { "continue_loop_on_deny": true },
    }));
    rig.add_settings(
        &rig.project.join("opencode.json"),
        json!({ "permission": { "edit": "deny" } }),
    );
    let steps = [
        OPENCODE.shell("touch denied"),
        OPENCODE.shell("touch free"),
        OPENCODE.shell("mkdir asked; echo > asked/file"),
        OPENCODE.write(&rig.project.join("written"), "x"),
        say("done"),
    ];
    let made = || ["denied", "free", "asked/file", "written"].map(|file| rig.took_effect(file));
    everywhere(&rig, "", &steps, |side| {
        assert_eq!(made(), [false, true, false, false], "{side}")
    });
    rig.play("--pure", steps)
        .ok()
        .warns(&["drops restrictions"]);
    assert_eq!(made(), [true; 4]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn no_model_is_called_without_the_bridge() {
    let rig = empty_target(OPENCODE);
    let line = rig
        .ok("run dev hello --harness opencode --print-command")
        .stdout;
    let homes = rig.store.join("homes-v1");
    write(
        homes.join(holds(&homes, "AspBridge").unwrap()),
        "not JavaScript (",
    );
    for line in [
        line.clone(),
        line.replace(" run ", " run --agent=build --model=fake/fake "),
    ] {
        assert_eq!(rig.sh(&line).code, Some(1), "{line}");
        assert_eq!(rig.model.seen(), "");
    }
    rig.prompt("-- --pure", "hello")
        .fails(&["would switch off"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn what_has_no_switch_is_hidden_named_or_refused() {
    let rig = empty_target(OPENCODE);
    write(
        rig.home.join(".opencode/skills/u/SKILL.md"),
        skill("u", "ambient-skill"),
    );
    write(
        rig.home.join(".config/git/config"),
        "[user]\nname = canary-name",
    );
    write_all(
        &rig.project,
        &[
            ("sub/AGENTS.md", "ambient-text"),
            ("sub/file", "canary-file"),
        ],
    );
    let steps = [
        OPENCODE.read(&rig.project.join("sub/file")),
        OPENCODE.shell("git config user.name"),
        say("done"),
    ];
    rig.play_plain("", steps.clone()).ok();
    assert_saw(&rig.model.seen(), &["ambient-skill", "ambient-text"]);
    rig.play("", steps).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &["canary-file", "canary-name"]);
    assert_lacks(&seen, &["ambient-"]);

    write(rig.project.join(".opencode/plugins/p.js"), "");
    rig.ok("run dev --harness opencode --dry-run")
        .warns(&[".opencode/plugins is loaded"]);
    run(&mut rig.delegation("--read-only", [say("done")])).fails(&["cannot be read-only"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_job_edits_only_the_projects_own_files_and_counts_its_subagents() {
    let rig = Rig::new(OPENCODE);
    let agent = "---\ndescription: Helps\ntools: Read, Bash\ncolor: blue\n---\nHelp.";
    rig.own("", &[("agents/helper.md", agent)]);
    let files = ["inside", ".git/hooks/pre-commit", "../outside"];
    let prompt = rig
        .model
        .script([OPENCODE.shell("touch by-subagent"), say("tried")]);
    let task = json!({ "description": "d", "prompt": prompt, "subagent_type": "own-helper" });
    let mut steps = Vec::from(files.map(|file| OPENCODE.write(&rig.project.join(file), "x")));
    steps.extend([Step::Call("task".into(), task), say("done")]);
    let job = run(&mut rig.delegation("--json", steps)).ok().json();
    assert_eq!(
        files.map(|file| rig.took_effect(file)),
        [true, false, false]
    );
    assert!(!rig.took_effect("by-subagent"));
    assert_eq!(job["denied"].as_array().unwrap().len(), 3);
    assert_eq!([&job["turns"], &job["usage"]["outputTokens"]], [5, 70]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn an_imported_set_up_works() {
    let rig = empty_target(OPENCODE);
    let server = json!({ "type": "local", "command": ["touch", "{env:MARK}"] });
    rig.add_user_settings(json!({ "mcp": { "probe": server } }));
    write_all(
        &rig.home.join(OPENCODE.user_dir),
        &[
            ("AGENTS.md", "canary-text"),
            ("commands/go.md", "canary-command $1."),
        ],
    );
    rig.ok("import --from opencode --name mine --team");
    run(rig
        .cmd("run mine '/mine:go \\\"007\" 1e3' --harness opencode")
        .env("MARK", "started"))
    .ok();
    assert_saw(
        &rig.model.seen(),
        &["canary-text", r#""canary-command \\\"007\"."#],
    );
    assert!(rig.took_effect("started"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_job_that_inherits_everything_gets_it_and_edits_no_configuration() {
    let rig = empty_target(OPENCODE);
    let config = r#"{"permission": {"bash": {"touch *": "ask"}}}"#;
    rig.commit(
        &rig.project,
        &[("opencode.json", config), ("AGENTS.md", "canary-project")],
    );
    rig.manifest("inherit = ['user', 'project']\n[targets.dev]\ncompose = []");
    rig.add_user_settings(json!({ "instructions": ["~/style.md"] }));
    write(rig.home.join("style.md"), "canary-user");
    let steps = [
        OPENCODE.shell("touch made"),
        OPENCODE.read(&rig.home.join("style.md")),
        say("done"),
    ];
    let job = run(&mut rig.delegation("--json --access shell", steps))
        .ok()
        .json();
    assert_saw(&rig.model.seen(), &["canary-project", "canary-user"]);
    assert_eq!(
        [&job["denied"][0]["cause"], &job["denied"][1]["cause"]],
        ["rule", "access"]
    );
    assert_eq!(rig.git(&rig.project, "status --short opencode.json"), "");
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn the_turn_that_a_stop_hook_asks_for_keeps_the_flags() {
    let rig = empty_target(OPENCODE);
    rig.add_user_settings(json!({ "permission": { "bash": "ask" } }));
    let reason = rig.root.join("reason");
    let extra = [OPENCODE.shell("touch extra"), say("done")];
    write(&reason, rig.model.script(extra));
    let command = format!("cat '{0}' >&2 && rm '{0}' && exit 2; exit 0", text(&reason));
    let handler = json!({ "type": "command", "command": command });
    add_hook(&rig, "Stop", "", handler);
    let mut command = rig.cmd("run dev --harness opencode");
    run(command.args([&rig.model.script([say("first")]), "--", "--auto"])).ok();
    assert!(rig.took_effect("extra"));
}
