//! The refused calls of a run. A harness may report one call twice, or in an ambiguous way.

use std::collections::HashSet;

use crate::guard::Access;
use crate::guard::denial::{Denial, DenialCause};
use crate::model::rule::Tool;

/// An agent that loops on a refused call must not make its record unreadable.
const MAX_DENIALS: usize = 1000;

pub(super) struct Denials {
    access: Access,
    /// The ids of the calls in `list` that the harness's current process made.
    calls: HashSet<String>,
    pub list: Vec<Denial>,
}

impl Denials {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            calls: HashSet::new(),
            list: Vec::new(),
        }
    }

    pub fn forget_ids(&mut self) {
        self.calls.clear();
    }

    /// `call` is the call's id, if it has one.
    pub fn add(&mut self, call: Option<String>, denial: Denial) {
        if self.list.len() < MAX_DENIALS
            && call.is_none_or(|id| id.is_empty() || self.calls.insert(id))
        {
            self.list.push(denial);
        }
    }

    /// Adds a call of a tool that the agent lacks, unless the model made the tool up.
    pub fn add_if_withheld(&mut self, call: String, mut denial: Denial) {
        let is_read_only = self.access == Access::ReadOnly;
        denial.cause = match Tool::named(&denial.tool) {
            Tool::Other(_) => return,
            _ if is_read_only => DenialCause::Access,
            // A rule about a whole tool takes it away. The other tools differ by model and harness.
            Tool::Bash => DenialCause::Rule,
            _ => return,
        };
        self.add(Some(call), denial);
    }
}
