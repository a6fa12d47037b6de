//! The command that starts Pi, by its command line or by our runner for its SDK.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::home::{self, Resources};
use super::runtime::Package;
use crate::sandbox::installation;

use super::{RUNNER, hooks, stream};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, limits, syntax};
use crate::guard::{Access, Guard};
use crate::launch::ambient::Ambient;

use crate::launch::{Launch, Mode, Plan, Resume, bun_engine};
use crate::model::rule::{Rule, Tool};
use crate::space::hooks::HookEvent;

const READ_ONLY_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];

const WRITING_TOOLS: [&str; 3] = ["bash", "edit", "write"];

/// What `bridge.js` reads from the file beside it.
#[derive(Serialize)]
struct BridgeSettings<'a> {
    asp: PathBuf,
    bundle: &'a Path,
    /// The launch's guard file.
    guard: &'a Path,
    events: Vec<HookEvent>,
    /// The tools to switch on, beside those that Pi starts with.
    tools: Vec<&'static str>,
    /// The variables that were only for Bun's start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unset: Vec<&'static str>,
}

/// Tells the bridge to stop the run after this many turns.
const MAX_TURNS_VARIABLE: &str = "ASP_MAX_TURNS";

pub(super) fn plan(launch: &Launch, mut ambient: Ambient, plan: &mut Plan) -> Result<()> {
    let package = Package::around(&launch.program.path)?;
    let is_legacy = package.as_ref().is_some_and(Package::is_legacy);

    if launch.bundle.index.has_servers {
        warn_of_lost_servers(launch, &ambient, is_legacy);
    }
    let mut resources = Resources::find(launch, &ambient, plan)?;
    let bridge = bridge_settings(launch, &ambient, &resources, plan)?;
    resources.guards = home::fill(launch, &mut ambient, bridge, plan)?;
    if launch.site.profile.is_library {
        add_runner(launch, &ambient, &resources, package, plan)?;
    } else {
        add_arguments(launch, &ambient, &resources, is_legacy, plan);
    }
    if launch.site.is_job {
        plan.reader = Some(Box::new(stream::Reader::default()));
    }
    match launch.options.max_turns {
        Some(turns) => plan.set(MAX_TURNS_VARIABLE, turns),
        None => plan.unset_where(launch.ctx, |name| name == MAX_TURNS_VARIABLE),
    }
    Ok(())
}

/// Plans the guard's file, and returns what the bridge is told, as JSON.
fn bridge_settings(
    launch: &Launch,
    ambient: &Ambient,
    resources: &Resources,
    plan: &mut Plan,
) -> Result<String> {
    let mut guard = launch.guard()?;
    guard.harmless.extend(hooks::HARMLESS.map(Rule::from));
    for folder in &resources.skills {
        // A skill of the user's may be a link.
        guard.readable.push(folder.clone());
        if !folder.is_dir() {
            continue;
        }
        let skills = files::children(folder)?
            .into_iter()
            .map(|entry| entry.path());
        guard
            .readable
            .extend(skills.filter(|path| path.is_symlink()));
    }
    if let Some(limit) = &mut guard.limit {
        // Pi saves the long output of a command there.
        let temporary = files::resolved(&launch.ctx.path_var("TMPDIR").unwrap_or("/tmp".into()));
        limit.rules.push(Rule::new(
            &Tool::Read,
            &format!("/{}/pi-bash-*", temporary.display()),
        ));
    }
    let guard_file = launch.plan_guard(guard, plan)?;
    check_attachments(launch, &plan.guard)?;

    let mut tools = Vec::new();
    if launch.site.is_job && !launch.site.is_read_only {
        // Without a shell a job needs Pi's own tools to search. A resumed session may have been
        // without the others.
        tools.extend(
            READ_ONLY_TOOLS
                .iter()
                .filter(|_| launch.options.access < Access::Shell),
        );
        tools.extend(
            WRITING_TOOLS
                .iter()
                .filter(|_| launch.options.resume.is_some()),
        );
    }
    let removed = home::removed_tools(ambient);
    tools.retain(|tool| !removed.iter().any(|name| name == tool));
    syntax::pretty(&BridgeSettings {
        asp: launch.ctx.executable()?,
        bundle: &launch.bundle.dir,
        guard: &guard_file.path,
        events: plan
            .guard
            .events()
            .into_iter()
            .map(|(event, _)| event)
            .collect(),
        tools,
        unset: bun_engine::tune(launch, plan)?,
    })
}

