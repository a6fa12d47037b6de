//! The `COPILOT_HOME` of one launch.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::render::{BundleState, INSTRUCTIONS, SERVERS};
use super::{hooks, user_dir};
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, limits};
use crate::harness::generated_home::{self, GeneratedHome};
use crate::harness::launch::{Access, Launch, Plan};
use crate::model::options::Scope;
use crate::space::document::Document;
use crate::space::placeholders;
use crate::space::servers::ServerFile;

/// Carries the instructions: `--no-custom-instructions` shuts out every other way.
const MAIN_AGENT: &str = "asp-main";

/// With its provider's variables, Copilot keeps these from every program that it starts.
const WITHHELD: [&str; 4] = [
    "COPILOT_OFFLINE",
    "COPILOT_GITHUB_TOKEN",
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
];

const PROJECT_SKILLS: [&str; 3] = [".github/skills", ".agents/skills", ".claude/skills"];

pub(super) fn login(user: &Path) -> Result<JsonObject> {
    let mut config: JsonObject = syntax::read_settings(&user.join("config.json"))?;
    config.retain(|key, _| {
        matches!(
            &*key.replace('_', "").to_lowercase(),
            "authtokens" | "copilottokens" | "loggedinusers" | "lastloggedinuser"
        )
    });
    Ok(config)
}

pub(super) fn prepare(launch: &Launch) -> Result<Plan> {
    let (ctx, user) = (launch.ctx, user_dir(launch.ctx)?);
    let (has_user, has_project) = (
        launch.inherits(Scope::User),
        launch.inherits(Scope::Project) || needs_project_for_local(launch),
    );
    let home = GeneratedHome::open(launch, &user)?;
    let mut plan = launch.start(Some(("COPILOT_HOME", &home.dir)))?;
    plan.unset_where(ctx, |name| match name {
        "COPILOT_CUSTOM_INSTRUCTIONS_DIRS" | "COPILOT_SKILLS_DIRS" => !has_user,
        _ => name == "COPILOT_ALLOW_ALL" || name.starts_with("GITHUB_COPILOT_PROMPT_MODE_"),
    });
    home.hand_on(launch, &mut plan, |name| {
        name.starts_with("COPILOT_PROVIDER_") || WITHHELD.contains(&name)
    })?;
    home.link(
        "session-state",
        &generated_home::history(launch, "session-state")?,
    )?;
    // Copied, because Copilot would replace a link with a file. Without a login of the user's, one made in the run stays.
    let login = login(&user)?;
    if !login.is_empty() {
        home.write("config.json", syntax::pretty(&login)?)?;
    }
    if launch.bundle.index.has_servers && launch.options.access != Access::ReadOnly {
        plan.args([format!(
            "--additional-mcp-config=@{}",
            servers(launch, &home)?.display()
        )]);
    }
    if !launch.bundle.index.hooks.is_empty() {
        home.write(
            "hooks/asp.json",
            hooks::file(&ctx.executable()?, &launch.bundle.dir, &launch.bundle.index)?,
        )?;
    }

    let mut settings: JsonObject = syntax::read_settings(&user.join("settings.json"))?;
    let mut instructions = vec![launch.bundle.dir.join(INSTRUCTIONS)];
    if has_user {
        add_user_files(launch, &home, &user, &mut settings)?;
        let more = files::children(&user.join("instructions"))?
            .iter()
            .map(fs_err::DirEntry::path)
            .filter(|path| path.is_file())
            .collect();
        instructions = [
            vec![user.join("copilot-instructions.md")],
            more,
            instructions,
        ]
        .concat();
        for plugin in installed_plugins(&user)? {
            plan.path("--plugin-dir", &plugin);
        }
    } else {
        settings.retain(|key, _| matches!(key.as_str(), "model" | "effortLevel" | "theme"));
        plan.args(["--disable-builtin-mcps"]);
    }
    if has_project {
        plan.args(launch.is_headless().then_some("--trust-folder"));
        let skills = launch
            .project_folders()
            .into_iter()
            .flat_map(|folder| PROJECT_SKILLS.map(|dir| folder.join(dir)));
        launch.warn_of_namesakes(&skills.collect::<Vec<_>>(), "the project's")?;
    } else {
        shut_out_project(launch, &mut settings)?;
        plan.args(["--no-custom-instructions"]);
    }
    home.write("settings.json", syntax::pretty(&settings)?)?;

    let texts = instructions
        .iter()
        .filter_map(|file| files::read_text(file, limits::DOCUMENT_BYTES).transpose())
        .collect::<Result<Vec<_>>>()?;
    if !texts.is_empty() {
        let mut agent = Document::new(texts.join("\n\n"));
        agent
            .set("name", MAIN_AGENT)
            .set("description", "The instructions of this target")
            .set("disable-model-invocation", true);
        home.write(&format!("agents/{MAIN_AGENT}.agent.md"), agent.render())?;
        plan.args(["--agent", MAIN_AGENT]);
    }
    home.finish()?;
    Ok(plan)
}

