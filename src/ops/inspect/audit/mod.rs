//! `asp audit`: every check of the team's layer in one command, for CI.
//!
//! A failure ends only the checks that depend on it, so one run shows all that it can.

mod own_files;
mod place;
mod sbom;

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::listing;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::Sharing;
use crate::base::sarif::{self, Location};
use crate::base::user_file::PendingWrite;
use crate::base::wording::{abridged, variant_name};
use crate::base::{files, syntax};
use crate::model::lock::{Revision, SpaceKey};
use crate::model::package::Requirement;
use crate::model::project::{LOCK, Project};
use crate::model::waiver::Reason;
use crate::ops::output::sync::{self, Mode, SyncOptions};
use crate::ops::pipeline::agent_files::{self, AgentFiles};
use crate::ops::pipeline::base_policy;
use crate::ops::pipeline::install;
use crate::ops::pipeline::pin_rules::{self, Base};
use crate::ops::pipeline::resolution::Resolution;
use crate::ops::pipeline::sync_record::Record;
use crate::ops::pipeline::synced;
use crate::ops::pipeline::team::{self, TeamSpace, TeamTarget};
use crate::space::compose::Member;
use crate::space::grants;
use crate::space::lint::{Code, Finding, Severity, Waivers};
use crate::space::masking::masked;
use crate::store::git::Checkout;
use crate::store::snapshot;
use own_files::ListedFile;
use place::Places;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Check {
    /// The lock is the one that the manifest and the project's spaces give.
    Lock,
    /// The files of each space have the lock's hash.
    Content,
    Policy,
    Lint,
    /// No locked release was yanked.
    Releases,
    /// The repository's own agent files. Only one that has some gets this check.
    Files,
    /// The files of `asp sync` are current. Only a project that has some gets this check.
    Sync,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Passed,
    Failed,
    /// It found nothing, but another failure kept it from a target.
    Incomplete,
}

#[derive(Serialize)]
pub(crate) struct Audit {
    pub ok: bool,
    pub checks: IndexMap<Check, Outcome>,
    pub findings: Vec<AuditFinding>,
    #[serde(rename = "powers")]
    pub grants: Vec<ListedGrant>,
    /// What the servers install, as far as the lock has it.
    pub packages: Vec<ListedPackages>,
    /// The repository's own agent files.
    pub files: Vec<ListedFile>,
}

#[derive(Serialize)]
pub(crate) struct AuditFinding {
    pub check: Check,
    /// The code of a finding of lint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'static str>,
    pub severity: Severity,
    pub message: String,
    /// The targets that have it. There are none if it is about the whole project.
    pub targets: IndexSet<String>,
    #[serde(flatten)]
    pub location: Location,
    /// The reason of the waiver that accepts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waived: Option<Reason>,
}

#[derive(Serialize)]
pub(crate) struct ListedGrant {
    pub target: String,
    /// `None` for one of the target's own.
    pub space: Option<SpaceKey>,
    pub kind: &'static str,
    pub text: String,
}

#[derive(Serialize)]
pub(crate) struct ListedPackages {
    pub target: String,
    pub space: SpaceKey,
    /// The packages that the server's command line names.
    pub server: String,
    /// Those and their dependencies, each as `npm:NAME@VERSION` or `pypi:NAME@VERSION`.
    pub installs: BTreeSet<Requirement>,
}

impl ListedPackages {
    fn of(name: &str, target: &TeamTarget) -> Vec<Self> {
        let mut all = Vec::new();
        for space in &target.spaces {
            all.extend(space.server_packages().into_iter().map(|locked| {
                let dependencies = locked.dependencies.hashes.keys();
                Self {
                    target: name.to_owned(),
                    space: space.member.space.key.clone(),
                    server: locked.set.to_string(),
                    installs: dependencies
                        .map(|it| it.package(locked.set.ecosystem))
                        .collect(),
                }
            }));
        }
        all
    }
}

