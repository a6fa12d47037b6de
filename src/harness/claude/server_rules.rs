//! Keeps the user's rules about a server's command line true when a pin has changed that line.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::json;
use crate::base::syntax::JsonObject;
use crate::space::compose::Composition;
use crate::space::servers::Server;

#[derive(Serialize, Deserialize)]
pub(super) struct PinnedLine {
    written: Vec<String>,
    pinned: Vec<String>,
}

pub(super) fn pinned_lines(composition: &Composition) -> Vec<PinnedLine> {
    let words = |it: &Server| Vec::from_iter(it.command.iter().chain(&it.args).cloned());
    let members = composition.members.iter();
    let lines = members
        .flat_map(|it| &it.contents.servers)
        .map(|named| PinnedLine {
            written: words(&named.as_written()),
            pinned: words(&named.server),
        });
    lines.filter(|line| line.written != line.pinned).collect()
}

/// Claude Code 2.1.358 compares a `serverCommand` word for word.
pub(super) fn cover(lines: &[PinnedLine], settings: &mut JsonObject) {
    for list in ["deniedMcpServers", "allowedMcpServers"] {
        for PinnedLine { written, pinned } in lines {
            if json::items(settings, &[list]).contains(&json!({ "serverCommand": written })) {
                json::append(settings, &[list], [json!({ "serverCommand": pinned })]);
            }
        }
    }
}
