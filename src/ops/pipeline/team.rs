//! What the team's targets deliver, with nothing of one user's. `audit` and `diff --base` read it.

use indexmap::{IndexMap, IndexSet};

use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, parallel};
use crate::harness::HarnessId;
use crate::model::filter::Kind;
use crate::model::layer::Layer;
use crate::model::lock::LockedSpace;
use crate::model::package_set::LockedSet;
use crate::model::project::{MANIFEST, Project};
use crate::model::targets::Target;
use crate::space::compose::{Composition, Member};
use crate::space::costs::{Cost, Costs};
use crate::space::grants::{self, Grant};

/// The team's layer of the project around the working directory. In a repository without a
/// manifest it is empty.
pub(in crate::ops) fn project(ctx: &Context) -> Result<Project> {
    let folder = Project::locate(ctx).unwrap_or_else(|| ctx.cwd.clone());
    let is_in_repository = files::checkout_root(&folder).is_some();
    if is_in_repository && !Project::exists_at(&folder) {
        return without_personal_layers(&Project::without_manifest(ctx, folder)?);
    }
    let project = Project::require(ctx)?;
    if !project.is_on_disk() && !is_in_repository {
        let message = format!("there is no {MANIFEST} in {}", project.root.display());
        return Err(Error::new(ErrorKind::NoProject, message)
            .hint("this command looks only at the team's layer; `asp init` creates it"));
    }
    without_personal_layers(&project)
}

/// Of the user's manifests, the registry and the sources stay, since they say where content is. So
/// does policy, which only restricts.
pub(in crate::ops) fn without_personal_layers(project: &Project) -> Result<Project> {
    let mut team = project.clone();
    for layer in [Layer::Local, Layer::Global] {
        team = team.with_text(layer, "schema = 1".to_owned())?;
    }
    team.policy = project.policy.clone();
    let (manifest, whole) = (&mut team.manifest, &project.manifest);
    manifest.registry.clone_from(&whole.registry);
    manifest.sources.clone_from(&whole.sources);
    Ok(team)
}

pub(in crate::ops) struct TeamTarget {
    pub target: Target,
    /// In load order.
    pub spaces: Vec<TeamSpace>,
    /// One for each harness, since anybody may run the target on any of them.
    pub compositions: Vec<Composition>,
}

/// One space of a target. Its components and grants are those that any harness gets.
pub(in crate::ops) struct TeamSpace {
    pub locked: LockedSpace,
    /// The repository that it comes from. `None` for a folder or a built-in space.
    pub address: Option<String>,
    /// The space as it is written.
    pub member: Member,
    pub components: IndexSet<(Kind, String)>,
    pub grants: Vec<Grant>,
    /// What it adds to every prompt on the target's harness.
    pub cost: Cost,
}

impl TeamSpace {
    /// What its servers install, on any harness.
    pub fn server_packages(&self) -> Vec<&LockedSet> {
        let variants = self.member.variants.iter().map(|(_, contents)| contents);
        let all = variants.chain([&self.member.contents]);
        let mut sets = Vec::new();
        for locked in all
            .flat_map(|it| &it.servers)
            .filter_map(|it| it.packages.as_ref())
        {
            sets.extend((!sets.contains(&locked)).then_some(locked));
        }
        sets
    }
}

impl TeamTarget {
    pub fn read(
        ctx: &Context,
        project: &Project,
        resolution: &Resolution,
        name: &str,
    ) -> Result<Self> {
        let target = project.target(name)?;
        let members = parallel::map(&resolution.spaces(name)?, Member::read)?;
        let usual = HarnessId::choose(None, project, &target)?;
        let mut compositions = vec![Composition::from_members(members.clone(), &target, usual)?];
        for harness in HarnessId::all().into_iter().filter(|id| *id != usual) {
            compositions.push(Composition::from_members(
                members.clone(),
                &target,
                harness,
            )?);
        }
        let (mut spaces, costs) = (Vec::new(), Costs::on(ctx, usual.base()));
        for member in members {
            let locked = resolution.lock.spaces[&member.space.key].clone();
            let address = match &locked.source {
                Some(source) => {
                    let url = source.repository.as_ref().unwrap_or(&source.declared.git);
                    Some(url.to_string())
                }
                None if locked.commit.is_commit() => match &project.manifest.registry {
                    Some(registry) => Some(registry.url.to_string()),
                    None => Some("$ASP_HOME/repo".to_owned()),
                },
                None => None,
            };
            spaces.push(TeamSpace::new(
                member,
                locked,
                address,
                &compositions,
                &costs,
            )?);
        }
        Ok(Self {
            target,
            spaces,
            compositions,
        })
    }

    /// What the policy forbids on any harness, and the required spaces that its own one lacks.
    pub fn policy_violations(&self) -> Vec<Error> {
        let forbidden = self
            .compositions
            .iter()
            .flat_map(Composition::policy_violations);
        let usual = self.compositions.iter().take(1);
        forbidden
            .chain(usual.flat_map(Composition::unmet_requirements))
            .collect()
    }

    pub fn tokens(&self) -> usize {
        self.spaces.iter().map(|space| space.cost.tokens).sum()
    }

    /// The parts that [`Self::tokens`] leaves out.
    pub fn uncounted(&self) -> Vec<String> {
        self.spaces
            .iter()
            .flat_map(|space| space.cost.uncounted.clone())
            .collect()
    }
}

impl TeamSpace {
    /// The first of `compositions` is for the target's own harness.
    fn new(
        member: Member,
        locked: LockedSpace,
        address: Option<String>,
        compositions: &[Composition],
        costs: &Costs,
    ) -> Result<Self> {
        let (mut components, mut kept, mut cost) =
            (IndexSet::new(), IndexMap::new(), Cost::default());
        for (position, composition) in compositions.iter().enumerate() {
            let is_it = |other: &&Member| other.space.key == member.space.key;
            let Some(delivered) = composition.members.iter().find(is_it) else {
                continue;
            };
            if position == 0 {
                cost = costs.of_member(delivered);
            }
            components.extend(delivered.components());
            for grant in grants::list(delivered)? {
                kept.entry((grant.kind(), grant.to_string()))
                    .or_insert(grant);
            }
        }
        // The whole space knows which grants only one harness gets.
        for grant in grants::list(&member)? {
            if let Grant::InVariant(_, inner) = &grant
                && let Some(known) = kept.get_mut(&(inner.kind(), inner.to_string()))
                && !matches!(known, Grant::InVariant(..))
            {
                *known = grant;
            }
        }
        Ok(Self {
            locked,
            address,
            member,
            components,
            grants: kept.into_values().collect(),
            cost,
        })
    }
}
