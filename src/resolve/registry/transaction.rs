//! A release tag and a commit of the dist-tags, as one step that either happens or does not.
//!
//! The objects are made first, which changes nothing that a reader sees. A push is atomic, and
//! comes before any local ref moves. A journal lets the next command finish what a kill cut short.

use std::path::PathBuf;

use semver::Version;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::Registry;
use super::dist_tags::{DIST_TAGS, DistTags};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::FileLock;
use crate::base::{files, syntax};
use crate::model::id::{CommitId, Id};
use crate::model::text::FormatVersion;
use crate::store::git::{LocalRepo, RefUpdate};

/// A new release, or a move of dist-tags to an existing one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Publication {
    pub id: Id,
    pub version: Version,
    /// The dist-tags to point at `version`.
    pub dist_tags: Vec<String>,
    /// Whether the version is new, and gets its git tag.
    pub is_release: bool,
}

impl Publication {
    fn tag(&self) -> String {
        format!("space/{}/v{}", self.id, self.version)
    }

    fn tag_ref(&self) -> String {
        format!("refs/tags/{}", self.tag())
    }

    fn commit_message(&self) -> String {
        let Self { id, version, .. } = self;
        if self.is_release {
            return format!("Publish {id} {version}");
        }
        format!(
            "Point {} of {id} at {version}",
            self.dist_tags.join(" and ")
        )
    }

    fn applied_to(&self, mut tags: DistTags) -> DistTags {
        for name in &self.dist_tags {
            tags.set(&self.id, name, &self.version);
        }
        tags
    }
}

/// Everything that is needed to move the local refs, once the objects exist.
#[derive(Serialize, Deserialize)]
struct Journal {
    format: FormatVersion<1>,
    #[serde(rename = "change")]
    publication: Publication,
    /// The full ref of the branch.
    branch: String,
    /// The branch's commit before and after. They are the same if no dist-tag moves.
    before: CommitId,
    after: CommitId,
    /// The tag object of a new release.
    tag: Option<CommitId>,
}

pub(crate) struct Transaction<'a> {
    ctx: &'a Context,
    registry: &'a Registry<'a>,
    checkout: LocalRepo<'a>,
    journal_path: PathBuf,
    lock: FileLock,
}

impl<'a> Transaction<'a> {
    /// Locks the registry, and finishes a publication that was cut short.
    pub fn begin(ctx: &'a Context, registry: &'a Registry<'a>) -> Result<Self> {
        let checkout = LocalRepo::at(ctx, registry.working_tree()?);
        let git_dir = checkout.git_dir()?;
        let transaction = Self {
            ctx,
            registry,
            checkout,
            journal_path: git_dir.join("asp-publish.json"),
            lock: registry.lock()?,
        };
        if let Some(journal) = syntax::read_record::<Journal>(&transaction.journal_path)? {
            let publication = &journal.publication;
            debug!(
                "finishing the interrupted publication of {}",
                publication.tag()
            );
            // The journal suggests that git's lock files are from that publication. Its git is
            // gone, or it would still hold the registry's lock.
            LocalRepo::remove_lock_files(&git_dir, &[&journal.branch, &publication.tag_ref()])?;
            transaction.apply(&journal)?;
        }
        registry.clear_cache();
        Ok(transaction)
    }

    pub fn commit(self, publication: &Publication, push: bool) -> Result<()> {
        let journal = self.write_objects(publication)?;
        if push {
            self.push(&journal)?;
        }
        files::replace(&self.journal_path, syntax::pretty(&journal)?)?;
        let applied = self.apply(&journal);
        if applied.is_err() {
            // If the branch has not moved, nothing has happened that the next command must finish.
            let head = self.registry.repo()?.resolve_ref(&journal.branch)?;
            if head.as_ref() != Some(&journal.after) {
                files::remove(&self.journal_path)?;
            }
        }
        applied
    }

