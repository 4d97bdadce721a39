//! Runs the binary and kubectl, and waits for what they do.

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use kubewright_testenv::Binaries;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub(crate) type TestResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub(crate) fn kubewright(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubewright"));
    command.args(args.split(' ')).env_remove("KUBECONFIG");
    command
}

pub(crate) fn kubectl(kubeconfig: &Path, args: &[&str]) -> TestResult<String> {
    let cache = tempfile::tempdir()?;
    let mut command = Command::new(Binaries::find(None)?.folder().join("kubectl"));
    command.arg("--kubeconfig").arg(kubeconfig).arg("--cache-dir").arg(cache.path());
    let output = command.args(args).output()?;
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr)?.into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> TestResult<Option<T>>) -> TestResult<T> {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(180) {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        thread::sleep(Duration::from_millis(20));
    }
    Err(format!("timed out waiting for {what}").into())
}

/// A zombie counts as dead: in a container, nothing may be there to reap orphans.
pub(crate) fn is_running(pid: i32) -> TestResult<bool> {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output()?.stdout;
    Ok(!matches!(state.trim_ascii().first(), None | Some(b'Z')))
}

pub(crate) fn signal(pid: i32, signal: Signal) -> TestResult {
    Ok(kill_process(Pid::from_raw(pid).ok_or("pid 0")?, signal)?)
}

/// A running command whose output can be read so far.
pub(crate) struct Run {
    child: Child,
    folder: TempDir,
    /// How much of stderr earlier `expect` calls have passed.
    cursor: usize,
}

impl Run {
    pub(crate) fn start(command: &mut Command) -> TestResult<Self> {
        let folder = tempfile::tempdir()?;
        let file = |name| File::create(folder.path().join(name));
        fs::create_dir(folder.path().join("tmp"))?;
        command.env("TMPDIR", folder.path().join("tmp"));
        let child = command.stdin(Stdio::null()).stdout(file("stdout")?).stderr(file("stderr")?).spawn()?;
        Ok(Self { child, folder, cursor: 0 })
    }

    pub(crate) fn stdout(&self) -> String {
        fs::read_to_string(self.folder.path().join("stdout")).unwrap_or_default()
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap_or_default()
    }

    /// Waits for `text` on stderr, after what was last expected, and returns the rest of its line.
    pub(crate) fn expect(&mut self, text: &str) -> TestResult<String> {
        eventually(text, || {
            let exited = self.child.try_wait()?.is_some();
            let log = self.stderr();
            let rest = log[self.cursor..].split_once(text).map(|(_, rest)| rest);
            match rest.and_then(|rest| rest.split_once('\n')) {
                Some((line, after)) => {
                    self.cursor = log.len() - after.len();
                    Ok(Some(line.to_owned()))
                }
                None if exited => Err(format!("it exited without saying {text:?}").into()),
                None => Ok(None),
            }
        })
    }

    pub(crate) fn signal(&self, what: Signal) -> TestResult {
        signal(self.child.id().cast_signed(), what)
    }

    pub(crate) fn exit_code(&mut self) -> TestResult<Option<i32>> {
        Ok(eventually("it to exit", || Ok(self.child.try_wait()?))?.code())
    }

    pub(crate) fn left_no_temporary_files(&self) -> TestResult<bool> {
        Ok(fs::read_dir(self.folder.path().join("tmp"))?.next().is_none())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The harness shows this only for a test that fails.
        println!("{}\n{}", self.stderr(), self.stdout());
    }
}
