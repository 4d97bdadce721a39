//! Decides whether a field that did not arrive was lost to a schema or dropped on purpose.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::Client;
use crate::{
    Error, FieldLoss, Kind, StoredObject,
    cache::Entry,
    json::{self, Path, Step, missing::Missing},
    wire::Request,
};

pub(crate) fn crd_kind() -> Result<Kind, Error> {
    Kind::of::<CustomResourceDefinition>(None)
}

/// What is known of the schema that stores a kind.
enum Schema {
    /// A built-in kind, or one served by an aggregated API.
    Compiled,
    Crd(Value),
    Unreadable,
}

impl Client {
    async fn schema(&self, kind: &Kind) -> Result<Schema, Error> {
        if kind.is_built_in() {
            return Ok(Schema::Compiled);
        }
        Ok(match self.read_live(&crd_kind()?, &kind.crd_name().into()).await {
            Ok(Some(crd)) => crd.parse().map_or(Schema::Unreadable, Schema::Crd),
            Ok(None) => Schema::Compiled,
            Err(_) => Schema::Unreadable,
        })
    }

    /// The paths that admission dropped from a stored write, or an error if any was lost.
    pub(super) async fn account_for(
        &self,
        stored: &Arc<Entry>,
        mut missing: Vec<Missing>,
    ) -> Result<Vec<String>, Error> {
        let kind = stored.kind();
        // The server folds `stringData` into `data`.
        missing.retain(|missing| !(kind.is_secret() && missing.path.0[0] == Step::Member("stringData".into())));
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let schema = self.schema(kind).await?;
        let lost = missing.iter().filter(|missing| match &schema {
            Schema::Compiled => false,
            // A schema prunes fields, never items.
            _ if matches!(missing.path.0.last(), Some(Step::Item(_))) => false,
            Schema::Crd(crd) => version_lacking(crd, kind, &missing.path).is_some(),
            Schema::Unreadable => !missing.zero,
        });
        let lost: Vec<_> = lost.map(|missing| missing.path.clone()).collect();
        if !lost.is_empty() {
            return Err(loss(stored.describe(), kind, &schema, &lost, Some(StoredObject(stored.clone()))));
        }
        let dropped: Vec<_> =
            missing.iter().filter(|missing| !missing.zero).map(|missing| missing.path.to_string()).collect();
        if !dropped.is_empty() && self.transport().is_news((kind, &dropped)) {
            let fields = dropped.join("`, `");
            tracing::warn!(object = stored.describe(), "an admission step or a feature gate dropped `{fields}`");
        }
        Ok(dropped)
    }

    /// The error for a status that belongs in a subresource which the server does not serve.
    pub(super) async fn missing_status_subresource(&self, entry: &Entry) -> Result<Error, Error> {
        let (kind, mut crd, mut schema_is_new) = (entry.kind(), None, false);
        if let Schema::Crd(installed) = self.schema(kind).await? {
            let mut versions = json::items(&installed["spec"]["versions"]).iter();
            let is_right = |version: &Value| version["subresources"]["status"].is_object();
            schema_is_new = versions.any(|version| version["name"] == *kind.resource().version && is_right(version));
            crd = Some(identify(kind, &installed));
        }
        let remedy = format!("the installed CRD has no status subresource; {}", upgrade_advice(kind));
        let (object, paths) = (entry.describe(), vec!["status".into()]);
        Ok(Error::FieldLoss(Box::new(FieldLoss { object, paths, remedy, stored: None, crd, schema_is_new })))
    }

    /// Turns strict validation's refusal, which only its text identifies, into a [`FieldLoss`].
    pub(super) async fn explain(&self, request: &Request, error: Error) -> Error {
        let paths = error.status().map(|status| unknown_fields(&status.message)).unwrap_or_default();
        if paths.is_empty() {
            return error;
        }
        match self.schema(&request.kind).await {
            Ok(schema) => loss(request.kind.describe(&request.key), &request.kind, &schema, &paths, None),
            Err(_) => error,
        }
    }
}

fn upgrade_advice(kind: &Kind) -> String {
    format!("install the CRD {} that matches this binary (its `crds` command prints it)", kind.crd_name())
}

fn identify(kind: &Kind, crd: &Value) -> (String, i64) {
    (kind.crd_name(), crd["metadata"]["generation"].as_i64().unwrap_or(0))
}

