//! A running control plane, and how one is started.

mod builder;
mod crds;
mod credentials;
mod flags;
mod launch;
mod server;
mod shared;

use std::{
    fmt,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, Client, Config, ResourceExt, api::PostParams};

use crate::{Binaries, Error, binaries::KUBECTL, process::Scratch};
pub use builder::Builder;
use server::Server;
pub use shared::Shared;

/// etcd, kube-apiserver and usually kube-controller-manager, running on loopback.
///
/// It holds nothing of the runtime or thread that started it, so it can live in a `static`
/// (see [`Shared`]). Dropping it kills the processes and removes their files.
pub struct ControlPlane {
    // Declared before the folder, so that they are dead by the time it is removed.
    servers: Mutex<Vec<Server>>,
    folder: Scratch,
    binaries: Binaries,
    config: Config,
    kubeconfig_path: PathBuf,
    etcd_url: String,
    pids: Pids,
}

/// The process ids of a control plane, for measuring it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pids {
    /// etcd.
    pub etcd: u32,
    /// kube-apiserver.
    pub api_server: u32,
    /// kube-controller-manager, if it runs. Without it nothing collects garbage.
    pub controller_manager: Option<u32>,
}

impl ControlPlane {
    /// Describes a control plane to start.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Connection settings for an administrator (group `system:masters`), with a bearer token.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// A fresh administrator's client, bound to the calling tokio runtime.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as every `kube::Client` does.
    pub fn client(&self) -> Result<Client, Error> {
        client(&self.config)
    }

    /// The administrator's kubeconfig file, with its credentials inline.
    pub fn kubeconfig_path(&self) -> &Path {
        &self.kubeconfig_path
    }

    /// etcd's client URL. It has no authentication.
    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// The ids of the processes.
    pub fn pids(&self) -> Pids {
        self.pids
    }

    /// The kubectl that came with the binaries, aimed at this control plane.
    pub fn kubectl(&self) -> Result<Command, Error> {
        let mut command = Command::new(self.binaries.path(KUBECTL)?);
        command.arg("--kubeconfig").arg(&self.kubeconfig_path);
        // A fresh discovery cache: the user's may describe an earlier server on this port.
        command.arg("--cache-dir").arg(self.folder.path().join("kubectl-cache"));
        command.env("KUBERC", "off");
        Ok(command)
    }

    /// Creates the CRDs or replaces their specs, and waits until they are served.
    ///
    /// The garbage collector can take 40 seconds to notice a new kind. Give CRDs to
    /// [`Builder::crds`] when a test relies on their deletion cascading.
    pub async fn install_crds(&self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Result<(), Error> {
        let crds: Vec<_> = crds.into_iter().collect();
        crds::install(&self.client()?, &crds).await
    }

    /// Creates a namespace that no one else uses, and returns its name.
    pub async fn namespace(&self) -> Result<String, Error> {
        let mut namespace = Namespace::default();
        namespace.metadata.generate_name = Some("test-".to_owned());
        let created = Api::all(self.client()?).create(&PostParams::default(), &namespace).await;
        Ok(created.map_err(Error::api("create a namespace"))?.name_any())
    }

    /// Fails, with the process's name and the end of its log, if one of them has exited.
    pub fn check(&self) -> Result<(), Error> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        servers.iter_mut().try_for_each(Server::check)
    }
}

impl fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlPlane")
            .field("url", &self.config.cluster_url)
            .field("kubeconfig_path", &self.kubeconfig_path)
            .field("pids", &self.pids)
            .finish_non_exhaustive()
    }
}

fn client(config: &Config) -> Result<Client, Error> {
    Client::try_from(config.clone()).map_err(Error::api("build a client"))
}
