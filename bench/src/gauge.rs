//! A process's CPU time and memory, as Linux accounts for them.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{time::clock_getcpuclockid, unistd::Pid};

/// The longest that anything may take before the benchmark gives up on it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub(crate) struct Gauge {
    pub(crate) pid: u32,
}

impl Gauge {
    /// User and system seconds of all threads, ended ones included, to the nanosecond.
    pub(crate) fn cpu(self) -> Result<f64> {
        let time = clock_getcpuclockid(Pid::from_raw(self.pid.try_into()?)).and_then(|clock| clock.now());
        Ok(Duration::from(time.with_context(|| format!("read the CPU clock of process {}", self.pid))?).as_secs_f64())
    }

    /// Waits until the process uses under 2% of a core, and returns its CPU time.
    pub(crate) async fn cpu_when_quiet(self) -> Result<f64> {
        const WINDOW: Duration = Duration::from_millis(200);
        let start = Instant::now();
        loop {
            let before = self.cpu()?;
            tokio::time::sleep(WINDOW).await;
            let after = self.cpu()?;
            if after - before < 0.02 * WINDOW.as_secs_f64() {
                return Ok(after);
            }
            ensure!(start.elapsed() < PATIENCE, "process {} never became idle", self.pid);
        }
    }

    /// Resident bytes, after a pause in which an allocator or collector can give pages back.
    pub(crate) async fn resident_at_rest(self) -> Result<f64> {
        tokio::time::sleep(Duration::from_secs(2)).await;
        // This file counts pages. `status` has an estimate.
        self.kilobytes_field("smaps_rollup", "Rss:")
    }

    /// The most resident bytes since [`reset_peak`](Self::reset_peak).
    pub(crate) fn peak(self) -> Result<f64> {
        self.kilobytes_field("status", "VmHWM:")
    }

    pub(crate) fn reset_peak(self) -> Result<()> {
        fs::write(format!("/proc/{}/clear_refs", self.pid), "5").context("reset the peak resident size")
    }

    fn kilobytes_field(self, file: &str, field: &str) -> Result<f64> {
        let path = format!("/proc/{}/{file}", self.pid);
        let text = fs::read_to_string(&path).with_context(|| format!("read {path}"))?;
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(value.with_context(|| format!("{path} has no {field}"))?.parse::<f64>()? * 1024.0)
    }
}
