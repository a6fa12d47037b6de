//! A release tag and a commit of the dist-tags, as one step that either happens or does not.
//!
//! The objects are made first, which changes nothing that a reader sees. A push is atomic, and
//! comes before any local ref moves. A journal lets the next command finish what a kill cut short.

use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::Registry;
use super::dist_tags::{DIST_TAGS, DistTags};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::locks::FileLock;
use crate::base::{files, syntax};
use crate::model::id::{CommitId, Id};
use crate::model::text::FormatVersion;
use crate::store::git::Git;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub id: Id,
    pub version: Version,
    pub dist_tags: Vec<String>,
    /// Whether the version is new, and gets its tag.
    pub is_release: bool,
}

#[derive(Serialize, Deserialize)]
struct Journal {
    format: FormatVersion<1>,
    change: Change,
    branch: String,
    before: CommitId,
    after: CommitId,
    tag: Option<CommitId>,
}

pub(crate) struct Transaction<'a> {
    ctx: &'a Context,
    registry: &'a Registry<'a>,
    top: PathBuf,
    git_dir: PathBuf,
    lock: FileLock,
}

impl Change {
    fn tag(&self) -> String {
        format!("space/{}/v{}", self.id, self.version)
    }

    fn applied_to(&self, mut tags: DistTags) -> DistTags {
        self.dist_tags
            .iter()
            .for_each(|name| tags.set(&self.id, name, &self.version));
        tags
    }
}

impl<'a> Transaction<'a> {
    pub fn begin(ctx: &'a Context, registry: &'a Registry<'a>) -> Result<Self> {
        let top = registry.working_tree()?.to_owned();
        let git_dir = Git::new(ctx, &top)
            .args(["rev-parse", "--absolute-git-dir"])
            .text()?
            .into();
        let transaction = Self {
            ctx,
            registry,
            top,
            git_dir,
            lock: registry.lock()?,
        };
        if let Some(journal) = syntax::read_record::<Journal>(&transaction.journal())? {
            // The journal shows that these are ours, and our lock that their git is gone.
            for name in [
                "index",
                "HEAD",
                &journal.branch,
                &format!("refs/tags/{}", journal.change.tag()),
            ] {
                files::remove(&transaction.git_dir.join(format!("{name}.lock")))?;
            }
            transaction.apply(&journal)?;
        }
        registry.forget();
        Ok(transaction)
    }

    fn journal(&self) -> PathBuf {
        self.git_dir.join("asp-publish.json")
    }

