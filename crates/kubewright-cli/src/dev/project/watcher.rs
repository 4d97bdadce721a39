//! Notices edits by polling, which also works on network and container mounts.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use walkdir::{DirEntry, WalkDir};

use super::{Package, cargo, samples};

const INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// Sources, and perhaps samples too.
    Sources,
    Samples,
}

/// Differs when a file does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    modified: SystemTime,
    len: u64,
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self { modified: file.modified().ok()?, len: file.len() })
    }
}

type Stamps = BTreeMap<PathBuf, Stamp>;

pub(crate) struct Watcher {
    /// Searched for Rust files and manifests. Other files there, such as logs, do not count.
    folders: BTreeSet<PathBuf>,
    /// Watched whatever their names: `include_str!` and build scripts' inputs.
    files: BTreeSet<PathBuf>,
    target_folder: PathBuf,
    lockfile: PathBuf,
    samples: PathBuf,
    /// Sources and samples as they were at `seen_at`, before the round that is using them.
    seen: (Stamps, Stamps),
    seen_at: SystemTime,
}

impl Watcher {
    pub(crate) fn new(package: &Package) -> Self {
        let in_root = |name| package.workspace_root.join(name);
        let mut watcher = Self {
            folders: package.source_folders(),
            files: ["Cargo.toml", "Cargo.lock", ".cargo/config.toml"].map(in_root).into(),
            target_folder: package.target_folder.clone(),
            lockfile: in_root("Cargo.lock"),
            samples: package.samples(),
            seen: Default::default(),
            seen_at: SystemTime::now(),
        };
        watcher.seen = watcher.look();
        watcher
    }

    /// Widens the watch to what a build has just used. Edits made during the build still count.
    pub(crate) fn follow(&mut self, package: &Package, binary: Option<&Path>) {
        self.folders.extend(package.source_folders());
        let inputs = binary.into_iter().flat_map(cargo::inputs);
        self.files.extend(inputs.filter(|file| !file.starts_with(&self.target_folder)));
        for (path, stamp) in self.look().0 {
            // The build writes the lockfile itself.
            if path == self.lockfile || (stamp.modified < self.seen_at && !self.seen.0.contains_key(&path)) {
                self.seen.0.insert(path, stamp);
            }
        }
    }

    /// Waits for an edit, and then for a pause, so that "save all" is one change.
    pub(crate) async fn changed(&mut self) -> Change {
        let mut previous = self.look();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let (at, now) = (SystemTime::now(), self.look());
            if now == previous && now != self.seen {
                let change = if now.0 == self.seen.0 { Change::Samples } else { Change::Sources };
                (self.seen_at, self.seen) = (at, now);
                return change;
            }
            previous = now;
        }
    }

    fn look(&self) -> (Stamps, Stamps) {
        let wanted = |entry: &DirEntry| {
            let hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
            let cache = entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
            !hidden && !cache && entry.path() != self.target_folder && entry.file_name() != "node_modules"
        };
        let sources = self
            .folders
            .iter()
            .flat_map(|folder| WalkDir::new(folder).into_iter().filter_entry(wanted).flatten())
            .map(DirEntry::into_path)
            .filter(|path| path.ends_with("Cargo.toml") || path.extension().is_some_and(|it| it == "rs"))
            .chain(self.files.iter().cloned());
        (stamps(sources), stamps(samples::files(&self.samples).flatten()))
    }
}

fn stamps(paths: impl Iterator<Item = PathBuf>) -> Stamps {
    paths.filter_map(|path| Stamp::of(&path).map(|stamp| (path, stamp))).collect()
}
