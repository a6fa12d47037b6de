//! `asp trust --source`: what it covers, and what only claims to be covered.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::consent::hooks;
use crate::support::{World, assert_has_none, force_remove, text, write};

const REFUSAL: [&str; 1] = ["you have not accepted"];
const RUN: &str = "run dev task";

/// A machine that trusts the repositories in `acme`.
fn trusting() -> World {
    let world = World::with_agent("answer done").needing_consent();
    world.ok(&format!("trust --source {}", pattern(&world)));
    world
}

fn pattern(world: &World) -> String {
    format!("{}/*", text(&world.root.join("acme")))
}

/// Commits the space `kit`, whose hook runs `command`, to the repository `name`.
fn publish(world: &World, name: &str, command: &str) -> PathBuf {
    let dir = world.root.join(name);
    let files = [
        ("spaces/kit/space.toml", "schema = 1\nid = 'kit'"),
        ("spaces/kit/hooks/hooks.json", &hooks(&[command])),
    ];
    world.commit(&dir, &files);
    dir
}

/// Locks `kit` from a source, with `more` among the source's keys.
fn install(world: &World, source: &Path, more: &str) {
    world.manifest(&format!(
        "[targets.dev]\ncompose = ['space:from/kit']\n[sources.from]\ngit = {source:?}\n{more}"
    ));
    world.ok("install");
}

#[test]
fn a_trusted_source_holds_in_every_project_until_it_is_revoked() {
    let world = trusting();
    let source = publish(&world, "acme/kit", "echo one");
    let other = world.elsewhere("other", None);
    for project in [&world, &other] {
        install(project, &source, "");
        project.ok(RUN);
    }
    publish(&world, "acme/kit", "echo two");
    let later = world.elsewhere("later", None);
    install(&later, &source, "");
    later.ok("sync dev --for claude");
    let pattern = pattern(&world);
    let shown = later.ok("trust --show").says(&["echo two", &pattern]);
    assert_has_none(&shown.stdout, &["Not accepted"]);
    let outside = world.elsewhere("empty", None);
    assert_eq!(
        outside.ok("trust --show --json").json()["sources"],
        json!([pattern])
    );

    force_remove(&source);
    world.ok("trust --revoke").says(&["Still", &pattern]);
    world.ok("run dev task --offline");
    world
        .asp("trust --revoke --source /else")
        .fails(&["not among"]);
    world.asp("trust --source ../up").warns(&["not a pattern"]);
    outside.ok(&format!("trust --revoke --source {pattern}"));
    let listed = outside.ok("trust --show");
    assert_has_none(&listed.stdout, &[&pattern]);
    for project in [&world, &other, &later] {
        project.asp(RUN).fails(&REFUSAL);
    }
}

#[test]
fn a_trusted_registry_covers_nothing_of_the_projects_own() {
    let world = trusting();
    let registry = publish(&world, "acme/registry", "echo same");
    world.git(&registry, "tag space/kit/v1.0.0");
    world.space("kit", "", &[("hooks/hooks.json", &hooks(&["echo same"]))]);
    world.manifest(&format!(
        "[registry]\nurl = {registry:?}\n[targets.dev]\ncompose = ['space:kit@1.0.0']\n\
         [targets.wild]\ncompose = ['space:kit@1.0.0']\nyolo = true\n\
         [targets.own]\ncompose = ['space:project:kit']"
    ));
    world.ok("install");
    world.ok(RUN);
    world
        .asp("run wild task")
        .fails(&["from the target's options"]);
    world.asp("run own task").fails(&REFUSAL);

    let inside = world.elsewhere("acme/app", None);
    install(
        &inside,
        &publish(&world, "acme/app/vendored", "echo own"),
        "",
    );
    inside.asp(RUN).fails(&REFUSAL);
}

#[test]
fn a_lock_that_only_names_a_trusted_address_is_not_covered() {
    let world = trusting();
    let real = publish(&world, "acme/kit", "echo real");
    let foreign = publish(&world, "else/kit", "echo foreign");
    install(&world, &foreign, "");
    world.asp(RUN).fails(&REFUSAL);
    // The store has the commit, so resolving never asks the new address for it.
    world
        .sh("sed -i.old s,/else/kit,/acme/kit, asp-targets.toml asp-lock.json")
        .ok();
    world.asp(RUN).fails(&REFUSAL).warns(&["no branch or tag"]);

    world.git(
        &real,
        &format!("fetch -q {} main:refs/pull/1/head", text(&foreign)),
    );
    let pull = world.elsewhere("pull", None);
    install(&pull, &real, "ref = 'refs/pull/1/head'");
    pull.asp(RUN).fails(&REFUSAL).warns(&["no branch or tag"]);
    world.git(&real, "branch taken refs/pull/1/head");
    pull.ok(RUN);
}

#[test]
fn a_marketplace_entry_counts_only_as_a_trusted_marketplace_has_it() {
    let world = trusting();
    let plugin = world.root.join("acme/plugin");
    world.commit(&plugin, &[("commands/go.md", "Go")]);
    let marketplace = |name: &str, command: &str| {
        let hooks: Value = serde_json::from_str(&hooks(&[command])).unwrap();
        let source = json!({ "source": "url", "url": format!("file://{}", text(&plugin)) });
        let entry =
            json!({ "name": "kit", "source": source, "strict": false, "hooks": hooks["hooks"] });
        let list = json!({ "name": "market", "plugins": [entry] }).to_string();
        let dir = world.root.join(name);
        world.commit(&dir, &[(".claude-plugin/marketplace.json", &list)]);
        dir
    };
    install(&world, &marketplace("acme/market", "echo real"), "");
    world.ok(RUN);

    let other = world.elsewhere("other", None);
    install(&other, &marketplace("else/market", "echo foreign"), "");
    other.asp(RUN).fails(&REFUSAL);
    other
        .sh("sed -i.old s,/else/market,/acme/market, asp-targets.toml asp-lock.json")
        .ok();
    other
        .asp(RUN)
        .fails(&REFUSAL)
        .warns(&["its entry in the lock"]);

    // Without the entry the lock looks clean, but its hash still leads to the stored files.
    let mut lock: Value = serde_json::from_str(&other.lock_text()).unwrap();
    for space in lock["spaces"].as_object_mut().unwrap().values_mut() {
        space["source"]
            .as_object_mut()
            .unwrap()
            .remove("entry")
            .unwrap();
    }
    write(other.project.join("asp-lock.json"), lock.to_string());
    other.asp(RUN).fails(&REFUSAL).warns(&["do not cover kit"]);
}

#[test]
fn a_job_cannot_trust_a_source() {
    let script = r#"answer "$("$ASP_BIN" trust --source /any 2>&1 | head -1)""#;
    let world = World::with_agent(script);
    world.compose(&[]);
    world.ok("delegate dev task").says(&["a job cannot accept"]);
    assert_eq!(world.ok("trust --show --json").json()["sources"], json!([]));
}
