//! Searching, the list of marketplaces, and adding what was found.

use serde_json::{Value, json};

use crate::support::{
    World, assert_has, assert_has_none, contents, finish, holds, link, read, skill, spawn, text,
    write,
};

const DEFAULTS: [&str; 5] = [
    "claude-plugins-official",
    "anthropic-agent-skills",
    "openai-curated",
    "copilot-plugins",
    "awesome-copilot",
];

/// A machine on which GitHub is the folder `host`, and git may reach nothing but folders.
fn machine() -> World {
    let mut world = World::new();
    world.set("GIT_ALLOW_PROTOCOL", "file");
    let rewrite = format!(
        "[url \"file://{}/host/\"]\ninsteadOf = https://github.com/\n",
        text(&world.root)
    );
    write(world.home.join(".gitconfig"), rewrite);
    world
}

fn without_defaults() -> World {
    let world = machine();
    write(
        world.store.join("marketplaces.toml"),
        format!("schema = 1\nremoved = {DEFAULTS:?}\n"),
    );
    world
}

/// Commits a marketplace whose plugins each have a command, and the given name and description.
fn publish(world: &World, repository: &str, name: &str, plugins: &[(&str, &str)]) {
    let dir = world.root.join("host").join(repository);
    let mut entries = Vec::new();
    for (name, description) in plugins {
        write(dir.join(name).join("commands/which.md"), name);
        entries.push(
            json!({ "name": name, "description": description, "source": format!("./{name}") }),
        );
    }
    let listing = json!({ "name": name, "plugins": entries }).to_string();
    world.commit(&dir, &[(".claude-plugin/marketplace.json", &listing)]);
}

fn column(rows: &Value, key: &str) -> Vec<String> {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[key].as_str().unwrap().to_owned())
        .collect()
}

fn commands(world: &World, arguments: &str) -> Vec<String> {
    column(
        &world.ok(&format!("search {arguments} --json")).json()["hits"],
        "command",
    )
}

fn listed(world: &World) -> Vec<String> {
    column(
        &world.ok("marketplace list --json").json()["marketplaces"],
        "name",
    )
}

#[test]
fn a_search_ranks_the_registry_the_sources_and_the_marketplaces() {
    let world = without_defaults();
    world.ok("repo init");
    world.release("lint-rules", "1.2.0", "description = 'Ours'", &[]);
    world.commit(
        &world.root.join("host/acme/skills"),
        &[("skills/tidy/SKILL.md", &skill("tidy", "Lints prose"))],
    );
    publish(
        &world,
        "acme/market",
        "Acme Tools",
        &[("linter", "Checks"), ("lint", "Checks"), ("other", "No")],
    );
    world.manifest("[sources]\nskills = { git = 'https://github.com/acme/skills' }\n[targets.dev]\ncompose = []");
    world
        .ok("marketplace add acme/market")
        .says(&["acme-tools", "3 things"]);

    let found = commands(&world, "LINT");
    assert_eq!(
        found,
        [
            "asp add lint@acme-tools",
            "asp add 'space:lint-rules@^1.2.0'",
            "asp add linter@acme-tools",
            "asp add space:skills/tidy"
        ]
    );
    assert_eq!(commands(&world, "lint prose"), found[3..]);
    assert_eq!(commands(&world, "lint --marketplace acme-tools").len(), 2);
    world.ok("search lint --limit 1").says(&[
        "lint (plugin in acme-tools)",
        "Holds 1 command",
        "3 more",
    ]);
    world
        .ok("search nothing-like-it")
        .says(&["Nothing matches"]);
    world.asp("search ' .'").fails(&["no word"]);

    for command in &found {
        world
            .ok(command.strip_prefix("asp ").unwrap())
            .says(&["Added"]);
    }
    assert_eq!(world.plugins("dev").len(), 4);
    // The marketplace is a source now too, and still gives each hit once.
    assert_eq!(commands(&world, "lint"), found);
    world.ok("repo yank lint-rules 1.2.0");
    assert_eq!(commands(&world, "lint").len(), 3);
}

