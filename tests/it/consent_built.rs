//! A built folder runs unasked only as this user's own `asp build` left it.

use crate::consent::hooks;
use crate::support::{World, link, write};

const REFUSAL: [&str; 2] = ["not accepted", "asp trust ./out"];

fn built() -> World {
    let world = World::new().needing_consent();
    world.own("", &[("hooks/hooks.json", &hooks(&["true"]))]);
    world.ok("trust");
    world.ok("build dev --output out");
    world.ok("run ./out");
    world
}

#[test]
fn another_users_folder_needs_consent() {
    let world = built();
    let mut other = world.elsewhere("other", Some("second")).needing_consent();
    other.project.clone_from(&world.project);
    other.asp("run ./out").fails(&REFUSAL);
    other.ok("run ./out --trust");
    other
        .on_terminal("run ./out", "s\nn\n")
        .fails(&["built folder", "hooks.json"]);
    other.ok("trust ./out");
    other.ok("run ./out");

    for user in [&world, &other] {
        write(user.store.join("policy.toml"), "yolo = false");
    }
    other.asp("run ./out").fails(&["cannot be checked"]);
    world.ok("run ./out");
}

#[test]
fn any_file_that_the_build_did_not_write_needs_consent() {
    for file in [
        "plugins/000-own/hooks/hooks.json",
        "plugins/000-own/.mcp.json",
    ] {
        let world = built();
        write(world.project.join("out").join(file), "{}");
        world.asp("run ./out").fails(&REFUSAL);
        world.ok("build dev --output out");
        assert_eq!(
            world.asp("run ./out").code == Some(0),
            file.ends_with("hooks.json")
        );
    }
}

#[test]
fn what_a_run_leaves_behind_counts_only_if_git_tracks_it() {
    let world = built();
    write(
        world.project.join("out/plugins/000-own/node_modules/m.js"),
        "",
    );
    world.ok("run ./out");
    world.commit(&world.project, &[]);
    world.asp("run ./out").fails(&REFUSAL);
}

#[test]
fn a_build_accepts_no_grant() {
    let world = World::new().needing_consent();
    world.own("", &[("hooks/hooks.json", &hooks(&["true"]))]);
    world.ok("build dev --output out");
    world.asp("run ./out").fails(&REFUSAL);
}

#[test]
fn a_folder_cannot_keep_its_content_elsewhere() {
    let world = built();
    link("../more", world.project.join("out/more"));
    write(world.project.join("more"), "");
    world.asp("run ./out --trust").fails(&["leads out"]);
    world.ok("build dev --output copies-v1/a/b");
    world
        .asp("run ./copies-v1/a/b")
        .fails(&["part of ASP_HOME"]);
}
