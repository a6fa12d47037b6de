//! `asp export`: targets as a marketplace of plugins, for people without asp.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::prepare::reference;
use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::harness::bundle::copy::{self, Leftovers};
use crate::harness::marketplace;
use crate::model::id::Id;
use crate::model::project::{GLOBAL_TARGET, Project};
use crate::space::compose::{Composition, Member};

/// The marketplace that `asp export` wrote.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Exported {
    pub marketplace: Id,
    pub dir: PathBuf,
    pub plugins: Vec<Id>,
    /// How somebody without asp installs the plugins.
    pub install_steps: Vec<String>,
}

pub(crate) fn export(
    ctx: &Context,
    what: Option<&str>,
    output: &Path,
    name: Option<Id>,
) -> Result<Exported> {
    let mut project = Project::or_defaults(ctx)?;
    let single = what
        .filter(|name| !project.manifest.targets.contains_key(*name))
        .map(|text| reference(ctx, text))
        .transpose()?
        .flatten();
    let label = single
        .as_ref()
        .map(|reference| reference.id.as_str())
        .or(what)
        .map(Id::derive);
    let marketplace = name.or(label).unwrap_or_else(|| {
        Id::derive(
            &project
                .root
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
        )
    });
    let names = match single {
        Some(reference) => {
            project = project.composing(vec![reference]);
            vec![GLOBAL_TARGET.to_owned()]
        }
        None => Project::require(ctx)?.select(what.map(str::to_owned).as_slice())?,
    };
    let resolution = Resolution::as_locked(ctx, &project, &names)?;
    let mut members: IndexMap<Id, Member> = IndexMap::new();
    for name in &names {
        let composition = Composition::new(
            &resolution.spaces(name)?,
            &project.target(name)?,
            marketplace::harness(),
        )?;
        composition
            .validate()?
            .iter()
            .for_each(|warning| ctx.warn(warning));
        for mut member in composition.members {
            let is_other = |known: &Member| {
                known.space.key != member.space.key || known.components() != member.components()
            };
            member.name = marketplace::unreserved(&member.name)
                .distinct(|name| members.get(name).is_some_and(is_other));
            members.insert(member.name.clone(), member);
        }
    }

    let marketplace = marketplace::unreserved(&marketplace);
    let tree = marketplace::files(ctx, &marketplace, members.values())?;
    let dir = ctx.absolute(output);
    copy::write(&tree, &dir, Leftovers::Remove)?;
    let plugins: Vec<Id> = members.into_keys().collect();
    let install_steps = marketplace::install_steps(&dir, &marketplace, &plugins)
        .into_iter()
        .collect();
    Ok(Exported {
        marketplace,
        dir,
        plugins,
        install_steps,
    })
}
