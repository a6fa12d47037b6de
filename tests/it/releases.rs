//! What earlier releases stored must open, whole, in this one. `tests/releases/README.md` says how a fixture is made.

use crate::support::{World, assert_has, contents, read, text, write};

#[test]
fn every_releases_project_store_and_job_open() {
    let releases = fs_err::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let releases: Vec<_> = releases.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let machine = World::new();
        let world = machine.elsewhere("copy/project", Some("copy/home"));
        world.sh(&format!("cp -R '{}'/. ..", text(&release))).ok();
        let before = contents(&world.project);
        // No registry or source can be reached: all of it must come from the stored home.
        assert_eq!(
            world.delivered("dev --frozen --offline"),
            ["base 1.0.0", "a public plugin", "the project's own"]
        );
        world.ok("verify");
        assert!(
            before
                .iter()
                .all(|(path, bytes)| read(world.project.join(path)).as_bytes() == bytes)
        );

        let jobs = world.ok("jobs status --all --json").json();
        let job = &jobs["jobs"][0];
        assert_eq!(
            [
                &job["state"],
                &job["text"],
                &job["target"],
                &job["sessionId"]
            ],
            ["completed", "The stored answer", "dev", "stored-session"]
        );
        assert_eq!(
            (&job["usage"]["outputTokens"], &job["budget"]["maxTurns"]),
            (&10.into(), &5.into())
        );
        world
            .ok(&format!("jobs logs {}", job["id"]))
            .says(&["The stored answer"]);

        if release.join("team").is_dir() {
            check_later_formats(&machine.elsewhere("copy/team", Some("copy/home")));
        }
        if release.join("company").is_dir() {
            check_formats_of_0_9(machine.elsewhere("copy/company", Some("copy/company-home")));
            let audit = machine
                .elsewhere("copy/team", Some("copy/home"))
                .ok("audit --offline --json");
            assert_eq!(
                audit.json()["packages"][0]["installs"][0],
                "npm:notes-lib@1.2.3"
            );
        }
    }
}

fn check_later_formats(world: &World) {
    // The second is from the local layer.
    world
        .ok("run dev --frozen --offline")
        .says(&["/notes-", "/plugin-"]);
    assert_eq!(
        world.delivered("mine --frozen --offline"),
        ["a public plugin"]
    );
    world.ok("audit --offline").says(&["notes-server@1.2.3"]);
    world.ok("sync --check --offline");
    world.ok("marketplace list --offline").says(&["stored"]);
}

fn check_formats_of_0_9(world: World) {
    // Its hook is accepted by the trusted source, and its command lies in a submodule.
    let world = world.needing_consent();
    assert_eq!(
        world.delivered("dev --frozen --offline"),
        ["a public plugin"]
    );
    world.ok("login").says(&["work", "claude"]);
    let job = world.ok("jobs status --all --json").json()["jobs"][0].to_string();
    assert_has(&job, &["echo the stored check", "completed"]);

    write(
        world.home.join(".claude/commands/which.md"),
        "changed since",
    );
    world.ok("import --refresh --name mine --offline");
    assert_has(&world.delivered("mine --offline")[0], &["changed since"]);
    world.ok("upgrade --target mine --offline");
    assert_has(&read(world.project.join("asp-seen.json")), &["kit/kit"]);
}
