//! `asp import`.

use serde_json::json;

use crate::support::{
    World, assert_has, assert_has_none, chmod, contents, holds, link, read, skill, text, write,
    write_all,
};

#[test]
fn a_claude_set_up_becomes_a_space_without_its_secrets() {
    let machine = World::new();
    let world = machine.elsewhere("project", None);
    let market = machine.root.join("market");
    world.commit(
        &market,
        &[
            (
                ".claude-plugin/marketplace.json",
                r#"{"plugins": [{"name": "tool", "source": "./"}]}"#,
            ),
            ("commands/t.md", "T"),
        ],
    );
    let stop_hook = "bash \"$HOME/.claude/hooks/stop.sh\" --token hush-hook";
    let settings = json!({
        "apiKeyHelper": "echo hush-helper",
        "env": { "ANTHROPIC_AUTH_TOKEN": "hush-login", "DB_PASSWORD": "hush-env", "MODE": "fast" },
        "permissions": { "allow": ["Bash(ls *)"], "deny": ["Bash(rm *)"] },
        "enabledPlugins": { "tool@ours": true, "off@ours": false },
        "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": stop_hook }] }] },
    });
    let servers = json!({ "oauthAccount": "hush-account", "mcpServers": {
        "db": {
            "command": "db",
            "args": ["postgres://me:hush-url@host/db"],
            "env": { "API_KEY": "hush-key" },
        },
        "web": {
            "type": "http",
            "url": "https://example.com",
            "headers": { "Authorization": "Bearer hush-header" },
        },
    }});
    let market_url = format!("file://{}", text(&market));
    let marketplaces = json!({ "ours": { "source": { "source": "git", "url": market_url } } });
    let files = [
        (".claude/settings.json", &*settings.to_string()),
        (".claude.json", &servers.to_string()),
        (
            ".claude/plugins/known_marketplaces.json",
            &marketplaces.to_string(),
        ),
        (".claude/.credentials.json", "hush-credentials"),
        (".claude/history.jsonl", "hush-history"),
        (".claude/CLAUDE.md", "Mine\n@more.md\n"),
        (".claude/more.md", "Included"),
        (".claude/skills/s/SKILL.md", "A skill with no frontmatter"),
        (".claude/skills/s/.env", "KEY=hush-dotenv"),
        (".claude/commands/c.md", "C"),
        (".claude/hooks/stop.sh", "#!/bin/sh\n. ./lib.sh\n"),
        (".claude/hooks/lib.sh", ""),
    ];
    write_all(&world.home, &files);
    let before = contents(&world.home);
    world
        .ok("import --from claude --name mine --team --dry-run")
        .says(&["Would create", "hooks/lib.sh"]);
    assert_eq!(contents(&world.project), []);

    let ran = world.ok("import --from claude --name mine --team").says(&[
        "API_KEY",
        "DB_PASSWORD",
        "WEB_AUTHORIZATION",
        "space:market/tool",
    ]);
    assert_eq!(holds(&world.project, "hush-"), None);
    assert_has_none(&ran.stdout, &["hush-"]);
    assert_eq!(contents(&world.home), before);
    let space = world.project.join("spaces/mine");
    assert_has(
        &read(space.join("hooks/hooks.json")),
        &[r#"bash \"${CLAUDE_PLUGIN_ROOT}\"/hooks/stop.sh --token ${TOKEN}"#],
    );
    assert_has(&read(space.join("space.toml")), &["Bash(rm *)", "MODE"]);
    assert_eq!(read(space.join("AGENT.md")), "Mine\nmore.md\n\nIncluded\n");
    assert_eq!(world.plugins("mine").len(), 2);
    world.ok("lint");

    // A repeat finishes an import that was killed after its last write to the project.
    let imported = contents(&world.project);
    let repeat = world
        .ok("import --from claude --name mine --team --json")
        .json();
    assert_eq!(repeat["target"], "mine");
    assert_eq!(contents(&world.project), imported);
    write(space.join("AGENT.md"), "Edited\n");
    world
        .asp("import --from claude --name mine --team")
        .fails(&["exists already"]);
}

