//! Guards that fail, guards in a skill's frontmatter, and a server's helper for its headers.

use serde_json::json;

use super::terminal::Terminal;
use super::{Rig, assert_saw, on_every_harness};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI};
use crate::support::model::{Step, say};
use crate::support::{holds, run};

on_every_harness!(
    a_broken_guard_is_reported,
    a_broken_guard_is_reported_when_arguments_ask_for_no_ui,
    a_call_is_refused_once_asp_is_gone,
    a_skills_guard_holds_once_it_is_invoked,
);

/// asp runs a guard in Gemini's format on every harness.
pub fn add_guard(rig: &Rig, command: &str) {
    let hook = json!({ "type": "command", "command": command });
    let hooks = json!({ "hooks": { "BeforeTool": [{ "hooks": [hook] }] } });
    rig.own("", &[("hooks/hooks.json", &hooks.to_string())]);
}

fn a_call_is_refused_once_asp_is_gone(rig: Rig) {
    add_guard(&rig, "true");
    let cue = rig.model.script([
        rig.harness.shell("rm copy-of-asp"),
        rig.harness.shell("touch unchecked"),
        say("done"),
    ]);
    let harness = rig.harness.id;
    rig.sh(&format!(
        "cp \"$ASP\" copy-of-asp && ./copy-of-asp run dev --harness {harness} --yolo {cue}"
    ))
    .ok()
    .says(&["done"]);
    assert!(!rig.took_effect("copy-of-asp"));
    assert!(!rig.took_effect("unchecked"));
}

fn a_broken_guard_is_reported(rig: Rig) {
    add_guard(&rig, "no-such-interpreter guard");
    let steps = [rig.harness.shell("touch free"), say("done")];
    let warning = ["hook of own failed", "no-such-interpreter"];
    let ran = rig.play("--yolo", steps.clone()).ok().warns(&warning);
    assert_eq!(ran.stdout, "done\n");
    assert!(rig.took_effect("free"));
    run(&mut rig.delegation("--yolo", steps))
        .ok()
        .warns(&warning);
}

fn a_broken_guard_is_reported_when_arguments_ask_for_no_ui(rig: Rig) {
    // Only a harness with a program of its own takes arguments.
    if !rig.harness.has_program {
        return;
    }
    add_guard(&rig, "no-such-interpreter guard");
    let (harness, (_, headless)) = (rig.harness.id, rig.harness.plain);
    let arguments = || {
        let cue = rig.model.script([rig.harness.shell("true"), say("done")]);
        format!("run dev --harness {harness} --yolo -- {headless} {cue}")
    };
    rig.ok(&arguments())
        .says(&["done"])
        .warns(&["hook of own failed"]);
    rig.ok("trust");
    Terminal::open(&rig, &format!("asp {}", arguments())).wait_for("hook of own failed");
}

fn a_skills_guard_holds_once_it_is_invoked(rig: Rig) {
    let skill = "---\nname: careful\ndescription: d\nhooks:\n  PreToolUse:\n    - matcher: Bash\n      \
        hooks: [{type: command, command: 'echo canary-$((1+1)) >&2; exit 2'}]\n---\nTake care.\n";
    let space = rig.own("", &[("skills/careful/SKILL.md", skill)]);
    let touch = |file| rig.harness.shell(&format!("touch {file}"));
    let cue = rig.model.script([touch("after"), say("done")]);
    rig.prompt("--yolo", &format!("/own:careful {cue}")).ok();
    assert!(!rig.took_effect("after"));
    assert_saw(&rig.model.seen(), &["canary-2"]);

    let invoke = if rig.harness == CLAUDE {
        Step::Call("Skill".into(), json!({ "skill": "own:careful" }))
    } else if rig.harness == COPILOT {
        Step::Call("skill".into(), json!({ "skill": "careful" }))
    } else if rig.harness == GEMINI {
        Step::Call("activate_skill".into(), json!({ "name": "careful" }))
    } else if rig.harness == OPENCODE {
        Step::Call("skill".into(), json!({ "name": "careful" }))
    } else {
        rig.harness.read(&space.join("skills/careful/SKILL.md"))
    };
    rig.play(
        "--yolo",
        [touch("before"), invoke, touch("after"), say("done")],
    )
    .ok();
    assert_eq!(
        ["before", "after"].map(|file| rig.took_effect(file)),
        [true, false]
    );
}

/// Claude Code runs the helper by itself.
#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_headers_helper_is_run_or_named() {
    for harness in [CODEX, PI, COPILOT] {
        check_headers_helper(Rig::new(harness));
    }
}

fn check_headers_helper(mut rig: Rig) {
    // The fake model is no MCP server, but it keeps the headers of every request.
    let servers = json!({ "mcpServers": { "remote": {
        "type": "http",
        "url": format!("{}/mcp", rig.model.url),
        "headersHelper": "sh ${CLAUDE_PLUGIN_ROOT}/headers.sh",
    }}});
    let script = r#"echo "{\"Authorization\": \"Bearer $SEED-$CLAUDE_CODE_MCP_SERVER_NAME\"}""#;
    rig.own(
        "",
        &[
            ("mcp/mcp.json", &servers.to_string()),
            ("headers.sh", script),
        ],
    );
    rig.set("SEED", "hush$1");
    rig.set("EMPTY", "");
    let ran = rig.play("--yolo", [say("done")]).ok();
    if rig.harness == COPILOT {
        ran.warns(&["`headersHelper` of the MCP server `remote`"]);
    } else {
        assert_saw(&rig.model.seen(), &["Bearer hush$1-remote"]);
        assert_eq!(holds(&rig.store, "hush$1"), None);
    }
}
