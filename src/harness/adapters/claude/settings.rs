//! Claude Code's `--settings` file. It takes only one, so a launch that needs more gets a private copy.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::user_dir;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, limits, shell};
use crate::harness::draft::Draft;
use crate::harness::generated_home::GeneratedHome;
use crate::harness::launch::{Access, Launch};
use crate::model::options::Scope;
use crate::model::rule::{Rule, Tool};
use crate::space::hooks::{Event, Handler, HookTable};

const FILE: &str = "settings.json";
const SUBAGENT_CONTEXT: &str = "subagent-context.json";
/// Each shuts out something of the user's that `--setting-sources` does not.
const ISOLATION: [(&str, bool); 4] = [
    ("autoMemoryEnabled", false),
    ("disableClaudeAiConnectors", true),
    ("syncClaudeAiSkills", false),
    ("syncClaudeAiPlugins", false),
];
const LOGIN_KEYS: [&str; 6] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
];

pub(super) fn render(draft: &mut Draft, instructions: Option<String>) -> Result<()> {
    let composition = draft.composition;
    let mut permissions = composition.permissions();
    // Claude Code matches paths against `Edit` rules only.
    let edits: Vec<Rule> = permissions
        .deny
        .iter()
        .filter(|rule| *rule.tool() == Tool::Write)
        .filter_map(|rule| Some(Rule::new(&Tool::Edit, rule.pattern()?)))
        .collect();
    permissions.deny.extend(edits);
    // A skill's other files are read like any file. Both a link and what it leads to must be allowed.
    let mut readable = vec![draft.place.root.clone()];
    if let Some(parts) = &draft.place.parts {
        readable.extend(
            draft
                .tree
                .parts()
                .iter()
                .map(|part| parts.join(part.hash())),
        );
        readable.extend(
            composition
                .members
                .iter()
                .map(|member| member.space.dir.clone()),
        );
    }
    permissions.allow.extend(
        readable
            .iter()
            .map(|dir| Rule::new(&Tool::Read, &format!("/{}/**", literal(dir)))),
    );

    let mut settings: JsonObject = ISOLATION
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect();
    let mut set = |key: &str, value: Value| {
        settings.extend((!value.is_null()).then(|| (key.to_owned(), value)))
    };
    set("disableAllHooks", false.into());
    set("permissions", json!(permissions));
    set(
        "env",
        json!(Some(&draft.index.env).filter(|env| !env.is_empty())),
    );
    set("model", json!(composition.model().map(|(_, model)| model)));
    set(
        "cleanupPeriodDays",
        json!(
            composition.members.iter().rev().find_map(|member| member
                .space
                .manifest()
                .settings
                .cleanup_period_days)
        ),
    );
    if let Some(text) = instructions {
        draft.add_json(
            SUBAGENT_CONTEXT,
            &json!({ "hookSpecificOutput": { "hookEventName": Event::SubagentStart, "additionalContext": text } }),
        )?;
        let command = format!(
            "cat {}",
            shell::quote(&draft.place.root.join(SUBAGENT_CONTEXT).to_string_lossy())
        );
        let mut table = HookTable::default();
        table.add(&Event::SubagentStart, None, Handler::running(command));
        set("hooks", json!(table.hooks));
    }
    // The settings deliver them, and beat the process's environment.
    draft.index.env.clear();
    draft.add_json(FILE, &settings)
}

