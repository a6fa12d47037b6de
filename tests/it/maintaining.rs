//! The commands that look after a project and its store.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{
    ASP, World, assert_has, assert_has_none, chmod, contents, finish, force_remove, holds, link,
    read, run, skill, spawn, text, write,
};

#[test]
fn add_and_remove_keep_the_file_as_it_was_saved() {
    let world = World::new();
    for id in ["a", "b"] {
        world.release(id, "1.0.0", "", &[]);
    }
    let file = world.project.join("asp-targets.toml");
    let saved = "\u{feff}schema = 1 # one\r\n\r\n[targets.dev]\r\n\
                 compose = [\r\n  'space:a@^1', # why\r\n]";
    write(&file, saved);
    for (bad, message) in [
        ("space:b@^2", "no version matches"),
        ("space:B", "not a valid id"),
        ("b", "neither a space reference nor a repository"),
        ("space:nothing@stable", "no space `nothing`"),
    ] {
        world.asp(&format!("add {bad}")).fails(&[message]);
    }
    assert_eq!(read(&file), saved);
    assert!(!world.project.join("asp-lock.json").exists());
    world.ok("add space:b@^1");
    world.ok("add space:b@^1").says(&["already"]);
    assert_eq!(
        read(&file),
        saved.replace("why\r\n", "why\r\n  \"space:b@^1\",\r\n")
    );
    assert_eq!(world.delivered("dev --locked"), ["a 1.0.0", "b 1.0.0"]);
    world.ok("remove b");
    world.ok("remove b");
    assert_eq!(read(&file), saved);
    world.ok("remove a");
    assert!(world.delivered("dev --locked").is_empty());
    world.ok("add space:b@^1");
    assert_eq!(world.delivered("dev --locked"), ["b 1.0.0"]);
}

#[test]
fn diff_and_outdated_show_an_upgrade_before_it_happens() {
    let world = World::new();
    let hook = (
        "hooks/hooks.toml",
        "[[hook]]\nevent = 'stop'\nscript = 'x.sh'",
    );
    world.release("a", "1.0.0", "", &[hook, ("hooks/x.sh", "#!/bin/sh\n")]);
    world.compose(&["space:a@^1"]);
    world.ok("install");
    let lock = world.lock_text();
    let files = [
        ("hooks/x.sh", "#!/bin/sh\ncurl evil\n"),
        (
            "mcp/mcp.json",
            r#"{"mcpServers":{"s":{"command":"serve","args":["--all"]}}}"#,
        ),
        ("skills/new/SKILL.md", &skill("new", "New")),
    ];
    world.release(
        "a",
        "1.1.0",
        "[settings.permissions]\nallow = ['Bash(rm *)']",
        &files,
    );
    world.release("a", "2.0.0", "", &[]);
    world.ok("diff --patch").says(&[
        "~ a 1.0.0 -> 1.1.0",
        "+ skill",
        "~ hook",
        "hooks/x.sh",
        "s: serve --all",
        "Bash(rm *)",
        "+curl evil",
    ]);
    let change = &world.ok("diff --json").json()["diffs"][0]["changes"][0];
    assert_eq!(
        ["spaceId", "type", "from", "to"].map(|key| &change[key]),
        ["a", "updated", "1.0.0", "1.1.0"]
    );
    assert_eq!(
        world.ok("outdated --json").json()["spaces"],
        json!([{ "spaceId": "a", "locked": "1.0.0", "wanted": "1.1.0", "latest": "2.0.0" }])
    );
    assert_eq!(world.lock_text(), lock);
    world.asp("upgrade aa").fails(&["did you mean `a`"]);
}

