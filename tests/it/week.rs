//! The story of docs/team.md: three people, each with a machine of their own, share one repository.

use std::path::{Path, PathBuf};

use crate::support::{World, assert_has, assert_has_none, read, skill, text, write, write_all};

const APP: &str = "https://github.com/acme/app";
const REGISTRY: &str = "https://github.com/acme/registry";

/// Bare repositories that stand in for GitHub.
struct Host(World);

impl Host {
    fn new() -> Self {
        let host = Self(World::bare());
        host.create("acme/registry");
        host.push("acme/app", &[("README.md", "An app\n")]);
        host.push(
            "anthropics/skills",
            &[("skills/pdf/SKILL.md", &skill("pdf", "Reads PDFs"))],
        );
        host.release_superpowers("1");
        host
    }

    fn create(&self, name: &str) -> PathBuf {
        let dir = self.0.root.join("remotes").join(name);
        self.0.git(
            &self.0.root,
            &format!("init -q --bare -b main '{}'", text(&dir)),
        );
        dir
    }

    fn push(&self, name: &str, files: &[(&str, &str)]) {
        let (remote, checkout) = (self.create(name), self.0.root.join("checkouts").join(name));
        self.0.commit(&checkout, files);
        self.0
            .git(&checkout, &format!("push -q '{}' main", text(&remote)));
    }

    fn release_superpowers(&self, edition: &str) {
        let files = [
            (".claude-plugin/plugin.json", r#"{"name": "superpowers"}"#),
            ("commands/which.md", &format!("superpowers {edition}")),
        ];
        self.push("obra/superpowers", &files);
    }

    /// A new machine with a clone of the app.
    fn join(&self, name: &str) -> World {
        let person = World::new();
        let settings = format!(
            "[user]\nname = {name}\nemail = {name}@example.com\n[core]\neditor = true\n\
             [url \"{}/remotes/\"]\ninsteadOf = https://github.com/\n",
            text(&self.0.root)
        );
        write(person.home.join(".gitconfig"), settings);
        person.program("npm", "#!/bin/sh\necho '[{\"version\": \"1.2.3\"}]'\n");
        git(&person, &format!("clone -q {APP} ."));
        person
    }
}

#[track_caller]
fn git(person: &World, line: &str) -> String {
    person.git(&person.project, line)
}

fn push(person: &World) {
    person.commit(&person.project, &[]);
    git(person, "push -q origin HEAD:main");
}

/// The editions of the team's spaces in a bare run that may change no lock.
#[track_caller]
fn assert_runs(person: &World, wanted: &[&str]) {
    let plugins = person.plugins("--frozen");
    let files = plugins.iter().map(|dir| dir.join("commands/which.md"));
    let found: Vec<String> = files.filter(|file| file.exists()).map(read).collect();
    assert_eq!(found, wanted);
}

fn publish_checklist(platform: &World, version: &str) {
    let manifest = format!("schema = 1\nid = \"checklist\"\nversion = \"{version}\"\n");
    let files = [
        ("space.toml", &*manifest),
        ("commands/which.md", &format!("checklist {version}")),
    ];
    write_all(&platform.registry().join("spaces/checklist"), &files);
    platform.commit(&platform.registry(), &[]);
    platform.ok(&format!("repo publish checklist --tag v{version} --push"));
}

fn append(file: &Path, more: &str) {
    write(file, read(file) + more);
}

#[test]
fn three_people_share_one_repository_for_a_week() {
    let host = Host::new();
    let lead = host.join("lead");
    lead.ok("add obra/superpowers");
    assert_runs(&lead, &["superpowers 1"]);
    push(&lead);

    // The developer joins, and adds things that nobody else gets.
    let dev = host.join("dev");
    assert_runs(&dev, &["superpowers 1"]);
    dev.ok("add --local anthropics/skills pdf");
    dev.ok("add --global --mcp notes -- npx -y notes-server");
    assert_eq!(git(&dev, "status --porcelain"), "");
    let plugins = dev.plugins("");
    let arguments = dev.ok("run").stdout;
    let servers = arguments.lines().find(|line| line.ends_with("mcp.json"));
    assert_has(&read(servers.unwrap()), &["notes-server@1.2.3"]);
    assert!(plugins[2].join("skills/pdf/SKILL.md").exists());
    let local_lock = read(dev.project.join("asp-lock.local.json"));

    // The platform engineer starts the team's registry.
    let platform = host.join("platform");
    append(
        &platform.project.join("asp-targets.toml"),
        &format!("\n[registry]\nurl = \"{REGISTRY}\"\n"),
    );
    let clone = format!("repo init --clone {REGISTRY}");
    platform
        .asp("repo publish checklist --tag v1.0.0 --push")
        .fails(&[&clone]);
    platform.ok(&clone);
    platform.ok("spaces init checklist --version 1.0.0");
    publish_checklist(&platform, "1.0.0");
    platform.ok("add space:checklist@^1");
    push(&platform);

    // Both spaces get a new release, and each is upgraded on another branch.
    publish_checklist(&platform, "1.1.0");
    host.release_superpowers("2");
    for person in [&lead, &dev] {
        git(person, "pull -q");
        assert_runs(person, &["superpowers 1", "checklist 1.0.0"]);
    }
    lead.ok("upgrade superpowers");
    push(&lead);
    git(&dev, "switch -q -c merged");
    dev.ok("upgrade checklist");
    git(&dev, "commit -q -a -m upgrade");
    git(&dev, "branch rebased");
    git(&dev, "fetch -q");

    // Neither a merge nor a rebase takes what was released since.
    host.release_superpowers("3");
    for (branch, verb) in [("merged", "merge"), ("rebased", "rebase")] {
        git(&dev, &format!("switch -q {branch}"));
        dev.sh(&format!("git {verb} origin/main"))
            .reports_failure(&["CONFLICT"]);
        dev.asp("run").fails(&["conflict markers", "`asp install`"]);
        dev.ok("install");
        git(&dev, "add asp-lock.json");
        git(&dev, &format!("{verb} --continue"));
        assert_runs(&dev, &["superpowers 2", "checklist 1.1.0"]);
    }
    assert_eq!(read(dev.project.join("asp-lock.local.json")), local_lock);
    assert_has_none(&dev.lock_text(), &["pdf", "notes"]);
    push(&dev);
    git(&lead, "pull -q");
    assert_runs(&lead, &["superpowers 2", "checklist 1.1.0"]);

    // The new checklist is withdrawn.
    platform.ok("repo yank checklist 1.1.0 --reason 'skips the tests' --push");
    let warning = ["checklist 1.1.0 was yanked", "skips the tests"];
    lead.ok("outdated").warns(&warning);
    lead.ok("install --locked").warns(&warning);
    host.join("newcomer").ok("run --frozen").warns(&warning);
    lead.ok("upgrade checklist");
    assert_runs(&lead, &["superpowers 2", "checklist 1.0.0"]);

    // What is locked outlives a clean-up, and needs no network.
    dev.ok("gc");
    fs_err::rename(host.0.root.join("remotes"), host.0.root.join("gone")).unwrap();
    assert_eq!(dev.plugins("--offline --frozen --harness claude").len(), 4);
    dev.ok("install --offline --locked --harness codex");
}
