//! How long a change waits while the initial list is being reconciled.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use bench_observers::Kind;
use tokio::time::sleep;

use super::Bench;
use crate::{
    cluster::{Cluster, Collection, LATE_NAMESPACE},
    objects::{self, Variety},
    observer::Observer,
    process::POLL,
    rows::Metric,
    samples::{Samples, median},
};

/// One change would measure mostly luck: where the workers are in their 5 ms.
const CHANGES: usize = 9;
/// Long enough for each change to be alone, and not a multiple of a reconcile.
const GAP: Duration = Duration::from_millis(17);

pub(super) async fn measure(bench: &Bench, cluster: &Cluster) -> Result<Samples> {
    let checksum = cluster.inventory(Kind::Widgets).await?.checksum();
    let mut samples = Samples::default();
    for contender in bench.turns() {
        let assignment = cluster.assignment(Kind::Widgets);
        let observer = Observer::start(&bench.programs, contender, assignment, &["--sleep-ms", "5"]).await?;
        let waits = waits(cluster, observer, checksum).await;
        cluster.remove_late_widgets().await?;
        samples.add(contender, &[(Metric::Wall, median(&waits?))]);
    }
    Ok(samples)
}

/// Seconds from sending each request to the start of its reconcile. The reply to the request is no starting point,
/// because the watch event can overtake it.
async fn waits(cluster: &Cluster, mut observer: Observer, checksum: u64) -> Result<Vec<f64>> {
    observer.gauge().cpu_when_quiet().await?;
    observer.ask("release").await?;
    let mut sent = Vec::new();
    for late in 0..CHANGES {
        // A new object: one that is already queued would keep its place, somewhere in the middle.
        let mut widget = objects::generate(Kind::Widgets, cluster.objects() + late, Variety::Fleet);
        widget["metadata"]["namespace"] = LATE_NAMESPACE.into();
        sleep(GAP).await;
        sent.push(SystemTime::now());
        cluster.create(Collection::of(Kind::Widgets), widget).await?;
    }
    let (passes, _) = observer.tally().await?;
    ensure!(passes > 0, "no initial reconcile ran during the changes");
    ensure!(passes < cluster.objects() as u64 / 2, "the backlog was half gone by the last change; raise --objects");

    observer.catch_up(checksum).await?;
    // A queue without priorities reaches the changes just after the backlog.
    sleep(5 * POLL).await;
    let arrivals = observer.ask("arrivals").await?;
    ensure!(arrivals.len() == CHANGES, "{} saw {} of {CHANGES} changes", observer.process.contender, arrivals.len());
    let wait = |(arrival, sent)| Ok((UNIX_EPOCH + Duration::from_nanos(arrival)).duration_since(sent)?.as_secs_f64());
    arrivals.into_iter().zip(sent).map(wait).collect()
}
