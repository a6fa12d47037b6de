//! Servers that start from their locked packages, beside the real `npx` and `uvx`.

use serde_json::{Value, json};

use super::delivery::SERVER;
use super::{Rig, assert_saw, on_every_harness};
use crate::support::harnesses::CLAUDE;
use crate::support::model::say;
use crate::support::registries::{NpmRegistry, PythonIndex};
use crate::support::{
    Ran, World, assert_has, assert_has_none, chmod_folders, holds, read, run, write,
};

/// Says how it was started, and which `lib` it has.
const PROGRAM: &str = r#"#!/usr/bin/env node
const name = require("path").basename(process.argv[1]);
const helped = require("child_process").execSync("helper").toString().trim();
console.log(JSON.stringify([require("lib"), helped, name, process.argv.slice(2), process.cwd()]));
"#;

const KEEPS_NOTES: &str = r#"#!/usr/bin/env node
const fs = require("fs");
fs.appendFileSync(__dirname + "/notes.txt", require("lib") + " ");
console.log(fs.readFileSync(__dirname + "/notes.txt", "utf8"));
"#;

fn publish_lib(npm: &NpmRegistry, version: &str) {
    let files = [
        ("index.js", &*format!("module.exports = 'lib {version}'")),
        ("helper.js", "#!/usr/bin/env node\nconsole.log('helped')"),
    ];
    npm.publish(
        &format!("lib@{version}"),
        json!({ "bin": { "helper": "helper.js" } }),
        &files,
    );
}

/// A machine whose target has the server `s`, the package `@acme/srv`, which needs `lib`.
fn with_server(program: &str, mut manifest: Value, arguments: &str) -> (World, NpmRegistry) {
    let world = World::new();
    let npm = NpmRegistry::start(&world);
    publish_lib(&npm, "1.0.0");
    manifest["bin"] = json!({ "other": "other.js", "srv": "main.js" });
    manifest["dependencies"]["lib"] = "^1".into();
    npm.publish(
        "@acme/srv@1.0.0",
        manifest,
        &[("main.js", program), ("other.js", program)],
    );
    declare(&world, &format!("npx {arguments}"));
    (world, npm)
}

fn declare(world: &World, line: &str) {
    let words = shlex::split(line).unwrap();
    let servers = json!({ "s": { "command": words[0], "args": words[1..] } });
    world.own("", &[("mcp/mcp.json", &servers.to_string())]);
}

/// Launches a stand-in that becomes the server, as OpenCode is told to start it.
fn start(world: &World, flags: &str) -> Ran {
    become_server(world);
    run(&mut world.cmd(&format!("run dev --harness opencode {flags}")))
}

fn become_server(world: &World) {
    world.stand_in(
        "opencode",
        "#!/bin/sh\nexec \"$ASP_BIN\" serve \"$ASP_PLUGIN_ROOT\" s\n",
    );
}

fn edit_lock(world: &World, edit: impl FnOnce(&mut serde_json::Map<String, Value>)) {
    let mut lock: Value = serde_json::from_str(&world.lock_text()).unwrap();
    let sets = lock["spaces"]["own@project"]["serverPackages"]
        .as_object_mut()
        .unwrap();
    edit(
        sets.values_mut().next().unwrap()["hashes"]
            .as_object_mut()
            .unwrap(),
    );
    write(world.project.join("asp-lock.json"), lock.to_string());
}

#[test]
#[ignore = "needs npm"]
fn a_server_starts_as_under_npx() {
    let (world, _npm) = with_server(PROGRAM, json!({}), "");
    for arguments in [
        "-y @acme/srv --port 1 -- 'a b' '$HOME' \"it's\"",
        "--yes -p @acme/srv@^1 other -y",
    ] {
        declare(&world, &format!("npx {arguments}"));
        let plain = world
            .sh(&format!("npx {arguments}"))
            .ok()
            .says(&["lib 1.0.0"]);
        world.ok("install");
        let npx = world.root.join("bin/npx");
        fs_err::rename(&npx, world.root.join("npx")).unwrap();
        assert_eq!(start(&world, "").ok().stdout, plain.stdout);
        fs_err::rename(world.root.join("npx"), &npx).unwrap();
    }
}

