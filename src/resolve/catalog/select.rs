//! Turns a reference into a pin, by what its selector means today.

use std::path::Path;

use semver::Version;
use tracing::debug;

use super::{FetchPolicy, GitCatalog};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::{abridged, choices};
use crate::model::id::{CommitId, Id};
use crate::model::lock::Revision;
use crate::model::pin::{Origin, Pin, Release};
use crate::model::project::LOCK;
use crate::model::reference::{Place, Selector, SpaceRef};
use crate::model::source::Source;
use crate::model::url::GitRef;
use crate::resolve::registry::Registry;
use crate::store::git::Repo;
use crate::store::volume::Volume;

impl<'a> GitCatalog<'a> {
    pub(super) fn select(&self, reference: &SpaceRef) -> Result<Pin> {
        let id = &reference.id;
        match (&reference.place, &reference.selector) {
            (Place::Project, _) => Ok(Pin::new(id.clone(), Revision::Project, Origin::Project)),
            (Place::Builtin, _) => Ok(Pin::new(id.clone(), Revision::Builtin, Origin::Builtin)),
            (Place::Path(path), Selector::Dev) => Ok(Pin::new(
                id.clone(),
                Revision::Dev,
                Origin::Path(path.clone()),
            )),
            (_, Selector::Dev) => Ok(Pin::new(id.clone(), Revision::Dev, Origin::Registry)),
            _ if self.policy == FetchPolicy::Pinned => {
                let message =
                    "the lock has no pin for it, and --locked or --frozen forbids making one";
                Err(Error::new(ErrorKind::StaleLock, message)
                    .hint(format!("run `asp install` and commit {LOCK}")))
            }
            (Place::Source(name), Selector::Head) => {
                let source = self.declared_source(reference, name)?;
                self.sources.pick_from(&source.git);
                let commit = self.sources.tip(&source.git, source.reference.as_ref())?;
                self.sources.pin(name, source, id, &commit)
            }
            (_, Selector::Head) => self.pin_at_commit(reference, self.registry.head()?),
            (_, Selector::Commit(commit)) => self.pin_at_commit(reference, commit.clone()),
            (_, Selector::Range(range)) => {
                let releases = self.list_releases(reference)?;
                match releases
                    .iter()
                    .find(|release| range.matches(&release.version))
                {
                    Some(release) => self.pin_at_release(reference, release),
                    None => {
                        self.refuse_yanked(reference, &releases, |version| range.matches(version))?;
                        Err(self.no_such_release(reference, &releases, "no version matches"))
                    }
                }
            }
            (_, Selector::DistTag(name)) => self.pin_at_dist_tag(reference, name),
        }
    }

    fn declared_source<'r>(&'r self, reference: &'r SpaceRef, name: &Id) -> Result<&'r Source> {
        reference.source_in(&self.declared_sources).ok_or_else(|| {
            let message = format!("there is no source `{name}` under [sources]");
            let suggestions = choices(name.as_str(), self.declared_sources.keys());
            Error::new(ErrorKind::NotFound, message)
                .hint(format!("add one with `asp add URL`. {suggestions}"))
        })
    }

