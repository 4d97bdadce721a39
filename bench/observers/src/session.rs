//! An observer's runtime, and its side of the protocol.

use std::hint::black_box;

use anyhow::{Context, Result, bail};
use clap::Parser;
use tokio::sync::mpsc;

use crate::{Options, PodReads, Tally};

/// Parses the command line and runs `observe`. `TOKIO_WORKER_THREADS` sets the number of threads.
pub fn run(observe: impl AsyncFnOnce(Options) -> Result<()>) -> Result<()> {
    // The name picks the observer's samples out of a profile of the whole benchmark.
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("observer").enable_all().build()?;
    runtime.block_on(observe(Options::parse()))
}

/// Announces that the cache is synced, then answers commands until standard input ends.
pub async fn serve<R: PodReads>(tally: &Tally, pods: Option<R>) -> Result<()> {
    let (sender, mut commands) = mpsc::unbounded_channel();
    std::thread::spawn(move || std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    println!("ok");

    let mut keys = Vec::new();
    while let Some(line) = commands.recv().await {
        let numbers = match line.split_once(' ').unwrap_or((&line, "")) {
            ("release", _) => {
                tally.release();
                Vec::new()
            }
            ("tally", _) => tally.totals(),
            ("arrivals", _) => tally.arrivals(),
            ("keys", list) => {
                let pairs = list.split(' ').filter_map(|key| key.split_once('/'));
                keys = pairs.map(|(namespace, name)| R::prepare((namespace.into(), name.into()))).collect();
                Vec::new()
            }
            (read, rounds) => {
                let pods = pods.as_ref().with_context(|| format!("`{read}` is not a command for this kind"))?;
                let mut sum = 0;
                for _ in 0..rounds.parse::<u64>().context("a read takes a number of rounds")? {
                    sum += read_once(black_box(pods), read, &keys).await?;
                }
                vec![sum]
            }
        };
        println!("ok{}", numbers.iter().map(|number| format!(" {number}")).collect::<String>());
    }
    Ok(())
}

async fn read_once<R: PodReads>(pods: &R, read: &str, keys: &[R::Prepared]) -> Result<u64> {
    let mut sum = 0;
    match read {
        "get" => {
            for key in keys {
                sum += pods.get(key).await?;
            }
        }
        "children" => {
            for key in keys {
                sum += pods.children(key).await?;
            }
        }
        "scan" => sum = pods.scan().await?,
        "scan-view" => sum = pods.scan_view().await?,
        _ => bail!("unknown command `{read}`"),
    }
    Ok(sum)
}