    fn git(&self) -> Git<'a> {
        Git::new(self.ctx, &self.top).config("core.fsmonitor=false")
    }

    pub fn commit(self, change: &Change, push: bool) -> Result<()> {
        let branch = self
            .git()
            .args(["symbolic-ref", "--quiet", "HEAD"])
            .stdout_if_ok()?;
        let branch = branch.ok_or_else(|| {
            Error::unsorted(format!("{} is on no branch", self.top.display()))
                .hint("check one out there")
        })?;
        self.working_tags()?;
        let before = self.registry.head()?;
        let has_identity = self
            .git()
            .args(["var", "GIT_COMMITTER_IDENT"])
            .stdout_if_ok()?
            .is_some();
        let signed = || {
            if has_identity {
                self.git()
            } else {
                self.git().anonymous()
            }
        };
        let subject = match change.is_release {
            true => format!("Publish {} {}", change.id, change.version),
            false => format!(
                "Point {} of {} at {}",
                change.dist_tags.join(" and "),
                change.id,
                change.version
            ),
        };
        let after = match self.tree_with(change, &before)? {
            Some(tree) => signed()
                .args([
                    "commit-tree",
                    "--no-gpg-sign",
                    "-p",
                    before.as_str(),
                    "-m",
                    &subject,
                    &tree,
                ])
                .text()?
                .parse()?,
            None => before.clone(),
        };
        let mut journal = Journal {
            format: FormatVersion::default(),
            change: change.clone(),
            branch,
            before,
            after,
            tag: None,
        };
        if change.is_release {
            let tagger = signed().args(["var", "GIT_COMMITTER_IDENT"]).text()?;
            let object = format!(
                "object {}\ntype commit\ntag {}\ntagger {tagger}\n\n{subject}\n",
                journal.after,
                change.tag()
            );
            journal.tag = Some(self.git().arg("mktag").input(object).text()?.parse()?);
        }
        if push {
            self.push(&journal)?;
        }
        files::replace(&self.journal(), syntax::pretty(&journal)?)?;
        let applied = self.apply(&journal);
        if applied.is_err()
            && self.registry.repo()?.reference(&journal.branch)?.as_ref() != Some(&journal.after)
        {
            files::remove(&self.journal())?;
        }
        applied
    }

    /// The commit's tree with the dist-tags changed, or `None` if they are right already.
    fn tree_with(&self, change: &Change, commit: &CommitId) -> Result<Option<String>> {
        let committed = DistTags::at(&*self.registry.repo()?, commit)?;
        let changed = change.applied_to(committed.clone());
        if changed == committed {
            return Ok(None);
        }
        let scratch = tempfile::tempdir()?;
        let git = || {
            self.git()
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        let blob = git()
            .args(["hash-object", "-w", "--stdin"])
            .input(syntax::pretty(&changed)?)
            .text()?;
        git().args(["read-tree", commit.as_str()]).run()?;
        git()
            .args([
                "update-index",
                "--add",
                "--cacheinfo",
                &format!("100644,{blob},{DIST_TAGS}"),
            ])
            .run()?;
        git().arg("write-tree").text().map(Some)
    }

    fn push(&self, journal: &Journal) -> Result<()> {
        let setting = |key: &str| {
            self.git()
                .args([
                    "config",
                    &format!(
                        "branch.{}.{key}",
                        journal.branch.trim_start_matches("refs/heads/")
                    ),
                ])
                .stdout_if_ok()
        };
        let remote = setting("remote")?.or(self
            .git()
            .arg("remote")
            .text()?
            .lines()
            .next()
            .map(str::to_owned));
        let remote = remote.ok_or_else(|| {
            Error::unsorted("the registry has no remote to push to").hint(format!(
                "run `git remote add origin URL` in {}",
                self.top.display()
            ))
        })?;
        if self.ctx.offline {
            return Err(
                Error::unsorted("--offline forbids pushing").hint("leave out --offline or --push")
            );
        }
        let mut refspecs = vec![format!(
            "{}:{}",
            journal.after,
            setting("merge")?.unwrap_or_else(|| journal.branch.clone())
        )];
        refspecs.extend(
            journal
                .tag
                .iter()
                .map(|tag| format!("{tag}:refs/tags/{}", journal.change.tag())),
        );
        // Releases made without --push go along, or their dist-tags would name nothing.
        let pushed = self
            .git()
            .args([
                "push",
                "--atomic",
                "--follow-tags",
                "--quiet",
                "--",
                &remote,
            ])
            .args(refspecs)
            .run_networked("Pushing the release", None)?;
        pushed.map(drop).map_err(|complaint| {
            if ["fetch first", "non-fast-forward", "already exists", "cannot lock ref", "needs force"]
                .iter()
                .any(|sign| complaint.contains(sign))
            {
                return Error::unsorted(format!(
                    "another publisher pushed first, so nothing was published, here or on the remote:\n{complaint}"
                ))
                .hint(format!(
                    "run `git -C {} pull --rebase --tags`, then this command again",
                    crate::base::shell::quote(&self.top.to_string_lossy())
                ));
            }
            Git::unreachable("the registry's remote, so nothing was published", &complaint)
        })
    }

    fn working_tags(&self) -> Result<DistTags> {
        Ok(syntax::read_record(&self.top.join(DIST_TAGS))?.unwrap_or_default())
    }

    /// Each step can be repeated. The tag comes first, so that no dist-tag ever names a missing release.
    fn apply(&self, journal: &Journal) -> Result<()> {
        // If asp is killed, its git finishes the step, and holds the lock until then.
        self.lock.keep_across_exec()?;
        let (repo, tag) = (
            self.registry.repo()?,
            format!("refs/tags/{}", journal.change.tag()),
        );
        let mut updates = String::new();
        if let (Some(object), None) = (&journal.tag, repo.reference(&tag)?) {
            updates += &format!("create {tag} {object}\n");
        }
        let head = repo.reference(&journal.branch)?;
        if head.as_ref() == Some(&journal.before) {
            updates += &format!(
                "update {} {} {}\n",
                journal.branch, journal.after, journal.before
            );
        }
        self.git()
            .uninterrupted()
            .args(["update-ref", "-m", "asp repo publish", "--stdin"])
            .input(updates)
            .run()?;
        if journal.after != journal.before
            && head.is_some_and(|head| head == journal.before || head == journal.after)
        {
            // Uncommitted edits of other entries stay as they are.
            files::replace(
                &self.top.join(Path::new(DIST_TAGS)),
                syntax::pretty(&journal.change.applied_to(self.working_tags()?))?,
            )?;
            self.git()
                .uninterrupted()
                .args(["reset", "--quiet", "--", DIST_TAGS])
                .run()?;
        }
        files::remove(&self.journal())
    }
}
