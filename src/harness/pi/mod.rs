//! Pi, by its command line or its SDK. An extension of ours bridges hooks and MCP servers.

mod hooks;
mod runtime;
mod stream;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::draft::Draft;
use super::generated::{self, GeneratedHome};
use super::launch::{Access, Launch, Mode, Plan, Resume};
use super::profile::Support::{Approximated, Delivered, Open, Unsupported};
use super::profile::{Note, Profile};
use super::program::Program;
use super::setup::Setup;
use super::stream::Conversation;
use super::{Harness, HookDialect, commands};
use crate::bundle::SERVERS;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::model::options::Scope;
use crate::space::document::Document;
use crate::space::mcp::ServerFile;
use crate::store::tree::{Node, Tree};
use crate::syntax::{self, JsonObject};
use runtime::Package;

const INSTRUCTIONS: &str = "AGENT.md";
const BRIDGE: &str = "asp-bridge.js";
const RUNNER: &str = "asp-runner.mjs";
const READ_ONLY_TOOLS: &str = "read,grep,find,ls";
/// What an isolated run keeps of the user's settings.
const KEPT_SETTINGS: [&str; 7] =
    ["defaultProvider", "defaultModel", "defaultThinkingLevel", "enabledModels", "retry", "theme", "lastChangelogVersion"];

const fn notes(ambient: Note) -> [Note; 9] {
    [
        Delivered.of("instructions", "In the system prompt"),
        Delivered.of("skills", "With their descriptions"),
        Delivered.of("commands", "As `/SPACE:NAME`"),
        Unsupported.of("agents", "Pi has no subagents; `space:builtin:subagents` adds delegation"),
        Approximated.of("hooks", "Command hooks on session, prompt, tool, compaction and stop events"),
        Approximated.of("MCP servers", "No SSE; none in `@mariozechner/pi-coding-agent`, which has no MCP client"),
        Approximated.of("permissions", "Deny rules hold; Pi never asks, so allow rules have no meaning"),
        Delivered.of("extensions", "Unbundled, with the files they import"),
        ambient,
    ]
}

const fn profile(name: &'static str, notes: &'static [Note]) -> Profile {
    Profile {
        name,
        program: "pi",
        path_variables: &["ASP_PI_PATH", "PI_PATH"],
        host_variables: &["PI_CODING_AGENT"],
        package: "@earendil-works/pi-coding-agent",
        tested: &["1.10.0", "0.73.1"],
        models: &[],
        login_advice: "start `pi` and type /login, or set your provider's API key",
        project_files: &["AGENTS.md", "CLAUDE.md", ".pi", ".agents/skills"],
        notes,
    }
}

static CLI: Profile =
    profile("Pi", &notes(Open.of("ambient", "Pi renames a project's `.pi/commands`; under its older name it reads `.pi/settings.json`")));
static SDK: Profile = profile("Pi SDK", &notes(Delivered.of("ambient", "All of it is shut out")));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pi {
    Cli,
    Sdk,
}

