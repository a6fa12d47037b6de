//! One table of scenarios, run against each real harness and the fake model.
//!
//! Delivery is proved by canary words in what the model was sent, and isolation by their absence.

mod access;
mod accounts;
mod checks;
mod copies;
mod delegation;
mod delivery;
mod evals;
mod gemini;
mod grid;
mod guards;
mod hook_input;
mod hosted_worktrees;
mod importing;
mod keys;
mod layouts;
mod links;
mod native;
mod opencode;
mod options;
mod origins;
mod own_guards;
mod parity;
mod particular;
mod passing_through;
mod path_rules;
mod plugins;
mod reviewing;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod searches;
mod secrets;
mod server_packages;
mod skills;
mod starting;
mod steering;
mod subcommands;
mod synced;
mod terminal;
mod testing;
mod trimming;
mod unfinished;
mod usage;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::faults::is_long;
use crate::support::harnesses::{self, Harness};
use crate::support::model::{Call, Model, Step, say};
use crate::support::{Ran, World, link, run, setting, text, write};

/// The user's stored login, as the model should see it.
pub const LOGIN: &str = "stored-login-4711";

impl Harness {
    pub fn shell(self, command: &str) -> Step {
        step((self.shell_call)(command))
    }

    pub fn read(self, file: &Path) -> Step {
        step((self.read_call)(text(file)))
    }

    pub fn write(self, file: &Path, content: &str) -> Step {
        step((self.write_call)(text(file), content))
    }

    pub fn mcp(self, server: &str, tool: &str, arguments: Value) -> Step {
        Step::Call((self.mcp_tool)(server, tool), arguments)
    }
}

fn step((tool, arguments): Call) -> Step {
    Step::Call(tool.to_owned(), arguments)
}

/// A scratch machine with the pinned harnesses, whose user is logged in to the fake model on each.
pub struct Rig {
    world: World,
    pub harness: Harness,
    pub model: Model,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

pub fn installed() -> PathBuf {
    setting("ASP_TEST_HARNESSES")
        .expect("tests/run sets ASP_TEST_HARNESSES")
        .into()
}

impl Rig {
    pub fn new(harness: Harness) -> Self {
        let mut world = World::bare();
        let model = Model::start();
        let programs = harnesses::programs().map(|harness| harness.id);
        for name in programs.chain(["bun"]) {
            let folder = if name == harness.id {
                harness.installed_in
            } else {
                ""
            };
            link(
                installed()
                    .join(folder)
                    .join("node_modules/.bin")
                    .join(name),
                world.root.join("bin").join(name),
            );
        }
        link(crate::support::ASP, world.root.join("bin/asp"));
        for tool in ["node", "rg", "printenv"] {
            World::lend(&world.root, tool);
        }
        // Copilot unpacks itself there on its first run.
        fs_err::create_dir_all(installed().join("cache")).unwrap();
        link(installed().join("cache"), world.home.join(".cache"));

        // An agent may delegate to another harness, so the user is logged in on all of them.
        for harness in harnesses::programs() {
            let login = (harness.login)(&model.url, LOGIN);
            for (file, content) in login.files {
                write(world.home.join(file), content);
            }
            for (name, value) in login.variables {
                world.set(name, &value);
            }
        }
        // OpenCode spends half of its start on its catalogue of models, of which no test uses one.
        if !is_long() {
            let catalogue = world.root.join("models.json");
            write(&catalogue, "{}");
            for name in harnesses::programs().flat_map(|harness| harness.catalogues) {
                world.set(name, text(&catalogue));
            }
        }
        // In an inherited project OpenCode installs a package, and offline it would retry for a minute.
        world.set("npm_config_fetch_retries", "0");
        world.set("TERM", "xterm-256color");
        world.set("SHELL", text(&world.root.join("bin/bash")));
        world.commit(&world.project, &[("README.md", "A project\n")]);
        let rig = Self {
            world,
            harness,
            model,
        };
        if rig.is_opencode_2() {
            rig.store_in_opencode_2("fake", json!({ "type": "key", "key": LOGIN }));
        }
        rig
    }

    pub fn is_opencode_2(&self) -> bool {
        self.harness.installed_in == harnesses::OPENCODE_2.installed_in
    }

    /// Version 2 keeps its logins in a database.
    pub fn store_in_opencode_2(&self, provider: &str, value: Value) {
        let id = format!("cred_{provider}");
        let stored = json!([{ "id": id, "active": true, "integrationID": provider, "label": "Mine", "value": value }]);
        self.sh(&format!(
            "echo '{stored}' | opencode auth import --standalone"
        ))
        .ok();
    }

    /// With jobs in the sandbox, as users have them.
    pub fn confined(mut self) -> Self {
        self.set("ASP_SANDBOX", "");
        self
    }

    /// `asp run dev` with a prompt that plays `steps`.
    pub fn play(&self, flags: &str, steps: impl Into<Vec<Step>>) -> Ran {
        self.prompt(flags, &self.model.script(steps))
    }

