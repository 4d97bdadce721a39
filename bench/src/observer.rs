//! The driver's side of an observer: starting one, and giving it commands.

use std::{
    io::{BufRead, BufReader, PipeWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use bench_observers::Kind;
use tokio::sync::mpsc;

use crate::{
    gauge::{Gauge, PATIENCE},
    process::{POLL, Process},
    programs::{Contender, Programs},
};

/// What an observer is to watch.
#[derive(Clone, Copy)]
pub(crate) struct Assignment<'a> {
    pub(crate) kubeconfig: &'a Path,
    pub(crate) kind: Kind,
    pub(crate) objects: usize,
    pub(crate) can_stream: bool,
}

pub(crate) struct Observer {
    pub(crate) process: Process,
    commands: PipeWriter,
    replies: mpsc::UnboundedReceiver<String>,
    objects: u64,
}

impl Observer {
    /// Returns when the observer's cache is synced. It reconciles nothing until it is released.
    pub(crate) async fn start(
        programs: &Programs,
        contender: Contender,
        assignment: Assignment<'_>,
        flags: &[&str],
    ) -> Result<Self> {
        let (input, commands) = std::io::pipe()?;
        let mut command = Command::new(programs.observer(contender));
        command.arg("--kubeconfig").arg(assignment.kubeconfig).args(["--kind", assignment.kind.plural()]);
        command.args(["--objects", &assignment.objects.to_string()]).args(flags);
        command.args(assignment.can_stream.then_some("--streaming")).stdin(input).stdout(Stdio::piped());
        let mut process = Process::spawn(contender, command)?;

        let output = BufReader::new(process.take_stdout().context("the observer has no output")?);
        let (sender, replies) = mpsc::unbounded_channel();
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut observer = Self { process, commands, replies, objects: assignment.objects as u64 };
        observer.reply("sync").await?;
        Ok(observer)
    }

    pub(crate) fn gauge(&self) -> Gauge {
        self.process.gauge()
    }

    pub(crate) async fn ask(&mut self, command: &str) -> Result<Vec<u64>> {
        // If the observer has died, waiting for its reply says why.
        let _ = self.commands.write_all(format!("{command}\n").as_bytes());
        self.reply(&format!("answer `{}`", command.split(' ').next().unwrap_or_default())).await
    }

    async fn reply(&mut self, goal: &str) -> Result<Vec<u64>> {
        let read = async {
            let line = self.replies.recv().await.context("it closed its output")?;
            let numbers = line.strip_prefix("ok").with_context(|| format!("it said {line:?}"))?;
            Ok(numbers.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
        };
        self.process.during(goal, read).await
    }

    /// How many reconciles there have been, and the sum of the objects' latest digests.
    pub(crate) async fn tally(&mut self) -> Result<(u64, u64)> {
        let [passes, checksum] = self.ask("tally").await?[..] else { anyhow::bail!("a tally has two numbers") };
        Ok((passes, checksum))
    }

    /// Lets reconciles run, and waits until every object was read as the server has it. Returns how many there were.
    pub(crate) async fn catch_up(&mut self, expected: u64) -> Result<u64> {
        self.ask("release").await?;
        let start = Instant::now();
        loop {
            let (passes, checksum) = self.tally().await?;
            if checksum == expected && passes >= self.objects {
                return Ok(passes);
            }
            ensure!(
                start.elapsed() < PATIENCE,
                "{} has checksum {checksum} after {passes} reconciles, and the server's objects have {expected}",
                self.process.contender
            );
            tokio::time::sleep(POLL).await;
        }
    }
}
