//! The VS Code pool, against a fake `code`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{
    World, assert_has, finish, read, run, run_with_input, signal, skill, spawn, text, wait_until,
    write,
};

fn pool(slots: usize) -> World {
    let world = World::new();
    world.program("code", include_str!("support/code.sh"));
    world.ok(&format!("code provision --subagents {slots}"));
    world
}

fn slot(world: &World, number: usize) -> PathBuf {
    world
        .home
        .join(format!(".subagent/vscode-agents/subagent-{number}"))
}

fn editor(world: &World, name: &str) -> PathBuf {
    world.home.join("editor").join(name)
}

fn locked(world: &World) -> Vec<bool> {
    world.ok("code list --json").json()["subagents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|slot| slot["locked"] == true)
        .collect()
}

#[test]
fn provision_list_and_unlock_work_on_the_other_tools_layout() {
    let world = pool(2);
    assert!(slot(&world, 2).join("subagent-2.code-workspace").exists());
    assert!(slot(&world, 2).join(".github/agents/wakeup.md").exists());
    write(slot(&world, 1).join("subagent.lock"), "");
    world
        .ok("code provision --subagents 2 --dry-run")
        .says(&["would create"]);
    assert_eq!(
        world.ok("code provision --subagents 2 --json").json(),
        json!({
            "created": [slot(&world, 3)],
            "kept": [slot(&world, 2)],
            "locked": [slot(&world, 1)],
        })
    );
    world.ok("code unlock --all --dry-run");
    assert_eq!(locked(&world), [true, false, false]);
    world
        .ok("code unlock --subagent subagent-1")
        .says(&["subagent-1"]);
    world.ok("code unlock --subagent subagent-1");
    for (bad, message) in [
        ("unlock --subagent subagent-9", "no subagent `subagent-9`"),
        ("unlock", "required arguments"),
        ("unlock --all --subagent subagent-1", "cannot be used with"),
        ("provision --subagents 0", "invalid value '0'"),
        ("list --lock-name ../x", "not a file name"),
    ] {
        world.asp(&format!("code {bad}")).fails(&[message]);
    }
    world.ok("code warmup --subagents 2");
    assert!(editor(&world, "open-subagent-2").exists());
    assert!(!editor(&world, "open-subagent-3").exists());
    let empty = world
        .asp("code-insiders list --json")
        .fails(&["vscode-insiders-agents"]);
    assert_eq!(empty.json()["subagents"], json!([]));
}

#[test]
fn a_chat_prints_only_its_answer_which_outlives_the_slot() {
    let world = pool(1);
    write(editor(&world, "open-subagent-10"), "");
    let query = "-r chat $(touch x) 'a' \"b\"";
    assert_eq!(
        run(world.cmd("code chat --wait -q").arg(query)).ok().stdout,
        format!("{query}\n")
    );
    let first = world.ok("jobs status --json").json()["jobs"][0]["id"].clone();
    let earlier = slot(&world, 1).join(format!("messages/{}_res.md", first.as_str().unwrap()));
    run(world.cmd("code chat --wait -q again -a").arg(earlier)).ok();

    write(world.project.join("role.md"), "Be brief");
    let document = world
        .ok("code chat -q one -q two --prompt role.md -a role.md --json")
        .json();
    assert_eq!(document["subagent_name"], "subagent-1");
    assert!(
        document["response_file"]
            .as_str()
            .unwrap()
            .ends_with("_0_res.md")
    );
    assert_eq!(
        world
            .ok(&format!("jobs result {} --wait", document["job_id"]))
            .stdout,
        "one\n\ntwo\n"
    );
    assert_eq!(
        world.ok(&format!("jobs result {first}")).stdout,
        format!("{query}\n")
    );
    assert_eq!(
        (read(editor(&world, "woken")).as_str(), locked(&world)),
        ("subagent-1\n", vec![false])
    );
    assert!(read(editor(&world, "chats")).starts_with("subagent-1 agent\n"));
    assert_has(&read(editor(&world, "attached")), &["_orchestrator.md"]);
}

#[test]
fn twelve_chats_on_eight_slots_give_eight_dispatches() {
    let world = pool(8);
    write(editor(&world, "forgetful"), "");
    let chats: Vec<_> = (0..12)
        .map(|_| spawn(&mut world.cmd("code chat -q x --json")))
        .collect();
    let (sent, refused): (Vec<Value>, Vec<Value>) = chats
        .into_iter()
        .map(|chat| finish(chat).json())
        .partition(|document| document["success"] == true);
    assert_eq!(refused.len(), 4);
    assert!(
        refused
            .iter()
            .all(|document| document["error"].as_str().unwrap().contains("provision"))
    );
    assert_eq!(
        read(editor(&world, "chats"))
            .lines()
            .collect::<std::collections::HashSet<_>>()
            .len(),
        8
    );
    world
        .ok("code list")
        .says(&[sent[0]["job_id"].as_str().unwrap()]);
    for document in sent.iter() {
        drop(world.ok(&format!("jobs cancel {}", document["job_id"])));
    }
    assert_eq!(locked(&world), [false; 8]);
}

#[test]
fn every_failure_frees_the_slot() {
    let world = pool(1);
    let fails = |flags: &str, needle: &str| {
        assert_eq!(
            world
                .asp(&format!("code chat -q x --json {flags}"))
                .fails(&[needle])
                .json()["success"],
            false
        );
        assert_eq!(locked(&world), [false]);
    };
    write(
        world.project.join("broken.code-workspace"),
        "{\"settings\": {}}",
    );
    fails("-a missing.txt", "missing.txt");
    fails("--workspace-template broken.code-workspace", "folders");
    fails("--target nope", "asp init");
    fails("--target-root empty", "provision");
    for (switch, flags, needle) in [
        ("asleep", "--wake-timeout 50ms", "did not wake up"),
        ("broken", "", "cannot connect"),
        ("forgetful", "--wait --timeout 50ms", "timeout"),
    ] {
        write(editor(&world, switch), "");
        fails(flags, needle);
        fs_err::remove_file(editor(&world, switch)).unwrap();
    }
    write(editor(&world, "forgetful"), "");
    for (way, is_stale) in [
        (rustix::process::Signal::INT, false),
        (rustix::process::Signal::KILL, true),
    ] {
        let child = spawn(&mut world.cmd("code chat -q x --wait"));
        wait_until("the job runs", || {
            world.ok("jobs status --json").json()["jobs"][0]["state"] == "running"
        });
        signal(&child, way);
        assert_ne!(finish(child).code, Some(0));
        assert_eq!(
            world.ok("code list --json").json()["subagents"][0]["stale"],
            is_stale
        );
    }
    world.ok("jobs status");
    fs_err::remove_file(world.root.join("bin/code")).unwrap();
    fails("", "not on PATH");
}

#[test]
fn a_lock_is_released_only_by_its_own_job() {
    let world = pool(1);
    write(editor(&world, "forgetful"), "");
    let options = format!(
        "--target-root '{}' --lock-name busy",
        text(slot(&world, 1).parent().unwrap())
    );
    let mut first = world.ok(&format!("code chat -q x {options}")).json();
    for command in ["unlock --all", "provision --force"] {
        world.ok(&format!("code {command} {options}"));
        let status = world.ok("jobs status --json").json();
        assert_eq!(status["jobs"][0]["state"], "cancelled", "{command}");
        first = world.ok(&format!("code chat -q x {options}")).json();
    }
    fs_err::remove_file(slot(&world, 1).join("busy")).unwrap();
    let second = world.ok(&format!("code chat -q y {options}")).json();
    world
        .asp(&format!("jobs result {} --wait", first["job_id"]))
        .fails(&["given to another"]);
    assert_has(
        &read(slot(&world, 1).join("busy")),
        &[second["job_id"].as_str().unwrap()],
    );
    world.ok("jobs cancel");
}

#[test]
fn a_template_is_rebased_and_a_target_is_cleared_by_the_next_claim() {
    let world = pool(1);
    let template = r#"{ // a comment
        "folders": [{"path": "."}, {"path": "./", "name": "twice"}, {"uri": "vscode-remote://x"},],
        "settings": {"chat.promptFilesLocations": {"p/**": true},
            "chat.agentSkillsLocations": {"s": true}, "other": {"k": 1}}}"#;
    write(world.project.join("t.code-workspace"), template);
    let files = [
        ("AGENT.md", "Rules"),
        ("skills/s/SKILL.md", &skill("s", "S")),
        ("commands/c.md", "C"),
        ("agents/a.md", "A"),
        ("mcp/mcp.json", r#"{"m": {"command": "x"}}"#),
    ];
    world.own("[settings.permissions]\ndeny = ['Bash(mv *)']", &files);
    world.ok("code chat -q x --wait --workspace-template t.code-workspace --target dev");
    let dir = slot(&world, 1);
    let json = |file: PathBuf| serde_json::from_str::<Value>(&read(file)).unwrap();
    let settings = json!({
        "chat.promptFilesLocations": { format!("{}/p/**", text(&world.project)): true },
        "chat.agentSkillsLocations": { "../../../my prøject/s": true },
        "other": { "k": 1 },
    });
    assert_eq!(
        json(dir.join("subagent-1.code-workspace")),
        json!({
            "folders": [{ "path": "." }, { "path": world.project }, { "uri": "vscode-remote://x" }],
            "settings": settings,
        })
    );

    let hook = json(dir.join(".github/hooks/asp.json"))["hooks"]["preToolUse"][0]["bash"].clone();
    run_with_input(
        world.command("sh").args(["-c", hook.as_str().unwrap()]),
        r#"{"toolName": "bash", "toolArgs": {"command": "mv a b"}}"#,
    )
    .says(&["deny"]);
    let filled = [
        ".github/copilot-instructions.md",
        ".github/skills/s/SKILL.md",
        ".github/skills/c/SKILL.md",
        ".github/agents/a.agent.md",
        ".github/hooks",
        ".mcp.json",
        ".asp",
    ];
    assert!(filled.iter().all(|path| dir.join(path).exists()));
    world.ok("code chat -q x --wait");
    assert!(filled.iter().all(|path| !dir.join(path).exists()));
    assert_eq!(
        json(dir.join("subagent-1.code-workspace")),
        json!({ "folders": [{ "path": "." }] })
    );
}

#[test]
fn a_sleeping_window_holds_up_no_other_and_a_cancelled_chat_is_never_sent() {
    let world = pool(2);
    for name in ["asleep", "open-subagent-2"] {
        write(editor(&world, name), "");
    }
    let waking = spawn(&mut world.cmd("code chat -q first"));
    wait_until("the window is being woken", || {
        editor(&world, "woken").exists()
    });
    assert_eq!(world.ok("code chat -q second --wait").stdout, "second\n");
    assert_eq!(world.ok("jobs cancel --json").json()["state"], "cancelled");
    finish(waking).fails(&["not sent"]);
    assert_eq!(
        (read(editor(&world, "chats")), locked(&world)),
        ("subagent-2 agent\n".to_owned(), vec![false, false])
    );
    assert_eq!(
        world
            .asp("code unlock --subagent nope --json")
            .fails(&["no subagent `nope`"])
            .json()["success"],
        false
    );
    run(world.cmd("code chat -q x").env("ASP_ACCESS", "read-only")).fails(&["more rights"]);
}

#[test]
fn provision_opens_the_windows_only_with_warmup() {
    let world = pool(1);
    assert!(!editor(&world, "open-subagent-1").exists());
    world.ok("code provision --subagents 1 --warmup");
    assert!(editor(&world, "open-subagent-1").exists());
}

#[test]
fn a_silent_chat_prints_no_progress() {
    let world = pool(1);
    assert_has(&world.ok("code chat -q one --wait").stderr, &["subagent-1"]);
    let silent = world.ok("code chat -q two --wait --silent");
    assert_eq!(silent.stdout, "two\n");
    assert_eq!(silent.stderr, "");
}
