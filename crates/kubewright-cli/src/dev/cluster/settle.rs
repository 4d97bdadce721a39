//! Decides when the operator is done with the samples.
//!
//! Readiness cannot be the test: without a kubelet no Pod ever runs. Settled means that the
//! operator has seen each generation, and has then left everything alone for a while.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::{Cluster, Object};
use crate::Failure;

const INTERVAL: Duration = Duration::from_millis(250);
const QUIET: Duration = Duration::from_secs(2);

/// Longer, because a retry that fails the same way writes nothing, and the next may succeed.
const QUIET_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// The reasons that the SDK gives `Ready=False` when a pass does not complete.
const FAILURE_REASONS: [&str; 4] = ["ReconcileFailed", "Panicked", "TimedOut", "TerminalError"];

pub(crate) enum Verdict {
    Settled,
    Failed(Vec<String>),
    Unsettled(Vec<String>),
}

impl Verdict {
    pub(crate) fn problems(&self) -> &[String] {
        match self {
            Self::Settled => &[],
            Self::Failed(problems) | Self::Unsettled(problems) => problems,
        }
    }
}

impl Cluster {
    /// The verdict, and the objects as they were when it was reached.
    pub(crate) async fn settle(&self, timeout: Duration) -> Result<(Vec<Object>, Verdict), Failure> {
        let kinds = self.kinds().await?;
        let started = Instant::now();
        let mut previous = revisions(&self.survey(&kinds).await?);
        let mut changed_at = Instant::now();
        let mut last_changes = BTreeMap::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.check()?;
            // Taken before the survey: only what it goes on to confirm counts as quiet.
            let quiet = changed_at.elapsed();
            let objects = self.survey(&kinds).await?;
            let current = revisions(&objects);
            let moved = current != previous;
            if moved {
                let names = current.symmetric_difference(&previous).map(|(name, _)| name.clone());
                last_changes.extend(names.map(|name| (name, Instant::now())));
                (previous, changed_at) = (current, Instant::now());
            }

            let behind: Vec<_> = objects.iter().filter_map(lag).collect();
            let failed: Vec<_> = objects.iter().filter_map(failure).collect();
            let needed = if failed.is_empty() { QUIET } else { QUIET_AFTER_FAILURE };
            if !moved && quiet >= needed && behind.is_empty() {
                let verdict = if failed.is_empty() { Verdict::Settled } else { Verdict::Failed(failed) };
                return Ok((objects, verdict));
            }

            // A quiet spell that began in time may run its course.
            let overdue = moved || !behind.is_empty();
            if overdue && started.elapsed() >= timeout {
                let restless = last_changes
                    .iter()
                    .filter(|(_, at)| at.elapsed() < QUIET)
                    .map(|(name, _)| format!("{name} keeps changing"));
                let problems = behind.into_iter().chain(failed).chain(restless).collect();
                return Ok((objects, Verdict::Unsettled(problems)));
            }
        }
    }
}

fn revisions(objects: &[Object]) -> BTreeSet<(String, Option<String>)> {
    objects.iter().map(|object| (object.to_string(), object.metadata.resource_version.clone())).collect()
}

fn lag(object: &Object) -> Option<String> {
    let generation = object.metadata.generation.filter(|_| object.reports_generation)?;
    match object.status["observedGeneration"].as_i64() {
        Some(observed) if observed >= generation => None,
        Some(observed) => {
            Some(format!("{object} is at generation {generation}, but status.observedGeneration is {observed}"))
        }
        None => Some(format!("{object} has no status.observedGeneration; does a controller handle it?")),
    }
}

fn failure(object: &Object) -> Option<String> {
    let conditions = object.status["conditions"].as_array()?;
    let ready = conditions.iter().find(|it| it["type"] == "Ready" && it["status"] == "False")?;
    let reason = ready["reason"].as_str().filter(|reason| FAILURE_REASONS.contains(reason))?;
    Some(format!("{object}: {reason}: {}", ready["message"].as_str().unwrap_or_default()))
}
