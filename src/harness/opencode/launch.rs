//! The configuration and the command that start OpenCode.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::render::BundleState;
use super::settings::{self};
use super::version::{self, Major, PRIVATE_SERVER};
use super::{HOME_VARIABLE, guards, home, hooks, login, permissions, stream};
use crate::base::arguments;
use crate::base::arguments::Flag;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::json::{self, Lists};
use crate::base::syntax::{self, JsonObject};
use crate::launch::ambient::Ambient;
use crate::launch::guard_file::GuardFile;
use crate::launch::{Launch, Mode, Plan, Resume, ambient, bun_engine, history, serve};
use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;
use crate::model::rule::Rule;
use crate::space::hooks::HookEvent;
use crate::space::servers;

/// OpenCode 1.19.5 passes over a plugin that fails to load. So the configuration names this as the
/// only provider and as the default agent, and only the bridge puts the real values back.
const NO_BRIDGE: &str = "asp-bridge-did-not-load";

/// Version 2 lets no plugin change its providers' policy. So there the last rule denies every tool,
/// under a pattern by which the bridge finds it and takes it out.
const LOCK: &str = "*?**";

const PRINT_LOGS: &str = "OPENCODE_PRINT_LOGS";

/// The switches against the project's configuration and instructions.
const PROJECT_SWITCHES: [&str; 2] = [
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_DISABLE_CLAUDE_CODE",
];

/// What `bridge.js` reads from the file beside it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BridgeSettings<'a> {
    asp: PathBuf,
    /// The launch's guard file.
    guard: &'a Path,
    events: Vec<HookEvent>,
    /// The plugins of the user's and the project's of which only the guards are to run.
    guards: Vec<PathBuf>,
    /// The user's own `XDG_CONFIG_HOME`, for the programs that OpenCode starts.
    config_home: Option<&'a Path>,
    /// The user's own `OPENCODE_CONFIG_DIR`, for the agent's commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    config_folder: Option<PathBuf>,
    /// The user's own `XDG_DATA_HOME`, if a named login has replaced it. It is empty if they have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_home: Option<&'a str>,
    placeholder: &'static str,
    lock: &'static str,
    asked_by_default: [&'static str; 3],
    /// The keys that hold the placeholder, with their real values.
    withheld: JsonObject,
    /// The paths below `provider` of the keys that would replace a named login's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_keys: Vec<Vec<String>>,
    reads_instructions: bool,
    /// The effort, where OpenCode has no flag for it.
    variant: Option<&'a String>,
    /// The files of `--file`, which version 2 puts into the prompt before a plugin sees it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<PathBuf>,
    is_job: bool,
    is_confined: bool,
    has_quoted_prompt: bool,
    /// The variables that were only for the start of Bun or OpenCode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unset: Vec<&'static str>,
}

