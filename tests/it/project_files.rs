//! Which files of a project's space are locked, delivered and exported, and who may read them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{World, assert_has_none, chmod, contents, holds, link, read, text, write};

#[test]
fn ignored_files_are_named_and_reach_neither_the_lock_nor_a_copy() {
    let world = World::new();
    let space = world.own("", &[("commands/hi.md", "Hi"), ("kept.log", "kept")]);
    world.commit(&world.project, &[]);
    link("../../.env", space.join("linked"));
    world.commit(
        &world.project,
        &[(".gitignore", ".env\n*.log\nvenv/\nnode_modules\n")],
    );
    world.ok("install");
    world.commit(&world.project, &[]);
    let lock = world.lock_text();

    for file in [".env", "new/.env", "venv/lib/x", "../../.env"] {
        write(space.join(file), "CANARY");
    }
    write(space.join("node_modules/m/index.js"), "PACKAGE");
    let named = [
        "`.env` is ignored by git",
        "`new/.env`",
        "`venv`",
        "`linked`",
    ];
    world.ok("run dev --frozen").warns(&named);
    world.ok("lint").says(&named);
    world.ok("install");
    assert_eq!(world.lock_text(), lock);
    let plugin = world.plugins("dev").remove(0);
    assert_eq!(read(plugin.join("kept.log")), "kept");
    assert_eq!(read(plugin.join("node_modules/m/index.js")), "PACKAGE");
    world.ok("build dev --output ../out/built");
    world.ok("export dev --output ../out/target").warns(&named);
    world
        .ok("export spaces/own --output ../out/folder")
        .warns(&named);
    assert_eq!(holds(&world.home.join("out"), "CANARY"), None);
    assert_eq!(holds(&world.home.join("out/target"), "PACKAGE"), None);
    assert_eq!(holds(&world.store, "CANARY"), None);

    let clone = world.elsewhere("clone", Some("second"));
    clone.git(
        &clone.project,
        &format!("clone -q '{}' .", text(&world.project)),
    );
    clone.ok("run dev --frozen");
}

#[test]
fn a_run_notices_when_git_starts_or_stops_ignoring_a_file() {
    let world = World::new();
    let space = world.own("", &[("data/a.log", "a")]);
    world.git(&world.project, "init -q");
    let delivers = |file: &str| {
        // The second run is the one that may be warm.
        let first = world.plugins("dev");
        assert_eq!(world.plugins("dev"), first);
        first[0].join(file).exists()
    };
    assert!(delivers("data/a.log"));
    write(world.project.join(".gitignore"), "*.log\n");
    assert!(!delivers("data/a.log"));
    write(space.join("data/b.txt"), "b");
    assert!(delivers("data/b.txt"));
    world.git(&world.project, "add -f spaces/own/data/a.log");
    assert!(delivers("data/a.log"));
}

#[test]
fn a_space_that_is_ignored_as_a_whole_keeps_its_files() {
    for pattern in ["spaces/", "/spaces/own", "*"] {
        let world = World::new();
        world.own("", &[("commands/which.md", "own")]);
        world.commit(&world.project, &[(".gitignore", pattern)]);
        assert_eq!(world.ok("install").stderr, "", "{pattern}");
        assert_eq!(world.delivered("dev"), ["own"], "{pattern}");
    }
}

#[test]
fn a_lock_whose_hash_covers_ignored_files_stays_valid() {
    let world = World::new();
    let space = world.own("", &[(".env", "K=v")]);
    // Outside a checkout nothing is ignored, which gives the hash that release 0.7 wrote anywhere.
    world.ok("install");
    let lock = world.lock_text();
    world.commit(&world.project, &[(".gitignore", ".env\n")]);
    world.ok("install --locked");
    world.ok("verify");
    let fresh_store = world.elsewhere("home/my prøject", Some("second"));
    assert!(!fresh_store.plugins("dev --frozen")[0].join(".env").exists());
    assert_eq!(world.lock_text(), lock);

    write(space.join("commands/new.md"), "New");
    world.asp("install --locked").fails(&["out of date"]);
}

#[test]
fn compiled_files_are_named_and_linked_packages_are_delivered() {
    let world = World::new();
    let space = world.own("", &[]);
    world.ok("install");
    write(space.join("Tool.class"), "x");
    write(space.join("__pycache__/tool.pyc"), "x");
    write(world.project.join("node_modules/m/index.js"), "m");
    link("../../node_modules", space.join("node_modules"));
    link(&world.root, space.join("scripts/node_modules"));
    let ran = world
        .ok("run dev --frozen")
        .warns(&["`Tool.class`", "`scripts/node_modules`"]);
    assert_has_none(&ran.stderr, &["tool.pyc"]);
    assert_eq!(
        read(world.plugins("dev")[0].join("node_modules/m/index.js")),
        "m"
    );
}

/// The files below `dir` that hold `CANARY`, each with the rights of its group and of others.
fn rights_of_others(dir: &Path) -> Vec<(String, u32)> {
    let mut found = Vec::new();
    for (path, bytes) in contents(dir) {
        if String::from_utf8_lossy(&bytes).contains("CANARY") {
            let mode = dir.join(&path).metadata().unwrap().permissions().mode();
            found.push((text(&path).to_owned(), mode & 0o077));
        }
    }
    found
}

#[test]
fn a_private_file_is_private_in_every_copy_and_in_what_is_made_from_it() {
    let world = World::new();
    let private = [
        ("key", "CANARY"),
        ("scripts/run.sh", "#!/bin/sh\n# CANARY"),
        ("AGENT.md", "CANARY"),
        ("commands/go.md", "CANARY"),
        (
            "mcp/mcp.json",
            r#"{"mcpServers": {"s": {"command": "s", "args": ["CANARY"]}}}"#,
        ),
    ];
    let space = world.own("", &private);
    write(space.join("vault/open"), "CANARY");
    chmod(space.join("vault"), 0o700);
    for (file, text) in private {
        chmod(
            space.join(file),
            if text.starts_with("#!") { 0o700 } else { 0o600 },
        );
    }
    for harness in ["claude", "codex", "copilot"] {
        world.ok(&format!("run dev --harness {harness}"));
        world.ok(&format!(
            "build dev --harness {harness} --output ../out/{harness}"
        ));
    }
    world.ok("export dev --output ../out/exported");
    world.ok("verify");
    for dir in [world.store.clone(), world.home.join("out")] {
        let mut copies = rights_of_others(&dir);
        assert!(copies.len() > private.len());
        copies.retain(|(_, rights)| *rights != 0);
        assert_eq!(copies, []);
    }
}

#[test]
fn making_a_file_private_changes_the_copy_and_not_the_lock() {
    let world = World::new();
    let space = world.own("", &[("key", "CANARY")]);
    world.ok("run dev");
    chmod(space.join("key"), 0o600);
    let plugin = world.plugins("dev --frozen").remove(0);
    assert_eq!(rights_of_others(&plugin), [("key".to_owned(), 0)]);
}

#[test]
fn a_folder_with_an_at_sign_in_its_path_can_be_added_and_removed() {
    let world = World::new();
    world.own("", &[("commands/which.md", "own")]);
    let dir = world.project.join("packages/@acme/tools");
    write(dir.join("space.toml"), "schema = 1\nid = 'tools'");
    write(dir.join("commands/which.md"), "tools");
    world.ok("add ./packages/@acme/tools");
    assert_eq!(world.delivered("dev --frozen"), ["own", "tools"]);
    world.ok("remove tools");
    assert_eq!(world.delivered("dev"), ["own"]);
}
