//! `asp confine`: starts a program inside its boundary, serves it from outside, and cleans up.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc;

use super::boundary::Boundary;
use super::confinement::hint_for_host;
use super::logins::{self, SaveLogin};
use super::placeholders::{self, Placeholders};
use super::proxy::{self, Proxy};
use super::{Backend, backend, broker, bubblewrap, diagnosis, seatbelt, strays, variables};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::locks::{FileLock, Sharing};
use crate::base::os::pipes::ListenerInbox;
use crate::base::os::signals;
use crate::base::{files, trash};
use crate::guard::{self, WARNINGS_VARIABLE};

/// Between `bwrap` and the program stands the first process of the new namespace.
const BWRAP_DEPTH: usize = 2;

pub(crate) fn run(
    ctx: &Context,
    folder: &Path,
    words: &[OsString],
    save_login: SaveLogin,
) -> Result<ExitStatus> {
    let mut boundary = Boundary::read(folder)?;
    let _leases =
        [folder, &boundary.project_folder].map(|dir| FileLock::acquire(dir, Sharing::Shared));
    let has_mounts = boundary.launch.confinement.backend == Backend::Bwrap;
    let placeholders = match has_mounts {
        true => Placeholders::hold(&mut boundary)?,
        false => Placeholders::default(),
    };
    let outcome = supervise(ctx, &mut boundary, words, save_login);
    placeholders.release(&mut boundary)?;
    let warnings = placeholders::clear_vacancies(ctx, &boundary)?;
    for warning in warnings.into_iter().chain(strays::keep(&boundary)?) {
        tell(ctx, &warning);
    }
    for file in &boundary.made {
        if file.metadata().is_ok_and(|found| found.len() == 0) {
            files::remove(file)?;
        }
    }
    // A process that the harness has left behind may still be writing there.
    if let Err(error) = trash::discard(ctx, folder) {
        tracing::debug!("`asp gc` will remove the sandbox's folder: {error}");
    }
    outcome
}

fn supervise(
    ctx: &Context,
    boundary: &mut Boundary,
    words: &[OsString],
    save_login: SaveLogin,
) -> Result<ExitStatus> {
    boundary.add_warnings_file(ctx)?;
    let proxy = boundary.hosts.clone().map(|hosts| Proxy::new(ctx, hosts));
    let (mut command, depth) = wrapper(ctx, boundary, proxy.as_ref())?;
    command
        .arg("confined")
        .arg(&boundary.folder.0)
        .arg("--")
        .args(words);
    let mut copies = logins::copy_in(&boundary.logins)?;
    broker::serve(ctx, boundary)?;

    let forwarder = signals::Forwarder::new()?;
    signals::hold_back_termination(true)?;
    let spawned = command.spawn();
    signals::hold_back_termination(false)?;
    let mut child =
        spawned.map_err(|error| Error::from(error).context("cannot start the sandbox"))?;
    forwarder.forward_to(&child, depth)?;

    let status = std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel();
        let copies = &mut copies;
        std::thread::Builder::new().spawn_scoped(scope, move || {
            for warning in logins::keep_in_step(ctx, copies, &ended, save_login) {
                tell(ctx, &warning);
            }
        })?;
        child.wait()
    })?;
    for host in proxy.iter().flat_map(Proxy::refused) {
        if is_supervised_job(ctx) {
            guard::report_refused_host(ctx, host);
        } else {
            ctx.warn(hint_for_host(&host));
        }
    }
    if !status.success() && !ctx.is_in_job() {
        ctx.note(diagnosis::GENERAL_HINT);
    }
    Ok(status)
}

/// The command that starts `asp` inside the boundary, and the number of processes between the two.
fn wrapper(
    ctx: &Context,
    boundary: &mut Boundary,
    proxy: Option<&Proxy>,
) -> Result<(Command, usize)> {
    let asp = ctx.executable()?;
    let mut proxy_port = None;
    let (mut command, depth) = match boundary.launch.confinement.backend {
        Backend::Bwrap => {
            if let Some(proxy) = proxy {
                let socket = boundary.folder.proxy_socket();
                let inbox = ListenerInbox::new(&socket)?;
                boundary.read.push(socket);
                proxy.start(|| inbox.receive())?;
            }
            let mut command = Command::new(backend::bwrap(ctx)?);
            command.args(bubblewrap::arguments(boundary)?).arg(asp);
            (command, BWRAP_DEPTH)
        }
        Backend::Landlock => (Command::new(asp), 0),
        Backend::SandboxExec => {
            if let Some(proxy) = proxy {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                proxy_port = Some(listener.local_addr()?.port());
                proxy.start(|| Ok(listener))?;
            }
            let mut command = Command::new(backend::SEATBELT);
            command
                .arg("-p")
                .arg(seatbelt::profile(boundary, proxy_port))
                .arg(asp);
            (command, 0)
        }
    };
    // The user's own proxy is the supervisor's to use, and its address may hold a password.
    let proxies = variables::PROXIES
        .iter()
        .copied()
        .filter(|_| proxy.is_some());
    for name in boundary.removed.iter().map(String::as_str).chain(proxies) {
        command.env_remove(name);
    }
    command.envs(proxy_port.into_iter().flat_map(proxy::variables));
    Ok((command, depth))
}

fn tell(ctx: &Context, warning: &str) {
    if is_supervised_job(ctx) {
        guard::report_finding(ctx, warning.to_owned());
    } else {
        ctx.warn(warning);
    }
}

/// Whether stderr reaches nobody, and a job's record is to be told.
fn is_supervised_job(ctx: &Context) -> bool {
    ctx.is_in_job() && ctx.var(WARNINGS_VARIABLE).is_some()
}
