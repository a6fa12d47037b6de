//! Runs one hook as Claude Code would, and reads its verdict.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::{Number, Value};

use super::table::PluginHook;
use super::{Payload, Verdict};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Area;
use crate::base::os::process_tree;
use crate::space::hooks::{Event, Handler};
use crate::space::placeholders;
use crate::space::{DATA_DIR_NAME, PROJECT_DIR_NAME, ROOT_NAME};

pub(super) fn timeout(handler: &Handler) -> Duration {
    const DEFAULT_SECONDS: f64 = 600.0;
    const MAX_SECONDS: f64 = 86_400.0;
    match handler.timeout.as_ref().and_then(Number::as_f64) {
        Some(seconds) if seconds > 0.0 => Duration::from_secs_f64(seconds.min(MAX_SECONDS)),
        _ => Duration::from_secs_f64(DEFAULT_SECONDS),
    }
}

/// A hook that cannot start, fails or runs out of time lets the action go ahead, with a warning.
pub(super) fn run(
    ctx: &Context,
    bundle: &Path,
    hook: &PluginHook,
    payload: &Payload,
) -> Result<Verdict> {
    let mut command = command(ctx, bundle, hook, payload)?;
    let is_background = hook.handler.rest.get("async") == Some(&Value::Bool(true));
    let output = if is_background {
        Stdio::null
    } else {
        Stdio::piped
    };
    command
        .stdin(Stdio::piped())
        .stdout(output())
        .stderr(output());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(no_verdict(ctx, hook, &format!("did not start: {error}"))),
    };

    // A shell's `read` fails on a line without its end.
    let input = serde_json::to_string(payload)? + "\n";
    let stdin = child.stdin.take();
    let writer = thread::Builder::new().spawn(move || {
        if let Some(mut stdin) = stdin
            && stdin.write_all(input.as_bytes()).is_err()
        {
            tracing::trace!("the hook did not read all of its input");
        }
    })?;
    if is_background {
        // This process must not end before the hook has its input.
        if writer.join().is_err() {
            return Ok(no_verdict(ctx, hook, "did not get its input"));
        }
        return Ok(Verdict::default());
    }

    let pid = child.id();
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let Ok(output) = receiver.recv_timeout(timeout(&hook.handler)) else {
        process_tree::kill_tree(pid)?;
        tracing::debug!("the hook of {} ran out of time", hook.plugin);
        return Ok(no_verdict(ctx, hook, "ran out of time"));
    };
    let output = output?;
    let verdict = read_verdict(ctx, hook, payload, &output);
    let effect = if verdict.block.is_some() {
        "blocks"
    } else {
        "does not block"
    };
    tracing::debug!(
        "the hook of {} ended with {}, and {effect}",
        hook.plugin,
        output.status
    );
    Ok(verdict)
}

fn command(ctx: &Context, bundle: &Path, hook: &PluginHook, payload: &Payload) -> Result<Command> {
    let root = bundle.join("plugins").join(&hook.folder);
    let data = ctx
        .home
        .area(Area::History)
        .join("plugin-data")
        .join(&hook.plugin);
    if !data.is_dir() {
        files::create_private_dir(&data)?;
    }
    let folders = [
        (ROOT_NAME, &root),
        (DATA_DIR_NAME, &data),
        (PROJECT_DIR_NAME, &payload.cwd),
    ];
    let expand = |word: &str| {
        placeholders::expand(word, |name| {
            let (_, folder) = folders.iter().find(|(known, _)| *known == name)?;
            Some(folder.to_string_lossy())
        })
    };

    let text = hook.handler.command.as_deref().unwrap_or_default();
    let mut command;
    if let Some(args) = &hook.handler.args {
        // No shell runs it, so nothing else would fill in the variables.
        command = Command::new(expand(text));
        command.args(args.iter().map(|arg| expand(arg)));
    } else {
        command = Command::new("/bin/sh");
        command.args(["-c", text]);
    }
    command
        .current_dir(&payload.cwd)
        .envs(folders)
        .envs(payload.env.iter().cloned());
    Ok(command)
}

fn no_verdict(ctx: &Context, hook: &PluginHook, why: &str) -> Verdict {
    ctx.warn(format!("a {} hook of {} {why}", hook.event, hook.plugin));
    Verdict::default()
}

