//! Completes a lock with the exact versions of the packages that its servers start.

use std::hash::Hash;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::minimum_age::Ageing;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::parallel;
use crate::model::age::Waiting;
use crate::model::dependencies::Dependencies;
use crate::model::lock::{Lock, LockedSpace, SpaceKey};
use crate::model::package::{Ecosystem, PackageVersion, Requirement, ServerPins};
use crate::model::package_set::PackageSet;
use crate::resolve::catalog::GitCatalog;
use crate::resolve::servers::own_packages::OwnPackages;
use crate::resolve::servers::{self, Query};
use crate::resolve::solver::Unpin;
use crate::space::launchers::{self, CommandLine};
use crate::space::servers::{NamedServer, Server};
use crate::space::{Space, server_packages};

type Answers = IndexMap<Query, ServerPins>;

/// Which spaces are searched for packages that have no pin yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Searched {
    /// A run must not rewrite a lock that an earlier release wrote, or wait for a registry again.
    ChangedSpaces,
    AllSpaces,
}

pub(in crate::ops) struct Pinning<'a, 'c> {
    pub ctx: &'a Context,
    pub project: &'a Path,
    pub catalog: &'a GitCatalog<'c>,
    pub previous: Option<&'a Lock>,
    pub unpin: &'a Unpin,
    pub searched: Searched,
    /// Unset where only the versions are of interest, since the rest takes seconds.
    pub locks_dependencies: bool,
}

impl Pinning<'_, '_> {
    /// The entries come with the pins that they had. What cannot be pinned costs a warning.
    pub fn complete(
        &self,
        lock: &mut Lock,
        targets: &[String],
        mut ageing: Option<&mut Ageing>,
    ) -> Result<()> {
        let mut keys = IndexSet::new();
        for target in targets.iter().filter_map(|name| lock.targets.get(name)) {
            keys.extend(target.load_order.iter().cloned());
        }
        keys.retain(|key| self.is_searched(lock, key));
        let keys: Vec<SpaceKey> = keys.into_iter().collect();
        let stored = self.catalog.store(&keys)?;
        let servers = parallel::map(&stored, |stored| launched_servers(&stored.space))?;
        let own = if servers
            .iter()
            .flatten()
            .any(|it| it.line.ecosystem == Ecosystem::Npm)
        {
            OwnPackages::read(self.project)?
        } else {
            OwnPackages::default()
        };
        let needs = servers.iter().map(|servers| queries(servers, &own));
        let needs: Vec<Vec<Query>> = needs.collect();

        let mut unknown = IndexSet::new();
        for (key, queries) in keys.iter().zip(&needs) {
            let pins = &lock.spaces[key].servers;
            unknown.extend(
                queries
                    .iter()
                    .filter_map(|query| self.open(key, query, pins)),
            );
        }
        let found = self.look_up(unknown)?;
        let old_enough = match &ageing {
            Some(ageing) => self.old_enough(&found, &ageing.age.cutoff())?,
            None => Answers::new(),
        };
        for (key, queries) in keys.iter().zip(&needs) {
            let entry = &mut lock.spaces[key];
            let mut pins = ServerPins::new();
            for query in queries {
                let asked = self.open(key, query, &entry.servers);
                for wanted in loose(query) {
                    let answer = |answers| version_in(answers, asked.as_ref(), wanted);
                    let (old, mut new) = (entry.servers.get(wanted), answer(&found));
                    if let Some((ageing, newest)) = ageing.as_deref_mut().zip(new) {
                        new = Some(hold_back(ageing, wanted, old, answer(&old_enough), newest));
                    }
                    pins.extend(new.or(old).map(|version| (wanted.clone(), version.clone())));
                }
            }
            if entry.servers != pins {
                entry.servers = pins;
                lock.set_lowest_version();
            }
        }
        if !self.locks_dependencies {
            return Ok(());
        }
        let sets = keys.iter().zip(&servers).map(|(key, servers)| {
            let pins = &lock.spaces[key].servers;
            (
                key,
                servers.iter().filter_map(|it| it.set(pins, &own)).collect(),
            )
        });
        let (sets, cutoff) = (Vec::from_iter(sets), ageing.map(|it| it.age.cutoff()));
        self.lock_dependencies(lock, &sets, cutoff.as_deref())
    }