impl Harness for Pi {
    fn profile(&self) -> &'static Profile {
        if *self == Self::Cli { &CLI } else { &SDK }
    }

    fn render(&self, draft: &mut Draft) -> Result<()> {
        draft.portable_plugins(|_| true)?;
        draft.skills_folder(|_| true)?;
        draft.instructions(INSTRUCTIONS, INSTRUCTIONS)?;
        draft.dispatch(&hooks::FIRED)?;
        draft.cannot_take("subagents", |member| &member.contents.agents);
        commands::record(draft, |_| true)?;
        let servers = draft.servers_without_sse();
        draft.json(SERVERS, &ServerFile { servers })?;
        for (member, folder) in draft.members() {
            draft
                .index
                .extensions
                .extend(member.contents.extensions.iter().map(|extension| Path::new("plugins").join(&folder).join(&extension.file)));
            let mut prompts = Tree::default();
            for command in &member.contents.commands {
                let source = draft.document(member, &folder, command)?;
                // Pi counts arguments from 1.
                let body = commands::map_placeholders(&source.body, |index| Some(format!("${}", index?.saturating_add(1))));
                let text = Document::new(body).set("description", source.description()).render();
                prompts.put(format!("{}:{}.md", member.name, command.name), Node::file(text))?;
            }
            if !prompts.is_empty() {
                draft.index.prompts.push(Path::new("prompts").join(&folder));
                draft.tree.put(format!("prompts/{folder}"), Node::Part(prompts))?;
            }
        }
        draft.file(BRIDGE, include_str!("bridge.js"))?;
        if *self == Self::Sdk { draft.file(RUNNER, include_str!("runner.mjs")) } else { Ok(()) }
    }

    fn plan(&self, launch: &Launch) -> Result<Plan> {
        let resources = Resources::of(launch)?;
        let package = Package::around(&launch.program.path)?;
        let is_legacy = package.as_ref().is_some_and(Package::is_legacy);
        if is_legacy && launch.bundle.index.has_servers {
            launch.ctx.warn("this Pi has no MCP client, so the target's servers are left out; run `asp harnesses install pi`");
        }
        let mut plan = match self {
            Self::Cli => command_line(launch, &resources, is_legacy)?,
            Self::Sdk => runner(launch, resources, package)?,
        };
        if let Some(turns) = launch.options.max_turns {
            plan.set("ASP_MAX_TURNS", turns);
        } else {
            plan.unset_where(launch.ctx, |name| name == "ASP_MAX_TURNS");
        }
        Ok(plan)
    }

    fn program(&self, ctx: &Context) -> Result<Option<Program>> {
        runtime::program(ctx, self.profile(), *self == Self::Sdk)
    }

    fn companions(&self, ctx: &Context) -> Result<Vec<&'static str>> {
        runtime::companions(ctx)
    }

    fn conversation(&self, _launch: &Launch) -> Result<Box<dyn Conversation>> {
        Ok(Box::new(stream::Events))
    }

    fn dialect(&self) -> Option<&dyn HookDialect> {
        Some(&hooks::Dialect)
    }

    fn has_login(&self, ctx: &Context) -> Result<bool> {
        let stored: JsonObject = syntax::read_settings(&user_dir(ctx)?.join("auth.json"))?;
        Ok(!stored.is_empty() || user_dir(ctx)?.join("models.json").exists() || ctx.var_names().any(|name| name.ends_with("_API_KEY")))
    }

    fn setup(&self, ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
        let (dir, top) = if scope == Scope::User { (user_dir(ctx)?, ctx.user_home()?) } else { (project.join(".pi"), project) };
        let context = ["AGENTS.md", "CLAUDE.md"].map(|name| if scope == Scope::User { dir.join(name) } else { project.join(name) });
        let mut setup = Setup {
            instructions: context.into_iter().find(|file| file.exists()).into_iter().chain([dir.join("APPEND_SYSTEM.md")]).collect(),
            skills: vec![dir.join("skills"), top.join(".agents/skills")],
            commands: vec![dir.join("prompts")],
            counts_from_one: true,
            extensions: vec![dir.join("extensions")],
            skipped: dir
                .join("SYSTEM.md")
                .exists()
                .then(|| "SYSTEM.md: a space adds to the system prompt, and cannot replace it".to_owned())
                .into_iter()
                .collect(),
            dir: dir.clone(),
            ..Setup::default()
        };
        setup.add_servers(&dir.join("mcp.json"))?;
        let settings: JsonObject = syntax::read_settings(&dir.join("settings.json"))?;
        for key in ["packages", "skills", "prompts", "extensions"] {
            let listed = settings.get(key).and_then(serde_json::Value::as_array).into_iter().flatten();
            setup.skipped.extend(listed.map(|entry| format!("{entry} under `{key}` in Pi's settings: add it with `asp add`, or copy it")));
        }
        Ok(setup)
    }
}

fn user_dir(ctx: &Context) -> Result<PathBuf> {
    generated::user_dir(ctx, "PI_CODING_AGENT_DIR", ".pi/agent")
}

/// The files that Pi is told to load: the bundle's, then what is inherited and would not be found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Resources {
    extensions: Vec<PathBuf>,
    skills: Vec<PathBuf>,
    prompts: Vec<PathBuf>,
    instructions: Vec<PathBuf>,
    sessions: PathBuf,
}

impl Resources {
    fn of(launch: &Launch) -> Result<Self> {
        let (dir, index) = (&launch.bundle.dir, &launch.bundle.index);
        let mut resources = Self {
            extensions: [Path::new(BRIDGE)]
                .into_iter()
                .chain(index.extensions.iter().map(PathBuf::as_path))
                .map(|path| dir.join(path))
                .collect(),
            skills: vec![dir.join("skills")],
            prompts: index.prompts.iter().map(|path| dir.join(path)).collect(),
            instructions: Vec::new(),
            sessions: generated::history(launch, "sessions")?,
        };
        let existing = |paths: Vec<PathBuf>| paths.into_iter().filter(|path| path.exists());
        if launch.inherits(Scope::User) {
            let user = user_dir(launch.ctx)?;
            resources.skills.extend(existing(vec![user.join("skills"), launch.ctx.user_home()?.join(".agents/skills")]));
            resources.instructions.extend(existing(vec![user.join("AGENTS.md"), user.join("CLAUDE.md")]).take(1));
            resources.instructions.extend(existing(vec![user.join("APPEND_SYSTEM.md")]));
        }
        if launch.inherits(Scope::Project) {
            // Pi's own search would go on past the checkout, up to the user's home.
            for folder in launch.project_folders() {
                resources.skills.extend(existing(vec![folder.join(".pi/skills"), folder.join(".agents/skills")]));
                resources.instructions.extend(existing(vec![folder.join("AGENTS.md"), folder.join("CLAUDE.md")]).take(1));
            }
            resources.instructions.extend(existing(vec![launch.cwd.join(".pi/APPEND_SYSTEM.md")]));
        }
        resources.instructions.extend(index.has_instructions.then(|| dir.join(INSTRUCTIONS)));
        Ok(resources)
    }
}

