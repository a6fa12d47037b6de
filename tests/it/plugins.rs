//! Every part of a foreign plugin is delivered or named, and a user gets the thing that they pick.

use serde_json::json;

use crate::sources::{components, project, repository};
use crate::support::{
    Ran, World, assert_has, assert_has_none, holds, read, run_with_input, skill, write, write_all,
};

const MANIFEST: &str = ".claude-plugin/plugin.json";

type Files<'a> = &'a [(&'a str, &'a str)];

fn with_plugin(files: Files) -> World {
    let world = project();
    let (_, url) = repository(&world, "p", files);
    world.ok(&format!("add {url}"));
    world
}

#[test]
fn each_layout_is_delivered() {
    let top = skill("at-top", "d");
    let usual = skill("x", "d");
    let mapped = r#"{"name": "p", "commands": {"hi": {"source": "./other/x.md"}}}"#;
    let cases: [(Files, &str); 3] = [
        (
            &[(MANIFEST, r#"{"name": "p"}"#), ("SKILL.md", &top)],
            "skills/at-top/SKILL.md",
        ),
        (
            &[
                (".plugin/plugin.json", r#"{"name": "p"}"#),
                ("skills/x/SKILL.md", &usual),
            ],
            "skills/x/SKILL.md",
        ),
        (
            &[(MANIFEST, mapped), ("other/x.md", "Say hi")],
            "commands/hi.md",
        ),
    ];
    for (files, expected) in cases {
        assert_eq!(components(&with_plugin(files)), [expected]);
    }
}

#[test]
fn an_empty_list_in_a_manifest_that_claude_code_does_not_read_hides_nothing() {
    let market = json!({ "name": "m", "plugins": [{ "name": "k", "source": "./k" }] }).to_string();
    let manifest = r#"{"name": "k", "commands": [], "agents": []}"#;
    let cases: [(&str, &[&str]); 2] = [
        (
            "k/plugin.json",
            &["skills/x/SKILL.md", "commands/c.md", "agents/a.md"],
        ),
        ("k/.claude-plugin/plugin.json", &["skills/x/SKILL.md"]),
    ];
    for (file, expected) in cases {
        let world = with_plugin(&[
            (".claude-plugin/marketplace.json", &market),
            (file, manifest),
            ("k/agents/a.md", &skill("a", "d")),
            ("k/commands/c.md", "Say hi"),
            ("k/skills/x/SKILL.md", &skill("x", "d")),
        ]);
        assert_eq!(components(&world), expected, "{file}");
    }
}

#[test]
fn a_gemini_extension_brings_its_context_and_servers() {
    let manifest = json!({
        "name": "p",
        "contextFileName": "docs/CONTEXT.md",
        "mcpServers": {
            "near": { "command": "node", "args": ["${extensionPath}${/}s.js"] },
            "far": { "httpUrl": "https://example.com/mcp" },
        },
    });
    let world = with_plugin(&[
        ("gemini-extension.json", &manifest.to_string()),
        ("docs/CONTEXT.md", "canary-context"),
    ]);
    let bundle = world.bundle("dev", "codex");
    assert_has(&read(bundle.join("AGENTS.md")), &["canary-context"]);
    assert_has(
        &read(bundle.join("asp-servers.json")),
        &[
            "/plugins/001-p/s.js",
            "\"url\": \"https://example.com/mcp\"",
        ],
    );
}

#[test]
fn what_a_harness_does_not_get_is_named() {
    let guarded =
        "---\nname: s\ndescription: d\nhooks:\n  PreToolUse: [{hooks: [{command: ./g}]}]\n---\n";
    let linking = skill("s", "d") + "See [rules](../../../rules.md).";
    let hook = r#"{"hooks": {"Stop": [{"hooks": [{"command": "node x.js"}]}]}}"#;
    let windows = r#"{"version": 1, "hooks": {"agentStop": [{"powershell": "x"}]}}"#;
    let cases: &[(&str, Files, &str)] = &[
        (
            r#""commands": {"hi": {"source": "./gone.md"}}"#,
            &[],
            "`hi`",
        ),
        (r#""mcpServers": "./s.mcpb""#, &[], "packed MCP server"),
        (r#""apps": "./.app.json""#, &[], "`apps`"),
        (r#""outputStyles": "./styles""#, &[], "output styles"),
        (r#""experimental": {"monitors": []}"#, &[], "monitors"),
        (r#""lspServers": {}"#, &[], "language servers"),
        (
            r#""mcpServers": {"s": {"type": "ws", "url": "ws://x"}}"#,
            &[],
            "no WS transport",
        ),
        (
            r#""userConfig": {"k": {"required": true}}"#,
            &[],
            "options.p.k",
        ),
        (
            r#""version": "1.0.0""#,
            &[("hooks/hooks.json", r#"{"modules": ["./m.js"]}"#)],
            "hook module `./m.js`",
        ),
        (
            r#""version": "1.0.0""#,
            &[("hooks/hooks.json", windows)],
            "PowerShell",
        ),
        (
            r#""version": "1.0.0""#,
            &[("agents/s.md", guarded)],
            "`PreToolUse` hook in the frontmatter of agents/s.md: ./g",
        ),
        (
            r#""version": "1.0.0""#,
            &[("skills/s/SKILL.md", &linking)],
            "links to ../../../rules.md",
        ),
        (
            r#""version": "1.0.0""#,
            &[("package.json", r#"{"pi": {"extensions": ["./x.ts"]}}"#)],
            "pi.extensions",
        ),
        (
            r#""version": "1.0.0""#,
            &[
                ("hooks/hooks.json", hook),
                ("package.json", r#"{"dependencies": {"word": "1"}}"#),
                ("package-lock.json", "{}"),
            ],
            "are not installed",
        ),
    ];
    for (keys, files, warning) in cases {
        let manifest = format!(r#"{{"name": "p", {keys}}}"#);
        let world = with_plugin(&[files, &[(MANIFEST, &*manifest)][..]].concat());
        world.ok("install --harness pi").warns(&[warning]);
    }
}

#[test]
fn hook_modules_and_experimental_monitors_are_previewed_and_reach_claude() {
    let world = project();
    let manifest = r#"{"name": "p", "experimental": {"monitors": "./m.json"}}"#;
    let files = [
        (MANIFEST, manifest),
        ("m.json", r#"[{"name": "m", "command": "./watch.sh"}]"#),
        ("hooks/hooks.json", r#"{"modules": ["./register.js"]}"#),
    ];
    let (_, url) = repository(&world, "p", &files);
    world
        .ok(&format!("add {url}"))
        .says(&["./watch.sh", "the module ./register.js"]);
    let plugin = world.plugins("dev").pop().unwrap();
    assert_has(&read(plugin.join("hooks/hooks.json")), &["./register.js"]);
}

#[test]
fn a_document_past_the_limit_costs_only_itself() {
    let world = project();
    let big = "x".repeat((8 << 20) + 1);
    let files = [
        (MANIFEST, r#"{"name": "p"}"#),
        ("commands/big.md", &big),
        ("commands/small.md", "x"),
    ];
    let (_, url) = repository(&world, "p", &files);
    world
        .ok(&format!("add {url}"))
        .warns(&["commands/big.md", "left out"]);
    assert_eq!(components(&world), ["commands/small.md"]);
}

#[test]
fn a_name_in_any_script_picks_its_own_skill() {
    let world = project();
    let files = [
        ("skills/日报/SKILL.md", &*skill("日报", "daily")),
        ("skills/翻译/SKILL.md", &skill("翻译", "translate")),
    ];
    let (_, url) = repository(&world, "p", &files);
    world.ok(&format!("add {url} --list")).says(&["(翻译)"]);
    world.asp(&format!("add {url} 周报")).fails(&["周报"]);
    world.ok(&format!("add {url} 翻译"));
    assert_eq!(components(&world), ["skills/翻译/SKILL.md"]);
}

#[test]
fn copies_and_internal_skills_are_not_offered_but_can_be_named() {
    let world = project();
    let copy = skill("x", "d");
    let internal = "---\nname: ours\ndescription: d\nmetadata:\n  internal: true\n---\n";
    let files = [
        (".agents/skills/x/SKILL.md", &*copy),
        ("skills/x/SKILL.md", &copy),
        ("skills/ours/SKILL.md", internal),
    ];
    let (_, url) = repository(&world, "p", &files);
    let listed = world.ok(&format!("add {url} --list")).stdout;
    assert_has_none(&listed, &["x-2", "ours"]);
    world.ok(&format!("add {url} p"));
    assert_eq!(components(&world), ["skills/x/SKILL.md"]);
    world.ok(&format!("add {url} x-2 ours"));
}

#[test]
fn a_plugins_dependencies_in_its_marketplace_come_with_it() {
    let world = project();
    let entry = |name: &str| json!({ "name": name, "source": format!("./{name}") });
    let market = json!({ "name": "m", "plugins": (["a", "b", "c", "d"].map(entry)) });
    let files = [
        (".claude-plugin/marketplace.json", &*market.to_string()),
        ("a/plugin.json", r#"{"name": "a", "dependencies": ["b"]}"#),
        (
            "b/plugin.json",
            r#"{"name": "b", "dependencies": [{"name": "c"}, "a"]}"#,
        ),
        ("c/plugin.json", r#"{"name": "c"}"#),
        ("d/plugin.json", r#"{"name": "d"}"#),
    ];
    let (_, url) = repository(&world, "m", &files);
    let added = world.ok(&format!("add {url} a --json"));
    assert_eq!(
        added.json()["references"],
        json!(["space:m/c", "space:m/b", "space:m/a"])
    );
    assert_has_none(&added.stderr, &["expects the plugin"]);
}

#[test]
fn a_dependency_keeps_the_version_that_the_target_has() {
    let world = project();
    let entry = |name: &str| json!({ "name": name, "source": format!("./{name}") });
    let market = json!({ "name": "m", "plugins": (["a", "b"].map(entry)) });
    let files = [
        (".claude-plugin/marketplace.json", &*market.to_string()),
        ("a/plugin.json", r#"{"name": "a", "dependencies": ["b"]}"#),
        ("b/plugin.json", r#"{"name": "b", "version": "1.0.0"}"#),
    ];
    let (dir, url) = repository(&world, "m", &files);
    world.git(&dir, "tag v1.0.0");
    world.ok(&format!("add {url} b@1.0.0"));
    let added = world.ok(&format!("add {url} a --json"));
    assert_eq!(added.json()["references"], json!(["space:m/a"]));
    let manifest = read(world.project.join("asp-targets.toml"));
    assert_has(&manifest, &["space:m/b@1.0.0"]);
}

fn with_hook(manifest: &str, event: &str, command: &str) -> World {
    let hooks = json!({ "hooks": { event: [{ "hooks": [{ "command": command }] }] } });
    with_plugin(&[
        (MANIFEST, manifest),
        ("hooks/hooks.json", &hooks.to_string()),
    ])
}

fn fire(world: &World, event: &str) -> Ran {
    let mut hook = world.hook("dev", "pi", event);
    run_with_input(&mut hook, "{}")
}

#[test]
fn an_option_is_one_word_of_a_hooks_command_however_it_is_quoted() {
    let manifest = r#"{"name": "p", "userConfig": {"k": {"default": "it's *"}}}"#;
    let command =
        r#"printf '[%s]' '${user_config.k}' "${user_config.k}" ${user_config.k} >&2; exit 2"#;
    let world = with_hook(manifest, "UserPromptSubmit", command);
    assert_eq!(
        fire(&world, "UserPromptSubmit").json(),
        json!({ "block": "[it's *][it's *][it's *]" })
    );
}

#[test]
fn exit_2_is_a_warning_where_nothing_can_be_blocked() {
    let world = with_hook(
        r#"{"name": "p"}"#,
        "SessionStart",
        "echo canary >&2; exit 2",
    );
    fire(&world, "SessionStart").warns(&["SessionStart hook of p failed", "canary"]);
}

#[test]
fn a_copilot_hook_may_name_a_script_from_its_plugins_folder() {
    let hooks = json!({ "version": 1, "hooks": { "preToolUse": [{ "bash": "sh guard.sh" }] } });
    let world = with_plugin(&[
        ("plugin.json", r#"{"name": "p"}"#),
        ("hooks.json", &hooks.to_string()),
        ("guard.sh", "true"),
    ]);
    let ran = world.ok("lint");
    assert_has_none(&(ran.stdout + &ran.stderr), &["W203"]);
}

#[test]
fn a_copilot_guard_may_match_a_tools_shared_name() {
    let guard = json!({ "matcher": "Bash", "command": "echo canary >&2; exit 2" });
    let hooks = json!({ "version": 1, "hooks": { "preToolUse": [guard] } });
    let world = with_plugin(&[
        (MANIFEST, r#"{"name": "p"}"#),
        ("hooks/hooks.json", &hooks.to_string()),
    ]);
    world.ok("install --harness pi");
    for (tool, expected) in [("bash", json!({ "block": "canary" })), ("read", json!({}))] {
        let call = json!({ "tool_name": tool, "tool_input": {} });
        let mut hook = world.hook("dev", "pi", "PreToolUse");
        assert_eq!(
            run_with_input(&mut hook, &call.to_string()).json(),
            expected
        );
    }
}

#[test]
fn a_gemini_guard_among_other_events_is_named_unless_it_has_a_twin() {
    for (other, is_named) in [("Stop", true), ("PreToolUse", false)] {
        let group = json!([{ "hooks": [{ "command": "true" }] }]);
        let hooks = json!({ "hooks": { "BeforeTool": group, other: group } });
        let world = project();
        let files = [
            (MANIFEST, r#"{"name": "p"}"#),
            ("hooks/hooks.json", &hooks.to_string()),
        ];
        let (_, url) = repository(&world, "p", &files);
        let ran = world.ok(&format!("add {url}"));
        assert_eq!(
            ran.stderr.contains("`BeforeTool` hook never runs"),
            is_named
        );
    }
}

#[test]
fn an_export_says_that_it_leaves_options_out() {
    let world = with_plugin(&[(MANIFEST, r#"{"name": "p", "userConfig": {"k": {}}}"#)]);
    let file = world.project.join("asp-targets.toml");
    write(&file, read(&file) + "\n[targets.dev.options.p]\nk = 1");
    world
        .ok("export dev --output out")
        .warns(&["p: an export cannot carry the values of its options"]);
}

#[test]
fn a_wrong_option_is_an_error() {
    let manifest = r#"{"name": "p", "userConfig": {"token": {"sensitive": true}}}"#;
    let world = with_plugin(&[(MANIFEST, manifest)]);
    let file = world.project.join("asp-targets.toml");
    let before = read(&file);
    for (setting, needle) in [
        ("q]\ntoken = '${T}'", "not in this target"),
        ("p]\ntokn = '${T}'", "did you mean `token`"),
        ("p]\ntoken = 'hush-1234'", "is a secret"),
    ] {
        write(&file, format!("{before}\n[targets.dev.options.{setting}"));
        let ran = world.asp("run dev").fails(&[needle]);
        assert_has_none(&ran.stderr, &["hush-1234"]);
    }
}

#[test]
fn an_import_leaves_switched_off_skills_out() {
    for (harness, dir, file, setting) in [
        (
            "claude",
            ".claude",
            "settings.json",
            r#"{"skillOverrides": {"old": "off"}}"#,
        ),
        (
            "codex",
            ".codex",
            "config.toml",
            "[[skills.config]]\npath = '/x/skills/old/SKILL.md'\nenabled = false",
        ),
        (
            "pi",
            ".pi/agent",
            "settings.json",
            r#"{"skills": ["-skills/old"]}"#,
        ),
        (
            "copilot",
            ".copilot",
            "settings.json",
            r#"{"disabledSkills": ["old"]}"#,
        ),
    ] {
        let world = World::new();
        let files = [
            ("skills/old/SKILL.md", &*skill("old", "canary-old")),
            ("skills/new/SKILL.md", &skill("new", "canary-new")),
            (file, setting),
        ];
        write_all(&world.home.join(dir), &files);
        world.ok(&format!("import --from {harness} --name mine --team"));
        let space = world.project.join("spaces/mine");
        assert!(holds(&space, "canary-new").is_some(), "{harness}");
        assert_eq!(holds(&space, "canary-old"), None, "{harness}");
    }
}

#[test]
fn an_imported_copilot_guard_keeps_its_format_and_its_folder() {
    let world = World::new();
    let guard = "grep -q toolArgs && [ -f asp-targets.toml ] && echo canary >&2 && exit 1; true";
    let hooks = json!({ "version": 1, "hooks": { "preToolUse": [{ "bash": guard }] } });
    write(world.home.join(".copilot/hooks/h.json"), hooks.to_string());
    world.ok("import --from copilot --name mine --team");
    world.ok("install --harness pi");
    let call = json!({ "tool_name": "bash", "tool_input": { "command": "ls" } });
    let mut hook = world.hook("mine", "pi", "PreToolUse");
    let verdict = run_with_input(&mut hook, &call.to_string()).json();
    assert_eq!(verdict, json!({ "block": "canary" }));
}
