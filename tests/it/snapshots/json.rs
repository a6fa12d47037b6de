//! `--json` of the commands for projects, registries and the machine.

use super::transcript::Transcript;
use super::versioned_program;
use crate::support::{World, force_remove, skill, text, write_all};

const SERVER: (&str, &str) = (
    "mcp/mcp.json",
    r#"{"mcpServers": {"db": {"command": "db", "args": ["--local"]}}}"#,
);
const HOOK: (&str, &str) = (
    "hooks/hooks.json",
    r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo stop"}]}]}}"#,
);

/// A project with a registry space, that space's dependency, and a space of its own.
fn project() -> World {
    let world = World::new();
    world.release("base", "1.0.0", "", &[]);
    world.release(
        "tools",
        "1.0.0",
        "description = 'Tools'\n[deps]\nspaces = ['space:base@^1']",
        &[(
            "skills/search/SKILL.md",
            &skill("search", "Searches the code"),
        )],
    );
    world.space(
        "own",
        "[settings.permissions]\nallow = ['Read']\n[settings.env]\nMODE = 'fast'",
        &[SERVER, HOOK, ("AGENT.md", "Be brief.\n")],
    );
    world.manifest("[targets.dev]\ndescription = 'Daily work'\ncompose = ['space:tools@^1', 'space:project:own']");
    world
}

#[test]
fn inspecting() {
    let world = project();
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "list --json",
        "install --json",
        "install --json",
        "list --json",
        "explain --json",
        "explain dev --harness pi --format json",
        "describe --json",
        "describe dev --harness codex --json",
        "lint --json",
    ]);
    transcript.section("asp-lock.json", &world.lock_text());
    world.space("broken", "", &[("skills/bad/SKILL.md", "No frontmatter")]);
    transcript.asp("lint ./spaces/broken --json");
    transcript.assert_matches("json/inspecting");
}

#[test]
fn reviewing_a_branch() {
    let world = World::new();
    world.release("tools", "1.0.0", "", &[HOOK]);
    world.own("", &[]);
    world.ok("install");
    world.commit(&world.project, &[]);
    world.manifest(
        "[policy]\ndeny = [\"hook:*\"]\n[[waive]]\ncode = \"W214\"\nreason = \"Known\"\n\
         [targets.dev]\nyolo = true\ncompose = [\"space:project:own\", \"space:tools@^1\"]",
    );
    let mut transcript = Transcript::new(&world);
    transcript.each(&["diff --base HEAD --json", "audit --json"]);
    transcript.assert_matches("json/branch");
}

#[test]
fn editing() {
    let world = World::new();
    world.release("tools", "1.0.0", "", &[HOOK]);
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "init --json",
        "add space:tools@^1 --json",
        "add space:tools@^1 --no-install --json",
        "build --output out --json",
        "export dev --output market --json",
        "remove tools --json",
        "remove tools --json",
        "init --json",
    ]);
    transcript.assert_matches("json/editing");
}

#[test]
fn upgrading() {
    let world = project();
    world.ok("install");
    let mut transcript = Transcript::new(&world);
    transcript.each(&["outdated --json", "diff --json", "upgrade --json"]);
    world.release(
        "tools",
        "1.1.0",
        "[deps]\nspaces = ['space:extra@^1']",
        &[HOOK],
    );
    world.release("tools", "2.0.0", "", &[]);
    world.release("extra", "1.0.0", "", &[]);
    transcript.each(&[
        "outdated --json",
        "diff --json",
        "diff --patch --json",
        "upgrade --json",
    ]);
    transcript.assert_matches("json/upgrading");
}

#[test]
fn store() {
    let world = project();
    world.ok("install");
    let mut transcript = Transcript::new(&world);
    transcript.asp("verify --json");
    let plugins = world.bundle("dev", "claude").join("plugins");
    force_remove(&plugins.join("000-base/commands/which.md"));
    transcript.each(&["verify --json", "verify --repair --json"]);
    world.compose(&["space:base@^1"]);
    world.ok("install");
    transcript.each(&["gc --dry-run --json", "gc --json"]);
    transcript.assert_matches("json/store");
}

