//! Claude Code: plugins by `--plugin-dir`, and everything else by `--settings` and its neighbours.

mod classes;
mod confined;
mod effort;
mod fallback;
mod filter;
mod hooks;
mod import;
mod inherited;
mod launch;
mod login;
mod managed;
pub(crate) mod marketplace;
mod merge;
mod render;
mod rules;
pub(super) mod sdk;
mod server_rules;
mod settings;
pub(crate) mod stage;
mod stream;
mod types;
mod uses;
mod warnings;

use crate::base::arguments::Flag;
use crate::base::error::Result;
use crate::bundle::draft::Draft;
use crate::harness::adapter::{Harness, UserSetup};
use crate::harness::scripted::stage::Stage;
use crate::launch::ambient::Ambient;
use crate::launch::ambient::inherited::Listing;
use crate::launch::ambient::keys::Table;
use crate::launch::profile::CostReport;
use crate::launch::profile::Profile;
use crate::launch::profile::Support::{Delivered, Open, Unsupported};
use crate::launch::provider::Provider;
use crate::launch::subcommands::Subcommands;
use crate::launch::user_folder::UserFolder;
use crate::launch::{Launch, Plan, Site};
use crate::model::harness_name::PluginFormat;
pub(crate) use rules::forms_of_guard;

/// The tool in which the model gives an answer that has a schema.
const ANSWER_TOOL: &str = "StructuredOutput";
const BYPASS_MODE: &str = "bypassPermissions";
const DIR_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

const USER_FOLDER: UserFolder = UserFolder {
    variable: DIR_VARIABLE,
    default: ".claude",
    name: None,
    is_replaced: false,
};

static PROFILE: Profile = Profile {
    name: "Claude Code",
    program: "claude",
    path_variables: &["ASP_CLAUDE_PATH"],
    host_variables: &["CLAUDECODE", "CLAUDE_PROJECT_DIR"],
    package: "@anthropic-ai/claude-code",
    tested: &["2.1.358"],
    needs_node: None,
    is_library: false,
    models: &["opus", "sonnet", "haiku"],
    plugin_format: PluginFormat::ClaudeCode,
    login: login::METHOD,
    login_advice: "run `claude auth login`, or set ANTHROPIC_API_KEY",
    project_files: &[
        "CLAUDE.md",
        "AGENTS.md",
        ".claude/CLAUDE.md",
        ".claude/rules",
        ".claude/skills",
        ".claude/commands",
        ".claude/agents",
        ".mcp.json",
    ],
    project_settings: &[".claude/settings.json"],
    user_folder: USER_FOLDER,
    yolo_flags: &[
        Flag::Named("--dangerously-skip-permissions"),
        Flag::Named("--allow-dangerously-skip-permissions"),
        Flag::WithValue("--permission-mode", BYPASS_MODE),
    ],
    continue_flags: &[Flag::Named("--continue"), Flag::Letter('c')],
    resume_flags: &[
        Flag::Named("--resume"),
        Flag::Letter('r'),
        Flag::Named("--from-pr"),
    ],
    headless_flags: &[Flag::Named("--print"), Flag::Letter('p')],
    takes_claude_options: true,
    has_loose_skills: false,
    counts_tokens: true,
    cost: CostReport::AtEnd,
    // The schema travels in one argument.
    max_schema_bytes: Some(100_000),
    // A run uses the user's own home, so what changes it works as it does without asp. In
    // 2.1.358 `mcp list` shows neither the target's servers nor the user's.
    subcommands: Subcommands {
        others: &[
            "accept-program",
            "attach",
            "auto-mode",
            "gateway",
            "install",
            "kill",
            "logs",
            "purge",
            "respawn",
            "rm",
            "stop",
            "update",
            "upgrade",
        ],
        passed: &[
            "auth",
            "setup-token",
            "doctor",
            "import",
            "mcp",
            "plugin",
            "plugins",
        ],
        refused: &["mcp list", "mcp get"],
    },
    provider: Provider {
        hosts: &[
            "api.anthropic.com",
            "claude.ai",
            "console.anthropic.com",
            "platform.claude.com",
        ],
        variables: &["ANTHROPIC_*", "CLAUDE_CODE_*"],
        files: &[],
    },
    dialect: &hooks::Dialect,
    tools: &hooks::TOOLS,
    marketplaces: &[
        (
            "claude-plugins-official",
            "https://github.com/anthropics/claude-plugins-official",
        ),
        (
            "anthropic-agent-skills",
            "https://github.com/anthropics/skills",
        ),
    ],
    files: classes::FILES,
    notes: &[
        Delivered.note(
            "instructions",
            "In the system prompt; subagents get them from a hook",
        ),
        Delivered.note("skills", "As `SPACE:NAME`"),
        Delivered.note("commands", "As `/SPACE:NAME`"),
        Delivered.note("agents", "As `SPACE:NAME`"),
        Delivered.note(
            "hooks",
            "Every event and type; in another format, command and HTTP hooks",
        ),
        Delivered.note(
            "MCP servers",
            "Headless, their tools need an allow rule such as `mcp__NAME`",
        ),
        Delivered.note("permissions", "Allow, ask and deny rules"),
        Unsupported.note("extensions", "They are Pi's"),
        Open.note(
            "ambient",
            "Bundled skills and agents, `env` in `~/.claude.json`, and managed policy",
        ),
    ],
};

pub(crate) struct Claude;

impl Harness for Claude {
    fn keys(&self) -> &'static Table {
        &classes::TABLE
    }

    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn render(&self, draft: &mut Draft) -> Result<()> {
        render::bundle(draft)
    }

    fn ambient(&self, site: &Site) -> Result<Ambient> {
        settings::read(site)
    }

    fn list_inherited(&self, listing: &mut Listing) -> Result<()> {
        filter::list(listing)
    }

    fn plan(&self, launch: &Launch, ambient: Ambient, plan: &mut Plan) -> Result<()> {
        launch::plan(launch, ambient, plan)
    }

    fn show_warnings(&self, launch: &Launch, warnings: &str, plan: &mut Plan) -> Result<bool> {
        warnings::show(launch, &self.ambient(&launch.site)?, warnings, plan)
    }

    fn stage(&self) -> &'static Stage {
        &stage::STAGE
    }

    fn user_setup(&self) -> &dyn UserSetup {
        &import::UserFiles
    }
}
