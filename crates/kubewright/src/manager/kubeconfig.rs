//! Finds the cluster as Go operators do.

use std::path::PathBuf;

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::Failure;

#[derive(clap::Args)]
pub(super) struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, then the pod's service account, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub(super) async fn load(self) -> Result<Config, Failure> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (source, kubeconfig) = match (self.kubeconfig, variable("KUBECONFIG")) {
            (Some(path), _) => (path.display().to_string(), Kubeconfig::read_from(path)),
            (None, Some(paths)) => (paths, Kubeconfig::read()),
            (None, None) => match Config::incluster() {
                Ok(config) => return Ok(config),
                Err(_) => ("~/.kube/config".into(), Kubeconfig::read()),
            },
        };
        let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
        let config = async { Config::from_custom_kubeconfig(kubeconfig?, &options).await };
        config.await.map_err(|error| {
            // The parser's message goes on to quote the file, credentials included.
            let cause = Failure::from(error).to_string();
            let cause = cause.lines().next().unwrap_or_default();
            format!("cannot use kubeconfig {source}: {cause}; choose a working one with --kubeconfig and --context")
                .into()
        })
    }
}
