//! Whether a permission rule, such as `Bash(git push *)` or `Edit(./secrets/**)`, covers a call.

mod path;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;
use url::{Host, Url};

use super::Payload;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::shell::{Effect, Script};
use crate::model::filter::wildcard;
use crate::model::rule::{Rule, Tool};
use path::PathPattern;

/// Fails if the rule could cover the call, but the call's command or URL cannot be understood.
pub(super) fn matches(ctx: &Context, rule: &Rule, call: &Payload) -> Result<bool> {
    let called = Tool::named(call.tool_name.as_deref().unwrap_or_default());
    let Some(pattern) = rule.pattern() else {
        return Ok(covers_tool(rule.tool(), &called));
    };
    match (rule.tool(), &called) {
        (Tool::Bash, Tool::Bash) => runs(pattern, command_line(call)),
        (Tool::Read | Tool::Edit | Tool::Write, Tool::Bash) => {
            shell_touches(ctx, rule.tool(), pattern, call)
        }
        _ if !covers_tool(rule.tool(), &called) => Ok(false),
        (Tool::Read | Tool::Edit | Tool::Write, _) => tool_touches(ctx, pattern, call),
        (Tool::WebFetch, _) => fetches(pattern, call.argument("url").unwrap_or_default()),
        (Tool::Mcp(_), _) => Ok(true),
        _ => Ok(has_argument(pattern, call)),
    }
}

/// Whether a rule about the tool `ruled` speaks of the tool `called`.
pub(super) fn covers_tool(ruled: &Tool, called: &Tool) -> bool {
    match (ruled, called) {
        (Tool::Edit | Tool::Write, Tool::Edit | Tool::Write) => true,
        (Tool::Read, Tool::Grep | Tool::Glob) => true,
        (Tool::Mcp(ruled), Tool::Mcp(called)) => {
            let ruled = unhyphenated(ruled);
            let called = unhyphenated(called);
            // A server's name covers all its tools.
            wildcard(&ruled, &called) || called.starts_with(&format!("{ruled}__"))
        }
        (Tool::Other(name), _) => wildcard(name, &called.to_string()),
        _ => ruled == called,
    }
}

/// An MCP name as Codex and Pi report it.
pub(super) fn unhyphenated(name: &str) -> String {
    name.replace('-', "_")
}

fn has_argument(pattern: &str, call: &Payload) -> bool {
    let Some(Value::Object(arguments)) = &call.tool_input else {
        return false;
    };
    let mut texts = arguments.values().filter_map(Value::as_str);
    texts.any(|text| wildcard(pattern, text))
}

fn command_line(call: &Payload) -> &str {
    call.argument("command").unwrap_or_default()
}

/// Parses a command line once, however many rules ask about it.
fn parsed(line: &str) -> Result<Rc<Script>> {
    thread_local! {
        static LATEST: RefCell<Option<(String, Rc<Script>)>> = const { RefCell::new(None) };
    }
    LATEST.with_borrow_mut(|latest| {
        if let Some((latest_line, script)) = latest
            && latest_line == line
        {
            return Ok(script.clone());
        }
        let script = Rc::new(Script::try_parse(line)?);
        *latest = Some((line.to_owned(), script.clone()));
        Ok(script)
    })
}

/// `mv *` and `mv:*` also match a bare `mv`, `/bin/mv`, and `mv` anywhere in a compound command.
fn runs(pattern: &str, line: &str) -> Result<bool> {
    let stem = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
    let fits = |text: &str| match stem {
        Some(stem) => wildcard(stem, text) || wildcard(&format!("{stem} *"), text),
        None => wildcard(pattern, text),
    };
    if fits(line.trim()) {
        return Ok(true);
    }
    for words in &parsed(line)?.commands {
        let text = words.join(" ");
        let last_slash = words.first().and_then(|program| program.rfind('/'));
        let name_start = last_slash.map_or(0, |slash| slash + 1);
        if fits(&text) || fits(&text[name_start..]) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a shell command plainly reads, or else changes, a file that the pattern covers.
fn shell_touches(ctx: &Context, ruled: &Tool, pattern: &str, call: &Payload) -> Result<bool> {
    let script = parsed(command_line(call))?;
    let mut uses = Vec::new();
    for file in &script.files {
        if (file.effect == Effect::Read) == (*ruled == Tool::Read) {
            uses.push(file);
        }
    }
    if uses.is_empty() {
        return Ok(false);
    }
    let pattern = PathPattern::new(ctx, &call.cwd, pattern)?;
    let workdir = Path::new(call.argument("workdir").unwrap_or_default());
    let start = path::absolute(ctx, &call.cwd, workdir);
    for file in uses {
        for path in path::with_matches(&path::absolute(ctx, &start, &file.path))? {
            let is_touched = match file.effect {
                Effect::Read | Effect::Write => pattern.covers(&path)?,
                Effect::WriteIfInFolder => {
                    path.parent().is_some_and(Path::is_dir) && pattern.covers(&path)?
                }
                Effect::Remove => pattern.covers(&path)? || pattern.lies_below(&path),
            };
            if is_touched {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a file tool or a search names a path that the pattern covers.
fn tool_touches(ctx: &Context, pattern: &str, call: &Payload) -> Result<bool> {
    let mut named = Vec::new();
    for key in ["file_path", "path", "paths"] {
        match call.tool_input.as_ref().and_then(|input| input.get(key)) {
            Some(Value::String(path)) => named.push(path.as_str()),
            // Copilot's searches take a list.
            Some(Value::Array(paths)) => named.extend(paths.iter().filter_map(Value::as_str)),
            _ => {}
        }
    }
    let pattern = PathPattern::new(ctx, &call.cwd, pattern)?;
    for path in named {
        if pattern.covers(&path::absolute(ctx, &call.cwd, Path::new(path)))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the host of `url` fits a pattern such as `domain:*.example.com`.
fn fetches(pattern: &str, url: &str) -> Result<bool> {
    let domain = pattern.strip_prefix("domain:").unwrap_or(pattern).trim();
    // A URL's host comes in lower case and in Punycode, so the pattern must too.
    let domain = match Host::parse(domain) {
        Ok(host) => host.to_string(),
        Err(_) => domain.to_lowercase(),
    };
    let host = host_of(url)?;
    Ok(wildcard(
        domain.trim_end_matches('.'),
        host.trim_end_matches('.'),
    ))
}

/// The host as a browser reads it. The URL may lack its scheme.
fn host_of(url: &str) -> Result<String> {
    for candidate in [url, &format!("https://{}", url.trim())] {
        if let Ok(parsed) = Url::parse(candidate)
            && let Some(host) = parsed.host_str()
        {
            return Ok(host.to_lowercase());
        }
    }
    Err(Error::new(ErrorKind::Usage, "the URL has no valid host"))
}
