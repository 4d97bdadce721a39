//! `kubewright env up`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Run, TestResult, eventually, is_running, kubectl, kubewright, signal};

fn up(kubeconfig: &Path, output: &str) -> TestResult<Run> {
    Run::start(kubewright("env up --kubeconfig").arg(kubeconfig).args(["--output", output]))
}

fn pids(run: &Run) -> TestResult<Vec<i32>> {
    let result: Value = serde_json::from_str(&run.stdout())?;
    Ok(serde_json::from_value(["etcd", "apiServer"].map(|name| result["pids"][name].clone()).into())?)
}

#[test]
fn the_kubeconfig_works_once_it_exists_and_goes_with_sigterm() -> TestResult {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("new folder/it's");
    let mut run = up(&file, "text")?;

    eventually("the kubeconfig", || Ok(file.exists().then_some(())))?;
    let copy = folder.path().join("copy");
    fs::copy(&file, &copy)?;
    assert_eq!(kubectl(&copy, &["get", "namespace/default", "-o=name"])?, "namespace/default\n");
    assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
    run.expect("ready")?;
    assert_eq!(run.stdout(), format!("export KUBECONFIG='{}/new folder/it'\\''s'\n", folder.path().display()));

    let mut second = up(&file, "text")?;
    second.expect("still running")?;
    assert_eq!(second.exit_code()?, Some(2));

    run.signal(Signal::TERM)?;
    assert_eq!(run.exit_code()?, Some(0));
    assert!(!file.exists() && run.left_no_temporary_files()?);
    Ok(())
}

#[test]
fn a_killed_run_is_replaced_and_a_dead_server_ends_the_command() -> TestResult {
    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    let mut killed = up(&file, "json")?;
    killed.expect("ready")?;
    killed.signal(Signal::KILL)?;
    for pid in pids(&killed)? {
        eventually("the server to die", || Ok((!is_running(pid)?).then_some(())))?;
    }
    eventually("its files to go", || Ok(killed.left_no_temporary_files()?.then_some(())))?;
    kubectl(&file, &["config", "set-context", "--current", "--namespace=other"])?;

    let mut run = up(&file, "json")?;
    run.expect("ready")?;
    assert_eq!(kubectl(&file, &["get", "--raw=/readyz"])?, "ok");

    signal(pids(&run)?[0], Signal::KILL)?;
    run.expect("error: etcd stopped")?;
    assert_eq!(run.exit_code()?, Some(1));
    Ok(())
}

#[test]
fn ctrl_c_during_the_start_leaves_nothing() -> TestResult {
    let mut run = Run::start(&mut kubewright("env up"))?;
    eventually("its folder", || Ok((!run.left_no_temporary_files()?).then_some(())))?;
    run.signal(Signal::INT)?;
    assert_eq!(run.exit_code()?, Some(0));
    assert!(run.left_no_temporary_files()?);
    Ok(())
}

#[test]
fn a_file_of_the_users_is_never_overwritten() -> TestResult {
    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    for content in ["kind: Config\nclusters:\n- name: production\n", "notes: ["] {
        fs::write(&file, content)?;
        let mut run = up(&file, "text")?;
        run.expect("kubewright did not write")?;
        assert_eq!(run.exit_code()?, Some(2));
        assert_eq!(fs::read_to_string(&file)?, content);
    }
    Ok(())
}
