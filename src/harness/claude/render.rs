//! The files of a bundle for Claude Code.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::server_rules::{self, PinnedLine};
use super::{hooks, rules};
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::base::{json, shell};
use crate::bundle::delegation::{self, TimeUnit};
use crate::bundle::draft::Draft;
use crate::guard::SHORT_CONTEXT_BYTES;
use crate::launch::ambient::inherited::Instructions;
use crate::launch::login;
use crate::launch::{Launch, Plan};
use crate::model::rule::{Rule, Tool};
use crate::model::space_manifest::Permissions;
use crate::space::document::without_comments;
use crate::space::hooks::{Handler, HookEvent, HookTable};
use crate::space::servers::ServerFile;

pub(super) const INSTRUCTIONS: &str = "instructions.md";
pub(super) const SERVERS: &str = "mcp.json";
pub(super) const SETTINGS: &str = "settings.json";

/// Each of these shuts out something of the user's that `--setting-sources` does not in 2.1.358.
pub(super) const ISOLATION: [(&str, bool); 4] = [
    ("autoMemoryEnabled", false),
    ("disableClaudeAiConnectors", true),
    ("syncClaudeAiSkills", false),
    ("syncClaudeAiPlugins", false),
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct BundleState {
    /// Whether a rule names a path in the project, which only a launch can spell out.
    pub has_project_paths: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pinned_lines: Vec<PinnedLine>,
}

pub(super) fn bundle(draft: &mut Draft) -> Result<()> {
    draft.add_native_plugins()?;
    draft.warn_unsupported("extensions", |member| &member.contents.extensions);
    let mut file = ServerFile::default();
    for (name, server) in draft.servers(|named| !named.is_scoped()) {
        // Claude Code 2.1.358 ignores a server's `cwd`.
        file.servers
            .insert(name, server.changing_directory_itself());
    }
    delegation::set_timeout(draft, &mut file.servers, TimeUnit::Milliseconds);
    if !file.servers.is_empty() {
        draft.add_json(SERVERS, &file)?;
    }
    let instructions =
        draft.add_adapted_instructions(INSTRUCTIONS, "AGENT.md", without_comments)?;
    add_settings(draft, instructions)
}

fn add_settings(draft: &mut Draft, instructions: Option<String>) -> Result<()> {
    let mut settings = JsonObject::new();
    for (key, value) in ISOLATION {
        json::set(&mut settings, &[key], value);
    }
    json::set(&mut settings, &["disableAllHooks"], false);

    let permissions = permissions(draft)?;
    let has_project_paths = permissions
        .guards()
        .chain(&permissions.allow)
        .any(rules::names_a_project_path);
    draft.index.set_adapter_state(&BundleState {
        has_project_paths,
        pinned_lines: server_rules::pinned_lines(draft.composition),
    })?;
    json::set(&mut settings, &["permissions"], json!(permissions));

    // Variables in the settings beat those of the process, so the launch need not set them.
    // The launch must see a variable that would choose the login, to refuse it.
    let is_setting =
        |name: &String, _: &mut String| ![super::DIR_VARIABLE, login::VARIABLE].contains(&&**name);
    let env = IndexMap::<_, _>::from_iter(draft.index.env.extract_if(.., is_setting));
    if !env.is_empty() {
        json::set(&mut settings, &["env"], json!(env));
    }
    if let Some((_, model)) = draft.composition.model() {
        json::set(&mut settings, &["model"], model.as_str());
    }
    for member in &draft.composition.members {
        if member
            .space
            .manifest()
            .settings
            .cleanup_period_days
            .is_some()
        {
            draft.warn(
                member,
                "`cleanupPeriodDays` is left out: it would delete the history of all your projects",
            );
        }
    }
    let mut table = HookTable::default();
    if let Some(text) = instructions {
        table = subagent_hook(draft, &text)?;
    }
    hooks::add_translated(draft, &mut table)?;
    if !table.hooks.is_empty() {
        json::set(&mut settings, &["hooks"], json!(table.hooks));
    }
    draft.add_json(SETTINGS, &settings)
}

fn permissions(draft: &Draft) -> Result<Permissions> {
    for member in &draft.composition.members {
        for rule in member.contents.permissions.guards() {
            rule.check()
                .map_err(|error| error.context(&member.space.key))?;
        }
    }
    let written = draft.composition.permissions();
    let mut permissions = Permissions {
        allow: rules::without_braces(&written.allow)?,
        deny: rules::with_edit_forms(rules::without_braces(&written.deny)?),
        ask: rules::with_edit_forms(rules::without_braces(&written.ask)?),
    };

    // A skill's other files are read like any file. Both a link and its target must be allowed.
    let mut readable = vec![draft.place.root.clone()];
    if draft.place.is_in_store() {
        let members = draft.composition.members.iter();
        readable.extend(members.map(|member| member.space.dir.clone()));
    }
    for dir in readable {
        permissions.allow.push(Rule::new(
            &Tool::Read,
            &format!("/{}/**", rules::literal(&dir)),
        ));
    }
    Ok(permissions)
}

/// In 2.1.358 a subagent does not get the appended system prompt, so a hook hands it the text.
fn subagent_hook(draft: &mut Draft, instructions: &str) -> Result<HookTable> {
    let mut table = HookTable::default();
    for (index, reply) in subagent_replies(instructions)?.into_iter().enumerate() {
        let name = reply_file(index);
        let command = printing(&draft.place.root.join(&name));
        draft.add_file(&name, reply)?;
        table.add(&HookEvent::SubagentStart, None, Handler::running(command));
    }
    Ok(table)
}

fn reply_file(index: usize) -> String {
    match index {
        0 => "subagent-context.json".to_owned(),
        _ => format!("subagent-context-{}.json", index + 1),
    }
}

/// Of a long reply the model sees only the start, so each part gets a hook of its own. The parts
/// are numbered, because hooks run at the same time.
fn subagent_replies(instructions: &str) -> Result<Vec<String>> {
    let parts = short_parts(instructions);
    let reply = |(index, part): (usize, &&str)| {
        let text = match parts.len() {
            1 => (*part).to_owned(),
            all => format!("Instructions, part {} of {all}:\n\n{part}", index + 1),
        };
        let output =
            json!({ "hookEventName": HookEvent::SubagentStart, "additionalContext": text });
        syntax::pretty(&json!({ "hookSpecificOutput": output }))
    };
    parts.iter().enumerate().map(reply).collect()
}

/// Parts that one hook can hand over. Each ends with a whole line or word, if it has one.
fn short_parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > SHORT_CONTEXT_BYTES {
        let most = &text[..text.floor_char_boundary(SHORT_CONTEXT_BYTES)];
        let gap = most.rfind('\n').or_else(|| most.rfind(' '));
        let (part, rest) = text.split_at(gap.map_or(most.len(), |at| at + 1));
        parts.push(part);
        text = rest;
    }
    parts.extend((!text.is_empty()).then_some(text));
    parts
}

