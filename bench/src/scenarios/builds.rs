//! The size of the operators, and the time that they take to build.

use std::{fs, process::Command, time::Instant};

use anyhow::{Result, ensure};
use kubewright_testenv::process::Scratch;

use super::Bench;
use crate::{programs::output_of, rows::Metric, samples::Samples};

/// A message in every contender's reconciler, which the incremental build edits.
const EDITED: &str = "replicas are ready";

pub(super) fn sizes(bench: &Bench) -> Result<Samples> {
    let (scratch, mut samples) = (Scratch::new()?, Samples::default());
    let stripped = scratch.path().join("stripped");
    for contender in bench.order(0) {
        output_of(Command::new("strip").arg("-o").arg(&stripped).arg(bench.programs.operator(contender)))?;
        samples.add(contender, &[(Metric::Bytes, fs::metadata(&stripped)?.len() as f64)]);
    }
    Ok(samples)
}

/// Builds a copy of the sources, which leaves the checkout and its caches alone. The cold build runs once.
pub(super) fn times(bench: &Bench) -> Result<Samples> {
    let mut samples = Samples::default();
    for contender in bench.order(0) {
        let copy = Scratch::new()?;
        let sources = ["Cargo.toml", "Cargo.lock", "bench", "crates", "examples"];
        output_of(Command::new("cp").arg("-R").args(sources).arg(copy.path()).current_dir(&bench.programs.root))?;
        let build = || {
            let start = Instant::now();
            output_of(&mut contender.development_build(copy.path())).map(|_| start.elapsed().as_secs_f64())
        };
        samples.add(contender, &[(Metric::Wall, build()?)]);

        let path = copy.path().join(contender.reconciler_source());
        let source = fs::read_to_string(&path)?;
        ensure!(source.contains(EDITED), "{} no longer has the text {EDITED:?}", contender.reconciler_source());
        for run in 0..bench.runs {
            fs::write(&path, source.replace(EDITED, &format!("{EDITED} ({run})")))?;
            samples.add(contender, &[(Metric::Rebuild, build()?)]);
        }
    }
    Ok(samples)
}
