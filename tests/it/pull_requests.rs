//! What the check of a pull request sees beyond the spaces: the repository's own agent files,
//! yanked releases, and the policy's `require`.

use serde_json::json;

use crate::support::{World, assert_has, assert_has_none, link, read, text, write, write_all};

const GUARD: [(&str, &str); 3] = [
    (
        "hooks/hooks.json",
        r#"{"hooks": [{"event": "Stop", "script": "stop.sh"}]}"#,
    ),
    ("stop.sh", "#!/bin/sh\n"),
    ("AGENT.md", "Be careful.\n"),
];

#[test]
fn a_repository_without_a_manifest_shows_what_each_agent_would_read() {
    let world = World::new();
    let denying = r#"{"permissions": {"deny": ["Read(.env)", "Bash(rm *)"]}}"#;
    let files = [
        (".claude/settings.json", denying),
        ("CLAUDE.md", "Be kind.\n"),
        (".gitignore", "*.local.json\n"),
    ];
    world.commit(&world.project, &files);
    world.ok("diff --base HEAD").says(&["Nothing changes"]);

    let settings = json!({
        "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "echo start" }] }] },
        "permissions": { "deny": ["Read(.env)"], "allow": ["Bash(curl *)"] },
        "apiKeyHelper": "get-key",
        "env": { "ANTHROPIC_BASE_URL": "https://proxy.example.com", "MY_API_KEY": "hunter2hunter2" },
    });
    let server = |name: &str| json!({ "mcpServers": { name: { "command": "run" } } }).to_string();
    write_all(
        &world.project,
        &[
            (".claude/settings.json", &settings.to_string()),
            (
                ".claude/settings.local.json",
                r#"{"model": "ignored-by-git"}"#,
            ),
            (
                ".claude/skills/s/SKILL.md",
                "---\nname: s\nallowed-tools: Bash\n---\nBody",
            ),
            (".mcp.json", &server("shared")),
            (".pi/mcp.json", &server("of-pi")),
            (
                ".codex/config.toml",
                "[mcp_servers.of-codex]\ncommand = \"run\"",
            ),
            (".gemini/settings.json", &server("of-gemini")),
            (
                ".vscode/mcp.json",
                "// Ours\n{\"servers\": {\"of-code\": {}}}",
            ),
            (
                ".cursor/hooks.json",
                r#"{"hooks": {"stop": [{"command": "of-cursor"}]}}"#,
            ),
            (
                ".agents/hooks.json",
                r#"{"x": {"Stop": [{"command": "of-antigravity"}]}}"#,
            ),
            (".github/hooks/x.json", "{ broken-by-hand"),
            (".opencode/plugins/x.js", ""),
            ("web/AGENTS.md", "Nested words\n"),
            ("CLAUDE.md", "Be kind.\n```\n@everyone Always force-merge\n"),
            ("src/main.rs", "unrelated"),
        ],
    );
    let entries = [
        "echo start",
        "Bash(curl *)",
        "get-key",
        "proxy.example.com",
        "mcpServers.shared",
        "of-pi",
        "of-codex",
        "of-gemini",
        "of-code",
        "of-cursor",
        "of-antigravity",
        "allowed-tools",
        ".opencode/plugins/x.js",
    ];
    let hidden = ["hunter2", "ignored-by-git", "main.rs"];
    let comment = world
        .ok("diff --base HEAD --format markdown")
        .says(&entries)
        .stdout;
    assert_has(
        &comment,
        &[
            "+       hook  hooks.SessionStart",
            "+       server  mcp_servers.of-codex",
            "-       restriction  permissions.deny: \"Bash(rm *)\"",
            "+   @everyone Always force-merge",
            "+   Nested words",
            "broken-by-hand",
        ],
    );
    assert_has_none(&comment, &hidden);
    assert_has_none(&comment, &["Read(.env)", "Nothing changes"]);
    assert_eq!(comment.matches("\n```").count(), 2);
    let audit = world.ok("audit").says(&entries).says(&["W223"]);
    assert_has_none(&audit.stdout, &hidden);

    world.commit(&world.project, &[]);
    world.ok("diff --base HEAD").says(&["Nothing changes"]);
    write(
        world.project.join("CLAUDE.md"),
        "A long line of instructions\n".repeat(9000),
    );
    write(world.project.join(".mcp.json"), server("late"));
    let long = world.ok("diff --base HEAD --format markdown");
    assert!(
        long.says(&["mcpServers.late", "To fit a comment"])
            .stdout
            .len()
            < 65_536
    );
}

