//! The per-user cache: one folder per version and platform, which appears whole or not at all.

use std::{
    env,
    fs::{self, File, TryLockError},
    io,
    path::{self, Path, PathBuf},
};

use super::{Version, missing_from, path_setting, platform, progress};
use crate::Error;

/// Returns the entry's `bin` folder. If there is none, `fill` gets an empty staging folder and
/// returns the folder within it that becomes the entry. Other processes wait meanwhile.
pub(super) fn get_or_fill(
    version: Version,
    fill: impl FnOnce(&Path) -> Result<PathBuf, Error>,
) -> Result<PathBuf, Error> {
    let root = root().map_err(Error::io("find the cache folder"))?.join("k8s");
    let name = format!("{version}-{}", platform());
    let entry = root.join(&name);
    let bin = entry.join("bin");
    if missing_from(&bin).is_none() {
        return Ok(bin);
    }

    let unwritable = || Error::io(format!("write to the cache {} (KUBEWRIGHT_CACHE_DIR moves it)", root.display()));
    fs::create_dir_all(&root).map_err(unwritable())?;
    let _lock = lock(&root.join(format!("{name}.lock"))).map_err(unwritable())?;
    if missing_from(&bin).is_none() {
        return Ok(bin);
    }

    // A fixed name, so that what a killed download left behind is cleared by the next one.
    let staging = root.join(format!("{name}.partial"));
    remove(&staging).and_then(|()| fs::create_dir(&staging)).map_err(unwritable())?;
    let result = fill(&staging)
        .and_then(|filled| remove(&entry).and_then(|()| fs::rename(filled, &entry)).map_err(unwritable()));
    let _ = remove(&staging);
    result?;
    progress(format_args!("Kubernetes {version} is cached in {}", entry.display()));
    Ok(bin)
}

fn root() -> io::Result<PathBuf> {
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    path_setting("KUBEWRIGHT_CACHE_DIR")
        .or_else(|| Some(path_setting("XDG_CACHE_HOME")?.join("kubewright")))
        .or_else(|| Some(env::home_dir()?.join(in_home).join("kubewright")))
        .ok_or_else(|| io::Error::other("there is no home folder; set KUBEWRIGHT_CACHE_DIR"))
        .and_then(path::absolute)
}

/// The kernel releases the lock when its holder dies, so none is ever stale.
fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress(format_args!("waiting for another download of the Kubernetes binaries"));
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