/// Pi attaches the file of an argument `@PATH` before any extension can look at it.
fn check_attachments(launch: &Launch, guard: &Guard) -> Result<()> {
    let arguments = launch.options.trailing_args.iter();
    for name in arguments.filter_map(|argument| argument.strip_prefix('@')) {
        if let Some(rule) = guard.rule_against_reading(launch.ctx, name.as_ref())? {
            let message = format!("the rule `{rule}` keeps `@{name}` from the agent");
            return Err(Error::new(ErrorKind::NotAllowed, message).hint("leave that argument out"));
        }
    }
    Ok(())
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

/// The only tools of a read-only job. A list on the command line beats the user's settings, so the
/// tools that those switch off are left out of it.
fn read_only_tools(launch: &Launch, ambient: &Ambient) -> Option<Vec<&'static str>> {
    if !launch.site.is_read_only {
        return None;
    }
    let removed = home::removed_tools(ambient);
    let mut tools = READ_ONLY_TOOLS.to_vec();
    let is_allowed = |tool| launch.options.allow.iter().any(|rule| *rule.tool() == tool);
    if is_allowed(Tool::Bash) {
        tools.push("bash");
    }
    if is_allowed(Tool::Edit) || is_allowed(Tool::Write) {
        tools.extend(["edit", "write"]);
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
    for name in &resources.guards {
        plan.home_path("--extension", name);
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
        // Pi would ask whether to fork it, and nobody is there to answer.
        Some(Resume::Session(id))
            if launch.is_headless() && began_elsewhere(&resources.sessions, id, plan.cwd()) =>
        {
            plan.option("--fork", Some(id));
        }
        Some(Resume::Session(id)) => plan.option("--session", Some(id)),
        Some(Resume::Any) if !launch.is_headless() => plan.arg("--resume"),
        Some(Resume::Any | Resume::Latest) => plan.arg("--continue"),
        None => {}
    }
    plan.args(&launch.site.args);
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

/// Whether a session's first line names a folder other than `cwd`, as it does once a worktree has
/// moved. Pi itself reports a session that is missing or unreadable.
fn began_elsewhere(sessions: &Path, id: &str, cwd: &Path) -> bool {
    #[derive(Deserialize)]
    struct Header {
        cwd: PathBuf,
    }
    let began_in = || {
        let (entries, ending) = (files::children(sessions).ok()?, format!("_{id}.jsonl"));
        let mut paths = entries.iter().map(fs_err::DirEntry::path);
        let path = paths.find(|path| path.to_string_lossy().ends_with(&ending))?;
        let start = fs_err::File::open(path).ok()?.take(limits::CONFIG_BYTES);
        let mut lines = serde_json::Deserializer::from_reader(BufReader::new(start));
        Some(Header::deserialize(&mut lines).ok()?.cwd)
    };
    began_in().is_some_and(|dir| dir != files::resolved(cwd))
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
    if let Some(argument) = launch.site.args.first() {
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
        "sdk": package.as_ref().map(Package::entry),
        "resources": resources,
        "mode": mode,
        "model": launch.model(None),
        "thinking": launch.effort(None),
        "tools": read_only_tools(launch, ambient),
        "resume": resume,
        "prompt": options.prompt,
    });
    // The program's last word is Pi's own script, which the runner replaces.
    if let Some(script) = plan.program.pop() {
        plan.needs
            .read
            .extend(installation(script.as_ref(), &ambient.user));
    }
    plan.needs.read.extend(package.map(|package| package.dir));
    plan.arg(launch.bundle.dir.join(RUNNER).display().to_string());
    plan.arg(request.to_string());
    Ok(())
}
