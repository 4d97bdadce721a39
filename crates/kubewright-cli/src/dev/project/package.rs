//! Which package is the operator, and which folders it is built from.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use super::cargo::{self, Member, Workspace};
use crate::{Failure, output};

pub(crate) struct Package {
    pub(crate) name: String,
    binary: String,
    folder: PathBuf,
    pub(super) workspace_root: PathBuf,
    pub(super) target_folder: PathBuf,
}

impl Package {
    /// The package called `name` in the workspace around the current folder, or the evident one.
    pub(crate) fn find(name: Option<&str>) -> Result<Self, Failure> {
        let here =
            env::current_dir().map_err(|error| Failure::input(format!("cannot read the current folder: {error}")))?;
        let workspace = cargo::workspace(&here)?;
        let member = choose(&workspace, name, &here)?;
        Ok(Self {
            name: member.name.clone(),
            binary: binary(member)?.to_owned(),
            folder: member.folder().to_owned(),
            workspace_root: workspace.workspace_root.clone(),
            target_folder: workspace.target_directory.clone(),
        })
    }

    /// The samples folder, relative if it is below the current one, for the sake of messages.
    pub(crate) fn samples(&self) -> PathBuf {
        let samples = self.folder.join("samples");
        samples.strip_prefix(env::current_dir().unwrap_or_default()).unwrap_or(&samples).to_owned()
    }

    /// Builds the operator and returns its executable.
    pub(crate) async fn build(&self) -> Result<PathBuf, Failure> {
        output::progress(format_args!("building {}", self.name));
        cargo::build(&self.name, &self.folder.join("Cargo.toml"), &self.binary).await
    }

    /// Its own folder and those of its path dependencies, as far as the manifests can be read.
    pub(super) fn source_folders(&self) -> BTreeSet<PathBuf> {
        let mut members = Vec::new();
        let mut folders = BTreeSet::new();
        let mut pending = vec![self.folder.clone()];
        while let Some(folder) = pending.pop() {
            if !folders.insert(folder.clone()) {
                continue;
            }
            let is_here = |member: &&Member| member.folder() == folder;
            if !members.iter().any(|member| is_here(&member)) {
                members.extend(cargo::workspace(&folder).into_iter().flat_map(|other| other.packages));
            }
            let dependencies = members.iter().filter(is_here).flat_map(|member| &member.dependencies);
            pending
                .extend(dependencies.filter(|it| it.kind.as_deref() != Some("dev")).filter_map(|it| it.path.clone()));
        }
        folders
    }
}

fn choose<'a>(workspace: &'a Workspace, name: Option<&str>, here: &Path) -> Result<&'a Member, Failure> {
    let runnable: Vec<_> = workspace.packages.iter().filter(|member| !member.binaries().is_empty()).collect();
    let only = |members: Vec<&'a Member>| members.first().copied().filter(|_| members.len() == 1);
    let chosen = match name {
        Some(name) => runnable.iter().copied().find(|member| member.name == name),
        None => runnable
            .iter()
            .copied()
            .filter(|member| here.starts_with(member.folder()))
            .max_by_key(|member| member.folder())
            .or_else(|| only(runnable.clone()))
            .or_else(|| only(runnable.iter().copied().filter(|it| it.folder().join("samples").is_dir()).collect())),
    };
    chosen.ok_or_else(|| {
        let names = runnable.iter().map(|member| &*member.name).collect::<Vec<_>>().join(", ");
        Failure::input(match name {
            _ if runnable.is_empty() => "no package in this workspace has a binary to run".to_owned(),
            Some(name) => {
                format!("no package with a binary is called {name:?}; choose from: {names}")
            }
            None => {
                format!("say which package is the operator with --package; choose from: {names}")
            }
        })
    })
}

fn binary(member: &Member) -> Result<&str, Failure> {
    match (&member.default_run, &member.binaries()[..]) {
        (Some(binary), _) => Ok(binary),
        (None, [binary]) => Ok(binary),
        (None, binaries) if binaries.contains(&&*member.name) => Ok(&member.name),
        (None, binaries) => Err(Failure::input(format!(
            "{} has several binaries ({}); name the operator with `default-run` in {}",
            member.name,
            binaries.join(", "),
            member.manifest_path.display()
        ))),
    }
}
