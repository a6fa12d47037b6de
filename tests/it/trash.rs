//! Large folders leave their places at once, and are deleted in the background.

use std::fs::File;
use std::path::Path;

use crate::support::agent::answering;
use crate::support::{World, chmod, link, read, wait_until, write};

fn fill(dir: &Path) {
    for number in 0..1500 {
        write(dir.join(format!("{}/{number}", number % 10)), "12345");
    }
    chmod(dir.join("0"), 0o555);
}

fn count(dir: &Path) -> usize {
    fs_err::read_dir(dir).unwrap().count()
}

/// Stands in for a deletion that is under way, and that is killed when the result is dropped.
fn keep_trash_busy(world: &World) -> File {
    let trash = world.store.join("trash-v1");
    fs_err::create_dir_all(&trash).unwrap();
    let lock = File::open(trash).unwrap();
    lock.lock().unwrap();
    lock
}

fn wait_for_empty_trash(world: &World) {
    wait_until("the trash is empty", || {
        count(&world.store.join("trash-v1")) == 0
    });
}

#[test]
fn gc_waits_for_no_deletion_and_a_later_one_finishes_it() {
    let world = World::new();
    let (unused, outside) = (world.store.join("snapshots-v1/old"), world.home.join("own"));
    fill(&unused);
    write(outside.join("file"), "mine");
    link(&outside, unused.join("link"));
    let busy = keep_trash_busy(&world);
    let freed = world.ok("gc --json").json()["bytesFreed"].as_u64().unwrap();
    assert!(freed >= 1500 * 5);
    assert_eq!(count(&world.store.join("snapshots-v1")), 0);
    assert_eq!(count(&world.store.join("trash-v1")), 1);

    busy.unlock().unwrap();
    world.ok("gc");
    wait_for_empty_trash(&world);
    assert_eq!(read(outside.join("file")), "mine");
}

#[test]
fn prune_takes_a_worktree_away_whole() {
    let world = World::with_agent(&answering("done"));
    world.commit(&world.project, &[]);
    world.ok("delegate dev --worktree -- task");
    let area = world.store.join("worktrees-v1");
    let mut entries = fs_err::read_dir(&area)
        .unwrap()
        .map(|it| it.unwrap().path());
    fill(&entries.find(|path| path.extension().is_none()).unwrap());
    let busy = keep_trash_busy(&world);
    world.ok("jobs prune --force");
    assert_eq!(count(&area), 0);
    assert_ne!(count(&world.store.join("trash-v1")), 0);

    busy.unlock().unwrap();
    world.ok("jobs prune");
    wait_for_empty_trash(&world);
}

#[test]
fn what_cannot_be_deleted_is_named_and_holds_nothing_else_up() {
    let world = World::new();
    let trash = world.store.join("trash-v1");
    for name in ["a/file", "b/file"] {
        write(trash.join(name), "");
    }
    world.give_up_root();
    // This stands in for files that a container wrote as root.
    chmod(&trash, 0o500);
    let ran = world.unprivileged("gc").ok();
    ran.warns(&["deleted by hand", "trash-v1/a"]);
    assert_eq!(count(&trash.join("b")), 0);
    chmod(&trash, 0o700);
}

#[test]
fn an_upgrade_keeps_the_copies_of_the_spaces_that_stay() {
    let world = World::new();
    for id in ["a", "b"] {
        world.release(id, "1.0.0", "", &[]);
    }
    world.compose(&["space:a@^1", "space:b@^1"]);
    let before = world.plugins("dev");
    let real = |link: &std::path::PathBuf| link.canonicalize().unwrap();
    let [moved, stays] = [&before[0], &before[1]].map(real);
    world.release("a", "1.1.0", "", &[]);
    world.ok("upgrade");
    assert!(stays.is_dir() && !moved.exists());
    assert_eq!(real(&world.plugins("dev")[1]), stays);
}
