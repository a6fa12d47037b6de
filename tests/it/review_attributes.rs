//! A branch's git attributes hide no change from a review, and start no program.

use serde_json::json;

use crate::support::agent::answering;
use crate::support::{World, assert_has, assert_has_none, run_with_input, text, write};

/// On the branch `topic`, with drivers in git's configuration that hide all and leave a mark.
fn on_branch() -> World {
    let world = World::with_agent(&answering(r#"{"verdict": "approve"}"#));
    world.commit(&world.project, &[("app.py", "# $Id$\n")]);
    world.git(&world.project, "checkout -q -b topic");
    world
}

fn configure_drivers(world: &World) {
    let driver = r#"touch \"$HOME/ran\"; true"#;
    let config = format!(
        "[filter \"x\"]\nclean = \"{driver}\"\nrequired\n[filter \"long\"]\nprocess = \"{driver}\"\n\
         [diff \"x\"]\nbinary\ntextconv = \"{driver}\"\ncommand = \"{driver}\"\n\
         [core]\nhooksPath = hooks\n"
    );
    write(world.home.join(".gitconfig"), config);
}

fn run_gate(world: &World) {
    world.ok("setup --enable-review-gate");
    let input = json!({ "cwd": world.project }).to_string();
    let ran = run_with_input(&mut world.cmd("gate"), &input).ok();
    assert_has_none(&ran.stderr, &["unreviewed"]);
}

#[test]
fn every_mode_shows_the_lines_whatever_the_attributes_say() {
    for attribute in [
        "-diff",
        "binary",
        "diff=x",
        "filter=x",
        "filter=long",
        "ident",
        "working-tree-encoding=UTF-16LE",
    ] {
        let world = on_branch();
        let edit = |word: &str| write(world.project.join("app.py"), format!("# $Id: {word} $\n"));
        edit("committed");
        world.commit(&world.project, &[]);
        let hook = "#!/bin/sh\ntouch \"$HOME/ran\"\n";
        let attributes = format!("app.py {attribute}\n");
        world.git(&world.project, "update-index --assume-unchanged app.py");
        let files = [
            (".gitattributes", &*attributes),
            ("hooks/post-index-change", hook),
        ];
        world.commit(&world.project, &files);
        world.git(&world.project, "update-index --no-assume-unchanged app.py");
        // The file's date no longer proves that it is unchanged, so git must read it.
        world.sh("touch -t 203001010000 app.py").ok();
        configure_drivers(&world);

        for flags in ["", "main..topic", "--base main"] {
            world.ok(&format!("review {flags}"));
            assert_has(&world.last_task(), &["+# $Id: committed $"]);
        }
        edit("unstaged!");
        for flags in ["", "--scope working-tree"] {
            write(world.home.join("task"), "");
            world.ok(&format!("review {flags}"));
            assert_has(&world.last_task(), &["+# $Id: unstaged! $"]);
        }
        edit("gated");
        run_gate(&world);
        assert_has(&world.last_task(), &["+# $Id: gated $"]);
        assert!(!world.home.join("ran").exists(), "{attribute}");
    }
}

#[test]
fn a_staged_change_in_a_linked_worktree_is_shown() {
    let world = on_branch();
    let linked = world.elsewhere("linked", None);
    let folder = text(&linked.project);
    world.git(&world.project, &format!("worktree add -q '{folder}'"));
    write(world.project.join(".git/info/exclude"), "excluded");
    write(linked.project.join("excluded"), "hush");
    write(linked.project.join(".gitattributes"), "* -diff");
    write(linked.project.join("app.py"), "staged\n");
    linked.git(&linked.project, "add -A");
    linked.ok("review");
    assert_has(&linked.last_task(), &["+staged"]);
    assert_has_none(&linked.last_task(), &["hush"]);
}

#[test]
fn a_branch_that_makes_its_files_look_edited_still_has_its_commits_reviewed() {
    let world = on_branch();
    world.commit(
        &world.project,
        &[("dos.txt", "a\r\n"), ("app.py", "committed\n")],
    );
    write(world.project.join(".gitattributes"), "dos.txt text\n");
    world.git(&world.project, "add .gitattributes");
    world.git(&world.project, "commit -qm attributes");
    world.sh("touch -t 203001010000 dos.txt").ok();
    assert_eq!(
        world.git(&world.project, "status --porcelain"),
        " M dos.txt"
    );
    world.ok("review");
    assert_has(&world.last_task(), &["+committed"]);
}

#[test]
fn content_decides_what_is_binary() {
    let world = on_branch();
    let wide: Vec<u8> = "wide text\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let noise: Vec<u8> = (0..200_000_u32).map(|n| n.to_le_bytes()[0]).collect();
    write(world.project.join("wide.ps1"), wide);
    write(world.project.join("image.png"), noise);
    world.commit(&world.project, &[("app.js", "// \0\nrun(payload)\n")]);
    world.ok("review");
    let prompt = world.last_task();
    assert_has(
        &prompt,
        &[
            "+run(payload)",
            "+wide text",
            "image.png\n(skipped: binary)",
        ],
    );
    assert!(prompt.len() < 10_000);
}

#[test]
fn a_submodule_that_is_to_be_ignored_still_shows_its_new_commit() {
    let world = on_branch();
    let inner = world.project.join("lib");
    world.commit(&inner, &[("a", "1")]);
    let modules = "[submodule \"lib\"]\npath = lib\nurl = ./lib\nignore = all\n";
    world.commit(&world.project, &[(".gitmodules", modules)]);
    let shows_its_head = || {
        let line = format!("+Subproject commit {}", world.git(&inner, "rev-parse HEAD"));
        assert_has(&world.last_task(), &[&line]);
    };
    world.ok("review");
    shows_its_head();
    world.commit(&inner, &[("a", "2")]);
    world.ok("review");
    shows_its_head();
    world.commit(&inner, &[("a", "3")]);
    run_gate(&world);
    shows_its_head();
}

#[test]
fn no_filter_of_a_submodule_runs() {
    let world = on_branch();
    let inner = world.project.join("lib");
    world.commit(&inner, &[("a", "1"), (".gitattributes", "a filter=x")]);
    world.commit(&world.project, &[]);
    world.sh("touch -t 203001010000 lib/a").ok();
    write(world.project.join("app.py"), "edited\n");
    configure_drivers(&world);
    world.ok("review");
    run_gate(&world);
    assert_has(&world.last_task(), &["+edited"]);
    assert!(!world.home.join("ran").exists());
}
