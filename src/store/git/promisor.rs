//! The remote that has promised a partial clone (`git clone --filter`) the objects that it lacks.
//!
//! Each fetch is a new connection, so it takes along what is expected to be read next.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::command::Git;
use super::object::ObjectId;
use super::remote::unreachable;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};

/// After so many fetches, the rest of a commit is likely to cost less than more connections.
const MAX_SMALL_FETCHES: usize = 4;

type Fetch = dyn Fn(&[ObjectId]) -> Result<()> + Send + Sync;

pub(super) struct Promisor {
    fetch: Box<Fetch>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    expected: Vec<ObjectId>,
    /// All files of the commit that is being read, if there is only one.
    rest: Vec<ObjectId>,
    fetches: usize,
    failure: Option<Error>,
}

impl Promisor {
    pub fn new(fetch: impl Fn(&[ObjectId]) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            fetch: Box::new(fetch),
            state: Mutex::default(),
        }
    }

    /// For a clone in `dir` that the user has made.
    pub fn of_clone(ctx: &Context, dir: &Path, remote: String) -> Self {
        let (ctx, dir) = (ctx.clone(), dir.to_owned());
        Self::new(move |ids| {
            let shown = dir.display();
            if ctx.offline {
                let message = format!(
                    "{shown} is a partial clone that must fetch some files first, \
                     and --offline forbids that"
                );
                return Err(Error::new(ErrorKind::Offline, message)
                    .hint("run the command once without --offline"));
            }
            Git::new(&ctx, &dir)
                .config("core.fsmonitor=false")
                .config("gc.auto=0")
                .config("maintenance.auto=false")
                .fetching_objects(&remote, ids)
                .run_networked(&format!("Fetching files into {shown}"), None)?
                .map_err(|stderr| {
                    unreachable(format!("the remote of the partial clone {shown}"), &stderr)
                })?;
            Ok(())
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the next fetch bring `ids` too, if there is a next one.
    pub fn expect(&self, ids: Vec<ObjectId>) {
        self.state().expected.extend(ids);
    }

    /// Names what a fetch brings once there have been too many.
    pub fn fall_back_on(&self, ids: Vec<ObjectId>) {
        self.state().rest = ids;
    }

    /// Fetches those of `ids` that are missing. After one failure it does not try again.
    pub fn provide(
        &self,
        mut ids: Vec<ObjectId>,
        is_missing: impl Fn(&ObjectId) -> bool,
    ) -> Result<()> {
        let mut state = self.state();
        ids.retain(&is_missing);
        if ids.is_empty() {
            return Ok(());
        }
        state.failure.clone().map_or(Ok(()), Err)?;
        state.fetches += 1;
        let mut more = std::mem::take(&mut state.expected);
        if state.fetches > MAX_SMALL_FETCHES {
            more.append(&mut state.rest);
        }
        ids.extend(more.into_iter().filter(is_missing));
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(*id));
        (self.fetch)(&ids).inspect_err(|error| state.failure = Some(error.clone()))
    }

    pub fn failure(&self) -> Option<Error> {
        self.state().failure.clone()
    }
}

impl Git<'_> {
    /// The command that git itself uses when it misses objects.
    pub(super) fn fetching_objects(self, remote: &str, ids: &[ObjectId]) -> Self {
        let lines: String = ids.iter().map(|id| format!("{id}\n")).collect();
        self.config("fetch.negotiationAlgorithm=noop")
            .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
            .args(["--no-recurse-submodules", "--filter=blob:none", "--stdin"])
            .args(["--", remote])
            .input(lines)
    }
}
