//! Measures Kubewright against kube-rs and controller-runtime. The README beside this crate gives the method.

mod cluster;
mod gauge;
mod objects;
mod observer;
mod process;
mod programs;
mod report;
mod rows;
mod samples;
mod scenarios;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Parser, builder::PossibleValuesParser, value_parser};

use crate::{
    programs::{Allocator, Contender, Programs},
    samples::Measured,
    scenarios::Bench,
};

/// Measures Kubewright against kube-rs and controller-runtime. Start it at the workspace root.
#[derive(Parser)]
struct Arguments {
    /// The rows to measure [default: those with a target]
    #[arg(value_name = "ROW", value_parser = PossibleValuesParser::new(rows::ALL.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// Every row
    #[arg(long, conflicts_with = "rows")]
    all: bool,
    /// The format
    #[arg(long, short, default_value = "table")]
    output: report::Format,
    /// How many Pods and custom resources to load. There are a tenth as many DatabaseSets
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(100..=50_000))]
    objects: u32,
    /// How many runs each median is taken over
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// The contenders to run
    #[arg(long, value_delimiter = ',', default_value = "kubewright,kube-rs,controller-runtime")]
    only: Vec<Contender>,
    /// The allocator of both Rust observers
    #[arg(long, default_value = "mimalloc")]
    allocator: Allocator,
    /// Use the programs as they were last built
    #[arg(long, conflicts_with = "allocator")]
    no_build: bool,
    /// Load a control plane and keep it for `--reuse`, until this process is stopped
    #[arg(long, conflicts_with_all = ["rows", "all", "reuse", "from"])]
    hold: bool,
    /// Use the control plane that `--hold` keeps
    #[arg(long, conflicts_with = "objects")]
    reuse: bool,
    /// Measure nothing, and print a result saved with `--output json`. `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "reuse")]
    from: Option<PathBuf>,
}

const UNUSABLE_INPUT: u8 = 2;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (result, failure) = match &arguments.from {
        Some(path) => (reprint(path, &arguments), UNUSABLE_INPUT.into()),
        None => (measure(&arguments).await, ExitCode::FAILURE),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            failure
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn measure(arguments: &Arguments) -> Result<()> {
    let programs = Programs::locate()?;
    if arguments.hold {
        return cluster::hold(&programs.folder(), arguments.objects as usize).await;
    }
    let held = if arguments.reuse { Some(cluster::attach(&programs.folder()).await?) } else { None };
    let contenders: Vec<_> = Contender::ALL.into_iter().filter(|each| arguments.only.contains(each)).collect();
    if !arguments.no_build {
        programs.build(&contenders, arguments.allocator)?;
    }
    let objects = held.as_ref().map_or(arguments.objects as usize, |cluster| cluster.objects());
    let bench = Bench { programs, contenders, objects, runs: arguments.runs as usize };
    let (results, outcome) = bench.measure(&arguments.selected_rows(), held).await;
    print(&results, arguments.output)?;
    outcome
}

fn reprint(path: &Path, arguments: &Arguments) -> Result<()> {
    let text = if path == "-" { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(path) };
    let parse = || anyhow::Ok(serde_json::from_str::<Vec<Measured>>(&text?)?);
    let mut results = parse().with_context(|| format!("cannot read a result from {}", path.display()))?;
    let selected = arguments.selected_rows();
    results.retain(|result| selected.iter().any(|row| row.name == result.name));
    anyhow::ensure!(!results.is_empty(), "{} has none of the selected rows; try --all", path.display());
    print(&results, arguments.output)
}

fn print(results: &[Measured], format: report::Format) -> Result<()> {
    Ok(std::io::stdout().write_all(report::render(results, format)?.as_bytes())?)
}

impl Arguments {
    fn selected_rows(&self) -> Vec<&'static rows::Row> {
        let is_selected = |row: &&rows::Row| match self.rows.as_slice() {
            [] => self.all || row.target.is_some(),
            names => names.iter().any(|name| name == row.name),
        };
        rows::ALL.iter().filter(is_selected).collect()
    }
}
