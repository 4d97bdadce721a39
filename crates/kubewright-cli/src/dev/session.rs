//! Keeps a control plane, an operator and its samples in step with the user's files.

use std::{path::PathBuf, time::Duration};

use kubewright_testenv::{ControlPlane, process::Scratch};

use super::{
    Options,
    cluster::{Cluster, Crd, Verdict},
    operator::{self, Operator},
    project::{Change, Package, Watcher, samples},
    report,
};
use crate::{
    Failure,
    documents::Document,
    kubeconfig::{Destination, Published},
    output::{self, Format},
};

pub(super) struct Session {
    options: Options,
    package: Package,
    // Dropped in this order: each needs the ones after it.
    operator: Option<Operator>,
    cluster: Option<(Published, Cluster)>,
    folder: Scratch,
}

impl Session {
    pub(super) fn new(options: Options) -> Result<Self, Failure> {
        let package = Package::find(options.package.as_deref())?;
        let folder =
            Scratch::new().map_err(|error| Failure::new(format!("cannot make a temporary folder: {error}")))?;
        Ok(Self { options, package, operator: None, cluster: None, folder })
    }

    /// One round, in which anything that goes wrong is the result.
    pub(super) async fn once(&mut self) -> Result<(), Failure> {
        // Read first: a typo should not cost a build.
        let samples = samples::read(&self.package.samples())?;
        let binary = self.package.build().await?;
        self.deploy(binary).await?;
        self.apply(&samples).await?;
        self.settle().await
    }

    /// A round per edit. Mistakes are reported and waited out; only losing the control plane ends it.
    pub(super) async fn watch(&mut self) -> Result<(), Failure> {
        let mut watcher = Watcher::new(&self.package);
        let mut change = Change::Sources;
        loop {
            let mut deployed = false;
            if change == Change::Sources {
                let built = self.package.build().await;
                watcher.follow(&self.package, built.as_deref().ok());
                match async { self.deploy(built?).await }.await {
                    Ok(restarted) => deployed = restarted,
                    Err(failure) if self.operator.is_some() => {
                        output::error(format_args!("{failure}; the previous build keeps running"));
                    }
                    Err(failure) => output::error(failure),
                }
            }
            let applied = async { self.apply(&samples::read(&self.package.samples())?).await }.await;
            let applied = applied.inspect_err(|failure| output::error(failure)).unwrap_or(false);
            change = tokio::select! {
                change = watcher.changed() => change,
                failure = self.observe(deployed || applied) => return Err(failure),
            };
        }
    }

    pub(super) async fn stop_operator(&mut self) {
        if let Some(operator) = &mut self.operator {
            operator.stop().await;
        }
        self.operator = None;
    }

    /// Installs the binary's CRDs and runs it. Returns false if it is running already.
    async fn deploy(&mut self, binary: PathBuf) -> Result<bool, Failure> {
        if self.operator.as_mut().is_some_and(|operator| operator.is_running(&binary)) {
            return Ok(false);
        }
        self.install(operator::crds(&binary).await?).await?;
        self.stop_operator().await;
        output::progress(format_args!("running {}", self.package.name));
        self.operator = Some(Operator::start(&binary, &self.kubeconfig())?);
        Ok(true)
    }

    async fn install(&mut self, crds: Vec<Crd>) -> Result<(), Failure> {
        if let Some((_, cluster)) = &mut self.cluster {
            match cluster.replace_crds(&crds).await {
                Ok(()) => return Ok(()),
                // A new scope, or a stored version removed: only an empty cluster takes that.
                Err(failure) => output::progress(format_args!("{failure}; trying on an empty cluster")),
            }
        }
        let plane = self.options.launcher.start(ControlPlane::builder().crds(crds.clone())).await?;
        self.stop_operator().await;
        self.cluster = None;
        let kubeconfig = Destination::claim(&self.kubeconfig())?.publish(&plane)?;
        self.cluster = Some((kubeconfig, Cluster::new(plane, crds)?));
        self.print_export_line();
        Ok(())
    }

    /// Returns whether any sample was new or changed.
    async fn apply(&mut self, samples: &[Document]) -> Result<bool, Failure> {
        let Some((_, cluster)) = &mut self.cluster else {
            return Ok(false);
        };
        if samples.is_empty() {
            output::progress(format_args!("no samples in {}", self.package.samples().display()));
        }
        cluster.apply(samples).await
    }

    /// Waits for the samples to settle, and prints them whether or not they do.
    async fn settle(&mut self) -> Result<(), Failure> {
        let (Some((kubeconfig, cluster)), Some(operator)) = (&self.cluster, &mut self.operator) else {
            return Ok(());
        };
        let timeout = Duration::from_secs(self.options.timeout.into());
        let (objects, verdict) = tokio::select! {
            biased;
            failure = operator.exit() => {
                self.operator = None;
                return Err(failure);
            }
            outcome = cluster.settle(timeout) => outcome?,
        };
        report::print(self.options.output, &objects, &verdict, kubeconfig.path());
        match verdict {
            Verdict::Settled => Ok(()),
            Verdict::Failed(problems) => {
                Err(Failure::new(format!("the operator failed to reconcile:\n  {}", problems.join("\n  "))))
            }
            Verdict::Unsettled(problems) => Err(Failure::new(format!(
                "the samples did not settle in {timeout:?} (--timeout allows longer):\n  {}",
                problems.join("\n  ")
            ))),
        }
    }

    /// What happens between edits. Returns only when the control plane has died.
    async fn observe(&mut self, changed: bool) -> Failure {
        if changed {
            if let Err(failure) = self.settle().await {
                output::error(failure);
            }
            self.print_export_line();
        }
        output::progress("watching for changes; Ctrl-C stops");
        loop {
            if let Some(Err(failure)) = self.cluster.as_ref().map(|(_, cluster)| cluster.check()) {
                return failure;
            }
            if let Some(Err(failure)) = self.operator.as_mut().map(Operator::check) {
                output::error(format_args!("{failure}; it starts again when a source file changes"));
                self.operator = None;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// One path for the whole run, so that the user's shell survives a change of control plane.
    fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    fn print_export_line(&self) {
        let line = output::export_line(&self.kubeconfig());
        match self.options.output {
            Format::Text => output::result(line),
            Format::Json => output::progress(line),
        }
    }
}
