//! The flags of `asp add --mcp`.

use clap::Args;

use crate::base::error::{Error, ErrorKind, Result};
use crate::space::servers::Server;

#[derive(Args)]
pub(super) struct ServerArgs {
    /// Add an MCP server of this name, given by --url or by a command after `--`
    #[arg(long, value_name = "NAME", conflicts_with_all = ["reference", "list"])]
    pub mcp: Option<String>,
    /// Reach the server at this address
    #[arg(long, requires = "mcp")]
    url: Option<String>,
    /// Send the server this header; '${NAME}' in it is read from the environment at each run
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// Give the server's command this variable; '${NAME}' works here too
    #[arg(
        long,
        value_name = "NAME=VALUE",
        requires = "mcp",
        conflicts_with = "url"
    )]
    env: Vec<String>,
}

impl ServerArgs {
    pub fn server(&self, command: &[String]) -> Result<Server> {
        if self.url.is_some() && !command.is_empty() {
            let error = Error::new(
                ErrorKind::Usage,
                "a server has a command or --url, not both",
            );
            return Err(error.hint("leave one out"));
        }
        let pairs = |flag: &str, texts: &[String], separator: char| {
            let pair = |text: &String| match text.split_once(separator) {
                Some((name, value)) if !name.trim().is_empty() => {
                    let value = if separator == ':' {
                        value.trim()
                    } else {
                        value
                    };
                    Ok((name.trim().to_owned(), value.to_owned()))
                }
                // The text may be a secret, so it is not repeated.
                _ => Err(
                    Error::new(ErrorKind::Usage, format!("{flag} needs a name and a value"))
                        .hint(format!("write NAME{separator}VALUE")),
                ),
            };
            texts.iter().map(pair).collect::<Result<_>>()
        };
        Ok(Server {
            command: command.first().cloned(),
            args: command.iter().skip(1).cloned().collect(),
            url: self.url.clone(),
            env: pairs("--env", &self.env, '=')?,
            headers: pairs("--header", &self.header, ':')?,
            ..Server::default()
        })
    }
}
