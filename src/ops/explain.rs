//! `asp explain`: what a target consists of, and why.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::resolution::Resolution;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, parallel};
use crate::harness::HarnessId;
use crate::harness::bundle;
use crate::harness::draft::Draft;
use crate::harness::profile::Note;
use crate::model::id::Id;
use crate::model::lock::{Integrity, LockedSpace, ResolvedFrom, Revision, SpaceKey};
use crate::model::options::Scope;
use crate::model::project::Project;
use crate::model::space_manifest::Permissions;
use crate::resolve::catalog::PinRecord;
use crate::space::components::Component;
use crate::space::compose::{Composition, Member};
use crate::space::document::Document;
use crate::space::lint::{self, Finding};
use crate::space::servers::{Server, Servers};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    pub registry_url: String,
    pub lock_version: u8,
    pub generated_at: String,
    pub targets: IndexMap<String, TargetView>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetView {
    pub name: String,
    pub compose: Vec<String>,
    pub roots: Vec<SpaceKey>,
    pub load_order: Vec<SpaceKey>,
    pub env_hash: Integrity,
    pub spaces: Vec<SpaceView>,
    pub composed: Composed,
    pub warnings: Vec<Finding>,
    pub harness: HarnessId,
    pub notes: &'static [Note],
    /// What the harness cannot take of this target.
    pub undelivered: Vec<String>,
    /// The project's own instructions and skills that a run does not see.
    pub shut_out: Vec<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpaceView {
    pub key: SpaceKey,
    id: Id,
    commit: Revision,
    plugin_name: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin_version: Option<semver::Version>,
    integrity: Integrity,
    path: String,
    pub deps: Vec<SpaceKey>,
    /// The references by which it asks for `deps`.
    pub asks: Vec<String>,
    in_store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved_from: Option<ResolvedFrom>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<HookCount>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    mcp_servers: Servers,
    settings: SettingsView,
    content: ContentView,
    /// What it adds to every prompt, at four bytes a token.
    pub estimated_tokens: usize,
    #[serde(skip)]
    pub label: String,
}

#[derive(Serialize)]
pub(crate) struct HookCount {
    pub event: String,
    pub count: usize,
}

#[derive(Serialize)]
struct SettingsView {
    #[serde(flatten)]
    permissions: Permissions,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    env: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
}

#[derive(Serialize)]
struct ContentView {
    components: Vec<&'static str>,
    commands: Vec<String>,
    skills: Vec<String>,
    agents: Vec<String>,
    scripts: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Composed {
    pub hooks: Vec<SpaceHook>,
    pub mcp_servers: IndexMap<String, SpaceServer>,
    pub settings: ComposedSettings,
    pub commands: Vec<Named>,
    pub skills: Vec<Named>,
    pub agents: Vec<Named>,
}

#[derive(Default, Serialize)]
pub(crate) struct ComposedSettings {
    pub allow: Vec<SpaceRule>,
    pub deny: Vec<SpaceRule>,
    pub env: IndexMap<String, SpaceValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<SpaceValue>,
}

#[derive(Serialize)]
pub(crate) struct SpaceHook {
    pub space: String,
    pub hook: HookCount,
}

#[derive(Serialize)]
pub(crate) struct SpaceServer {
    pub space: String,
    pub config: Server,
    /// The earlier spaces whose server of this name it replaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct SpaceRule {
    pub space: String,
    pub rule: String,
}

#[derive(Serialize)]
pub(crate) struct SpaceValue {
    pub space: String,
    pub value: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Named {
    pub space: String,
    pub name: String,
}

pub(crate) struct ExplainOptions<'a> {
    pub target: Option<&'a str>,
    pub harness: Option<HarnessId>,
    pub lint: bool,
}

pub(crate) fn explain(ctx: &Context, request: &ExplainOptions) -> Result<Explanation> {
    let project = Project::require(ctx)?;
    let names = project.select(request.target.map(str::to_owned).as_slice())?;
    let resolution = Resolution::as_locked(ctx, &project, &names)?;
    let mut in_store = IndexMap::new();
    for (key, locked) in &resolution.lock.spaces {
        in_store.insert(
            key,
            locked.commit.commit().is_none() || PinRecord::of(ctx, &locked.into())?.is_some(),
        );
    }
    let mut targets = IndexMap::new();
    for name in names {
        let (target, locked, spaces) = (
            project.target(&name)?,
            resolution.target(&name)?,
            resolution.spaces(&name)?,
        );
        let harness = HarnessId::choose(ctx, request.harness, &project, &target)?;
        let (members, lock) = (parallel::map(&spaces, Member::read)?, &resolution.lock);
        let composition = Composition::of(members.clone(), &target, harness)?;
        let place = bundle::placement(ctx, &spaces, &target, harness);
        let draft = Draft::render(harness, &composition, &place)?;
        let view = |member: &Member| {
            let key = &member.space.key;
            space_view(
                member,
                &lock.spaces[key],
                composition
                    .members
                    .iter()
                    .find(|delivered| delivered.space.key == *key),
                in_store[key],
            )
        };
        let view = TargetView {
            name: name.clone(),
            compose: locked.compose.clone(),
            roots: locked.roots.clone(),
            load_order: locked.load_order.clone(),
            env_hash: locked.env_hash.clone(),
            spaces: parallel::map(&members, view)?,
            composed: composed(&composition),
            warnings: if request.lint {
                lint::check(&members, &composition)?
            } else {
                Vec::new()
            },
            harness,
            notes: harness.adapter().profile().notes,
            undelivered: composition
                .notices
                .iter()
                .chain(&draft.notices)
                .map(ToString::to_string)
                .collect(),
            shut_out: if target
                .inherit
                .iter()
                .flatten()
                .any(|scope| *scope == Scope::Project)
            {
                Vec::new()
            } else {
                ambient(&project.root, harness)
            },
        };
        targets.insert(name, view);
    }
    let lock = &resolution.lock;
    let registry_url = resolution.catalog.registry.name();
    Ok(Explanation {
        registry_url,
        lock_version: lock.lockfile_version.0,
        generated_at: lock.generated_at.clone(),
        targets,
    })
}

/// What a harness would read in a project if it were let in.
pub(crate) fn ambient(project: &std::path::Path, harness: HarnessId) -> Vec<&'static str> {
    harness
        .adapter()
        .profile()
        .project_files
        .iter()
        .copied()
        .filter(|path| project.join(path).exists())
        .collect()
}

fn hook_counts(member: &Member) -> Vec<HookCount> {
    let mut counts = IndexMap::new();
    member
        .contents
        .hooks
        .iter()
        .for_each(|hook| *counts.entry(hook.event.to_string()).or_insert(0) += 1);
    counts
        .into_iter()
        .map(|(event, count)| HookCount { event, count })
        .collect()
}

fn space_view(
    member: &Member,
    locked: &LockedSpace,
    delivered: Option<&Member>,
    in_store: bool,
) -> Result<SpaceView> {
    let (space, contents, manifest) = (&member.space, &member.contents, member.space.manifest());
    let names = |components: &[Component]| {
        components
            .iter()
            .map(|component| component.name.clone())
            .collect()
    };
    Ok(SpaceView {
        key: space.key.clone(),
        id: locked.id.clone(),
        commit: locked.commit.clone(),
        plugin_name: locked.plugin.name.clone(),
        plugin_version: locked.plugin.version.clone(),
        integrity: locked.integrity.clone(),
        path: locked.path.clone(),
        deps: locked.deps.spaces.clone(),
        asks: manifest
            .deps
            .spaces
            .iter()
            .map(ToString::to_string)
            .collect(),
        in_store,
        resolved_from: locked.resolved_from.clone(),
        hooks: hook_counts(member),
        mcp_servers: contents
            .servers
            .iter()
            .map(|named| (named.name.clone(), named.server.clone()))
            .collect(),
        settings: SettingsView {
            permissions: contents.permissions.clone(),
            env: manifest.settings.env.clone(),
            model: manifest.settings.model.clone(),
        },
        content: ContentView {
            components: ["commands", "skills", "agents", "hooks", "scripts", "mcp"]
                .into_iter()
                .filter(|name| space.dir.join(name).is_dir())
                .collect(),
            commands: names(&contents.commands),
            skills: names(&contents.skills),
            agents: names(&contents.agents),
            scripts: files::children(&space.dir.join("scripts"))?
                .iter()
                .map(|entry| entry.file_name().display().to_string())
                .collect(),
        },
        estimated_tokens: delivered.map_or(0, prompt_bytes).div_ceil(4),
        label: locked.label(),
    })
}

/// Instructions count whole. Of a skill, command or agent the model sees the name and description.
fn prompt_bytes(member: &Member) -> usize {
    let contents = &member.contents;
    // A file that cannot be read is among the warnings.
    let text = |file: &PathBuf| member.space.text(file).unwrap_or_default();
    let listed = contents
        .skills
        .iter()
        .chain(&contents.commands)
        .chain(&contents.agents);
    let listing: usize = listed
        .map(|component| {
            component.name.len() + Document::parse(&text(&component.file)).description().len()
        })
        .sum();
    listing
        + contents
            .instructions
            .first()
            .map_or(0, |name| text(&name.into()).len())
}

fn composed(composition: &Composition) -> Composed {
    let mut all = Composed::default();
    for member in &composition.members {
        let (contents, settings, space) =
            (&member.contents, &member.space.manifest().settings, || {
                member.id().to_owned()
            });
        all.hooks
            .extend(hook_counts(member).into_iter().map(|hook| SpaceHook {
                space: space(),
                hook,
            }));
        for (list, components) in [
            (&mut all.commands, &contents.commands),
            (&mut all.skills, &contents.skills),
            (&mut all.agents, &contents.agents),
        ] {
            list.extend(components.iter().map(|component| Named {
                space: space(),
                name: component.name.clone(),
            }));
        }
        for (list, rules) in [
            (&mut all.settings.allow, &contents.permissions.allow),
            (&mut all.settings.deny, &contents.permissions.deny),
        ] {
            list.extend(rules.iter().map(|rule| SpaceRule {
                space: space(),
                rule: rule.to_string(),
            }));
        }
        let over = |earlier: Option<&SpaceValue>, value: &String| {
            let overrides = earlier
                .into_iter()
                .flat_map(|earlier| earlier.overrides.iter().chain([&earlier.space]))
                .cloned()
                .collect();
            SpaceValue {
                space: space(),
                value: value.clone(),
                overrides,
            }
        };
        for (name, value) in &settings.env {
            all.settings
                .env
                .insert(name.clone(), over(all.settings.env.get(name), value));
        }
        if let Some(model) = &settings.model {
            all.settings.model = Some(over(all.settings.model.as_ref(), model));
        }
        for named in &contents.servers {
            let overrides = all
                .mcp_servers
                .get(&named.name)
                .into_iter()
                .flat_map(|earlier| earlier.overrides.iter().chain([&earlier.space]))
                .cloned()
                .collect();
            all.mcp_servers.insert(
                named.name.clone(),
                SpaceServer {
                    space: space(),
                    config: named.server.clone(),
                    overrides,
                },
            );
        }
    }
    all
}
