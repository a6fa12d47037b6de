//! Decides one event: rules first, then the hooks that are meant for it.

use std::path::Path;

use serde_json::{Value, json};

use super::input::Input;
use super::matcher::Matcher;
use super::table::PluginHook;
use super::{
    Dispatch, HookDialect, Payload, RULES_ONLY_VARIABLE, Verdict, conditions, handler, rule,
    transcript, warnings,
};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::harness::HarnessId;
use crate::harness::denial::{Denial, DenialCause};
use crate::space::hooks::{HookEvent, HookFormat};

/// The reply to one event, as JSON text. A tool call that could not be checked is refused.
pub(crate) fn answer(
    ctx: &Context,
    harness: HarnessId,
    bundle: &Path,
    event: &HookEvent,
    input: &str,
) -> Result<String> {
    let dialect = harness.adapter().dialect();
    let verdict = match decide(ctx, dialect, bundle, event, input) {
        Ok(verdict) => verdict,
        Err(error) if *event == HookEvent::PreToolUse => {
            tracing::debug!(
                "refusing a call that could not be checked ({:?})",
                error.kind()
            );
            let reason = format!("asp could not check this call: {}", error.with_hints());
            warnings::report(ctx, &reason);
            Verdict::blocking(reason)
        }
        Err(error) => {
            warnings::report(
                ctx,
                &format!("the {event} hooks did not run: {}", error.with_hints()),
            );
            return Err(error);
        }
    };
    for warning in &verdict.warnings {
        ctx.warn(warning);
        warnings::report(ctx, warning);
    }
    let notice = verdict.for_the_user();
    let line = notice.and_then(|text| dialect.line_for_the_user(&text));
    let reply = dialect.reply(event, verdict);
    Ok(match line {
        Some(line) => format!("{line}\n{reply}"),
        None => reply.to_string(),
    })
}

fn decide(
    ctx: &Context,
    dialect: &dyn HookDialect,
    bundle: &Path,
    event: &HookEvent,
    input: &str,
) -> Result<Verdict> {
    let dispatch = Dispatch::read(bundle)?;
    let native: JsonObject = syntax::json(Path::new("the hook's input"), input)?;
    let mut verdict = Verdict::default();
    let is_wanted = |hook: &PluginHook| Some(hook.format) == dialect.own_format();
    let mut unchanged = dispatch
        .hooks
        .iter()
        .any(is_wanted)
        .then(|| Value::from(native.clone()));
    for mut payload in dialect.payloads(&dispatch, native)? {
        payload.complete(ctx, event);
        tracing::debug!(
            "{event} for {}",
            payload.subject(event).unwrap_or("the session")
        );
        let call = Call {
            ctx,
            bundle,
            dialect,
            dispatch: &dispatch,
            event,
            payload: &payload,
            unchanged: unchanged.take(),
        };
        let decided = call.decide()?;
        call.report_if_refused(&decided);
        verdict.add(decided);
    }
    if conditions::is_unattended(ctx)
        && let Some(reason) = verdict.ask.take()
    {
        let refusal = format!("{reason} Nobody can be asked in this run, so it is refused.");
        verdict.block.get_or_insert(refusal);
    }
    Ok(verdict)
}

struct Call<'a> {
    ctx: &'a Context,
    bundle: &'a Path,
    dialect: &'a dyn HookDialect,
    dispatch: &'a Dispatch,
    event: &'a HookEvent,
    payload: &'a Payload,
    /// The harness's own input. Of the payloads of one native call, only the first has it.
    unchanged: Option<Value>,
}

