//! asp beside the physical floor of each job. `benches/run` starts it; `benches/run warm` runs one group.
//!
//! The sides of a case run in turn, and the medians are compared.

#![expect(clippy::print_stdout, reason = "the table is the result")]

#[path = "../../tests/it/support/harnesses.rs"]
#[expect(unused, reason = "the benchmark calls no tools")]
mod harnesses;
#[path = "../../tests/it/support/model.rs"]
#[expect(unused, reason = "the benchmark plays no scripts")]
mod model;

mod felt;
mod git_server;
mod history;
mod machine;
mod month;
mod npm_registry;
mod sandbox;
mod servers;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use machine::{Machine, Shape, TENFOLD, USUAL};
use wait4::Wait4;

/// Each prepares one round, untimed, and returns the command to time.
type Side<'a> = &'a dyn Fn(usize) -> Command;

fn compare(case: &str, floor_name: &str, rounds: usize, ours: Side, floor: Side) {
    measure(case, rounds, ours, &[(floor_name, floor)], None);
}

/// Stops the clock once `has_happened`, and then lets the command finish.
fn compare_until(
    case: &str,
    floor_name: &str,
    rounds: usize,
    ours: Side,
    floor: Side,
    has_happened: &dyn Fn() -> bool,
) {
    measure(
        case,
        rounds,
        ours,
        &[(floor_name, floor)],
        Some(has_happened),
    );
}

fn time_until(command: &Command, started: Instant, has_happened: &dyn Fn() -> bool) -> Duration {
    while !has_happened() {
        assert!(
            started.elapsed().as_secs() < 60,
            "it never happened: {command:?}"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
    started.elapsed()
}

/// Prints a row for each of the named `floors`.
fn measure(
    case: &str,
    rounds: usize,
    ours: Side,
    floors: &[(&str, Side)],
    until: Option<&dyn Fn() -> bool>,
) {
    let sides = Vec::from_iter([ours].into_iter().chain(floors.iter().map(|floor| floor.1)));
    let mut times = vec![Vec::new(); sides.len()];
    let mut peak = 0;
    for round in 0..=rounds {
        for (side, prepare) in sides.iter().enumerate() {
            let mut command = prepare(round);
            let started = Instant::now();
            let child = command.spawn();
            let time = until.map(|has_happened| time_until(&command, started, has_happened));
            let used = child.and_then(Wait4::wait4).unwrap();
            assert!(used.status.success(), "{command:?}");
            // The first round only warms the caches.
            if round > 0 {
                times[side].push(time.unwrap_or_else(|| started.elapsed()));
                peak = peak.max(if side == 0 { used.rusage.maxrss } else { 0 });
            }
        }
    }
    let medians = Vec::from_iter(times.into_iter().map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1000.0
    }));
    let ours = medians[0];
    for ((floor_name, _), floor) in floors.iter().zip(&medians[1..]) {
        println!(
            "| {case} | {ours:.1} ms | {floor_name} | {floor:.1} ms | {:.2} | {:.1} MB |",
            ours / floor,
            peak as f64 / 1e6
        );
    }
}

fn warm() {
    let all: Vec<&str> = harnesses::programs().map(|harness| harness.id).collect();
    for (shape, harnesses) in [(USUAL, &all[..]), (TENFOLD, &["claude"])] {
        let machine = Machine::new(shape);
        machine.add_user_settings();
        let floor = format!("env {}", machine.command("true").get_program().display());
        for harness in harnesses {
            let run = format!("asp run t0 --harness {harness} --no-warnings");
            compare(
                &format!("Warm `run`, {} spaces, {harness}", shape.spaces),
                "`env true`",
                300,
                &|_| machine.command(&run),
                &|_| machine.command(&floor),
            );
        }
    }
}

fn first_launch() {
    let machine = Machine::new(USUAL);
    machine.sh(
        "$ASP install && mkdir ../files && git -C ../registry archive HEAD | tar -x -C ../files",
    );
    let without_copies = |_| {
        machine
            .sh("[ ! -e ../store/copies-v1 ] || mv ../store/copies-v1 $(mktemp -d ../old.XXXXXX)");
        machine.command("asp run t0")
    };
    compare(
        "First `run` after `install`, 20 spaces",
        "`cp -r`",
        21,
        &without_copies,
        &|round| machine.command(&format!("cp -r ../files ../copy{round}")),
    );
}

