//! Everything that knows git: its command lines, its messages and the `gix` library.
//!
//! `gix` reads refs and objects inside the process, which keeps a cold install fast. The system's
//! git does all writing and network work, so that the user's credential helpers and SSH settings
//! apply. It also lists the refs of a reftable.

mod changes;
mod checkout;
mod command;
mod expected;
mod file_list;
mod filtered;
mod for_sandbox;
mod fresh;
mod ignore;
mod job_history;
mod job_repository;
mod job_settings;
pub(crate) mod lfs;
mod local;
mod local_files;
mod mirror;
mod object;
mod promisor;
mod reftable;
pub(crate) mod remote;
mod replacement;
mod repo;
mod review_view;
mod revision;
mod scratch;
pub(crate) mod seed;
mod submodules;
mod tracked;
mod trees;
mod working_files;

pub(crate) use changes::{DiffPiece, DiffRange};
pub(crate) use checkout::{Checkout, commits_lf_line_ends};
pub(crate) use command::version;
pub(crate) use file_list::FileList;
pub(crate) use for_sandbox::{hooks_path, is_as_committed, skip_in_index, submodule_folders};
pub(crate) use fresh::commit_afresh;
pub(crate) use ignore::Ignored;
pub(crate) use job_repository::{Branches, JobRepository, forget_worktree, repair_worktree};
pub(crate) use local::{LocalRepo, RefUpdate};
pub(crate) use local_files::{conflict_stages, exclude};
pub(crate) use mirror::{Extent, Mirror};
pub(crate) use object::{FileMode, ObjectId};
pub(crate) use repo::{Commit, Repo, SharedRepo, TreeEntry};
pub(crate) use scratch::scratch_repository;
pub(crate) use tracked::{Tracking, list_tracked};
pub(crate) use trees::{Change, FileStat, Merged, Side};
pub(crate) use working_files::{Originals, copy as copy_file};
