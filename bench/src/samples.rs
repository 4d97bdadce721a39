//! The figures of single runs, and their medians.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{
    programs::Contender,
    rows::{Metric, Row},
};

/// One row of a result. Lower is better, and a contender that did not run has no figure.
#[derive(Deserialize, Serialize)]
pub(crate) struct Measured {
    pub(crate) name: String,
    pub(crate) unit: String,
    pub(crate) kubewright: Option<f64>,
    pub(crate) kube_rs: Option<f64>,
    pub(crate) controller_runtime: Option<f64>,
}

/// What one scenario measured.
#[derive(Default)]
pub(crate) struct Samples(HashMap<(Contender, Metric), Vec<f64>>);

impl Samples {
    pub(crate) fn add(&mut self, contender: Contender, figures: &[(Metric, f64)]) {
        let mut progress = format!("  {contender:<18}");
        for &(metric, value) in figures {
            progress += &format!("  {metric:?} {}", crate::report::quantity(value, metric.unit()));
            self.0.entry((contender, metric)).or_default().push(value);
        }
        eprintln!("{progress}");
    }

    pub(crate) fn medians(&self, row: &Row) -> Measured {
        let of = |contender| self.0.get(&(contender, row.metric)).map(|values| median(values));
        Measured {
            name: row.name.into(),
            unit: row.metric.unit().into(),
            kubewright: of(Contender::Kubewright),
            kube_rs: of(Contender::KubeRs),
            controller_runtime: of(Contender::ControllerRuntime),
        }
    }
}

/// `values` must not be empty.
pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn the_median_ignores_order_and_outliers() {
        assert_eq!(median(&[900.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[4.0, 900.0, 1.0, 2.0]), 3.0);
    }
}
