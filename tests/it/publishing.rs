//! Running a registry.

use serde_json::json;

use crate::support::{World, read, text, write};

#[test]
fn a_release_is_one_step_and_stable_follows_at_once() {
    let world = World::new();
    world.ok(r#"spaces init tools -d 'Say "hi" \ now' --version 1.0.0"#);
    assert_eq!(
        world.ok("spaces list --json").json()["spaces"][1]["description"],
        r#"Say "hi" \ now"#
    );
    assert_eq!(
        world.ok("path tools").stdout.trim_end(),
        text(&world.registry().join("spaces/tools"))
    );
    world
        .asp("repo publish tools --tag v1.0.0")
        .fails(&["uncommitted"]);
    world.author("tools", "1.0.0", "", &[]);
    let refs = world.git(&world.registry(), "show-ref");
    world
        .asp("repo publish tools --tag v1.0.1")
        .fails(&["says version 1.0.0"]);
    world
        .asp("repo publish tools --tag v1.0.0 --push")
        .fails(&["no remote"]);
    world.ok("repo publish tools --tag v1.0.0 --dry-run");
    assert_eq!(world.git(&world.registry(), "show-ref"), refs);

    world.ok("repo publish tools --tag v1.0.0");
    assert_eq!(world.delivered("space:tools@stable"), ["tools 1.0.0"]);
    assert_eq!(world.ok("repo status --json").json()["clean"], true);
    world
        .asp("repo publish tools --tag v1.0.0")
        .fails(&["already published"]);
    world.author("tools", "2.0.0-beta.1", "", &[]);
    world
        .asp("repo publish tools --tag v2.0.0-beta.1 --dist-tag stable")
        .fails(&["prerelease"]);
    world.ok("repo publish tools --tag v2.0.0-beta.1");
    let tags = json!({
        "spaceId": "tools",
        "versions": ["v2.0.0-beta.1", "v1.0.0"],
        "distTags": { "stable": "v1.0.0", "latest": "v2.0.0-beta.1" },
    });
    assert_eq!(world.ok("repo tags tools --json").json(), tags);

    world.ok("repo dist-tag tools latest v1.0.0");
    assert_eq!(world.delivered("space:tools@latest"), ["tools 1.0.0"]);
    world
        .asp("repo dist-tag tools stable v3.0.0")
        .fails(&["no release"]);
    world.author("tools", "3.0.0", "", &[("skills/bad/SKILL.md", "nothing")]);
    world
        .asp("repo publish tools --tag v3.0.0")
        .fails(&["E208"]);
    world.ok("repo gc");
}

#[test]
fn two_homes_share_releases_through_a_bare_remote() {
    let author = World::new();
    let remote = author.root.join("remote.git");
    let teammate = author.elsewhere("other", Some("second"));
    author.git(&author.root, "init -q --bare remote.git");
    author.ok(&format!("repo init --clone {}", text(&remote)));
    author.author("a", "1.0.0", "", &[]);
    author.ok("repo publish a --tag v1.0.0 --push");

    // A registry that was only ever the template gives way.
    teammate.ok("spaces list");
    teammate.ok(&format!("repo init --clone {}", text(&remote)));
    teammate.compose(&["space:a@stable", "space:agent-spaces-manager@stable"]);
    teammate.ok("install");
    teammate.author("b", "1.0.0", "", &[]);
    let draft = teammate.registry().join("spaces/a/commands/which.md");
    write(&draft, "unfinished");

    author.author("a", "1.1.0", "", &[]);
    author.ok("repo publish a --tag v1.1.0 --push");
    teammate
        .asp("repo publish b --tag v1.0.0 --push")
        .fails(&["another publisher pushed first", "pull --rebase"]);
    assert_eq!(
        [&remote, &teammate.registry()]
            .map(|repository| teammate.git(repository, "tag --list space/b/*")),
        ["", ""]
    );
    teammate.ok("upgrade").says(&["a 1.0.0 -> 1.1.0"]);
    author.ok("repo dist-tag a stable v1.0.0 --push");
    teammate.ok("upgrade").says(&["a 1.1.0 -> 1.0.0"]);
    assert_eq!(read(draft), "unfinished");

    teammate.git(
        &teammate.registry(),
        "pull -q --rebase --autostash origin main",
    );
    teammate.ok("repo publish b --tag v1.0.0 --push");
    assert_eq!(
        teammate.git(&remote, "tag --list space/b/*"),
        "space/b/v1.0.0"
    );
}