#[test]
fn the_other_harnesses_and_a_project_can_be_imported() {
    let world = World::new();
    world
        .asp("import --from codex --name none --team")
        .fails(&["nothing to import"]);
    let home = [
        (
            ".codex/config.toml",
            "[mcp_servers.web]\nurl = 'https://example.com'\n\
             bearer_token_env_var = 'WEB_TOKEN'\n",
        ),
        (
            ".codex/agents/a.toml",
            "name = 'a'\ndescription = 'A'\ndeveloper_instructions = 'codex-agent'\n",
        ),
        (
            ".codex/rules/default.rules",
            "prefix_rule(pattern = [\"git\", \"push\"], decision = \"forbidden\")\n",
        ),
        (".pi/agent/extensions/e.ts", "pi-extension"),
        (".pi/agent/prompts/p.md", "pi-prompt"),
        (
            ".copilot/mcp-config.json",
            r#"{"mcpServers": {"s": {"type": "local", "command": "copilot-server"}}}"#,
        ),
        (
            ".copilot/hooks/h.json",
            r#"{"version": 1,
                "hooks": {"agentStop": [{"type": "command", "bash": "echo copilot-hook"}]}}"#,
        ),
        (
            "my prøject/.claude/skills/s/SKILL.md",
            &skill("s", "project-skill"),
        ),
        ("my prøject/CLAUDE.md", "project-text"),
    ];
    write_all(&world.home, &home);
    let cases: [(&str, &str, &[&str]); 4] = [
        (
            "codex",
            "user",
            &["Bearer ${WEB_TOKEN}", "codex-agent", "Bash(git push *)"],
        ),
        ("pi", "user", &["pi-extension", "pi-prompt"]),
        ("copilot", "user", &["copilot-server", "copilot-hook"]),
        ("claude", "project", &["project-skill", "project-text"]),
    ];
    for (harness, scope, needles) in cases {
        world.ok(&format!(
            "import --from {harness} --name {harness} --team --scope {scope}"
        ));
        for needle in needles {
            assert!(
                holds(&world.project.join("spaces").join(harness), needle).is_some(),
                "{needle}"
            );
        }
    }
    world.ok("install");
}

#[test]
fn prompts_and_instructions_keep_their_meaning() {
    let world = World::new();
    let home = [
        (".codex/prompts/p.md", "first=$1 second=$2 all=$@"),
        (
            ".claude/CLAUDE.md",
            "See @docs/git.md, and @~/far.md but not `@docs/code.md`. Also @list.txt",
        ),
        (".claude/docs/git.md", "near-text @../CLAUDE.md"),
        (".claude/docs/code.md", "unwanted"),
        (".claude/list.txt", ""),
        (
            ".claude/rules/rust.md",
            "---\npaths: '*.rs'\n---\nrule-text",
        ),
        (
            ".claude.json",
            r#"{"mcpServers": {"blank": {},
                "db": {"command": "server-postgres", "env": {"PGPASSWORD": "postgres"}}}}"#,
        ),
        ("far.md", "far-text"),
    ];
    write_all(&world.home, &home);
    world.ok("import --from codex --name codex --team");
    assert_eq!(
        read(world.project.join("spaces/codex/commands/p.md")),
        "first=$0 second=$1 all=$ARGUMENTS"
    );
    world.ok("import --from claude --name mine --team").says(&[
        "`@list.txt`",
        "the MCP server `blank`",
        "PGPASSWORD",
    ]);
    let text = read(world.project.join("spaces/mine/AGENT.md"));
    assert!(
        text.ends_with("\n\nnear-text ../CLAUDE.md\n\nfar-text\n"),
        "{text}"
    );
    assert_eq!(
        read(world.project.join("spaces/mine/rules/rust.md")),
        "---\npaths: [\"*.rs\"]\n---\nrule-text\n"
    );
    let servers = read(world.project.join("spaces/mine/mcp/mcp.json"));
    assert_has(&servers, &["\"server-postgres\""]);
    assert_has(&servers, &["${PGPASSWORD}"]);
}