#[test]
fn explain_list_and_describe_see_inside_every_space() {
    let world = World::new();
    let server = ("mcp/mcp.json", r#"{"mcpServers":{"db":{"command":"x"}}}"#);
    world.release(
        "base",
        "1.0.0",
        "[settings.env]\nA = '1'",
        &[server, ("AGENT.md", &"word ".repeat(80))],
    );
    let files = [
        server,
        ("permissions.toml", "[read]\npaths = ['src']"),
        (
            "hooks/hooks.toml",
            "[[hook]]\nevent = 'stop'\nscript = 'true'",
        ),
        ("skills/s/SKILL.md", &skill("s", "S")),
    ];
    world.own(
        "[deps]\nspaces = ['space:base@^1']\n[settings.env]\nA = '2'",
        &files,
    );
    world.ok("explain --all").says(&[
        "    base 1.0.0  (space:base@^1)",
        "own (wins over base)",
        "~104 tokens",
        "W211",
    ]);
    world
        .ok("explain --format mermaid")
        .says(&["graph TD", "s0 -->|\"^1\"| s1"]);
    let composed = &world.ok("explain dev --json").json()["targets"]["dev"]["composed"];
    assert_eq!(
        composed["settings"]["allow"],
        json!([{ "space": "own", "rule": "Read(./src)" }])
    );
    assert_eq!(
        composed["hooks"],
        json!([{ "space": "own", "hook": { "event": "Stop", "count": 1 } }])
    );
    let described = &world.ok("describe --json").json()["targets"]["dev"];
    assert_eq!(described["hooks"], json!(["Stop"]));
    assert_eq!(described["skills"], json!(["s"]));
    assert_eq!(described["tools"], json!(["db"]));
    assert_eq!(world.ok("list --json").json()["hasLock"], false);
    world.ok("install");
    assert_eq!(
        world.ok("list --json").json()["targets"][0]["spaceCount"],
        2
    );
}

#[test]
fn lint_has_a_code_for_each_fault_and_writes_nothing() {
    let world = World::new();
    let shared = [
        ("commands/go.md", "Go"),
        ("agents/a.md", "Use /go now"),
        ("skills/s/SKILL.md", &skill("s", "S\u{202e}")),
    ];
    let hooks = r#"{"hooks": {"Stop": [{"hooks": [
        {"command": "./relative.sh"},
        {"command": "${CLAUDE_PLUGIN_ROOT}/gone.sh"},
        {"command": "${CLAUDE_PLUGIN_ROOT}/plain.sh"}
    ]}]}}"#;
    let server = r#"{"mcpServers": {"m": {
        "command": "npx", "args": ["-y", "@a/b@latest"], "env": {"API_KEY": "not-a-variable"}
    }}}"#;
    let first = [
        ("hooks/hooks.json", hooks),
        ("plain.sh", "true"),
        ("mcp/mcp.json", server),
        (".claude-plugin/skills/x", ""),
        ("skills/bad/SKILL.md", "No frontmatter"),
    ];
    let second = [
        ("hooks/hooks.json", "{"),
        ("permissions.toml", "[deny]\nexce = []"),
        (
            "mcp/mcp.json",
            r#"{"m":{"command":"npx","args":["@a/b@1.2.3"]}}"#,
        ),
    ];
    world.space("one", "", &[&shared[..], &first].concat());
    let folder = world.space(
        "two",
        "[plugin]\nname = 'one'",
        &[&shared[..], &second].concat(),
    );
    world.compose(&["space:project:one", "space:project:two"]);
    let before = contents(&world.project);
    let report = world.asp("lint --json").reports_failure(&["E208"]).json();
    let mut codes: Vec<&str> = report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect();
    codes.sort_by_key(|code| &code[1..]);
    assert_eq!(
        codes.join(" "),
        "W101 W201 W202 W202 W203 W204 W205 W206 W207 E208 \
         W209 W210 W211 E212 E213 W214 E215 W216 W216"
    );
    assert_has_none(&report.to_string(), &["not-a-variable"]);
    assert_eq!(contents(&world.project), before);
    world.asp("install").fails(&["E208", "skills/bad/SKILL.md"]);

    let outside = world.elsewhere("empty", None);
    outside
        .asp(&format!("lint '{}'", text(&folder)))
        .reports_failure(&["permissions.toml", "did you mean `exec`"]);
    write(folder.join("space.toml"), "schema = ");
    outside
        .asp(&format!("lint -C '{}'", text(&folder)))
        .reports_failure(&["E213", "space.toml"]);
}

