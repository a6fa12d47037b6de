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

/// An author whose registry is a clone of an empty remote, and the remote's address.
fn author_with_remote() -> (World, String) {
    let author = World::new();
    let remote = text(&author.root.join("remote.git")).to_owned();
    author.git(&author.root, "init -q --bare remote.git");
    author.ok(&format!("repo init --clone {remote}"));
    (author, remote)
}

fn use_registry(world: &World, url: &str, reference: &str) {
    world.manifest(&format!(
        "[registry]\nurl = '{url}'\n[targets.dev]\ncompose = ['{reference}']"
    ));
}

#[test]
fn a_yanked_release_stays_in_locks_with_a_warning_and_is_never_picked() {
    let (author, remote) = author_with_remote();
    for version in ["1.0.0", "1.1.0"] {
        author.author("a", version, "", &[]);
        author.ok(&format!("repo publish a --tag v{version} --push"));
    }
    let user = author.elsewhere("user", Some("second"));
    use_registry(&user, &remote, "space:a@^1");
    user.ok("install");
    let colleague = author.elsewhere("colleague", Some("third"));
    colleague.ok(&format!("repo init --clone {remote}"));

    author
        .asp("repo yank a v9.0.0")
        .fails(&["no release", "1.1.0"]);
    author
        .ok("repo yank a v1.1.0 --dry-run")
        .says(&["Would yank"]);
    author
        .ok("repo yank a v1.1.0 --reason 'Bad hook'")
        .says(&["Yanked", "stable moves to v1.0.0"]);
    author
        .ok("repo yank a v1.1.0 --push")
        .says(&["yanked already", "Pushed"]);
    assert_eq!(author.ok("repo status --json").json()["clean"], true);
    author.ok("repo tags a").says(&["was yanked (Bad hook)"]);
    author
        .asp("repo dist-tag a stable v1.1.0")
        .fails(&["was yanked", "--undo"]);
    author
        .asp("repo publish a --tag v1.1.0")
        .fails(&["already published"]);

    let fresh = user.elsewhere("user", Some("fourth"));
    fresh
        .ok("install --locked")
        .warns(&["a 1.1.0 was yanked (Bad hook)", "asp upgrade a"]);
    assert_eq!(fresh.delivered("dev --frozen"), ["a 1.1.0"]);
    user.ok("upgrade").says(&["a 1.1.0 -> 1.0.0"]);
    user.asp("add space:a@1.1.0")
        .fails(&["was yanked (Bad hook)", "1.0.0"]);
    // A checkout that has not pulled, and a source, obey the yank too.
    colleague.compose(&["space:a@^1"]);
    assert_eq!(colleague.delivered("dev"), ["a 1.0.0"]);
    let outsider = author.elsewhere("outsider", Some("fifth"));
    outsider.manifest(&format!(
        "[sources]\nteam = {{ git = '{remote}' }}\n[targets.dev]\ncompose = ['space:team/a@^1']"
    ));
    assert_eq!(outsider.delivered("dev"), ["a 1.0.0"]);

    let undone = author.ok("repo yank a v1.1.0 --undo --push --json").json();
    assert_eq!(
        undone["distTags"],
        json!({ "stable": "1.1.0", "latest": "1.1.0" })
    );
    user.ok("upgrade").says(&["a 1.0.0 -> 1.1.0"]);
    assert_eq!(fresh.ok("upgrade").stderr, "");
}

#[test]
fn yanking_the_only_release_removes_its_dist_tags_and_a_fix_takes_them() {
    let world = World::new();
    world.author("a", "2.0.0", "", &[]);
    world.ok("repo publish a --tag v2.0.0");
    world.ok("repo yank a 2.0.0").says(&["stable is removed"]);
    world
        .asp("run space:a@stable")
        .fails(&["a 2.0.0 was yanked"]);
    world.author("a", "1.0.0", "", &[]);
    world.ok("repo publish a --tag v1.0.0");
    assert_eq!(world.delivered("space:a@stable"), ["a 1.0.0"]);

    world.commit(
        &world.registry(),
        &[("registry/yanked.json", "{\"format\": 1, \"spaces\": 3}")],
    );
    world.asp("run space:a@^1").fails(&["registry/yanked.json"]);
}

#[test]
fn publishing_inside_a_project_goes_to_its_registry_or_is_refused() {
    let (author, remote) = author_with_remote();
    use_registry(&author, &format!("file://{remote}/"), "space:a@^1");
    author.author("a", "1.0.0", "", &[]);
    author.ok("repo publish a --tag v1.0.0 --push");
    assert_eq!(author.delivered("dev"), ["a 1.0.0"]);

    let stranger = author.elsewhere("stranger", Some("second"));
    stranger.ok("repo init");
    stranger.author("a", "1.1.0", "", &[]);
    use_registry(&stranger, &remote, "space:a@^1");
    for command in [
        "publish a --tag v1.1.0",
        "dist-tag a beta v1.0.0",
        "yank a v1.0.0",
    ] {
        stranger.asp(&format!("repo {command}")).fails(&[
            &remote,
            "is not a clone of it",
            "repo init --clone",
        ]);
    }
    assert_eq!(
        stranger.git(&stranger.registry(), "tag --list space/a/*"),
        ""
    );

    // A registry that is a checkout on this machine is published to directly.
    use_registry(&author, "../../second/repo", "space:a@^1");
    author.ok("repo publish a --tag v1.1.0");
    assert_eq!(
        stranger.git(&stranger.registry(), "tag --list space/a/*"),
        "space/a/v1.1.0"
    );
}

#[test]
fn publishing_leaves_the_lock_file_of_another_git_alone() {
    let world = World::new();
    world.ok("repo init");
    world.author("a", "1.0.0", "", &[]);
    let registry = world.registry();
    let refs = world.git(&registry, "show-ref");
    let index_lock = registry.join(".git/index.lock");
    write(&index_lock, "another git's");
    world
        .asp("repo publish a --tag v1.0.0")
        .fails(&["another git", "index.lock"]);
    assert_eq!(world.git(&registry, "show-ref"), refs);
    fs_err::remove_file(&index_lock).unwrap();

    // This time the other git starts in the middle, so the publication is left unfinished.
    let hook = registry.join(".git/hooks/reference-transaction");
    write(
        &hook,
        "#!/bin/sh\n[ $1 != committed ] || echo busy > .git/index.lock\n",
    );
    for _ in 0..2 {
        world
            .asp("repo publish a --tag v1.0.0")
            .fails(&["index.lock"]);
        assert_eq!(read(&index_lock), "busy\n");
    }
    fs_err::remove_file(hook).unwrap();
    fs_err::remove_file(index_lock).unwrap();
    world
        .asp("repo publish a --tag v1.0.0")
        .fails(&["already published"]);
    assert_eq!(world.ok("repo status --json").json()["clean"], true);
}
