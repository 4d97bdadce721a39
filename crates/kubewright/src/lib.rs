//! Kubewright is the Kubernetes operator SDK for Rust, on kube-rs types.
//!
//! An [`Operator`] holds [`Controller`]s. Each calls a plain async function with an object and a
//! [`Context`], which is a [`Client`] whose writes lose no field and whose reads include them.
//!
//! ```no_run
//! use std::{process::ExitCode, sync::Arc};
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::{CustomResource, ResourceExt};
//! use kubewright::{Action, Context, Controller, Crd, Failure, Operator};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
//! #[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced)]
//! struct GreetingSpec {
//!     text: String,
//! }
//!
//! async fn reconcile(greeting: Arc<Greeting>, cx: Context<Greeting>) -> Result<Action, Failure> {
//!     let data = [("text".into(), greeting.spec.text.clone())].into();
//!     let metadata = kubewright::named(greeting.name_any());
//!     cx.apply(ConfigMap { metadata, data: Some(data), ..Default::default() }).await?;
//!     Ok(Action::done())
//! }
//!
//! fn main() -> ExitCode {
//!     Operator::new("greeting-operator")
//!         .crd(Crd::<Greeting>::new())
//!         .controller(Controller::new("greeting", reconcile).owns::<ConfigMap>())
//!         .main()
//! }
//! ```

mod cache;
mod client;
mod controller;
mod error;
mod failure;
mod helpers;
mod json;
mod manager;
mod manifests;
mod object;
mod support;
mod wire;

pub use crate::{
    cache::Cache,
    client::{
        Client, Delete, DeleteAll, Deleted, EditResult, List, Objects, Outcome, Page, Patch, Subresource, Written,
    },
    controller::{Action, Cleanup, Context, Controller, Lookup, Predicate, Watch},
    error::{AlreadyOwnedError, Error, FieldLoss, StoredObject},
    failure::Failure,
    helpers::{conditions, finalizers, names, owners, quantity},
    manager::{Operator, Running},
    manifests::Crd,
    object::{AsObject, Kind, Object, ObjectKey, named},
};

/// Compiles the examples of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/operator.md")]
    struct Operator;
    #[doc = include_str!("../../../docs/controllers.md")]
    struct Controllers;
    #[doc = include_str!("../../../docs/client.md")]
    struct Client;
    #[doc = include_str!("../../../docs/cache.md")]
    struct Cache;
    #[doc = include_str!("../../../docs/control-plane.md")]
    struct ControlPlane;
    #[doc = include_str!("../../../docs/cases/nested-metadata.md")]
    struct NestedMetadata;
    #[doc = include_str!("../../../docs/cases/create-or-update.md")]
    struct CreateOrUpdate;
}
