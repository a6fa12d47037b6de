//! What the working tree changes against a git revision: `asp diff --base`.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::former::{FormerProject, GitRevision};
use super::own_files::{self, FileChange};
use super::settings::{changed_settings, changed_waivers};
use super::state::{self, Comparison, SpaceState};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::locks::Sharing;
use crate::base::{files, limits, syntax};
use crate::model::id::CommitId;
use crate::model::lock::Revision;
use crate::model::project::{LOCK, MANIFEST, Project};
use crate::model::targets::Manifest;
use crate::model::waiver::Waiver;
use crate::ops::pipeline::lock_diff::{DiffItem, Difference, SpaceDiff};
use crate::ops::pipeline::resolution::Resolver;
use crate::ops::pipeline::team::{self, TeamSpace, TeamTarget};
use crate::ops::pipeline::{agent_files, base_policy, pin_rules};
use crate::resolve::catalog::FetchPolicy;
use crate::resolve::solver::Unpin;
use crate::space::grants;
use crate::space::masking::masked;
use crate::store::git::Checkout;

pub(crate) struct BaseOptions<'a> {
    pub base: &'a str,
    pub target: Option<&'a str>,
    pub with_patch: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BaseDiff {
    pub base: CommitId,
    pub lock_is_current: bool,
    /// What a reviewer must know in order to read the rest.
    pub notes: IndexSet<String>,
    /// The changes to policy, waivers and every other key of the manifest.
    pub manifest: Vec<DiffItem>,
    pub diffs: Vec<TargetChange>,
    /// The repository's own agent files that change.
    pub files: Vec<FileChange>,
    /// What the policy has against the working tree, that of the base included.
    pub violations: IndexSet<String>,
}

#[derive(Serialize)]
pub(crate) struct TargetChange {
    pub target: String,
    pub r#type: Difference,
    pub tokens: TokenCost,
    /// The target's own grants that change, such as `yolo`.
    #[serde(rename = "powers")]
    pub grants: Vec<DiffItem>,
    pub changes: Vec<SpaceDiff>,
}

/// About how many tokens go into every prompt.
#[derive(Serialize)]
pub(crate) struct TokenCost {
    pub from: usize,
    pub to: usize,
    /// The parts that one of the figures leaves out, since `asp test` has not measured them.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub uncounted: IndexSet<String>,
}

impl BaseDiff {
    pub fn is_empty(&self) -> bool {
        self.manifest.is_empty() && self.diffs.is_empty() && self.files.is_empty()
    }
}

pub(crate) fn against_base(ctx: &Context, options: &BaseOptions) -> Result<BaseDiff> {
    let _activity = ctx.reporter.activity("Comparing");
    let project = team::project(ctx)?;
    let root = fs_err::canonicalize(&project.root)?;
    let checkout = Checkout::around(ctx, &root)?;
    let revision = checkout.open_revision(options.base)?;
    let past = GitRevision {
        commit: &revision.commit,
        top: &checkout.top,
        root: &root,
    };
    let _store_lock = ctx.lock_store(Sharing::Shared)?;
    let inner = files::relative_path(&root, &checkout.top);
    let mut report = BaseDiff {
        base: revision.commit.id.clone(),
        lock_is_current: true,
        notes: IndexSet::new(),
        manifest: Vec::new(),
        diffs: Vec::new(),
        files: own_files::changes(
            &agent_files::in_commit(&revision.commit, &inner)?,
            &agent_files::on_disk(ctx, &root)?,
            options.with_patch,
        ),
        violations: IndexSet::new(),
    };
    let now = report.read_present(ctx, &project, &past, options.target)?;
    let (judged, base) = base_policy::apply(ctx, &project, &revision.commit, &inner)?;
    let names: Vec<String> = now.keys().cloned().collect();
    let quiet = ctx.clone().silenced();
    report.violations = shown(base_policy::violations(&quiet, &judged, &base, &names)?);
    for target in now.values() {
        report
            .notes
            .extend(pin_rules::urgent(&judged, &base, target)?);
    }

    let old_manifest = past.text(&root.join(MANIFEST), limits::CONFIG_BYTES)?;
    report.compare_manifests(old_manifest.as_deref().unwrap_or_default(), &project);
    let before = match &old_manifest {
        Some(text) => report.read_past(ctx, &project, &past, text, options.target),
        None if now.is_empty() => IndexMap::new(),
        None => {
            let note = format!("The base has no {MANIFEST}, so everything is new.");
            report.notes.insert(note);
            IndexMap::new()
        }
    };
    let names: IndexSet<&String> = now.keys().chain(before.keys()).collect();
    if let Some(name) = options.target
        && names.is_empty()
    {
        return Err(project.unknown_target(name));
    }
    for name in names {
        let change = compare_target(name, before.get(name), now.get(name), options.with_patch)?;
        report.diffs.extend(change);
    }
    // An error may quote a value.
    report.notes = report.notes.iter().map(|note| masked(note)).collect();
    Ok(report)
}

