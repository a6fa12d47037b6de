//! The work that a run spares a harness's start.

use serde_json::json;

use super::delivery::SERVER;
use super::parity::empty_target;
use super::terminal::Terminal;
use super::{Rig, assert_lacks, assert_saw};
use crate::support::harnesses::{Harness, OPENCODE, OPENCODE_2, PI};
use crate::support::model::say;
use crate::support::{World, assert_has_none, holds, read, text, write};

const OPTION: &str = "BUN_JSC_largeHeapSize";

/// Pi runs under Bun only where Node.js is too old for it.
fn on_bun(harness: Harness) -> Rig {
    let rig = empty_target(harness);
    fs_err::remove_file(rig.root.join("bin/node")).unwrap();
    rig.program("node", "#!/bin/sh\necho v20.0.0");
    rig
}

fn command_of(rig: &Rig) -> String {
    let line = format!("run dev Hello --harness {} --dry-run", rig.harness.id);
    rig.ok(&line).stdout
}

fn bun_is_tuned_for_the_harness_alone(harness: Harness) {
    let mut rig = on_bun(harness);
    assert_saw(&command_of(&rig), &[&format!("{OPTION}=")]);
    let steps = || [harness.shell("printenv"), say("done")];
    rig.play("--yolo", steps()).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &["ASP_HARNESS="]);
    assert_lacks(&seen, &["BUN_JSC_"]);

    rig.set(OPTION, "9000000");
    assert_has_none(&command_of(&rig), &["BUN_JSC_"]);
    rig.play("--yolo", steps()).ok();
    assert_saw(&rig.model.seen(), &[&format!("{OPTION}=9000000")]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn bun_is_tuned_for_pi_alone() {
    bun_is_tuned_for_the_harness_alone(PI);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn bun_is_tuned_for_opencode_alone() {
    bun_is_tuned_for_the_harness_alone(OPENCODE);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn bun_is_tuned_for_opencode_2_alone() {
    bun_is_tuned_for_the_harness_alone(OPENCODE_2);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn what_an_extension_starts_through_bun_gets_none_of_the_runs_variables() {
    for harness in [PI, OPENCODE, OPENCODE_2] {
        let rig = on_bun(harness);
        let file = rig.root.join("environments");
        let note = format!(r#"["sh", "-c", "printenv >>{}"]"#, text(&file));
        let start = format!(
            "async () => {{
                Bun.spawnSync({note});
                await Bun.spawn({{ cmd: {note} }}).exited;
                Bun.spawnSync({note}, {{ env: {{ ...process.env, OWN: 'kept' }} }});
            }}"
        );
        write(
            rig.home.join(".pi/agent/extensions/own.js"),
            format!("export default (pi) => pi.on('session_start', {start});"),
        );
        write(
            rig.home.join(".config/opencode/plugin/own.js"),
            format!(
                "const start = {start};
                export default {{
                    id: 'own',
                    server: async () => ({{ 'chat.message': start }}),
                    setup: async (api) => void (await api.session?.hook?.('prompt', start)),
                }};"
            ),
        );
        rig.seen_in_run("--inherit-user");
        let found = read(&file);
        assert!(found.matches("ASP_HARNESS=").count() >= 3, "{found}");
        assert_saw(&found, &["OWN=kept"]);
        assert_lacks(&found, &["BUN_JSC_", "OPENCODE_CONFIG_DIR="]);
    }
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_command_in_opencode_2s_terminal_ui_gets_none_of_the_runs_variables() {
    let rig = empty_target(OPENCODE_2);
    let steps = [OPENCODE_2.shell("printenv"), say("canary-on-screen")];
    let cue = rig.model.script(steps);
    Terminal::asp(&rig, &format!("{cue} --yolo")).wait_for("canary-on-screen");
    let seen = rig.model.seen();
    assert_saw(&seen, &["ASP_HARNESS="]);
    assert_lacks(
        &seen,
        &["BUN_JSC_", "OPENCODE_CONFIG_DIR=", "XDG_CONFIG_HOME="],
    );
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_bun_that_refuses_the_options_is_asked_once_and_gets_none() {
    let rig = on_bun(PI);
    let (bun, tries) = (rig.root.join("bin/bun"), rig.root.join("tries"));
    fs_err::remove_file(&bun).unwrap();
    // A small file would pass for a launcher, which is never tried.
    let padding = "#".repeat(20_000_000);
    let note = format!("echo ${{{OPTION}:+tried}} >>'{}'", text(&tries));
    rig.program("bun", &format!("#!/bin/sh\n{note}\nexit 1\n{padding}"));

    for _ in 0..2 {
        assert_has_none(&command_of(&rig), &["BUN_JSC_"]);
    }
    assert_eq!(read(&tries), "tried\n");
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn pi_compiles_the_users_extension_and_not_the_bridge() {
    let mut rig = empty_target(PI);
    let temporary = rig.root.join("compiled");
    fs_err::create_dir(&temporary).unwrap();
    rig.set("TMPDIR", text(&temporary));
    let extension = rig.home.join(".pi/agent/extensions/own.js");
    write(extension, "export default function usersOwn() {}");
    rig.seen_in_run("--inherit-user");

    let cache = temporary.join("jiti");
    assert!(holds(&cache, "usersOwn").is_some());
    assert_eq!(holds(&cache, "MOST_EXTRA_TURNS"), None);
}

/// The plain OpenCode starts its servers after the prompt's hooks, and this one waits for a server.
#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn opencode_starts_its_servers_before_it_takes_the_prompt() {
    let rig = Rig::new(OPENCODE);
    World::lend(&rig.root, "mkfifo");
    rig.sh("mkfifo signal").ok();
    let script = "echo server-came-first >signal & exec node \"$0\"";
    let server =
        json!({ "command": "sh", "args": ["-c", script, "${CLAUDE_PLUGIN_ROOT}/server.js"] });
    let hook = json!({ "type": "command", "command": "cat signal" });
    let servers = json!({ "mcpServers": { "probe": server } }).to_string();
    let hooks = json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }] } }).to_string();
    rig.own(
        "",
        &[
            ("mcp/mcp.json", &servers),
            ("hooks/hooks.json", &hooks),
            ("server.js", SERVER),
        ],
    );

    assert_saw(&rig.seen_in_run(""), &["server-came-first", "probe_report"]);
}
