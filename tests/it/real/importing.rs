//! A set-up on the plain harness, and the same set-up once it is imported.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::delivery::SERVER;
use super::{Rig, assert_saw, on_every_harness};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI};
use crate::support::model::say;
use crate::support::{read, run, skill, text, write, write_all};

on_every_harness!(
    the_model_gets_what_the_users_set_up_gave_it,
    the_model_gets_each_part_of_a_project_once,
);

const REPOSITORY: &str = "https://example.com/team/shop.git";

/// How often the last request had each canary, and how often the hook ran.
fn canaries(rig: &Rig) -> BTreeMap<String, usize> {
    let seen = rig.model.seen();
    let mut request = seen.lines().last().unwrap().to_owned();
    // Codex cuts the descriptions of skills to fit a budget, so their paths are counted.
    for name in ["skill", "plugin", "shared"]
        .iter()
        .filter(|_| rig.harness == CODEX)
    {
        let canary = format!("CANARY_{}", name.to_uppercase());
        request = request
            .replace(&canary, "")
            .replace(&format!("{name}/SKILL.md"), &canary);
    }
    let mut counts = BTreeMap::new();
    for rest in request.split("CANARY_").skip(1) {
        let name: String = rest.chars().take_while(char::is_ascii_uppercase).collect();
        *counts.entry(name).or_default() += 1;
    }
    let marks = rig.home.join("marks");
    counts.insert("hook".to_owned(), read(&marks).lines().count());
    write(marks, "");
    counts
}

fn on_plain(rig: &Rig) -> BTreeMap<String, usize> {
    let flag = if rig.harness == CODEX {
        "--dangerously-bypass-hook-trust"
    } else {
        ""
    };
    let steps = [rig.harness.shell("true"), say("done")];
    rig.play_plain(&format!("{} {flag}", rig.harness.yolo), steps)
        .ok();
    canaries(rig)
}

fn through_asp(rig: &Rig) -> BTreeMap<String, usize> {
    let prompt = rig.model.script([rig.harness.shell("true"), say("done")]);
    run(rig
        .cmd(&format!("run dev --harness {} --yolo", rig.harness.id))
        .arg(prompt))
    .ok();
    canaries(rig)
}

/// Gives the harness's folder `dir` a skill, an agent, a hook and a server, where it has such things.
fn furnish(rig: &Rig, dir: &Path, is_user: bool) {
    let harness = rig.harness;
    write(rig.home.join("marks"), "");
    write(
        dir.join("skills/skill/SKILL.md"),
        skill("skill", "CANARY_SKILL"),
    );
    let script = rig.root.join("server.js");
    write(&script, SERVER.replace("\"report\"", "\"CANARY_SERVER\""));
    let server = json!({ "probe": { "command": "node", "args": [script] } });
    let command = "echo ran >> \"$HOME/marks\"";
    let group = json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    let add = |file: &str, settings| rig.add_settings(&dir.join(file), settings);
    if harness == CODEX {
        let agent = "name = 'a'\ndescription = 'CANARY_AGENT'\ndeveloper_instructions = 'Help'\n";
        write(dir.join("agents/a.toml"), agent);
    } else if harness.has_subagents && (is_user || harness != GEMINI) {
        // Gemini leaves out a project's agent until its user has acknowledged it.
        let mode = if rig.is_opencode_2() {
            "mode: subagent\n"
        } else {
            ""
        };
        let agent = format!("---\nname: a\ndescription: CANARY_AGENT\n{mode}---\nHelp.\n");
        write(dir.join("agents/a.md"), agent);
    }
    if harness == CLAUDE {
        write(dir.join("rules/r.md"), "CANARY_RULE");
        write(
            dir.join("commands/c.md"),
            "---\ndescription: CANARY_COMMAND\n---\nDo it.",
        );
        add(
            "settings.json",
            json!({ "hooks": { "PostToolUse": group } }),
        );
        let file = if is_user {
            "../.claude.json"
        } else {
            "../.mcp.json"
        };
        add(file, json!({ "mcpServers": server }));
    } else if harness == CODEX {
        add("hooks.json", json!({ "hooks": { "PostToolUse": group } }));
        add("config.toml", json!({ "mcp_servers": server }));
    } else if harness == COPILOT {
        let hooks = json!({ "postToolUse": [{ "type": "command", "bash": command }] });
        add("hooks/h.json", json!({ "version": 1, "hooks": hooks }));
        let file = if is_user {
            "mcp-config.json"
        } else {
            "mcp.json"
        };
        add(file, json!({ "mcpServers": server }));
    } else if harness == GEMINI {
        add(
            "settings.json",
            json!({ "hooks": { "AfterTool": group }, "mcpServers": server }),
        );
    } else if harness == OPENCODE {
        let server = json!({ "probe": { "type": "local", "command": ["node", script] } });
        let file = if is_user {
            "opencode.json"
        } else {
            "../opencode.json"
        };
        add(file, json!({ "mcp": server }));
    } else {
        add("mcp.json", json!({ "mcpServers": server }));
        // Otherwise Pi has the model search for the tools.
        add(
            "mcp.json",
            json!({ "mcpServers": { "probe": { "exposure": "direct" } } }),
        );
    }
}

