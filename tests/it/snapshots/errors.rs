//! The common errors.

use super::transcript::Transcript;
use crate::support::{World, write};

/// Runs commands that must all fail, and compares their output with the snapshot.
#[track_caller]
fn assert_errors(world: &World, name: &str, lines: &[&str]) {
    let mut transcript = Transcript::new(world);
    for line in lines {
        assert_eq!(transcript.asp(line).code, Some(1), "asp {line}");
    }
    transcript.assert_matches(&format!("errors/{name}"));
}

#[test]
fn usage() {
    let lines = [
        "instal",
        "install --frozn",
        "run",
        "run dev --yoloo",
        "jobs status --timeout soon",
        "delegate dev --background --wait task",
        "list -C missing",
    ];
    assert_errors(&World::new(), "usage", &lines);
}

#[test]
fn no_manifest() {
    let lines = ["run dev", "install", "list", "explain", "add space:base@^1"];
    assert_errors(&World::new(), "no-manifest", &lines);
}

#[test]
fn unknown_names() {
    let world = World::new();
    world.own("", &[]);
    world.ok("install");
    assert_errors(
        &world,
        "unknown-target",
        &[
            "run deb",
            "explain other",
            "install --targets deb",
            "delegate deb task",
        ],
    );
    assert_errors(
        &world,
        "unknown-harness",
        &["run dev --harness claud", "harnesses install other"],
    );
    assert_errors(
        &world,
        "unknown-job",
        &[
            "jobs status nope",
            "jobs result",
            "jobs cancel nope",
            "jobs apply",
        ],
    );
    assert_errors(
        &world,
        "project-commands",
        &["init", "upgrade other", "review"],
    );
}

#[test]
fn bad_manifest() {
    let world = World::new();
    world.own("", &[]);
    for (name, body) in [
        ("bad-toml", "[targets.dev\ncompose = []"),
        (
            "unknown-key",
            "[targets.dev]\ncompse = ['space:project:own']",
        ),
        ("wrong-type", "[targets.dev]\ncompose = 'space:project:own'"),
        ("bad-reference", "[targets.dev]\ncompose = ['own']"),
        (
            "unknown-harness-in-manifest",
            "[targets.dev]\ncompose = ['space:project:own']\nharness = 'claud'",
        ),
        (
            "conflict-in-manifest",
            "<<<<<<< ours\n[targets.a]\n=======\n[targets.b]\n>>>>>>> theirs",
        ),
    ] {
        world.manifest(body);
        assert_errors(&world, name, &["install"]);
    }
}

#[test]
fn bad_space() {
    for (name, file, content) in [
        (
            "unknown-key-in-space",
            "space.toml",
            "schema = 1\nid = 'own'\nverison = '1.0.0'\n",
        ),
        ("bad-mcp-json", "mcp/mcp.json", "{ \"mcpServers\": "),
        ("bad-permissions", "permissions.toml", "[deny]\nexec = 1\n"),
    ] {
        let world = World::new();
        world.own("", &[(file, content)]);
        assert_errors(&world, name, &["run dev"]);
    }
}

#[test]
fn bad_lock() {
    let world = World::new();
    world.own("", &[]);
    assert_errors(&world, "no-lock", &["install --locked", "run dev --frozen"]);

    world.ok("install");
    world.space("more", "", &[]);
    world.compose(&["space:project:own", "space:project:more"]);
    assert_errors(
        &world,
        "stale-lock",
        &[
            "install --locked",
            "install --frozen",
            "run dev --locked",
            "run dev --frozen",
        ],
    );

    for (name, content) in [
        (
            "conflict-in-lock",
            "{\n<<<<<<< ours\n  \"a\": 1\n=======\n  \"a\": 2\n>>>>>>> theirs\n}\n",
        ),
        ("truncated-lock", "{ \"lockfileVersion\": 1,"),
    ] {
        write(world.project.join("asp-lock.json"), content);
        assert_errors(&world, name, &["run dev --locked", "list"]);
    }
}

#[test]
fn unresolvable_spaces() {
    let world = World::new();
    world.release("base", "1.0.0", "", &[]);
    world.release("hen", "1.0.0", "[deps]\nspaces = ['space:egg@^1']", &[]);
    world.release("egg", "1.0.0", "[deps]\nspaces = ['space:hen@^1']", &[]);
    world.release("needy", "1.0.0", "[deps]\nspaces = ['space:base@^3']", &[]);
    for (name, reference) in [
        ("unknown-space", "space:bsae@^1"),
        ("unknown-project-space", "space:project:nope"),
        ("unknown-dist-tag", "space:base@beta"),
        ("no-matching-version", "space:base@^2"),
        ("no-matching-dependency", "space:needy@^1"),
        ("cycle", "space:hen@^1"),
    ] {
        world.compose(&[reference]);
        assert_errors(&world, name, &["install"]);
    }
}

#[test]
fn missing_harness() {
    let world = World::bare();
    world.own("", &[]);
    world.ok("install");
    let lines = [
        "run dev",
        "run dev --harness codex",
        "run dev --harness pi",
        "run dev --harness pi-sdk",
        "run dev --harness copilot",
        "delegate dev task",
    ];
    assert_errors(&world, "missing-harness", &lines);
}
