//! A child process tied to this one's life.

use std::{
    ffi::OsStr,
    io,
    os::unix::process::CommandExt,
    process::{Child, ChildStdout, Command, ExitStatus},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use super::watchdog::Watchdog;

/// A child that is killed, with its descendants, when this value is dropped or this process ends.
///
/// It runs in a process group of its own, so Ctrl-C reaches only the parent, which decides the
/// order of shutdown. For the same reason it must not read from the terminal.
#[derive(Debug)]
pub struct Supervised {
    child: Child,
    _watchdog: Watchdog,
}

impl Supervised {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // The child is born into the watchdog's group, so it is never unwatched, and the group's
        // id cannot be reused by a stranger while the watchdog lives.
        let watchdog = Watchdog::start("kill -s KILL 0", OsStr::new(""))?;
        let child = command.process_group(watchdog.group()).spawn()?;
        Ok(Self { child, _watchdog: watchdog })
    }

    /// The child's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The child's standard output, if it was piped and has not been taken yet.
    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }

    /// How the child ended, or `None` while it runs.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Waits for the child to end. Cancelling the wait leaves it running.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            // Polled, because tokio's own `Child` is bound to the runtime that spawned it.
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Sends SIGTERM, unless the child has already ended.
    pub fn terminate(&mut self) -> io::Result<()> {
        if self.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        Ok(())
    }

    pub(crate) fn wait_blocking(&mut self) -> io::Result<ExitStatus> {
        self.child.wait()
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // Both fail only when the child is already gone. The watchdog then takes its descendants.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
