//! What one launch asks of `asp hook`, beyond its bundle's hooks and rules.
//!
//! Some harnesses have no dependable way to hold a job to its access. There each call is checked
//! here against the rules for all that the job may do.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::table::MARGIN_SECONDS;
use super::{Payload, RULES_ONLY_VARIABLE, Running, rule};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::harness::launch::{Access, Launch};
use crate::model::filter::wildcard;
use crate::model::rule::{Rule, Tool};
use crate::space::hooks::HookEvent;

const ALLOWED_VARIABLE: &str = "ASP_ALLOWED_CALLS";
const UNATTENDED_VARIABLE: &str = "ASP_UNATTENDED";

/// What a job may call at any access. A subagent's own calls are checked too.
const HARMLESS: [&str; 4] = ["Read", "Skill", "TodoWrite", "Agent"];

pub(in crate::harness) struct Conditions {
    pub running: Running,
    /// Whether a call that needs a person's consent must be refused.
    pub is_unattended: bool,
    /// All that a job may do. `None` if nothing limits it.
    pub allowed: Option<Vec<Rule>>,
}

impl Conditions {
    /// `of_target` are the target's allow rules, and `harmless` the harness's own tools that
    /// change nothing.
    pub fn of(launch: &Launch, of_target: &[Rule], harmless: &[&str]) -> Self {
        let access = launch.options.access;
        let mut allowed = Vec::from_iter(HARMLESS.iter().chain(harmless).map(|&name| name.into()));
        if access > Access::ReadOnly {
            allowed.extend_from_slice(of_target);
        }
        allowed.extend((access >= Access::Edit).then(|| "Edit(./**)".into()));
        allowed.extend((access >= Access::Shell).then(|| "Bash".into()));
        allowed.extend_from_slice(&launch.options.allow);
        Self {
            running: Running::HooksAndRules,
            is_unattended: launch.is_headless() || launch.has_headless_arguments(),
            allowed: (launch.site.is_job && access < Access::Yolo).then_some(allowed),
        }
    }

    /// The events that the harness must report, each with its time limit in seconds.
    pub fn events(&self, launch: &Launch) -> Vec<(HookEvent, u64)> {
        let index = &launch.bundle.index;
        let mut events = index.hooks.clone();
        if self.running == Running::RulesOnly {
            events.retain(|(event, _)| *event == HookEvent::PreToolUse && index.has_guard_rules);
        }
        if self.allowed.is_some()
            && events
                .iter()
                .all(|(event, _)| *event != HookEvent::PreToolUse)
        {
            events.push((HookEvent::PreToolUse, MARGIN_SECONDS));
        }
        events
    }

    /// The variables to start `asp hook` with. No value has a `$`, which a harness might expand.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        if self.running == Running::RulesOnly {
            variables.push((RULES_ONLY_VARIABLE, "1".to_owned()));
        }
        if self.is_unattended {
            variables.push((UNATTENDED_VARIABLE, "1".to_owned()));
        }
        if let Some(rules) = &self.allowed {
            variables.push((
                ALLOWED_VARIABLE,
                json!(rules).to_string().replace('$', "\\u0024"),
            ));
        }
        variables
    }
}

pub(super) fn is_unattended(ctx: &Context) -> bool {
    ctx.var(UNATTENDED_VARIABLE).is_some()
}

/// Why the job may not make this call, if it may not.
pub(super) fn beyond_access(ctx: &Context, call: &Payload) -> Result<Option<String>> {
    let Some(rules) = ctx.var(ALLOWED_VARIABLE) else {
        return Ok(None);
    };
    let rules: Vec<Rule> = serde_json::from_str(rules)?;
    if is_allowed(ctx, &rules, call)? {
        return Ok(None);
    }
    let commands = rules.iter().filter(|rule| *rule.tool() == Tool::Bash);
    let commands: Vec<&str> = commands.map(Rule::as_str).collect();
    Ok(Some(
        if call.tool_name.as_deref() == Some("Bash") && !commands.is_empty() {
            format!(
                "This job may run only these commands, with no redirection or substitution: {}.",
                commands.join(", ")
            )
        } else {
            "This job's access does not allow this call.".to_owned()
        },
    ))
}

fn is_allowed(ctx: &Context, rules: &[Rule], call: &Payload) -> Result<bool> {
    let called = Tool::named(call.tool_name.as_deref().unwrap_or_default());
    let rules = rules
        .iter()
        .filter(|rule| rule::covers_tool(rule.tool(), &called));
    if called == Tool::Bash {
        let patterns: Vec<&str> = rules.map(|rule| rule.pattern().unwrap_or("*")).collect();
        return Ok(is_allowed_command(
            &patterns,
            call.argument("command").unwrap_or_default(),
        ));
    }
    let mut call = call.clone();
    if matches!(called, Tool::Edit | Tool::Write) {
        let file = without_links(&call.absolute(call.argument("file_path").unwrap_or("/")));
        // Whoever can write git's hooks or settings can run any command.
        if file.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return Ok(false);
        }
        call.tool_input = Some(json!({ "file_path": file.to_string_lossy() }));
    }
    for rule in rules {
        if rule::matches(ctx, rule, &call)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The file need not exist yet. A link that leads nowhere counts as leading outside.
fn without_links(file: &Path) -> PathBuf {
    let existing = file
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok());
    let real = existing.and_then(|path| {
        Some(
            path.canonicalize()
                .ok()?
                .join(file.strip_prefix(path).ok()?),
        )
    });
    real.map_or(PathBuf::from("/"), |path| path.components().collect())
}

/// Every command of the line must fit a pattern. The line is also split inside quotes, which can
/// only refuse too much.
fn is_allowed_command(patterns: &[&str], line: &str) -> bool {
    let fits = |command: &str, pattern: &str| match pattern
        .strip_suffix(" *")
        .or(pattern.strip_suffix(":*"))
    {
        Some(stem) => wildcard(stem, command) || wildcard(&format!("{stem} *"), command),
        None => wildcard(pattern, command),
    };
    if patterns
        .iter()
        .any(|pattern| *pattern == "*" || *pattern == line.trim())
    {
        return true;
    }
    let line = line.replace(" 2>&1", " ");
    let mut commands = line
        .split([';', '&', '|', '\n'])
        .map(str::trim)
        .filter(|command| !command.is_empty());
    !line.contains(['<', '>', '$', '`', '('])
        && commands.all(|command| patterns.iter().any(|pattern| fits(command, pattern)))
}

#[cfg(test)]
mod tests {
    use super::is_allowed_command;

    #[test]
    fn every_command_of_a_line_needs_a_pattern() {
        let patterns = ["cargo test *", "tail:*"];
        for line in [
            "cargo test",
            "cargo test --lib 2>&1 | tail -5",
            "tail a && tail b",
        ] {
            assert!(is_allowed_command(&patterns, line), "{line}");
        }
        for line in [
            "cargo testx",
            "tail a; rm b",
            "tail a & rm b",
            "tail a\nrm b",
            "tail a > b",
            "tail $(rm b)",
            "tail `rm b`",
            "X=1 cargo test",
        ] {
            assert!(!is_allowed_command(&patterns, line), "{line}");
        }
    }
}
