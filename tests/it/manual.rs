//! The manual is true: its examples run as they are written, and its links lead somewhere.

use std::path::Path;

use regex_lite::Regex;

use crate::support::agent::answering;
use crate::support::{
    ASP, Ran, World, force_remove, link, read, run_with_input, skill, text, write,
};

const REFERENCE: &str = include_str!("../../docs/reference.md");

const APPROVAL: &str = r#"{"verdict": "approve"}"#;

const MCP_HANDSHAKE: &str = concat!(
    r#"{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}, "#,
    r#""protocolVersion": "2025-06-18", "clientInfo": {"name": "test", "version": "1"}}}"#,
    "\n",
    r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#,
    "\n",
);

/// The start of an example, and text that it must print. The longest start that fits applies.
const EXPECTED: &[(&str, &str)] = &[
    ("init", "Created asp-targets.toml"),
    ("add", "dev"),
    ("add space:agent", "Added"),
    ("add space:builtin", "Added"),
    ("add pdf@", "pdf"),
    ("add anthropics", "docx"),
    ("search", "asp add pdf@anthropic-agent-skills"),
    ("marketplace", "anthropic-agent-skills"),
    ("marketplace add", "Added the marketplace obra"),
    ("marketplace remove", "Removed"),
    ("run", "approve"),
    ("login", "default (here)"),
    ("login work", "Logging in"),
    ("activate", "asp exec claude"),
    ("jobs", "JOB"),
    ("exec", "approve"),
    ("install", "dev"),
    ("remove", "Removed"),
    ("upgrade", "up to date"),
    ("usage", "no session"),
    ("eval", "Would start 6 jobs"),
    ("outdated", "up to date"),
    ("diff", "up to date"),
    ("diff --base", "Agent setup against"),
    ("audit", "passed  policy"),
    ("list", "\"dev\""),
    ("explain", "defaults"),
    ("explain --format", "graph"),
    ("describe", "\"skills\""),
    ("lint", "0 errors, 0 warnings"),
    ("test", "tokens in every prompt"),
    ("trust", "ccept"),
    ("sync", "cursor"),
    ("sync --check", "up to date"),
    ("sync --remove", "Changed"),
    ("build", "out"),
    ("import", "AGENT.md"),
    ("import --refresh", "is up to date"),
    ("export", "Exported"),
    ("delegate", "approve"),
    ("delegate dev --background", "delegate-"),
    ("review", "Verdict: approve"),
    ("review origin/main..HEAD", "### Review: approve"),
    ("adversarial-review", "Verdict: approve"),
    ("rescue", "approve"),
    ("jobs status", "completed"),
    ("jobs logs", "edited"),
    ("jobs result", "edited"),
    ("jobs cancel", "cancelled"),
    ("jobs send", "Sent to"),
    ("jobs watch", "running"),
    ("jobs diff", "+change"),
    ("jobs apply", "file.txt"),
    ("jobs apply fix-login", "fixes"),
    ("jobs prune", "Pruned"),
    ("setup", "gate"),
    ("mcp", "serverInfo"),
    ("code provision", "4 subagents available"),
    ("code warmup", "would open"),
    ("code chat", "Summarise the open TODOs"),
    ("code list", "subagent-4"),
    ("code unlock", "nothing was locked"),
    ("code-insiders", "vscode-insiders-agents"),
    ("repo status", "my-tools"),
    ("repo init", "already exists"),
    ("repo publish", "v0.1.0"),
    ("repo dist-tag", "stable"),
    ("repo yank", "Yanked my-tools"),
    (
        "repo yank my-tools v0.1.0 --undo",
        "Put my-tools v0.1.0 back",
    ),
    ("repo tags", "1.0.0"),
    ("repo gc", "Would free"),
    ("spaces list", "my-tools"),
    ("spaces init", "Created"),
    ("path", "repo/spaces/agent-spaces-manager"),
    ("verify", "match the lock"),
    ("gc", "Would free"),
    ("doctor", "git"),
    ("harnesses", "testedVersions"),
    ("harnesses install", "Installed"),
    ("completions", "complete"),
    ("man", ".TH"),
];

/// A machine where the examples' public repositories are local, and an agent always approves.
fn machine() -> World {
    let world = World::with_agent(&answering(APPROVAL)).needing_consent();
    link(ASP, world.root.join("bin/asp"));
    world.program("code", include_str!("support/code.sh"));
    add_superpowers(&world);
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
            "{identity}[url \"file://{}/host/\"]\n\
             insteadOf = https://github.com/\ninsteadOf = git@example.com:\n",
            text(&world.root)
        ),
    );
    write(world.home.join(".claude/CLAUDE.md"), "Mine");
    world
}

