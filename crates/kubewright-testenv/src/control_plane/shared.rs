//! One control plane for all the tests in a binary.

use tokio::sync::OnceCell;

use super::{Builder, ControlPlane};
use crate::Error;

/// A control plane for a `static`: started on first use, gone when the process ends.
///
/// ```no_run
/// use kubewright_testenv::{ControlPlane, Shared};
///
/// # fn my_crds() -> Vec<k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition> { vec![] }
/// static CLUSTER: Shared = Shared::new(|| ControlPlane::builder().crds(my_crds()));
/// ```
///
/// Each `#[tokio::test]` has its own runtime, so each takes its own [`ControlPlane::client`].
#[derive(Debug)]
pub struct Shared {
    describe: fn() -> Builder,
    started: OnceCell<ControlPlane>,
}

impl Shared {
    /// Remembers how to start the control plane.
    pub const fn new(describe: fn() -> Builder) -> Self {
        Self { describe, started: OnceCell::const_new() }
    }

    /// The control plane. Callers wait for one start; if it fails, the next caller tries again.
    pub async fn get(&self) -> Result<&ControlPlane, Error> {
        self.started.get_or_try_init(|| (self.describe)().start()).await
    }
}
