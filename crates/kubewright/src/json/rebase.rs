//! Lays one writer's changes over the stored object.
//!
//! `base` is what the writer read and `wanted` what it made of that, both as its Rust type sees
//! them. `stored` may hold more: fields the type lacks, and other writers' later changes. Whatever
//! the writer did not change comes from `stored`.

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::{
    Step, items,
    lists::{Identity, have_same_keys, pair_edited, pair_stored},
    member_names,
};

/// The map keys of an object's lists, by the member names that lead to each list.
#[derive(Default)]
pub(crate) struct ListKeys(HashMap<Vec<String>, Vec<String>>);

impl ListKeys {
    /// Reads the keys that the server's own schema gave the lists, from their trace in managedFields.
    pub(crate) fn from_managed_fields(entries: &[Value]) -> Self {
        let mut keys = Self::default();
        entries.iter().for_each(|entry| keys.learn(&entry["fieldsV1"], &mut Vec::new()));
        keys
    }

    /// The keys of the list that `path` leads to, or none.
    pub(crate) fn of(&self, path: &[Step]) -> &[String] {
        let names =
            path.iter().filter_map(|step| if let Step::Member(name) = step { Some(name.clone()) } else { None });
        self.0.get(&names.collect::<Vec<_>>()).map_or(&[], Vec::as_slice)
    }

    fn learn(&mut self, fields: &Value, path: &mut Vec<String>) {
        for (name, below) in fields.as_object().into_iter().flatten() {
            if let Some(member) = name.strip_prefix("f:") {
                path.push(member.into());
                self.learn(below, path);
                path.pop();
            } else if let Some(Ok(key)) = name.strip_prefix("k:").map(serde_json::from_str::<Map<_, _>>) {
                self.0.entry(path.clone()).or_insert_with(|| key.keys().cloned().collect());
                self.learn(below, path);
            }
        }
    }
}

/// `stored` with the changes from `base` to `wanted`.
pub(crate) fn rebase(base: &Value, wanted: &Value, stored: &Value, keys: &ListKeys) -> Value {
    Rebase { keys, path: Vec::new() }.value(Some(base), Some(wanted), Some(stored)).unwrap_or_default()
}

/// Whether the change from `base` to `wanted` rewrites a list or removes an object for which
/// `test(name, base, stored)` holds. A merge patch would replace these whole, unseen parts included.
pub(crate) fn replaces_collection(
    base: &Value,
    wanted: &Value,
    stored: &Value,
    test: &impl Fn(&str, &Value, &Value) -> bool,
) -> bool {
    member_names(base, wanted).any(|name| match (&base[name], &wanted[name]) {
        (base, wanted) if base == wanted => false,
        (base, wanted @ Value::Object(_)) => replaces_collection(base, wanted, &stored[name], test),
        (Value::Array(_) | Value::Object(_), _) | (_, Value::Array(_)) => test(name, &base[name], &stored[name]),
        _ => false,
    })
}

struct Rebase<'a> {
    keys: &'a ListKeys,
    path: Vec<String>,
}

