//! What users feel: the wait for a real harness, and for adding a plugin.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::harnesses::{self, Harness};
use crate::machine::{Machine, Shape, USUAL, prose, setting};
use crate::model::Model;
use crate::{compare, compare_until, git_server};

const SKILLS: usize = 15;

pub fn machine() -> Machine {
    Machine::new(Shape { spaces: 1, ..USUAL })
}

fn write_skills(machine: &Machine, dir: &str) {
    for number in 0..SKILLS {
        let front =
            format!("---\nname: skill-{number}\ndescription: Benchmark skill {number}\n---\n");
        machine.write(
            &format!("{dir}/skills/skill-{number}/SKILL.md"),
            &(front + &prose(number)),
        );
        machine.write(
            &format!("{dir}/skills/skill-{number}/notes.md"),
            &prose(SKILLS + number),
        );
    }
}

/// Puts the pinned harnesses in the place of `true`.
pub fn with_harnesses(machine: &Machine, mut command: Command) -> Command {
    let installed = setting("ASP_TEST_HARNESSES").expect("benches/run sets ASP_TEST_HARNESSES");
    // Pi runs under Bun where Node.js is too old for it.
    for name in harnesses::programs()
        .map(|harness| harness.id)
        .chain(["bun"])
    {
        let link = machine.path("bin").join(name);
        if !link.exists() {
            let program = format!("{installed}/node_modules/.bin/{name}");
            std::os::unix::fs::symlink(program, link).unwrap();
        }
        command.env_remove(format!("ASP_{}_PATH", name.to_uppercase()));
    }
    command.stderr(Stdio::null());
    command
}

fn logged_in(harness: &Harness, model: &Model) -> Machine {
    let machine = machine();
    log_in(&machine, harness, model);
    machine
}

pub fn log_in(machine: &Machine, harness: &Harness, model: &Model) {
    for (file, text) in (harness.login)(&model.url, "key").files {
        machine.write(&format!("home/{file}"), &text);
    }
    let trusted = json!({ machine.path("project").to_str().unwrap(): "TRUST_FOLDER" });
    machine.write("home/.gemini/trustedFolders.json", &trusted.to_string());
    machine.sh("git init -q");
}

/// The plain harness has the skills in its user's folder, and asp has them in a space.
pub fn first_request() {
    for harness in harnesses::programs() {
        let model = Model::start();
        let [ours, plain] = [(); 2].map(|()| logged_in(harness, &model));
        write_skills(&ours, "project/spaces/own");
        ours.write("project/spaces/own/space.toml", "schema = 1\nid = 'own'");
        ours.compose(|_| "space:project:own".to_owned());
        write_skills(&plain, &format!("home/{}", harness.user_dir));

        let start = |machine: &Machine, line: &str| {
            model.seen();
            let mut command = with_harnesses(machine, machine.shell(&format!("exec {line}")));
            command.envs((harness.login)(&model.url, "key").variables);
            command
        };
        let (program, headless) = harness.plain;
        compare_until(
            &format!("First model request, {}", harness.id),
            &format!("plain `{}`", harness.id),
            11,
            &|_| {
                start(
                    &ours,
                    &format!("$ASP run t0 Hello --harness {}", harness.id),
                )
            },
            &|_| start(&plain, &format!("{program} {headless} Hello")),
            &|| model.seen().contains(&format!("skill-{}", SKILLS - 1)),
        );
    }
}

pub fn adding_a_plugin() {
    let machine = machine();
    write_skills(&machine, "plugin.git");
    let entry = json!({ "name": "plugin", "source": "./" });
    let market = json!({ "name": "market", "owner": { "name": "Bench" }, "plugins": [entry] });
    machine.write(
        "plugin.git/.claude-plugin/marketplace.json",
        &market.to_string(),
    );
    machine.write(
        "plugin.git/.claude-plugin/plugin.json",
        r#"{"name": "plugin"}"#,
    );
    machine.sh(
        "git init -q && cd ../plugin.git && git init -q -b main && git add . && \
         git -c user.name=B -c user.email=b@example.com commit -qm . && git gc -q",
    );
    let address = git_server::start(machine.path("")) + "/plugin.git";

    let add = |_| {
        machine.write(
            "project/asp-targets.toml",
            "schema = 1\n[targets.dev]\ncompose = []",
        );
        machine.cold(&format!("asp add {address}"))
    };
    let case = format!("`add` a plugin of {SKILLS} skills");
    compare(&case, "`git clone --depth 1`", 41, &add, &|round| {
        machine.command(&format!("git clone -q --depth 1 {address} ../clone{round}"))
    });
    compare(&case, "`claude plugin install`", 11, &add, &|round| {
        let script = format!(
            "claude plugin marketplace add {address} && claude plugin install plugin@market"
        );
        let mut command = with_harnesses(&machine, machine.shell(&script));
        command.env("CLAUDE_CONFIG_DIR", machine.path(&format!("claude{round}")));
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        command
    });
}

/// With a stand-in that answers at once, all of an eval's time is asp's own.
pub fn eval() {
    let model = Model::start();
    let claude = &harnesses::CLAUDE;
    let [ours, plain] = [(); 2].map(|()| logged_in(claude, &model));
    ours.write("bin/agent", &format!("#!/bin/sh\n{}\n", crate::ANSWER));
    write_skills(&ours, "kit");
    ours.write("kit/.claude-plugin/plugin.json", r#"{"name":"kit"}"#);
    for number in 0..20 {
        let case = "prompt: Hello\ngraders: [{type: regex, pattern: done}]";
        ours.write(&format!("kit/evals/case-{number}/case.yaml"), case);
    }
    let evaluate = |_| {
        let mut command = ours.command("asp eval ../kit --runs 5 --parallel 1");
        command.env("ASP_CLAUDE_PATH", ours.path("bin/agent"));
        command.stderr(Stdio::null());
        command
    };
    let answer = |_| {
        let script = "for _ in $(seq 200); do claude -p Hello || exit; done";
        let mut command = with_harnesses(&plain, plain.shell(script));
        command.envs((claude.login)(&model.url, "key").variables);
        command
    };
    let case = "asp's share of an eval of 200 jobs";
    compare(case, "200 answers of `claude`", 1, &evaluate, &answer);
}
