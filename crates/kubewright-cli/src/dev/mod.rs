//! `kubewright dev`: an operator and its samples on a local control plane.
//!
//! [`project`] is the user's files, [`cluster`] what is made of them on the API server, and
//! [`Session`] keeps the second in step with the first.

mod cluster;
mod operator;
mod process;
mod project;
mod report;
mod session;

use crate::{Failure, env::Launcher, output::Format, signals::Signals};
use session::Session;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The operator's cargo package [default: the one in the current folder]
    #[arg(long, short)]
    package: Option<String>,
    /// Exit when the samples have settled
    #[arg(long)]
    once: bool,
    /// How long the samples get to settle
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    launcher: Launcher,
    /// How to print what was created
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

pub(crate) async fn run(options: Options) -> Result<(), Failure> {
    let mut signals = Signals::catch()?;
    let once = options.once;
    let mut session = Session::new(options)?;
    let result = tokio::select! {
        result = async { if once { session.once().await } else { session.watch().await } } => result,
        () = signals.next() => match once {
            true => Err(Failure::new("interrupted before the samples settled")),
            false => Ok(()),
        },
    };
    // The operator stops while its API server is still there. A further signal skips the wait.
    tokio::select! {
        () = session.stop_operator() => {}
        () = signals.next() => {}
    }
    result
}
