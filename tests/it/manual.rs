//! The examples in USAGE.md run as they are written.

use crate::support::{ASP, World, link, run, skill, text, write};

const USAGE: &str = include_str!("../../USAGE.md");

/// A machine on which the public repositories of the examples are local ones, and an agent always approves.
fn machine() -> World {
    let world = World::with_agent(&crate::support::agent::answering(
        r#"{"verdict": "approve"}"#,
    ));
    link(ASP, world.root.join("bin/asp"));
    world.program("code", include_str!("support/code.sh"));
    world.commit(
        &world.root.join("host/obra/superpowers"),
        &[
            (".claude-plugin/plugin.json", r#"{"name": "superpowers"}"#),
            (
                "skills/brainstorming/SKILL.md",
                &skill("brainstorming", "B"),
            ),
        ],
    );
    world.commit(
        &world.root.join("host/anthropics/skills"),
        &[
            ("skills/pdf/SKILL.md", &skill("pdf", "P")),
            ("skills/docx/SKILL.md", &skill("docx", "D")),
        ],
    );
    world.git(&world.root, "init -q --bare host/team/spaces.git");
    let identity = "[user]\nname = Test\nemail = test@example.com\n";
    write(
        world.home.join(".gitconfig"),
        format!(
            "{identity}[url \"file://{}/host/\"]\ninsteadOf = https://github.com/\ninsteadOf = git@example.com:\n",
            text(&world.root)
        ),
    );
    write(world.home.join(".claude/CLAUDE.md"), "Mine");
    world
}

#[test]
fn the_tutorial_runs() {
    let (machine, script) = (
        machine(),
        USAGE
            .split("```sh\n")
            .skip(1)
            .map(|block| block.split("```").next().unwrap())
            .collect::<String>(),
    );
    assert!(script.contains("asp repo publish"));
    run(machine
        .elsewhere("tutorial", None)
        .command("sh")
        .args(["-e", "-x", "-c", &script]))
    .ok();
}

#[test]
fn the_references_examples_run() {
    let world = machine();
    let examples: Vec<&str> = USAGE
        .split_once("<!-- Generated")
        .unwrap()
        .1
        .lines()
        .filter(|line| line.starts_with("asp "))
        .collect();
    assert!(examples.len() > 60);
    world.ok("repo init --clone git@example.com:team/spaces.git");
    world.author("my-tools", "0.1.0", "", &[]);
    world.program(
        "npm",
        "#!/bin/sh\nmkdir -p node_modules/.bin && for name in claude codex pi; do cp \"$HOME/../bin/$name\" node_modules/.bin; done\n",
    );
    let session = serde_json::json!({ "type": "thread.started", "thread_id": "one" });
    let answer = serde_json::json!({
        "type": "item.completed",
        "item": { "type": "agent_message", "text": "{\"verdict\": \"approve\"}" },
    });
    world.program(
        "codex",
        &format!("#!/bin/sh\ncat > /dev/null\necho '{session}'\necho '{answer}'\n"),
    );
    world.commit(
        &world.project,
        &[
            ("tasks.txt", "One\nTwo\n"),
            ("AGENTS.md", "Ours"),
            ("spaces/defaults/space.toml", "schema = 1\nid = 'defaults'"),
        ],
    );
    world.git(&world.project, "update-ref refs/remotes/origin/main HEAD");
    world.ok("add space:project:defaults");
    // These refuse, since what they would make is there or what they would end is not.
    let refusals = [
        "asp init",
        "asp spaces init my-tools",
        "asp jobs cancel",
        "asp mcp",
    ];
    for example in examples {
        if example.starts_with("asp jobs") {
            world.ok("delegate dev --worktree task");
        }
        let ran = run(world
            .command("sh")
            .args(["-c", example])
            .env("ASP_CODEX_TRANSPORT", "exec"));
        assert_eq!(
            ran.code,
            Some(i32::from(
                refusals.iter().any(|start| example.starts_with(start))
            )),
            "{example}\n{}{}",
            ran.stdout,
            ran.stderr
        );
    }
}
