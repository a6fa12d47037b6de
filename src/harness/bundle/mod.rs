//! A bundle: one target's files for one harness, immutable and named by its inputs.

pub(crate) mod copy;
pub(crate) mod record;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::digest::{self, Digest};
use crate::base::error::{Error, Result};
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::{embedded, files, parallel, syntax};
use crate::harness::HarnessId;
use crate::harness::draft::{Draft, Placement};
use crate::model::targets::Target;
use crate::model::text::FormatVersion;
use crate::space::Space;
use crate::space::compose::Composition;
use crate::space::hooks::Event;
use crate::space::notice::Notice;
use crate::store::tree::{Node, Tree};

pub(crate) const INDEX: &str = "asp-bundle.json";
/// The MCP servers, with their variables still in place.
pub(crate) const SERVERS: &str = "asp-servers.json";

/// All that a launch needs to know about a bundle. It is read on every run, so it stays small.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Index {
    format: FormatVersion<1>,
    pub harness: HarnessId,
    /// The folders under `plugins/`, in load order.
    pub plugins: Vec<String>,
    pub env: IndexMap<String, String>,
    pub has_instructions: bool,
    pub has_servers: bool,
    /// The events to hand to `asp hook`, each with its time limit in seconds.
    pub hooks: Vec<(Event, u64)>,
    /// Allow rules that go on the command line or into generated settings.
    pub allow: Vec<String>,
    pub extensions: Vec<PathBuf>,
    pub prompts: Vec<PathBuf>,
    /// Folders for `PATH`, where the harness does not put a plugin's `bin/` there by itself.
    #[serde(default)]
    pub programs: Vec<PathBuf>,
    /// Folders outside the bundle that the model must be allowed to read.
    pub readable: Vec<PathBuf>,
    /// Whether it has the built-in space for delegation.
    pub delegates: bool,
    /// The names of its skills, where the harness has no prefix for them.
    #[serde(default)]
    pub skills: Vec<String>,
    /// Names that must not be switched off along with an ambient namesake.
    pub own_names: Vec<String>,
    /// What its links lead to, by name in the store.
    pub snapshots: Vec<String>,
    pub parts: Vec<String>,
    /// The files at its top.
    files: Vec<String>,
}

impl Index {
    pub fn new(harness: HarnessId, composition: &Composition) -> Self {
        Self {
            harness,
            delegates: composition
                .members
                .iter()
                .any(|member| member.space.key.as_str() == "subagents@builtin"),
            plugins: composition
                .members
                .iter()
                .enumerate()
                .map(|(position, member)| format!("{position:03}-{}", member.id()))
                .collect(),
            env: composition
                .env()
                .into_iter()
                .map(|(name, (_, value))| (name.clone(), value.clone()))
                .collect(),
            ..Self::default()
        }
    }

    pub fn read(dir: &Path) -> Result<Option<Self>> {
        syntax::read_cache(&dir.join(INDEX))
    }

    /// Whether everything that the bundle at `dir` has or links to is still there.
    fn is_whole(&self, ctx: &Context, dir: &Path) -> Result<bool> {
        Ok(files::all_exist(dir, &self.files)?
            && files::all_exist(&ctx.home.area(Area::Snapshots), &self.snapshots)?
            && files::all_exist(&ctx.home.area(Area::Parts), &self.parts)?)
    }
}

/// An open bundle. `gc` spares it for as long as the lease is held.
#[derive(Debug)]
pub(crate) struct Bundle {
    pub dir: PathBuf,
    pub index: Index,
    pub lease: FileLock,
}

impl Bundle {
    /// `None` if it is missing or incomplete.
    pub fn open(ctx: &Context, dir: PathBuf) -> Result<Option<Self>> {
        let Some(lease) = FileLock::try_acquire(&dir, Sharing::Shared)? else {
            return Ok(None);
        };
        let Some(index) = Index::read(&dir)? else {
            return Ok(None);
        };
        Ok(index
            .is_whole(ctx, &dir)?
            .then_some(Self { dir, index, lease }))
    }

