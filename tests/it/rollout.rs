//! The story of docs/ci.md: a company's space goes to two repositories, through the real scripts of
//! the action and the example workflows.

use serde_json::Value;

use crate::consent::hooks;
use crate::minimum_age::let_time_pass;
use crate::support::{ASP, Ran, World, assert_has, read, text, write};

const ACTION: &str = include_str!("../../action.yml");
const CHECK: &str = include_str!("../../examples/workflows/pull-request.yml");
const WEEKLY: &str = include_str!("../../examples/workflows/weekly-upgrade.yml");

/// Runs the step of that name, as a runner's shell does.
fn step(runner: &World, file: &str, name: &str) -> Ran {
    let file: Value = serde_saphyr::from_str(file).unwrap();
    let job = file["jobs"].as_object().and_then(|it| it.values().next());
    let mut steps = job.unwrap_or(&file["runs"])["steps"]
        .as_array()
        .unwrap()
        .iter();
    let script = steps.find(|it| it["name"] == name).unwrap()["run"].as_str();
    crate::support::run(
        runner
            .command("bash")
            .args(["-eo", "pipefail", "-c", script.unwrap()]),
    )
}

/// A shallow checkout with an empty store.
fn runner(world: &World, repository: &str, branch: &str) -> World {
    let folder = tempfile::tempdir_in(&world.root).unwrap().keep();
    let origin = world.root.join("acme").join(repository);
    let clone = format!("clone -q --depth 1 -b {branch} file://{} w", text(&origin));
    world.git(&folder, &clone);
    let store = folder.join("store");
    let mut runner = world.elsewhere(text(&folder.join("w")), Some(text(&store)));
    runner.set("RUNNER_TEMP", text(&folder));
    runner.set("GITHUB_STEP_SUMMARY", text(&folder.join("summary")));
    runner.set("BASE", &world.git(&origin, "rev-parse main"));
    runner.needing_consent()
}

fn comment(runner: &World) -> String {
    read(runner.project.with_file_name("comment.md"))
}

/// Two runs of the weekly workflow with enough time between them, the check, and the merge.
fn upgrade(world: &World, repository: &str, is_yanked: bool, change: &str) {
    let first = runner(world, repository, "main");
    let ran = step(&first, WEEKLY, "Upgrade").says(&["is waiting"]);
    assert_eq!(ran.code, Some(is_yanked.into()), "{}", ran.stderr);
    let_time_pass(&first);
    world.commit(&first.project, &[]);
    world.git(&first.project, "push -q origin asp-upgrade");
    step(&runner(world, repository, "main"), WEEKLY, "Upgrade").ok();

    let check = runner(world, repository, "asp-upgrade");
    step(&check, ACTION, "Audit").ok();
    step(&check, CHECK, "Describe the change").ok();
    assert_has(&comment(&check), &[change, "hook"]);
    let origin = world.root.join("acme").join(repository);
    world.git(&origin, "update-ref refs/heads/main asp-upgrade");
}

#[test]
fn a_release_is_required_upgraded_checked_and_yanked_without_a_question() {
    let world = World::new();
    world.program("asp", &format!("#!/bin/sh\nexec '{ASP}' \"$@\"\n"));
    world.program("gh", "#!/bin/sh\n");
    let publish = |version: &str| {
        let hooks = hooks(&[&format!("echo {version}")]);
        world.release("base", version, "", &[("hooks/hooks.json", &hooks)]);
    };
    publish("1.0.0");
    let (acme, registry) = (world.root.join("acme"), world.registry());
    let (acme, registry) = (text(&acme), text(&registry));
    let repositories = [
        ("plain", ""),
        ("synced", "[sync]\ntarget = 'dev'\nfor = ['claude']"),
    ];
    for (name, more) in repositories {
        let lead = world.elsewhere(name, None);
        lead.manifest(&format!(
            "[registry]\nurl = 'file://{registry}'\n[policy]\nrequire = ['base@>=1.0']\n\
             minimum_age = '3d'\n[targets.dev]\ncompose = []\n{more}"
        ));
        lead.ok("add space:base@^1");
        world.commit(&lead.project, &[]);
        world.git(
            &world.root,
            &format!("clone -q --bare {name} {acme}/{name}"),
        );
    }
    let developer = world.elsewhere("home", Some("developer"));
    developer.ok(&format!("trust --source '{registry}'"));
    let assert_runs = |name: &str, version: &str| {
        let clone = runner(&world, name, "main").project.clone();
        world.git(&clone, "worktree add -q ../tree");
        for folder in [clone.with_file_name("tree"), clone] {
            let developer = developer.elsewhere(text(&folder), None).needing_consent();
            developer.ok("run dev");
            developer
                .ok("trust --show")
                .says(&[&format!("echo {version}")]);
        }
    };

    publish("1.1.0");
    for (name, _) in repositories {
        assert_runs(name, "1.0.0");
        upgrade(&world, name, false, "base 1.0.0 -> 1.1.0");
        assert_runs(name, "1.1.0");
    }
    world.ok("repo yank base 1.1.0 --reason Broken");
    publish("1.1.1");
    let check = runner(&world, "plain", "main");
    step(&check, ACTION, "Audit").reports_failure(&["was yanked (Broken)"]);
    upgrade(&world, "plain", true, "base 1.1.0 -> 1.1.1");

    write(check.project.join("asp-targets.toml"), "[");
    step(&check, CHECK, "Describe the change").fails(&["asp-targets.toml"]);
    assert_has(&comment(&check), &["cannot be read"]);
}