    /// The query with each pin that stays in its package's place. `None` if nothing is left to ask.
    fn open(&self, key: &SpaceKey, query: &Query, pins: &ServerPins) -> Option<Query> {
        let settle = |wanted: &mut Requirement| {
            if let Some(version) = pins.get(wanted).filter(|_| !self.moves(key, &wanted.name)) {
                *wanted = wanted.at(version);
            }
        };
        let mut query = query.clone();
        match &mut query {
            Query::Npm(wanted) => settle(wanted),
            Query::Pypi { packages, .. } => packages.iter_mut().for_each(|(it, _)| settle(it)),
        }
        (!loose(&query).is_empty()).then_some(query)
    }

    pub(super) fn moves(&self, key: &SpaceKey, package: &String) -> bool {
        self.unpin.covers(key)
            || matches!(self.unpin, Unpin::Named(names) if names.contains(package))
    }

    pub(super) fn moves_any(&self, key: &SpaceKey, dependencies: &Dependencies) -> bool {
        let mut all = dependencies.hashes.keys();
        self.unpin.covers(key) || all.any(|it| self.moves(key, &it.name))
    }

    fn is_searched(&self, lock: &Lock, key: &SpaceKey) -> bool {
        let before = self.previous.and_then(|lock| lock.spaces.get(key));
        let entry = &lock.spaces[key];
        let is_same = |before: &LockedSpace| before.integrity == entry.integrity;
        self.searched == Searched::AllSpaces
            || !before.is_some_and(is_same)
            || self.unpin.covers(key)
            || entry
                .servers
                .keys()
                .any(|wanted| self.moves(key, &wanted.name))
            || entry
                .server_packages
                .values()
                .any(|it| self.moves_any(key, it))
    }

    /// For each query that was answered, the newest versions that were published by `cutoff`.
    fn old_enough(&self, found: &Answers, cutoff: &str) -> Result<Answers> {
        self.ask(
            found.keys().cloned().collect(),
            Some(cutoff),
            |names, error| {
                format!(
                    "no version of the server package {names} is known to be old enough: {error}"
                )
            },
        )
    }

    fn look_up(&self, queries: IndexSet<Query>) -> Result<Answers> {
        self.ask(queries, None, |names, error| {
            format!(
                "no version of the server package {names} could be looked up, so unless the lock \
                 has one it runs unpinned: {error}; `asp install` tries again"
            )
        })
    }

    fn ask(
        &self,
        queries: IndexSet<Query>,
        cutoff: Option<&str>,
        warning: fn(&str, Error) -> String,
    ) -> Result<Answers> {
        let (ctx, project) = (self.ctx, self.project);
        let newest = |query: &Query| servers::newest(ctx, project, query, cutoff);
        let doing = "Pinning the servers' packages";
        ask_each(ctx, doing, 8, queries, newest, |query, error| {
            let names = loose(query).into_iter().map(ToString::to_string);
            warning(&Vec::from_iter(names).join(" with "), error)
        })
    }
}

/// Asks a package manager all `questions`, `threads` at once. One that fails costs a `warning`.
pub(super) fn ask_each<Q: Hash + Eq + Sync, A: Send>(
    ctx: &Context,
    doing: &str,
    threads: usize,
    questions: IndexSet<Q>,
    ask: impl Fn(&Q) -> Result<A> + Sync,
    warning: impl Fn(&Q, Error) -> String,
) -> Result<IndexMap<Q, A>> {
    let mut found = IndexMap::new();
    if questions.is_empty() {
        return Ok(found);
    }
    let (activity, questions) = (ctx.reporter.activity(doing), Vec::from_iter(questions));
    // The threads only wait for other programs.
    let answers = parallel::map_on(threads, &questions, |question| Ok(ask(question)))?;
    drop(activity);
    for (question, answer) in questions.into_iter().zip(answers) {
        match answer {
            Ok(answer) => {
                found.insert(question, answer);
            }
            Err(error) => ctx.warn(warning(&question, error)),
        }
    }
    Ok(found)
}

