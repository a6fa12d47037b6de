//! MCP server definitions, and the `${VAR}` placeholders in them.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Contents, ROOT_VARIABLE, ReadFile, Space};
use crate::base::error::{Error, Result};
use crate::base::syntax::{self, JsonObject};
use crate::model::id::InnerPath;

pub(crate) const SHARED_FILE: &str = "mcp/mcp.json";
pub(crate) const PLUGIN_FILE: &str = ".mcp.json";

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
    #[serde(skip_serializing_if = "Option::is_none")]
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
}

impl NamedServer {
    /// Declared the way a plugin does. Claude Code then puts the plugin's name into its tools' names.
    pub fn is_scoped(&self) -> bool {
        self.file != SHARED_FILE
    }
}

impl Server {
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

    pub fn rooted_at(&self, root: &Path) -> Self {
        let root = root.display().to_string();
        let mut server = self
            .map_texts(|text| expand(text, |name| (name == "CLAUDE_PLUGIN_ROOT").then_some(&root)));
        if server.command.is_some() {
            server
                .env
                .entry("CLAUDE_PLUGIN_ROOT".to_owned())
                .or_insert(root);
        }
        server
    }

    /// For Claude Code, which ignores `cwd`.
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
            words.push(format!("{name}={value}"));
        }
        words.extend(
            self.command
                .iter()
                .chain(&self.args)
                .chain(&self.url)
                .cloned(),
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

    fn is_disabled(&self) -> bool {
        self.rest.get("enabled") == Some(&Value::Bool(false))
            || self.rest.get("disabled") == Some(&Value::Bool(true))
    }
}

/// A server's name as Claude Code puts it into the names of its tools. Other harnesses refuse the rest.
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

/// A stretch of text, or a `${NAME}` or `${NAME:-default}` in it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
        written: &'a str,
    },
}

pub(crate) fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((start, end)) = text
        .find("${")
        .and_then(|start| Some((start, start + text[start..].find('}')?)))
    {
        let (written, inner) = (&text[start..=end], &text[start + 2..end]);
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |(name, default)| (name, Some(default)));
        pieces.push(Piece::Text(&text[..start]));
        pieces.push(if crate::base::shell::is_name(name) {
            Piece::Variable {
                name,
                default,
                written,
            }
        } else {
            Piece::Text(written)
        });
        text = &text[end + 1..];
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

pub(crate) fn variables(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Variable { name, .. } => Some(name),
        Piece::Text(_) => None,
    })
}

/// Fills in the variables that `lookup` knows and leaves the others as they are written.
pub(crate) fn expand<S: AsRef<str>>(text: &str, lookup: impl Fn(&str) -> Option<S>) -> String {
    fill(text, |name, _, written| {
        lookup(name).map_or_else(|| written.to_owned(), |value| value.as_ref().to_owned())
    })
}

/// The final expansion. As in Claude Code, an unset variable without a default stays as written.
pub(crate) fn expand_with_defaults<'a>(
    text: &str,
    lookup: impl Fn(&str) -> Option<&'a str>,
) -> String {
    fill(text, |name, default, written| {
        lookup(name).or(default).unwrap_or(written).to_owned()
    })
}

fn fill(text: &str, value: impl Fn(&str, Option<&str>, &str) -> String) -> String {
    let filled = pieces(text).into_iter().map(|piece| match piece {
        Piece::Text(text) => text.to_owned(),
        Piece::Variable {
            name,
            default,
            written,
        } => value(name, default, written),
    });
    filled.collect()
}

pub(super) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) {
    let declared: Vec<Value> = contents.plugin.values("mcpServers").cloned().collect();
    let mut paths =
        indexmap::IndexSet::from([SHARED_FILE, PLUGIN_FILE, "mcp.json"].map(str::to_owned));
    paths.extend(
        declared
            .iter()
            .filter_map(|path| Some(path.as_str()?.parse::<InnerPath>().ok()?.to_string())),
    );
    let inline = declared
        .iter()
        .filter(|value| value.is_object())
        .map(|value| (super::plugin::MANIFEST, Ok(Some(format!("{value:#}")))));
    for (path, text) in paths
        .iter()
        .map(|path| (path.as_str(), read(path)))
        .chain(inline)
    {
        let servers = text.and_then(|text| {
            text.map_or(Ok(Servers::new()), |text| {
                parse(&space.origin.join(path), &text)
            })
        });
        for (name, server) in contents.tolerate(path, servers) {
            if contents.servers.iter().all(|known| known.name != name) {
                let server = server.map_texts(|text| text.replace("${PLUGIN_ROOT}", ROOT_VARIABLE));
                contents.servers.push(NamedServer {
                    name,
                    server,
                    file: path.to_owned(),
                });
            }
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
        return Err(Error::unsorted(format!(
            "{}: the MCP server `{name}` has neither `command` nor `url`",
            file.display()
        ))
        .hint(r#"write {"mcpServers": {"NAME": {"command": "..."}}}"#)
        .near(file, text, &format!("\"{name}\"")));
    }
    Ok(normalized(servers))
}

/// Drops disabled servers and spells each transport as Claude Code does.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_variables_once_and_keeps_unknown_ones() {
        let lookup = |name: &str| (name == "A").then_some("${B:-x}");
        assert_eq!(
            expand_with_defaults("${A}/${B:-b}/${C}/${not valid}/${", lookup),
            "${B:-x}/b/${C}/${not valid}/${"
        );
        assert_eq!(expand("${B:-b}", lookup), "${B:-b}");
    }
}
