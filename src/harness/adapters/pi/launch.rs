//! The command that starts Pi, by its command line or by our runner for its SDK.

use serde_json::json;

use super::home::{self, Resources};
use super::runtime::Package;
use super::settings::{self, Ambient};
use super::{Pi, RUNNER};
use crate::base::error::{Error, ErrorKind, Result};
use crate::harness::ambient;
use crate::harness::launch::{Launch, Mode, Plan, Resume};
use crate::model::rule::Tool;

const READ_ONLY_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];

const WRITING_TOOLS: [&str; 3] = ["bash", "edit", "write"];

/// Gives the bridge the patterns of the only commands that a read-only job may run.
const COMMANDS_VARIABLE: &str = "ASP_ONLY_COMMANDS";
/// Gives the bridge the tools to switch on again, which a resumed session may have been without.
const TOOLS_VARIABLE: &str = "ASP_RESTORED_TOOLS";

/// Tells the bridge to stop the run after this many turns.
const MAX_TURNS_VARIABLE: &str = "ASP_MAX_TURNS";

pub(super) fn plan(launch: &Launch, variant: Pi) -> Result<Plan> {
    let package = Package::around(&launch.program.path)?;
    let is_legacy = package.as_ref().is_some_and(Package::is_legacy);
    let mut ambient = settings::read(&launch.site, variant == Pi::Cli)?;
    ambient::announce(launch, &ambient.settings)?;
    if launch.bundle.index.has_servers {
        warn_of_lost_servers(launch, &ambient, is_legacy);
    }
    let resources = Resources::of(launch, &ambient, variant)?;

    let mut plan = launch.start()?;
    match variant {
        Pi::Cli => add_arguments(launch, &ambient, &resources, is_legacy, &mut plan),
        Pi::Sdk => add_runner(launch, &ambient, &resources, package, &mut plan)?,
    }
    home::prepare(launch, &mut ambient, &mut plan)?;
    match launch.options.max_turns {
        Some(turns) => plan.set(MAX_TURNS_VARIABLE, turns),
        None => plan.unset_where(launch.ctx, |name| name == MAX_TURNS_VARIABLE),
    }
    plan.unset_where(launch.ctx, |name| {
        name == COMMANDS_VARIABLE || name == TOOLS_VARIABLE
    });
    if launch.site.is_read_only {
        plan.set(COMMANDS_VARIABLE, json!(allowed_commands(launch)));
    } else if launch.site.is_job && launch.options.resume.is_some() {
        let removed = home::removed_tools(&ambient);
        let mut tools = WRITING_TOOLS.to_vec();
        tools.retain(|tool| !removed.iter().any(|name| name == tool));
        plan.set(TOOLS_VARIABLE, tools.join(","));
    }
    Ok(plan)
}

fn allowed_commands<'a>(launch: &Launch<'a>) -> Vec<&'a str> {
    let rules = launch.options.allow.iter();
    rules
        .filter(|rule| *rule.tool() == Tool::Bash)
        .map(|rule| rule.pattern().unwrap_or("*"))
        .collect()
}

fn warn_of_lost_servers(launch: &Launch, ambient: &Ambient, is_legacy: bool) {
    if is_legacy {
        launch.ctx.warn(
            "this Pi has no MCP client, so the target's servers are left out; run \
             `asp harnesses install pi`",
        );
    }
    for entry in ambient.settings.restrictions() {
        if entry
            .value
            .as_array()
            .is_some_and(|items| items.contains(&json!("-builtin:mcp")))
        {
            let file = entry.file.path.display();
            launch.ctx.warn(format!(
                "`-builtin:mcp` in {file} switches off the target's MCP servers"
            ));
        }
    }
}

fn has_current_bridge(launch: &Launch) -> bool {
    let bridge = fs_err::read_to_string(launch.bundle.dir.join(super::BRIDGE));
    bridge.is_ok_and(|text| text.contains(COMMANDS_VARIABLE))
}

/// The only tools of a read-only job. A list on the command line beats the user's settings, so the
/// tools that those switch off are left out of it.
fn read_only_tools(launch: &Launch, ambient: &Ambient) -> Option<Vec<&'static str>> {
    if !launch.site.is_read_only {
        return None;
    }
    let removed = home::removed_tools(ambient);
    let mut tools = READ_ONLY_TOOLS.to_vec();
    // The bridge holds the shell to the rules. That of a folder from `asp build` may be too old to.
    if !allowed_commands(launch).is_empty() && has_current_bridge(launch) {
        tools.push("bash");
    }
    tools.retain(|tool| !removed.iter().any(|name| name == tool));
    Some(tools)
}