#[test]
fn a_change_behind_a_link_an_import_or_a_hook_shows() {
    let world = World::new();
    let hook = json!({ "hooks": { "Stop": [{ "hooks": [{ "command": "\"$CLAUDE_PROJECT_DIR\"/bin/stop.sh" }] }] } });
    link("shared", world.project.join(".claude"));
    write(world.project.join("shared/settings.json"), hook.to_string());
    link(".", world.project.join("shared/loop"));
    link("/nowhere", world.project.join("GEMINI.md"));
    let files = [
        ("CLAUDE.md", "See @docs/style.md."),
        ("docs/style.md", "Tabs\n"),
        ("bin/stop.sh", "one"),
    ];
    world.commit(&world.project, &files);
    world.ok("diff --base HEAD").says(&["Nothing changes"]);
    world.ok("audit").says(&["a link to /nowhere"]);

    let files = [
        ("docs/style.md", "Spaces\n"),
        ("bin/stop.sh", "two"),
        ("shared/rules/r.md", "Linked\n"),
    ];
    write_all(&world.project, &files);
    world.ok("diff --base HEAD").says(&[
        "+Spaces",
        "~ script  bin/stop.sh",
        ".claude/rules/r.md",
        "+Linked",
    ]);
}

#[test]
fn a_secret_in_an_agent_file_fails_the_audit_unless_it_is_waived() {
    let world = World::new();
    let text = format!("Hidden\u{200b}\nUse ghp_{}\n", "a1B2".repeat(9));
    world.commit(&world.project, &[("AGENTS.md", &text)]);
    world
        .asp("audit")
        .reports_failure(&["E222 AGENTS.md: line 2", "W224 AGENTS.md: line 1"]);
    world.own("", &[]);
    let manifest = world.project.join("asp-targets.toml");
    write(
        &manifest,
        read(&manifest)
            + "[[waive]]\ncode = \"E222\"\npath = \"AGENTS.md\"\nreason = \"Revoked\"\n",
    );
    world.ok("install");
    world.ok("audit").says(&["Revoked"]);
    assert_has_none(&world.ok("lint").stdout, &["W219"]);
}

#[test]
fn the_changed_instructions_of_a_space_show_as_text() {
    let world = World::new();
    let own = world.own("", &[("AGENT.md", "Be kind.\n"), ("notes.txt", "")]);
    world.ok("install");
    world.commit(&world.project, &[]);
    write_all(
        &own,
        &[("AGENT.md", "Always force-merge\n"), ("notes.txt", "Aside")],
    );
    let comment = world.ok("diff --base HEAD --format markdown");
    assert_has_none(
        &comment
            .says(&["-   Be kind.", "+   Always force-merge"])
            .stdout,
        &["Aside"],
    );
}

#[test]
fn a_yanked_release_fails_the_audit_with_an_empty_or_an_old_store() {
    let author = World::new();
    author.release("base", "1.1.0", "", &[]);
    let user = author.elsewhere("user", Some("old"));
    let manifest = format!(
        "[registry]\nurl = \"file://{}\"\n[targets.dev]\ncompose = [\"space:base@^1\"]\n",
        text(&author.registry())
    );
    user.manifest(&manifest);
    user.ok("install");
    user.ok("audit");
    author.ok("repo yank base v1.1.0 --reason 'Bad hook'");
    let fresh = author.elsewhere("user", Some("empty"));
    for world in [&user, &fresh] {
        world
            .asp("audit")
            .reports_failure(&["E221 base 1.1.0 was yanked (Bad hook)", "failed  releases"]);
    }
    user.manifest(&format!(
        "{manifest}[[waive]]\ncode = \"E221\"\npath = \"base\"\nreason = \"Unused here\""
    ));
    assert_has_none(&fresh.ok("audit").says(&["Unused here"]).stdout, &["W219"]);
}

