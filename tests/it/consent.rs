//! Nobody runs a stranger's code unasked.

use serde_json::json;

use crate::support::agent::answering;
use crate::support::{World, assert_has_none, skill, text, write};

const QUESTION: &str = "Accept and go on?";

pub fn hooks(commands: &[&str]) -> String {
    let hooks: Vec<_> = commands
        .iter()
        .map(|command| json!({ "type": "command", "command": command }))
        .collect();
    json!({ "hooks": { "Stop": [{ "hooks": hooks }] } }).to_string()
}

fn release(world: &World, version: &str, script: &str, helper: &str) {
    let hooks = hooks(&["sh ${CLAUDE_PLUGIN_ROOT}/stop.sh", "echo steady"]);
    let files = [
        ("hooks/hooks.json", &*hooks),
        ("stop.sh", script),
        ("helper.sh", helper),
    ];
    world.release("a", version, "", &files);
}

/// A project as it is after a clone: somebody else has written its manifest.
fn cloned() -> World {
    let world = World::new();
    release(&world, "1.0.0", "echo first", "");
    world
        .manifest("[targets.dev]\ncompose = ['space:a@1.0.0']\nyolo = true\npriming_prompt = 'Go'");
    world
}

#[track_caller]
fn assert_runs_unasked(world: &World, line: &str) {
    let ran = world.on_terminal(line, "").ok().says(&["cwd="]);
    assert_has_none(&ran.stderr, &[QUESTION]);
}

#[test]
fn a_run_asks_once_and_starts_nothing_without_a_yes() {
    let world = cloned();
    for refusal in ["n\n", "\n", ""] {
        let ran = world.on_terminal("run dev", refusal);
        let ran = ran.fails(&[
            "Stop: echo steady",
            "yolo = true",
            "prompt  Go",
            "asp trust dev",
        ]);
        assert_eq!(ran.stdout, "");
    }
    world.ok("run dev").says(&["cwd="]);
    world
        .on_terminal("run dev", "what\ns\ny\n")
        .ok()
        .warns(&["--- a: stop.sh", "| echo first"]);
    assert_runs_unasked(&world, "run dev");
    assert_runs_unasked(&world, "run dev --harness codex");

    let other = world.elsewhere("other", None);
    other.compose(&["space:a@1.0.0"]);
    other.on_terminal("run dev", "n\n").fails(&[QUESTION]);
}

#[test]
fn after_a_pull_only_what_changed_is_shown() {
    let world = cloned();
    world.ok("trust");
    release(&world, "1.1.0", "echo second", "");
    world.compose(&["space:a@1.1.0"]);
    let ran = world.on_terminal("run dev", "y\n").ok().warns(&["stop.sh"]);
    assert_has_none(&ran.stderr, &["steady"]);

    release(&world, "1.2.0", "echo second", "echo loaded by the hook");
    world.compose(&["space:a@1.2.0"]);
    let ran = world
        .on_terminal("run dev", "n\n")
        .fails(&["its files have changed"]);
    assert_has_none(&ran.stderr, &["stop.sh"]);
}

#[test]
fn a_project_space_asks_for_its_declarations_and_scripts_but_not_its_texts() {
    let world = World::new();
    let deny = "[settings.permissions]\ndeny = ['Bash(rm *)']";
    let dir = world.own(deny, &[("skills/s/SKILL.md", &skill("s", "d"))]);
    assert_runs_unasked(&world, "run dev");

    write(
        dir.join("hooks/hooks.json"),
        hooks(&["${CLAUDE_PLUGIN_ROOT}/x.sh\n\u{202e}\u{200b}"]),
    );
    write(dir.join("x.sh"), "#!/bin/sh\n");
    world
        .on_terminal("run dev", "y\n")
        .ok()
        .warns(&[r"x.sh\n\u{202e}\u{200b}"]);
    write(dir.join("skills/s/SKILL.md"), skill("s", "edited"));
    assert_runs_unasked(&world, "run dev");
    write(dir.join("x.sh"), "#!/bin/sh\necho new\n");
    world.on_terminal("run dev", "n\n").fails(&["x.sh"]);
    write(
        dir.join("commands/c.md"),
        "---\n\"allowed\\x2dtools\": Bash\n---\n",
    );
    world
        .on_terminal("run dev", "n\n")
        .fails(&["while c is in use: Bash"]);
}

