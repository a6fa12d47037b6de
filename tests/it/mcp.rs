//! `asp mcp`, spoken to over its stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::support::{PATIENCE, World, assert_has, is_alive, read, spawn, wait_until};

pub struct Client {
    server: Child,
    lines: mpsc::Receiver<String>,
    notifications: Vec<Value>,
    last_id: u64,
}

impl Client {
    pub fn new(world: &World, flags: &str) -> Self {
        let mut server = spawn(world.cmd(&format!("mcp {flags}")).stdin(Stdio::piped()));
        let stdout = BufReader::new(server.stdout.take().unwrap());
        // A thread reads, so that waiting for a line can have a time limit.
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in stdout.lines() {
                if sender.send(line.unwrap()).is_err() {
                    break;
                }
            }
        });
        let mut client = Self {
            lines,
            server,
            notifications: Vec::new(),
            last_id: 0,
        };
        client.ask(
            "initialize",
            json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": { "name": "test", "version": "1" },
            }),
        );
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        loop {
            let line = self.lines.recv_timeout(PATIENCE).unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message["id"] == self.last_id {
                return message["result"].clone();
            }
            self.notifications.push(message);
        }
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.ask(
            "tools/call",
            json!({ "name": name, "arguments": arguments, "_meta": { "progressToken": "p" } }),
        );
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }
}

#[test]
fn a_caller_gets_the_answer_and_progress() {
    let world = World::with_agent("say hidden; tool 'make it'; answer done");
    let mut client = Client::new(&world, "");
    assert_has(
        &client.ask("tools/list", json!({})).to_string(),
        &["list_targets", "\"worktree\"", "review", "job_cancel"],
    );
    assert_has(
        &client.call("list_targets", json!({})).unwrap(),
        &["\"dev\""],
    );
    assert_eq!(
        client
            .call("delegate", json!({ "target": "dev", "task": "x" }))
            .unwrap(),
        "done"
    );
    assert_has(
        &json!(client.notifications).to_string(),
        &["notifications/progress", "> Bash make it"],
    );
    let job: Value = serde_json::from_str(
        &client
            .call(
                "rescue",
                json!({ "task": "x", "background": true, "worktree": true }),
            )
            .unwrap(),
    )
    .unwrap();
    assert_has(
        &client
            .call(
                "job_result",
                json!({ "id": job["id"], "wait_seconds": 100 }),
            )
            .unwrap(),
        &["done", "job_apply"],
    );
    assert_has(
        &client.call("review", json!({})).unwrap(),
        &["Nothing to review"],
    );
    assert_has(
        &client
            .call("delegate", json!({ "task": "x", "readonly": true }))
            .unwrap_err(),
        &["readonly"],
    );
    assert_has(
        &client
            .call("delegate", json!({ "task": "x", "target": "owner/repo" }))
            .unwrap_err(),
        &["no target"],
    );
}

#[test]
fn a_child_gets_no_more_rights_than_the_server() {
    let world = World::with_agent("answer done");
    assert_has(
        &Client::new(&world, "")
            .call("delegate", json!({ "task": "x", "yolo": true }))
            .unwrap_err(),
        &["more rights"],
    );
    let elsewhere =
        Client::new(&world, "").call("delegate", json!({ "task": "x", "cwd": world.home }));
    assert_has(&elsewhere.unwrap_err(), &["outside the workspace"]);
    for (flags, yolo, argument) in [
        ("--read-only", false, "--tools=Read"),
        ("--yolo", true, "skip-permissions"),
    ] {
        Client::new(&world, flags)
            .call("rescue", json!({ "task": "x", "yolo": yolo }))
            .unwrap();
        assert_has(&read(world.home.join("arguments")), &[argument]);
    }
}