/// A plugin with as many parts as the real one, so that the manual can show its real output.
fn add_superpowers(world: &World) {
    let dir = world.root.join("host/obra/superpowers");
    let names = (2..14).map(|number| format!("other-{number}"));
    for name in names.chain(["brainstorming", "finishing-a-development-branch"].map(String::from)) {
        write(
            dir.join(format!("skills/{name}/SKILL.md")),
            skill(&name, "A skill"),
        );
    }
    let hook = serde_json::json!({
        "type": "command",
        "command": "\"${CLAUDE_PLUGIN_ROOT}/hooks/run-hook.cmd\" session-start",
        "shell": "bash",
        "async": false,
    });
    let hooks = serde_json::json!({ "hooks": { "SessionStart": [{ "matcher": "startup|clear|compact", "hooks": [hook] }] } });
    world.commit(
        &dir,
        &[
            (
                ".claude-plugin/plugin.json",
                r#"{"name": "superpowers", "version": "6.2.0"}"#,
            ),
            ("hooks/hooks.json", &hooks.to_string()),
            ("hooks/run-hook.cmd", "#!/bin/sh\n"),
            (
                "package.json",
                r#"{"pi": {"extensions": [".pi/extensions/superpowers.ts"]}}"#,
            ),
            (".pi/extensions/superpowers.ts", ""),
        ],
    );
}

/// An empty folder on a machine where asp has never run.
fn newcomer(machine: &World) -> World {
    for tool in ["find", "sort", "tail"] {
        World::lend(&machine.root, tool);
    }
    machine.elsewhere("home/shop", Some("home/.asp"))
}

/// Output as the manual shows it, as a pattern for snapbox, in which `...` stands for any lines.
fn as_pattern(shown: &str) -> String {
    let varying = Regex::new(r"\b[0-9a-f]{12,}\b|\d+ tokens").unwrap();
    let answer = "...\n[..]approve[..]\n...";
    varying
        .replace_all(shown, "[..]")
        .replace("(the model's answer)", answer)
}

/// Does what a page says, and checks what it shows. CONTRIBUTING.md describes its blocks.
fn follow(world: &World, page: &str) -> usize {
    let page = read(Path::new(env!("CARGO_MANIFEST_DIR")).join(page));
    let file = |name: &str| match name.strip_prefix("~/") {
        Some(inner) => world.home.join(inner),
        None => world.project.join(name),
    };
    let mut steps = 0;
    for block in page.split("\n```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = kind.split_once(" save=") {
            write(file(name), format!("{body}\n"));
        } else if let Some((_, name)) = kind.split_once(" shows=") {
            assert_eq!(read(file(name)).trim_end(), body, "{name}");
            steps += 1;
        } else if kind == "console" {
            for step in format!("\n{body}").split("\n$ ").skip(1) {
                let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                let ran = world.sh(&format!("exec 2>&1; {command}")).ok();
                let printed = ran.stdout.replace(text(&world.home), "/home/you");
                let expected = format!("$ {command}\n{}", as_pattern(shown));
                snapbox::assert_data_eq!(
                    format!("$ {command}\n{printed}").trim_end().to_owned() + "\n",
                    expected.trim_end().to_owned() + "\n"
                );
                steps += 1;
            }
        }
    }
    steps
}

#[test]
fn the_readme_is_true() {
    assert!(follow(&newcomer(&machine()), "README.md") >= 2);
}

#[test]
fn a_newcomer_can_undo_the_first_add() {
    let machine = machine();
    let world = newcomer(&machine);
    world.ok("add obra/superpowers");
    world.asp("run hello").fails(&["put -p before it"]);
    world.ok("run -p hello");
    world.ok("explain").says(&["asp remove superpowers"]);
    world.ok("remove superpowers");
    assert!(world.delivered("dev --locked").is_empty());
    assert!(!read(world.project.join("asp-targets.toml")).contains("superpowers"));
}

#[test]
fn the_tutorial_is_true() {
    assert!(follow(&newcomer(&machine()), "USAGE.md") >= 20);
}

