//! Differences between two versions of an object.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

use super::{Path, Step, codec::has_null_member, member_names};

/// The JSON merge patch from `old` to `new`, or `None` if it would have to set a null, which that
/// format reads as removal.
pub(crate) fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (!new.is_null() && !has_null_member(new)).then(|| new.clone());
    };
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    let mut patch: Map<_, _> = removed.map(|name| (name.clone(), Value::Null)).collect();
    for (name, value) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
        patch.insert(name.clone(), merge_patch(old.get(name).unwrap_or(&Value::Null), value)?);
    }
    Some(patch.into())
}

/// The JSON patch from `old` to `new`. It replaces a changed list whole, as a merge patch would.
pub(crate) fn operations(old: &Value, new: &Value) -> Vec<PatchOperation> {
    fn walk(old: &Value, new: &Value, pointer: &PointerBuf, found: &mut Vec<PatchOperation>) {
        for name in member_names(old, new).filter(|name| old.get(name) != new.get(name)) {
            let path = pointer.with_trailing_token(name.as_str());
            match new.get(name) {
                None => found.push(PatchOperation::Remove(RemoveOperation { path })),
                Some(value) if value.is_object() && old[name].is_object() => walk(&old[name], value, &path, found),
                Some(value) => found.push(PatchOperation::Add(AddOperation { path, value: value.clone() })),
            }
        }
    }
    let mut found = Vec::new();
    walk(old, new, &PointerBuf::new(), &mut found);
    found
}

/// The deepest paths at which `old` and `new` differ.
pub(crate) fn changed_paths(old: &Value, new: &Value) -> Vec<Path> {
    fn walk(old: &Value, new: &Value, path: &mut Path, found: &mut Vec<Path>) {
        match (old, new) {
            _ if old == new => {}
            (Value::Object(_), Value::Object(_)) => {
                for name in member_names(old, new) {
                    path.with(Step::Member(name.clone()), |path| walk(&old[name], &new[name], path, found));
                }
            }
            (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
                for index in 0..after.len() {
                    path.with(Step::Item(index), |path| walk(&old[index], &new[index], path, found));
                }
            }
            _ => found.push(path.clone()),
        }
    }
    let mut found = Vec::new();
    walk(old, new, &mut Path::default(), &mut found);
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::samples;

    #[test]
    fn either_patch_turns_the_old_value_into_the_new() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut expressible = 0;
        for _ in 0..5_000 {
            let old = samples::object(&mut random, 3);
            let new = samples::edited(&mut random, &old);
            let mut patched = old.clone();
            json_patch::patch(&mut patched, &operations(&old, &new)).unwrap();
            assert_eq!(patched, new);
            if let Some(patch) = merge_patch(&old, &new) {
                expressible += 1;
                let mut patched = old.clone();
                json_patch::merge(&mut patched, &patch);
                assert_eq!(patched, new, "{old} with {patch}");
            }
        }
        assert!(expressible > 2_500);
    }

    #[test]
    fn changed_paths_reach_into_lists() {
        let status = |time| json!({"status": {"conditions": [{"type": "Ready", "at": time}]}});
        let paths: Vec<_> = changed_paths(&status(1), &status(2)).iter().map(Path::to_string).collect();
        assert_eq!(paths, ["status.conditions[0].at"]);
    }
}
