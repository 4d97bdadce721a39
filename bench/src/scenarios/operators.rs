//! The DatabaseSet operators at work, after a restart, and idle. Each run has a control plane of its own.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    Bench,
    database_sets::{self, SERVICES, SETS},
};
use crate::{
    cluster::{Cluster, text_at},
    objects::{self, Variety},
    process::{POLL, Process},
    programs::{Contender, output_of},
    rows::Metric,
    samples::Samples,
};

pub(super) async fn converge(bench: &Bench) -> Result<Samples> {
    let mut samples = Samples::default();
    for contender in bench.turns() {
        let cluster = cluster_with_sets(bench, bench.objects / 10).await?;
        let settled = settle(bench, &cluster, contender).await?;
        let figures = [
            (Metric::Wall, settled.wall.as_secs_f64()),
            (Metric::Writes, settled.writes),
            (Metric::Cpu, settled.cpu),
            (Metric::Bytes, settled.resident),
            (Metric::RestartWrites, restart_writes(bench, &cluster, contender).await?),
        ];
        samples.add(contender, &figures);
    }
    Ok(samples)
}

/// One DatabaseSet shows that the operator works, and makes it touch the code that it needs.
pub(super) async fn idle(bench: &Bench) -> Result<Samples> {
    let mut samples = Samples::default();
    for contender in bench.turns() {
        let settled = settle(bench, &cluster_with_sets(bench, 1).await?, contender).await?;
        samples.add(contender, &[(Metric::Bytes, settled.resident)]);
    }
    Ok(samples)
}

async fn cluster_with_sets(bench: &Bench, count: usize) -> Result<Cluster> {
    let mut example = Command::new(bench.programs.operator(Contender::Kubewright));
    let mut crds: Value = serde_json::from_slice(&output_of(example.args(["crds", "--output", "json"]))?)?;
    let cluster = Cluster::start(serde_json::from_value(crds["items"].take())?, count, Variety::Fleet).await?;
    cluster.create_all(SETS, (0..count).map(objects::database_set)).await?;
    Ok(cluster)
}

struct Settled {
    wall: Duration,
    writes: f64,
    cpu: f64,
    resident: f64,
}

/// Runs an operator until it has done its work and fallen silent.
async fn settle(bench: &Bench, cluster: &Cluster, contender: Contender) -> Result<Settled> {
    let writes_before = database_sets::writes(cluster).await?;
    let reported = database_sets::watch_until_reported(cluster).await?;
    let mut operator = Process::spawn(contender, bench.programs.run_operator(contender, cluster.kubeconfig()))?;
    operator.during("give every DatabaseSet a status", reported).await?;
    let wall = operator.started.elapsed();

    let writes = finish(&mut operator, cluster).await? - writes_before;
    // A finalizer, two children and a status. Fewer would mean that the counting is broken.
    ensure!(writes >= 4.0 * cluster.objects() as f64, "the server counted only {writes} writes by {contender}");
    let gauge = operator.gauge();
    Ok(Settled { wall, writes, cpu: gauge.cpu()?, resident: gauge.resident_at_rest().await? })
}

/// An operator that did nothing would make no writes either. So the last set loses its Service while the operator is
/// down, and the one write that restores it is not counted.
async fn restart_writes(bench: &Bench, cluster: &Cluster, contender: Contender) -> Result<f64> {
    let last = database_sets::list(cluster, SETS, "").await?.pop().context("there are no DatabaseSets")?;
    let (namespace, name) = (text_at(&last, "/metadata/namespace")?, text_at(&last, "/metadata/name")?);
    let service = format!("{}/{name}", SERVICES.within(namespace));
    cluster.delete(&service).await?;

    let writes_before = database_sets::writes_when_silent(cluster).await?;
    let mut operator = Process::spawn(contender, bench.programs.run_operator(contender, cluster.kubeconfig()))?;
    let restored = async {
        while cluster.get(&service).await.is_err() {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    operator.during("restore a Service after a restart", restored).await?;
    Ok(finish(&mut operator, cluster).await? - writes_before - 1.0)
}

/// Waits for the last follow-up pass, checks the outcome, and returns the server's count of writes.
async fn finish(operator: &mut Process, cluster: &Cluster) -> Result<f64> {
    operator.gauge().cpu_when_quiet().await?;
    let writes = operator.during("fall silent", database_sets::writes_when_silent(cluster)).await?;
    operator.during("store the right objects", database_sets::verify(cluster)).await?;
    Ok(writes)
}