/// With a `base`, the policy of that git revision holds too.
pub(crate) fn audit(
    ctx: &Context,
    base: Option<&str>,
    sarif: Option<&Path>,
    sbom: Option<&Path>,
) -> Result<Audit> {
    let _activity = ctx.reporter.activity("Auditing");
    let mut project = team::project(ctx)?;
    let root = fs_err::canonicalize(&project.root)?;
    let mut start = Base::default();
    if let Some(base) = base {
        let checkout = Checkout::around(ctx, &root)?;
        let revision = checkout.open_revision(base)?;
        let inner = files::relative_path(&root, &checkout.top);
        (project, start) = base_policy::apply(ctx, &project, &revision.commit, &inner)?;
    }
    let own_files = agent_files::on_disk(ctx, &root)?;
    let _store_lock = ctx.lock_store(Sharing::Shared)?;
    let mut auditor = Auditor {
        ctx,
        project: &project,
        places: Places::new(ctx, &project)?,
        waivers: Waivers::new(&project),
        findings: Vec::new(),
    };
    let names = project.select(&[])?;
    let targets = auditor.read_targets(&names, &start);
    let mut is_complete = targets.len() == names.len();
    for (name, target) in &targets {
        is_complete &= auditor.check_target(name, target)?;
    }
    if let Some(error) = base_policy::without_targets(&project)? {
        auditor.add_error(Check::Policy, None, &error);
    }
    auditor.check_files(&own_files);
    if is_complete {
        for finding in auditor.waivers.unused() {
            auditor.add_finding(Check::Lint, None, &finding, targets.values());
        }
    }
    let mut checks = vec![
        Check::Lock,
        Check::Content,
        Check::Policy,
        Check::Lint,
        Check::Releases,
    ];
    if !own_files.is_empty() {
        checks.push(Check::Files);
    }
    if synced::is_in_use(&project) {
        checks.push(Check::Sync);
        auditor.check_sync();
    }
    let report = Audit::new(&checks, auditor.findings, &targets, &own_files, is_complete);

    let mut pending = Vec::new();
    if let Some(file) = sarif {
        let entries: Vec<_> = report
            .findings
            .iter()
            .map(sarif::SarifResult::from)
            .collect();
        let log = syntax::pretty(&sarif::log("asp audit", &entries))?;
        pending.push(PendingWrite::overwriting(&ctx.absolute(file), log)?);
    }
    if let Some(file) = sbom {
        let bill = syntax::pretty(&sbom::document(&project, &targets, is_complete))?;
        pending.push(PendingWrite::overwriting(&ctx.absolute(file), bill)?);
    }
    PendingWrite::commit_all(pending)?;
    Ok(report)
}

struct Auditor<'a> {
    ctx: &'a Context,
    project: &'a Project,
    places: Places<'a>,
    waivers: Waivers<'a>,
    findings: Vec<AuditFinding>,
}

