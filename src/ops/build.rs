//! `asp build`: a target's bundle as a copy that needs no store.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::install;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::parallel;
use crate::harness::HarnessId;
use crate::harness::bundle::{self, copy};
use crate::harness::draft::Placement;
use crate::model::id::folder_name;
use crate::model::project::Project;
use crate::resolve::solver::Unpin;
use crate::space::compose::{Composition, Member};
use crate::space::lint::{self, Finding};

pub(crate) struct BuildOptions<'a> {
    /// `None` builds every target, each into a folder of its name.
    pub target: Option<&'a str>,
    pub output: &'a Path,
    pub harness: Option<HarnessId>,
    pub leftovers: copy::Leftovers,
    /// Whether the lock may be written.
    pub install: bool,
    pub lint: bool,
}

/// A copy that `asp build` wrote.
#[derive(Debug, Serialize)]
pub(crate) struct BuiltTarget {
    pub target: String,
    pub dir: PathBuf,
    /// How many files it has.
    pub files: usize,
    pub findings: Vec<Finding>,
}

pub(crate) fn build(ctx: &Context, options: &BuildOptions) -> Result<Vec<BuiltTarget>> {
    let (project, _project_lock) = Project::lock(ctx)?;
    let names = project.named_or_all(options.target)?;
    let output = ctx.absolute(options.output);
    // The path is written into the harnesses' JSON and TOML.
    if output.to_str().is_none() {
        let message = format!("the path {} is not valid UTF-8", output.display());
        return Err(Error::new(ErrorKind::Usage, message).hint("choose another output folder"));
    }
    let locked = !options.install;
    let resolution = install::resolve(ctx, &project, &names, &Unpin::Nothing, locked)?;

    let mut built = Vec::new();
    for name in &names {
        let target = project.target(name)?;
        let members = parallel::map(&resolution.spaces(name)?, Member::read)?;
        let harness = HarnessId::choose(ctx, options.harness, &project, &target)?;
        let composition = Composition::of(members.clone(), &target, harness)?;
        let dir = match options.target {
            Some(_) => output.clone(),
            None => output.join(folder_name(name)),
        };
        let placement = Placement {
            root: dir.clone(),
            parts: None,
        };
        let tree = bundle::render(ctx, harness, &composition, &placement)?;
        let findings = if options.lint {
            lint::check(&members, &composition)?
        } else {
            Vec::new()
        };
        let files = copy::write(&tree, &dir, options.leftovers)?;
        built.push(BuiltTarget {
            target: name.clone(),
            dir,
            files,
            findings,
        });
    }
    // A default target of the user's must stay out of the lock.
    if names.iter().all(|name| project.is_in_lock(name)) {
        install::commit(ctx, &project, &resolution, &[], None)?;
    }
    Ok(built)
}
