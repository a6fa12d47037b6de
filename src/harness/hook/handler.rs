//! Runs one hook as Claude Code would, and reads its verdict.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{Entry, Payload, Verdict};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Area;
use crate::base::os::process_tree;
use crate::space;
use crate::space::hooks::{Event, Handler};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    decision: Option<String>,
    reason: Option<String>,
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    #[serde(alias = "additional_context")]
    additional_context: Option<String>,
    hook_specific_output: Specific,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: Option<String>,
    permission_decision_reason: Option<String>,
    additional_context: Option<String>,
    updated_input: Value,
    decision: Value,
}

pub(super) fn timeout(handler: &Handler) -> Duration {
    let seconds = handler
        .timeout
        .as_ref()
        .and_then(serde_json::Number::as_f64)
        .filter(|seconds| *seconds > 0.0);
    Duration::from_secs_f64(seconds.unwrap_or(600.0).min(86_400.0))
}

/// A hook that cannot start, fails or runs out of time lets the action go ahead.
pub(super) fn run(
    ctx: &Context,
    bundle: &Path,
    hook: &Entry,
    payload: &Payload,
) -> Result<Verdict> {
    let (root, text) = (
        bundle.join("plugins").join(&hook.folder),
        hook.handler.command.as_deref().unwrap_or_default(),
    );
    let data = ctx
        .home
        .area(Area::History)
        .join("plugin-data")
        .join(&hook.plugin);
    if !data.is_dir() {
        files::create_private_dir(&data)?;
    }
    let paths = [
        ("CLAUDE_PLUGIN_ROOT", &root),
        ("CLAUDE_PLUGIN_DATA", &data),
        ("CLAUDE_PROJECT_DIR", &payload.cwd),
    ];
    let expanded = |word: &str| {
        space::servers::expand(word, |name| {
            paths
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, path)| path.to_string_lossy())
        })
    };
    let (program, args) = match &hook.handler.args {
        Some(args) => (
            expanded(text),
            args.iter().map(|arg| expanded(arg)).collect(),
        ),
        None => ("/bin/sh".to_owned(), vec!["-c".to_owned(), text.to_owned()]),
    };
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(&payload.cwd)
        .envs(paths)
        .envs(payload.env.iter().cloned());
    let is_background = hook.handler.rest.get("async") == Some(&Value::Bool(true));
    let pipe = || {
        if is_background {
            Stdio::null()
        } else {
            Stdio::piped()
        }
    };
    let mut child = match command
        .stdin(Stdio::piped())
        .stdout(pipe())
        .stderr(pipe())
        .spawn()
    {
        Ok(child) => child,
        Err(error) => return Ok(passed_over(ctx, hook, &format!("did not start: {error}"))),
    };
    // A shell's `read` fails on a line without its end.
    let input = serde_json::to_string(payload)? + "\n";
    let (pid, stdin) = (child.id(), child.stdin.take());
    // A hook need not read its input.
    let writer = std::thread::Builder::new()
        .spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())))?;
    if is_background {
        drop(writer.join());
        return Ok(Verdict::default());
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    match receiver.recv_timeout(timeout(&hook.handler)) {
        Ok(output) => Ok(verdict(ctx, hook, payload, &output?)),
        Err(_) => {
            process_tree::kill_tree(pid)?;
            Ok(passed_over(ctx, hook, "ran out of time"))
        }
    }
}

fn passed_over(ctx: &Context, hook: &Entry, why: &str) -> Verdict {
    ctx.warn(format!("a {} hook of {} {why}", hook.event, hook.plugin));
    Verdict::default()
}

fn verdict(ctx: &Context, hook: &Entry, payload: &Payload, output: &Output) -> Verdict {
    let text = |bytes: &[u8]| {
        Some(String::from_utf8_lossy(bytes).trim().to_owned()).filter(|text| !text.is_empty())
    };
    let can_block = !matches!(
        hook.event,
        Event::SessionStart | Event::SessionEnd | Event::SubagentStart
    );
    let blocked = |reason: Option<String>| {
        Some(reason.unwrap_or_else(|| format!("Blocked by a hook of {}.", hook.plugin)))
            .filter(|_| can_block)
    };
    match output.status.code() {
        Some(0) => {}
        Some(2) => {
            return Verdict {
                block: blocked(text(&output.stderr)),
                ..Verdict::default()
            };
        }
        _ => {
            return passed_over(
                ctx,
                hook,
                &format!(
                    "failed ({}): {}",
                    output.status,
                    text(&output.stderr).unwrap_or_default()
                ),
            );
        }
    }
    let Some(reply) = text(&output.stdout)
        .filter(|text| text.starts_with('{'))
        .and_then(|text| serde_json::from_str::<Reply>(&text).ok())
    else {
        let speaks_to_model = matches!(hook.event, Event::SessionStart | Event::UserPromptSubmit);
        return Verdict {
            context: text(&output.stdout).filter(|_| speaks_to_model),
            ..Verdict::default()
        };
    };
    let specific = reply.hook_specific_output;
    let is_stop = matches!(hook.event, Event::Stop | Event::SubagentStop);
    // Nobody can be asked from here, so `ask` refuses.
    let block = if matches!(
        specific.permission_decision.as_deref(),
        Some("deny" | "ask")
    ) {
        blocked(specific.permission_decision_reason)
    } else if specific.decision["behavior"] == "deny" {
        blocked(specific.decision["message"].as_str().map(str::to_owned))
    } else if reply.r#continue == Some(false) {
        blocked(reply.stop_reason).filter(|_| !is_stop)
    } else {
        reply
            .decision
            .filter(|decision| decision == "block")
            .and_then(|_| blocked(reply.reason))
    };
    let command = specific.updated_input["command"]
        .as_str()
        .filter(|_| payload.tool_name.as_deref() == Some("Bash"))
        .map(str::to_owned);
    Verdict {
        block,
        context: specific.additional_context.or(reply.additional_context),
        command,
    }
}
