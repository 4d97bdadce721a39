//! What can go wrong while getting, starting or using a control plane.

use std::{fmt, io, path::PathBuf};

/// Why a control plane could not be started or used.
///
/// The message is complete on its own. `Debug` prints it too, because that is what a test
/// shows when it unwraps or returns the error.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The requested Kubernetes version is malformed.
    #[error("{0:?} is not a Kubernetes version; write it as 1.34 or 1.34.3")]
    Version(String),

    /// The folder of binaries lacks one that is needed.
    #[error(
        "{name} is not in {}; put it there, or point KUBEBUILDER_ASSETS at a folder that has it",
        folder.display()
    )]
    MissingBinary {
        /// The program's file name.
        name: &'static str,
        /// Where it was looked for.
        folder: PathBuf,
    },

    /// No source could supply the binaries.
    #[error(
        "cannot get the Kubernetes {version} binaries:\n  {}\nretry, or set KUBEBUILDER_ASSETS \
         to a folder that holds etcd and kube-apiserver",
        causes.join("\n  ")
    )]
    Download {
        /// The version that was asked for.
        version: String,
        /// What went wrong with each source.
        causes: Vec<String>,
    },

    /// A process exited or did not become ready.
    #[error("{process} {problem}; its log ends with:\n{log_tail}")]
    Start {
        /// `etcd`, `kube-apiserver` or `kube-controller-manager`.
        process: &'static str,
        /// What it did in place of becoming ready.
        problem: String,
        /// The last lines it wrote.
        log_tail: String,
    },

    /// The API server refused a CRD, or never served it.
    #[error("cannot install CRD {name}: {problem}")]
    Crd {
        /// The CRD's name.
        name: String,
        /// The server's reason.
        problem: String,
    },

    /// A request to the API server failed.
    #[error("cannot {action}: {cause}")]
    Api {
        /// What the request was for.
        action: &'static str,
        /// The client's error.
        cause: Box<kube::Error>,
    },

    /// The operating system refused something.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done, and to which file.
        action: String,
        /// The system's error.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }

    pub(crate) fn api(action: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |cause| Self::Api { action, cause: Box::new(cause) }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
