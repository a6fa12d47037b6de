//! From references to verified pins.

pub(crate) mod catalog;
pub(crate) mod registry;
pub(crate) mod solver;
pub(crate) mod source;
