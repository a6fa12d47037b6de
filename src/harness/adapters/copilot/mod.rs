//! GitHub Copilot CLI: plugins by `--plugin-dir`, and a generated `COPILOT_HOME`.

pub(crate) mod editor_workspace;
mod home;
mod hooks;
mod stream;

use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::harness::draft::Draft;
use crate::harness::importable::Setup;
use crate::harness::launch::{Access, Launch, Mode, Plan, Resume};
use crate::harness::profile::Profile;
use crate::harness::profile::Support::{Approximated, Delivered, Open, Unsupported};
use crate::harness::stream::{Meters, StreamReader};
use crate::harness::{Harness, HookDialect, commands, generated_home};
use crate::model::options::Scope;
use crate::model::rule::{Rule, Tool};
use crate::space::servers::ServerFile;

const INSTRUCTIONS: &str = "instructions.md";
const SERVERS: &str = "mcp.json";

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
        draft.portable_plugins(|_| true)?;
        draft.instructions(INSTRUCTIONS, "AGENT.md")?;
        draft.dispatch(&hooks::EVENTS.map(|(event, _)| event))?;
        draft.cannot_take("extensions", |member| &member.contents.extensions);
        commands::record(draft, |_| true)?;
        let mut servers = draft.servers(|_| true);
        for server in servers.values_mut() {
            server
                .rest
                .entry("tools")
                .or_insert(serde_json::json!(["*"]));
        }
        draft.index.own_names = servers.keys().cloned().collect();
        draft.json(SERVERS, &ServerFile { servers })?;
        for (member, folder) in draft.members() {
            let contents = &member.contents;
            if draft.place.parts.is_some() {
                draft.index.readable.extend(readable(&member.space.dir)?);
                draft.index.readable.extend(
                    contents
                        .skills
                        .first()
                        .map(|_| draft.plugin_root(&folder).join("skills")),
                );
            }
            draft.index.own_names.extend(
                contents
                    .skills
                    .iter()
                    .chain(&contents.commands)
                    .map(|component| component.name.clone()),
            );
            for rule in &contents.permissions.allow {
                match allow_rule(&draft.unscoped(rule.as_str())) {
                    Some(native) => draft.index.allow.push(native),
                    None if matches!(rule.tool(), Tool::Read | Tool::Grep | Tool::Glob) => {}
                    None => draft.warn(
                        member,
                        format!("copilot has no rule as narrow as `{rule}`, and will ask instead"),
                    ),
                }
            }
        }
        Ok(())
    }

    fn plan(&self, launch: &Launch) -> Result<Plan> {
        let (bundle, options) = (launch.bundle, launch.options);
        let mut plan = home::prepare(launch)?;
        for folder in &bundle.index.plugins {
            plan.path("--plugin-dir", &bundle.plugin(folder));
        }

        plan.args(["--no-auto-update"]);
        plan.args(
            bundle
                .index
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
            bundle
                .index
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
        Ok(Box::new(stream::Events::new(launch)?))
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
        Some(Box::new(stream::Events::default()))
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
        let (dir, top) = if scope == Scope::User {
            (user_dir(ctx)?, ctx.user_home()?)
        } else {
            (project.join(".github"), project)
        };
        let mut setup = Setup {
            instructions: vec![
                dir.join("copilot-instructions.md"),
                dir.join("instructions"),
            ],
            skills: vec![dir.join("skills"), top.join(".agents/skills")],
            commands: vec![dir.join("prompts")],
            agents: vec![dir.join("agents")],
            dir: dir.clone(),
            ..Setup::default()
        };
        if scope == Scope::User {
            setup.add_servers(&dir.join("mcp-config.json"))?;
        } else {
            setup.instructions.push(project.join("AGENTS.md"));
            setup.add_servers(&dir.join("mcp.json"))?;
            setup.add_servers(&project.join(".mcp.json"))?;
        }
        for entry in crate::base::files::children(&dir.join("hooks"))?
            .iter()
            .filter(|entry| entry.path().extension().is_some_and(|e| e == "json"))
        {
            setup.add_hooks(&entry.path())?;
        }
        Ok(setup)
    }
}

fn user_dir(ctx: &Context) -> Result<PathBuf> {
    generated_home::user_dir(ctx, "COPILOT_HOME", ".copilot")
}

/// Copilot judges a file by where its links lead, and loads the `.github` of a folder that it may read.
fn readable(snapshot: &Path) -> Result<Vec<PathBuf>> {
    if !snapshot.join(".github").exists() {
        return Ok(vec![snapshot.to_owned()]);
    }
    let below = crate::base::files::children(snapshot)?
        .into_iter()
        .filter(|entry| entry.file_name() != ".github")
        .map(|entry| entry.path());
    Ok(below
        .filter(|dir| {
            dir.is_dir()
                && !dir.is_symlink()
                && !dir.join(".github").exists()
                && dir.to_str().is_some()
        })
        .collect())
}

/// Copilot's rule for one of Claude Code's, if there is one that allows no more.
fn allow_rule(text: &str) -> Option<String> {
    let rule = Rule::from(text);
    match (&*rule.tool().to_string(), rule.pattern()) {
        ("Bash", None | Some("*")) => Some("shell".to_owned()),
        ("Bash", Some(pattern)) => {
            let stem = pattern.strip_suffix(" *").or(pattern.strip_suffix(":*"))?;
            stem.chars()
                .all(|c| c.is_ascii_alphanumeric() || " -_./".contains(c))
                .then(|| format!("shell({stem}:*)"))
        }
        ("Edit" | "Write", None | Some("./**" | "**")) => Some("write".to_owned()),
        ("WebFetch", Some(pattern)) => Some(format!("url({})", pattern.strip_prefix("domain:")?)),
        (tool, None) => match tool.strip_prefix("mcp__")?.trim_end_matches("__*") {
            "shell" | "write" | "url" => None,
            name => Some(name.split_once("__").map_or_else(
                || name.to_owned(),
                |(server, tool)| format!("{server}({tool})"),
            )),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::allow_rule;

    #[test]
    fn a_translated_rule_allows_no_more() {
        assert_eq!(
            allow_rule("Bash(git status *)").as_deref(),
            Some("shell(git status:*)")
        );
        assert_eq!(allow_rule("mcp__db__query").as_deref(), Some("db(query)"));
        for narrow in [
            "Bash(rm tmp.txt)",
            "Bash(git * main)",
            "Edit(./src/**)",
            "mcp__shell",
        ] {
            assert_eq!(allow_rule(narrow), None, "{narrow}");
        }
    }
}