fn add_arguments(
    launch: &Launch,
    ambient: &Ambient,
    resources: &Resources,
    is_legacy: bool,
    plan: &mut Plan,
) {
    let options = launch.options;
    plan.path("--session-dir", &resources.sessions);
    plan.args(["--no-skills", "--no-context-files"]);
    if is_legacy {
        // Pi 0.73.1 knows no project trust, so each kind is switched off by a flag.
        if !ambient.loads_project {
            plan.args([
                "--no-extensions",
                "--no-prompt-templates",
                "--no-themes",
                "--system-prompt",
                "",
            ]);
        }
    } else if !ambient.loads_project {
        plan.arg("--no-approve");
    } else {
        // Without a flag, Pi asks whether to trust the project.
        if ambient.is_trusted {
            plan.arg("--approve");
        }
        // The project's settings could switch a tool on again.
        let removed = home::removed_tools(ambient);
        if !removed.is_empty() {
            plan.args(["--exclude-tools", &removed.join(",")]);
        }
    }
    for (flag, paths) in [
        ("--extension", &resources.extensions),
        ("--skill", &resources.skills),
        ("--prompt-template", &resources.prompts),
        ("--append-system-prompt", &resources.instructions),
    ] {
        for path in paths {
            plan.path(flag, path);
        }
    }
    plan.option("--model", launch.model(None));
    plan.option("--thinking", launch.effort(None));
    plan.option(
        "--tools",
        read_only_tools(launch, ambient).map(|tools| tools.join(",")),
    );
    match &options.resume {
        Some(Resume::Session(id)) => plan.option("--session", Some(id)),
        Some(Resume::Any) if launch.is_headless() => plan.arg("--continue"),
        Some(Resume::Any) => plan.arg("--resume"),
        None => {}
    }
    plan.args(launch.user_args(&[]));
    match options.mode {
        Mode::Interactive => {}
        Mode::Answer => plan.arg("--print"),
        Mode::Stream => plan.args(["--mode", "json"]),
    }
    match &options.prompt {
        // Pi 1.10.0 takes `@x` for a file even after `--`, and 0.73.1 has no `--`.
        Some(prompt) if prompt.starts_with(['@', '-']) => plan.arg(format!(" {prompt}")),
        Some(prompt) => plan.arg(prompt),
        None => {}
    }
}

fn add_runner(
    launch: &Launch,
    ambient: &Ambient,
    resources: &Resources,
    package: Option<Package>,
    plan: &mut Plan,
) -> Result<()> {
    let options = launch.options;
    if let Some(model) = launch.model(None) {
        let (provider, id) = model.split_once(':').unwrap_or_default();
        if provider.is_empty() || id.is_empty() {
            let message = format!("the model `{model}` does not name its provider");
            return Err(Error::new(ErrorKind::Usage, message).hint(
                "pi-sdk takes --model provider:model, such as `anthropic:claude-sonnet-4-5`",
            ));
        }
    }
    if let Some(argument) = launch.user_args(&[]).first() {
        let message = format!("pi-sdk has no command line to give `{argument}` to");
        return Err(Error::new(ErrorKind::Usage, message).hint("use --harness pi"));
    }
    let mode = match options.mode {
        Mode::Interactive => "interactive",
        Mode::Answer => "text",
        Mode::Stream => "json",
    };
    // An empty id stands for the latest session.
    let resume = options
        .resume
        .as_ref()
        .map(|_| launch.session().unwrap_or_default());
    let request = json!({
        "sdk": package.map(|package| package.entry()),
        "resources": resources,
        "mode": mode,
        "model": launch.model(None),
        "thinking": launch.effort(None),
        "tools": read_only_tools(launch, ambient),
        "resume": resume,
        "prompt": options.prompt,
    });
    // The program's last word is Pi's own script, which the runner replaces.
    plan.words.pop();
    plan.arg(launch.bundle.dir.join(RUNNER).display().to_string());
    plan.arg(request.to_string());
    Ok(())
}
