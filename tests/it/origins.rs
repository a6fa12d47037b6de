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

#[test]
fn no_key_does_more_in_the_merged_file_than_in_its_own() {
    let world = checkout();
    let settings = json!({
        "model": "theirs",
        "neverHeardOf": "gained",
        "processWrapper": "gained",
        "env": { "PLAIN": "theirs", "CLAUDE_CODE_PROCESS_WRAPPER": "gained" },
        "permissions": { "defaultMode": "bypassPermissions" },
        "sandbox": { "excludedCommands": ["gained"] },
    });
    write(
        world.project.join(".claude/settings.json"),
        settings.to_string(),
    );
    let merged = world.ok("run dev --inherit project:settings,project:permissions");
    assert_has_none(&merged.stdout, &["gained", "bypassPermissions"]);
    assert_eq!(merged.json()["model"], "theirs");
    assert_eq!(merged.json()["env"], json!({ "PLAIN": "theirs" }));

    write(world.project.join(LOCAL), settings.to_string());
    let merged = world.ok("run dev").says(&["neverHeardOf"]);
    assert_has_none(
        &merged.stdout,
        &["processWrapper", "PROCESS_WRAPPER", "bypassPermissions"],
    );
}

#[test]
fn a_project_displaces_only_what_it_sets() {
    let world = checkout();
    let own = json!({ "model": "mine", "modelOverrides": { "a": "mine", "b": "mine" } });
    write(world.home.join(".claude/settings.json"), own.to_string());
    let project = world.project.join(".claude/settings.json");
    write(
        &project,
        r#"{"model": "theirs", "modelOverrides": {"a": "theirs"}}"#,
    );
    let merged = world.ok("run dev --inherit project").json();
    assert_eq!(merged["model"], Value::Null);
    assert_eq!(merged["modelOverrides"], json!({ "b": "mine" }));

    // Claude Code will drop this file.
    write(&project, r#"{"model": "theirs", "verbose": "yes"}"#);
    assert_eq!(
        world.ok("run dev --inherit project").json()["model"],
        "mine"
    );
}

#[test]
fn a_tracked_local_file_is_not_let_in_as_local() {
    let world = World::new();
    world.own("", &[]);
    world.commit(&world.project, &[(LOCAL, SETTINGS)]);
    world
        .ok("run dev --inherit local")
        .says(&["--setting-sources\n\n"]);
    world
        .ok("run dev --inherit local,project")
        .says(&["project,local"]);
}

#[test]
fn a_projects_restriction_of_the_wrong_shape_cannot_undo_the_users() {
    let world = World::new();
    world.own("", &[]);
    for (harness, file, settings) in [
        (
            "codex",
            ".codex/config.toml",
            "shell_environment_policy.exclude = 1",
        ),
        (
            "copilot",
            ".github/copilot/settings.json",
            r#"{"deniedUrls": null}"#,
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"privacy": {"usageStatisticsEnabled": "no"}}"#,
        ),
        (
            "opencode",
            "opencode.json",
            r#"{"disabled_providers": [1]}"#,
        ),
        ("pi", ".pi/settings.json", r#"{"enableAnalytics": "no"}"#),
    ] {
        write(world.project.join(file), settings);
        world
            .asp(&format!("run dev --harness {harness}"))
            .fails(&[file, "must be"]);
    }
}
