//! The command that starts Claude Code.

use std::process::Stdio;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::hooks::{self, Guarding};
use super::render::{self, BundleState, INSTRUCTIONS, SERVERS, SETTINGS};
use super::{
    BYPASS_MODE, confined, fallback, filter, inherited, login, merge, rules, settings, stream,
};
use crate::base::arguments;
use crate::base::error::Result;
use crate::base::os::spawn::Spawn;
use crate::base::syntax::{self, JsonObject};
use crate::base::{json, limits};
use crate::guard::Access;
use crate::launch::ambient::{Ambient, Settings};
use crate::launch::{EnvValue, Launch, Mode, Plan, Resume};
use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;
use crate::model::rule::{Rule, Tool};

/// In a sandbox the generated home is also the user's folder, which has its own `settings.json`.
const MERGED_SETTINGS: &str = "merged-settings.json";
const EFFORT_VARIABLE: &str = "CLAUDE_CODE_EFFORT_LEVEL";
const INSTRUCTIONS_FLAG: &str = "--append-system-prompt-file";

pub(super) fn plan(launch: &Launch, ambient: Ambient, plan: &mut Plan) -> Result<()> {
    let Launch {
        bundle,
        options,
        site,
        ..
    } = launch;

    if site.is_confined() {
        confined::add_home(launch, plan)?;
    } else if let Some(named) = site.login() {
        login::add_folder(launch, &ambient, named, plan)?;
    } else if let Some(dir) = launch.ctx.var(super::DIR_VARIABLE)
        && site.cwd != launch.ctx.cwd
        && !dir.starts_with('/')
    {
        // From the run's folder, a relative path would lead to other settings and no login.
        plan.set(super::DIR_VARIABLE, ambient.user.display());
    }
    if !site.inherits(Scope::User, AmbientKind::Plugins) {
        plan.unset_where(launch.ctx, |name| name == "CLAUDE_CODE_PLUGIN_DIRS");
    }
    for folder in &bundle.index.plugins {
        plan.path("--plugin-dir", &bundle.plugin(folder));
    }
    if bundle.index.has_servers && !site.is_read_only {
        plan.path("--mcp-config", &bundle.dir.join(SERVERS));
    }
    plan.option("--model", launch.model(launch.target.claude.model.as_ref()));
    if let Some(effort) = launch.effort(None) {
        plan.option("--effort", Some(effort));
        // In 2.1.358 this variable beats the flag.
        plan.unset_where(launch.ctx, |name| name == EFFORT_VARIABLE);
    }
    add_access(launch, plan);
    if let Some(dir) = &options.readable {
        plan.arg(format!("--add-dir={}", dir.display()));
    }
    let sources = settings::sources(site, &ambient.settings);
    if sources.len() < Scope::ALL.len() {
        let names: Vec<&str> = sources.into_iter().map(Scope::as_str).collect();
        plan.args(["--setting-sources", &names.join(",")]);
    }

    let (args, given) = user_arguments(launch)?;
    add_settings(launch, ambient, given, &args, plan)?;
    if options.debug {
        plan.args(["--debug", "hooks"]);
    }
    if launch.target.remote_control == Some(true) && !launch.is_headless() {
        plan.arg("--remote-control");
    }
    plan.args(args);
    if !launch.site.is_subcommand() {
        add_session(launch, plan);
    }
    if site.is_job {
        plan.reader = Some(Box::new(stream::Reader::new(launch, plan)?));
    }
    Ok(())
}

/// The arguments to pass on, and the settings that were taken out of them to be merged.
fn user_arguments(launch: &Launch) -> Result<(Vec<String>, Vec<JsonObject>)> {
    let options = launch.options;
    let mut given = Vec::new();
    if let Some(value) = &options.settings {
        given.push(merge::given(&launch.ctx.cwd, value)?);
    }
    let mut stored = Vec::new();
    if options.extra_args.is_none() {
        stored = stored_args(launch);
        for value in arguments::take_values(&mut stored, &["--settings"]) {
            let mut settings = merge::given(launch.site.cwd, &value)?;
            if settings.shift_remove("cleanupPeriodDays").is_some() {
                launch.ctx.warn(
                    "`cleanupPeriodDays` in `claude.args` is left out: it would delete the \
                     history of all your projects",
                );
            }
            given.push(settings);
        }
    }
    let mut args = options.user_args(&stored);
    for value in arguments::take_values(&mut args, &["--settings"]) {
        given.push(merge::given(launch.site.cwd, &value)?);
    }
    let is_bypass = |mode: &Value| mode == BYPASS_MODE;
    if given
        .iter()
        .any(|object| json::get(object, &settings::MODE).is_some_and(is_bypass))
    {
        launch.refuse_yolo(&format!("`{BYPASS_MODE}` in --settings"))?;
    }
    Ok((args, given))
}

