//! Pure functions on objects as JSON: no I/O, and no knowledge of Rust types past [`codec`].

pub(crate) mod codec;
pub(crate) mod collision;
pub(crate) mod diff;
mod lists;
mod mismatch;
pub(crate) mod missing;
pub(crate) mod ownership;
mod path;
pub(crate) mod rebase;
#[cfg(test)]
pub(crate) mod samples;

use serde_json::Value;

pub(crate) use mismatch::Mismatch;
pub(crate) use path::{Path, Step};

/// Metadata that the server maintains, whatever a client sends.
pub(crate) const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Whether `value` holds nothing but nulls and empty collections.
pub(crate) fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_hollow),
        _ => false,
    }
}

/// Whether `value` is what Go's `omitempty` may leave out.
pub(crate) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Object(members) => members.values().all(is_zero),
        other => is_hollow(other),
    }
}

/// Removes and returns a member, if `value` is an object that has it.
pub(crate) fn take(value: &mut Value, name: &str) -> Option<Value> {
    value.as_object_mut()?.remove(name)
}

/// Sets a member, making `value` an object first if it is anything else.
pub(crate) fn put(value: &mut Value, name: &str, member: impl Into<Value>) {
    *member_mut(value, name) = member.into();
}

/// A member to change, made null if missing. Unlike indexing, this never panics.
pub(crate) fn member_mut<'a>(value: &'a mut Value, name: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = Value::Object(serde_json::Map::new());
    }
    &mut value[name]
}

/// The items of `value`, or none if it is not a list.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The names of the members that either value has, each once.
fn member_names<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a String> {
    let names = |value: &'a Value| value.as_object().into_iter().flat_map(serde_json::Map::keys);
    names(new).chain(names(old).filter(|name| new.get(name).is_none()))
}

/// A string of the object's metadata, or "".
pub(crate) fn meta_text<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"][name].as_str().unwrap_or("")
}

pub(crate) fn remove_server_metadata(object: &mut Value) {
    for name in SERVER_METADATA {
        take(member_mut(object, "metadata"), name);
    }
}
