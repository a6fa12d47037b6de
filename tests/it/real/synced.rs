//! `asp run` in a project that has synced files.

use serde_json::json;

use super::{Rig, on_every_harness};
use crate::support::model::say;
use crate::support::{read, skill};

on_every_harness!(a_run_that_inherits_them_gets_each_part_once);

fn a_run_that_inherits_them_gets_each_part_once(rig: Rig) {
    let hook =
        json!({ "type": "command", "command": "echo fired >> \"$CLAUDE_PROJECT_DIR/count\"" });
    let hooks = json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } });
    let files = [
        ("AGENT.md", "CANARY-INSTRUCTIONS"),
        ("skills/s/SKILL.md", &skill("s", "CANARY-SKILL")),
        ("hooks/hooks.json", &hooks.to_string()),
    ];
    rig.own("", &files);
    rig.ok("sync --for claude,codex,copilot");
    rig.trust_project();
    for flags in ["", "--inherit-project"] {
        let steps = [rig.harness.shell("true"), say("done")];
        rig.play(&format!("--yolo {flags}"), steps).ok();
        let seen = rig.model.seen();
        let last_request = seen.lines().last().unwrap();
        for canary in ["CANARY-INSTRUCTIONS", "CANARY-SKILL"] {
            assert_eq!(last_request.matches(canary).count(), 1, "{canary} {flags}");
        }
        assert_eq!(read(rig.project.join("count")), "fired\n", "{flags}");
        assert!(rig.took_effect("count"));
    }
}
