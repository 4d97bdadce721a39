//! Logs on stderr, by the flags that Go operators have.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(clap::Args)]
pub(super) struct LogFlags {
    /// The lowest level to log: debug, info, warn or error. $RUST_LOG, if set, wins [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<LevelFilter>,
    /// The format of the log [default: console on a terminal, otherwise json]
    #[arg(long, value_name = "FORMAT")]
    zap_encoder: Option<Encoder>,
    /// Default to the console format and the debug level
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    zap_devel: Option<bool>,
}

/// To zap, a positive number is a verbosity beyond info.
fn level(text: &str) -> Result<LevelFilter, &'static str> {
    match text.parse::<u8>() {
        Ok(0) => Ok(LevelFilter::INFO),
        Ok(_) => Ok(LevelFilter::DEBUG),
        Err(_) => text.parse().map_err(|_| "use debug, info, warn or error"),
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Encoder {
    Console,
    Json,
}

impl LogFlags {
    /// Does nothing if the program has installed a subscriber of its own.
    pub(super) fn install(&self) {
        let is_devel = self.zap_devel == Some(true);
        let level = self.zap_log_level.unwrap_or(if is_devel { LevelFilter::DEBUG } else { LevelFilter::INFO });
        // kube logs every failed request without naming it; the SDK reports the ones that matter.
        let quiet = [("hyper_util", LevelFilter::ERROR), ("rustls", LevelFilter::ERROR), ("tower", LevelFilter::ERROR)];
        let filter = Targets::new().with_default(level).with_targets(quiet);
        let filter = filter.with_target("kube_client::client::builder", LevelFilter::OFF);
        let chosen = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|text| text.parse().ok());
        let registry = tracing_subscriber::registry().with(chosen.unwrap_or(filter));

        let is_terminal = stderr().is_terminal();
        let logs = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
        let default = if is_devel || is_terminal { Encoder::Console } else { Encoder::Json };
        let _ = match self.zap_encoder.unwrap_or(default) {
            Encoder::Console => {
                registry.with(logs.with_ansi(is_terminal && std::env::var_os("NO_COLOR").is_none())).try_init()
            }
            Encoder::Json => registry.with(logs.json().flatten_event(true).with_span_list(false)).try_init(),
        };
    }
}
