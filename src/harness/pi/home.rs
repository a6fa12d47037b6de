//! The agent folder of one launch, and the files that Pi is told to load.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::render::BundleState;
use super::settings::{self};
use super::{INSTRUCTIONS, filter, guards, login};
use crate::base::error::Result;
use crate::base::files;
use crate::base::json::{self, Lists};
use crate::base::syntax::{self, JsonObject};
use crate::launch::ambient::Ambient;
use crate::launch::{Launch, Plan, ambient, bun_engine, history};
use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;

const CONTEXT_FILES: [&str; 3] = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];
const SERVERS: &str = "mcp.json";
/// With another ending Pi would load Babel to compile it, in each new home and in each sandbox.
const BRIDGE: &str = "asp/bridge.mjs";

/// The bundle's files, and then what is inherited and would not be found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resources {
    /// The extensions in the generated home that guard the run, in the order in which they see a call.
    pub guards: Vec<String>,
    pub extensions: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub prompts: Vec<PathBuf>,
    pub instructions: Vec<PathBuf>,
    pub sessions: PathBuf,
}

impl Resources {
    pub fn find(launch: &Launch, ambient: &Ambient, plan: &mut Plan) -> Result<Self> {
        let Launch { bundle, site, .. } = launch;
        let state: BundleState = bundle.index.adapter_state()?;
        let mut resources = Self {
            guards: Vec::new(),
            extensions: Vec::new(),
            skills: state
                .skill_folders
                .iter()
                .map(|path| bundle.file(path))
                .collect(),
            prompts: state.prompts.iter().map(|path| bundle.file(path)).collect(),
            instructions: inherited_instructions(launch, ambient),
            sessions: sessions(launch, ambient, plan)?,
        };
        resources
            .extensions
            .extend(state.extensions.iter().map(|path| bundle.file(path)));
        let inherited = &ambient.inherited;
        resources
            .instructions
            .retain(|file| !inherited.leaves_out(file));
        resources
            .instructions
            .extend(ambient.instructions(launch, INSTRUCTIONS, plan)?.file);
        let mut folders = Vec::new();
        for scope in [Scope::User, Scope::Project] {
            if site.inherits(scope, AmbientKind::Skills) {
                folders.extend(ambient::paths(site, scope, AmbientKind::Skills));
            }
        }
        inherited.warn_of_skill_clashes(launch, &folders, "the target's")?;
        for folder in folders
            .into_iter()
            .chain(filter::configured_skills(launch, ambient)?)
        {
            let kept = inherited.kept_paths(&folder)?.into_iter();
            resources
                .skills
                .extend(kept.filter(|path| path.is_dir() || files::is_markdown(path)));
        }

        // The command line finds the user's in its agent folder. The SDK's runner finds nothing.
        let mut scopes = vec![Scope::Project];
        if site.profile.is_library {
            scopes.insert(0, Scope::User);
        }
        for scope in scopes {
            for folder in to_deliver(launch, ambient, scope, AmbientKind::Commands) {
                resources.prompts.extend(inherited.kept_paths(&folder)?);
            }
            for folder in to_deliver(launch, ambient, scope, AmbientKind::Extensions) {
                for entry in files::children(&folder)? {
                    let path = entry.path();
                    if !files::is_markdown(&path)
                        && !files::has_extension(&path, "json")
                        && !inherited.leaves_out(&path)
                    {
                        resources.extensions.push(path);
                    }
                }
            }
        }
        Ok(resources)
    }
}

/// The inherited files of a kind that Pi loads only in a trusted project, unless it will by itself.
fn to_deliver(launch: &Launch, ambient: &Ambient, scope: Scope, kind: AmbientKind) -> Vec<PathBuf> {
    if !launch.site.inherits(scope, kind) {
        return Vec::new();
    }
    let paths = ambient::paths(&launch.site, scope, kind);
    if scope == Scope::User || (ambient.is_trusted && !ambient.loads_project) {
        return paths;
    }
    let will_be_asked = ambient.loads_project && launch.site.is_on_terminal;
    if !ambient.is_trusted && !will_be_asked {
        for path in &paths {
            launch.warn_of_untrusted(path);
        }
    }
    Vec::new()
}

/// Pi's own search would go on past the checkout, up to the user's home.
fn inherited_instructions(launch: &Launch, ambient: &Ambient) -> Vec<PathBuf> {
    let site = &launch.site;
    let mut found = Vec::new();
    if site.inherits(Scope::User, AmbientKind::Instructions) {
        found.extend(files::first_existing(&ambient.user, &CONTEXT_FILES));
        found.extend(files::first_existing(&ambient.user, &["APPEND_SYSTEM.md"]));
    }
    if site.inherits(Scope::Project, AmbientKind::Instructions) {
        for folder in &site.folders {
            found.extend(files::first_existing(folder, &CONTEXT_FILES));
        }
        found.extend(files::first_existing(site.cwd, &[".pi/APPEND_SYSTEM.md"]));
    }
    found
}

