//! Finds etcd and the Kubernetes binaries, downloading them once per user if need be.

mod archive;
mod cache;
mod conda;
mod version;

use std::{
    env, fmt,
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use crate::Error;
use version::Version;

pub(crate) const ETCD: &str = "etcd";
pub(crate) const API_SERVER: &str = "kube-apiserver";
pub(crate) const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub(crate) const KUBECTL: &str = "kubectl";

const REQUIRED: [&str; 2] = [ETCD, API_SERVER];
const ALL: [&str; 4] = [ETCD, API_SERVER, CONTROLLER_MANAGER, KUBECTL];

/// A folder that holds etcd and kube-apiserver, and perhaps kube-controller-manager and kubectl.
#[derive(Clone, Debug)]
pub struct Binaries {
    folder: PathBuf,
}

impl Binaries {
    /// Takes the binaries from `KUBEBUILDER_ASSETS`, else the per-user cache, else conda-forge,
    /// else the envtest release archive. A download blocks, and shows its progress on stderr.
    ///
    /// `version` is like `1.34` or `1.34.3`. It defaults to `KUBEWRIGHT_K8S_VERSION`, then to 1.34.
    pub fn find(version: Option<&str>) -> Result<Self, Error> {
        let from_env = setting("KUBEWRIGHT_K8S_VERSION");
        let version = version.or(from_env.as_deref()).map_or(Ok(Version::DEFAULT), str::parse)?;
        match path_setting("KUBEBUILDER_ASSETS") {
            Some(folder) => Self::in_folder(folder),
            None => Self::in_folder(cache::get_or_fill(version, |into| download(version, into))?),
        }
    }

    /// Takes the binaries from `folder`.
    pub fn in_folder(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let folder = path::absolute(folder).map_err(Error::io(format!("resolve {folder:?}")))?;
        match missing_from(&folder) {
            Some(name) => Err(Error::MissingBinary { name, folder }),
            None => Ok(Self { folder }),
        }
    }

    /// The folder, as `KUBEBUILDER_ASSETS` would name it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn path(&self, name: &'static str) -> Result<PathBuf, Error> {
        Some(self.folder.join(name))
            .filter(|path| path.is_file())
            .ok_or_else(|| Error::MissingBinary { name, folder: self.folder.clone() })
    }
}

/// Tries each source in a folder of its own under `staging`; returns the one with a full `bin`.
fn download(version: Version, staging: &Path) -> Result<PathBuf, Error> {
    let mut causes = Vec::new();
    match conda::install(version, &staging.join("conda")) {
        Some(Ok(prefix)) => return Ok(prefix),
        Some(Err(cause)) => {
            progress(format_args!("{cause}; trying the envtest release archive"));
            causes.push(format!("conda-forge: {cause}"));
        }
        None => causes.push("conda-forge: no micromamba, mamba or conda on PATH".to_owned()),
    }
    archive::install(version, &staging.join("archive")).map_err(|cause| {
        causes.push(format!("envtest archive: {cause}"));
        Error::Download { version: version.to_string(), causes }
    })
}

fn missing_from(folder: &Path) -> Option<&'static str> {
    REQUIRED.into_iter().find(|name| !folder.join(name).is_file())
}

/// An environment variable. Empty counts as unset: that is what a failed `$(...)` leaves.
fn path_setting(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn setting(name: &str) -> Option<String> {
    path_setting(name).map(|value| value.to_string_lossy().into_owned())
}

/// Not `eprintln!`: the test harness would capture that, and a first run would seem to hang.
fn progress(message: fmt::Arguments<'_>) {
    let _ = io::stderr().write_all(format!("kubewright: {message}\n").as_bytes());
}

/// This machine as Go names it, such as `linux-amd64`.
fn platform() -> String {
    let os = match env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let arch = match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    format!("{os}-{arch}")
}
