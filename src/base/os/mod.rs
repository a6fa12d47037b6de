//! Every call that is particular to Unix.

pub(crate) mod process_tree;
