//! Applies samples, server-side and strictly.

use std::collections::BTreeMap;

use http::{Request, header::CONTENT_TYPE};
use kube::{
    Resource,
    api::DynamicObject,
    core::GroupVersion,
    discovery::{self, ApiResource, Scope},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Cluster, Crd, explain};
use crate::{Failure, documents::Document, output};

/// What `kubectl get -o yaml` saves, and another cluster would refuse.
const SERVER_METADATA: [&str; 5] = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// An object's identity.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Key {
    fn of(sample: &Document) -> Self {
        Self {
            group: sample.api_version.split_once('/').unwrap_or_default().0.to_owned(),
            kind: sample.kind.clone(),
            namespace: sample.namespace.as_deref().unwrap_or("default").to_owned(),
            name: sample.name.clone(),
        }
    }

    pub(super) fn is_of(&self, crd: &Crd) -> bool {
        self.group == crd.spec.group && self.kind == crd.spec.names.kind
    }
}

pub(super) struct Applied {
    pub(super) uid: String,
    /// The sample as last applied; `None` makes it due again.
    pub(super) body: Option<Value>,
}

impl Cluster {
    /// Applies the samples that are new or changed, and returns whether there were any. The rest
    /// are left alone, so that what the user did to them with kubectl survives a rebuild.
    pub(crate) async fn apply(&mut self, samples: &[Document]) -> Result<bool, Failure> {
        let mut origins = BTreeMap::new();
        for sample in samples {
            if let Some(first) = origins.insert(Key::of(sample), &sample.origin) {
                let Document { origin, kind, name, .. } = sample;
                return Err(Failure::input(format!(
                    "{origin}: {kind} {name} is already defined at {first}; rename or remove one"
                )));
            }
        }
        self.applied.retain(|key, _| origins.contains_key(key));

        let mut changed = false;
        let mut refusals = Vec::new();
        for sample in samples {
            let key = Key::of(sample);
            if self.applied.get(&key).is_some_and(|last| last.body.as_ref() == Some(&sample.body)) {
                continue;
            }
            let Document { origin, kind, name, .. } = sample;
            match self.apply_one(sample).await {
                Ok(uid) => {
                    output::progress(format_args!("applied {kind} {name} from {origin}"));
                    self.applied.insert(key, Applied { uid, body: Some(sample.body.clone()) });
                    changed = true;
                }
                Err(cause) => refusals.push(format!("{origin}: {kind} {name}: {cause}")),
            }
        }
        if !refusals.is_empty() {
            self.check()?;
            return Err(Failure::new(format!("cannot apply the samples:\n  {}", refusals.join("\n  "))));
        }
        Ok(changed)
    }

    /// Returns the stored object's UID.
    async fn apply_one(&self, sample: &Document) -> Result<String, String> {
        let (resource, scope) = self.resolve(sample).await?;
        let escape = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let Key { namespace, name, .. } = Key::of(sample);
        if [&namespace, &name].iter().any(|part| part.contains(['/', '%']) || matches!(part.as_str(), "." | "..")) {
            return Err("a name or namespace may not be `.` or `..`, or contain `/` or `%`".to_owned());
        }
        let namespace = (scope == Scope::Namespaced).then(|| escape(&namespace));
        let collection = DynamicObject::url_path(&resource, namespace.as_deref());

        let mut body = sample.body.clone();
        if let Some(metadata) = body["metadata"].as_object_mut() {
            metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
        }
        let query = "fieldManager=kubewright-dev&force=true&fieldValidation=Strict";
        let request = Request::patch(format!("{collection}/{}?{query}", escape(&name)))
            .header(CONTENT_TYPE, "application/apply-patch+yaml")
            .body(body.to_string().chars().map(escape_for_yaml).collect::<String>().into_bytes())
            .map_err(|error| error.to_string())?;
        let stored: Value = self.client.request(request).await.map_err(|error| refusal(sample, error))?;

        if body["status"].as_object().is_some_and(|status| !status.is_empty()) && stored["status"] != body["status"] {
            output::progress(format_args!(
                "{}: its status is not applied; that is a controller's to write",
                sample.origin
            ));
        }
        if sample.kind == "CustomResourceDefinition" {
            // Waits until it is served, for the samples that follow.
            let crd = serde_json::from_value(body).map_err(|error| error.to_string())?;
            self.plane.install_crds([crd]).await.map_err(|error| error.to_string())?;
        }
        Ok(stored["metadata"]["uid"].as_str().unwrap_or_default().to_owned())
    }

    async fn resolve(&self, sample: &Document) -> Result<(ApiResource, Scope), String> {
        let Document { api_version, kind, .. } = sample;
        let unknown =
            || format!("the cluster has no kind {kind} in {api_version}; check both against the operator's CRDs");
        let is_name = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.bytes().all(|b| b.is_ascii_alphanumeric() || b".-".contains(&b))
        };
        if !api_version.splitn(2, '/').all(is_name) {
            return Err(unknown());
        }
        let version: GroupVersion = api_version.parse().map_err(|_| unknown())?;
        match discovery::pinned_kind(&self.client, &version.with_kind(kind)).await {
            Ok((resource, capabilities)) => Ok((resource, capabilities.scope)),
            Err(kube::Error::Discovery(_)) => Err(unknown()),
            Err(kube::Error::Api(status)) if status.code == 404 => Err(unknown()),
            Err(error) => Err(explain(error)),
        }
    }
}

fn refusal(sample: &Document, error: kube::Error) -> String {
    let message = explain(error);
    if message.starts_with("namespaces ") && message.ends_with(" not found") {
        return format!("{message}; add that Namespace to the samples");
    }
    // The server quotes a value that has the wrong type.
    match message.split_once(", got ") {
        Some((problem, _)) if sample.kind == "Secret" => problem.to_owned(),
        _ => message,
    }
}

/// The server reads an apply as YAML, which folds or refuses some characters that JSON leaves bare.
fn escape_for_yaml(character: char) -> String {
    match u32::from(character) {
        code @ 0x7f..=0xffff => format!("\\u{code:04x}"),
        _ => character.into(),
    }
}