/// The manifest's arguments, without those that would give a job more than its access.
fn stored_args(launch: &Launch) -> Vec<String> {
    if launch.site.is_read_only {
        return Vec::new();
    }
    let mut args = launch.target.claude.args.clone().unwrap_or_default();
    if launch.site.is_job && launch.options.access != Access::Yolo {
        args.retain(|arg| !arg.ends_with("-dangerously-skip-permissions"));
        for arg in &mut args {
            *arg = arg.replace("bypassPermissions", "acceptEdits");
        }
    }
    args
}

fn add_settings(
    launch: &Launch,
    ambient: Ambient,
    given: Vec<JsonObject>,
    args: &[String],
    plan: &mut Plan,
) -> Result<()> {
    let Launch { bundle, site, .. } = launch;

    let off_by_flag = arguments::find(args, &["--bare", "--safe-mode"]);
    let runs_hooks =
        off_by_flag.is_none() && ambient.settings.restriction(&["disableAllHooks"]).is_none();
    let joined = inherited::instructions(launch, &ambient, runs_hooks)?;
    let guarding = Guarding::new(launch, &ambient, &joined.scoped, plan)?;
    if !plan.guard.path_rules.is_empty() && (off_by_flag.is_some() || guarding.is_switched_off) {
        let switch = off_by_flag.map_or("`disableAllHooks`".to_owned(), ToString::to_string);
        let text = format!("{switch} switches off the target's rules for some paths");
        launch.ctx.warn(text);
    }
    let instructions = ambient.instructions(launch, INSTRUCTIONS, plan)?;
    if let Some(flag) = off_by_flag {
        hooks::check_switch(&plan.guard, flag)?;
        if bundle.index.has_hooks {
            launch
                .ctx
                .warn_of_lost_protection(format!("{flag} switches off the target's hooks"));
        }
    }
    let state: BundleState = bundle.index.adapter_state()?;
    let needs_own_file = ambient.settings.kept().next().is_some()
        || !given.is_empty()
        || state.has_project_paths
        || site.inherits_anything()
        || site.is_read_only
        || site.login().is_some()
        || guarding.is_needed(launch, plan)
        || !launch.options.allow.is_empty();
    if needs_own_file {
        let inherited = inherited::add(launch, &ambient, joined, &instructions, plan)?;
        let others = login::variables_in_files(site, &ambient.settings);
        let excluded = login::excluded_instructions(site, &ambient);
        let kept = ambient.settings;
        let helper = headers_helper(launch, &kept);
        fallback::add(launch, &kept, plan)?;
        let mut settings = merge::for_launch(launch, kept, given)?;
        filter::switch_off(&ambient.inherited, &mut settings);
        super::server_rules::cover(&state.pinned_lines, &mut settings);
        if !excluded.is_empty() {
            json::append(&mut settings, &["claudeMdExcludes"], excluded);
        }
        login::add_settings(launch, &others, &mut settings, plan)?;
        render::change_subagents_instructions(launch, &instructions, &mut settings, plan)?;
        let trimmed = filter::trim_plugins(&ambient.inherited, plan)?;
        let of_rules = plan.guard.folders_of_rules();
        let folders = inherited.folders.iter().chain(&of_rules);
        for folder in folders.map(AsRef::as_ref).chain(trimmed) {
            let rule = Rule::new(&Tool::Read, &format!("/{}/**", rules::literal(folder)));
            json::append(&mut settings, &["permissions", "allow"], [rule.as_str()]);
        }
        if launch.effort(None).is_some() {
            json::remove(&mut settings, &["env", EFFORT_VARIABLE]);
        }
        if let Some(helper) = helper {
            add_custom_headers(launch, &helper, &mut settings, plan);
        }
        let guard_plugin = guarding.add_to(launch, &mut settings, plan)?;
        repeat_guards_as_flags(launch, &settings, plan);
        plan.home.file(MERGED_SETTINGS, syntax::pretty(&settings)?);

        for plugin in inherited.plugins.iter().chain(&guard_plugin) {
            plan.home_path("--plugin-dir", plugin);
        }
        if let Some(name) = inherited.servers {
            plan.home_path("--mcp-config", name);
        }
        plan.home_path("--settings", MERGED_SETTINGS);
        if let Some(name) = inherited.instructions {
            plan.home_path(INSTRUCTIONS_FLAG, name);
            return Ok(());
        }
    } else {
        plan.path("--settings", &bundle.dir.join(SETTINGS));
    }
    if let Some(file) = &instructions.file {
        plan.path(INSTRUCTIONS_FLAG, file);
    }
    Ok(())
}

/// Claude Code 2.1.358 drops a whole settings file for one value of the wrong type, and runs on. A
/// slip in one of the merged files must not cost the rules of the others.
fn repeat_guards_as_flags(launch: &Launch, settings: &JsonObject, plan: &mut Plan) {
    let mut rules = json::items(settings, &["permissions", "deny"]).to_vec();
    if launch.site.is_job {
        rules.extend_from_slice(json::items(settings, &["permissions", "ask"]));
    }
    for rule in rules.iter().filter_map(Value::as_str) {
        plan.arg(format!("--disallowedTools={rule}"));
    }
}

