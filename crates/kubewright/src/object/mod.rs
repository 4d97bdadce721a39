//! How objects, their kinds and sets of them are named.

mod key;
mod kind;
pub(crate) mod selector;

use std::{any::TypeId, sync::Arc};

use kube::core::ObjectMeta;
use serde::{Serialize, de::DeserializeOwned};

pub use key::ObjectKey;
pub use kind::Kind;

/// A Kubernetes object that Kubewright can read and write.
///
/// Implemented for every kube-rs type: k8s-openapi structs, `#[derive(CustomResource)]` and
/// `#[derive(Resource)]` types, `DynamicObject` and `PartialObjectMeta`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes object",
    note = "it needs `kube::Resource`, `Clone`, `Serialize` and `Deserialize`"
)]
pub trait Object:
    kube::Resource<Scope: 'static> + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Object for K where
    K: kube::Resource<Scope: 'static> + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// An object however it is held: by value, by reference, in an `Arc`, or as the result of a write.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a Kubernetes object or a reference to one")]
pub trait AsObject<K: Object>: Send + Sync {
    /// The object.
    fn as_object(&self) -> &K;
}

macro_rules! as_object {
    ($($holder:ty),*) => {$(
        impl<K: Object> AsObject<K> for $holder {
            fn as_object(&self) -> &K {
                self
            }
        }
    )*};
}

as_object!(K, &K, &mut K, Arc<K>, &Arc<K>, crate::Written<K>, &crate::Written<K>);

/// Metadata with only a name.
pub fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

/// The `apiVersion` and `kind` in a dynamic object, whose Rust type names none.
pub(crate) fn carried_type<K: Object>(object: &K) -> Option<(String, String)> {
    if TypeId::of::<K::DynamicType>() == TypeId::of::<()>() {
        return None;
    }
    let json = serde_json::to_value(object).ok()?;
    let (api_version, kind) = json["apiVersion"].as_str().zip(json["kind"].as_str())?;
    (kind != "PartialObjectMetadata").then(|| (api_version.into(), kind.into()))
}
