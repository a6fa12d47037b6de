//! Codex's hooks. They have Claude Code's shape, but run only if their hashes are trusted.

use std::path::Path;

use serde_json::{Value, json};

use super::set;
use crate::base::digest::sha256;
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::harness::generated_home::GeneratedHome;
use crate::harness::hook::HookDialect;
use crate::harness::hook::{self, Dispatch, Payload, Verdict};
use crate::harness::launch::Launch;
use crate::model::options::Scope;
use crate::space::hooks::{Event, Handler, HookTable};

const FILE: &str = "hooks.json";

pub(super) const FIRED: [Event; 10] = [
    Event::SessionStart,
    Event::UserPromptSubmit,
    Event::PreToolUse,
    Event::PermissionRequest,
    Event::PostToolUse,
    Event::Stop,
    Event::SessionEnd,
    Event::PreCompact,
    Event::SubagentStart,
    Event::SubagentStop,
];

pub(super) fn install(
    launch: &Launch,
    home: &GeneratedHome,
    user: &Path,
    config: &mut JsonObject,
) -> Result<()> {
    let mut table: HookTable = if launch.inherits(Scope::User) {
        syntax::read_settings(&user.join(FILE))?
    } else {
        HookTable::default()
    };
    for (event, seconds) in &launch.bundle.index.hooks {
        let command = hook::command_line(
            &launch.ctx.executable()?,
            launch.bundle.index.harness,
            &launch.bundle.dir,
            event,
        );
        // Codex allows no more at the end of a session, and hashes the clamped value.
        let seconds = if *event == Event::SessionEnd {
            3
        } else {
            *seconds
        };
        table.add(
            event,
            None,
            Handler {
                timeout: Some(seconds.into()),
                ..Handler::running(command)
            },
        );
    }
    if !table.hooks.is_empty() || launch.inherits(Scope::User) {
        trust(&home.write(FILE, syntax::pretty(&table)?)?, &table, config)?;
    }
    if launch.inherits(Scope::Project) {
        for file in launch
            .project_folders()
            .iter()
            .map(|folder| folder.join(".codex").join(FILE))
            .filter(|file| file.exists())
        {
            trust(&file, &syntax::read_settings(&file)?, config)?;
        }
    }
    Ok(())
}

fn trust(file: &Path, table: &HookTable, config: &mut JsonObject) -> Result<()> {
    let file = fs_err::canonicalize(file)?;
    for (event, groups) in &table.hooks {
        let words = event.chars().flat_map(|c| {
            c.is_ascii_uppercase()
                .then_some('_')
                .into_iter()
                .chain([c.to_ascii_lowercase()])
        });
        let event = words.skip(1).collect::<String>();
        let usual_timeout = if matches!(&*event, "session_end" | "interrupt") {
            1
        } else {
            600
        };
        for (g, group) in groups.iter().enumerate() {
            for (h, handler) in group.hooks.iter().enumerate() {
                let timeout = handler.timeout.clone().unwrap_or(usual_timeout.into());
                let mut one = json!({ "async": false, "command": handler.command, "timeout": timeout, "type": handler.kind });
                if let Some(message) = handler.rest.get("statusMessage") {
                    one["statusMessage"] = message.clone();
                }
                let mut identity = json!({ "event_name": event, "hooks": [one] });
                if let Some(matcher) = &group.matcher {
                    identity["matcher"] = json!(matcher);
                }
                identity.sort_all_objects();
                let key = format!("{}:{event}:{g}:{h}", file.display());
                set(
                    config,
                    &["hooks", "state", &key, "trusted_hash"],
                    format!("sha256:{}", sha256(identity.to_string())),
                )?;
            }
        }
    }
    Ok(())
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

    fn reply(&self, event: &Event, verdict: Verdict) -> Value {
        let specific = |mut fields: Value| {
            fields["hookEventName"] = json!(event);
            json!({ "hookSpecificOutput": fields })
        };
        if let Some(reason) = verdict.block {
            return match event {
                Event::PreToolUse => specific(json!({
                    "permissionDecision": "deny",
                    "permissionDecisionReason": reason,
                })),
                Event::PermissionRequest => {
                    specific(json!({ "decision": { "behavior": "deny", "message": reason } }))
                }
                _ => json!({ "decision": "block", "reason": reason }),
            };
        }
        if *event == Event::PreToolUse
            && let Some(command) = verdict.command
        {
            return specific(json!({
                "permissionDecision": "allow",
                "updatedInput": { "command": command },
            }));
        }
        let takes_context = matches!(
            event,
            Event::SessionStart
                | Event::UserPromptSubmit
                | Event::PreToolUse
                | Event::PostToolUse
                | Event::SubagentStart
        );
        match verdict.context {
            Some(context) if takes_context => specific(json!({ "additionalContext": context })),
            _ => json!({}),
        }
    }
}
