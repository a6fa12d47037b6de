//! `asp package`: starts a server's program as its launcher would, from the locked packages.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::os;
use crate::base::os::spawn::Spawn;
use crate::bundle::working::servers::copy::ServerCopy;
use crate::bundle::working::servers::{CONSTRAINTS, Record, State};
use crate::model::package::Ecosystem;
use crate::space::launchers;
use crate::space::server_packages::{NAME_VARIABLE, STAND_INS};
use crate::space::servers::Server;

/// Replaces this process with the server. `words` are its launcher's command line. It returns only
/// if that fails.
pub(crate) fn exec(ctx: &Context, words: &[String]) -> Result<Infallible> {
    let name = ctx
        .var(NAME_VARIABLE)
        .ok_or_else(|| Error::new(ErrorKind::Usage, format!("{NAME_VARIABLE} is not set")))?;
    let (copy, record) = ServerCopy::open_named(ctx, name)
        .map_err(|error| error.context("cannot start the server"))?;
    let mut server = Server {
        command: words.first().cloned(),
        args: words.iter().skip(1).cloned().collect(),
        ..Server::default()
    };
    launchers::pin_as(&mut server, &record.set);
    let mut path = Vec::new();
    let mut spawn = match direct(ctx, &copy, &record, &server) {
        Some(spawn) => {
            path.push(copy.files().join(record.programs()));
            if record.set.ecosystem == Ecosystem::Npm {
                path.extend(ctx.cwd.ancestors().map(|dir| dir.join(record.programs())));
            }
            spawn
        }
        None => through_launcher(ctx, &copy.files(), &server),
    };
    // What the server starts gets the real launchers.
    path.extend(ctx.var("PATH").into_iter().flat_map(std::env::split_paths));
    path.retain(|dir| !dir.ends_with(STAND_INS) && !dir.to_string_lossy().contains(':'));
    let path = std::env::join_paths(path)
        .map_err(|error| Error::new(ErrorKind::Unsupported, error.to_string()))?;
    spawn.set("PATH", path);
    spawn.unset(NAME_VARIABLE);
    Err(os::process::exec(&mut spawn.command()).into())
}

fn direct(ctx: &Context, copy: &ServerCopy, record: &Record, server: &Server) -> Option<Spawn> {
    let State::Installed(installed) = &record.state else {
        return None;
    };
    let start = launchers::command_line(server)?.start?;
    let program = match start.program {
        Some(name) => PathBuf::from(name),
        None => copy
            .files()
            .join(record.programs())
            .join(installed.program.as_ref()?),
    };
    let mut spawn = Spawn::new([program], &ctx.cwd);
    start.arguments.iter().for_each(|word| spawn.arg(word));
    if record.set.ecosystem == Ecosystem::Npm {
        spawn.set("INIT_CWD", &ctx.cwd);
        if ctx.var("NODE_COMPILE_CACHE").is_none() {
            spawn.set("NODE_COMPILE_CACHE", copy.compile_cache());
        }
    }
    Some(spawn)
}

fn through_launcher(ctx: &Context, files: &Path, server: &Server) -> Spawn {
    let mut spawn = Spawn::new(server.command.iter().chain(&server.args), &ctx.cwd);
    // uv splits this variable at spaces, which an address has none of.
    if files.join(CONSTRAINTS).exists()
        && let Ok(address) = url::Url::from_file_path(files.join(CONSTRAINTS))
    {
        spawn.set("UV_CONSTRAINT", address.as_str());
    }
    spawn
}
