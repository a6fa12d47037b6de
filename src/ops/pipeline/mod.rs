//! The steps from a manifest to a bundle, which the commands share.

pub(in crate::ops) mod agent_files;
pub(crate) mod argument;
pub(in crate::ops) mod base_policy;
pub(crate) mod cases;
pub(crate) mod conflict;
mod dependency_diff;
pub(crate) mod gc_roots;
pub(in crate::ops) mod import_record;
pub(crate) mod install;
pub(crate) mod layers;
pub(crate) mod lock_diff;
mod minimum_age;
pub(super) mod pin_rules;
pub(crate) mod prepare;
pub(crate) mod resolution;
mod server_dependencies;
pub(crate) mod server_pins;
pub(crate) mod sources;
pub(crate) mod sync_record;
pub(crate) mod synced;
pub(crate) mod team;
pub(crate) mod trust;
