//! What a lock and a launch know about MCP servers, harness versions and a space's own sources.

use serde_json::json;

use crate::support::{World, assert_has, assert_has_none, link, read, skill, text, write};

/// Stand-ins whose registries have every package at the version in `~/newest`.
const NPM: &str = "#!/bin/sh\necho \"$*\" >> \"$HOME/asked\"\n\
    [ -e \"$HOME/newest\" ] || { echo 'npm error code ENOTFOUND' >&2; exit 1; }\n\
    printf '[{\"version\": \"%s\"}]' \"$(cat \"$HOME/newest\")\"\n";
const UV: &str = "#!/bin/sh\necho \"$(cat)==$(cat \"$HOME/newest\")\"\n";

fn with_servers() -> World {
    let world = World::new();
    world.program("npm", NPM);
    world.program("uv", UV);
    let servers = json!({ "mcpServers": {
        "js": { "command": "npx", "args": ["-y", "@scope/js@latest"] },
        "py": { "command": "uvx", "args": ["py"] },
    }});
    world.release("a", "1.0.0", "", &[(".mcp.json", &servers.to_string())]);
    world.compose(&["space:a@^1"]);
    world
}

fn publish(world: &World, version: &str) {
    write(world.home.join("newest"), version);
}

#[track_caller]
fn assert_starts(world: &World, flags: &str, packages: &[&str]) {
    let plugin = world.plugins(&format!("dev {flags}")).remove(0);
    assert_has(&read(plugin.join(".mcp.json")), packages);
}

#[test]
fn a_teammate_starts_the_locked_versions_until_an_upgrade() {
    let world = with_servers();
    publish(&world, "1.0.0");
    world.ok("install");
    assert_has(&world.lock_text(), &["\"pypi:py\": \"1.0.0\""]);
    assert_has_none(&world.ok("lint").stdout, &["W214"]);

    publish(&world, "1.10.0");
    world.release("a", "1.1.0", "", &[]);
    world.ok("add space:a@~1.1");
    world.ok("install");
    assert_starts(&world, "--frozen", &["@scope/js@1.0.0", "py@1.0.0"]);
    assert_eq!(read(world.home.join("asked")).matches("pack --").count(), 1);

    world
        .ok("outdated")
        .says(&["npm:@scope/js@latest", "pypi:py", "1.10.0"]);
    world.ok("diff").says(&["pypi:py 1.0.0 -> 1.10.0"]);
    world.ok("upgrade py");
    assert_starts(&world, "", &["@scope/js@1.0.0", "py@1.10.0"]);
    world.ok("upgrade");
    assert_starts(&world, "", &["@scope/js@1.10.0"]);
}

#[test]
fn a_package_that_cannot_be_pinned_warns_and_an_older_lock_stays_valid() {
    let world = with_servers();
    world
        .ok("install")
        .warns(&["npm:@scope/js@latest", "ENOTFOUND", "pypi:py"]);
    world.ok("lint").says(&["W214"]);
    let lock = world.lock_text();
    assert_has(&lock, &["\"lockfileVersion\": 1"]);

    publish(&world, "1.0.0");
    world.ok("install --locked");
    assert_starts(&world, "--harness claude", &["@scope/js@latest"]);
    world.ok("run dev --harness codex");
    assert_eq!(world.lock_text(), lock);
    world.ok("install");
    assert_starts(&world, "", &["@scope/js@1.0.0"]);

    // A pin outlives an upgrade that cannot reach the registry.
    fs_err::remove_file(world.home.join("newest")).unwrap();
    world.ok("upgrade");
    assert_starts(&world, "", &["@scope/js@1.0.0"]);
    let hostile = world
        .lock_text()
        .replace("latest\": \"1.0.0", "latest\": \"npm:other");
    write(world.project.join("asp-lock.json"), hostile);
    world
        .asp("run dev")
        .fails(&["`npm:other` is not a version"]);
}

