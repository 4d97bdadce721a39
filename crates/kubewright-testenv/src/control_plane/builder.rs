//! The choices a user can make before a control plane starts.

use std::{ffi::OsString, io, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{ControlPlane, launch};
use crate::{Binaries, Error};

/// How many times a start is tried when another program takes a port first.
const ATTEMPTS: u32 = 5;

/// Describes a [`ControlPlane`] to start.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing runs until `start` is awaited"]
pub struct Builder {
    pub(super) crds: Vec<CustomResourceDefinition>,
    pub(super) etcd_args: Vec<OsString>,
    pub(super) api_server_args: Vec<OsString>,
    pub(super) without_controller_manager: bool,
    pub(super) start_timeout: Option<Duration>,
    version: Option<String>,
    binaries: Option<Binaries>,
}

impl Builder {
    /// Adds CRDs to install before kube-controller-manager starts, so that it collects their
    /// garbage from the first moment.
    pub fn crds(mut self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Self {
        self.crds.extend(crds);
        self
    }

    /// Adds an argument for kube-apiserver. `--flag=value` replaces the default for that flag.
    pub fn api_server_arg(mut self, arg: impl Into<OsString>) -> Self {
        self.api_server_args.push(arg.into());
        self
    }

    /// Adds an argument for etcd. `--flag=value` replaces the default for that flag.
    pub fn etcd_arg(mut self, arg: impl Into<OsString>) -> Self {
        self.etcd_args.push(arg.into());
        self
    }

    /// Leaves out kube-controller-manager: no garbage collection and no namespace deletion.
    pub fn without_controller_manager(mut self) -> Self {
        self.without_controller_manager = true;
        self
    }

    /// Chooses the Kubernetes version, as [`Binaries::find`] describes.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Uses these binaries, whatever the version and the environment say.
    pub fn binaries(mut self, binaries: Binaries) -> Self {
        self.binaries = Some(binaries);
        self
    }

    /// How long each process may take to become ready. The default is two minutes, for the
    /// sake of loaded CI machines; a process that exits is reported at once.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.start_timeout = Some(timeout);
        self
    }

    /// Gets the binaries, starts the processes, and waits until all of them work.
    pub async fn start(mut self) -> Result<ControlPlane, Error> {
        let binaries = match self.binaries.take() {
            Some(binaries) => binaries,
            None => {
                let version = self.version.take();
                tokio::task::spawn_blocking(move || Binaries::find(version.as_deref()))
                    .await
                    .map_err(io::Error::other)
                    .map_err(Error::io("find the Kubernetes binaries"))??
            }
        };
        let mut attempt = 1;
        loop {
            match launch::launch(&self, &binaries).await {
                Err(error) if attempt < ATTEMPTS && lost_a_port(&error) => attempt += 1,
                result => return result,
            }
        }
    }
}

fn lost_a_port(error: &Error) -> bool {
    matches!(error, Error::Start { log_tail, .. } if log_tail.contains("address already in use"))
}
