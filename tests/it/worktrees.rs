//! A worktree for each job, and many jobs at once.

use serde_json::json;

use crate::support::{
    World, assert_has, assert_has_none, contents, finish, force_remove, is_alive, read, signal,
    spawn, write,
};

/// Its task is a shell command.
pub fn editor() -> World {
    World::with_agent("eval \"$task\" && answer done")
}

pub fn job(world: &World, flags: &str, task: &str) -> String {
    world
        .ok(&format!("delegate dev --json {flags} -- \"{task}\""))
        .json()["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_job_starts_from_the_current_state_and_touches_nothing() {
    let world = editor();
    let file = "file.txt";
    world
        .sh("echo stashed > file.txt \
             && git -c user.name=T -c user.email=t@example.com stash -q \
             && echo staged > staged && git add staged && echo loose > loose")
        .ok();
    let state = || {
        (
            fs_err::read(world.project.join(".git/index")).unwrap(),
            world.git(&world.project, "stash list"),
            read(world.project.join(file)),
        )
    };
    let before = state();
    let id = job(
        &world,
        "--worktree",
        "cat staged loose > both && printf '\\\\0' > binary && rm file.txt",
    );
    assert_eq!(state(), before);
    assert!(!world.project.join("both").exists());
    assert_eq!(
        world.ok(&format!("jobs diff {id} --json")).json()["files"],
        json!(["binary", "both", file])
    );

    let resumed = job(&world, "--resume", "echo again >> both");
    world.asp(&format!("jobs prune {id}")).ok();
    world
        .asp(&format!("jobs prune {resumed}"))
        .fails(&["never applied"]);
    world.ok(&format!("jobs apply {resumed}"));
    assert_eq!(
        [
            read(world.project.join("both")),
            read(world.project.join("binary"))
        ],
        ["staged\nloose\nagain\n", "\0"]
    );
    assert!(!world.project.join(file).exists());
    assert_eq!(
        fs_err::read(world.project.join(".git/index")).unwrap(),
        before.0
    );
    world.ok("jobs prune");
    assert_eq!(
        world.git(&world.project, "worktree list").lines().count(),
        1
    );
}

#[test]
fn applying_merges_or_changes_nothing() {
    let world = editor();
    let edit = |from: &str, to: &str| {
        format!("sed s/{from}/{to}/ file.txt > t && mv t file.txt && touch by-{to}")
    };
    let ids = [("one", "A"), ("three", "B"), ("one", "C")]
        .map(|(from, to)| job(&world, "--worktree", &edit(from, to)));
    world.ok(&format!("jobs apply {}", ids[0]));
    world.ok(&format!("jobs apply {}", ids[1]));
    world
        .asp(&format!("jobs apply {}", ids[2]))
        .fails(&["conflict", "file.txt"]);
    assert!(read(world.project.join("file.txt")).starts_with("A\ntwo\nB\n"));
    assert!(!world.project.join("by-C").exists());
    assert_eq!(
        world.ok("jobs prune --json").json()["kept"],
        json!([ids[2]])
    );
    assert_eq!(
        world.ok("jobs prune --force --json").json()["pruned"],
        json!([ids[2]])
    );

    let outside = world.elsewhere("plain", None);
    outside
        .asp("rescue --worktree task")
        .fails(&["not in a git repository"]);
    assert_eq!(
        fs_err::read_dir(world.store.join("jobs-v1"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn tasks_fan_out_in_order_and_a_signal_cancels_all() {
    let world = editor();
    let file = "../tasks";
    write(
        world.project.join(file),
        "\u{feff}until [ -e ../last ]; do sleep 0.01; done\r\n\r\nfalse\r\ntouch ../last",
    );
    let report = world
        .asp(&format!("delegate dev --tasks {file} --parallel 2 --json"))
        .reports_failure(&["failed"])
        .json();
    let results: Vec<_> = report["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| {
            (
                job["state"].as_str().unwrap(),
                job["title"].as_str().unwrap().split(' ').next().unwrap(),
            )
        })
        .collect();
    assert_eq!(
        results,
        [
            ("completed", "until"),
            ("failed", "false"),
            ("completed", "touch")
        ]
    );

    write(world.project.join(file), r#"["hold", "touch never"]"#);
    let child = spawn(&mut world.cmd(&format!("delegate --tasks {file} --parallel 1")));
    let pid = world.held();
    signal(&child, rustix::process::Signal::INT);
    finish(child).reports_failure(&["[1] cancelled", "[2] cancelled"]);
    assert!(!is_alive(&pid));
    assert!(!world.project.join("never").exists());
}

#[test]
fn an_apply_that_fails_half_way_is_undone() {
    let world = editor();
    let id = job(
        &world,
        "--worktree",
        "echo job >> file.txt && head -c 100000 /dev/zero > large",
    );
    write(
        world.project.join("file.txt"),
        "mine\ntwo\nthree\nfour\nfive\nsix\n",
    );
    // The compressed patch fits under the limit, and the file does not.
    world
        .sh(&format!(
            "trap '' XFSZ; ulimit -f 40; \"$ASP\" jobs apply {id}"
        ))
        .fails(&["nothing was applied"]);
    assert_eq!(
        read(world.project.join("file.txt")),
        "mine\ntwo\nthree\nfour\nfive\nsix\n"
    );
    assert!(!world.project.join("large").exists());

    for _applied_then_undone in 0..2 {
        world.ok(&format!("jobs apply {id}"));
        assert!(read(world.project.join("file.txt")).ends_with("six\njob\n"));
        world.git(&world.project, "checkout file.txt");
    }
}

#[test]
fn undoing_an_apply_spares_ignored_files() {
    let world = editor();
    world.commit(
        &world.project,
        &[("gen/a", "a"), (".gitignore", ".env\n*.o\n")],
    );
    for name in [".env", "gen/a.o"] {
        write(world.project.join(name), "ignored");
    }
    let before = contents(&world.project);
    let id = job(
        &world,
        "--worktree",
        "echo > .gitignore && rm -r gen && echo > gen && echo > also",
    );
    world
        .asp(&format!("jobs apply {id}"))
        .fails(&["nothing was applied"]);
    let outside_git = |files: Vec<(std::path::PathBuf, Vec<u8>)>| {
        files
            .into_iter()
            .filter(|(path, _)| path.iter().all(|name| name != ".git"))
            .collect::<Vec<_>>()
    };
    assert_eq!(outside_git(contents(&world.project)), outside_git(before));
}

#[test]
fn work_in_the_folder_of_a_submodule_is_kept() {
    let world = editor();
    world.commit(&world.project.join("vendor/lib"), &[("file", "")]);
    world.commit(&world.project, &[]);
    write(world.project.join(".gitignore"), "vendor/\n");
    let id = job(&world, "--worktree", "echo precious > vendor/lib/new");
    world
        .asp(&format!("jobs prune {id}"))
        .fails(&["never applied"]);
}

#[test]
fn what_git_cannot_carry_is_named_and_kept() {
    let world = editor();
    world
        .sh(
            "git init -q unborn && git update-index --skip-worktree file.txt \
             && echo overlooked > file.txt && echo out > .gitignore",
        )
        .ok();
    let id = job(
        &world,
        "--worktree",
        "cp file.txt copy && touch out && git init -q inner && touch inner/work",
    );
    assert_has(
        &world.ok(&format!("jobs apply {id}")).stderr,
        &["repositories are left out", ": inner", ": out"],
    );
    assert_eq!(read(world.project.join("copy")), "overlooked\n");
    world
        .asp(&format!("jobs prune {id}"))
        .fails(&["never applied"]);

    world.ok(&format!("delegate --background --resume={id} -- hold"));
    world.held();
    world
        .asp(&format!("jobs apply {id}"))
        .fails(&["still running"]);
    world.ok("jobs cancel");
}

#[test]
fn git_init_is_advised_only_where_it_would_help() {
    let world = editor();
    force_remove(&world.project.join(".git"));
    world
        .asp("delegate dev --worktree true")
        .fails(&["not in a git repository", "git init"]);

    force_remove(&world.root.join("bin/git"));
    let ran = world
        .asp("delegate dev --worktree true")
        .fails(&["git is not installed"]);
    assert_has_none(&ran.stderr, &["git init"]);
}
