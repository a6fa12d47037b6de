//! One version of a space for a whole target, where one satisfies every selector.

use indexmap::IndexMap;

use super::previous::Previous;
use super::walk::{Choices, Edge, Graph, walk};
use super::{Catalog, Failure, Pin};
use crate::base::error::Result;
use crate::model::reference::{Selector, SpaceRef};
use crate::resolve::registry::Release;

/// Walks a target until the choices stop changing.
pub(super) fn settle(
    catalog: &dyn Catalog,
    previous: &Previous,
    target: &str,
    compose: &[SpaceRef],
) -> Result<Graph, Failure> {
    let mut tried: Vec<Choices> = Vec::new();
    let mut choices = Choices::new();
    loop {
        let mut graph = walk(catalog, previous, &choices, target, compose);
        let mut next = Choices::new();
        for (name, edges) in rivals(&graph.edges) {
            let choice = choose(catalog, &edges).map_err(|error| Failure {
                error,
                root: Box::new(edges[0].reference.clone()),
            })?;
            next.extend(choice.map(|pin| (name, previous.recognise(pin))));
        }
        tried.push(choices);
        // A choice can remove the very edge that called for it. Every walk satisfies all of its
        // selectors, so when the choices come round again the present one is good enough.
        if tried.contains(&next) || tried.len() > crate::base::limits::DEPENDENCY_DEPTH {
            return graph.failure.take().map_or(Ok(graph), Err);
        }
        choices = next;
    }
}

/// The edges of each space that is reached in several versions. A lock that has two stays valid.
fn rivals(edges: &[Edge]) -> impl Iterator<Item = (String, Vec<&Edge>)> {
    let mut by_name: IndexMap<String, Vec<&Edge>> = IndexMap::new();
    for edge in edges
        .iter()
        .filter(|edge| edge.own.revision.commit().is_some())
    {
        by_name
            .entry(edge.own.key().name().to_owned())
            .or_default()
            .push(edge);
    }
    by_name.into_iter().filter(|(_, edges)| {
        edges
            .iter()
            .any(|edge| edge.own.revision != edges[0].own.revision)
            && !edges.iter().all(|edge| edge.is_kept)
    })
}

fn choose(catalog: &dyn Catalog, edges: &[&Edge]) -> Result<Option<Pin>> {
    let (ranges, fixed): (Vec<&Edge>, Vec<&Edge>) = edges
        .iter()
        .partition(|edge| matches!(edge.reference.selector, Selector::Range(_)));
    let Some(asker) = ranges.first().map(|edge| &edge.reference) else {
        return Ok(None);
    };
    let suits_all = |release: &Release| {
        ranges
            .iter()
            .all(|edge| matches!(&edge.reference.selector, Selector::Range(range) if range.matches(&release.version)))
    };
    let is_allowed = |pin: &Pin| fixed.iter().all(|edge| edge.own.key() == pin.key());

    let settled = edges
        .iter()
        .filter(|edge| edge.is_kept || !matches!(edge.reference.selector, Selector::Range(_)));
    let usable = settled
        .map(|edge| &edge.own)
        .filter(|pin| pin.release.as_ref().is_some_and(suits_all) && is_allowed(pin));
    if let Some(pin) = usable.max_by_key(|pin| pin.release.as_ref().map(|release| &release.version))
    {
        return Ok(Some(pin.clone()));
    }
    for release in catalog
        .releases(asker)?
        .iter()
        .filter(|release| suits_all(release))
    {
        let pin = catalog.pin_release(asker, release)?;
        if is_allowed(&pin) {
            return Ok(Some(pin));
        }
    }
    Ok(None)
}
