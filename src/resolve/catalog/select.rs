//! What a selector means today.

use std::path::Path;
use std::rc::Rc;

use super::{FetchPolicy, GitCatalog};
use crate::base::error::{Error, Result};
use crate::base::wording::{abridged, choices};
use crate::model::id::space_path;
use crate::model::id::{CommitId, Id};
use crate::model::lock::Revision;
use crate::model::reference::{Place, Selector, SpaceRef};
use crate::model::targets::Source;
use crate::resolve::registry::{Registry, Release};
use crate::resolve::solver::Pin;
use crate::store::volume::Volume;

impl<'a> GitCatalog<'a> {
    pub(super) fn select(&self, reference: &SpaceRef) -> Result<Pin> {
        let plain = |revision| plain_pin(reference, revision);
        match (&reference.place, &reference.selector) {
            (Place::Project, _) => Ok(plain(Revision::Project)),
            (Place::Builtin, _) => Ok(plain(Revision::Builtin)),
            (_, Selector::Dev) => Ok(plain(Revision::Dev)),
            _ if self.reach == FetchPolicy::Pinned => Err(Error::unsorted(
                "the lock has no pin for it, and --locked or --frozen forbids making one",
            )
            .hint("run `asp install` and commit asp-lock.json")),
            (Place::Source(name), Selector::Head) => {
                let source = self.source(name)?;
                self.sources.pin(
                    name,
                    source,
                    &reference.id,
                    &self.sources.tip(&source.git, source.reference.as_ref())?,
                )
            }
            (_, Selector::Head) => self.at_commit(reference, self.registry.head()?),
            (_, Selector::Commit(commit)) => self.at_commit(reference, commit.clone()),
            (_, Selector::Range(range)) => {
                let releases = self.releases_of(reference)?;
                let release = releases
                    .iter()
                    .find(|release| range.matches(&release.version));
                self.at_release(
                    reference,
                    release.ok_or_else(|| {
                        self.no_release(reference, &releases, "no version matches")
                    })?,
                )
            }
            (_, Selector::DistTag(name)) => self.at_dist_tag(reference, name),
        }
    }

    fn source(&self, name: &Id) -> Result<&Source> {
        self.declared.get(name).ok_or_else(|| {
            Error::unsorted(format!("there is no source `{name}` under [sources]")).hint(format!(
                "add one with `asp add URL`. {}",
                choices(name.as_str(), self.declared.keys())
            ))
        })
    }

    /// Lends the repository whose tags answer for a reference.
    fn with_tags<T>(
        &self,
        reference: &SpaceRef,
        read: impl FnOnce(&Registry<'a>) -> Result<T>,
    ) -> Result<T> {
        let history: Option<Rc<Registry>> = match &reference.place {
            Place::Source(name) => Some(self.sources.history(&self.source(name)?.git)),
            _ => None,
        };
        let registry = history.as_deref().unwrap_or(&self.registry);
        if self.reach == FetchPolicy::Newest {
            registry.refresh()?;
        }
        read(registry)
    }

    pub(super) fn releases_of(&self, reference: &SpaceRef) -> Result<Vec<Release>> {
        let id = &reference.id;
        if let Place::Source(_) = reference.place {
            return self.with_tags(reference, |repository| {
                let conventions = [
                    format!("space/{id}/v"),
                    format!("{id}--v"),
                    format!("{id}-v"),
                    format!("{id}@"),
                    "v".to_owned(),
                    String::new(),
                ];
                let mut found = conventions.iter().map(|prefix| repository.tagged(prefix));
                found
                    .find(|releases| !releases.as_ref().is_ok_and(Vec::is_empty))
                    .unwrap_or(Ok(Vec::new()))
            });
        }
        if let Some(known) = self.releases.borrow().get(id) {
            return Ok(known.clone());
        }
        let releases = self.with_tags(reference, |registry| registry.releases(id))?;
        self.releases
            .borrow_mut()
            .insert(id.clone(), releases.clone());
        Ok(releases)
    }

    pub(super) fn at_release(&self, reference: &SpaceRef, release: &Release) -> Result<Pin> {
        let commit = self.with_tags(reference, |registry| registry.commit_of(release))?;
        Ok(Pin {
            release: Some(release.clone()),
            ..self.at_commit(reference, commit)?
        })
    }

    fn at_commit(&self, reference: &SpaceRef, commit: CommitId) -> Result<Pin> {
        let Place::Source(name) = &reference.place else {
            return Ok(plain_pin(reference, Revision::Commit(commit)));
        };
        let source = self.source(name)?;
        self.sources.pin(
            name,
            source,
            &reference.id,
            &self.sources.at(&source.git, &commit)?,
        )
    }

    fn at_dist_tag(&self, reference: &SpaceRef, name: &str) -> Result<Pin> {
        let releases = self.releases_of(reference)?;
        let tags = self
            .with_tags(reference, Registry::dist_tags)?
            .of(&reference.id);
        let Some(version) = tags.get(name) else {
            let error = self.no_release(
                reference,
                &releases,
                &format!("there is no dist-tag `{name}`"),
            );
            let advice = format!(
                "{}. Versions: {}",
                choices(name, tags.keys()),
                abridged(releases.iter().map(|release| &release.version))
            );
            return Err(if releases.is_empty() {
                error
            } else {
                error.hint(advice)
            });
        };
        let release = releases
            .iter()
            .find(|release| release.version.to_string() == version.trim_start_matches('v'));
        let missing = || {
            self.no_release(
                reference,
                &releases,
                &format!("the dist-tag `{name}` names {version}, which was never released"),
            )
        };
        self.at_release(reference, release.ok_or_else(missing)?)
    }

    fn no_release(&self, reference: &SpaceRef, releases: &[Release], why: &str) -> Error {
        let id = &reference.id;
        if !releases.is_empty() {
            return Error::unsorted(why).hint(format!(
                "`{id}` has these versions: {}",
                abridged(releases.iter().map(|release| &release.version))
            ));
        }
        if let Place::Source(_) = reference.place {
            return Error::unsorted("its repository has no version tags")
                .hint("leave the selector out, or give `@git:COMMIT`");
        }
        match self.registry_spaces() {
            Ok(known) if known.iter().all(|name| name != id.as_str()) => Error::unsorted(format!(
                "the registry {} has no space `{id}`",
                self.registry.name()
            ))
            .hint(choices(id.as_str(), known)),
            Ok(_) => Error::unsorted(format!("`{id}` has no releases")).hint(format!(
                "publish one with `asp repo publish {id} --tag v1.0.0`, or use `@dev`"
            )),
            Err(error) => error,
        }
    }

    fn registry_spaces(&self) -> Result<Vec<String>> {
        let head = self.registry.at_commit(&self.registry.head()?)?;
        let Some(folder) = head.find(Path::new("spaces"))? else {
            return Ok(Vec::new());
        };
        Ok(head
            .list(&folder)?
            .iter()
            .map(|item| item.name.display().to_string())
            .collect())
    }
}

fn plain_pin(reference: &SpaceRef, revision: Revision) -> Pin {
    Pin {
        id: reference.id.clone(),
        revision,
        path: space_path(&reference.id),
        source: None,
        release: None,
        expected: None,
    }
}
