//! `asp install` after a git merge that left conflicts in the lock.

use crate::support::{World, run};

/// Runs a command on each of two branches, and merges them. `a`, `b` and `c` were locked at 1.0.0.
/// Before each step all three get a new release: 1.1.0, 1.2.0, and 1.3.0 before the merge.
fn conflicted(ours: &str, theirs: &str) -> World {
    let world = World::new();
    let release = |version: &str| {
        for id in ["a", "b", "c"] {
            world.release(id, version, "", &[]);
        }
    };
    release("1.0.0");
    world.release("top", "1.0.0", "[deps]\nspaces = ['space:b@^1']", &[]);
    world.compose(&["space:a@^1", "space:top@^1", "space:c@^1"]);
    world.ok("install");
    world.commit(&world.project, &[]);
    for (branch, version, command) in [("theirs", "1.1.0", theirs), ("ours", "1.2.0", ours)] {
        release(version);
        world.git(&world.project, &format!("checkout -q -b {branch} main"));
        world.ok(command);
        world.commit(&world.project, &[]);
    }
    release("1.3.0");
    let identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"];
    run(world
        .command("git")
        .args(identity)
        .args(["merge", "theirs"]))
    .says(&["CONFLICT"]);
    world
}

#[track_caller]
fn assert_merges_to(world: &World, versions: [&str; 3]) {
    world.ok("install").warns(&["merging both sides"]);
    let [a, b, c] = versions;
    let wanted = [
        format!("a {a}"),
        format!("b {b}"),
        "top 1.0.0".to_owned(),
        format!("c {c}"),
    ];
    assert_eq!(world.delivered("dev --frozen"), wanted);
}

#[test]
fn each_sides_upgrade_is_kept_and_nothing_else_moves() {
    let world = conflicted("upgrade a", "upgrade b");
    let before = world.lock_text();
    for line in ["run dev", "install --frozen"] {
        world.asp(line).fails(&["run `asp install`, which merges"]);
    }
    assert_eq!(world.lock_text(), before);
    assert_merges_to(&world, ["1.2.0", "1.1.0", "1.0.0"]);
}

#[test]
fn of_two_upgrades_of_one_space_the_newer_is_kept() {
    assert_merges_to(
        &conflicted("upgrade a b", "upgrade"),
        ["1.2.0", "1.2.0", "1.1.0"],
    );
}

#[test]
fn markers_are_enough_once_git_has_forgotten_the_conflict() {
    let world = conflicted("upgrade b", "upgrade c");
    world.git(&world.project, "add -A");
    assert_merges_to(&world, ["1.0.0", "1.2.0", "1.1.0"]);
}

#[test]
fn a_changed_reference_keeps_the_pin_of_its_side() {
    let world = conflicted("upgrade c", "add space:a@~1.1");
    assert_merges_to(&world, ["1.1.0", "1.0.0", "1.2.0"]);
}