#[test]
fn a_hit_says_what_it_holds() {
    let world = without_defaults();
    let listing = json!({ "name": "m", "plugins": [
        { "name": "kit-full", "source": "./full", "keywords": ["everything"] },
        { "name": "kit-picked", "source": "./", "skills": ["./full/skills/a"], "description": "\u{1b}[2J" },
        { "name": "kit-far", "source": { "source": "github", "repo": "far/away" } },
        { "name": "kit-npm", "source": { "source": "npm", "package": "kit" } },
    ] });
    world.commit(
        &world.root.join("host/acme/m"),
        &[
            (".claude-plugin/marketplace.json", &listing.to_string()),
            (
                "full/.claude-plugin/plugin.json",
                r#"{"name": "kit-full", "description": "All of it", "skills": "./skills/"}"#,
            ),
            ("full/skills/a/SKILL.md", &skill("a", "A")),
            ("full/skills/b/SKILL.md", &skill("b", "B")),
            ("full/agents/x.md", "X"),
            ("full/hooks/hooks.json", "{}"),
            ("full/.mcp.json", "{}"),
        ],
    );
    world.ok("marketplace add acme/m");
    let shown = world.ok("search kit").says(&[
        "All of it\n  Holds 2 skills, 1 agent, hooks, MCP servers\n",
        "Holds 1 skill\n  asp add kit-picked@m",
        "Its files are in https://github.com/far/away",
    ]);
    assert_has_none(&shown.stdout, &["kit-npm", "\u{1b}"]);
    let hit = json!({
        "name": "kit-full", "kind": "plugin", "description": "All of it", "keywords": ["everything"],
        "holds": {
            "skills": 2, "commands": 0, "agents": 1, "hasHooks": true, "hasMcpServers": true,
            "hasLanguageServers": false, "hasInstructions": false,
        },
        "repository": null, "from": { "kind": "marketplace", "name": "m" }, "command": "asp add kit-full@m",
    });
    assert_eq!(
        world.ok("search everything --json").json(),
        json!({ "total": 1, "hits": [hit] })
    );
}

#[test]
fn the_list_starts_with_the_makers_and_the_harnesses_own_and_never_changes_their_files() {
    let world = machine();
    assert_eq!(listed(&world), DEFAULTS);
    for name in ["one", "two", "three", "four"] {
        publish(&world, &format!("acme/{name}"), name, &[("tool", name)]);
    }
    let github = |repo: &str| json!({ "source": { "source": "github", "repo": repo } });
    let web =
        json!({ "source": { "source": "url", "url": "https://example.com/marketplace.json" } });
    let folder =
        json!({ "source": { "source": "directory", "path": world.root.join("host/acme/four") } });
    for (file, content) in [
        (".claude/plugins/known_marketplaces.json", json!({ "one": github("acme/one"), "web": web }).to_string()),
        (".claude/settings.json", json!({ "extraKnownMarketplaces": { "two": github("acme/two") } }).to_string()),
        (".codex/config.toml", "[marketplaces.three]\nsource_type = 'git'\nsource = 'https://github.com/acme/three'\nref = 'main'".to_owned()),
        (".copilot/settings.json", json!({ "extraKnownMarketplaces": { "four": folder } }).to_string()),
    ] {
        write(world.home.join(file), content);
    }
    let before = contents(&world.home);
    assert_eq!(
        listed(&world)[..5],
        ["one", "two", "three", "four", DEFAULTS[0]]
    );
    world
        .ok("marketplace list")
        .says(&["Claude Code", "not fetched"])
        .warns(&["`web` cannot be used"]);
    assert_eq!(commands(&world, "tool").len(), 4);

    for name in ["one", "web"].iter().chain(&DEFAULTS) {
        world.ok(&format!("marketplace remove {name}"));
    }
    assert_eq!(world.ok("search tool").stderr, "");
    assert_eq!(listed(&world), ["two", "three", "four"]);
    world
        .asp("marketplace remove one")
        .fails(&["no marketplace `one`"]);
    world.ok("marketplace add acme/one");
    assert_eq!(listed(&world)[0], "one");
    assert_eq!(contents(&world.home), before);

    write(world.home.join(".codex/config.toml"), "[broken");
    world
        .ok("search tool")
        .warns(&["Codex", "config.toml"])
        .says(&["tool@two"]);
}

