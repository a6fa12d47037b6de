//! The `CODEX_HOME` of one launch.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::render::{INSTRUCTIONS, SPACE_CONFIG};
use super::{hooks, mcp, merge, set, to_toml, user_dir};
use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, limits};
use crate::harness::generated_home::{self, GeneratedHome};
use crate::harness::launch::{Access, Launch, Plan, Setting};
use crate::model::options::{ApprovalPolicy, SandboxMode, Scope};
use crate::space::components::SKILL_FILE;
use crate::space::placeholders;

pub(super) const CONFIG: &str = "config.toml";
/// What an isolated run keeps of the user's configuration: the login, the provider, and notices they have seen.
const LOGIN_KEYS: [&str; 12] = [
    "model",
    "model_provider",
    "model_providers",
    "model_catalog_json",
    "oss_provider",
    "openai_base_url",
    "chatgpt_base_url",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
    "cli_auth_credentials_store",
    "analytics",
    "notice",
];

pub(super) fn sandbox(launch: &Launch) -> &'static str {
    match (launch.options.access, launch.target.codex.sandbox_mode) {
        (Access::Yolo, _) => "danger-full-access",
        (Access::ReadOnly, _) | (_, Some(SandboxMode::ReadOnly)) => "read-only",
        (Access::Ask, Some(SandboxMode::DangerFullAccess)) => "danger-full-access",
        _ => "workspace-write",
    }
}

pub(super) fn approval(launch: &Launch) -> &'static str {
    let never = launch.is_headless()
        || launch.options.access != Access::Ask
        || launch.target.codex.approval_policy == Some(ApprovalPolicy::Never);
    // Codex no longer knows `untrusted`, and treats `on-failure` as `on-request`.
    if never { "never" } else { "on-request" }
}

pub(super) fn prepare(launch: &Launch) -> Result<Plan> {
    let (bundle, user) = (launch.bundle, user_dir(launch.ctx)?);
    let home = GeneratedHome::open(launch, &user)?;
    let mut plan = launch.start(Some(("CODEX_HOME", &home.dir)))?;
    plan.set(
        "CODEX_SQLITE_HOME",
        generated_home::history(launch, "sqlite")?.display(),
    );
    home.link(
        generated_home::HISTORY_LINK,
        &generated_home::history(launch, generated_home::HISTORY_LINK)?,
    )?;
    home.link("skills/spaces", &bundle.dir.join("skills"))?;
    home.link_login("auth.json")?;
    home.link(".env", &user.join(".env"))?;
    if launch.inherits(Scope::User) {
        add_user_files(launch, &home, &user)?;
    } else {
        home.link(INSTRUCTIONS, &bundle.dir.join(INSTRUCTIONS))?;
        home.link("agents", &bundle.dir.join("agents"))?;
    }

    let mut config = user_config(launch, &user)?;
    isolate(launch, &mut config)?;
    if launch.options.access == Access::ReadOnly {
        // The sandbox does not hold a server back.
        config.shift_remove("mcp_servers");
    } else if bundle.index.has_servers {
        mcp::configure(launch, &mut config, &mut plan)?;
    }
    merge(
        &mut config,
        syntax::read_record(&bundle.dir.join(SPACE_CONFIG))?.unwrap_or_default(),
    );
    choose(launch, &mut config)?;
    if let Some(Setting::Template(path)) = plan.env.get("PATH") {
        // Codex runs a login shell, whose profile may reset what it inherits.
        set(
            &mut config,
            &["shell_environment_policy", "set", "PATH"],
            placeholders::expand(path, |name| launch.ctx.var(name)),
        )?;
    }
    hooks::install(launch, &home, &user, &mut config)?;
    home.write(CONFIG, to_toml(&config)?)?;
    home.finish()?;
    Ok(plan)
}

/// The user's configuration with the target's profile folded in.
fn user_config(launch: &Launch, user: &Path) -> Result<JsonObject> {
    let mut config: JsonObject = syntax::read_settings(&user.join(CONFIG))?;
    let tables = config.shift_remove("profiles").unwrap_or_default();
    config.shift_remove("profile");
    if !launch.inherits(Scope::User) {
        config.retain(|key, _| LOGIN_KEYS.contains(&key.as_str()));
    }
    if let Some(name) = &launch.target.codex.profile {
        let file = user.join(format!("{name}.{CONFIG}"));
        let profile = match tables.get(name).and_then(Value::as_object) {
            _ if !name.contains('/') && file.exists() => syntax::read_settings(&file)?,
            Some(table) => table.clone(),
            None => {
                return Err(
                    Error::unsorted(format!("Codex has no profile `{name}`")).hint(format!(
                        "create {}, or remove `codex.profile`",
                        file.display()
                    )),
                );
            }
        };
        merge(&mut config, profile);
    }
    Ok(config)
}

