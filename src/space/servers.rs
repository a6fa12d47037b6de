//! MCP server definitions.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::placeholders::expand;
use super::plugin::GEMINI_MANIFEST;
use super::{
    Contents, DATA_DIR_VARIABLE, ROOT_NAME, ROOT_VARIABLE, ReadFile, Space, hooks, plugin,
};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::shell;
use crate::base::syntax::{self, JsonObject};
use crate::model::package::Requirement;
use crate::model::package_set::LockedSet;

/// What Copilot, Codex and Gemini call the list of the only tools of a server that may be used.
pub(crate) const TOOL_LISTS: [&str; 3] = ["tools", "enabled_tools", "includeTools"];

pub(crate) const SHARED_FILE: &str = "mcp/mcp.json";
pub(crate) const PLUGIN_FILE: &str = ".mcp.json";

/// A plugin follows the Agent Plugins specification if its `$schema` is at this host.
pub(super) const STANDARD_HOST: &str = "agent-plugins.org";
pub(super) const STANDARD_FILE: &str = "mcp.json";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Server {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(alias = "httpUrl", skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(
        default,
        alias = "http_headers",
        skip_serializing_if = "IndexMap::is_empty"
    )]
    pub headers: IndexMap<String, String>,
    #[serde(flatten)]
    pub rest: JsonObject,
}

pub(crate) type Servers = IndexMap<String, Server>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ServerFile {
    #[serde(rename = "mcpServers", alias = "servers", default)]
    pub servers: Servers,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NamedServer {
    pub name: String,
    pub server: Server,
    /// Where in the space it is declared.
    pub file: String,
    /// What it installs, if the lock has that.
    pub packages: Option<LockedSet>,
    /// What its command line asked for before it got the lock's versions.
    pub written: Vec<Requirement>,
}

impl NamedServer {
    /// Whether it is declared as a plugin's own, whose tools carry the plugin's name.
    pub fn is_scoped(&self) -> bool {
        self.file != SHARED_FILE
    }
}

impl Server {
    /// Every text in which a variable may stand.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let single = [&self.command, &self.cwd, &self.url].into_iter().flatten();
        single
            .chain(&self.args)
            .chain(self.env.values())
            .chain(self.headers.values())
    }

    pub fn map_texts(&self, change: impl Fn(&str) -> String) -> Self {
        let mut server = self.clone();
        let single = [&mut server.command, &mut server.cwd, &mut server.url]
            .into_iter()
            .flatten();
        for text in single
            .chain(&mut server.args)
            .chain(server.env.values_mut())
            .chain(server.headers.values_mut())
        {
            *text = change(text);
        }
        server
    }

    /// This server with the folder of its space filled in.
    pub fn rooted_at(&self, root: &Path) -> Self {
        let root = root.display().to_string();
        let mut server =
            self.map_texts(|text| expand(text, |name| (name == ROOT_NAME).then_some(&root)));
        if server.command.is_some() {
            server.env.entry(ROOT_NAME.to_owned()).or_insert(root);
        }
        server
    }

    /// Starts a relative `cwd` at the plugin's folder, as Codex 0.177.3 does.
    fn anchor_cwd(&mut self) {
        if let Some(cwd) = &mut self.cwd
            && !cwd.starts_with(['/', '$', '~'])
        {
            *cwd = format!("{ROOT_VARIABLE}/{cwd}");
        }
    }

    /// By the Agent Plugins specification, a server starts in its plugin and is told its folders.
    fn follow_standard(&mut self) {
        let Some(command) = &mut self.command else {
            return;
        };
        if let Some(inner) = command.strip_prefix("./") {
            *command = format!("{ROOT_VARIABLE}/{inner}");
        }
        self.anchor_cwd();
        self.cwd.get_or_insert_with(|| ROOT_VARIABLE.to_owned());
        for (name, folder) in [
            ("PLUGIN_ROOT", ROOT_VARIABLE),
            ("PLUGIN_DATA", DATA_DIR_VARIABLE),
        ] {
            self.env.insert(name.to_owned(), folder.to_owned());
        }
    }

    /// Copilot 1.0.102 starts a plugin's server in the plugin unless it has a `cwd`, which is
    /// relative to the project.
    fn follow_copilot(&mut self) {
        if self.command.is_none() {
            return;
        }
        self.cwd.get_or_insert_with(|| ROOT_VARIABLE.to_owned());
        for name in ["PLUGIN_ROOT", "COPILOT_PLUGIN_ROOT"] {
            self.env
                .entry(name.to_owned())
                .or_insert(ROOT_VARIABLE.to_owned());
        }
    }

    /// Wraps the command in a shell that changes to `cwd`, for a harness that ignores that key.
    pub fn changing_directory_itself(mut self) -> Self {
        if let (Some(cwd), Some(command)) = (self.cwd.take(), &mut self.command) {
            let program = std::mem::replace(command, "/bin/sh".to_owned());
            self.args.splice(
                ..0,
                [
                    "-c".to_owned(),
                    r#"cd -- "$0" && exec "$@""#.to_owned(),
                    cwd,
                    program,
                ],
            );
        }
        self
    }

    /// Its whole definition on one line. A key that asp does not know may be a command too.
    pub fn action(&self) -> String {
        let mut words = Vec::new();
        for (name, value) in &self.env {
            words.push(format!("{name}={}", shell::show(value)));
        }
        words.extend(
            self.command
                .iter()
                .chain(&self.args)
                .chain(&self.url)
                .map(|word| shell::show(word)),
        );
        for (name, value) in &self.headers {
            words.push(format!("[{name}: {value}]"));
        }
        if let Some(cwd) = &self.cwd {
            words.push(format!("(in {cwd})"));
        }
        for (key, value) in &self.rest {
            words.push(format!("({key}: {value})"));
        }
        words.join(" ")
    }

    /// Whether it names nothing to start or connect to.
    pub fn is_blank(&self) -> bool {
        self.command
            .iter()
            .chain(&self.url)
            .all(|text| text.trim().is_empty())
    }

    pub fn is_disabled(&self) -> bool {
        self.rest.get("enabled") == Some(&Value::Bool(false))
            || self.rest.get("disabled") == Some(&Value::Bool(true))
    }
}

