//! Clears the way for an apply whose merge with the stored object the server finds invalid.
//!
//! Forcing wins only the fields that both sides name. If someone renumbers a port, ours comes back
//! beside theirs under the same name; if they switch a variable from `valueFrom` to `value`, it gets both.

use serde_json::Value;

use super::{Step, items, put};

/// What the server objected to.
#[derive(Clone, Copy)]
pub(crate) enum Collision<'a> {
    /// Two items of a list with these map keys have the same value in a member.
    Duplicate(&'a [String]),
    /// A member may not stand beside another.
    Exclusive,
}

/// Makes `stored` yield to `desired` at `path`. Positions in it are of the merged list, which is not at
/// hand, so every item is considered.
pub(crate) fn resolve(collision: Collision<'_>, path: &[Step], desired: &Value, stored: &mut Value) {
    match (collision, path) {
        (Collision::Duplicate(keys), [Step::Item(_), Step::Member(name)]) => {
            for item in stored.as_array_mut().into_iter().flatten() {
                let mut namesakes =
                    items(desired).iter().filter(|ours| !ours[name].is_null() && ours[name] == item[name]);
                if let (Some(ours), None) = (namesakes.next(), namesakes.next())
                    && keys.iter().any(|key| !ours[key].is_null() && ours[key] != item[key])
                {
                    // Under other keys it is another item, and ours takes its place.
                    *item = ours.clone();
                }
            }
        }
        (Collision::Exclusive, [Step::Member(name)]) if differs(desired, stored) => yield_member(name, desired, stored),
        (_, [Step::Member(name), rest @ ..]) if !rest.is_empty() => {
            if let (Some(desired), Some(stored)) = (desired.get(name), stored.get_mut(name)) {
                resolve(collision, rest, desired, stored);
            }
        }
        (_, [Step::Item(_), rest @ ..]) => {
            for item in stored.as_array_mut().into_iter().flatten() {
                if let Some(ours) =
                    items(desired).iter().find(|ours| ours["name"].is_string() && ours["name"] == item["name"])
                {
                    resolve(collision, rest, ours, item);
                }
            }
        }
        _ => {}
    }
}

/// Whether `desired` has a member that `stored` lacks, or a plain value that differs.
fn differs(desired: &Value, stored: &Value) -> bool {
    let mut members = desired.as_object().into_iter().flatten();
    members
        .any(|(name, ours)| stored[name].is_null() || (!ours.is_object() && !ours.is_array() && *ours != stored[name]))
}

/// Removes the one member that is in the way, if it is clear which, and sets ours in its place.
fn yield_member(name: &str, desired: &Value, stored: &mut Value) {
    let Some(members) = stored.as_object_mut() else { return };
    let foreign: Vec<_> = members.keys().filter(|member| desired.get(member).is_none()).cloned().collect();
    let in_the_way = match &foreign[..] {
        _ if foreign.iter().any(|member| member == name) => name,
        [only] if !members.contains_key(name) => only,
        _ => return,
    };
    members.remove(in_the_way);
    for (member, ours) in desired.as_object().into_iter().flatten() {
        if stored[member].is_null() || !(ours.is_object() || ours.is_array()) {
            put(stored, member, ours.clone());
        }
    }
}
