//! What is particular to Gemini CLI.

use serde_json::json;

use super::parity::{empty_target, everywhere};
use super::{Rig, assert_lacks, assert_saw};
use crate::support::harnesses::GEMINI;
use crate::support::model::{Step, say};
use crate::support::{read, run, skill, write, write_all};

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn keeps_the_policies_and_excluded_tools_of_the_user_and_the_project() {
    let rig = empty_target(GEMINI);
    rig.trust_project();
    let policy = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch denied'\n\
        decision = 'deny'\npriority = 0\n";
    write(rig.home.join(".gemini/policies/mine.toml"), policy);
    let excluded = json!({ "tools": { "exclude": ["write_file"] } });
    rig.add_settings(&rig.project.join(".gemini/settings.json"), excluded);
    let steps = [
        GEMINI.shell("touch denied"),
        GEMINI.write(&rig.project.join("written"), "x"),
        say("done"),
    ];
    let made = || ["denied", "written"].map(|file| rig.took_effect(file));
    everywhere(&rig, "--yolo", &steps, |side| {
        assert_eq!(made(), [false; 2], "{side}")
    });
    run(&mut rig.delegation("--access shell", steps.clone())).ok();
    assert_eq!(made(), [false; 2]);
    rig.play("--yolo --pure", steps)
        .ok()
        .warns(&["drops restrictions"]);
    assert_eq!(made(), [true; 2]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn neither_plan_mode_nor_a_list_of_tools_widens_a_run() {
    let rig = empty_target(GEMINI);
    rig.trust_project();
    let plan = |tool: &str, input| Step::Call(tool.to_owned(), input);
    let steps = [
        plan("enter_plan_mode", json!({ "reason": "r" })),
        GEMINI.write("plan.md".as_ref(), "A plan"),
        plan("exit_plan_mode", json!({ "plan_filename": "plan.md" })),
        GEMINI.shell("touch made"),
        say("done"),
    ];
    rig.play_plain("", steps.clone()).ok();
    assert!(rig.took_effect("made"));
    rig.play("", steps.clone()).ok();
    run(&mut rig.delegation("--read-only", steps)).ok();
    assert!(!rig.took_effect("made"));

    // Gemini approves each tool that this list has.
    let listed = json!({ "tools": { "core": ["run_shell_command"] } });
    let steps = [GEMINI.shell("touch made"), say("done")];
    rig.add_settings(&rig.project.join(".gemini/settings.json"), listed.clone());
    rig.play_plain("", steps.clone()).ok();
    assert!(rig.took_effect("made"));
    rig.play("", steps.clone()).ok();
    rig.add_user_settings(listed);
    run(&mut rig.delegation("--read-only", steps)).ok();
    assert!(!rig.took_effect("made"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_trusted_projects_hooks_run_only_if_they_are_inherited() {
    let rig = empty_target(GEMINI);
    rig.trust_project();
    let hook = json!({ "type": "command", "command": "touch hooked" });
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } });
    rig.add_settings(&rig.project.join(".gemini/settings.json"), hooks);
    rig.play_plain("", [say("done")]).ok();
    assert!(rig.took_effect("hooked"));
    rig.seen_in_run("");
    assert!(!rig.took_effect("hooked"));
    rig.seen_in_run("--inherit project:hooks");
    assert!(rig.took_effect("hooked"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_read_only_job_takes_nothing_from_the_project_and_keeps_its_rules() {
    let rig = Rig::new(GEMINI);
    rig.own("[settings.permissions]\ndeny = ['Read(private.txt)']", &[]);
    rig.add_user_settings(
        json!({ "security": { "allowedExtensions": ["^https://example.com/"] } }),
    );
    write_all(
        &rig.project,
        &[
            ("GEMINI.md", "ambient-text"),
            (".gemini/.env", "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:1"),
            ("private.txt", "ambient-private"),
        ],
    );
    let cue = rig
        .model
        .script([GEMINI.read(&rig.project.join("private.txt")), say("done")]);
    rig.ok(&format!(
        "delegate dev --harness gemini --read-only -- see @private.txt {cue}"
    ));
    let seen = rig.model.seen();
    assert_saw(&seen, &["denied by the rule"]);
    assert_lacks(&seen, &["ambient-"]);
    rig.prompt("", "hello")
        .fails(&[".gemini/.env", "trust this folder"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn an_imported_set_up_works() {
    let rig = empty_target(GEMINI);
    let hook = json!({ "type": "command", "command": "grep -q run_shell_command && echo no >&2 && exit 2" });
    rig.add_user_settings(json!({ "hooks": { "BeforeTool": [{ "hooks": [hook] }] } }));
    write_all(
        &rig.home.join(".gemini"),
        &[
            ("GEMINI.md", "canary-text"),
            ("skills/s/SKILL.md", &skill("s", "canary-skill")),
            ("commands/git/go.toml", "prompt = 'canary-command {{args}}'"),
        ],
    );
    rig.ok("import --from gemini --name mine --team");
    assert!(read(rig.project.join("spaces/mine/hooks/hooks.json")).contains("BeforeTool"));
    let cue = rig.model.script([GEMINI.shell("touch made"), say("done")]);
    rig.ok(&format!(
        "run mine '/mine:git:go {cue}' --harness gemini --yolo"
    ));
    assert_saw(
        &rig.model.seen(),
        &["canary-text", "canary-skill", "canary-command"],
    );
    assert!(!rig.took_effect("made"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn inherited_instructions_keep_their_imports_and_a_task_attaches_no_file() {
    let rig = empty_target(GEMINI);
    rig.manifest("inherit = ['user']\n[targets.dev]\ncompose = []");
    write_all(
        &rig.home.join(".gemini"),
        &[("GEMINI.md", "@./style.md"), ("style.md", "canary-style")],
    );
    write(rig.project.join("secret.txt"), "canary-secret");
    rig.ok("delegate dev --harness gemini 'See @secret.txt'");
    let seen = rig.model.seen();
    assert_saw(&seen, &["canary-style"]);
    assert_lacks(&seen, &["canary-secret", "Import failed"]);
}
