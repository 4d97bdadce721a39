//! A temporary folder tied to this process's life.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    process::Stdio,
};

use super::watchdog::Watchdog;

/// A private (0700) temporary folder, removed when this value is dropped or this process ends.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    watchdog: Watchdog,
}

impl Scratch {
    /// Makes a folder under the system's temporary directory.
    pub fn new() -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("kubewright-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let path = path::absolute(folder.path())?;
        let watchdog = Watchdog::start(r#"rm -rf -- "$1""#, path.as_os_str())?;
        let _ = folder.keep();
        Ok(Self { path, watchdog })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Standard input for a child that writes here. If we are killed, the folder is removed only
    /// after that child is dead too, so it cannot put files back.
    pub(crate) fn hold(&self) -> io::Result<Stdio> {
        self.watchdog.hold()
    }
}
