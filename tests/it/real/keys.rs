//! Every settings key that a pinned harness publishes is sorted into a class.

use serde_json::{Map, Value, json};

use super::{Rig, installed};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI};
use crate::support::{read, write};

/// Gives the user a file with all the keys, and asks `explain` which of them it does not know.
fn assert_sorted(rig: &Rig, file: &str, mut keys: Vec<String>) {
    assert!(keys.len() > 20, "too few keys were found: {keys:?}");
    keys.push("madeUpKey".to_owned());
    let settings: Map<String, Value> = keys.into_iter().map(|key| (key, json!({}))).collect();
    let text = if file.ends_with(".toml") {
        toml::to_string(&settings).unwrap()
    } else {
        json!(settings).to_string()
    };
    write(rig.home.join(file), text);
    rig.own("", &[]);
    let report = rig
        .ok(&format!("explain dev --json --harness {}", rig.harness.id))
        .json();
    let items = report["targets"]["dev"]["ambient"].as_array().unwrap();
    let unknown: Vec<&Value> = items
        .iter()
        .filter(|item| item["unknown"] == true)
        .map(|item| &item["key"])
        .collect();
    assert_eq!(unknown, ["madeUpKey"]);
}

fn keys_of(object: &Value) -> Vec<String> {
    object.as_object().unwrap().keys().cloned().collect()
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn claude() {
    let types = read(installed().join("sdk/node_modules/@anthropic-ai/claude-agent-sdk/sdk.d.ts"));
    let (_, settings) = types
        .split_once("export declare interface Settings {")
        .unwrap();
    let mut keys = Vec::new();
    for line in settings.lines().take_while(|line| *line != "}") {
        if let Some((key, _)) = line
            .strip_prefix("    ")
            .and_then(|line| line.split_once("?: "))
            && !key.starts_with(' ')
        {
            keys.push(key.to_owned());
        }
    }
    assert_sorted(&Rig::new(CLAUDE), ".claude/settings.json", keys);
}

/// The rows say which of a plugin's keys Claude Code gets, and its validator says which it knows.
#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn claude_knows_the_plugin_keys_that_only_it_gets() {
    let rig = Rig::new(CLAUDE);
    let rows: Value = serde_json::from_str(include_str!("../plugin-keys.json")).unwrap();
    let only_claudes = |section: &str| -> Value {
        let keys = rows[section].as_object().unwrap().iter();
        keys.filter(|(_, row)| row[1] == "codex copilot pi")
            .map(|(key, row)| (key, row[0].clone()))
            .collect()
    };
    let mut manifest = only_claudes("manifest");
    manifest["experimental"] = only_claudes("experimental");
    manifest["name"] = json!("p");
    manifest["madeUpKey"] = json!(1);
    write(
        rig.project.join(".claude-plugin/plugin.json"),
        manifest.to_string(),
    );
    let report = rig.sh("claude plugin validate .").stdout;
    let unknown: Vec<&str> = report
        .lines()
        .filter(|line| line.contains("Unknown field"))
        .collect();
    assert!(
        unknown.len() == 1 && unknown[0].contains("madeUpKey"),
        "{report}"
    );
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn codex() {
    let rig = Rig::new(CODEX);
    let client = json!({ "name": "test", "version": "0" });
    let requests = [
        json!({ "id": 1, "method": "initialize", "params": { "clientInfo": client } }),
        json!({ "method": "initialized" }),
        json!({ "id": 2, "method": "config/read", "params": {} }),
    ];
    let reply = super::passing_through::converse(
        rig.command("codex").arg("app-server"),
        &requests,
        |line| line["id"] == 2,
    );
    assert_sorted(
        &rig,
        ".codex/config.toml",
        keys_of(&reply["result"]["config"]),
    );
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn pi() {
    let package = installed().join("node_modules/@earendil-works/pi-coding-agent");
    let schema: Value =
        serde_json::from_str(&read(package.join("schemas/settings.schema.json"))).unwrap();
    assert_sorted(
        &Rig::new(PI),
        ".pi/agent/settings.json",
        keys_of(&schema["properties"]),
    );
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn copilot() {
    let rig = Rig::new(COPILOT);
    let script = rig.sh("copilot completion bash").ok().stdout;
    let line = script
        .lines()
        .find(|line| line.contains("includeCoAuthoredBy"))
        .unwrap();
    let names = line.split('\'').nth(1).unwrap().split(' ');
    let keys = names.map(|name| name.split('.').next().unwrap().to_owned());
    assert_sorted(&rig, ".copilot/settings.json", keys.collect());
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn gemini() {
    let docs = installed().join("node_modules/@google/gemini-cli/bundle/docs");
    let reference = read(docs.join("reference/configuration.md"));
    let headings = reference
        .lines()
        .filter_map(|line| line.strip_prefix("#### `")?.strip_suffix('`'));
    assert_sorted(
        &Rig::new(GEMINI),
        GEMINI.settings,
        headings.map(str::to_owned).collect(),
    );
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn opencode() {
    let rig = Rig::new(OPENCODE);
    let api = rig
        .sh("opencode generate > ../api.json && cat ../api.json")
        .ok()
        .json();
    let keys = keys_of(&api["components"]["schemas"]["Config"]["properties"]);
    assert_sorted(&rig, OPENCODE.settings, keys);
}
