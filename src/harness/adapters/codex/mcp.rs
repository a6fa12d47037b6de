//! MCP servers in Codex's terms. Codex expands no variables, so asp does that as a server starts.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::render::BundleState;
use super::set;
use crate::base::error::Result;
use crate::base::syntax::{self, JsonObject};
use crate::harness::bundle::SERVERS;
use crate::harness::draft::Draft;
use crate::harness::launch::{Launch, Plan, Setting};
use crate::model::rule::Tool;
use crate::space::placeholders;
use crate::space::servers::{Server, ServerFile};

/// Codex gives a server almost none of the environment. These let an `asp mcp` find its way.
const PASSED_ON: [&str; 7] = [
    "ASP_HOME",
    "ASP_BIN",
    "ASP_HARNESS",
    "ASP_DEPTH",
    "ASP_ACCESS",
    "ASP_JOB_ID",
    "CODEX_HOME",
];

pub(super) fn render(draft: &mut Draft) -> Result<()> {
    let servers = draft.servers_without_sse();
    draft.add_json(SERVERS, &ServerFile { servers })
}

pub(super) fn configure(launch: &Launch, config: &mut JsonObject, plan: &mut Plan) -> Result<()> {
    let file: ServerFile =
        syntax::read_record(&launch.bundle.dir.join(SERVERS))?.unwrap_or_default();
    let state: BundleState = launch.bundle.index.adapter_state()?;
    for (name, server) in &file.servers {
        let mut entry = server.rest.clone();
        entry.retain(|_, value| !value.is_null());
        // Copilot's list of tools. Codex has a table under that key.
        if let Some(tools) = entry.get("tools").and_then(Value::as_array).cloned() {
            entry.shift_remove("tools");
            set(
                &mut entry,
                &["enabled_tools"],
                (!tools.contains(&json!("*"))).then_some(tools),
            )?;
        }
        match &server.url {
            Some(url) if server.command.is_none() => remote(launch, server, url, &mut entry, plan)?,
            _ => local(launch, name, server, &mut entry)?,
        }
        let is_allowed = state.allow.iter().any(|rule| {
            matches!(rule.tool(), Tool::Mcp(server) if server.trim_end_matches("__*") == name)
        });
        if is_allowed || super::home::approval(launch) == "never" {
            entry
                .entry("default_tools_approval_mode")
                .or_insert("approve".into());
        }
        set(config, &["mcp_servers", name], entry)?;
    }
    Ok(())
}

fn local(launch: &Launch, name: &str, server: &Server, entry: &mut JsonObject) -> Result<()> {
    let mut passed: IndexSet<&str> = server
        .texts()
        .flat_map(|text| placeholders::variables(text))
        .collect();
    if passed.is_empty() {
        set(
            entry,
            &[],
            json!({ "command": server.command, "args": server.args, "env": server.env }),
        )?;
        set(entry, &["cwd"], &server.cwd)?;
    } else {
        set(
            entry,
            &[],
            json!({ "command": launch.ctx.executable()?, "args": ["serve", launch.bundle.dir, name] }),
        )?;
    }
    // On the other harnesses a server sees the user's whole environment.
    let own = launch.ctx.var_names().filter(|name| {
        crate::base::shell::is_name(name) && !matches!(*name, "_" | "SHLVL" | "OLDPWD" | "PWD")
    });
    passed.extend(
        own.chain(PASSED_ON)
            .chain(launch.bundle.index.env.keys().map(String::as_str)),
    );
    passed.sort_unstable();
    set(entry, &["env_vars"], passed)
}

fn remote(
    launch: &Launch,
    server: &Server,
    url: &str,
    entry: &mut JsonObject,
    plan: &mut Plan,
) -> Result<()> {
    let lookup = |name: &str| launch.bundle.index.env.get(name).map(String::as_str);
    set(
        entry,
        &["url"],
        placeholders::expand_with_defaults(url, |name| lookup(name).or(launch.ctx.var(name))),
    )?;
    for (header, value) in &server.headers {
        if placeholders::variables(value).next().is_none() {
            set(entry, &["http_headers", header], value)?;
        } else {
            let variable = format!("ASP_MCP_HEADER_{}", plan.env.len());
            set(entry, &["env_http_headers", header], &variable)?;
            plan.env.insert(
                variable,
                Setting::Template(placeholders::expand(value, lookup)),
            );
        }
    }
    Ok(())
}
