//! `extends`: a target that builds on others.

use indexmap::{IndexMap, IndexSet};

use super::targets::Target;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::limits;
use crate::base::wording::choices;

type Targets = IndexMap<String, Target>;

/// A fault in `extends`, with the name in the manifest that it is about.
pub(super) struct BadBase {
    pub error: Error,
    pub name: String,
}

/// Gives each target the spaces and options of those that it extends. A base among `outer` belongs
/// to another layer, which locks its spaces, so only its options are taken over.
pub(super) fn flatten(targets: &mut Targets, outer: &Targets) -> Result<(), BadBase> {
    for target in targets.values_mut() {
        target.written.clone_from(&target.compose);
    }
    let mut flattener = Flattener {
        targets,
        outer,
        path: IndexSet::new(),
        done: IndexSet::new(),
    };
    for position in 0..flattener.targets.len() {
        if !flattener.targets[position].extends.is_empty() {
            flattener.visit(position)?;
        }
    }
    Ok(())
}

struct Flattener<'a> {
    targets: &'a mut Targets,
    outer: &'a Targets,
    /// The positions of the targets that wait for their bases, outermost first.
    path: IndexSet<usize>,
    done: IndexSet<usize>,
}

impl Flattener<'_> {
    fn visit(&mut self, position: usize) -> Result<(), BadBase> {
        if self.done.contains(&position) {
            return Ok(());
        }
        self.path.insert(position);
        let own = self.targets[position].clone();
        let mut inherited = Target::default();
        for name in &own.extends {
            let mut base = self.base(name)?;
            base.ancestors.insert(name.clone());
            inherited = base.over(inherited);
        }
        self.targets[position] = own.over(inherited);
        self.path.pop();
        self.done.insert(position);
        Ok(())
    }

    fn base(&mut self, name: &str) -> Result<Target, BadBase> {
        let bad = |error: Error| BadBase {
            error,
            name: name.to_owned(),
        };
        if let Some(base) = self.outer.get(name) {
            let mut base = base.clone();
            base.compose.clear();
            base.ancestors.clear();
            return Ok(base);
        }
        let Some(position) = self.targets.get_index_of(name) else {
            let message = format!("`extends` names `{name}`, and there is no such target");
            let known = self.outer.keys().chain(self.targets.keys());
            return Err(bad(
                Error::new(ErrorKind::InvalidFile, message).hint(choices(name, known))
            ));
        };
        if let Some(start) = self.path.get_index_of(&position) {
            let on_cycle = self.path.iter().skip(start).chain([&position]);
            let names: Vec<String> = on_cycle
                .map(|at| self.targets.keys()[*at].clone())
                .collect();
            let message = format!("targets extend each other: {}", names.join(" -> "));
            return Err(bad(Error::new(ErrorKind::InvalidFile, message)
                .hint("remove one of these from `extends`")));
        }
        let is_too_deep = self.path.len() >= limits::BASE_TARGETS;
        if !is_too_deep {
            self.visit(position)?;
        }
        if is_too_deep || self.targets[position].ancestors.len() >= limits::BASE_TARGETS {
            let limit = limits::BASE_TARGETS;
            let message = format!("a target builds on more than the limit of {limit} others");
            return Err(bad(
                Error::new(ErrorKind::LimitExceeded, message).hint("merge some of them")
            ));
        }
        Ok(self.targets[position].clone())
    }
}
