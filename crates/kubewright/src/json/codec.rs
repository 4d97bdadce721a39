//! Between Rust types and JSON.

use std::panic::catch_unwind;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::support::panic_text;

const MAX_DEPTH: usize = 256;

/// Where and why decoding failed.
#[derive(Debug)]
pub(crate) struct Mismatch {
    pub(crate) path: String,
    pub(crate) cause: String,
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Mismatch> {
    // `Deserialize` may be the author's own code, and this runs in the tasks that all objects share.
    catch_unwind(|| serde_json::from_str(json).or_else(|_| decode_with_path(json))).unwrap_or_else(|panic| {
        Err(Mismatch { path: ".".into(), cause: format!("its type panicked: {}", panic_text(&*panic)) })
    })
}

/// The slow way, which tracks the path and goes deeper than serde_json's own 128 levels.
#[cold]
fn decode_with_path<T: DeserializeOwned>(json: &str) -> Result<T, Mismatch> {
    if depth(json) > MAX_DEPTH {
        return Err(Mismatch { path: ".".into(), cause: format!("it is nested more than {MAX_DEPTH} levels deep") });
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        // Lines and columns of the cached bytes mean nothing to a reader.
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
        Mismatch { path: error.path().to_string(), cause: cause.into() }
    })
}

fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// `value` as JSON in which `None` is absent, so that a null is always data.
///
/// serde writes both as null. They are told apart by leaving nulls out and decoding again: those
/// that the type brings back were `None`.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Value, serde_json::Error> {
    let mut json = serde_json::to_value(value)?;
    if has_null_member(&json) {
        let mut bare = json.clone();
        let everything = bare.clone();
        remove_shared_nulls(&mut bare, &everything);
        // A type that cannot do without some null keeps them all.
        if let Ok(restored) = serde_json::from_value::<T>(bare).and_then(serde_json::to_value) {
            remove_shared_nulls(&mut json, &restored);
        }
    }
    Ok(json)
}

pub(crate) fn has_null_member(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(|member| member.is_null() || has_null_member(member)),
        Value::Array(items) => items.iter().any(has_null_member),
        _ => false,
    }
}

fn remove_shared_nulls(value: &mut Value, other: &Value) {
    match value {
        Value::Object(members) => members.retain(|name, member| {
            remove_shared_nulls(member, &other[name]);
            // A field with a default comes back as that default, and was `None` all the same.
            !(member.is_null() && other.get(name).is_some())
        }),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| remove_shared_nulls(item, &other[index]));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Serialize, Deserialize)]
    struct Chart {
        note: Option<String>,
        size: u8,
        values: Value,
    }

    #[test]
    fn none_is_left_out_and_a_null_in_free_form_data_is_kept() {
        let chart = Chart { note: None, size: 0, values: json!({"probe": null}) };
        assert_eq!(encode(&chart).unwrap(), json!({"size": 0, "values": {"probe": null}}));
    }

    #[test]
    fn a_mismatch_names_its_path() {
        let mismatch = decode::<Vec<Chart>>(r#"[{"size":300,"values":1}]"#).unwrap_err();
        assert_eq!(mismatch.path, "[0].size");
        assert_eq!(mismatch.cause, "invalid value: integer `300`, expected u8");
    }

    #[test]
    fn nesting_decodes_up_to_the_limit_and_is_refused_past_it() {
        let nested = |levels| format!("{}\"[\\\"[\"{}", "[".repeat(levels), "]".repeat(levels));
        assert!(decode::<Value>(&nested(256)).is_ok());
        assert!(decode::<Value>(&nested(257)).unwrap_err().cause.contains("256 levels"));
        assert!(decode::<Value>(&nested(1_000_000)).is_err());
    }
}