/// A path in a pattern.
fn literal(path: &Path) -> String {
    path.to_string_lossy()
        .chars()
        .flat_map(|c| "[]*?\\".contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}

fn is_login_variable(name: &str) -> bool {
    let prefixes = [
        "ANTHROPIC_",
        "CLAUDE_CODE_USE_",
        "CLAUDE_CODE_OAUTH_",
        "CLAUDE_CODE_CLIENT_",
        "AWS_",
        "VERTEX_REGION_",
    ];
    let names = [
        "CLOUD_ML_REGION",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "NODE_EXTRA_CA_CERTS",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "NO_PROXY",
    ];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || names.iter().any(|known| known.eq_ignore_ascii_case(name))
        || (name.starts_with("CLAUDE_CODE_SKIP_") && name.ends_with("_AUTH"))
}

#[derive(Default, Deserialize)]
pub(super) struct Login {
    #[serde(default)]
    pub env: JsonObject,
    #[serde(flatten)]
    keys: JsonObject,
}

impl Login {
    /// The part of the user's settings that says who they are and which provider they use.
    fn read(ctx: &Context) -> Result<Self> {
        let mut login: Self = syntax::read_settings(&user_dir(ctx)?.join(FILE))?;
        login
            .keys
            .retain(|key, _| LOGIN_KEYS.contains(&key.as_str()));
        login.env.retain(|name, _| is_login_variable(name));
        Ok(login)
    }

    pub fn covers(variable: &str) -> bool {
        is_login_variable(variable)
    }

    fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.env.is_empty()
    }
}

pub(super) fn has_login(ctx: &Context) -> Result<bool> {
    let signs = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
    ];
    let state: JsonObject = syntax::read_settings(&super::import::state_file(ctx)?)?;
    Ok(signs.iter().any(|name| ctx.var(name).is_some())
        || user_dir(ctx)?.join(".credentials.json").exists()
        || ["oauthAccount", "primaryApiKey"]
            .iter()
            .any(|key| state.contains_key(*key))
        || !Login::read(ctx)?.is_empty())
}

pub(super) fn for_launch(launch: &Launch) -> Result<PathBuf> {
    let (ctx, options, shared) = (launch.ctx, launch.options, launch.bundle.dir.join(FILE));
    let (user, project) = (
        launch.inherits(Scope::User),
        launch.inherits(Scope::Project),
    );
    let has_home = ctx.var("HOME").or(ctx.var("CLAUDE_CONFIG_DIR")).is_some();
    let login = if user || !has_home {
        Login::default()
    } else {
        Login::read(ctx)?
    };
    if login.is_empty()
        && !user
        && !project
        && options.settings.is_none()
        && options.access != Access::ReadOnly
    {
        return Ok(shared);
    }

    let mut settings: JsonObject = syntax::read_record(&shared)?.unwrap_or_default();
    if user {
        settings.retain(|key, _| ISOLATION.iter().all(|(isolating, _)| key != isolating));
    } else if project {
        // Below the home folder, the user's files would pass for those of a parent project.
        settings.insert(
            "claudeMdExcludes".to_owned(),
            json!([format!("{}/**", literal(&user_dir(ctx)?))]),
        );
    }
    if let Some(given) = &options.settings {
        settings.retain(|key, _| !matches!(key.as_str(), "permissions" | "env" | "model"));
        settings.extend(given_settings(ctx, given)?);
    }
    if options.access == Access::ReadOnly
        && let Some(Value::Array(rules)) = settings
            .get_mut("permissions")
            .and_then(|permissions| permissions.get_mut("allow"))
    {
        rules.retain(|rule| rule.as_str().is_some_and(|rule| rule.starts_with("Read")));
    }
    let mut env = login.env;
    if settings.contains_key("model") {
        // It would beat the model that a space asks for.
        env.shift_remove("ANTHROPIC_MODEL");
    }
    env.extend(
        settings
            .get("env")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default(),
    );
    settings.insert("env".to_owned(), env.into());
    for (key, value) in login.keys {
        settings.entry(key).or_insert(value);
    }
    let home = GeneratedHome::open(launch, &user_dir(ctx)?)?;
    let file = home.write(FILE, syntax::pretty(&settings)?)?;
    home.finish()?;
    Ok(file)
}

fn given_settings(ctx: &Context, given: &str) -> Result<JsonObject> {
    if given.trim_start().starts_with('{') {
        return syntax::json(Path::new("--settings"), given).map_err(Error::without_snippet);
    }
    let file = ctx.absolute(Path::new(given));
    let text = files::read_text(&file, limits::CONFIG_BYTES)?.ok_or_else(|| {
        Error::unsorted(format!("--settings: there is no file {}", file.display()))
            .hint("give a JSON file, or JSON text")
    })?;
    syntax::jsonc(&file, &text).map_err(Error::without_snippet)
}
