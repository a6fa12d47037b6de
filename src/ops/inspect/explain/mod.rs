//! `asp explain`: what a target consists of, and why.

mod comparison;
mod composed;
mod launch;
mod names;
mod space;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::parallel;
use crate::bundle;
use crate::bundle::component_list::ComponentList;
use crate::bundle::draft::Draft;
use crate::harness::HarnessId;
use crate::launch::Options;
use crate::launch::Site;
use crate::launch::ambient::report::{self, AmbientItem};
use crate::launch::profile::Note;
use crate::model::layer::Layer;
use crate::model::lock::{Integrity, SpaceKey};
use crate::model::options::Scope;
use crate::model::options::Workdir;
use crate::model::project::{GLOBAL_TARGET, Project, obvious_target};
use crate::ops::pipeline::argument::reference;
use crate::ops::pipeline::layers::Layers;
use crate::ops::pipeline::prepare::choose_login;
use crate::ops::pipeline::resolution::Resolution;
use crate::resolve::catalog::PinRecord;
use crate::sandbox;
use crate::space::compose::{Composition, Member};
use crate::space::costs::Costs;
use crate::space::lint::{self, Finding};
use comparison::ComposeList;
pub(crate) use comparison::{Comparison, Difference};
use composed::Composed;
pub(crate) use space::SpaceView;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    pub registry_url: String,
    pub lock_version: u8,
    pub generated_at: String,
    pub targets: IndexMap<String, TargetView>,
    /// The targets that were passed over for the usual one.
    #[serde(skip)]
    pub other_targets: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetView {
    pub name: String,
    /// False for a folder or a reference, which has no place in a manifest.
    #[serde(skip)]
    pub is_target: bool,
    pub compose: Vec<String>,
    pub roots: Vec<SpaceKey>,
    pub load_order: Vec<SpaceKey>,
    pub env_hash: Integrity,
    pub spaces: Vec<SpaceView>,
    pub composed: Composed,
    pub warnings: Vec<Finding>,
    pub harness: HarnessId,
    /// The login of a run here, unless it is the plain harness's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    pub notes: &'static [Note],
    /// What the harness cannot take of this target.
    pub undelivered: Vec<String>,
    /// What a launch warns of beside that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launch_warnings: Vec<String>,
    #[serde(skip)]
    pub comparison: Comparison,
    /// The file that defines the target, as advice names it.
    #[serde(skip)]
    pub manifest: String,
    /// The project's own instructions and skills that a run does not see.
    pub shut_out: Vec<&'static str>,
    /// Each setting and file outside the target, and whether a run keeps it.
    pub ambient: Vec<AmbientItem>,
    pub sandbox: sandbox::Summary,
}

pub(crate) struct ExplainOptions<'a> {
    pub target: Option<&'a str>,
    /// Without a `target`, explain the usual one, or else the first, in place of all.
    pub only_one: bool,
    pub harness: Option<HarnessId>,
    pub lint: bool,
}

pub(crate) fn explain(ctx: &Context, options: &ExplainOptions) -> Result<Explanation> {
    let _activity = ctx.reporter.activity("Reading the spaces");
    let (mut project, mut names) = match single_space(ctx, options.target)? {
        Some(project) => (project, vec![GLOBAL_TARGET.to_owned()]),
        None => {
            let project = Project::or_global(ctx)?;
            let names = project.named_or_all(options.target)?;
            (project, names)
        }
    };
    // Outside a project there may be nothing but the spaces that join every run.
    if names.is_empty() && !project.is_in_folder() {
        project = project.composing(Vec::new());
        names.push(GLOBAL_TARGET.to_owned());
    }
    let mut other_targets = Vec::new();
    let usual = obvious_target(&names).or(names.first().map(String::as_str));
    if let Some(usual) = usual.filter(|_| options.only_one).map(str::to_owned) {
        (names, other_targets) = names.into_iter().partition(|name| *name == usual);
    }
    let layers = Layers::as_locked(ctx, &project, &names)?;
    // This is looked up first, because explaining a target stores its spaces.
    let mut stored = HashSet::new();
    for (key, locked) in layers
        .resolved
        .iter()
        .flat_map(|layer| &layer.resolution.lock.spaces)
    {
        if locked.commit.commit().is_none() || PinRecord::find(ctx, &locked.into())?.is_some() {
            stored.insert(key);
        }
    }
    let mut targets = IndexMap::new();
    for name in names {
        let mut view = target_view(ctx, &project, &layers, &stored, &name, options)?;
        if let Some(typed) = options.target {
            typed.clone_into(&mut view.name);
            view.is_target = name == typed;
            for row in view.comparison.has.iter_mut().filter(|_| name != typed) {
                row.change.clear();
            }
        }
        targets.insert(view.name.clone(), view);
    }
    let of_no_target;
    let resolution = match layers.resolved.first() {
        Some(layer) => &layer.resolution,
        None => {
            of_no_target = Resolution::as_locked(ctx, &project, &[])?;
            &of_no_target
        }
    };
    Ok(Explanation {
        registry_url: resolution.catalog.registry.name(),
        lock_version: resolution.lock.lockfile_version.0,
        generated_at: resolution.lock.generated_at.clone(),
        targets,
        other_targets,
    })
}

