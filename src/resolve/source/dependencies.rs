//! The plugins that a plugin needs from its own marketplace.

use super::discover::{Installable, Location, SourceIndex};
use crate::base::error::Result;
use crate::base::limits;
use crate::model::id::Id;
use crate::space::plugin::{self, PluginManifest};
use crate::store::volume::Volume;

impl SourceIndex<'_> {
    /// The entries of the same marketplace that the plugin `id` needs, each after its own.
    pub fn dependencies(&self, id: &Id) -> Result<Vec<Id>> {
        let entries = self.marketplace_entries()?;
        let mut order = Vec::new();
        self.add_dependencies(&entries, id, &mut vec![id.clone()], &mut order)?;
        self.commit.repo.check_fetches()?;
        Ok(order)
    }

    fn add_dependencies(
        &self,
        entries: &[Installable],
        id: &Id,
        seen: &mut Vec<Id>,
        order: &mut Vec<Id>,
    ) -> Result<()> {
        let Some(plugin) = entries.iter().find(|entry| entry.is_called(id)) else {
            return Ok(());
        };
        if let Location::Here(path) = &plugin.location {
            self.commit.expect(path)?;
        }
        let read = |file: &str| match (&plugin.location, &plugin.entry) {
            (_, Some(entry)) if file == plugin::ENTRY => Ok(Some(serde_json::to_string(entry)?)),
            (Location::Here(path), _) => self
                .commit
                .read_text(&path.join(file), limits::CONFIG_BYTES),
            _ => Ok(None),
        };
        // A broken manifest is reported when the plugin is added.
        let manifest = PluginManifest::read(&self.base, &read).unwrap_or_default();
        for (name, _) in manifest.dependencies() {
            let id = Id::derive(name);
            let is_listed = entries.iter().any(|entry| entry.is_called(&id));
            if is_listed && !seen.contains(&id) && seen.len() < limits::DEPENDENCY_DEPTH {
                seen.push(id.clone());
                self.add_dependencies(entries, &id, seen, order)?;
                order.push(id);
            }
        }
        Ok(())
    }
}
