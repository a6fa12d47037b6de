//! One table of scenarios, run against each real harness and the fake model.
//!
//! Delivery is proved by canary words in what the model was sent, and isolation by their absence.

mod delegation;
mod delivery;
mod particular;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::model::{Model, Step, say};
use crate::support::{Ran, World, link, run, setting, text, write};

/// The user's stored login, as the model should see it.
pub const LOGIN: &str = "stored-login-4711";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Harness {
    Claude,
    Codex,
    Pi,
    PiSdk,
    Copilot,
}

impl Harness {
    pub fn id(self) -> &'static str {
        ["claude", "codex", "pi", "pi-sdk", "copilot"][self as usize]
    }

    pub fn is_pi(self) -> bool {
        matches!(self, Self::Pi | Self::PiSdk)
    }

    pub fn shell(self, command: &str) -> Step {
        match self {
            Self::Claude => Step::Call("Bash".into(), json!({ "command": command })),
            Self::Codex => Step::Call("exec_command".into(), json!({ "cmd": command })),
            Self::Pi | Self::PiSdk => Step::Call("bash".into(), json!({ "command": command })),
            Self::Copilot => Step::Call(
                "bash".into(),
                json!({ "command": command, "description": "A command" }),
            ),
        }
    }

    pub fn write(self, file: &Path, content: &str) -> Step {
        match self {
            Self::Claude => Step::Call("Write".into(), json!({ "file_path": file, "content": content })),
            Self::Codex => self.shell(&format!(
                "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {}\n+{content}\n*** End Patch\nEOF",
                file.display()
            )),
            Self::Pi | Self::PiSdk => Step::Call("write".into(), json!({ "path": file, "content": content })),
            Self::Copilot => Step::Call("create".into(), json!({ "path": file, "file_text": content })),
        }
    }

    pub fn mcp(self, server: &str, tool: &str, arguments: Value) -> Step {
        let name = match self {
            Self::Codex => format!("mcp__{server}/{tool}"),
            Self::Copilot => format!("{server}-{tool}"),
            _ => format!("mcp__{server}__{tool}"),
        };
        Step::Call(name, arguments)
    }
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
        let (mut world, model) = (World::bare(), Model::start());
        for name in ["claude", "codex", "pi", "copilot", "bun"] {
            link(
                installed().join("node_modules/.bin").join(name),
                world.root.join("bin").join(name),
            );
        }
        link(crate::support::ASP, world.root.join("bin/asp"));
        World::lend(&world.root, "node");
        // Copilot unpacks itself there on its first run.
        fs_err::create_dir_all(installed().join("cache")).unwrap();
        link(installed().join("cache"), world.home.join(".cache"));

        let (url, home) = (&model.url, world.home.clone());
        write(
            home.join(".claude/settings.json"),
            json!({ "apiKeyHelper": format!("echo {LOGIN}"), "env": { "ANTHROPIC_BASE_URL": url } }).to_string(),
        );
        let provider = format!(
            "name = 'fake'\nbase_url = '{url}/v1'\nrequires_openai_auth = true\nrequest_max_retries = 0\nstream_max_retries = 0"
        );
        write(
            home.join(".codex/config.toml"),
            format!(
                "model = 'fake'\nmodel_provider = 'fake'\n[analytics]\nenabled = false\n[model_providers.fake]\n{provider}\n"
            ),
        );
        write(
            home.join(".codex/auth.json"),
            json!({ "OPENAI_API_KEY": LOGIN }).to_string(),
        );
        let models = json!([{ "id": "fake", "reasoning": true }, { "id": "other-model", "reasoning": true }]);
        let provider = json!({
            "baseUrl": format!("{url}/v1"),
            "api": "openai-completions",
            "apiKey": "unused",
            "models": models,
        });
        write(
            home.join(".pi/agent/models.json"),
            json!({ "providers": { "fake": provider } }).to_string(),
        );
        write(
            home.join(".pi/agent/auth.json"),
            json!({ "fake": { "type": "api_key", "key": LOGIN } }).to_string(),
        );
        write(
            home.join(".pi/agent/settings.json"),
            json!({ "defaultProvider": "fake", "defaultModel": "fake" }).to_string(),
        );
        let base = format!("{url}/v1");
        let variables = [
            ("TERM", "xterm-256color"),
            ("SHELL", "/bin/sh"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            // Claude Code refuses to skip permissions as root without it.
            ("IS_SANDBOX", "1"),
            ("PI_OFFLINE", "1"),
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_MODEL", "fake"),
            ("COPILOT_PROVIDER_BASE_URL", &base),
            ("COPILOT_PROVIDER_API_KEY", LOGIN),
        ];
        variables
            .into_iter()
            .for_each(|(name, value)| world.set(name, value));
        world.set("SHELL", text(&world.root.join("bin/bash")));
        world.commit(&world.project, &[("README.md", "A project\n")]);
        Self {
            world,
            harness,
            model,
        }
    }

    /// `asp run dev` with a prompt that plays `steps`.
    pub fn play(&self, flags: &str, steps: impl Into<Vec<Step>>) -> Ran {
        self.prompt(flags, &self.model.script(steps))
    }

    pub fn prompt(&self, flags: &str, prompt: &str) -> Ran {
        run(self
            .cmd(&format!("run dev --harness {}", self.harness.id()))
            .arg(prompt)
            .args(shlex::split(flags).unwrap()))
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
            self.harness.id(),
            self.model.script(steps)
        ))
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

/// Makes each scenario, a function of a [`Rig`], a test on every harness.
macro_rules! on_every_harness {
    ($($scenario:ident),* $(,)?) => {
        $(mod $scenario {
            $crate::real::on_every_harness!(@tests $scenario: claude Claude, codex Codex, pi Pi, pi_sdk PiSdk, copilot Copilot);
        })*
    };
    (@tests $scenario:ident: $($name:ident $harness:ident),*) => {
        $(#[test]
        #[ignore = "needs the harnesses that tests/run installs"]
        fn $name() {
            super::$scenario($crate::real::Rig::new($crate::real::Harness::$harness));
        })*
    };
}
pub(crate) use on_every_harness;