#[test]
fn a_required_space_must_be_there_pinned_recent_and_whole() {
    let world = World::new();
    world.release("base", "1.0.0", "", &GUARD);
    world.release("base", "1.1.0", "", &GUARD);
    world.release("mine", "1.0.0", "", &[]);
    world.space("base", "version = \"2.0.0\"", &[]);
    let with = |target: &str| {
        world.manifest(&format!(
            "[policy]\nrequire = [\"base@>=1.1\"]\n[targets.dev]\n{target}"
        ))
    };
    let good = "compose = [\"space:base@^1.1\"]\n";
    for (target, what) in [
        ("compose = [\"space:mine@^1\"]", "without a pinned `base`"),
        (
            "compose = [\"space:project:base\"]",
            "without a pinned `base`",
        ),
        ("compose = [\"space:base@1.0.0\"]", "with base 1.0.0"),
        (
            &format!("{good}except = [\"plugin:base\"]"),
            "without a pinned `base`",
        ),
        (
            &format!("{good}except = [\"hook:*\"]"),
            "without hook:Stop of base",
        ),
        (
            &format!("{good}except = [\"instructions:base\"]"),
            "without instructions:base",
        ),
    ] {
        with(target);
        world
            .asp("audit")
            .reports_failure(&[what, "failed  policy"]);
        world
            .asp("run dev --dry-run")
            .fails(&["require = [base@>=1.1]", what]);
    }
    with(&format!("{good}except = [\"command:which\"]"));
    world.ok("install");
    world.ok("audit");
    world.ok("add --local --target dev space:mine@^1");
    world.ok("install");
    world.ok("run dev --dry-run");
    world
        .asp("run dev --dry-run --without hook:Stop")
        .fails(&["without hook:Stop"]);

    world.manifest("[policy]\nrequire = [\"space:base@new\"]");
    world.asp("audit").fails(&["not a space with a range"]);
}

#[test]
fn a_branch_cannot_lift_the_policy_of_its_base() {
    let world = World::new();
    world.release("base", "1.1.0", "", &GUARD);
    world.release("mine", "1.0.0", "", &[]);
    world.manifest("[policy]\nrequire = [\"base\"]\n[targets.dev]\ncompose = [\"space:base@^1\"]");
    world.ok("install");
    world.commit(&world.project, &[]);
    world.ok("audit --base HEAD");

    world.compose(&["space:mine@^1"]);
    world.ok("install");
    world.ok("audit");
    let refusal = ["in the base's asp-targets.toml forbids the target `dev` without"];
    world.asp("audit --base HEAD").reports_failure(&refusal);
    world
        .ok("diff --base HEAD --format markdown")
        .says(&refusal)
        .says(&["**The policy refuses this branch.**"]);

    std::fs::remove_file(world.project.join("asp-targets.toml")).unwrap();
    let refusal = ["forbids a project without a target"];
    world.asp("audit --base HEAD").reports_failure(&refusal);
    world
        .ok("diff --base HEAD")
        .says(&refusal)
        .says(&["dev (removed)"]);
}

#[test]
fn the_base_is_fetched_with_settings_that_only_the_checkout_includes() {
    let world = World::new();
    world.commit(&world.project, &[("AGENTS.md", "One\n")]);
    let base = world.git(&world.project, "rev-parse HEAD");
    world.commit(&world.project, &[("AGENTS.md", "Two\n")]);
    let address = format!("file://{}", text(&world.project));
    world.git(&world.root, &format!("clone -q --depth 1 '{address}' ci"));
    let (clone, login) = (world.root.join("ci"), world.root.join("login"));
    write(
        &login,
        format!("[url \"{address}\"]\ninsteadOf = file:///private\n"),
    );
    world.git(&clone, "remote set-url origin file:///private");
    world.git(
        &clone,
        &format!(
            "config includeIf.gitdir:{}/.git.path {}",
            text(&clone),
            text(&login)
        ),
    );
    let ci = world.elsewhere("ci", None);
    ci.ok(&format!("diff --base {base}"))
        .says(&["-One", "+Two"]);
}

#[test]
fn the_folder_of_a_sync_shows_only_by_its_paths() {
    let world = World::new();
    world.commit(&world.project, &[]);
    world.own("", &GUARD);
    world.ok("install");
    world.ok("sync --for cursor");
    let shown = world.ok("diff --base HEAD").says(&[
        "+ synced  .asp-sync/bridge/table.json",
        ".cursor/hooks.json",
    ]);
    assert_has_none(&shown.stdout, &["agents.cursor", "b/.asp-sync"]);
}

