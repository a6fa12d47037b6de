//! Codex: a generated `CODEX_HOME` that links into the bundle.

mod home;
mod hooks;
mod import;
mod mcp;
mod render;
mod stream;

use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::harness::draft::Draft;
use crate::harness::hook::HookDialect;
use crate::harness::importable::Setup;
use crate::harness::launch::{Launch, Mode, Plan, Resume};
use crate::harness::profile::Profile;
use crate::harness::profile::Support::{Approximated, Delivered, Open, Unsupported};
use crate::harness::stream::{Meters, StreamReader};
use crate::harness::{Harness, generated_home};
use crate::model::options::Scope;

static PROFILE: Profile = Profile {
    name: "Codex",
    program: "codex",
    path_variables: &["ASP_CODEX_PATH"],
    host_variables: &["CODEX_THREAD_ID"],
    package: "@openai/codex",
    tested: &["0.177.3"],
    models: &[],
    login_advice: "run `codex login`, or set CODEX_API_KEY",
    project_files: &["AGENTS.md", ".agents/skills", ".codex"],
    notes: &[
        Delivered.of("instructions", "As the home's `AGENTS.md`"),
        Delivered.of("skills", "With their descriptions"),
        Approximated
            .of("commands", "`/SPACE:NAME` expands in a prompt given to asp; in the terminal UI type `$SPACE:NAME`"),
        Approximated.of("agents", "Name, description and instructions; no tool list or model"),
        Approximated.of("hooks", "Command hooks, but no `Notification` or `PostToolUseFailure`; `Read` never matches"),
        Approximated.of(
            "MCP servers",
            "No SSE; headless, their tools run unasked; a variable in a URL is written to the private home",
        ),
        Approximated.of(
            "permissions",
            "Deny rules for commands, edits and MCP tools; no `Read` rules; allow rules would lift the sandbox",
        ),
        Unsupported.of("extensions", "They are Pi's"),
        Open.of("ambient", "Skills added after the launch, `/etc/codex`, and organisation policy"),
    ],
};

pub(crate) struct Codex;

impl Harness for Codex {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn render(&self, draft: &mut Draft) -> Result<()> {
        render::bundle(draft)
    }

    fn plan(&self, launch: &Launch) -> Result<Plan> {
        let options = launch.options;
        let mut plan = home::prepare(launch)?;
        if options.mode == Mode::Stream && uses_app_server(launch.ctx)? {
            plan.args(["app-server"]);
            return Ok(plan);
        }
        if launch.is_headless() {
            plan.args(["exec", "--skip-git-repo-check"]);
        } else {
            plan.args(options.resume.as_ref().map(|_| "resume"));
            // A daemon would outlive the run, with the target's servers.
            plan.args(["--no-daemon"]);
        }
        plan.args((options.mode == Mode::Stream).then_some("--json"));
        if options.resume.is_some() {
            // A resumed thread would otherwise keep the sandbox and model of its first run.
            plan.option("--sandbox", Some(home::sandbox(launch)));
            plan.option("--model", launch.model(launch.target.codex.model.as_ref()));
        }
        plan.args(launch.user_args(None));
        match (&options.resume, launch.is_headless()) {
            (Some(Resume::Any), true) => plan.args(["resume", "--last"]),
            (Some(Resume::Any), false) => plan.args([if options.prompt.is_some() {
                "--last"
            } else {
                "--include-non-interactive"
            }]),
            (Some(Resume::Session(_)), true) => plan.args(["resume"]),
            _ => {}
        }
        // A lone dash means stdin.
        let prompt = options
            .prompt
            .as_deref()
            .map(|prompt| if prompt == "-" { " -" } else { prompt });
        let positional: Vec<&str> = launch
            .session()
            .into_iter()
            .chain(prompt)
            .chain((options.mode == Mode::Stream).then_some("-"))
            .collect();
        plan.args(
            positional
                .first()
                .map(|_| "--")
                .into_iter()
                .chain(positional),
        );
        Ok(plan)
    }

    fn conversation(&self, launch: &Launch) -> Result<Box<dyn StreamReader>> {
        Ok(if uses_app_server(launch.ctx)? {
            Box::new(stream::AppServer::new(launch))
        } else {
            Box::new(stream::Exec::new(launch)?)
        })
    }

    fn meters(&self, ctx: &Context) -> Meters {
        let live = ctx.var(TRANSPORT) != Some("exec");
        Meters {
            turns: live,
            tokens: live,
        }
    }

    fn dialect(&self) -> Option<&dyn HookDialect> {
        Some(&hooks::Dialect)
    }

    fn has_login(&self, ctx: &Context) -> Result<bool> {
        let config: JsonObject = syntax::read_settings(&user_dir(ctx)?.join(home::CONFIG))?;
        Ok(ctx.var("CODEX_API_KEY").is_some()
            || user_dir(ctx)?.join("auth.json").exists()
            || config.contains_key("model_provider"))
    }

    fn setup(&self, ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
        import::find(ctx, scope, project)
    }
}

const TRANSPORT: &str = "ASP_CODEX_TRANSPORT";

fn uses_app_server(ctx: &Context) -> Result<bool> {
    match ctx.var(TRANSPORT) {
        None | Some("app-server") => Ok(true),
        Some("exec") => Ok(false),
        Some(other) => Err(Error::unsorted(format!("{TRANSPORT} is `{other}`"))
            .hint("set it to `app-server` or `exec`")),
    }
}

fn user_dir(ctx: &Context) -> Result<PathBuf> {
    generated_home::user_dir(ctx, "CODEX_HOME", ".codex")
}

/// Lays `over` on `base`, table by table.
fn merge(base: &mut JsonObject, over: JsonObject) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(serde_json::Value::Object(inner)), serde_json::Value::Object(over)) => {
                merge(inner, over)
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Sets a nested value. Nothing is set for `null`, which TOML does not have.
fn set(config: &mut JsonObject, path: &[&str], value: impl serde::Serialize) -> Result<()> {
    let value = serde_json::to_value(value)?;
    if !value.is_null()
        && let serde_json::Value::Object(over) = path
            .iter()
            .rev()
            .fold(value, |inner, key| serde_json::json!({ *key: inner }))
    {
        merge(config, over);
    }
    Ok(())
}

fn to_toml(value: &impl serde::Serialize) -> Result<String> {
    toml::to_string(value).map_err(|error| {
        Error::unsorted(format!("cannot write Codex's configuration: {error}"))
            .hint("remove `null` values from it")
    })
}