#[test]
fn an_unreachable_marketplace_costs_a_warning_and_what_was_fetched_works_offline() {
    let world = machine();
    publish(
        &world,
        "anthropics/claude-plugins-official",
        DEFAULTS[0],
        &[("pdf", "Old")],
    );
    world
        .ok("search pdf --offline")
        .says(&["Nothing matches"])
        .warns(&["never fetched", DEFAULTS[0]]);
    world
        .ok("search pdf")
        .says(&["Old"])
        .warns(&["`awesome-copilot` is not searched"]);

    publish(
        &world,
        "anthropics/claude-plugins-official",
        DEFAULTS[0],
        &[("pdf", "New")],
    );
    world.ok("search pdf").says(&["Old"]);
    world
        .ok("marketplace update")
        .warns(&["`openai-curated` is not updated"]);
    world.ok("search pdf").says(&["New"]);

    // An index from long ago is fetched again without being asked.
    publish(
        &world,
        "anthropics/claude-plugins-official",
        DEFAULTS[0],
        &[("pdf", "Newest")],
    );
    let indexes = world.store.join("indexes-v1");
    for (name, bytes) in contents(&indexes) {
        let mut index: Value = serde_json::from_slice(&bytes).unwrap();
        index["tried"] = 1.into();
        write(indexes.join(name), index.to_string());
    }
    world.ok("search pdf").says(&["Newest"]);

    fs_err::remove_dir_all(world.root.join("host")).unwrap();
    world
        .asp("marketplace update")
        .fails(&["no marketplace could be updated"]);
    world.ok("gc");
    world
        .ok("search pdf --offline")
        .says(&["Newest"])
        .warns(&["as it was fetched before"]);
    for (name, _) in contents(&indexes) {
        write(indexes.join(name), "damaged");
    }
    world.ok("search pdf --offline").says(&["Newest"]);
    world.compose(&[]);
    world.ok("add pdf@claude-plugins-official --offline");
}

#[test]
fn the_list_is_the_users_file_and_bad_input_changes_nothing() {
    let world = machine();
    publish(&world, "acme/a", "a", &[("tool", "T")]);
    publish(&world, "acme/b", "a", &[("tool", "T")]);
    publish(&world, "acme/impostor", DEFAULTS[0], &[("tool", "T")]);
    world.commit(&world.root.join("host/acme/empty"), &[("README.md", "")]);
    let file = world.home.join("dotfiles/marketplaces.toml");
    write(&file, "\u{feff}# Mine\r\nschema = 1\r\n");
    link(&file, world.store.join("marketplaces.toml"));
    world.ok("marketplace add acme/a");
    world.ok("marketplace add acme/a");
    let saved = read(&file);
    assert_has(
        &saved,
        &[
            "# Mine\r\n",
            "a = { git = \"https://github.com/acme/a\" }\r\n",
        ],
    );

    world
        .asp("marketplace add acme/b")
        .fails(&["`a` is https://github.com/acme/a already", "--name"]);
    world
        .asp("marketplace add acme/impostor")
        .fails(&[DEFAULTS[0], "already"]);
    world
        .asp("marketplace add acme/empty")
        .fails(&["no space, plugin or skill"]);
    world
        .asp("marketplace add acme/missing")
        .fails(&["cannot reach"]);
    world
        .asp("marketplace update b")
        .fails(&["no marketplace `b`"]);
    assert_eq!(read(&file), saved);

    let with_token = format!(
        "marketplace add file://me:SECRET@{}/host/acme/b --name b",
        text(&world.root)
    );
    world.ok(&with_token);
    assert_has_none(&read(&file), &["SECRET"]);
    assert_eq!(holds(&world.store, "SECRET"), None);

    for (content, complaint) in [
        ("schema = 2", "format version 2"),
        ("schema = 1\n[marketplace]", "did you mean `marketplaces`"),
        (
            "schema = 1\n[marketplaces]\na = { git = '--upload-pack=x' }",
            "not a usable git URL",
        ),
    ] {
        write(&file, content);
        for command in [
            "search tool",
            "marketplace add acme/a",
            "marketplace remove a",
        ] {
            world.asp(command).fails(&["marketplaces.toml", complaint]);
        }
        assert_eq!(read(&file), content);
    }
}

