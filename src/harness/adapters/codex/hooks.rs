//! Codex's hooks. They have Claude Code's shape, but run only if their hashes are trusted.

use serde_json::{Value, json};

use super::rules;
use super::settings::Ambient;
use crate::base::digest::sha256;
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::base::{files, json};
use crate::harness::home::{HomeDraft, OWN_PATH};
use crate::harness::hook::{self, Dispatch, HookDialect, Message, Payload, Running, Verdict};
use crate::harness::launch::Launch;
use crate::model::inherit::AmbientKind;
use crate::model::options::Scope;
use crate::model::rule::Rule;
use crate::space::hooks::{Handler, HookEvent, HookFormat, HookTable};

/// The features that switch all hooks on and off. The second is the older name.
pub(super) const SWITCHES: [&str; 2] = ["hooks", "codex_hooks"];

const FILE: &str = "hooks.json";

pub(crate) const FIRED: [HookEvent; 10] = [
    HookEvent::SessionStart,
    HookEvent::UserPromptSubmit,
    HookEvent::PreToolUse,
    HookEvent::PermissionRequest,
    HookEvent::PostToolUse,
    HookEvent::Stop,
    HookEvent::SessionEnd,
    HookEvent::PreCompact,
    HookEvent::SubagentStart,
    HookEvent::SubagentStop,
];

/// Writes the home's hooks file, and the hashes that make Codex run its hooks.
pub(super) fn add(
    launch: &Launch,
    ambient: &Ambient,
    config: &mut JsonObject,
    home: &mut HomeDraft,
) -> Result<()> {
    let mut table = HookTable::default();
    let mut inline = JsonObject::new();
    if let Some(Value::Object(hooks)) = config.get_mut("hooks") {
        let (state, events): (JsonObject, JsonObject) = std::mem::take(hooks)
            .into_iter()
            .partition(|(key, _)| key == "state");
        *hooks = state;
        inline = events;
    }
    let restriction = SWITCHES
        .iter()
        .find_map(|key| ambient.settings.restriction(&["features", key]));
    let running = if let Some(restriction) = restriction {
        launch.warn_of_disabled_hooks(restriction);
        Running::RulesOnly
    } else {
        table.extend(inherited(launch, ambient)?);
        table.extend(serde_json::from_value(json!({ "hooks": inline }))?);
        Running::HooksAndRules
    };

    let bundle = launch.bundle;
    let own = hook::commands(
        &launch.ctx.executable()?,
        &bundle.dir,
        &bundle.index,
        running,
    );
    if !own.is_empty() {
        // Neither a space nor a restriction may stop the hook that enforces the rules.
        for key in SWITCHES {
            json::remove(config, &["features", key]);
        }
    }
    for (event, mut command, seconds) in own {
        if event == HookEvent::PreToolUse {
            command += hook::OR_REFUSE;
        }
        let mut handler = Handler::running(command);
        // Codex 0.177.3 allows no more at the end of a session, and hashes the clamped value.
        handler.timeout = Some(
            if event == HookEvent::SessionEnd {
                3
            } else {
                seconds
            }
            .into(),
        );
        table.add(&event, None, handler);
    }
    if !table.hooks.is_empty() {
        trust(&format!("{OWN_PATH}/{FILE}"), &table, config);
        home.file(FILE, syntax::pretty(&table)?);
    }

    if ambient.loads_project && ambient.is_trusted && running == Running::HooksAndRules {
        for dir in &ambient.project_dirs {
            if let Some(file) = files::optional(fs_err::canonicalize(dir.join(FILE)))? {
                trust(
                    &file.to_string_lossy(),
                    &syntax::read_settings(&file)?,
                    config,
                );
            }
        }
    }
    Ok(())
}

/// The hooks files that are inherited, and that Codex would not read by itself.
fn inherited(launch: &Launch, ambient: &Ambient) -> Result<HookTable> {
    let mut table = HookTable::default();
    if launch.site.inherits(Scope::User, AmbientKind::Hooks) {
        table.extend(syntax::read_settings(&ambient.user.join(FILE))?);
    }
    if launch.site.inherits(Scope::Project, AmbientKind::Hooks) {
        for file in ambient
            .project_dirs
            .iter()
            .map(|dir| dir.join(FILE))
            .filter(|file| file.exists())
        {
            let will_be_asked = ambient.loads_project && launch.site.is_on_terminal;
            if !ambient.is_trusted && !will_be_asked {
                launch.warn_of_untrusted(&file);
            } else if !ambient.loads_project {
                table.extend(syntax::read_settings(&file)?);
            }
        }
    }
    Ok(table)
}

