//! Random JSON for property tests.

use fastrand::Rng;
use serde_json::{Value, json};

const NAMES: [&str; 7] = ["a", "b", "c", "name", "metadata", "items", "k\"}{\\"];
const TEXTS: [&str; 7] = ["", "x", "y", "\"", "\\", "]},{[\n", "é\u{1F980}"];

pub(crate) fn value(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 12 } else { 20 }) {
        0 => Value::Null,
        1..3 => json!(random.bool()),
        3..6 => json!(random.i8(-3..3)),
        6..12 => json!(TEXTS[random.usize(..TEXTS.len())]),
        12..16 => object(random, depth - 1),
        _ => (0..random.u8(..4)).map(|_| value(random, depth - 1)).collect(),
    }
}

pub(crate) fn object(random: &mut Rng, depth: u32) -> Value {
    (0..random.u8(..5)).map(|_| (NAMES[random.usize(..NAMES.len())], value(random, depth))).collect()
}

/// `original` with a few members and items added, removed, moved or changed.
pub(crate) fn edited(random: &mut Rng, original: &Value) -> Value {
    match original {
        Value::Object(members) => {
            let mut copy = object(random, 1).as_object().cloned().filter(|_| random.u8(..4) == 0).unwrap_or_default();
            for (name, member) in members {
                if random.u8(..8) > 0 {
                    copy.insert(name.clone(), edited(random, member));
                }
            }
            copy.into()
        }
        Value::Array(items) => {
            let mut copy: Vec<_> = items.iter().map(|item| edited(random, item)).collect();
            match random.u8(..6) {
                0 => random.shuffle(&mut copy),
                1 => copy.insert(random.usize(..=copy.len()), value(random, 1)),
                2 if !copy.is_empty() => drop(copy.remove(random.usize(..copy.len()))),
                _ => {}
            }
            copy.into()
        }
        _ if random.u8(..5) == 0 => value(random, 1),
        scalar => scalar.clone(),
    }
}
