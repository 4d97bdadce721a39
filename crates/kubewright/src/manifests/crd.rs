use std::{marker::PhantomData, panic::catch_unwind};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{Error, Kind, Object, support::panic_text};

/// A custom resource that the operator defines. Give it to [`Operator::crd`](crate::Operator::crd).
#[must_use]
pub struct Crd<K>(PhantomData<fn() -> K>);

impl<K: Object + CustomResourceExt> Crd<K> {
    /// The definition that `#[derive(CustomResource)]` made for `K`.
    pub fn new() -> Self {
        Self(PhantomData)
    }

    pub(crate) fn declare(self) -> Result<DeclaredCrd, Error> {
        Ok(DeclaredCrd { kind: Kind::of::<K>(None)?, generate: K::crd })
    }
}

impl<K: Object + CustomResourceExt> Default for Crd<K> {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) struct DeclaredCrd {
    pub(crate) kind: Kind,
    generate: fn() -> CustomResourceDefinition,
}

impl DeclaredCrd {
    pub(crate) fn definition(&self) -> Result<CustomResourceDefinition, Error> {
        // kube's derive panics on a type that has no structural schema.
        catch_unwind(self.generate).map_err(|panic| {
            Error::invalid(
                format!("CRD {}", self.kind.crd_name()),
                format!("its type has no schema: {}", panic_text(&*panic)),
            )
        })
    }

    /// The schema of the status, or null, and whether it is a subresource.
    pub(crate) fn status(&self) -> Result<(Value, bool), Error> {
        let version = self.definition()?.spec.versions.into_iter().next().unwrap_or_default();
        let schema = version.schema.and_then(|schema| schema.open_api_v3_schema?.properties?.remove("status"));
        Ok((json!(schema), version.subresources.is_some_and(|subresources| subresources.status.is_some())))
    }
}