#[test]
fn the_guide_to_spaces_is_true() {
    let machine = machine();
    let world = newcomer(&machine);
    world.program(
        "npm",
        "#!/bin/sh\necho '{\"packages\": {}}' > package-lock.json\n",
    );
    world.ok("init");
    assert!(follow(&world, "docs/writing-a-space.md") >= 12);
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut checked = 0;
    for folder in ["", "docs", "specs"] {
        let pages = fs_err::read_dir(root.join(folder)).unwrap();
        for page in pages.map(|entry| entry.unwrap().path()) {
            if page.extension() != Some("md".as_ref()) {
                continue;
            }
            for found in link.captures_iter(&read(&page)) {
                let file = match &found[1] {
                    "" => page.clone(),
                    path => page.with_file_name(path),
                };
                let has_heading = |wanted: &str| {
                    read(&file)
                        .lines()
                        .any(|line| line.starts_with('#') && anchor(line) == wanted)
                };
                let leads_there = file.exists()
                    && found
                        .get(2)
                        .is_none_or(|wanted| has_heading(wanted.as_str()));
                assert!(
                    leads_there,
                    "{} has a dead link: {}",
                    page.display(),
                    &found[0]
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 50);
}

#[test]
fn the_references_examples_run() {
    let world = machine();
    let examples: Vec<&str> = REFERENCE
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
        r#"#!/bin/sh
mkdir -p node_modules/.bin
for name in claude codex pi; do
  sed '1a\
[ "$1" != --version ] || exec echo 1.0.0' "$HOME/../bin/$name" > node_modules/.bin/$name
done
chmod +x node_modules/.bin/*
"#,
    );
    let answer =
        serde_json::json!({ "type": "agentMessage", "text": "{\"verdict\": \"approve\"}" });
    let replies = [
        serde_json::json!({ "id": 1, "result": {} }),
        serde_json::json!({ "id": 2, "result": { "thread": { "id": "one" } } }),
        serde_json::json!({ "method": "item/completed", "params": { "item": answer } }),
        serde_json::json!({ "method": "turn/completed", "params": { "turn": { "status": "completed" } } }),
    ];
    let replies: String = replies.map(|reply| format!("echo '{reply}'\n")).concat();
    world.program("codex", &format!("#!/bin/sh\n{replies}cat > /dev/null\n"));
    world.commit(
        &world.project,
        &[
            ("tasks.txt", "One\nTwo\n"),
            ("AGENTS.md", "Ours"),
            (
                "evals/a/case.yaml",
                "prompt: p\ngraders: [{type: regex, pattern: p}]",
            ),
            ("spaces/defaults/space.toml", "schema = 1\nid = 'defaults'"),
        ],
    );
    world.git(&world.project, "update-ref refs/remotes/origin/main HEAD");
    world.ok("add space:project:defaults");
    for example in examples {
        let (_, expected) = EXPECTED
            .iter()
            .filter(|(start, _)| example["asp ".len()..].starts_with(start))
            .max_by_key(|(start, _)| start.len())
            .unwrap_or_else(|| panic!("add what `{example}` prints to EXPECTED"));
        let ran = run_example(&world, example);
        let printed = ran.stdout + &ran.stderr;
        // A stand-in never asks the model, which `asp test` finds.
        let code = i32::from(example.starts_with("asp test"));
        assert_eq!(ran.code, Some(code), "{example}\n{printed}");
        assert!(
            printed.contains(expected),
            "`{example}` did not print `{expected}`:\n{printed}"
        );
    }
}

/// Sets up what the example needs, then runs it.
fn run_example(world: &World, example: &str) -> Ran {
    let run_in = |world: &World, input: &str| {
        let mut shell = world.command("sh");
        shell.args(["-c", example]);
        run_with_input(&mut shell, input)
    };
    match example.split(' ').collect::<Vec<_>>()[1..] {
        ["init", ..] => {
            let empty = world.elsewhere("empty", None);
            let ran = run_in(&empty, "");
            force_remove(&empty.project);
            ran
        }
        ["spaces", "init", "my-tools", ..] => {
            let newcomer = world.elsewhere("newcomer", Some("new store"));
            newcomer.ok("repo init");
            run_in(&newcomer, "")
        }
        ["man", "--output", dir] => {
            // It prints nothing, so a page that it wrote stands in for its output.
            run_in(world, "").ok();
            world.sh(&format!("cat {dir}/asp-run.1"))
        }
        ["review", "--base", ..] => {
            world.commit(
                &world.project,
                &[("reviewed.txt", "A change on the branch\n")],
            );
            let ran = run_in(world, "");
            // Later examples review the working tree.
            write(
                world.project.join("reviewed.txt"),
                "A change in the working tree\n",
            );
            ran
        }
        ["mcp", ..] => run_in(world, MCP_HANDSHAKE),
        ["jobs", "cancel", ..] => {
            world.behave("hold");
            world.ok("delegate dev --background task");
            world.held();
            world.behave(&answering(APPROVAL));
            run_in(world, "")
        }
        ["jobs", "send", name, ..] => {
            world.behave("hold");
            world.ok(&format!("delegate dev --background --name {name} task"));
            world.held();
            let ran = run_in(world, "");
            world.ok("jobs cancel");
            world.behave(&answering(APPROVAL));
            ran
        }
        ["jobs", "apply", first, second, "--branch", _] => {
            for name in [first, second] {
                world.behave(&format!("touch {name}; answer edited"));
                world.ok(&format!("delegate dev --worktree --name {name} task"));
            }
            world.behave(&answering(APPROVAL));
            run_in(world, "")
        }
        ["jobs", ..] => {
            world.behave("echo change >> file.txt; answer edited");
            world.ok("delegate dev --worktree task");
            world.behave(&answering(APPROVAL));
            run_in(world, "")
        }
        _ => run_in(world, ""),
    }
}
