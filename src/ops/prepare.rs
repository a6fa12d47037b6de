//! From what a user names to an open bundle, and from there to a launch plan.

use std::path::{Path, PathBuf};

use super::resolution::Resolution;
use super::{add, install};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::harness::HarnessId;
use crate::harness::bundle::record::LaunchRecord;
use crate::harness::bundle::{self, Bundle};
use crate::harness::launch::{Launch, Mode, Options, Plan};
use crate::harness::program::Program;
use crate::harness::{self, commands};
use crate::model::project::{GLOBAL_TARGET, Project};
use crate::model::reference::{Place, Selector, SpaceRef};
use crate::model::space_manifest::SPACE_MANIFEST;
use crate::model::targets::Target;
use crate::resolve::catalog::FetchPolicy;
use crate::resolve::solver::Unpin;
use crate::resolve::source::locator;
use crate::space::plugin;

#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// A target, a reference, a folder or a URL. `None` is the bare harness.
    pub what: Option<String>,
    /// References, folders or URLs to add for this run only.
    pub with: Vec<String>,
    pub harness: Option<HarnessId>,
    /// The harness if neither the flag nor the target names one.
    pub fallback_harness: HarnessId,
    pub locked: bool,
    /// Leave the project's files as they are.
    pub dry_run: bool,
}

pub(crate) struct Prepared {
    pub bundle: Bundle,
    pub target: Target,
    /// Whose history a session joins.
    pub project: PathBuf,
    pub cwd: PathBuf,
}

pub(crate) fn is_space_folder(dir: &Path) -> bool {
    [SPACE_MANIFEST, plugin::MANIFEST]
        .iter()
        .any(|name| dir.join(name).is_file())
}

/// The reference that an argument spells out, or that stands for the folder it names.
pub(crate) fn reference(ctx: &Context, text: &str) -> Result<Option<SpaceRef>> {
    if let Some(body) = text.strip_prefix("space:").or(text.strip_prefix("spaces:")) {
        return Ok(Some(format!("space:{body}").parse()?));
    }
    let dir = ctx.absolute(Path::new(text));
    Ok(is_space_folder(&dir).then(|| SpaceRef::folder(&dir.to_string_lossy())))
}

pub(crate) fn prepare(ctx: &Context, request: &Selection) -> Result<Prepared> {
    let mut project = Project::or_defaults(ctx)?;
    let what = request.what.as_deref();
    let Some(name) = what.filter(|name| project.manifest.targets.contains_key(*name)) else {
        return without_target(ctx, project, request);
    };
    let target = project.target(name)?;
    let harness = match request.harness {
        Some(harness) => harness,
        None => HarnessId::of_target(ctx, &project, &target)?.unwrap_or(request.fallback_harness),
    };
    let bundle = if project.locks(name) && request.with.is_empty() {
        let fingerprint = project.fingerprint(project.lock_bytes()?.as_deref());
        match LaunchRecord::follow(ctx, &project.root, &fingerprint, name, harness)? {
            Some(bundle) => bundle,
            None => refresh(ctx, &project, name, harness, request)?,
        }
    } else {
        if request.locked && project.locks(name) {
            install::resolve(ctx, &project, &[name.to_owned()], &Unpin::Nothing, true)?;
        }
        unrecorded(ctx, &mut project, name, &request.with, harness)?
    };
    let cwd = if project.text.is_some() {
        project.root
    } else {
        ctx.cwd.clone()
    };
    Ok(Prepared {
        bundle,
        target,
        project: cwd.clone(),
        cwd,
    })
}

fn refresh(
    ctx: &Context,
    project: &Project,
    name: &str,
    harness: HarnessId,
    request: &Selection,
) -> Result<Bundle> {
    let (project, _guard) = project.relock(ctx)?;
    let names = [name.to_owned()];
    let resolution = install::resolve(ctx, &project, &names, &Unpin::Nothing, request.locked)?;
    let mut built = install::build(ctx, &project, &resolution, &names, Some(harness))?;
    if !request.dry_run {
        install::commit(ctx, &project, &resolution, &built, None)?;
    }
    Ok(built.remove(0).bundle)
}

/// Builds a target that no lock speaks for, keeping the pins that one has.
fn unrecorded(
    ctx: &Context,
    project: &mut Project,
    name: &str,
    extras: &[String],
    harness: HarnessId,
) -> Result<Bundle> {
    let (mut library, store) = Resolution::library(ctx, project, FetchPolicy::Fetched)?;
    for extra in extras {
        let references = match reference(ctx, extra)? {
            Some(reference) => vec![reference],
            None => {
                let (url, wanted) = extra
                    .split_once('#')
                    .map_or((&**extra, None), |(url, name)| (url, Some(name.to_owned())));
                let refuse = |offers: &[_]| {
                    Err(add::ambiguous(url, offers).hint(format!("name one: `{url}#NAME`")))
                };
                add::from_source(
                    &library,
                    &mut project.manifest.sources,
                    locator::parse(ctx, url, None)?,
                    wanted.as_slice(),
                    &refuse,
                )?
            }
        };
        project
            .manifest
            .targets
            .entry(name.to_owned())
            .or_default()
            .compose
            .extend(references);
    }
    library.declare(&project.manifest.sources);
    let resolution = Resolution::new(
        (library, store),
        project,
        &[name.to_owned()],
        &Unpin::Nothing,
    )?;
    let spaces = resolution.spaces(name)?;
    if let [root] = &resolution.target(name)?.roots[..]
        && name == GLOBAL_TARGET
        && spaces
            .iter()
            .any(|space| space.key == *root && !space.manifest().supports(harness.into()))
    {
        return Err(Error::unsorted(format!(
            "{} does not list {harness} in `harness.supports`",
            root.name()
        ))
        .hint("choose another with --harness"));
    }
    bundle::build(ctx, &spaces, &project.target(name)?, harness)
}

