//! A change to one list of spaces in one layer's manifest, as `add` and `remove` make it.

use indexmap::IndexMap;
use serde::Serialize;

use super::edit::ManifestEdit;
use super::{scaffold, unused};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::parallel;
use crate::base::user_file::PendingWrite;
use crate::bundle::{self, working};
use crate::harness::HarnessId;
use crate::model::id::Id;
use crate::model::layer::{Layer, Share, WITH};
use crate::model::lock::Revision;
use crate::model::project::{Project, ProjectLock};
use crate::model::reference::SpaceRef;
use crate::model::source::Source;
use crate::ops::pipeline::install::{self, InstallReport};
use crate::ops::pipeline::layers::Layers;
use crate::ops::pipeline::resolution::Resolver;
use crate::ops::pipeline::trust::{self, Trust};
use crate::resolve::catalog::FetchPolicy;
use crate::space::compose::{self, Composition, Member};
use crate::space::grants::{self, Grant};

/// The name of the first target of a manifest that `add` creates.
const FIRST_TARGET: &str = "dev";

/// Shows a new space and its grants to the user, before anything is written. That accepts them.
pub(crate) type Preview<'a> = &'a dyn Fn(&Member, &[Grant]);

/// What `asp add` or `asp remove` did.
#[derive(Debug, Serialize)]
pub(crate) struct Edited {
    pub target: String,
    #[serde(skip_serializing_if = "Layer::is_team")]
    pub layer: Layer,
    /// The references that were added or removed. There are none if there was nothing to do.
    pub references: Vec<String>,
    pub installed: Option<InstallReport>,
}

pub(in crate::ops) struct TargetChange {
    project: Project,
    /// The layer as it is on disk, where its manifest may be missing.
    saved: Project,
    share: Share,
    edit: ManifestEdit,
    /// The list as the manifest has it, with the changes so far.
    written: Vec<SpaceRef>,
    changed: Vec<String>,
    removed: Vec<SpaceRef>,
    _lock: ProjectLock,
}

/// The project whose manifest of `layer` is to be changed. If there is none yet, it is to be at
/// the top of the repository, or else here.
pub(in crate::ops) fn project_to_edit(
    ctx: &Context,
    layer: Layer,
) -> Result<(Project, ProjectLock)> {
    let root = match Project::locate(ctx) {
        Some(root) => root,
        None => files::checkout_root(&ctx.cwd)
            .unwrap_or(&ctx.cwd)
            .to_owned(),
    };
    let project = if Project::exists_at(&root) {
        Project::require(ctx)?
    } else if layer != Layer::Global && ctx.user_home().is_ok_and(|home| home.starts_with(&root)) {
        let message = format!(
            "a manifest in {} would count for all your projects",
            root.display()
        );
        return Err(Error::new(ErrorKind::NoProject, message)
            .hint("go to a project's folder, or pass --global"));
    } else {
        Project::without_manifest(ctx, root)?
    };
    project.relock_to_edit(ctx, layer)
}

impl TargetChange {
    /// A manifest that is missing is created, and so is a personal target.
    pub fn begin(ctx: &Context, layer: Layer, named: Option<&str>) -> Result<Self> {
        let (mut project, lock) = project_to_edit(ctx, layer)?;
        let saved = project.view(layer);
        if !saved.is_on_disk() {
            let text = match layer {
                Layer::Team => {
                    scaffold::manifest(ctx, &project.root, named.unwrap_or(FIRST_TARGET), None)?
                }
                Layer::Local | Layer::Global => "schema = 1\n".to_owned(),
            };
            project = project.with_text(layer, text)?;
        }
        let target = match (layer, named) {
            (Layer::Team, _) => team_target(&project, named)?,
            (_, Some(name)) => name.to_owned(),
            (Layer::Local, None) if project.select(&[])?.is_empty() => FIRST_TARGET.to_owned(),
            (Layer::Local, None) => project.one_target(None)?,
            (Layer::Global, None) => WITH.to_owned(),
        };
        let known = project.manifest_of(layer).targets.get(&target);
        let mut edit = ManifestEdit::new(project.view(layer).manifest_text())?;
        if !layer.is_team() && target != WITH && project.owner(&target).is_none() {
            edit.inherit_project(&target)?;
        }
        Ok(Self {
            written: known
                .map(|target| target.written.clone())
                .unwrap_or_default(),
            edit,
            share: Share::new(layer, &target),
            project,
            changed: Vec::new(),
            removed: Vec::new(),
            saved,
            _lock: lock,
        })
    }