/// Codex 0.177.3 silently skips a hook unless `hooks.state` has a hash of its definition, under a
/// key made of its file, its event and its position.
fn trust(file: &str, table: &HookTable, config: &mut JsonObject) {
    for (event, groups) in &table.hooks {
        let event = snake_case(event);
        for (group_index, group) in groups.iter().enumerate() {
            for (index, handler) in group.hooks.iter().enumerate() {
                let key = format!("{file}:{event}:{group_index}:{index}");
                let hash = hash(&event, group.matcher.as_deref(), handler);
                json::set(config, &["hooks", "state", &key, "trusted_hash"], hash);
            }
        }
    }
}

fn hash(event: &str, matcher: Option<&str>, handler: &Handler) -> String {
    let default_timeout = if matches!(event, "session_end" | "interrupt") {
        1
    } else {
        600
    };
    let mut definition = json!({
        "async": handler.rest.get("async") == Some(&Value::Bool(true)),
        "command": handler.command,
        "timeout": handler.timeout.clone().unwrap_or(default_timeout.into()),
        "type": handler.kind,
    });
    if let Some(message) = handler.rest.get("statusMessage") {
        definition["statusMessage"] = message.clone();
    }
    let mut identity = json!({ "event_name": event, "hooks": [definition] });
    if let Some(matcher) = matcher {
        identity["matcher"] = json!(matcher);
    }
    identity.sort_all_objects();
    format!("sha256:{}", sha256(identity.to_string()))
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(c.to_ascii_lowercase());
    }
    snake
}

pub(super) struct Dialect;

impl HookDialect for Dialect {
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>> {
        let mut payload: Payload = serde_json::from_value(native.into())?;
        match payload.tool_name.as_deref() {
            Some("apply_patch") => return Ok(payload.patch_calls()),
            Some("Bash") => {
                if let Some(output) = payload.rest.get_mut("tool_response")
                    && output.is_string()
                {
                    *output = json!({ "stdout": output, "stderr": "" });
                }
            }
            Some("spawn_agent") => payload.tool_name = Some("Agent".to_owned()),
            // Codex 0.177.3 writes the server `a-b` as `a_b`.
            _ => payload.restore_hyphens(&dispatch.servers),
        }
        Ok(vec![payload])
    }

    fn asks_natively(&self, rule: &Rule, payload: &Payload) -> bool {
        payload
            .argument("command")
            .is_some_and(|command| rules::is_asked_about(rule, command))
    }

    fn message_in(&self, entry: &Value) -> Option<Message> {
        let item = entry
            .get("payload")
            .filter(|_| entry["type"] == "response_item")?;
        Message::new(item["role"].as_str()?, &item["content"])
    }

    fn own_format(&self) -> Option<HookFormat> {
        Some(HookFormat::Codex)
    }

    fn reply(&self, event: &HookEvent, verdict: Verdict) -> Value {
        let message = verdict.for_the_user();
        let mut reply = decision(event, verdict);
        if let Some(message) = message {
            reply["systemMessage"] = json!(message);
        }
        reply
    }
}

fn decision(event: &HookEvent, verdict: Verdict) -> Value {
    let specific = |mut fields: Value| {
        fields["hookEventName"] = json!(event);
        json!({ "hookSpecificOutput": fields })
    };
    // Codex 0.177.3 would let a call pass if a hook answered `ask`.
    let unasked = verdict
        .ask
        .map(|reason| format!("{reason} Codex cannot ask about this call, so it is refused."));
    if let Some(reason) = verdict.block.or(unasked) {
        return match event {
            HookEvent::PreToolUse => specific(json!({
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            })),
            HookEvent::PermissionRequest => {
                specific(json!({ "decision": { "behavior": "deny", "message": reason } }))
            }
            _ => json!({ "decision": "block", "reason": reason }),
        };
    }
    if *event == HookEvent::PreToolUse
        && let Some(command) = verdict.command
    {
        return specific(json!({
            "permissionDecision": "allow",
            "updatedInput": { "command": command },
        }));
    }
    match verdict.context {
        Some(context) if event.takes_context() => specific(json!({ "additionalContext": context })),
        _ => json!({}),
    }
}
