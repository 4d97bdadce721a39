//! Keeping a loaded control plane between invocations, for tuning.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use bench_observers::{Kind, connect};

use super::{Cluster, Description};
use crate::objects::Variety;

/// Describes the cluster. Its holder keeps it locked, so one that a dead holder left is never believed.
const RECORD: &str = "held.json";

/// Runs until this process is stopped, which also stops the control plane.
pub(crate) async fn hold(folder: &Path, objects: usize) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut record = File::options().append(true).create(true).open(folder.join(RECORD))?;
    record.try_lock().context("another `--hold` is running")?;
    record.set_len(0)?;

    let cluster = Cluster::for_observers(objects, Variety::Fleet).await?;
    for kind in [Kind::Pods, Kind::Widgets] {
        cluster.inventory(kind).await?;
    }
    record.write_all(&serde_json::to_vec(&cluster.description)?)?;
    println!("{}", cluster.kubeconfig().display());
    eprintln!("Ready for `--reuse`. Stop process {} to remove the control plane.", std::process::id());
    std::future::pending().await
}

pub(crate) async fn attach(folder: &Path) -> Result<Cluster> {
    let is_held = |record: &File| matches!(record.try_lock_shared(), Err(TryLockError::WouldBlock));
    let record = File::open(folder.join(RECORD)).ok().filter(is_held);
    let record = record.context("no control plane is held; start `kubewright-bench --hold` first")?;
    let description: Description =
        serde_json::from_reader(record).context("the held control plane is still loading")?;
    let config = connect(&description.kubeconfig).await?;
    ensure!(config.cluster_url.host() == Some("127.0.0.1"), "the held control plane is not on loopback");

    let cluster = Cluster { client: config.try_into()?, description, _control_plane: None };
    // An interrupted run may have left some.
    cluster.remove_late_widgets().await?;
    Ok(cluster)
}