#[test]
#[ignore = "needs npm"]
fn a_teammate_runs_the_locked_dependencies_offline_until_an_upgrade() {
    let needs = json!({
        "dependencies": { "old": "npm:lib@0.1.0", "user": "1" },
        "optionalDependencies": { "for-aix": "1" },
    });
    let (world, npm) = with_server(PROGRAM, needs, "-y @acme/srv");
    publish_lib(&npm, "0.1.0");
    publish_lib(&npm, "1.0.0");
    npm.publish(
        "user@1.0.0",
        json!({ "dependencies": { "lib": "<1" } }),
        &[],
    );
    npm.publish(
        "for-aix@1.0.0",
        json!({ "os": ["aix"] }),
        &[("canary", "only-on-aix")],
    );
    // The project's settings name the registry, as they do for npx.
    fs_err::remove_file(world.home.join(".npmrc")).unwrap();
    write(
        world.project.join(".npmrc"),
        npm.settings() + "//example.com/:_authToken=canary-token",
    );
    assert_eq!(world.ok("install").stderr.matches("warning").count(), 0);
    let locked = [
        "\"lockfileVersion\": 5",
        "\"old@npm:lib@0.1.0\": \"sha512-",
        "\"user>lib@0.1.0\"",
        "\"for-aix@1.0.0 ; optional os=aix\"",
    ];
    assert_has(&world.lock_text(), &locked);
    assert_has_none(&world.lock_text(), &["127.0.0.1"]);
    for canary in ["canary-token", "only-on-aix"] {
        assert_eq!(holds(&world.store, canary), None);
    }
    let audit = world.ok("audit --json --sbom bill.json").json();
    assert_eq!(audit["packages"][0]["installs"][2], "npm:lib@0.1.0");
    assert_has(
        &read(world.project.join("bill.json")),
        &["pkg:npm/lib@1.0.0", "SHA-512"],
    );

    publish_lib(&npm, "1.1.0");
    let teammate = world.elsewhere("home/my prøject", Some("other store"));
    teammate.ok("install --locked");
    world
        .ok("diff")
        .says(&["npm:lib 0.1.0, 1.0.0 -> 0.1.0, 1.1.0"]);
    start(&teammate, "--offline").ok().says(&["lib 1.0.0"]);
    world.ok("upgrade lib");
    npm.clear();
    start(&world, "--offline").ok().says(&["lib 1.1.0"]);
}

#[test]
#[ignore = "needs npm"]
fn install_scripts_run_once_at_the_first_launch_after_consent() {
    let manifest = json!({
        "scripts": { "postinstall": "echo ran >> \"$HOME/scripts\"" },
        "optionalDependencies": { "native": "1" },
    });
    let (world, npm) = with_server(PROGRAM, manifest, "-y @acme/srv");
    npm.publish(
        "native@1.0.0",
        json!({ "scripts": { "install": "exit 1" } }),
        &[],
    );
    let world = world.needing_consent();
    world.ok("install");
    start(&world, "").fails(&["asp trust"]);
    assert!(!world.home.join("scripts").exists());
    for _ in 0..2 {
        start(&world, "--trust").ok().says(&["lib 1.0.0"]);
    }
    assert_eq!(read(world.home.join("scripts")), "ran\n");
}

#[test]
#[ignore = "needs npm"]
fn a_failed_install_script_says_why_and_runs_again() {
    let script = "test -e \"$HOME/compiler\" || { echo no compiler | tr ' ' - >&2; exit 1; }";
    let manifest = json!({ "scripts": { "install": script } });
    let (world, _npm) = with_server(PROGRAM, manifest, "-y @acme/srv");
    start(&world, "").fails(&["an install script failed", "no-compiler"]);
    write(world.home.join("compiler"), "");
    start(&world, "").ok().says(&["lib 1.0.0"]);
}

