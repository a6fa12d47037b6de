//! `asp hook`: from a harness's input to the reply that it expects.

use std::path::Path;

use super::call::Call;
use super::{Guard, HookDialect, Verdict, decide, warnings};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax;
use crate::space::hooks::HookEvent;

/// The reply to one event, as JSON text. A call or a prompt that could not be checked is refused.
pub(crate) fn answer(
    ctx: &Context,
    dialect: &dyn HookDialect,
    guard_file: &Path,
    event: &HookEvent,
    input: &str,
) -> Result<String> {
    let decide = || {
        let guard = Guard::read(ctx, guard_file)?;
        let native = syntax::json(Path::new("the hook's input"), input)?;
        decide::decide(Call::new(ctx, &guard, dialect, event, native)?)
    };
    let verdict = match decide() {
        Ok(verdict) => verdict,
        Err(error) if event.is_guarded() => {
            tracing::debug!("refusing what could not be checked ({:?})", error.kind());
            let what = if event.concerns_a_tool() {
                "call"
            } else {
                "prompt"
            };
            let reason = format!("asp could not check this {what}: {}", error.with_hints());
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