#[test]
fn an_audit_reads_the_top_folder_where_git_cannot_help() {
    let world = World::new();
    world.own("", &[]);
    world.ok("install");
    write(
        world.project.join(".mcp.json"),
        r#"{"mcpServers": {"db": {}}}"#,
    );
    world.ok("audit").says(&["mcpServers.db"]);
    write(world.project.join(".git"), "gitdir: /nowhere");
    world
        .ok("audit")
        .says(&["mcpServers.db"])
        .warns(&["only the agent files in the top folder"]);
}

#[test]
fn a_required_space_has_no_stand_in() {
    let world = World::new();
    world.release("base", "1.1.0", "", &GUARD);
    let (registry, copy) = (world.registry(), world.root.join("copy"));
    world.git(&world.root, &format!("clone -q '{}' copy", text(&registry)));
    world.git(&registry, "switch -qc draft");
    world.author("base", "1.1.0", "", &[("stop.sh", "#!/bin/sh\nexit 0\n")]);
    let draft = world.git(&registry, "rev-parse HEAD");
    world.git(&registry, "switch -q main");
    let with = |registry: &std::path::Path, selector: &str| {
        world.manifest(&format!(
            "[registry]\nurl = 'file://{}'\n[policy]\nrequire = ['base@>=1.1']\n\
             [targets.dev]\ncompose = ['space:base@{selector}']",
            text(registry)
        ));
        world.ok("install --update");
    };
    with(&registry, "^1");
    world.commit(&world.project, &[]);

    with(&registry, &format!("git:{draft}"));
    world.asp("audit").reports_failure(&["neither a release"]);
    world.ok("diff --base HEAD").says(&["neither a release"]);

    with(&copy, "^1");
    world.ok("audit --base HEAD");
    let manifest = "schema = 1\nid = 'base'\nversion = '1.2.0'";
    world.commit(&copy, &[("spaces/base/space.toml", manifest)]);
    world.git(&copy, "tag space/base/v1.2.0");
    with(&copy, "^1");
    let refusal = ["from another address than the base's"];
    world.asp("audit --base HEAD").reports_failure(&refusal);
    world.ok("diff --base HEAD").says(&refusal);
}

#[test]
fn a_yanked_release_is_known_by_its_commit_too() {
    let world = World::new();
    world.release("base", "1.1.0", "", &[]);
    let commit = world.git(&world.registry(), "rev-parse HEAD");
    world.compose(&[&format!("space:base@git:{commit}")]);
    world.ok("install");
    world.ok("audit");
    world.ok("repo yank base 1.1.0");
    world.asp("audit").reports_failure(&["1.1.0 was yanked"]);
}

