//! Holds a branch to the policy of its base, so that it cannot lift its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::pin_rules::{self, Base};
use super::resolution::Resolution;
use super::team::TeamTarget;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{limits, syntax};
use crate::model::policy::Rules;
use crate::model::project::{self, LOCK, MANIFEST, Project};
use crate::store::git::Commit;
use crate::store::volume::Volume;

/// A fault elsewhere in the base's manifest does not void its policy.
#[derive(Deserialize)]
struct OnlyPolicy {
    policy: Option<Rules>,
}

/// `project` under the base's policy too, and what else counts of the base. `inner` is the
/// project's folder in the repository.
pub(in crate::ops) fn apply(
    ctx: &Context,
    project: &Project,
    commit: &Commit,
    inner: &Path,
) -> Result<(Project, Base)> {
    let (mut judged, mut base) = (project.clone(), Base::default());
    let read = |name: &str, limit| -> Result<_> {
        let file = inner.join(name);
        let shown = PathBuf::from(format!("the base's {}", file.display()));
        Ok(commit.read_text(&file, limit)?.map(|text| (shown, text)))
    };
    // The branch may be what mends a file that is malformed.
    if let Some((name, text)) = read(MANIFEST, limits::CONFIG_BYTES)? {
        match syntax::toml::<OnlyPolicy>(&name, &text).map(|manifest| manifest.policy) {
            Ok(Some(rules)) => {
                base.policy.add(name.clone(), rules.clone());
                Arc::make_mut(&mut judged.policy).add(name, rules);
            }
            Ok(None) => {}
            Err(error) => ctx.warn(format!("the base's policy does not count: {error}")),
        }
    }
    let is_needed =
        judged.policy.minimum_age().is_some() || judged.policy.requirements().next().is_some();
    if is_needed {
        let parse = |(name, text): (PathBuf, String)| project::parse_lock(&name, text.into_bytes());
        match read(LOCK, limits::RECORD_BYTES).and_then(|found| found.map(parse).transpose()) {
            Ok(lock) => base.lock = lock.unwrap_or_default(),
            Err(error) => ctx.warn(format!("the base's pins do not count: {error}")),
        }
    }
    Ok((judged, base))
}

/// All that the policy of `project` has against these targets.
pub(in crate::ops) fn violations(
    ctx: &Context,
    project: &Project,
    base: &Base,
    names: &[String],
) -> Result<Vec<Error>> {
    let mut errors: Vec<Error> = without_targets(project)?.into_iter().collect();
    let judge = |name: &String| -> Result<Vec<Error>> {
        let resolution = Resolution::as_locked(ctx, project, std::slice::from_ref(name))?;
        let target = TeamTarget::read(ctx, project, &resolution, name)?;
        let mut errors = target.policy_violations();
        errors.extend(pin_rules::violations(project, base, &resolution, &target)?);
        Ok(errors)
    };
    for name in names {
        match judge(name) {
            Ok(found) => errors.extend(found),
            Err(error) if error.kind() == ErrorKind::NotAllowed => errors.push(error),
            Err(error) => return Err(error),
        }
    }
    Ok(errors)
}

/// Removing every target, or the manifest, is no way round `require`.
pub(in crate::ops) fn without_targets(project: &Project) -> Result<Option<Error>> {
    if !project.select(&[])?.is_empty() {
        return Ok(None);
    }
    let first = project.policy.requirements().next();
    Ok(first.map(|(space, rule)| {
        rule.refuse("a project without a target")
            .hint(format!("give {MANIFEST} a target that has `{space}`"))
    }))
}
