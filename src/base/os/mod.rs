//! Every call that is particular to Unix. A port to another system starts here.

pub(crate) mod bytes;
pub(crate) mod fs;
pub(crate) mod output;
pub(crate) mod process;
pub(crate) mod process_tree;
pub(crate) mod signals;
pub(crate) mod stops;
pub(crate) mod terminal;