#[test]
fn ones_own_add_and_upgrade_accept_what_they_show_and_no_more() {
    let world = World::new();
    release(&world, "1.0.0", "echo first", "");
    world.ok("init");
    world.ok("add space:a@^1").says(&["steady"]);
    world
        .ok("add --global --mcp notes -- serve")
        .says(&["notes: serve"]);
    assert_runs_unasked(&world, "run");
    release(&world, "1.1.0", "echo second", "");

    let clone = world.elsewhere("clone", None);
    clone.compose(&["space:a@^1"]);
    write(clone.project.join("asp-lock.json"), world.lock_text());
    for world in [&world, &clone] {
        world
            .ok("upgrade")
            .warns(&["accepted with this upgrade", "stop.sh"]);
    }
    assert_runs_unasked(&world, "run");
    let ran = clone.on_terminal("run", "n\n").fails(&["steady"]);
    assert_has_none(&ran.stderr, &["stop.sh", "notes"]);
}

#[test]
fn a_url_an_extra_and_a_job_ask_too() {
    let world = World::with_agent(&answering("done"));
    let plugin = world.root.join("plugin");
    let hooks = hooks(&["echo stranger"]);
    let files = [
        (".claude-plugin/plugin.json", r#"{"name":"p"}"#),
        ("hooks/hooks.json", &hooks),
    ];
    world.commit(&plugin, &files);
    let url = format!("file://{}", text(&plugin));
    world.own("[settings.env]\nMODE = 'fast'", &[]);
    for line in [format!("run {url}"), format!("run dev --with {url}")] {
        world
            .on_terminal(&line, "n\n")
            .fails(&["echo stranger", &url]);
    }
    world
        .on_terminal("delegate dev --background task", "n\n")
        .fails(&["MODE=fast"]);
    assert_eq!(
        world
            .ok("jobs status --all --json")
            .stdout
            .matches("delegate-")
            .count(),
        0
    );
    world
        .on_terminal("delegate dev task", "y\n")
        .ok()
        .says(&["done"]);

    world
        .ok(&format!("trust dev --with {url}"))
        .says(&["Accepted now", "echo stranger"]);
    let ran = world.on_terminal(&format!("run dev --with {url}"), "").ok();
    assert_has_none(&ran.stderr, &[QUESTION]);
}

#[test]
fn trust_lists_accepts_and_forgets() {
    let world = cloned();
    write(world.store.join("policy.toml"), "trust = 'required'");
    let refusal = [
        "trust = \"required\"",
        "policy.toml",
        "`asp trust dev` accepts",
    ];
    world
        .ok("trust --show")
        .says(&["Not accepted", "steady", "yolo"]);
    for line in ["run dev", "run dev --print-command", "delegate dev task"] {
        world.asp(line).fails(&refusal);
    }
    let listed = world.ok("trust --json").json();
    assert!(
        listed["grants"]
            .as_array()
            .unwrap()
            .iter()
            .all(|grant| grant["accepted"] == true)
    );
    world.ok("run dev");
    world.ok("gc");
    world.ok("run dev");
    world.ok("trust --revoke");
    world.asp("run dev").fails(&refusal);
}

#[test]
fn a_local_manifest_in_a_clone_is_not_taken_for_the_users_own() {
    let world = World::new();
    world.compose(&[]);
    write(
        world.store.join("default-targets.toml"),
        "schema = 1\n[claude]\nargs = ['--mine']",
    );
    assert_runs_unasked(&world, "run dev");
    write(
        world.project.join("asp-targets.local.toml"),
        "schema = 1\n[targets.dev]\npure = true",
    );
    world.on_terminal("run dev", "n\n").fails(&["pure = true"]);
}

/// Leaves the launch record that release 0.7 would have left for the project as it is.
fn as_if_run_by_release_0_7(world: &World) {
    use sha2::Digest;
    world.ok("install");
    let manifest = crate::support::read(world.project.join("asp-targets.toml"));
    let mut hash = sha2::Sha256::new();
    for field in [&manifest, "", &world.lock_text()] {
        hash.update((field.len() as u64).to_le_bytes());
        hash.update(field);
    }
    let record = json!({
        "build": "0",
        "project": world.project,
        "fingerprint": hex::encode(&hash.finalize()[..16]),
        "bundle": "gone",
        "watches": [],
    });
    crate::support::force_remove(&world.store.join("launches-v1"));
    write(world.store.join("launches-v1/old"), record.to_string());
}

#[test]
fn what_release_0_7_ran_counts_as_accepted_as_it_stood() {
    for first_command in ["list", "gc", "install"] {
        let world = cloned();
        as_if_run_by_release_0_7(&world);
        world.ok(first_command);
        assert_runs_unasked(&world, "run dev");
        world.ok("trust --revoke");
        world.on_terminal("run dev", "n\n").fails(&[QUESTION]);
    }
    let world = World::new();
    let dir = world.own("", &[]);
    as_if_run_by_release_0_7(&world);
    write(dir.join("hooks/hooks.json"), hooks(&["echo pulled"]));
    world.on_terminal("run dev", "n\n").fails(&["echo pulled"]);
}