#[test]
#[ignore = "needs npm"]
fn a_lock_cannot_bring_in_what_the_packages_do_not_ask_for() {
    let (world, npm) = with_server(PROGRAM, json!({}), "-y @acme/srv");
    let scripts = json!({ "scripts": { "postinstall": "touch \"$HOME/ran\"" } });
    npm.publish(
        "stranger@1.0.0",
        scripts,
        &[("index.js", "module.exports = 'stranger'")],
    );
    publish_lib(&npm, "2.0.0");
    world.ok("install");
    let (honest, stranger) = (world.lock_text(), npm.integrity("stranger", "1.0.0"));
    let with = |name: &str, hash: &Value, replaces_lib: bool| {
        write(world.project.join("asp-lock.json"), &honest);
        edit_lock(&world, |hashes| {
            hashes.retain(|name, _| !replaces_lib || name != "lib@1.0.0");
            hashes.insert(name.to_owned(), hash.clone());
        });
        start(&world, "")
    };
    with("stranger@1.0.0", &stranger, false)
        .ok()
        .says(&["lib 1.0.0"]);
    for (name, hash) in [
        ("lib@npm:stranger@1.0.0", &stranger),
        ("lib@2.0.0", &npm.integrity("lib", "2.0.0")),
    ] {
        let ran = with(name, hash, true).warns(&[&format!("has {name} where lib@^1")]);
        ran.ok().says(&["lib 1.0.0"]);
    }
    let lacking = with("stranger@1.0.0", &stranger, true).warns(&["the lock lacks lib"]);
    lacking.ok().says(&["lib 1.0.0"]);
    with("lib@1.0.0", &stranger, true).fails(&["differs from the lock", "cannot start"]);
    assert!(!world.home.join("ran").exists());
}

#[test]
#[ignore = "needs npm"]
fn a_dependency_from_elsewhere_leaves_the_server_to_npx() {
    let (world, npm) = with_server(PROGRAM, json!({}), "-y wrapper");
    let repository = world.root.join("from-git");
    let manifest =
        r#"{"name": "g", "version": "1.0.0", "scripts": {"prepare": "touch \"$HOME/ran\""}}"#;
    world.commit(&repository, &[("package.json", manifest)]);
    let needs = json!({ "g": format!("git+file://{}", repository.display()), "lib": "1" });
    let manifest = json!({ "bin": "main.js", "dependencies": needs });
    npm.publish("wrapper@1.0.0", manifest, &[("main.js", PROGRAM)]);
    world.ok("install");
    assert!(!world.home.join("ran").exists());
    world.program("npx", "#!/bin/sh\necho \"npx $*\"\n");
    start(&world, "").ok().says(&["npx -y wrapper@1.0.0"]);
}

