//! Editors and SDKs start an agent and speak a protocol on its stdin and stdout.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::guards::add_guard;
use super::{Rig, assert_saw};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, Harness, PI};
use crate::support::model::say;
use crate::support::{PATIENCE, finish, spawn};

/// A running agent. Every line of its stdout must be JSON.
struct Peer {
    child: std::process::Child,
    lines: mpsc::Receiver<String>,
}

fn lines_of(pipe: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(pipe)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    lines
}

impl Peer {
    fn start(command: &mut Command) -> Self {
        let mut child = spawn(command.stdin(Stdio::piped()));
        let lines = lines_of(child.stdout.take().unwrap());
        Self { child, lines }
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self
                .lines
                .recv_timeout(PATIENCE)
                .expect("the agent went silent");
            let message =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            if wanted(&message) {
                return message;
            }
        }
    }

    fn call(&mut self, id: u64, method: &str, params: Value) -> Value {
        self.send(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        let reply = self.receive(|message| message["id"] == id && message["method"].is_null());
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].clone()
    }

    fn close(mut self) {
        drop(self.child.stdin.take());
        finish(self.child);
    }
}

/// Sends `requests`, and returns the first line that is `wanted`.
pub fn converse(
    command: &mut Command,
    requests: &[Value],
    wanted: impl Fn(&Value) -> bool,
) -> Value {
    let mut peer = Peer::start(command);
    for request in requests {
        peer.send(request);
    }
    let reply = peer.receive(wanted);
    peer.close();
    reply
}

/// Starts the target on a harness with `args`. Returns the cue of a script that answers.
fn start(harness: Harness, args: &str) -> (Rig, Peer, String) {
    let rig = Rig::new(harness);
    // With a hook, asp stays as the harness's parent.
    let hooks =
        r#"{"hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#;
    rig.own(
        "",
        &[
            ("AGENT.md", "canary-instructions"),
            ("hooks/hooks.json", hooks),
        ],
    );
    let peer = Peer::start(&mut rig.cmd(&format!("run dev --harness {} -- {args}", harness.id)));
    let cue = rig.model.script([say("canary-answer")]);
    (rig, peer, cue)
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn claude_speaks_stream_json() {
    let (rig, mut peer, cue) = start(
        CLAUDE,
        "-p --input-format stream-json --output-format stream-json --verbose",
    );
    peer.send(&json!({ "type": "user", "message": { "role": "user", "content": cue } }));
    assert_eq!(
        peer.receive(|line| line["type"] == "result")["result"],
        "canary-answer"
    );
    peer.close();
    assert_saw(&rig.model.seen(), &["canary-instructions"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_broken_guard_is_reported_while_the_stream_is_open() {
    let rig = Rig::new(CLAUDE);
    add_guard(&rig, "no-such-interpreter guard || exit 1");
    let mut peer = Peer::start(&mut rig.cmd(
        "run dev --yolo -- -p --input-format stream-json --output-format stream-json --verbose",
    ));
    let stderr = lines_of(peer.child.stderr.take().unwrap());
    let cue = rig.model.script([CLAUDE.shell("true"), say("done")]);
    peer.send(&json!({ "type": "user", "message": { "role": "user", "content": cue } }));
    peer.receive(|line| line["type"] == "result");
    let next_line = || stderr.recv_timeout(PATIENCE).expect("no warning came");
    while !next_line().contains("hook of own failed") {}
    peer.close();
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn copilot_speaks_acp() {
    let (rig, mut peer, cue) = start(COPILOT, "--acp");
    peer.call(
        1,
        "initialize",
        json!({ "protocolVersion": 1, "clientCapabilities": {} }),
    );
    let session = peer.call(
        2,
        "session/new",
        json!({ "cwd": rig.project, "mcpServers": [] }),
    );
    let prompt = json!([{ "type": "text", "text": cue }]);
    let end = peer.call(
        3,
        "session/prompt",
        json!({ "sessionId": session["sessionId"], "prompt": prompt }),
    );
    assert_eq!(end["stopReason"], "end_turn");
    peer.close();
    assert_saw(&rig.model.seen(), &["canary-instructions"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn codex_serves_as_an_app_server() {
    let (rig, mut peer, cue) = start(CODEX, "app-server");
    peer.call(
        1,
        "initialize",
        json!({ "clientInfo": { "name": "test", "version": "0" } }),
    );
    peer.send(&json!({ "method": "initialized" }));
    let thread = peer.call(2, "thread/start", json!({}));
    let input = json!([{ "type": "text", "text": cue }]);
    peer.call(
        3,
        "turn/start",
        json!({ "threadId": thread["thread"]["id"], "input": input }),
    );
    peer.receive(|line| line["method"] == "turn/completed");
    peer.close();
    assert_saw(&rig.model.seen(), &["canary-instructions"]);
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn pi_speaks_rpc() {
    let (rig, mut peer, cue) = start(PI, "--mode rpc");
    peer.send(&json!({ "type": "prompt", "message": cue }));
    peer.receive(|line| line["type"] == "agent_end");
    peer.close();
    assert_saw(&rig.model.seen(), &["canary-instructions"]);
}
