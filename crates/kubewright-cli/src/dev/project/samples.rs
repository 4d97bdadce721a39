//! The objects in a package's `samples/` folder.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{
    Failure,
    documents::{self, Document},
};

/// The objects in the order to apply them: what others depend on, then by file name.
pub(crate) fn read(folder: &Path) -> Result<Vec<Document>, Failure> {
    let mut samples = Vec::new();
    for file in files(folder) {
        let file = file.map_err(|error| Failure::input(format!("cannot read the samples: {error}")))?;
        samples.extend(documents::read(&file)?);
    }
    samples.sort_by_key(|sample| !matches!(&*sample.kind, "Namespace" | "CustomResourceDefinition"));
    Ok(samples)
}

pub(super) fn files(folder: &Path) -> impl Iterator<Item = walkdir::Result<PathBuf>> {
    // Editors leave hidden lock files, some of them dangling links.
    let hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let walk = folder.exists().then(|| WalkDir::new(folder).sort_by_file_name());
    walk.into_iter()
        .flat_map(move |walk| walk.into_iter().filter_entry(move |entry| !hidden(entry.path())))
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
        .filter(|path| path.as_deref().map_or(true, is_sample))
}

fn is_sample(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        // Kubebuilder keeps one among its samples, and it is not an API object.
        && path.file_stem().is_some_and(|stem| stem != "kustomization")
        && !path.is_dir()
}
