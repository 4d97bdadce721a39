//! A user's project in a temporary folder: a workspace, and a path dependency outside it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Run, TestResult, kubectl, kubewright};

pub(crate) const WIDGET: &str = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: shop\nspec:\n  size: 7\n";
pub(crate) const NOTE: &str = "apiVersion: example.com/v1\nkind: Note\nmetadata:\n  name: memo\n";

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new(sample: &str) -> TestResult<Self> {
        let project = Self(tempfile::Builder::new().prefix("my project ").tempdir()?);
        project.write("../Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['widgets', 'tool']")?;
        project.write("Cargo.toml", &(manifest("widgets") + "[dependencies]\nlabel.path = '../../label'"))?;
        project.write("src/main.rs", include_str!("fixture/operator.rs"))?;
        project.write("crds.yaml", include_str!("fixture/crds.yaml"))?;
        project.write("samples/sample.yaml", sample)?;
        project.write("../tool/Cargo.toml", &manifest("tool"))?;
        project.write("../tool/src/main.rs", "fn main() {}")?;
        project.write("../../label/Cargo.toml", &manifest("label"))?;
        project.write("../../label/src/lib.rs", r#"pub const LABEL: &str = "one";"#)?;
        Ok(project)
    }

    /// `name` is relative to the operator's package.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("workspace/widgets").join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> TestResult {
        fs::create_dir_all(self.path(""))?;
        fs::create_dir_all(self.path(name).parent().ok_or("no folder")?)?;
        Ok(fs::write(self.path(name), text)?)
    }

    pub(crate) fn edit(&self, name: &str, from: &str, to: &str) -> TestResult {
        let text = fs::read_to_string(self.path(name))?;
        assert!(text.contains(from), "no {from:?} in {name}");
        self.write(name, &text.replacen(from, to, 1))
    }

    /// Runs at the workspace's root, with a target folder whose lock nothing else holds.
    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = kubewright(args);
        command.current_dir(self.path(".."));
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            command.env(name, self.0.path().join("target"));
        }
        command
    }

    pub(crate) fn run(&self, args: &str) -> TestResult<Run> {
        Run::start(&mut self.command(args))
    }
}

fn manifest(name: &str) -> String {
    format!("[package]\nname = '{name}'\nedition = '2024'\n")
}

/// The path in the `export` line that `run` has printed.
pub(crate) fn kubeconfig(run: &Run) -> TestResult<PathBuf> {
    let output = run.stdout() + &run.stderr();
    let path = output.lines().find_map(|line| line.split_once("export KUBECONFIG="));
    Ok(path.ok_or("no KUBECONFIG line")?.1.trim_matches('\'').into())
}

/// Ends a pass over the widget as an operator would, with `Ready=False` for `reason`.
pub(crate) fn report(kubeconfig: &Path, reason: &str) -> TestResult {
    let ready = json!({"type": "Ready", "status": "False", "reason": reason, "message": "no disk"});
    let patch = json!({"status": {"observedGeneration": 1, "conditions": [ready]}}).to_string();
    kubectl(kubeconfig, &["patch", "widget/shop", "--subresource=status", "--type=merge", "-p", &patch]).map(drop)
}