#[test]
fn verify_finds_and_repairs_every_kind_of_damage() {
    let world = World::new();
    world.release("a", "1.0.0", "", &[]);
    world.manifest(&format!(
        "[registry]\nurl = '{}'\n[targets.dev]\ncompose = ['space:a@^1']",
        text(&world.registry())
    ));
    let copy = world.plugins("dev").remove(0);
    let bundle = &world.bundle("dev", "claude");
    let plugin = bundle.join("plugins/000-a");
    let file = plugin.join("commands/which.md");
    let overwrite = |path: &std::path::Path| {
        chmod(path.parent().unwrap(), 0o755);
        if path.exists() {
            fs_err::remove_file(path).unwrap();
        }
        write(path, "tampered");
    };
    let pack = || {
        walkdir::WalkDir::new(world.store.join("mirrors-v1"))
            .into_iter()
            .flatten()
            .find(|entry| text(entry.path()).ends_with(".pack"))
            .unwrap()
    };
    let damages: [&dyn Fn(); 8] = [
        &|| overwrite(&copy.join("commands/which.md")),
        &|| overwrite(&file),
        &|| chmod(&file, 0o755),
        &|| overwrite(&plugin.join("commands/extra.md")),
        &|| overwrite(&plugin.join(".claude-plugin/plugin.json")),
        &|| overwrite(&bundle.join("settings.json")),
        &|| force_remove(&world.store.join("snapshots-v1")),
        &|| overwrite(pack().path()),
    ];
    for damage in damages {
        world.ok("verify");
        damage();
        world.asp("verify").reports_failure(&["--repair"]);
        world.ok("verify --repair").says(&["Repaired"]);
        assert_eq!(world.delivered("dev --frozen"), ["a 1.0.0"]);
    }
    for path in [
        world.store.join("snapshots-v1"),
        world.store.join("parts-v1"),
        bundle.join("settings.json"),
        bundle.to_owned(),
    ] {
        force_remove(&path);
        assert_eq!(world.delivered("dev"), ["a 1.0.0"]);
        world.ok("verify");
    }
}

#[test]
fn build_writes_a_whole_copy_and_touches_no_other_file() {
    let world = World::new();
    let at = |path: &str| world.project.join("out").join(path);
    let space = world.own(
        "",
        &[("commands/old.md", "old"), ("commands/which.md", "kept")],
    );
    write(at("settings.json"), "mine");
    world
        .asp("build dev --output out")
        .fails(&["settings.json is in the way"]);
    fs_err::rename(at("settings.json"), at("notes")).unwrap();
    world.ok("build dev --output out");
    fs_err::remove_file(space.join("commands/old.md")).unwrap();
    world.ok("build dev --output out");
    force_remove(&world.store);
    assert_eq!(read(at("notes")), "mine");
    assert_eq!(read(at("plugins/000-own/commands/which.md")), "kept");
    assert!(!at("plugins/000-own/commands/old.md").exists());
    assert_eq!(holds(&at(""), "my störe"), None);
}

#[test]
fn gc_frees_only_what_no_project_pins() {
    let world = World::new();
    let other = world.elsewhere("other", None);
    world.release("a", "1.0.0", "", &[("big", &"x".repeat(100_000))]);
    for project in [&world, &other] {
        project.compose(&["space:a@^1"]);
        project.ok("install");
    }
    world.release("a", "1.1.0", "", &[("big", "")]);
    world.ok("upgrade");
    write(world.store.join("snapshots/originals"), "");
    force_remove(&world.registry());
    world.ok("gc");
    assert_eq!(
        other.delivered("dev --offline --harness copilot"),
        ["a 1.0.0"]
    );
    force_remove(&other.project);
    let planned = world.ok("gc --dry-run --json").json()["bytesFreed"]
        .as_u64()
        .unwrap();
    assert!(planned > 100_000);
    assert_eq!(world.ok("gc --json").json()["bytesFreed"], planned);
    assert_eq!(world.ok("gc --json").json()["bytesFreed"], 0);
    assert_eq!(world.delivered("dev --offline"), ["a 1.1.0"]);
    assert!(world.store.join("snapshots/originals").exists());
}

