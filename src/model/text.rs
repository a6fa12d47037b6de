//! Values that are strings in a file and types in the program.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Gives a type with `FromStr` and `Display` its serde and JSON Schema forms.
macro_rules! stored_as_text {
    ($type:ty, $pattern:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::model::text::Parsed(std::marker::PhantomData))
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "pattern": $pattern })
            }
        }
    };
}
pub(crate) use stored_as_text;

/// Parses inside the visitor, so that TOML blames the string rather than its list.
pub(crate) struct Parsed<T>(pub std::marker::PhantomData<T>);

impl<T: std::str::FromStr<Err = Invalid>> serde::de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Why a text is not a value of some type, and what would be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Invalid {
    message: String,
    help: String,
}

impl Invalid {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into().replace('\n', "\\n"),
            help: help.into(),
        }
    }
}

impl std::fmt::Display for Invalid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n{}", self.message, self.help)
    }
}

impl std::error::Error for Invalid {}

impl From<Invalid> for crate::base::error::Error {
    fn from(invalid: Invalid) -> Self {
        Self::new(invalid.message).advise(invalid.help)
    }
}

/// Text of at most `MAX` characters.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Short<const MAX: usize>(String);

impl<const MAX: usize> Short<MAX> {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn truncated(text: &str) -> Self {
        Self(text.chars().take(MAX).collect())
    }
}

impl<const MAX: usize> TryFrom<String> for Short<MAX> {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        match text.chars().count() {
            length if length > MAX => Err(Invalid::new(
                format!("this text has {length} characters"),
                format!("shorten it to {MAX}"),
            )),
            _ => Ok(Self(text)),
        }
    }
}

impl<const MAX: usize> JsonSchema for Short<MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Text{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "maxLength": MAX })
    }
}

/// The version of a stored format, from 1 to the `NEWEST` that this release reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct FormatVersion<const NEWEST: u8>(pub u8);

impl<const NEWEST: u8> Default for FormatVersion<NEWEST> {
    fn default() -> Self {
        Self(1)
    }
}

impl<const NEWEST: u8> TryFrom<i64> for FormatVersion<NEWEST> {
    type Error = Invalid;

    fn try_from(version: i64) -> Result<Self, Invalid> {
        u8::try_from(version).ok().filter(|version| (1..=NEWEST).contains(version)).map(Self).ok_or_else(|| {
            Invalid::new(
                format!("format version {version} is not supported"),
                format!("this asp reads up to version {NEWEST}; upgrade asp if a newer one wrote the file"),
            )
        })
    }
}

impl<const NEWEST: u8> JsonSchema for FormatVersion<NEWEST> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Version{NEWEST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": 1, "maximum": NEWEST })
    }
}