fn loose(query: &Query) -> Vec<&Requirement> {
    let mut all = query.requirements();
    all.retain(|wanted| wanted.exact_version().is_none());
    all
}

fn version_in<'a>(
    answers: &'a Answers,
    query: Option<&Query>,
    wanted: &Requirement,
) -> Option<&'a PackageVersion> {
    answers.get(query?)?.get(wanted)
}

/// The version to pin in place of `newest`. Waiting never moves a pin backwards.
fn hold_back<'v>(
    ageing: &mut Ageing,
    wanted: &Requirement,
    locked: Option<&'v PackageVersion>,
    old_enough: Option<&'v PackageVersion>,
    newest: &'v PackageVersion,
) -> &'v PackageVersion {
    // The user's own settings may make `newest` the older of the two.
    if locked == Some(newest) || old_enough.is_some_and(|old| old.rank() >= newest.rank()) {
        return newest;
    }
    let waiting = Waiting {
        name: wanted.to_string(),
        version: newest.to_string(),
        minimum_age: ageing.age.clone(),
        first_seen: None,
        needs: None,
    };
    if !ageing.waiting.contains(&waiting) {
        ageing.waiting.push(waiting);
    }
    let best = locked.into_iter().chain(old_enough);
    best.max_by_key(|version| version.rank())
        .unwrap_or_else(|| {
            ageing.too_young.push(format!("{wanted} {newest}"));
            newest
        })
}

/// A server that a launcher starts.
struct Launched {
    server: Server,
    line: CommandLine,
    /// Whether it starts among its plugin's own Node packages, which npx prefers.
    has_own_packages: bool,
}

impl Launched {
    fn is_public(&self, wanted: &Requirement, own: &OwnPackages) -> bool {
        let is_plugins = self.has_own_packages && wanted.constraint.is_empty();
        !is_plugins && !own.has(wanted)
    }

    /// What it installs with these pins, if asp can start it.
    fn set(&self, pins: &ServerPins, own: &OwnPackages) -> Option<PackageSet> {
        let mut server = self.server.clone();
        launchers::pin(&mut server, pins);
        let mut mentions = self.line.mentions.iter();
        server_packages::named_by(&server)
            .filter(|_| mentions.all(|it| self.is_public(&it.requirement, own)))
    }
}

/// Those of a space, for any harness.
fn launched_servers(space: &Space) -> Result<Vec<Launched>> {
    let (usual, variants) = space.contents()?;
    let mut all = Vec::new();
    for contents in variants.iter().map(|(_, it)| it).chain([&usual]) {
        for NamedServer { server, .. } in &contents.servers {
            all.extend(launchers::command_line(server).map(|line| Launched {
                server: server.clone(),
                has_own_packages: line.ecosystem == Ecosystem::Npm
                    && contents.packages.is_some()
                    && server.cwd.is_some(),
                line,
            }));
        }
    }
    Ok(all)
}

/// What to ask for one space. It has one pin for each package, so lines that share one are joined.
fn queries(servers: &[Launched], own: &OwnPackages) -> Vec<Query> {
    let mut queries = Vec::new();
    for launched @ Launched { line, .. } in servers {
        let packages = line.mentions.iter();
        let packages = packages.filter(|it| launched.is_public(&it.requirement, own));
        let packages = packages.map(|it| (it.requirement.clone(), it.extras.clone()));
        if line.ecosystem == Ecosystem::Npm {
            queries.extend(packages.map(|(wanted, _)| Query::Npm(wanted)));
            continue;
        }
        let (mut joined, mut version) = (IndexSet::<_>::from_iter(packages), line.python.clone());
        queries.retain(|query| {
            let is_shared = |wanted: &&Requirement| joined.iter().any(|(it, _)| it == *wanted);
            if let Query::Pypi { packages, python } = query
                && loose(query).iter().any(is_shared)
            {
                joined.extend(packages.iter().cloned());
                version = version.take().or(python.clone());
                return false;
            }
            true
        });
        queries.push(Query::Pypi {
            packages: joined.into_iter().collect(),
            python: version,
        });
    }
    queries
}
