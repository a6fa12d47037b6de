//! What a Mac does differently, as far as any system can imitate it. `real::links` has more.

use rustix::process::Signal;

use crate::support::{
    ASP, World, assert_has_none, finish, link, read, signal, skill, spawn, text, wait_until, write,
};

/// Leaves the Finder's file in every folder that it could write to.
fn browse(world: &World) {
    let walk = walkdir::WalkDir::new(&world.root).into_iter();
    let folders: Vec<_> = walk
        .filter_entry(|entry| entry.file_name() != ".git")
        .map(Result::unwrap)
        .collect();
    for folder in folders {
        if folder.file_type().is_dir() && !folder.metadata().unwrap().permissions().readonly() {
            write(folder.path().join(".DS_Store"), b"\0\0\0\x01Bud1\xff");
        }
    }
}

#[test]
fn the_finders_files_change_nothing() {
    let world = World::with_agent("answer done");
    write(world.home.join(".config/git/ignore"), ".DS_Store\n");
    write(
        world.home.join(".claude/skills/mine/SKILL.md"),
        skill("mine", "Mine"),
    );
    world.ok("spaces init all --in-project --with agent,hook,rules");
    world.ok("add space:project:all");
    world.ok("delegate dev --worktree task");
    crate::sync_agents::waive(&world, "codex", "Read(.env)");
    world.ok("sync --for claude,codex");
    world.ok("run dev --harness codex");
    let lock = world.lock_text();
    fs_err::create_dir_all(world.registry()).unwrap();
    browse(&world);

    for line in [
        "install --locked",
        "run dev --harness codex",
        "run dev --harness copilot --inherit-all",
        "run dev --harness gemini --inherit-all",
        "run dev --harness opencode --inherit-all",
        "explain dev",
        "verify",
        "audit",
        "sync --check",
        "trust --show",
        "repo init",
        "spaces list",
        "import --from claude --name mine --team",
        "jobs status --all",
        "jobs prune",
        "gc",
        "sync --remove",
    ] {
        let ran = world.ok(line);
        assert_has_none(&(ran.stdout + &ran.stderr), &["DS_Store"]);
    }
    assert_eq!(world.lock_text(), lock);
}

#[test]
fn a_store_and_a_project_behind_a_link_are_named_by_their_real_paths() {
    let mut world = World::new();
    world.own("", &[]);
    let direct = world.ok("run dev --print-command").stdout;
    let alias = world.root.join("alias");
    link(&world.root, &alias);
    world.set("ASP_HOME", text(&alias.join("my störe")));
    for flag in ["-C", "--project"] {
        let line = format!(
            "run dev --print-command {flag} '{}/home/my prøject'",
            text(&alias)
        );
        assert_eq!(world.ok(&line).stdout, direct);
    }
}

#[test]
fn a_job_under_nohup_outlives_a_hang_up() {
    let world =
        World::with_agent("touch ~/waiting; while [ ! -e ~/go ]; do sleep 0.02; done; answer done");
    let script = "trap '' HUP; exec \"$0\" delegate dev task";
    let job = spawn(world.command("sh").args(["-c", script, ASP]));
    wait_until("the agent waits", || world.home.join("waiting").exists());
    signal(&job, Signal::HUP);
    write(world.home.join("go"), "");
    finish(job).ok().says(&["done"]);
}

#[test]
fn names_that_differ_in_case_or_unicode_form_give_a_sound_store() {
    let world = World::new();
    world.author("twins", "1.0.0", "", &[]);
    // Only git's index can hold both names on every disk.
    let registry = world.registry();
    let blob = world.git(&registry, "hash-object -w spaces/twins/space.toml");
    for name in ["Notes/a", "notes/a", "notes/b", "caf\u{e9}", "cafe\u{301}"] {
        let add = "-c core.ignoreCase=false -c core.precomposeUnicode=false update-index --add";
        world.git(
            &registry,
            &format!("{add} --cacheinfo 100644,{blob},spaces/twins/{name}"),
        );
    }
    world.git(&registry, "commit -qm twins");
    world.git(&registry, "tag space/twins/v1.0.0");
    let installed = world.ok(&format!("add 'file://{}' twins", text(&registry)));
    world.ok("run dev");
    world.ok("verify");

    write(world.root.join("probe"), "");
    let ignores_case = world.root.join("PROBE").exists();
    assert_eq!(
        installed.stderr.contains("`notes/a` is left out"),
        ignores_case
    );
    // The lock is the same on every disk.
    let lock: serde_json::Value =
        serde_json::from_str(&read(world.project.join("asp-lock.json"))).unwrap();
    let (_, space) = lock["spaces"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(
        space["integrity"],
        "sha256:16fd167eb74d56c4ef463113694ab8abf14b3ac4fd08ad69dd9cf347cc1f4355"
    );
}
