//! npm's version ranges. The `semver` crate alone would read `1.2.3` as `^1.2.3`, as Cargo does.

use std::cmp::Ordering;

use semver::{Prerelease, Version};

use super::text::stored_as_text;
use crate::base::invalid::Invalid;

/// A range together with its text, as a manifest has it.
#[derive(Debug, Clone)]
pub(crate) struct VersionRange(String, Range);

stored_as_text!(VersionRange, ".+");

impl VersionRange {
    pub fn matches(&self, version: &Version) -> bool {
        self.1.matches(version)
    }
}

impl std::str::FromStr for VersionRange {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match Range::parse(text) {
            Some(range) => Ok(Self(text.trim().to_owned(), range)),
            None => Err(Invalid::new(
                format!("`{text}` is not a range of versions"),
                "write one such as `>=2.1.300`, `^2.1` or `>=2.1 <3`",
            )),
        }
    }
}

impl std::fmt::Display for VersionRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Alternatives (`||`), each a list of bounds that must all hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Range(Vec<Vec<Bound>>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Bound {
    comparison: Comparison,
    version: Version,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Comparison {
    Below,
    AtMost,
    Exactly,
    AtLeast,
    Above,
}

/// A version whose later numbers may be missing: `1`, `1.2.x`, `*`.
struct PartialVersion {
    /// How many of the three numbers were given.
    given: usize,
    /// The version with zeros for the rest.
    floor: Version,
}

/// The longer operators come first, so that `>=` is not read as `>`.
const OPERATORS: [&str; 8] = [">=", "<=", "~>", ">", "<", "=", "^", "~"];

impl Range {
    pub fn parse(text: &str) -> Option<Self> {
        let mut alternatives = Vec::new();
        for alternative in text.split("||") {
            alternatives.push(parse_alternative(alternative)?);
        }
        Some(Self(alternatives))
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|bounds| satisfies(version, bounds))
    }
}

/// As in npm, a prerelease matches only if a bound names a prerelease of the same three numbers.
fn satisfies(version: &Version, bounds: &[Bound]) -> bool {
    if !bounds.iter().all(|bound| bound.holds(version)) {
        return false;
    }
    let numbers = |version: &Version| (version.major, version.minor, version.patch);
    let allows_prerelease = |bound: &Bound| {
        !bound.version.pre.is_empty() && numbers(&bound.version) == numbers(version)
    };
    version.pre.is_empty() || bounds.iter().any(allows_prerelease)
}

impl Bound {
    fn holds(&self, version: &Version) -> bool {
        let order = version.cmp_precedence(&self.version);
        match self.comparison {
            Comparison::Below => order == Ordering::Less,
            Comparison::AtMost => order != Ordering::Greater,
            Comparison::Exactly => {
                order == Ordering::Equal
                    && (self.version.build.is_empty() || self.version.build == version.build)
            }
            Comparison::AtLeast => order != Ordering::Less,
            Comparison::Above => order == Ordering::Greater,
        }
    }
}

/// Parses `>=1.2 <2` or `1.2 - 2`.
fn parse_alternative(text: &str) -> Option<Vec<Bound>> {
    let words: Vec<&str> = text.split_whitespace().collect();
    if words.is_empty() {
        return None;
    }
    if let [low, "-", high] = words[..] {
        return Some([bounds(">=", low)?, bounds("<=", high)?].concat());
    }
    let mut all = Vec::new();
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        let operator = OPERATORS
            .into_iter()
            .find(|operator| word.starts_with(operator))
            .unwrap_or("");
        let version = match &word[operator.len()..] {
            // The operator stands apart from its version, as in `>= 1.2`.
            "" => rest.next()?,
            version => version,
        };
        all.extend(bounds(operator, version)?);
    }
    Some(all)
}

