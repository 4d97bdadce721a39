//! Puts a control plane's kubeconfig where the user asked, without harming what is there.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpStream},
    path::{self, Path, PathBuf},
    time::Duration,
};

use kube::config::Kubeconfig;
use kubewright_testenv::ControlPlane;
use tempfile::NamedTempFile;

use crate::Failure;

/// What the launcher calls its cluster, user and context.
const NAME: &str = "kubewright";

/// A path with nothing at it, in a folder we can write to.
pub(crate) struct Destination {
    path: PathBuf,
}

impl Destination {
    /// Clears `path` if it is empty or left by an earlier run, so that the file's existence means
    /// "ready". Anything else there is refused.
    pub(crate) fn claim(path: &Path) -> Result<Self, Failure> {
        let refused = |cause| Failure::input(format!("cannot write the kubeconfig to {}: {cause}", path.display()));
        if path == Path::new("-") {
            return Err(refused(io::Error::other("--kubeconfig needs a file's name")));
        }
        let destination = Self { path: path::absolute(path).map_err(refused)? };
        destination.clear().and_then(|()| destination.draft()).map_err(refused)?;
        Ok(destination)
    }

    /// Makes the file appear, whole and with mode 0600.
    pub(crate) fn publish(self, plane: &ControlPlane) -> Result<Published, Failure> {
        let write = || {
            let mut draft = self.draft()?;
            io::copy(&mut fs::File::open(plane.kubeconfig_path())?, &mut draft)?;
            draft.persist_noclobber(&self.path).map_err(|error| error.error)
        };
        write().map_err(|error| {
            Failure::new(format!("cannot write the kubeconfig to {}: {error}", self.path.display()))
        })?;
        Ok(Published { port: launcher_port(&self.path), path: self.path })
    }

    fn clear(&self) -> io::Result<()> {
        let file = match fs::symlink_metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            other => other?,
        };
        let refuse = |why| Err(io::Error::other(why));
        if !file.is_file() {
            return refuse("it exists and is not a regular file; choose another path");
        }
        if file.len() > 0 {
            let Some(port) = launcher_port(&self.path) else {
                return refuse("it holds something that kubewright did not write; choose another path, or remove it");
            };
            let address = (Ipv4Addr::LOCALHOST, port).into();
            if TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok() {
                return refuse("its control plane is still running; stop that, or choose another path");
            }
        }
        fs::remove_file(&self.path)
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs::create_dir_all(folder)?;
        NamedTempFile::new_in(folder)
    }
}

/// A kubeconfig that is removed on drop, unless the user has since put other clusters in it.
pub(crate) struct Published {
    path: PathBuf,
    port: Option<u16>,
}

impl Published {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        if self.port.is_some() && launcher_port(&self.path) == self.port {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The API server's port, if the file describes one of our control planes and nothing more.
/// Judged by content, because `kubectl config` rewrites the file and would drop a marker comment.
fn launcher_port(path: &Path) -> Option<u16> {
    let config = Kubeconfig::read_from(path).ok()?;
    let ([cluster], [user], [context]) = (&config.clusters[..], &config.auth_infos[..], &config.contexts[..]) else {
        return None;
    };
    if [&cluster.name, &user.name, &context.name] != [NAME; 3] {
        return None;
    }
    cluster.cluster.as_ref()?.server.as_ref()?.strip_prefix("https://127.0.0.1:")?.parse().ok()
}