fn shown(errors: impl IntoIterator<Item = Error>) -> IndexSet<String> {
    errors
        .into_iter()
        .map(|error| masked(&error.to_string()))
        .collect()
}

impl BaseDiff {
    /// Resolves as a run would, so a stale lock hides nothing.
    fn read_present(
        &mut self,
        ctx: &Context,
        project: &Project,
        past: &GitRevision,
        only: Option<&str>,
    ) -> Result<IndexMap<String, TeamTarget>> {
        let mut names = project.select(&[])?;
        names.retain(|name| only.is_none_or(|only| only == name));
        let resolver = Resolver::new(ctx, project, FetchPolicy::Newest)?.before_consent(project);
        let resolution = resolver.resolve(project, &names, &Unpin::Nothing)?;
        if resolution.is_changed() && !names.is_empty() {
            self.lock_is_current = false;
            self.notes.insert(format!(
                "{LOCK} is out of date. This shows what a run would use today; `asp install` pins it."
            ));
        }
        let mut targets = IndexMap::new();
        for name in names {
            let target = TeamTarget::read(ctx, project, &resolution, &name)?;
            for TeamSpace { locked, member, .. } in &target.spaces {
                let folder = ctx.absolute(&member.space.origin);
                let is_outside =
                    || !fs_err::canonicalize(&folder).is_ok_and(|real| real.starts_with(past.top));
                if locked.commit == Revision::Dev && (locked.path.starts_with('/') || is_outside())
                {
                    self.notes.insert(format!(
                        "{} is not read from the repository, so changes to its files do not show.",
                        member.space.key
                    ));
                }
            }
            targets.insert(name, target);
        }
        Ok(targets)
    }

    /// The change may be what mends a broken base. So what cannot be read counts as absent, which
    /// shows more as new, and never less.
    fn read_past(
        &mut self,
        ctx: &Context,
        now: &Project,
        past: &GitRevision,
        manifest: &str,
        only: Option<&str>,
    ) -> IndexMap<String, TeamTarget> {
        let ctx = &ctx.clone().silenced();
        let mut targets = IndexMap::new();
        let former = match FormerProject::new(ctx, now, past, manifest) {
            Ok(former) => former,
            Err(error) => {
                let note = format!("The base cannot be read, so everything shows as new: {error}");
                self.notes.insert(note);
                return targets;
            }
        };
        let is_wanted = |name: &&String| only.is_none_or(|only| only == *name);
        for name in former.target_names().filter(is_wanted) {
            match former.target(ctx, name) {
                Ok(target) => {
                    targets.insert(name.clone(), target);
                }
                Err(error) => {
                    self.notes.insert(format!(
                        "The base's target `{name}` cannot be read, so it counts as absent: {}",
                        former.reword(&error)
                    ));
                }
            }
        }
        targets
    }