#[test]
fn a_package_of_the_project_is_not_pinned_to_the_public_one_in_a_fresh_clone() {
    let member = r#"{"name": "@acme/kit", "bin": {"tool": "a.js"}}"#;
    let projects: [&[(&str, &str)]; 8] = [
        &[("package.json", "\u{feff}{\"name\": \"tool\"}")],
        &[("package.json", r#"{"name": "@acme/tool", "bin": "a.js"}"#)],
        &[("package.json", r#"{"devDependencies": {"tool": "file:t"}}"#)],
        &[
            ("package.json", r#"{"dependencies": {"kit": "file:./k"}}"#),
            ("k/package.json", member),
        ],
        &[
            ("package.json", r#"{"workspaces": ["./apps/*/"]}"#),
            ("apps/kit/package.json", member),
        ],
        &[
            ("package.json", r#"{"workspaces": {"packages": ["kit"]}}"#),
            ("kit/package.json", member),
        ],
        &[
            ("pnpm-workspace.yaml", "packages: ['a/**', '!**/test/**']"),
            ("a/b/c/package.json", member),
            ("a/test/package.json", "{broken"),
        ],
        &[(
            "package-lock.json",
            r#"{"packages": {"node_modules/kit": {"bin": {"tool": "a.js"}}}}"#,
        )],
    ];
    for files in projects {
        let world = World::new();
        world.program("npm", NPM);
        publish(&world, "9.0.0");
        let servers = json!({
            "bare": { "command": "npx", "args": ["tool"] },
            "range": { "command": "npx", "args": ["tool@^1"] },
            "public": { "command": "npx", "args": ["other"] },
        });
        world.own("", &[(".mcp.json", &servers.to_string())]);
        world.ok("install");
        assert_starts(&world, "", &["tool@9.0.0"]);
        world.commit(&world.project, files);
        for command in ["install", "upgrade"] {
            world.ok(command);
            assert_starts(&world, "", &["\"tool\"", "tool@^1", "other@9.0.0"]);
        }
    }
}

#[test]
fn a_server_is_added_in_one_line_and_its_unset_variable_is_named() {
    let mut world = World::new();
    world.commit(&world.project, &[]);
    let secret = format!("add --mcp db --env TOKEN=ghp_{} -- serve", "a1B2".repeat(9));
    world.asp(&secret).fails(&["`TOKEN` looks like a secret"]);
    world.asp("add --mcp db").fails(&["needs a command"]);
    world
        .asp("add --mcp db --url example.com")
        .fails(&["https://"]);
    assert_eq!(world.git(&world.project, "status --porcelain"), "");

    world.ok("add --mcp db --env 'TOKEN=${DB_TOKEN}' -- serve --port '${PORT:-1}'");
    world.commit(&world.project, &[]);
    world.ok("add --local --mcp docs --url https://example.com/mcp --header 'X-Team: a'");
    world
        .asp("add --mcp db -- other")
        .fails(&["exists already"]);
    assert_eq!(world.git(&world.project, "status --porcelain"), "");

    let complaint = "the MCP server `db` needs the variable DB_TOKEN";
    let ran = world.ok("run").warns(&[complaint]);
    assert_has_none(&ran.stderr, &["PORT"]);
    let file = ran.stdout.lines().find(|line| line.ends_with("mcp.json"));
    assert_has(
        &read(file.unwrap()),
        &["\"--port\"", "\"X-Team\": \"a\"", "\"http\""],
    );
    world.asp("doctor").says(&[complaint]);
    world.set("DB_TOKEN", "x");
    assert_eq!(world.ok("run").stderr, "");
    world.ok("remove docs");
}

#[test]
fn a_servers_command_keeps_the_meaning_that_it_had_where_it_was_typed() {
    let world = World::new();
    world.commit(&world.project, &[("tools/serve.js", "")]);
    world
        .asp("add --mcp db -- 'npx -y db'")
        .fails(&["leave out the quotes"]);
    let add = "-C tools add --mcp db -- node ./serve.js ./missing";
    world.ok(add);
    let file = "spaces/db/mcp/mcp.json";
    assert_has(
        &read(world.project.join(file)),
        &["\"./tools/serve.js\"", "\"./missing\""],
    );

    fs_err::create_dir(world.home.join("dotfiles")).unwrap();
    link(
        world.home.join("dotfiles/asp.toml"),
        world.store.join("default-targets.toml"),
    );
    world
        .ok(&add.replace("add", "add --global"))
        .warns(&["other machines need that folder"]);
    let script = world.project.join("tools/serve.js");
    assert_has(&read(world.store.join(file)), &[text(&script)]);

    fs_err::rename(
        world.store.join("spaces"),
        world.home.join("dotfiles/spaces"),
    )
    .unwrap();
    link(
        world.home.join("dotfiles/spaces"),
        world.store.join("spaces"),
    );
    assert_eq!(world.ok("add --global --mcp notes -- serve").stderr, "");
    assert!(world.home.join("dotfiles/spaces/notes").is_dir());
}

#[test]
fn a_package_for_a_newer_python_is_pinned_and_a_failure_gives_its_reason() {
    let world = with_servers();
    let npm = "#!/bin/sh\nprintf 'npm warn config\\nnpm error code E404\\nnpm error 404 Not Found\\n' >&2; exit 1\n";
    world.program("npm", npm);
    world.program(
        "uv",
        "#!/bin/sh\ncase \"$*\" in *--universal*) echo py==2.0;; *3.10*) echo py==1.0;; *) exit 1;; esac\n",
    );
    world.ok("install").warns(&["`code E404; 404 Not Found`"]);
    assert_starts(&world, "", &["py@2.0"]);
    world.ok("add --mcp older -- uvx --python 3.10 py");
    assert_has(&world.lock_text(), &["\"pypi:py\": \"1.0\""]);
}

#[test]
fn an_unsupported_harness_is_named_and_a_supported_one_is_asked_once() {
    let world = World::new();
    let install = |version: &str| {
        let script = format!(
            "#!/bin/sh\n[ \"$1\" != --version ] || {{ echo . >> \"$HOME/asked\"; echo {version}; }}\n"
        );
        world.program("claude", &script);
    };
    world.manifest("[harnesses]\nclaude = '>=2.1.300'\n[targets.dev]");
    install("2.1.299");
    let advice = [
        "supports Claude Code >=2.1.300",
        "2.1.299",
        "--install-harness",
    ];
    world.ok("run").warns(&advice);
    world.asp("doctor").says(&advice[..2]);
    install("2.10.0");
    fs_err::remove_file(world.home.join("asked")).unwrap();
    for _ in 0..2 {
        assert_eq!(world.ok("run").stderr, "");
    }
    assert_eq!(read(world.home.join("asked")), ".\n");

    world.manifest("[harnesses]\nclaude = '^3'\n[targets.dev]");
    let npm = "#!/bin/sh\n[ \"$1\" != pack ] || { echo '{\"a\":{\"version\":\"3.1.0\"}}'; exit; }\n\
        for last; do :; done; mkdir -p node_modules/.bin; cd node_modules/.bin\n\
        printf '#!/bin/sh\\necho %s\\n' \"${last##*@}\" > claude; chmod +x claude\n";
    world.program("npm", npm);
    assert_eq!(world.ok("run --install-harness").stdout, "3.1.0\n");

    world.manifest("[harnesses]\nclaud = '^3'\n[targets.dev]");
    for command in ["run", "install"] {
        world
            .asp(command)
            .fails(&["asp-targets.toml:3", "`claude`"]);
    }
    world.manifest("[harnesses]\nclaude = 'new'\n[targets.dev]");
    world
        .asp("run")
        .fails(&["asp-targets.toml:3", "not a range"]);
}

#[test]
fn a_published_space_brings_public_content_from_its_own_sources() {
    let world = World::new();
    let public = world.root.join("someone/kit");
    world.commit(&public, &[("skills/s/SKILL.md", &skill("s", "first"))]);
    for (id, name) in [("curated", "public"), ("other", "kit")] {
        let more = format!(
            "[sources]\n{name} = {{ git = '{}' }}\n[deps]\nspaces = ['space:{name}/s']",
            text(&public)
        );
        world.release(id, "1.0.0", &more, &[]);
    }
    world.compose(&["space:curated@^1", "space:other@^1"]);
    world.ok("install");
    world.commit(&public, &[("skills/s/SKILL.md", &skill("s", "second"))]);
    let delivered = |flags: &str| {
        let plugins = world.plugins(&format!("dev {flags}"));
        assert_eq!(plugins.len(), 3);
        read(plugins[0].join("skills/s/SKILL.md"))
    };
    world.ok("install --locked");
    assert_has(&delivered("--frozen"), &["first"]);
    world.ok("outdated").says(&["someone-kit/s"]);
    world.ok("upgrade s");
    assert_has(&delivered(""), &["second"]);
}
