//! Projects, sources and registries in each of git's formats, and behind each kind of HTTP server.

use std::path::Path;

use crate::support::agent::answering;
use crate::support::git_server::{Protocol, serve};
use crate::support::{World, assert_has, force_remove, read, skill, text, write};

/// How objects are named, and how refs are kept.
type Format = (&'static str, &'static str);

const OLD: Format = ("sha1", "files");
const NEW: Format = ("sha256", "reftable");
const FORMATS: [Format; 4] = [OLD, ("sha1", "reftable"), ("sha256", "files"), NEW];

fn init(world: &World, dir: &Path, (objects, refs): Format) {
    fs_err::create_dir_all(dir.join(".git")).unwrap();
    force_remove(&dir.join(".git"));
    let line = format!("init -q -b main --object-format={objects} --ref-format={refs}");
    world.git(dir, &line);
}

/// The user's git prefers what the repository does not have.
fn prefer_the_opposite(world: &mut World, (objects, refs): Format) {
    let objects = if objects == OLD.0 { NEW.0 } else { OLD.0 };
    let refs = if refs == OLD.1 { NEW.1 } else { OLD.1 };
    world.set("GIT_DEFAULT_HASH", objects);
    let settings = format!("[init]\ndefaultRefFormat = {refs}\n");
    write(world.home.join(".gitconfig"), settings);
}

