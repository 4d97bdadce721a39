//! The operator's binary, through its `crds` and `run` subcommands.

use std::{
    io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use kubewright_testenv::process::Supervised;
use tokio::time::timeout;

use super::{cluster::Crd, process::capture, project::Stamp};
use crate::{Failure, documents, output};

const CRDS_TIMEOUT: Duration = Duration::from_secs(30);

/// The SDK gives running passes 30 seconds, and then releases its lease.
const GRACE: Duration = Duration::from_secs(35);

pub(super) async fn crds(binary: &Path) -> Result<Vec<Crd>, Failure> {
    let source = format!("`{} crds`", binary.file_name().unwrap_or_default().display());
    // A binary that ignores its arguments and just runs must not find the user's real cluster.
    let bytes = timeout(CRDS_TIMEOUT, capture(command(binary, Path::new("/dev/null")).arg("crds")))
        .await
        .unwrap_or_else(|_| Err(io::Error::other(format!("no answer in {CRDS_TIMEOUT:?}"))))
        .map_err(|error| {
            Failure::new(format!("{source} failed ({error}); it must print the operator's CRDs as YAML"))
        })?;
    let documents = documents::parse(&format!("the output of {source}"), &bytes)?;
    documents
        .into_iter()
        .map(|document| {
            serde_json::from_value(document.body)
                .map_err(|error| Failure::input(format!("{}: not a CRD: {error}", document.origin)))
        })
        .collect()
}

/// A running operator. Dropping it kills the process.
pub(super) struct Operator {
    process: Supervised,
    build: Option<Stamp>,
}

impl Operator {
    pub(super) fn start(binary: &Path, kubeconfig: &Path) -> Result<Self, Failure> {
        let build = Stamp::of(binary);
        let mut command = command(binary, kubeconfig);
        command.args(["run", "--kubeconfig"]).arg(kubeconfig).stdin(Stdio::null()).stdout(io::stderr());
        let process = Supervised::spawn(&mut command)
            .map_err(|error| Failure::new(format!("cannot run {}: {error}", binary.display())))?;
        Ok(Self { process, build })
    }

    /// Whether it is alive, and is the build that is now at `binary`.
    pub(super) fn is_running(&mut self, binary: &Path) -> bool {
        self.check().is_ok() && self.build == Stamp::of(binary)
    }

    pub(super) fn check(&mut self) -> Result<(), Failure> {
        self.process.try_wait().transpose().map_or(Ok(()), |status| Err(stopped(status)))
    }

    /// Completes when it exits, which it should not do by itself.
    pub(super) async fn exit(&mut self) -> Failure {
        stopped(self.process.wait().await)
    }

    /// Asks it to stop, and gives it time to.
    pub(super) async fn stop(&mut self) {
        if self.process.terminate().is_ok() && timeout(Duration::from_secs(2), self.exit()).await.is_err() {
            output::progress(format_args!("waiting up to {GRACE:?} for the operator to stop"));
            if timeout(GRACE, self.exit()).await.is_err() {
                output::progress("the operator ignored SIGTERM; killing it");
            }
        }
    }
}

fn command(binary: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(binary);
    command.env("KUBECONFIG", kubeconfig);
    // kube would send even loopback requests to a proxy, and inside a Pod (a CI job, say) it
    // would fall back to that Pod's cluster.
    for name in ["HTTPS_PROXY", "https_proxy", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"] {
        command.env_remove(name);
    }
    command
}

fn stopped(status: io::Result<ExitStatus>) -> Failure {
    let how = status.map_or_else(|error| error.to_string(), |status| status.to_string());
    Failure::new(format!("the operator stopped ({how}), and its log is above"))
}
