use std::fmt::Write;

use bytes::Bytes;
use http::{
    Method,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::{Error, Kind, ObjectKey, object::selector::Selection};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Replace,
    MergePatch,
    JsonPatch,
    StrategicPatch,
    Apply,
    Delete,
    DeleteAll,
}

impl Verb {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Replace => "update",
            Self::MergePatch | Self::JsonPatch | Self::StrategicPatch => "patch",
            Self::Apply => "apply",
            Self::Delete | Self::DeleteAll => "delete",
        }
    }

    pub(crate) fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch)
    }

    fn method(self) -> (Method, &'static str) {
        match self {
            Self::Get | Self::List | Self::Watch => (Method::GET, "application/json"),
            Self::Create => (Method::POST, "application/json"),
            Self::Replace => (Method::PUT, "application/json"),
            Self::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Self::JsonPatch => (Method::PATCH, "application/json-patch+json"),
            Self::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Self::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Self::Delete | Self::DeleteAll => (Method::DELETE, "application/json"),
        }
    }
}

/// One request about one object or, with an empty name, a collection.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) verb: Verb,
    pub(crate) kind: Kind,
    pub(crate) key: ObjectKey,
    pub(crate) subresource: Option<String>,
    pub(crate) body: Bytes,
    query: String,
    /// A path that is not an object's, such as a discovery document's.
    group_root: bool,
}

impl Request {
    pub(crate) fn new(verb: Verb, kind: &Kind, key: ObjectKey) -> Self {
        let (body, query) = (Bytes::new(), String::new());
        Self { verb, kind: kind.clone(), key, subresource: None, body, query, group_root: false }
    }

    pub(crate) fn collection(verb: Verb, kind: &Kind, namespace: Option<&str>, selection: &Selection) -> Self {
        Self::new(verb, kind, ObjectKey::new(namespace.unwrap_or(""), ""))
            .param("labelSelector", &selection.label_text())
            .param("fieldSelector", &selection.field_text())
    }

    /// The list of resources in `kind`'s group and version.
    pub(crate) fn discovery(kind: &Kind) -> Self {
        Self { group_root: true, ..Self::new(Verb::Get, &kind.with_metadata_only(false), "".into()) }
    }

    pub(crate) fn subresource(self, name: Option<&str>) -> Self {
        Self { subresource: name.map(String::from), ..self }
    }

    pub(crate) fn json(self, body: &Value) -> Self {
        let text = serde_json::to_string(body).unwrap_or_default();
        Self { body: if self.verb == Verb::Apply { safe_as_yaml(text) } else { text }.into(), ..self }
    }

    /// Adds a query parameter, unless its value is empty.
    pub(crate) fn param(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.query.is_empty() { '?' } else { '&' };
            let _ = write!(self.query, "{separator}{name}={}", utf8_percent_encode(value, ESCAPED));
        }
        self
    }

    pub(crate) fn describe(&self) -> String {
        let object = self.kind.describe(&self.key);
        self.subresource.as_ref().map_or(object.clone(), |subresource| format!("the {subresource} of {object}"))
    }

    pub(crate) fn failed(&self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Transport { verb: self.verb.name(), object: self.describe(), source: source.into() }
    }

    pub(super) fn to_http(&self) -> Result<http::Request<Body>, Error> {
        let (method, content_type) = self.verb.method();
        let accept = match self.verb {
            _ if !self.kind.metadata_only || self.subresource.is_some() => "application/json",
            Verb::List => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
            Verb::Get | Verb::Watch => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            _ => "application/json",
        };
        let mut request = http::Request::builder().method(method).uri(self.path()? + &self.query);
        if !self.verb.is_read() {
            request = request.header(CONTENT_TYPE, content_type);
        }
        let request = request.header(ACCEPT, accept).body(Body::from(self.body.clone()));
        request.map_err(|error| Error::invalid(self.describe(), error))
    }

    fn path(&self) -> Result<String, Error> {
        let resource = self.kind.resource();
        let mut segments = if resource.group.is_empty() { vec!["api"] } else { vec!["apis", &resource.group] };
        segments.push(&resource.version);
        if !self.group_root {
            segments.extend(self.key.namespace().into_iter().flat_map(|namespace| ["namespaces", namespace]));
            segments.push(&resource.plural);
            let on_collection = matches!(self.verb, Verb::List | Verb::Watch | Verb::DeleteAll | Verb::Create);
            if !on_collection || self.subresource.is_some() {
                segments.push(self.key.name());
            }
            segments.extend(self.subresource.as_deref());
        }
        segments.into_iter().try_fold(String::new(), |path, segment| match segment {
            // Without a name the request would be about the whole collection.
            "" => Err(Error::invalid(self.describe(), "the name is empty; set `metadata.name`")),
            _ if matches!(segment, "." | "..") || segment.contains(['/', '%']) => {
                let problem = "it may not be `.` or `..`, or hold `/` or `%`; give a namespace as `(namespace, name)`";
                Err(Error::invalid(self.describe(), format!("{segment:?} is not a name: {problem}")))
            }
            _ => Ok(format!("{path}/{}", utf8_percent_encode(segment, ESCAPED))),
        })
    }
}

/// The server reads an apply as YAML, which folds or refuses some characters that JSON leaves bare.
fn safe_as_yaml(json: String) -> String {
    let is_special =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(is_special) {
        return json;
    }
    json.chars().map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    fn uri(name: &str) -> Result<String, Error> {
        let request = Request::new(Verb::Delete, &Kind::of::<Pod>(None)?, ("shop", name).into()).param("p", "a&b=c");
        Ok(request.to_http()?.uri().to_string())
    }

    #[test]
    fn names_and_parameters_stay_text() {
        assert_eq!(uri("a?b#c d").unwrap(), "/api/v1/namespaces/shop/pods/a%3Fb%23c%20d?p=a%26b%3Dc");
    }

    #[test]
    fn a_name_that_would_change_the_path_is_refused() {
        for name in ["", ".", "..", "a/status", "a%2Fb"] {
            assert!(matches!(uri(name), Err(Error::Invalid { .. })), "{name:?}");
        }
    }
}
