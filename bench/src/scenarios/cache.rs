//! Filling a cache, and filling it again.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bench_observers::Kind;

use super::{Bench, Dataset};
use crate::{
    cluster::{Cluster, Collection, EMPTY_NAMESPACE, Inventory, Proxy, Replay},
    observer::{Assignment, Observer},
    process::POLL,
    programs::Contender,
    rows::Metric,
    samples::Samples,
};

pub(super) async fn fill(bench: &Bench, cluster: &Cluster, dataset: Dataset, kind: Kind) -> Result<Samples> {
    let source = Source::new(cluster, dataset, kind).await?;
    let mut samples = Samples::default();
    for contender in source.turns(bench) {
        let proxy = if source.replay.is_some() { Some(source.proxy().await?) } else { None };
        let assignment = source.assignment(proxy.as_ref());
        let empty = Observer::start(&bench.programs, contender, assignment, &["--namespace", EMPTY_NAMESPACE]).await?;
        empty.gauge().cpu_when_quiet().await?;

        let server_before = cluster.api_server().cpu()?;
        let mut observer = Observer::start(&bench.programs, contender, assignment, &[]).await?;
        let wall = observer.process.started.elapsed();
        let server_cpu = cluster.api_server().cpu()? - server_before;
        let sync_cpu = observer.gauge().cpu_when_quiet().await?;
        observer.catch_up(source.checksum()).await?;
        let first_pass_cpu = observer.gauge().cpu_when_quiet().await?;
        let (full, empty) = tokio::try_join!(observer.gauge().resident_at_rest(), empty.gauge().resident_at_rest())?;
        if let Some(proxy) = &proxy {
            check_encoding(contender, kind, proxy)?;
        }
        let figures = [
            (Metric::Bytes, (full - empty) / assignment.objects as f64),
            (Metric::Cpu, sync_cpu),
            (Metric::FirstPassCpu, first_pass_cpu),
            (Metric::Wall, wall.as_secs_f64()),
            (Metric::ServerCpu, server_cpu),
        ];
        samples.add(contender, &figures);
    }
    Ok(samples)
}

pub(super) async fn relist(bench: &Bench, cluster: &Cluster, dataset: Dataset) -> Result<Samples> {
    let mut source = Source::new(cluster, dataset, Kind::Pods).await?;
    let mut samples = Samples::default();
    for contender in source.turns(bench) {
        let proxy = source.proxy().await?;
        let mut observer = Observer::start(&bench.programs, contender, source.assignment(Some(&proxy)), &[]).await?;
        observer.catch_up(source.checksum()).await?;
        wait_for_watch(&mut observer, &proxy).await?;
        observer.gauge().cpu_when_quiet().await?;

        observer.gauge().reset_peak()?;
        proxy.expire_watch(source.change_last()).await?;
        observer.catch_up(source.checksum()).await?;
        wait_for_watch(&mut observer, &proxy).await?;
        observer.gauge().cpu_when_quiet().await?;
        check_encoding(contender, Kind::Pods, &proxy)?;
        samples.add(contender, &[(Metric::Bytes, observer.gauge().peak()?)]);
    }
    Ok(samples)
}

async fn wait_for_watch(observer: &mut Observer, proxy: &Proxy) -> Result<()> {
    let watching = async {
        while !proxy.is_watching() {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    observer.process.during("list and then watch", watching).await
}

fn check_encoding(contender: Contender, kind: Kind, proxy: &Proxy) -> Result<()> {
    let should = contender == Contender::ControllerRuntime && kind == Kind::Pods;
    ensure!(!should || proxy.served_protobuf(), "{contender} was not served protobuf");
    Ok(())
}

/// Where the observers' objects come from: the server, or a replay of it.
struct Source<'a> {
    cluster: &'a Cluster,
    inventory: Inventory,
    replay: Option<Arc<Replay>>,
}

impl<'a> Source<'a> {
    async fn new(cluster: &'a Cluster, dataset: Dataset, kind: Kind) -> Result<Self> {
        let inventory = cluster.inventory(kind).await?;
        let replay = match dataset {
            Dataset::Large => Some(Arc::new(Replay::record(cluster, &inventory).await?)),
            _ => None,
        };
        Ok(Self { cluster, inventory, replay })
    }

    /// A replay is slow and its figures are large beside the noise, so it runs once.
    fn turns(&self, bench: &Bench) -> Vec<Contender> {
        if self.replay.is_some() { bench.order(0).collect() } else { bench.turns().collect() }
    }

    fn copies(&self) -> usize {
        if self.replay.is_some() { Replay::COPIES } else { 1 }
    }

    fn checksum(&self) -> u64 {
        self.inventory.checksum() * self.copies() as u64
    }

    async fn proxy(&self) -> Result<Proxy> {
        Proxy::start(self.cluster, Collection::of(self.inventory.kind), self.replay.clone()).await
    }

    fn assignment<'b>(&'b self, proxy: Option<&'b Proxy>) -> Assignment<'b> {
        let direct = self.cluster.assignment(self.inventory.kind);
        Assignment {
            kubeconfig: proxy.map_or(direct.kubeconfig, |proxy| &proxy.kubeconfig),
            objects: direct.objects * self.copies(),
            can_stream: direct.can_stream && self.replay.is_none(),
            ..direct
        }
    }

    /// Makes a change that only a client that reads a list to its end can see. A replay cannot change.
    async fn change_last(&mut self) -> Result<()> {
        match (self.inventory.items.last_mut(), &self.replay) {
            (Some(last), None) => self.cluster.change(self.inventory.kind, last).await,
            _ => Ok(()),
        }
    }
}