#[test]
fn geminis_switches_and_variables_keep_their_meaning() {
    let world = World::new();
    let settings = json!({
        "context": { "fileName": ["AGENTS.md"] },
        "mcp": { "excluded": ["off"] },
        "mcpServers": { "off": { "command": "off" }, "on": { "command": "on", "args": ["$HOME/a", "${PWD}"] } },
        "tools": { "allowed": ["run_shell_command(ls)"] },
    });
    write_all(
        &world.home.join(".gemini"),
        &[
            ("settings.json", &settings.to_string()),
            ("AGENTS.md", "Mine"),
        ],
    );
    world
        .ok("import --from gemini --name mine --team")
        .says(&["`off`: you have switched it off"]);
    let file = |name| read(world.project.join("spaces/mine").join(name));
    assert_eq!(file("AGENT.md"), "Mine\n");
    assert_has(&file("mcp/mcp.json"), &["\"${HOME}/a\"", "\"${PWD}\""]);
    assert_has_none(&file("mcp/mcp.json"), &["off"]);
    assert_has(&file("space.toml"), &["Bash(ls *)"]);
}

#[test]
fn opencodes_restrictions_are_imported_or_named() {
    let world = World::new();
    let config = json!({
        "mcp": { "off": { "command": ["off"], "enabled": false } },
        "tools": { "db_drop": false },
        "permission": { "webfetch": "deny", "edit": { "*.lock": "deny" } },
    });
    let agent =
        "---\ndescription: d\npermission:\n  edit: deny\n  bash:\n    'rm *': ask\n---\nReview.\n";
    write_all(
        &world.home.join(".config/opencode"),
        &[
            ("opencode.json", &config.to_string()),
            ("agent/rev.md", agent),
        ],
    );
    world
        .ok("import --from opencode --name mine --team")
        .says(&[
            "`off`: you have switched it off",
            "`deny` for `db_drop`",
            "`ask` for `bash` on `rm *`: the agent loses that tool",
        ]);
    let file = |name| read(world.project.join("spaces/mine").join(name));
    assert_has(
        &file("agents/rev.md"),
        &["disallowedTools", "Edit, Write, Bash"],
    );
    assert_has(&file("space.toml"), &["WebFetch", "Edit(*.lock)"]);
}

#[test]
fn an_import_of_nothing_names_what_it_could_not_take() {
    let world = World::new();
    let config = r#"{"permission": {"bash": {"rm *": "Deny"}}}"#;
    write_all(&world.home, &[(".config/opencode/opencode.json", config)]);
    world
        .asp("import --from opencode --name mine --team")
        .fails(&["nothing to import", "`Deny` for `bash`"]);
}

#[test]
fn a_value_that_is_not_plainly_harmless_is_neither_imported_nor_added() {
    let world = World::new();
    let values = [
        ("CONNECTION", "Server=db;User Id=sa;Password=Hush1x;"),
        ("WHATEVER", "Hush2x8f3a9c"),
        ("ENDPOINT", "https://example.com/in/Hush3x8f3a9c"),
    ];
    let mut env = json!({ "MODE": "fast" });
    for (name, value) in values {
        env[name] = value.into();
        let ran = world.asp(&format!("add --mcp db --env '{name}={value}' -- serve"));
        assert_has_none(&ran.fails(&[name, "secret"]).stderr, &["Hush"]);
    }
    world
        .asp(&format!("add --mcp db -- serve '{}'", values[0].1))
        .fails(&["secret"]);
    let servers = json!({ "mcpServers": {
        "db": { "command": "db", "env": env },
        "web": { "url": "https://example.com", "headers": { "X-Team": "Hush4x8f3a9c" } },
    }});
    let files = [
        (".claude.json", &*servers.to_string()),
        (".claude/settings.json", &json!({ "env": env }).to_string()),
    ];
    write_all(&world.home, &files);
    let ran = world.ok("import --from claude --name mine --team");
    let ran = ran.says(&["CONNECTION, WHATEVER, ENDPOINT, WEB_X_TEAM\n"]);
    assert_has_none(&(ran.stdout + &ran.stderr), &["Hush"]);
    for dir in [&world.project, &world.store] {
        assert_eq!(holds(dir, "Hush"), None);
    }
    let imported = read(world.project.join("spaces/mine/mcp/mcp.json"));
    assert_has(&imported, &["\"${CONNECTION}\"", "\"fast\""]);
    world.ok("add --mcp named --env 'PROJECT=${PROJECT:-Shop2024x}' -- serve");
}