impl Rebase<'_> {
    fn value(&mut self, base: Option<&Value>, wanted: Option<&Value>, stored: Option<&Value>) -> Option<Value> {
        if base == wanted {
            return stored.cloned();
        }
        let base = base.unwrap_or(&Value::Null);
        match (wanted, stored) {
            (Some(wanted @ Value::Object(_)), Some(Value::Object(stored))) => {
                Some(self.object(base, wanted, stored).into())
            }
            (Some(Value::Array(wanted)), Some(Value::Array(stored))) => {
                Some(self.list(items(base), wanted, stored).into())
            }
            // Types omit an empty collection, so its absence means only that the known entries went.
            (None, Some(Value::Array(stored))) if base.is_array() => {
                Some(self.list(items(base), &[], stored)).filter(|rest| !rest.is_empty()).map(Value::from)
            }
            (None, Some(Value::Object(stored))) if self.is_in(&["labels", "annotations"]) => {
                Some(self.object(base, &Value::Null, stored)).filter(|rest| !rest.is_empty()).map(Value::from)
            }
            _ => wanted.cloned(),
        }
    }

    fn is_in(&self, names: &[&str]) -> bool {
        self.path.last().is_some_and(|name| names.contains(&name.as_str()))
    }

    fn object(&mut self, base: &Value, wanted: &Value, stored: &Map<String, Value>) -> Map<String, Value> {
        let mut result = stored.clone();
        for name in member_names(base, wanted) {
            if base.get(name) == wanted.get(name) {
                continue;
            }
            self.path.push(name.clone());
            match self.value(base.get(name), wanted.get(name), stored.get(name)) {
                Some(value) => result.insert(name.clone(), value),
                None => result.remove(name),
            };
            self.path.pop();
        }
        result
    }

    fn list(&mut self, base: &[Value], wanted: &[Value], stored: &[Value]) -> Vec<Value> {
        if base == stored {
            return wanted.to_vec();
        }
        let by_type = [String::from("type")];
        let identity = match self.keys.0.get(&self.path) {
            Some(keys) => Identity::Keys(keys),
            None if self.is_in(&["conditions"]) && stored.iter().all(|item| item["type"].is_string()) => {
                Identity::Keys(&by_type)
            }
            None => Identity::Unknown,
        };
        let mut origin = vec![None; wanted.len()];
        for (index, partner) in pair_edited(base, wanted, identity).into_iter().enumerate() {
            partner.into_iter().for_each(|at| origin[at] = Some(index));
        }
        let stored_at = pair_stored(base, stored, identity);
        let mut foreign = vec![true; stored.len()];
        stored_at.iter().flatten().for_each(|&at| foreign[at] = false);
        let unseen: Vec<_> = (0..stored.len()).filter(|&at| foreign[at]).collect();

        // Each result item, with the position of the stored item it stands for.
        let mut result = Vec::new();
        for (item, origin) in wanted.iter().zip(origin) {
            let base = origin.map(|index| &base[index]);
            let at = origin.and_then(|index| stored_at[index]).or_else(|| {
                let at = unseen.iter().copied().find(|&at| foreign[at] && is_same_item(item, &stored[at], identity))?;
                foreign[at] = false;
                Some(at)
            });
            result.extend(self.value(base, Some(item), at.map(|at| &stored[at])).map(|item| (item, at)));
        }
        with_foreign_items(result, stored, &foreign)
    }
}

/// Whether both writers added the same item.
fn is_same_item(ours: &Value, theirs: &Value, identity: Identity<'_>) -> bool {
    match identity {
        Identity::Keys(keys) => have_same_keys(keys, ours, theirs),
        Identity::Unknown => ours == theirs || (ours["name"].is_string() && ours["name"] == theirs["name"]),
    }
}

