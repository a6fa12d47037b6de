//! What asp prints is short, fits the terminal, and names what the user knows.

use crate::applying::repository;
use crate::support::{World, assert_has, assert_has_none, harnesses, skill, write, write_all};

/// A home and a project with something of every kind.
fn lived_in() -> World {
    let world = World::new();
    let settings = r#"{"model":"opus","enabledPlugins":{"p@m":true},
        "permissions":{"allow":["Bash(ls)"],"deny":["Read(.env)"]},
        "hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"true"}]}]}}"#;
    let servers = r#"{"mcpServers":{"github":{"command":"true"}}}"#;
    let heavy = skill("heavy", "Heavy");
    for dir in [&world.home, &world.project] {
        let files = [
            ("settings.json", settings),
            ("CLAUDE.md", "Text"),
            ("skills/heavy/SKILL.md", &heavy),
            ("commands/ship.md", "Ship"),
            ("agents/helper.md", "Help"),
        ];
        write_all(&dir.join(".claude"), &files);
    }
    write(world.home.join(".claude.json"), servers);
    write(world.project.join(".mcp.json"), servers);
    world.own("", &[("skills/s/SKILL.md", &skill("s", "S"))]);
    world
}

fn assert_fits(text: &str, columns: usize) {
    assert!(
        text.lines().all(|line| line.chars().count() <= columns),
        "{text}"
    );
}

#[test]
fn explain_fits_a_screen_and_starts_with_what_a_run_lacks() {
    let mut world = lived_in();
    world.set("COLUMNS", "80");
    let shown = world.ok("explain").stdout;
    assert!(shown.starts_with("Compared with plain `claude`, a run of dev lacks:"));
    assert!(shown.lines().count() <= 24, "{shown}");
    assert_fits(&shown, 80);
    let row = |start: &str| {
        shown
            .lines()
            .find(|line| line.contains(start))
            .expect(&shown)
    };
    assert_has(row("your skills: heavy"), &["inherit = [\"user:skills\"]"]);
    assert_has(row("your MCP servers: github"), &["user:mcp"]);
    assert_has(
        row("the project's settings, "),
        &["inherit = [\"project\"]"],
    );
    assert_has(row("your plugins: p "), &["user:plugins"]);
    assert_has(row("your hooks: SessionStart"), &["user:hooks"]);
    assert_has(row("own: 1 skill"), &["asp remove own --target dev"]);

    world.manifest("[targets.dev]\ncompose = []\ninherit = ['user']");
    world
        .ok("explain")
        .says(&["the project's MCP servers: github"]);

    world.space("more", "", &[]);
    world.manifest(
        "[targets.dev]\ncompose = ['space:project:own', 'space:project:more']\n\
         inherit = ['user', 'project']",
    );
    let shown = world.ok("explain");
    shown.says(&["lacks nothing", "asp remove own --target dev"]);
    world.ok("remove own --target dev");
}

#[test]
fn explain_names_what_is_filtered_and_what_arrives_once() {
    let world = lived_in();
    world.own("", &[("skills/heavy/SKILL.md", &skill("heavy", "Heavy"))]);
    world.manifest(
        "[targets.dev]\ncompose = ['space:project:own']\ninherit = ['user']\n\
         except = ['command:ship', 'mcp:github']",
    );
    let shown = world.ok("explain").stdout;
    for pattern in ["command:ship", "mcp:github"] {
        let row = shown.lines().find(|line| line.contains(pattern));
        assert_has(row.unwrap_or(&shown), &[pattern, "take it out of `except`"]);
    }
    assert_has(
        &shown,
        &["in place of skill:heavy", "except = [\"skill:NAME\""],
    );
    world
        .ok("explain --all")
        .says(&["command:ship: left out by `only` or `except`"]);
}

#[test]
fn no_output_uses_a_word_of_the_design() {
    let world = lived_in();
    let mut lines =
        Vec::from(["list", "doctor", "lint", "audit", "trust --show"].map(String::from));
    for harness in harnesses::programs() {
        for line in ["explain", "explain --all", "run dev --dry-run"] {
            lines.push(format!("{line} --harness {}", harness.id));
        }
    }
    // The reference has the help of every command.
    let mut said = include_str!("../../docs/reference.md").to_owned();
    for line in lines {
        let ran = world.asp(&line);
        said += &(ran.stdout + &ran.stderr);
    }
    assert_has_none(&said.to_lowercase(), &["ambient", "capabilit", "allowance"]);
}

#[test]
fn advice_names_the_global_manifest_where_there_is_no_other() {
    let world = World::new();
    write(world.project.join("CLAUDE.md"), "Text");
    write(
        world.store.join("default-targets.toml"),
        "schema = 1\n[targets.mine]\ncompose = []",
    );
    for line in [
        "run nope",
        "explain nope",
        "explain mine",
        "explain mine --all",
    ] {
        let ran = world.asp(line);
        let said = ran.stdout + &ran.stderr;
        assert_has(&said, &["default-targets.toml"]);
        assert_has_none(&said, &["asp-targets.toml"]);
    }
}

