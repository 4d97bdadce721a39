//! Names the field at which decoding failed, from the position that serde_json reports.
//!
//! Tracking the path while decoding would compile every type's `Deserialize` code a second time.

use super::{Path, Step};

/// Where and why decoding failed.
#[derive(Debug)]
pub(crate) struct Mismatch {
    pub(crate) path: String,
    pub(crate) cause: String,
}

impl Mismatch {
    pub(crate) fn whole(cause: String) -> Self {
        Self { path: ".".into(), cause }
    }

    /// `retry` decodes other text as the same type.
    pub(super) fn locate(
        json: &str,
        error: &serde_json::Error,
        retry: &dyn Fn(&str) -> Option<serde_json::Error>,
    ) -> Self {
        let line_start: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let mut read = &json[..json.floor_char_boundary(line_start + error.column())];
        // serde_json reads on to the next token before it notes where a value was refused. The value
        // was to blame if the error stays without that token.
        read = read.trim_end().trim_end_matches(',');
        if let Some(open) = read.strip_suffix(['}', ']'])
            && retry(open).is_some_and(|again| cause(&again) == cause(error))
        {
            read = open;
        }
        // A list that is refused as a whole may have been opened already.
        if cause(error).starts_with("invalid type: sequence") && !json[read.len()..].trim_start().starts_with('[') {
            read = read.trim_end().strip_suffix('[').unwrap_or(read);
        }
        let path = path_at_end(read);
        let mismatch = Self::whole(cause(error));
        if path.0.is_empty() { mismatch } else { Self { path: path.to_string(), ..mismatch } }
    }
}

/// Lines and columns of the cached bytes mean nothing to a reader.
fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).into()
}

/// The bytes of `json` that are outside strings, and each string's opening and closing quote, by position.
fn tokens(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        let is_quote = byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        in_string ^= is_quote;
        is_quote || !in_string
    })
}

pub(super) fn depth(json: &str) -> usize {
    let depths = tokens(json).scan(0usize, |depth, (_, byte)| {
        *depth = (*depth + usize::from(b"{[".contains(&byte))).saturating_sub(usize::from(b"}]".contains(&byte)));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The path to the last value that `json`, the start of a document, reaches.
fn path_at_end(json: &str) -> Path {
    let (mut steps, mut quotes) = (Vec::new(), [0, 0]);
    for (at, byte) in tokens(json) {
        match (byte, steps.last_mut()) {
            (b'"', _) => quotes = [quotes[1], at],
            (b'{', _) => steps.push(None),
            (b'[', _) => steps.push(Some(Step::Item(0))),
            (b'}' | b']', _) => drop(steps.pop()),
            (b',', Some(Some(Step::Item(position)))) => *position += 1,
            (b',', Some(step)) => *step = None,
            (b':', Some(step)) => {
                *step =
                    json.get(quotes[0]..=quotes[1]).and_then(|name| serde_json::from_str(name).ok()).map(Step::Member)
            }
            _ => {}
        }
    }
    Path(steps.into_iter().flatten().collect())
}
