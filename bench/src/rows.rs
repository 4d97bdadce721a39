//! The rows of the table: where each figure comes from, and what it should reach.

use bench_observers::Kind::{Pods, Secrets, Widgets};

use self::{Metric::*, Target::*};
use crate::scenarios::{
    Dataset::{Dissimilar, Large, Small, Standard},
    Scenario::{self, *},
};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) scenario: Scenario,
    pub(crate) metric: Metric,
    /// Rows with a target run by default.
    pub(crate) target: Option<Target>,
}

/// One of the figures that a scenario takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Metric {
    Bytes,
    Cpu,
    Wall,
    Writes,
    FirstPassCpu,
    ServerCpu,
    RestartWrites,
    HotGet,
    ColdGet,
    Children,
    Scan,
    ViewScan,
    DecodedScan,
    Rebuild,
}

impl Metric {
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Bytes => "bytes",
            Writes | RestartWrites => "writes",
            _ => "seconds",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// This many times better than the better peer.
    Times(f64),
    /// This many times better than controller-runtime.
    TimesGo(f64),
    /// No more than this, in the row's unit.
    AtMost(f64),
}

const fn headline(name: &'static str, scenario: Scenario, metric: Metric, target: Target) -> Row {
    Row { name, scenario, metric, target: Some(target) }
}

const fn extra(name: &'static str, scenario: Scenario, metric: Metric) -> Row {
    Row { name, scenario, metric, target: None }
}

pub(crate) const ALL: &[Row] = &[
    headline("pod_cache_bytes", Cache(Standard, Pods), Bytes, Times(10.0)),
    headline("relist_peak_bytes", Relist(Standard), Bytes, Times(8.0)),
    headline("cr_cache_bytes", Cache(Standard, Widgets), Bytes, Times(2.0)),
    headline("pod_sync_cpu", Cache(Standard, Pods), Cpu, Times(2.0)),
    headline("cr_sync_cpu", Cache(Standard, Widgets), Cpu, Times(2.0)),
    headline("pod_event_cpu", Events(Pods), Cpu, Times(2.0)),
    headline("cr_event_cpu", Events(Widgets), Cpu, Times(2.0)),
    headline("converge_seconds", Converge, Wall, Times(1.0)),
    headline("restart_writes", Converge, RestartWrites, AtMost(0.0)),
    headline("fresh_change_seconds", FreshChange, Wall, AtMost(0.010)),
    headline("idle_rss_bytes", Idle, Bytes, TimesGo(3.0)),
    extra("hot_get_cpu", Reads, HotGet),
    extra("cold_get_cpu", Reads, ColdGet),
    extra("owner_children_cpu", Reads, Children),
    extra("full_scan_cpu", Reads, Scan),
    extra("full_scan_partial_view_cpu", Reads, ViewScan),
    extra("full_scan_keep_decoded_cpu", Reads, DecodedScan),
    extra("secret_cache_bytes", Cache(Standard, Secrets), Bytes),
    extra("secret_sync_cpu", Cache(Standard, Secrets), Cpu),
    extra("pod_sync_seconds", Cache(Standard, Pods), Wall),
    extra("pod_sync_server_cpu", Cache(Standard, Pods), ServerCpu),
    extra("pod_first_pass_cpu", Cache(Standard, Pods), FirstPassCpu),
    extra("cr_first_pass_cpu", Cache(Standard, Widgets), FirstPassCpu),
    extra("converge_writes", Converge, Writes),
    extra("converge_cpu", Converge, Cpu),
    extra("converged_rss_bytes", Converge, Bytes),
    extra("binary_bytes", BinarySize, Bytes),
    extra("cold_build_seconds", BuildTime, Wall),
    extra("incremental_build_seconds", BuildTime, Rebuild),
    extra("pod_cache_bytes_100", Cache(Small, Pods), Bytes),
    extra("relist_peak_bytes_100", Relist(Small), Bytes),
    extra("cr_cache_bytes_100", Cache(Small, Widgets), Bytes),
    extra("pod_sync_cpu_100", Cache(Small, Pods), Cpu),
    extra("cr_sync_cpu_100", Cache(Small, Widgets), Cpu),
    extra("pod_cache_bytes_100k", Cache(Large, Pods), Bytes),
    extra("relist_peak_bytes_100k", Relist(Large), Bytes),
    extra("cr_cache_bytes_100k", Cache(Large, Widgets), Bytes),
    extra("pod_sync_cpu_100k", Cache(Large, Pods), Cpu),
    extra("cr_sync_cpu_100k", Cache(Large, Widgets), Cpu),
    extra("pod_cache_bytes_dissimilar", Cache(Dissimilar, Pods), Bytes),
    extra("relist_peak_bytes_dissimilar", Relist(Dissimilar), Bytes),
    extra("pod_sync_cpu_dissimilar", Cache(Dissimilar, Pods), Cpu),
];
