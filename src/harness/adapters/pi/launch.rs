//! The command that starts Pi, by its command line or by our runner for its SDK.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::runtime::Package;
use super::{BRIDGE, INSTRUCTIONS, RUNNER, user_dir};
use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::harness::generated_home::{self, GeneratedHome};
use crate::harness::launch::{Access, Launch, Mode, Plan, Resume};
use crate::model::options::Scope;
const READ_ONLY_TOOLS: &str = "read,grep,find,ls";
/// What an isolated run keeps of the user's settings.
const KEPT_SETTINGS: [&str; 7] = [
    "defaultProvider",
    "defaultModel",
    "defaultThinkingLevel",
    "enabledModels",
    "retry",
    "theme",
    "lastChangelogVersion",
];

/// The files that Pi is told to load: the bundle's, then what is inherited and would not be found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resources {
    extensions: Vec<PathBuf>,
    skills: Vec<PathBuf>,
    prompts: Vec<PathBuf>,
    instructions: Vec<PathBuf>,
    sessions: PathBuf,
}

impl Resources {
    pub fn of(launch: &Launch) -> Result<Self> {
        let (dir, index) = (&launch.bundle.dir, &launch.bundle.index);
        let state: super::render::BundleState = index.adapter_state()?;
        let mut resources = Self {
            extensions: [Path::new(BRIDGE)]
                .into_iter()
                .chain(state.extensions.iter().map(PathBuf::as_path))
                .map(|path| dir.join(path))
                .collect(),
            skills: vec![dir.join("skills")],
            prompts: state.prompts.iter().map(|path| dir.join(path)).collect(),
            instructions: Vec::new(),
            sessions: generated_home::history(launch, "sessions")?,
        };
        let existing = |paths: Vec<PathBuf>| paths.into_iter().filter(|path| path.exists());
        if launch.inherits(Scope::User) {
            let user = user_dir(launch.ctx)?;
            resources.skills.extend(existing(vec![
                user.join("skills"),
                launch.ctx.user_home()?.join(".agents/skills"),
            ]));
            resources
                .instructions
                .extend(existing(vec![user.join("AGENTS.md"), user.join("CLAUDE.md")]).take(1));
            resources
                .instructions
                .extend(existing(vec![user.join("APPEND_SYSTEM.md")]));
        }
        if launch.inherits(Scope::Project) {
            // Pi's own search would go on past the checkout, up to the user's home.
            for folder in launch.project_folders() {
                resources.skills.extend(existing(vec![
                    folder.join(".pi/skills"),
                    folder.join(".agents/skills"),
                ]));
                resources.instructions.extend(
                    existing(vec![folder.join("AGENTS.md"), folder.join("CLAUDE.md")]).take(1),
                );
            }
            resources
                .instructions
                .extend(existing(vec![launch.cwd.join(".pi/APPEND_SYSTEM.md")]));
        }
        resources
            .instructions
            .extend(index.has_instructions.then(|| dir.join(INSTRUCTIONS)));
        launch.warn_of_namesakes(&resources.skills[1..], "the target's")?;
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
        shared.extend([
            "extensions",
            "prompts",
            "themes",
            "mcp.json",
            "SYSTEM.md",
            "npm",
            "git",
        ]);
    } else {
        settings.retain(|key, _| KEPT_SETTINGS.contains(&key.as_str()));
    }
    shared
        .into_iter()
        .try_for_each(|name| home.link(name, &user.join(name)))?;
    // Pi downloads `rg` and `fd` into it.
    home.link("bin", &generated_home::history(launch, "bin")?)?;
    home.write("settings.json", syntax::pretty(&settings)?)?;
    launch.start(Some(("PI_CODING_AGENT_DIR", &home.finish()?)))
}

pub(super) fn command_line(
    launch: &Launch,
    resources: &Resources,
    is_legacy: bool,
) -> Result<Plan> {
    let (options, mut plan) = (launch.options, start(launch)?);
    plan.path("--session-dir", &resources.sessions);
    plan.args(["--no-skills", "--no-context-files"]);
    match (is_legacy, launch.inherits(Scope::Project)) {
        (false, is_inherited) => plan.args([if is_inherited {
            "--approve"
        } else {
            "--no-approve"
        }]),
        (true, false) => plan.args([
            "--no-extensions",
            "--no-prompt-templates",
            "--no-themes",
            "--system-prompt",
            "",
        ]),
        (true, true) => {}
    }
    let lists = [
        ("--extension", &resources.extensions),
        ("--skill", &resources.skills),
        ("--prompt-template", &resources.prompts),
    ];
    for (flag, paths) in lists
        .into_iter()
        .chain([("--append-system-prompt", &resources.instructions)])
    {
        paths.iter().for_each(|path| plan.path(flag, path));
    }
    plan.option("--model", launch.model(None));
    plan.option("--thinking", launch.effort(None));
    plan.option(
        "--tools",
        (options.access == Access::ReadOnly).then_some(READ_ONLY_TOOLS),
    );
    match &options.resume {
        Some(Resume::Session(id)) => plan.option("--session", Some(id)),
        Some(Resume::Any) => plan.args([if launch.is_headless() {
            "--continue"
        } else {
            "--resume"
        }]),
        None => {}
    }
    plan.args(launch.user_args(None));
    match options.mode {
        Mode::Interactive => {}
        Mode::Answer => plan.args(["--print"]),
        Mode::Stream => plan.args(["--mode", "json"]),
    }
    // Pi takes `@x` for a file even after `--`.
    plan.args(options.prompt.iter().map(|prompt| {
        if prompt.starts_with(['@', '-']) {
            format!(" {prompt}")
        } else {
            prompt.clone()
        }
    }));
    Ok(plan)
}

pub(super) fn runner(
    launch: &Launch,
    resources: Resources,
    package: Option<Package>,
) -> Result<Plan> {
    let options = launch.options;
    if let Some(model) = launch.model(None).filter(|model| {
        !model
            .split_once(':')
            .is_some_and(|(provider, id)| !provider.is_empty() && !id.is_empty())
    }) {
        return Err(
            Error::unsorted(format!("the model `{model}` does not name its provider"))
                .hint("pi-sdk takes --model provider:model, such as `anthropic:claude-sonnet-4-5`"),
        );
    }
    if let Some(argument) = launch.user_args(None).first() {
        return Err(Error::unsorted(format!(
            "pi-sdk has no command line to give `{argument}` to"
        ))
        .hint("use --harness pi"));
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
    plan.args([
        launch.bundle.dir.join(RUNNER).display().to_string(),
        request.to_string(),
    ]);
    Ok(plan)
}
