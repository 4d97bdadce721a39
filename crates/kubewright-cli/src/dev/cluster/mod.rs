//! The API server's side of `dev`: CRDs and samples go in, and what became of them comes out.

mod apply;
mod settle;
mod survey;

use std::collections::BTreeMap;

pub(super) use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::Client;
use kubewright_testenv::ControlPlane;

use crate::{Failure, output};
pub(super) use settle::Verdict;
pub(super) use survey::Object;

pub(super) struct Cluster {
    plane: ControlPlane,
    client: Client,
    /// The operator's CRDs, as installed.
    crds: Vec<Crd>,
    applied: BTreeMap<apply::Key, apply::Applied>,
}

impl Cluster {
    /// `plane` was started with `crds`.
    pub(super) fn new(plane: ControlPlane, crds: Vec<Crd>) -> Result<Self, Failure> {
        Ok(Self { client: plane.client()?, plane, crds, applied: BTreeMap::new() })
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        Ok(self.plane.check()?)
    }

    /// Installs those of `crds` that are new or changed. Stored objects stay.
    pub(super) async fn replace_crds(&mut self, crds: &[Crd]) -> Result<(), Failure> {
        for crd in crds {
            if self.crds.contains(crd) {
                continue;
            }
            output::progress(format_args!("installing CRD {}", crd.metadata.name.as_deref().unwrap_or_default()));
            self.plane.install_crds([crd.clone()]).await?;
            self.crds.retain(|old| old.metadata.name != crd.metadata.name);
            self.crds.push(crd.clone());
            // Its samples have to face the new schema.
            for (_, sample) in self.applied.iter_mut().filter(|(key, _)| key.is_of(crd)) {
                sample.body = None;
            }
        }
        Ok(())
    }
}

/// The server's own words where there are any.
fn explain(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message,
        other => other.to_string(),
    }
}