    /// Writes the commit and the tag object. No ref leads to them yet.
    fn write_objects(&self, publication: &Publication) -> Result<Journal> {
        let Some(branch) = self.checkout.branch_ref()? else {
            let message = format!("{} is on no branch", self.checkout.dir().display());
            return Err(Error::new(ErrorKind::Conflict, message).hint("check one out there"));
        };
        // The last step rewrites this file, so it must be known to parse before anything happens.
        self.dist_tags_on_disk()?;

        let committer = self.checkout.committer()?;
        let message = publication.commit_message();
        let before = self.registry.head()?;
        let committed = DistTags::in_commit(&*self.registry.repo()?, &before)?;
        let changed = publication.applied_to(committed.clone());
        let after = if changed == committed {
            before.clone()
        } else {
            let content = syntax::pretty(&changed)?;
            self.checkout
                .write_commit(committer, &before, DIST_TAGS, &content, &message)?
        };
        let mut tag = None;
        if publication.is_release {
            tag = Some(
                self.checkout
                    .write_tag(committer, &publication.tag(), &after, &message)?,
            );
        }
        Ok(Journal {
            format: FormatVersion::default(),
            publication: publication.clone(),
            branch,
            before,
            after,
            tag,
        })
    }

    fn push(&self, journal: &Journal) -> Result<()> {
        let Some(remote) = self.checkout.remote_of(&journal.branch)? else {
            let hint = format!(
                "run `git remote add origin URL` in {}",
                self.checkout.dir().display()
            );
            return Err(
                Error::new(ErrorKind::NotFound, "the registry has no remote to push to").hint(hint),
            );
        };
        if self.ctx.offline {
            return Err(Error::new(ErrorKind::Offline, "--offline forbids pushing")
                .hint("leave out --offline or --push"));
        }
        let tag_ref = journal.publication.tag_ref();
        let tag = journal.tag.as_ref().map(|object| RefUpdate {
            name: &tag_ref,
            old: None,
            new: object,
        });
        self.checkout
            .push_release(&remote, &journal.branch, &journal.after, tag.as_ref())
    }

    fn dist_tags_on_disk(&self) -> Result<DistTags> {
        let path = self.checkout.dir().join(DIST_TAGS);
        Ok(syntax::read_record(&path)?.unwrap_or_default())
    }

    /// Moves the local refs, and brings the working tree in line. Each step can be repeated.
    fn apply(&self, journal: &Journal) -> Result<()> {
        // If asp is killed, its git finishes the step, and holds the lock until then.
        self.lock.keep_across_exec()?;
        let repo = self.registry.repo()?;
        let tag_ref = journal.publication.tag_ref();
        let head = repo.resolve_ref(&journal.branch)?;
        let is_at_before = head.as_ref() == Some(&journal.before);
        let is_at_after = head.as_ref() == Some(&journal.after);

        // The tag comes first, so that no dist-tag ever names a missing release.
        let mut updates = Vec::new();
        if let Some(object) = &journal.tag
            && repo.resolve_ref(&tag_ref)?.is_none()
        {
            updates.push(RefUpdate {
                name: &tag_ref,
                old: None,
                new: object,
            });
        }
        if is_at_before {
            updates.push(RefUpdate {
                name: &journal.branch,
                old: Some(&journal.before),
                new: &journal.after,
            });
        }
        self.checkout.update_refs(&updates, "asp repo publish")?;

        // If the user has moved the branch since, their working tree is left alone.
        if journal.after != journal.before && (is_at_before || is_at_after) {
            // The file is changed and not checked out, so that uncommitted edits in it stay.
            let tags = journal.publication.applied_to(self.dist_tags_on_disk()?);
            files::replace(&self.checkout.dir().join(DIST_TAGS), syntax::pretty(&tags)?)?;
            self.checkout.reset_in_index(DIST_TAGS)?;
        }
        files::remove(&self.journal_path)
    }
}
