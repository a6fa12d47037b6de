//! `asp build`: a target's bundle as a copy that needs no store.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::install;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::harness::HarnessId;
use crate::harness::bundle::{self, copy};
use crate::harness::draft::Placement;
use crate::model::id::folder_name;
use crate::model::project::Project;
use crate::resolve::solver::Unpin;
use crate::space::compose::{Composition, Member};
use crate::space::lint::{self, Finding};

pub(crate) struct BuildOptions<'a> {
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
    pub files: usize,
    pub findings: Vec<Finding>,
}

pub(crate) fn build(ctx: &Context, request: &BuildOptions) -> Result<Vec<BuiltTarget>> {
    let (project, _guard) = Project::lock(ctx)?;
    let (names, output) = (
        project.select(request.target.map(str::to_owned).as_slice())?,
        ctx.absolute(request.output),
    );
    if output.to_str().is_none() {
        return Err(
            Error::unsorted(format!("the path {} is not valid UTF-8", output.display()))
                .hint("choose another output folder"),
        );
    }
    let resolution = install::resolve(ctx, &project, &names, &Unpin::Nothing, !request.install)?;
    let mut copies = Vec::new();
    for name in &names {
        let (target, members) = (
            project.target(name)?,
            crate::base::parallel::map(&resolution.spaces(name)?, Member::read)?,
        );
        let harness = HarnessId::choose(ctx, request.harness, &project, &target)?;
        let composition = Composition::of(members.clone(), &target, harness)?;
        let dir = if request.target.is_some() {
            output.clone()
        } else {
            output.join(folder_name(name))
        };
        let tree = bundle::render(
            ctx,
            harness,
            &composition,
            &Placement {
                root: dir.clone(),
                parts: None,
            },
        )?;
        let findings = if request.lint {
            lint::check(&members, &composition)?
        } else {
            Vec::new()
        };
        copies.push(BuiltTarget {
            target: name.clone(),
            files: copy::write(&tree, &dir, request.leftovers)?,
            dir,
            findings,
        });
    }
    if names.iter().all(|name| project.locks(name)) {
        install::commit(ctx, &project, &resolution, &[], None)?;
    }
    Ok(copies)
}
