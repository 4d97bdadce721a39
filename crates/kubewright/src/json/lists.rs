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

/// For each item of `from`, the position of the same item in `to`, whose items may have more fields.
pub(super) fn pair(from: &[Value], to: &[Value], identity: Identity<'_>) -> Vec<Option<usize>> {
    let mut pairs = Pairs { from, to, partner: vec![None; from.len()], taken: vec![false; to.len()] };
    pairs.by(Some);
    match identity {
        Identity::Keys(keys) => {
            pairs.by(|item| Some(keys.iter().map(|key| &item[key]).collect::<Vec<_>>()));
            // A key that the server defaults, such as a port's protocol, may be missing on one side.
            pairs.by_test(|a, b| {
                keys.iter().any(|key| !a[key].is_null() && a[key] == b[key])
                    && keys.iter().all(|key| a[key].is_null() || b[key].is_null() || a[key] == b[key])
            });
        }
        Identity::Unknown => {
            if has_unique_names(from) && has_unique_names(to) {
                pairs.by(|item| item.get("name"));
            }
            pairs.by_test(is_part_of);
            pairs.by_position();
        }
    }
    pairs.partner
}

struct Pairs<'a> {
    from: &'a [Value],
    to: &'a [Value],
    partner: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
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

    /// Linear while the order is unchanged, since the first free item is then the match.
    fn by_test(&mut self, same: impl Fn(&Value, &Value) -> bool) {
        let mut free = self.free();
        for index in self.single() {
            let at = free.iter().position(|&other| same(&self.from[index], &self.to[other]));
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

fn has_unique_names(items: &[Value]) -> bool {
    let names: foldhash::HashSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
    names.len() == items.len()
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
