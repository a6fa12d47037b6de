//! `only` and `except`: patterns that keep or drop single components of a target.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::text::stored_as_text;
use crate::base::invalid::Invalid;
use crate::base::wording::choices;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Skill,
    Command,
    Agent,
    Hook,
    Mcp,
    Instructions,
    Extension,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Skill,
        Self::Command,
        Self::Agent,
        Self::Hook,
        Self::Mcp,
        Self::Instructions,
        Self::Extension,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Command => "command",
            Self::Agent => "agent",
            Self::Hook => "hook",
            Self::Mcp => "mcp",
            Self::Instructions => "instructions",
            Self::Extension => "extension",
        }
    }
}

/// `KIND:NAME` or `KIND:SPACE/NAME`, where `*` stands for any text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub kind: Kind,
    space: Option<String>,
    name: String,
}

stored_as_text!(
    Pattern,
    "^(skill|command|agent|hook|mcp|instructions|extension):.+"
);

impl Pattern {
    pub fn matches(&self, kind: Kind, space: &str, name: &str) -> bool {
        let like =
            |pattern: &str, text: &str| wildcard(&pattern.to_lowercase(), &text.to_lowercase());
        self.kind == kind
            && self
                .space
                .as_ref()
                .is_none_or(|pattern| like(pattern, space))
            && like(&self.name, name)
    }
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (word, rest) =
            (text.split_once(':').filter(|(_, rest)| !rest.is_empty())).ok_or_else(|| {
                Invalid::new(
                    format!("`{text}` is not a component pattern"),
                    "write KIND:NAME, such as `skill:pdf` or `hook:*`",
                )
            })?;
        let kind = (Kind::ALL
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(word)))
        .ok_or_else(|| {
            Invalid::new(
                format!("`{word}` is not a kind of component"),
                choices(word, Kind::ALL.map(Kind::as_str)),
            )
        })?;
        let (space, name) = rest
            .split_once('/')
            .map_or((None, rest), |(space, name)| (Some(space.to_owned()), name));
        Ok(Self {
            kind,
            space,
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = self
            .space
            .as_ref()
            .map(|space| format!("{space}/"))
            .unwrap_or_default();
        write!(f, "{}:{space}{}", self.kind.as_str(), self.name)
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = text
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(last));
    inner
        .and_then(|inner| {
            middle
                .split('*')
                .try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))
        })
        .is_some()
}
