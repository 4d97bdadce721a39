//! Results go to stdout, everything else to stderr. A closed pipe is never a panic.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

/// How results are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// For people.
    Text,
    /// One JSON object per line.
    Json,
}

pub(crate) fn result(text: impl Display) {
    let _ = io::stdout().write_all(format!("{text}\n").as_bytes());
}

/// One write per line, so that it does not interleave with the operator's logs.
pub(crate) fn progress(text: impl Display) {
    let _ = io::stderr().write_all(format!("kubewright: {text}\n").as_bytes());
}

pub(crate) fn error(text: impl Display) {
    progress(format_args!("error: {text}"));
}

/// The line to paste into a shell so that kubectl uses `kubeconfig`.
pub(crate) fn export_line(kubeconfig: &Path) -> String {
    let path = kubeconfig.to_string_lossy();
    if path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        format!("export KUBECONFIG={path}")
    } else {
        format!("export KUBECONFIG='{}'", path.replace('\'', r"'\''"))
    }
}
