//! An observer's command line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kube::{Config, config::Kubeconfig};

/// How many reconciles run at once. It is Kubewright's default, and the peers are set to it.
pub const WORKERS: u16 = 8;

/// The kinds that can be observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Pods.
    Pods,
    /// Small custom resources.
    Widgets,
    /// Secrets with random data.
    Secrets,
}

impl Kind {
    /// The name on the command line and in URLs.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Pods => "pods",
            Self::Widgets => "widgets",
            Self::Secrets => "secrets",
        }
    }
}

/// Watches one kind and answers the benchmark's commands on standard input.
#[derive(clap::Parser)]
pub struct Options {
    /// The kubeconfig of the benchmark's control plane
    #[arg(long)]
    pub kubeconfig: PathBuf,
    /// What to watch
    #[arg(long)]
    pub kind: Kind,
    /// How many objects were loaded
    #[arg(long)]
    pub objects: usize,
    /// Watch only this namespace
    #[arg(long)]
    pub namespace: Option<String>,
    /// How long each reconcile sleeps
    #[arg(long, default_value_t = 0)]
    pub sleep_ms: u64,
    /// The server can stream lists. Only kube-rs needs telling
    #[arg(long)]
    pub streaming: bool,
    /// Set up for the read commands. Only controller-runtime needs telling
    #[arg(long)]
    pub reads: bool,
    /// Use Kubewright's `keep_decoded`
    #[arg(long)]
    pub keep_decoded: bool,
}

/// Connection settings from that file alone, whatever the environment says.
pub async fn connect(kubeconfig: &Path) -> Result<Config> {
    let mut config = Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?;
    config.proxy_url = None;
    Ok(config)
}
