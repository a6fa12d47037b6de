//! Lists and checks a repository's own agent files.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::Serialize;

use crate::base::wording::abridged;
use crate::base::{files, hidden};
use crate::ops::pipeline::agent_files::{
    self, AgentFile, AgentFiles, Body, OTHER_SETTING, PREFERENCE,
};
use crate::space::lint::{Code, Finding};
use crate::space::masking::masked;
use crate::space::secrets;

#[derive(Serialize)]
pub(crate) struct ListedFile {
    /// From the top of the repository.
    pub path: String,
    pub kind: &'static str,
    pub entries: Vec<ListedEntry>,
}

#[derive(Serialize)]
pub(crate) struct ListedEntry {
    pub kind: &'static str,
    pub text: String,
}

impl ListedFile {
    /// Preferences, and keys that no table knows, are only named.
    pub(super) fn new(path: &Path, file: &AgentFile) -> Self {
        let (mut entries, mut others) = (Vec::new(), IndexSet::new());
        let mut add = |kind, text| entries.push(ListedEntry { kind, text });
        for entry in &file.entries {
            if [OTHER_SETTING, PREFERENCE].contains(&entry.kind) {
                others.insert(masked(&entry.key));
            } else {
                add(entry.kind, entry.masked());
            }
        }
        if !others.is_empty() {
            add("other keys", abridged(others));
        }
        if let Body::Opaque(text) = &file.body {
            add("content", masked(text));
        }
        Self {
            path: path.display().to_string(),
            kind: file.kind,
            entries,
        }
    }
}

pub(super) fn check(path: &Path, file: &AgentFile) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut report = |code, line, message: String| {
        let mut finding = Finding::new(code, message);
        (finding.path, finding.line) = (Some(path.display().to_string()), line);
        findings.push(finding);
    };
    if let Some(fault) = &file.fault {
        report(Code::UnreadableAgentFile, None, fault.clone());
    }
    let Body::Text(text) = &file.body else {
        return findings;
    };
    let first_line_that = |test: fn(&str) -> bool| Some(text.lines().position(test)? + 1);
    if let Some(line) = first_line_that(|line| secrets::tokens(line).next().is_some()) {
        let message = format!(
            "line {line} has what looks like a literal secret; revoke it, and use a variable"
        );
        report(Code::SecretInAgentFile, Some(line), message);
    }
    let is_read =
        [agent_files::INSTRUCTIONS, "settings"].contains(&file.kind) || files::is_markdown(path);
    if let Some((offset, _)) = hidden::find(text).next().filter(|_| is_read) {
        let line = text[..offset].matches('\n').count() + 1;
        let message = format!("line {line} has an invisible or bidirectional character");
        report(Code::InvisibleInAgentFile, Some(line), message);
    }
    findings
}

/// The files that void what a sync has put into `synced`, though all of it is still there. Each
/// comes with its reason.
pub(super) fn voiding(synced: &Path, files: &AgentFiles) -> Vec<(PathBuf, String)> {
    let Some(file) = files.get(synced) else {
        return Vec::new();
    };
    let mut found = Vec::from_iter(file.fault.clone().map(|it| (synced.to_owned(), it)));
    if file.entries.iter().any(|it| it.key.starts_with("hooks.")) {
        for path in [synced.to_owned(), synced.with_extension("local.json")] {
            let mut entries = files.get(&path).into_iter().flat_map(|it| &it.entries);
            if let Some(entry) = entries.find(|entry| entry.switches_hooks_off()) {
                let reason = format!("{} has `{}`", path.display(), entry.masked());
                found.push((path, reason));
            }
        }
    }
    found
}
