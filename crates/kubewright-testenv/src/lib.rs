//! A real Kubernetes control plane on loopback, for tests and local development.
//!
//! [`ControlPlane`] runs etcd, kube-apiserver and, where that binary is available,
//! kube-controller-manager's garbage collector, namespace and service-account controllers.
//! There is no scheduler and no kubelet, so Pods never run.
//!
//! A start takes seconds, so tests usually share one and take a namespace each:
//!
//! ```no_run
//! use kubewright_testenv::{ControlPlane, Shared};
//!
//! static CLUSTER: Shared = Shared::new(ControlPlane::builder);
//!
//! # async fn test() -> Result<(), kubewright_testenv::Error> {
//! let cluster = CLUSTER.get().await?;
//! let client = cluster.client()?;
//! let namespace = cluster.namespace().await?;
//! # Ok(())
//! # }
//! ```
//!
//! The processes and their files go when the value is dropped or this process ends,
//! however it ends. Linux and macOS only.

mod binaries;
mod control_plane;
mod error;
pub mod process;

pub use binaries::Binaries;
pub use control_plane::{Builder, ControlPlane, Pids, Shared};
pub use error::Error;