/// Fills the source `kit`, and returns its commit.
fn commit_kit(world: &World, words: &str) -> String {
    let kit = world.root.join("kit");
    let files = [
        (".claude-plugin/plugin.json", r#"{"name":"kit"}"#),
        ("commands/which.md", words),
        ("skills/one/SKILL.md", &skill("one", "One")),
    ];
    world.commit(&kit, &files);
    world.git(&kit, "update-server-info");
    world.git(&kit, "rev-parse HEAD")
}

#[test]
fn a_source_of_any_format_gives_the_same_space() {
    let mut hashes = Vec::new();
    for format in FORMATS {
        let mut world = World::new();
        prefer_the_opposite(&mut world, format);
        let kit = world.root.join("kit");
        init(&world, &kit, format);
        let first = commit_kit(&world, "first");
        world.ok("init");
        world.compose(&[]);
        world.ok(&format!("add 'file://{}'", text(&kit)));
        let lock: serde_json::Value = serde_json::from_str(&world.lock_text()).unwrap();
        assert_eq!(lock["lockfileVersion"], 2);
        let space = lock["spaces"].as_object().unwrap().values().next().unwrap();
        assert_eq!(space["commit"], first);
        hashes.push(space["integrity"].clone());
        world.ok("verify");

        commit_kit(&world, "second");
        let teammate = world.elsewhere("home/my prøject", Some("second"));
        assert_eq!(teammate.delivered("dev --frozen"), ["first"]);
        world.ok("upgrade");
        world.ok("gc");
        assert_eq!(world.delivered("dev --offline"), ["second"]);
        // Forty digits are a whole id in one format, and a short one in the other.
        for digits in [7, 40, first.len()] {
            world.manifest(&format!(
                "[sources.kit]\ngit = 'file://{}'\nref = '{}'\n\
                 [targets.dev]\ncompose = ['space:kit/kit']",
                text(&kit),
                &first[..digits]
            ));
            assert_eq!(world.delivered("dev"), ["first"], "{format:?} {digits}");
        }
    }
    assert!(hashes.iter().all(|hash| *hash == hashes[0]), "{hashes:?}");
}

#[test]
fn a_registry_of_any_format_is_published_to_and_installed_from() {
    for format in FORMATS {
        let mut world = World::new();
        prefer_the_opposite(&mut world, format);
        let (registry, remote) = (world.registry(), world.root.join("remote.git"));
        init(&world, &registry, format);
        world.author("a", "1.0.0", "", &[]);
        let clone = format!(
            "clone -q --bare --ref-format={} . ../../remote.git",
            format.1
        );
        world.git(&registry, &clone);
        world.git(&registry, "remote add origin ../../remote.git");
        world.ok("repo publish a --tag v1.0.0 --dist-tag stable --push");
        world.author("a", "1.1.0", "", &[]);
        world.ok("repo publish a --tag v1.1.0 --push");
        world.compose(&["space:a@^1"]);
        assert_eq!(world.delivered("dev"), ["a 1.1.0"]);
        assert_has(&world.lock_text(), &["\"lockfileVersion\": 1"]);
        world.ok("verify");

        let cloner = world.elsewhere("home/my prøject", Some("second"));
        cloner.ok(&format!("repo init --clone '{}'", text(&remote)));
        assert_eq!(cloner.delivered("dev --frozen"), ["a 1.1.0"]);

        let by_url = world.elsewhere("other", Some("third"));
        by_url.manifest(&format!(
            "[registry]\nurl = '{}'\n[targets.dev]\ncompose = ['space:a@^1']",
            text(&remote)
        ));
        assert_eq!(by_url.delivered("dev"), ["a 1.1.0"]);
        world.ok("repo yank a v1.1.0 --push");
        for user in [&world, &cloner, &by_url] {
            user.ok("upgrade");
            assert_eq!(user.delivered("dev"), ["a 1.0.0"], "{format:?}");
        }

        // The warm path starts no git.
        world.ok("run dev");
        fs_err::remove_file(world.root.join("bin/git")).unwrap();
        assert_eq!(world.delivered("dev"), ["a 1.0.0"]);
    }
}

#[test]
fn an_empty_remote_of_the_new_format_becomes_a_registry() {
    let world = World::new();
    let line = "init -q --bare --object-format=sha256 --ref-format=reftable remote.git";
    world.git(&world.root, line);
    world.ok("repo init --clone ../../remote.git");
    world.author("a", "1.0.0", "", &[]);
    world.ok("repo publish a --tag v1.0.0 --push");
    let tags = world.git(&world.root.join("remote.git"), "tag");
    assert_has(&tags, &["space/a/v1.0.0"]);
}

#[test]
fn an_old_git_clones_an_empty_remote_in_its_format() {
    for format in [OLD.0, NEW.0] {
        let world = World::new();
        let line = format!("init -q --bare --object-format={format} remote.git");
        world.git(&world.root, &line);
        // Before 2.41, a clone of an empty remote has the format that `git init` would choose.
        let git = fs_err::canonicalize(world.root.join("bin/git")).unwrap();
        let (git, url) = (
            text(&git),
            format!("file://{}/remote.git", text(&world.root)),
        );
        let clone =
            format!("'{git}' init -q \"$2\" && exec '{git}' -C \"$2\" remote add origin '{url}'");
        let script =
            format!("#!/bin/sh\ncase \"$*\" in *' clone '*) {clone};; esac\nexec '{git}' \"$@\"\n");
        world.program("git", &script);
        world.ok(&format!("repo init --clone '{url}'"));
        world.author("a", "1.0.0", "", &[]);
        world.ok("repo publish a --tag v1.0.0 --push");
        let tags = world.git(&world.root.join("remote.git"), "tag");
        assert_has(&tags, &["space/a/v1.0.0"]);
    }
}

#[test]
fn a_single_branch_clone_fetches_its_base_from_any_server() {
    for protocol in [Protocol::Smart, Protocol::Dumb] {
        let world = World::new();
        let (host, origin) = (serve(&world, protocol), world.elsewhere("origin", None));
        init(&world, &origin.project, OLD);
        for (branch, file) in [("main", "commands/old.md"), ("topic", "commands/fresh.md")] {
            world.git(&origin.project, &format!("checkout -qB {branch}"));
            origin.own("", &[(file, "words")]);
            origin.ok("install");
            world.commit(&origin.project, &[]);
        }
        world.git(&origin.project, "update-server-info");
        let clone = format!("clone -q --single-branch {host}/origin/.git ci");
        world.git(&world.root, &clone);
        let ci = world.elsewhere("ci", None);
        ci.ok("audit --base main");
        ci.ok("diff --base origin/main").says(&["fresh"]);
        ci.asp("diff --base none").fails(&["has no revision"]);
    }
}

#[test]
fn a_project_of_any_format_is_compared_audited_and_reviewed() {
    for format in FORMATS {
        let verdict = r#"{"verdict":"approve","summary":"Fine","findings":[]}"#;
        let mut world = World::with_agent(&answering(verdict));
        prefer_the_opposite(&mut world, format);
        init(&world, &world.project, format);
        world.own("", &[("commands/old.md", "old")]);
        world.ok("install");
        world.commit(&world.project, &[("AGENTS.md", "Mind the gap")]);
        world.git(&world.project, "checkout -qb topic");
        world.own("", &[("commands/fresh.md", "fresh words")]);
        world.ok("install");
        world.commit(&world.project, &[]);

        let url = format!("'file://{}'", text(&world.project));
        let clone = format!("clone -q --depth 1 --ref-format={} {url} ci", format.1);
        world.git(&world.root, &clone);
        world.git(&world.project, "worktree add -q --detach ../../linked");
        let (shallow, linked) = (world.elsewhere("ci", None), world.elsewhere("linked", None));
        for (place, base) in [
            (&world, "main"),
            (&linked, "main"),
            (&shallow, "origin/main"),
        ] {
            place.ok(&format!("diff --base {base}")).says(&["fresh"]);
            place.ok(&format!("audit --base {base} --sbom ../bom.json"));
        }
        for place in [&world, &linked] {
            place.ok("review --base main");
            assert_has(&world.last_task(), &["+fresh words", "Mind the gap"]);
            write(place.project.join("AGENTS.md"), "edited");
            place.ok("review");
            assert_has(&world.last_task(), &["+edited"]);
        }
    }
}

#[test]
fn a_submodule_of_the_new_format_is_part_of_its_space() {
    let world = World::new();
    let (kit, inner) = (world.root.join("kit"), world.root.join("inner"));
    init(&world, &inner, NEW);
    world.commit(&inner, &[("SKILL.md", &skill("two", "From inside"))]);
    init(&world, &kit, NEW);
    let line = "-c protocol.file.allow=always submodule add -q ../inner skills/two";
    world.git(&kit, line);
    commit_kit(&world, "first");
    world.compose(&[]);
    world.ok(&format!("add 'file://{}' kit", text(&kit)));
    let file = world.plugins("dev")[0].join("skills/two/SKILL.md");
    assert_has(&read(file), &["From inside"]);
    world.ok("verify");
}

#[test]
fn a_source_that_moves_to_another_format_can_be_upgraded() {
    let world = World::new();
    let kit = world.root.join("kit");
    commit_kit(&world, "first");
    world.compose(&[]);
    world.ok(&format!("add 'file://{}'", text(&kit)));
    init(&world, &kit, NEW);
    commit_kit(&world, "second");
    world.ok("upgrade");
    assert_eq!(world.delivered("dev"), ["second"]);
}

#[test]
fn plain_http_serves_sources_and_registries() {
    for protocol in [Protocol::Smart, Protocol::Dumb] {
        for (format, is_packed) in [(OLD, false), (OLD, true), (NEW, false), (NEW, true)] {
            let world = World::new();
            let (host, kit) = (serve(&world, protocol), world.root.join("kit"));
            init(&world, &kit, format);
            init(&world, &world.registry(), format);
            world.release("a", "1.0.0", "", &[]);
            world.git(&world.registry(), "clone -q --bare . ../../registry.git");
            commit_kit(&world, "first");
            for dir in [&kit, &world.root.join("registry.git")] {
                if is_packed {
                    world.git(dir, "repack -adq");
                }
                world.git(dir, "update-server-info");
            }
            world.manifest(&format!(
                "[registry]\nurl = '{host}/registry.git'\n[targets.dev]\ncompose = ['space:a@^1']"
            ));
            world.ok(&format!("add {host}/kit/.git kit"));
            commit_kit(&world, "second");
            let teammate = world.elsewhere("home/my prøject", Some("second"));
            assert_eq!(teammate.delivered("dev --frozen"), ["a 1.0.0", "first"]);
            world.ok("upgrade");
            assert_eq!(world.delivered("dev"), ["a 1.0.0", "second"]);
            world.ok("verify");
        }
    }
}
