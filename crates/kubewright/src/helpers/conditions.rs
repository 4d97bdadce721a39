//! Lists of conditions in memory. In a reconciler, [`Context::condition`](crate::Context::condition)
//! is shorter.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

/// The limits of Kubernetes' own condition schema.
pub(crate) const MAX_MESSAGE: usize = 32_768;
pub(crate) const MAX_REASON: usize = 1_024;

/// A condition that the API server will accept. `status` is `true`, `false`, or `None` for unknown.
///
/// A reason in free text becomes CamelCase, and a long message is cut.
pub fn new(type_: &str, status: impl Into<Option<bool>>, reason: &str, message: &str) -> Condition {
    Condition {
        type_: type_.into(),
        status: status.into().map_or("Unknown", |is_true| if is_true { "True" } else { "False" }).into(),
        reason: fit_reason(reason, MAX_REASON),
        message: fit_message(message, MAX_MESSAGE),
        last_transition_time: now(),
        observed_generation: None,
    }
}

/// Replaces the condition of this type, or adds it, and returns whether anything changed. The
/// transition time moves only if the status does.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition) -> bool {
    let Some(present) = conditions.iter_mut().find(|present| present.type_ == condition.type_) else {
        conditions.push(condition);
        return true;
    };
    if present.status == condition.status {
        condition.last_transition_time = present.last_transition_time.clone();
    }
    std::mem::replace(present, condition) != *present
}

/// Removes the condition of this type, and returns whether there was one.
pub fn remove(conditions: &mut Vec<Condition>, type_: &str) -> bool {
    conditions.extract_if(.., |condition| condition.type_ == type_).count() > 0
}

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether the condition of this type is there and `True`.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// The present time in whole seconds, which is all that the server keeps.
pub(crate) fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

pub(crate) fn fit_message(message: &str, limit: usize) -> String {
    if message.len() <= limit {
        return message.into();
    }
    let mark = if limit >= 3 { "..." } else { "" };
    format!("{}{mark}", &message[..message.floor_char_boundary(limit - mark.len())])
}

/// `reason` if it matches `[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?`, or else its words in CamelCase.
pub(crate) fn fit_reason(reason: &str, limit: usize) -> String {
    let is_valid = reason.len() <= limit
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && !reason.ends_with([',', ':'])
        && reason.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c));
    if is_valid {
        return reason.into();
    }
    let words = reason.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut camel: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    if !camel.starts_with(|c: char| c.is_ascii_alphabetic()) {
        camel.insert_str(0, "Unspecified");
    }
    camel.truncate(limit);
    camel
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let long_ago = Time(Timestamp::UNIX_EPOCH);
        let mut list =
            vec![Condition { last_transition_time: long_ago.clone(), ..new("Ready", false, "Starting", "") }];
        assert!(!set(&mut list, new("Ready", false, "Starting", "")));
        assert!(set(&mut list, new("Ready", false, "Waiting", "")));
        assert_eq!(list[0].last_transition_time, long_ago);
        assert!(set(&mut list, new("Ready", true, "Up", "")) && is_true(&list, "Ready"));
        assert_ne!(list[0].last_transition_time, long_ago);
        assert!(remove(&mut list, "Ready") && !remove(&mut list, "Ready"));
    }

    #[test]
    fn free_text_is_made_to_fit() {
        let condition = new("Ready", None, "disk is 95% full: ünlucky", &"é".repeat(50_000));
        assert_eq!((&*condition.status, &*condition.reason), ("Unknown", "DiskIs95FullNlucky"));
        assert!(condition.message.len() <= MAX_MESSAGE && condition.message.ends_with("é..."));
        assert_eq!(
            ["", "404", "Fine_1:a"].map(|text| fit_reason(text, 99)),
            ["Unspecified", "Unspecified404", "Fine_1:a"]
        );
    }
}
