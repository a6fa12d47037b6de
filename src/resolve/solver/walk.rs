//! One depth-first walk of a target.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::previous::{History, Previous};
use super::{Catalog, Description, Failure, Pin};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::model::lock::SpaceKey;
use crate::model::reference::{Place, Selector, SpaceRef};

/// The version chosen for all ranges of one space, by [`SpaceKey::name`].
pub(super) type Choices = HashMap<String, Pin>;

pub(super) struct Edge {
    pub reference: SpaceRef,
    /// What the reference gives on its own.
    pub own: Pin,
    pub is_kept: bool,
    /// What it leads to after unification.
    pub pin: Pin,
}

pub(super) struct Node {
    pub pin: Pin,
    pub description: Rc<Description>,
    pub deps: Vec<SpaceKey>,
}

#[derive(Default)]
pub(super) struct Graph {
    pub roots: Vec<SpaceKey>,
    /// In load order.
    pub nodes: IndexMap<SpaceKey, Node>,
    /// In the order in which they were met.
    pub edges: Vec<Edge>,
    /// The walk goes on past a failure, because unification may drop the version that has it.
    pub failure: Option<Failure>,
}

struct Walk<'a> {
    catalog: &'a dyn Catalog,
    previous: &'a Previous<'a>,
    choices: &'a Choices,
    target: &'a str,
    root: &'a SpaceRef,
    /// The spaces whose dependencies are being walked, outermost first.
    open: IndexSet<SpaceKey>,
    graph: Graph,
}

pub(super) fn walk(
    catalog: &dyn Catalog,
    previous: &Previous,
    choices: &Choices,
    target: &str,
    compose: &[SpaceRef],
) -> Graph {
    compose.iter().fold(Graph::default(), |graph, root| {
        let mut walk = Walk {
            catalog,
            previous,
            choices,
            target,
            root,
            open: IndexSet::new(),
            graph,
        };
        let key = walk.follow(root, previous.of_root(root));
        walk.graph.roots.extend(key);
        walk.graph
    })
}

impl Walk<'_> {
    fn follow(&mut self, reference: &SpaceRef, history: History) -> Option<SpaceKey> {
        match self.visit(reference, history) {
            Ok(key) => Some(key),
            Err(error) => {
                if self.graph.failure.is_none() {
                    let error =
                        error.context(format!("{reference} (required by {})", self.askers()));
                    self.graph.failure = Some(Failure {
                        error,
                        root: Box::new(self.root.clone()),
                    });
                }
                None
            }
        }
    }

    fn askers(&self) -> String {
        let mut askers: Vec<String> = self
            .open
            .iter()
            .rev()
            .take(6)
            .map(SpaceKey::to_string)
            .collect();
        if self.open.len() > askers.len() {
            askers.push("...".to_owned());
        }
        let is_unnamed = self.target == crate::model::project::GLOBAL_TARGET;
        askers.push(if is_unnamed {
            "the command line".to_owned()
        } else {
            format!("target `{}`", self.target)
        });
        askers.join(" <- ")
    }

    fn visit(&mut self, reference: &SpaceRef, history: History) -> Result<SpaceKey> {
        let pin = self.edge(reference, history)?;
        let key = pin.key();
        if let Some(start) = self.open.get_index_of(&key) {
            let cycle: Vec<&str> = self
                .open
                .iter()
                .skip(start)
                .chain([&key])
                .map(SpaceKey::as_str)
                .collect();
            return Err(
                Error::unsorted(format!("dependency cycle: {}", cycle.join(" -> ")))
                    .hint("remove one of these from `deps.spaces`"),
            );
        }
        if self.graph.nodes.contains_key(&key) {
            return Ok(key);
        }
        if self.open.len() >= limits::DEPENDENCY_DEPTH {
            return Err(Error::unsorted(format!(
                "dependencies are nested deeper than the limit of {}",
                limits::DEPENDENCY_DEPTH
            ))
            .hint("flatten the chain"));
        }
        let description = self.catalog.describe(&pin)?;
        let histories = self.previous.of_deps(self.catalog, &pin, &description)?;
        self.open.insert(key.clone());
        let deps = description
            .deps
            .iter()
            .zip(histories)
            .filter_map(|(dep, history)| self.follow(dep, history))
            .collect();
        self.open.pop();
        self.graph.nodes.insert(
            key.clone(),
            Node {
                pin,
                description,
                deps,
            },
        );
        Ok(key)
    }

    #[inline(never)] // Its locals would otherwise sit in every frame of the recursion.
    fn edge(&mut self, reference: &SpaceRef, history: History) -> Result<Pin> {
        let kept = self.previous.pin(reference, history);
        let is_kept = kept.is_some();
        let own = match kept {
            Some(pin) => pin,
            None => self.previous.recognise(self.catalog.pick(reference)?),
        };
        let chosen = self.choices.get(own.key().name()).filter(|choice| {
            match (&reference.selector, &choice.release) {
                (Selector::Range(range), Some(release)) => range.matches(&release.version),
                _ => false,
            }
        });
        let mut pin = chosen.unwrap_or(&own).clone();
        if let Place::Path(path) = &reference.place {
            pin.path.clone_from(path);
        }
        if reference.selector == Selector::Dev {
            self.catalog.describe(&pin)?;
        }
        self.graph.edges.push(Edge {
            reference: reference.clone(),
            own,
            is_kept,
            pin: pin.clone(),
        });
        Ok(pin)
    }
}