impl Call<'_> {
    fn decide(&self) -> Result<Verdict> {
        let mut verdict = self.apply_rules(self.payload)?;
        if verdict.block.is_some() {
            return Ok(verdict);
        }
        if self.ctx.var(RULES_ONLY_VARIABLE).is_some() {
            tracing::debug!("no hook fires: the settings switch hooks off");
            return Ok(verdict);
        }
        for hook in &self.dispatch.hooks {
            if hook.event == *self.event
                && self.holds(hook)?
                && let Some(input) = self.input_for(hook)?
                && self.is_meant(hook, &input)?
            {
                verdict.add(self.run(hook, input.json)?);
            }
        }
        // A hook must not rewrite a command into one that a rule covers.
        if verdict.block.is_none()
            && let Some(command) = &verdict.command
        {
            let rewritten = Payload {
                tool_input: Some(json!({ "command": command })),
                ..self.payload.clone()
            };
            verdict.add(self.apply_rules(&rewritten)?);
        }
        // This comes last, so that a skill's guard does not refuse the call that invokes it.
        if verdict.block.is_none() {
            for owner in self.dispatch.hooks.iter().flat_map(|hook| &hook.owner) {
                owner.notice(self.ctx, self.event, self.payload)?;
            }
        }
        Ok(verdict)
    }

    fn report_if_refused(&self, verdict: &Verdict) {
        if *self.event != HookEvent::PreToolUse || self.dialect.lists_refusals() {
            return;
        }
        let covers = |rule| matches!(rule::matches(self.ctx, rule, self.payload), Ok(true));
        let is_refused = verdict.block.is_some() || verdict.ask.is_some();
        // The verdict lets a call pass if the harness is about to ask by itself.
        let cause = if self.dispatch.ask.iter().any(covers)
            || (is_refused && self.dispatch.deny.iter().any(covers))
        {
            DenialCause::Rule
        } else if is_refused
            && matches!(
                conditions::beyond_access(self.ctx, self.payload),
                Ok(Some(_))
            )
        {
            DenialCause::Access
        } else if is_refused {
            DenialCause::Hook
        } else {
            return;
        };
        let name = self.payload.tool_name.as_deref().unwrap_or_default();
        let input = self.payload.tool_input.as_ref().unwrap_or(&Value::Null);
        warnings::report_denial(self.ctx, Denial::new(name, input, cause));
    }

    fn run(&self, hook: &PluginHook, mut input: Value) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let mut translated = None;
        // A hook in the background would outlive the file.
        if hook.format == HookFormat::ClaudeCode
            && hook.event == HookEvent::Stop
            && !handler::is_background(&hook.handler)
            && let Some(native) = input["transcript_path"].as_str()
            && !native.is_empty()
        {
            match transcript::translated(native.as_ref(), self.dialect, self.payload) {
                Ok(file) => translated = file,
                Err(error) => verdict
                    .warnings
                    .push(hook.warning(&format!("gets this harness's own transcript: {error}"))),
            }
        }
        if let Some(file) = &translated {
            input["transcript_path"] = json!(file.to_string_lossy());
        }
        verdict.add(handler::run(
            self.ctx,
            self.bundle,
            hook,
            self.payload,
            &input,
        )?);
        if !self.dialect.takes_shell_setup() && verdict.shell_setup.take().is_some() {
            verdict.warnings.push(hook.warning(
                "wrote to CLAUDE_ENV_FILE, which has no effect on this harness's shell commands",
            ));
        }
        Ok(verdict)
    }

    fn holds(&self, hook: &PluginHook) -> Result<bool> {
        match &hook.owner {
            Some(owner) => owner.is_invoked(self.ctx, self.payload),
            None => Ok(true),
        }
    }

    /// A deny rule beats an ask rule.
    fn apply_rules(&self, payload: &Payload) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        if *self.event != HookEvent::PreToolUse {
            return Ok(verdict);
        }
        for rule in &self.dispatch.deny {
            if rule::matches(self.ctx, rule, payload)? {
                tracing::debug!("the deny rule `{rule}` refuses the call");
                return Ok(Verdict::blocking(format!(
                    "Permission to do this has been denied by the rule `{rule}`."
                )));
            }
        }
        if let Some(reason) = conditions::beyond_access(self.ctx, payload)? {
            return Ok(Verdict::blocking(reason));
        }
        let is_asked_anyway = |rule| {
            !conditions::is_unattended(self.ctx) && self.dialect.asks_natively(rule, payload)
        };
        for rule in &self.dispatch.ask {
            if rule::matches(self.ctx, rule, payload)? && !is_asked_anyway(rule) {
                tracing::debug!("the ask rule `{rule}` covers the call");
                verdict.ask = Some(format!(
                    "The rule `{rule}` needs the user's consent for this."
                ));
                break;
            }
        }
        Ok(verdict)
    }

    /// `None` if the hook has had the whole native call already.
    fn input_for(&self, hook: &PluginHook) -> Result<Option<Input>> {
        if self.dialect.own_format() != Some(hook.format) {
            return Input::written_as(hook.format, self.event, self.payload).map(Some);
        }
        let unchanged = self.unchanged.clone();
        Ok(unchanged.map(|json| Input::new(hook.format, json, self.event, self.payload)))
    }

    fn is_meant(&self, hook: &PluginHook, input: &Input) -> Result<bool> {
        let plugin = &hook.plugin;
        let matcher = Matcher::parse(hook.matcher.as_deref())?;
        if let Some(subject) = input.subjects.first()
            && !input.subjects.iter().any(|name| matcher.matches(name))
        {
            let matcher = hook.matcher.as_deref().unwrap_or_default();
            tracing::debug!(
                "a hook of {plugin} does not fire: `{matcher}` does not match {subject}"
            );
            return Ok(false);
        }
        // A command that cannot be parsed may meet the condition, so the hook gets to see it.
        if let Some(condition) = &hook.handler.condition
            && matches!(rule::matches(self.ctx, condition, self.payload), Ok(false))
        {
            tracing::debug!("a hook of {plugin} does not fire: the call is not `{condition}`");
            return Ok(false);
        }
        tracing::debug!("a hook of {plugin} fires");
        Ok(true)
    }
}