#[test]
fn marketplaces_that_are_added_at_once_all_stay() {
    let world = without_defaults();
    publish(&world, "acme/a", "a", &[("tool", "T")]);
    let names = ["a", "b", "c", "d"];
    let adding =
        names.map(|name| spawn(&mut world.cmd(&format!("marketplace add acme/a --name {name}"))));
    for child in adding {
        finish(child).ok();
    }
    let mut all = listed(&world);
    all.sort();
    assert_eq!(all, names);
}

#[test]
fn a_plugin_of_a_marketplace_is_added_by_its_address_so_teammates_need_no_list() {
    let world = without_defaults();
    publish(&world, "acme/market", "acme", &[("one", "1"), ("two", "2")]);
    publish(&world, "other/tools", "other", &[("three", "3")]);
    world.ok("marketplace add acme/market");
    world.ok("marketplace add other/tools");
    world.compose(&[]);
    world
        .asp("add one@acne")
        .fails(&["no marketplace `acne`", "did you mean `acme`"]);
    world.asp("add onee@acme").fails(&["did you mean `one`"]);
    world.ok("add one@acme three@other two@acme");
    assert_has(
        &read(world.project.join("asp-targets.toml")),
        &["https://github.com/acme/market"],
    );
    let teammate = world.elsewhere("home/my prøject", Some("second"));
    assert_eq!(teammate.delivered("dev --frozen"), ["one", "three", "two"]);
}

#[test]
fn a_source_whose_name_is_taken_is_named_after_its_owner() {
    let world = without_defaults();
    publish(&world, "acme/skills", "a", &[("one", "1")]);
    publish(&world, "other/skills", "b", &[("two", "2"), ("three", "3")]);
    world.compose(&[]);
    world.ok("add acme/skills one").says(&["space:skills/one"]);
    world
        .ok("add other/skills two")
        .says(&["space:other-skills/two"]);
    world
        .ok("add other/skills three")
        .says(&["space:other-skills/three"]);
    world
        .ok("add acme/skills one --ref main")
        .says(&["space:skills-main/one"]);
}

#[test]
fn a_relative_path_stays_relative_to_the_project() {
    let world = without_defaults();
    publish(&world, "acme/skills", "a", &[("one", "1")]);
    write(
        world.root.join("host/loose/space.toml"),
        "schema = 1\nid = 'loose'",
    );
    write(world.root.join("host/loose/commands/which.md"), "loose");
    let project = world.elsewhere("host/project", None);
    project.compose(&[]);
    let below = world.elsewhere("host/project/docs", None);
    below.ok("add ../../acme/skills one");
    below.ok("add ../../loose");
    let manifest = read(project.project.join("asp-targets.toml"));
    assert_has(
        &manifest,
        &["\"../acme/skills\"", "space:path:../loose@dev"],
    );
    assert_has_none(&(manifest + &project.lock_text()), &[text(&world.root)]);

    fs_err::rename(world.root.join("host"), world.root.join("moved")).unwrap();
    let moved = world.elsewhere("moved/project", Some("second"));
    assert_eq!(moved.delivered("dev --frozen"), ["one", "loose"]);
}

#[test]
fn a_registry_that_is_added_by_its_address_is_followed_by_release() {
    let author = without_defaults();
    author.ok("repo init");
    author.release("a", "1.0.0", "", &[]);
    author.author("a", "2.0.0", "", &[]);
    author.author("unreleased", "0.1.0", "", &[]);
    let url = format!("file://{}", text(&author.registry()));
    let user = author.elsewhere("user", Some("second"));
    user.compose(&[]);
    user.ok(&format!("add '{url}' a unreleased"))
        .says(&["space:repo/a@^1.0.0", "space:repo/unreleased to"]);
    assert_eq!(user.delivered("dev"), ["a 1.0.0", "unreleased 0.1.0"]);
    user.ok(&format!("add '{url}' a@HEAD"));
    user.ok(&format!("add '{url}' a")).says(&["in dev already"]);
    assert_eq!(user.delivered("dev")[0], "a 2.0.0");

    let member = author.elsewhere("member", Some("second"));
    member.manifest(&format!(
        "[registry]\nurl = '{url}'\n[targets.dev]\ncompose = []"
    ));
    member
        .ok(&format!("add '{url}' a"))
        .says(&["space:a@^1.0.0"]);
    assert_has_none(&read(member.project.join("asp-targets.toml")), &["sources"]);
}