#[test]
fn what_comes_from_a_private_file_stays_private() {
    const PUBLIC: &str = "---\nname: open\ndescription: d\n---\npublic";
    let hook = json!({ "Stop": [{ "hooks": [{ "type": "command", "command": "echo hush" }] }] });
    let hooks = json!({ "hooks": hook }).to_string();
    let servers = r#"{"mcpServers": {"s": {"command": "hush"}}}"#;
    for (harness, file, content) in [
        ("claude", ".claude.json", servers),
        ("claude", ".claude/settings.json", &hooks),
        (
            "claude",
            ".claude/settings.json",
            r#"{"env": {"A": "hush"}}"#,
        ),
        ("claude", ".claude/CLAUDE.md", "hush"),
        ("claude", ".claude/mentioned.md", "hush"),
        ("claude", ".claude/commands/c.md", "hush"),
        (
            "codex",
            ".codex/config.toml",
            "[mcp_servers.s]\ncommand = 'hush'",
        ),
        ("codex", ".codex/agents/a.toml", "description = 'hush'"),
        ("copilot", ".copilot/mcp-config.json", servers),
        ("gemini", ".gemini/settings.json", servers),
        ("gemini", ".gemini/commands/c.toml", "prompt = 'hush'"),
        ("pi", ".pi/agent/mcp.json", servers),
        (
            "opencode",
            ".config/opencode/opencode.json",
            r#"{"mcp": {"s": {"command": ["hush"]}}}"#,
        ),
    ] {
        let world = World::new();
        let public = [
            (".claude/rules/r.md", "See @../mentioned.md"),
            (".claude/commands/open.md", PUBLIC),
        ];
        write_all(&world.home, &public);
        write_all(&world.home, &[(file, content)]);
        chmod(world.home.join(file), 0o600);
        let line = format!(
            "umask 022; \"$ASP\" import --from {harness} --name mine --team && \"$ASP\" run mine"
        );
        world.sh(&line).ok();
        let space = world.project.join("spaces/mine");
        assert!(holds(&space, "hush").is_some(), "{file}");
        let mut open = files_for_all(&world.project);
        open.extend(files_for_all(&world.store));
        assert!(open.iter().all(|text| !text.contains("hush")), "{file}");
        assert_eq!(open.iter().any(|text| text == PUBLIC), harness == "claude");
    }
}

#[test]
fn instructions_that_mention_only_public_files_stay_public() {
    let world = World::new();
    let files = [
        (".claude/CLAUDE.md", "See @more.md"),
        (".claude/more.md", "mentioned"),
    ];
    write_all(&world.home, &files);
    world
        .sh("umask 022; \"$ASP\" import --from claude --name mine --team")
        .ok();
    let open = files_for_all(&world.project);
    assert!(open.iter().any(|text| text.contains("mentioned")));
}

/// The texts below a folder that every user can read.
fn files_for_all(dir: &std::path::Path) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;
    let is_open = |entry: &walkdir::DirEntry| entry.metadata().unwrap().mode() & 0o005 != 0;
    let entries = walkdir::WalkDir::new(dir).into_iter().filter_entry(is_open);
    let files = entries
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| String::from_utf8_lossy(&fs_err::read(entry.path()).unwrap()).into_owned())
        .collect()
}

