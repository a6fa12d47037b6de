//! This machine: its environment, files, locks and processes, and the error type.

pub(crate) mod arguments;
pub(crate) mod context;
pub(crate) mod digest;
pub(crate) mod embedded;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod hidden;
pub(crate) mod home;
pub(crate) mod invalid;
pub(crate) mod json;
pub(crate) mod junit;
pub(crate) mod limits;
pub(crate) mod line_ends;
pub(crate) mod locks;
pub(crate) mod log;
pub(crate) mod os;
pub(crate) mod package_manager;
pub(crate) mod parallel;
#[cfg(test)]
pub(crate) mod properties;
pub(crate) mod sarif;
pub(crate) mod seal;
pub(crate) mod shell;
pub(crate) mod sqlite;
pub(crate) mod syntax;
pub(crate) mod told;
pub(crate) mod trash;
pub(crate) mod user_file;
pub(crate) mod wording;
