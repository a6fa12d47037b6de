//! `asp sync`: what it writes, and that people's own files are safe.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{
    World, assert_has, assert_has_none, chmod, contents, force_remove, holds, link, read, run,
    run_with_input, skill, text, write, write_all,
};

pub const ALL: &str = "claude,codex,copilot,vscode,cursor,windsurf,antigravity,gemini,opencode";

/// Releases a space with every part. Its guard blocks a command that holds `forbidden`.
pub fn release_kit(world: &World, version: &str, more_files: &[(&str, &str)]) {
    let hook = json!({ "type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/guard.sh" });
    let hooks =
        json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } }).to_string();
    let servers = json!({ "mcpServers": {
        "local": { "command": "${CLAUDE_PLUGIN_ROOT}/serve.sh", "args": ["it's $literal"], "env": { "KEY": "${KIT_KEY}" } },
        "remote": { "url": "https://example.com/mcp", "headers": { "Authorization": "Bearer ${KIT_KEY}" } },
    }});
    let files = [
        ("AGENT.md", "Follow the kit."),
        ("LICENSE", "The kit's licence"),
        (
            "skills/pdf/SKILL.md",
            "---\nname: pdf\ndescription: d\n---\nSee [this](../../notes.md).\n",
        ),
        ("skills/pdf/fill.sh", "#!/bin/sh\n"),
        ("notes.md", "Notes"),
        ("commands/which.md", "Greet $ARGUMENTS"),
        ("agents/helper.md", &skill("helper", "Helps")),
        ("hooks/hooks.json", &hooks),
        (
            "guard.sh",
            "#!/bin/sh\n! grep -q forbidden || { echo no-way >&2; exit 2; }\n",
        ),
        ("serve.sh", "#!/bin/sh\necho \"$1 $KEY\"\n"),
        (".mcp.json", &servers.to_string()),
    ];
    let more = "[settings.permissions]\ndeny = ['Bash(git push *)']";
    world.release("kit", version, more, &[&files, more_files].concat());
}

fn project(files: &[(&str, &str)]) -> World {
    let world = World::new();
    release_kit(&world, "1.0.0", &[]);
    world.compose(&["space:kit@^1"]);
    world.ok("install");
    world.commit(&world.project, files);
    world
}

fn state(world: &World) -> Vec<(PathBuf, Vec<u8>)> {
    let mut all = contents(&world.project);
    all.retain(|(path, _)| !path.starts_with(".git"));
    all
}

pub fn json_in(world: &World, file: &str) -> Value {
    serde_json::from_str(&read(world.project.join(file))).unwrap()
}

