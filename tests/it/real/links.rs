//! A home folder behind a symbolic link, as every temporary folder is on macOS.

use super::{Rig, assert_lacks, assert_saw, on_every_harness};
use crate::support::model::say;
use crate::support::{link, skill, text, write};

on_every_harness!(content_and_rules_work_behind_a_link);

fn content_and_rules_work_behind_a_link(mut rig: Rig) {
    let alias = rig.root.join("alias");
    link(&rig.root, &alias);
    rig.set("HOME", text(&alias.join("home")));
    rig.set("ASP_HOME", text(&alias.join("my störe")));
    rig.own(
        "[settings.permissions]\ndeny = ['Read(~/secret.txt)']",
        &[("skills/s/SKILL.md", &skill("s", "canary-skill"))],
    );
    write(rig.home.join("secret.txt"), "canary-secret");
    let read = |home: &std::path::Path| {
        rig.harness
            .shell(&format!("cat '{}/secret.txt'", text(home)))
    };
    let steps = [
        read(&rig.home),
        read(&alias.join("home")),
        rig.harness.shell("echo canary-$((1+1))"),
        say("done"),
    ];
    rig.play("--yolo", steps).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &["canary-skill", "canary-2"]);
    assert_lacks(&seen, &["canary-secret"]);
}
