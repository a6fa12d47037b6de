//! A plugin that its harness's own installer installed, beside the same plugin through asp.
//!
//! Both sides run as an ordinary user, because root would hide a fault of permission.

use serde_json::{Value, json};

use super::delivery::SERVER;
use super::{Rig, assert_saw};
use crate::support::harnesses::{CLAUDE, CODEX, COPILOT, Harness, PI};
use crate::support::model::{Step, say};
use crate::support::{Ran, read, run, skill, text, write_all};

/// Notes what a hook or a server was started with. A folder is noted by what it is, since the two
/// sides keep their files in different places.
const SPY: &str = r#"
const fs = require("fs");
function kind(folder) {
  if (fs.existsSync(`${folder}/spy.js`)) return "the plugin";
  if (fs.existsSync(`${folder}/README.md`)) return "the project";
  try {
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(`${folder}/kept`, "");
    return "a writable folder";
  } catch (error) {
    return error.code;
  }
}
module.exports = (file, more) => {
  const names = Object.keys(process.env).filter((name) => /^(CLAUDE_|COPILOT_)?(PLUGIN_(ROOT|DATA)|PROJECT_DIR)$/.test(name));
  const variables = Object.fromEntries(names.sort().map((name) => [name, kind(process.env[name])]));
  // Node resolves links in a module's path, but not in its arguments.
  const isMain = process.argv[1] == require.main.filename;
  const canWrite = [__dirname, `${__dirname}/skills`].map((folder) => kind(`${folder}/made`));
  const note = { cwd: kind(process.cwd()), variables, isMain, canWrite, ...more };
  fs.appendFileSync(`${process.env.HOME}/${file}`, JSON.stringify(note) + "\n");
};
"#;

/// Refuses a command with the word `forbidden`, in the dialect of its input.
const GUARD: &str = r#"
const input = JSON.parse(require("fs").readFileSync(0, "utf8"));
const call = input.tool_input ?? input.toolArgs;
require("./spy.js")("hook.jsonl", { keys: Object.keys(input).sort(), tool: input.tool_name ?? input.toolName, call });
const deny = { permissionDecision: "deny", permissionDecisionReason: "canary-refusal" };
const reply = input.toolName ? deny : { hookSpecificOutput: { hookEventName: "PreToolUse", ...deny } };
if (call.command.includes("forbidden")) console.log(JSON.stringify(reply));
"#;

/// What one side did.
struct Observed {
    hook: Vec<Value>,
    server: Vec<Value>,
}

struct Plugin {
    harness: Harness,
    /// Its manifest, hooks and servers.
    files: Vec<(&'static str, Value)>,
    /// Installs `$PLUGIN`, which the marketplace `$MARKET` lists as `p@m`.
    installer: &'static str,
    /// What the plain harness needs to run a plugin's hooks without asking.
    flags: &'static str,
    /// The server's name in the names of its tools, if the plugin has a server and a guard.
    server: Option<&'static str>,
}

impl Rig {
    /// Runs a script as a user whom file modes bind.
    ///
    /// Root may have only its own id to give, as in the namespace of `tests/run`. So that id is
    /// mapped to an ordinary one, which has no capabilities. Where the system has no such
    /// namespaces, root gives up its capabilities.
    #[track_caller]
    fn as_ordinary_user(&self, script: &str) -> Ran {
        let choices: [&[&str]; 3] = [
            &["env"],
            &["unshare", "--map-user=1000", "--map-group=1000"],
            &["setpriv", "--bounding-set=-all", "--inh-caps=-all"],
        ];
        let start = |words: &[&str], script: &str| {
            run(self.command("env").args(words).args(["sh", "-c", script]))
        };
        let probe = "mkdir -p -m 555 \"$HOME/closed\" && ! touch \"$HOME/closed/$$\"";
        let is_bound = |words: &&[&str]| start(words, probe).code == Some(0);
        let words = choices.into_iter().find(is_bound);
        start(words.expect("root cannot become an ordinary user"), script).ok()
    }
}

impl Plugin {
    /// A machine that has the plugin in a marketplace, and has not installed it.
    fn offered(&self) -> Rig {
        let mut rig = Rig::new(self.harness);
        for tool in ["unshare", "setpriv"] {
            crate::support::World::lend(&rig.root, tool);
        }
        let market = rig.root.join("market");
        let plugin = market.join("p");
        for (file, json) in &self.files {
            write_all(&plugin, &[(file, &json.to_string())]);
        }
        let server = format!("require('./spy.js')('server.jsonl', {{}});{SERVER}");
        write_all(
            &plugin,
            &[
                ("skills/canary-skill/SKILL.md", &skill("canary-skill", "d")),
                ("spy.js", SPY),
                ("guard.js", GUARD),
                ("server.js", &server),
            ],
        );
        let listing = json!({
            "name": "m",
            "owner": { "name": "Test" },
            "plugins": [{ "name": "p", "source": "./p" }],
        });
        rig.commit(
            &market,
            &[(".claude-plugin/marketplace.json", &listing.to_string())],
        );
        rig.set("MARKET", text(&market));
        rig.set("PLUGIN", text(&plugin));
        rig
    }

