//! Nothing is left behind, however the owner ends.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
    process::{Command, Stdio},
};

use kubewright_testenv::{ControlPlane, process::Supervised};

use crate::support::{TestResult, child, eventually, is_child, is_running};

fn traces(cluster: &ControlPlane) -> (Vec<u32>, PathBuf) {
    let pids = cluster.pids();
    let pids = [pids.etcd, pids.api_server].into_iter().chain(pids.controller_manager).collect();
    (pids, cluster.kubeconfig_path().with_file_name(""))
}

#[tokio::test]
async fn sigkill_of_the_owner_leaves_nothing() -> TestResult {
    if is_child() {
        let cluster = ControlPlane::builder().start().await?;
        eprintln!("{}", serde_json::to_string(&traces(&cluster))?);
        io::stdin().read_to_end(&mut Vec::new())?;
        return Ok(());
    }
    let temp = tempfile::Builder::new().prefix("it's $(odd) ").tempdir()?;
    let mut owner = child()?
        .env("TMPDIR", temp.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let (pids, folder): (Vec<u32>, PathBuf) = BufReader::new(owner.stderr.take().ok_or("no stderr")?)
        .lines()
        .map_while(Result::ok)
        .inspect(|line| eprintln!("{line}"))
        .find_map(|line| serde_json::from_str(&line).ok())
        .ok_or("the control plane did not start")?;
    assert!(folder.starts_with(temp.path()) && folder.exists());
    for &pid in &pids {
        assert!(is_running(pid)?);
    }

    owner.kill()?;
    owner.wait()?;

    for pid in pids {
        eventually("the process is gone", async || Ok(!is_running(pid)?)).await?;
    }
    eventually("the folder is gone", async || Ok(!folder.exists())).await
}

#[tokio::test]
async fn a_death_is_reported_and_dropping_cleans_up_at_once() -> TestResult {
    let cluster = ControlPlane::builder().without_controller_manager().start().await?;
    let (pids, folder) = traces(&cluster);
    assert_eq!(pids.len(), 2);
    cluster.check()?;

    let etcd = rustix::process::Pid::from_raw(cluster.pids().etcd.cast_signed()).ok_or("pid 0")?;
    rustix::process::kill_process(etcd, rustix::process::Signal::KILL)?;
    eventually("the death is noticed", async || Ok(cluster.check().is_err())).await?;
    assert!(cluster.check().unwrap_err().to_string().starts_with("etcd stopped (signal: 9"));

    drop(cluster);
    assert!(!is_running(pids[1])?);
    assert!(!folder.exists());
    Ok(())
}

#[tokio::test]
async fn descendants_die_with_a_supervised_child() -> TestResult {
    let mut shell =
        Supervised::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]).stdout(Stdio::piped()))?;
    let mut line = String::new();
    BufReader::new(shell.take_stdout().ok_or("no stdout")?).read_line(&mut line)?;
    let grandchild = line.trim().parse()?;
    assert!(is_running(grandchild)?);

    drop(shell);

    eventually("the grandchild is gone", async || Ok(!is_running(grandchild)?)).await
}
