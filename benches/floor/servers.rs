//! The wait for a real harness that has three public MCP servers.

use std::path::Path;

use serde_json::{Value, json};

use crate::felt::{log_in, machine, with_harnesses};
use crate::harnesses::{self, Harness};
use crate::machine::{Machine, setting};
use crate::model::Model;
use crate::npm_registry::{self, read_json};

/// The name of each, its arguments, and one of its tools. A server lists all its tools at once.
const SERVERS: [(&str, &[&str], &str); 3] = [
    ("filesystem", &["."], "list_allowed_directories"),
    ("memory", &[], "read_graph"),
    ("sequential-thinking", &[], "sequentialthinking"),
];

/// Each server's name and command line.
type Lines = [(&'static str, Vec<String>); 3];

fn lines(program: impl Fn(&str) -> Vec<String>) -> Lines {
    SERVERS.map(|(name, arguments, _)| {
        let arguments = arguments.iter().map(|word| (*word).to_owned());
        (name, program(name).into_iter().chain(arguments).collect())
    })
}

fn table(lines: &Lines, entry: impl Fn(&[String]) -> Value) -> Value {
    Value::from_iter(lines.iter().map(|(name, words)| (*name, entry(words))))
}

fn usual(words: &[String]) -> Value {
    json!({ "command": words[0], "args": words[1..] })
}

/// Adds the servers to the user's own configuration.
fn configure(machine: &Machine, harness: &Harness, lines: &Lines) {
    let with = |key: &'static str, value: Value| {
        table(lines, |words| {
            let mut entry = usual(words);
            entry[key] = value.clone();
            entry
        })
    };
    let (file, key, servers) = match harness.id {
        "claude" => (".claude.json", "mcpServers", table(lines, usual)),
        // Otherwise Codex and Pi would send a first request without the tools.
        "codex" => (
            harness.settings,
            "mcp_servers",
            with("required", json!(true)),
        ),
        "pi" => (
            ".pi/agent/mcp.json",
            "mcpServers",
            with("exposure", json!("direct")),
        ),
        "copilot" => (
            ".copilot/mcp-config.json",
            "mcpServers",
            with("tools", json!(["*"])),
        ),
        // Without a terminal, Gemini CLI hides the tools that it would ask about.
        "gemini" => (harness.settings, "mcpServers", with("trust", json!(true))),
        "opencode" => {
            let entry = |words: &[String]| json!({ "type": "local", "command": words });
            (harness.settings, "mcp", table(lines, entry))
        }
        other => panic!("the benchmark cannot give {other} a server"),
    };
    let file = format!("home/{file}");
    let path = machine.path(&file);
    let text = if file.ends_with(".toml") {
        fs_err::read_to_string(path).unwrap()
            + "\n"
            + &toml::to_string(&json!({ key: servers })).unwrap()
    } else {
        let mut settings = if path.exists() {
            read_json(&path)
        } else {
            json!({})
        };
        settings[key] = servers;
        settings.to_string()
    };
    machine.write(&file, &text);
}

pub fn first_request() {
    let installed = setting("ASP_BENCH_SERVERS").expect("benches/run sets ASP_BENCH_SERVERS");
    let registry = npm_registry::start(Path::new(&installed));
    let pins = read_json(&Path::new(&installed).join("package.json"));
    let by_npx = lines(|name| {
        let package = format!("@modelcontextprotocol/server-{name}");
        let version = pins["dependencies"][&package].as_str().unwrap();
        vec!["npx".into(), "-y".into(), format!("{package}@{version}")]
    });
    let directly = lines(|name| vec![format!("{installed}/node_modules/.bin/mcp-server-{name}")]);
    // The machines take turns with one cache, so the packages are downloaded once.
    let cache = tempfile::tempdir_in("/var/tmp").unwrap();
    let npmrc = format!("registry={registry}\ncache={}\n", cache.path().display());

    let [ours, plain, direct] = [(); 3].map(|()| machine());
    for machine in [&ours, &plain] {
        machine.write("home/.npmrc", &npmrc);
    }
    let servers = json!({ "mcpServers": table(&by_npx, usual) });
    ours.write("project/spaces/own/mcp/mcp.json", &servers.to_string());
    let allowed = SERVERS.map(|(name, ..)| format!("mcp__{name}"));
    let space = format!("schema = 1\nid = 'own'\n[settings.permissions]\nallow = {allowed:?}");
    ours.write("project/spaces/own/space.toml", &space);
    ours.compose(|_| "space:project:own".to_owned());
    ours.sh("$ASP install");
    // A server ends with its input, and leaves npx's cache warm.
    for (_, words) in &by_npx {
        plain.sh(&format!("{} 2>&1", words.join(" ")));
    }

    for harness in harnesses::programs() {
        let model = Model::start();
        for machine in [&ours, &plain, &direct] {
            log_in(machine, harness, &model);
        }
        configure(&plain, harness, &by_npx);
        configure(&direct, harness, &directly);
        let start = |machine: &Machine, line: &str| {
            model.seen();
            let mut command = with_harnesses(machine, machine.shell(&format!("exec {line}")));
            command.envs((harness.login)(&model.url, "key").variables);
            // Claude Code would go on without a server that is slow to start.
            command.env("CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "30000");
            command
        };
        let (id, (program, headless)) = (harness.id, harness.plain);
        let plainly = format!("{program} {headless} Hello");
        crate::measure(
            &format!("First request with three servers, {id}"),
            7,
            &|_| start(&ours, &format!("$ASP run t0 Hello --harness {id}")),
            &[
                (&format!("plain `{id}`, with `npx`"), &|_| {
                    start(&plain, &plainly)
                }),
                (&format!("plain `{id}`, without `npx`"), &|_| {
                    start(&direct, &plainly)
                }),
            ],
            Some(&|| {
                let seen = model.seen();
                SERVERS.iter().all(|(.., tool)| seen.contains(tool))
            }),
        );
    }
}