    pub fn name(&self) -> String {
        name_of(&self.dir)
    }

    pub fn plugin(&self, folder: &str) -> PathBuf {
        self.dir.join("plugins").join(folder)
    }
}

fn name_of(dir: &Path) -> String {
    let name = dir.file_name().and_then(|name| name.to_str()).filter(|_| {
        dir.parent()
            .is_some_and(|area| area.ends_with(Area::Bundles.folder()))
    });
    name.map_or_else(|| format!("copy{}", digest::name_of(dir)), str::to_owned)
}

/// Where the bundle of these spaces stands in the store.
pub(crate) fn placement(
    ctx: &Context,
    spaces: &[Space],
    target: &Target,
    harness: HarnessId,
) -> Placement {
    let mut digest = Digest::default();
    digest
        .add(embedded::BUILD)
        .add(harness.as_str())
        .add(format!("{:?}", (&target.only, &target.except)))
        .add_path(ctx.home.root());
    for space in spaces {
        digest.add(space.key.as_str()).add_path(&space.dir);
    }
    Placement {
        root: ctx.home.area(Area::Bundles).join(digest.name()),
        parts: Some(ctx.home.area(Area::Parts)),
    }
}

/// The finished files of a draft, and its warnings.
pub(crate) fn seal(mut draft: Draft) -> Result<(Tree, Vec<Notice>)> {
    if draft.place.parts.is_some() {
        let snapshots = draft
            .composition
            .members
            .iter()
            .filter_map(|member| member.space.dir.file_name());
        draft.index.snapshots = snapshots.map(|name| name.display().to_string()).collect();
        draft.index.parts = draft.tree.parts().iter().map(|part| part.hash()).collect();
    }
    // A copy consists of files alone.
    for name in draft
        .tree
        .empty_folders()
        .into_iter()
        .filter(|_| draft.place.parts.is_none())
    {
        draft.tree.put(name.join(".keep"), Node::file(""))?;
    }
    draft.index.files = draft
        .tree
        .names()
        .map(|name| name.display().to_string())
        .collect();
    draft
        .tree
        .put(INDEX, Node::file(serde_json::to_vec(&draft.index)?))?;
    Ok((draft.tree, draft.notices))
}

/// Renders spaces for a harness, refusing what is broken and saying what is not delivered.
pub(crate) fn render(
    ctx: &Context,
    harness: HarnessId,
    composition: &Composition,
    place: &Placement,
) -> Result<Tree> {
    let mut warnings = composition.validate()?;
    let (tree, undelivered) = seal(Draft::render(harness, composition, place)?)?;
    warnings.extend(undelivered);
    warnings.iter().for_each(|warning| ctx.warn(warning));
    Ok(tree)
}

/// Opens the bundle of these spaces, building what is missing. The caller holds the store's lock.
pub(crate) fn build(
    ctx: &Context,
    spaces: &[Space],
    target: &Target,
    harness: HarnessId,
) -> Result<Bundle> {
    let place = placement(ctx, spaces, target, harness);
    if let Some(bundle) = Bundle::open(ctx, place.root.clone())? {
        return Ok(bundle);
    }
    let tree = render(
        ctx,
        harness,
        &Composition::new(spaces, target, harness)?,
        &place,
    )?;
    let _activity = ctx.reporter.activity(&format!("Building for {harness}"));
    let parts = ctx.home.area(Area::Parts);
    parallel::map(&tree.parts(), |part| {
        part.store(&parts.join(part.hash()), &parts)
    })?;
    if place.root.exists() && !tree.differences(&place.root, &parts)?.is_empty() {
        files::discard(&place.root)?;
    }
    tree.store(&place.root, &parts)?;
    Bundle::open(ctx, place.root.clone())?.ok_or_else(|| {
        Error::unsorted(format!("the bundle {} is damaged", place.root.display()))
            .hint("run `asp verify --repair`")
    })
}