#[test]
fn sources() {
    let world = World::new();
    world.own("", &[]);
    let source = world.root.join("market");
    world.commit(
        &source,
        &[("skills/pdf/SKILL.md", &skill("pdf", "Reads PDFs"))],
    );
    let url = format!("file://{}", text(&source));
    let mut transcript = Transcript::new(&world);
    transcript.asp(&format!("add {url} --list --json"));
    world.ok(&format!("add {url} pdf"));
    transcript.each(&["list --json", "explain dev --json"]);
    world.commit(
        &source,
        &[("skills/pdf/SKILL.md", &skill("pdf", "Writes PDFs"))],
    );
    transcript.each(&["outdated --json", "diff --json", "upgrade --json"]);
    transcript.assert_matches("json/sources");
}

#[test]
fn registry() {
    let world = World::new();
    world.author("tools", "1.0.0", "description = 'Tools'", &[]);
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "repo publish tools --tag v1.0.0 --dry-run --json",
        "repo publish tools --tag v1.0.0 --json",
        "repo publish tools --tag v1.0.0 --json",
        "repo dist-tag tools beta v1.0.0 --json",
        "repo tags tools --json",
        "repo tags nope --json",
        "repo status --json",
        "spaces list --json",
    ]);
    write_all(
        &world.registry(),
        &[
            ("spaces/tools/commands/which.md", "Changed"),
            ("notes.txt", ""),
        ],
    );
    transcript.asp("repo status --json");
    transcript.assert_matches("json/registry");
}

#[test]
fn import() {
    let world = World::new();
    write_all(
        &world.home,
        &[
            (
                ".claude/settings.json",
                r#"{"env": {"DB_PASSWORD": "secret", "MODE": "fast"}, "permissions": {"deny": ["Bash(rm *)"]}, "theme": "dark"}"#,
            ),
            (".claude.json", SERVER.1),
            (".claude/CLAUDE.md", "Be brief.\n"),
            (".claude/commands/ship.md", "Ship it.\n"),
        ],
    );
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "import --from claude --name mine --team --dry-run --json",
        "import --from claude --name mine --team --json",
        "import --from claude --name mine --team --json",
    ]);
    transcript.assert_matches("json/import");
}

#[test]
fn machine() {
    let world = World::bare();
    let mut transcript = Transcript::new(&world);
    transcript.each(&["doctor --json", "setup --json"]);
    versioned_program(&world, "claude", "2.0.1");
    versioned_program(&world, "codex", "no-version");
    world.own("", &[]);
    world.ok("install");
    world.commit(&world.project, &[]);
    transcript.each(&[
        "harnesses --json",
        "doctor --json",
        "setup --json",
        "setup --enable-review-gate --target dev --harness claude --model small --json",
        "setup --disable-review-gate --json",
    ]);
    transcript.assert_matches("json/machine");
}

#[test]
fn failures() {
    let world = World::new();
    let mut transcript = Transcript::new(&world);
    for command in [
        "install",
        "add ./missing --list",
        "upgrade",
        "outdated",
        "diff",
        "list",
        "list --nope",
        "explain",
        "describe",
        "lint",
        "verify",
        "gc --nope",
        "repo dist-tag nope stable v1.0.0",
        "setup --harness nope",
        "delegate nope task",
        "delegate --nope",
        "delegate --tasks missing.txt",
        "review",
        "adversarial-review",
        "rescue --resume=nope task",
        "jobs status nope",
        "jobs logs nope",
        "jobs result",
        "jobs cancel nope",
        "jobs diff",
        "jobs apply",
        "jobs prune nope",
        "jobs status --nope",
        "code list",
        "code chat -q hello",
        "code unlock",
        "code-insiders list",
    ] {
        let ran = transcript.asp(&format!("{command} --json"));
        assert_eq!(ran.code, Some(1), "asp {command} --json");
    }
    transcript.assert_matches("json/failures");
}
