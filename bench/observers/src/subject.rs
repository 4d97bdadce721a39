//! The observed kinds, and what a reconcile reads from each.

use std::fmt::Debug;

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{Pod, Secret},
};
use kube::{CustomResource, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Numbers each object, so that an observer can keep its digest in four bytes.
pub const SLOT_ANNOTATION: &str = "slot";
/// Comes before the number in the annotation's value.
pub const SLOT_PREFIX: &str = "slot-";

/// A small custom resource.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "bench.example.com", version = "v1", kind = "Widget", namespaced)]
#[allow(missing_docs, reason = "the fields mean nothing")]
pub struct WidgetSpec {
    pub host: String,
    pub image: String,
    pub replicas: i32,
    pub tags: Vec<String>,
}

/// An object that a reconcile can prove it has read.
pub trait Subject:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Serialize
    + Send
    + Sync
    + 'static
{
    /// A hash of fields from all parts of the typed object, if it has them.
    fn digest(&self) -> Option<u32>;

    /// The number in [`SLOT_ANNOTATION`].
    fn slot(&self) -> Option<usize> {
        self.meta().annotations.as_ref()?.get(SLOT_ANNOTATION)?.strip_prefix(SLOT_PREFIX)?.parse().ok()
    }
}

impl Subject for Pod {
    fn digest(&self) -> Option<u32> {
        let (spec, status) = (self.spec.as_ref()?, self.status.as_ref()?);
        Some(fnv(&[
            self.metadata.name.as_ref()?.as_bytes(),
            spec.containers.last()?.image.as_ref()?.as_bytes(),
            status.pod_ip.as_ref()?.as_bytes(),
            &status.container_statuses.as_ref()?.first()?.restart_count.to_le_bytes(),
        ]))
    }
}

impl Subject for Widget {
    fn digest(&self) -> Option<u32> {
        Some(fnv(&[
            self.metadata.name.as_ref()?.as_bytes(),
            self.spec.image.as_bytes(),
            self.spec.tags.last()?.as_bytes(),
            &self.spec.replicas.to_le_bytes(),
        ]))
    }
}

impl Subject for Secret {
    fn digest(&self) -> Option<u32> {
        Some(fnv(&[self.metadata.name.as_ref()?.as_bytes(), self.data.as_ref()?.get("key")?.0.last_chunk::<32>()?]))
    }
}

/// 32-bit FNV-1a.
fn fnv(parts: &[&[u8]]) -> u32 {
    parts.iter().copied().flatten().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