    pub fn view(&self) -> Project {
        self.project.view(self.share.layer)
    }

    pub fn own_sources(&self) -> IndexMap<Id, Source> {
        self.project.manifest_of(self.share.layer).sources.clone()
    }

    pub fn written(&self) -> Vec<SpaceRef> {
        self.written.clone()
    }

    /// The list before the change, with what it inherits.
    pub fn compose(&self) -> Vec<SpaceRef> {
        let manifest = self.project.manifest_of(self.share.layer);
        let target = manifest.targets.get(&self.share.target);
        target
            .map(|target| target.compose.clone())
            .unwrap_or_default()
    }

    /// Writes those of `sources` that the manifest lacks.
    pub fn declare(&mut self, sources: &IndexMap<Id, Source>) {
        for (name, source) in sources {
            self.edit.add_source(name, source);
        }
    }

    pub fn add(&mut self, reference: SpaceRef) -> Result<()> {
        if self.written.contains(&reference) || self.compose().contains(&reference) {
            return Ok(());
        }
        let (target, text) = (&self.share.target, reference.to_string());
        // Another version of a space that the target has already takes that one's place.
        match self
            .written
            .iter()
            .position(|known| known.is_same_space(&reference))
        {
            Some(position) => {
                self.edit.replace(target, position, &text)?;
                self.written[position] = reference;
            }
            None => {
                self.edit.add(target, &text)?;
                self.written.push(reference);
            }
        }
        self.changed.push(text);
        Ok(())
    }

    /// `positions` are in rising order. A source that nothing needs any more goes too.
    pub fn remove(&mut self, positions: &[usize]) -> Result<()> {
        // Entries are removed from the end, so that the earlier positions stay right.
        for position in positions.iter().rev() {
            self.edit.remove(&self.share.target, *position)?;
            let removed = self.written.remove(*position);
            if self.written.iter().all(|other| other.id != removed.id) {
                self.edit
                    .remove_options(&self.share.target, removed.id.as_str());
            }
            self.changed.insert(0, removed.to_string());
            self.removed.push(removed);
        }
        unused::remove_sources(
            &self.project,
            self.share.layer,
            &mut self.edit,
            &self.removed,
        )
    }

