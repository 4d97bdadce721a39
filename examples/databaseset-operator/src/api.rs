//! The `DatabaseSet` custom resource. Doc comments become the descriptions in its schema.

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, ResourceRequirements},
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The database to run.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "demo.example.com", version = "v1alpha1", kind = "DatabaseSet", shortname = "dbs", namespaced)]
#[kube(doc = "A replicated database with stable names and storage.", status = "DatabaseSetStatus")]
#[allow(clippy::duplicated_attributes, reason = "two columns have the same type")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"))]
#[kube(printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub(crate) struct DatabaseSetSpec {
    /// The container image.
    pub image: String,
    /// How many Pods to run.
    #[serde(default = "default::<1>")]
    #[schemars(range(min = 0, max = i32::MAX))]
    pub replicas: i32,
    /// The port that the database listens on.
    #[serde(default = "default::<5432>")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// The compute resources of each Pod.
    pub resources: Option<ResourceRequirements>,
    /// The volumes that each Pod gets, mounted at `/data/<name>`. After changing them, delete the
    /// StatefulSet with `--cascade=orphan`, since its own templates are immutable.
    pub volume_claim_templates: Option<Vec<PersistentVolumeClaim>>,
}

/// What the operator has observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DatabaseSetStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// How many Pods exist.
    pub replicas: Option<i32>,
    /// How many Pods are ready.
    pub ready_replicas: Option<i32>,
    /// The label selector of the Pods, for autoscalers.
    pub selector: Option<String>,
    /// The host and port to connect to.
    pub endpoint: Option<String>,
    /// `Ready` is true when every wanted Pod is ready.
    pub conditions: Option<Vec<Condition>>,
}

fn default<const VALUE: i32>() -> i32 {
    VALUE
}
