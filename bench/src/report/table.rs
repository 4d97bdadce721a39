//! The result as a table, for a terminal or for the docs.

use super::{comparison, quantity};
use crate::{rows::Target, samples::Measured};

const HEADINGS: [&str; 7] =
    ["Row", "Kubewright", "kube-rs", "controller-runtime", "Against the better peer", "Target", "Met"];

pub(super) fn aligned(results: &[Measured]) -> String {
    let lines: Vec<_> = [HEADINGS.map(String::from)].into_iter().chain(results.iter().map(cells)).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let align = |(column, cell): (usize, &String)| match column {
        1..=4 => format!("{cell:>0$}", width(column)),
        _ => format!("{cell:<0$}", width(column)),
    };
    let join = |line: &[String; 7]| line.iter().enumerate().map(align).collect::<Vec<_>>().join("  ");
    lines.iter().map(|line| format!("{}\n", join(line).trim_end())).collect()
}

pub(super) fn markdown(results: &[Measured]) -> String {
    let has_targets = results.iter().any(|result| result.target().is_some());
    let columns = if has_targets { 7 } else { 5 };
    let rules = ["---", "--:", "--:", "--:", "--:", "---", "---"];
    let rows = results.iter().map(|result| {
        let mut cells = cells(result);
        cells[0] = format!("`{}`", result.name);
        cells
    });
    let lines = [HEADINGS, rules].into_iter().map(|line| line.map(String::from)).chain(rows);
    lines.map(|line| format!("| {} |\n", line[..columns].join(" | "))).collect()
}

fn cells(result: &Measured) -> [String; 7] {
    let target = result.target().map(|target| match target {
        Target::Times(1.0) => "no worse".into(),
        Target::Times(times) => format!("{times}x better"),
        Target::TimesGo(times) => format!("{times}x better than Go"),
        Target::AtMost(0.0) => "0".into(),
        Target::AtMost(limit) => format!("under {}", quantity(limit, &result.unit)),
    });
    [
        result.name.clone(),
        result.figure(result.kubewright),
        result.figure(result.kube_rs),
        result.figure(result.controller_runtime),
        result.ratio().map_or_else(|| "-".into(), comparison),
        target.unwrap_or_default(),
        result.meets_target().map_or("", |is_met| if is_met { "yes" } else { "no" }).into(),
    ]
}
