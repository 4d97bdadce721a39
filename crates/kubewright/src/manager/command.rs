//! The command line of an operator's binary.

use std::{
    io::{ErrorKind, Write, stdout},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Operator, kubeconfig::ClusterFlags, logging::LogFlags, operator::Parts};
use crate::{Client, Failure};

const UNUSABLE_INPUT: u8 = 2;

#[derive(Parser)]
enum Command {
    /// Run the controllers until SIGINT or SIGTERM
    Run {
        #[command(flatten)]
        cluster: ClusterFlags,
        #[command(flatten)]
        logs: LogFlags,
    },
    /// Print the CRDs; no cluster is needed
    Crds {
        /// The format
        #[arg(long, short, default_value = "yaml")]
        output: Format,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

impl<S: Send + Sync + 'static> Operator<S> {
    /// The whole of an operator's `main`, with the subcommands `run` and `crds`. It makes its own tokio
    /// runtime, so `main` must not be async.
    pub fn main(self) -> ExitCode {
        main(self.parts)
    }
}

fn main(parts: Parts) -> ExitCode {
    let arguments = Command::command().about(format!("The Kubernetes operator {}", parts.name)).get_matches();
    let result = match Command::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit()) {
        Command::Crds { output } => print_crds(&parts, output).map(|()| ExitCode::SUCCESS),
        Command::Run { cluster, logs } => {
            logs.install();
            in_runtime(run(parts, cluster))
        }
    };
    result.unwrap_or_else(|failure| fail(&failure, ExitCode::FAILURE))
}

fn fail(failure: &Failure, code: ExitCode) -> ExitCode {
    eprintln!("error: {failure}");
    code
}

fn print_crds(parts: &Parts, format: Format) -> Result<(), Failure> {
    let mut crds = serde_json::to_value(parts.definitions()?)?;
    crds.sort_all_objects();
    let text = match format {
        Format::Json => format!("{:#}\n", serde_json::json!({"apiVersion": "v1", "items": crds, "kind": "List"})),
        Format::Yaml => {
            let documents =
                crate::json::items(&crds).iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(crd)?)));
            documents.collect::<Result<String, Failure>>()?
        }
    };
    match stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn in_runtime(work: impl Future<Output = Result<ExitCode, Failure>>) -> Result<ExitCode, Failure> {
    if tokio::runtime::Handle::try_current().is_ok() {
        return Err("`Operator::main` makes its own runtime; remove `#[tokio::main]`, or use `Operator::start`".into());
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // A pass that blocks its thread must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn run(parts: Parts, cluster: ClusterFlags) -> Result<ExitCode, Failure> {
    let mut signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let connect = async {
        let config = cluster.load().await?;
        Ok((config.cluster_url.to_string(), Client::from_config(config, "")?))
    };
    let (server, client) = match connect.await {
        Ok(connected) => connected,
        Err(failure) => return Ok(fail(&failure, UNUSABLE_INPUT.into())),
    };
    tracing::info!(operator = parts.name, server, "starting");
    let mut running = tokio::select! {
        running = parts.start(client.kube()) => running?,
        () = signalled(&mut signals) => return Ok(ExitCode::SUCCESS),
    };
    tokio::select! {
        () = signalled(&mut signals) => {}
        crash = running.crashed() => return Err(format!("the operator cannot go on, because its {crash}").into()),
    }
    tracing::info!("shutting down; a second signal exits at once");
    tokio::select! {
        is_drained = running.shutdown() => Ok(if is_drained { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        () = signalled(&mut signals) => Ok(ExitCode::FAILURE),
    }
}

async fn signalled([interrupt, terminate]: &mut [Signal; 2]) {
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
}
