//! GitHub Copilot CLI: plugins by `--plugin-dir`, and a generated `COPILOT_HOME`.

pub(crate) mod editor_workspace;
mod home;
mod hooks;
mod import;
mod render;
mod stream;

use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::harness::draft::Draft;
use crate::harness::hook::HookDialect;
use crate::harness::importable::Setup;
use crate::harness::launch::{Access, Launch, Mode, Plan, Resume};
use crate::harness::profile::Profile;
use crate::harness::profile::Support::{Approximated, Delivered, Open, Unsupported};
use crate::harness::stream::{Meters, StreamReader};
use crate::harness::{Harness, generated_home};
use crate::model::options::Scope;

static PROFILE: Profile = Profile {
    name: "GitHub Copilot CLI",
    program: "copilot",
    path_variables: &["ASP_COPILOT_PATH"],
    host_variables: &["COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"],
    package: "@github/copilot",
    tested: &["1.0.102"],
    models: &[],
    login_advice: "run `copilot login`, or set COPILOT_GITHUB_TOKEN",
    project_files: &[
        "AGENTS.md",
        "CLAUDE.md",
        ".github/copilot-instructions.md",
        ".github/instructions",
        ".github/skills",
        ".github/agents",
        ".agents/skills",
        ".claude/skills",
    ],
    notes: &[
        Approximated.of("instructions", "In the system prompt, but not in that of subagents"),
        Delivered.of("skills", "With their descriptions"),
        Delivered.of("commands", "As `/SPACE:NAME`; the model also sees them as skills"),
        Delivered.of("agents", "As `SPACE:NAME`"),
        Approximated.of(
            "hooks",
            "Command hooks on session, prompt, tool, compaction and stop events; a prompt cannot be blocked",
        ),
        Approximated.of(
            "MCP servers",
            "Headless, their tools need an allow rule; Copilot hides model providers' keys from them",
        ),
        Approximated.of("permissions", "Deny rules hold; allow rules only where Copilot has an equal one"),
        Unsupported.of("extensions", "They are Pi's"),
        Open.of(
            "ambient",
            "Built-in skills and agents; the project's hooks in a folder that you trust; `local` lets in `project`",
        ),
    ],
};

pub(crate) struct Copilot;

impl Harness for Copilot {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn render(&self, draft: &mut Draft) -> Result<()> {
        render::bundle(draft)
    }

    fn plan(&self, launch: &Launch) -> Result<Plan> {
        let (bundle, options) = (launch.bundle, launch.options);
        let state: render::BundleState = bundle.index.adapter_state()?;
        let mut plan = home::prepare(launch)?;
        for folder in &bundle.index.plugins {
            plan.path("--plugin-dir", &bundle.plugin(folder));
        }

        plan.args(["--no-auto-update"]);
        plan.args(
            state
                .readable
                .iter()
                .chain(&options.readable)
                .map(|dir| format!("--add-dir={}", dir.display())),
        );
        plan.option("--model", launch.model(None));
        plan.option("--reasoning-effort", launch.effort(None));
        plan.args::<&str>(match options.access {
            Access::ReadOnly => vec![
                "--available-tools=view,grep,glob,rg",
                "--deny-tool=write",
                "--deny-tool=shell",
            ],
            Access::Ask => vec![],
            Access::Edit => vec!["--allow-tool=write"],
            Access::Shell => vec!["--allow-tool=write", "--allow-tool=shell"],
            Access::Yolo => vec!["--yolo"],
        });
        plan.args(
            state
                .allow
                .iter()
                .filter(|_| options.access != Access::ReadOnly)
                .map(|rule| format!("--allow-tool={rule}")),
        );
        match &options.resume {
            Some(Resume::Session(id)) => plan.args([format!("--resume={id}")]),
            Some(Resume::Any) => plan.args([if launch.is_headless() {
                "--continue"
            } else {
                "--resume"
            }]),
            None => plan.option(
                "--session-id",
                (options.mode == Mode::Stream).then_some(&options.new_session),
            ),
        }
        plan.args(launch.user_args(None));
        match options.mode {
            Mode::Interactive => plan.args(
                options
                    .prompt
                    .iter()
                    .map(|prompt| format!("--interactive={prompt}")),
            ),
            Mode::Answer => plan.args([
                "--silent".to_owned(),
                format!("--prompt={}", options.prompt.as_deref().unwrap_or_default()),
            ]),
            Mode::Stream => {
                plan.args(["--output-format", "json", "--no-ask-user"]);
                plan.path("--usage-output-file", &stream::usage_file(launch)?);
            }
        }
        Ok(plan)
    }

    fn conversation(&self, launch: &Launch) -> Result<Box<dyn StreamReader>> {
        Ok(Box::new(stream::Reader::new(launch)?))
    }

    /// Even with `--silent` it prints what the model says before each tool call.
    fn answer_events(&self, plan: &mut Plan) -> Option<Box<dyn StreamReader>> {
        if plan
            .words
            .iter()
            .any(|word| word.starts_with("--output-format"))
        {
            return None;
        }
        plan.args(["--output-format", "json"]);
        Some(Box::new(stream::Reader::default()))
    }

    fn meters(&self, _ctx: &Context) -> Meters {
        Meters {
            turns: true,
            tokens: false,
        }
    }

    fn host_directory(&self, ctx: &Context) -> Result<Option<PathBuf>> {
        // Copilot starts an installed plugin's server in the plugin's own folder.
        let Some(session) = ctx
            .var("COPILOT_AGENT_SESSION_ID")
            .filter(|_| ctx.var("COPILOT_PLUGIN_ROOT").is_some())
        else {
            return Ok(None);
        };
        let file = ctx
            .user_dir("COPILOT_HOME", ".copilot")?
            .join("session-state")
            .join(session)
            .join("workspace.yaml");
        let yaml = crate::base::files::read_text(&file, crate::base::limits::CONFIG_BYTES)?
            .unwrap_or_default();
        Ok(
            crate::space::document::Document::parse(&format!("---\n{yaml}\n---\n"))
                .text("cwd")
                .map(PathBuf::from),
        )
    }

    fn dialect(&self) -> Option<&dyn HookDialect> {
        Some(&hooks::Dialect)
    }

    fn has_login(&self, ctx: &Context) -> Result<bool> {
        let signs = [
            "COPILOT_GITHUB_TOKEN",
            "GH_TOKEN",
            "GITHUB_TOKEN",
            "COPILOT_PROVIDER_BASE_URL",
        ];
        Ok(signs.iter().any(|name| ctx.var(name).is_some())
            || !home::login(&user_dir(ctx)?)?.is_empty())
    }

    fn setup(&self, ctx: &Context, scope: Scope, project: &Path) -> Result<Setup> {
        import::find(ctx, scope, project)
    }
}

fn user_dir(ctx: &Context) -> Result<PathBuf> {
    generated_home::user_dir(ctx, "COPILOT_HOME", ".copilot")
}
