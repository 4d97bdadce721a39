//! The cost of one live change.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_observers::Kind;
use tokio::time::{MissedTickBehavior, interval};

use super::Bench;
use crate::{cluster::Cluster, observer::Observer, rows::Metric, samples::Samples};

/// Slow enough that each change wakes a contender by itself, as in a running cluster.
const PACE: Duration = Duration::from_millis(5);
/// One object in this many changes in a run.
const SPREAD: usize = 5;

/// The contenders watch side by side, so that they get the very same events at the same pace.
pub(super) async fn measure(bench: &Bench, cluster: &Cluster, kind: Kind) -> Result<Samples> {
    let mut inventory = cluster.inventory(kind).await?;
    let mut samples = Samples::default();
    for run in 0..bench.runs {
        let mut observers = Vec::new();
        for contender in bench.order(run) {
            let mut observer = Observer::start(&bench.programs, contender, cluster.assignment(kind), &[]).await?;
            observer.catch_up(inventory.checksum()).await?;
            observers.push(observer);
        }
        let mut before = Vec::new();
        for observer in &mut observers {
            before.push((observer.tally().await?.0, observer.gauge().cpu_when_quiet().await?));
        }

        // No object changes twice, so no queue can merge two events. They are not neighbours in the list either.
        let mut changing: Vec<_> = inventory.items.iter_mut().skip(run % SPREAD).step_by(SPREAD).collect();
        fastrand::Rng::with_seed(run as u64).shuffle(&mut changing);
        let changes = changing.len() as u64;
        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for item in changing {
            pace.tick().await;
            cluster.change(kind, item).await?;
        }

        for (observer, (passes_before, cpu_before)) in observers.iter_mut().zip(before) {
            let contender = observer.process.contender;
            let passes = observer.catch_up(inventory.checksum()).await? - passes_before;
            ensure!(passes == changes, "{contender} reconciled {passes} times for {changes} changes");
            let cpu = observer.gauge().cpu_when_quiet().await? - cpu_before;
            samples.add(contender, &[(Metric::Cpu, cpu / changes as f64)]);
        }
    }
    Ok(samples)
}
