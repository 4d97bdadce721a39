//! A running contender.

use std::{
    fs::{self, File},
    process::{ChildStdout, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use kubewright_testenv::process::{Scratch, Supervised};

use crate::{
    gauge::{Gauge, PATIENCE},
    programs::Contender,
};

const THREADS: &str = "2";

/// It is killed when this is dropped.
pub(crate) struct Process {
    pub(crate) contender: Contender,
    pub(crate) started: Instant,
    child: Supervised,
    logs: Scratch,
}

impl Process {
    pub(crate) fn spawn(contender: Contender, mut command: Command) -> Result<Self> {
        let logs = Scratch::new()?;
        // Nothing inherited: no proxy, no other kubeconfig, and no tuning of one contender's runtime.
        command.env_clear().env("TOKIO_WORKER_THREADS", THREADS).env("GOMAXPROCS", THREADS);
        command.stderr(File::create(logs.path().join("stderr"))?);
        let started = Instant::now();
        let child = Supervised::spawn(&mut command).with_context(|| format!("start {:?}", command.get_program()))?;
        Ok(Self { contender, started, child, logs })
    }

    pub(crate) fn gauge(&self) -> Gauge {
        Gauge { pid: self.child.id() }
    }

    pub(crate) fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.child.take_stdout()
    }

    /// Runs `work`, unless the contender exits first or takes too long to `goal`.
    pub(crate) async fn during<T>(&mut self, goal: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let problem = tokio::select! {
            result = tokio::time::timeout(PATIENCE, work) => match result {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => format!("{error:#}"),
                Err(_) => format!("gave up after {PATIENCE:?}"),
            },
            status = self.child.wait() => format!("it ended with {}", status?),
        };
        let log = fs::read_to_string(self.logs.path().join("stderr"))?;
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(10)..].join("\n");
        Err(anyhow!("{} failed to {goal}: {problem}; its log ends:\n{end}", self.contender))
    }
}

/// How long to wait between two looks at something that is not timed.
pub(crate) const POLL: Duration = Duration::from_millis(100);
