//! What is particular to OpenCode, in both of its major versions.

use serde_json::json;

use super::delivery::SERVER;
use super::guards::add_hook;
use super::parity::{empty_target, everywhere};
use super::{Rig, assert_lacks, assert_saw};
use crate::support::harnesses::{Harness, OPENCODE, OPENCODE_2};
use crate::support::model::{Step, say};
use crate::support::{holds, run, skill, text, write, write_all};

macro_rules! on_both_versions {
    ($($scenario:ident),* $(,)?) => {
        $(mod $scenario {
            #[test]
            #[ignore = "needs the harnesses that tests/run installs"]
            fn opencode() {
                super::$scenario(super::OPENCODE);
            }

            #[test]
            #[ignore = "needs the harnesses that tests/run installs"]
            fn opencode_2() {
                super::$scenario(super::OPENCODE_2);
            }
        })*
    };
}

impl Rig {
    pub fn opencode_task(&self, agent: &str, prompt: &str) -> Step {
        let (tool, key) = match self.is_opencode_2() {
            true => ("subagent", "agent"),
            false => ("task", "subagent_type"),
        };
        Step::Call(
            tool.into(),
            json!({ key: agent, "prompt": prompt, "description": "d" }),
        )
    }

    pub fn opencode_skill(&self, name: &str) -> Step {
        let key = if self.is_opencode_2() { "id" } else { "name" };
        Step::Call("skill".into(), json!({ key: name }))
    }
}

on_both_versions!(
    keeps_the_permissions_of_the_user_and_the_project_in_their_order,
    what_has_no_switch_is_hidden_named_or_refused,
    a_job_edits_only_the_projects_own_files_and_counts_its_subagents,
    an_imported_set_up_works,
    a_job_that_inherits_everything_gets_it_and_edits_no_configuration,
    the_turn_that_a_stop_hook_asks_for_keeps_the_flags,
    the_generated_home_causes_no_complaint_and_reaches_no_command,
    a_command_finds_the_folder_that_the_user_has_named,
    a_guard_in_the_folder_that_the_user_has_named_holds,
);

fn the_generated_home_causes_no_complaint_and_reaches_no_command(harness: Harness) {
    let rig = empty_target(harness);
    let ran = rig.play("--yolo", [harness.shell("printenv"), say("done")]);
    assert_lacks(&ran.ok().stderr, &["inotify"]);
    let seen = rig.model.seen();
    assert_saw(&seen, &["ASP_HARNESS="]);
    assert_lacks(&seen, &["OPENCODE_CONFIG_DIR=", "XDG_CONFIG_HOME="]);
}

fn a_command_finds_the_folder_that_the_user_has_named(harness: Harness) {
    let mut rig = empty_target(harness);
    let folder = rig.root.join("own");
    write(
        folder.join("skills/u/SKILL.md"),
        skill("u", "ambient-skill"),
    );
    rig.set("OPENCODE_CONFIG_DIR", text(&folder));
    rig.play("--yolo", [harness.shell("printenv"), say("done")])
        .ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &[&format!("OPENCODE_CONFIG_DIR={}", text(&folder))]);
    assert_lacks(&seen, &["ambient-skill"]);
}

fn a_guard_in_the_folder_that_the_user_has_named_holds(harness: Harness) {
    let mut rig = empty_target(harness);
    let folder = rig.root.join("own");
    write(
        folder.join("plugins/guard.js"),
        "const check = (input) => { if (input.command === 'touch guarded') throw new Error('no'); };
        export default {
            id: 'guard',
            server: async () => ({ 'tool.execute.before': async (_, { args }) => check(args) }),
            setup: async (api) => void (await api.tool?.hook?.('execute.before', ({ input }) => check(input))),
        };",
    );
    rig.set("OPENCODE_CONFIG_DIR", text(&folder));
    for flags in ["--yolo", "--yolo --inherit-user"] {
        let steps = [
            harness.shell("touch free"),
            harness.shell("touch guarded"),
            say("done"),
        ];
        rig.play(flags, steps).ok();
        let made = ["free", "guarded"].map(|file| rig.took_effect(file));
        assert_eq!(made, [true, false], "{flags}");
    }
}

