//! Valid names and label values from any text.
//!
//! Valid text comes back unchanged. Anything else is cleaned, cut and given a digest of the whole,
//! so that different texts stay different. The results are the same in every release.
//!
//! ```
//! use kubewright::names;
//!
//! assert_eq!(names::dns_label("orders"), "orders");
//! assert_eq!(names::dns_label("orders.v2"), "orders-v2-ace4ce8edd");
//! ```

use crate::support::digest;

const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;
const DIGEST_DIGITS: usize = 10;

/// A name that every kind accepts, Services included: an RFC 1035 label of up to 63 characters.
pub fn dns_label(text: &str) -> String {
    dns_label_within(text, MAX_LABEL)
}

/// [`dns_label`] with a lower limit, such as 52 for a CronJob. Limits under 12 count as 12.
pub fn dns_label_within(text: &str, limit: usize) -> String {
    let limit = limit.clamp(DIGEST_DIGITS + 2, MAX_LABEL);
    let is_valid = text.len() <= limit && text.starts_with(|c: char| c.is_ascii_lowercase()) && is_dns_part(text);
    if is_valid { text.into() } else { derived(text, limit) }
}

/// A name for kinds such as ConfigMap and Secret, which allow dots and 253 characters.
pub fn dns_subdomain(text: &str) -> String {
    if is_subdomain(text) { text.into() } else { derived(text, MAX_SUBDOMAIN) }
}

/// A label value.
pub fn label_value(text: &str) -> String {
    if is_label_value(text) { text.into() } else { derived(text, MAX_LABEL) }
}

fn derived(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if !stem.starts_with(|c: char| c.is_ascii_lowercase()) {
        stem.insert(0, 'x');
    }
    stem.truncate(limit - DIGEST_DIGITS - 1);
    format!("{}-{}", stem.trim_end_matches('-'), digest(text, DIGEST_DIGITS))
}

fn is_made_of(text: &str, is_letter: impl Fn(char) -> bool + Copy, inner: &str) -> bool {
    text.starts_with(is_letter) && text.ends_with(is_letter) && text.chars().all(|c| is_letter(c) || inner.contains(c))
}

fn is_dns_part(text: &str) -> bool {
    is_made_of(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

pub(crate) fn is_namespace(text: &str) -> bool {
    text.len() <= MAX_LABEL && is_dns_part(text)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN && text.split('.').all(is_dns_part)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= MAX_LABEL && is_made_of(text, |c| c.is_ascii_alphanumeric(), "-_."))
}

/// Label keys and finalizers share this form: a name with an optional domain before a slash.
pub(crate) fn is_label_key(text: &str) -> bool {
    let (domain, name) = text.split_once('/').map_or((None, text), |(domain, name)| (Some(domain), name));
    domain.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_names_are_valid_and_distinct() {
        let (mut random, mut seen) = (fastrand::Rng::with_seed(9), std::collections::HashMap::new());
        let pieces = ["a", "Z", "0", "-", ".", "_", "é", " ", "abcdefghijklmnopqrstuvwxyz0123456789"];
        for _ in 0..20_000 {
            let text: String = (0..random.u8(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let name = dns_label(&text);
            assert!(name.len() <= 63 && is_dns_part(&name) && name.as_bytes()[0].is_ascii_lowercase(), "{name}");
            assert_eq!(dns_label(&name), name);
            assert!(dns_label_within(&text, 20).len() <= 20);
            assert!(is_label_value(&label_value(&text)) && is_subdomain(&dns_subdomain(&text)));
            assert_eq!(*seen.entry(name).or_insert(text.clone()), text);
        }
    }
}