pub(super) fn plan(launch: &Launch, mut ambient: Ambient, plan: &mut Plan) -> Result<()> {
    let site = &launch.site;

    let major = Major::of(launch.ctx, launch.program)?;
    // Version 2 would read the folders above the checkout too, and its bridge cannot edit what it read.
    ambient.loads_project &= major == Major::First;

    check_arguments(launch, major)?;
    check_projects_plugins(launch, &ambient)?;

    let guards = guards::find(launch, &ambient, major)?;
    if site.is_confined() {
        add_for_sandbox(launch, &ambient, &guards, plan)?;
    }
    let other_keys = login::keys_of_project(launch, &ambient);
    if ambient.loads_project {
        ambient.settings.leave_to_harness(Scope::Project);
    }

    let state: BundleState = launch.bundle.index.adapter_state()?;
    let mut guard = launch.guard()?;
    guard.harmless.extend(hooks::HARMLESS.map(Rule::from));
    let is_headless = launch.is_headless() || launch.site.has_headless_arguments();
    // An inherited agent's own table, or a flag, could answer a question in the user's place.
    guard.is_unattended = is_headless
        || Scope::ALL
            .iter()
            .any(|&scope| site.inherits(scope, AmbientKind::Agents))
        || Flag::first_among(site.profile.yolo_flags, &site.args).is_some();
    let asked = if guard.is_unattended {
        &[][..]
    } else {
        &state.asked
    };
    let tables = permissions::take(launch, &mut ambient.settings, asked, major);
    let denied = permissions::denied(&tables[permissions::KEY]).into_iter();
    guard.deny.extend(denied.map(|rule| rule.at(site.root())));
    let mut config = ambient.settings.merged(Lists::Join);
    ambient.settings.enforce(&mut config);
    json::merge(&mut config, tables, Lists::Join);
    permissions::shorten(&mut config);
    login::configure(launch, major, &mut config, plan)?;
    if let Some(model) = launch.model(None) {
        // OpenCode would only report an "unexpected server error".
        if !model.contains('/') {
            let message = format!(
                "OpenCode names a model as `provider/model`, and `{model}` has no provider"
            );
            return Err(Error::new(ErrorKind::Usage, message).hint("`opencode models` lists them"));
        }
        config.insert("model".to_owned(), json!(model));
    }
    if major == Major::Second {
        // This plugin reads the skills in `~/.agents` and `~/.claude`.
        json::append(&mut config, &["plugin"], ["-opencode.config.compatibility"]);
        // A schedule's command would run without being a call of the shell tool.
        json::set(&mut config, &["experimental", "schedules"], false);
    } else if is_headless {
        // Otherwise a question that nobody can answer ends the run, with exit 0.
        json::set(
            &mut config,
            &["experimental", "continue_loop_on_deny"],
            true,
        );
    }
    add_servers(launch, &mut config, plan)?;

    let names = config
        .get("mcp")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    guard
        .servers
        .extend(names.map(|(name, _)| servers::tool_prefix(name)));
    let guard_file = launch.plan_guard(guard, plan)?;

    home::add_basics(&ambient.user, major, &mut config, plan)?;
    home::add_components(launch, &ambient, &mut config, plan)?;
    let withheld = withhold(launch, major, &mut config);
    let mut unset = Vec::new();
    // Only the bridge takes these away again. The terminal UI, which starts the user's editor, runs
    // apart from it, and a subcommand may load none.
    if is_headless && !site.is_subcommand() {
        unset = bun_engine::tune(launch, plan)?;
        // Version 2 cannot watch its folder through the home's link.
        if major == Major::Second {
            plan.home_variables.push(settings::FOLDER_VARIABLE);
            unset.push(settings::FOLDER_VARIABLE);
        }
    }
    let bridge = BridgeSettings {
        guards,
        other_keys,
        withheld,
        unset,
        ..bridge_settings(launch, major, &ambient, &guard_file, plan)?
    };
    let plugin = version::plugin(&bun_engine::bridge(include_str!("bridge.js")), "AspBridge");
    plan.home.file("plugin/asp-bridge.js", plugin);
    plan.home
        .file("plugin/asp-bridge.json", syntax::pretty(&bridge)?);
    plan.home.settings(settings::FILE, config);

    plan.unset_where(launch.ctx, |name| {
        settings::VARIABLES.contains(&name)
            || PROJECT_SWITCHES.contains(&name)
            || ["OPENCODE_PURE", "OPENCODE_CONFIG_PROJECT_DISABLE"].contains(&name)
    });
    if !ambient.loads_project {
        plan.unset
            .retain(|name| !PROJECT_SWITCHES.contains(&name.as_str()));
        PROJECT_SWITCHES
            .iter()
            .for_each(|switch| plan.set(switch, 1));
    }
    plan.set("OPENCODE_DISABLE_EXTERNAL_SKILLS", 1);
    if major == Major::First {
        // It is meant for OpenCode's own tests, but nothing else hides `~/.opencode`.
        plan.home_variables.push("OPENCODE_TEST_HOME");
    } else if is_headless && launch.ctx.var(PRINT_LOGS).is_none() {
        // Only then does the server, and so the bridge, get stderr.
        plan.set(PRINT_LOGS, 1);
        plan.set("OPENCODE_LOG_LEVEL", "error");
    }
    // `opencode run` works in this folder, and not in the one that it is started in.
    plan.set("PWD", site.cwd.display());

    add_arguments(launch, major, plan);
    Ok(())
}

/// The user's data folder holds every project's sessions, and programs that OpenCode runs.
fn add_for_sandbox(
    launch: &Launch,
    ambient: &Ambient,
    guards: &[PathBuf],
    plan: &mut Plan,
) -> Result<()> {
    let ctx = launch.ctx;
    let data = login::data_folder(ctx)?;
    let named = launch
        .site
        .login()
        .map(|login| login.folder(launch.site.profile));
    plan.needs.logins.extend([
        (
            named.as_ref().unwrap_or(&data).join("auth.json"),
            ".local/share/opencode/auth.json",
        ),
        (
            data.join("mcp-auth.json"),
            ".local/share/opencode/mcp-auth.json",
        ),
    ]);
    let sessions = plan.folder(history::private(&launch.site, "sessions"));
    plan.set("OPENCODE_DB", sessions.join("opencode.db").display());
    for guard in guards {
        plan.needs
            .read_program(guard, ctx.user_home()?, &ambient.user);
    }
    Ok(())
}

