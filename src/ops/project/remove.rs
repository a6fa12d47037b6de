//! `asp remove`.

use indexmap::IndexSet;

use super::change::{Edited, TargetChange};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::choices;
use crate::model::layer::{self, Layer, Share, WITH};
use crate::model::project::Project;
use crate::model::reference::{Place, SpaceRef};
use crate::ops::pipeline::resolution::Resolver;
use crate::resolve::catalog::FetchPolicy;

pub(crate) struct RemoveOptions<'a> {
    /// A space's id, `SOURCE/NAME` or reference.
    pub name: &'a str,
    pub target: Option<&'a str>,
    /// `None` is the team's layer, unless only a personal one has the space.
    pub layer: Option<Layer>,
    /// Whether to update the lock and the bundle too.
    pub install: bool,
}

pub(crate) fn remove(ctx: &Context, options: &RemoveOptions) -> Result<Edited> {
    let name = options.name;
    let wanted = name.strip_prefix("space:").unwrap_or(name);
    let project = Project::or_global(&ctx.clone().silenced())?;
    let share = share_that_has(&project, wanted, options)?;
    let mut change = TargetChange::begin(ctx, share.layer, Some(&share.target))?;
    let (written, compose) = (change.written(), change.compose());
    let target = layer::describe(share.layer, &share.target);

    let mut positions = Vec::new();
    let mut places_with_that_id = IndexSet::new();
    for (position, reference) in written.iter().enumerate() {
        if is_called(reference, wanted) {
            positions.push(position);
        }
        if reference.id.as_str() == wanted {
            places_with_that_id.insert(&reference.place);
        }
    }
    if positions.is_empty() && compose.iter().any(|known| is_called(known, wanted)) {
        let message = format!("the target `{target}` has `{name}` through `extends`");
        return Err(Error::new(ErrorKind::Usage, message)
            .hint("name the target that composes it with --target"));
    }
    if positions.is_empty() {
        let suggestions = choices(wanted, compose.iter().map(|reference| &reference.id));
        ctx.warn(format!(
            "the target `{target}` does not compose `{name}`; {suggestions}"
        ));
    } else if places_with_that_id.len() > 1 {
        let references: Vec<&str> = positions.iter().map(|at| written[*at].as_str()).collect();
        return Err(
            Error::new(ErrorKind::Usage, format!("`{name}` is ambiguous"))
                .hint(format!("name one of {}", references.join(", "))),
        );
    }
    change.remove(&positions)?;
    let resolver = Resolver::new(ctx, &change.view(), FetchPolicy::Newest)?;
    let edited = change.apply(ctx, resolver, options.install, None)?;
    if !edited.references.is_empty() && share.target != WITH {
        for other in project.shares(&share.target)? {
            if other.is_addition && other.layer != share.layer && has(&project, &other, wanted) {
                let layer = other.layer;
                ctx.note(format!(
                    "your {layer} layer still has `{name}`; `asp remove --{layer} {name}` removes that too"
                ));
            }
        }
    }
    Ok(edited)
}

fn has(project: &Project, share: &Share, wanted: &str) -> bool {
    let target = project.manifest_of(share.layer).targets.get(&share.target);
    let mut references = target.into_iter().flat_map(|target| &target.compose);
    references.any(|reference| is_called(reference, wanted))
}

/// The list to take the space from: the first that has it, or else the one that was meant.
fn share_that_has(project: &Project, wanted: &str, options: &RemoveOptions) -> Result<Share> {
    let target = project.one_target(options.target);
    let mut candidates = Vec::new();
    for layer in Layer::ALL {
        if options.layer.is_none_or(|chosen| chosen == layer) {
            candidates.extend(target.iter().map(|target| Share::new(layer, target)));
            candidates.push(Share::new(layer, WITH));
        }
    }
    // With a mistyped target, nothing must be taken from every run.
    if options.target.is_some() {
        target.clone()?;
        candidates.retain(|share| share.target != WITH);
    }
    if let Some(share) = candidates.iter().find(|share| has(project, share, wanted)) {
        return Ok(share.clone());
    }
    if target.is_err() {
        // Among several targets, the only one that has the space is the one that is meant.
        let mut holders = Vec::new();
        for name in project.select(&[])? {
            let layers = Layer::ALL.into_iter();
            let chosen = layers.filter(|layer| options.layer.is_none_or(|it| it == *layer));
            let mut shares = chosen.map(|layer| Share::new(layer, &name));
            holders.extend(shares.find(|share| has(project, share, wanted)));
        }
        if let [only] = &holders[..] {
            return Ok(only.clone());
        }
    }
    if options.layer.is_none() {
        target?;
    }
    let meant = candidates.iter().find(|share| {
        project
            .manifest_of(share.layer)
            .targets
            .contains_key(&share.target)
    });
    meant.cloned().ok_or_else(|| {
        let message = format!(
            "your {} layer does not have `{wanted}`",
            options.layer.unwrap_or_default()
        );
        Error::new(ErrorKind::NotFound, message).hint("`asp list` shows what it has")
    })
}

/// Whether `name` is a reference's text with or without its selector, its id, or its source.
fn is_called(reference: &SpaceRef, name: &str) -> bool {
    let text = reference.as_str().trim_start_matches("space:");
    let selector = format!("@{}", reference.selector_text());
    let without_selector = match reference.place {
        // A path may have an `@` of its own.
        Place::Path(_) => text.strip_suffix(&selector).unwrap_or(text),
        _ => text.split('@').next().unwrap_or(text),
    };
    let is_its_source =
        matches!(&reference.place, Place::Source(source) if source.as_str() == name);
    // The id of a skill's folder may be spelled more plainly than the folder.
    let is_its_folder = matches!(reference.place, Place::Path(_))
        && without_selector.rsplit('/').next() == Some(name);
    [text, without_selector, reference.id.as_str()].contains(&name)
        || is_its_source
        || is_its_folder
}
