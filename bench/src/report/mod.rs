//! Presenting a result.

mod chart;
mod table;

use anyhow::Result;

use crate::{
    rows::{self, Target},
    samples::Measured,
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Markdown,
    /// A chart of the ratios
    Svg,
}

pub(crate) fn render(results: &[Measured], format: Format) -> Result<String> {
    Ok(match format {
        Format::Table => table::aligned(results),
        Format::Json => serde_json::to_string_pretty(results)? + "\n",
        Format::Markdown => table::markdown(results),
        Format::Svg => chart::draw(results),
    })
}

impl Measured {
    fn better_peer(&self) -> Option<f64> {
        self.kube_rs.into_iter().chain(self.controller_runtime).reduce(f64::min)
    }

    /// How many times lower Kubewright's figure is than `peer`. Zero has no ratio.
    fn ratio_to(&self, peer: Option<f64>) -> Option<f64> {
        let (ours, theirs) = self.kubewright.zip(peer)?;
        (ours > 0.0 && theirs > 0.0).then(|| theirs / ours)
    }

    fn ratio(&self) -> Option<f64> {
        self.ratio_to(self.better_peer())
    }

    fn target(&self) -> Option<Target> {
        rows::ALL.iter().find(|row| row.name == self.name)?.target
    }

    /// `None` without a target, or if a contender that it depends on did not run.
    fn meets_target(&self) -> Option<bool> {
        let ours = self.kubewright?;
        Some(match self.target()? {
            Target::Times(times) => ours * times <= self.kube_rs?.min(self.controller_runtime?),
            Target::TimesGo(times) => ours * times <= self.controller_runtime?,
            Target::AtMost(limit) => ours <= limit,
        })
    }

    fn figure(&self, value: Option<f64>) -> String {
        value.map_or_else(|| "-".into(), |value| quantity(value, &self.unit))
    }
}

/// A figure to three digits, in a fitting decimal unit.
pub(crate) fn quantity(value: f64, unit: &str) -> String {
    let scales: &[(f64, &str)] = match unit {
        "bytes" => &[(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")],
        "seconds" => &[(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
        _ => &[],
    };
    match scales.iter().find(|(scale, _)| value.abs() >= *scale) {
        Some((scale, symbol)) => format!("{} {symbol}", three_digits(value / scale)),
        None => format!("{value:.0}"),
    }
}

fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

fn comparison(ratio: f64) -> String {
    if ratio >= 1.0 {
        format!("{}x better", three_digits(ratio))
    } else {
        format!("{}x worse", three_digits(1.0 / ratio))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(name: &str, figures: [Option<f64>; 3]) -> Measured {
        let [kubewright, kube_rs, controller_runtime] = figures;
        Measured { name: name.into(), unit: "bytes".into(), kubewright, kube_rs, controller_runtime }
    }

    #[test]
    fn a_target_is_judged_against_the_peer_that_it_names() {
        let figures = [Some(10.0), Some(15.0), Some(40.0)];
        assert_eq!(measured("cr_cache_bytes", figures).ratio(), Some(1.5));
        assert_eq!(measured("cr_cache_bytes", figures).meets_target(), Some(false));
        assert_eq!(measured("idle_rss_bytes", figures).meets_target(), Some(true));
        assert_eq!(measured("restart_writes", figures).meets_target(), Some(false));
    }

    #[test]
    fn one_peer_is_not_enough_for_a_verdict() {
        assert_eq!(measured("cr_cache_bytes", [Some(1.0), Some(50.0), None]).meets_target(), None);
    }

    #[test]
    fn a_loss_is_called_a_loss() {
        assert_eq!(comparison(0.025), "40.0x worse");
        assert_eq!(quantity(0.000_052_31, "seconds"), "52.3 µs");
    }
}
