//! Policy, from each of its places.

use serde_json::json;

use crate::consent::hooks;
use crate::support::{World, assert_has_none, read, skill, text, write};

fn forbid(world: &World, rules: &str) {
    write(world.store.join("policy.toml"), rules);
}

fn repository(world: &World, name: &str) -> String {
    let dir = world.root.join(name);
    world.commit(&dir, &[("skills/s/SKILL.md", &skill("s", "d"))]);
    text(&dir).to_owned()
}

fn allow_only_ours(world: &World) {
    forbid(
        world,
        &format!("sources = ['{}/ours/*']", text(&world.root)),
    );
}

#[test]
fn nothing_is_fetched_from_a_forbidden_source() {
    let world = World::new();
    let theirs = repository(&world, "theirs/kit");
    let more = format!("[sources]\nkit = {{ git = '{theirs}' }}\n[deps]\nspaces = ['space:kit/s']");
    world.release("curated", "1.0.0", &more, &[]);
    world.compose(&[]);
    allow_only_ours(&world);
    for line in [
        "add",
        "add --local",
        "add --global",
        "add --list",
        "run",
        "run dev --with",
        "marketplace add",
        "repo init --clone",
    ] {
        world.asp(&format!("{line} file://{theirs}")).fails(&[
            "the policy `sources",
            "policy.toml",
            &theirs,
        ]);
    }
    world
        .asp("add space:curated@^1")
        .fails(&["forbids", "required by curated@"]);
    assert!(crate::support::holds(&world.store.join("mirrors-v1"), "refs/").is_none());
    assert!(read(world.project.join("asp-targets.toml")).ends_with("compose = []\n"));
    world.ok(&format!("add {}", repository(&world, "ours/kit")));
}

#[test]
fn a_marketplace_entry_a_registry_and_a_folder_are_sources_too() {
    let world = World::new();
    let theirs = repository(&world, "theirs/kit");
    let entry =
        json!({ "name": "kit", "source": { "source": "url", "url": format!("file://{theirs}") } });
    let market = world.root.join("ours/market");
    let listing = json!({ "name": "m", "plugins": [entry] }).to_string();
    world.commit(&market, &[(".claude-plugin/marketplace.json", &listing)]);
    allow_only_ours(&world);
    world
        .asp(&format!("add {} kit", text(&market)))
        .fails(&["forbids", &theirs]);

    write(
        world.root.join("loose/space.toml"),
        "schema = 1\nid = 'loose'",
    );
    world
        .asp(&format!("run {}/loose", text(&world.root)))
        .fails(&["forbids"]);
    world.manifest(&format!(
        "[registry]\nurl = '{theirs}'\n[targets.dev]\ncompose = ['space:a@^1']"
    ));
    world
        .asp("install")
        .fails(&["forbids", &theirs, "target `dev`"]);
}

#[test]
fn a_search_leaves_out_what_is_forbidden_only_while_it_is() {
    let world = World::new();
    let (ours, theirs) = (repository(&world, "ours/a"), repository(&world, "theirs/b"));
    let unfetched = repository(&world, "theirs/c");
    world.ok(&format!("marketplace add {ours}"));
    world.ok(&format!("marketplace add {theirs}"));
    world.manifest(&format!(
        "[sources]\nc = {{ git = '{unfetched}' }}\n[targets.dev]"
    ));
    allow_only_ours(&world);
    let found = world.ok("search s").says(&["s@a"]);
    let found = found.warns(&["policy.toml forbids these, so they are not searched: c, "]);
    assert_eq!(found.stderr.lines().count(), 1);
    assert_has_none(&found.stdout, &["s@b"]);
    world.ok("marketplace update").warns(&["forbids", &theirs]);

    forbid(&world, &format!("sources = ['{}']", text(&world.root)));
    let found = world.ok("search s").says(&["s@b", "space:c/s"]);
    assert_has_none(&found.stderr, &["theirs", "ours"]);
}