impl Auditor<'_> {
    /// Checks the lock, and returns the targets that can be read. Where the lock is stale, they have
    /// what would take its place.
    fn read_targets(&mut self, names: &[String], base: &Base) -> IndexMap<String, TeamTarget> {
        let (ctx, project) = (self.ctx, self.project);
        let mut targets = IndexMap::new();
        // A repository without a manifest needs no lock.
        if !project.is_on_disk() {
            return targets;
        }
        let whole = Resolution::as_locked(ctx, project, names);
        for name in names {
            // If resolving failed, each target is tried by itself, to find every one at fault.
            let alone;
            let resolution = match &whole {
                Ok(whole) => whole,
                Err(_) => match Resolution::as_locked(ctx, project, std::slice::from_ref(name)) {
                    Ok(resolution) => {
                        alone = resolution;
                        self.check_lock(&alone, std::slice::from_ref(name));
                        &alone
                    }
                    Err(error) => {
                        self.add_error(check_of(&error, Check::Lock), Some(name), &error);
                        continue;
                    }
                },
            };
            match TeamTarget::read(ctx, project, resolution, name) {
                Ok(target) => {
                    self.check_releases(name, &target, resolution);
                    let found = pin_rules::violations(project, base, resolution, &target);
                    self.add_pin_errors(name, found);
                    targets.insert(name.clone(), target);
                }
                Err(error) => self.add_error(check_of(&error, Check::Lint), Some(name), &error),
            }
        }
        match &whole {
            Ok(whole) => self.check_lock(whole, names),
            Err(error) if self.findings.is_empty() => {
                self.add_error(check_of(error, Check::Lock), None, error);
            }
            Err(_reported_for_its_target) => {}
        }
        targets
    }

    fn add_pin_errors(&mut self, name: &str, found: Result<Vec<Error>>) {
        match found {
            // An install fetches no history, so offline it may be missing through no fault.
            Err(error) if error.kind() == ErrorKind::Offline => {
                let message =
                    format!("whether the required spaces are releases is unknown: {error}");
                let mut finding =
                    AuditFinding::error(Check::Policy, message, self.places.in_lock(None));
                finding.severity = Severity::Warning;
                self.add(Some(name), finding);
            }
            found => {
                for error in found.unwrap_or_else(|error| vec![error]) {
                    self.add_error(Check::Policy, Some(name), &error);
                }
            }
        }
    }

    fn check_releases(&mut self, name: &str, target: &TeamTarget, resolution: &Resolution) {
        for space in &target.spaces {
            let key = &space.member.space.key;
            match resolution.catalog.fetch_yank(&(&space.locked).into()) {
                Ok(None) => {}
                Ok(Some(text)) => {
                    let message = format!("{text}; run `asp upgrade {}`", key.name());
                    let mut findings = [Finding::new(Code::Yanked, message)];
                    findings[0].place = Some((key.clone(), Default::default()));
                    self.waivers.apply(name, &[], &mut findings);
                    self.add_finding(Check::Releases, Some(name), &findings[0], [target]);
                }
                Err(error) => {
                    let message = format!("whether {key} was yanked is unknown: {error}");
                    let location = self.places.in_lock(Some(key));
                    let mut finding = AuditFinding::error(Check::Releases, message, location);
                    if self.ctx.offline {
                        finding.severity = Severity::Warning;
                    }
                    self.add(Some(name), finding);
                }
            }
        }
    }

    fn check_files(&mut self, files: &AgentFiles) {
        // Lint has seen what a sync copied, and the check of the sync reports a damaged record.
        let record = Record::read(&self.project.root).ok().flatten();
        let synced = record.iter().flat_map(|record| record.files.keys());
        let synced: IndexSet<_> = synced
            .map(|path| self.places.in_project(path.as_ref()))
            .collect();
        for (path, file) in files.iter().filter(|(path, _)| !synced.contains(*path)) {
            let mut findings = own_files::check(path, file);
            self.waivers.apply_to_files(&mut findings);
            for finding in findings {
                let location = Location {
                    file: path.clone(),
                    line: finding.line,
                };
                self.add(
                    None,
                    AuditFinding::of_lint(Check::Files, &finding, location),
                );
            }
        }
        for path in record.iter().flat_map(|record| record.shared.keys()) {
            let path = self.places.in_project(path.as_ref());
            for (file, reason) in own_files::voiding(&path, files) {
                let message = format!(
                    "what asp synced to {} does not hold: {reason}",
                    path.display()
                );
                let location = Location { file, line: None };
                self.add(None, AuditFinding::error(Check::Sync, message, location));
            }
        }
    }

    fn check_sync(&mut self) {
        let options = SyncOptions {
            mode: Mode::Check,
            ..SyncOptions::default()
        };
        let message =
            match sync::reconcile(&self.ctx.clone().silenced(), self.project, &options, None) {
                Ok(report) if report.up_to_date => return,
                Ok(report) if report.changes.is_empty() => {
                    "the record of the synced files is out of date; run `asp sync`".to_owned()
                }
                Ok(report) => {
                    let paths = abridged(report.changes.iter().map(|change| &change.path));
                    format!("these synced files are out of date: {paths}; run `asp sync`")
                }
                Err(error) => format!("the synced files cannot be checked: {}", error.with_hints()),
            };
        let location = self.places.in_lock(None);
        self.add(None, AuditFinding::error(Check::Sync, message, location));
    }

    fn check_lock(&mut self, resolution: &Resolution, names: &[String]) {
        if resolution.is_changed() {
            let problem = install::staleness(self.project, resolution, names);
            let message = format!("{LOCK} {problem}; run `asp install` and commit it");
            let location = self.places.in_lock(None);
            self.add(None, AuditFinding::error(Check::Lock, message, location));
        }
    }

    /// Returns whether every check could look at the target.
    fn check_target(&mut self, name: &str, target: &TeamTarget) -> Result<bool> {
        for space in &target.spaces {
            self.check_content(name, space)?;
        }
        for error in target.policy_violations() {
            self.add_error(Check::Policy, Some(name), &error);
        }
        let members: Vec<Member> = target.spaces.iter().map(|one| one.member.clone()).collect();
        let (ctx, project) = (self.ctx, self.project);
        match listing::lint_members(ctx, project, name, &members, None, &mut self.waivers) {
            Ok(findings) => {
                for finding in findings {
                    self.add_finding(Check::Lint, Some(name), &finding, [target]);
                }
            }
            Err(error) => {
                self.add_error(check_of(&error, Check::Lint), Some(name), &error);
                return Ok(false);
            }
        }
        // A target that passes must also build.
        let fails_already = |one: &AuditFinding| one.is_failure() && one.targets.contains(name);
        if !self.findings.iter().any(fails_already)
            && let Some(Err(error)) = target
                .compositions
                .first()
                .map(|usual| usual.validate().and_then(|_| usual.check_options()))
        {
            self.add_error(check_of(&error, Check::Lint), Some(name), &error);
        }
        Ok(true)
    }

    /// Resolving has checked what it fetched. This checks what the store had already.
    fn check_content(&mut self, target: &str, space: &TeamSpace) -> Result<()> {
        let key = &space.member.space.key;
        let (severity, message) = if !snapshot::is_sound(&space.member.space.dir)? {
            let message = format!(
                "the store's copy of {key} differs from what the lock pins; run `asp verify --repair`"
            );
            (Severity::Error, message)
        } else if space.locked.commit == Revision::Dev {
            let message = format!("the lock does not fix the files of {key}, which may change");
            (Severity::Warning, message)
        } else {
            return Ok(());
        };
        let mut finding =
            AuditFinding::error(Check::Content, message, self.places.in_lock(Some(key)));
        finding.severity = severity;
        self.add(Some(target), finding);
        Ok(())
    }

    fn add_error(&mut self, check: Check, target: Option<&str>, error: &Error) {
        let location = self.places.for_error(error, target);
        let mut finding = AuditFinding::error(check, error.with_hints(), location);
        if check == Check::Lint {
            finding.code = Some(Code::Malformed.parts().0);
        }
        self.add(target, finding);
    }

    fn add_finding<'t>(
        &mut self,
        check: Check,
        target: Option<&str>,
        finding: &Finding,
        among: impl IntoIterator<Item = &'t TeamTarget>,
    ) {
        let spaces = among.into_iter().flat_map(|target| &target.spaces);
        let location = self.places.for_finding(finding, spaces, target);
        self.add(target, AuditFinding::of_lint(check, finding, location));
    }

    /// What several targets have in common is listed once.
    fn add(&mut self, target: Option<&str>, mut finding: AuditFinding) {
        let target = target.map(str::to_owned);
        let is_same = |known: &&mut AuditFinding| {
            known.check == finding.check && known.message == finding.message
        };
        if let Some(known) = self.findings.iter_mut().find(is_same) {
            known.targets.extend(target);
        } else {
            finding.targets.extend(target);
            self.findings.push(finding);
        }
    }
}