fn trimmed(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes).trim().to_owned();
    (!text.is_empty()).then_some(text)
}

/// Exit code 2 blocks. After exit code 0, stdout holds a JSON reply or plain text.
fn read_verdict(ctx: &Context, hook: &PluginHook, payload: &Payload, output: &Output) -> Verdict {
    match output.status.code() {
        Some(0) => {}
        Some(2) => {
            let block = block(hook, trimmed(&output.stderr));
            return Verdict {
                block,
                ..Verdict::default()
            };
        }
        _ => {
            let stderr = trimmed(&output.stderr).unwrap_or_default();
            return no_verdict(ctx, hook, &format!("failed ({}): {stderr}", output.status));
        }
    }
    let Some(stdout) = trimmed(&output.stdout) else {
        return Verdict::default();
    };
    if stdout.starts_with('{') {
        match serde_json::from_str(&stdout) {
            Ok(json) => return Reply { ctx, hook, json }.verdict(payload),
            Err(error) => ctx.warn(format!(
                "a {} hook of {} printed JSON that does not parse, so it counts as text: {error}",
                hook.event, hook.plugin
            )),
        }
    }
    match hook.event {
        // Only at these events does plain text reach the model.
        Event::SessionStart | Event::UserPromptSubmit => Verdict {
            context: Some(stdout),
            ..Verdict::default()
        },
        _ => Verdict::default(),
    }
}

/// The reason to block with, unless the hook's event cannot be blocked.
fn block(hook: &PluginHook, reason: Option<String>) -> Option<String> {
    if matches!(
        hook.event,
        Event::SessionStart | Event::SessionEnd | Event::SubagentStart
    ) {
        return None;
    }
    Some(reason.unwrap_or_else(|| format!("Blocked by a hook of {}.", hook.plugin)))
}

/// A hook's JSON reply. It is read field by field, so that one odd field cannot undo a block.
struct Reply<'a> {
    ctx: &'a Context,
    hook: &'a PluginHook,
    json: Value,
}

impl Reply<'_> {
    fn text(&self, pointer: &str) -> Option<String> {
        match self.json.pointer(pointer)? {
            Value::String(text) => Some(text.clone()),
            Value::Null => None,
            _ => {
                self.ctx.warn(format!(
                    "`{}` in the reply of a {} hook of {} is not text, and is ignored",
                    pointer.trim_start_matches('/'),
                    self.hook.event,
                    self.hook.plugin
                ));
                None
            }
        }
    }

    fn verdict(&self, payload: &Payload) -> Verdict {
        let context = [
            "/hookSpecificOutput/additionalContext",
            "/additionalContext",
            "/additional_context",
        ]
        .iter()
        .find_map(|pointer| self.text(pointer));
        let command = match payload.tool_name.as_deref() {
            Some("Bash") => self.text("/hookSpecificOutput/updatedInput/command"),
            _ => None,
        };
        Verdict {
            block: self.block(),
            ask: self.ask(),
            context,
            command,
        }
    }

    fn ask(&self) -> Option<String> {
        if self.json["hookSpecificOutput"]["permissionDecision"] != "ask" {
            return None;
        }
        let reason = self.text("/hookSpecificOutput/permissionDecisionReason");
        let plugin = &self.hook.plugin;
        Some(reason.unwrap_or_else(|| format!("A hook of {plugin} wants the user's consent.")))
    }

    fn block(&self) -> Option<String> {
        let because = |pointer| block(self.hook, self.text(pointer));

        let decision = self.text("/hookSpecificOutput/permissionDecision");
        if decision.as_deref() == Some("deny") {
            return because("/hookSpecificOutput/permissionDecisionReason");
        }
        if self
            .text("/hookSpecificOutput/decision/behavior")
            .as_deref()
            == Some("deny")
        {
            return because("/hookSpecificOutput/decision/message");
        }
        if self.json["continue"] == false {
            // To block a stop would make the agent go on, which is the opposite of what is asked.
            if matches!(self.hook.event, Event::Stop | Event::SubagentStop) {
                return None;
            }
            return because("/stopReason");
        }
        if self.text("/decision").as_deref() == Some("block") {
            return because("/reason");
        }
        None
    }
}
