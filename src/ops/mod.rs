//! What the commands do. Each returns a report that can be printed or serialised.

pub(crate) mod add;
pub(crate) mod build;
pub(crate) mod change;
mod conflict;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod edit;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod gc;
pub(crate) mod import;
pub(crate) mod inspect;
pub(crate) mod install;
pub(crate) mod layers;
pub(crate) mod marketplace;
pub(crate) mod outdated;
pub(crate) mod prepare;
pub(crate) mod publish;
mod relay;
pub(crate) mod remove;
pub(crate) mod repo;
pub(crate) mod resolution;
pub(crate) mod run;
pub(crate) mod scaffold;
pub(crate) mod search;
pub(crate) mod verify;
pub(crate) mod yank;