/// Installs a plugin with the harness's own command. OpenCode has no plugins that hold skills.
fn install_plugin(rig: &Rig) {
    let (repository, program) = (rig.root.join("shop"), rig.harness.plain.0);
    let market = json!({ "name": "shop", "owner": { "name": "o" }, "plugins": [{ "name": "kit", "source": "./" }] });
    let (market, manifest) = (market.to_string(), r#"{"name": "kit", "version": "1.0.0"}"#);
    let plugin = [
        (".claude-plugin/marketplace.json", &*market),
        (".claude-plugin/plugin.json", manifest),
    ];
    let from_market = |verb| {
        format!("{program} plugin marketplace add {REPOSITORY} && {program} plugin {verb} kit@shop")
    };
    let (files, command) = match rig.harness.id {
        "opencode" => return,
        "codex" => (&plugin[..], from_market("add").replace(" --no-daemon", "")),
        "claude" | "copilot" => (&plugin[..], from_market("install")),
        "gemini" => (
            &[("gemini-extension.json", manifest)][..],
            format!("gemini extensions install {REPOSITORY} --consent"),
        ),
        _ => (
            &[][..],
            format!("PI_OFFLINE= {program} install {REPOSITORY}"),
        ),
    };
    write_all(&repository, files);
    rig.commit(
        &repository,
        &[("skills/plugin/SKILL.md", &skill("plugin", "CANARY_PLUGIN"))],
    );
    let alias = format!(
        "config --global url.file://{}.insteadOf {REPOSITORY}",
        text(&repository)
    );
    rig.git(&repository, &alias);
    rig.sh(&command).ok();
}

fn the_model_gets_what_the_users_set_up_gave_it(mut rig: Rig) {
    let harness = rig.harness;
    let dir = rig.home.join(harness.user_dir);
    rig.trust_project();
    furnish(&rig, &dir, true);
    install_plugin(&rig);
    write(dir.join(harness.instructions), "CANARY_INSTRUCTIONS");
    write(
        rig.project.join(harness.project_instructions),
        "CANARY_PROJECT",
    );
    write(
        rig.home.join(".agents/skills/shared/SKILL.md"),
        skill("shared", "CANARY_SHARED"),
    );
    write(
        rig.home.join(".claude/skills/other/SKILL.md"),
        skill("other", "CANARY_OTHER"),
    );
    let plain = on_plain(&rig);
    let names = format!("{:?}", plain.keys());
    assert_saw(&names, &["INSTRUCTIONS", "PROJECT", "SKILL", "SERVER"]);
    assert_eq!(plain.contains_key("AGENT"), harness.has_subagents);
    assert_eq!(
        plain["hook"],
        usize::from(!["pi", "pi-sdk", "opencode"].contains(&harness.id))
    );
    assert_eq!(plain.contains_key("PLUGIN"), harness != OPENCODE);

    // Nothing that was running is asked about, so the run needs no consent.
    rig.set("ASP_TRUST", "");
    let imported = rig.ok(&format!("import --from {} --name dev --team", harness.id));
    let lines = imported.stdout.lines();
    let left: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("Not imported: ")?.split(':').next())
        .collect();
    let built_in: &[&str] = match harness.id {
        "codex" => &["Codex's built-in skills"],
        _ => &[],
    };
    assert_eq!(left, built_in, "{}", imported.stdout);
    assert_eq!(through_asp(&rig), plain);
}

fn the_model_gets_each_part_of_a_project_once(rig: Rig) {
    let harness = rig.harness;
    furnish(&rig, &rig.project.join(harness.project_dir), false);
    rig.commit(
        &rig.project,
        &[(harness.project_instructions, "CANARY_INSTRUCTIONS")],
    );
    rig.trust_project();
    let plain = on_plain(&rig);
    assert_saw(&format!("{:?}", plain.keys()), &["INSTRUCTIONS", "SKILL"]);

    rig.ok(&format!(
        "import --from {} --name dev --scope project",
        harness.id
    ));
    assert_eq!(through_asp(&rig), plain, "a run before the sync");
    let own = if harness.project_dir == PI.project_dir {
        "codex"
    } else {
        harness.id
    };
    rig.ok(&format!("sync --for claude,{own}"));
    assert_eq!(on_plain(&rig), plain, "the plain harness");
    assert_eq!(through_asp(&rig), plain, "a run");
}