/// The user's `customHeadersHelper`, unless Claude Code will read it by itself.
fn headers_helper(launch: &Launch, kept: &Settings) -> Option<String> {
    if launch.site.inherits_whole(Scope::User) || launch.options.is_dry_run {
        return None;
    }
    let entry = kept
        .kept()
        .find(|entry| entry.is(&["customHeadersHelper"]) && entry.file.scope == Scope::User)?;
    entry
        .value
        .as_str()
        .filter(|command| !command.is_empty())
        .map(str::to_owned)
}

/// Claude Code 2.1.358 ignores `customHeadersHelper` in `--settings`, so asp runs it once and
/// passes the headers on. As there, a helper that fails costs only its headers.
fn add_custom_headers(launch: &Launch, helper: &str, settings: &mut JsonObject, plan: &mut Plan) {
    const VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";
    tracing::debug!("running the user's customHeadersHelper");
    let mut command = Spawn::shell(helper, &launch.ctx.cwd).command();
    command.stdin(Stdio::null()).stderr(Stdio::inherit());
    let headers: Option<IndexMap<String, String>> =
        match limits::output_of(&mut command, limits::CONFIG_BYTES) {
            Ok(output) if output.status.success() => serde_json::from_slice(&output.stdout).ok(),
            _ => None,
        };
    let Some(headers) = headers else {
        launch
            .ctx
            .warn("your customHeadersHelper printed no JSON object of headers, so none is sent");
        return;
    };
    let mut lines = Vec::new();
    match json::remove(settings, &["env", VARIABLE]) {
        Some(Value::String(fixed)) => lines.push(fixed),
        _ => lines.extend(launch.ctx.var(VARIABLE).map(str::to_owned)),
    }
    lines.extend(
        headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}")),
    );
    plan.env
        .insert(VARIABLE.to_owned(), EnvValue::Secret(lines.join("\n")));
}

fn add_access(launch: &Launch, plan: &mut Plan) {
    let stored = launch.target.claude.permission_mode.as_deref();
    let chosen = launch.options.permission_mode.as_deref().or(stored);
    let within_access = match chosen {
        Some("bypassPermissions") if launch.site.is_job => None,
        other => other,
    };
    match launch.options.access {
        Access::ReadOnly => {
            // `@path` in a reviewed diff would otherwise pull in any file of the user's.
            plan.set("CLAUDE_CODE_DISABLE_ATTACHMENTS", 1);
            plan.arg(format!("--tools={}", read_only_tools(launch).join(",")));
            plan.args([
                "--permission-mode=dontAsk",
                "--disallowedTools=mcp__*",
                "--strict-mcp-config",
            ]);
        }
        Access::Ask => plan.option("--permission-mode", within_access),
        Access::Edit => plan.option("--permission-mode", within_access.or(Some("acceptEdits"))),
        Access::Shell => plan.args(["--permission-mode=acceptEdits", "--allowedTools=Bash"]),
        Access::Yolo => {
            plan.option("--permission-mode", chosen);
            plan.arg("--dangerously-skip-permissions");
        }
    }
}

/// The tools that read, and those that the job's allow rules name.
fn read_only_tools(launch: &Launch) -> Vec<String> {
    let mut tools = IndexSet::from([Tool::Read, Tool::Grep, Tool::Glob]);
    for rule in &launch.options.allow {
        match rule.tool() {
            Tool::Edit | Tool::Write => tools.extend([Tool::Edit, Tool::Write]),
            tool => tools.extend([tool.clone()]),
        }
    }
    tools.iter().map(Tool::to_string).collect()
}

fn add_session(launch: &Launch, plan: &mut Plan) {
    let options = launch.options;
    if let Some(resume) = &options.resume {
        match resume {
            Resume::Session(id) => plan.option("--resume", Some(id)),
            Resume::Any if !launch.is_headless() => plan.arg("--resume"),
            Resume::Any | Resume::Latest => plan.arg("--continue"),
        }
        // In 2.1.358 a resumed session otherwise keeps the instructions of its first run.
        plan.args(["--system-prompt-snapshot", "off"]);
    }
    match options.mode {
        Mode::Interactive => {}
        Mode::Answer => plan.arg("-p"),
        Mode::Stream => plan.args([
            "-p",
            "--output-format",
            "stream-json",
            "--verbose",
            "--include-partial-messages",
        ]),
    }
    plan.option("--max-turns", options.max_turns);
    plan.option("--max-budget-usd", options.max_cost);
    if let Some(schema) = &options.schema
        && launch.site.profile.takes_schema(schema)
    {
        // Claude Code 2.1.358 does not know every draft's address.
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.shift_remove("$schema");
        plan.option("--json-schema", Some(Value::from(schema)));
    }
    if let Some(prompt) = &options.prompt {
        plan.args(["--", prompt]);
    }
}
