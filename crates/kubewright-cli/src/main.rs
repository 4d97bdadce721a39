//! The `kubewright` command.

mod dev;
mod documents;
mod env;
mod failure;
mod kubeconfig;
mod output;
mod signals;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// Develop Kubernetes operators in Rust.
#[derive(Parser)]
#[command(name = "kubewright", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an operator and its samples on a local control plane, restarting it as you edit.
    Dev(dev::Options),
    /// Manage local control planes.
    #[command(subcommand)]
    Env(env::Command),
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output::error(&failure);
            failure.exit_code()
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Failure::new(format!("cannot start the async runtime: {error}")))?;
    let result = runtime.block_on(async {
        match command {
            Command::Dev(options) => dev::run(options).await,
            Command::Env(command) => env::run(command).await,
        }
    });
    // Ctrl-C during a download must not wait for the download.
    runtime.shutdown_background();
    result
}
