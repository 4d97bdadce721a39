//! The custom resource that most tests use. Its installed CRD is newer and stricter than its type.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "test.example.com", version = "v1", kind = "Widget", namespaced, status = "WidgetStatus")]
#[kube(derive = "PartialEq", scale(spec_replicas_path = ".spec.size", status_replicas_path = ".status.count"))]
pub(crate) struct WidgetSpec {
    pub size: i32,
    pub note: Option<String>,
    /// Keyed by `id` in the installed CRD.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Without keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub values: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
pub(crate) struct Part {
    pub id: String,
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WidgetStatus {
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    pub count: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

fn free_form(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn widget(name: &str) -> Widget {
    Widget::new(name, WidgetSpec { size: 1, ..Default::default() })
}

/// A merge patch that the schema admits and `Widget` cannot decode.
pub(crate) fn undecodable() -> Value {
    json!({"spec": {"steps": [{"id": "a", "count": 9_000_000_000u64}]}})
}

pub(crate) fn phase(text: &str) -> Option<WidgetStatus> {
    Some(WidgetStatus { phase: Some(text.into()), ..Default::default() })
}

/// `K`'s CRD with a merge patch applied to its schema.
pub(crate) fn crd_with<K: CustomResourceExt>(schema_patch: Value) -> CustomResourceDefinition {
    let mut crd = json!(K::crd());
    json_patch::merge(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &schema_patch);
    super::typed(crd)
}

pub(super) fn installed_widget_crd() -> CustomResourceDefinition {
    let with_extra = json!({"properties": {"extra": {"type": "string"}}});
    crd_with::<Widget>(json!({"properties": {
        "spec": {"properties": {
            "extra": {"type": "string"},
            "parts": {"items": with_extra, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]},
            "steps": {"items": with_extra},
        }},
        "status": {"properties": {
            "extra": {"type": "string"},
            "conditions": {"items": {"properties": {
                "extra": {"type": "string"},
                "message": {"maxLength": 32768},
                "reason": {"maxLength": 1024, "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
            }}},
        }},
    }}))
}
