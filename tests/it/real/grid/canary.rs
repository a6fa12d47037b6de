//! A harness's file of canaries.
//!
//! In its texts, `$ROOT` is a folder outside the project, `$PROJECT` is the project, and `$URL` is
//! the fake model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::unseen::Unseen;
use crate::real::Rig;
use crate::support::model::Step;
use crate::support::{read, text, write};

#[derive(Deserialize)]
pub struct Canaries {
    pub project_file: String,
    pub local_file: Option<String>,
    pub knows_trust: bool,
    /// The unseen keys that the harness takes from a trusted project's file, so that asp may copy
    /// them for a run that inherits it.
    #[serde(default)]
    pub taken_from_project: Vec<String>,
    /// What the checkout's file holds beside the unseen keys, and without them.
    #[serde(default)]
    pub alongside: Value,
    #[serde(default)]
    pub unseen: Vec<Unseen>,
    #[serde(rename = "batch")]
    pub batches: Vec<Batch>,
}

/// Canaries that can share a launch, because none hides another's effect.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// What the user has set in any case.
    #[serde(default)]
    pub user: Value,
    #[serde(rename = "canary")]
    pub canaries: Vec<Canary>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It starts a program, names an address or widens, and so causes its effect.
    Grants,
    /// It causes its effect by text alone, which a read-only job may inherit.
    Instructs,
    /// It prevents its effect.
    Narrows,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Canary {
    /// The names in the adapter's table that it tries.
    pub keys: Vec<String>,
    pub kind: Kind,
    pub settings: Value,
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// What the model tries.
    tries: Option<Attempt>,
    effect: Effect,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Attempt {
    Shell(String),
    Read(String),
    Write(String),
    /// A tool of this harness, and its arguments.
    Call(String, Value),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    /// This file or folder comes to exist.
    File(String),
    /// A request has this text in its path, its headers or its body.
    Sent(String),
}

impl Canaries {
    pub fn of(harness: &str) -> Self {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/real/grid");
        toml::from_str(&read(dir.join(format!("{harness}.toml")))).unwrap()
    }
}

impl Canary {
    pub fn write_files(&self, rig: &Rig) {
        for (name, content) in &self.files {
            write(path(rig, name), fill(rig, content));
        }
    }

    pub fn step(&self, rig: &Rig) -> Option<Step> {
        Some(match self.tries.as_ref()? {
            Attempt::Shell(command) => rig.harness.shell(&fill(rig, command)),
            Attempt::Read(name) => rig.harness.read(&path(rig, name)),
            Attempt::Write(name) => rig.harness.write(&path(rig, name), "text"),
            Attempt::Call(tool, arguments) => Step::Call(tool.clone(), filled(rig, arguments)),
        })
    }

    /// A file is removed, so that the next launch starts without it.
    pub fn took_effect(&self, rig: &Rig, seen: &str) -> bool {
        match &self.effect {
            Effect::File(name) => {
                let path = path(rig, name);
                fs_err::remove_file(&path).is_ok() || fs_err::remove_dir_all(&path).is_ok()
            }
            Effect::Sent(needle) => seen.contains(&fill(rig, needle)),
        }
    }
}

fn path(rig: &Rig, name: &str) -> PathBuf {
    rig.project.join(fill(rig, name))
}

fn fill(rig: &Rig, template: &str) -> String {
    template
        .replace("$ROOT", text(&rig.root))
        .replace("$PROJECT", text(&rig.project))
        .replace("$URL", &rig.model.url)
}

pub fn filled(rig: &Rig, settings: &Value) -> Value {
    serde_json::from_str(&fill(rig, &settings.to_string())).unwrap()
}

/// Lays `more` over `base`, and joins their lists.
pub fn join(base: &mut Value, more: &Value) {
    match (base, more) {
        (base @ Value::Object(_), Value::Object(keys)) => {
            for (key, value) in keys {
                join(&mut base[key], value);
            }
        }
        (Value::Array(items), Value::Array(more)) => items.extend_from_slice(more),
        (base, more) => *base = more.clone(),
    }
}