#[test]
fn each_agent_gets_each_part_in_its_own_format() {
    let mut world = project(&[]);
    world.set("KIT_KEY", "the-secret-value");
    world.ok("add --local --mcp mine -- personal-server");
    world
        .ok(&format!("sync --for {ALL}"))
        .says(&["antigravity: the server `remote` is left out"]);
    for (file, needle) in [
        (
            ".agents/skills/pdf/SKILL.md",
            "(../../../.asp-sync/plugins/kit/notes.md)",
        ),
        (".claude/skills/pdf/fill.sh", "#!"),
        (".asp-sync/plugins/kit/LICENSE", "licence"),
        ("AGENTS.md", "Follow the kit."),
        ("GEMINI.md", "@./.asp-sync/instructions.md"),
        (".claude/commands/which.md", "Greet $ARGUMENTS"),
        (
            ".codex/skills/which/agents/openai.yaml",
            "allow_implicit_invocation: false",
        ),
        (".gemini/commands/which.toml", "Greet {{args}}"),
        (".github/skills/which/SKILL.md", "Greet"),
        (".windsurf/skills/which/SKILL.md", "Greet"),
        (".agent/skills/which/SKILL.md", "Greet"),
        (".devin/agents/helper.md", "Helps"),
        (".devin/mcp_config.json", "Bearer ${env:KIT_KEY}"),
        (".agents/mcp_config.json", "servers/local.sh"),
        (".codex/agents/helper.toml", "developer_instructions"),
        (".opencode/agents/helper.md", "subagent"),
        (".codex/config.toml", "bearer_token_env_var = \"KIT_KEY\""),
        (
            ".codex/rules/asp.rules",
            "[\"git\",\"push\"], decision = \"forbidden\"",
        ),
        (".claude/settings.json", "Bash(git push *)"),
        (".vscode/mcp.json", "Bearer ${env:KIT_KEY}"),
        (".cursor/mcp.json", "Bearer ${env:KIT_KEY}"),
        (".gemini/settings.json", "\"httpUrl\""),
        ("opencode.json", "Bearer {env:KIT_KEY}"),
        (
            ".gitattributes",
            "/.claude/skills/pdf/** linguist-generated",
        ),
    ] {
        assert_has(&read(world.project.join(file)), &[needle]);
    }
    for absent in ["CLAUDE.md", ".cursor/commands"] {
        assert!(!world.project.join(absent).exists(), "{absent}");
    }
    world.commit(&world.project, &[]);
    world.git(
        &world.root,
        &format!("clone -q '{}' clone", text(&world.project)),
    );
    for needle in ["the-secret-value", "personal-server"] {
        assert_eq!(holds(&world.root.join("clone"), needle), None);
    }
    let machine = text(&world.root);
    assert!(
        state(&world)
            .iter()
            .all(|(path, bytes)| path.starts_with("asp-targets.local.toml")
                || path.starts_with("asp-lock.local.json")
                || !String::from_utf8_lossy(bytes).contains(machine))
    );
}

#[test]
fn hooks_and_servers_work_from_a_subfolder_of_a_clone_without_asp() {
    let mut world = project(&[("src/x", "")]);
    world.ok("sync --for claude,codex");
    world.commit(&world.project, &[]);
    let line = format!(
        "-c core.autocrlf=true clone -q '{}' 'a clone'",
        text(&world.project)
    );
    world.git(&world.root, &line);
    world.set("KIT_KEY", "k");
    let below = world.elsewhere("a clone/src", Some("another store"));
    link(world.registry(), below.registry());
    below.ok("sync --check");
    below.ok("sync").says(&["up to date"]);

    let guard =
        &json_in(&world, ".codex/hooks.json")["hooks"]["PreToolUse"][0]["hooks"][0]["command"];
    for (input, code) in [("forbidden", 2), ("fine", 0)] {
        let ran = run_with_input(
            below.command("sh").args(["-c", guard.as_str().unwrap()]),
            input,
        );
        assert_eq!(ran.code, Some(code), "{}", ran.stderr);
    }
    let server = &json_in(&world, ".mcp.json")["mcpServers"]["local"];
    let arguments = server["args"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str);
    let ran = run(below
        .command(server["command"].as_str().unwrap())
        .args(arguments));
    assert_eq!(ran.ok().stdout, "it's $literal k\n");
}

#[test]
fn remove_leaves_no_folder_of_many_files() {
    let world = World::new();
    let dir = world.own("", &[("skills/big/SKILL.md", &skill("big", "Big"))]);
    for number in 0..600 {
        write(
            dir.join(format!("skills/big/{}/a/{number}", number / 2)),
            "",
        );
    }
    world.ok("sync --for claude");
    assert!(world.project.join(".claude/skills/big/299/a").is_dir());
    world.ok("sync --remove");
    assert!(!world.project.join(".claude").exists());
}

