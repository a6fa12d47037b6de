//! From references to verified pins.
//!
//! The [`solver`] does no I/O, and asks its questions of a catalog. The real [`catalog`] answers
//! them from the [`registry`], from any other git repository ([`source`]), and from folders.

pub(crate) mod catalog;
pub(crate) mod registry;
pub(crate) mod servers;
pub(crate) mod solver;
pub(crate) mod source;
