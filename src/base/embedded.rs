//! Files that the build puts into the binary.

/// A hash of the source and its dependencies' versions. What asp generates is keyed by it, so one
/// build never reuses another's output.
pub(crate) const BUILD: &str = env!("ASP_BUILD");

/// Paths and contents, sorted by path.
type Files = &'static [(&'static str, &'static [u8])];

pub(crate) const REGISTRY_TEMPLATE: Files =
    include!(concat!(env!("OUT_DIR"), "/registry-template.rs"));
pub(crate) const BUILTIN_SPACES: Files = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));
