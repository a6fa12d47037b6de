//! `asp trust`.

use crate::base::context::Context;
use crate::base::error::{ErrorKind, Result};
use crate::model::address::AddressPattern;
use crate::model::layer::Layer;
use crate::model::project::Project;
use crate::ops::pipeline::cases;
use crate::ops::pipeline::prepare::{self, Selection};
use crate::ops::pipeline::trust::{self, Trust, TrustedSources};
use crate::space::consent::ConsentItem;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct TrustReport {
    pub grants: Vec<ListedGrant>,
    /// The addresses whose pinned spaces are accepted in every project.
    pub sources: Vec<AddressPattern>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedGrant {
    space: Option<String>,
    layer: Layer,
    kind: String,
    text: String,
    pub accepted: bool,
    /// Whether this command accepted it.
    pub is_new: bool,
    #[serde(skip)]
    pub item: ConsentItem,
}

/// Lists the grants of a selection, or of every target if it names nothing, and perhaps accepts them.
pub(crate) fn trust(ctx: &Context, selection: &Selection, accepts: bool) -> Result<TrustReport> {
    let project = Project::or_defaults(ctx)?;
    let named = selection.what.as_deref();
    let is_of_targets = named.is_none_or(|name| project.manifest.targets.contains_key(name));
    let sources = TrustedSources::read(ctx)?;
    // Trusted sources hold outside a project too, so there the list is no error, even if empty.
    let only_lists = !accepts && named.is_none();
    let (root, mut items) = if is_of_targets && selection.with.is_empty() {
        match trust::project_grants(ctx, project, named) {
            Err(error) if only_lists && error.kind() == ErrorKind::NoProject => {
                (trust::root_here(ctx), Vec::new())
            }
            result => result?,
        }
    } else {
        let prepared = prepare::find_bundle(ctx, selection)?;
        let items = prepared.consent_items(ctx)?;
        (prepared.trust_root, items)
    };
    items.extend(cases::grants(ctx, named));
    let trust = Trust::for_project(ctx, &root);
    let was_accepted = trust.checker()?;
    let unrecorded = items.iter().filter(|it| !it.is_accepted_by(&was_accepted));
    let pending = sources.uncovered(ctx, unrecorded.cloned().collect());
    if accepts {
        trust.accept(&items)?;
    }
    let listed = items.into_iter().map(|item| {
        let is_it = |other: &ConsentItem| other.hash == item.hash && other.layer == item.layer;
        let was_accepted = !pending.iter().any(is_it);
        ListedGrant {
            space: item.space.clone(),
            layer: item.layer,
            kind: item.kind.clone(),
            text: item.text.clone(),
            accepted: accepts || was_accepted,
            is_new: accepts && !was_accepted,
            item,
        }
    });
    Ok(TrustReport {
        grants: listed.collect(),
        sources: sources.patterns,
    })
}

/// Accepts the pinned spaces from these addresses in every project. Returns all trusted sources.
pub(crate) fn trust_sources(
    ctx: &Context,
    patterns: &[AddressPattern],
) -> Result<Vec<AddressPattern>> {
    Ok(TrustedSources::add(ctx, patterns)?.patterns)
}

/// Returns the sources that are still trusted.
pub(crate) fn revoke_sources(
    ctx: &Context,
    patterns: &[AddressPattern],
) -> Result<Vec<AddressPattern>> {
    Ok(TrustedSources::remove(ctx, patterns)?.patterns)
}

/// Forgets what was accepted for this folder's project, or for the user's global spaces. Returns
/// the sources that are still trusted.
pub(crate) fn revoke(ctx: &Context, layer: Layer) -> Result<Vec<AddressPattern>> {
    Trust::for_project(ctx, &trust::root_here(ctx)).forget(layer)?;
    Ok(TrustedSources::read(ctx)?.patterns)
}
