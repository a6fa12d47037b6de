//! The table in which an adapter sorts its harness's settings keys.

use serde_json::Value;

use super::Class;
use crate::model::filter::wildcard;
use crate::model::options::Scope;

/// Keys that are sorted alike. A name is a dotted path, in which `*` stands for any text. The first
/// row that names a key counts, and a key that no row names is sorted like its parent.
pub(crate) struct KeyRow {
    pub sort: Sort,
    pub names: &'static [&'static str],
    /// Whether a pure run keeps the user's value too.
    pub survives_pure: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Sort {
    Is(Class),
    /// A restriction if it has this value, else of the other class.
    RestrictsIf(bool, Class),
    /// A list of all that is allowed. It is a restriction, and a later scope cannot add to it.
    AllowList,
    /// The values that are restrictions, the narrowest first. Any other value is an allowance.
    Narrowest(&'static [&'static str]),
    /// A function takes the value apart into pieces of different classes.
    Split(fn(Value, Scope) -> Vec<(Value, Class)>),
}

impl Sort {
    pub const fn of(self, names: &'static [&'static str]) -> KeyRow {
        KeyRow {
            sort: self,
            names,
            survives_pure: false,
        }
    }

    pub(super) fn classes(self, value: Value, scope: Scope) -> Vec<(Value, Class)> {
        let class = match self {
            Self::Split(split) => return split(value, scope),
            Self::Is(class) => class,
            Self::AllowList => Class::Restriction,
            Self::RestrictsIf(narrow, _) if is_on(&value) == narrow => Class::Restriction,
            Self::RestrictsIf(_, otherwise) => otherwise,
            Self::Narrowest(_) if self.rank(&value).is_some() => Class::Restriction,
            Self::Narrowest(_) => Class::Allowance,
        };
        vec![(value, class)]
    }

    /// A value's place among the restrictions of a [`Sort::Narrowest`] key.
    pub(super) fn rank(self, value: &Value) -> Option<usize> {
        let Self::Narrowest(values) = self else {
            return None;
        };
        values.iter().position(|known| value == known)
    }
}

/// Reads a switch, which in a variable is text.
fn is_on(value: &Value) -> bool {
    match value {
        Value::Bool(is_on) => *is_on,
        Value::Null => false,
        Value::Number(number) => number.as_i64() != Some(0),
        Value::String(text) => !matches!(&*text.to_lowercase(), "" | "0" | "false" | "no" | "off"),
        Value::Array(_) | Value::Object(_) => true,
    }
}

impl KeyRow {
    pub const fn even_when_pure(mut self) -> Self {
        self.survives_pure = true;
        self
    }
}

pub(crate) fn row_for<'a>(table: &'a [KeyRow], dotted: &str) -> Option<&'a KeyRow> {
    let fits = |name: &&str| *name == dotted || (name.contains('*') && wildcard(name, dotted));
    table.iter().find(|row| row.names.iter().any(fits))
}

/// Whether the table sorts some key inside the object at `dotted`.
pub(super) fn looks_inside(table: &[KeyRow], dotted: &str) -> bool {
    let mut names = table.iter().flat_map(|row| row.names);
    names.any(|name| {
        name.strip_prefix(dotted)
            .is_some_and(|rest| rest.starts_with('.'))
    })
}
