//! The policy's `minimum_age`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_has_none, read, skill, text, write};

fn locked(references: &[&str], more: &str, world: &World) {
    let policy = "[policy]\nminimum_age = '3d'";
    world.manifest(&format!(
        "{policy}\n{more}\n[targets.dev]\ncompose = {references:?}"
    ));
    world.ok("install");
}

/// Makes all that was seen so far old enough.
pub fn let_time_pass(world: &World) {
    let file = world.project.join("asp-seen.json");
    let mut record: Value = serde_json::from_str(&read(&file)).unwrap();
    for all in record["spaces"].as_object_mut().unwrap().values_mut() {
        for sighting in all.as_array_mut().unwrap() {
            sighting["seen"] = json!("2020-01-01T00:00:00.000Z");
        }
    }
    write(file, record.to_string());
}

fn push(world: &World, description: &str) -> String {
    let dir = world.root.join("kit");
    world.commit(&dir, &[("skills/s/SKILL.md", &skill("s", description))]);
    world.git(&dir, "rev-parse HEAD")
}

fn with_source(world: &World) -> PathBuf {
    push(world, "first");
    let dir = world.root.join("kit");
    let sources = format!("[sources]\nkit = {{ git = 'file://{}' }}", text(&dir));
    locked(&["space:kit/s"], &sources, world);
    dir
}

#[test]
fn a_release_waits_from_when_it_was_first_seen() {
    let mut world = World::new();
    world.set("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z");
    world.release("a", "1.0.0", "", &[]);
    locked(&["space:a@^1"], "", &world);
    let lock = world.lock_text();
    world.release("a", "1.1.0", "", &[]);
    world.ok("diff").warns(&["a 1.1.0 is waiting"]);
    assert!(!world.project.join("asp-seen.json").exists());
    world.ok("upgrade").says(&["a 1.1.0 is waiting", "3d"]);
    let seen = read(world.project.join("asp-seen.json"));
    world.ok("install --update").says(&["is waiting"]);
    assert_eq!(read(world.project.join("asp-seen.json")), seen);
    assert_eq!(world.lock_text(), lock);

    let_time_pass(&world);
    world.release("a", "1.2.0", "", &[]);
    let report = world.ok("upgrade --json").json();
    assert_eq!(report["waiting"][0]["version"], "1.2.0");
    assert_has(&world.lock_text(), &["v1.1.0"]);

    let_time_pass(&world);
    world.author("a", "1.2.0", "", &[("commands/new.md", "swapped")]);
    world.git(&world.registry(), "tag -f space/a/v1.2.0");
    world.ok("upgrade").says(&["a 1.2.0 is waiting"]);
    assert_has(&world.lock_text(), &["v1.1.0"]);
    world.ok("upgrade a --allow-new");
    world.ok("upgrade").says(&["up to date"]);
    assert_has(&world.lock_text(), &["v1.2.0"]);
}

#[test]
fn a_space_waits_for_its_new_dependency() {
    let world = World::new();
    world.release("a", "1.0.0", "", &[]);
    locked(&["space:a@^1"], "", &world);
    world.release("b", "1.0.0", "", &[]);
    world.release("a", "1.1.0", "[deps]\nspaces = ['space:b@^1']", &[]);
    world.ok("upgrade");
    let_time_pass(&world);
    world.ok("upgrade").says(&["a 1.1.0 is waiting until b is"]);
    assert_has_none(&world.lock_text(), &["v1.1.0", "b@"]);
    let_time_pass(&world);
    world.ok("upgrade");
    assert_has(&world.lock_text(), &["v1.1.0", "b@"]);

    fs_err::remove_file(world.project.join("asp-lock.json")).unwrap();
    fs_err::remove_file(world.project.join("asp-seen.json")).unwrap();
    world.asp("upgrade").fails(&["minimum_age", "--allow-new"]);
    write(world.store.join("policy.toml"), "minimum_age = '3'");
    world.asp("upgrade").fails(&["`3` is not an age"]);
}

#[test]
fn a_busy_source_moves_but_never_to_a_commit_that_was_withdrawn() {
    let world = World::new();
    let dir = with_source(&world);
    let second = push(&world, "second");
    world.ok("upgrade").says(&["kit/s", "is waiting"]);
    let_time_pass(&world);
    push(&world, "hostile");
    world
        .elsewhere(text(&world.project), Some("new-1"))
        .ok("upgrade");
    assert_has(&world.lock_text(), &[&second]);

    let_time_pass(&world);
    world.git(&dir, "reset --hard HEAD~");
    push(&world, "mended");
    world
        .elsewhere(text(&world.project), Some("new-2"))
        .ok("upgrade");
    assert_has(&world.lock_text(), &[&second]);
}

