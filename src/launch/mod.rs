//! From a bundle to a command: what all adapters need to describe a launch, and what writes it.

pub(crate) mod ambient;
pub(crate) mod bun_engine;
pub(crate) mod class;
mod command;
mod confine;
pub(crate) mod guard_file;
pub(crate) mod history;
pub(crate) mod home;
pub(crate) mod login;
pub(crate) mod login_method;
mod login_variables;
mod needs;
pub(crate) mod npm_launcher;
mod options;
pub(crate) mod package;
mod plan;
pub(crate) mod profile;
pub(crate) mod program;
pub(crate) mod provider;
mod request;
pub(crate) mod secrets;
pub(crate) mod serve;
mod site;
pub(crate) mod stream;
pub(crate) mod subcommands;
pub(crate) mod user_folder;

pub(crate) use command::HarnessCommand;
pub(crate) use needs::Needs;
pub(crate) use options::{Mode, Options, Resume};
pub(crate) use plan::{Argument, EnvValue, Plan};
pub(crate) use request::{Launch, check_access};
pub(crate) use site::Site;