fn check_arguments(launch: &Launch, major: Major) -> Result<()> {
    if major == Major::Second && launch.options.given().starts_with(&["mcp", "list"]) {
        let message = "OpenCode 2 would answer `mcp list` before it has read the target's servers";
        return Err(Error::new(ErrorKind::Unsupported, message).hint("`asp explain` lists them"));
    }
    let Some(flag) = arguments::find(
        &launch.site.args,
        &["--pure", "--attach", "--server", "--no-standalone"],
    ) else {
        return Ok(());
    };
    let message = format!("OpenCode's `{flag}` would switch off the target's hooks and rules");
    Err(Error::new(ErrorKind::NotAllowed, message).hint("leave it out"))
}

/// OpenCode 1.19.5 imports a project's plugins in spite of every switch.
fn check_projects_plugins(launch: &Launch, ambient: &Ambient) -> Result<()> {
    let site = &launch.site;
    if site.inherits(Scope::Project, AmbientKind::Extensions) {
        return Ok(());
    }
    let mut entries = ambient.settings.entries.iter();
    let listing = entries.find(|entry| {
        entry.is(&["plugin"]) && entry.file.scope == Scope::Project && entry.value != json!([])
    });
    let mut found = listing.map(|entry| entry.file.path.clone());
    if !site.is_read_only {
        if let Some(file) = found {
            launch.ctx.warn(format!(
                "OpenCode runs the top-level code of the plugins in {}, and cannot shut it out",
                file.display()
            ));
        }
        return Ok(());
    }
    for dir in ambient::paths(site, Scope::Project, AmbientKind::Extensions) {
        if (dir.ends_with("plugins") || dir.ends_with("plugin"))
            && !files::children(&dir)?.is_empty()
        {
            found = Some(dir);
        }
    }
    let Some(path) = found else {
        return Ok(());
    };
    let message = format!(
        "OpenCode would run the plugins in {}, so a job on it cannot be read-only",
        path.display()
    );
    Err(Error::new(ErrorKind::NotAllowed, message).hint("choose another harness"))
}

fn add_servers(launch: &Launch, config: &mut JsonObject, plan: &mut Plan) -> Result<()> {
    if launch.site.is_read_only {
        config.shift_remove("mcp");
    }
    let mut carry = |text: &str| {
        format!(
            "{{env:{}}}",
            serve::carry(launch, plan, text, settings::escaped)
        )
    };
    for (name, server) in serve::servers(launch)? {
        let mut entry = match &server.url {
            Some(url) => json!({ "type": "remote", "url": carry(url) }),
            None => json!({ "type": "local", "command": serve::command(launch, &name)? }),
        };
        for (header, text) in &server.headers {
            entry["headers"][header] = json!(carry(text));
        }
        if let Some(timeout) = server.rest.get("timeout") {
            entry["timeout"] = timeout.clone();
        }
        json::set(config, &["mcp", &name], entry);
    }
    Ok(())
}

/// Makes the configuration useless without the bridge. Returns the values for it to put back.
fn withhold(launch: &Launch, major: Major, config: &mut JsonObject) -> JsonObject {
    let mut withheld = JsonObject::new();
    // A subcommand starts no session, and may load no plugin.
    if launch.site.is_subcommand() {
        return withheld;
    }
    if major == Major::Second {
        let lock = json!([{ "action": LOCK, "resource": "*", "effect": "deny" }]);
        // An agent's own rules come after the general ones.
        let agents = config.get_mut("agent").and_then(Value::as_object_mut);
        for agent in agents.into_iter().flat_map(JsonObject::values_mut) {
            if let Some(Value::Object(table)) = agent.get_mut(permissions::KEY) {
                table.insert(LOCK.to_owned(), json!("deny"));
            }
        }
        config.insert("permissions".to_owned(), lock);
        return withheld;
    }
    for (key, placeholder) in [
        ("enabled_providers", json!([NO_BRIDGE])),
        ("default_agent", json!(NO_BRIDGE)),
    ] {
        let real = config.insert(key.to_owned(), placeholder);
        withheld.insert(key.to_owned(), real.unwrap_or(Value::Null));
    }
    withheld
}

