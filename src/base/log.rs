//! The diagnostic log that `-v`, `-vv` and `ASP_LOG` turn on.
//!
//! Code logs with `tracing::debug!` for decisions and commands, and `tracing::trace!` for their
//! details. Log names, paths and hashes only: never the value of a variable or a setting, a
//! prompt, or what a tool was given or returned.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::context::Context;
use super::error::{Error, ErrorKind, Result};
use super::home::Area;
use super::os;

/// Holds a level, or a list such as `asp::store::git=trace,asp=debug`. `-v` sets it for children.
pub(crate) const VARIABLE: &str = "ASP_LOG";

/// Where `asp hook` and the other commands that a harness starts write their log.
pub(crate) fn hook_file(ctx: &Context) -> PathBuf {
    ctx.home.area(Area::Logs).join("hooks.log")
}

/// Logs to stderr, if `ASP_LOG` asks for a log.
pub(crate) fn start_on_stderr(ctx: &Context) -> Result<()> {
    match ctx.var(VARIABLE) {
        Some(filter) => start(filter, std::io::stderr()),
        None => Ok(()),
    }
}

/// Logs to the end of a private file, if `ASP_LOG` asks for a log.
pub(crate) fn start_in_file(ctx: &Context, file: &Path) -> Result<()> {
    match ctx.var(VARIABLE) {
        Some(filter) => start(filter, os::fs::append_private(file)?),
        None => Ok(()),
    }
}

fn start(filter: &str, writer: impl Write + Send + 'static) -> Result<()> {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(Mutex::new(writer))
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry()
        .with(parse_filter(filter)?)
        .with(lines);
    tracing::subscriber::set_global_default(subscriber).map_err(|error| {
        Error::new(ErrorKind::Internal, "the log was started twice").with_source(error)
    })
}

/// Only asp's own modules can be logged, because a library's log may hold a prompt or a token.
fn parse_filter(filter: &str) -> Result<Targets> {
    let mut targets = Targets::new();
    for directive in filter.split(',').map(str::trim) {
        if directive.is_empty() {
            continue;
        }
        let (module, level) = directive.split_once('=').unwrap_or(("asp", directive));
        let is_ours = module == "asp" || module.starts_with("asp::");
        match parse_level(level) {
            Some(level) if is_ours || level == LevelFilter::OFF => {
                targets = targets.with_target(module, level);
            }
            _ => {
                let message = format!("{VARIABLE} has `{directive}`");
                return Err(Error::new(ErrorKind::Usage, message)
                    .hint("write `debug` or `trace`, or name a module, as in `asp::store=trace`"));
            }
        }
    }
    Ok(targets)
}

/// A number counts like `-v`. To `tracing`, 1 would mean errors only, of which asp logs none.
fn parse_level(text: &str) -> Option<LevelFilter> {
    match text.parse::<u8>() {
        Ok(0) => Some(LevelFilter::OFF),
        Ok(1) => Some(LevelFilter::DEBUG),
        Ok(_) => Some(LevelFilter::TRACE),
        Err(_) if text.is_empty() => None,
        Err(_) => text.parse().ok(),
    }
}