/// A server's name with only the characters that the name of a tool may have.
pub(crate) fn tool_prefix(name: &str) -> String {
    name.chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect()
}

pub(super) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) {
    let mut usual = vec![SHARED_FILE, PLUGIN_FILE, STANDARD_FILE];
    if space.is_led_by(&contents.plugin, GEMINI_MANIFEST) {
        usual.push(GEMINI_MANIFEST);
    }
    // A manifest that cannot be read is among the faults already, if it matters.
    let manifest = |path| read(path).ok().flatten();
    let is_standard = manifest("plugin.json").is_some_and(|text| text.contains(STANDARD_HOST));
    let is_for_codex = manifest(plugin::CODEX_MANIFEST).is_some();
    let is_for_copilot = contents
        .plugin
        .file
        .is_some_and(|file| ![plugin::MANIFEST, plugin::CURSOR_MANIFEST].contains(&file));
    for declaration in contents.plugin.declarations("mcpServers", &usual) {
        let file = declaration.file();
        if files::has_extension(Path::new(file), "mcpb")
            || files::has_extension(Path::new(file), "dxt")
        {
            contents.remarks.push(format!(
                "`{file}` is a packed MCP server, which asp cannot unpack, so it is left out"
            ));
            continue;
        }
        let servers = declaration.text(read).and_then(|text| match text {
            // The other keys of that manifest are no servers.
            Some(text) if file == GEMINI_MANIFEST && !text.contains("mcpServers") => {
                Ok(Servers::new())
            }
            Some(text) => parse(&space.origin.join(file), &text),
            None => Ok(Servers::new()),
        });
        for (name, server) in contents.tolerate(file, servers) {
            // A plugin often declares one server in several files. As in Claude Code, what its
            // manifest lists replaces what a usual file has. Otherwise the first counts.
            if space.identity.is_foreign && !usual.contains(&file) {
                contents
                    .servers
                    .retain(|known| known.name != name || !usual.contains(&known.file.as_str()));
            }
            if contents.servers.iter().any(|known| known.name == name) {
                continue;
            }
            let mut server = server.map_texts(|text| {
                hooks::without_gemini_variables(text)
                    .replace("${PLUGIN_ROOT}", ROOT_VARIABLE)
                    .replace("${COPILOT_PLUGIN_ROOT}", ROOT_VARIABLE)
                    .replace("${PLUGIN_DATA}", DATA_DIR_VARIABLE)
                    .replace("${COPILOT_PLUGIN_DATA}", DATA_DIR_VARIABLE)
            });
            server.gather_headers();
            if is_standard && file == STANDARD_FILE {
                server.follow_standard();
            } else if is_for_codex {
                server.anchor_cwd();
            } else if is_for_copilot && file != SHARED_FILE {
                server.follow_copilot();
            }
            contents.servers.push(NamedServer {
                written: Vec::new(),
                name,
                server,
                file: file.to_owned(),
                packages: None,
            });
        }
    }
}

/// The servers of a file, with or without the `mcpServers` wrapper.
pub(crate) fn parse(file: &Path, text: &str) -> Result<Servers> {
    let top: JsonObject = syntax::json(file, text)?;
    let is_wrapped = top.contains_key("mcpServers") || top.contains_key("servers");
    let servers = if is_wrapped {
        syntax::json::<ServerFile>(file, text)?.servers
    } else {
        syntax::json(file, text)?
    };
    if let Some((name, _)) = servers
        .iter()
        .find(|(_, server)| !server.is_disabled() && server.is_blank())
    {
        return Err(Error::new(
            ErrorKind::InvalidFile,
            format!(
                "{}: the MCP server `{name}` has neither `command` nor `url`",
                file.display()
            ),
        )
        .hint(r#"write {"mcpServers": {"NAME": {"command": "..."}}}"#)
        .near(file, text, &format!("\"{name}\"")));
    }
    Ok(normalized(servers))
}

/// Drops disabled servers and gives each transport one spelling.
pub(crate) fn normalized(mut servers: Servers) -> Servers {
    servers.retain(|_, server| !server.is_disabled());
    for server in servers.values_mut() {
        server.transport = server.transport.as_deref().map(str::to_lowercase);
        match server.transport.as_deref() {
            Some("local") => server.transport = Some("stdio".to_owned()),
            None | Some("streamable-http" | "streamablehttp" | "remote")
                if server.command.is_none() =>
            {
                server.transport = Some("http".to_owned())
            }
            _ => {}
        }
    }
    servers
}
