//! Runs cargo, and reads its machine-readable output.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde::Deserialize;

use crate::{Failure, dev::process::capture};

/// What `cargo run` tells a program about its own package. Some build scripts (ring's, for one)
/// rerun when these change, so passing them on would rebuild half of the dependencies.
const RUN_VARIABLES: [&str; 6] =
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_NAME", "CARGO_PRIMARY_PACKAGE", "OUT_DIR"];

#[derive(Deserialize)]
pub(super) struct Workspace {
    pub(super) packages: Vec<Member>,
    pub(super) workspace_root: PathBuf,
    pub(super) target_directory: PathBuf,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub(super) name: String,
    pub(super) manifest_path: PathBuf,
    pub(super) default_run: Option<String>,
    pub(super) dependencies: Vec<Dependency>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub(super) path: Option<PathBuf>,
    pub(super) kind: Option<String>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

impl Member {
    pub(super) fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    pub(super) fn binaries(&self) -> Vec<&str> {
        self.targets.iter().filter(|target| target.kind == ["bin"]).map(|target| &*target.name).collect()
    }
}

/// The workspace around `folder`, without resolving dependencies.
pub(super) fn workspace(folder: &Path) -> Result<Workspace, Failure> {
    let output = cargo()
        .args(["metadata", "--no-deps", "--format-version", "1"])
        .current_dir(folder)
        .output()
        .map_err(|error| Failure::new(format!("cannot run cargo: {error}; is it on PATH?")))?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(Failure::input(format!(
            "cannot read the cargo project: {}",
            cause.trim().trim_start_matches("error: ")
        )));
    }
    serde_json::from_slice(&output.stdout)
        .map_err(|error| Failure::new(format!("cannot read `cargo metadata`: {error}")))
}

/// Builds one binary, with cargo's usual output on stderr, and returns its path.
pub(super) async fn build(package: &str, manifest: &Path, binary: &str) -> Result<PathBuf, Failure> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }

    let mut command = cargo();
    command.args(["build", "--message-format", "json-render-diagnostics", "--bin", binary]);
    let messages = capture(command.arg("--manifest-path").arg(manifest).args(["--package", package]))
        .await
        .map_err(|error| Failure::new(format!("{package} did not build ({error})")))?;
    messages
        .rsplit(|&byte| byte == b'\n')
        .find_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .map(|artifact| artifact.executable)
        .ok_or_else(|| Failure::new(format!("cargo built no executable for {package}")))
}

/// The local files that went into `binary`, from the dep-info file that cargo leaves beside it.
pub(super) fn inputs(binary: &Path) -> Vec<PathBuf> {
    let rule = fs::read_to_string(binary.with_added_extension("d")).unwrap_or_default();
    let rule = rule.replace("\\ ", "\0");
    rule.split_ascii_whitespace().skip(1).map(|path| path.replace('\0', " ").into()).collect()
}

fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        if RUN_VARIABLES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command
}