/// Puts each stored item that the writer never saw back after the item it followed.
fn with_foreign_items(ours: Vec<(Value, Option<usize>)>, stored: &[Value], foreign: &[bool]) -> Vec<Value> {
    let mut kept = vec![false; stored.len()];
    ours.iter().filter_map(|(_, at)| *at).for_each(|at| kept[at] = true);
    let followers = |from: usize| (from..stored.len()).take_while(|&at| !kept[at]).filter(|&at| foreign[at]);
    let mut result: Vec<_> = followers(0).map(|at| stored[at].clone()).collect();
    for (item, at) in ours {
        result.push(item);
        result.extend(at.into_iter().flat_map(|at| followers(at + 1)).map(|at| stored[at].clone()));
    }
    result
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::samples;

    fn list(base: Value, wanted: Value, stored: Value) -> Value {
        let wrap = |list| json!({"list": list});
        rebase(&wrap(base), &wrap(wanted), &wrap(stored), &ListKeys::default())["list"].take()
    }

    #[test]
    fn unknown_fields_follow_their_items_through_a_reorder() {
        let result = list(
            json!([{"v": 1}, {"v": 2}]),
            json!([{"v": 3}, {"v": 2}, {"v": 1}]),
            json!([{"v": 1, "x": "one"}, {"v": 2, "x": "two"}]),
        );
        assert_eq!(result, json!([{"v": 3}, {"v": 2, "x": "two"}, {"v": 1, "x": "one"}]));
    }

    #[test]
    fn position_counts_only_while_length_and_order_are_unchanged() {
        let (base, stored) = (json!([{"v": 1}, {"v": 2}]), json!([{"v": 1, "x": 1}, {"v": 2, "x": 2}]));
        let edit = |wanted| list(base.clone(), wanted, stored.clone());
        assert_eq!(edit(json!([{"v": 1}, {"v": 9}])), json!([{"v": 1, "x": 1}, {"v": 9, "x": 2}]));
        assert_eq!(edit(json!([{"v": 9}])), json!([{"v": 9}]));
        assert_eq!(edit(json!([{"v": 2}, {"v": 9}])), json!([{"v": 2, "x": 2}, {"v": 9}]));
    }

    #[test]
    fn items_that_look_alike_keep_their_own_unknown_fields() {
        let (base, stored) = (json!([{"v": 1}, {"v": 1}]), json!([{"v": 1, "x": 1}, {"v": 1}]));
        let edit = |wanted| list(base.clone(), wanted, stored.clone());
        assert_eq!(edit(json!([{"v": 2}, {"v": 1}])), json!([{"v": 2, "x": 1}, {"v": 1}]));
        assert_eq!(edit(json!([{"v": 1}, {"v": 1}, {"v": 3}])), json!([{"v": 1, "x": 1}, {"v": 1}, {"v": 3}]));
        assert_eq!(edit(json!([{"v": 3}, {"v": 1}, {"v": 1}])), json!([{"v": 3}, {"v": 1, "x": 1}, {"v": 1}]));
    }

    #[test]
    fn editing_one_item_in_place_moves_no_unknown_field() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..5_000 {
            let base: Vec<_> = (0..random.u8(1..6)).map(|_| json!({"v": random.u8(..2)})).collect();
            let tagged =
                |items: &[Value]| items.iter().zip(0..).map(|(item, x)| json!({"v": item["v"], "x": x})).collect();
            let mut wanted = base.clone();
            wanted[random.usize(..base.len())]["v"] = json!(random.u8(..3));
            assert_eq!(list(json!(base), json!(wanted), tagged(&base)), tagged(&wanted));
        }
    }

    #[test]
    fn map_keys_come_from_managed_fields() {
        let keys = ListKeys::from_managed_fields(&[json!({"fieldsV1": {"f:list": {"k:{\"id\":1}": {}}}})]);
        let result = rebase(
            &json!({"list": [{"id": 1, "v": 1}, {"id": 2, "v": 2}]}),
            &json!({"list": [{"id": 2, "v": 9}]}),
            &json!({"list": [{"id": 1, "v": 1, "x": 1}, {"id": 2, "v": 2, "x": 2}]}),
            &keys,
        );
        assert_eq!(result, json!({"list": [{"id": 2, "v": 9, "x": 2}]}));
    }

    #[test]
    fn items_that_the_writer_never_saw_keep_their_places() {
        assert_eq!(list(json!(["b"]), json!(["b", "d"]), json!(["a", "b", "c"])), json!(["a", "b", "c", "d"]));
        assert_eq!(list(json!([]), json!(["a"]), json!(["a"])), json!(["a"]));
        assert_eq!(list(json!([{"ip": 1}]), json!([]), json!([{"host": "a"}])), json!([{"host": "a"}]));
    }

    #[test]
    fn removing_the_last_known_entry_leaves_the_others() {
        let result = rebase(
            &json!({"labels": {"ours": "1"}, "conditions": [{"type": "Ours"}]}),
            &json!({}),
            &json!({"labels": {"ours": "1", "theirs": "2"}, "conditions": [{"type": "Ours"}, {"type": "Theirs"}]}),
            &ListKeys::default(),
        );
        assert_eq!(result, json!({"labels": {"theirs": "2"}, "conditions": [{"type": "Theirs"}]}));
    }

    /// Adds or removes, in every object, a field that the writer's type lacks.
    fn with_unknown(value: &Value, present: bool) -> Value {
        match value {
            Value::Object(members) => {
                let known = members.iter().filter(|(name, _)| *name != "unknown");
                let known = known.map(|(name, member)| (name.as_str(), with_unknown(member, present)));
                known.chain(present.then_some(("unknown", json!(true)))).collect()
            }
            Value::Array(items) => items.iter().map(|item| with_unknown(item, present)).collect(),
            scalar => scalar.clone(),
        }
    }

    #[test]
    fn the_writer_sees_exactly_what_it_wanted_and_untouched_parts_are_whole() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let base = samples::object(&mut random, 3);
            let wanted = samples::edited(&mut random, &base);
            let stored = with_unknown(&base, true);
            let result = rebase(&base, &wanted, &stored, &ListKeys::default());
            assert_eq!(with_unknown(&result, false), wanted, "from {base}");
            assert_eq!(result["unknown"], true);
            for name in base.as_object().unwrap().keys().filter(|name| base.get(name) == wanted.get(name)) {
                assert_eq!(result[name], stored[name]);
            }
        }
    }
}