    pub fn prompt(&self, flags: &str, prompt: &str) -> Ran {
        run(self
            .cmd(&format!("run dev --harness {}", self.harness.id))
            .arg(prompt)
            .args(shlex::split(flags).unwrap()))
    }

    /// The plain harness with a prompt that plays `steps`.
    pub fn play_plain(&self, flags: &str, steps: impl Into<Vec<Step>>) -> Ran {
        let (program, headless) = self.harness.plain;
        self.sh(&format!(
            "{program} {headless} {} {flags}",
            self.model.script(steps)
        ))
    }

    pub fn add_user_settings(&self, settings: Value) {
        self.add_settings(&self.home.join(self.harness.settings), settings);
    }

    /// Whether the project has this file. It is removed, so that the next run starts without it.
    pub fn took_effect(&self, file: &str) -> bool {
        fs_err::remove_file(self.project.join(file)).is_ok()
    }

    /// What the model is sent in a run with no tool call.
    #[track_caller]
    pub fn seen_in_run(&self, flags: &str) -> String {
        self.play(flags, [say("done")]).ok();
        self.model.seen()
    }

    pub fn delegation(&self, flags: &str, steps: impl Into<Vec<Step>>) -> std::process::Command {
        self.cmd(&format!(
            "delegate dev --harness {} {flags} -- {}",
            self.harness.id,
            self.model.script(steps)
        ))
    }
}

impl World {
    /// Lays `settings` over those in a JSON or TOML file.
    pub fn add_settings(&self, file: &Path, settings: Value) {
        fn merge(base: &mut Value, over: Value) {
            match over {
                Value::Object(over) if base.is_object() => {
                    for (key, value) in over {
                        merge(&mut base[key], value);
                    }
                }
                other => *base = other,
            }
        }
        let is_toml = file.extension().unwrap() == "toml";
        let mut all = match fs_err::read_to_string(file) {
            Ok(saved) if is_toml => toml::from_str(&saved).unwrap(),
            Ok(saved) => serde_json::from_str(&saved).unwrap(),
            Err(_) => Value::Null,
        };
        merge(&mut all, settings);
        write(
            file,
            if is_toml {
                toml::to_string(&all).unwrap()
            } else {
                all.to_string()
            },
        );
    }

    /// Tells the plain harness that the user trusts the project.
    pub fn trust_project(&self) {
        let project = text(&self.project);
        let claude = json!({ "projects": { project: { "hasTrustDialogAccepted": true } } });
        let codex = json!({ "projects": { project: { "trust_level": "trusted" } } });
        self.add_settings(&self.home.join(".claude.json"), claude);
        self.add_settings(&self.home.join(".codex/config.toml"), codex);
        self.add_settings(
            &self.home.join(".pi/agent/trust.json"),
            json!({ project: true }),
        );
        self.add_settings(
            &self.home.join(".copilot/config.json"),
            json!({ "trustedFolders": [project] }),
        );
        self.add_settings(
            &self.home.join(".gemini/trustedFolders.json"),
            json!({ project: "TRUST_FOLDER" }),
        );
    }
}

#[track_caller]
pub fn assert_lacks(seen: &str, canaries: &[&str]) {
    let leaked: Vec<_> = canaries
        .iter()
        .filter(|canary| seen.contains(**canary))
        .collect();
    assert!(leaked.is_empty(), "the model saw {leaked:?}");
}

#[track_caller]
pub fn assert_saw(seen: &str, canaries: &[&str]) {
    let missing: Vec<_> = canaries
        .iter()
        .filter(|canary| !seen.contains(**canary))
        .collect();
    let messages = seen.rfind("CUE").map_or(seen, |start| &seen[start..]);
    assert!(
        missing.is_empty(),
        "the model did not see {missing:?}. After the last cue came:\n{messages:.2500}"
    );
}

/// Makes each scenario, a function of a [`Rig`], a test on every row of the table of harnesses.
///
/// `tests/run` leaves some rows out unless `ASP_TEST_LONG` is set. A word before the list says which:
///
/// - None: the scenario depends on the harness. Only `pi-sdk`, which shares Pi's files, and
///   OpenCode 2 are left out.
/// - `core:` it also depends on how the harness is started, so no row is left out.
/// - `quick:` it tests asp's own side, so the two quickest harnesses are enough.
macro_rules! on_every_harness {
    ($rows:ident: $($scenario:ident),* $(,)?) => {
        $(mod $scenario {
            use super::$scenario;
            $crate::support::harnesses::test_on_rows!($rows $scenario);
        })*
    };
    ($($scenario:ident),* $(,)?) => {
        $crate::real::on_every_harness!(every: $($scenario),*);
    };
}
pub(crate) use on_every_harness;

macro_rules! test_on_row {
    ($scenario:ident, $test:ident, $row:ident) => {
        #[test]
        #[ignore = "needs the harnesses that tests/run installs"]
        fn $test() {
            $scenario($crate::real::Rig::new($crate::support::harnesses::$row));
        }
    };
}
pub(crate) use test_on_row;
