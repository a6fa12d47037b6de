//! Files as people save them, and content that means harm.

use crate::support::{World, contents, link, read, run, run_with_input, skill, text, write};

#[test]
fn a_file_saved_on_windows_gives_the_clean_files_result() {
    let files = [
        (
            "spaces/own/space.toml",
            "schema = 1\nid = 'own'\n[settings.env]\nA = 'b'\n",
        ),
        ("spaces/own/AGENT.md", "One\nTwo\n"),
        ("spaces/own/permissions.toml", "[deny]\nexec = ['rm *']\n"),
        (
            "spaces/own/hooks/hooks.toml",
            "[[hook]]\nevent = 'Stop'\nscript = 'echo hi'\n",
        ),
        (
            "spaces/own/mcp/mcp.json",
            "{\n\"mcpServers\": {\"m\": {\"command\": \"x\"}}\n}\n",
        ),
        ("spaces/own/skills/s/SKILL.md", &skill("s", "S")),
        (
            "asp-targets.toml",
            "schema = 1\n[targets.dev]\ncompose = ['space:project:own']\n",
        ),
    ];
    let world = World::new();
    let built = |save: &dyn Fn(&str) -> String| {
        for (path, text) in files.iter() {
            write(world.project.join(path), save(text));
        }
        world.ok("build dev --output ../out");
        write(
            world.project.join("asp-lock.json"),
            save(&world.lock_text()),
        );
        world.ok("install --locked");
        let generated = [
            "settings.json",
            "mcp.json",
            "instructions.md",
            "plugins/000-own/hooks/hooks.json",
            "plugins/000-own/skills/s/SKILL.md",
        ];
        generated.map(|path| read(world.home.join("out").join(path)).trim().to_owned())
    };
    assert_eq!(
        built(&str::to_owned),
        built(&|text| format!("\u{feff}\r\n{}", text.trim_end().replace('\n', "\r\n")))
    );
}

#[test]
fn a_bad_file_is_named_with_its_place_and_a_next_step() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let cases: [(&str, &[u8], &[&str]); 15] = [
        ("asp-targets.toml", b"", &["`schema = 1`"]),
        (
            "asp-targets.toml",
            "schema =\u{a0}1".as_bytes(),
            &["U+00A0"],
        ),
        (
            "spaces/own/mcp/mcp.json",
            "{\u{201c}mcpServers\u{201d}: {}}".as_bytes(),
            &["mcp/mcp.json:1:2", "U+201C"],
        ),
        (
            "spaces/own/mcp/mcp.json",
            br#"{"mcpServers": {"m": {"command": ""}}}"#,
            &["neither `command` nor `url`"],
        ),
        (
            "asp-targets.toml",
            b"schema = 1\n[targets.dev]\ncompse = []",
            &["asp-targets.toml:3:1", "did you mean `compose`"],
        ),
        ("asp-targets.toml", b"schema = 2", &["upgrade asp"]),
        (
            "asp-targets.toml",
            b"\xff\xfes\0c\0",
            &["save the file as UTF-8"],
        ),
        (
            "asp-targets.toml",
            &[b'#'; (1 << 20) + 1],
            &["limit of 1 MiB"],
        ),
        (
            "asp-targets.toml",
            &[b"a = ", deep.as_bytes()].concat(),
            &["asp-targets.toml"],
        ),
        (
            "asp-lock.json",
            b"{\n<<<<<<< ours\n=======\n>>>>>>> theirs\n}",
            &["conflict markers", "asp install"],
        ),
        (
            "spaces/own/space.toml",
            b"schema = 1\nid = '../Up'",
            &["space.toml:2:6", "not a valid id"],
        ),
        (
            "spaces/own/mcp/mcp.json",
            b"{\"mcpServers\": {,}}",
            &["mcp/mcp.json:1:17"],
        ),
        (
            "spaces/own/mcp/mcp.json",
            &[b"{\"a\":", deep.as_bytes(), b"}"].concat(),
            &["mcp/mcp.json", "recursion"],
        ),
        (
            "spaces/own/permissions.toml",
            b"[deny]\nexec = 'rm'",
            &["permissions.toml:2:8"],
        ),
        (
            "spaces/own/hooks/hooks.toml",
            b"[[hook]]\nscript = 'x'",
            &["hooks.toml", "no `event`"],
        ),
    ];
    for (file, bytes, needles) in cases {
        let world = World::new();
        world.own("", &[]);
        write(world.project.join(file), bytes);
        let before = contents(&world.project);
        world
            .sh("ulimit -v 2000000 2>/dev/null; \"$ASP\" run dev")
            .fails(needles);
        assert!(contents(&world.project) == before, "{file}");
    }
}

