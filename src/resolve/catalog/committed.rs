//! The files of a pinned commit, in the form that the lock's hash stands for.
//!
//! A new pin gets all that a recursive clone has. The hash of an existing one may be of less: of
//! the commit without its submodules, or with its Git LFS pointers. Those forms are tried first.

use std::path::Path;

use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::external::External;
use crate::model::id::space_path;
use crate::model::lock::{Integrity, Layout};
use crate::model::pin::Pin;
use crate::model::project::LOCK;
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::model::url::GitUrl;
use crate::resolve::source::Sources;
use crate::resolve::source::assembly::Assembly;
use crate::resolve::source::layout::{self, LinkedFiles};
use crate::store::git::{Commit, FileMode, Repo};
use crate::store::integrity;
use crate::store::listing::Listing;
use crate::store::snapshot::Inventory;
use crate::store::volume::Volume;

/// How people tell Git LFS to leave pointers as they are.
const SKIP_LFS: &str = "GIT_LFS_SKIP_SMUDGE";

pub(super) struct Committed {
    pub inventory: Inventory,
    pub left_out: Vec<String>,
    pub hash: Integrity,
    pub external: External,
    /// Reads the inventory's files.
    pub repo: Repo,
}

impl Committed {
    /// `url` is the address of the commit's repository.
    pub fn read(
        ctx: &Context,
        sources: &Sources,
        pin: &Pin,
        commit: &Commit,
        url: &GitUrl,
    ) -> Result<Self> {
        if let Some(locked) = Self::without_external(ctx, pin, commit)? {
            return Ok(locked);
        }
        let assembly = Assembly::new(sources, commit, url)?;
        let Some(mut listing) = list(&assembly, pin, LinkedFiles::Included)? else {
            let message = format!(
                "the commit {} has no space at `{}`",
                commit.id.short(),
                pin.path()
            );
            return Err(Error::new(ErrorKind::NotFound, message)
                .hint("check the id, and that its space.toml is committed"));
        };
        let hashed =
            |listing: &Listing| Self::new(ctx, pin, listing, assembly.external(), &assembly.repo);
        let with_pointers = hashed(&listing)?;
        let takes_pointers = match &pin.expected {
            Some(expected) => *expected == with_pointers.hash,
            None => matches!(ctx.var(SKIP_LFS), Some("1" | "true" | "yes" | "on")),
        };
        if takes_pointers {
            return Ok(with_pointers);
        }
        assembly
            .fetch_lfs_files(&mut listing)
            .map_err(|error| match pin.expected {
                Some(_) => error,
                None => error.hint(format!(
                    "with {SKIP_LFS}=1, the space is locked without these files"
                )),
            })?;
        let whole = match assembly.external().lfs.is_empty() {
            true => with_pointers,
            false => hashed(&listing)?,
        };
        match &pin.expected {
            Some(expected) if *expected != whole.hash => Err(mismatch(pin, expected, &whole.hash)),
            _ => Ok(whole),
        }
    }

    /// The commit's own files, if the lock has their hash.
    fn without_external(ctx: &Context, pin: &Pin, commit: &Commit) -> Result<Option<Self>> {
        let Some(expected) = &pin.expected else {
            return Ok(None);
        };
        // A lock that has a skill's hash without its linked files stays valid too.
        let is_skill = pin
            .source()
            .is_some_and(|source| source.layout == Layout::Skill);
        let forms = is_skill.then_some(LinkedFiles::LeftOut).into_iter();
        for linked_files in forms.chain([LinkedFiles::Included]) {
            let Some(listing) = list(commit, pin, linked_files)? else {
                continue;
            };
            let mut found = Self::new(ctx, pin, &listing, External::default(), &commit.repo)?;
            if found.hash == *expected
                || (pin.source().is_none()
                    && integrity::commit_matches(&listing.original, expected)?)
            {
                found.hash = expected.clone();
                // The lock was made without `.gitmodules`, and stays valid if that is broken.
                if listing
                    .original
                    .iter()
                    .any(|file| file.mode == FileMode::Submodule)
                    && commit
                        .submodules()
                        .is_ok_and(|declared| !declared.is_empty())
                {
                    let id = &pin.id;
                    found.left_out.push(format!(
                        "`asp upgrade {id}` fetches and locks its submodules"
                    ));
                }
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn new(
        ctx: &Context,
        pin: &Pin,
        listing: &Listing,
        external: External,
        repo: &Repo,
    ) -> Result<Self> {
        repo.check_fetches()?;
        let inventory = Inventory::in_repo(ctx, listing.included.clone(), repo)?;
        // A registry's space has the original's hash, which skips some files and has variants. The
        // original knows neither sources nor external parts, so there the hash is of all the files.
        let hash = if pin.source().is_none() && external.is_empty() {
            integrity::hash_commit(&listing.original)?
        } else {
            format!("sha256:{}", inventory.hash()).parse()?
        };
        Ok(Self {
            inventory,
            left_out: listing.left_out.clone(),
            hash,
            external,
            repo: repo.clone(),
        })
    }
}

/// The pin's files. `None` if the commit has no such space.
fn list(commit: &dyn Volume, pin: &Pin, linked_files: LinkedFiles) -> Result<Option<Listing>> {
    if let Some(source) = pin.source() {
        return layout::list(commit, pin, source, linked_files);
    }
    let listing = Listing::read(commit, Path::new(&space_path(&pin.id)), Path::new(""))?;
    Ok(listing.filter(|listing| listing.includes(Path::new(SPACE_MANIFEST))))
}

fn mismatch(pin: &Pin, expected: &Integrity, actual: &Integrity) -> Error {
    let commit = pin.revision.short();
    let message = format!(
        "integrity mismatch: the lock has {expected}, but the commit {commit} holds {actual}"
    );
    let hint = format!(
        "restore {LOCK} from version control, or pin afresh with `asp upgrade {}`",
        pin.id
    );
    Error::new(ErrorKind::Damaged, message).hint(hint)
}
