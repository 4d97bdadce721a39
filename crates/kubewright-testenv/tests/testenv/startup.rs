//! Starts that go wrong.

use std::{fs, net::TcpListener, os::unix::fs::symlink, time::Duration};

use kubewright_testenv::{Binaries, ControlPlane};

use crate::support::{TestResult, write_script};

#[tokio::test]
async fn a_process_that_exits_is_named_with_its_log() {
    let error = ControlPlane::builder().etcd_arg("--no-such-flag").start().await.unwrap_err().to_string();
    assert!(error.starts_with("etcd stopped") && error.contains("no-such-flag"), "{error}");

    let error = ControlPlane::builder().api_server_arg("--no-such-flag").start().await.unwrap_err().to_string();
    assert!(error.starts_with("kube-apiserver stopped") && error.contains("no-such-flag"), "{error}");
}

#[tokio::test]
async fn a_process_that_hangs_runs_out_of_time() -> TestResult {
    let folder = tempfile::tempdir()?;
    for name in ["etcd", "kube-apiserver"] {
        write_script(&folder.path().join(name), "exec sleep 600")?;
    }
    let builder = ControlPlane::builder().binaries(Binaries::in_folder(&folder)?);
    let error = builder.start_timeout(Duration::from_millis(100)).start().await.unwrap_err().to_string();
    assert!(error.starts_with("etcd was not ready after 100ms"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_lost_port_is_retried_and_the_controller_manager_is_optional() -> TestResult {
    let real = Binaries::find(None)?;
    let folder = tempfile::tempdir()?;
    let taken = TcpListener::bind("127.0.0.1:0")?;
    symlink(real.folder().join("kube-apiserver"), folder.path().join("kube-apiserver"))?;
    symlink(real.folder().join("etcd"), folder.path().join("etcd.real"))?;
    // The first time, the real etcd is sent to a port that is in use.
    let script = format!(
        r#"[ -e "$0.runs" ] || set -- "$@" --listen-client-urls=http://{}
        echo run >> "$0.runs"
        exec "$0.real" "$@""#,
        taken.local_addr()?
    );
    write_script(&folder.path().join("etcd"), &script)?;

    let cluster = ControlPlane::builder().binaries(Binaries::in_folder(&folder)?).start().await?;

    assert_eq!(fs::read_to_string(folder.path().join("etcd.runs"))?, "run\nrun\n");
    assert_eq!(cluster.pids().controller_manager, None);
    assert!(cluster.kubectl().unwrap_err().to_string().starts_with("kubectl is not in"));
    Ok(())
}

#[test]
fn a_malformed_version_is_refused() {
    for version in ["", "latest", "1", "1.34.3.1", "../1.34", "1.34 etcd"] {
        let error = Binaries::find(Some(version)).unwrap_err().to_string();
        assert!(error.contains("is not a Kubernetes version"), "{error}");
    }
}