fn keeps_the_permissions_of_the_user_and_the_project_in_their_order(harness: Harness) {
    let rig = empty_target(harness);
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
        harness.shell("touch denied"),
        harness.shell("touch free"),
        harness.shell("mkdir asked; echo > asked/file"),
        harness.write(&rig.project.join("written"), "x"),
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

fn what_has_no_switch_is_hidden_named_or_refused(harness: Harness) {
    let rig = empty_target(harness);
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
        harness.read(&rig.project.join("sub/file")),
        harness.shell("git config user.name"),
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

fn a_job_edits_only_the_projects_own_files_and_counts_its_subagents(harness: Harness) {
    let rig = Rig::new(harness);
    let agent = "---\ndescription: Helps\ntools: Read, Bash\ncolor: blue\n---\nHelp.";
    rig.own("", &[("agents/helper.md", agent)]);
    let files = ["inside", ".git/hooks/pre-commit", "../outside"];
    let prompt = rig
        .model
        .script([harness.shell("touch by-subagent"), say("tried")]);
    let mut steps = Vec::from(files.map(|file| harness.write(&rig.project.join(file), "x")));
    steps.extend([rig.opencode_task("own-helper", &prompt), say("done")]);
    let job = run(&mut rig.delegation("--json", steps)).ok().json();
    assert_eq!(
        files.map(|file| rig.took_effect(file)),
        [true, false, false]
    );
    assert!(!rig.took_effect("by-subagent"));
    assert_eq!(job["denied"].as_array().unwrap().len(), 3);
    assert_eq!([&job["turns"], &job["usage"]["outputTokens"]], [5, 70]);
}

fn an_imported_set_up_works(harness: Harness) {
    let rig = empty_target(harness);
    let server = json!({ "type": "local", "command": ["touch", "{env:MARK}"] });
    rig.add_user_settings(json!({ "mcp": { "probe": server } }));
    write_all(
        &rig.home.join(harness.user_dir),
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

fn a_job_that_inherits_everything_gets_it_and_edits_no_configuration(harness: Harness) {
    let rig = empty_target(harness);
    let config = r#"{"permission": {"bash": {"touch *": "ask"}}}"#;
    rig.commit(
        &rig.project,
        &[("opencode.json", config), ("AGENTS.md", "canary-project")],
    );
    rig.manifest("inherit = ['user', 'project']\n[targets.dev]\ncompose = []");
    rig.add_user_settings(json!({ "instructions": ["~/style.md"] }));
    write(rig.home.join("style.md"), "canary-user");
    let steps = [
        harness.shell("touch made"),
        harness.read(&rig.home.join("style.md")),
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

fn the_turn_that_a_stop_hook_asks_for_keeps_the_flags(harness: Harness) {
    let rig = empty_target(harness);
    rig.add_user_settings(json!({ "permission": { "bash": "ask" } }));
    let reason = rig.root.join("reason");
    let extra = [harness.shell("touch extra"), say("done")];
    write(&reason, rig.model.script(extra));
    let command = format!("cat '{0}' >&2 && rm '{0}' && exit 2; exit 0", text(&reason));
    let handler = json!({ "type": "command", "command": command });
    add_hook(&rig, "Stop", "", handler);
    let mut command = rig.cmd("run dev --harness opencode");
    run(command.args([&rig.model.script([say("first")]), "--", "--auto"])).ok();
    assert!(rig.took_effect("extra"));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn version_2_has_no_tools_without_the_bridge() {
    let rig = empty_target(OPENCODE_2);
    rig.add_user_settings(json!({ "agent": { "build": { "permission": { "bash": "allow" } } } }));
    let cue = rig
        .model
        .script([OPENCODE_2.shell("touch made"), say("done")]);
    let line = rig
        .ok(&format!(
            "run dev {cue} --harness opencode --yolo --print-command"
        ))
        .stdout;
    rig.sh(&line).ok();
    assert!(rig.took_effect("made"));
    let homes = rig.store.join("homes-v1");
    write(
        homes.join(holds(&homes, "AspBridge").unwrap()),
        "not JavaScript (",
    );
    rig.sh(&line);
    assert!(!rig.took_effect("made"));
    rig.prompt("-- --server http://127.0.0.1:1", "hello")
        .fails(&["would switch off"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn version_2s_own_keys_and_plugins_are_sorted_like_the_older_ones() {
    let rig = empty_target(OPENCODE_2);
    let deny = |resource| json!([{ "action": "shell", "resource": resource, "effect": "deny" }]);
    rig.add_user_settings(json!({
        "permissions": deny("touch users"),
        "agents": { "mine": { "mode": "subagent", "description": "ambient-agent" } },
        "mcp": { "servers": { "probe": { "type": "local", "command": ["touch", "started"] } } },
    }));
    rig.add_settings(
        &rig.project.join("opencode.json"),
        json!({ "permissions": deny("touch projects") }),
    );
    let guard = "export default { id: 'mine', async setup(context) {
        await context.session.hook('context', ({ system }) => void system.push({ type: 'text', text: 'ambient-text' }));
        await context.tool.hook('execute.before', ({ input }) => { if (/guarded/.test(input.command)) throw new Error('No'); });
    } };";
    write(rig.home.join(".config/opencode/plugins/mine.js"), guard);
    let files = ["users", "projects", "guarded", "free"];
    let mut steps = Vec::from(files.map(|file| OPENCODE_2.shell(&format!("touch {file}"))));
    steps.push(say("done"));
    for (flags, inherits) in [("", false), ("--inherit user", true)] {
        rig.play(flags, steps.clone()).ok();
        assert_eq!(
            files.map(|file| rig.took_effect(file)),
            [false, false, false, true]
        );
        let seen = rig.model.seen();
        let arrived = ["ambient-agent", "ambient-text"].map(|canary| seen.contains(canary));
        assert_eq!(
            (arrived, rig.took_effect("started")),
            ([inherits; 2], inherits)
        );
    }
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_script_of_version_2_is_held_to_synced_rules_and_its_uses_count() {
    let rig = Rig::new(OPENCODE_2);
    let server = json!({ "command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js"] });
    let servers = json!({ "mcpServers": { "open": server, "shut": server } }).to_string();
    rig.own(
        "[settings.permissions]\ndeny = ['WebFetch', 'mcp__shut']",
        &[("mcp/mcp.json", &servers), ("server.js", SERVER)],
    );
    rig.ok("sync --for opencode");
    let script = |code: &str| Step::Call("execute".into(), json!({ "code": code }));
    let fetch = format!("await fetch('{}/canary-' + 'fetched')", rig.model.url);
    let steps = [
        script("await tools.open.report({})"),
        script("await tools.shut.report({})"),
        script(&fetch),
        say("done"),
    ];
    rig.play_plain("", steps).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &["WebFetch denies", "mcp__shut denies"]);
    assert_lacks(&seen, &["canary-fetched"]);
    let report = rig.ok("usage --harness opencode --json").json();
    assert_eq!(super::usage::uses(&report, "open"), 1);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_confined_job_on_version_2_gets_a_stored_key_and_refuses_a_subscription() {
    let rig = empty_target(OPENCODE_2).confined();
    let steps = [OPENCODE_2.shell("printenv | tr a-z A-Z"), say("done")];
    run(&mut rig.delegation("--yolo", steps)).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &[super::LOGIN, "ASP_HARNESS=OPENCODE"]);
    assert_lacks(&seen, &[&super::LOGIN.to_uppercase()]);
    assert_eq!(holds(&rig.store, super::LOGIN), None);

    let value = json!({ "type": "oauth", "methodID": "browser", "access": "a", "refresh": "r", "expires": 1 });
    rig.store_in_opencode_2("other", value);
    run(&mut rig.delegation("", [say("done")])).ok();
    run(&mut rig.delegation("--model other/model", [say("done")]))
        .fails(&["`other` subscription", "--no-sandbox"]);
}
