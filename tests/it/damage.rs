//! What a power cut can do to `ASP_HOME`, done to each of its files and links in turn.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::copies::{add, with_plugin};
use crate::faults::{Dice, rounds};
use crate::support::{World, chmod, contents, force_remove, harnesses, holds, read, write_all};

const NPM: &str = "#!/bin/sh\nmkdir -p node_modules/a; echo 'the code' >node_modules/a/index.js\n";

/// The folders that a harness is given.
const DELIVERED: [&str; 2] = ["copies-v1", "homes-v1"];

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// A plugin with a guard, a server and packages, a space with a rule, and a user who is logged in.
fn full_machine() -> World {
    let hook = json!({ "type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/guard.sh" });
    let hooks = json!({ "hooks": { "PreToolUse": [{ "hooks": [hook] }] } }).to_string();
    let world = with_plugin(&[
        ("hooks/hooks.json", &hooks),
        ("guard.sh", "echo no >&2\nexit 2\n"),
        (".mcp.json", r#"{"s": {"command": "server"}}"#),
        ("package.json", r#"{"dependencies": {"a": "1.0.0"}}"#),
        ("package-lock.json", r#"{"lockfileVersion": 3}"#),
    ]);
    world.program("npm", NPM);
    world.own("[settings.permissions]\ndeny = ['Bash(git push *)']", &[]);
    add(&world);
    world.ok("trust");
    let codex = "model = 'mine'\nmodel_provider = 'corp'\n[model_providers.corp]\nname = 'c'\n";
    let own_files = [
        (".claude/settings.json", r#"{"model": "mine"}"#),
        (".codex/auth.json", r#"{"token": "codex"}"#),
        (".codex/config.toml", codex),
        (".copilot/config.json", r#"{"copilotTokens": {"a": "b"}}"#),
        (".gemini/oauth_creds.json", r#"{"token": "gemini"}"#),
    ];
    write_all(&world.home, &own_files);
    world
}

fn regular_files(dir: &Path) -> Files {
    let walk = walkdir::WalkDir::new(dir).into_iter().flatten();
    walk.filter(|entry| entry.file_type().is_file())
        .map(|entry| (entry.path().to_owned(), fs_err::read(entry.path()).unwrap()))
        .collect()
}

/// Each link below `dir`, with its target.
fn links(dir: &Path) -> BTreeMap<PathBuf, PathBuf> {
    let walk = walkdir::WalkDir::new(dir).into_iter().flatten();
    walk.filter_map(|entry| Some((entry.path().to_owned(), entry.path().read_link().ok()?)))
        .collect()
}

/// Whether a harness reads the file. The others are asp's own notes, which hold times and inodes.
fn is_delivered(world: &World, file: &Path) -> bool {
    let inner = file.strip_prefix(&world.store).unwrap();
    let is_beside_copies = inner.starts_with("copies-v1") && inner.iter().count() == 3;
    DELIVERED.iter().any(|area| inner.starts_with(area))
        && !is_beside_copies
        && !inner.to_string_lossy().contains("/.asp-")
}

/// Gives `file` these bytes in place, or removes it, as a crash would: whatever its mode says.
fn set(file: &Path, bytes: Option<&[u8]>) {
    chmod(file.parent().unwrap(), 0o755);
    let mode = file.metadata().ok().map(|found| found.permissions());
    let Some(bytes) = bytes else {
        return fs_err::remove_file(file).unwrap();
    };
    if mode.is_some() {
        chmod(file, 0o600);
    }
    fs_err::write(file, bytes).unwrap();
    if let Some(mode) = mode {
        fs_err::set_permissions(file, mode).unwrap();
    }
}

#[test]
fn the_next_run_gets_the_right_files_whichever_one_is_damaged() {
    let world = full_machine();
    // Each file of the store, with the first harness that has needed it.
    let mut owners: BTreeMap<PathBuf, &str> = BTreeMap::new();
    for harness in harnesses::programs() {
        world.ok(&format!("run dev --harness {}", harness.id));
        for file in regular_files(&world.store).into_keys() {
            owners.entry(file).or_insert(harness.id);
        }
    }
    let mut right = regular_files(&world.store);
    right.retain(|file, _| is_delivered(&world, file));
    let own_files = contents(&world.home);
    assert!(right.len() > 60, "only {} files are delivered", right.len());

    let mut dice = Dice::new();
    for (file, harness) in &owners {
        let line = format!("run dev --harness {harness}");
        let first = dice.below(3);
        for damage in first..first + rounds(1, 3) {
            world.ok(&line);
            let Ok(whole) = fs_err::read(file) else {
                continue;
            };
            let left = [Some(&whole[..0]), Some(&whole[..whole.len() / 2]), None][damage % 3];
            set(file, left);
            // An intact working copy would spare the run a look at the store.
            if !DELIVERED
                .iter()
                .any(|area| file.starts_with(world.store.join(area)))
            {
                force_remove(&world.store.join("copies-v1"));
            }

            let ran = world.asp(&line);
            let case = format!("{} after damage {damage} to {file:?}", ran.stderr);
            if ran.code == Some(0) {
                for (path, bytes) in right.iter().filter(|(path, _)| owners[*path] == *harness) {
                    assert_eq!(
                        fs_err::read(path).ok().as_ref(),
                        Some(bytes),
                        "{path:?}: {case}"
                    );
                }
            } else {
                // Only what cannot be rebuilt may stop a run.
                assert!(file.starts_with(world.store.join("trust-v1")), "{case}");
                ran.fails(&[&file.file_name().unwrap().to_string_lossy()]);
            }
            assert!(contents(&world.home) == own_files, "{case}");
            if file.parent().unwrap().exists() && fs_err::read(file).ok().as_deref() == left {
                set(file, Some(&whole));
            }
        }
    }
}

#[test]
fn the_next_run_gets_the_right_links_whichever_one_is_lost() {
    let world = full_machine();
    let own_files = regular_files(&world.home);
    let mut known = BTreeMap::new();
    for harness in harnesses::programs() {
        let line = format!("run dev --harness {}", harness.id);
        world.ok(&line);
        let mut new = links(&world.store);
        new.retain(|link, _| !known.contains_key(link));
        for link in new.keys() {
            set(link, None);
            let case = format!("{} after the loss of {link:?}", world.ok(&line).stderr);
            for (link, target) in new.iter().filter(|(link, _)| is_delivered(&world, link)) {
                assert_eq!(link.read_link().ok().as_ref(), Some(target), "{case}");
            }
            assert!(regular_files(&world.home) == own_files, "{case}");
        }
        known.extend(new);
    }
    for login in ["auth.json", "oauth_creds.json"] {
        assert!(known.keys().any(|link| link.ends_with(login)), "{login}");
    }
}

fn cut_stored_skill(world: &World) {
    let snapshots = world.store.join("snapshots-v1");
    set(
        &snapshots.join(holds(&snapshots, "LAST LINE").unwrap()),
        Some(b"cut"),
    );
}

#[test]
fn nothing_is_written_from_a_damaged_snapshot() {
    let world = with_plugin(&[("skills/s/notes.md", "LAST LINE")]);
    add(&world);
    for (line, folder) in [
        ("sync --for claude", ".claude"),
        ("build dev --output built", "built"),
        ("export dev --output exported", "exported"),
    ] {
        cut_stored_skill(&world);
        world.ok(line).warns(&["is damaged"]);
        assert!(
            holds(&world.project.join(folder), "LAST LINE").is_some(),
            "{line}"
        );
    }
}

#[test]
fn offline_and_without_a_good_copy_a_run_stops() {
    let world = with_plugin(&[("skills/s/notes.md", "LAST LINE")]);
    add(&world);
    cut_stored_skill(&world);
    force_remove(&world.store.join("mirrors-v1"));
    force_remove(&world.root.join("plugin"));
    world
        .asp("run dev --frozen")
        .fails(&["is damaged", "plugin/p"]);
}

#[test]
fn a_repair_mends_packages_and_leaves_a_plugins_patch() {
    let world = full_machine();
    let plugin = world.plugins("dev").pop().unwrap();
    let code = plugin.join("node_modules/a/index.js");
    set(&code, Some(b"the"));
    world
        .asp("verify")
        .reports_failure(&["packages of p are damaged"]);
    world.ok("verify --repair");
    assert_eq!(read(&code), "the code\n");
    set(&code, Some(b"patched"));
    world.ok("run dev");
    assert_eq!(read(&code), "patched");
}
