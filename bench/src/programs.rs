//! The contenders, and how their programs are built and started.

use std::{
    fmt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

const GO_MODULE: &str = "bench/controller-runtime";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum Contender {
    Kubewright,
    KubeRs,
    ControllerRuntime,
}

impl Contender {
    pub(crate) const ALL: [Self; 3] = [Self::Kubewright, Self::KubeRs, Self::ControllerRuntime];

    /// Builds this contender's operator alone, from the workspace at `root`, as in day-to-day development.
    pub(crate) fn development_build(self, root: &Path) -> Command {
        let output = root.join("target");
        let cargo = |selection: &[&str]| {
            let mut command = cargo(&["build", "--quiet"]);
            command.args(selection).current_dir(root);
            command.env("CARGO_TARGET_DIR", &output).env("CARGO_BUILD_BUILD_DIR", &output).env("RUSTC_WRAPPER", "");
            command
        };
        match self {
            Self::Kubewright => cargo(&["-p", "databaseset-operator"]),
            Self::KubeRs => cargo(&["-p", "kube-rs-operator", "--features", "program"]),
            Self::ControllerRuntime => {
                let mut command = go_build(root, &output.join("operator"), &["./operator"]);
                command.env("GOCACHE", output.join("go"));
                command
            }
        }
    }

    /// The file with the operator's reconciler, from the workspace root.
    pub(crate) fn reconciler_source(self) -> &'static str {
        match self {
            Self::Kubewright => "examples/databaseset-operator/src/main.rs",
            Self::KubeRs => "bench/kube-rs-operator/src/main.rs",
            Self::ControllerRuntime => "bench/controller-runtime/operator/main.go",
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Kubewright => "Kubewright",
            Self::KubeRs => "kube-rs",
            Self::ControllerRuntime => "controller-runtime",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Allocator {
    Mimalloc,
    System,
}

/// Where the sources and the built programs are.
pub(crate) struct Programs {
    pub(crate) root: PathBuf,
    target: PathBuf,
}

impl Programs {
    pub(crate) fn locate() -> Result<Self> {
        let root = std::env::current_dir()?;
        ensure!(root.join(GO_MODULE).is_dir(), "start the benchmark at the root of the Kubewright workspace");
        let metadata = output_of(&mut cargo(&["metadata", "--no-deps", "--format-version", "1"]))?;
        let metadata: serde_json::Value = serde_json::from_slice(&metadata)?;
        Ok(Self { root, target: metadata["target_directory"].as_str().context("find the target folder")?.into() })
    }

    /// The benchmark's own part of the target folder.
    pub(crate) fn folder(&self) -> PathBuf {
        self.target.join("bench")
    }

    pub(crate) fn build(&self, contenders: &[Contender], allocator: Allocator) -> Result<()> {
        // Always the same packages: another selection would change the dependencies' features and rebuild them.
        let mut rust = cargo(&["build", "--release", "-p", "databaseset-operator"]);
        rust.args(["-p", "kube-rs-operator", "--features", "kube-rs-operator/program"]);
        rust.args(["-p", "bench-observers", "--features", "bench-observers/programs"]);
        if allocator == Allocator::Mimalloc {
            rust.args(["--features", "bench-observers/mimalloc"]);
        }
        output_of(&mut rust)?;
        if contenders.contains(&Contender::ControllerRuntime) {
            std::fs::create_dir_all(self.folder())?;
            eprintln!("Building the Go programs");
            output_of(&mut go_build(&self.root, &self.folder(), &["./observer", "./operator"]))?;
        }
        Ok(())
    }

    pub(crate) fn observer(&self, contender: Contender) -> PathBuf {
        match contender {
            Contender::Kubewright => self.target.join("release/kubewright-observer"),
            Contender::KubeRs => self.target.join("release/kube-rs-observer"),
            Contender::ControllerRuntime => self.folder().join("observer"),
        }
    }

    pub(crate) fn operator(&self, contender: Contender) -> PathBuf {
        match contender {
            Contender::Kubewright => self.target.join("release/databaseset-operator"),
            Contender::KubeRs => self.target.join("release/kube-rs-operator"),
            Contender::ControllerRuntime => self.folder().join("operator"),
        }
    }

    pub(crate) fn run_operator(&self, contender: Contender, kubeconfig: &Path) -> Command {
        let mut command = Command::new(self.operator(contender));
        if contender == Contender::Kubewright {
            command.args(["run", "--kubeconfig"]);
        }
        command.arg(kubeconfig).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }
}

/// Runs a tool to its end, with its messages on our standard error.
pub(crate) fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {:?}; is it installed?", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(output.stdout)
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes this package in the environment. Build scripts that watch those variables would run
    // again whenever the benchmark is started another way.
    let describes_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_us)) {
        command.env_remove(name);
    }
    command.args(arguments);
    command
}

fn go_build(root: &Path, output: &Path, packages: &[&str]) -> Command {
    let mut command = Command::new("go");
    command.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(output).args(packages);
    command.current_dir(root.join(GO_MODULE)).env("CGO_ENABLED", "0");
    command
}