#[test]
fn a_new_policy_stops_a_warm_run_wherever_it_is_written() {
    let mut world = World::new();
    world.compose(&[]);
    world.ok(&format!("add {}", repository(&world, "theirs/kit")));
    let named = world.root.join("named.toml");
    write(&named, "");
    world.set("ASP_POLICY", text(&named));
    let manifest = world.project.join("asp-targets.toml");
    let text_before = read(&manifest);
    for (file, before, rules) in [
        (
            world.store.join("policy.toml"),
            "",
            "\u{feff}sources = []\r\n",
        ),
        (named, "", "schema = 1\n[policy]\nsources = ['forge.test']"),
        (
            manifest,
            &*text_before,
            "\n[policy]\nsources = ['forge.test/*']",
        ),
    ] {
        world.ok("run dev");
        world.ok("run dev -v").warns(&["warm path for `dev`"]);
        write(&file, format!("{before}{rules}"));
        for line in [
            "run dev --offline",
            "run dev --pure",
            "install",
            "delegate dev task",
        ] {
            world.asp(line).fails(&["forbids", text(&file)]);
        }
        write(&file, before);
    }
}

#[test]
fn a_denied_component_is_refused_until_the_target_leaves_it_out() {
    let world = World::new();
    world.release(
        "base",
        "1.0.0",
        "",
        &[("hooks/hooks.json", &hooks(&["true"]))],
    );
    world.release("top", "1.0.0", "[deps]\nspaces = ['space:base@^1']", &[]);
    world.compose(&["space:top@^1"]);
    world.ok("run dev");
    world.ok("build dev --output out");
    forbid(&world, "deny = ['hook:*']");
    for line in ["run dev", "install", "build", "export dev --output market"] {
        world.asp(line).fails(&[
            "deny = [hook:*]",
            "the hook `Stop` of base@",
            "which top@",
            "hook:base/Stop",
        ]);
    }
    world.asp("run ./out").fails(&["cannot be checked"]);
    world.manifest("[targets.dev]\ncompose = ['space:top@^1']\nexcept = ['hook:base/Stop']");
    world.ok("run dev");

    let in_skill = "---\nname: s\ndescription: d\nhooks:\n  Stop:\n    - hooks: [{type: command, command: x}]\n---\n";
    world.release("hidden", "1.0.0", "", &[("skills/s/SKILL.md", in_skill)]);
    world.release("setting", "1.0.0", "[codex.config]\nnotify = ['x']", &[]);
    for line in [
        "add space:hidden@^1",
        "add --global space:hidden@^1",
        "add --no-install space:setting@^1",
    ] {
        world.asp(line).fails(&["deny = [hook:*]"]);
    }
}

#[test]
fn every_spelling_of_a_denied_hook_is_refused() {
    let world = World::new();
    let plugin = world.root.join("kit");
    let hook = json!({ "type": "command", "command": "true" });
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }).to_string();
    let manifest = (".claude-plugin/plugin.json", r#"{"name":"guard"}"#);
    world.commit(&plugin, &[manifest, ("hooks/hooks.json", &hooks)]);
    world
        .ok(&format!("add {}", text(&plugin)))
        .says(&["kit/guard@"]);
    for pattern in [
        "hook: *",
        " hook:* ",
        "HOOK:session_start",
        "hook:guard / *",
        "hook:kit/guard/*",
    ] {
        forbid(&world, &format!("deny = ['{pattern}']"));
        world
            .asp("run dev")
            .fails(&["forbids the hook `SessionStart`"]);
    }
    forbid(&world, "deny = ['hook:other/guard/*', 'hook:Stop']");
    world.ok("run dev");
}

