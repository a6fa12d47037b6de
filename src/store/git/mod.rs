//! The doors to git. `gix` reads objects; system git does network work and commits, so that
//! the user's credential helpers, SSH settings and signing apply.

mod checkout;
mod command;
mod mirror;
mod repo;

pub(crate) use checkout::Checkout;
pub(crate) use command::Git;
pub(crate) use mirror::{Extent, Mirror};
pub(crate) use repo::{GitVolume, Repo, SharedRepo};