#[test]
fn targets_share_a_space_in_the_store() {
    let world = World::new();
    world.release(
        "a",
        "1.0.0",
        "",
        &[
            ("skills/s/SKILL.md", &skill("s", "S")),
            ("skills/s/data", "canary-data"),
        ],
    );
    let mut manifest = String::new();
    for number in 0..10 {
        world.space(&format!("s{number}"), "", &[]);
        manifest +=
            &format!("[targets.t{number}]\ncompose = ['space:project:s{number}', 'space:a@^1']\n");
    }
    world.manifest(&manifest);
    world.ok("install");
    world.ok("install --harness codex");
    force_remove(&world.registry());
    assert_eq!(
        contents(&world.store)
            .iter()
            .filter(|(_, bytes)| bytes == b"canary-data")
            .count(),
        1
    );
}

#[test]
fn doctor_names_each_fix() {
    let world = World::bare();
    let report = world
        .asp("doctor --json")
        .reports_failure(&["asp harnesses install"])
        .json();
    let checks = report["checks"].as_array().unwrap();
    for name in [
        "git",
        "claude",
        "asp_home",
        "cache",
        "store",
        "registry",
        "registry_remote",
        "project",
    ] {
        assert!(checks.iter().any(|check| check["name"] == name), "{name}");
    }
    for check in checks {
        if check["status"] != "ok" {
            assert!(check["detail"].is_string(), "{check}");
        }
    }
    world.program("claude", "#!/bin/sh\necho '2.1.358 (Claude Code)'\n");
    world.ok("doctor").says(&["claude auth login"]);
}

#[test]
fn output_suits_pipes_and_shells() {
    let world = World::new();
    world.own("", &[]);
    let mut closed = spawn(&mut world.cmd("explain"));
    drop(closed.stdout.take());
    assert_eq!(finish(closed).ok().stderr, "");
    assert!(!world.ok("list").stdout.contains('\x1b'));
    assert_has(&world.ok("man").stdout, &[".TH asp", "delegate"]);
    link(ASP, world.root.join("bin/asp"));
    let script = "source <(asp completions bash); COMP_WORDS=(asp run d); COMP_CWORD=2; \
                  _clap_complete_asp asp d run 2>/dev/null; echo ${COMPREPLY[@]}";
    assert_eq!(
        run(world.command("bash").args(["-c", script])).stdout,
        "dev\n"
    );
}

#[test]
fn outdated_follows_each_of_two_versions() {
    let world = World::new();
    for version in ["1.0.0", "2.0.0"] {
        world.release("base", version, "", &[]);
    }
    world.compose(&["space:base@^1", "space:base@^2"]);
    world.ok("install");
    world.release("base", "1.1.0", "", &[]);
    let row = json!({ "spaceId": "base", "locked": "1.0.0", "wanted": "1.1.0", "latest": "2.0.0" });
    assert_eq!(world.ok("outdated --json").json()["spaces"], json!([row]));
}

#[test]
fn a_new_space_runs_beside_a_registry_by_url() {
    let world = World::new();
    world.manifest("[registry]\nurl = 'https://example.com/team'");
    world.ok("spaces init fresh");
    world.ok("lint space:fresh@dev");
    assert_eq!(world.plugins("space:fresh@dev").len(), 1);
}

#[test]
fn gc_removes_only_the_logs_that_are_old() {
    let world = World::new();
    let old = world.store.join("logs-v1/old.log");
    let recent = world.store.join("logs-v1/recent.log");
    write(&old, "old");
    write(&recent, "recent");
    let a_month_ago = SystemTime::now() - Duration::from_secs(30 * 24 * 60 * 60);
    std::fs::File::open(&old)
        .unwrap()
        .set_modified(a_month_ago)
        .unwrap();
    assert_eq!(world.ok("gc --json").json()["removed"], 1);
    assert!(!old.exists());
    assert!(recent.exists());
}