#[test]
fn remove_restores_every_shared_file_byte_for_byte() {
    let world = project(&[
        ("AGENTS.md", "\u{feff}Ours\r\nno last newline"),
        (
            ".claude/settings.json",
            "{\n\t// ours\n\t\"permissions\": {\"deny\": [\"Bash(git push *)\"]},\n}",
        ),
        (
            ".mcp.json",
            "{\"mcpServers\":{\"own\":{\"command\":\"x\"}}}",
        ),
        (".codex/config.toml", "# ours\nmodel = 'm'"),
        (".gemini/settings.json", "{}"),
        (".claude/skills/own/SKILL.md", "own"),
    ]);
    link("AGENTS.md", world.project.join("CLAUDE.md"));
    let before = state(&world);
    world
        .ok(&format!("sync --for {ALL} --dry-run"))
        .says(&["~ AGENTS.md"]);
    assert_eq!(state(&world), before);
    world.ok(&format!("sync --for {ALL}"));
    assert!(world.project.join("CLAUDE.md").is_symlink());
    assert_eq!(
        read(world.project.join("AGENTS.md"))
            .matches("Follow the kit.\r\n")
            .count(),
        1
    );
    assert_eq!(
        read(world.project.join(".claude/settings.json"))
            .matches("git push")
            .count(),
        1
    );
    world.ok("sync --for claude");
    assert!(!world.project.join(".agents").exists());
    world.ok("sync --remove");
    assert_eq!(state(&world), before);
}

