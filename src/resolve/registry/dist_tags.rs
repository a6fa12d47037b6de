//! `registry/dist-tags.json`: names such as `stable` for released versions.

use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::{files, limits, syntax};
use crate::model::id::{CommitId, Id};
use crate::store::git::Repo;
use crate::store::volume::Volume;

pub(crate) const DIST_TAGS: &str = "registry/dist-tags.json";

pub(crate) type SpaceTags = IndexMap<String, String>;

/// For each space, its dist-tags and the released version that each names, such as `v1.2.0`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "dist-tags.json")]
pub(crate) struct DistTags(IndexMap<String, SpaceTags>);

impl DistTags {
    pub fn at(repo: &Repo, commit: &CommitId) -> Result<Self> {
        let text = repo
            .at(commit)?
            .map(|volume| volume.read_text(Path::new(DIST_TAGS), limits::RECORD_BYTES))
            .transpose()?;
        match text
            .flatten()
            .filter(|text| !files::without_bom(text).trim().is_empty())
        {
            Some(text) => syntax::json(Path::new(DIST_TAGS), &text),
            None => Ok(Self::default()),
        }
    }

    pub fn of(&self, id: &Id) -> SpaceTags {
        self.0.get(id.as_str()).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, id: &Id, name: &str, version: &semver::Version) {
        self.0
            .entry(id.to_string())
            .or_default()
            .insert(name.to_owned(), format!("v{version}"));
    }

    /// Takes over every entry that `theirs` changed since `base`.
    pub fn adopt_changes(&mut self, base: &Self, theirs: &Self) {
        let get = |tags: &Self, id: &str, name: &str| {
            tags.0.get(id).and_then(|tags| tags.get(name)).cloned()
        };
        for (id, tags) in base.0.iter().chain(&theirs.0) {
            for name in tags
                .keys()
                .filter(|name| get(base, id, name) != get(theirs, id, name))
            {
                let own = self.0.entry(id.clone()).or_default();
                match get(theirs, id, name) {
                    Some(version) => own.insert(name.clone(), version),
                    None => own.shift_remove(name),
                };
            }
        }
    }
}
