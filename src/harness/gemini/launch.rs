//! The settings and the command that start Gemini.

use serde_json::{Value, json};

use super::render::BundleState;
use super::settings::{self};
use super::system::System;
use super::trust::FolderMode;
use super::{filter, home, hooks, login, mentions, policy, stream};
use crate::base::arguments;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::json::{self, Lists};
use crate::base::syntax::JsonObject;
use crate::base::wording::choices;
use crate::guard::{Access, GUARD_VARIABLE};
use crate::launch::ambient::{Ambient, Settings};
use crate::launch::{Launch, Mode, Plan, Resume, serve};

use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;
use crate::space::placeholders;

/// Each effort with its thinking level for Gemini 3, and its budget of tokens for Gemini 2.5.
const EFFORTS: [(&str, &str, u32); 6] = [
    ("minimal", "LOW", 512),
    ("low", "LOW", 1024),
    ("medium", "HIGH", 8192),
    ("high", "HIGH", 16384),
    ("xhigh", "HIGH", 24576),
    ("max", "HIGH", 24576),
];

/// In GitHub Actions, Gemini keeps every variable from hooks and servers unless it is listed.
const OWN_VARIABLES: [&str; 22] = [
    "ASP_ACCESS",
    "ASP_BIN",
    "ASP_DEPTH",
    "ASP_HARNESS",
    "ASP_HOME",
    "ASP_HOOK_WARNINGS",
    "ASP_HOST",
    "ASP_INBOX",
    "ASP_JOB_ID",
    "ASP_KEEPER",
    "ASP_LOG",
    "ASP_PLUGIN_ROOT",
    "ASP_SERVER_COPIES",
    "ASP_LOGIN",
    "ASP_LOGIN_FILE",
    "ASP_POLICY",
    "ASP_PROJECT_ROOT",
    "ASP_RUNS_HOOKS_OF",
    "ASP_TRUSTED",
    "ASP_WITHHELD",
    GUARD_VARIABLE,
    stream::RESPONSES_VARIABLE,
];

pub(super) fn plan(launch: &Launch, mut ambient: Ambient, plan: &mut Plan) -> Result<()> {
    let system = System::read(launch.ctx)?;
    let mode = FolderMode::choose(&launch.site, ambient.trust);

    // A first login cannot be carried into a folder that is missing.
    let user = plan.folder(ambient.user.clone());
    // Gemini keeps whatever looks like a secret from its servers, and so from `asp mcp`.
    plan.home.hand_on(|name| {
        name.ends_with("_API_KEY")
            || name.ends_with("AUTH_TOKEN")
            || name == "COPILOT_GITHUB_TOKEN"
            || name == "GOOGLE_APPLICATION_CREDENTIALS"
    })?;
    home::add_state(launch, &user, plan)?;
    home::add_components(launch, &ambient, mode, plan)?;

    let core_tools = take_projects_list(launch, &mut ambient.settings, &["tools", "core"]);
    let only_servers = take_projects_list(launch, &mut ambient.settings, &["mcp", "allowed"]);
    let mut settings = ambient.settings.merged(Lists::Join);
    ambient.settings.enforce(&mut settings);
    warn_of_restrictions(launch, &ambient);
    mode.apply(launch, &ambient, &system, &mut settings, plan)?;
    home::add_instructions(launch, &ambient, &system, &mut settings, plan)?;
    home::shut_out_project_skills(launch, &ambient, mode, &mut settings)?;
    filter::switch_off(&ambient.inherited, &mut settings);
    add_servers(launch, only_servers.as_deref(), &mut settings, plan)?;
    add_limits(launch, &mut settings)?;

    let state: BundleState = launch.bundle.index.adapter_state()?;
    let guarding = hooks::Guarding::new(launch, &ambient, mode, plan)?;
    let guard = &plan.guard;
    let allowed = guard
        .limit
        .as_ref()
        .map_or(&state.allow, |limit| &limit.rules);
    let mut rules = policy::for_launch(launch, allowed, guard.is_unattended);
    rules.extend(
        core_tools
            .iter()
            .flat_map(|tools| policy::only_listed(tools)),
    );
    plan.home
        .file("policies/asp.toml", policy::file(&mut settings, rules)?);
    plan.home.settings(
        policy::SAVED_APPROVALS,
        JsonObject::from_iter([(policy::RULES.to_owned(), json!([]))]),
    );

    let hooks = guarding.add_to(launch, &ambient, &system, &plan.guard, &mut settings)?;
    if mode != FolderMode::Trusted && !hooks.is_empty() {
        home::add_hooks_as_extension(&hooks, &mut settings, plan)?;
    }
    let redaction = ["security", "environmentVariableRedaction", "allowed"];
    json::append(&mut settings, &redaction, OWN_VARIABLES);
    plan.home.settings(settings::FILE, settings);
    login::configure(launch, plan)?;
    add_arguments(launch, plan)
}

