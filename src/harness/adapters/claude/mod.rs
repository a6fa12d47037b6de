//! Claude Code: plugins by `--plugin-dir`, and everything else by `--settings` and its neighbours.

mod import;
pub(crate) mod marketplace;
mod sdk;
mod settings;
mod stream;

use std::path::Path;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::harness::draft::Draft;
use crate::harness::hook::HookDialect;
use crate::harness::importable::Setup;
use crate::harness::launch::{Access, Launch, Mode, Plan, Resume};
use crate::harness::profile::Profile;
use crate::harness::profile::Support::{Delivered, Open, Unsupported};
use crate::harness::stream::StreamReader;
use crate::harness::{Harness, SdkSession, SessionParameter};
use crate::model::options::Scope;
use crate::space::servers::{ServerFile, Servers};

const INSTRUCTIONS: &str = "instructions.md";
const SERVERS: &str = "mcp.json";

static PROFILE: Profile = Profile {
    name: "Claude Code",
    program: "claude",
    path_variables: &["ASP_CLAUDE_PATH"],
    host_variables: &["CLAUDECODE", "CLAUDE_PROJECT_DIR"],
    package: "@anthropic-ai/claude-code",
    tested: &["2.1.358"],
    models: &["opus", "sonnet", "haiku"],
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
    notes: &[
        Delivered.of(
            "instructions",
            "In the system prompt; subagents get them from a hook",
        ),
        Delivered.of("skills", "As `SPACE:NAME`"),
        Delivered.of("commands", "As `/SPACE:NAME`"),
        Delivered.of("agents", "As `SPACE:NAME`"),
        Delivered.of("hooks", "Every event and type"),
        Delivered.of(
            "MCP servers",
            "Headless, their tools need an allow rule such as `mcp__NAME`",
        ),
        Delivered.of("permissions", "Allow and deny rules"),
        Unsupported.of("extensions", "They are Pi's"),
        Open.of(
            "ambient",
            "Bundled skills and agents, `env` in `~/.claude.json`, and managed policy",
        ),
    ],
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claude {
    Cli,
    /// Launches as the command line does. `asp describe` also gives the SDK's parameters.
    Sdk,
}

impl Harness for Claude {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn render(&self, draft: &mut Draft) -> Result<()> {
        draft.add_native_plugins()?;
        draft.warn_unsupported("extensions", |member| &member.contents.extensions);
        let shared = draft.servers(|named| !named.is_scoped()).into_iter();
        let servers: Servers = shared
            .map(|(name, server)| (name, server.changing_directory_itself()))
            .collect();
        if !servers.is_empty() {
            draft.add_json(SERVERS, &ServerFile { servers })?;
        }
        let instructions = draft.add_instructions(INSTRUCTIONS, "AGENT.md")?;
        settings::render(draft, instructions)
    }

    fn plan(&self, launch: &Launch) -> Result<Plan> {
        let (bundle, options, stored) = (launch.bundle, launch.options, &launch.target.claude);
        let mut plan = launch.start(None)?;
        plan.unset_where(launch.ctx, |name| {
            name == "CLAUDE_CODE_PLUGIN_DIRS" && !launch.inherits(Scope::User)
        });
        for folder in &bundle.index.plugins {
            plan.path("--plugin-dir", &bundle.plugin(folder));
        }
        if bundle.index.has_servers && options.access != Access::ReadOnly {
            plan.path("--mcp-config", &bundle.dir.join(SERVERS));
        }
        plan.option("--model", launch.model(stored.model.as_ref()));
        plan.option("--effort", launch.effort(None));
        if launch.effort(None).is_some() {
            plan.unset_where(launch.ctx, |name| name == "CLAUDE_CODE_EFFORT_LEVEL");
        }
        access(launch, &mut plan);
        plan.args(
            options
                .readable
                .iter()
                .map(|dir| format!("--add-dir={}", dir.display())),
        );
        let sources: Vec<&str> = Scope::ALL
            .into_iter()
            .filter(|scope| launch.inherits(*scope))
            .map(Scope::as_str)
            .collect();
        if sources.len() < Scope::ALL.len() {
            plan.args(["--setting-sources", &sources.join(",")]);
        }
        plan.path("--settings", &settings::for_launch(launch)?);
        if bundle.index.has_instructions {
            plan.path(
                "--append-system-prompt-file",
                &bundle.dir.join(INSTRUCTIONS),
            );
        }
        plan.option("--debug", options.debug.then_some("hooks"));
        if launch.target.remote_control == Some(true) && !launch.is_headless() {
            plan.args(["--remote-control"]);
        }

        plan.args(launch.user_args(stored_args(launch).as_ref()));
        match &options.resume {
            Some(Resume::Session(id)) => plan.option("--resume", Some(id)),
            Some(Resume::Any) => plan.args([if launch.is_headless() {
                "--continue"
            } else {
                "--resume"
            }]),
            None => {}
        }
        // Otherwise a resumed session keeps the instructions of its first run.
        plan.option(
            "--system-prompt-snapshot",
            options.resume.as_ref().map(|_| "off"),
        );
        match options.mode {
            Mode::Interactive => {}
            Mode::Answer => plan.args(["-p"]),
            Mode::Stream => plan.args([
                "-p",
                "--output-format",
                "stream-json",
                "--verbose",
                "--include-partial-messages",
            ]),
        }
        plan.option("--max-turns", options.max_turns);
        plan.args(options.prompt.iter().flat_map(|prompt| ["--", prompt]));
        Ok(plan)
    }

    fn conversation(&self, launch: &Launch) -> Result<Box<dyn StreamReader>> {
        Ok(Box::new(stream::Reader::new(
            launch.options.resume.is_some(),
        )))
    }

    fn takes_settings_flags(&self) -> bool {
        true
    }

    fn session_parameters(&self, session: &SdkSession) -> Result<Option<Vec<SessionParameter>>> {
        match self {
            Self::Cli => Ok(None),
            Self::Sdk => Ok(Some(sdk::parameters(session)?)),
        }
    }

    fn dialect(&self) -> Option<&dyn HookDialect> {
        None
    }

    fn has_login(&self, ctx: &Context) -> Result<bool> {
        settings::has_login(ctx)
    }

    fn setup(&self, ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
        import::find(ctx, scope, project)
    }
}

/// The manifest's arguments, without those that would give a job more than its access.
fn stored_args(launch: &Launch) -> Option<Vec<String>> {
    let mut args = launch
        .target
        .claude
        .args
        .clone()
        .filter(|_| launch.options.access != Access::ReadOnly)?;
    if launch.options.mode == Mode::Stream && launch.options.access != Access::Yolo {
        args.retain(|arg| !arg.ends_with("-dangerously-skip-permissions"));
        args.iter_mut()
            .for_each(|arg| *arg = arg.replace("bypassPermissions", "acceptEdits"));
    }
    Some(args)
}

fn access(launch: &Launch, plan: &mut Plan) {
    let chosen = launch.options.permission_mode.as_deref().or(launch
        .target
        .claude
        .permission_mode
        .as_deref());
    let bounded =
        chosen.filter(|mode| *mode != "bypassPermissions" || launch.options.mode != Mode::Stream);
    match launch.options.access {
        Access::ReadOnly => {
            // `@path` in a reviewed diff would otherwise pull in any file of the user's.
            plan.set("CLAUDE_CODE_DISABLE_ATTACHMENTS", 1);
            plan.args([
                "--tools=Read,Grep,Glob",
                "--permission-mode=dontAsk",
                "--disallowedTools=mcp__*",
                "--strict-mcp-config",
            ])
        }
        Access::Ask => plan.option("--permission-mode", bounded),
        Access::Edit => plan.option("--permission-mode", bounded.or(Some("acceptEdits"))),
        Access::Shell => plan.args(["--permission-mode=acceptEdits", "--allowedTools=Bash"]),
        Access::Yolo => {
            plan.option("--permission-mode", chosen);
            plan.args(["--dangerously-skip-permissions"]);
        }
    }
}

fn user_dir(ctx: &Context) -> Result<std::path::PathBuf> {
    ctx.user_dir("CLAUDE_CONFIG_DIR", ".claude")
}