#[test]
fn an_import_has_the_parts_that_the_harness_had() {
    let world = World::new();
    let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let script = "export $(grep '^API_KEY=' .env | xargs) && exec db";
    let servers = json!({ "mcpServers": { "db": { "command": "sh", "args": ["-c", script] } } });
    let settings = json!({
        "enabledPlugins": { "kit@gone": true, "tool@claude-plugins-official": true },
        "extraKnownMarketplaces": { "gone": { "source": { "source": "git", "url": "https://example.invalid/gone" } } },
    });
    write_all(
        &world.home,
        &[
            (".claude.json", &servers.to_string()),
            (".claude/settings.json", &settings.to_string()),
            (".claude/skills/ship/SKILL.md", &skill("ship", "Ships")),
            (".claude/skills/ship/test.py", &format!("fake = '{token}'")),
            (".claude/commands/ship.md", "Hidden"),
            (".claude/commands/wrap.md", "# Wrap up\n\nNow."),
            (".claude/agents/README.md", "About my agents"),
            (
                ".claude/agents/torn.md",
                "---\nname: torn\ndescription: d\n\n<example>\nuser: hi\n---\nText",
            ),
            (".claude/agents/mute.md", "---\nname: mute\n---\nText"),
        ],
    );
    link("/nowhere", world.home.join(".claude/skills/dead"));
    let ran = world
        .ok("import --from claude --name mine --team --offline")
        .says(&[
            "skills (2 files)",
            "commands/ship.md: the skill of that name hides it",
            "agents/README.md, agents/mute.md; for each: without a `name`",
            "agents/torn.md: the harness cannot read its frontmatter",
            "skills/ship/test.py: what looks like a token",
            "Not imported: the plugin `kit@gone`",
            "github.com/anthropics/claude-plugins-official",
        ]);
    assert_has_none(&ran.stdout, &["dead", "Set these variables"]);
    let space = world.project.join("spaces/mine");
    assert_eq!(holds(&space, &token), None);
    assert_has(&read(space.join("mcp/mcp.json")), &[script]);
    assert_has(
        &read(space.join("commands/wrap.md")),
        &["description: \"Wrap up\""],
    );
    assert!(!space.join("commands/ship.md").exists() && !space.join("agents").exists());
    assert_eq!(world.plugins("mine --offline").len(), 1);

    write(world.home.join(".claude/agents/notes.md"), "Notes");
    let ran = world
        .ok("import --refresh --offline")
        .says(&["agents/notes.md"]);
    assert_has_none(&ran.stdout, &["README.md", "kit@gone"]);
}

#[test]
fn a_projects_import_names_the_built_in_skills_of_codex() {
    let world = World::new();
    write(
        world.home.join(".codex/skills/.system/s/SKILL.md"),
        "Built in",
    );
    write(world.project.join("AGENTS.md"), "Use tabs.");
    world
        .ok("import --from codex --name team --scope project")
        .says(&["Codex's built-in skills"]);
}

#[test]
fn a_codex_set_up_runs_on_codex_with_all_its_rules() {
    let world = World::new();
    let rule =
        r#"prefix_rule(pattern = ["git", "push", ["--force", "-f"]], decision = "forbidden")"#;
    write(world.home.join(".codex/rules/default.rules"), rule);
    write(
        world.home.join(".codex/skills/.system/s/SKILL.md"),
        "Built in",
    );
    world
        .ok("import --from codex --name mine --team")
        .says(&["Codex's built-in skills"]);
    assert_has(
        &read(world.project.join("spaces/mine/space.toml")),
        &["Bash(git push --force *)", "Bash(git push -f *)"],
    );
    assert_has(
        &read(world.project.join("asp-targets.toml")),
        &["harness = \"codex\""],
    );
}

#[test]
fn an_agents_description_keeps_its_line_breaks() {
    let world = World::new();
    let agent = "---\nname: a\ndescription: Use it. Examples:\\n\\nuser: hi\n---\nText";
    write(world.home.join(".claude/agents/a.md"), agent);
    world.ok("import --from claude --name mine --team");
    assert_has(
        &read(world.project.join("spaces/mine/agents/a.md")),
        &[r#"description: "Use it. Examples:\n\nuser: hi""#],
    );
    world.manifest("[targets.dev]\ncompose = ['space:project:mine']\ninherit = ['user']");
    world.ok("explain dev").says(&["agent:a"]);
}

#[test]
fn an_import_outside_a_repository_is_personal_too() {
    let world = World::new();
    write(world.home.join(".claude/CLAUDE.md"), "Mine");
    world
        .sh("cd && \"$ASP\" import --from claude --name mine")
        .ok()
        .says(&["yours alone"]);
    assert!(!world.home.join("asp-targets.toml").exists());
    assert!(world.store.join("spaces/mine/AGENT.md").is_file());
    world.ok("run mine");
}
