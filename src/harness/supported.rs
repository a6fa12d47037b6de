//! `[harnesses]`: the versions of a harness that a team supports.

use semver::Version;

use super::{HarnessId, install};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::launch::program::Program;
use crate::model::project::Project;
use crate::model::range::VersionRange;
use crate::resolve::servers;

/// The range that the manifests give for a harness.
pub(crate) fn range(project: &Project, id: HarnessId) -> Result<Option<VersionRange>> {
    let mut found = None;
    for (name, range) in &project.manifest.harnesses {
        let named: HarnessId = name.as_str().parse().map_err(|invalid| {
            project.blame(Error::from(invalid).context("`[harnesses]`"), name.as_str())
        })?;
        if named == id || (named == id.base() && found.is_none()) {
            found = Some(range.clone());
        }
    }
    Ok(found)
}

/// Fails unless the program's version is in `range`.
pub(crate) fn check(
    ctx: &Context,
    id: HarnessId,
    program: &Program,
    range: &VersionRange,
) -> Result<()> {
    let version = program.known_version(ctx, |known| range.matches(known))?;
    if range.matches(&version) {
        return Ok(());
    }
    let name = id.profile().name;
    let message = format!(
        "this project supports {name} {range}, and {} is {version}",
        program.path.display()
    );
    Err(Error::new(ErrorKind::Unsupported, message)
        .hint("upgrade it, or let `asp run --install-harness` install a match for asp alone"))
}

/// Fails for a major version that is newer than any that the adapter was written for. Its flags
/// and settings may mean something else, and a guard would then be off without a word.
pub(crate) fn check_major(id: HarnessId, version: &Version) -> Result<()> {
    let profile = id.profile();
    let tested = profile
        .tested
        .iter()
        .filter_map(|text| text.parse::<Version>().ok());
    let Some(newest) = tested.max().filter(|newest| newest.major < version.major) else {
        return Ok(());
    };
    let (name, major) = (profile.name, version.major);
    let message =
        format!("this release of asp does not know {name} {major}, and {version} is installed");
    Err(Error::new(ErrorKind::Unsupported, message)
        .hint(format!(
            "upgrade asp, or let `asp harnesses install {id}` install {newest} for asp alone"
        ))
        .hint(format!(
            "to use it anyway, put `{id} = \"^{major}\"` under `[harnesses]` in the manifest"
        )))
}

/// [`check_major`] for a launch, which does not ask the program. A project's `range` overrules it.
pub(crate) fn check_known(
    ctx: &Context,
    id: HarnessId,
    program: &Program,
    range: Option<&VersionRange>,
) -> Result<()> {
    match program.evident_version(ctx, id.profile().program) {
        Some(version) if !names_major(range, &version) => check_major(id, &version),
        _ => Ok(()),
    }
}

/// Whether a range was written for this major version. `>=1.2` only happens to include it.
pub(crate) fn names_major(range: Option<&VersionRange>, version: &Version) -> bool {
    let next = Version::new(version.major.saturating_add(1), 0, 0);
    range.is_some_and(|range| range.matches(version) && !range.matches(&next))
}

/// Installs a version in `range`: a tested one if there is one, and else the newest.
pub(crate) fn install(ctx: &Context, id: HarnessId, range: &VersionRange) -> Result<()> {
    let profile = id.profile();
    let fits = |text: &&&str| text.parse().is_ok_and(|version| range.matches(&version));
    let version = match profile.tested.iter().find(fits) {
        Some(tested) => (*tested).to_owned(),
        None => {
            let text = range.to_string();
            let lowest = text.trim_start_matches(|c: char| !c.is_ascii_digit());
            let wanted = format!("npm:{}@{range}", id.adapter().package(lowest)).parse()?;
            let newest = servers::newest_of_npm(ctx, ctx.home.root(), &wanted, None);
            newest
                .map_err(|error| error.context(format!("cannot find {} {range}", profile.name)))?
                .to_string()
        }
    };
    install::package(ctx, id, Some(&version))?;
    Ok(())
}