#[test]
fn the_consent_question_is_in_words() {
    let world = World::new();
    let with_tools =
        |tools: &str| format!("---\ndescription: d\nallowed-tools: [{tools}]\n---\nText");
    let hooks = r#"{"hooks":{"Stop":[{"hooks":[{"type":"http","url":"http://localhost/x","headers":{"A":"b"}}]}]}}"#;
    world.own(
        "[settings.permissions]\nallow = ['Bash(ls)', 'Bash(pwd)']",
        &[
            ("commands/a.md", &with_tools("Read, Write")),
            ("commands/b.md", &with_tools("Read, Bash")),
            ("hooks/hooks.json", hooks),
            (
                ".lsp.json",
                r#"{"go":{"command":"gopls","args":["serve"]}}"#,
            ),
        ],
    );
    let asked = world.on_terminal("run dev", "n\n").fails(&[
        "  own\n    runs a hook at Stop: of type http (url: http://localhost/x) (headers: A: b)\n",
        "allows without asking: Bash(ls), Bash(pwd)\n",
        "while one of a, b is in use: Read, Write, Bash\n",
        "starts a language server: go: (command: gopls; args: serve)\n",
    ]);
    assert_has_none(&asked.stderr, &["\"", "{"]);
}

#[test]
fn advice_calls_a_job_by_a_name_that_selects_it() {
    let world = World::with_agent("eval \"$task\" || exit 1; answer done");
    world
        .asp("delegate dev --name a -- false")
        .fails(&["`asp jobs logs a`"]);
    let first = world.ok("jobs status a --json").json();
    let first = first["id"].as_str().unwrap();
    world.ok("delegate dev --name a -- true");
    let old = world.asp(&format!("jobs result {first}"));
    old.fails(&[&format!("`asp jobs logs {first}`")]);

    write(world.project.join("tasks"), "true\nfalse\n");
    world.asp("delegate dev --name try --tasks tasks");
    world
        .asp("jobs result try")
        .reports_failure(&["done"])
        .warns(&["`asp jobs status try`"]);
    world
        .asp("jobs result 'try [2]'")
        .fails(&["`asp jobs logs 'try [2]'`"]);
}

#[test]
fn only_a_job_that_changed_something_points_to_its_changes() {
    let world = repository();
    let idle = world.ok("delegate dev --worktree -- true");
    assert_has_none(&idle.stderr, &["See its changes"]);
    let busy = world.ok("delegate dev --worktree --name b -- touch new");
    busy.warns(&["See its changes with `asp jobs diff b`"]);
    world.ok("jobs apply b").says(&["Applied 1 file of b\n"]);
}

#[test]
fn tables_fit_the_terminal() {
    let mut world = World::with_agent("answer done");
    let long = "many words ".repeat(25);
    world.manifest(&format!(
        "[targets.dev]\ncompose = []\ndescription = '{long}'"
    ));
    world.ok(&format!("delegate dev --name mine -- {long}"));
    world.ok(&format!("delegate dev -- {long}"));
    for columns in [60, 80, 120] {
        world.set("COLUMNS", &columns.to_string());
        for line in ["list", "jobs", "harnesses", "doctor"] {
            assert_fits(&world.asp(line).stdout, columns);
        }
        world.ok("jobs").says(&["\nmine "]);
    }
}

#[test]
fn a_dry_run_names_the_spaces() {
    let world = lived_in();
    world
        .ok("run dev --dry-run")
        .warns(&["Would start Claude Code with own:"]);
}

#[test]
fn doctor_asks_all_harnesses_at_once_and_names_those_in_use() {
    let world = World::bare();
    world.own("", &[]);
    let ids = Vec::from_iter(harnesses::programs().map(|harness| harness.id));
    // Each answers only when all have been asked.
    let all_asked =
        Vec::from_iter(ids.iter().map(|id| format!("[ -e ~/asked-{id} ]"))).join(" && ");
    for id in &ids {
        let script = format!(
            "#!/bin/sh\n[ $1 = --version ] || exit 1\ntouch ~/asked-{id}\nuntil {all_asked}; do sleep 0.05; done\necho 0.9.9"
        );
        world.program(id, &script);
    }
    write(
        world.home.join(".codex/auth.json"),
        r#"{"OPENAI_API_KEY":"k"}"#,
    );
    let shown = world.ok("doctor").stdout;
    assert_has(
        &shown,
        &["Claude Code 0.9.9", "claude_login", "Codex 0.9.9"],
    );
    assert_has_none(&shown, &["gemini", "copilot", "opencode"]);
    world.ok("doctor --json").says(&["gemini_login"]);
}

#[test]
fn a_long_help_starts_with_the_common_flags() {
    let help = World::bare().ok("run -h").stdout;
    let (common, more) = help.split_once("More options:").unwrap();
    assert_has(common, &["--harness", "--continue", "--yolo"]);
    assert_has(more, &["--no-refresh", "--inherit-local"]);
}