/// Turns one operator and its version into plain comparisons. `^1.2` gives `>=1.2.0 <2.0.0-0`.
fn bounds(operator: &str, version: &str) -> Option<Vec<Bound>> {
    let partial = PartialVersion::parse(version)?;
    let bound = |comparison, version| Bound {
        comparison,
        version,
    };
    let PartialVersion { given, floor } = &partial;
    // Everything from `floor` on in which the first `kept` numbers stay the same.
    let up_to = |kept| {
        Some(vec![
            bound(Comparison::AtLeast, floor.clone()),
            bound(Comparison::Below, lowest_prerelease(partial.next(kept)?)),
        ])
    };
    Some(match (operator, given) {
        // Nothing is above or below `*`.
        (">" | "<", 0) => vec![bound(Comparison::Below, lowest_prerelease(floor.clone()))],
        (_, 0) => Vec::new(),
        ("^", _) => {
            // A caret keeps every number up to the first that is not zero.
            let first_nonzero = [floor.major, floor.minor]
                .iter()
                .position(|&number| number != 0);
            up_to(first_nonzero.map_or(3, |index| index + 1).min(*given))?
        }
        ("~" | "~>", _) => up_to((*given).min(2))?,
        (">=", _) => vec![bound(Comparison::AtLeast, floor.clone())],
        (">", 3) => vec![bound(Comparison::Above, floor.clone())],
        (">", _) => vec![bound(Comparison::AtLeast, partial.next(*given)?)],
        ("<", 3) => vec![bound(Comparison::Below, floor.clone())],
        ("<", _) => vec![bound(Comparison::Below, lowest_prerelease(floor.clone()))],
        ("<=", 3) => vec![bound(Comparison::AtMost, floor.clone())],
        ("<=", _) => vec![bound(
            Comparison::Below,
            lowest_prerelease(partial.next(*given)?),
        )],
        (_, 3) => vec![bound(Comparison::Exactly, floor.clone())],
        _ => up_to(*given)?,
    })
}

/// The lowest prerelease of a version, so that "below 2" also excludes `2.0.0-beta`.
fn lowest_prerelease(version: Version) -> Version {
    Version {
        pre: Prerelease::new("0").unwrap_or_default(),
        ..version
    }
}

impl PartialVersion {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        if let Ok(floor) = Version::parse(text) {
            return Some(Self { given: 3, floor });
        }
        let parts: Vec<&str> = text.split('.').collect();
        let is_wild = |part: &str| matches!(part, "x" | "X" | "*");
        // A number has no sign and no leading zero.
        let number = |part: &str| {
            part.parse::<u64>()
                .ok()
                .filter(|number| number.to_string() == part)
        };
        if parts.len() > 3
            || !parts
                .iter()
                .all(|part| is_wild(part) || number(part).is_some())
        {
            return None;
        }
        let numbers: Vec<u64> = parts.iter().map_while(|part| number(part)).collect();
        let at = |index: usize| numbers.get(index).copied().unwrap_or(0);
        Some(Self {
            given: numbers.len(),
            floor: Version::new(at(0), at(1), at(2)),
        })
    }

    /// The first version that differs within the first `kept` numbers.
    fn next(&self, kept: usize) -> Option<Version> {
        let Version {
            major,
            minor,
            patch,
            ..
        } = self.floor;
        Some(match kept {
            1 => Version::new(major.checked_add(1)?, 0, 0),
            2 => Version::new(major, minor.checked_add(1)?, 0),
            _ => Version::new(major, minor, patch.checked_add(1)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a range and, for every version of the first row, what npm's `semver` answers.
    #[test]
    fn agrees_with_npm() {
        let mut rows = include_str!("range_table.txt").lines();
        let versions: Vec<Version> = rows
            .next()
            .unwrap()
            .split(' ')
            .map(|v| v.parse().unwrap())
            .collect();
        for row in rows {
            let (expected, text) = row.split_once(' ').unwrap();
            let range = Range::parse(text).unwrap_or_else(|| panic!("`{text}` must parse"));
            let actual: String = versions
                .iter()
                .map(|v| if range.matches(v) { 'y' } else { '.' })
                .collect();
            assert_eq!(actual, expected, "{text}");
        }
    }

    #[test]
    fn refuses_malformed_ranges() {
        for text in [
            "",
            "^",
            "1.2.3 garbage",
            "1.2.3.4",
            "01.2",
            ">=",
            "1 ||",
            "^^1",
            "+1",
            "^18446744073709551615",
        ] {
            assert_eq!(Range::parse(text), None, "{text}");
        }
    }
}
