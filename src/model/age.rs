//! The policy's `minimum_age`, and the record of when an upgrade first saw each commit.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::id::CommitId;
use super::lock::{Integrity, Lock};
use super::text::{FormatVersion, shown_as_text, stored_as_text};
use super::timestamp::Timestamp;
use crate::base::invalid::Invalid;

/// A whole number of minutes, hours, days or weeks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Age {
    text: String,
    pub duration: Duration,
}

stored_as_text!(Age, "^[0-9]{1,4}[mhdw]$");
shown_as_text!(Age, text);

impl Age {
    /// The last moment at which something of this age can have appeared.
    pub fn cutoff(&self) -> String {
        let moment = SystemTime::now().checked_sub(self.duration);
        humantime::format_rfc3339_seconds(moment.unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH)).to_string()
    }
}

impl FromStr for Age {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let units = [('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
        let seconds = units.into_iter().find_map(|(unit, seconds)| {
            let digits = text.strip_suffix(unit)?;
            let is_plain = digits.len() <= 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
            Some(digits.parse::<u64>().ok().filter(|_| is_plain)? * seconds)
        });
        match seconds {
            Some(seconds) => Ok(Self {
                text: text.to_owned(),
                duration: Duration::from_secs(seconds),
            }),
            None => Err(Invalid::new(
                format!("`{text}` is not an age"),
                "write up to four digits and a unit, such as `30m`, `12h`, `3d` or `2w`",
            )),
        }
    }
}

/// `asp-seen.json`. It lies beside the lock, since a store may be new for every upgrade.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sightings {
    pub format: FormatVersion<1>,
    /// By a space's name. A selector that moves, such as a dist-tag, follows it after an `@`.
    pub spaces: BTreeMap<String, Vec<Sighting>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sighting {
    pub commit: CommitId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// The hash of a marketplace's entry for another repository, which the commit does not cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Integrity>,
    pub seen: Timestamp,
    /// Whether `--allow-new` took it before it was old enough.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
}

impl Sighting {
    /// Whether a branch may move a pin to it.
    pub fn has_waited(&self, age: &Age) -> bool {
        self.urgent || self.seen.elapsed() >= age.duration
    }
}

impl Sightings {
    /// Those of one space, under any selector.
    pub fn of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Sighting> {
        let all = self.spaces.iter();
        all.filter(move |(subject, _)| space_of(subject) == name)
            .flat_map(|(_, sightings)| sightings)
    }

    /// Drops all but those of the commits in `lock`, by which an audit tells that they have waited.
    pub fn keep_locked(&mut self, lock: &Lock) {
        self.spaces.retain(|subject, sightings| {
            sightings.retain(|sighting| {
                lock.spaces.iter().any(|(key, space)| {
                    key.name() == space_of(subject)
                        && space.commit.commit() == Some(&sighting.commit)
                })
            });
            !sightings.is_empty()
        });
    }
}

fn space_of(subject: &str) -> &str {
    subject.split_once('@').map_or(subject, |(name, _)| name)
}

/// Something newer that an upgrade did not take.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Waiting {
    /// A space, or a server's package.
    pub name: String,
    pub version: String,
    pub minimum_age: Age,
    /// A package has none: its registry knows when it was published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<Timestamp>,
    /// The dependency that is too young, if the space itself is old enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<String>,
}

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let subject = self.needs.as_deref().unwrap_or("it");
        let (name, version, age) = (&self.name, &self.version, &self.minimum_age);
        write!(
            f,
            "{name} {version} is waiting until {subject} is {age} old"
        )?;
        match self.first_seen.filter(|_| self.needs.is_none()) {
            Some(seen) => write!(f, " (first seen {seen})"),
            None => Ok(()),
        }
    }
}
