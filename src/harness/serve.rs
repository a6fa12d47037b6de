//! `asp serve`: starts one of a bundle's MCP servers, for a harness that fills in no variables.

use std::convert::Infallible;
use std::path::Path;
use std::process::Command;

use super::bundle::SERVERS;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{os, syntax};
use crate::space::placeholders::expand_with_defaults;
use crate::space::servers::ServerFile;

/// Replaces this process with the server. It returns only if that fails.
pub(crate) fn exec(ctx: &Context, bundle: &Path, name: &str) -> Result<Infallible> {
    let file: ServerFile = syntax::read_record(&bundle.join(SERVERS))?.unwrap_or_default();
    let Some(server) = file.servers.get(name) else {
        let message = format!("{} has no MCP server `{name}`", bundle.display());
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    tracing::debug!("starting the MCP server `{name}` of {}", bundle.display());
    let server = server.map_texts(|text| expand_with_defaults(text, |name| ctx.var(name)));
    let mut command = Command::new(server.command.unwrap_or_default());
    command
        .args(server.args)
        .envs(server.env)
        .current_dir(ctx.absolute(Path::new(&server.cwd.unwrap_or_default())));
    let error = Error::from(os::process::exec(&mut command));
    Err(error.context(format!("cannot start the MCP server `{name}`")))
}
