//! `kubewright env`: control planes on their own.

use std::{path::PathBuf, time::Duration};

use kubewright_testenv::{Builder, ControlPlane};
use serde_json::json;

use crate::{
    Failure,
    kubeconfig::Destination,
    output::{self, Format},
    signals::Signals,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a control plane in the foreground, until Ctrl-C.
    Up(Up),
}

#[derive(clap::Args)]
pub(crate) struct Up {
    /// Write the kubeconfig here once the control plane is ready [default: a temporary file]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    launcher: Launcher,
    /// How to print the result
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

/// The options of every command that starts a control plane.
#[derive(clap::Args)]
pub(crate) struct Launcher {
    /// The Kubernetes version, such as 1.34 or 1.34.3 [default: $KUBEWRIGHT_K8S_VERSION, else 1.34]
    #[arg(long, value_name = "VERSION")]
    k8s_version: Option<String>,
}

impl Launcher {
    pub(crate) async fn start(&self, mut builder: Builder) -> Result<ControlPlane, Failure> {
        output::progress("starting a control plane");
        if let Some(version) = &self.k8s_version {
            builder = builder.version(version);
        }
        let plane = builder.start().await?;
        if plane.pids().controller_manager.is_none() {
            output::progress("these binaries lack kube-controller-manager, so deletions will not cascade");
        }
        Ok(plane)
    }
}

pub(crate) async fn run(Command::Up(options): Command) -> Result<(), Failure> {
    let mut signals = Signals::catch()?;
    tokio::select! {
        result = up(options) => result,
        () = signals.next() => Ok(()),
    }
}

/// Returns only if something fails. Dropping it shuts down.
async fn up(options: Up) -> Result<(), Failure> {
    let destination = options.kubeconfig.as_deref().map(Destination::claim).transpose()?;
    let plane = options.launcher.start(ControlPlane::builder()).await?;
    let published = destination.map(|destination| destination.publish(&plane)).transpose()?;
    let kubeconfig = published.as_ref().map_or(plane.kubeconfig_path(), |file| file.path());

    match options.output {
        Format::Text => output::result(output::export_line(kubeconfig)),
        Format::Json => output::result(json!({
            "kubeconfig": kubeconfig.to_string_lossy(),
            "server": plane.config().cluster_url.to_string().trim_end_matches('/'),
            "etcd": plane.etcd_url(),
            "pids": {
                "etcd": plane.pids().etcd,
                "apiServer": plane.pids().api_server,
                "controllerManager": plane.pids().controller_manager,
            },
        })),
    }
    output::progress("ready; Ctrl-C stops it");
    loop {
        plane.check()?;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