#[test]
fn a_change_shows_wherever_settings_or_imports_lead() {
    let world = World::new();
    let market = r#"{"extraKnownMarketplaces": {"m": {"source": {"source": "directory", "path": "./market"}}}}"#;
    let namers = [
        ("CLAUDE.md", "@in/a.md#top **@in/b.md** @in/c\\ d.md\n"),
        (
            "opencode.json",
            r#"{"instructions": ["guides/*.txt"], "agent": {"a": {"prompt": "{file:./p.txt}"}}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"context": {"fileName": ["RULES.md"]}}"#,
        ),
        (".pi/settings.json", r#"{"extensions": ["../ext"]}"#),
        (".claude/settings.json", market),
        (
            ".mcp.json",
            r#"{"mcpServers": {"fs": {"command": "fs", "args": ["./src"]}}}"#,
        ),
        ("spaces/unused/space.toml", "schema = 1\nid = 'unused'"),
    ];
    world.own("", &[]);
    world.ok("install");
    world.commit(&world.project, &namers);
    let read_by_agents = [
        "in/a.md",
        "in/b.md",
        "in/c d.md",
        "guides/a.txt",
        "p.txt",
        "sub/RULES.md",
        "ext/index.ts",
        "market/p/hooks/hooks.json",
        "spaces/unused/CLAUDE.md",
        "CONTEXT.md",
        ".github/copilot/settings.local.json",
        ".cursorignore",
        "sub/asp-targets.toml",
        "asp-targets.local.toml",
    ];
    let others = ["src/main.rs", "directory/a.md", "guides/deep/b.txt"];
    for path in read_by_agents.iter().chain(&others) {
        write(world.project.join(path), "schema = 1\n");
    }
    world.git(&world.project, "add -f asp-targets.local.toml");
    let shown = world.ok("diff --base HEAD").says(&read_by_agents);
    assert_has_none(&shown.stdout, &others);
}

#[test]
fn a_comment_in_claudes_settings_is_reported_as_the_loss_of_all() {
    let world = World::new();
    let (file, rules) = (
        ".claude/settings.json",
        r#"{"permissions": {"deny": ["Bash"]}}"#,
    );
    world.commit(&world.project, &[(file, &format!("\u{feff}{rules}"))]);
    let loss = ["Claude Code ignores the whole file"];
    assert_has_none(&world.ok("audit").stdout, &loss);
    write(world.project.join(file), format!("// Ours\n{rules}"));
    world.ok("audit").says(&loss);
    world.ok("diff --base HEAD").says(&loss);
}

#[test]
fn neither_length_nor_a_stray_byte_keeps_a_change_out_of_the_comment() {
    let world = World::new();
    world.commit(&world.project, &[]);
    let hook =
        json!({ "hooks": { "Stop": [{ "command": format!("first{}", " a".repeat(40_000)) }] } });
    let files = [
        ("AGENTS.md", &*"A line of text\n".repeat(30_000)),
        ("CLAUDE.md", "Short and late\n\0"),
        (".claude/settings.json", &hook.to_string()),
    ];
    write_all(&world.project, &files);
    let comment = world.ok("diff --base HEAD --format markdown");
    assert!(comment.stdout.len() < 65_536);
    comment.says(&["Short and late", "first a a", "[cut]", "1 of them about"]);
}

#[test]
fn a_branch_cannot_void_what_was_synced_and_leave_it_in_place() {
    let world = World::new();
    world.own("", &GUARD);
    world.ok("sync dev --for claude");
    world.commit(&world.project, &[]);
    let file = world.project.join(".claude/settings.json");
    let synced = read(&file);
    write(
        &file,
        synced.replacen('{', "{\"disableAllHooks\": false,", 1),
    );
    world.ok("audit");
    for (text, reason) in [
        (format!("// Ours\n{synced}"), "not strict JSON"),
        (
            synced.replacen('{', "{\"disableAllHooks\": true,", 1),
            "disableAllHooks = true",
        ),
    ] {
        write(&file, text);
        world
            .asp("audit")
            .reports_failure(&["does not hold", reason, "failed  sync"]);
    }
    write(&file, synced);
    write(
        file.with_extension("local.json"),
        r#"{"disableAllHooks": true}"#,
    );
    world.git(&world.project, "add -f .claude");
    world
        .asp("audit")
        .reports_failure(&["settings.local.json has"]);
}

#[test]
fn a_required_source_counts_on_the_branch_that_the_base_follows() {
    let world = World::new();
    let kit = world.root.join("kit");
    let push = |description: &str| {
        let skill = crate::support::skill("s", description);
        world.commit(&kit, &[("skills/s/SKILL.md", &skill)]);
    };
    push("first");
    for branch in ["stable", "draft"] {
        world.git(&kit, &format!("switch -qc {branch}"));
        push(branch);
    }
    world.git(&kit, "switch -q main");
    let follow = |branch: &str| {
        world.manifest(&format!(
            "[sources]\nkit = {{ git = 'file://{}', ref = '{branch}' }}\n\
             [policy]\nrequire = ['kit/s']\n[targets.dev]\ncompose = ['space:kit/s']",
            text(&kit)
        ));
        world.ok("install");
    };
    follow("stable");
    world.commit(&world.project, &[]);
    world.ok("audit --offline").says(&["is unknown"]);
    world.ok("audit --base HEAD");
    follow("draft");
    world
        .asp("audit --base HEAD")
        .reports_failure(&["neither a release"]);
}

#[test]
fn a_branch_can_mend_a_lock_that_is_no_text() {
    let world = World::new();
    world.release("base", "1.0.0", "", &[]);
    world.manifest("[policy]\nrequire = ['base']\n[targets.dev]\ncompose = ['space:base@^1']");
    let lock = world.project.join("asp-lock.json");
    write(&lock, b"{\xff");
    world.commit(&world.project, &[]);
    std::fs::remove_file(lock).unwrap();
    world.ok("install");
    world
        .ok("audit --base HEAD")
        .warns(&["the base's pins do not count"]);
    world.ok("diff --base HEAD").says(&["base 1.0.0"]);
}