#[test]
fn no_spelling_of_yolo_passes() {
    let world = World::new();
    forbid(&world, "yolo = false");
    world.compose(&[]);
    for line in [
        "run dev --permission-mode acceptEdits",
        "run dev -- --append-system-prompt 'Never use bypassPermissions'",
        "run dev --harness codex -- -c 'developer_instructions=Avoid danger-full-access'",
        "run dev --harness copilot -- --allow-all-mcp-server-instructions",
        "run dev --harness gemini -- --include-directories=/srv/new-york -m yolo-1",
        "run dev --harness opencode -- --title=--auto",
    ] {
        world.ok(line);
    }
    write(
        world.project.join("mode.json"),
        r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#,
    );
    for line in [
        "run dev --yolo",
        "delegate dev --yolo --background task",
        "run dev --permission-mode bypassPermissions",
        "run dev --settings mode.json",
        "run dev -- --permission-mode=bypassPermissions",
        "run dev -- --dangerously-skip-permissions",
        "run dev -- --append-system-prompt -- --dangerously-skip-permissions",
        "run dev --harness codex -- --yolo",
        "run dev --harness codex -- -s danger-full-access",
        "run dev --harness codex -- -sdanger-full-access",
        "run dev --harness codex -- -c sandbox_mode=danger-full-access",
        r#"run dev --harness codex -- '--config=default_permissions=":\u0064anger-full-access"'"#,
        "run dev --harness copilot -- --allow-all-tools",
        "run dev --harness gemini -- -y",
        "run dev --harness gemini -- -dy",
        "run dev --harness gemini -- --y",
        "run dev --harness gemini -- --approval-mode yolo",
        "run dev --harness gemini -- --approvalMode=yolo",
        "run dev --harness opencode -- --auto",
        "run dev --harness opencode -- --dangerouslySkipPermissions",
    ] {
        world.asp(line).fails(&["yolo = false", "policy.toml"]);
    }
    for option in [
        "yolo = true",
        "provisioning.yolo = true",
        "claude.args = ['--dangerously-skip-permissions']",
        "codex.sandbox_mode = 'danger-full-access'",
    ] {
        world.manifest(&format!("[policy]\nyolo = true\n[targets.dev]\n{option}"));
        world.asp("run dev").fails(&["yolo = false"]);
    }
    world.manifest("[targets.dev]\nclaude.args = ['--yolo']");
    world.ok("run dev --harness codex");
}

#[test]
fn an_unpinned_server_is_refused() {
    let world = World::new();
    forbid(&world, "pinned_servers = true");
    world
        .asp("add --mcp a -- npx -y thing")
        .fails(&["pinned_servers = true", "`thing`"]);
    world
        .asp("add --mcp a -- docker run -i image")
        .fails(&["`image`", "asp cannot pin it"]);
    world.program("npm", "#!/bin/sh\necho '[{\"version\": \"1.0.0\"}]'\n");
    world.ok("add --mcp a -- npx -y thing");
    world.ok("run");
}

#[test]
fn a_policy_that_cannot_be_read_refuses() {
    let mut world = World::new();
    world.compose(&[]);
    world.ok("run dev");
    for (rules, cause) in [
        ("yolo = 'no'", "policy.toml:1"),
        ("\nsorces = []", "did you mean `sources`"),
        ("deny = ['hooks:*']", "did you mean `hook`"),
        ("sources = ['../x']", "not a pattern"),
        ("trust = 'optional'", "required"),
        ("yolo = false\n[policy]", "unknown key `yolo`"),
    ] {
        forbid(&world, rules);
        world.asp("run dev").fails(&["policy.toml", cause]);
    }
    forbid(&world, "");
    world.set("ASP_POLICY", "gone.toml");
    world
        .asp("run dev")
        .fails(&["ASP_POLICY names", "gone.toml"]);
}

#[test]
fn deny_names_language_servers_monitors_and_programs() {
    let world = World::new();
    let files = [
        (".lsp.json", r#"{"go": {"command": "gopls"}}"#),
        (
            "monitors/monitors.json",
            r#"[{"name": "logs", "command": "tail"}]"#,
        ),
        ("bin/tool", "#!/bin/sh\n"),
    ];
    world.own("", &files);
    world.ok("run dev");
    for (pattern, what) in [
        ("lsp:*", "the lsp `go`"),
        ("lsp:own/go", "the lsp `go`"),
        ("monitor:logs", "the monitor `logs`"),
        ("program:t*", "the program `tool`"),
    ] {
        forbid(&world, &format!("deny = ['{pattern}']"));
        for line in ["run dev", "sync --for claude"] {
            world.asp(line).fails(&[pattern, what]);
        }
    }
    forbid(
        &world,
        "deny = ['lsp:rust', 'monitor:other/*', 'program:go']",
    );
    world.ok("run dev");

    world.manifest("[targets.dev]\ncompose = ['space:project:own']\nexcept = ['lsp:go']");
    world.asp("run dev").fails(&["cannot pick `lsp:go`"]);
}