fn bridge_settings<'a>(
    launch: &'a Launch,
    major: Major,
    ambient: &'a Ambient,
    guard_file: &'a GuardFile,
    plan: &Plan,
) -> Result<BridgeSettings<'a>> {
    Ok(BridgeSettings {
        asp: launch.ctx.executable()?,
        guard: &guard_file.path,
        events: plan
            .guard
            .events_with_attachments()
            .into_iter()
            .map(|(event, _)| event)
            .collect(),
        guards: Vec::new(),
        config_home: ambient
            .user
            .parent()
            .filter(|_| launch.ctx.var(HOME_VARIABLE).is_some() && !launch.site.is_confined()),
        config_folder: settings::named_folder(launch.ctx).filter(|_| !launch.site.is_confined()),
        data_home: plan
            .linked_login
            .as_ref()
            .map(|_| launch.ctx.var(login::METHOD.variable).unwrap_or_default()),
        placeholder: NO_BRIDGE,
        lock: LOCK,
        asked_by_default: permissions::ASKED_BY_DEFAULT,
        withheld: JsonObject::new(),
        other_keys: Vec::new(),
        reads_instructions: launch
            .site
            .inherits(Scope::Project, AmbientKind::Instructions),
        variant: launch
            .effort(None)
            .filter(|_| !launch.is_headless() || major == Major::Second),
        attachments: if major == Major::Second {
            attachments(launch)
        } else {
            Vec::new()
        },
        is_job: launch.site.is_job,
        is_confined: launch.site.is_confined(),
        has_quoted_prompt: launch.options.mode == Mode::Answer,
        unset: Vec::new(),
    })
}

fn attachments(launch: &Launch) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut args = launch.site.args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        // `-f` may end a group of letters.
        let letters = arg.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
        let after_letter = letters.and_then(|rest| rest.trim_start_matches('c').strip_prefix('f'));
        let file = match arg.strip_prefix("--file").or(after_letter) {
            Some("") => args.next(),
            joined => joined.map(|rest| rest.trim_start_matches('=')),
        };
        found.extend(file.map(|file| launch.site.cwd.join(file)));
    }
    found
}

/// The user's own arguments. Version 2 takes its flag only after the last word of a subcommand.
fn given_arguments(launch: &Launch, major: Major) -> Vec<String> {
    let mut args = launch.site.args.clone();
    let words = Vec::from_iter(args.iter().map(String::as_str));
    let needs_no_service = matches!(words[..], ["serve" | "acp", ..] | ["debug", "paths", ..]);
    if major == Major::Second && !needs_no_service {
        args.retain(|arg| arg.split('=').next() != Some(PRIVATE_SERVER));
        let end = args.iter().position(|arg| arg == "--");
        args.insert(end.unwrap_or(args.len()), PRIVATE_SERVER.to_owned());
    }
    args
}

fn add_arguments(launch: &Launch, major: Major, plan: &mut Plan) {
    let options = launch.options;
    if launch.site.is_subcommand() {
        return plan.args(given_arguments(launch, major));
    }
    if launch.is_headless() {
        plan.arg("run");
        // OpenCode 1.19.5 prints what the model says before each tool call.
        if launch.picks_out_answer() && arguments::find(&launch.site.args, &["--format"]).is_none()
        {
            plan.arg("--format=json");
            plan.reader = Some(Box::new(stream::Reader::default()));
        }
        plan.option(
            "--variant",
            launch.effort(None).filter(|_| major == Major::First),
        );
    }
    // A resumed session would go on with its last model.
    if launch.is_headless() || (options.resume.is_some() && major == Major::First) {
        plan.option("--model", launch.model(None));
    } else if let (Some(_), Some(model)) = (&options.resume, launch.model(None)) {
        launch.ctx.warn(format!(
            "OpenCode 2 resumes a session with its last model; choose `{model}` with `/models`"
        ));
    }
    match &options.resume {
        Some(Resume::Session(id)) => plan.arg(format!("--session={id}")),
        Some(Resume::Any | Resume::Latest) => plan.arg("--continue"),
        None => {}
    }
    plan.args(given_arguments(launch, major));
    match (options.mode, &options.prompt) {
        (Mode::Stream, _) => {
            // A title spares the request that would name the session.
            plan.args(["--format=json", "--title=asp job"]);
            plan.reader = Some(Box::new(stream::Reader::default()));
        }
        // OpenCode puts quotes round an argument with a space, and the bridge takes them off again.
        // Version 2.2.5 would send what follows `--` twice, so a space keeps it from being a flag.
        (Mode::Answer, Some(prompt)) if major == Major::Second => plan.arg(format!(" {prompt} ")),
        (Mode::Answer, Some(prompt)) => plan.args(["--".to_owned(), format!("{prompt} ")]),
        (Mode::Interactive, Some(prompt)) => plan.arg(format!("--prompt={prompt}")),
        (_, None) => {}
    }
}