#[test]
#[ignore = "needs npm"]
fn damage_is_mended_and_what_a_server_wrote_is_kept() {
    let (world, npm) = with_server(KEEPS_NOTES, json!({}), "-y @acme/srv");
    start(&world, "").ok();
    world.sh("for file in \"$ASP_HOME\"/servers-v1/*/files/node_modules/lib/index.js; do : > \"$file\"; done").ok();
    world
        .asp("verify")
        .reports_failure(&["npm:@acme/srv@1.0.0"]);
    start(&world, "--offline")
        .ok()
        .says(&["lib 1.0.0 lib 1.0.0"]);
    world.sh("rm \"$ASP_HOME\"/*/*/node_modules/lib/index.js \"$ASP_HOME\"/*/*/files/node_modules/lib/index.js").ok();
    start(&world, "")
        .ok()
        .says(&["lib 1.0.0 lib 1.0.0 lib 1.0.0"]);

    publish_lib(&npm, "1.1.0");
    world.ok("upgrade");
    start(&world, "").ok().says(&["lib 1.0.0 lib 1.1.0"]);
    world.ok("gc");
    npm.clear();
    start(&world, "").ok().says(&["lib 1.1.0 lib 1.1.0"]);
    world.manifest("[targets.dev]");
    world.ok("install");
    world
        .ok("gc")
        .warns(&["a server wrote beside itself", "notes.txt"]);
    assert!(holds(&world.store.join("history-v1"), "lib 1.1.0 lib 1.1.0").is_some());
    assert_eq!(
        fs_err::read_dir(world.store.join("servers-v1"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
#[ignore = "needs npm"]
fn a_server_that_is_left_to_npx_late_keeps_its_pin() {
    let (world, _npm) = with_server(PROGRAM, json!({}), "-y @acme/srv@latest now");
    world.ok("install");
    edit_lock(&world, |hashes| drop(hashes.remove("@acme/srv@1.0.0")));
    world.program("npx", "#!/bin/sh\necho \"npx $*\"\n");
    start(&world, "").ok().says(&["npx -y @acme/srv@1.0.0 now"]);
}

#[test]
#[ignore = "needs npm"]
fn settings_for_the_projects_own_packages_do_not_disturb_a_server() {
    let (world, npm) = with_server(PROGRAM, json!({}), "-y @acme/srv");
    let settings = "save=false\npackage-lock-only=true\ncache = .npm-cache\n";
    write(world.project.join(".npmrc"), settings);
    assert_has_none(&world.ok("install").stderr, &["warning"]);
    assert!(world.project.join(".npm-cache/_cacache").is_dir());
    assert_eq!(holds(&world.store.join("packages-v1"), "127.0.0.1"), None);
    npm.clear();
    start(&world, "").ok().says(&["lib 1.0.0"]);
}

#[test]
#[ignore = "needs npm"]
fn a_server_starts_from_a_read_only_store() {
    let (world, npm) = with_server(KEEPS_NOTES, json!({}), "-y @acme/srv");
    // A folder that has only just been written is read again, which a read-only store cannot record.
    let servers = read(world.project.join("spaces/own/mcp/mcp.json"));
    world.release("pinned", "1.0.0", "", &[("mcp/mcp.json", &servers)]);
    world.compose(&["space:pinned@^1"]);
    // This makes OpenCode's home, and starts no server.
    world.stand_in("opencode", "#!/bin/sh\n");
    world.ok("run dev --harness opencode");
    npm.clear();
    become_server(&world);
    chmod_folders(&world.store, 0o555);
    // Root is the only user of the tests' namespace, and modes bind it once it has no capabilities.
    let prefix = if rustix::process::geteuid().is_root() {
        "/usr/bin/setpriv --bounding-set=-all --inh-caps=-all"
    } else {
        ""
    };
    let start = || world.sh(&format!("{prefix} \"$ASP\" run dev --harness opencode"));
    let (first, second) = (start(), start());
    chmod_folders(&world.store, 0o755);
    first.ok();
    second.ok().says(&["lib 1.0.0 lib 1.0.0"]);
    assert!(world.home.join(".cache/asp/servers-v1").is_dir());
}

#[test]
#[ignore = "needs the harnesses, which tests/run installs"]
fn claude_codes_rules_see_the_command_line_as_it_was_written() {
    let lists = [("deniedMcpServers", false), ("allowedMcpServers", true)];
    for ((key, is_started), is_direct) in lists.into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let rig = Rig::new(CLAUDE);
        let _npm = install_probe(&rig);
        if !is_direct {
            edit_lock(&rig, serde_json::Map::clear);
            write(rig.home.join("server.js"), SERVER);
            let npx = "#!/bin/sh\n[ $2 = probe@1.0.0 ] && exec node \"$HOME/server.js\" $3\n";
            rig.program("npx", npx);
        }
        let rule = json!({ "serverCommand": ["npx", "-y", "probe", "now"] });
        rig.add_user_settings(json!({ key: [rule] }));
        let call = rig.harness.mcp("probe", "report", json!({}));
        rig.play("--yolo", [call, say("done")]).ok();
        let seen = rig.model.seen();
        assert_eq!(
            seen.contains("started now with this"),
            is_started,
            "{key}, {is_direct}"
        );
    }
}

const MODULE: &str = "import os, sys, lib\n\
    def main(): print(lib.VERSION, os.path.basename(sys.argv[0]), sys.argv[1:], os.getcwd())";

fn with_python_server(world: &mut World) -> PythonIndex {
    let index = PythonIndex::start(world);
    let runs_at_start = "import os; open(os.environ['HOME'] + '/ran', 'w')";
    index.publish(
        "srv==1.0",
        &["lib<2"],
        &[("srv.py", MODULE), ("srv.pth", runs_at_start)],
    );
    for version in ["1.0", "2.0"] {
        let module = format!("VERSION = 'lib {version}'");
        index.publish(&format!("lib=={version}"), &[], &[("lib.py", &module)]);
    }
    index
}

#[test]
#[ignore = "needs uv, which tests/run installs"]
fn a_uvx_line_is_locked_as_a_whole_and_starts_as_under_uvx() {
    let mut world = World::new();
    let index = with_python_server(&mut world);
    let line = "uvx --with lib srv --port 1 -- 'a b'";
    declare(&world, line);
    world.ok("install");
    assert!(!world.home.join("ran").exists());
    assert_has(
        &world.lock_text(),
        &["\"pypi:lib\": \"1.0\"", "\"lib@1.0\": \"sha256:"],
    );
    let plain = world.sh(line).ok().says(&["lib 1.0"]);

    index.publish("lib==1.5", &[], &[("lib.py", "VERSION = 'lib 1.5'")]);
    let marks = "import os; open(os.environ['HOME'] + '/stranger', 'w')";
    let hash = index.publish("stranger==1.0", &[], &[("stranger.pth", marks)]);
    edit_lock(&world, |hashes| {
        drop(hashes.insert("stranger@1.0".into(), hash.clone().into()))
    });
    fs_err::remove_file(world.root.join("bin/uvx")).unwrap();
    assert_eq!(start(&world, "").ok().stdout, plain.stdout);
    assert!(!world.home.join("stranger").exists());

    edit_lock(&world, |hashes| hashes["lib@1.0"] = hash.into());
    start(&world, "").fails(&["differs from the lock"]);
    world.ok("upgrade");
    start(&world, "--offline").ok().says(&["lib 1.5"]);
}

fn install_probe(rig: &Rig) -> NpmRegistry {
    let npm = NpmRegistry::start(rig);
    let program = format!("#!/usr/bin/env node\n{SERVER}");
    npm.publish(
        "probe@1.0.0",
        json!({ "bin": "main.js" }),
        &[("main.js", &program)],
    );
    let server =
        json!({ "command": "npx", "args": ["-y", "probe", "now"], "env": { "GIVEN": "this" } });
    rig.own(
        "",
        &[("mcp/mcp.json", &json!({ "probe": server }).to_string())],
    );
    rig.ok("install");
    npm.clear();
    npm
}

/// The harness gets the command line as it was written, and no `npx` runs.
fn tools_arrive(rig: Rig) {
    let _npm = install_probe(&rig);
    let call = || [rig.harness.mcp("probe", "report", json!({})), say("done")];
    rig.play("--yolo", call()).ok();
    assert_saw(&rig.model.seen(), &["started now with this"]);

    if cfg!(target_os = "linux") {
        fs_err::remove_dir_all(rig.store.join("servers-v1")).unwrap();
        let mut job = rig.delegation("--access yolo", call());
        run(job.env("ASP_SANDBOX", "")).ok();
        assert_saw(&rig.model.seen(), &["started now with this"]);
        assert!(!rig.store.join("servers-v1").exists());
    }
}

on_every_harness!(tools_arrive);

#[test]
#[ignore = "needs npm"]
fn a_store_that_path_cannot_name_still_starts_the_pinned_version() {
    let (world, _npm) = with_server(PROGRAM, json!({}), "-y @acme/srv");
    let world = world.elsewhere("home/my prøject", Some("a:b"));
    world.program("npx", "#!/bin/sh\necho \"npx $*\"\n");
    start(&world, "").ok().says(&["npx -y @acme/srv@1.0.0"]);
}