/// Copilot reads local settings only in a trusted folder, where it reads all the rest too.
fn needs_project_for_local(launch: &Launch) -> bool {
    let has_local = |folder: &&Path| {
        [".github/copilot", ".claude"]
            .iter()
            .any(|dir| folder.join(dir).join("settings.local.json").exists())
    };
    let is_needed = launch.inherits(Scope::Local) && launch.project_folders().iter().any(has_local);
    if is_needed {
        launch.ctx.warn("Copilot cannot take local settings alone, so the project's configuration is let in with them");
    }
    is_needed
}

/// The file of servers. Copilot would refuse to start if a URL were incomplete.
fn servers(launch: &Launch, home: &GeneratedHome) -> Result<PathBuf> {
    let shared = launch.bundle.dir.join(SERVERS);
    let mut file: ServerFile = syntax::read_record(&shared)?.unwrap_or_default();
    let (count, lookup) = (file.servers.len(), |name: &str| {
        launch
            .ctx
            .var(name)
            .or(launch.bundle.index.env.get(name).map(String::as_str))
    });
    file.servers.retain(|name, server| {
        let url =
            placeholders::expand_with_defaults(server.url.as_deref().unwrap_or_default(), lookup);
        let Some(unset) = placeholders::variables(&url).next() else {
            return true;
        };
        launch.ctx.warn(format!(
            "the MCP server `{name}` is left out, because ${{{unset}}} in its URL is not set"
        ));
        false
    });
    if file.servers.len() == count {
        Ok(shared)
    } else {
        home.write("asp-mcp.json", syntax::pretty(&file)?)
    }
}

fn add_user_files(
    launch: &Launch,
    home: &GeneratedHome,
    user: &Path,
    settings: &mut JsonObject,
) -> Result<()> {
    home.link("skills", &user.join("skills"))?;
    launch.warn_of_namesakes(
        &[
            user.join("skills"),
            launch.ctx.user_home()?.join(".agents/skills"),
        ],
        "one",
    )?;
    home.link("mcp-config.json", &user.join("mcp-config.json"))?;
    for folder in ["agents", "hooks"] {
        for entry in files::children(&user.join(folder))?
            .iter()
            .filter(|entry| entry.file_name() != "asp.json")
        {
            files::relink(
                &home.dir.join(folder).join(entry.file_name()),
                &entry.path(),
            )?;
        }
    }
    extend(
        settings,
        "skillDirectories",
        [launch
            .ctx
            .user_home()?
            .join(".agents/skills")
            .display()
            .to_string()],
    );
    Ok(())
}

fn installed_plugins(user: &Path) -> Result<Vec<PathBuf>> {
    let mut plugins = Vec::new();
    for marketplace in files::children(&user.join("installed-plugins"))? {
        plugins.extend(
            files::children(&marketplace.path())?
                .iter()
                .map(fs_err::DirEntry::path)
                .filter(|path| path.is_dir()),
        );
    }
    Ok(plugins)
}

fn shut_out_project(launch: &Launch, settings: &mut JsonObject) -> Result<()> {
    // Disabling goes by name, and would hit the target's own component of that name too.
    let state: BundleState = launch.bundle.index.adapter_state()?;
    let is_ambient = |name: &String| !state.own_names.contains(name);
    let mut agents = Vec::new();
    for folder in launch.project_folders() {
        extend(
            settings,
            "ignoredSkillsLocations",
            PROJECT_SKILLS.map(|dir| folder.join(dir).display().to_string()),
        );
        extend(
            settings,
            "disabledSkills",
            names_in(&folder.join(".claude/commands"))?,
        );
        agents.extend(
            [
                names_in(&folder.join(".github/agents"))?,
                names_in(&folder.join(".claude/agents"))?,
            ]
            .concat(),
        );
        for file in [".mcp.json", ".github/mcp.json"] {
            // A file that does not parse gives Copilot no server either.
            let servers = syntax::read_settings::<ServerFile>(&folder.join(file))
                .unwrap_or_default()
                .servers;
            extend(
                settings,
                "disabledMcpServers",
                servers.into_keys().filter(is_ambient),
            );
        }
    }
    settings.insert(
        "subagents".to_owned(),
        json!({ "disabledSubagents": agents }),
    );
    Ok(())
}

/// The names by which the Markdown files of a folder may be known.
fn names_in(dir: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in walkdir::WalkDir::new(dir)
        .follow_links(true)
        .max_depth(4)
        .sort_by_file_name()
        .into_iter()
        .flatten()
    {
        if let Some(stem) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.strip_suffix(".md"))
            .filter(|_| entry.file_type().is_file())
        {
            names.push(stem.trim_end_matches(".agent").to_owned());
            let bytes =
                files::read_bytes(entry.path(), limits::DOCUMENT_BYTES)?.unwrap_or_default();
            names.extend(Document::parse(&String::from_utf8_lossy(&bytes)).text("name"));
        }
    }
    names.dedup();
    Ok(names)
}

fn extend(settings: &mut JsonObject, key: &str, more: impl IntoIterator<Item = String>) {
    if let Value::Array(list) = settings.entry(key).or_insert(json!([])) {
        list.extend(more.into_iter().map(Value::from));
    }
}