fn printing(file: &Path) -> String {
    format!("cat {}", shell::quote(&file.to_string_lossy()))
}

/// Has that hook hand over the launch's instructions, where they are not the bundle's.
pub(super) fn change_subagents_instructions(
    launch: &Launch,
    instructions: &Instructions,
    settings: &mut JsonObject,
    plan: &mut Plan,
) -> Result<()> {
    let Some(text) = &instructions.changed else {
        return Ok(());
    };
    let key = ["hooks", "SubagentStart"];
    let files = (0..).map(|index| launch.bundle.dir.join(reply_file(index)));
    let own = Vec::from_iter(files.take_while(|it| it.exists()).map(|it| printing(&it)));
    let mut groups = json::items(settings, &key).to_vec();
    for handlers in groups
        .iter_mut()
        .filter_map(|group| group.get_mut("hooks")?.as_array_mut())
    {
        handlers.retain(|handler| own.iter().all(|it| handler["command"] != *it));
    }
    for (index, reply) in subagent_replies(text)?.into_iter().enumerate() {
        let file = plan.shared_file("instructions", &reply_file(index), reply)?;
        groups.push(json!({ "hooks": [Handler::running(printing(&file))] }));
    }
    json::set(settings, &key, groups);
    Ok(())
}

#[test]
fn short_parts_lose_nothing() {
    for unit in ["A line.\n", "word ", "語"] {
        let text = format!("a{}", unit.repeat(SHORT_CONTEXT_BYTES));
        let parts = short_parts(&text);
        assert_eq!(parts.concat(), text);
        let is_fit = |it: &&str| it.len() <= SHORT_CONTEXT_BYTES && it.ends_with(unit);
        assert!(parts.iter().all(is_fit), "{unit}");
    }
}
