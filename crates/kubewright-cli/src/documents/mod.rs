//! Reads Kubernetes objects from YAML or JSON, with scalars meaning what they do to kubectl.
//!
//! Errors give a position and never quote the input, which may be a Secret.

use std::{fs::File, io::Read, path::Path};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use crate::Failure;

pub(crate) const MAX_FILE_BYTES: usize = 256 << 20;
const MAX_OBJECT_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 256;

/// An object with an `apiVersion`, a `kind` and a `metadata.name`.
#[derive(Debug)]
pub(crate) struct Document {
    /// `file:line`.
    pub(crate) origin: String,
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) body: Value,
}

pub(crate) fn read(path: &Path) -> Result<Vec<Document>, Failure> {
    let unreadable = |error| Failure::input(format!("cannot read {}: {error}", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let source = path.display().to_string();
    check_size(&source, file.metadata().map_err(unreadable)?.len())?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    parse(&source, &bytes)
}

/// Skips empty documents and flattens lists. `source` names the input in errors.
pub(crate) fn parse(source: &str, bytes: &[u8]) -> Result<Vec<Document>, Failure> {
    check_size(source, bytes.len() as u64)?;
    let roots = stream::<Spanned<Value>>(bytes)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| explain(source, bytes, &error))?;

    // A `Value` has no positions inside it, so those of list items take a second reading.
    let mut outlines = Vec::new();
    if roots.iter().any(|root| is_list(&root.value)) {
        outlines.extend(stream::<Outline>(bytes).into_iter().map(Result::ok));
    }

    let mut documents = Vec::new();
    for (index, Spanned { mut value, referenced, .. }) in roots.into_iter().enumerate() {
        if !is_list(&value) {
            documents.push(Document::new(format!("{source}:{}", referenced.line()), value)?);
        } else if let Value::Array(items) = value["items"].take() {
            let outline = outlines.get(index).and_then(Option::as_ref);
            for (index, item) in items.into_iter().enumerate() {
                let at = outline.and_then(|list| list.items.get(index)).map_or(referenced, |item| item.referenced);
                documents.push(Document::new(format!("{source}:{}", at.line()), item)?);
            }
        }
    }
    Ok(documents)
}

#[derive(Deserialize)]
struct Outline {
    #[serde(default)]
    items: Vec<Spanned<IgnoredAny>>,
}

fn stream<T: DeserializeOwned>(mut bytes: &[u8]) -> Vec<Result<T, serde_saphyr::Error>> {
    let options = serde_saphyr::options! {
        // `defaultMode: 0644`
        legacy_octal_numbers: true,
        with_snippet: false,
        // The file's size bounds what is written out. What aliases expand to has its own limits.
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            flow_nesting_limit: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: 2 * (bytes.len() + MAX_OBJECT_BYTES),
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::read_with_options(&mut bytes, options).collect()
}

fn explain(source: &str, bytes: &[u8], error: &serde_saphyr::Error) -> Failure {
    // The bytes are in memory, so the only way for reading them to fail is their encoding.
    if let (serde_saphyr::Error::IOError { .. }, Err(bad)) = (error, str::from_utf8(bytes)) {
        let line = bytes[..bad.valid_up_to()].split(|&byte| byte == b'\n').count();
        return Failure::input(format!("{source}:{line}: this is not UTF-8 text; save the file as UTF-8"));
    }
    let cause = error.render_with_formatter(&UserMessageFormatter);
    let Some(line) = error.location().map(|at| at.line()) else {
        return Failure::input(format!("{source}: {cause}"));
    };
    // Text copied from a web page looks right, and the parser stumbles only further on.
    let pasted = (1..=line)
        .zip(String::from_utf8_lossy(bytes).lines())
        .find(|(_, text)| text.contains(":\u{a0}") || text.trim_ascii_start().starts_with('\u{a0}'))
        .map(|(line, _)| format!("; line {line} has a no-break space where YAML needs a plain one"));
    Failure::input(format!("{source}:{line}: {cause}{}", pasted.unwrap_or_default()))
}

fn is_list(value: &Value) -> bool {
    value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && value.get("items").is_some_and(|items| items.is_array() || items.is_null())
}

fn check_size(source: &str, bytes: u64) -> Result<(), Failure> {
    if bytes > MAX_FILE_BYTES as u64 {
        return Err(Failure::input(format!("{source} is larger than 256 MiB; split it")));
    }
    Ok(())
}

impl Document {
    fn new(origin: String, body: Value) -> Result<Self, Failure> {
        let invalid = |problem: &str| Failure::input(format!("{origin}: {problem}"));
        if !body.is_object() {
            return Err(invalid(
                "expected an object with apiVersion and kind; put several in a `kind: List`, or between `---` lines",
            ));
        }
        let optional = |path: &str| match path.split('.').fold(&body, |value, key| &value[key]) {
            Value::Null => Ok(None),
            Value::String(text) if text.contains(char::is_control) => {
                Err(invalid(&format!("{path} {text:?} has a control character; remove it")))
            }
            Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            _ => Err(invalid(&format!("{path} must be a string; put it in quotes"))),
        };
        let required = |path| optional(path)?.ok_or_else(|| invalid(&format!("{path} is missing")));
        let (api_version, kind) = (required("apiVersion")?, required("kind")?);
        let (name, namespace) = (required("metadata.name")?, optional("metadata.namespace")?);
        if body.to_string().len() > MAX_OBJECT_BYTES {
            return Err(invalid(&format!("{kind} {name} is larger than 16 MiB, which no cluster stores")));
        }
        Ok(Self { origin, api_version, kind, name, namespace, body })
    }
}

#[cfg(test)]
mod tests;
