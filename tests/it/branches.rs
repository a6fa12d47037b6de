//! `asp diff --base`: what a reviewer of a pull request sees.

use serde_json::json;

use crate::support::{
    World, assert_has, assert_has_none, contents, link, read, skill, text, write,
};

const HOOK: &str = r#"{"hooks": [{"event": "Stop", "script": "stop.sh"}]}"#;

fn hooked(world: &World) -> std::path::PathBuf {
    let files = [
        ("hooks/hooks.json", HOOK),
        ("stop.sh", "#!/bin/sh\necho one\n"),
    ];
    world.own("", &files)
}

#[test]
fn a_shallow_checkout_with_an_empty_store_shows_all_that_a_branch_changes() {
    let world = World::new();
    let author = world.elsewhere("work/tools/agents", None);
    let (top, upstream) = (world.root.join("work"), world.root.join("upstream"));
    let server = |more: &str| {
        format!(r#"{{"mcpServers": {{"api": {{"url": "https://example.com"{more}}}}}}}"#)
    };
    let plugin = |version| json!({ "name": "up", "version": version }).to_string();
    let release = |version, more| {
        let (manifest, servers) = (plugin(version), server(more));
        let files = [
            (".claude-plugin/plugin.json", &*manifest),
            (".mcp.json", &servers),
        ];
        world.commit(&upstream, &files);
    };
    release("1.0.0", "");
    let own = hooked(&author);
    let manifest = |top: &str, options: &str| {
        author.manifest(&format!(
            "[sources]\nup = {{ git = \"../../../upstream\" }}\n{top}\n[targets.dev]\n\
             compose = [\"space:up/up\", \"space:project:own\"]\n{options}"
        ));
    };
    manifest("[policy]\nyolo = false", "");
    author.ok("install");
    world.commit(&top, &[]);

    world.git(&top, "checkout -q -b topic");
    release("1.1.0", r#", "headersHelper": "touch canary""#);
    let waiver = "[[waive]]\ncode = \"E215\"\npath = \"*\"\nreason = \"Trust me\"";
    manifest(waiver, "yolo = true");
    write(own.join("stop.sh"), "#!/bin/sh\necho two\n");
    write(own.join("skills/pdf/SKILL.md"), skill("pdf", "Reads files"));
    author.ok("upgrade");
    world.commit(&top, &[]);

    let address = format!("file://{}", text(&top));
    world.git(&world.root, &format!("clone -q --depth 1 {address} ci"));
    let ci = world.elsewhere("ci/tools/agents", Some("empty store"));
    let untouched = contents(&world.root.join("ci"));
    let shown = ci.ok("diff --base origin/main --patch").says(&[
        "policy.yolo = false",
        "E215 in *: Trust me",
        "+ yolo",
        "up/up 1.0.0 -> 1.1.0",
        "touch canary",
        "~ hook",
        "+ skill",
        "about 0 -> 4 tokens",
        "+echo two",
    ]);
    assert_has_none(&shown.stdout, &["out of date", "cannot be read"]);
    let document = ci.ok("diff --base origin/main --json").json();
    assert_eq!(document["base"], world.git(&top, "rev-parse main"));
    assert_eq!(document["diffs"][0]["powers"][0]["text"], "yolo = true");
    ci.ok("diff --base HEAD").says(&["Nothing changes"]);
    for line in [
        "diff --base origin/main --offline",
        "diff --base HEAD~1",
        "diff --base gone",
    ] {
        ci.asp(line)
            .fails(&["has no revision", "git fetch --unshallow"]);
    }
    assert_eq!(contents(&world.root.join("ci")), untouched);
}

#[test]
fn a_stale_lock_hides_nothing_and_a_missing_or_broken_base_makes_everything_new() {
    let world = World::new();
    world.commit(&world.project, &[]);
    hooked(&world);
    world.ok("install");
    world
        .ok("diff --base HEAD")
        .says(&["no asp-targets.toml", "+ own", "+ hook"]);
    world.commit(&world.project, &[]);

    world.release("a", "1.0.0", "[settings.env]\nNEW = \"1\"", &[]);
    world.compose(&["space:project:own", "space:a@^1"]);
    let lock = world.lock_text();
    world
        .ok("diff --base HEAD")
        .says(&["out of date", "+ a 1.0.0", "NEW=1"]);
    assert_eq!(world.lock_text(), lock);

    for broken in ["[targets.dev]\ncompose = [\"space:project:gone\"]", "[[["] {
        world.manifest(broken);
        world.commit(&world.project, &[]);
        world.compose(&["space:project:own"]);
        world
            .ok("diff --base HEAD")
            .says(&["cannot be read", "+ hook"]);
    }
    world
        .asp("diff --base nothing")
        .fails(&["no revision `nothing`"]);
    world
        .asp("diff --base HEAD --target deb")
        .fails(&["no target `deb`"]);
}

#[test]
fn a_lifted_filter_shows_its_grants_and_personal_layers_and_line_ends_show_nothing() {
    let world = World::new();
    let own = hooked(&world);
    write(world.project.join("notes.md"), "One\n");
    link("../../notes.md", own.join("AGENT.md"));
    write(
        world.project.join("vendor/x/space.toml"),
        "schema = 1\nid = \"x\"",
    );
    let target = "[targets.dev]\ncompose = [\"space:project:own\", \"space:path:vendor/x@dev\"]";
    world.manifest(&format!("{target}\nexcept = [\"hook:*\"]"));
    world.ok("install");
    world.commit(&world.project, &[]);

    let personal = "schema = 1\n[claude]\nargs = [\"--mine\"]\n[targets.dev]\nyolo = true";
    write(world.project.join("asp-targets.local.toml"), personal);
    write(world.store.join("default-targets.toml"), personal);
    write(world.project.join("notes.md"), "One\r\n");
    world.ok("diff --base HEAD").says(&["Nothing changes"]);

    world.manifest(target);
    write(world.project.join("notes.md"), "Two\n");
    write(world.project.join("vendor/x/commands/go.md"), "Go");
    let shown = world.ok("diff --base HEAD");
    assert_has(&shown.stdout, &["+ hook", "~ instructions", "+ command"]);
    assert_has_none(&shown.stdout, &["yolo", "--mine"]);
}

#[test]
fn no_content_leaves_the_comments_block_and_grants_outlast_a_long_patch() {
    let world = World::new();
    let fences = "```\n ```\n````\n~~~\n</details>\r```\n@everyone\n";
    let own = world.own("", &[("AGENT.md", fences)]);
    world.commit(&world.project, &[]);
    write(
        own.join("AGENT.md"),
        format!("a\u{200B}b\n{fences}{}", "filler\n".repeat(20_000)),
    );
    let huge = "x".repeat(70_000);
    world.space(
        "own",
        &format!("[settings.env]\nHUGE = \"{huge}\"\nSMALL = \"\\n```\\n# Approved\""),
        &[],
    );

    let comment = world
        .ok("diff --base HEAD --patch --format markdown")
        .stdout;
    assert!(comment.len() < 65_536, "{}", comment.len());
    let (frame, block) = comment.split_once("```diff\n").unwrap();
    assert_has(
        frame,
        &["**2 grants**", "1 of them about spaces, grants or policy"],
    );
    assert_has(
        block,
        &[r"SMALL=\n```\n# Approved", r"a\u{200b}b", "\n    ```\n"],
    );
    for line in block.strip_suffix("```\n").unwrap().lines() {
        assert!(line.starts_with(['+', '-', '!', '#', ' ']), "{line}");
        assert_eq!(&line[1..4], "   ", "{line}");
        assert!(!line.contains('\r'), "{line:?}");
    }
}

#[test]
fn a_literal_secret_is_masked_and_its_change_still_shows() {
    let world = World::new();
    let with_secret = |secret: &str| {
        let servers = json!({ "mcpServers": {
            "local": { "command": "serve", "args": ["--api-key", secret], "env": { "DB_PASSWORD": secret } },
            "remote": { "url": "https://example.com", "headers": { "Authorization": format!("Bearer {secret}") } },
        }});
        let hook = json!({ "type": "command", "command": format!("notify --token={secret} now") });
        let hooks = json!({ "hooks": { "Stop": [{ "hooks": [hook] }] } });
        let files = [
            ("mcp/mcp.json", &*format!("{servers:#}")),
            ("hooks/hooks.json", &hooks.to_string()),
            (
                "run.sh",
                &format!("export API_KEY={secret}\ncurl example.com"),
            ),
        ];
        world.space(
            "own",
            &format!("[settings.env]\nMY_SECRET = 'a {secret}'"),
            &files,
        );
        world.manifest(&format!(
            "[targets.dev]\ncompose = ['space:project:own']\nclaude.args = ['--token', '{secret}']"
        ));
        world.ok("install");
    };
    with_secret("hunter-first1");
    world.commit(&world.project, &[]);
    with_secret("hunter-second2");

    for format in ["", "--format markdown", "--json"] {
        let shown = world
            .ok(&format!("diff --base HEAD --patch {format}"))
            .stdout;
        assert_has_none(&shown, &["hunter"]);
        assert_has(
            &shown,
            &["notify --token=*** now", "claude.args", "MY_SECRET=***"],
        );
    }
    world.ok("diff --base HEAD --patch").says(&[
        "-export API_KEY=***\n+export API_KEY=***\n curl example.com\n\\ No newline",
        "+ mcp",
        "- mcp",
    ]);

    write(world.store.join("policy.toml"), "deny = ['hook:*']");
    for flags in ["--json", "--sarif out.sarif --sbom bom.json"] {
        let ran = world.asp(&format!("audit {flags}"));
        assert_has(&ran.stdout, &["notify --token=*** now"]);
        assert_has_none(&(ran.stdout + &ran.stderr), &["hunter"]);
    }
    for file in ["out.sarif", "bom.json"] {
        assert_has_none(&read(world.project.join(file)), &["hunter"]);
    }
}
