//! The `DatabaseSet` custom resource, as the example operator declares it.

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, ResourceRequirements},
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "demo.example.com", version = "v1alpha1", kind = "DatabaseSet", namespaced)]
#[kube(status = "DatabaseSetStatus")]
#[serde(rename_all = "camelCase")]
pub(crate) struct DatabaseSetSpec {
    pub image: String,
    pub replicas: i32,
    pub port: i32,
    pub resources: Option<ResourceRequirements>,
    pub volume_claim_templates: Option<Vec<PersistentVolumeClaim>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DatabaseSetStatus {
    pub observed_generation: Option<i64>,
    pub replicas: i32,
    pub ready_replicas: i32,
    pub selector: String,
    pub endpoint: String,
    pub conditions: Vec<Condition>,
}