fn isolate(launch: &Launch, config: &mut JsonObject) -> Result<()> {
    set(
        config,
        &[],
        json!({ "check_for_update_on_startup": false, "features": { "omit_skill_descriptions": false } }),
    )?;
    let (folders, mut ambient) = (launch.project_folders(), Vec::new());
    if !launch.inherits(Scope::User) {
        set(
            config,
            &[],
            json!({ "features": { "plugins": false, "apps": false }, "skills": { "bundled": { "enabled": false } } }),
        )?;
        ambient.push(launch.ctx.user_home()?.join(".agents/skills"));
    }
    if !launch.inherits(Scope::Project) {
        set(config, &["project_doc_max_bytes"], 0)?;
        ambient.extend(
            folders
                .iter()
                .flat_map(|folder| [folder.join(".agents/skills"), folder.join(".codex/skills")]),
        );
    }
    // Trust loads `.codex/`. Where there is none it only saves the user a question.
    let is_trusted = launch.inherits(Scope::Project)
        || folders.iter().all(|folder| !folder.join(".codex").exists());
    for folder in [folders.first().copied().unwrap_or(launch.cwd), launch.cwd] {
        set(
            config,
            &["projects", &folder.to_string_lossy(), "trust_level"],
            if is_trusted { "trusted" } else { "untrusted" },
        )?;
    }
    let mut skills = config
        .get("skills")
        .and_then(|skills| skills.get("config")?.as_array().cloned())
        .unwrap_or_default();
    skills.extend(
        ambient
            .iter()
            .flat_map(|dir| skill_files(dir))
            .map(|path| json!({ "path": path.to_string_lossy(), "enabled": false })),
    );
    set(
        config,
        &["skills", "config"],
        (!skills.is_empty()).then_some(skills),
    )
}

/// What cannot be read here, Codex cannot read either.
fn skill_files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(dir)
        .follow_links(true)
        .max_depth(7)
        .sort_by_file_name()
        .into_iter();
    let visible = entries
        .filter_entry(|entry| entry.file_name() != ".git")
        .take(limits::SPACE_FILES)
        .flatten();
    visible
        .filter(|entry| entry.file_name() == SKILL_FILE)
        .map(walkdir::DirEntry::into_path)
}

/// The command line and the target beat the spaces and the user.
fn choose(launch: &Launch, config: &mut JsonObject) -> Result<()> {
    let stored = &launch.target.codex;
    let is_ordinary = launch.options.access == Access::Ask;
    if !(is_ordinary && stored.sandbox_mode.is_none() && config.contains_key("sandbox_mode")) {
        set(config, &["sandbox_mode"], sandbox(launch))?;
    }
    let is_usable = config
        .get("approval_policy")
        .is_some_and(|policy| policy != "untrusted");
    if !(is_ordinary && !launch.is_headless() && stored.approval_policy.is_none() && is_usable) {
        set(config, &["approval_policy"], approval(launch))?;
    }
    set(config, &["model"], launch.model(stored.model.as_ref()))?;
    set(
        config,
        &["model_reasoning_effort"],
        launch.effort(stored.model_reasoning_effort.as_ref()),
    )?;
    set(
        config,
        &["model_reasoning_summary"],
        stored.model_reasoning_summary,
    )?;
    set(config, &["tui", "status_line"], &stored.status_line)
}

/// Codex skips single files that are links, so what must share a folder is copied.
fn add_user_files(launch: &Launch, home: &GeneratedHome, user: &Path) -> Result<()> {
    let read = |file: PathBuf| files::read_text(&file, limits::DOCUMENT_BYTES);
    let own = read(user.join("AGENTS.override.md"))?
        .map_or_else(|| read(user.join(INSTRUCTIONS)), |text| Ok(Some(text)))?;
    let texts: Vec<String> = own
        .into_iter()
        .chain(read(launch.bundle.dir.join(INSTRUCTIONS))?)
        .collect();
    home.write(INSTRUCTIONS, texts.join("\n\n"))?;
    home.link("skills/user", &user.join("skills"))?;
    let mut copied = std::collections::HashSet::new();
    // An `allow` rule of the user's would lift a read-only sandbox.
    let rules = (launch.options.access != Access::ReadOnly).then(|| ("rules", user.join("rules")));
    for (folder, from) in [
        ("agents", user.join("agents")),
        ("agents", launch.bundle.dir.join("agents")),
    ]
    .into_iter()
    .chain(rules)
    {
        for entry in files::children(&from)?
            .iter()
            .filter(|entry| entry.path().is_file())
        {
            copied.insert(home.write(
                &format!("{folder}/{}", entry.file_name().display()),
                fs_err::read(entry.path())?,
            )?);
        }
    }
    let mut stale = files::children(&home.dir.join("agents"))?
        .into_iter()
        .map(|entry| entry.path())
        .filter(|path| !copied.contains(path));
    stale.try_for_each(|path| {
        if path
            .extension()
            .is_some_and(|extension| extension == "toml")
        {
            files::remove(&path)
        } else {
            Ok(())
        }
    })
}