fn without_target(ctx: &Context, project: Project, request: &Selection) -> Result<Prepared> {
    let (mut cwd, mut extras) = (ctx.cwd.clone(), request.with.clone());
    if let Some(what) = &request.what {
        let dir = ctx.absolute(Path::new(what));
        match reference(ctx, what)? {
            Some(reference) => cwd = own_folder(ctx, &project, &reference)?.unwrap_or(cwd),
            None if dir.join(bundle::INDEX).is_file() => return built(ctx, dir, project, request),
            None if locator::looks_like_one(what.split('#').next().unwrap_or(what))
                && (!dir.exists() || dir.join(".git").exists()) => {}
            None if what.starts_with(['.', '/']) || (what.contains('/') && dir.exists()) => {
                return Err(Error::unsorted(format!(
                    "there is no {SPACE_MANIFEST} in {}",
                    dir.display()
                ))
                .hint("name a space's folder, or a target"));
            }
            None => drop(project.target(what)?),
        }
        extras.insert(0, what.clone());
    }
    let mut project = project.composing(Vec::new());
    if request.what.is_none() {
        project.manifest.inherit = None;
    }
    let bundle = unrecorded(
        ctx,
        &mut project,
        GLOBAL_TARGET,
        &extras,
        request.harness.unwrap_or(request.fallback_harness),
    )?;
    Ok(Prepared {
        bundle,
        target: project.target(GLOBAL_TARGET)?,
        project: cwd.clone(),
        cwd,
    })
}

/// A space that is being worked on runs in its own folder.
fn own_folder(ctx: &Context, project: &Project, reference: &SpaceRef) -> Result<Option<PathBuf>> {
    let dir = match (&reference.place, &reference.selector) {
        (Place::Path(path), Selector::Dev) => project.root.join(path),
        (Place::Registry, Selector::Dev) => super::repo::registry(ctx)?
            .dev_tree()?
            .join(crate::resolve::registry::space_path(&reference.id)),
        _ => return Ok(None),
    };
    Ok(dir.is_dir().then(|| crate::base::files::normalized(&dir)))
}

/// A folder that `asp build` wrote.
fn built(ctx: &Context, dir: PathBuf, project: Project, request: &Selection) -> Result<Prepared> {
    let advice = "write it again with `asp build`";
    let bundle = Bundle::open(ctx, dir.clone())?
        .ok_or_else(|| Error::unsorted(format!("{} is incomplete", dir.display())).hint(advice))?;
    if !request.with.is_empty()
        || request
            .harness
            .is_some_and(|harness| harness != bundle.index.harness)
    {
        return Err(Error::unsorted(format!(
            "{} was built for {}, and cannot be changed",
            dir.display(),
            bundle.index.harness
        ))
        .hint(advice));
    }
    Ok(Prepared {
        bundle,
        target: project.manifest.effective(&Target::default()),
        project: ctx.cwd.clone(),
        cwd: ctx.cwd.clone(),
    })
}

impl Prepared {
    pub fn harness(&self) -> &'static dyn harness::Harness {
        self.bundle.index.harness.adapter()
    }

    pub fn launch<'a>(
        &'a self,
        ctx: &'a Context,
        program: &'a Program,
        options: &'a Options,
    ) -> Launch<'a> {
        Launch {
            ctx,
            program,
            bundle: &self.bundle,
            target: &self.target,
            project: &self.project,
            cwd: &self.cwd,
            options,
        }
    }

    /// The first message: the target's priming, then the prompt with its command expanded.
    pub fn message(&self, prompt: Option<&str>, is_resumed: bool) -> Result<Option<String>> {
        let prompt = prompt
            .map(|prompt| commands::expand(&self.bundle.dir, prompt))
            .transpose()?;
        let priming = self
            .target
            .priming_prompt
            .as_deref()
            .filter(|_| !is_resumed)
            .map(|text| commands::expand(&self.bundle.dir, text))
            .transpose()?;
        Ok(match (priming, prompt) {
            // A harness that expands commands itself sees one only at the very start.
            (Some(priming), Some(prompt)) if prompt.starts_with('/') => {
                Some(format!("{prompt}\n\n{priming}"))
            }
            (Some(priming), Some(prompt)) => Some(format!("{priming}\n\n{prompt}")),
            (priming, prompt) => priming.or(prompt),
        })
    }

    /// The command for a run that a person starts.
    pub fn plan(&self, ctx: &Context, program: &Program, mut options: Options) -> Result<Plan> {
        options.prompt = self.message(options.prompt.as_deref(), options.resume.is_some())?;
        if options.mode == Mode::Answer
            && options
                .prompt
                .as_deref()
                .is_none_or(|prompt| prompt.trim().is_empty())
        {
            return Err(
                Error::unsorted("a run that is not interactive needs a prompt")
                    .hint("give one after the target's name"),
            );
        }
        let launch = self.launch(ctx, program, &options);
        launch.warn_of_idle_flags();
        let mut plan = self.harness().plan(&launch)?;
        if options.access == crate::Access::Yolo
            && ctx.var(crate::harness::launch::ACCESS_VARIABLE).is_none()
        {
            plan.set(crate::harness::launch::ACCESS_VARIABLE, "yolo");
        }
        Ok(plan)
    }
}