#[test]
fn no_name_or_link_makes_asp_write_outside_its_folders() {
    let world = World::new();
    let space = world.space("own", "", &[]);
    let outside = world.root.join("outside");
    write(outside.join("hooks.json"), "untouched");
    for name in [".claude-plugin", "hooks"] {
        link(&outside, space.join(name));
    }
    world.manifest("[targets.'../../../outside/x']\ncompose = ['space:project:own']");
    world.ok("install");
    world.ok("build --output out");

    // Only plumbing can make such a tree.
    let registry = world.registry();
    world.author("evil", "1.0.0", "", &[]);
    let tree = |entries: String| {
        run_with_input(
            world.command("git").current_dir(&registry).arg("mktree"),
            &entries,
        )
        .ok()
        .stdout
        .trim()
        .to_owned()
    };
    let blob = world.git(&registry, "rev-parse HEAD:spaces/evil/space.toml");
    let inner = tree(format!("100644 blob {blob}\tconfig\n"));
    let evil = tree(format!(
        "100644 blob {blob}\tspace.toml\n040000 tree {inner}\t..\n\
         040000 tree {inner}\t.GIT\n040000 tree {inner}\tA\n100644 blob {blob}\ta\n"
    ));
    let top = tree(format!(
        "040000 tree {}\tspaces\n",
        tree(format!("040000 tree {evil}\tevil\n"))
    ));
    let commit = world.git(&registry, &format!("commit-tree -m x {top}"));
    let plugin = world.plugins(&format!("space:evil@git:{commit}")).remove(0);
    assert!(!plugin.join(".GIT").exists());
    assert!(!world.store.join("snapshots-v1/config").exists());
    assert_eq!(
        contents(&outside),
        [("hooks.json".into(), b"untouched".to_vec())]
    );
}

#[test]
fn content_cannot_smuggle_options_or_terminal_escapes() {
    let world = World::new();
    let hooks = r#"{"hooks": {"Stop": [{"hooks": [{"command": "echo \u001b[2J\u009b"}]}]}}"#;
    world.release(
        "a",
        "1.0.0",
        "description = \"\\u001b]0;title\\u0007\"",
        &[("hooks/hooks.json", hooks), ("commands/\x1b[31m.md", "")],
    );
    world.own("", &[]);
    for line in [
        "add space:a@^1",
        "explain",
        "explain --json",
        "lint",
        "spaces list",
        "run '\x1b[2J'",
    ] {
        let ran = run(world.cmd(line).env("CLICOLOR_FORCE", ""));
        assert!(
            !format!("{}{}", ran.stdout, ran.stderr).contains(['\x1b', '\x07', '\u{9b}']),
            "{line}"
        );
    }
    world.manifest(
        "[claude]\nmodel = '--dangerously-skip-permissions'\n\
         [targets.dev]\ncompose = ['space:a@^1']",
    );
    world.ok("run dev").says(&["\n--model=--dangerously"]);
    world.manifest(&format!(
        "[sources]\ns = {{ git = '{}', ref = '--upload-pack=x' }}",
        text(&world.registry())
    ));
    world.asp("install").fails(&["not a git ref"]);
    world.own("[settings.env]\n'A;touch x' = 'b'", &[]);
    world
        .asp("run dev --harness codex --print-command")
        .fails(&["A;touch x"]);
}

#[test]
fn spaces_past_the_limits_are_refused() {
    let world = World::new();
    let space = world.own("", &[]);
    std::fs::File::create(space.join("sparse"))
        .unwrap()
        .set_len(513 << 20)
        .unwrap();
    world.asp("install").fails(&["512 MiB"]);
    fs_err::remove_file(space.join("sparse")).unwrap();
    write(space.join("d/".repeat(70)).join("f"), "");
    world.asp("install").fails(&["nested more than 64"]);

    for number in 0..1002 {
        let deps = format!("[deps]\nspaces = ['space:project:s{}']", number + 1);
        world.space(&format!("s{number}"), &deps, &[]);
    }
    world.compose(&["space:project:s0"]);
    world.asp("install").fails(&["1000"]);
    world.space("s200", "", &[]);
    assert_eq!(world.plugins("dev").len(), 201);
}

#[test]
fn lint_reports_a_bad_manifest_as_json_however_long_its_lines_are() {
    let world = World::new();
    let manifest = format!("schema = 1\n# {}\nid = 7\n", "x".repeat(5000));
    write(world.project.join("long/space.toml"), manifest);
    let report = world
        .asp("lint ./long --json")
        .reports_failure(&["line 3"])
        .json();
    assert_eq!(report["warnings"][0]["code"], "E213");
}

#[test]
fn a_key_that_was_appended_to_the_sources_is_told_where_to_go() {
    let world = World::new();
    world.manifest("[targets.dev]\ncompose = []\n[sources]\ninherit = ['user']");
    world
        .asp("install")
        .fails(&["`inherit` goes above the first table"]);
}