/// A plan whose agent folder has the user's login and, unless it is inherited, nothing else of theirs.
fn start(launch: &Launch) -> Result<Plan> {
    let user = user_dir(launch.ctx)?;
    let home = GeneratedHome::open(launch, &user)?;
    home.link_login("auth.json")?;
    let mut shared = vec!["models.json", "mcp-auth.json", "keybindings.json"];
    let mut settings: JsonObject = syntax::read_settings(&user.join("settings.json"))?;
    if launch.inherits(Scope::User) {
        shared.extend(["extensions", "prompts", "themes", "mcp.json", "SYSTEM.md", "npm", "git"]);
    } else {
        settings.retain(|key, _| KEPT_SETTINGS.contains(&key.as_str()));
    }
    shared.into_iter().try_for_each(|name| home.link(name, &user.join(name)))?;
    // Pi downloads `rg` and `fd` into it.
    home.link("bin", &generated::history(launch, "bin")?)?;
    home.write("settings.json", syntax::pretty(&settings)?)?;
    launch.start(Some(("PI_CODING_AGENT_DIR", &home.finish()?)))
}

fn command_line(launch: &Launch, resources: &Resources, is_legacy: bool) -> Result<Plan> {
    let (options, mut plan) = (launch.options, start(launch)?);
    plan.path("--session-dir", &resources.sessions);
    plan.args(["--no-skills", "--no-context-files"]);
    match (is_legacy, launch.inherits(Scope::Project)) {
        (false, is_inherited) => plan.args([if is_inherited { "--approve" } else { "--no-approve" }]),
        (true, false) => plan.args(["--no-extensions", "--no-prompt-templates", "--no-themes", "--system-prompt", ""]),
        (true, true) => {}
    }
    let lists = [("--extension", &resources.extensions), ("--skill", &resources.skills), ("--prompt-template", &resources.prompts)];
    for (flag, paths) in lists.into_iter().chain([("--append-system-prompt", &resources.instructions)]) {
        paths.iter().for_each(|path| plan.path(flag, path));
    }
    plan.option("--model", launch.model(None));
    plan.option("--thinking", launch.effort(None));
    plan.option("--tools", (options.access == Access::ReadOnly).then_some(READ_ONLY_TOOLS));
    match &options.resume {
        Some(Resume::Session(id)) => plan.option("--session", Some(id)),
        Some(Resume::Any) => plan.args([if launch.is_headless() { "--continue" } else { "--resume" }]),
        None => {}
    }
    plan.args(launch.user_args(None));
    match options.mode {
        Mode::Interactive => {}
        Mode::Answer => plan.args(["--print"]),
        Mode::Stream => plan.args(["--mode", "json"]),
    }
    // Pi takes `@x` for a file even after `--`.
    plan.args(options.prompt.iter().map(|prompt| if prompt.starts_with(['@', '-']) { format!(" {prompt}") } else { prompt.clone() }));
    Ok(plan)
}

fn runner(launch: &Launch, resources: Resources, package: Option<Package>) -> Result<Plan> {
    let options = launch.options;
    if let Some(model) =
        launch.model(None).filter(|model| !model.split_once(':').is_some_and(|(provider, id)| !provider.is_empty() && !id.is_empty()))
    {
        return Err(Error::new(format!("the model `{model}` does not name its provider"))
            .advise("pi-sdk takes --model provider:model, such as `anthropic:claude-sonnet-4-5`"));
    }
    if let Some(argument) = launch.user_args(None).first() {
        return Err(Error::new(format!("pi-sdk has no command line to give `{argument}` to")).advise("use --harness pi"));
    }
    let request = serde_json::json!({
        "sdk": package.map(|package| package.entry()),
        "resources": resources,
        "mode": match options.mode { Mode::Interactive => "interactive", Mode::Answer => "text", Mode::Stream => "json" },
        "model": launch.model(None),
        "thinking": launch.effort(None),
        "tools": (options.access == Access::ReadOnly).then(|| READ_ONLY_TOOLS.split(',').collect::<Vec<_>>()),
        "resume": options.resume.as_ref().map(|_| launch.session().unwrap_or_default()),
        "inheritUser": launch.inherits(Scope::User),
        "inheritProject": launch.inherits(Scope::Project),
        "prompt": options.prompt,
    });
    let mut plan = start(launch)?;
    // The program's last word is Pi's own script.
    plan.words.pop();
    plan.args([launch.bundle.dir.join(RUNNER).display().to_string(), request.to_string()]);
    Ok(plan)
}
