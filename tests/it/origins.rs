//! Whose a setting is, and what a run takes from the checkout, with stand-in harnesses.

use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_has_none, link, text, write};

const LOCAL: &str = ".claude/settings.local.json";
const SETTINGS: &str = r#"{"apiKeyHelper": "a-helper", "permissions": {"deny": ["Bash(rm *)"]}}"#;

/// A project whose Claude Code prints its `--settings` file.
fn world() -> World {
    let world = World::bare();
    let claude = "#!/bin/sh\nwhile [ \"$1\" != --settings ]; do shift; done\ncat \"$2\"\n";
    world.program("claude", claude);
    world.own("", &[]);
    world
}

fn checkout() -> World {
    let world = world();
    world.commit(&world.project, &[]);
    world
}

/// Whether the local file counts as the user's. Its restriction holds either way.
#[track_caller]
fn is_users(world: &World) -> bool {
    let settings: Value = world.ok("run dev").json();
    assert_eq!(settings["permissions"]["deny"], json!(["Bash(rm *)"]));
    settings["apiKeyHelper"] == "a-helper"
}

#[test]
fn a_local_file_is_the_checkouts_while_git_tracks_it() {
    let world = checkout();
    write(world.project.join(LOCAL), SETTINGS);
    assert!(is_users(&world));
    world.git(&world.project, "add .claude");
    assert!(!is_users(&world));
    world.git(&world.project, "rm -rq --cached .claude");
    assert!(is_users(&world));
}

#[test]
fn a_local_file_behind_a_tracked_link_is_the_checkouts() {
    let world = checkout();
    write(world.home.join("other/settings.local.json"), SETTINGS);
    link("../other", world.project.join(".claude"));
    assert!(is_users(&world));
    world.git(&world.project, "add .claude");
    assert!(!is_users(&world));
}

#[test]
fn a_link_to_a_tracked_file_is_the_checkouts() {
    let world = checkout();
    world.commit(&world.project, &[("team.json", SETTINGS)]);
    link("../team.json", world.project.join(LOCAL));
    assert!(!is_users(&world));
}

#[test]
fn a_local_file_in_a_submodule_is_the_checkouts() {
    let world = checkout();
    let submodule = world.project.join(".claude");
    world.commit(&submodule, &[("settings.local.json", SETTINGS)]);
    world.git(&world.project, "add .claude");
    assert!(!is_users(&world));
}

#[test]
fn a_local_file_that_is_tracked_in_other_letters_is_the_checkouts() {
    let world = checkout();
    world.commit(&world.project, &[(".Claude/ſettings.LOCAL.json", SETTINGS)]);
    write(world.project.join(LOCAL), SETTINGS);
    assert!(!is_users(&world));
}

#[test]
fn a_local_file_in_no_checkout_is_the_users_once_they_trust_the_folder() {
    let world = world();
    write(world.project.join(LOCAL), SETTINGS);
    assert!(!is_users(&world));
    // A repository of dotfiles knows nothing of an archive that is unpacked below it.
    world.git(&world.home, "init -q");
    assert!(!is_users(&world));
    let state = json!({ "projects": { text(&world.project): { "hasTrustDialogAccepted": true } } });
    write(world.home.join(".claude.json"), state.to_string());
    assert!(is_users(&world));
}

#[test]
fn a_warm_run_knows_whose_a_local_file_is_without_git() {
    let world = checkout();
    write(world.project.join(LOCAL), SETTINGS);
    assert_has(&world.ok("-v run dev").stderr, &["ls-files"]);
    fs_err::remove_file(world.root.join("bin/git")).unwrap();
    let warm = world.ok("-v run dev").says(&["a-helper"]);
    assert_has_none(&warm.stderr, &["ls-files"]);
}
