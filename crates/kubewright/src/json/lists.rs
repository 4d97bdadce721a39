//! Decides which items of two lists are the same item.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde_json::Value;

/// What identifies the items of a list.
#[derive(Clone, Copy)]
pub(super) enum Identity<'a> {
    /// The list's map keys. Items whose keys differ are different items.
    Keys(&'a [String]),
    /// Nothing declared: an equal value, a `name` that is unique, or an undisturbed position.
    Unknown,
}

/// How far ahead an item is looked for by comparing it with each candidate, to keep the work linear.
pub(super) const SEARCH_WINDOW: usize = 32;

/// For each item of `before`, the position of the same item in `after`, a writer's edited copy.
pub(super) fn pair_edited(before: &[Value], after: &[Value], identity: Identity<'_>) -> Vec<Option<usize>> {
    let mut pairs = Pairs::new(before, after);
    // Of equal items, the one that has not moved is the same one.
    if before.len() == after.len() {
        (0..before.len()).filter(|&at| before[at] == after[at]).for_each(|at| pairs.link(at, at));
    } else {
        let start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
        let end = before[start..].iter().rev().zip(after[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        (0..start).for_each(|at| pairs.link(at, at));
        (1..=end).for_each(|back| pairs.link(before.len() - back, after.len() - back));
    }
    pairs.by_identity(identity, |_, _| false)
}

/// For each item of `seen`, the position of the same item in `stored`, whose items may have more fields.
pub(super) fn pair_stored(seen: &[Value], stored: &[Value], identity: Identity<'_>) -> Vec<Option<usize>> {
    if seen.len() == stored.len() && seen.iter().zip(stored).all(|(seen, stored)| agree(seen, stored)) {
        return (0..seen.len()).map(Some).collect();
    }
    let mut pairs = Pairs::new(seen, stored).by_identity(identity, is_part_of);
    // With nothing in common, an item in the same position is another writer's replacement. An empty
    // one is not: the server has pruned it, or it holds only the type's defaults.
    for (seen, partner) in seen.iter().zip(&mut pairs) {
        partner.take_if(|at| are_strangers(seen, &stored[*at]));
    }
    pairs
}

struct Pairs<'a> {
    from: &'a [Value],
    to: &'a [Value],
    partner: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn new(from: &'a [Value], to: &'a [Value]) -> Self {
        Self { from, to, partner: vec![None; from.len()], taken: vec![false; to.len()] }
    }

    fn by_identity(mut self, identity: Identity<'_>, resembles: fn(&Value, &Value) -> bool) -> Vec<Option<usize>> {
        self.by(Some);
        match identity {
            Identity::Keys(keys) => {
                self.by(|item| Some(keys.iter().map(|key| &item[key]).collect::<Vec<_>>()));
                self.by_test(|a, b| have_same_keys(keys, a, b));
            }
            Identity::Unknown => {
                if has_unique_names(self.from) && has_unique_names(self.to) {
                    self.by(|item| item.get("name"));
                }
                self.by_test(resembles);
                self.by_position();
            }
        }
        self.partner
    }

    fn link(&mut self, from: usize, to: usize) {
        self.partner[from] = Some(to);
        self.taken[to] = true;
    }

    fn single(&self) -> Vec<usize> {
        (0..self.from.len()).filter(|&index| self.partner[index].is_none()).collect()
    }

    fn free(&self) -> VecDeque<usize> {
        (0..self.to.len()).filter(|&index| !self.taken[index]).collect()
    }

    fn by<T: std::hash::Hash + Eq>(&mut self, key: impl Fn(&'a Value) -> Option<T>) {
        let mut free = HashMap::<T, VecDeque<usize>>::default();
        for index in self.free() {
            if let Some(key) = key(&self.to[index]) {
                free.entry(key).or_default().push_back(index);
            }
        }
        for index in self.single() {
            if let Some(found) = key(&self.from[index]).and_then(|key| free.get_mut(&key)?.pop_front()) {
                self.link(index, found);
            }
        }
    }

    fn by_test(&mut self, same: impl Fn(&Value, &Value) -> bool) {
        let mut free = self.free();
        for index in self.single() {
            let at = free.iter().take(SEARCH_WINDOW).position(|&other| same(&self.from[index], &self.to[other]));
            if let Some(found) = at.and_then(|at| free.remove(at)) {
                self.link(index, found);
            }
        }
    }

    fn by_position(&mut self) {
        let unmoved = self.partner.iter().enumerate().all(|(index, partner)| partner.is_none_or(|at| at == index));
        if unmoved && self.from.len() == self.to.len() {
            self.single().into_iter().for_each(|index| self.link(index, index));
        }
    }
}

/// A key that the server defaults, such as a port's protocol, may be missing on one side.
pub(super) fn have_same_keys(keys: &[String], a: &Value, b: &Value) -> bool {
    keys.iter().any(|key| !a[key].is_null() && a[key] == b[key])
        && keys.iter().all(|key| a[key].is_null() || b[key].is_null() || a[key] == b[key])
}

fn has_unique_names(items: &[Value]) -> bool {
    let names: foldhash::HashSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
    names.len() == items.len()
}

/// Whether both have fields in common, and none of those differs. A type may lack stored fields, and add defaults of its own.
fn agree(seen: &Value, stored: &Value) -> bool {
    match (seen, stored) {
        (Value::Object(members), Value::Object(_)) => {
            !are_strangers(seen, stored)
                && members.iter().all(|(name, member)| stored.get(name).is_none_or(|stored| agree(member, stored)))
        }
        (Value::Array(seen), Value::Array(stored)) => {
            seen.len() == stored.len() && seen.iter().zip(stored).all(|(seen, stored)| agree(seen, stored))
        }
        _ => seen == stored,
    }
}

fn are_strangers(seen: &Value, stored: &Value) -> bool {
    let members =
        seen.as_object().zip(stored.as_object()).filter(|(seen, stored)| !seen.is_empty() && !stored.is_empty());
    members.is_some_and(|(seen, stored)| !seen.keys().any(|name| stored.contains_key(name)))
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(members), Value::Object(_)) => {
            members.iter().all(|(name, member)| is_part_of(member, &whole[name]))
        }
        (Value::Array(parts), Value::Array(wholes)) => {
            parts.len() == wholes.len() && parts.iter().zip(wholes).all(|(part, whole)| is_part_of(part, whole))
        }
        _ => part == whole,
    }
}
