//! What is remembered of a pin once its content has been hashed and stored. From then on it opens without its repository.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::{files, syntax};
use crate::model::lock::Integrity;
use crate::resolve::solver::Pin;
use crate::space::components::Survey;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PinRecord {
    pub snapshot: String,
    /// The hashes that a lock may have for this content. The first is the one that we write.
    pub(super) integrity: Vec<Integrity>,
    pub(super) committed: Option<i64>,
    pub(super) left_out: Vec<String>,
    pub(super) survey: Option<Survey>,
    /// Where it is kept.
    #[serde(skip)]
    pub(super) files: Vec<PathBuf>,
}

impl PinRecord {
    pub(super) fn new(snapshot: String, integrity: Vec<Integrity>) -> Self {
        Self {
            snapshot,
            integrity,
            committed: None,
            left_out: Vec::new(),
            survey: None,
            files: Vec::new(),
        }
    }

    /// Where the record of a pin with this hash is kept.
    pub fn file(ctx: &Context, pin: &Pin, integrity: &Integrity) -> PathBuf {
        let mut digest = Digest::default();
        digest
            .add(pin.id.as_str())
            .add(pin.revision.to_string())
            .add(integrity.as_str());
        ctx.home.area(Area::Pins).join(digest.name())
    }

    /// The record in `file`, if its snapshot is still there.
    pub fn read(ctx: &Context, file: &Path) -> Result<Option<Self>> {
        let record = syntax::read_cache::<Self>(file)?.filter(|record| record.dir(ctx).is_dir());
        Ok(record.map(|record| Self {
            files: vec![file.to_owned()],
            ..record
        }))
    }

    pub fn of(ctx: &Context, pin: &Pin) -> Result<Option<Self>> {
        pin.expected.as_ref().map_or(Ok(None), |expected| {
            Self::read(ctx, &Self::file(ctx, pin, expected))
        })
    }

    pub fn dir(&self, ctx: &Context) -> PathBuf {
        ctx.home.area(Area::Snapshots).join(&self.snapshot)
    }

    pub(super) fn write(&self) -> Result<()> {
        self.files
            .iter()
            .try_for_each(|file| files::replace(file, serde_json::to_vec(self)?))
    }
}
