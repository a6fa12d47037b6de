//! The coding agents that asp launches. Everything particular to one lives in its module.
//!
//! An adapter turns a composition into files ([`draft`]), and those files and a user's options
//! into a command ([`launch`]). It also reads the harness's event stream ([`stream`]), speaks its
//! dialect of hooks, and knows where its users keep their own set-up ([`setup`]).

mod adapters;
pub(crate) mod bundle;
pub(crate) mod commands;
pub(crate) mod draft;
mod generated_home;
pub(crate) mod hook;
pub(crate) mod importable;
pub(crate) mod launch;
pub(crate) mod plugin_folder;
pub(crate) mod profile;
pub(crate) mod program;
pub(crate) mod stream;

use std::path::Path;

use serde_json::Value;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::syntax::JsonObject;
use crate::harness::hook::{Dispatch, Payload, Verdict};
use crate::model::options::{HarnessId, Scope};
use crate::space::hooks::Event;
use adapters::{claude, codex, copilot, pi};
pub(crate) use copilot::furnish_workspace;
use draft::Draft;
pub(crate) use generated_home::{SESSIONS, handed_on};
use launch::{Launch, Plan};
use profile::Profile;
use program::Program;

pub(crate) trait Harness: Sync {
    fn profile(&self) -> &'static Profile;

    /// Adds the bundle's files to the draft.
    fn render(&self, draft: &mut Draft) -> Result<()>;

    /// Writes what a launch needs beside the bundle, and returns its command.
    fn plan(&self, launch: &Launch) -> Result<Plan>;

    /// How to start the harness, if it is installed.
    fn program(&self, ctx: &Context) -> Result<Option<Program>> {
        Ok(program::locate(ctx, self.profile())?.map(Program::direct))
    }

    /// The npm packages that must be installed with it on this machine.
    fn companions(&self, _ctx: &Context) -> Result<Vec<&'static str>> {
        Ok(Vec::new())
    }

    /// Reads the output of a launch in [`launch::Mode::Stream`].
    fn conversation(&self, launch: &Launch) -> Result<Box<dyn stream::Conversation>>;

    /// For a harness that cannot print its answer alone: changes `plan` to print events, and returns their reader.
    fn answer_events(&self, _plan: &mut Plan) -> Option<Box<dyn stream::Conversation>> {
        None
    }

    /// What its stream reports while it runs.
    fn meters(&self, _ctx: &Context) -> stream::Meters {
        stream::Meters {
            turns: true,
            tokens: true,
        }
    }

    /// The folder that it works in, if it started this process in another.
    fn host_directory(&self, _ctx: &Context) -> Result<Option<std::path::PathBuf>> {
        Ok(None)
    }

    /// `None` if it runs Claude-style hooks by itself.
    fn dialect(&self) -> Option<&dyn HookDialect>;

    /// Whether a login or provider is set up, as far as files and variables show.
    fn has_login(&self, ctx: &Context) -> Result<bool>;

    /// What a user keeps for this harness in their home, or in `project`.
    fn setup(&self, ctx: &Context, scope: Scope, project: &Path) -> Result<importable::Setup>;
}

/// Translates between a harness's hooks and Claude Code's.
pub(crate) trait HookDialect {
    /// One native call can be several of Claude's, as with a patch that touches many files.
    fn payloads(&self, dispatch: &Dispatch, native: JsonObject) -> Result<Vec<Payload>>;

    fn reply(&self, event: &Event, verdict: Verdict) -> Value;
}

pub(crate) fn adapter(id: HarnessId) -> &'static dyn Harness {
    match id {
        HarnessId::Claude | HarnessId::ClaudeAgentSdk => &claude::Claude,
        HarnessId::Codex => &codex::Codex,
        HarnessId::Pi => &pi::Pi::Cli,
        HarnessId::PiSdk => &pi::Pi::Sdk,
        HarnessId::Copilot => &copilot::Copilot,
    }
}

/// The harness of the agent that started this process, else the first that is installed.
pub(crate) fn for_delegation(ctx: &Context) -> Result<HarnessId> {
    if let Some(named) = ctx.var("ASP_HARNESS") {
        return Ok(named.parse()?);
    }
    let is_host = |id: &HarnessId| {
        adapter(*id)
            .profile()
            .host_variables
            .iter()
            .any(|name| ctx.var(name).is_some())
    };
    // Others imitate Claude Code's variables, so it is asked last.
    if let Some(host) = HarnessId::ALL.into_iter().rev().find(is_host) {
        return Ok(host.base());
    }
    for id in HarnessId::ALL {
        if program::locate(ctx, adapter(id).profile())?.is_some() {
            return Ok(id);
        }
    }
    Ok(HarnessId::default())
}
