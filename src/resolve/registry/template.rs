//! A new registry from the embedded `registry-template/`.
//!
//! Locks pin its commit, so it must be the same on every machine and in every release.

use std::path::Path;

use super::dist_tags::DIST_TAGS;
use crate::base::context::Context;
use crate::base::embedded::REGISTRY_TEMPLATE;
use crate::base::error::Result;
use crate::base::files;
use crate::store::git::seed::{Seed, SeedTag};

/// The one space in the template, which teaches an agent to use asp.
const MANAGER: &str = "agent-spaces-manager";

/// Whether `dir` is missing or empty.
pub(crate) fn is_vacant(dir: &Path) -> Result<bool> {
    Ok(files::children(dir)?.is_empty())
}

pub(crate) fn create(ctx: &Context, dir: &Path, with_manager: bool) -> Result<()> {
    files::publish(dir, |staging| {
        seed(with_manager).create_repository(ctx, staging)
    })
}

/// Gives an empty repository the template as its first commit.
pub(crate) fn fill(ctx: &Context, dir: &Path, with_manager: bool) -> Result<()> {
    seed(with_manager).commit(ctx, dir)
}

fn seed(with_manager: bool) -> Seed<'static> {
    let mut seed = Seed {
        message: "Create the registry\n",
        files: REGISTRY_TEMPLATE.to_vec(),
        tag: None,
    };
    if with_manager {
        seed.tag = Some(SeedTag {
            name: format!("space/{MANAGER}/v1.0.0"),
            message: format!("{MANAGER} 1.0.0\n"),
        });
        return seed;
    }
    seed.files.retain(|(path, _)| !path.starts_with("spaces/"));
    for (path, content) in &mut seed.files {
        if *path == DIST_TAGS {
            *content = b"{}\n";
        }
    }
    seed
}
