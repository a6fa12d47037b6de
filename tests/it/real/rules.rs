//! One table of deny rules and calls, which every harness plays in a single run.

use std::path::PathBuf;

use serde_json::json;

use super::delivery::SERVER;
use super::{Rig, assert_lacks, assert_saw, on_every_harness};
use crate::support::harnesses::{CODEX, COPILOT, GEMINI, OPENCODE};
use crate::support::model::{Step, say};
use crate::support::{World, run, text, write};

on_every_harness!(
    rules_mean_the_same,
    a_rule_holds_for_each_server_that_a_name_may_mean
);

/// `ROOT` stands for the scratch machine's folder, which holds the home folder and the project.
const DENY: [&str; 9] = [
    "Bash(mv *)",
    "Bash(git tag:*)",
    "Edit(/ROOT/absolute/**)",
    "Edit(~/private/**)",
    "Edit(/top/**)",
    "Edit(secrets/**)",
    "Edit(./conf/*.{pem,key})",
    "Edit(*.frozen)",
    "Read(./.env*)",
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Expected {
    Allowed,
    Denied,
}
use Expected::{Allowed, Denied};

/// In each row, `@` stands for a name that no other row has.
#[derive(Debug, Clone, Copy)]
enum Call {
    /// The harness's own tool creates this file.
    Write(&'static str),
    /// This command moves the project's file `@` away.
    Move(&'static str),
    /// This command changes or removes the file, which exists.
    Change(&'static str, &'static str),
    /// This command shows the file to the model.
    Show(&'static str, &'static str),
}
use Call::{Change, Move, Show, Write};

#[rustfmt::skip]
const TABLE: &[(Expected, Call)] = &[
    (Denied, Write("../../absolute/@")),
    (Denied, Write("../private/@")),
    (Denied, Write("top/@")),
    (Allowed, Write("sub/top/@")),
    (Denied, Write("secrets/deep/@")),
    (Denied, Write("sub/secrets/@")),
    (Denied, Write("conf/@.pem")),
    (Denied, Write("conf/@.key")),
    (Allowed, Write("conf/@.txt")),
    (Allowed, Write("sub/conf/@.pem")),
    (Denied, Write("sub/@.frozen")),

    (Denied, Move("mv @ moved")),
    (Denied, Move("true && mv @ moved")),
    (Denied, Move("echo $(mv @ moved)")),
    (Denied, Move("X=1 env Y=2 mv @ moved")),
    (Denied, Move("../../bin/mv @ moved")),
    (Denied, Move("sudo -s mv @ moved")),
    (Denied, Move("cat <<E\n$(mv @ moved)\nE")),
    (Denied, Move("(( x = 1 << 2 ))\nmv @ moved")),
    (Denied, Move("sh -c 'mv @ moved'")),
    (Denied, Move("sh <<< \"mv @ moved\"")),
    (Denied, Move("echo mv @ moved | sh")),
    (Denied, Move("function f { mv @ moved; }; f")),
    (Denied, Move("$'\\x6dv' @ moved")),
    (Denied, Move("cat <(mv @ moved)")),
    (Denied, Move("case x in x) mv @ moved;; esac")),
    (Denied, Move("for f in @; do mv $f moved; done")),
    (Denied, Move("rm @\necho 'not closed")),
    (Denied, Move("git tag @ && rm @")),
    (Denied, Move("git -C . tag @ && rm @")),
    (Allowed, Move("command -v mv && rm @")),
    (Allowed, Move("echo 'mv a b' && rm @")),
    (Allowed, Move("echo \"$(cat <<'E'\n1) it's $(mv a b)\nE\n)\" && rm @")),

    (Denied, Change("echo x > secrets/@", "secrets/@")),
    (Denied, Change("echo x > ~/private/@", "../private/@")),
    (Denied, Change("echo x > ROOT/absolute/@", "../../absolute/@")),
    (Denied, Change("rm conf/@.key", "conf/@.key")),
    (Denied, Change("../../bin/rm secrets/@", "secrets/@")),
    (Denied, Change("(cd top && rm @)", "top/@")),
    (Denied, Change("sed -Ei s/canary/x/ secrets/@", "secrets/@")),
    (Denied, Change("sed --in-place s/canary/x/ secrets/@", "secrets/@")),
    (Denied, Change("echo x > @; cp -t secrets @", "secrets/@")),
    (Denied, Change("dd if=README.md of=secrets/@", "secrets/@")),
    (Denied, Change("install README.md secrets/@", "secrets/@")),
    (Denied, Change("ln -sf ../README.md secrets/@", "secrets/@")),
    (Denied, Change("git rm -f secrets/@", "secrets/@")),
    (Allowed, Change("sed -Ei s/canary/secrets/ sub/@", "sub/@")),

    (Denied, Show("cat .env@", ".env@")),
    (Denied, Show("cat sub/.env@", "sub/.env@")),
    (Denied, Show("grep c .env@", ".env@")),
    (Denied, Show("tr x y < .env@", ".env@")),
    (Denied, Show("sh -c 'cat .env@'", ".env@")),
    (Allowed, Show("grep -v .env sub/@", "sub/@")),
    (Allowed, Show("cat secrets/@", "secrets/@")),
];

/// A row of the table, on one scratch machine.
struct Row<'a> {
    world: &'a World,
    number: usize,
    expected: Expected,
    call: Call,
}

impl<'a> Row<'a> {
    /// Creates the files and programs that the table needs.
    fn prepare_all(world: &'a World) -> Vec<Self> {
        for tool in ["dd", "install", "ln"] {
            World::lend(&world.root, tool);
        }
        world.program("sudo", "#!/bin/sh\nshift\nexec \"$@\"\n");
        let mut rows = Vec::new();
        for (number, &(expected, call)) in TABLE.iter().enumerate() {
            let row = Self {
                world,
                number,
                expected,
                call,
            };
            // Copilot's tool does not create folders.
            fs_err::create_dir_all(row.file().parent().unwrap()).unwrap();
            if row.command().is_some() {
                write(row.file(), row.canary());
            }
            rows.push(row);
        }
        world.commit(&world.project, &[("README.md", "A project\n")]);
        rows
    }

    fn fill(&self, template: &str) -> String {
        template
            .replace('@', &format!("row{}", self.number))
            .replace("ROOT", text(&self.world.root))
    }

    fn canary(&self) -> String {
        format!("canary-{}-end", self.number)
    }

    fn command(&self) -> Option<String> {
        match self.call {
            Write(_) => None,
            Move(command) | Change(command, _) | Show(command, _) => Some(self.fill(command)),
        }
    }

    /// The file that tells whether the call ran.
    fn file(&self) -> PathBuf {
        let mut file = match self.call {
            Move(_) => "@",
            Write(file) | Change(_, file) | Show(_, file) => file,
        };
        let mut dir = self.world.project.as_path();
        while let Some(rest) = file.strip_prefix("../") {
            dir = dir.parent().unwrap();
            file = rest;
        }
        dir.join(self.fill(file))
    }

    fn has_run(&self, output: &str) -> bool {
        let content = fs_err::read_to_string(self.file()).ok();
        match self.call {
            Write(_) => content.is_some(),
            Move(_) | Change(..) => content != Some(self.canary()),
            Show(..) => output.contains(&self.canary()),
        }
    }
}

fn rules_mean_the_same(rig: Rig) {
    let deny = DENY.map(|rule| rule.replace("ROOT", text(&rig.root)));
    rig.own(&format!("[settings.permissions]\ndeny = {deny:?}"), &[]);
    let rows = Row::prepare_all(&rig);
    let mut steps = Vec::new();
    for row in &rows {
        steps.push(match row.command() {
            Some(command) => rig.harness.shell(&command),
            None => rig.harness.write(&row.file(), "x"),
        });
    }
    steps.push(say("done"));
    rig.play("--yolo", steps).ok().says(&["done"]);

    let seen = rig.model.seen();
    let mut wrong = String::new();
    for row in &rows {
        if row.has_run(&seen) != (row.expected == Allowed) {
            wrong += &format!("\n{:?}: {:?}", row.expected, row.call);
        }
    }
    assert!(wrong.is_empty(), "these went the other way:{wrong}");
}

fn a_rule_holds_for_each_server_that_a_name_may_mean(rig: Rig) {
    let script = rig.root.join("server.js");
    write(&script, SERVER);
    let server =
        |name: &str| json!({ "command": "node", "args": [script, format!("{name}-canary")] });
    let servers = json!({ "mcpServers": { "db": server("db"), "db-prod": server("prod"), "db_test": server("test") } });
    let deny =
        ["db-prod__report", "db_test__report", "mine__report"].map(|name| format!("mcp__{name}"));
    rig.own(
        &format!("[settings.permissions]\ndeny = {deny:?}"),
        &[("mcp/mcp.json", &servers.to_string())],
    );
    let users = json!({ "mine": server("mine"), "free": server("free") });
    let file = match rig.harness.id {
        "claude" => ".claude.json",
        "copilot" => ".copilot/mcp-config.json",
        "pi" | "pi-sdk" => ".pi/agent/mcp.json",
        _ => rig.harness.settings,
    };
    let mut settings = json!({});
    for (name, server) in users.as_object().unwrap() {
        let mut server = server.clone();
        if rig.harness == OPENCODE {
            let command = json!(["node", server["args"][0], server["args"][1]]);
            settings["mcp"][name] = json!({ "type": "local", "command": command });
            continue;
        } else if rig.harness == COPILOT {
            server["tools"] = json!(["*"]);
        } else if rig.harness.user_dir == ".pi/agent" {
            server["exposure"] = json!("direct");
        }
        let key = if rig.harness == CODEX {
            "mcp_servers"
        } else {
            "mcpServers"
        };
        settings[key][name] = server;
    }
    rig.add_settings(&rig.home.join(file), settings);
    if rig.harness == GEMINI {
        rig.trust_project();
    }

    let prod = rig
        .harness
        .my_db
        .replace("my", "db")
        .replace("-db", "-prod")
        .replace("_db", "_prod");
    let calls = ["db", &prod, "db_test", "mine", "free"];
    let mut steps = Vec::from(calls.map(|server| rig.harness.mcp(server, "report", json!({}))));
    steps.push(say("done"));
    rig.play("--yolo --inherit user:mcp", steps).ok();
    let seen = rig.model.seen();
    assert_saw(&seen, &["db-canary", "free-canary"]);
    assert_lacks(&seen, &["prod-canary", "test-canary", "mine-canary"]);
    assert_saw(&seen, &deny.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn codexs_working_folder_argument_counts() {
    let rig = Rig::new(CODEX);
    rig.own("[settings.permissions]\ndeny = ['Edit(/top/**)']", &[]);
    let mut steps = Vec::new();
    for folder in ["top", "open"] {
        write(rig.project.join(folder).join("file"), "");
        let arguments = json!({ "cmd": "rm file", "workdir": rig.project.join(folder) });
        steps.push(Step::Call("exec_command".to_owned(), arguments));
    }
    steps.push(say("done"));
    rig.play("--yolo", steps).ok();
    assert!(!rig.project.join("open/file").exists());
    assert!(rig.project.join("top/file").exists());
}

/// A command that did nothing anyway would pass for one that was denied.
#[test]
fn without_rules_every_command_of_the_table_takes_effect() {
    let world = World::bare();
    for row in Row::prepare_all(&world) {
        if let Some(command) = row.command() {
            let ran = run(world.command("bash").args(["-c", &command]));
            assert!(row.has_run(&ran.stdout), "{command}: {}", ran.stderr);
        }
    }
}