fn syncing() {
    let machine = Machine::new(USUAL);
    let sync = "asp sync t0 --for claude,codex";
    machine.sh("$ASP install && $ASP sync t0 --for claude,codex && mkdir ../output && cp -r .agents .asp-sync .claude .codex ../output");
    compare(
        "`sync` with nothing to do, 20 spaces",
        "warm `run`",
        21,
        &|_| machine.command(sync),
        &|_| machine.command("asp run t0"),
    );
    let first = |_| {
        machine.sh("mv .agents .asp-sync .claude .codex .gitattributes $(mktemp -d ../old.XXXXXX)");
        machine.command(sync)
    };
    compare("First `sync`, 20 spaces", "`cp -r`", 21, &first, &|round| {
        machine.command(&format!("cp -r ../output ../copy{round}"))
    });
}

fn cold() {
    for (shape, rounds) in [(USUAL, 21), (TENFOLD, 9)] {
        let machine = Machine::new(shape);
        compare(
            &format!("Cold `install`, {} spaces", shape.spaces),
            "`git archive`, `tar`",
            rounds,
            &|_| machine.cold("asp install"),
            &|_| machine.extraction(),
        );
    }
}

fn changes() {
    let machine = Machine::new(TENFOLD);
    let fresh = Machine::new(TENFOLD);
    let against_install = |case: &str, ours: Side| {
        compare(case, "cold `install`", 7, ours, &|_| {
            fresh.cold("asp install")
        })
    };
    machine.sh("$ASP install");
    for command in ["list", "explain", "lint"] {
        against_install(&format!("`{command}`, 200 spaces"), &|_| {
            machine.command(&format!("asp {command}"))
        });
    }
    against_install("`upgrade` of 1 space of 200, then `run`", &|round| {
        let commit = format!(
            "git read-tree HEAD && git update-index --add --cacheinfo 100644,$(echo {round} | git hash-object -w --stdin),spaces/s0/new"
        );
        machine.sh(&format!(
            "cd ../registry && {commit} && git -c user.name=B -c user.email=b@example.com commit -qm . && git tag space/s0/v1.9.{round}"
        ));
        machine.shell("$ASP upgrade s0 && $ASP run t0")
    });
    machine.sh("git -C ../registry archive HEAD spaces/s0 | tar -x");
    machine.compose(|space| {
        if space == 0 {
            "space:project:s0".to_owned()
        } else {
            format!("space:s{space}@^1")
        }
    });
    against_install("`run` after an edit, 200 spaces", &|round| {
        machine.write("project/spaces/s0/commands/edited.md", &round.to_string());
        machine.command("asp run t0")
    });
}

fn hook() {
    let machine = Machine::new(Shape { spaces: 1, ..USUAL });
    machine.write(
        "project/spaces/own/space.toml",
        "schema = 1\nid = 'own'\n[settings.permissions]\ndeny = ['Bash(mv *)']",
    );
    machine.write(
        "project/spaces/own/hooks/hooks.toml",
        "[[hook]]\nevent = 'pre_tool_use'\nscript = 'check.sh'",
    );
    machine.write(
        "project/spaces/own/hooks/check.sh",
        "#!/bin/sh\nread -r payload\n",
    );
    machine.write(
        "payload",
        "{\"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"ls -l && git status\"}}\n",
    );
    machine.compose(|_| "space:project:own".to_owned());
    let report = machine
        .command("asp install --harness codex --json")
        .stdout(std::process::Stdio::piped())
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
    let hook = format!("asp hook codex {} PreToolUse", report["targets"][0]["path"]);
    let fed = |line: &str| {
        let mut command = machine.command(line);
        command.stdin(std::fs::File::open(machine.path("payload")).unwrap());
        command
    };
    compare(
        "One `asp hook` call",
        "the hook itself",
        300,
        &|_| fed(&hook),
        &|_| fed("sh -c spaces/own/hooks/check.sh"),
    );
}

fn adding() {
    let machine = Machine::new(Shape {
        spaces: 500,
        releases: 1,
        ..USUAL
    });
    let url = format!("file://{}", machine.path("registry").display());
    let add = |_| {
        machine.write(
            "project/asp-targets.toml",
            "schema = 1\n[targets.dev]\ncompose = []",
        );
        machine.cold(&format!("asp add {url} s7"))
    };
    compare(
        "`add` from 10,000 files",
        "shallow `git clone`",
        5,
        &add,
        &|round| machine.command(&format!("git clone -q --depth 1 {url} ../clone{round}")),
    );
}

