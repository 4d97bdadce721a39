//! Reading Pods from a full cache.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bench_observers::Kind;

use super::Bench;
use crate::{
    cluster::{Cluster, Item},
    observer::Observer,
    rows::Metric,
    samples::Samples,
};

/// Rounds double until they take this many seconds of CPU, beside which the command itself costs nothing.
const ENOUGH_CPU: f64 = 0.3;
const HOT_PODS: usize = 8;

struct Read {
    command: &'static str,
    keys: Vec<String>,
    /// What one round must add up to.
    sum: u64,
}

pub(super) async fn measure(bench: &Bench, cluster: &Cluster) -> Result<Samples> {
    let mut inventory = cluster.inventory(Kind::Pods).await?;
    let mut random = fastrand::Rng::with_seed(0);
    random.shuffle(&mut inventory.items);
    let pods = &inventory.items;
    let owners = pods.iter().filter_map(|pod| Some(format!("{}/{}", pod.namespace, pod.owner_uid.as_ref()?)));
    let mut owners = Vec::from_iter(owners.collect::<BTreeSet<_>>());
    random.shuffle(&mut owners);

    let sum = |pods: &[Item]| pods.iter().map(|pod| pod.glance).sum();
    let get = |pods: &[Item]| {
        let keys = pods.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect();
        Read { command: "get", keys, sum: sum(pods) }
    };
    let of_all = |command, keys| Read { command, keys, sum: sum(pods) };
    let by_default = [
        (Metric::HotGet, get(&pods[..HOT_PODS])),
        (Metric::ColdGet, get(pods)),
        (Metric::Children, of_all("children", owners)),
        (Metric::Scan, of_all("scan", Vec::new())),
        (Metric::ViewScan, of_all("scan-view", Vec::new())),
    ];
    let kept_decoded = [(Metric::DecodedScan, of_all("scan", Vec::new()))];

    let mut samples = Samples::default();
    for contender in bench.turns() {
        for (flag, reads) in [("--reads", &by_default[..]), ("--keep-decoded", &kept_decoded[..])] {
            let assignment = cluster.assignment(Kind::Pods);
            let mut observer = Observer::start(&bench.programs, contender, assignment, &[flag]).await?;
            observer.catch_up(inventory.checksum()).await?;
            let mut figures = Vec::new();
            for (metric, read) in reads {
                figures.push((*metric, cpu_per_call(&mut observer, read).await?));
            }
            samples.add(contender, &figures);
        }
    }
    Ok(samples)
}

async fn cpu_per_call(observer: &mut Observer, read: &Read) -> Result<f64> {
    observer.ask(&format!("keys {}", read.keys.join(" "))).await?;
    observer.gauge().cpu_when_quiet().await?;
    let mut rounds = 1;
    loop {
        let before = observer.gauge().cpu()?;
        let sum = observer.ask(&format!("{} {rounds}", read.command)).await?;
        let cpu = observer.gauge().cpu()? - before;
        ensure!(sum == [read.sum * rounds], "{} read other Pods in `{}`", observer.process.contender, read.command);
        // The first round only warms up: it may build an index.
        if rounds > 1 && cpu >= ENOUGH_CPU {
            return Ok(cpu / rounds as f64 / read.keys.len().max(1) as f64);
        }
        rounds *= 2;
    }
}