/// Takes out a list with which the project allows only some things. Gemini would also approve
/// all that is on it, so it is enforced in another way.
fn take_projects_list(
    launch: &Launch,
    settings: &mut Settings,
    key: &[&str],
) -> Option<Vec<Value>> {
    if launch
        .site
        .inherits(Scope::Project, AmbientKind::Permissions)
        && launch.site.is_trusted_by_flag
    {
        return None;
    }
    let taken = settings.entries.extract_if(.., |entry| {
        entry.is(key) && entry.file.scope == Scope::Project && entry.is_kept()
    });
    taken.last()?.value.as_array().cloned()
}

fn warn_of_restrictions(launch: &Launch, ambient: &Ambient) {
    let index = &launch.bundle.index;
    for entry in ambient.settings.restrictions() {
        let lists = |name: &&String| {
            entry
                .value
                .as_array()
                .is_some_and(|all| all.iter().any(|item| item == *name))
        };
        let effect = match entry.key().as_str() {
            "tools.sandbox" => {
                "runs Gemini in a sandbox, which may not reach the target's files and hooks"
                    .to_owned()
            }
            "skills.enabled" if !index.skills.is_empty() => {
                "switches off the target's skills".to_owned()
            }
            "skills.disabled" => match index.skills.iter().find(lists) {
                Some(name) => format!("switches off the target's skill `{name}`"),
                None => continue,
            },
            _ => continue,
        };
        launch.ctx.warn(format!(
            "`{}` in {} {effect}",
            entry.key(),
            entry.file.path.display()
        ));
    }
}

/// `only` are the servers that the project allows.
fn add_servers(
    launch: &Launch,
    only: Option<&[Value]>,
    settings: &mut JsonObject,
    plan: &mut Plan,
) -> Result<()> {
    if launch.site.is_read_only {
        settings.shift_remove("mcpServers");
    }
    // Gemini expands `$NAME` in its settings, and once more in a header or a server's variable.
    let escaped = |text: &str| text.replace('$', "\\$");
    let mut carry =
        |text: &str, escape| format!("${{{}}}", serve::carry(launch, plan, text, escape));
    for (name, server) in serve::servers(launch)? {
        let lists = |names: &[Value]| names.iter().any(|listed| *listed == name || listed == "*");
        let allowed = json::get(settings, &["mcp", "allowed"])
            .and_then(Value::as_array)
            .map(Vec::as_slice);
        if lists(json::items(settings, &["mcp", "excluded"]))
            || only.iter().chain(&allowed).any(|names| !lists(names))
        {
            launch.ctx.warn(format!(
                "`mcp` in Gemini's settings switches off the target's MCP server `{name}`"
            ));
            continue;
        }
        let mut entry = json!({});
        if let Some(url) = &server.url {
            entry = json!({ "url": carry(url, str::to_owned), "type": server.transport });
            for (header, text) in &server.headers {
                entry["headers"][header] = json!(carry(text, escaped));
            }
        } else {
            let [asp, args @ ..] = serve::command(launch, &name)?;
            (entry["command"], entry["args"]) = (json!(asp), json!(args));
            for variable in server
                .texts()
                .flat_map(|text| placeholders::variables(text))
            {
                let is_set = launch.ctx.var(variable).is_some()
                    || launch.bundle.index.env.contains_key(variable);
                if is_set && !variable.starts_with("ASP_") && !["PATH", "HOME"].contains(&variable)
                {
                    entry["env"][variable] = json!(carry(&format!("${{{variable}}}"), escaped));
                }
            }
        }
        if let Some(timeout) = server.rest.get("timeout") {
            entry["timeout"] = timeout.clone();
        }
        json::set(settings, &["mcpServers", &name], entry);
    }
    Ok(())
}

