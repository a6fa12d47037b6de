//! A bundle's table of contents.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::seal::{self, Proof};
use crate::base::syntax::JsonObject;
use crate::base::{parallel, syntax};
use crate::model::harness_name::HarnessName;
use crate::model::layer::Layer;
use crate::model::rule::Rule;
use crate::model::text::FormatVersion;
use crate::space::compose::Composition;
use crate::space::hooks::HookEvent;
use crate::space::options::OptionVariable;
use crate::space::packages::Packages;
use crate::space::secret_uses::SecretUse;
use crate::space::variables::{self, ServerVariable};
use crate::store::snapshot;

pub(crate) const INDEX: &str = "asp-bundle.json";

/// Lists the spaces whose hooks a run has, so that the synced copies of those hooks do nothing.
pub(crate) const RUNNING_VARIABLE: &str = "ASP_RUNS_HOOKS_OF";

/// The packages of one plugin of a bundle.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Needed {
    /// The plugin's name.
    pub plugin: String,
    /// Its folder under `plugins/`.
    pub folder: String,
    pub packages: Packages,
}

/// All that a launch needs to know about a bundle. It is read on every run, so it stays small.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Index {
    format: FormatVersion<1>,
    pub harness: HarnessName,
    /// The folders under `plugins/`, in load order.
    pub plugins: Vec<String>,
    /// The name of each plugin's working copy. A folder that `asp build` wrote has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Needed>,
    /// The names of what its servers install.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub server_packages: Vec<String>,
    /// The layer and the hash of each item in [`super::GRANTS`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<(Layer, String)>,
    pub env: IndexMap<String, String>,
    pub has_instructions: bool,
    /// The file that holds them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub instructions: String,
    pub has_servers: bool,
    /// Whether any space has a hook for this harness.
    pub has_hooks: bool,
    /// Whether `asp hook` must learn which skills and commands are invoked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_frontmatter_hooks: bool,
    /// Why it cannot run, if a required option has no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_option: Option<String>,
    /// The options that the target takes from the environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub option_variables: Vec<OptionVariable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub server_variables: Vec<ServerVariable>,
    /// The user's secrets that its servers and hooks name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
    /// Whether any space has a deny or ask rule.
    pub has_guard_rules: bool,
    /// Whether any space has an allow rule for edits or commands.
    #[serde(default)]
    pub allows_changes: bool,
    /// The events to hand to `asp hook`, each with its time limit in seconds.
    pub hooks: Vec<(HookEvent, u64)>,
    /// Folders for `PATH`, where the harness does not put a plugin's `bin/` there by itself.
    #[serde(default)]
    pub programs: Vec<PathBuf>,
    /// The plugins whose data folders must exist before their servers start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub data_folders: Vec<String>,
    /// Whether a server names the project's folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_the_project: bool,
    /// Whether the bundle has the built-in space for delegation.
    pub delegates: bool,
    /// The names of the skills, where the harness has no prefix for them.
    #[serde(default)]
    pub skills: Vec<String>,
    /// What the build has warned of, apart from the lost guards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// A warning for each guard that the harness cannot run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_guards: Vec<String>,
    /// The names of the snapshots that the bundle links to.
    pub snapshots: Vec<String>,
    /// The names of the shared parts that the bundle links to.
    pub parts: Vec<String>,
    /// The names of the entries in the bundle's own folder.
    pub(super) files: Vec<String>,
    /// What the adapter's `render` leaves for its `plan`, in a type of the adapter's own.
    #[serde(flatten)]
    adapter_state: JsonObject,
}

impl Index {
    pub fn new(harness: HarnessName, composition: &Composition) -> Self {
        let mut index = Self {
            harness,
            ..Self::default()
        };
        for (position, member) in composition.members.iter().enumerate() {
            let folder = format!("{position:03}-{}", member.id());
            index
                .packages
                .extend(member.contents.packages.clone().map(|packages| Needed {
                    plugin: member.name.to_string(),
                    folder: folder.clone(),
                    packages,
                }));
            index.plugins.push(folder);
            index.secrets.extend(member.secret_uses());
            index.has_hooks |= !member.contents.hooks.is_empty();
            index.has_guard_rules |= member.contents.permissions.guards().next().is_some();
            index.allows_changes |= member
                .contents
                .permissions
                .allow
                .iter()
                .any(Rule::may_change);
            index.delegates |= member.space.key.is_subagents();
        }
        for (name, value) in composition.env() {
            index.env.insert(name.clone(), value.clone());
        }
        if composition.target.synced.is_some() {
            let members = composition
                .members
                .iter()
                .filter(|member| !member.contents.hooks.is_empty());
            let names: Vec<&str> = members.map(|member| member.name.as_str()).collect();
            index
                .env
                .insert(RUNNING_VARIABLE.to_owned(), names.join(" "));
        }
        index.server_variables = variables::for_servers(composition);
        index.missing_option = composition.missing_option();
        index.option_variables = composition.option_variables();
        index
    }

    pub fn read(dir: &Path) -> Result<Option<Self>> {
        syntax::read_cache(&dir.join(INDEX))
    }

    pub(crate) fn adapter_state<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.adapter_state)?)
    }

    pub(crate) fn set_adapter_state(&mut self, state: &impl Serialize) -> Result<()> {
        self.adapter_state = serde_json::from_value(serde_json::to_value(state)?)?;
        Ok(())
    }

    /// Whether the bundle at `dir` is undamaged, with all that it links to. Of a folder that
    /// `asp build` wrote, it is only known whether it has its entries.
    pub(super) fn is_whole(&self, ctx: &Context, dir: &Path) -> Result<bool> {
        if !dir
            .parent()
            .is_some_and(|area| area.ends_with(Area::Bundles.folder()))
        {
            return Ok(self
                .files
                .iter()
                .all(|name| dir.join(name).symlink_metadata().is_ok()));
        }
        let (snapshots, parts) = (ctx.home.area(Area::Snapshots), ctx.home.area(Area::Parts));
        let is_part_whole = |name: &String| seal::is_whole(&parts.join(name), Proof::Hash);
        let is_snapshot_whole = |name: &String| snapshot::is_whole(&snapshots.join(name));
        Ok(seal::is_whole(dir, Proof::Hash)?
            && !parallel::map(&self.parts, is_part_whole)?.contains(&false)
            && !parallel::map(&self.snapshots, is_snapshot_whole)?.contains(&false))
    }
}