/// The folder in which the plain Pi 1.10.0 would keep this working directory's sessions.
fn sessions(launch: &Launch, ambient: &Ambient, plan: &mut Plan) -> Result<PathBuf> {
    const NAME: &str = "sessions";
    if !history::shares_sessions(&launch.site, NAME, plan) {
        return Ok(plan.folder(history::private(&launch.site, NAME)));
    }
    let configured = ambient
        .settings
        .kept()
        .filter(|entry| entry.is(&["sessionDir"]))
        .last();
    let chosen = launch
        .ctx
        .var("PI_CODING_AGENT_SESSION_DIR")
        .or(configured.and_then(|entry| entry.value.as_str()));
    let dir = match chosen {
        Some(dir) => match dir.strip_prefix("~/") {
            Some(inner) => launch.ctx.user_home()?.join(inner),
            None => launch.site.cwd.join(dir),
        },
        None => {
            let cwd = launch.site.cwd.to_string_lossy();
            let name = cwd.trim_start_matches('/').replace(['/', '\\', ':'], "-");
            ambient.user.join(NAME).join(format!("--{name}--"))
        }
    };
    Ok(plan.folder(dir))
}

/// Fills the agent folder. `bridge` is what `bridge.js` is told. Returns
/// the names of the extensions in it that guard the run.
pub(super) fn fill(
    launch: &Launch,
    ambient: &mut Ambient,
    bridge: String,
    plan: &mut Plan,
) -> Result<Vec<String>> {
    let site = &launch.site;
    // Pi 1.10.0 cannot write a first login through a link that leads into a missing folder.
    let user = plan.folder(ambient.user.clone());
    for name in ["auth.json", "mcp-auth.json"] {
        plan.home.share_rewritten_login(name);
    }
    login::add_models(launch, plan)?;
    for name in ["keybindings.json", "themes", settings::TRUST_FILE] {
        plan.home.share(name);
    }
    for (kind, names) in [
        (AmbientKind::Extensions, &["extensions", "npm", "git"][..]),
        (AmbientKind::Commands, &["prompts"]),
        (AmbientKind::Instructions, &["SYSTEM.md"]),
    ] {
        if site.inherits(Scope::User, kind) {
            for name in names {
                // A package's own list in the settings says what is left out of it.
                if ["npm", "git"].contains(name) {
                    plan.home.share(name);
                } else {
                    ambient
                        .inherited
                        .link(&mut plan.home, name, &user.join(name))?;
                }
            }
        }
    }
    add_servers(launch, ambient, plan)?;
    let mut extensions = guards::add(launch, ambient, plan)?;
    let script = bun_engine::bridge(include_str!("bridge.js"));
    plan.home.file(BRIDGE, script);
    plan.home.file("asp/bridge.json", bridge);
    extensions.push(BRIDGE.to_owned());
    // Pi downloads `rg` and `fd` into this folder.
    let programs = user.join("bin");
    plan.link_folder(
        "bin",
        if programs.is_dir() {
            programs
        } else {
            history::private(&launch.site, "bin")
        },
    );

    if ambient.loads_project {
        ambient.settings.leave_to_harness(Scope::Project);
    }
    let mut settings = ambient.settings.merged(Lists::Join);
    ambient.settings.enforce(&mut settings);
    filter::switch_off(ambient, &mut settings);
    login::withhold(&mut settings, plan);
    plan.home.settings(settings::FILE, settings);
    Ok(extensions)
}

fn add_servers(launch: &Launch, ambient: &Ambient, plan: &mut Plan) -> Result<()> {
    let has_users = launch.site.inherits(Scope::User, AmbientKind::Mcp);
    let mut sources = to_deliver(launch, ambient, Scope::Project, AmbientKind::Mcp);
    if sources.is_empty() {
        if has_users {
            ambient
                .inherited
                .link(&mut plan.home, SERVERS, &ambient.user.join(SERVERS))?;
        }
        return Ok(());
    }
    if has_users {
        sources.insert(0, ambient.user.join(SERVERS));
    }
    let mut all = JsonObject::new();
    for file in sources {
        json::merge(
            &mut all,
            ambient.inherited.kept_of_file(&file)?,
            Lists::Replace,
        );
    }
    plan.home.file(SERVERS, syntax::pretty(&all)?);
    Ok(())
}

/// The tools that restrictions switch off.
pub(super) fn removed_tools(ambient: &Ambient) -> Vec<String> {
    let mut removed = Vec::new();
    for entry in ambient.settings.restrictions() {
        if entry.is(&["defaultTools"])
            && let Value::Array(items) = &entry.value
        {
            let names = items
                .iter()
                .filter_map(|item| item.as_str()?.strip_prefix('-'));
            removed.extend(names.map(str::to_owned));
        }
    }
    removed
}
