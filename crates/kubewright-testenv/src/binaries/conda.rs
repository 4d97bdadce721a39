//! conda-forge as a source. It is preferred because it has kube-controller-manager.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{ALL, Version, missing_from, progress};
use crate::process::Supervised;

/// Installs under `work` and returns the prefix, or `None` if no installer is on `PATH`.
pub(super) fn install(version: Version, work: &Path) -> Option<Result<PathBuf, String>> {
    let path = env::var_os("PATH")?;
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file()))?;
    let result = run(&installer, version.pinned(), work);
    Some(result.map_err(|error| format!("{} failed: {error}", installer.display())))
}

fn run(installer: &Path, version: Version, work: &Path) -> io::Result<PathBuf> {
    progress(format_args!("installing Kubernetes {version} and etcd from conda-forge, once"));
    let prefix = work.join("prefix");
    let packages = work.join("packages");
    fs::create_dir_all(&packages)?;
    let mut command = Command::new(installer);
    command
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .arg(format!("kubernetes-server={version}"))
        .arg(format!("kubernetes-client={version}"))
        .arg("etcd")
        // The packages unpack to several times what we keep; leave none in the user's own cache.
        .env("CONDA_PKGS_DIRS", &packages)
        .env("CONDA_REGISTER_ENVS", "false")
        .env_remove("CONDA_CHANNELS")
        .stdin(Stdio::null())
        .stdout(io::stderr());
    let status = Supervised::spawn(&mut command)?.wait_blocking()?;
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }

    let bin = prefix.join("bin");
    if let Some(name) = missing_from(&bin) {
        return Err(io::Error::other(format!("it did not install {name}")));
    }
    // The rest of the prefix stays, since the binaries may load libraries from it.
    for file in fs::read_dir(bin)? {
        let file = file?;
        if !ALL.iter().any(|name| file.file_name() == *name) {
            fs::remove_file(file.path())?;
        }
    }
    Ok(prefix)
}