/// The effort and a job's budget, for which Gemini has no flags.
fn add_limits(launch: &Launch, settings: &mut JsonObject) -> Result<()> {
    const TURNS: [&str; 2] = ["model", "maxSessionTurns"];
    if let Some(turns) = launch.options.max_turns {
        let own = json::get(settings, &TURNS).and_then(Value::as_u64);
        json::set(settings, &TURNS, own.map_or(turns, |own| own.min(turns)));
    }
    if launch.site.is_job {
        // Gemini would take any `@word` of the task for part of a file's name, and attach the file.
        json::set(
            settings,
            &["context", "fileFiltering", "enableRecursiveFileSearch"],
            false,
        );
    }
    let Some(effort) = launch.effort(None) else {
        return Ok(());
    };
    let Some((_, level, budget)) = EFFORTS.iter().find(|(name, ..)| name == effort) else {
        let message = format!("gemini has no effort `{effort}`");
        return Err(Error::new(ErrorKind::Usage, message)
            .hint(choices(effort, EFFORTS.map(|(name, ..)| name))));
    };
    let overrides = [
        ("chat-base-3", json!({ "thinkingLevel": level })),
        ("chat-base-2.5", json!({ "thinkingBudget": budget })),
    ];
    let overrides = overrides.map(|(family, thinking)| {
        json!({ "match": { "model": family }, "modelConfig": { "generateContentConfig": { "thinkingConfig": thinking } } })
    });
    json::append(settings, &["modelConfigs", "customOverrides"], overrides);
    Ok(())
}

fn add_arguments(launch: &Launch, plan: &mut Plan) -> Result<()> {
    let Launch { options, site, .. } = launch;
    // A variable can name a file that replaces the system prompt, and a project's `.env` can set it.
    if !Scope::ALL
        .iter()
        .any(|&scope| site.inherits(scope, AmbientKind::Instructions))
    {
        plan.set("GEMINI_SYSTEM_MD", false);
    }
    if launch.site.is_subcommand() {
        plan.arguments.clear();
        plan.args(&launch.site.args);
        return Ok(());
    }
    if launch.is_headless() {
        // This spares a second Node.js process, which only the terminal UI needs to restart itself.
        plan.set("GEMINI_CLI_NO_RELAUNCH", true);
    }
    plan.option("--model", launch.model(None));
    if options.access == Access::Yolo {
        plan.arg("--approval-mode=yolo");
    } else if site.is_job {
        plan.arg("--approval-mode=default");
    }
    if let Some(dir) = &options.readable {
        plan.arg(format!("--include-directories={}", dir.display()));
    }
    match &options.resume {
        Some(Resume::Session(id)) => plan.arg(format!("--resume={id}")),
        Some(Resume::Any | Resume::Latest) => plan.arg("--resume=latest"),
        None => {}
    }
    plan.args(&launch.site.args);
    let prompt = options.prompt.as_deref();
    let prompt = prompt
        .map(|text| mentions::without_denied(launch, &plan.guard, text))
        .transpose()?;
    match (options.mode, prompt) {
        (Mode::Stream, _) => {
            let responses = stream::responses_file(launch, plan);
            plan.set(stream::RESPONSES_VARIABLE, responses.display());
            plan.reader = Some(Box::new(stream::Reader::for_job(launch, responses)));
            plan.args(["--output-format", "stream-json"]);
        }
        (Mode::Answer, Some(prompt)) => {
            plan.arg(format!("--prompt={prompt}"));
            // Gemini 0.72.0 prints what the model says before each tool call.
            let has_format = arguments::find(&site.args, &["--output-format", "-o"]).is_some();
            if launch.picks_out_answer() && !has_format {
                plan.args(["--output-format", "stream-json"]);
                plan.reader = Some(Box::new(stream::Reader::default()));
            }
        }
        (Mode::Interactive, Some(prompt)) => plan.arg(format!("--prompt-interactive={prompt}")),
        (_, None) => {}
    }
    Ok(())
}
