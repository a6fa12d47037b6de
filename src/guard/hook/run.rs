//! Runs the hooks of one event in turn. Each sees the call as those before it have left it.

use serde_json::{Value, json};

use super::input::{self, Input};
use super::matcher::Matcher;
use super::{GuardHook, handler, transcript};
use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::guard::call::Call;
use crate::guard::{GuardRule, Payload, Verdict};
use crate::space::hooks::{HookEvent, HookFormat};

pub(in crate::guard) fn run_all(call: &mut Call) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let (guard, event) = (call.guard, call.event);
    for hook in &guard.hooks {
        if hook.event != *event || hook.is_native {
            continue;
        }
        // A hook in the harness's own format gets the whole native call, once.
        let is_own = call.dialect.own_format() == Some(hook.format);
        for payload in call.payloads.clone() {
            let Some(input) = input_if_matching(call, hook, &payload, is_own)? else {
                continue;
            };
            let mut answer = run(call, hook, &payload, &input)?;
            if let Some(arguments) = answer.arguments.take()
                && *event == HookEvent::PreToolUse
                && answer.block.is_none()
            {
                answer.block = rewrite(call, hook, &payload, &input, arguments)?;
            }
            verdict.add(answer);
            if is_own {
                break;
            }
        }
    }
    Ok(verdict)
}

/// Remembers the skills and commands with hooks that this event invokes.
pub(in crate::guard) fn note_invocations(call: &Call) -> Result<()> {
    for owner in call.guard.hooks.iter().flat_map(|hook| &hook.owner) {
        for payload in &call.payloads {
            owner.record_invocation(call.ctx, call.guard, call.event, payload)?;
        }
    }
    Ok(())
}

/// What the hook reads, if it is meant for this payload under any reading of the tool's name.
fn input_if_matching(
    call: &Call,
    hook: &GuardHook,
    payload: &Payload,
    is_own: bool,
) -> Result<Option<Input>> {
    let plugin = &hook.plugin;
    if let Some(owner) = &hook.owner
        && !owner.is_invoked(call.ctx, call.guard, payload)?
    {
        return Ok(None);
    }
    // A command that cannot be parsed may meet the condition, so the hook gets to see it.
    if let Some(condition) = &hook.handler.condition {
        let rule = GuardRule::new(condition.clone()).at(&call.guard.cwd);
        if matches!(rule.covers(call.ctx, payload), Ok(false)) {
            tracing::debug!("a hook of {plugin} does not fire: the call is not `{condition}`");
            return Ok(None);
        }
    }
    let matcher = Matcher::parse(hook.matcher.as_deref())?;
    let other_names = payload.other_names.iter().map(|name| Payload {
        tool_name: Some(name.clone()),
        ..payload.clone()
    });
    for reading in [payload.clone()].into_iter().chain(other_names) {
        let input = match is_own {
            true => Input::new(
                hook.format,
                call.native.clone().into(),
                call.event,
                &reading,
            ),
            false => Input::written_as(hook.format, call.event, &reading)?,
        };
        if input.subjects.is_empty() || input.subjects.iter().any(|name| matcher.matches(name)) {
            tracing::debug!("a hook of {plugin} fires");
            return Ok(Some(input));
        }
    }
    tracing::debug!(
        "a hook of {plugin} does not fire: `{}` does not match {}",
        hook.matcher.as_deref().unwrap_or_default(),
        payload.subject(call.event).unwrap_or_default()
    );
    Ok(None)
}

fn run(call: &Call, hook: &GuardHook, payload: &Payload, input: &Input) -> Result<Verdict> {
    if !hook.can_be_run() {
        let kind = &hook.handler.kind;
        let reason = format!(
            "A `{kind}` hook of {} guards this call, and this harness cannot run it.",
            hook.plugin
        );
        return Ok(Verdict::asking(reason));
    }
    let mut json = input.json.clone();
    let mut verdict = Verdict::default();
    let mut translated = None;
    // A hook in the background would outlive the file.
    if hook.format == HookFormat::ClaudeCode
        && hook.event == HookEvent::Stop
        && !hook.handler.is_background()
        && let Some(native) = json["transcript_path"].as_str()
        && !native.is_empty()
    {
        match transcript::translated(native.as_ref(), call.dialect, payload) {
            Ok(file) => translated = file,
            Err(error) => verdict
                .warnings
                .push(hook.warning(&format!("gets this harness's own transcript: {error}"))),
        }
    }
    if let Some(file) = &translated {
        json["transcript_path"] = json!(file.to_string_lossy());
    }
    let mut answer = handler::run(call.ctx, call.guard, hook, payload, &json)?;
    verdict.arguments = answer.arguments.take();
    verdict.add(answer);
    if hook.only_restricts() {
        verdict.context = None;
    }
    if !call.dialect.takes_shell_setup() && verdict.shell_setup.take().is_some() {
        verdict.warnings.push(hook.warning(
            "wrote to CLAUDE_ENV_FILE, which has no effect on this harness's shell commands",
        ));
    }
    Ok(verdict)
}

/// Gives the call the arguments that a hook wants. If it cannot have them, it must not run as it
/// was, and the reason is returned.
fn rewrite(
    call: &mut Call,
    hook: &GuardHook,
    payload: &Payload,
    input: &Input,
    wanted: JsonObject,
) -> Result<Option<String>> {
    let given = input.arguments();
    if wanted == given {
        return Ok(None);
    }
    if call.dialect.own_format() == Some(hook.format) {
        // Gemini's hooks name only the arguments that change.
        let mut arguments = match hook.format {
            HookFormat::Gemini => given,
            _ => JsonObject::new(),
        };
        arguments.extend(wanted);
        call.set_arguments(arguments)?;
        return Ok(None);
    }
    let names = input::names_in(hook.format, payload);
    let mut changes = JsonObject::new();
    for (key, value) in wanted {
        if given.get(&key) != Some(&value) {
            let shared = names.map_or(&*key, |row| row.shared_argument(&key));
            changes.insert(shared.to_owned(), value);
        }
    }
    if changes.is_empty() || (!input.is_patch() && call.change(changes.clone())?) {
        return Ok(None);
    }
    Ok(Some(format!(
        "A hook of {} changed this call, which this harness cannot apply. Make the call again \
         with these changes: {}",
        hook.plugin,
        Value::from(changes)
    )))
}
