//! Completes a lock with everything that its servers' pinned packages install.

use indexmap::{IndexMap, IndexSet};

use super::server_pins::Pinning;
use crate::base::error::Result;
use crate::base::parallel;
use crate::model::dependencies::{Dependencies, ServerPackages};
use crate::model::lock::{Lock, SpaceKey};
use crate::model::package_set::PackageSet;
use crate::resolve::servers::dependencies;

impl Pinning<'_, '_> {
    /// `needs` has the sets of each space. One that cannot be resolved costs a warning.
    pub(super) fn lock_dependencies(
        &self,
        lock: &mut Lock,
        needs: &[(&SpaceKey, Vec<PackageSet>)],
        cutoff: Option<&str>,
    ) -> Result<()> {
        let is_open = |lock: &Lock, key: &SpaceKey, set: &PackageSet| {
            let old = lock.spaces[key].server_packages.get(&set.to_string());
            old.is_none_or(|old| self.moves_any(key, old))
        };
        let mut open = IndexSet::new();
        for (key, sets) in needs {
            open.extend(sets.iter().filter(|set| is_open(lock, key, set)));
        }
        let found = self.resolve_all(&Vec::from_iter(open), cutoff)?;
        for (key, sets) in needs {
            let mut packages = ServerPackages::new();
            for set in sets {
                let new = found.get(set).filter(|_| is_open(lock, key, set));
                let old = lock.spaces[*key].server_packages.get(&set.to_string());
                packages.extend(new.or(old).map(|it| (set.to_string(), it.clone())));
            }
            if lock.spaces[*key].server_packages != packages {
                lock.spaces[*key].server_packages = packages;
                lock.set_lowest_version();
            }
        }
        Ok(())
    }

    fn resolve_all<'s>(
        &self,
        sets: &[&'s PackageSet],
        cutoff: Option<&str>,
    ) -> Result<IndexMap<&'s PackageSet, Dependencies>> {
        let mut found = IndexMap::new();
        if sets.is_empty() {
            return Ok(found);
        }
        let (ctx, project) = (self.ctx, self.project);
        let activity = ctx.reporter.activity("Locking the servers' dependencies");
        let answers = parallel::map_on(4, sets, |set| {
            Ok(dependencies::resolve(ctx, project, set, cutoff))
        })?;
        drop(activity);
        for (set, answer) in sets.iter().zip(answers) {
            match answer {
                Ok(dependencies) => {
                    found.insert(*set, dependencies);
                }
                Err(error) => ctx.warn(format!(
                    "the dependencies of {set} could not be looked up, so unless the lock has \
                     them its launcher chooses them: {error}; `asp install` tries again"
                )),
            }
        }
        Ok(found)
    }
}
