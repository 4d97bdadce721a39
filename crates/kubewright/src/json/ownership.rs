//! Reads the field sets of managedFields, to tell when an apply would change nothing.
//!
//! A field set is a tree of `f:<member>`, `k:<map keys>` and `v:<set value>` nodes. A node without
//! children is a value owned whole, and the server takes it from its owner when anyone changes it.

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Map, Value};

use super::{is_hollow, is_zero, items, member_mut};
use crate::helpers::quantity;

/// Maps that get no defaults, so that an extra key is always somebody's edit.
const EXACT_MAPS: [&str; 3] = ["selector", "nodeSelector", "matchLabels"];

fn children(fields: &Value) -> impl Iterator<Item = (&String, &Value)> {
    fields.as_object().into_iter().flatten().filter(|(name, _)| *name != ".")
}

/// The part of `stored` that `fields` owns.
pub(crate) fn owned_part(fields: &Value, stored: &Value) -> Value {
    if children(fields).next().is_none() {
        return stored.clone();
    }
    match stored {
        Value::Array(list) => owned_items(fields, list).map(|(fields, item)| owned_part(fields, item)).collect(),
        _ => children(fields)
            .filter_map(|(name, below)| Some((name.as_str(), owned_part(below, &stored[name.strip_prefix("f:")?]))))
            .collect(),
    }
}

/// The owned items of `list` with their field sets, in the list's order.
fn owned_items<'a>(fields: &'a Value, list: &'a [Value]) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let (mut keys, mut owned) = (None, HashMap::<Value, &Value>::default());
    for (name, below) in children(fields) {
        let Some(Ok(identity)) = name.get(2..).map(serde_json::from_str::<Value>) else { continue };
        if name.starts_with("k:") {
            keys = keys.or_else(|| identity.as_object().cloned());
        }
        owned.insert(identity, below);
    }
    list.iter().filter_map(move |item| {
        let keyed = |keys: &Map<_, _>| keys.keys().map(|key: &String| (key.clone(), item[key].clone())).collect();
        Some((*owned.get(&keys.as_ref().map_or_else(|| item.clone(), keyed))?, item))
    })
}

/// Compares a desired object with the stored one.
#[derive(Clone, Copy)]
pub(crate) struct Comparison {
    /// The server omits zero values and rewrites quantities, as it does for built-in kinds.
    pub(crate) normalised: bool,
}

impl Comparison {
    /// Whether `fields` is exactly what `desired` sets, and `stored` has those values.
    pub(crate) fn is_applied(self, desired: &Value, stored: &Value, fields: &Value) -> bool {
        self.owned("", desired, stored, fields)
    }

    fn owned(self, name: &str, desired: &Value, stored: &Value, fields: &Value) -> bool {
        let owned_count = children(fields).count();
        match desired {
            Value::Object(members) if owned_count > 0 => {
                children(fields).all(|(name, _)| name.strip_prefix("f:").is_some_and(|name| members.contains_key(name)))
                    && members.iter().all(|(name, member)| match fields.get(format!("f:{name}")) {
                        Some(below) => self.owned(name, member, &stored[name], below),
                        // An empty list that merges by key leaves no trace in a field set.
                        None => is_hollow(member) && is_hollow(&stored[name]),
                    })
            }
            Value::Array(wanted) if owned_count > 0 => {
                let owned: Vec<_> = owned_items(fields, items(stored)).collect();
                [owned_count, owned.len()] == [wanted.len(); 2]
                    && wanted.iter().zip(owned).all(|(wanted, (below, item))| self.owned("", wanted, item, below))
            }
            _ => self.same(name, desired, stored),
        }
    }

    /// Whether `stored` is what the server could have made of `desired`.
    fn same(self, name: &str, desired: &Value, stored: &Value) -> bool {
        match (desired, stored) {
            _ if desired == stored => true,
            (_, Value::Null) => self.normalised && is_zero(desired),
            // To Go an empty text or a zero is unset, and gets the default.
            (Value::String(_) | Value::Number(_), _) if self.normalised && is_zero(desired) => name != "replicas",
            (Value::Object(wanted), Value::Object(found)) => {
                (!EXACT_MAPS.contains(&name) || found.keys().all(|key| wanted.contains_key(key)))
                    && wanted.iter().all(|(name, member)| self.same(name, member, &stored[name]))
            }
            (Value::Array(wanted), Value::Array(found)) => {
                // Admission adds its own tolerations to every Pod.
                (wanted.len() == found.len() || (name == "tolerations" && wanted.len() < found.len()))
                    && wanted.iter().zip(found).all(|(a, b)| self.same("", a, b))
            }
            (Value::Number(a), Value::Number(b)) => (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64(),
            (Value::String(_) | Value::Number(_), Value::String(found)) if self.normalised => {
                let wanted = desired.as_str().map_or_else(|| desired.to_string(), String::from);
                // Resources are rounded up to thousandths.
                let [wanted, found] = [wanted, found.clone()].map(|text| quantity::milli_value(&Quantity(text)).ok());
                wanted.is_some() && wanted == found
            }
            _ => false,
        }
    }
}

/// Adds the fields of `other` to `fields`.
pub(crate) fn unite(fields: &mut Value, other: &Value) {
    if !fields.is_object() {
        *fields = Map::new().into();
    }
    for (name, below) in other.as_object().into_iter().flatten() {
        unite(member_mut(fields, name), below);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fields() -> Value {
        json!({
            "f:cpu": {},
            "f:selector": {},
            "f:ports": {r#"k:{"port":1,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:name": {}},
                        r#"k:{"port":2,"protocol":"TCP"}"#: {".": {}, "f:port": {}}},
        })
    }

    fn desired() -> Value {
        json!({"cpu": "1000m", "selector": {"a": "1"}, "ports": [{"port": 1, "name": ""}, {"port": 2}], "env": []})
    }

    fn stored() -> Value {
        let port = |port| json!({"port": port, "protocol": "TCP"});
        json!({"cpu": "1", "selector": {"a": "1"}, "ports": [port(1), port(9), port(2)], "foreign": true})
    }

    fn is_applied(desired: &Value, stored: &Value, fields: &Value) -> bool {
        Comparison { normalised: true }.is_applied(desired, stored, fields)
    }

    #[test]
    fn defaults_quantity_forms_and_foreign_fields_are_no_difference() {
        assert!(is_applied(&desired(), &stored(), &fields()));
        assert!(!Comparison { normalised: false }.is_applied(&desired(), &stored(), &fields()));
    }

    #[test]
    fn every_real_difference_is_seen() {
        let with = |mut value: Value, patch: Value| {
            json_patch::merge(&mut value, &patch);
            value
        };
        let reversed: Vec<_> = items(&stored()["ports"]).iter().rev().cloned().collect();
        for edit in [json!({"cpu": "2"}), json!({"selector": {"b": "2"}}), json!({"ports": reversed})] {
            let edited = with(stored(), edit.clone());
            assert!(!is_applied(&desired(), &edited, &fields()), "{edit}");
            assert_ne!(owned_part(&fields(), &edited), owned_part(&fields(), &stored()), "{edit}");
        }
        assert!(!is_applied(&with(desired(), json!({"cpu": null})), &stored(), &fields()), "no longer wanted");
        assert!(!is_applied(&desired(), &stored(), &with(fields(), json!({"f:cpu": null}))), "no longer owned");
    }
}
