//! Races, kills and hostile machines.
//!
//! `ASP_TEST_LONG=1` runs more rounds, and `ASP_TEST_SEED` changes the random choices.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{
    World, assert_has, chmod, contents, finish, force_remove, holds, read, run, setting, spawn,
    text, wait_until, write,
};

/// Random numbers that are the same for the same seed.
pub struct Dice(u64);

impl Dice {
    pub fn new() -> Self {
        Self(setting("ASP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

pub fn is_long() -> bool {
    setting("ASP_TEST_LONG").is_some()
}

pub fn rounds(short: usize, long: usize) -> usize {
    if is_long() { long } else { short }
}

/// Fails unless every plugin has all its files, each of them whole.
const CHECKER: &str = r#"#!/bin/sh
while [ $# -gt 0 ]; do
  if [ "$1" = --plugin-dir ]; then
    [ -s "$2/.claude-plugin/plugin.json" ] &&
      [ "$(cat "$2"/data/* | tr -d '\n')" = "$(cat "$HOME/whole")" ] ||
      { echo "$2 is not whole" >&2; exit 9; }
  fi
  shift
done
"#;

/// A machine whose registry has the spaces `s0`, `s1` and so on, and whose harness is [`CHECKER`].
fn machine(spaces: usize) -> World {
    let world = World::new();
    world.program("claude", CHECKER);
    write(world.home.join("whole"), "x".repeat(20));
    for space in 0..spaces {
        for file in 0..20 {
            write(
                world
                    .registry()
                    .join(format!("spaces/s{space}/data/{file}")),
                "x\n",
            );
        }
        world.release(&format!("s{space}"), "1.0.0", "", &[]);
    }
    world
}

#[test]
fn mixed_commands_at_once_lose_nothing() {
    let mut dice = Dice::new();
    for _ in 0..rounds(1, 10) {
        let world = machine(12);
        let projects = ["a", "b", "c"].map(|name| world.elsewhere(name, None));
        for project in projects.iter() {
            project.compose(&["space:s0@^1", "space:s1@^1"]);
        }
        for space in 0..12 {
            world.author(&format!("s{space}"), "1.1.0", "", &[]);
        }
        let mut added = Vec::new();
        let mut published = Vec::new();
        let mut children = Vec::new();
        for _ in 0..64 {
            let project = &projects[dice.below(3)];
            let space = dice.below(12);
            let line = match dice.below(7) {
                0 => "install".to_owned(),
                1 => "upgrade".to_owned(),
                2 => "gc".to_owned(),
                3 => format!("add space:s{space}@^1"),
                4 if !published.contains(&space) => format!("repo publish s{space} --tag v1.1.0"),
                _ => "run dev".to_owned(),
            };
            if line.starts_with("add") {
                added.push((project, space));
            }
            if line.starts_with("repo") {
                published.push(space);
            }
            children.push(spawn(&mut project.cmd(&line)));
        }
        for child in children {
            finish(child).ok();
        }
        for (project, space) in added {
            assert_has(&project.lock_text(), &[&format!("space:s{space}@^1")]);
        }
        let tags = world.ok("repo status --json").json();
        assert_eq!(tags["clean"], true);
        for space in published {
            assert_eq!(tags["distTags"][format!("s{space}")]["stable"], "v1.1.0");
        }
        for project in projects.iter() {
            project.ok("run dev --frozen");
            project.ok("verify");
        }
    }
}

#[test]
fn a_kill_at_any_moment_needs_no_clean_up() {
    let world = machine(6);
    let mut dice = Dice::new();
    let remote = format!("[registry]\nurl = '{}'\n", text(&world.registry()));
    for round in 1..=rounds(15, 200) {
        let version = format!("1.{round}.0");
        world.author("s0", &version, "", &[]);
        world.manifest(&format!(
            "{}[targets.dev]\ncompose = ['space:s0@^1', 'space:s1@^1', 'space:s2@^1']",
            if round % 2 == 0 { &remote } else { "" }
        ));
        let publish = format!("repo publish s0 --tag v{version}");
        let line = [&publish, "install", "add space:s5@^1", "upgrade", "gc"][round % 5];
        // Rehearsed on a copy, to learn how long there is to strike in.
        world
            .sh("cp -a \"$ASP_HOME\" \"$HOME/store\" && cp -a . \"$HOME/project\"")
            .ok();
        if line != publish {
            world.git(&world.registry(), &format!("tag space/s0/v{version}"));
        }
        let rehearsal = world.elsewhere("home/project", Some("home/store"));
        let started = Instant::now();
        rehearsal.ok(line);
        let moment = started.elapsed() * u32::try_from(dice.below(100)).unwrap() / 100;
        for dir in [&rehearsal.project, &rehearsal.store] {
            force_remove(dir);
        }
        if line == "install" {
            for area in ["snapshots-v1", "mirrors-v1", "parts-v1"] {
                let dir = world.store.join(area);
                if dir.exists() {
                    force_remove(&dir);
                }
            }
        }

        let mut victim = world
            .cmd(line)
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(moment);
        let _finished_already = kill_process_group(Pid::from_child(&victim), Signal::KILL);
        victim.wait().unwrap();

        let again = world.asp(line);
        assert!(
            again.code == Some(0) || again.stderr.contains("already published"),
            "round {round}, {line}: {}",
            again.stderr
        );
        if line == publish {
            let status = world.ok("repo status --json").json();
            assert_eq!(status["clean"], true, "round {round}: {status}");
            assert_eq!(
                status["distTags"]["s0"]["stable"],
                format!("v{version}"),
                "round {round}: {status}"
            );
        }
        for line in ["run dev", "verify", "gc"] {
            world.ok(line);
        }
        let leftover = walkdir::WalkDir::new(&world.root)
            .into_iter()
            .flatten()
            .find(|entry| text(entry.path()).contains(".asp-tmp-"));
        assert!(leftover.is_none(), "round {round}: {leftover:?}");
    }
}

#[test]
fn upgrade_and_gc_leave_a_live_run_alone_and_a_waiting_command_says_why() {
    let world = machine(1);
    world.program(
        "claude",
        &CHECKER.replacen('\n', "\ntouch \"$HOME/live\"; cat > /dev/null\n", 1),
    );
    world.compose(&["space:s0@^1"]);
    let mut live = spawn(world.cmd("run dev").stdin(Stdio::piped()));
    wait_until("the run is live", || world.home.join("live").exists());
    world.release("s0", "1.1.0", "", &[]);

    let project = std::fs::File::open(&world.project).unwrap();
    let log = world.home.join("log");
    project.lock().unwrap();
    let upgrade = world
        .cmd("upgrade")
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    wait_until("upgrade says what it waits for", || {
        read(&log).contains("waiting for another asp command to finish with the project")
    });
    project.unlock().unwrap();
    finish(upgrade).ok();
    world.ok("gc");
    drop(live.stdin.take());
    finish(live).ok();
    assert_ne!(world.ok("gc --json").json()["bytesFreed"], 0);
}

#[test]
fn a_failed_write_leaves_no_half_of_a_manifest_or_lock() {
    let world = machine(8);
    let references: Vec<String> = (0..7).map(|space| format!("space:s{space}@^1")).collect();
    let references: Vec<&str> = references.iter().map(String::as_str).collect();
    world.compose(&references);
    world.ok("install");
    let before = contents(&world.project);
    // A limit on the size of files fails a write half way, as a full disk does.
    for blocks in [0, 1, 4] {
        world
            .sh(&format!(
                "trap '' XFSZ; ulimit -f {blocks}; \"$ASP\" add space:s7@^1"
            ))
            .fails(&["too large"]);
        assert_eq!(contents(&world.project), before);
    }
    world.ok("add space:s7@^1");
    world.ok("run dev");
}

#[test]
fn an_ordinary_user_can_collect_and_is_told_of_a_read_only_store() {
    let world = machine(1);
    world.compose(&["space:s0@^1"]);
    world.release("s0", "2.0.0", "", &[]);
    world.give_up_root();
    let asp = |line: &str| world.unprivileged(line);
    for line in ["run dev", "run dev --harness codex", "add space:s0@^2"] {
        asp(line).ok();
    }
    assert_ne!(asp("gc --json").ok().json()["bytesFreed"], 0);
    asp("verify").ok();

    let lock = world.lock_text();
    for entry in walkdir::WalkDir::new(&world.store)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_dir())
    {
        chmod(entry.path(), 0o555);
    }
    asp("run dev").ok();
    asp("add space:s0@1.0.0").fails(&["Permission denied", "ASP_HOME"]);
    assert_eq!(world.lock_text(), lock);
}

#[test]
fn git_settings_change_no_hash_and_break_no_command() {
    let mut world = World::new();
    world.release(
        "a",
        "1.0.0",
        "",
        &[
            ("docs/café.md", "one\ntwo\n"),
            (".gitattributes", "* text=auto\ndocs export-ignore\n"),
        ],
    );
    world.author("a", "1.1.0", "", &[]);
    world.manifest(&format!(
        "[registry]\nurl = '{}'\n[targets.dev]\ncompose = ['space:a@1.0.0']",
        text(&world.registry())
    ));
    world.ok("install");
    let lock = world.lock_text();
    fs_err::remove_file(world.project.join("asp-lock.json")).unwrap();
    let settings = "[core]\nautocrlf = true\nquotePath = false\n\
                    [commit]\ngpgsign = true\n[tag]\ngpgsign = true\n\
                    [init]\ndefaultBranch = odd\n\
                    defaultObjectFormat = sha256\ndefaultRefFormat = reftable\n";
    write(world.home.join(".gitconfig"), settings);
    world.set("GIT_DIR", "/no/such/hook.git");
    world.set("GIT_INDEX_FILE", "/no/such/index");
    let fresh = world.elsewhere("home/my prøject", Some("second"));
    assert_eq!(
        read(fresh.plugins("dev")[0].join("docs/café.md")),
        "one\ntwo\n"
    );
    assert_eq!(world.lock_text(), lock);
    world.ok("repo publish a --tag v1.1.0");
}

#[test]
fn a_shallow_clone_serves_as_a_registry() {
    let world = World::new();
    world.release("a", "1.0.0", "", &[]);
    world.release("a", "1.1.0", "", &[]);
    world.compose(&["space:a@^1"]);
    world.git(
        &world.root,
        &format!(
            "clone -q --depth 1 'file://{}' shallow",
            text(&world.registry())
        ),
    );
    assert_eq!(
        world.delivered("dev --registry ../../shallow --offline"),
        ["a 1.1.0"]
    );
}

#[test]
fn a_clone_with_autocrlf_agrees_with_the_lock() {
    let world = World::new();
    world.ok("init");
    world.ok("install");
    world.commit(&world.project, &[]);
    world.git(
        &world.root,
        &format!(
            "clone -q -c core.autocrlf=true '{}' windows",
            text(&world.project)
        ),
    );
    let clone = world.elsewhere("windows", Some("second"));
    assert!(read(clone.project.join("spaces/defaults/space.toml")).contains("\r\n"));
    clone.ok("run dev --frozen");
    fs_err::remove_file(clone.project.join("asp-lock.json")).unwrap();
    clone.ok("install");
    assert_eq!(clone.lock_text(), world.lock_text());
}

#[test]
fn installing_again_mends_a_snapshot() {
    let world = machine(1);
    world.compose(&["space:s0@^1"]);
    let data = world
        .bundle("dev", "claude")
        .join("plugins/000-s0/data")
        .canonicalize()
        .unwrap();
    chmod(&data, 0o755);
    fs_err::remove_file(data.join("7")).unwrap();
    world.ok("install").warns(&["s0@", "is damaged"]);
    world.ok("run dev");
}

#[test]
fn a_cache_record_without_a_hash_is_written_again() {
    let world = World::new();
    world.ok("init");
    // The state of a folder is recorded only once its last edit is a moment ago.
    let pins = world.store.join("pins-v1");
    wait_until("the folder's state has a record too", || {
        world.ok("describe");
        fs_err::read_dir(&pins).unwrap().count() == 2
    });
    world.ok("install");
    let lock = world.lock_text();
    for entry in fs_err::read_dir(&pins).unwrap() {
        let path = entry.unwrap().path();
        let mut record: serde_json::Value = serde_json::from_str(&read(&path)).unwrap();
        record["integrity"] = serde_json::json!([]);
        write(&path, record.to_string());
    }
    world.ok("install --locked");
    assert_eq!(world.lock_text(), lock);
    assert_eq!(holds(&pins, r#""integrity":[]"#), None);
}

#[test]
fn a_broken_repository_is_not_taken_for_one_without_commits() {
    let world = World::new();
    world.ok("init");
    world.commit(&world.project, &[]);
    let branch = world.git(&world.project, "symbolic-ref HEAD");
    let lost_commit = "1".repeat(40);
    for damage in ["garbage", &lost_commit] {
        write(
            world.project.join(".git").join(&branch),
            format!("{damage}\n"),
        );
        world
            .asp("delegate dev --worktree -- hello")
            .fails(&["is damaged", "git fsck"]);
    }
}

#[test]
fn without_git_the_user_is_told_just_that() {
    let world = World::new();
    world.release("a", "1.0.0", "", &[]);
    world.manifest(&format!(
        "[registry]\nurl = '{}'\n[targets.dev]\ncompose = ['space:a@^1']",
        text(&world.registry())
    ));
    for line in ["install", "repo status", "repo publish a --tag v1.0.0"] {
        let ran = run(world.cmd(line).env("PATH", &world.home)).fails(&["git is not installed"]);
        let (_, help) = ran.stderr.split_once("help:").unwrap();
        assert_eq!(help.trim(), "install git and put it on PATH", "{line}");
    }
}