/// A project whose one target is the folder or the reference that `text` names, if it names one.
fn single_space(ctx: &Context, text: Option<&str>) -> Result<Option<Project>> {
    let Some(text) = text else {
        return Ok(None);
    };
    let Some(reference) = reference(ctx, text)? else {
        return Ok(None);
    };
    let project = Project::or_defaults(ctx)?;
    let is_target = project.manifest.targets.contains_key(text);
    Ok((!is_target).then(|| project.composing(vec![reference])))
}

impl TargetView {
    /// What its tokens leave out, and how to count that too.
    pub fn uncounted(&self) -> Option<String> {
        let parts = Vec::from_iter(self.spaces.iter().flat_map(|space| &space.uncounted));
        (!parts.is_empty()).then(|| {
            format!(
                "{}, until `asp test` has measured that",
                crate::base::wording::abridged(parts)
            )
        })
    }
}

fn target_view(
    ctx: &Context,
    project: &Project,
    layers: &Layers,
    stored: &HashSet<&SpaceKey>,
    name: &str,
    options: &ExplainOptions,
) -> Result<TargetView> {
    let target = project.target(name)?;
    let shares = project.shares(name)?;
    let entries = layers.entries(&shares)?;
    let spaces = layers.store(&entries)?;
    let spaces: Vec<_> = spaces.into_iter().map(|stored| stored.space).collect();
    let mut removers = HashMap::new();
    let (mut compose, mut roots, mut env_hash) = (Vec::new(), Vec::new(), Integrity::hash(""));
    for share in &shares {
        let locked = layers.require(share.layer)?.target(&share.target)?;
        compose.extend_from_slice(&locked.compose);
        roots.extend_from_slice(&locked.roots);
        let list = ComposeList {
            target: &share.target,
            layer: share.layer,
        };
        removers.extend(locked.roots.iter().map(|root| (root, list)));
        if !share.is_addition {
            env_hash = locked.env_hash.clone();
        }
    }
    let harness = HarnessId::choose(options.harness, project, &target)?;
    let members = parallel::map(&spaces, Member::read)?;
    let composition = Composition::from_members(members.clone(), &target, harness)?;
    let place = bundle::placement(ctx, &spaces, &target, harness.into());
    let draft = Draft::render(harness.into(), &composition, &place)?;

    let costs = Costs::on(ctx, harness.base());
    let with_entries: Vec<_> = members.iter().zip(&entries).collect();
    let space_views = parallel::map(&with_entries, |(member, entry)| {
        let key = &member.space.key;
        let delivered = composition
            .members
            .iter()
            .find(|kept| kept.space.key == *key);
        let cost = delivered.map(|it| costs.of_member(it)).unwrap_or_default();
        SpaceView::new(member, entry, cost, stored.contains(key))
    })?;
    let warnings = if options.lint {
        lint::unwaived(project, name, &members, &composition)?
    } else {
        Vec::new()
    };

    let cwd = match target.workdir {
        Some(Workdir::Here) => &ctx.cwd,
        Some(Workdir::Root) | None => &project.root,
    };
    // A login that cannot be had is among the launch's warnings.
    let login = choose_login(ctx, None, &target, &ctx.cwd).unwrap_or_default();
    let named = login.as_ref().filter(|login| !login.is_usual());
    let login_name = named.map(|login| login.name.to_string());
    let (adapter, flags) = (
        harness.adapter(),
        Options {
            login,
            ..Options::default()
        },
    );
    let site = Site::new(ctx, harness.profile(), &project.root, cwd, &target, &flags);
    let mut ambient = harness.ambient(&site, &ComponentList::new(&composition))?;
    adapter
        .user_setup()
        .add_unread_settings(&site, &mut ambient.settings)?;
    let (ambient, settings) = (report::items(&site, &ambient), &ambient.settings);
    let profile = harness.profile();
    let mut shut_out = profile.project_files.to_vec();
    shut_out.retain(|name| {
        let path = project.root.join(name);
        let is_kept = |item: &AmbientItem| item.kept && item.key.is_none() && item.file == path;
        !site.inherits_whole(Scope::Project) && path.exists() && !ambient.iter().any(is_kept)
    });
    let of_space = |member: &Member| Difference::of_space(member, removers.get(&member.space.key));
    let has = composition.members.iter().map(of_space).collect();
    let manifest = match project.owner(name) {
        Some(layer @ (Layer::Team | Layer::Local)) => layer.manifest_name().to_owned(),
        _ => project
            .view(Layer::Global)
            .manifest_path()
            .display()
            .to_string(),
    };
    Ok(TargetView {
        launch_warnings: match project.owner(name) {
            Some(_) if name != GLOBAL_TARGET => launch::warnings(ctx, name, harness),
            _ => Vec::new(),
        },
        comparison: Comparison::new(&ambient, settings, &target, has),
        manifest,
        name: name.to_owned(),
        is_target: true,
        compose,
        roots,
        load_order: entries.iter().map(|entry| entry.key.clone()).collect(),
        env_hash,
        spaces: space_views,
        composed: Composed::new(&composition),
        warnings,
        harness,
        login: login_name,
        notes: profile.notes,
        undelivered: composition
            .notices
            .iter()
            .chain(&draft.notices)
            .map(ToString::to_string)
            .collect(),
        shut_out,
        ambient,
        sandbox: sandbox::Summary::new(ctx, &target, &project.root),
    })
}
