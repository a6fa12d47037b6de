//! Hidden characters in what a space tells the model, and in what it runs.

use std::path::Path;

use indexmap::IndexSet;

use super::checks::files_for_the_model;
use super::{Code, Finding};
use crate::base::hidden;
use crate::base::wording::abridged;
use crate::space::compose::Member;
use crate::space::grants::Grant;

/// Every finding of this kind in a space, on any harness. `asp add` shows them.
pub(crate) fn hidden_characters(member: &Member, grants: &[Grant]) -> Vec<Finding> {
    let mut files = files_for_the_model(member);
    for (format, _) in &member.variants {
        files.extend(files_for_the_model(&member.clone().for_format(*format)));
    }
    let mut findings = Vec::new();
    for file in files {
        match member.space.text(&file) {
            Ok(text) => findings.extend(in_text(member, &file, &text)),
            Err(error) => {
                let message = format!("it was not searched for hidden characters: {error}");
                findings.push(Finding::new(Code::Invisible, message).within(member, &file));
            }
        }
    }
    findings.extend(in_grants(member, grants));
    findings
}

pub(super) fn in_text(member: &Member, file: &Path, text: &str) -> Option<Finding> {
    let mut found = hidden::find(text);
    let (offset, first) = found.next()?;
    let line = text[..offset].matches('\n').count() + 1;
    let mut message = format!(
        "line {line} has the invisible or bidirectional character {}, which the model reads",
        code_point(first)
    );
    let others = found.count();
    if others > 0 {
        message += &format!("; the file has {others} more");
    }
    let mut finding = Finding::new(Code::Invisible, message).within(member, file);
    finding.line = Some(line);
    Some(finding)
}

pub(super) fn in_grants(member: &Member, grants: &[Grant]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for grant in grants {
        let text = grant.to_string();
        let found: IndexSet<String> = hidden::find(&text).map(|(_, c)| code_point(c)).collect();
        if !found.is_empty() {
            let message = format!(
                "the {} `{}` has invisible or bidirectional characters: {}",
                grant.kind(),
                hidden::revealed(&text),
                abridged(found)
            );
            findings.push(Finding::new(Code::Invisible, message).within(member, Path::new("")));
        }
    }
    findings
}

fn code_point(c: char) -> String {
    format!("U+{:04X}", u32::from(c))
}
