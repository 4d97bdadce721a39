//! Waiting, and running a test's own body in a second process.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

pub(crate) type TestResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

const CHILD: &str = "KUBEWRIGHT_TEST_CHILD";

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> TestResult<bool>) -> TestResult {
    let started = Instant::now();
    while !holds().await? {
        assert!(started.elapsed() < Duration::from_secs(60), "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// Runs the calling test again in a process of its own, where [`is_child`] is true.
pub(crate) fn child() -> TestResult<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args([thread::current().name().ok_or("unnamed test thread")?, "--exact", "--nocapture"]);
    command.env(CHILD, "1").env("RUST_BACKTRACE", "0");
    Ok(command)
}

pub(crate) fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// A zombie counts as dead: in a container, nothing may be there to reap orphans.
pub(crate) fn is_running(pid: u32) -> TestResult<bool> {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output()?.stdout;
    Ok(!matches!(state.trim_ascii().first(), None | Some(b'Z')))
}

pub(crate) fn write_script(path: &Path, body: &str) -> TestResult {
    // Copied by another process: a file that we hold open for writing while a parallel test
    // forks would be "text file busy".
    let draft = path.with_extension("draft");
    fs::write(&draft, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n"))?;
    assert!(Command::new("cp").arg(&draft).arg(path).status()?.success());
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}