    fn compare_manifests(&mut self, old: &str, project: &Project) {
        // A base that cannot be read gets a note of its own.
        let before: Manifest = syntax::toml(MANIFEST.as_ref(), old).unwrap_or_default();
        self.manifest = changed_waivers(&before.waive, &project.manifest.waive);
        self.manifest
            .extend(changed_settings(old, project.manifest_text()));
    }
}

fn compare_target(
    name: &str,
    before: Option<&TeamTarget>,
    after: Option<&TeamTarget>,
    with_patch: bool,
) -> Result<Option<TargetChange>> {
    let (old, new) = (spaces_by_name(before), spaces_by_name(after));
    let mut changes = Vec::new();
    for space in new.keys().chain(old.keys()).collect::<IndexSet<_>>() {
        let (before, after) = (old.get(space).copied(), new.get(space).copied());
        changes.extend(compare_space(space, before, after, with_patch)?);
    }
    let own_grants = |side: Option<&TeamTarget>| {
        side.map_or(Vec::new(), |side| grants::for_target(&side.target))
    };
    let change = TargetChange {
        target: name.to_owned(),
        r#type: Difference::between(before.is_some(), after.is_some()),
        tokens: TokenCost {
            from: before.map_or(0, TeamTarget::tokens),
            to: after.map_or(0, TeamTarget::tokens),
            uncounted: before
                .into_iter()
                .chain(after)
                .flat_map(TeamTarget::uncounted)
                .collect(),
        },
        grants: state::changed_grants(&own_grants(before), &own_grants(after), |_| false),
        changes,
    };
    let is_same = change.r#type == Difference::Updated
        && change.grants.is_empty()
        && change.changes.is_empty()
        && change.tokens.from == change.tokens.to;
    Ok((!is_same).then_some(change))
}

/// Of two versions of one space, the later is the one that a run gets.
fn spaces_by_name(target: Option<&TeamTarget>) -> IndexMap<&str, &TeamSpace> {
    let spaces = target.into_iter().flat_map(|target| &target.spaces);
    spaces
        .map(|space| (space.member.space.key.name(), space))
        .collect()
}

/// Judges by the files and not by the lock's hash, which does not cover all that a folder delivers.
fn compare_space(
    name: &str,
    before: Option<&TeamSpace>,
    after: Option<&TeamSpace>,
    with_patch: bool,
) -> Result<Option<SpaceDiff>> {
    let mut change = SpaceDiff::new(
        name,
        before.map(|space| &space.locked),
        after.map(|space| &space.locked),
    );
    let old = before.map(SpaceState::in_target).transpose()?;
    let new = after.map(SpaceState::in_target).transpose()?;
    let comparison = Comparison::new(old.as_ref(), new.as_ref())?;
    comparison.describe(&mut change, with_patch)?;
    if !with_patch {
        change.patch = comparison.patch_of_instructions(name)?;
    }
    change.has_other_files = comparison.has_changed_files();
    change.files = comparison.other_files();
    change.waivers = changed_waivers(own_waivers(before), own_waivers(after));
    change.address = changed_address(before, after);

    let is_same = change.r#type == Difference::Updated
        && change.from == change.to
        && !change.has_other_files
        && change.items().next().is_none();
    Ok((!is_same).then_some(change))
}

/// The waivers of a space, if it is the project's own. Other spaces' waivers have no effect.
fn own_waivers(space: Option<&TeamSpace>) -> &[Waiver] {
    match space.map(|space| &space.member.space) {
        Some(space) if space.key.is_of_project() => &space.manifest().waive,
        _ => &[],
    }
}

fn changed_address(before: Option<&TeamSpace>, after: Option<&TeamSpace>) -> Option<DiffItem> {
    let old = before.and_then(|space| space.address.as_ref());
    let new = after?.address.as_ref()?;
    let text = match old {
        Some(old) if old == new => return None,
        Some(old) => format!("{old} -> {new}"),
        None => new.clone(),
    };
    Some(DiffItem {
        r#type: Difference::between(old.is_some(), true),
        kind: "address",
        text,
    })
}