    /// Runs the scenario with the command that `line` makes of a prompt, and checks its effects.
    #[track_caller]
    fn observe(&self, rig: &Rig, line: impl Fn(&str) -> String) -> Observed {
        let mut steps: Vec<Step> = Vec::new();
        if let Some(server) = self.server {
            steps.push(self.harness.shell("touch forbidden"));
            steps.push(self.harness.mcp(server, "report", json!({})));
        }
        steps.extend([self.harness.shell("touch free"), say("done")]);
        rig.as_ordinary_user(&line(&rig.model.script(steps)));
        let seen = rig.model.seen();
        assert_saw(&seen, &["canary-skill"]);
        assert!(rig.took_effect("free"));
        assert!(!rig.took_effect("forbidden"));
        let notes = |file| -> Vec<Value> {
            if self.server.is_none() {
                return Vec::new();
            }
            let lines = read(rig.home.join(file));
            let mut notes: Vec<_> = lines.lines().map(|line| line.parse().unwrap()).collect();
            // A harness may start a server more than once.
            notes.dedup();
            notes
        };
        if self.server.is_some() {
            assert_saw(&seen, &["canary-refusal", "started one with two"]);
        }
        Observed {
            hook: notes("hook.jsonl"),
            server: notes("server.jsonl"),
        }
    }

    fn behaves_as_when_installed_natively(&self) {
        let Harness {
            id,
            plain: (program, headless),
            yolo,
            ..
        } = self.harness;
        let rig = self.offered();
        if self.harness == CODEX {
            // On a busy machine Codex would go on without the server.
            rig.add_user_settings(json!({ "mcp_optional_startup_grace_ms": 0 }));
        }
        rig.as_ordinary_user(self.installer);
        let flags = self.flags;
        let mut native = self.observe(&rig, |cue| {
            format!("{program} {headless} {cue} {yolo} {flags}")
        });

        let rig = self.offered();
        rig.own("", &[]);
        rig.as_ordinary_user("asp add \"$MARKET\" p");
        let through_asp = self.observe(&rig, |cue| {
            format!("asp run dev --harness {id} --yolo {cue}")
        });
        if self.harness == CODEX {
            // Every format has had these two from asp, and a plugin may have come to rely on them.
            for note in &mut native.hook {
                note["variables"]["CLAUDE_PROJECT_DIR"] = json!("the project");
            }
            native.server[0]["variables"]["CLAUDE_PLUGIN_ROOT"] = json!("the plugin");
        }
        assert_eq!(through_asp.server, native.server);
        assert_eq!(through_asp.hook, native.hook);
    }
}

fn guard_of_bash(root: &str) -> Value {
    let hook = json!({ "type": "command", "command": format!("node \"${{{root}}}/guard.js\"") });
    json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } })
}

fn servers(script: &str) -> Value {
    let server = json!({ "command": "node", "args": [script, "one"], "env": { "GIVEN": "two" } });
    json!({ "mcpServers": { "srv": server } })
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_claude_code_plugin() {
    Plugin {
        harness: CLAUDE,
        files: vec![
            (".claude-plugin/plugin.json", json!({ "name": "p" })),
            ("hooks/hooks.json", guard_of_bash("CLAUDE_PLUGIN_ROOT")),
            (".mcp.json", servers("${CLAUDE_PLUGIN_ROOT}/server.js")),
        ],
        installer: "claude plugin marketplace add \"$MARKET\" && claude plugin install p@m",
        flags: "",
        server: Some("plugin_p_srv"),
    }
    .behaves_as_when_installed_natively();
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_codex_plugin() {
    let mut servers = servers("./server.js");
    servers["mcpServers"]["srv"]["cwd"] = json!(".");
    Plugin {
        harness: CODEX,
        files: vec![
            (".codex-plugin/plugin.json", json!({ "name": "p" })),
            ("hooks/hooks.json", guard_of_bash("PLUGIN_ROOT")),
            (".mcp.json", servers),
        ],
        installer: "codex plugin marketplace add \"$MARKET\" && codex plugin add p@m",
        flags: "--dangerously-bypass-hook-trust",
        server: Some("srv"),
    }
    .behaves_as_when_installed_natively();
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_copilot_plugin() {
    let hook = json!({ "type": "command", "matcher": "bash", "bash": "node ./guard.js" });
    let mut with_cwd = servers("${PLUGIN_ROOT}/server.js");
    with_cwd["mcpServers"]["srv"]["cwd"] = json!(".");
    for servers in [servers("${PLUGIN_ROOT}/server.js"), with_cwd] {
        Plugin {
            harness: COPILOT,
            files: vec![
                ("plugin.json", json!({ "name": "p", "hooks": "hooks.json" })),
                (
                    "hooks.json",
                    json!({ "version": 1, "hooks": { "preToolUse": [hook] } }),
                ),
                (".mcp.json", servers),
            ],
            installer: "copilot plugin marketplace add \"$MARKET\" && copilot plugin install p@m",
            flags: "",
            server: Some("srv"),
        }
        .behaves_as_when_installed_natively();
    }
}

#[test]
#[ignore = "needs the harnesses that tests/run installs"]
fn a_pi_package() {
    Plugin {
        harness: PI,
        files: vec![(
            "package.json",
            json!({ "name": "p", "pi": { "skills": ["./skills"] } }),
        )],
        installer: "bun \"$HOME/../bin/pi\" install \"$PLUGIN\"",
        flags: "",
        server: None,
    }
    .behaves_as_when_installed_natively();
}
