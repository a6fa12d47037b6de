//! `asp repo publish` and `asp repo dist-tag`.

use semver::Version;
use serde::Serialize;

use super::{inspect, repo};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::wording::abridged;
use crate::base::{files, limits, syntax};
use crate::model::id::{Id, space_path};
use crate::model::project::Project;
use crate::model::reference::Selector;
use crate::model::space_manifest::{SPACE_MANIFEST, SpaceManifest};
use crate::resolve::registry::transaction::{Change, Transaction};
use crate::space::lint::{Finding, Severity};
use crate::store::git::Git;

#[derive(Debug, Clone, Copy)]
pub(crate) struct PublishOptions {
    pub dry_run: bool,
    pub push: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Published {
    pub space_id: Id,
    pub version: Version,
    pub dist_tags: Vec<String>,
    pub dry_run: bool,
    pub pushed: bool,
    pub warnings: Vec<Finding>,
}

fn parse_version(text: &str) -> Result<Version> {
    let version = text.strip_prefix('v').unwrap_or(text).parse();
    version.map_err(|error| {
        Error::unsorted(format!("`{text}` is not a version: {error}"))
            .hint("write vX.Y.Z, or vX.Y.Z-beta.1 for a prerelease")
    })
}

fn check_dist_tag(name: &str, version: &Version) -> Result<()> {
    if !matches!(name.parse(), Ok(Selector::DistTag(_))) {
        return Err(Error::unsorted(format!(
            "`{name}` cannot be a dist-tag, since `@{name}` means something else"
        ))
        .hint("choose a word such as `beta`"));
    }
    if name == "stable" && !version.pre.is_empty() {
        return Err(
            Error::unsorted(format!("{version} is a prerelease, and cannot be `stable`"))
                .hint("use another dist-tag, such as `beta`"),
        );
    }
    Ok(())
}

pub(crate) fn publish(
    ctx: &Context,
    id: Id,
    version: &str,
    dist_tag: Option<String>,
    manner: PublishOptions,
) -> Result<Published> {
    let (version, registry) = (parse_version(version)?, repo::local(ctx));
    dist_tag
        .iter()
        .try_for_each(|name| check_dist_tag(name, &version))?;
    let (dir, top) = (repo::path(ctx, &id)?, registry.working_tree()?);
    // The project that we happen to stand in may name another registry.
    let mut lint_ctx = ctx.clone();
    lint_ctx.registry = Some(top.to_owned());
    let warnings = inspect::lint_space(
        &lint_ctx,
        Project::new(ctx, top.to_owned(), None)?,
        format!("space:{id}@dev").parse()?,
        None,
    )?;
    let errors: Vec<String> = warnings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
        .map(|finding| format!("\n  {finding}"))
        .collect();
    if !errors.is_empty() {
        return Err(
            Error::unsorted(format!("{id} does not pass lint:{}", errors.concat()))
                .hint("correct and commit that, then publish again"),
        );
    }

    let transaction = Transaction::begin(ctx, &registry)?;
    let releases = registry.releases(&id)?;
    if releases
        .iter()
        .any(|release| release.version.cmp_precedence(&version).is_eq())
    {
        return Err(
            Error::unsorted(format!("{id} {version} is already published"))
                .hint("a release never changes: raise the version"),
        );
    }
    check_manifest(&id, &dir.join(SPACE_MANIFEST), &version)?;
    let changes = Git::new(ctx, top)
        .args([
            "status",
            "--porcelain",
            "--untracked-files=all",
            "--",
            &space_path(&id),
        ])
        .text()?;
    if !changes.is_empty() {
        return Err(
            Error::unsorted(format!("{id} has uncommitted changes:\n{changes}"))
                .hint(format!("commit them in {} first", top.display())),
        );
    }
    let is_newest = releases
        .iter()
        .all(|release| !release.version.pre.is_empty() || release.version < version);
    let usual: &[&str] = match (is_newest, version.pre.is_empty()) {
        (true, true) => &["stable", "latest"],
        (true, false) => &["latest"],
        (false, _) => &[],
    };
    let dist_tags = dist_tag.map_or_else(
        || usual.iter().map(ToString::to_string).collect(),
        |name| vec![name],
    );
    let change = Change {
        id,
        version,
        dist_tags,
        is_release: true,
    };
    finish(transaction, change, manner, warnings)
}

fn check_manifest(id: &Id, file: &std::path::Path, version: &Version) -> Result<()> {
    let text = files::read_text(file, limits::CONFIG_BYTES)?.unwrap_or_default();
    let manifest: SpaceManifest = syntax::toml(file, &text)?;
    if let Some(declared) = manifest
        .version
        .as_ref()
        .or(manifest.plugin_version())
        .filter(|declared| *declared != version)
    {
        return Err(Error::unsorted(format!(
            "{} says version {declared}, not {version}",
            file.display()
        ))
        .hint(format!(
            "change and commit it, or publish with --tag v{declared}"
        ))
        .near(file, &text, &declared.to_string()));
    }
    match manifest.deps.spaces.iter().find(|dependency| {
        dependency.selector == Selector::Dev
            && dependency.place != crate::model::reference::Place::Builtin
    }) {
        Some(dependency) => Err(Error::unsorted(format!(
            "{id} depends on `{dependency}`, which exists only on this machine"
        ))
        .hint("depend on a released version")),
        None => Ok(()),
    }
}

/// Points a dist-tag at a release, to promote it or to roll back.
pub(crate) fn dist_tag(
    ctx: &Context,
    id: Id,
    name: String,
    version: &str,
    manner: PublishOptions,
) -> Result<Published> {
    let (version, registry) = (parse_version(version)?, repo::local(ctx));
    check_dist_tag(&name, &version)?;
    let transaction = Transaction::begin(ctx, &registry)?;
    let releases = registry.releases(&id)?;
    if releases.iter().all(|release| release.version != version) {
        return Err(
            Error::unsorted(format!("{id} has no release {version}")).hint(format!(
                "its releases: {}",
                abridged(releases.iter().map(|release| &release.version))
            )),
        );
    }
    finish(
        transaction,
        Change {
            id,
            version,
            dist_tags: vec![name],
            is_release: false,
        },
        manner,
        Vec::new(),
    )
}

fn finish(
    transaction: Transaction,
    change: Change,
    manner: PublishOptions,
    warnings: Vec<Finding>,
) -> Result<Published> {
    if !manner.dry_run {
        transaction.commit(&change, manner.push)?;
    }
    let Change {
        id,
        version,
        dist_tags,
        ..
    } = change;
    Ok(Published {
        space_id: id,
        version,
        dist_tags,
        dry_run: manner.dry_run,
        pushed: manner.push && !manner.dry_run,
        warnings,
    })
}