#[test]
fn a_servers_package_counts_from_its_publication() {
    let world = World::new();
    let choose = "#!/bin/sh\ncase \"$*\" in *--before=2*|*'--exclude-newer 2'*) f=old;; *) f=new;; esac\n\
        v=$(cat \"$HOME/$f\")\n";
    let npm = "[ $1 = view ] && exec cat \"$HOME/times\"\nprintf '[{\"version\": \"%s\"}]' $v\n";
    world.program("npm", &format!("{choose}{npm}"));
    world.program("uv", &format!("{choose}echo \"$(cat)==$v\"\n"));
    let publish = |old: &str, new: &str| {
        write(world.home.join("old"), old);
        write(world.home.join("new"), new);
        write(world.home.join("times"), format!("{{\"{old}\": \"2020\"}}"));
    };
    let servers = json!({ "mcpServers": {
        "js": { "command": "npx", "args": ["-y", "js"] },
        "py": { "command": "uvx", "args": ["py"] },
    }});
    world.release("a", "1.0.0", "", &[(".mcp.json", &servers.to_string())]);
    publish("1.0.0", "2.0.0");
    locked(&["space:a@^1"], "", &world);
    let assert_pins = |js: &str, py: &str| {
        let pins = [format!("npm:js\": \"{js}"), format!("pypi:py\": \"{py}")];
        assert_has(&world.lock_text(), &[&pins[0], &pins[1]]);
    };
    publish("1.0.0", "3.0.0");
    world
        .ok("upgrade")
        .says(&["npm:js 3.0.0 is waiting", "pypi:py 3.0.0 is waiting"]);
    assert_pins("2.0.0", "2.0.0");
    publish("3.0.0", "4.0.0");
    world.ok("upgrade");
    assert_pins("3.0.0", "3.0.0");
    publish("4.0.0", "4.0.0");
    write(world.home.join("times"), "");
    world.ok("upgrade").warns(&["does not say when 4.0.0"]);
    assert_pins("3.0.0", "4.0.0");
    world.ok("upgrade js --allow-new");
    assert_pins("4.0.0", "4.0.0");
}

#[test]
fn the_weekly_workflow_remembers_sightings_without_a_merge() {
    let world = World::new();
    with_source(&world);
    world.commit(&world.project, &[]);
    world.git(&world.project, "clone -q --bare . ../../origin.git");
    world.program("gh", "#!/bin/sh\necho \"$*\" >> \"$HOME/gh\"\n");
    let workflow = include_str!("../../examples/workflows/weekly-upgrade.yml");
    let script = workflow.split_once("run: |\n").unwrap().1;
    let run = |name: &str| {
        world.git(&world.root, &format!("clone -q origin.git {name}"));
        let mut runner = world.elsewhere(name, Some(&format!("{name}-store")));
        runner.set("RUNNER_TEMP", text(&world.home));
        let asp = env!("CARGO_BIN_EXE_asp");
        let start = format!("set -e\nasp() {{ '{asp}' \"$@\"; }}");
        runner.sh(&format!("{start}\n{script}")).ok();
        runner
    };
    let second = push(&world, "second");
    let first_run = run("week-1");
    assert_has_none(&read(world.home.join("gh")), &["pr create"]);
    let_time_pass(&first_run);
    world.commit(&first_run.project, &[]);
    world.git(&first_run.project, "push -q origin asp-upgrade");
    assert_has(&run("week-2").lock_text(), &[&second]);
    assert_has(&read(world.home.join("gh")), &["pr create"]);
}

#[test]
fn a_branch_cannot_skip_the_wait_unless_it_says_so() {
    let world = World::new();
    world.release("a", "1.0.0", "", &[]);
    locked(&["space:a@^1"], "", &world);
    world.commit(&world.project, &[]);
    world.release("a", "1.1.0", "", &[]);
    fs_err::remove_file(world.project.join("asp-lock.json")).unwrap();
    world.ok("install");
    let refusal = ["forbids a 1.1.0, which has not waited"];
    world.asp("audit --base HEAD").reports_failure(&refusal);
    world.ok("diff --base HEAD").says(&refusal);

    world.ok("upgrade a --allow-new");
    world.ok("upgrade");
    world.ok("audit --base HEAD");
    let note = ["a 1.1.0 was taken with --allow-new"];
    world.ok("diff --base HEAD").says(&note);
    world.commit(&world.project, &[]);
    assert_has_none(&world.ok("diff --base HEAD").stdout, &note);
}

#[test]
fn an_upgrade_leaves_a_yanked_release_at_once_but_only_for_an_older_commit() {
    let world = World::new();
    world.release("a", "1.0.0", "", &[]);
    world.release("a", "1.1.0", "", &[]);
    locked(&["space:a@^1"], "", &world);
    world.commit(&world.project, &[]);
    world.ok("repo yank a 1.1.0");
    world.ok("upgrade");
    assert_has(&world.lock_text(), &["v1.0.0"]);
    world.ok("audit --base HEAD");

    world.git(&world.project, "checkout -q .");
    world.release("a", "1.0.1", "", &[]);
    world.ok("upgrade").says(&["a 1.0.1 is waiting"]);
    assert_has(&world.lock_text(), &["v1.1.0"]);
}
