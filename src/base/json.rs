//! Nested values in a JSON object, named by a list of keys.

use indexmap::IndexSet;
use serde_json::Value;

use super::syntax::JsonObject;

pub(crate) fn get<'a>(object: &'a JsonObject, path: &[impl AsRef<str>]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    let mut value = object.get(first.as_ref())?;
    for key in rest {
        value = value.get(key.as_ref())?;
    }
    Some(value)
}

/// Sets a value, and makes the objects that lead to it. Whatever else is in their way is replaced.
pub(crate) fn set(object: &mut JsonObject, path: &[impl AsRef<str>], value: impl Into<Value>) {
    match path {
        [] => {}
        [key] => {
            object.insert(key.as_ref().to_owned(), value.into());
        }
        [key, rest @ ..] => {
            let inner = object.entry(key.as_ref()).or_insert(Value::Null);
            if !inner.is_object() {
                *inner = JsonObject::new().into();
            }
            if let Value::Object(inner) = inner {
                set(inner, rest, value);
            }
        }
    }
}

pub(crate) fn remove(object: &mut JsonObject, path: &[impl AsRef<str>]) -> Option<Value> {
    match path {
        [] => None,
        [key] => object.shift_remove(key.as_ref()),
        [key, rest @ ..] => remove(object.get_mut(key.as_ref())?.as_object_mut()?, rest),
    }
}

/// The items of the list at `path`. Anything else there counts as an empty list.
pub(crate) fn items<'a>(object: &'a JsonObject, path: &[impl AsRef<str>]) -> &'a [Value] {
    match get(object, path) {
        Some(Value::Array(items)) => items,
        _ => &[],
    }
}

/// Puts items at the end of the list at `path`, each once. No list is made for no items.
pub(crate) fn append<V: Into<Value>>(
    object: &mut JsonObject,
    path: &[impl AsRef<str>],
    more: impl IntoIterator<Item = V>,
) {
    let more: IndexSet<Value> = more.into_iter().map(Into::into).collect();
    if more.is_empty() {
        return;
    }
    let mut list = items(object, path).to_vec();
    list.retain(|item| !more.contains(item));
    list.extend(more);
    set(object, path, list);
}

/// What happens to two lists under one key when objects are merged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lists {
    Join,
    Replace,
}

/// Lays `over` on `base`, object by object.
pub(crate) fn merge(base: &mut JsonObject, over: JsonObject, lists: Lists) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(over)) => merge(inner, over, lists),
            (Some(Value::Array(_)), Value::Array(more)) if lists == Lists::Join => {
                append(base, &[key], more)
            }
            (_, value) => set(base, &[key], value),
        }
    }
}

/// Lays one value on `base`, at `path`.
pub(crate) fn merge_at(
    base: &mut JsonObject,
    path: &[impl AsRef<str>],
    value: impl Into<Value>,
    lists: Lists,
) {
    let mut over = JsonObject::new();
    set(&mut over, path, value);
    merge(base, over, lists);
}
