//! Finds what was sent and did not come back.

use json_patch::PatchOperation;
use serde_json::Value;

use super::{
    Path, SERVER_METADATA, Step, is_hollow, is_zero,
    lists::{Identity, SEARCH_WINDOW, pair_stored},
};

#[derive(Debug)]
pub(crate) struct Missing {
    pub(crate) path: Path,
    /// The value was `false`, `0` or `""`, which a Go type in between may have omitted.
    pub(crate) zero: bool,
}

/// The paths that hold something in `sent`, an object or a merge patch, and nothing in `reply`.
pub(crate) fn missing_paths(sent: &Value, reply: &Value) -> Vec<Missing> {
    let mut found = Vec::new();
    walk(sent, reply, &mut Path::default(), &mut found);
    found.retain(|missing| match &missing.path.0[..] {
        [Step::Member(top), Step::Member(name), ..] if top == "metadata" => !SERVER_METADATA.contains(&name.as_str()),
        _ => true,
    });
    found
}

/// The same for a JSON patch: the values it added, unless a later operation could have moved them.
pub(crate) fn missing_operations(operations: &[PatchOperation], reply: &Value) -> Vec<Missing> {
    let mut found = Vec::new();
    for (index, operation) in operations.iter().enumerate() {
        let (pointer, value) = match operation {
            PatchOperation::Add(add) => (&add.path, &add.value),
            PatchOperation::Replace(replace) => (&replace.path, &replace.value),
            _ => continue,
        };
        let disturbs = |later: &PatchOperation| match later {
            PatchOperation::Test(_) => false,
            PatchOperation::Move(_) => true,
            PatchOperation::Remove(remove) if remove.path.back().is_some_and(|last| last.to_index().is_ok()) => true,
            other => pointer.starts_with(other.path()) || other.path().starts_with(pointer),
        };
        if reply.pointer(pointer.as_str()) != Some(value) && !operations[index + 1..].iter().any(disturbs) {
            let tokens: Vec<_> = pointer.tokens().map(|token| token.decoded().into_owned()).collect();
            found.extend(missing_paths(&nest(&tokens, value, reply), reply));
        }
    }
    found
}

/// `value` inside the objects and lists that `tokens` leads through in `reply`.
fn nest(tokens: &[String], value: &Value, reply: &Value) -> Value {
    match (tokens, reply) {
        ([], _) => value.clone(),
        ([position, rest @ ..], Value::Array(items)) => {
            let item = position.parse().ok().and_then(|at: usize| items.get(at)).or(items.last());
            Value::Array(vec![nest(rest, value, item.unwrap_or(&Value::Null))])
        }
        ([name, rest @ ..], _) => Value::from_iter([(name.clone(), nest(rest, value, &reply[name]))]),
    }
}

fn walk(sent: &Value, reply: &Value, path: &mut Path, found: &mut Vec<Missing>) {
    match (sent, reply) {
        // A strategic merge patch's directives start with `$`.
        (Value::Object(members), _) if members.get("$patch").is_some_and(|action| action == "delete") => {}
        (Value::Object(members), _) => {
            for (name, member) in members.iter().filter(|(name, _)| !name.starts_with('$')) {
                if member != &reply[name] {
                    path.with(Step::Member(name.clone()), |path| walk(member, &reply[name], path, found));
                }
            }
        }
        (Value::Array(sent), Value::Array(stored)) => {
            for (index, (item, partner)) in sent.iter().zip(pair_stored(sent, stored, Identity::Unknown)).enumerate() {
                let mut against = |stored| {
                    let mut lacking = Vec::new();
                    path.with(Step::Item(index), |path| walk(item, stored, path, &mut lacking));
                    lacking
                };
                // Admission may have changed and moved an item, so one without a partner gets the best fit.
                let lacking = match partner {
                    Some(at) => against(&stored[at]),
                    None if !item.is_object() => against(&Value::Null),
                    None => {
                        let near = stored.iter().skip(index.saturating_sub(SEARCH_WINDOW / 2)).take(SEARCH_WINDOW);
                        near.chain([&Value::Null]).map(against).min_by_key(Vec::len).unwrap_or_default()
                    }
                };
                found.extend(lacking);
            }
        }
        (Value::Array(sent), Value::Null) if sent.iter().all(|item| item["$patch"].is_string()) => {}
        (_, Value::Null) if !is_hollow(sent) => found.push(Missing { path: path.clone(), zero: is_zero(sent) }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(missing: Vec<Missing>) -> Vec<String> {
        missing.iter().map(|missing| missing.path.to_string()).collect()
    }

    #[test]
    fn pruned_fields_are_found_inside_lists_that_admission_extended() {
        let sent = json!({"spec": {"gone": 1, "empty": {}, "pods": [{"name": "a", "x": 1}, {"name": "b"}]}});
        let reply = json!({"spec": {"pods": [{"name": "sidecar", "x": 1}, {"name": "a"}, {"name": "b", "y": 2}]}});
        assert_eq!(shown(missing_paths(&sent, &reply)), ["spec.gone", "spec.pods[0].x"]);
    }

    #[test]
    fn a_scalar_that_left_a_list_is_found_and_a_rewritten_one_is_not() {
        assert_eq!(shown(missing_paths(&json!({"a": ["x", "y"]}), &json!({"a": ["x"]}))), ["a[1]"]);
        assert!(missing_paths(&json!({"a": ["x", "y"]}), &json!({"a": ["x", "Y"]})).is_empty());
    }

    #[test]
    fn removals_and_directives_are_not_expected_back() {
        let sent = json!({"a": null, "$retainKeys": ["b"], "list": [{"name": "x", "$patch": "delete"}]});
        assert!(missing_paths(&sent, &json!({})).is_empty());
    }

    #[test]
    fn a_json_patch_is_checked_for_what_it_left_in_place() {
        let patch: json_patch::Patch = serde_json::from_value(json!([
            {"op": "add", "path": "/spec/pods/-", "value": {"name": "a", "x": 1}},
            {"op": "add", "path": "/spec/scratch", "value": 1},
            {"op": "remove", "path": "/spec/scratch"},
            {"op": "add", "path": "/spec/new", "value": true},
        ]))
        .unwrap();
        let reply = json!({"spec": {"pods": [{"name": "a"}]}});
        assert_eq!(shown(missing_operations(&patch, &reply)), ["spec.pods[0].x", "spec.new"]);
    }
}
