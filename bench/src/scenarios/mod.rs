//! The experiments. One scenario can yield several rows.

mod builds;
mod cache;
mod database_sets;
mod events;
mod fresh;
mod operators;
mod reads;

use std::time::Instant;

use anyhow::{Result, bail};
use bench_observers::Kind;

use crate::{
    cluster::Cluster,
    objects::Variety,
    programs::{Contender, Programs},
    rows::Row,
    samples::{Measured, Samples},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scenario {
    Cache(Dataset, Kind),
    Relist(Dataset),
    Events(Kind),
    FreshChange,
    Reads,
    Converge,
    Idle,
    BinarySize,
    BuildTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dataset {
    Standard,
    /// A replay of the standard objects.
    Large,
    Small,
    Dissimilar,
}

impl Scenario {
    /// The loaded cluster that it shares with other scenarios.
    fn cluster(self) -> Option<Dataset> {
        match self {
            Self::Cache(Dataset::Large, _) | Self::Relist(Dataset::Large) => Some(Dataset::Standard),
            Self::Cache(dataset, _) | Self::Relist(dataset) => Some(dataset),
            Self::Events(_) | Self::FreshChange | Self::Reads => Some(Dataset::Standard),
            Self::Converge | Self::Idle | Self::BinarySize | Self::BuildTime => None,
        }
    }
}

pub(crate) struct Bench {
    pub(crate) programs: Programs,
    pub(crate) contenders: Vec<Contender>,
    pub(crate) objects: usize,
    pub(crate) runs: usize,
}

impl Bench {
    /// A scenario that fails loses its own rows, and the others are still measured.
    pub(crate) async fn measure(&self, rows: &[&Row], held: Option<Cluster>) -> (Vec<Measured>, Result<()>) {
        let mut scenarios = Vec::new();
        for row in rows {
            if !scenarios.contains(&row.scenario) {
                scenarios.push(row.scenario);
            }
        }
        // One cluster runs at a time, and the standard one, which may be held, comes first.
        scenarios.sort_by_key(|scenario| (scenario.cluster().is_none(), scenario.cluster()));

        let mut loaded = held.map(|cluster| (Dataset::Standard, cluster));
        let (start, mut finished) = (Instant::now(), Vec::new());
        for &scenario in &scenarios {
            eprintln!("[{:>4} s] {scenario:?}", start.elapsed().as_secs());
            match self.run(scenario, &mut loaded).await {
                Ok(samples) => finished.push((scenario, samples)),
                Err(error) => eprintln!("error: {scenario:?}: {error:#}"),
            }
        }
        eprintln!("[{:>4} s] Done: {} objects, runs: {}", start.elapsed().as_secs(), self.objects, self.runs);

        let medians =
            |row: &&Row| Some(finished.iter().find(|(scenario, _)| *scenario == row.scenario)?.1.medians(row));
        let outcome = match scenarios.len() - finished.len() {
            0 => Ok(()),
            failed => Err(anyhow::anyhow!("{failed} of {} scenarios failed; see above", scenarios.len())),
        };
        (rows.iter().filter_map(medians).collect(), outcome)
    }

    async fn run(&self, scenario: Scenario, loaded: &mut Option<(Dataset, Cluster)>) -> Result<Samples> {
        loaded.take_if(|(dataset, _)| Some(*dataset) != scenario.cluster());
        if let (Some(dataset), None) = (scenario.cluster(), &loaded) {
            let objects = if dataset == Dataset::Small { 100 } else { self.objects };
            let variety = if dataset == Dataset::Dissimilar { Variety::Dissimilar } else { Variety::Fleet };
            *loaded = Some((dataset, Cluster::for_observers(objects, variety).await?));
        }
        match (scenario, loaded.as_ref().map(|(_, cluster)| cluster)) {
            (Scenario::Cache(dataset, kind), Some(cluster)) => cache::fill(self, cluster, dataset, kind).await,
            (Scenario::Relist(dataset), Some(cluster)) => cache::relist(self, cluster, dataset).await,
            (Scenario::Events(kind), Some(cluster)) => events::measure(self, cluster, kind).await,
            (Scenario::FreshChange, Some(cluster)) => fresh::measure(self, cluster).await,
            (Scenario::Reads, Some(cluster)) => reads::measure(self, cluster).await,
            (Scenario::Converge, _) => operators::converge(self).await,
            (Scenario::Idle, _) => operators::idle(self).await,
            (Scenario::BinarySize, _) => builds::sizes(self),
            (Scenario::BuildTime, _) => builds::times(self),
            (_, None) => bail!("{scenario:?} needs a cluster"),
        }
    }

    /// Every contender once for each run. A different one goes first each time.
    fn turns(&self) -> impl Iterator<Item = Contender> {
        (0..self.runs).flat_map(|run| self.order(run))
    }

    fn order(&self, run: usize) -> impl Iterator<Item = Contender> {
        self.contenders.iter().copied().cycle().skip(run).take(self.contenders.len())
    }
}
