//! What `asp test` or `asp eval` is given. It is read from the user's own store, and a test launches
//! it from a scratch one.

use std::path::{Path, PathBuf};

use super::{Prepared, Selection, in_memory};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{files, parallel};
use crate::bundle::{self, Bundle, working};
use crate::harness::{HarnessId, supported};
use crate::model::project::{GLOBAL_TARGET, Project};
use crate::model::range::VersionRange;
use crate::model::targets::Target;
use crate::ops::pipeline::argument::{names_a_repository, reference};
use crate::ops::pipeline::trust::{self, OneOffConsent};
use crate::space::Space;
use crate::space::compose::{Composition, Member};

pub(crate) struct Tested {
    what: String,
    project: Project,
    pub target: Target,
    pub members: Vec<Member>,
    /// The folder for which the grants are accepted.
    trust_root: PathBuf,
    _store_lock: FileLock,
}

impl Tested {
    /// Reads a target, a reference, a folder or a repository. It writes no lock.
    pub fn find(ctx: &Context, what: &str) -> Result<Self> {
        // What one user adds must not decide whether the team's target passes.
        let mut project = Project::or_defaults(ctx)?.without_personal_additions();
        let _store_lock = ctx.lock_store(Sharing::Shared)?;
        let (mut name, mut extras, mut trust_root) = (what, Vec::new(), project.root.clone());
        if !project.manifest.targets.contains_key(what) {
            let dir = ctx.absolute(Path::new(what));
            if reference(ctx, what)?.is_none() && !names_a_repository(what, &dir) {
                return Err(in_memory::nothing_to_run(&project, what, &dir));
            }
            project = project.composing(Vec::new());
            (name, trust_root) = (GLOBAL_TARGET, trust::root_here(ctx));
            extras.push(what.to_owned());
        } else if !project.is_in_folder() {
            trust_root.clone_from(&ctx.cwd);
        }
        let (spaces, _) = in_memory::resolve_in_memory(ctx, &mut project, name, &extras)?;
        Ok(Self {
            what: what.to_owned(),
            target: project.target(name)?,
            members: parallel::map(&spaces, Member::read)?,
            project,
            trust_root,
            _store_lock,
        })
    }

    /// The harness on which a run of it would start.
    pub fn usual_harness(&self) -> Result<HarnessId> {
        HarnessId::choose(None, &self.project, &self.target)
    }

    /// The versions of a harness that the project supports.
    pub fn supported(&self, harness: HarnessId) -> Result<Option<VersionRange>> {
        supported::range(&self.project, harness)
    }

    /// Gets the consent that a run on each of these harnesses would need.
    pub fn get_consent(&self, ctx: &Context, harnesses: &[HarnessId]) -> Result<()> {
        // The report says what a harness cannot take.
        let quiet = ctx.clone().silenced();
        let spaces = spaces_of(&self.members);
        let selection = Selection {
            what: Some(self.what.clone()),
            ..Selection::default()
        };
        let mut asked = Vec::new();
        for &harness in harnesses {
            // Harnesses of one format get the same contents.
            let format = harness.profile().plugin_format;
            let differs = |it: &Member| it.variants.iter().any(|(own, _)| *own == format);
            let is_special = self.members.iter().any(|it| {
                let is_for_one = it.contents.hooks.iter().any(|hook| hook.only_on.is_some());
                is_for_one || differs(it) || it.space.manifest().harness.supports.is_some()
            });
            let variant = is_special.then_some(harness);
            if asked.contains(&variant) {
                continue;
            }
            asked.push(variant);
            let bundle = bundle::build(&quiet, &spaces, &self.target, harness.into())?;
            let mut prepared = self.prepared(bundle, harness, &self.target, &self.trust_root);
            prepared.options = trust::option_grants(&self.project, &self.target)?;
            prepared.get_consent(ctx, &selection)?;
        }
        Ok(())
    }

    /// Builds a composition in the store of `scratch`, for a launch in that one's working directory.
    /// The plugins' packages come from the user's own store, so that they are downloaded once.
    pub fn stage(
        &self,
        ctx: &Context,
        scratch: &Context,
        composition: &mut Composition,
        harness: HarnessId,
    ) -> Result<Prepared> {
        let snapshots = scratch.home.area(Area::Snapshots);
        files::relink(&snapshots, &ctx.home.area(Area::Snapshots))?;
        for member in &mut composition.members {
            member.space.dir = snapshots.join(member.space.dir.file_name().unwrap_or_default());
        }
        let (spaces, target) = (spaces_of(&composition.members), &composition.target);
        let place = bundle::placement(scratch, &spaces, target, harness.into());
        let stored = bundle::build_composed(scratch, composition, &place, harness.into())?;
        let copy = working::open(scratch, &stored, &scratch.cwd)?;
        working::packages::install(ctx, &copy);
        working::servers::download(ctx, &copy, &self.project.root);
        for name in &copy.index.server_packages {
            let [ours, theirs] = [ctx, scratch].map(|it| working::servers::stored(it, name));
            files::create_parent(&theirs)?;
            files::relink(&theirs, &ours)?;
        }
        Ok(self.prepared(copy, harness, target, &scratch.cwd))
    }

    fn prepared(
        &self,
        bundle: Bundle,
        harness: HarnessId,
        target: &Target,
        dir: &Path,
    ) -> Prepared {
        Prepared {
            bundle,
            harness,
            target: target.clone(),
            project: dir.to_owned(),
            cwd: dir.to_owned(),
            supported: None,
            options: Vec::new(),
            trust_root: self.trust_root.clone(),
            one_off: OneOffConsent::default(),
        }
    }
}

fn spaces_of(members: &[Member]) -> Vec<Space> {
    members.iter().map(|member| member.space.clone()).collect()
}