    /// Calls `read` with the repository that has a reference's version tags, fetched as the policy
    /// allows.
    fn with_tags<T>(
        &self,
        reference: &SpaceRef,
        read: impl FnOnce(&Registry<'a>) -> Result<T>,
    ) -> Result<T> {
        let of_source = match &reference.place {
            Place::Source(name) => Some(
                self.sources
                    .with_history(&self.declared_source(reference, name)?.git),
            ),
            _ => None,
        };
        let registry = of_source.as_deref().unwrap_or(&self.registry);
        if self.policy == FetchPolicy::Newest {
            registry.refresh()?;
        }
        read(registry)
    }

    pub(super) fn list_releases(&self, reference: &SpaceRef) -> Result<Vec<Release>> {
        let id = &reference.id;
        if let Place::Source(_) = reference.place {
            return self.with_tags(reference, |repository| releases_in_source(repository, id));
        }
        if let Some(known) = self.registry_releases.borrow().get(id) {
            return Ok(known.clone());
        }
        let releases = self.with_tags(reference, |registry| registry.available_releases(id))?;
        self.registry_releases
            .borrow_mut()
            .insert(id.clone(), releases.clone());
        Ok(releases)
    }

    pub(super) fn pin_at_release(&self, reference: &SpaceRef, release: &Release) -> Result<Pin> {
        let commit = self.with_tags(reference, |registry| registry.commit_of(release))?;
        let mut pin = self.pin_at_commit(reference, commit)?;
        pin.release = Some(release.clone());
        Ok(pin)
    }

    pub(super) fn pin_at_commit(&self, reference: &SpaceRef, commit_id: CommitId) -> Result<Pin> {
        let id = &reference.id;
        let Place::Source(name) = &reference.place else {
            return Ok(Pin::new(
                id.clone(),
                Revision::Commit(commit_id),
                Origin::Registry,
            ));
        };
        let source = self.declared_source(reference, name)?;
        let commit = self.sources.commit(&source.git, &commit_id)?;
        self.sources.pin(name, source, id, &commit)
    }

    fn pin_at_dist_tag(&self, reference: &SpaceRef, name: &str) -> Result<Pin> {
        let releases = self.list_releases(reference)?;
        let tags = self
            .with_tags(reference, Registry::dist_tags)?
            .for_space(&reference.id);
        let Some(version) = tags.get(name) else {
            if releases.is_empty() {
                self.refuse_yanked(reference, &releases, |_| true)?;
                return Err(self.no_releases(reference));
            }
            let message = format!("there is no dist-tag `{name}`");
            let hint = format!(
                "{}. Versions: {}",
                choices(name, tags.keys()),
                versions(&releases)
            );
            return Err(Error::new(ErrorKind::NotFound, message).hint(hint));
        };
        let wanted = version.trim_start_matches('v');
        match releases
            .iter()
            .find(|release| release.version.to_string() == wanted)
        {
            Some(release) => self.pin_at_release(reference, release),
            None => {
                self.refuse_yanked(reference, &releases, |version| {
                    version.to_string() == wanted
                })?;
                let message =
                    format!("the dist-tag `{name}` names {version}, which was never released");
                Err(self.no_such_release(reference, &releases, &message))
            }
        }
    }

    /// Fails if the release that a selector asks for was yanked. `releases` are those that remain.
    fn refuse_yanked(
        &self,
        reference: &SpaceRef,
        releases: &[Release],
        is_wanted: impl Fn(&Version) -> bool,
    ) -> Result<()> {
        let id = &reference.id;
        let yanks = self.with_tags(reference, Registry::yanks)?;
        let Some((version, yank)) = yanks.for_space(id).find(|(version, _)| is_wanted(version))
        else {
            return Ok(());
        };
        let message = format!("{id} {version} {}", yank.wording());
        let hint = format!("select one of its other versions: {}", versions(releases));
        Err(Error::new(ErrorKind::NotFound, message).hint(hint))
    }

    /// A sentence on a pin's release, if it was yanked. This asks its repository for news.
    pub(crate) fn fetch_yank(&self, pin: &Pin) -> Result<Option<String>> {
        // Without a release, a source's history is not worth fetching.
        if pin.revision.commit().is_none() || (pin.release.is_none() && pin.source().is_some()) {
            return Ok(None);
        }
        let of_source = pin
            .source()
            .map(|source| self.sources.with_history(&source.declared.git));
        let registry = of_source.as_deref().unwrap_or(&self.registry);
        if registry.is_local() && !registry.is_present()? {
            return Ok(None);
        }
        registry.refresh()?;
        let (id, yanks) = (&pin.id, registry.yanks()?);
        // A manifest may name a release by its commit, and a lock may call it anything.
        let mut releases = releases_at(registry, registry.releases(id)?, pin)?;
        if releases.is_empty() || pin.release.as_ref().is_some_and(|it| releases.contains(it)) {
            releases = pin.release.iter().cloned().collect();
        }
        Ok(releases.iter().find_map(|Release { version, .. }| {
            Some(format!(
                "{id} {version} {}",
                yanks.get(id, version)?.wording()
            ))
        }))
    }

    /// The repository of a pin, with `commit` and its history.
    pub(super) fn history(&self, pin: &Pin, commit: &CommitId) -> Result<Repo> {
        let found = match pin.source() {
            Some(_) => self
                .sources
                .with_history(&self.address_of(pin)?)
                .commit(commit),
            None => self.registry.commit(commit),
        };
        Ok(found?.repo)
    }

    /// Whether a pin's commit is a release, or is in the history of its repository's default branch
    /// or of `followed`. Far more people can push any other commit.
    pub(crate) fn is_published(&self, pin: &Pin, followed: Option<&GitRef>) -> Result<bool> {
        let Some(commit) = pin.revision.commit() else {
            return Ok(false);
        };
        let of_source = match pin.source() {
            // A marketplace's entry chooses the commit of another repository.
            Some(source) if source.repository.is_some() => return Ok(true),
            Some(source) => Some(self.sources.with_history(&source.declared.git)),
            None => None,
        };
        let registry = of_source.as_deref().unwrap_or(&self.registry);
        registry.refresh()?;
        let mut releases = registry.releases(&pin.id)?;
        if releases.is_empty() && of_source.is_some() {
            releases = releases_in_source(registry, &pin.id)?;
        }
        if !releases_at(registry, releases, pin)?.is_empty() {
            return Ok(true);
        }
        let mut tips = vec![registry.head()?];
        if let Some(source) = pin.source().filter(|_| followed.is_some()) {
            tips.push(self.sources.tip(&source.declared.git, followed)?.id);
        }
        for tip in tips {
            if self.history(pin, &tip)?.descends_from(&tip, commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Warns if a pin's release was yanked, as far as what was fetched before shows.
    pub(crate) fn warn_if_yanked(&self, pin: &Pin) {
        let Some(release) = &pin.release else {
            return;
        };
        let of_source = pin
            .source()
            .map(|source| self.sources.with_history(&source.declared.git));
        let registry = of_source.as_deref().unwrap_or(&self.registry);
        let yanks = match registry.is_present() {
            Ok(true) => registry.yanks(),
            Ok(false) => return,
            Err(error) => Err(error),
        };
        let (id, version) = (&pin.id, &release.version);
        match yanks {
            Ok(yanks) => {
                if let Some(yank) = yanks.get(id, version) {
                    self.ctx.warn(format!(
                        "{id} {version} {}; it still works, and `asp upgrade {id}` moves off it",
                        yank.wording()
                    ));
                }
            }
            // A pin that is in the store needs no registry, so one that is unreadable stops nothing.
            Err(error) => debug!("whether {id} {version} was yanked is unknown: {error}"),
        }
    }

    /// The error for a selector that suits none of `releases`.
    fn no_such_release(&self, reference: &SpaceRef, releases: &[Release], message: &str) -> Error {
        if releases.is_empty() {
            return self.no_releases(reference);
        }
        let hint = format!(
            "`{}` has these versions: {}",
            reference.id,
            versions(releases)
        );
        Error::new(ErrorKind::NotFound, message).hint(hint)
    }

    /// The error for a space without any release. Often its id is mistyped.
    fn no_releases(&self, reference: &SpaceRef) -> Error {
        let id = &reference.id;
        if let Place::Source(_) = reference.place {
            return Error::new(ErrorKind::NotFound, "its repository has no version tags")
                .hint("leave the selector out, or give `@git:COMMIT`");
        }
        let known = match self.registry_space_names() {
            Ok(known) => known,
            Err(error) => return error,
        };
        if known.iter().any(|name| name == id.as_str()) {
            let hint =
                format!("publish one with `asp repo publish {id} --tag v1.0.0`, or use `@dev`");
            return Error::new(ErrorKind::NotFound, format!("`{id}` has no releases")).hint(hint);
        }
        let message = format!("the registry {} has no space `{id}`", self.registry.name());
        Error::new(ErrorKind::NotFound, message).hint(choices(id.as_str(), known))
    }

    fn registry_space_names(&self) -> Result<Vec<String>> {
        let head = self.registry.commit(&self.registry.head()?)?;
        let mut names = Vec::new();
        if let Some(folder) = head.find(Path::new("spaces"))? {
            for entry in head.list(&folder)? {
                names.push(entry.name.display().to_string());
            }
        }
        Ok(names)
    }
}

/// Repositories name their version tags in many ways. The most specific one that is in use counts.
fn releases_in_source(repository: &Registry, id: &Id) -> Result<Vec<Release>> {
    if !repository.releases(id)?.is_empty() {
        return repository.available_releases(id);
    }
    let prefixes = [
        format!("{id}--v"),
        format!("{id}-v"),
        format!("{id}@"),
        "v".to_owned(),
        String::new(),
    ];
    for prefix in prefixes {
        let releases = repository.releases_with_prefix(&prefix)?;
        if !releases.is_empty() {
            return Ok(releases);
        }
    }
    Ok(Vec::new())
}

fn versions(releases: &[Release]) -> String {
    abridged(releases.iter().map(|release| &release.version))
}

/// Those of `releases` whose tag is at the commit of `pin`.
fn releases_at(registry: &Registry, releases: Vec<Release>, pin: &Pin) -> Result<Vec<Release>> {
    let mut found = Vec::new();
    for release in releases {
        if pin.revision.commit() == Some(&registry.commit_of(&release)?) {
            found.push(release);
        }
    }
    Ok(found)
}
