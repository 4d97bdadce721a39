//! Between Rust types and JSON.

use std::panic::catch_unwind;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::mismatch::{Mismatch, depth};
use crate::support::panic_text;

const MAX_DEPTH: usize = 256;

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Mismatch> {
    // `Deserialize` may be the author's own code, and this runs in the tasks that all objects share.
    let attempt = || match read(json, false) {
        Err(_) if depth(json) > MAX_DEPTH => {
            Err(Mismatch::whole(format!("it is nested more than {MAX_DEPTH} levels deep")))
        }
        Err(_) => read(json, true).map_err(|error| Mismatch::locate(json, &error, &|json| read::<T>(json, true).err())),
        Ok(value) => Ok(value),
    };
    catch_unwind(attempt)
        .unwrap_or_else(|panic| Err(Mismatch::whole(format!("its type panicked: {}", panic_text(&*panic)))))
}

/// The only place where a type is decoded, so that its `Deserialize` code is compiled once.
#[inline(never)]
fn read<T: DeserializeOwned>(json: &str, is_depth_checked: bool) -> Result<T, serde_json::Error> {
    let mut reader = serde_json::Deserializer::from_str(json);
    if is_depth_checked {
        reader.disable_recursion_limit();
    }
    T::deserialize(&mut reader)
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
        if let Ok(Ok(restored)) = decode::<T>(&bare.to_string()).map(|restored| serde_json::to_value(&restored)) {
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
    fn the_path_is_exact_for_every_way_of_failing() {
        use k8s_openapi::api::core::v1::Pod;
        let cases = [
            (
                json!({"spec": {"containers": [{"name": "a"}, {"name": "}", "stdin": "\""}]}}),
                "spec.containers[1].stdin",
            ),
            (json!({"spec": {"containers": {"a": 1}, "hostIPC": true}}), "spec.containers"),
            (json!({"spec": {"containers": [[]]}}), "spec.containers[0]"),
            (json!({"metadata": {"labels": {"a.b": 1, "c": "d"}}}), r#"metadata.labels["a.b"]"#),
            (json!({"metadata": {"creationTimestamp": "today", "name": "a"}}), "metadata.creationTimestamp"),
            (json!({"metadata": {"creationTimestamp": "today"}}), "metadata.creationTimestamp"),
        ];
        for (pod, path) in cases {
            for text in [pod.to_string(), format!("{pod:#}")] {
                assert_eq!(decode::<Pod>(&text).unwrap_err().path, path, "{text}");
            }
        }
        let lacking = decode::<Vec<Chart>>(r#"[{"size":1,"values":1},{"values":{"a":1}}]"#).unwrap_err();
        assert_eq!((&*lacking.path, &*lacking.cause), ("[1]", "missing field `size`"));
        #[derive(Debug, Deserialize)]
        #[serde(try_from = "Vec<u8>")]
        struct Never;
        impl TryFrom<Vec<u8>> for Never {
            type Error = &'static str;
            fn try_from(_: Vec<u8>) -> Result<Self, &'static str> {
                Err("never")
            }
        }
        assert_eq!(decode::<Vec<Vec<Never>>>("[[],[[1]]]").unwrap_err().path, "[1][0]");
        assert_eq!(decode::<Vec<Never>>("[[1],[2]]").unwrap_err().path, "[0]");
    }

    #[test]
    fn nesting_decodes_up_to_the_limit_and_is_refused_past_it() {
        let nested = |levels| format!("{}\"[\\\"[\"{}", "[".repeat(levels), "]".repeat(levels));
        assert!(decode::<Value>(&nested(256)).is_ok());
        assert!(decode::<Value>(&nested(257)).unwrap_err().cause.contains("256 levels"));
        assert!(decode::<Value>(&nested(1_000_000)).is_err());
    }
}