#[test]
fn a_cancelled_call_or_a_closed_session_ends_its_job_but_no_background_job() {
    let world = World::with_agent("hold");
    let mut client = Client::new(&world, "");
    client
        .call("delegate", json!({ "task": "x", "background": true }))
        .unwrap();
    let background = read(world.held());
    let call = |id| {
        json!({
            "id": id,
            "method": "tools/call",
            "params": { "name": "delegate", "arguments": { "task": "x" } },
        })
    };
    client.send(call(100));
    let pid = world.held();
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": 100 } }));
    wait_until("the call's process has ended", || !is_alive(&pid));
    client.send(call(101));
    world.held();
    drop(client.server.stdin.take());
    wait_until("the server has exited", || {
        client.server.try_wait().unwrap().is_some()
    });
    assert!(!is_alive(&pid));
    crate::support::write(&pid, background);
    assert!(is_alive(&pid));
    let states: Vec<Value> = world.ok("jobs status --json").json()["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["state"].clone())
        .collect();
    assert_eq!(states, ["running", "cancelled", "cancelled"]);
    world.ok("jobs cancel");
}

#[test]
fn access_is_the_most_that_a_child_gets() {
    let world = World::with_agent("answer done");
    for (access, is_read_only) in [("read-only", true), ("edit", false)] {
        let mut client = Client::new(&world, &format!("--access {access}"));
        client
            .call("delegate", json!({ "target": "dev", "task": "task" }))
            .unwrap();
        let arguments = read(world.home.join("arguments"));
        assert_eq!(
            arguments.contains("--tools=Read"),
            is_read_only,
            "{access}: {arguments}"
        );
    }
}

#[test]
fn a_caller_reads_and_applies_work_within_its_rights() {
    let world = World::with_agent("eval \"$task\"; tool 'make it'; answer done");
    world.commit(&world.project, &[(".gitignore", "out\n")]);
    let mut client = Client::new(&world, "");
    let task = "echo new > made; yes line | head -n 9000 > more; touch out";
    let job = json!({ "task": task, "worktree": true, "name": "maker" });
    client.call("delegate", job).unwrap();
    let named = json!({ "id": "maker" });
    assert_has(
        &client.call("job_logs", named.clone()).unwrap(),
        &["> Bash make it"],
    );
    let first_page = client.call("job_diff", named.clone()).unwrap();
    assert_has(
        &first_page,
        &["+new", "ignored files are left out", "offset 24576"],
    );
    let last_page = client
        .call("job_diff", json!({ "offset": 2 * 24576 }))
        .unwrap();
    assert!(last_page.ends_with("+line\n"), "{last_page}");

    let refusal = Client::new(&world, "--read-only").call("job_apply", named.clone());
    assert_has(&refusal.unwrap_err(), &["may not"]);
    assert!(!world.project.join("made").exists());
    assert_has(&client.call("job_apply", named).unwrap(), &["\"made\""]);
    assert_eq!(read(world.project.join("made")), "new\n");
}

#[test]
fn no_tool_reaches_the_job_of_another_checkout() {
    let world = World::with_agent("hold");
    let started = world.ok("delegate dev --background --worktree task");
    let (id, pid) = (started.stdout.trim(), world.held());
    let other = world.elsewhere("other", None);
    other.commit(&other.project, &[]);
    for flags in ["", "--yolo"] {
        let mut stranger = Client::new(&other, flags);
        let listed = stranger.ask("tools/list", json!({}));
        let names = listed["tools"].as_array().unwrap().iter();
        let names = names.map(|tool| tool["name"].as_str().unwrap());
        let tools: Vec<_> = names.filter(|name| name.starts_with("job_")).collect();
        assert!(tools.len() >= 7);
        for tool in tools.into_iter().chain(["delegate", "rescue"]) {
            for id in [id, &id[..id.len() - 2]] {
                let arguments = match tool {
                    "job_send" => json!({ "id": id, "text": "x" }),
                    "delegate" | "rescue" => json!({ "resume": id, "task": "x" }),
                    _ => json!({ "id": id }),
                };
                let refusal = stranger.call(tool, arguments).unwrap_err();
                assert_has(&refusal, &["outside the workspace"]);
            }
        }
        assert_eq!(stranger.call("job_status", json!({})).unwrap(), "[]");
    }
    assert!(is_alive(&pid));
    let own = Client::new(&world, "").call("job_cancel", json!({ "id": id }));
    assert_has(&own.unwrap(), &["cancelled"]);
}

#[test]
fn an_agent_may_turn_the_gate_on_and_then_not_change_it() {
    let world = World::with_agent(r#"eval "$task" 2> "$HOME/said"; answer done"#);
    let mut client = Client::new(&world, "");
    let on = json!({ "review_gate": true });
    client.call("setup", on.clone()).unwrap();
    let refusal = client.call("setup", json!({ "review_gate": false }));
    assert_has(&refusal.unwrap_err(), &["cannot turn the review gate off"]);

    world.ok("setup --enable-review-gate --fail-on low");
    client.call("setup", on).unwrap();
    world.ok("delegate dev '\"$ASP_BIN\" setup --disable-review-gate'");
    assert_has(&read(world.home.join("said")), &["an agent cannot"]);
    for marker in ["ASP_HARNESS=claude", "CLAUDECODE=1", "CODEX_THREAD_ID=1"] {
        for flags in [
            "--disable-review-gate",
            "--enable-review-gate --fail-on critical",
        ] {
            let ran = world.sh(&format!("{marker} \"$ASP\" setup {flags}"));
            ran.fails(&["an agent cannot", "terminal of their own"]);
        }
    }
    world.ok("setup").says(&["gate is on", "low or worse"]);
    world
        .ok("setup --disable-review-gate")
        .says(&["gate is off"]);
}