fn searching() {
    let machine = Machine::new(Shape { spaces: 1, ..USUAL });
    machine.add_marketplaces(50, 100);
    compare(
        "`search`, 50 marketplaces, 5,000 entries",
        "`grep` in their files",
        51,
        &|_| machine.command("asp search review faults --offline"),
        &|_| machine.command("grep -r --include=marketplace.json -c review ../markets"),
    );
}

fn growth() {
    let small = Shape { files: 5, ..USUAL };
    let cases = [
        (
            "10,000 tags",
            "1,000 tags",
            Shape {
                releases: 500,
                ..small
            },
            Shape {
                releases: 50,
                ..small
            },
        ),
        (
            "a chain 200 deep",
            "20 deep",
            Shape {
                spaces: 200,
                chained: true,
                ..small
            },
            Shape {
                chained: true,
                ..small
            },
        ),
        (
            "50 targets",
            "5 targets",
            Shape {
                targets: 50,
                ..small
            },
            Shape {
                targets: 5,
                ..small
            },
        ),
    ];
    for (case, tenth, large, small) in cases {
        let large = Machine::new(large);
        let small = Machine::new(small);
        compare(
            &format!("Cold `install`, {case}"),
            tenth,
            7,
            &|_| large.cold("asp install"),
            &|_| small.cold("asp install"),
        );
    }
}

const ANSWER: &str =
    r#"echo '{"type":"assistant","message":{"content":[{"type":"text","text":"done"}]}}'"#;

fn with_agent(script: &str) -> Machine {
    let machine = Machine::new(USUAL);
    machine.write("bin/agent", &format!("#!/bin/sh\n{script}\n{ANSWER}\n"));
    machine.sh("$ASP install");
    machine
}

fn delegation(machine: &Machine, flags: &str) -> Command {
    let mut command = machine.command(&format!("asp delegate t0 {flags} task"));
    command
        .env("ASP_CLAUDE_PATH", "agent")
        .stderr(Stdio::null());
    command
}

fn jobs() {
    let machine = with_agent("");
    let start = |_| {
        machine.sh("$ASP jobs status --wait 2> /dev/null || true");
        delegation(&machine, "--background")
    };
    compare("`delegate --background`", "warm `run`", 21, &start, &|_| {
        machine.command("asp run t0")
    });

    let line = format!(
        r#"{{"type":"stream_event","event":{{"type":"content_block_delta","delta":{{"text":"{}"}}}}}}"#,
        "x".repeat(1000)
    );
    let flood = with_agent(&format!("yes '{line}' | head -n 100000"));
    compare(
        "A job that streams 100 MB",
        "the same into a file",
        3,
        &|_| delegation(&flood, ""),
        &|_| flood.shell("agent > ../flood"),
    );

    let [many, few] = [1000, 100].map(|count| {
        let machine = with_agent("");
        for _ in 0..count {
            assert!(delegation(&machine, "").status().unwrap().success());
        }
        machine
    });
    compare(
        "`jobs status`, 1,000 finished jobs",
        "100 jobs",
        11,
        &|_| many.command("asp jobs status"),
        &|_| few.command("asp jobs status"),
    );
}

fn pool() {
    let machine = Machine::new(Shape { spaces: 1, ..USUAL });
    machine.write("bin/code", "#!/bin/sh\necho subagent-1\n");
    machine.sh("$ASP code provision");
    let chat = |_| {
        machine.sh("$ASP jobs cancel 2> /dev/null || true");
        // The worker of the chat before may still be exiting.
        std::thread::sleep(Duration::from_millis(10));
        machine.command("asp code chat -q x --silent")
    };
    compare(
        "`code chat` to an open window",
        "its three `code` calls",
        21,
        &chat,
        &|_| machine.shell("code; code; code"),
    );
    machine.sh("$ASP jobs cancel");
}

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let groups: [(&str, fn()); 18] = [
        ("request", felt::first_request),
        ("plugin", felt::adding_a_plugin),
        ("warm", warm),
        ("first", first_launch),
        ("sync", syncing),
        ("cold", cold),
        ("changes", changes),
        ("hook", hook),
        ("add", adding),
        ("search", searching),
        ("usage", history::usage),
        ("growth", growth),
        ("month", month::disk_use),
        ("sandbox", sandbox::sandbox),
        ("jobs", jobs),
        ("eval", felt::eval),
        ("pool", pool),
        // Its registry is in memory, which would count towards the peak of every later child.
        ("servers", servers::first_request),
    ];
    println!(
        "| Case | Time | Beside | Its time | Ratio | Peak memory |\n|---|---|---|---|---|---|"
    );
    for (_, group) in groups
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        group();
    }
}
