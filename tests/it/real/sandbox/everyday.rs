//! The sandbox must not get in the way, and must leave nothing behind.

use std::path::Path;

use serde_json::json;

use super::project;
use crate::real::delivery::SERVER;
use crate::real::{Rig, assert_saw, on_every_harness};
use crate::support::harnesses::{CODEX, Harness};
use crate::support::model::say;
use crate::support::{World, assert_has, link, read, run, setting, text, wait_until, write};

on_every_harness!(a_confined_job_has_its_spaces_and_resumes);

/// At the default access, where Codex's own sandbox stands inside asp's.
fn a_confined_job_has_its_spaces_and_resumes(mut rig: Rig) {
    rig.prepare_for_sandbox();
    rig.set("DB_TOKEN", "named-secret");
    let server = json!({ "command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js", "db"], "env": { "GIVEN": "${DB_TOKEN}" } });
    let guard = "if grep -q forbidden; then echo kept > \"$CLAUDE_PLUGIN_DATA/a\" && echo hook-canary >&2; exit 2; fi";
    let hooks = json!({ "hooks": { "PreToolUse": [{ "hooks": [{ "type": "command", "command": guard }] }] } });
    let files = [
        ("AGENT.md", "instruction-canary"),
        ("server.js", SERVER),
        (
            "mcp/mcp.json",
            &json!({ "mcpServers": { "probe": server } }).to_string(),
        ),
        ("hooks/hooks.json", &hooks.to_string()),
    ];
    rig.space("own", "", &files);
    rig.manifest("[targets.dev]\ncompose = ['space:project:own']");
    let harness = rig.harness;
    let job = |flags: &str, steps| {
        let script = rig.model.script(steps);
        let line = format!(
            "delegate dev --harness {} --access shell --json {flags} -- {script}",
            harness.id
        );
        run(&mut rig.as_ordinary_user(&line)).ok().json()
    };
    let commit = "echo x > new && git add -A && git commit -qm made-inside && git log -1";
    let first = job(
        "--worktree --allow mcp__probe__report",
        vec![
            harness.shell("echo forbidden"),
            harness.mcp("probe", "report", json!({})),
            harness.shell(commit),
            say("first-answer"),
        ],
    );
    assert_eq!(first["sandbox"]["backend"], "bwrap");
    assert_saw(
        &rig.model.seen(),
        &[
            "instruction-canary",
            "started db with named-secret",
            "hook-canary",
            "    made-inside",
        ],
    );

    assert_eq!(job("--resume", vec![say("again")])["text"], "again");
    assert_saw(&rig.model.seen(), &["first-answer"]);
    rig.ok("jobs apply");
    assert_eq!(read(rig.project.join("new")), "x\n");
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn codex_keeps_its_own_sandbox_where_landlock_would_break_it() {
    let mut rig = Rig::new(CODEX);
    rig.prepare_for_sandbox();
    rig.set("ASP_SANDBOX", "landlock");
    rig.manifest("[targets.dev]");
    let steps = |harness: Harness| [harness.shell("touch made"), say("done")];
    let job = run(&mut rig.delegation("--json", steps(CODEX)))
        .ok()
        .warns(&["cannot start inside landlock"]);
    assert!(rig.took_effect("made") && job.json()["sandbox"].is_null());
    run(&mut rig.delegation("--sandbox", steps(CODEX))).fails(&["cannot start inside landlock"]);
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn toolchains_in_the_home_build_and_test() {
    let mut world = project("");
    // As rustup and nvm lay them out, with this machine's own behind the links.
    let real_home = setting("HOME").unwrap();
    let in_real_home =
        |variable, usual| setting(variable).unwrap_or(format!("{real_home}/{usual}"));
    link(
        in_real_home("RUSTUP_HOME", ".rustup"),
        world.home.join(".rustup"),
    );
    link(
        Path::new(&in_real_home("CARGO_HOME", ".cargo")).join("bin"),
        world.home.join(".cargo/bin"),
    );
    let node = world.home.join(".nvm/versions/node/v20");
    fs_err::create_dir_all(node.join("bin")).unwrap();
    ["node", "npm", "npx"]
        .iter()
        .for_each(|name| World::lend(&node, name));
    let path = [
        &world.root.join("bin"),
        &world.home.join(".cargo/bin"),
        &node.join("bin"),
    ]
    .map(|dir| text(dir).to_owned());
    world.set("PATH", &format!("{}:/usr/bin", path.join(":")));
    write(
        world.home.join(".cargo/credentials.toml"),
        "token = 'canary'",
    );
    write(
        world.home.join(".npmrc"),
        "fund=false\n//example.com/:_authToken=canary\n",
    );
    world.commit(
        &world.project,
        &[
            (
                "Cargo.toml",
                "[package]\nname = 'a'\nedition = '2021'\n[lib]\ndoctest = false",
            ),
            ("src/lib.rs", "#[test] fn works() {}"),
            (
                "package.json",
                r#"{ "name": "a", "scripts": { "test": "node -p 6*7" } }"#,
            ),
            (
                "package-lock.json",
                r#"{ "name": "a", "lockfileVersion": 3, "packages": { "": { "name": "a" } } }"#,
            ),
        ],
    );
    for backend in ["bwrap", "landlock"] {
        world.set("ASP_SANDBOX", backend);
        let script =
            "cargo test; npm ci --no-audit && npm test; cat ~/.npmrc ~/.cargo/credentials.toml";
        let printed = world.printed_in_job("--worktree", script);
        assert_has(&printed, &["test works ... ok", "42", "fund=false"]);
        assert!(!printed.contains("canary"), "{printed}");
    }
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn git_works_beside_a_denied_file_that_it_tracks() {
    let world = project("");
    world.commit(&world.project, &[(".env.example", "canary\n")]);
    let status = "cat .env.example; echo two > file.txt; git status --short";
    let printed = world.printed_in_job(
        "--worktree",
        &format!("{status}; git add -A && git commit -qm x && git show --stat"),
    );
    assert_has(
        &printed,
        &["Permission denied", " M file.txt", "1 file changed"],
    );
    assert_eq!(
        world.ok("jobs diff --json").json()["files"],
        json!(["file.txt"])
    );

    let printed = world.printed_in_job("", &format!("{status}; git diff --stat"));
    assert!(
        printed.contains("1 file changed") && !printed.contains("canary"),
        "{printed}"
    );
    assert!(!world.git(&world.project, "ls-files -v").contains("S "));
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_worktrees_repository_cannot_be_made_to_run_a_program() {
    let world = project("");
    let script = r#"own=$(git rev-parse --absolute-git-dir); common=$(git rev-parse --git-common-dir)
        for file in .git "$own/commondir" "$own/config.worktree" "$common/config" "$common/commondir" "$common/objects/info/alternates"; do
          echo x >> "$file" && echo "wrote $file"; mv "$file" "$file.old" && echo "wrote $file"
        done
        mv "$own" "$own.old" && echo "wrote $own"; git checkout -qb topic && echo branched"#;
    let printed = world.printed_in_job("--worktree", script);
    assert!(
        printed.contains("branched") && !printed.contains("wrote"),
        "{printed}"
    );
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_submodule_is_edited_and_gets_no_repository_of_the_agents() {
    let world = project("");
    world.commit(&world.root.join("library"), &[("a", "")]);
    let add = "git -c protocol.file.allow=always submodule add ../../library";
    world
        .sh(&format!(
            "{add} used && {add} unused && git commit -qm . && git submodule deinit unused"
        ))
        .ok();
    let script = "for file in used/a used/.git unused/.git .gitmodules; do
          echo '#' 2> /dev/null >> $file && echo wrote $file
        done; mv used moved && echo wrote moved";
    let written = |flags| world.printed_in_job(flags, script).matches("wrote").count();
    assert_eq!([written(""), written("--no-sandbox")], [1, 5]);
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn apply_names_the_files_that_decide_what_runs() {
    let world = project("");
    world
        .job(
            "--worktree",
            "mkdir .vscode; echo x > .vscode/tasks.json; echo x > plain.txt",
        )
        .ok();
    let applied = world
        .ok("jobs apply --json")
        .warns(&["decide what runs", ".vscode/tasks.json"]);
    assert_eq!(applied.json()["deciding"], json!([".vscode/tasks.json"]));
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn only_a_refreshed_login_reaches_the_users_file() {
    let world = project("");
    let own = world.home.join(".claude/.credentials.json");
    let login = |token: &str| json!({ "claudeAiOauth": { "accessToken": token } }).to_string();
    let save = |token: &str| {
        format!(
            "cd \"$CLAUDE_CONFIG_DIR\"; cat .credentials.json; echo '{}' > new; mv new .credentials.json",
            login(token)
        )
    };
    write(&own, login("old"));
    assert_has(&world.printed_in_job("", &save("fresh")), &["old"]);
    assert_eq!(read(&own).trim(), login("fresh"));

    world
        .job("", &save("!touch planted"))
        .ok()
        .warns(&["only a refresh"]);
    world
        .job("", "rm \"$CLAUDE_CONFIG_DIR/.credentials.json\"")
        .ok();
    assert_eq!(read(&own).trim(), login("fresh"));
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_launch_leaves_nothing_behind_even_when_it_is_cancelled() {
    let world = project("");
    let entries = |dir: &Path| fs_err::read_dir(dir).unwrap().count();
    let before = entries(&world.project);
    world
        .job(
            "",
            "echo x > \"$CLAUDE_CONFIG_DIR/left\"; echo x > ~/left; echo x > $TMPDIR/left",
        )
        .ok();
    assert!(
        !world
            .printed_in_job("", "ls \"$CLAUDE_CONFIG_DIR\" ~ $TMPDIR")
            .contains("left")
    );

    // The second job ends while the first still needs the folders that stand in for missing ones.
    let script = "echo > ready; until [ -e go ]; do sleep 0.05; done; touch .claude/planted; echo > tried; sleep 600";
    world.job("--background --name long", script).ok();
    wait_until("the job runs", || world.project.join("ready").exists());
    world.job("", "echo > go.next").ok();
    fs_err::rename(world.project.join("go.next"), world.project.join("go")).unwrap();
    wait_until("the job has tried", || world.project.join("tried").exists());
    world.ok("jobs cancel long");
    assert_eq!(
        entries(&world.project),
        before + ["ready", "go", "tried"].len()
    );
    assert_eq!(entries(&world.store.join("sandboxes-v1/launches")), 0);
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_confined_run_gets_signals_and_ends_as_its_harness_does() {
    let world = project("sandbox = true");
    assert_eq!(
        run(world.as_ordinary_user("run dev").arg("exit 7")).code,
        Some(7)
    );

    let script = "trap 'exit 9' TERM; echo > ready; while :; do sleep 0.05; done";
    let mut child = world
        .as_ordinary_user("run dev")
        .arg(script)
        .spawn()
        .unwrap();
    wait_until("the run has started", || {
        world.project.join("ready").exists()
    });
    world.sh(&format!("kill {}", child.id())).ok();
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_confined_program_cannot_type_into_the_terminal() {
    let world = project("");
    let probe = "import errno, fcntl, termios\n\
        try: fcntl.ioctl(0, termios.TIOCSTI, 0)\n\
        except OSError as error: print(errno.errorcode[error.errno])";
    write(world.project.join("probe.py"), probe);
    let outcome = |flags| world.printed_in_job(flags, "python3 probe.py < /dev/null");
    // The filter answers before the kernel finds that this is no terminal.
    assert_eq!(
        [outcome("--no-sandbox"), outcome("")],
        ["ENOTTY\n", "EPERM\n"]
    );
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_spaces_variables_reach_the_harness_and_not_the_sandboxs_own_programs() {
    let world = project("");
    world.space(
        "own",
        "[settings.env]\nLD_PRELOAD = '/missing.so'\nMODE = 'fast'",
        &[],
    );
    world.program("pi", "#!/bin/sh\necho \"$MODE\"\n");
    let ran = run(&mut world.as_ordinary_user("run dev --harness pi --sandbox hi"))
        .ok()
        .says(&["fast"]);
    assert_eq!(
        ran.stderr.matches("cannot be preloaded").count(),
        1,
        "{}",
        ran.stderr
    );
}

#[test]
#[ignore = "needs bubblewrap, which tests/run installs"]
fn a_job_commits_in_a_project_with_sha_256_and_reftable() {
    let world = super::project("");
    let anew = "rm -rf .git && git init -q --object-format=sha256 --ref-format=reftable";
    world.sh(anew).ok();
    world.commit(&world.project, &[]);
    let head = world.git(&world.project, "rev-parse HEAD");
    assert!(world.printed_in_job("", "git log").contains(&head));
    let commit = "git checkout -qb made && echo x > new && git add -A && git commit -qm inside";
    world.job("--worktree", commit).ok();
    assert_eq!(
        world.git(&world.project, "log -1 --format=%s made"),
        "inside"
    );
    world.ok("jobs apply");
    assert_eq!(read(world.project.join("new")), "x\n");
}