fn loss(object: String, kind: &Kind, schema: &Schema, paths: &[Path], stored: Option<StoredObject>) -> Error {
    let name = kind.crd_name();
    let upgrade = upgrade_advice(kind);
    let (mut crd, mut schema_is_new) = (None, false);
    let remedy = match schema {
        Schema::Compiled => "this API server does not know it; leave it unset, or upgrade the cluster".into(),
        Schema::Unreadable => format!("{upgrade}, and check that its storage version has the field"),
        Schema::Crd(installed) => {
            crd = Some(identify(kind, installed));
            match paths.iter().find_map(|path| version_lacking(installed, kind, path)) {
                Some(version) if version == kind.resource().version => {
                    format!("the installed schema lacks it; {upgrade}")
                }
                Some(version) => format!(
                    "{version}, the storage version of CRD {name}, lacks it; add it there, or convert between versions"
                ),
                None => {
                    schema_is_new = true;
                    "the CRD has it, but the server does not serve that schema yet; try again".into()
                }
            }
        }
    };
    let paths = paths.iter().map(Path::to_string).collect();
    Error::FieldLoss(Box::new(FieldLoss { object, paths, remedy, stored, crd, schema_is_new }))
}

/// The requested version, or else the storage version, if its schema would prune `path`.
fn version_lacking<'a>(crd: &'a Value, kind: &Kind, path: &Path) -> Option<&'a str> {
    let versions = json::items(&crd["spec"]["versions"]);
    let requested = versions.iter().filter(|version| version["name"] == *kind.resource().version);
    let storage = versions.iter().filter(|version| version["storage"] == true);
    requested.chain(storage).find(|version| !holds(&version["schema"]["openAPIV3Schema"], &path.0, true))?["name"]
        .as_str()
}

fn holds(schema: &Value, path: &[Step], is_resource: bool) -> bool {
    let Some((step, rest)) = path.split_first() else { return true };
    let below = match step {
        Step::Member(name) if is_resource && matches!(name.as_str(), "apiVersion" | "kind") => return true,
        Step::Member(name) if is_resource && name == "metadata" => {
            let known = ["name", "generateName", "namespace", "labels", "annotations", "ownerReferences", "finalizers"];
            return !matches!(rest.first(), Some(Step::Member(member)) if !known.contains(&member.as_str()));
        }
        Step::Member(name) => schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]),
        Step::Item(_) => &schema["items"],
    };
    match below {
        Value::Object(_) => holds(below, rest, below["x-kubernetes-embedded-resource"] == true),
        _ => schema["x-kubernetes-preserve-unknown-fields"] == true || (*below == true && rest.is_empty()),
    }
}

fn unknown_fields(message: &str) -> Vec<Path> {
    // The message may quote the object first, so only what follows the last marker counts.
    if let Some((_, problems)) = message.rsplit_once("strict decoding error: ") {
        let names = problems.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
        return names.map(Path::parse).collect();
    }
    let before_marker =
        message.lines().filter_map(|line| line.trim_end().strip_suffix(": field not declared in schema"));
    before_marker.filter_map(|text| text.rsplit(' ').next()).map(Path::parse).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_wordings_of_a_strict_refusal_give_their_paths() {
        let shown = |message| unknown_fields(message).iter().map(Path::to_string).collect::<Vec<_>>();
        let strict = r#"Invalid value: "unknown field \"x\"": strict decoding error: unknown field "a.b", unknown field "c[1].d""#;
        assert_eq!(shown(strict), ["a.b", "c[1].d"]);
        let apply = "failed to create typed patch object (n/w; g/v1, Kind=W): errors:\n  \
                     .a.b: field not declared in schema\n  .c[name=\"x.y\"].d: field not declared in schema";
        assert_eq!(shown(apply), ["a.b", "c[0].d"]);
        assert!(shown("spec.size: Invalid value: 0").is_empty());
    }

    #[test]
    fn a_schema_holds_what_pruning_would_keep() {
        let schema = json!({"properties": {"spec": {"properties": {
            "list": {"items": {"properties": {"metadata": {"type": "object"}}}},
            "map": {"additionalProperties": {"type": "string"}},
            "free": {"x-kubernetes-preserve-unknown-fields": true},
        }}}});
        let held = |path| holds(&schema, &Path::parse(path).0, true);
        assert!(["metadata.labels.a", "spec.list[0].metadata", "spec.map.a", "spec.free.a[0].b"].into_iter().all(held));
        assert!(!["status", "spec.list[0].metadata.name", "spec.map.a.b", "metadata.typo"].into_iter().any(held));
    }
}
