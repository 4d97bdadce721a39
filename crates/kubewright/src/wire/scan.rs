//! Finds where JSON values end, 64 bytes at a time, without checking what is inside them.
//!
//! Most of an object is only copied or dropped, and validating it would cost more than receiving it.
//! Whatever is malformed is still reported, when the object is decoded.

use wide::u8x16;

const BLOCK: usize = 64;

/// Why a value could not be read.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Stop {
    #[error("the JSON ends early")]
    CutOff,
    #[error("the response is not the JSON that was expected")]
    Malformed,
}

/// A position in JSON text.
#[derive(Clone, Copy)]
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    pub(crate) fn position(&self) -> usize {
        self.at
    }

    /// Skips white space and separators, and gives the byte after them.
    pub(crate) fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match self.text.as_bytes().get(self.at).ok_or(Stop::CutOff)? {
                b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => self.at += 1,
                byte => return Ok(*byte),
            }
        }
    }

    /// Moves past `bracket`, if it comes next.
    pub(crate) fn takes(&mut self, bracket: u8) -> Result<bool, Stop> {
        let is_next = self.peek()? == bracket;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    pub(crate) fn expect(&mut self, bracket: u8) -> Result<(), Stop> {
        if self.takes(bracket)? { Ok(()) } else { Err(Stop::Malformed) }
    }

    /// The name of the next member, without its quotes; `None` at the end of the object.
    pub(crate) fn name(&mut self) -> Result<Option<&'a str>, Stop> {
        if self.takes(b'}')? {
            return Ok(None);
        }
        let quoted = self.value()?;
        quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map(Some).ok_or(Stop::Malformed)
    }

    /// The text of the next value.
    pub(crate) fn value(&mut self) -> Result<&'a str, Stop> {
        let first = self.peek()?;
        let rest = &self.text.as_bytes()[self.at..];
        let length = match first {
            b'"' => string_length(rest),
            b'{' => nested_length(rest, b'{', b'}'),
            b'[' => nested_length(rest, b'[', b']'),
            b'}' | b']' => return Err(Stop::Malformed),
            _ => rest.iter().position(|byte| b",}] \t\r\n".contains(byte)),
        };
        let start = self.at;
        self.at += length.ok_or(Stop::CutOff)?;
        self.text.get(start..self.at).ok_or(Stop::Malformed)
    }
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The length of the object or list that `bytes` starts with. Each mask has a bit for each byte of a block.
#[inline(always)]
fn nested_length(bytes: &[u8], open: u8, close: u8) -> Option<usize> {
    let (whole, tail) = bytes.as_chunks::<BLOCK>();
    let mut padded = [0; BLOCK];
    let (mut depth, mut starts_in_string, mut starts_escaped) = (0, false, false);
    for index in 0..=whole.len() {
        let block = whole.get(index).unwrap_or_else(|| {
            padded[..tail.len()].copy_from_slice(tail);
            &padded
        });
        let quotes = mask(block, b'"') & !escaped(mask(block, b'\\'), &mut starts_escaped);
        // A byte is in a string if an odd number of quotes come before it.
        let odd = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |odd, shift| odd ^ (odd << shift));
        let outside = if starts_in_string { odd } else { !odd };
        starts_in_string = outside >> 63 == 0;

        let (opens, mut closes) = (mask(block, open) & outside, mask(block, close) & outside);
        let closed = closes.count_ones();
        if closed >= depth {
            for earlier in 0..closed {
                let before = (1 << closes.trailing_zeros()) - 1;
                if depth + (opens & before).count_ones() == earlier + 1 {
                    return Some(index * BLOCK + closes.trailing_zeros() as usize + 1);
                }
                closes &= closes - 1;
            }
        }
        depth = depth + opens.count_ones() - closed;
    }
    None
}

#[inline(always)]
fn mask(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().rev();
    lanes
        .fold(0, |mask, lane| mask << 16 | u64::from(u8x16::from_array(*lane).simd_eq(u8x16::splat(byte)).to_bitmask()))
}

/// The bytes that a backslash escapes. `carry` says that of the first byte, for this block and then the next.
fn escaped(backslashes: u64, carry: &mut bool) -> u64 {
    let mut escaped = u64::from(std::mem::take(carry));
    let mut left = backslashes & !escaped;
    while left != 0 {
        let backslash = left & left.wrapping_neg();
        *carry = backslash >> 63 == 1;
        escaped |= backslash << 1;
        left &= !(backslash | backslash << 1);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, value::RawValue};

    use super::*;
    use crate::json::samples;

    #[test]
    fn a_value_ends_where_serde_json_says_at_any_offset_and_is_cut_off_before() {
        let mut random = fastrand::Rng::with_seed(12);
        for _ in 0..5_000 {
            let noise: String = (0..random.u8(..150)).map(|_| b"\\\\\\\"{}[]a"[random.usize(..9)] as char).collect();
            let values = [
                samples::value(&mut random, 4),
                json!([noise, samples::value(&mut random, 4)]),
                json!({&noise: [noise]}),
            ];
            let value: &Value = &values[random.usize(..3)];
            let text = if random.bool() { format!("{value:#} ,{value}") } else { format!("{value} ]}}\"") };
            let expected =
                serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>().next().unwrap().unwrap().get();
            assert_eq!(Scanner::new(&text).value(), Ok(expected));
            let cut = &text[..text.floor_char_boundary(random.usize(..expected.len()))];
            assert_eq!(Scanner::new(cut).value(), Err(Stop::CutOff), "{cut}");
        }
    }

    #[test]
    fn any_text_is_scanned_to_an_end_without_a_panic() {
        let mut random = fastrand::Rng::with_seed(13);
        let pieces = ["{", "}", "[", "]", "\"", "\\", ",", ":", " ", "1", "é", "{{{{{{{{", "}}}}}}}}"];
        for _ in 0..20_000 {
            let text: String = (0..random.u8(..90)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut scanner = Scanner::new(&text);
            while let Ok(value) = scanner.value() {
                assert!(!value.is_empty() && text[..scanner.position()].ends_with(value));
            }
        }
    }
}
