//! Completes a lock with everything that its servers' pinned packages install.

use indexmap::{IndexMap, IndexSet};

use super::server_pins::{Pinning, ask_each};
use crate::base::error::Result;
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
        let found = self.resolve_all(open, cutoff)?;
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
        sets: IndexSet<&'s PackageSet>,
        cutoff: Option<&str>,
    ) -> Result<IndexMap<&'s PackageSet, Dependencies>> {
        let (ctx, project) = (self.ctx, self.project);
        let resolve = |set: &&PackageSet| dependencies::resolve(ctx, project, set, cutoff);
        let doing = "Locking the servers' dependencies";
        ask_each(ctx, doing, 4, sets, resolve, |set, error| {
            format!(
                "the dependencies of {set} could not be looked up, so unless the lock has \
                 them its launcher chooses them: {error}; `asp install` tries again"
            )
        })
    }
}