    /// Checks that the edited manifest resolves, and only then writes it.
    pub fn apply<'a>(
        self,
        ctx: &'a Context,
        resolver: Resolver<'a>,
        install: bool,
        preview: Option<Preview>,
    ) -> Result<Edited> {
        let mut installed = None;
        if !self.changed.is_empty() {
            installed = self.write(ctx, resolver, install, preview)?;
        } else if install && self.is_list_saved() {
            // The same command may have been killed once it had written the manifest.
            installed = self.write(ctx, resolver, install, preview)?;
            installed = installed.filter(|report| report.lock_changed);
        }
        for reference in &self.removed {
            let project = self
                .project
                .with_text(self.share.layer, self.edit.finish())?;
            unused::remove_server(ctx, &project, self.share.layer, reference)?;
        }
        if !self.saved.is_on_disk() && !self.changed.is_empty() {
            ctx.note(format!("created {}", self.view().manifest_path().display()));
        }
        Ok(Edited {
            target: self.share.target,
            layer: self.share.layer,
            references: self.changed,
            installed,
        })
    }

    fn is_list_saved(&self) -> bool {
        let manifest = self.project.manifest_of(self.share.layer);
        self.saved.is_on_disk() && manifest.targets.contains_key(&self.share.target)
    }

    fn write<'a>(
        &self,
        ctx: &'a Context,
        resolver: Resolver<'a>,
        install: bool,
        preview: Option<Preview>,
    ) -> Result<Option<InstallReport>> {
        let Share { layer, target, .. } = &self.share;
        let project = self.project.with_text(*layer, self.edit.finish())?;
        let view = project.view(*layer);
        let mut names = install::with_descendants(&view, vec![target.clone()]);
        let mut shares: Vec<Share> = names.iter().map(|name| Share::new(*layer, name)).collect();
        if layer.is_team() {
            shares = project.shares_of_all(&names)?;
        } else {
            // A bundle would need the team's lock, which a personal change must not write.
            names.clear();
        }
        let layers = Layers::resolve_using(
            ctx,
            &project,
            &shares,
            *layer,
            resolver,
            FetchPolicy::Newest,
        )?;

        let resolution = layers.require(*layer)?;
        let previous = resolution.previous.as_ref();
        let before = previous.and_then(|lock| lock.targets.get(target));
        let spaces = resolution.spaces(target)?;
        let mut shown = Vec::new();
        for space in &spaces {
            if before.is_some_and(|before| before.load_order.contains(&space.key)) {
                continue;
            }
            let Some(preview) = preview else {
                continue;
            };
            let member = Member::read(space)?;
            let grants = grants::list(&member)?;
            // Of the project's own spaces, only what needs consent is worth showing.
            let is_own = resolution.lock.spaces[&space.key].commit == Revision::Project;
            if !is_own || !grants.is_empty() {
                preview(&member, &grants);
                shown.extend(trust::space_grants(space)?);
            }
        }

        // A personal `with` has no filters or options of its own.
        let mut whole = project.target(target).unwrap_or_default();
        whole.name.clone_from(target);
        whole.policy = project.policy.clone();
        whole.is_teams &= layer.is_team();
        if !layer.is_team() {
            // The filters and options may be about the spaces of another layer.
            let members = parallel::map(&spaces, Member::read)?;
            whole
                .except
                .retain(|pattern| compose::check_pattern(&members, pattern).is_ok());
            whole.only.clear();
            whole.options.clear();
        }
        if install && !layer.is_team() {
            // A space that cannot be built would stop every run that it joins.
            let alone = bundle::build(ctx, &spaces, &whole, HarnessId::default().into())?;
            working::packages::download(ctx, &alone);
            working::servers::download(ctx, &alone, &project.root);
        } else if !install && project.policy.about_spaces().is_some() {
            Composition::new(&spaces, &whole, HarnessId::default())?.validate()?;
        }
        install::hide_from_git(ctx, &view)?;
        let manifest = (!self.changed.is_empty())
            .then(|| self.saved.rewrite_manifest(view.manifest_text()))
            .transpose()?;
        let built = install
            .then(|| install::build(ctx, &project, &layers, &names, None))
            .transpose()?;
        // Once the lock is written, a repeat of a killed command would have nothing to show.
        Trust::for_project(ctx, &project.root).accept_shown(&shown)?;
        let Some(built) = built else {
            manifest.map(PendingWrite::commit).transpose()?;
            return Ok(None);
        };
        let report = install::commit(ctx, &project, &layers, &built, manifest)?;
        install::download_packages(ctx, &project, &built);
        if layer.is_team() {
            crate::ops::output::sync::follow(ctx, &project, &layers)?;
        }
        Ok(Some(report))
    }
}

/// The named target, or the obvious one, provided that the team's manifest defines it.
fn team_target(project: &Project, named: Option<&str>) -> Result<String> {
    let name = project
        .clone()
        .without_personal_additions()
        .one_target(named)?;
    match project.owner(&name) {
        Some(layer) if !layer.is_team() => {
            let message = format!("`{name}` is a target of your own, and not the project's");
            Err(Error::new(ErrorKind::Usage, message).hint(format!("pass --{layer}")))
        }
        _ => Ok(name),
    }
}
