//! The MCP server's tools and their results.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::jobs::review_answer;
use super::transcript::Transcript;
use crate::support::{World, spawn, write};

/// A connection to `asp mcp` that records every request and response.
struct Client<'a> {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    transcript: Transcript<'a>,
    last_id: u64,
}

impl<'a> Client<'a> {
    fn connect(world: &'a World) -> Self {
        let mut server = spawn(world.cmd("mcp").stdin(Stdio::piped()));
        let mut client = Self {
            lines: BufReader::new(server.stdout.take().unwrap()).lines(),
            server,
            transcript: Transcript::new(world),
            last_id: 0,
        };
        let info = json!({ "name": "test", "version": "1" });
        client.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info }),
        );
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        let response = self
            .lines
            .by_ref()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
            .find(|message| message["id"] == self.last_id)
            .unwrap();
        self.transcript
            .section(&format!("{method} {params}"), &format!("{response:#}\n"));
    }

    fn call(&mut self, name: &str, arguments: Value) {
        self.request(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        );
    }

    #[track_caller]
    fn assert_matches(mut self, name: &str) {
        drop(self.server.stdin.take());
        self.server.wait().unwrap();
        self.transcript.assert_matches(name);
    }
}

#[test]
fn tools() {
    let world = World::with_agent("");
    let mut client = Client::connect(&world);
    client.request("tools/list", json!({}));
    client.assert_matches("mcp/tools");
}

#[test]
fn results() {
    let world = World::with_agent("answer done");
    let mut client = Client::connect(&world);
    client.call("list_targets", json!({}));
    client.call("delegate", json!({ "target": "dev", "task": "task" }));
    client.call("job_status", json!({}));
    client.call("job_result", json!({}));
    client.call("rescue", json!({ "task": "task", "worktree": true }));
    client.call("review", json!({}));
    world.behave(&review_answer());
    write(world.project.join("file.txt"), "changed\n");
    client.call("review", json!({}));
    client.call("setup", json!({}));
    world.behave("hold");
    world.ok("delegate dev --background task");
    world.held();
    client.call("job_cancel", json!({}));
    client.assert_matches("mcp/results");
}

#[test]
fn errors() {
    let world = World::with_agent("exit 3");
    let mut client = Client::connect(&world);
    client.call("nope", json!({}));
    client.call("delegate", json!({ "task": "task" }));
    client.call("delegate", json!({ "task": "task", "target": "deb" }));
    client.call("delegate", json!({ "task": "task", "readonly": true }));
    client.call("delegate", json!({ "task": "task", "yolo": true }));
    client.call("job_result", json!({ "id": "nope" }));
    client.assert_matches("mcp/errors");
}