/// The check that an error belongs to, which is `usual` unless the error tells otherwise.
fn check_of(error: &Error, usual: Check) -> Check {
    match error.kind() {
        ErrorKind::NotAllowed => Check::Policy,
        ErrorKind::Damaged | ErrorKind::Network | ErrorKind::Offline => Check::Content,
        _ if listing::is_in_space_manifest(error) => Check::Lint,
        _ => usual,
    }
}

impl Audit {
    fn new(
        checks: &[Check],
        mut findings: Vec<AuditFinding>,
        targets: &IndexMap<String, TeamTarget>,
        files: &AgentFiles,
        is_complete: bool,
    ) -> Self {
        for finding in &mut findings {
            finding.message = masked(&finding.message);
        }
        let outcome = |check| {
            let has_failed = |one: &AuditFinding| one.check == check && one.is_failure();
            match (findings.iter().any(has_failed), is_complete) {
                (true, _) => (check, Outcome::Failed),
                (false, true) => (check, Outcome::Passed),
                (false, false) => (check, Outcome::Incomplete),
            }
        };
        let checks: IndexMap<_, _> = checks.iter().copied().map(outcome).collect();
        let mut listed = Vec::new();
        for (name, target) in targets {
            let own = grants::for_target(&target.target);
            let of_spaces = target.spaces.iter().flat_map(|space| {
                let key = Some(&space.member.space.key);
                space.grants.iter().map(move |grant| (key, grant))
            });
            for (space, grant) in own.iter().map(|grant| (None, grant)).chain(of_spaces) {
                listed.push(ListedGrant {
                    target: name.clone(),
                    space: space.cloned(),
                    kind: grant.kind(),
                    text: grant.masked(),
                });
            }
        }
        Self {
            ok: checks.iter().all(|(_, one)| *one == Outcome::Passed),
            checks,
            findings,
            grants: listed,
            packages: targets
                .iter()
                .flat_map(|(name, target)| ListedPackages::of(name, target))
                .collect(),
            files: files
                .iter()
                .map(|(path, file)| ListedFile::new(path, file))
                .collect(),
        }
    }
}

impl AuditFinding {
    fn error(check: Check, message: String, location: Location) -> Self {
        Self {
            check,
            code: None,
            severity: Severity::Error,
            message,
            targets: IndexSet::new(),
            location,
            waived: None,
        }
    }

    fn of_lint(check: Check, finding: &Finding, location: Location) -> Self {
        Self {
            code: Some(finding.code),
            severity: finding.severity,
            waived: finding.waived.clone(),
            ..Self::error(check, finding.to_string(), location)
        }
    }

    pub fn is_failure(&self) -> bool {
        self.severity == Severity::Error && self.waived.is_none()
    }
}

impl From<&AuditFinding> for sarif::SarifResult {
    fn from(finding: &AuditFinding) -> Self {
        let level = match finding.severity {
            // Not every reader of SARIF honours a suppression.
            _ if finding.waived.is_some() => sarif::Level::Note,
            Severity::Info => sarif::Level::Note,
            Severity::Warning => sarif::Level::Warning,
            Severity::Error => sarif::Level::Error,
        };
        Self {
            rule: finding
                .code
                .map_or_else(|| variant_name(finding.check), str::to_owned),
            level,
            message: finding.message.clone(),
            location: finding.location.clone(),
            justification: finding.waived.as_ref().map(Reason::to_string),
        }
    }
}