#[test]
fn a_clash_or_a_hand_edit_stops_the_sync_before_it_writes() {
    let own = [
        (".claude/skills/pdf/SKILL.md", "our own"),
        (".mcp.json", r#"{"mcpServers": {"local": {}}}"#),
    ];
    let world = project(&own);
    let before = state(&world);
    world
        .asp("sync")
        .fails(&[own[0].0, "`mcpServers.local` exists", "--force"]);
    assert_eq!(state(&world), before);
    world.ok("sync --force");
    assert!(holds(&world.store.join("history-v1"), "our own").is_some());

    for (file, old) in [
        (own[0].0, "See"),
        ("CLAUDE.md", "Follow"),
        (".mcp.json", "example"),
        (".claude/settings.json", "PROJECT"),
    ] {
        let synced = read(world.project.join(file));
        write(world.project.join(file), synced.replace(old, "Edited"));
        let edited = state(&world);
        world
            .asp("sync --check")
            .reports_failure(&[file, "edited by hand"]);
        for line in ["sync", "sync --remove"] {
            world.asp(line).fails(&[file, "edited by hand"]);
        }
        assert_eq!(state(&world), edited);
        write(world.project.join(file), synced);
    }
    let settings = json_in(&world, ".claude/settings.json").to_string();
    write(world.project.join(".claude/settings.json"), settings);
    world.ok("sync --check");
}

#[test]
fn nothing_is_written_or_removed_outside_the_project() {
    let world = project(&[]);
    let outside = world.root.join("outside");
    write(outside.join("file"), "");
    link(&outside, world.project.join(".claude"));
    world
        .asp("sync --for claude --force")
        .fails(&["not among the project's files"]);
    fs_err::remove_file(world.project.join(".claude")).unwrap();
    link(outside.join("new.md"), world.project.join("CLAUDE.md"));
    world
        .asp("sync --for claude --force")
        .fails(&["not among the project's files"]);

    link(&outside, world.project.join("way"));
    let record = json!({ "format": 1, "target": "dev", "for": [], "spaces": {}, "files": { "way/file": [], ".git/HEAD": [] }, "shared": {} });
    write(
        world.project.join(".asp-sync/record.json"),
        record.to_string(),
    );
    world.ok("sync --remove --force");
    assert_eq!(contents(&outside).len(), 1);
    assert!(world.project.join(".git/HEAD").exists());
}

#[test]
fn with_a_sync_table_the_files_follow_the_target() {
    let world = project(&[]);
    world.manifest("[sync]\nfor = ['claude']\n[targets.dev]\ncompose = ['space:kit@^1']");
    world
        .asp("sync --check")
        .reports_failure(&["+ .claude/skills/pdf/SKILL.md"]);
    world
        .asp("audit")
        .reports_failure(&["synced files are out of date"]);
    world.ok("install").warns(&["synced"]);
    world.ok("audit");
    world.release(
        "more",
        "1.0.0",
        "",
        &[("skills/extra/SKILL.md", &skill("extra", "d"))],
    );
    let extra = world.project.join(".claude/skills/extra");
    world.ok("add space:more@^1");
    assert!(extra.exists());
    world.ok("remove more");
    assert!(!extra.exists());
    release_kit(&world, "1.1.0", &[("AGENT.md", "The new way.")]);
    world.ok("upgrade");
    assert_has_none(&read(world.project.join("CLAUDE.md")), &["Follow"]);
    world.ok("sync --check");

    write(world.store.join("policy.toml"), "deny = ['hook:*']");
    world.asp("sync").fails(&["deny = [hook:*]"]);
}

#[test]
fn a_sync_that_was_cut_off_is_finished_by_the_next() {
    let world = project(&[]);
    world.ok("sync --for claude");
    release_kit(
        &world,
        "1.1.0",
        &[
            ("skills/new/SKILL.md", &skill("new", "d")),
            ("agents/helper.md", "Changed"),
        ],
    );
    world.ok("upgrade");
    // The first files are written, and then a closed folder stops the sync.
    world.give_up_root();
    let closed = world.project.join(".claude/skills");
    crate::support::chmod(&closed, 0o555);
    world.unprivileged("sync").fails(&["Permission denied"]);
    crate::support::chmod(&closed, 0o755);
    write_all(&world.project, &[(".claude/agents/.asp-tmp-x", "half")]);
    world
        .unprivileged("sync --check")
        .reports_failure(&["skills/new"]);
    world.unprivileged("sync").ok();
    world.unprivileged("sync --check").ok();
    world.unprivileged("sync --remove").ok();
    assert!(!world.project.join(".claude").exists());
}

#[test]
fn what_is_saved_while_a_sync_waits_for_consent_stays() {
    let world = project(&[("CLAUDE.md", "Mine\n")]).needing_consent();
    let file = world.project.join("CLAUDE.md");
    let save = || write(&file, "Mine\nSaved meanwhile\n");
    world
        .on_terminal_after("sync --for claude", "Accept and go on?", save, "y\n")
        .ok();
    assert_has(&read(&file), &["Saved meanwhile", "Follow the kit."]);
    world.ok("sync --check");
}

#[test]
fn a_huge_file_in_the_way_is_refused_and_an_emptied_one_is_written_again() {
    let world = project(&[]);
    world.ok("sync --for claude");
    let file = world.project.join(".claude/agents/helper.md");
    let synced = read(&file);
    fs_err::File::create(&file)
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    for line in ["sync", "sync --check", "sync --force"] {
        world.asp(line).fails(&["helper.md", "512 MiB"]);
    }
    write(&file, "");
    world.ok("sync");
    assert_eq!(read(&file), synced);
}

#[test]
fn a_file_with_two_crs_before_a_line_end_is_synced_once() {
    let world = World::new();
    let files = [
        ("skills/s/SKILL.md", &*skill("s", "d")),
        ("skills/s/log.txt", "a\r\r\nb\r\n"),
    ];
    world.own("", &files);
    world.ok("sync --for claude");
    assert_eq!(
        read(world.project.join(".claude/skills/s/log.txt")),
        "a\r\nb\n"
    );
    world.ok("sync --check");
}

#[cfg(target_os = "linux")]
#[test]
fn a_sync_needs_less_memory_than_its_content_has() {
    let world = World::new();
    let space = world.own("", &[("skills/s/SKILL.md", &skill("s", "d"))]);
    for name in 0..12 {
        write(space.join(format!("skills/s/{name}.bin")), vec![0; 2 << 20]);
    }
    // Each thread's stack counts too.
    let script = "ulimit -d 44000; $ASP sync --for claude,codex && $ASP sync --check && $ASP audit";
    world.sh(script).ok();
    let copy = world.project.join(".agents/skills/s/11.bin");
    assert_eq!(copy.metadata().unwrap().len(), 2 << 20);
}

#[test]
fn synced_files_that_git_ignores_are_named() {
    let world = project(&[(".gitignore", ".claude/skills/\n.mcp.json\n")]);
    let ran = world.ok("sync --for claude");
    let note = ran.stdout.lines().find(|line| line.contains("git ignores"));
    assert_has(note.unwrap(), &[".claude/skills/pdf/SKILL.md", ".mcp.json"]);
    assert_has_none(note.unwrap(), &["settings.json"]);
}

#[test]
fn a_blank_settings_file_comes_back_exactly() {
    for blank in ["", "\n", "\u{feff}\r\n"] {
        let world = project(&[(".claude/settings.json", blank)]);
        let before = state(&world);
        world.ok("sync --for claude");
        assert_has(
            &read(world.project.join(".claude/settings.json")),
            &["PreToolUse"],
        );
        world.ok("sync --check");
        world.ok("sync --remove");
        assert_eq!(state(&world), before);
    }
}

#[test]
fn the_hint_for_a_conflicted_shared_file_names_sync() {
    let world = project(&[]);
    world.ok("sync --for claude,codex");
    for file in [".claude/settings.json", ".codex/config.toml"] {
        let file = world.project.join(file);
        let ours = read(&file);
        write(
            &file,
            format!("<<<<<<< HEAD\n{ours}=======\n>>>>>>> other\n"),
        );
        let ran = world
            .asp("sync")
            .fails(&["conflict markers", "asp sync --force"]);
        assert_has_none(&ran.stderr, &["asp install"]);
        write(&file, ours);
    }
}

#[test]
fn gc_removes_what_earlier_releases_noted_about_syncs() {
    let world = World::new();
    let folder = world.store.join("syncs-v1");
    write(folder.join("note"), "{}");
    world.ok("gc --dry-run");
    assert!(folder.exists());
    world.ok("gc");
    assert!(!folder.exists());
}

#[test]
fn a_repeated_sync_misses_no_change() {
    let world = World::new();
    let files = [
        ("skills/s/SKILL.md", &*skill("s", "one")),
        ("AGENT.md", "Be kind."),
    ];
    let space = world.own("[settings.permissions]\ndeny = ['Bash(rm *)']", &files);
    world.ok("sync --for claude,codex");
    let at = |path: &str| world.project.join(path);
    let synced = at(".claude/skills/s/SKILL.md");
    let is_mended = |change: &dyn Fn()| {
        world.ok("sync");
        change();
        assert_eq!(world.ok("sync --force --json").json()["upToDate"], false);
        world.ok("sync --check");
    };
    is_mended(&|| write(&synced, read(&synced).replace("one", "two")));
    is_mended(&|| chmod(&synced, 0o755));
    is_mended(&|| force_remove(&at(".agents")));
    is_mended(&|| write(at(".claude/settings.json"), "{}"));
    is_mended(&|| write(at(".gitattributes"), ""));
    is_mended(&|| force_remove(&at("asp-lock.json")));
    is_mended(&|| write(space.join("skills/s/more.md"), "More"));
    // A file that the last sync only looked for.
    is_mended(&|| write(at("CLAUDE.md"), "Mine"));

    world.ok("sync");
    write(world.store.join("policy.toml"), "deny = ['skill:*']");
    world.asp("sync").fails(&["forbids"]);
    force_remove(&world.store.join("policy.toml"));

    world.ok("sync");
    fs_err::rename(at(".agents"), world.root.join("outside")).unwrap();
    link(world.root.join("outside"), at(".agents"));
    world.asp("sync").fails(&["not among the project's files"]);
}
